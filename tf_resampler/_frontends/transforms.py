"""Transforms by a matrix: Addons' projective ones, rotations, translations and affine maps.

The matrices are made by NumPy or by TensorFlow, whichever holds the parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core.arguments import (
    as_data,
    as_fill,
    as_host_or_tensor,
    as_sizes,
    precision_of,
)
from tf_resampler._core.options import Options, flag, parse
from tf_resampler._core.shapes import (
    Size,
    TensorLike,
    require,
    reshape,
    same,
    size_of,
    static_shape,
    static_value,
)
from tf_resampler._frontends.symbolic import public


def _as_batch(images: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """[N, H, W, C], and a function that gives a result the original rank."""
    message = "images must be [H, W], [H, W, C] or [N, H, W, C]; got"
    rank = images.shape.rank
    if rank == 4:
        return images, lambda result: result
    if rank in (2, 3):
        batch = reshape(images, [1, *(size_of(images, a) for a in range(rank)), 1][:4])
        return batch, lambda result: reshape(result, [size_of(result, 1 + a) for a in range(rank)])
    if rank is not None:
        raise ValueError(f"{message} {images.shape}")
    rank, shape = tf.rank(images), tf.shape(images)
    require((rank >= 2) & (rank <= 4), message, shape)
    start = tf.cast(rank < 4, tf.int32)
    padded = tf.concat([tf.ones([start], tf.int32), shape, [1]], 0)[:4]
    batch = tf.ensure_shape(tf.reshape(images, padded), [None] * 4)
    return batch, lambda result: tf.reshape(result, tf.shape(result)[start : start + rank])


def _sizes_of(batch: tf.Tensor) -> list[Size]:
    return [size_of(batch, a) for a in range(1, batch.shape.rank - 1)]


def _library_of(values: Any) -> Any:
    return np if isinstance(values, np.ndarray) else tf


def _as_rows(values: TensorLike, name: str, item: list[int], precision: tf.DType) -> Any:
    """One item, or one per image, as [N, *item]."""
    values = as_host_or_tensor(values, name, precision)
    if isinstance(values, np.ndarray) and item in (list(values.shape), list(values.shape[1:])):
        return values.reshape(-1, *item)
    values = tf.convert_to_tensor(values)
    if not any(values.shape.is_compatible_with(shape) for shape in (item, [None, *item])):
        each = ", ".join(map(str, ["N", *item]))
        raise ValueError(f"{name} must have shape {item} or [{each}]; got {values.shape}")
    if item:
        require(same(size_of(values, -1), item[0]), f"{name} must have {item[0]} columns")
    return values if values.shape.rank == len(item) + 1 else tf.reshape(values, [-1, *item])


def _matrices(*entries: Any) -> Any:
    """[N, 2 or 3, 3], from six or nine entries of shape [N]."""
    xp = _library_of(entries[0])
    stacked = np.array(entries).T if xp is np else tf.stack(entries, 1)
    return xp.reshape(stacked, [-1, len(entries) // 3, 3])


def _resample(
    batch: tf.Tensor, matrix: Any, sizes: Sequence[Size], options: Options, fill_value: TensorLike
) -> tf.Tensor:
    count, given = (
        size_of(batch, 0),
        len(matrix) if isinstance(matrix, np.ndarray) else size_of(matrix, 0),
    )
    message = "there must be one transform, or one per image; got"
    require(same(given, count) | same(given, 1), message, given, "for", count)
    fill = as_fill(fill_value, batch.dtype)
    return _dispatch.sample_by_matrix(batch, matrix, sizes, options.ties_away(), fill)


def _cos_and_sin(angles: Any) -> tuple[Any, Any]:
    """Exact at the right angles, which no float is. Their derivatives stay."""
    xp = _library_of(angles)
    cos, sin = xp.cos(angles), xp.sin(angles)
    # Beside a right angle, the smaller of the two is the distance to it.
    right = xp.minimum(abs(cos), abs(sin)) <= abs(angles) * 2.0**-23
    right &= xp.minimum(abs(cos), abs(sin)) < 2.0**-10

    def snapped(value: Any) -> Any:
        miss = xp.where(right, xp.round(value) - value, xp.zeros_like(value))
        return value + (miss if xp is np else tf.stop_gradient(miss))

    return (cos, sin) if xp is np and not right.any() else (snapped(cos), snapped(sin))


def rotation_matrices(
    angles: Any, old: Sequence[Size], expand: bool = False
) -> tuple[Any, Sequence[Size]]:
    """For an image of the sizes `old`, and the result's sizes."""
    if not all(isinstance(size, int) for size in old):
        angles = tf.convert_to_tensor(angles)
    xp = _library_of(angles)
    cos, sin = _cos_and_sin(angles)

    def real(size: Size) -> Any:
        return size if isinstance(size, int) else tf.cast(size, angles.dtype)

    def canvas(along: Size, across: Size) -> Size:
        extent = abs(cos) * real(along) + abs(sin) * real(across)
        pixels = -xp.floor(-extent * (1 - 2.0**-21))  # rounded up, but for rounding errors
        if (known := static_value(pixels)) is None:
            return tf.cast(tf.maximum(tf.reduce_max(pixels), 0), tf.int32)
        require(np.isfinite(known), "angles must be finite under expand=True; got", angles)
        return int(known.max(initial=0))

    new = [canvas(*old), canvas(*old[::-1])] if expand else old
    bottom, right = real(new[0] - 1), real(new[1] - 1)
    x_shift = (real(old[1] - 1) - (cos * right - sin * bottom)) / 2
    y_shift = (real(old[0] - 1) - (sin * right + cos * bottom)) / 2
    return _matrices(cos, -sin, x_shift, sin, cos, y_shift), new


