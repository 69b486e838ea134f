"""The weights that resize one axis from n pixels to m.

Where the sizes are known, the weights are computed while tracing, since LiteRT has no float64.
"""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core import filters
from tf_resampler._core.algebra import as_floats, clipped, exactly, is_finite, larger, take, zero
from tf_resampler._core.arguments import constant_fold
from tf_resampler._core.assertions import nan_unless
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.shapes import SHORT_AXIS, Size
from tf_resampler._tf_private import eager_mode

# TensorFlow and JAX give an output of zero where its weights sum to no more than this.
_LEAST_TOTAL = 1000 * 2.0**-23
# These methods weigh an input pixel by its overlap with the output pixel.
_BOXES = ("area", "majority")
# The number of weights that are computed at a time, so that the temporaries stay small.
_BLOCK = 2**20


class Band(NamedTuple):
    """Output i is the sum over k of `weights[k, i]` times pixel `columns[k, i]`."""

    columns: Any  # both fields are tensors, or NumPy arrays if they are known
    weights: Any


class Entries(NamedTuple):
    """Weights as in `Band`, except that entry [k, i] belongs to output `rows[k, i]`."""

    rows: tf.Tensor
    columns: tf.Tensor
    weights: tf.Tensor


def _range(count: Size, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.range(count), dtype)


def _ceil(x: tf.Tensor) -> tf.Tensor:
    return -tf.floor(-x)


def _masked(mask: tf.Tensor, x: tf.Tensor, otherwise: float = 0) -> tf.Tensor:
    return tf.where(mask, x, tf.constant(otherwise, x.dtype))


def _are_known(old: Size, new: Size) -> bool:
    return isinstance(old, int) and isinstance(new, int)


