"""Sums built from plain samples, for the portable path, exports and higher derivatives."""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_resampler._core.algebra import (
    as_floats,
    at_least_one,
    clipped,
    guarded_product,
    long_sum,
    take,
    weighted,
    zero,
)
from tf_resampler._core.assertions import nan_unless
from tf_resampler._core.axes import reshape
from tf_resampler._core.derivative import summed_loop
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import (
    Size,
    known_to_exceed,
    same,
    shape_of,
    size_of,
    static_size,
    static_sizes,
)
from tf_resampler._core.summing import MOST_SAMPLES, Summing, window_points

Sampler = Callable[[Sampling], tf.Tensor]

_MOST_AT_ONCE = 16  # a bin with more points than this is summed in a loop
_MOST_IN_FLOAT32 = 1024  # longer sums are taken in float64
_LEAST_WORKERS = 64
_NOWHERE = -8.0  # a coordinate beyond the cutoff, for points that are not used


def composed(s: Summing, sample: Sampler) -> tf.Tensor:
    """Returns the weighted sums if `s.queries` is None, and otherwise the dot products."""
    if any(same(size, 0) is True for size in _result_shape(s)):
        return _empty_result(s)
    dtype = s.levels[0].dtype
    wide = dtype if dtype.is_complex else sum_dtype(dtype)
    s = s._replace(
        levels=tuple(tf.cast(data, wide) for data in s.levels),
        warp=tf.cast(s.warp, sum_dtype(s.warp.dtype)),
        fill=None if s.fill is None else tf.cast(s.fill, wide),
    )
    if s.arrangement == "bins":
        return tf.cast(_over_bins(s, sample), dtype)
    return tf.cast((_over_window if s.arrangement == "window" else _over_list)(s, sample), dtype)


def _result_shape(s: Summing) -> list[Size]:
    points, channels = shape_of(s.warp)[:-1], size_of(s.levels[0], -1)
    if s.arrangement == "bins":
        return [points[0], *shape_of(s.weights)[1:-1], channels]
    if s.arrangement == "listed":
        return [*points[:-2], channels] if s.queries is None else points
    window = (2 * s.radius + 1) ** (s.levels[0].shape.rank - 2)
    return [*points, channels if s.queries is None else window]


def _empty_result(s: Summing) -> tf.Tensor:
    """Returns a result with no elements, whose gradients are zeros and not None.

    No point is visited, since the result's other sizes may be huge.
    """
    inputs = [x for x in (*s.levels, s.warp, s.weights, s.queries, s.fill) if x is not None]
    parts = [tf.cast(zero(tf.reshape(x, [-1])[:0]), s.levels[0].dtype) for x in inputs]
    return reshape(tf.concat(parts, 0), _result_shape(s))