@public("transform")
def transform(
    images: TensorLike,
    transforms: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str | Sequence[str] = "constant",
    output_shape: TensorLike = None,
    name: str | None = None,
    fill_value: TensorLike = 0.0,
    *,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    antialias: bool = False,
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
    options = parse(interpolation, fill_mode, gradient, smoothing, antialias=antialias)
    with tf.name_scope(name or "transform"):
        batch, restore = _as_batch(as_data(images, "images"))
        rows = _as_rows(transforms, "transforms", [8], precision_of(batch, options))
        xp = _library_of(rows)
        entries = list(rows.T) if xp is np else tf.unstack(rows, 8, 1)
        affine = xp is np and not rows[:, 6:].any()
        matrix = (
            _matrices(*entries[:6]) if affine else _matrices(*entries, xp.ones_like(entries[0]))
        )
        sizes = (
            _sizes_of(batch)
            if output_shape is None
            else as_sizes(output_shape, "output_shape", [2])
        )
        return restore(
            _resample(batch, matrix, sizes, options._replace(sees_behind=True), fill_value)
        )


@public("rotate")
def rotate(
    images: TensorLike,
    angles: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str | Sequence[str] = "constant",
    name: str | None = None,
    fill_value: TensorLike = 0.0,
    *,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    antialias: bool = False,
    expand: bool = False,
) -> tf.Tensor:
    """Rotates images counterclockwise about their centres. The options are those of `transform`.

    Args:
        images: `[N, H, W, C]`, `[H, W, C]` or `[H, W]`.
        angles: In radians: a scalar, or `[N]`. One within float32 rounding of a multiple of 90° is
            exactly that.
        expand: Whether the canvas is the smallest that holds every rotated image.

    Returns:
        Images of the input's rank and dtype.
    """
    options = parse(interpolation, fill_mode, gradient, smoothing, antialias=antialias)
    with tf.name_scope(name or "rotate"):
        batch, restore = _as_batch(as_data(images, "images"))
        angles = _as_rows(angles, "angles", [], precision_of(batch, options))
        matrix, sizes = rotation_matrices(angles, _sizes_of(batch), flag("expand", expand))
        return restore(_resample(batch, matrix, sizes, options, fill_value))


@public("translate")
def translate(
    images: TensorLike,
    translations: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str | Sequence[str] = "constant",
    name: str | None = None,
    fill_value: TensorLike = 0.0,
    *,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    antialias: bool = False,
) -> tf.Tensor:
    """Moves images right by dx and down by dy. The options are those of `transform`.

    Args:
        images: `[N, H, W, C]`, `[H, W, C]` or `[H, W]`.
        translations: `[dx, dy]` in pixels, or `[N, 2]`.

    Returns:
        Images of the input's shape and dtype.
    """
    options = parse(interpolation, fill_mode, gradient, smoothing, antialias=antialias)
    with tf.name_scope(name or "translate"):
        batch, restore = _as_batch(as_data(images, "images"))
        shifts = _as_rows(translations, "translations", [2], precision_of(batch, options))
        xp = _library_of(shifts)
        dx, dy = shifts.T if xp is np else tf.unstack(shifts, 2, 1)
        one, zero = xp.ones_like(dx), xp.zeros_like(dx)
        matrix = _matrices(one, zero, -dx, zero, one, -dy)
        return restore(_resample(batch, matrix, _sizes_of(batch), options, fill_value))


@public("affine_transform")
def affine_transform(
    data: TensorLike,
    matrix: TensorLike,
    size: TensorLike = None,
    *,
    indexing: str = "xy",
    interpolation: str = "linear",
    fill_mode: str | Sequence[str] = "constant",
    fill_value: TensorLike = 0.0,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    antialias: bool = False,
) -> tf.Tensor:
    """Samples `data` where `matrix` sends each pixel of the result, with no warp in memory.

    This is `scipy.ndimage.affine_transform` with `indexing="ij"`, and OpenCV's `warpAffine` and
    `warpPerspective` with an inverse map. The keyword options are those of `resampler`.

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`.
        matrix: `[R, R + 1]`, or `[R + 1, R + 1]` for a perspective, with or without a batch axis.
            It multiplies (x, y, z, 1), in pixels. Where its last row gives zero or less, the point
            is behind the camera and gets `fill_value`.
        size: The result's spatial shape; by default data's.

    Returns:
        `[B, *size, C]`, of data's dtype.
    """
    options = parse(
        interpolation, fill_mode, gradient, smoothing, "pixels", indexing, antialias=antialias
    )
    data = as_data(data)
    matrix = as_host_or_tensor(matrix, "matrix", precision_of(data, options))
    on_host = isinstance(matrix, np.ndarray)
    shape: Any = list(matrix.shape) if on_host else static_shape(matrix)
    if shape is None:
        matrix = tf.reshape(matrix, tf.concat([[-1], tf.shape(matrix)[-2:]], 0))
        shape = [None] * 3
        matrix.set_shape(shape)
    ranks = [
        rank
        for rank in (1, 2, 3)
        if len(shape) in (2, 3)
        and shape[-1] in (None, rank + 1)
        and shape[-2] in (None, rank, rank + 1)
        and data.shape.rank in (None, rank + 2)
    ]
    if not ranks:
        raise ValueError(
            "data must have a batch axis, R spatial axes and a channel axis, and matrix must be "
            "[R, R + 1] or [R + 1, R + 1], or a batch of them; "
            f"got data {data.shape} and matrix {shape}"
        )
    matrix, rank = matrix[None] if len(shape) == 2 else matrix, ranks[0]
    if on_host and (matrix[:, rank:] == np.eye(rank + 1)[rank]).all():
        matrix = matrix[:, :rank]  # which spares a division
    sizes = None if size is None else as_sizes(size, "size", ranks)
    return _dispatch.sample_by_matrix(data, matrix, sizes, options, as_fill(fill_value, data.dtype))
