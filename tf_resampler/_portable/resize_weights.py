"""The weights that resize one axis from n pixels to m.

Where the sizes are known they are NumPy arrays, since LiteRT has no float64. The same code serves
tensors: `xp` is either module.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tf_resampler._core import filters
from tf_resampler._core.algebra import as_floats, clipped, exactly, is_finite, take, zero
from tf_resampler._core.assertions import nan_unless
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.shapes import SHORT_AXIS, Size

Array: TypeAlias = Any

_LEAST_TOTAL = 1000 * 2.0**-23  # below which TensorFlow and JAX leave a row empty
_BLOCK = 2**15  # entries that NumPy computes at a time, so that its temporaries stay small


class Band(NamedTuple):
    """Output i is the sum over k of `weights[k, i]` times pixel `columns[k, i]`."""

    columns: Array
    weights: Array


class Entries(NamedTuple):
    """A band in which entry [k, i] belongs to output `rows[k, i]`."""

    rows: tf.Tensor
    columns: tf.Tensor
    weights: tf.Tensor


def _module(*values: Array) -> Any:
    return tf if any(isinstance(value, tf.Tensor) for value in values) else np


def _cast(x: Array, dtype: tf.DType, xp: Any) -> Array:
    return tf.cast(x, dtype) if xp is tf else np.asarray(x).astype(dtype.as_numpy_dtype)


def _range(count: Size, dtype: tf.DType, xp: Any) -> Array:
    return _cast(tf.range(count) if xp is tf else np.arange(count), dtype, xp)


def _ceil(x: Array) -> Array:
    return -_module(x).floor(-x)


def _clipped(x: Array, last: Array) -> Array:
    return clipped(x, last) if isinstance(x, tf.Tensor) else np.clip(x, 0, last)


def _masked(mask: Array, x: Array, otherwise: float = 0) -> Array:
    xp = _module(x)
    return xp.where(mask, x, _cast(otherwise, tf.as_dtype(x.dtype), xp))


def kernel(name: str, distance: Array, two_sided: bool = False) -> Array:
    """If `two_sided`, each derivative on a knot is the mean of both sides'."""
    xp, row, dtype = _module(distance), filters.FILTERS[name], tf.as_dtype(distance.dtype)
    table, origin = filters.polynomials(name, 0, dtype, normalised=False)
    table = np.pad(table, [(0, 0), (1, 1)])  # with a tap of weight zero on either side
    on_knots = np.r_[filters.at_knot(name, 0, normalised=False)[1][:-1], 0, 0]

    def look_up(values: filters.Table, tap: Array) -> Array:
        return values[tap] if xp is np else tf.gather(tf.constant(values, dtype), tap)

    def from_the_right(d: Array) -> tuple[Array, Array, Array]:
        cell = xp.floor(d + row.shift)
        fraction = d + row.shift - cell
        tap = _cast(_clipped(row.lead + 1 - cell, row.taps + 1), tf.int32, xp)
        return filters.horner([look_up(c, tap) for c in table], fraction - origin), fraction, tap

    value, fraction, tap = from_the_right(distance)
    knot = xp.equal(fraction, 0)
    if xp is np:
        return np.where(knot, on_knots[tap], value)
    if two_sided:
        value = tf.where(knot, (value + from_the_right(-distance)[0]) / 2, value)
    return exactly(value, knot, look_up(on_knots, tap)) + zero(fraction)


def _normalised(weights: Array, total: Array) -> Array:
    usable = ~(abs(total) <= _LEAST_TOTAL)
    return _masked(usable, weights / _masked(usable, total, 1))


