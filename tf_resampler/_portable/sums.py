"""Gathers and scatters over every combination of the axes' taps, one combination at a time.

Some steps have one form for XLA and another for TensorFlow's own kernels. Either form is correct
anywhere.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_resampler._core.algebra import at_least_one, take, weighted
from tf_resampler._core.axes import reshape
from tf_resampler._core.shapes import size_of
from tf_resampler._portable.taps import Tap, joined, may_be_empty, pairs, rows_of
from tf_resampler._tf_private import enclosing_xla_context, set_pfor_converter, wrap

# More taps than this are summed in a loop, which bounds both the graph's size and its memory.
_UNROLLED = 16
# If taps × points × channels is at most this, one op gathers all the taps instead of a loop.
_SMALL = 2**20
# The most taps that are unrolled when TensorFlow differentiates the ops itself. `linear` in 3-D has
# this many under the symmetric rule.
_UNROLLED_PLAIN = 27
_FEW_CHANNELS = range(1, 16)
_MOST_TERMS = 2**14  # A float32 sum of this many terms, added one by one, is right to 1e-3.
# A sum of more than `_MOST_TERMS` terms is split into this many parts, with term i in part i %
# _PARTS. The number is a prime, so that the terms from one column of an image do not all fall in
# one part.
_PARTS = 4093

# A function that adds the terms of some taps to a running total, which is None at first.
_Add = Callable[[tf.Tensor | None, list[Tap]], tf.Tensor]


def _stacked(taps: list[Tap]) -> Tap:
    return Tap(tf.stack([tap.row for tap in taps]), tf.stack([tap.weight for tap in taps]))


def _all_at_once(axes: list[list[Tap]]) -> Tap:
    """Returns one `Tap` whose leading axis lists every combination of the axes' taps."""

    def merged(x: tf.Tensor) -> tf.Tensor:
        first, second, *points = (size_of(x, axis) for axis in range(x.shape.rank))
        return reshape(x, [first * second, *points])

    result = _stacked(axes[0])
    for outer in map(_stacked, axes[1:]):
        both = joined(Tap(outer.row[:, None], outer.weight[:, None]), result)
        result = Tap(merged(both.row), merged(both.weight))
    return result


