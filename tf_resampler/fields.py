"""Displacement fields, for registration.

A displacement `u` is `[B, *spatial, R]`, in pixels. Its components are ordered as the axes are,
(z, y, x), or as (x, y, z) with `indexing="xy"`. Pixel p of a warped image shows the data at
`p + u(p)`. This sign is VoxelMorph's, and the opposite of the sign of Addons' flows.

Every function also takes one example with no batch axis, `[*spatial, R]`. The result then has no
batch axis either, unless another argument has one. Only `from_matrix` always returns a batch.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler import _dispatch
from tf_resampler._core.algebra import as_floats, masking_product, take
from tf_resampler._core.arguments import (
    as_coordinates,
    as_data,
    as_parameters,
    as_sizes,
    as_whole,
    check_pair,
    shaped,
)
from tf_resampler._core.assertions import checked, require, with_assertions
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.matrices import map_grid, places
from tf_resampler._core.options import SamplerOptions, flag, parse, translate
from tf_resampler._core.shapes import (
    SHORT_AXIS,
    Size,
    TensorLike,
    same,
    shape_of,
    size_of,
    static_shape,
    static_size,
    static_sizes,
)
from tf_resampler._frontends import resizes
from tf_resampler._frontends.inverse import inverse
from tf_resampler._frontends.public import public

__all__ = [
    "compose",
    "from_control_points",
    "from_matrix",
    "integrate",
    "invert",
    "jacobian_determinant",
    "resize",
    "warp",
    "warp_points",
]

# Arguments for the `public` decorator: the options that a function refuses (`without`), and its own
# defaults. The three sets serve functions that sample data, that sample a field, and that invert.
_OF_DATA: dict[str, Any] = {"without": ("shared_warp",), "fill_mode": "nearest", "indexing": "ij"}
_OF_FIELDS: dict[str, Any] = _OF_DATA | {"without": ("shared_warp", "fill_value", "antialias")}
_OF_INVERSES: dict[str, Any] = _OF_DATA | {
    "without": (*_OF_FIELDS["without"], "cutoff", "skip_nan")
}


def _as_field(values: TensorLike, name: str) -> tuple[tf.Tensor, int, bool]:
    """Returns a batch of fields, the number of spatial axes, and whether a batch axis was added."""
    field = as_coordinates(values, name)
    single = field.shape.rank in (2, 3, 4) and static_size(field, -1) == field.shape.rank - 1
    field = field[None] if single else field
    rank = static_size(field, -1) if field.shape.rank is None else field.shape.rank - 2
    if rank not in (1, 2, 3) or static_size(field, -1) not in (None, rank):
        raise ValueError(
            f"{name} must be [B, *spatial, R] or [*spatial, R], with one component for each of its "
            f"1 to 3 spatial axes, and of a known rank; got {field.shape}"
        )
    return shaped(field, name, "B", *"DHW"[-rank:], rank), rank, single


def _as_given(batch: tf.Tensor, single: bool) -> tf.Tensor:
    return batch[0] if single else batch


def _ordered(items: Sequence[Any], indexing: str) -> list[Any]:
    """Reorders `items` from the order of the axes to the order of the components, or back."""
    return list(items)[:: translate("indexing", indexing, {"ij": 1, "xy": -1})]


def _pixels(sizes: Sequence[Size], like: tf.Tensor, indexing: str) -> tf.Tensor:
    axes = [places(size, "pixels", like) for size in sizes]
    return tf.stack(_ordered(tf.meshgrid(*axes, indexing="ij"), indexing), -1)


def _warp(
    data: tf.Tensor, u: tf.Tensor, names: tuple[str, str], options: Mapping[str, Any]
) -> tf.Tensor:
    """Samples `data` at p + u(p), for each pixel p of the field `u`.

    If `data` and `u` have one spatial shape, the sampler adds the displacements to the pixels
    itself. Otherwise the coordinates p + u(p) are built as a tensor.
    """
    check_pair(data, u, names, shared=True)
    data = shaped(data, names[0], "B", *"DHW"[2 - u.shape.rank :], "C")
    ours, theirs = shape_of(u)[1:-1], shape_of(data)[1:-1]

    def by_flow() -> tf.Tensor:
        parsed = parse(options, "flow", shared_warp=True)
        return _dispatch.sample(data, -u, parsed, options.get("fill_value", 0.0))

    def by_points() -> tf.Tensor:
        known = [size for size in (*ours, *theirs) if isinstance(size, int)]
        wide = tf.cast(u, tf.float64 if max(known, default=0) > SHORT_AXIS else sum_dtype(u.dtype))
        points, parsed = (
            _pixels(ours, wide, options["indexing"]) + wide,
            parse(options, shared_warp=True),
        )
        return _dispatch.sample(data, points, parsed, options.get("fill_value", 0.0))

    fits = list(map(same, ours, theirs))
    if any(fit is False for fit in fits):
        return by_points()
    if all(fit is True for fit in fits):
        return by_flow()
    return tf.cond(
        tf.reduce_all(fits), lambda: with_assertions(by_flow), lambda: with_assertions(by_points)
    )


@public("fields.warp", **_OF_DATA)
def warp(data: TensorLike, u: TensorLike, **options: Unpack[SamplerOptions]) -> tf.Tensor:
    """Warps `data` by a displacement field: returns `data(p + u(p))` at each pixel p.

    A positive component reads from further along its axis, so the picture moves the other way. The
    edges are clamped by default. Giving a `fill_value` with neither `fill_mode` nor `cutoff`
    selects `fill_mode="constant"`.

    >>> image = np.float32([[1, 2, 3]])[..., None]
    >>> u = np.tile(np.float32([0, 1]), (1, 3, 1))  # (dy, dx) at each pixel
    >>> tf_resampler.fields.warp(image, u).numpy().ravel().tolist()
    [2.0, 3.0, 3.0]

    Args:
        data: `[B, *spatial, C]`. The spatial shape may differ from u's.
        u: `[B, *size, R]`, in pixels, ordered as the axes are: (y, x) or (z, y, x). Either argument
            may have a batch of 1, or no batch axis.

    Returns:
        `[B, *size, C]`, of data's dtype. The batch axis is left out if both arguments lack it.
    """
    data, (u, rank, one_field) = as_data(data), _as_field(u, "u")
    one_image = data.shape.rank == rank + 1
    if one_image and not one_field and static_shape(data) == static_shape(u)[:-1]:  # type: ignore[index]
        raise ValueError(
            f"data {data.shape} has no channel axis for u {u.shape}; pass data[..., None]"
        )
    result = _warp(data[None] if one_image else data, u, ("data", "u"), options)
    return _as_given(result, one_image and one_field)


@public("fields.warp_points", **_OF_FIELDS)
def warp_points(points: TensorLike, u: TensorLike, **options: Unpack[SamplerOptions]) -> tf.Tensor:
    """Returns `p + u(p)`: the place in the data that `warp` reads for each point p of its result.

    To carry landmarks the other way, from the data into the warped result, pass `invert(u)`.

    >>> u = np.tile(np.float32([0, 1]), (4, 4, 1))  # (dy, dx) at each pixel
    >>> tf_resampler.fields.warp_points([[2.0, 0.5]], u).numpy().tolist()
    [[2.0, 1.5]]

    Args:
        points: `[B, ..., R]`, in pixels, ordered as u's components are.
        u: `[B, *spatial, R]`. Either argument may have a batch of 1. A field with no batch axis
            takes points of any shape `[..., R]`.
    """
    u, _, single = _as_field(u, "u")
    points = as_coordinates(points, "points", u.dtype)
    points = points[None] if single else points
    check_pair(u, points, ("u", "points"), shared=True)
    dtype = tf.float64 if tf.float64 in (u.dtype, points.dtype) else tf.float32
    moves = _dispatch.sample(tf.cast(u, dtype), points, parse(options, shared_warp=True))
    return _as_given(tf.cast(points, dtype) + moves, single)


@public("fields.compose", **_OF_FIELDS)
def compose(
    u: TensorLike,
    v: TensorLike,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Returns `v + warp(u, v)`: one field that warps as `u` and then `v` do, on `v`'s grid.

    >>> u, v = np.float32([[0], [2], [4]]), np.float32([[1], [1], [0]])  # 1-D fields
    >>> tf_resampler.fields.compose(u, v).numpy().ravel().tolist()
    [3.0, 5.0, 4.0]
    """
    (u, _, one_u), (v, _, one_v) = _as_field(u, "u"), _as_field(v, "v")
    wider = u.dtype if u.dtype.size > v.dtype.size else v.dtype
    u, v = tf.cast(u, wider), tf.cast(v, wider)
    return _as_given(v + _warp(u, v, ("u", "v"), options), one_u and one_v)