def _second_kink(tilt: tf.Tensor, centres: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """At a scale of 1 the triangle starts to stretch, so its own kinks are met at one speed from
    above and at another from below. This zero has what that adds to the mean of both slopes.

    `tilt` is zero too, with the slope of the scale's magnitude there.
    """
    distance, speed = tf.stop_gradient(centres - columns), tf.stop_gradient(-centres - 0.5)
    half_jump = tf.cast(tf.equal(tf.abs(distance), 1), tilt.dtype) / 2
    return tilt * half_jump * (tf.abs(speed) - tf.abs(speed + distance)) / 2


def _filtered(
    name: str,
    centres: Array,
    stretch: Array,
    n: Size,
    taps: Size,
    two_sided: bool | None = None,
    tilt: Array = None,
) -> Band:
    """Weighs `taps` pixels about each centre. Given a rule, they include those of weight zero
    at both ends, which have slopes."""
    xp, dtype = _module(centres), tf.as_dtype(centres.dtype)
    start = centres - stretch * (filters.FILTERS[name].taps / 2)
    last = (_cast(n, dtype, xp) if xp is np else as_floats(n, centres)) - 1
    first = _clipped(xp.floor(start) + 1 if two_sided is None else _ceil(start), last)
    columns = first + _range(taps, dtype, xp)[:, None]
    weights = kernel(name, (centres - columns) / stretch, bool(two_sided))
    weights = weights if tilt is None else weights + _second_kink(tilt, centres, columns)
    # The last selection keeps a NaN beyond the kernel from the gradient to the scale.
    reads = (columns <= last) & (abs(centres - columns) / stretch <= filters.FILTERS[name].taps / 2)
    weights = _masked(reads, weights)
    total = tf.reduce_sum(weights, 0) if xp is tf else weights.sum(0)
    weights = _masked(reads, _normalised(weights, total))
    return Band(_cast(xp.minimum(columns, last), tf.int32, xp), weights)


def _step(r: Resizing, n: Array, m: Array) -> Array:
    """The distance between outputs."""
    if not r.align_corners:
        return n / m
    xp = _module(n, m)
    return xp.where(m > 1, (n - 1) / xp.maximum(m - 1, 1), n)


def _edges(r: Resizing, i: Array, n: Array, m: Array, sums: tf.DType) -> Array:
    """Positions from the axis's edge: TensorFlow's in float32, as long as they do not drift."""
    xp = _module(i)
    exact = (i + 0.5) * n / m
    i32, n32, m32 = (_cast(x, tf.float32, xp) for x in (i + 0.5, n, m))
    theirs = _cast(i32 * (n32 / m32), tf.float64, xp)
    close = abs(theirs - exact) <= 2.0**-8
    if r.method == "nearest" or (sums == tf.float32 and r.method == "cubic" and not r.antialias):
        return xp.where(close, theirs, exact)
    if sums == tf.float32:
        return xp.where(close & (xp.maximum(n, m) <= SHORT_AXIS), theirs, exact)
    return exact


def _centres(r: Resizing, i: Array, n: Array, m: Array, sums: tf.DType) -> Array:
    xp = _module(i)
    if r.align_corners:
        return i * (n - 1) / xp.maximum(m - 1, 1)
    centres = _edges(r, i, n, m, sums) - 0.5
    if r.method == "cubic" and not r.antialias and sums == tf.float32:
        # TensorFlow reads these weights from a table of 1,024 phases.
        return xp.round(centres * 1024) / 1024
    return centres


def _overlaps(i: Array, n: Array, m: Array, taps: Size) -> Band:
    xp = _module(i)
    i, n, m = (_cast(x, tf.int64, xp) for x in (i, n, m))
    j = i * n // m + _range(taps, tf.int64, xp)[:, None]
    overlaps = xp.maximum(xp.minimum((i + 1) * n, (j + 1) * m) - xp.maximum(i * n, j * m), 0)
    weights = _cast(overlaps, tf.float64, xp) / _cast(n, tf.float64, xp)
    return Band(_cast(xp.minimum(j, n - 1), tf.int32, xp), weights)


def nearest_pixels(r: Resizing, old: Size, new: Size) -> Array:
    xp = _module(old, new)
    i, n, m = _range(new, tf.float64, xp), _cast(old, tf.float64, xp), _cast(new, tf.float64, xp)
    if r.align_corners:
        return _cast(_centres(r, i, n, m, tf.float64) + 0.5, tf.int32, xp)
    return _cast(xp.minimum(_edges(r, i, n, m, tf.float64), n - 1), tf.int32, xp)


def stretches(r: Resizing) -> bool:
    """Whether the kernel widens where the axis shrinks."""
    return r.antialias or r.method == "area"


def width(r: Resizing) -> int:
    """The most taps for each pixel of the stretch, rounded up."""
    if r.method == "area":
        return 2
    return filters.FILTERS[r.method].taps + (r.scale is not None)


def for_resize(r: Resizing, old: Size, new: Size, dtype: tf.DType) -> Band:
    """If its height is not known, that is a multiple of `width`."""
    xp = _module(old, new)
    n, m = _cast(old, tf.float64, xp), _cast(new, tf.float64, xp)
    stretch = xp.maximum(_step(r, n, m), 1) if stretches(r) else 1.0
    if xp is tf:
        taps = width(r) * (tf.cast(_ceil(stretch), tf.int32) if stretches(r) else 1)
    else:
        span = stretch + 1 if r.method == "area" else stretch * width(r)
        taps = min(math.ceil(span), old)

    def rows(i: Array) -> Band:
        if r.method == "area":
            return _overlaps(i, n, m, taps)
        return _filtered(r.method, _centres(r, i, n, m, dtype), stretch, old, taps)

    if xp is tf:
        columns, weights = rows(_range(new, tf.float64, tf))
        return Band(columns, tf.cast(weights, dtype))
    band = Band(np.empty((taps, new), np.int32), np.empty((taps, new), dtype.as_numpy_dtype))
    count = max(_BLOCK // taps, 1)
    for start in range(0, new, count):
        block = slice(start, start + count)
        band.columns[:, block], band.weights[:, block] = rows(
            np.arange(*block.indices(new), dtype=float)
        )
    return band


def _scaled_centres(scale: tf.Tensor, translation: tf.Tensor, old: Size, new: Size) -> tf.Tensor:
    def place(dtype: tf.DType) -> tf.Tensor:
        step = 1 / tf.cast(scale, dtype)
        return (
            (as_floats(tf.range(new), step) + 0.5) * step - tf.cast(translation, dtype) * step - 0.5
        )

    long = _module(old, new).maximum(old, new) > SHORT_AXIS
    if not isinstance(long, tf.Tensor):
        return place(tf.float64 if long else scale.dtype)
    return tf.where(long, place(tf.float64), tf.cast(place(scale.dtype), tf.float64))


def _for_any_scale(
    r: Resizing,
    centres: tf.Tensor,
    stretch: tf.Tensor,
    rows_at: tf.Tensor,
    old: Size,
    new: Size,
    tilt: tf.Tensor | None,
) -> Entries:
    """The count of entries follows from shapes alone, so that XLA can compile it.

    An output reads few pixels unless the kernel is stretched, and then a pixel feeds few outputs.
    So slot s holds the entries of output s or of pixel s, whose position among the outputs is
    `rows_at[s]`.
    """
    row, dtype, shrinks = filters.FILTERS[r.method], centres.dtype, stretch > 1
    slot = tf.range(tf.size(rows_at))
    middle = tf.where(shrinks, rows_at, take(centres, tf.minimum(slot, new - 1)))
    middle = tf.maximum(tf.minimum(tf.floor(middle + (0.5 - row.shift)), 2.0**30), -(2.0**30))
    near = tf.cast(middle, tf.int32) + (tf.range(row.taps + 1) - row.taps // 2)[:, None]
    wanted = tf.where(shrinks, near, slot), tf.where(shrinks, slot, near)
    rows, columns = _clipped(wanted[0], new - 1), _clipped(wanted[1], old - 1)
    distance = (take(centres, rows) - tf.cast(columns, dtype)) / stretch
    weights = kernel(r.method, distance, r.gradient == "symmetric")
    if tilt is not None:
        weights += _second_kink(tilt, take(centres, rows), tf.cast(columns, dtype))
    reads = (
        tf.equal(rows, wanted[0]) & tf.equal(columns, wanted[1]) & (abs(distance) <= row.taps / 2)
    )
    weights = _masked(reads, weights)
    total = take(tf.math.unsorted_segment_sum(weights, rows, new), rows)
    return Entries(rows, columns, _masked(reads, _normalised(weights, total)))


def for_scale(r: Resizing, axis: int, old: Size, new: Size, dtype: tf.DType) -> Band | Entries:
    """As `jax.image.scale_and_translate` does it. Differentiable to any order."""
    assert r.scale is not None and r.translation is not None
    # Where nothing could check them, a bad scale or translation gives NaN.
    valid = ~tf.reduce_any(~is_finite(r.scale + r.translation) | tf.equal(r.scale, 0))
    scale, translation = _masked(valid, r.scale[axis], 1), _masked(valid, r.translation[axis])
    centres, flaw = _scaled_centres(scale, translation, old, new), tf.cast(nan_unless(valid), dtype)
    scale, translation = (tf.cast(x, centres.dtype) for x in (scale, translation))
    live = (centres >= -0.5) & (centres <= as_floats(old, centres) - 0.5)
    centres, two_sided = _masked(live, centres), r.gradient == "symmetric"
    stretch, most, tilt = tf.ones_like(scale), 1.0, None
    if r.antialias:
        step = tf.abs(1 / scale)
        if two_sided and r.method == "linear":
            tilt = _masked(tf.equal(step, 1), tf.abs(scale) - 1)
        # max(step, 1), with the mean of both slopes at 1.
        stretch = tf.maximum(stretch, step)
        stretch = tf.where(tf.equal(step, 1), (step + 1) / 2, stretch) if two_sided else stretch
        known = tf.get_static_value(r.scale)
        most = math.inf if known is None else max(abs(1 / float(known[axis])), 1)
    if most == 1 or (_module(old, new) is np and most * new <= 2 * max(old, new)):
        taps = int(filters.FILTERS[r.method].taps * most * (1 + 2.0**-20)) + 1
        columns, weights = _filtered(r.method, centres, stretch, old, taps, two_sided, tilt)
        return Band(columns, tf.cast(_masked(live, weights), dtype) + flaw)
    slots = as_floats(tf.range(_module(old, new).maximum(old, new)), centres)
    entries = _for_any_scale(
        r, centres, stretch, (slots + 0.5) * scale + translation - 0.5, old, new, tilt
    )
    weights = _masked(tf.gather(live, entries.rows), entries.weights)
    return entries._replace(weights=tf.cast(weights, dtype) + flaw)
