"""AutoAugment's shears and shift, which paint the pixels that they vacate."""

from collections.abc import Sequence

import tensorflow as tf

from tf_resampler._core.arguments import as_fill
from tf_resampler._core.options import Options, parse
from tf_resampler._core.shapes import TensorLike, require, same, size_of, static_size
from tf_resampler._frontends.pictures import (
    as_batch,
    as_matrices,
    as_rows,
    library_of,
    resample,
    sizes_of,
)
from tf_resampler._frontends.symbolic import public
from tf_resampler._frontends.transforms import translate


def _colour(replace: TensorLike, batch: tf.Tensor) -> TensorLike:
    """A fill value. Unlike one, `replace` may list a single value for all channels."""
    colour = as_fill(replace, batch.dtype, "replace")
    if colour is None or colour.shape.rank == 0:
        return 0.0 if colour is None else colour
    colour = tf.reshape(colour, [-1])
    given, channels = size_of(colour, 0), size_of(batch, 3)
    message = "replace must hold one value, or one per channel; got"
    require(same(given, channels) | same(given, 1), message, given, "for", channels)
    return colour[0] if static_size(colour, 0) == 1 else tf.broadcast_to(colour, [channels])


def _shear(
    image: TensorLike, level: TensorLike, replace: TensorLike, options: Options, along_x: bool
) -> tf.Tensor:
    batch, restore = as_batch(image, "image")
    level = as_rows(level, "level", [], batch, options)
    xp = library_of(level)
    one, zero = xp.ones_like(level), xp.zeros_like(level)
    upper, lower = (level, zero) if along_x else (zero, level)
    matrix = as_matrices(one, upper, zero, lower, one, zero)
    return restore(resample(batch, matrix, sizes_of(batch), options, _colour(replace, batch)))


@public("shear_x")
def shear_x(
    image: TensorLike,
    level: TensorLike,
    replace: TensorLike,
    *,
    interpolation: str = "nearest",
    fill_mode: str | Sequence[str] = "constant",
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    antialias: bool = False,
) -> tf.Tensor:
    """Slides the rows: pixel (x, y) samples `(x + level y, y)`. The options are `transform`'s.

    Args:
        image: `[H, W, C]`, `[H, W]` or `[N, H, W, C]`.
        level: A scalar, or `[N]`.
        replace: What lies outside the image: one value, or one per channel.

    Returns:
        An image of the input's shape and dtype.
    """
    options = parse(interpolation, fill_mode, gradient, smoothing, antialias=antialias)
    with tf.name_scope("shear_x"):
        return _shear(image, level, replace, options, along_x=True)


@public("shear_y")
def shear_y(
    image: TensorLike,
    level: TensorLike,
    replace: TensorLike,
    *,
    interpolation: str = "nearest",
    fill_mode: str | Sequence[str] = "constant",
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    antialias: bool = False,
) -> tf.Tensor:
    """Slides the columns: pixel (x, y) samples `(x, y + level x)`. The rest is as in `shear_x`."""
    options = parse(interpolation, fill_mode, gradient, smoothing, antialias=antialias)
    with tf.name_scope("shear_y"):
        return _shear(image, level, replace, options, along_x=False)


@public("translate_xy")
def translate_xy(
    image: TensorLike,
    translate_to: TensorLike,
    replace: TensorLike,
    *,
    interpolation: str = "nearest",
    fill_mode: str | Sequence[str] = "constant",
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    antialias: bool = False,
) -> tf.Tensor:
    """Moves an image right by dx and down by dy. The options are `transform`'s.

    Args:
        image: `[H, W, C]`, `[H, W]` or `[N, H, W, C]`.
        translate_to: `[dx, dy]` in pixels, or `[N, 2]`.
        replace: What lies outside the image: one value, or one per channel.

    Returns:
        An image of the input's shape and dtype.
    """
    batch, restore = as_batch(image, "image")
    as_rows(translate_to, "translate_to", [2])  # for an error in the caller's words
    moved = translate(
        batch,
        translate_to,
        interpolation,
        fill_mode,
        "translate_xy",
        _colour(replace, batch),
        gradient=gradient,
        smoothing=smoothing,
        antialias=antialias,
    )
    return restore(moved)
