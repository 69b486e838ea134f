"""Addons' projective transforms, rotations and translations."""

from collections.abc import Callable

import tensorflow as tf

from tf_resampler._core.arguments import as_data, as_parameters, as_sizes
from tf_resampler._core.options import Options, parse
from tf_resampler._core.shapes import Size, TensorLike, require, same, size_of, static_sizes
from tf_resampler._dispatch import sample
from tf_resampler._frontends import affine
from tf_resampler._frontends.symbolic import accepts_keras_tensors


def _as_batch(images: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """[N, H, W, C], and a function that gives a result the original rank."""
    message = "images must be [H, W], [H, W, C] or [N, H, W, C]; got"
    rank = images.shape.rank
    if rank == 4:
        return images, lambda result: result
    if rank in (2, 3):
        added = [0] if rank == 3 else [0, 3]
        batch = images[None] if rank == 3 else images[None, ..., None]
        return batch, lambda result: tf.squeeze(result, added)
    if rank is not None:
        raise ValueError(f"{message} {images.shape}")
    rank, shape = tf.rank(images), tf.shape(images)
    require((rank >= 2) & (rank <= 4), message, shape)
    start = tf.cast(rank < 4, tf.int32)
    padded = tf.concat([tf.ones([start], tf.int32), shape, [1]], 0)[:4]
    batch = tf.ensure_shape(tf.reshape(images, padded), [None] * 4)
    return batch, lambda result: tf.reshape(result, tf.shape(result)[start : start + rank])


def _as_rows(values: TensorLike, name: str, item: list[int], images: tf.DType) -> tf.Tensor:
    """One item, or one per image, as [N, *item]."""
    values = as_parameters(values, name, images)
    if not any(values.shape.is_compatible_with(shape) for shape in (item, [None, *item])):
        each = ", ".join(map(str, ["N", *item]))
        raise ValueError(f"{name} must have shape {item} or [{each}]; got {values.shape}")
    if item:
        require(same(size_of(values, -1), item[0]), f"{name} must have {item[0]} columns")
    return tf.reshape(values, [-1, *item])


def _resample(
    images: tf.Tensor,
    matrices: Callable[[Size, Size], tf.Tensor],
    options: Options,
    fill_value: TensorLike,
    output_shape: TensorLike = None,
) -> tf.Tensor:
    """`matrices(height, width)` is [N, 2, 3] or, for a perspective, [N, 3, 3]."""
    batch, restore = _as_batch(images)
    height, width = size_of(batch, 1), size_of(batch, 2)
    matrix = matrices(height, width)
    count, given = size_of(batch, 0), size_of(matrix, 0)
    message = "there must be one transform, or one per image; got"
    require(same(given, count) | same(given, 1), message, given, "for", count)
    sizes = [height, width] if output_shape is None else as_sizes(output_shape, "output_shape", [2])
    axes = [tf.cast(tf.range(size), matrix.dtype) for size in sizes[::-1]]
    warp = affine.map_grid(matrix[:, :2], axes)
    if matrix.shape[1] == 3:
        depth = affine.map_grid(tf.stack([matrix[:, 2]] * 2, 1), axes)
        at_horizon = tf.equal(depth, 0)
        nowhere = tf.constant(float("nan"), warp.dtype)
        warp = tf.where(
            at_horizon, nowhere, warp / tf.where(at_horizon, tf.ones((), warp.dtype), depth)
        )
    if same(given, count) is not True:
        shape = [count, *sizes, 2]
        warp = tf.broadcast_to(warp, shape)
        warp.set_shape(static_sizes(shape))
    return restore(sample(batch, warp, options.ties_away(), fill_value))


@accepts_keras_tensors
def transform(
    images: TensorLike,
    transforms: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    output_shape: TensorLike = None,
    name: str | None = None,
    fill_value: TensorLike = 0.0,
    *,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
) -> tf.Tensor:
    """Applies projective transforms to images.

    The options are those of `resampler`, but `"nearest"` rounds ties away from zero, as in Addons.

    Args:
        images: `[N, H, W, C]`, `[H, W, C]` or `[H, W]`.
        transforms: `[8]` or `[N, 8]`. Given `[a0, a1, a2, b0, b1, b2, c0, c1]`, output pixel (x, y)
            samples `((a0 x + a1 y + a2) / k, (b0 x + b1 y + b2) / k)`, with `k = c0 x + c1 y + 1`.
            Where k is zero it gets `fill_value`.
        output_shape: `[height, width]`; by default the input's.

    Returns:
        Images of the input's rank and dtype.
    """
    options = parse(interpolation, fill_mode, gradient, smoothing)
    with tf.name_scope(name or "transform"):
        images = as_data(images, "images")
        rows = _as_rows(transforms, "transforms", [8], images.dtype)
        matrix = tf.reshape(tf.concat([rows, tf.ones_like(rows[:, :1])], 1), [-1, 3, 3])
        return _resample(images, lambda *_: matrix, options, fill_value, output_shape)


@accepts_keras_tensors
def rotate(
    images: TensorLike,
    angles: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: TensorLike = 0.0,
    *,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
) -> tf.Tensor:
    """Rotates images counterclockwise about their centres. The options are those of `transform`.

    Args:
        images: `[N, H, W, C]`, `[H, W, C]` or `[H, W]`.
        angles: In radians: a scalar, or `[N]`.

    Returns:
        Images of the input's shape and dtype.
    """
    options = parse(interpolation, fill_mode, gradient, smoothing)
    with tf.name_scope(name or "rotate"):
        images = as_data(images, "images")
        angles = _as_rows(angles, "angles", [], images.dtype)

        def matrices(height: Size, width: Size) -> tf.Tensor:
            cos, sin = tf.cos(angles), tf.sin(angles)
            right, bottom = tf.cast(width - 1, cos.dtype), tf.cast(height - 1, cos.dtype)
            x_shift = (right - (cos * right - sin * bottom)) / 2
            y_shift = (bottom - (sin * right + cos * bottom)) / 2
            return tf.reshape(tf.stack([cos, -sin, x_shift, sin, cos, y_shift], 1), [-1, 2, 3])

        return _resample(images, matrices, options, fill_value)


@accepts_keras_tensors
def translate(
    images: TensorLike,
    translations: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: TensorLike = 0.0,
    *,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
) -> tf.Tensor:
    """Moves images right by dx and down by dy. The options are those of `transform`.

    Args:
        images: `[N, H, W, C]`, `[H, W, C]` or `[H, W]`.
        translations: `[dx, dy]` in pixels, or `[N, 2]`.

    Returns:
        Images of the input's shape and dtype.
    """
    options = parse(interpolation, fill_mode, gradient, smoothing)
    with tf.name_scope(name or "translate"):
        images = as_data(images, "images")
        shifts = _as_rows(translations, "translations", [2], images.dtype)
        identity = tf.eye(2, batch_shape=[size_of(shifts, 0)], dtype=shifts.dtype)
        matrix = tf.concat([identity, -shifts[..., None]], 2)
        return _resample(images, lambda *_: matrix, options, fill_value)