@public("fields.integrate", **_OF_FIELDS)
def integrate(
    velocity: TensorLike,
    steps: int = 7,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Integrates a stationary velocity field over unit time, by scaling and squaring.

    The result is a displacement. `integrate(-velocity)` is its inverse, up to interpolation error.

    >>> velocity = np.float32([[1], [1], [2], [2]])  # a 1-D field
    >>> tf_resampler.fields.integrate(velocity, steps=1).numpy().ravel().tolist()
    [1.0, 1.25, 2.0, 2.0]

    Args:
        velocity: `[B, *spatial, R]`, in pixels.
        steps: How many times `velocity / 2**steps` is composed with itself: 0 to 64.
    """
    velocity, _, single = _as_field(velocity, "velocity")
    count = as_whole(steps, "steps", 0, 64)
    # The sampler reads at p - flow, so work with the negated field and negate the result.
    parsed = parse(options, "flow")
    flow = tf.cast(velocity, sum_dtype(velocity.dtype)) * -(0.5**count)
    for _ in range(count):
        flow += _dispatch.sample(flow, flow, parsed)
    return _as_given(tf.cast(-flow, velocity.dtype), single)


@public("fields.invert", **_OF_INVERSES)
def invert(
    u: TensorLike, *, tolerance: TensorLike = 1e-3, **options: Unpack[SamplerOptions]
) -> tf.Tensor:
    """Returns the field `v` with `v + warp(u, v) = 0`: warping by `v` undoes warping by `u`.

    `v` is found by an iterative search. The search converges for any field that does not fold (send
    two points to one place), however much the field expands. Where a field has a few folds, `v` is
    one of several solutions. A field with many folds is refused at once. Gradients are those of the
    exact solution, so no step of the search is kept in memory.

    >>> u = np.full((3, 1), 0.5, np.float32)  # a 1-D field
    >>> [round(v, 2) for v in tf_resampler.fields.invert(u).numpy().ravel().tolist()]
    [-0.5, -0.5, -0.5]

    Args:
        u: `[B, *spatial, R]`.
        tolerance: The greatest length, in pixels, that `v + warp(u, v)` may have at any pixel.
            Missing the tolerance raises an error. Under XLA and in exports, which cannot raise, the
            pixels that miss get NaN.

    Returns:
        A field of u's shape: float64 if u is, and otherwise float32.
    """
    u, _, single = _as_field(u, "u")
    u = tf.cast(u, sum_dtype(u.dtype))
    tolerance = tf.cast(
        shaped(as_parameters(tolerance, "tolerance", u.dtype), "tolerance"), u.dtype
    )
    require(tolerance > 0, "tolerance must be positive; got", tolerance)
    determinants = jacobian_determinant(tf.stop_gradient(u), indexing=options["indexing"])
    folds = tf.reduce_any(determinants <= 0, list(range(1, determinants.shape.rank)))
    return _as_given(inverse(u, parse(options, "flow"), tolerance, folds), single)


@public("fields.from_matrix")
def from_matrix(
    matrix: TensorLike, size: TensorLike, *, centred: bool = False, indexing: str = "ij"
) -> tf.Tensor:
    """Returns the displacement field of an affine or a perspective matrix.

    The matrix's coordinates are ordered as the axes are, like a field's, whereas `affine_transform`
    puts x first by default. So `warp(data, from_matrix(matrix, size))` gives the values of
    `affine_transform(data, matrix, size, indexing="ij", fill_mode="nearest")`.

    >>> matrix = [[1.0, 0.0, 0.0], [0.0, 2.0, 0.0]]  # pixel (y, x) reads (y, 2 x)
    >>> tf_resampler.fields.from_matrix(matrix, (1, 3))[0, 0, :, 1].numpy().tolist()
    [0.0, 1.0, 2.0]

    Args:
        matrix: `[R, R + 1]` or `[R + 1, R + 1]`, with or without a batch axis. The matrix maps a
            pixel of the result to the data.
        size: The field's spatial shape.
        centred: Whether the matrix acts about the grid's centre, `(size - 1) / 2`, as VoxelMorph's
            do, and not about pixel 0.
        indexing: The order of the matrix's coordinates, and of the field's components.

    Returns:
        `[B, *size, R]`, with B = 1 for a single matrix: float64 if the matrix is, or else float32.
    """
    matrix = as_coordinates(matrix, "matrix")
    columns = static_size(matrix, -1)
    sizes = as_sizes(size, "size", [columns - 1] if columns in (2, 3, 4) else [1, 2, 3])
    rank, matrix = len(sizes), matrix[None] if matrix.shape.rank == 2 else matrix
    rows = rank + (matrix.shape.rank == 3 and static_size(matrix, 1) == rank + 1)
    matrix = tf.cast(shaped(matrix, "matrix", "B", rows, rank + 1), sum_dtype(matrix.dtype))
    axes = [places(n, "pixels", matrix) for n in sizes[::-1]]
    if flag("centred", centred):
        axes = [x - (as_floats(n, matrix) - 1) / 2 for x, n in zip(axes, sizes[::-1], strict=True)]
    order = [*_ordered(range(rank), indexing)[::-1], rank]  # x first

    def mapped(by: tf.Tensor) -> tf.Tensor:
        grid = map_grid(take(by, order, 2), axes)
        grid.set_shape([None, *static_sizes(sizes), None])
        return grid

    moves = mapped(matrix - np.eye(rows, rank + 1, dtype=matrix.dtype.as_numpy_dtype))
    if rows == rank:
        return moves
    own, tilt = mapped(tf.eye(rank, rank + 1, [1], matrix.dtype)), moves[..., rank:]
    return (moves[..., :rank] - tilt * own) / (1 + tilt)


def _differences(u: tf.Tensor, axis: int) -> tf.Tensor:
    """Differentiates `u` along `axis`, counted from the end, as `numpy.gradient` does.

    An axis of only one pixel gives a derivative of zero.
    """
    pixels = tf.range(size_of(u, axis))
    before, after = tf.maximum(pixels - 1, 0), tf.minimum(pixels + 1, size_of(u, axis) - 1)
    steps = tf.cast(tf.maximum(after - before, 1), u.dtype)
    return (take(u, after, axis) - take(u, before, axis)) / steps[(..., *[None] * (-1 - axis))]


def _determinant(rows: list[list[tf.Tensor]]) -> tf.Tensor:
    """Expands a determinant by cofactors, since `tf.linalg.det` has no gradient where it is 0."""
    if len(rows) == 1:
        return rows[0][0]
    minors = ([row[:k] + row[k + 1 :] for row in rows[1:]] for k in range(len(rows)))
    terms = [
        masking_product(entry, _determinant(minor))
        for entry, minor in zip(rows[0], minors, strict=True)
    ]
    return tf.add_n(terms[::2]) - terms[1]


@public("fields.jacobian_determinant")
def jacobian_determinant(u: TensorLike, *, indexing: str = "ij") -> tf.Tensor:
    """Returns det(I + ∇u) as `[B, *spatial]`. The map folds where the result is zero or less.

    The differences are those of `numpy.gradient`: central inside, and one-sided at the edges.

    >>> u = np.float32([[0], [1], [2]])  # a 1-D field that maps p to 2 p
    >>> tf_resampler.fields.jacobian_determinant(u).numpy().tolist()
    [2.0, 2.0, 2.0]
    """
    u, rank, single = _as_field(u, "u")
    wide = tf.cast(u, sum_dtype(u.dtype))
    rows = [tf.unstack(_differences(wide, a - 1 - rank), rank, -1) for a in range(rank)]
    rows = _ordered(rows, indexing)
    for a in range(rank):
        rows[a][a] += 1
    return _as_given(tf.cast(_determinant(rows), u.dtype), single)


@public("fields.resize")
def resize(
    u: TensorLike, size: TensorLike, *, align_corners: bool = False, indexing: str = "ij"
) -> tf.Tensor:
    """Resizes a field to another `size`, and rescales its vectors so that the motion is kept.

    >>> u = np.float32([[1], [1]])  # a 1-D field
    >>> tf_resampler.fields.resize(u, [4]).numpy().ravel().tolist()
    [2.0, 2.0, 2.0, 2.0]

    Args:
        u: `[B, *spatial, R]`.
        size: The new spatial shape.
        align_corners: As for `tf_resampler.resize`. Resize the images with the same value.
        indexing: The order of the components.
    """
    u, rank, single = _as_field(u, "u")
    sizes, corners = as_sizes(size, "size", [rank], least=1), flag("align_corners", align_corners)
    resized = resizes.resize(u, sizes, align_corners=corners)

    def lengths(sizes: Sequence[Size]) -> tf.Tensor:
        return tf.cast(
            tf.maximum(tf.stack(_ordered(sizes, indexing)) - int(corners), 1), resized.dtype
        )

    ratios = lengths(sizes) / lengths([size_of(u, 1 + a) for a in range(rank)])
    return _as_given(tf.cast(resized * ratios, u.dtype), single)


@public("fields.from_control_points")
def from_control_points(points: TensorLike, size: TensorLike, spacing: TensorLike) -> tf.Tensor:
    """Returns the cubic B-spline field whose control point i sits at pixel `(i - 1) * spacing`.

    >>> points = tf.zeros((1, 7, 7, 2))
    >>> tf_resampler.fields.from_control_points(points, (32, 32), spacing=8).shape
    TensorShape([1, 32, 32, 2])

    Args:
        points: `[B, *counts, R]`: the control points' displacements, in pixels. An axis of n pixels
            needs `ceil((n - 1) / spacing) + 3` control points.
        size: The field's spatial shape.
        spacing: The distance between control points, in pixels: one number, or one per axis.
    """
    points, rank, single = _as_field(points, "points")
    sizes = as_sizes(size, "size", [rank], least=1)
    is_short = all(isinstance(n, int) and n <= SHORT_AXIS for n in sizes)
    spacing = as_parameters(spacing, "spacing", points.dtype if is_short else tf.float64)
    spacing = (
        tf.fill([rank], spacing) if spacing.shape.rank == 0 else shaped(spacing, "spacing", rank)
    )
    require(spacing > 0, "spacing must be positive; got", spacing)
    counts = tf.stack([size_of(points, 1 + a) for a in range(rank)])
    spans = tf.cast(tf.stack(sizes) - 1, spacing.dtype) / spacing
    needed = tf.math.ceil(spans * (1 - 2.0**-22)) + 3
    field = resizes.scale_and_translate(
        points, sizes, spacing, 0.5 - 1.5 * spacing, "bspline", antialias=False
    )
    enough = tf.reduce_all((spacing > 0) & (tf.cast(counts, needed.dtype) >= needed))
    message = "too few control points for this size and spacing: it needs"
    field = checked(field, enough, message, needed, "but got", counts)
    return _as_given(tf.cast(field, points.dtype), single)