def kernel(name: str, distance: tf.Tensor, two_sided: bool = False) -> tf.Tensor:
    """Evaluates the kernel `name` at `distance`, without normalising.

    If `two_sided`, each derivative on a knot is the mean of the left and the right derivative.
    """
    row, dtype = filters.FILTERS[name], distance.dtype
    table, origin = filters.polynomials(name, 0, dtype, normalised=False)
    table = np.pad(table, [(0, 0), (1, 1)])  # with a tap of weight zero on either side
    on_knots = np.r_[filters.at_knot(name, 0, normalised=False)[1][:-1], 0, 0]

    def look_up(values: filters.Table, tap: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.constant(values, dtype), tap)

    def from_the_right(d: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        cell = tf.floor(d + row.shift)
        fraction = d + row.shift - cell
        tap = tf.cast(clipped(row.lead + 1 - cell, row.taps + 1), tf.int32)
        return filters.horner([look_up(c, tap) for c in table], fraction - origin), fraction, tap

    value, fraction, tap = from_the_right(distance)
    knot = tf.equal(fraction, 0)
    if two_sided:
        value = tf.where(knot, (value + from_the_right(-distance)[0]) / 2, value)
    return exactly(value, knot, look_up(on_knots, tap)) + zero(fraction)


def _normalised(weights: tf.Tensor, total: tf.Tensor) -> tf.Tensor:
    usable = ~(abs(total) <= _LEAST_TOTAL)
    return _masked(usable, weights / _masked(usable, total, 1))


def _second_kink(tilt: tf.Tensor, centres: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """Returns a term to add to the weights, whose value is zero but whose gradient is not.

    The term corrects the `symmetric` gradient to the scale, for antialiased `linear` at a scale of
    exactly 1. That gradient is the mean of the left and the right derivative. The triangular kernel
    is stretched only at scales below 1, so a tap on an end of the triangle moves relative to it at
    one speed for smaller scales, and at another for larger ones. Multiplying the kernel's mean
    slope by the mean speed misses part of the gradient, and this term supplies that part.

    `tilt` is |scale| - 1 where the scale's magnitude is 1, and a constant zero elsewhere. So its
    value is always zero, and it only carries the derivative.
    """
    distance, speed = tf.stop_gradient(centres - columns), tf.stop_gradient(-centres - 0.5)
    half_jump = tf.cast(tf.equal(tf.abs(distance), 1), tilt.dtype) / 2
    return tilt * half_jump * (tf.abs(speed) - tf.abs(speed + distance)) / 2


def _radius(name: str) -> float:
    """Returns the largest distance at which a tap has weight.

    The Gaussian ends abruptly, so its radius is shortened a little. A tap exactly on its end then
    has no weight, whichever way its distance was rounded.
    """
    return filters.FILTERS[name].taps / 2 * (1 - 2.0**-30 if name == "gaussian" else 1)


def _filtered(
    name: str,
    centres: tf.Tensor,
    stretch: tf.Tensor,
    n: Size,
    taps: Size,
    two_sided: bool | None = None,
    tilt: tf.Tensor | None = None,
) -> Band:
    """Returns normalised weights for `taps` pixels around each centre.

    If `two_sided` is not None, the band includes the taps of weight zero at both ends of the
    kernel, because their slopes are not zero.
    """
    dtype = centres.dtype
    start = centres - stretch * (filters.FILTERS[name].taps / 2)
    last = as_floats(n, centres) - 1
    first = clipped(tf.floor(start) + 1 if two_sided is None else _ceil(start), last)
    columns = first + _range(taps, dtype)[:, None]
    weights = kernel(name, (centres - columns) / stretch, bool(two_sided))
    weights = weights if tilt is None else weights + _second_kink(tilt, centres, columns)
    # Mask the weights both before and after normalising them. The second mask keeps a NaN pixel
    # beyond the kernel's reach out of the gradient to the scale.
    reads = (columns <= last) & (abs(centres - columns) / stretch <= _radius(name))
    weights = _masked(reads, weights)
    weights = _masked(reads, _normalised(weights, tf.reduce_sum(weights, 0)))
    return Band(tf.cast(tf.minimum(columns, last), tf.int32), weights)


def _step(r: Resizing, n: tf.Tensor, m: tf.Tensor) -> tf.Tensor:
    """Returns the distance between neighbouring outputs, in input pixels."""
    if not r.align_corners:
        return n / m
    return tf.where(m > 1, (n - 1) / tf.maximum(m - 1, 1), n)


def _edges(r: Resizing, i: tf.Tensor, n: tf.Tensor, m: tf.Tensor, sums: tf.DType) -> tf.Tensor:
    """Returns the positions of outputs `i`, in input pixels from the edge of the axis.

    For methods whose results must match `tf.image.resize`, the positions are rounded as TensorFlow
    rounds them in float32. The exact position is used wherever TensorFlow's has drifted from it.
    """
    exact = (i + 0.5) * n / m
    i32, n32, m32 = (tf.cast(x, tf.float32) for x in (i + 0.5, n, m))
    theirs = tf.cast(i32 * (n32 / m32), tf.float64)
    close = abs(theirs - exact) <= 2.0**-8
    if r.method == "nearest" or (sums == tf.float32 and r.method == "cubic" and not r.antialias):
        return tf.where(close, theirs, exact)
    if sums == tf.float32 and r.method != "gaussian":
        return tf.where(close & (tf.maximum(n, m) <= SHORT_AXIS), theirs, exact)
    return exact


def _centres(r: Resizing, i: tf.Tensor, n: tf.Tensor, m: tf.Tensor, sums: tf.DType) -> tf.Tensor:
    if r.align_corners:
        return i * (n - 1) / tf.maximum(m - 1, 1)
    centres = _edges(r, i, n, m, sums) - 0.5
    if r.method == "cubic" and not r.antialias and sums == tf.float32:
        # TensorFlow reads its bicubic weights from a table of 1,024 steps per pixel, so round the
        # centres to those steps.
        return tf.round(centres * 1024) / 1024
    return centres


def _overlaps(i: tf.Tensor, n: tf.Tensor, m: tf.Tensor, taps: Size) -> Band:
    i, n, m = (tf.cast(x, tf.int64) for x in (i, n, m))
    j = i * n // m + _range(taps, tf.int64)[:, None]
    overlaps = tf.maximum(tf.minimum((i + 1) * n, (j + 1) * m) - tf.maximum(i * n, j * m), 0)
    weights = tf.cast(overlaps, tf.float64) / tf.cast(n, tf.float64)
    return Band(tf.cast(tf.minimum(j, n - 1), tf.int32), weights)


def _with_repeated_edges(name: str, centres: tf.Tensor, n: Size) -> Band:
    """Returns weights whose taps beyond an edge read the edge pixel, as in OpenCV and PyTorch."""
    row = filters.FILTERS[name]
    columns = tf.floor(centres) - row.lead + _range(row.taps, centres.dtype)[:, None]
    return Band(clipped(tf.cast(columns, tf.int32), n - 1), kernel(name, centres - columns))


def _votes(centres: tf.Tensor, stretch: tf.Tensor, n: Size, taps: Size) -> Band:
    """Returns each pixel's overlap with a box around the centre that is `stretch` pixels wide."""
    reach, last = (stretch + 1) / 2, as_floats(n, centres) - 1
    columns = clipped(tf.floor(centres - reach) + 1, last) + _range(taps, centres.dtype)[:, None]
    overlaps = _masked(columns <= last, clipped(reach - abs(centres - columns), 1))
    return Band(tf.cast(tf.minimum(columns, last), tf.int32), overlaps)


def nearest_pixels(r: Resizing, old: Size, new: Size) -> tf.Tensor:
    def build() -> tf.Tensor:
        i, n, m = _range(new, tf.float64), tf.cast(old, tf.float64), tf.cast(new, tf.float64)
        if r.align_corners:
            return tf.cast(_centres(r, i, n, m, tf.float64) + 0.5, tf.int32)
        return tf.cast(tf.minimum(_edges(r, i, n, m, tf.float64), n - 1), tf.int32)

    return constant_fold(build, old, new)


def stretches(r: Resizing) -> bool:
    """Whether the kernel widens where the axis shrinks."""
    return r.antialias or r.method == "area"


def width(r: Resizing) -> int:
    """Returns the most taps that an output needs per unit of stretch, rounded up."""
    if r.method in _BOXES:
        return 2
    return filters.FILTERS[r.method].taps + (r.scale is not None)


def for_resize(r: Resizing, old: Size, new: Size, dtype: tf.DType) -> Band:
    """Returns the weights that resize an axis from `old` pixels to `new`.

    If the sizes are not known statically, the number of taps is a multiple of `width(r)`.
    """
    known = _are_known(old, new)
    with eager_mode() if known else contextlib.nullcontext():
        n, m = tf.cast(old, tf.float64), tf.cast(new, tf.float64)
        stretch = tf.maximum(_step(r, n, m), 1) if stretches(r) else 1.0
        if known:
            taps = min(
                math.ceil(float(stretch + 1 if r.method in _BOXES else stretch * width(r))), old
            )
        else:
            taps = width(r) * (tf.cast(_ceil(stretch), tf.int32) if stretches(r) else 1)

        def rows(start: int, stop: Size) -> Band:
            i = tf.cast(tf.range(start, stop), tf.float64)
            if r.method == "area":
                band = _overlaps(i, n, m, taps)
            elif r.method == "majority":
                band = _votes(_centres(r, i, n, m, tf.float64), stretch, old, taps)
            elif r.method == "cubic_sharp" and not r.antialias:
                band = _with_repeated_edges(r.method, _centres(r, i, n, m, dtype), old)
            else:
                band = _filtered(r.method, _centres(r, i, n, m, dtype), stretch, old, taps)
            return Band(band.columns, tf.cast(band.weights, dtype))

        if not known:
            return rows(0, new)
        count = max(_BLOCK // taps, 1)
        blocks = [rows(start, min(start + count, new)) for start in range(0, new, count)]
        return Band(*(np.concatenate(parts, 1) for parts in zip(*blocks, strict=True)))


def _scaled_centres(scale: tf.Tensor, translation: tf.Tensor, old: Size, new: Size) -> tf.Tensor:
    def place(dtype: tf.DType) -> tf.Tensor:
        step = 1 / tf.cast(scale, dtype)
        return (
            (as_floats(tf.range(new), step) + 0.5) * step - tf.cast(translation, dtype) * step - 0.5
        )

    long = larger(old, new) > SHORT_AXIS
    if _are_known(old, new):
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
    """Returns weights for any scale. Their count depends only on shapes, as XLA requires.

    If the kernel is not stretched, each output reads only a few pixels, so the entries [:, s] are
    the weights of output s. If it is stretched, each input pixel feeds only a few outputs, so the
    entries [:, s] are the weights of input pixel s. `rows_at[s]` is that pixel's position among the
    outputs.
    """
    row, dtype, shrinks = filters.FILTERS[r.method], centres.dtype, stretch > 1
    slot = tf.range(tf.size(rows_at))
    middle = tf.where(shrinks, rows_at, take(centres, tf.minimum(slot, new - 1)))
    middle = tf.maximum(tf.minimum(tf.floor(middle + (0.5 - row.shift)), 2.0**30), -(2.0**30))
    near = tf.cast(middle, tf.int32) + (tf.range(row.taps + 1) - row.taps // 2)[:, None]
    wanted = tf.where(shrinks, near, slot), tf.where(shrinks, slot, near)
    rows, columns = clipped(wanted[0], new - 1), clipped(wanted[1], old - 1)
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
    """Returns the weights of `jax.image.scale_and_translate` for one axis.

    They are differentiable to any order.
    """
    assert r.scale is not None and r.translation is not None
    # An invalid scale or translation gives NaN, since assertions do not run everywhere.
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
        # The stretch is max(step, 1). At its kink, the symmetric rule takes the mean slope.
        stretch = tf.maximum(stretch, step)
        stretch = tf.where(tf.equal(step, 1), (step + 1) / 2, stretch) if two_sided else stretch
        known = tf.get_static_value(r.scale)
        most = math.inf if known is None else max(abs(1 / float(known[axis])), 1)
    if most == 1 or (_are_known(old, new) and most * new <= 2 * max(old, new)):
        taps = int(filters.FILTERS[r.method].taps * most * (1 + 2.0**-20)) + 1
        columns, weights = _filtered(r.method, centres, stretch, old, taps, two_sided, tilt)
        return Band(columns, tf.cast(_masked(live, weights), dtype) + flaw)
    slots = as_floats(tf.range(larger(old, new)), centres)
    entries = _for_any_scale(
        r, centres, stretch, (slots + 0.5) * scale + translation - 0.5, old, new, tilt
    )
    weights = _masked(tf.gather(live, entries.rows), entries.weights)
    return entries._replace(weights=tf.cast(weights, dtype) + flaw)