def _tap_by_tap(axes: list[list[Tap]], add: _Add, total: tf.Tensor | None = None) -> tf.Tensor:
    if len(axes) == 1:
        return add(total, axes[0])
    *inner, middle, outer = axes
    if math.prod(map(len, axes)) <= _UNROLLED or len(outer) == 1:
        return _tap_by_tap([*inner, pairs(middle, outer)], add, total)

    def add_layer(total: tf.Tensor | None, tap: Tap) -> tf.Tensor:
        return _tap_by_tap([*inner, [joined(a, tap) for a in middle]], add, total)

    if total is None:
        total, outer = add_layer(None, outer[0]), outer[1:]
    layers, shape = _stacked(outer), total.shape

    def step(k: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        total = add_layer(total, Tap(tf.gather(layers.row, k), tf.gather(layers.weight, k)))
        total.set_shape(shape)
        return k + 1, total

    limits = {"parallel_iterations": 1, "maximum_iterations": len(outer)}
    return tf.while_loop(lambda k, _: k < len(outer), step, (0, total), **limits)[1]


def _total(axes: list[list[Tap]], channels: int | None, add: _Add, plain: bool) -> tf.Tensor:
    axes = [[tap.masked() for tap in taps] for taps in axes]
    count, points = math.prod(map(len, axes)), axes[-1][0].row.shape.num_elements()
    if plain and count > _UNROLLED:  # `tf.vectorized_map` fails on a loaded model's loop
        if count > _UNROLLED_PLAIN:
            return add(None, [_all_at_once(axes)])
        return add(None, functools.reduce(pairs, axes))
    if count > _UNROLLED and points and channels and count * points * channels <= _SMALL:
        return add(None, [_all_at_once(axes)])
    return _tap_by_tap(axes, add)


def _plus(total: tf.Tensor | None, terms: list[tf.Tensor]) -> tf.Tensor:
    return tf.add_n(terms if total is None else [total, *terms])


def _sum_of(
    term: Callable[[Tap], tf.Tensor],
    axes: list[list[Tap]],
    channels: int | None,
    plain: bool = False,
) -> tf.Tensor:
    def summed(tap: Tap) -> tf.Tensor:
        many = tap.row.shape.rank > axes[0][0].row.shape.rank
        return tf.reduce_sum(term(tap), 0) if many else term(tap)

    return _total(axes, channels, lambda total, taps: _plus(total, list(map(summed, taps))), plain)


def _weigh(weights: tf.Tensor, values: tf.Tensor, plain: bool) -> tf.Tensor:
    weights = tf.expand_dims(weights, -1)
    if plain or not enclosing_xla_context():
        return weighted(weights, values)
    # Clear the value's bits where the weight is zero. A select would stop LLVM from vectorising the
    # loop.
    bits = tf.int64 if values.dtype == tf.float64 else tf.int32
    used = tf.minimum(tf.bitcast(tf.abs(weights), bits), 1)
    return weights * tf.bitcast(tf.bitcast(values, bits) * used, values.dtype)


def _channels(tensor: tf.Tensor) -> int | None:
    channels: int | None = tensor.shape.as_list()[-1]
    return channels


def has_long_rows(data: tf.Tensor) -> bool:
    """Whether `data` has so many channels that passes over them dominate the time.

    This is never so under XLA, which fuses the passes.
    """
    return (_channels(data) or 0) >= _FEW_CHANNELS.stop and not enclosing_xla_context()


def joined_last(parts: list[tf.Tensor]) -> tf.Tensor:
    """Stacks `parts` along a new last axis.

    Outside XLA, stacking along the first axis and transposing is several times faster than
    `tf.stack(parts, -1)`.
    """
    if enclosing_xla_context():
        return tf.stack(parts, -1)
    return tf.transpose(tf.stack(parts), [*range(1, parts[0].shape.rank + 1), 0])


def _short_rows(rows: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """Gathers short rows with GatherNd, which is faster for them than `tf.gather`.

    In a graph, the op is given its own converter for `tf.vectorized_map`.
    """

    def vectorized(op: Any) -> Any:
        rows, index = op.inputs
        axis, batch = int(rows.is_stacked), int(rows.is_stacked and index.is_stacked)
        return wrap(tf.gather(rows.t, tf.squeeze(index.t, -1), axis=axis, batch_dims=batch), True)

    values = tf.raw_ops.GatherNd(params=rows, indices=tf.expand_dims(index, -1))
    if not tf.executing_eagerly():
        set_pfor_converter(values.op, vectorized)
    return values


def gather(data: tf.Tensor, axes: list[list[Tap]], plain: bool = False) -> tf.Tensor:
    """Returns the weighted sum of each point's taps, in the weights' dtype."""
    rows, channels = rows_of(data), _channels(data)

    def term(tap: Tap) -> tf.Tensor:
        if channels in _FEW_CHANNELS and data.dtype.is_floating and not plain:
            values = _short_rows(rows, tap.row)
        else:
            values = tf.cast(tf.gather(rows, tap.row), tap.weight.dtype)
        return _weigh(tap.weight, values, plain)

    points, elements = (x.shape[1:].num_elements() for x in (axes[0][0].weight, data))
    if (
        plain
        or not has_long_rows(data)
        or not elements
        or elements > (points or 0) * (channels or 0)
    ):
        return _sum_of(term, axes, channels, plain)
    # Make taps of zero weight read an added row of zeros, so that they never read a NaN. Copying
    # the data once costs less than guarding each product against NaN.
    padded = tf.concat([tf.zeros((1, channels), rows.dtype), rows], 0)

    def unguarded(tap: Tap) -> tf.Tensor:
        row = (tap.row + 1) * tf.cast(tf.not_equal(tap.weight, 0), tap.row.dtype)
        return tf.expand_dims(tap.weight, -1) * tf.cast(tf.gather(padded, row), tap.weight.dtype)

    return _sum_of(unguarded, axes, channels)


def gather_dots(data: tf.Tensor, axes: list[list[Tap]], vectors: tf.Tensor) -> tf.Tensor:
    """Returns each sample's dot product with its entry of `vectors`.

    The dot product is taken per tap, so that each weight multiplies one number and not every
    channel.
    """
    rows, used = rows_of(data), tf.cast(tf.not_equal(vectors, 0), vectors.dtype)

    def term(tap: Tap) -> tf.Tensor:
        # Two MulNoNan ops give the values of `guarded_product` in half the passes over the
        # channels. Only the values matter, since the caller supplies the gradient.
        products = tf.raw_ops.MulNoNan(x=vectors, y=tf.gather(rows, tap.row))
        dots = tf.reduce_sum(tf.raw_ops.MulNoNan(x=products, y=used), -1)
        return tf.raw_ops.MulNoNan(x=dots, y=tap.weight)

    return _sum_of(term, axes, _channels(data))


def _may_pile_up(values: tf.Tensor, axes: list[list[Tap]]) -> bool:
    """Whether a float32 sum could lose too many digits if all of the points fell on one pixel."""
    points, taps = values.shape[:-1].num_elements(), math.prod(map(len, axes))
    return values.dtype == tf.float32 and (points is None or points * taps > _MOST_TERMS)


def _sums_in_parts(terms: tf.Tensor, rows: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    """Like `unsorted_segment_sum`, but a pixel with too many terms is first summed in parts."""
    counts = tf.math.unsorted_segment_sum(tf.ones_like(rows, tf.int32), rows, pixels)
    is_pile = tf.cast(counts > _MOST_TERMS, rows.dtype)
    pile_of_pixel = tf.cumsum(is_pile) * is_pile  # from 1, with 0 for the other pixels
    size, channels = tf.size(rows, rows.dtype), tf.cast(size_of(terms, -1), rows.dtype)
    pile, most_piles = tf.gather(pile_of_pixel, rows), size // _MOST_TERMS
    part = tf.reshape(tf.range(size) % _PARTS, tf.shape(rows))
    rows = tf.where(pile > 0, pixels + (pile - 1) * _PARTS + part, rows)
    sums = tf.math.unsorted_segment_sum(terms, rows, pixels + most_piles * _PARTS)
    piles = tf.reduce_sum(tf.reshape(sums[pixels:], [most_piles, _PARTS, channels]), 1)
    sums = sums[:pixels] + take(tf.pad(piles, [[1, 0], [0, 0]]), pile_of_pixel)
    sums.set_shape([None, _channels(terms)])
    return sums


def scatter(
    values: tf.Tensor, axes: list[list[Tap]], layout: tf.Tensor, plain: bool = False
) -> tf.Tensor:
    """The transpose of `gather`, for data with `layout`'s batch and spatial shape."""
    batch, *sizes = (size_of(layout, axis) for axis in range(layout.shape.rank - 1))
    padded = [at_least_one(n) for n in sizes]
    pixels = math.prod(tf.cast(n, axes[0][0].row.dtype) for n in (batch, *padded))
    compiled = enclosing_xla_context()
    may_pile_up = _may_pile_up(values, axes)
    # Use float64 only eagerly or under XLA. Other graphs may be converted for LiteRT, which lacks
    # it.
    if may_pile_up and (compiled or tf.executing_eagerly()):
        wide = [[tap._replace(weight=tf.cast(tap.weight, tf.float64)) for tap in a] for a in axes]
        return tf.cast(scatter(tf.cast(values, tf.float64), wide, layout, plain), tf.float32)

    def segment_sum(terms: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        count = rows.shape.num_elements()
        if may_pile_up and (count is None or count > _MOST_TERMS):
            return _sums_in_parts(terms, rows, pixels)
        return tf.math.unsorted_segment_sum(terms, rows, pixels)

    def sums_of(values: tf.Tensor) -> tf.Tensor:
        def add(total: tf.Tensor | None, taps: list[Tap]) -> tf.Tensor:
            for tap in taps:
                terms = _weigh(tap.weight, values, plain)
                if compiled and total is not None:  # XLA adds in place
                    total = tf.tensor_scatter_nd_add(total, tf.expand_dims(tap.row, -1), terms)
                else:
                    total = _plus(total, [segment_sum(terms, tap.row)])
            return total

        return _total(axes, _channels(values), add, plain)

    if _channels(values) in (2, 3, 4) and not compiled:
        # Sum each channel separately: the segment sum takes five times as long for a row of a few
        # channels as for a single number.
        planes = [tf.expand_dims(plane, -1) for plane in tf.unstack(values, axis=-1)]
        sums = joined_last([tf.squeeze(sums_of(plane), -1) for plane in planes])
    else:
        sums = sums_of(values)
    sums = reshape(sums, [batch, *padded, size_of(values, -1)])
    if may_be_empty(layout):
        sums = sums[(slice(None), *map(slice, sizes))]
        sums.set_shape(layout.shape[:-1].concatenate(values.shape[-1:]))
    return sums
