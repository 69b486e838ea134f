"""`antialias=True` from standard ops: a loop over each stretched point's taps, a few at a time."""

import functools
import math
import operator
from collections.abc import Callable

import tensorflow as tf

from tf_resampler._core import filters
from tf_resampler._core.algebra import weighted
from tf_resampler._core.dtypes import from_real, narrow, sum_dtype, to_real
from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import size_of
from tf_resampler._portable import coordinates
from tf_resampler._portable.resize_weights import kernel

_LEAST_STRETCH, _MOST_STRETCH = 1.01, 32.0
_TAPS_AT_ONCE = 16


def _squared_length(step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """And whether it is finite."""
    length = tf.reduce_sum(step * step, -1, keepdims=True)
    return length, length <= tf.float64.max


def _shorter_steps(points: tf.Tensor, axis: int, own_step: tf.Tensor) -> tf.Tensor:
    """Per point, the shorter of the finite steps to its neighbours along `axis`, or zero."""
    count, column = size_of(points, axis), (..., *[None] * (-1 - axis))
    index = tf.range(count)
    later = tf.gather(points, tf.minimum(index + 1, count - 1), axis=axis) - points + own_step
    earlier = points - tf.gather(points, tf.maximum(index - 1, 0), axis=axis) + own_step
    (after, has_later), (before, has_earlier) = _squared_length(later), _squared_length(earlier)
    has_later, has_earlier = (
        has_later & (index < count - 1)[column],
        has_earlier & (index > 0)[column],
    )
    later = tf.where(has_later, later, tf.zeros((), tf.float64))
    return tf.where(has_earlier & (~has_later | (before < after)), earlier, later)


def _jacobian_columns(s: Sampling, scales: list[tf.Tensor | float]) -> tf.Tensor:
    """[..., column, axis], in input pixels per output pixel. Axes count from x."""
    rank = len(scales)
    order = [s.options.component_of(axis, rank) for axis in range(rank)]
    scale = tf.stack([tf.cast(factor, tf.float64) for factor in scales])

    def in_pixels(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.cast(tf.stop_gradient(values), tf.float64), order, axis=-1) * scale

    if s.steps is not None:
        columns = in_pixels(s.steps)
        return tf.where(_squared_length(columns)[1], columns, tf.zeros((), tf.float64))
    points, own = (
        in_pixels(s.warp),
        tf.eye(rank, dtype=tf.float64) * float(s.options.coordinates == "flow"),
    )
    return tf.stack([_shorter_steps(points, -2 - axis, own[axis]) for axis in range(rank)], -2)


def _footprint(columns: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """S, its inverse, and whether it is not the identity."""
    squares, axes = tf.linalg.eigh(tf.matmul(columns, columns, transpose_a=True))
    stretches = tf.sqrt(tf.maximum(squares, 1))
    stretches = tf.where(
        stretches < _LEAST_STRETCH, tf.ones((), tf.float64), tf.minimum(stretches, _MOST_STRETCH)
    )
    identity = tf.eye(size_of(columns, -1), dtype=tf.float64)
    footprint, inverse = (
        identity + tf.matmul(axes * tf.expand_dims(factors - 1, -2), axes, transpose_b=True)
        for factors in (stretches, 1 / stretches)
    )
    return footprint, inverse, tf.reduce_any(stretches > 1, -1)


def sample(s: Sampling, plain_sample: Callable[[Sampling], tf.Tensor]) -> tf.Tensor:
    """The ranks must be known."""
    options, rank, dtype = s.options, s.data.shape.rank - 2, sum_dtype(s.data.dtype)
    plain = plain_sample(s._replace(options=options._replace(antialias=False)))
    warp = tf.cast(s.warp, tf.float64 if tf.float64 in (dtype, s.warp.dtype) else tf.float32)
    places = [
        coordinates.coordinate(
            s, warp[..., options.component_of(a, rank)], a, size_of(s.data, rank - a)
        )
        for a in range(rank)
    ]
    footprint, inverse, stretched = _footprint(
        _jacobian_columns(s, [place.scale for place in places])
    )
    stretched = functools.reduce(coordinates.both, (place.live for place in places), stretched)

    # From here on the last axis is that of the taps.
    radius = filters.FILTERS[options.interpolation].taps / 2
    reach, inverse = (
        tf.cast(radius * tf.reduce_sum(tf.abs(footprint), -1), dtype),
        tf.cast(inverse, dtype),
    )
    cells = [tf.stop_gradient(tf.floor(place.x))[..., None] for place in places]
    fractions = [
        tf.cast(place.x[..., None] - cell, dtype) for place, cell in zip(places, cells, strict=True)
    ]
    firsts = [
        tf.stop_gradient(tf.math.ceil(f - reach[..., a : a + 1])) for a, f in enumerate(fractions)
    ]
    counts = [
        tf.cast(tf.floor(f + reach[..., a : a + 1]) - firsts[a], tf.int32) + 1
        for a, f in enumerate(fractions)
    ]
    taps = functools.reduce(operator.mul, counts) * tf.cast(stretched[..., None], tf.int32)

    wide = s.data.dtype if s.data.dtype.is_complex else dtype
    picking = Options(
        "nearest", options.fill_mode, fill_modes=options.fill_modes, shared_warp=options.shared_warp
    )
    fill = None if s.fill is None else tf.cast(s.fill, wide)
    source = Sampling(tf.cast(s.data, wide), s.warp, picking, fill, s.image_index)

    def add_taps(first: tf.Tensor, sums: tf.Tensor, total: tf.Tensor) -> list[tf.Tensor]:
        rest = tap = first + tf.range(_TAPS_AT_ONCE)
        offsets = []
        for start, count in zip(firsts, counts, strict=True):
            offsets.append(start + tf.cast(rest % count, dtype))
            rest //= count
        weights = tf.cast(tap < taps, dtype)
        for a in range(rank):
            distance = tf.add_n(
                [inverse[..., a, b : b + 1] * (fractions[b] - offsets[b]) for b in range(rank)]
            )
            weights *= kernel(options.interpolation, distance, options.gradient == "symmetric")
        pixels = tf.stack(
            [c + tf.cast(o, c.dtype) for c, o in zip(cells, offsets, strict=True)], -1
        )
        values = to_real(plain_sample(source._replace(warp=pixels)))
        more = (
            tf.reduce_sum(weighted(weights[..., None], values), -2),
            tf.reduce_sum(weights, -1, keepdims=True),
        )
        added = [first + _TAPS_AT_ONCE, sums + more[0], total + more[1]]
        return [
            tf.ensure_shape(new, old.shape)
            for new, old in zip(added, (first, sums, total), strict=True)
        ]

    most, bound = tf.reduce_max(taps), (2 * radius * _MOST_STRETCH * math.sqrt(rank) + 2) ** rank
    _, sums, total = tf.while_loop(
        lambda first, *_: first < most,
        add_taps,
        [tf.constant(0), tf.zeros_like(to_real(plain), dtype), tf.zeros_like(taps, dtype)],
        maximum_iterations=math.ceil(bound / _TAPS_AT_ONCE),
    )
    values = from_real(sums / tf.where(taps > 0, total, tf.ones((), dtype)), wide)
    return tf.where(taps > 0, narrow(values, plain.dtype), plain)
