"""`majority` in standard ops. Each point counts the votes for its labels, in ascending order."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_resampler._core.axes import reshape
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import is_tensor, size_of, static_size, static_sizes
from tf_resampler._portable import resize_weights, taps

# Labels tie if their votes differ by at most this share of all votes, so that rounding never
# decides.
_TIED_SHARE = 2.0**-18
_UNROLLED = 9  # the eight taps of a volume, plus the fill value


def keys_of(labels: tf.Tensor) -> tf.Tensor:
    """Converts labels to keys with the same order, in a dtype that every device can compare."""
    labels, dtype = tf.stop_gradient(labels), labels.dtype
    if dtype == tf.uint64:
        return _with_top_bit_flipped(tf.cast(labels, tf.int64))
    if dtype.is_floating:
        return tf.cast(labels, tf.float64 if dtype == tf.float64 else tf.float32)
    return tf.cast(labels, tf.int64 if dtype in (tf.int64, tf.uint32) else tf.int32)


def labels_of(keys: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(_with_top_bit_flipped(keys) if dtype == tf.uint64 else keys, dtype)


def _with_top_bit_flipped(x: tf.Tensor) -> tf.Tensor:
    is_negative = x < 0
    return x + tf.where(is_negative, *_bounds(tf.int64)[::-1]) + tf.cast(is_negative, tf.int64)


def _least(keys: tf.Tensor, axis: int) -> tf.Tensor:
    """Returns the least key along `axis`, which is kept with a size of 1.

    TensorFlow for Windows gets the minimum of int64 values wrong from 2^31 on. So such keys are
    compared by their high halves, and then by their low halves.
    """
    if keys.dtype != tf.int64:
        return tf.reduce_min(keys, axis, True)
    high = keys // 2**32
    low, least_high = keys - high * 2**32 - 2**31, tf.reduce_min(high, axis, True)
    least_low = tf.reduce_min(tf.where(tf.equal(high, least_high), low, 2**31 - 1), axis, True)
    return least_high * 2**32 + (least_low + 2**31)


def _bounds(dtype: tf.DType) -> list[tf.Tensor]:
    ends = (-math.inf, math.inf) if dtype.is_floating else (dtype.min, dtype.max)
    return [tf.constant(end, dtype) for end in ends]


class Count(NamedTuple):
    """The tally of each point's taps for one candidate key."""

    votes: tf.Tensor
    above: tf.Tensor  # the votes for greater keys
    for_nan: tf.Tensor
    following: tf.Tensor  # the least key that is greater than the candidate

    @classmethod
    def of(cls, keys: tf.Tensor, weights: tf.Tensor, key: tf.Tensor, axis: int) -> "Count":
        """Counts the votes for `key`. The taps lie along `axis`, which is kept with a size of 1."""
        greater = (keys > key) & (weights > 0)
        masks = tf.equal(keys, key), greater, tf.not_equal(keys, keys)
        sums = [tf.reduce_sum(weights * tf.cast(x, weights.dtype), axis, True) for x in masks]
        following = _least(tf.where(greater, keys, _bounds(keys.dtype)[1]), axis)
        return cls._make([*sums, following])

    def joined(self, other: "Count") -> "Count":
        sums = map(tf.add, self[:3], other[:3])
        ours, theirs = self.following, other.following
        return Count._make([*sums, tf.where(theirs < ours, theirs, ours)])


