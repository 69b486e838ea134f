"""Converts a warp's entries to coordinates in pixels, and coordinates to pixel indices."""

from typing import NamedTuple

import tensorflow as tf

from tf_resampler._core.algebra import as_floats, exactly
from tf_resampler._core.fill_modes import period_of
from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import Size, size_of

_FAR = 1.5 * 2**30  # beyond any image, and still an int32


class Coordinate(NamedTuple):
    """The points' coordinates along one axis."""

    x: tf.Tensor  # finite, in pixels
    scale: tf.Tensor | float  # the derivative of x with respect to the warp's entry
    # False where a point gets the fill value; None means all true. It may stay true where x lies
    # outside the data under `constant`, since the point's taps read the fill value anyway.
    live: tf.Tensor | None
    # If set, the coordinate is `origin + x`. The integer part is kept separate to stay exact.
    origin: tf.Tensor | None = None


def both(a: tf.Tensor | None, b: tf.Tensor | None) -> tf.Tensor | None:
    """Returns the logical and of two masks, where None counts as all true."""
    return b if a is None else a if b is None else a & b


def _unnormalised(x: tf.Tensor, size: Size, s: Sampling) -> Coordinate:
    extent = as_floats(size, s.warp if s.warp.dtype == x.dtype else x)
    last, kind = extent - 1, s.options.coordinates
    scale = last if kind == "box" else last / 2 if kind == "corners" else extent / 2
    x = x * scale if kind == "box" else x * scale + last / 2
    # Snap points that miss a pixel centre only by rounding.
    epsilon = 2.0**-52 if (s.matrix_dtype or s.warp.dtype) == tf.float64 else 2.0**-23
    reach, centre = 1.5 * epsilon * extent, tf.round(x)
    reach = reach if s.matrix_dtype is None else tf.clip_by_value(reach, 1e-10, 0.0025)
    x = exactly(x, tf.abs(x - centre) <= reach, centre)
    return Coordinate(x, scale, None)


def _within(x: tf.Tensor, origin: tf.Tensor | None, size: Size, cutoff: float) -> tf.Tensor:
    if origin is None:
        return (x >= -cutoff) & (x <= as_floats(size - 1, x) + cutoff)
    to_last = tf.cast(size - 1, origin.dtype) - origin
    return (x >= -cutoff - as_floats(origin, x)) & (x <= as_floats(to_last, x) + cutoff)


def coordinate(s: Sampling, entries: tf.Tensor, axis: int, size: Size) -> Coordinate:
    """Converts `entries`, the warp's component for `axis`, to pixels. Axis 0 is x."""
    x, scale, live, origin = Coordinate(entries, 1.0, None)
    if s.options.coordinates == "flow":
        x, scale, origin = -x, -1.0, tf.range(size_of(x, -1 - axis))[(..., *[None] * axis)]
    elif s.options.coordinates != "pixels":
        x, scale, live, _ = _unnormalised(x, size, s)
    if s.refinement is not None:
        component = s.options.component_of(axis, size_of(s.warp, -1))
        used, origin, offset = (part[..., component] for part in s.refinement)
        # `x - stop_gradient(x)` is zero, and carries the gradient.
        x = tf.where(used, (x - tf.stop_gradient(x)) + tf.cast(offset, x.dtype), x)
    if (cutoff := s.options.edge()) is not None:
        live = _within(x, origin, size, cutoff)
    fill_mode, far = s.options.fill_mode_of(axis), tf.constant(_FAR, x.dtype)
    if fill_mode == "constant":
        return Coordinate(tf.where(tf.abs(x) < far, x, far), scale, live, origin)
    if fill_mode == "nearest":
        usable, x = tf.equal(x, x), tf.maximum(tf.minimum(x, far), -far)
    else:
        usable = tf.abs(x) <= x.dtype.max
    return Coordinate(tf.where(usable, x, far), scale, both(live, usable), origin)


def as_index(
    cell: tf.Tensor, origin: tf.Tensor | None, size: Size, fill_mode: str, dtype: tf.DType
) -> tf.Tensor:
    """Converts the float `cell`, counted from `origin`, to an equivalent integer index."""
    if (period := period_of(fill_mode, size)) is not None:
        folded = tf.math.floormod(cell, tf.cast(period, cell.dtype))
        cell = tf.where(tf.abs(cell) < _FAR, cell, folded)
    return tf.cast(cell, dtype) if origin is None else tf.cast(cell, dtype) + tf.cast(origin, dtype)


def nearest_index(
    place: Coordinate, size: Size, options: Options, axis: int, dtype: tf.DType
) -> tf.Tensor:
    x, fill_mode = place.x, options.fill_mode_of(axis)
    away, reflects = options.interpolation == "nearest_away", options.reflect_ties
    reflects, cell = reflects and fill_mode == "reflect", tf.round(x)
    if not (away or reflects or place.origin is not None):
        return as_index(cell, None, size, fill_mode, dtype)
    tie = tf.equal(tf.abs(x - cell), 0.5)
    index = as_index(tf.where(tie, tf.floor(x), cell), place.origin, size, fill_mode, dtype)
    up = index >= 0 if away else tf.equal(index % 2, 1)
    if reflects:
        forward = index % (2 * size) < size
        up = forward if away else tf.equal(forward, up)
    return index + tf.cast(tie & up, dtype)
