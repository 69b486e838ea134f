"""Which pixel an index beyond the edge reads, under each fill mode."""

import tensorflow as tf

from tf_resampler._core.algebra import at_least_one, clipped
from tf_resampler._core.shapes import Size


def period_of(fill_mode: str, size: Size) -> Size | None:
    """The period, in pixels, of an axis extended by `fill_mode`, or None if it does not repeat."""
    if fill_mode in ("constant", "nearest"):
        return None
    return at_least_one(size if fill_mode == "wrap" else 2 * size - 2 * (fill_mode == "mirror"))


def fold(
    indices: list[tf.Tensor], size: Size, fill_mode: str
) -> list[tuple[tf.Tensor, tf.Tensor | None]]:
    """Maps indices that may lie outside an axis of `size` pixels to the pixels that they read.

    Returns a pair (pixel, inside) for each tensor of `indices`. Under `constant`, `inside` is false
    where the index reads the fill value instead. Under the other modes it is None.
    """
    period = period_of(fill_mode, size)
    if period is None:
        pixels = [clipped(index, size - 1) for index in indices]
        if fill_mode == "nearest":
            return [(pixel, None) for pixel in pixels]
        return [(p, tf.equal(p, i)) for p, i in zip(pixels, indices, strict=True)]
    phases = [tf.math.floormod(index, period) for index in indices]
    if fill_mode == "wrap":
        return [(phase, None) for phase in phases]
    turn = period - int(fill_mode == "reflect")
    return [(tf.minimum(phase, turn - phase), None) for phase in phases]