def winner(count: Callable[[tf.Tensor], Count], dtype: tf.DType, scans: int | None) -> tf.Tensor:
    """Returns each point's key with the most votes, or the least of the keys that tie.

    `scans` is the most taps that any point has, or None if that is unknown.
    """
    least = _bounds(dtype)[0]
    first = count(least)
    tie = _TIED_SHARE * (first.votes + first.above + first.for_nan)

    def is_open(last: Count, most: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        return tf.reduce_any(last.above > most)

    def scan(last: Count, most: tf.Tensor, best: tf.Tensor) -> tuple[Any, ...]:
        found = count(last.following)
        wins = (found.votes > most + tie) & (last.above > 0)
        return found, tf.where(wins, found.votes, most), tf.where(wins, last.following, best)

    state = first, first.votes, tf.zeros_like(first.following) + least
    if scans is not None and scans <= _UNROLLED:
        for _ in range(scans):
            state = scan(*state)
    else:
        state = tf.while_loop(is_open, scan, state, parallel_iterations=1)
    _, most, best = state
    if not dtype.is_floating:
        return best
    return tf.where(first.for_nan > most + tie, tf.constant(math.nan, dtype), best)


def with_zero_gradients(labels: tf.Tensor, nearest: Callable[[], tf.Tensor]) -> tf.Tensor:
    """Gives float `labels` gradients of zero, instead of None, to every order.

    `nearest` must compute a nearest-neighbour result from the inputs that produced `labels`. That
    result only connects the gradients to those inputs: its values are never selected.
    """
    return tf.where(True, labels, nearest()) if labels.dtype.is_floating else labels


def fill_key(s: Sampling) -> tf.Tensor:
    return keys_of(tf.zeros((), s.data.dtype) if s.fill is None else s.fill)


def sample(s: Sampling) -> tf.Tensor:
    """Samples by `majority`, with no gradients. The ranks must be known."""
    linear = s.options._replace(interpolation="linear", gradient="right")
    axes = taps.axes_of(s._replace(warp=tf.stop_gradient(s.warp), options=linear), tf.float32)
    corners = functools.reduce(taps.pairs, ([tap.masked() for tap in axis] for axis in axes))
    rows = taps.rows_of(s.data)
    keys = [keys_of(tf.gather(rows, tap.row)) for tap in corners]
    weights = [tap.weight for tap in corners]
    keys = tf.stack([*keys, tf.zeros_like(keys[0]) + fill_key(s)])
    shares = tf.stack([*weights, 1 - tf.add_n(weights)])[..., None]
    found = winner(lambda key: Count.of(keys, shares, key, 0), keys.dtype, len(corners) + 1)
    return labels_of(found[0], s.data.dtype)


def _outer(combine: Callable[..., tf.Tensor], a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Returns the Kronecker product of two matrices, with `combine` in place of multiplication."""
    sizes = [size_of(a, axis) * size_of(b, axis) for axis in (0, 1)]
    return reshape(combine(a[:, None, :, None], b[None, :, None, :]), sizes)


def resize(r: Resizing) -> tf.Tensor:
    """Resizes by `majority`, with no gradients."""
    rank = len(r.sizes)
    index_dtype = taps.index_dtype_of(r.data) if r.data.shape.rank == rank + 2 else tf.int64
    # `pixels` and `shares` are [taps, points], over the axes handled so far.
    pixels, shares = tf.zeros((1, 1), index_dtype), tf.ones((1, 1))
    for axis, new in enumerate(r.sizes, -1 - rank):
        old = size_of(r.data, axis)
        columns, weights = resize_weights.for_resize(r, old, new, tf.float64)
        weights = tf.cast(weights, tf.float32) if is_tensor(weights) else weights.astype("f4")
        pixels = _outer(tf.add, pixels * tf.cast(old, index_dtype), tf.cast(columns, index_dtype))
        shares = _outer(tf.multiply, shares, tf.convert_to_tensor(weights))
    shape, channels = tf.shape(r.data, index_dtype), size_of(r.data, -1)
    flat = [tf.reduce_prod(shape[: -1 - rank]), tf.reduce_prod(shape[-1 - rank : -1]), shape[-1]]
    keys = tf.gather(tf.reshape(keys_of(r.data), flat), pixels, axis=1)
    scans = static_size(pixels, 0)
    found = winner(lambda key: Count.of(keys, shares[..., None], key, 1), keys.dtype, scans)
    found = tf.reshape(found, tf.concat([tf.shape(r.data)[: -1 - rank], [*r.sizes, channels]], 0))
    if r.data.shape.rank is not None:
        found.set_shape([*r.data.shape[: -1 - rank], *static_sizes([*r.sizes, channels])])
    return labels_of(found, r.data.dtype)
