"""Displacement fields, for registration.

A displacement `u` is `[B, *spatial, R]`, in pixels. Its components are ordered as the axes are,
(z, y, x), or with `indexing="xy"` the other way round. Pixel p of a warped image shows the data at
`p + u(p)`: that is VoxelMorph's sign, and the opposite of Addons' flows.

Every function also takes one example with no batch axis, `[*spatial, R]`. Its result then has no
batch axis either, unless another argument has one.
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

_OF_DATA: dict[str, Any] = {"without": ("shared_warp",), "fill_mode": "nearest", "indexing": "ij"}
_OF_FIELDS: dict[str, Any] = _OF_DATA | {"without": ("shared_warp", "fill_value", "antialias")}
_OF_INVERSES: dict[str, Any] = _OF_DATA | {
    "without": (*_OF_FIELDS["without"], "cutoff", "skip_nan")
}


def _as_field(values: TensorLike, name: str) -> tuple[tf.Tensor, int, bool]:
    """A batch of fields, their number of spatial axes, and whether the batch axis was left out."""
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
    """From the order of the axes to that of the components, or back."""
    return list(items)[:: translate("indexing", indexing, {"ij": 1, "xy": -1})]


def _pixels(sizes: Sequence[Size], like: tf.Tensor, indexing: str) -> tf.Tensor:
    axes = [places(size, "pixels", like) for size in sizes]
    return tf.stack(_ordered(tf.meshgrid(*axes, indexing="ij"), indexing), -1)


def _warp(
    data: tf.Tensor, u: tf.Tensor, names: tuple[str, str], options: Mapping[str, Any]
) -> tf.Tensor:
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
    """Gives `data(p + u(p))`, with clamped edges by default.

    A positive component reads from further along its axis, so the picture moves the other way.
    A `fill_value` with neither `fill_mode` nor `cutoff` selects `"constant"`.

    Args:
        data: `[B, *spatial, C]`, on any grid.
        u: `[B, *size, R]`, in pixels, ordered as the axes are: (y, x) or (z, y, x). Either argument
            may have a batch of 1, or no batch axis.

    Returns:
        `[B, *size, C]`, of data's dtype. It lacks the batch axis if both arguments do.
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
    """Gives `p + u(p)`: where `warp` reads the data for these points of its result.

    To carry the data's landmarks into the result, pass `invert(u)`.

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
    """Gives `v + warp(u, v)`: the field that warps as `u` and then `v` do, on `v`'s grid."""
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
    """The displacement after unit time in a stationary velocity field, by scaling and squaring.

    `integrate(-velocity)` is its inverse, up to interpolation.

    Args:
        velocity: `[B, *spatial, R]`, in pixels.
        steps: How often `velocity / 2**steps` is composed with itself: 0 to 64.
    """
    velocity, _, single = _as_field(velocity, "velocity")
    count = as_whole(steps, "steps", 0, 64)
    # Negated, it is a flow, which the sampler takes as it is.
    parsed = parse(options, "flow")
    flow = tf.cast(velocity, sum_dtype(velocity.dtype)) * -(0.5**count)
    for _ in range(count):
        flow += _dispatch.sample(flow, flow, parsed)
    return _as_given(tf.cast(-flow, velocity.dtype), single)


@public("fields.invert", **_OF_INVERSES)
def invert(
    u: TensorLike, *, tolerance: TensorLike = 1e-3, **options: Unpack[SamplerOptions]
) -> tf.Tensor:
    """The field `v` with `v + warp(u, v) = 0`, so that warping by `u` and then `v` undoes it.

    It converges for any field that does not fold, however much that expands. Where a field has a
    few folds, `v` is one of several solutions, and a field with many folds is refused at once.
    Gradients are those of the exact solution, and keep nothing of the search for it.

    Args:
        u: `[B, *spatial, R]`.
        tolerance: The most that `v + warp(u, v)` may be at any pixel, in pixels. If that cannot be
            reached it is an error, or under XLA and in exports NaN at those pixels.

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
    """The displacement of the map that `matrix` describes.

    The matrix's coordinates are ordered as the axes are, like a field's, whereas `affine_transform`
    puts x first by default. So `warp(data, from_matrix(matrix, size))` gives the values of
    `affine_transform(data, matrix, size, indexing="ij", fill_mode="nearest")`.

    Args:
        matrix: `[R, R + 1]` or `[R + 1, R + 1]`, with or without a batch axis. It maps a pixel of
            the result to the data.
        size: The field's spatial shape.
        centred: Whether the matrix acts about the grid's centre, `(size - 1) / 2`, as VoxelMorph's
            do, and not about pixel 0.
        indexing: The order of the matrix's coordinates, and of the field's components.

    Returns:
        `[B, *size, R]`, with B = 1 for a single matrix: float64 if that is, or else float32.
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
    pixels = tf.range(size_of(u, axis))
    before, after = tf.maximum(pixels - 1, 0), tf.minimum(pixels + 1, size_of(u, axis) - 1)
    steps = tf.cast(tf.maximum(after - before, 1), u.dtype)
    return (take(u, after, axis) - take(u, before, axis)) / steps[(..., *[None] * (-1 - axis))]


def _determinant(rows: list[list[tf.Tensor]]) -> tf.Tensor:
    """By cofactors, which unlike `tf.linalg.det` have a gradient where the map folds."""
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
    """Gives det(I + ∇u) as `[B, *spatial]`. Where it is zero or less, the map folds.

    The differences are those of `numpy.gradient`: central inside, and one-sided at the edges.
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
    """The same motion on a grid of another `size`: the vectors are rescaled too.

    Args:
        u: `[B, *spatial, R]`.
        size: The new spatial shape.
        align_corners: As for `tf_resampler.resize`; give the images the same value.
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
    """The cubic B-spline field whose control point i sits at pixel `(i - 1) * spacing`.

    Args:
        points: `[B, *counts, R]`, in pixels. An axis of n pixels needs
            `ceil((n - 1) / spacing) + 3` of them.
        size: The field's spatial shape.
        spacing: In pixels: one number, or one per axis.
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
