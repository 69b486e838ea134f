"""Transforms by a matrix: Addons' projective ones, rotations, translations and affine maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core.arguments import (
    as_data,
    as_fill,
    as_host_or_tensor,
    as_sizes,
)
from tf_resampler._core.options import flag, parse
from tf_resampler._core.shapes import (
    Size,
    TensorLike,
    require,
    static_shape,
    static_value,
)
from tf_resampler._frontends.pictures import (
    as_batch,
    as_matrices,
    as_rows,
    library_of,
    resample,
    sizes_of,
)
from tf_resampler._frontends.symbolic import public


def _cos_and_sin(angles: Any) -> tuple[Any, Any]:
    """Exact at the right angles, which no float is. Their derivatives stay."""
    xp = library_of(angles)
    cos, sin = xp.cos(angles), xp.sin(angles)
    distance = abs(cos * sin)  # to a right angle, where that is near
    near = distance < 2.0**-10
    if xp is np and not np.count_nonzero(near):
        return cos, sin
    right = near & (distance <= abs(angles) * 2.0**-23)

    def snapped(value: Any) -> Any:
        miss = xp.where(right, xp.round(value) - value, xp.zeros_like(value))
        return value + (miss if xp is np else tf.stop_gradient(miss))

    return snapped(cos), snapped(sin)


def rotation_matrices(
    angles: Any, old: Sequence[Size], expand: bool = False
) -> tuple[Any, Sequence[Size]]:
    """For an image of the sizes `old`, and the result's sizes."""
    if not all(isinstance(size, int) for size in old):
        angles = tf.convert_to_tensor(angles)
    xp = library_of(angles)
    cos, sin = _cos_and_sin(angles)

    def real(size: Size) -> Any:
        return size if isinstance(size, int) else tf.cast(size, angles.dtype)

    def canvas(along: Size, across: Size) -> Size:
        message = "angles must be finite under expand=True; got"
        extent = abs(cos) * real(along) + abs(sin) * real(across)
        pixels = -xp.floor(-extent * (1 - 2.0**-21))  # rounded up, but for rounding errors
        if (known := static_value(pixels)) is None:
            finite = tf.math.is_finite(pixels)
            require(finite, message, angles)
            # Other ops may run before the check does.
            return tf.cast(tf.maximum(tf.reduce_max(tf.where(finite, pixels, 0)), 0), tf.int32)
        require(np.isfinite(known), message, angles)
        return int(known.max(initial=0))

    new = [canvas(*old), canvas(*old[::-1])] if expand else old
    bottom, right = real(new[0] - 1), real(new[1] - 1)
    x_shift = (real(old[1] - 1) - (cos * right - sin * bottom)) / 2
    y_shift = (real(old[0] - 1) - (sin * right + cos * bottom)) / 2
    return as_matrices(cos, -sin, x_shift, sin, cos, y_shift), new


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
        batch, restore = as_batch(images, "images")
        rows = as_rows(transforms, "transforms", [8], batch, options)
        xp = library_of(rows)
        entries = list(rows.T) if xp is np else tf.unstack(rows, 8, 1)
        affine = xp is np and not rows[:, 6:].any()
        matrix = (
            as_matrices(*entries[:6]) if affine else as_matrices(*entries, xp.ones_like(entries[0]))
        )
        sizes = (
            sizes_of(batch) if output_shape is None else as_sizes(output_shape, "output_shape", [2])
        )
        return restore(
            resample(batch, matrix, sizes, options._replace(sees_behind=True), fill_value)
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
        batch, restore = as_batch(images, "images")
        angles = as_rows(angles, "angles", [], batch, options)
        matrix, sizes = rotation_matrices(angles, sizes_of(batch), flag("expand", expand))
        return restore(resample(batch, matrix, sizes, options, fill_value))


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
        batch, restore = as_batch(images, "images")
        shifts = as_rows(translations, "translations", [2], batch, options)
        xp = library_of(shifts)
        dx, dy = shifts.T if xp is np else tf.unstack(shifts, 2, 1)
        one, zero = xp.ones_like(dx), xp.zeros_like(dx)
        matrix = as_matrices(one, zero, -dx, zero, one, -dy)
        return restore(resample(batch, matrix, sizes_of(batch), options, fill_value))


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
    clip_behind: bool = False,
) -> tf.Tensor:
    """Samples `data` where `matrix` sends each pixel of the result, with no warp in memory.

    This is `scipy.ndimage.affine_transform` with `indexing="ij"`, and OpenCV's `warpAffine` and
    `warpPerspective` with an inverse map. The keyword options are those of `resampler`.

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`.
        matrix: `[R, R + 1]`, or `[R + 1, R + 1]` for a perspective, with or without a batch axis.
            It multiplies (x, y, z, 1), in pixels. Any multiple of a perspective matrix, a negative
            one too, gives the same result. Where its last row gives zero, a point gets
            `fill_value`.
        size: The result's spatial shape; by default data's.
        clip_behind: For a camera's matrix, whose sign has a meaning: a point whose last row gives
            less than zero lies behind the camera, and gets `fill_value` too.

    Returns:
        `[B, *size, C]`, of data's dtype.
    """
    options = parse(
        interpolation, fill_mode, gradient, smoothing, "pixels", indexing, antialias=antialias
    )._replace(sees_behind=not flag("clip_behind", clip_behind))
    data = as_data(data)
    matrix = as_host_or_tensor(matrix, "matrix", data, options)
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
