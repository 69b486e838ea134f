"""Separable resizing from standard TensorFlow ops: axis by axis, and tap by tap."""

import functools
import operator
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tf_resampler._core import filters, missing
from tf_resampler._core.algebra import long_sum, take, weighted
from tf_resampler._core.dtypes import common_floats, narrow, to_real
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.shapes import Size, same, size_of, static_size, static_sizes
from tf_resampler._portable import resize_weights, votes
from tf_resampler._portable.resize_weights import Band, Entries

_MOST_TERMS = 256
_SINGLE_TAPS = 12  # more taps than this are taken in groups


def _passes(band: Band, groups: int) -> Iterator[Band]:
    """Yields `band` in parts: single taps if there are few, and otherwise `groups` groups of taps.

    Each group then gathers about as many pixels as the input axis has, which bounds the memory.
    """
    taps = len(band.weights) if isinstance(band.weights, np.ndarray) else size_of(band.weights, 0)
    if isinstance(taps, int) and taps <= _SINGLE_TAPS:
        parts: list[int | slice] = list(range(taps))
    else:
        count = (taps + groups - 1) // groups
        parts = [slice(k * count, (k + 1) * count) for k in range(groups)]
    for part in parts:
        weights = band.weights[part]
        if not isinstance(weights, np.ndarray) or weights.any():
            yield Band(tf.convert_to_tensor(band.columns[part]), tf.convert_to_tensor(weights))


def _tree_sum(terms: tf.Tensor, axis: int) -> tf.Tensor:
    """Sums along `axis` in short runs, since adding millions of terms in turn loses digits."""
    count = static_size(terms, axis)
    # If sizes are unknown, the graph computes its weights in float64 anyway. So a float64 sum makes
    # the graph no less portable.
    if count is None:
        return long_sum(terms, axis)
    if count <= _MOST_TERMS:
        return tf.reduce_sum(terms, axis)
    runs = -(-count // _MOST_TERMS)
    places = tf.reshape(tf.range(runs * _MOST_TERMS), [runs, _MOST_TERMS])
    exists = tf.cast(places < count, terms.dtype)[(..., *[None] * (-1 - axis))]
    padded = weighted(exists, take(terms, tf.minimum(places, count - 1), axis))
    return _tree_sum(tf.reduce_sum(padded, axis), axis)


def _apply_band(data: tf.Tensor, band: Band, groups: int, axis: int) -> tf.Tensor:
    def term(part: Band) -> tf.Tensor:
        values = tf.cast(take(data, part.columns, axis), part.weights.dtype)
        values = weighted(part.weights[(..., *[None] * (-1 - axis))], values)
        return _tree_sum(values, axis - 1) if part.columns.shape.rank == 2 else values

    return functools.reduce(operator.add, map(term, _passes(band, groups)))


def _apply_entries(data: tf.Tensor, entries: Entries, axis: int, new: Size) -> tf.Tensor:
    shape = tf.shape(data)
    before, after = shape[:axis], shape[axis:][1:]
    lines = tf.reshape(data, [tf.reduce_prod(before), shape[axis], tf.reduce_prod(after)])
    lines = tf.transpose(lines, [1, 0, 2])

    def term(rows: tf.Tensor, columns: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        values = weighted(weights[:, None, None], tf.cast(take(lines, columns), weights.dtype))
        return tf.math.unsorted_segment_sum(values, rows, new)

    sums = functools.reduce(operator.add, map(term, *map(tf.unstack, entries)))
    result = tf.reshape(tf.transpose(sums, [1, 0, 2]), tf.concat([before, [new], after], 0))
    if data.shape.rank is not None:
        result.set_shape([*data.shape[:axis], *static_sizes([new]), *data.shape[axis:][1:]])
    return result


def _resize_axis(r: Resizing, data: tf.Tensor, spatial: int, dtype: tf.DType) -> tf.Tensor:
    axis, new = spatial - 1 - len(r.sizes), r.sizes[spatial]
    old = size_of(data, axis)
    crowds = isinstance(old, int) and isinstance(new, int) and new > 4 * _MOST_TERMS * old
    # When an axis grows this much, the gradient adds thousands of terms per input pixel, one by
    # one. So use float64.
    if crowds and data.dtype == tf.float32:
        return tf.cast(_resize_axis(r, tf.cast(data, tf.float64), spatial, tf.float64), tf.float32)
    if r.scale is not None:
        weights = resize_weights.for_scale(r, spatial, old, new, dtype)
    elif same(old, new) is True and filters.is_interpolating(r.method):
        return data
    elif r.method == "nearest":
        return take(data, resize_weights.nearest_pixels(r, old, new), axis)
    else:
        weights = resize_weights.for_resize(r, old, new, dtype)
    if isinstance(weights, Entries):
        return _apply_entries(data, weights, axis, new)
    return _apply_band(data, weights, resize_weights.width(r), axis)


def resize(r: Resizing) -> tf.Tensor:
    if r.skip_nan:
        return missing.resize(r, resize)
    if r.method == "majority":
        nearest = r._replace(method="nearest")
        return votes.with_zero_gradients(votes.resize(r), lambda: resize(nearest))
    given, rank = r.data.dtype, len(r.sizes)
    sums = common_floats(
        given, tf.float32 if r.method == "nearest" else r.result_dtype()
    ).real_dtype
    # Integers are widened after the gather. Half floats are widened before it, since the gather's
    # gradient is a sum.
    data = tf.cast(to_real(r.data), sums) if given.is_floating or given.is_complex else r.data

    def turn(a: int) -> tuple[bool, int]:
        # Resize shrinking axes first and growing axes last. The innermost axis is the slowest to
        # resize, so handle it when the data is smallest.
        old, new = size_of(r.data, a - 1 - rank), r.sizes[a]
        grows = isinstance(old, int) and isinstance(new, int) and new > old
        return grows, -a if grows else a

    for a in sorted(range(rank), key=turn):
        data = _resize_axis(r, data, a, sums)
    if data.shape.rank is not None:
        data.set_shape([*data.shape[: -1 - rank], *static_sizes(r.sizes), None])
    return narrow(
        tf.complex(*tf.split(data, 2, -1)) if given.is_complex else data, r.result_dtype()
    )
