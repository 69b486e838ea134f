"""`antialias=True` in standard ops.

Where the map shrinks the data, a point's kernel is stretched by its footprint matrix S. A loop then
sums that point's taps, a few per round.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core import filters
from tf_resampler._core.algebra import clipped, exactly, guarded_product, weighted
from tf_resampler._core.derivative import summed_loop
from tf_resampler._core.dtypes import from_real, narrow, sum_dtype, to_real
from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import size_of
from tf_resampler._portable import coordinates, footprint, taps, votes
from tf_resampler._portable.resize_weights import kernel

_TAPS_AT_ONCE = 16


class _Boxes(NamedTuple):
    """The box of pixels that each point's stretched kernel covers."""

    # [..., R + 2, R]: the R rows of the inverse footprint S⁻¹, then the point's distance from the
    # first tap along each axis, then the kernel's reach along each axis.
    frames: tf.Tensor
    corners: tf.Tensor  # the pixel of the first tap
    counts: tf.Tensor  # the number of taps along each axis
    tap_counts: tf.Tensor  # the total number of taps, or zero if the kernel is not stretched

    def rounds(self) -> tf.Tensor:
        return (tf.maximum(tf.reduce_max(self.tap_counts), 0) + _TAPS_AT_ONCE - 1) // _TAPS_AT_ONCE

    def taps_of(
        self, k: tf.Tensor, options: Options, rank: int
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        """Returns the pixels and the weights of round `k`, with the taps on the last axis."""
        frames, dtype = self.frames, self.frames.dtype
        rest = tap = k * _TAPS_AT_ONCE + tf.range(_TAPS_AT_ONCE)
        steps = []
        for count in tf.split(self.counts, rank, -1):
            steps.append(rest % count)
            rest //= count
        distances = [frames[..., rank, b : b + 1] - tf.cast(steps[b], dtype) for b in range(rank)]
        weights = tf.cast(tap < self.tap_counts, dtype)
        for a in range(rank):
            q = tf.add_n([frames[..., a, b : b + 1] * distances[b] for b in range(rank)])
            # `majority` weighs by overlap, as `for_each_vote` in cc/core/stretched_point.h does.
            if options.votes():
                pixel_width = tf.reduce_sum(tf.abs(frames[..., a, :]), -1, keepdims=True)
                in_footprint = (0.5 - tf.abs(q)) / pixel_width + 0.5
                in_box = frames[..., rank + 1, a : a + 1] - tf.abs(distances[a])
                weights *= clipped(tf.minimum(in_footprint, in_box), 1)
            else:
                q = exactly(q, tf.abs(q - tf.round(q)) <= _kink(dtype), tf.round(q))
                weights *= kernel(options.interpolation, q, options.gradient == "symmetric")
        corners = tf.split(self.corners, rank, -1)
        return [x + tf.cast(n, x.dtype) for x, n in zip(corners, steps, strict=True)], weights


def _kink(dtype: tf.DType) -> float:
    """The tolerance within which a tap counts as lying on a kink of the kernel.

    A tolerance is needed because a stretched kernel's distances have rounding errors.
    """
    return 8 * float(np.finfo(dtype.as_numpy_dtype).eps)


def _boxes(s: Sampling, dtype: tf.DType) -> _Boxes:
    options, rank = s.options, s.data.shape.rank - 2
    warp = tf.cast(s.warp, tf.float64 if tf.float64 in (dtype, s.warp.dtype) else tf.float32)
    sizes = [size_of(s.data, rank - a) for a in range(rank)]
    places = [
        coordinates.coordinate(s, warp[..., options.component_of(a, rank)], a, sizes[a])
        for a in range(rank)
    ]
    scales = [place.scale for place in places]
    inverse, reach, stretched = footprint.footprint(footprint.jacobian(s, scales, dtype))
    stretched = functools.reduce(coordinates.both, (place.live for place in places), stretched)

    if options.votes():  # a pixel has a vote if any part of it lies in the footprint's box
        reach = (reach + 1) / 2
    else:
        reach *= filters.FILTERS[options.interpolation].taps / 2 * (1 + 2 * _kink(dtype))
    cells = [tf.stop_gradient(tf.floor(place.x)) for place in places]
    fractions = tf.cast(
        tf.stack([p.x - cell for p, cell in zip(places, cells, strict=True)], -1), dtype
    )
    leads = tf.stop_gradient(-tf.floor(reach - fractions))
    counts = tf.cast(tf.floor(reach + fractions) - leads, tf.int32) + 1
    tap_counts = functools.reduce(operator.mul, tf.unstack(counts, rank, -1))
    tap_counts = (tap_counts * tf.cast(stretched, tf.int32))[..., None]
    index_dtype = taps.index_dtype_of(s.data)
    corners = [
        coordinates.as_index(
            cell, place.origin, tf.cast(size, index_dtype), options.fill_mode_of(a), index_dtype
        )
        for a, (cell, place, size) in enumerate(zip(cells, places, sizes, strict=True))
    ]
    corners = tf.stack(corners, -1) + tf.cast(leads, index_dtype)
    frames = (fractions - leads)[..., None, :]
    frames = tf.concat(
        [inverse + tf.zeros_like(frames), frames, reach[..., None, :] + tf.zeros_like(frames)], -2
    )
    return _Boxes(frames, corners, counts, tap_counts)


def sample(s: Sampling, plain_sample: Callable[[Sampling], tf.Tensor]) -> tf.Tensor:
    """Samples with antialiasing, using `plain_sample` where the kernel is not stretched.

    The ranks of the data and the warp must be known.
    """
    options, rank, dtype = s.options, s.data.shape.rank - 2, sum_dtype(s.data.dtype)
    plain = plain_sample(s._replace(options=options._replace(antialias=False)))
    boxes = _boxes(s, dtype)
    wide = s.data.dtype if s.data.dtype.is_complex else dtype
    fill = tf.zeros((), wide) if s.fill is None else tf.cast(s.fill, wide)
    fill = to_real(tf.broadcast_to(fill, [size_of(s.data, -1)]))

    def some_taps(k: tf.Tensor, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Returns the weighted sum of the taps of round `k`, with their total weight appended."""
        pixels, weights = _Boxes._make(inputs[2:6]).taps_of(k, options, rank)
        source = Sampling(inputs[0], weights[..., None], options, None, *inputs[6:])
        values = taps.read_pixels(source, pixels, inputs[1])
        sums = tf.reduce_sum(guarded_product(values, weights[..., None]), -2)
        total = tf.reduce_sum(weights, -1, keepdims=True) + tf.reduce_sum(
            tf.zeros_like(sums), -1, True
        )
        return tf.concat([sums, total], -1)

    inputs = [to_real(tf.cast(s.data, wide)), fill, *boxes]
    inputs += [] if s.image_index is None else [s.image_index]
    zeros = tf.zeros_like(to_real(plain), dtype)
    zeros = tf.pad(zeros, [[0, 0]] * (rank + 1) + [[0, 1]])
    found = summed_loop(some_taps, boxes.rounds(), inputs, zeros)
    total = tf.where(boxes.tap_counts > 0, found[..., -1:], tf.ones((), dtype))
    values = from_real(weighted(1 / total, found[..., :-1]), wide)
    return tf.where(boxes.tap_counts > 0, narrow(values, plain.dtype), plain)


def vote(s: Sampling, plain: tf.Tensor) -> tf.Tensor:
    """Computes antialiased `majority`, with no gradients.

    `plain` holds the labels without antialiasing, which are kept where the kernel is not stretched.
    """
    options, rank = s.options, s.data.shape.rank - 2
    boxes = _Boxes._make(map(tf.stop_gradient, _boxes(s, tf.float32)))
    keys, fill = votes.keys_of(s.data), votes.fill_key(s)

    def count(key: tf.Tensor) -> votes.Count:
        def some_taps(k: tf.Tensor) -> votes.Count:
            pixels, weights = boxes.taps_of(k, options, rank)
            source = Sampling(keys, weights[..., None], options, None, s.image_index)
            return votes.Count.of(taps.read_pixels(source, pixels, fill), source.warp, key, -2)

        def step(k: tf.Tensor, total: votes.Count) -> tuple[tf.Tensor, votes.Count]:
            return k + 1, total.joined(some_taps(k))

        start, rounds = (1, some_taps(tf.constant(0))), boxes.rounds()
        _, total = tf.while_loop(lambda k, _: k < rounds, step, start, parallel_iterations=1)
        return votes.Count._make(total)

    labels = votes.labels_of(votes.winner(count, keys.dtype, None)[..., 0, :], plain.dtype)
    return tf.where(boxes.tap_counts > 0, labels, plain)