def _afresh(tensor: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Reshapes `tensor` so that XLA can see that its dynamic batch size is not negative.

    The batch size is read from `like`. Without this, after `tf.boolean_mask` XLA expresses each
    tensor's batch size by those of two earlier tensors, and takes exponential time to work out a
    sign from that chain.
    """
    batch, *rest = shape_of(tensor)
    return tensor if isinstance(batch, int) else reshape(tensor, [tf.abs(tf.shape(like)[0]), *rest])


def _over_window(s: Summing, sample: Sampler) -> tf.Tensor:
    listed = s._replace(warp=window_points(s))
    if s.queries is not None:
        return tf.squeeze(_over_list(listed, sample), -2)
    return _over_list(listed._replace(weights=tf.expand_dims(s.weights, -2)), sample)


def _over_list(s: Summing, sample: Sampler) -> tf.Tensor:
    batch, *places, groups, points, rank = shape_of(s.warp)
    channels, count, wide = size_of(s.levels[0], -1), math.prod(places), s.levels[0].dtype
    width, run = channels // at_least_one(groups), points // len(s.levels)
    if s.options.coordinates == "unit":
        s = s._replace(warp=2 * s.warp - 1, options=s.options._replace(coordinates="edges"))

    def by_group(tensor: tf.Tensor, *last: Size) -> tf.Tensor:
        """Moves the axis of groups into the batch axis."""
        tensor = reshape(tensor, [batch, count, groups, *last])
        moved = tf.transpose(tensor, [0, 2, 1, *range(3, 3 + len(last))])
        merged = reshape(moved, [batch * groups, count, *last])
        return _afresh(merged, merged)

    def by_query(tensor: tf.Tensor, last: Size, *shape: Size) -> tf.Tensor:
        moved = tf.transpose(reshape(tensor, [batch, groups, count, last]), [0, 2, 1, 3])
        return reshape(moved, [batch, *places, *shape])

    warp, parts = by_group(s.warp, points, rank), []
    factors = by_group(s.weights, points) if s.queries is None else by_group(s.queries, width)
    factors = tf.cast(factors, wide)
    for level, data in enumerate(s.levels):
        own = slice(level * run, (level + 1) * run)
        samples = _sample_groups(s, data, warp[:, :, own], groups, sample)
        if s.queries is None:
            add_up = long_sum if known_to_exceed([run], _MOST_IN_FLOAT32) else tf.reduce_sum
            parts.append(add_up(weighted(factors[:, :, own, None], samples), 2))
        else:
            queries = factors[:, :, None] + tf.zeros_like(samples)
            parts.append(tf.reduce_sum(guarded_product(samples, queries), 3))
    if s.queries is None:
        return by_query(sum(parts[1:], parts[0]), width, channels)
    return by_query(tf.concat(parts, 2), points, groups, points)


def _sample_groups(
    s: Summing, data: tf.Tensor, warp: tf.Tensor, groups: Size, sample: Sampler
) -> tf.Tensor:
    """Samples each group of channels at its own points, giving [B * G, Q, K, C / G].

    The groups of `warp` must already be merged into its batch axis.
    """
    if same(groups, 1) is True:
        return sample(Sampling(data, warp, s.options, s.fill, s.image_index))
    images, *spatial, channels = shape_of(data)
    rank, batch, width = len(spatial), size_of(s.warp, 0), channels // at_least_one(groups)
    data = reshape(data, [images, math.prod(spatial), groups, width])
    data = reshape(tf.transpose(data, [0, 2, 1, 3]), [images * groups, *spatial, width])
    index = s.image_index
    if index is None and same(images, batch) is not True:
        index = tf.minimum(tf.range(batch), images - 1)
    if index is not None:
        index = reshape(index[:, None] * groups + tf.range(groups), [batch * groups])
    if s.fill is None or s.fill.shape.rank == 0:
        return sample(Sampling(data, warp, s.options, s.fill, index))
    # Each group of channels has its own fill values, but one call of `sample` takes only one set.
    # So sample with a fill value of zero, and then add each group's fill values times their weight
    # in the sample.
    nothing = tf.zeros([1, *spatial, 1], data.dtype)
    nothing.set_shape([1, *[None] * rank, 1])
    share = sample(Sampling(nothing, warp, s.options, tf.ones((), data.dtype)))
    fill = reshape(tf.broadcast_to(s.fill, [channels]), [groups, 1, 1, width])
    fill = take(fill, tf.range(batch * groups) % groups)
    samples = sample(Sampling(data, warp, s.options, None, index))
    return samples + weighted(share, fill + tf.zeros_like(samples))


def _places(frames: tf.Tensor, counts: tf.Tensor, points: tf.Tensor, bins: list[Size]) -> tf.Tensor:
    """Returns the coordinates, [N, bins, P, R], of P sample points in every bin of N boxes.

    `points`, [N or 1, P], holds the indices of those points among all the points of a bin.
    """
    numbers, along = tf.range(math.prod(bins))[:, None], []
    for axis, size in enumerate(bins):
        count = counts[:, axis, None, None]
        start, extent = frames[:, 0, axis, None, None], frames[:, 1, axis, None, None]
        within = points[:, None] - points[:, None] // count * count
        corners = numbers // math.prod(bins[axis + 1 :]) % size
        index = tf.cast(count, frames.dtype) * as_floats(corners, frames)
        index += tf.cast(within, frames.dtype) + 0.5
        total = tf.cast(count, frames.dtype) * tf.cast(size, frames.dtype)
        along.append(start + index * extent / total)
        points = points // count[:, 0]
    return tf.stack(along, -1)


def _over_bins(s: Summing, sample: Sampler) -> tf.Tensor:
    assert s.boxes is not None and s.image_index is not None and s.weights is not None
    bins, images = shape_of(s.weights)[1:-1], size_of(s.levels[0], 0)
    level, counts = s.boxes[:, 0], s.boxes[:, 1:]
    total = math.prod(tf.unstack(tf.cast(counts, tf.float32), len(bins), 1))
    is_sound = (s.image_index >= 0) & (s.image_index < images) & (total <= MOST_SAMPLES)
    is_sound &= (level >= 0) & (level < len(s.levels))
    totals = tf.cast(tf.where(is_sound, total, 0.0), tf.int32)
    index = clipped(s.image_index, images - 1)
    # A box that is not finite samples nothing, and must not put NaN into a gradient.
    frames = tf.where(tf.abs(s.warp) <= s.warp.dtype.max, s.warp, tf.zeros((), s.warp.dtype))
    flaws = tf.reduce_sum(tf.cast(tf.not_equal(frames, s.warp), tf.int32), [1, 2])
    # This leaves valid counts unchanged, but makes them depend on the boxes' values. If the counts
    # were constant, a compiler would multiply by their rounded reciprocals, and the points would
    # miss the pixel centres.
    counts = tf.maximum(counts, tf.minimum(flaws + 1, 1)[:, None])

    def sums_at(data: tf.Tensor, points: tf.Tensor, *boxes: tf.Tensor) -> tf.Tensor:
        frames, counts, limits, index = (_afresh(x, boxes[-1]) for x in boxes)
        used = (points < limits[:, None])[:, None, :, None]
        places = _places(frames, counts, points, bins)
        warp = tf.where(used, places, tf.constant(_NOWHERE, places.dtype))
        samples = sample(Sampling(data, _afresh(warp, index), s.options, None, index))
        return _afresh(tf.reduce_sum(samples, 2), index)

    parts = []
    for number, data in enumerate(s.levels):
        limits = tf.where(tf.equal(level, number) & tf.equal(flaws, 0), totals, 0)
        if 0 < (known := s.sampling_ratio ** len(bins)) <= _MOST_AT_ONCE:
            parts.append(sums_at(data, tf.range(known)[None], frames, counts, limits, index))
        else:
            parts.append(
                _in_rounds(sums_at, data, [frames, counts, limits, index], math.prod(bins))
            )
    dtype = s.levels[0].dtype
    share = 1 / tf.cast(tf.maximum(totals, 1), dtype.real_dtype)
    means = sum(parts[1:], parts[0]) * tf.cast(share, dtype)[:, None, None]
    means += tf.cast(nan_unless(is_sound), dtype)[:, None, None]
    return reshape(means, [size_of(s.warp, 0), *bins, size_of(s.levels[0], -1)])


def _in_rounds(
    sums_at: Callable[..., tf.Tensor], data: tf.Tensor, boxes: list[tf.Tensor], bins: Size
) -> tf.Tensor:
    """Sums the points of every bin in a loop, with the work balanced across the boxes.

    A worker is one row of the batch. In each round it samples one point in every bin of one box. A
    box gets workers in proportion to its points, so one large box does not make the others wait.
    """
    count = size_of(boxes[0], 0)
    # Append a box with no points, to own the idle workers.
    frames, counts, limits, index = (
        tf.pad(x, [[0, 1]] + [[0, 0]] * (x.shape.rank - 1)) for x in boxes
    )
    work = tf.reduce_sum(tf.cast(limits, tf.float32)) / tf.cast(count + _LEAST_WORKERS, tf.float32)
    rounds = tf.cast(tf.math.ceil(work), tf.int32)
    shares = (limits + tf.maximum(rounds, 1) - 1) // tf.maximum(rounds, 1)
    ends, workers = tf.cumsum(shares), 2 * (count + _LEAST_WORKERS)
    finished = tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, workers)
    owner = tf.minimum(tf.cumsum(finished), count)
    first = (tf.range(workers) - tf.gather(ends - shares, owner)) * rounds

    def term(k: tf.Tensor, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return sums_at(inputs[0], (inputs[1] + k)[:, None], *inputs[2:])

    own = [take(x, owner) for x in (frames, tf.maximum(counts, 1), limits, index)]
    zeros = tf.zeros([workers, bins, size_of(data, -1)], data.dtype)
    zeros.set_shape([None, *static_sizes([bins]), static_size(data, -1)])
    sums = summed_loop(term, rounds, [data, first, *own], zeros, compensated=True)
    return tf.math.unsorted_segment_sum(sums, owner, count + 1)[:count]
