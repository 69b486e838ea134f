"""Displacement fields, for registration.

A displacement `u` is `[B, *spatial, R]`, in pixels, with its components ordered as the axes are.
It moves data as VoxelMorph's does, which is the opposite of Addons' flows.
"""

import numbers
from collections.abc import Sequence

import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler._core.algebra import masking_product, take
from tf_resampler._core.arguments import as_coordinates, as_data, as_parameters, as_sizes, shaped
from tf_resampler._core.assertions import checked, require
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.options import SamplerOptions, flag
from tf_resampler._core.shapes import SHORT_AXIS, Size, TensorLike, same, size_of, static_size
from tf_resampler._frontends import resizes
from tf_resampler._frontends.public import public
from tf_resampler.image.dense_image_warp import dense_image_warp

__all__ = ["compose", "from_control_points", "integrate", "jacobian_determinant", "resize", "warp"]


def _as_field(values: TensorLike, name: str) -> tuple[tf.Tensor, int]:
    field = as_coordinates(values, name)
    rank = static_size(field, -1) if field.shape.rank is None else field.shape.rank - 2
    if rank not in (1, 2, 3) or static_size(field, -1) not in (None, rank):
        raise ValueError(
            f"{name} must be [B, *spatial, R], with one component for each of its 1 to 3 spatial "
            f"axes, and of a known rank; got {field.shape}"
        )
    return shaped(field, name, "B", *"DHW"[-rank:], rank), rank


def _require_same_grid(data: tf.Tensor, field: tf.Tensor, names: tuple[str, str]) -> None:
    message = f"{names[1]} must have the spatial shape of {names[0]}, after a batch axis; "
    message += f"got {names[0]} {data.shape} and {names[1]} {field.shape}"
    require(data.shape.rank in (None, field.shape.rank), message)
    for axis in range(1, field.shape.rank - 1):
        require(same(size_of(data, axis), size_of(field, axis)), message)


@public("fields.warp", without=("indexing", "shared_warp"), fill_mode="nearest")
def warp(
    data: TensorLike,
    u: TensorLike,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Gives `data(p + u(p))`. The options are those of `resampler`, but edges are clamped.

    Args:
        data: `[B, *spatial, C]`.
        u: `[B, *spatial, R]`. Either may have a batch of 1.
    """
    data, (u, _) = as_data(data), _as_field(u, "u")
    _require_same_grid(data, u, ("data", "u"))
    return dense_image_warp(data, -u, **options)


@public("fields.compose", without=("indexing", "shared_warp", "fill_value"), fill_mode="nearest")
def compose(
    u: TensorLike,
    v: TensorLike,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Gives `v + warp(u, v)`: the field that warps as `u` and then `v` do, with its options."""
    (u, _), (v, _) = _as_field(u, "u"), _as_field(v, "v")
    _require_same_grid(u, v, ("u", "v"))
    wider = u.dtype if u.dtype.size > v.dtype.size else v.dtype
    u, v = tf.cast(u, wider), tf.cast(v, wider)
    return v + warp(u, v, **options)


@public("fields.integrate", without=("indexing", "shared_warp", "fill_value"), fill_mode="nearest")
def integrate(
    velocity: TensorLike,
    steps: int = 7,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """The displacement after unit time in a stationary velocity field, by scaling and squaring.

    `integrate(-velocity)` is its inverse, up to interpolation. The options are `warp`'s.

    Args:
        velocity: `[B, *spatial, R]`, in pixels.
        steps: How often `velocity / 2**steps` is composed with itself: 0 to 64.
    """
    velocity, _ = _as_field(velocity, "velocity")
    count = tf.get_static_value(steps) if tf.is_tensor(steps) else steps
    if not isinstance(count, numbers.Integral) or not 0 <= int(count) <= 64:
        raise ValueError(f"steps must be a whole number from 0 to 64; got {steps!r}")
    # Negated, it is a flow, which the sampler takes as it is.
    flow = tf.cast(velocity, sum_dtype(velocity.dtype)) * -(0.5 ** int(count))
    for _ in range(int(count)):
        flow += dense_image_warp(flow, flow, shared_warp=False, **options)
    return tf.cast(-flow, velocity.dtype)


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
def jacobian_determinant(u: TensorLike) -> tf.Tensor:
    """Gives det(I + ∇u) as `[B, *spatial]`. Where it is zero or less, the map folds.

    The differences are those of `numpy.gradient`: central inside, and one-sided at the edges.
    """
    u, rank = _as_field(u, "u")
    wide = tf.cast(u, sum_dtype(u.dtype))
    rows = [tf.unstack(_differences(wide, a - 1 - rank), rank, -1) for a in range(rank)]
    for a in range(rank):
        rows[a][a] += 1
    return tf.cast(_determinant(rows), u.dtype)


@public("fields.resize")
def resize(u: TensorLike, size: TensorLike, *, align_corners: bool = False) -> tf.Tensor:
    """The same motion on a grid of another `size`: the vectors are rescaled too.

    Args:
        u: `[B, *spatial, R]`.
        size: The new spatial shape.
        align_corners: As for `tf_resampler.resize`; give the images the same value.
    """
    u, rank = _as_field(u, "u")
    sizes, corners = as_sizes(size, "size", [rank], least=1), flag("align_corners", align_corners)
    resized = resizes.resize(u, sizes, align_corners=corners)

    def lengths(sizes: Sequence[Size]) -> tf.Tensor:
        return tf.cast(tf.maximum(tf.stack(sizes) - int(corners), 1), resized.dtype)

    return tf.cast(
        resized * (lengths(sizes) / lengths([size_of(u, 1 + a) for a in range(rank)])), u.dtype
    )


@public("fields.from_control_points")
def from_control_points(points: TensorLike, size: TensorLike, spacing: TensorLike) -> tf.Tensor:
    """The cubic B-spline field whose control point i sits at pixel `(i - 1) * spacing`.

    Args:
        points: `[B, *counts, R]`, in pixels. An axis of n pixels needs
            `ceil((n - 1) / spacing) + 3` of them.
        size: The field's spatial shape.
        spacing: In pixels: one number, or one per axis.
    """
    points, rank = _as_field(points, "points")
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
    return tf.cast(checked(field, enough, message, needed, "but got", counts), points.dtype)
