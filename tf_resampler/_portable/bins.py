"""The geometry of `roi_align` in standard ops. cc/core/bins.h is the kernels' version."""

import math

import tensorflow as tf

from tf_resampler._core.algebra import clipped, take
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.binning import Binning
from tf_resampler._core.shapes import size_of
from tf_resampler._core.summing import MOST_SAMPLES

# The Feature Pyramid Networks paper assigns a box of 224 pixels to the level of scale 1/16, where
# its side is 14 pixels. The factor 2**-1e-6 lowers the limit slightly, so that a box which falls
# short of it only by rounding still gets that level.
_LEAST_SIDE = 224 / 16 * 2**-1e-6


def _fpn_levels(corners: tf.Tensor, scales: tf.Tensor, rank: int) -> tf.Tensor:
    """Returns each box's coarsest level on which its side is at least `_LEAST_SIDE`, or else 0."""
    sides = tf.unstack(tf.maximum(corners[:, 1] - corners[:, 0], 0), rank, 1)
    volumes = math.prod(sides[1:], start=sides[0])[:, None] * math.prod([scales[1:]] * rank)
    return tf.reduce_sum(tf.cast(volumes >= _LEAST_SIDE**rank, tf.int32), 1)


def _one_per_pixel(extents: tf.Tensor, sizes: list[int]) -> tf.Tensor:
    """Returns how many samples a bin takes along each axis: its extent in pixels, rounded up."""
    bins = tf.constant(sizes, extents.dtype)
    counts = tf.math.ceil(extents / bins)
    # Correct a count that is one too high because a compiler multiplied by a rounded reciprocal.
    counts -= tf.cast((counts - 1) * bins >= extents, counts.dtype)
    counts = tf.where(extents > 0, tf.minimum(counts, 2 * MOST_SAMPLES), tf.zeros((), counts.dtype))
    along = tf.unstack(counts, len(sizes), 1)
    require(
        math.prod(along[1:], start=along[0]) <= MOST_SAMPLES,
        "a box is too large: a bin is limited to 2^20 samples, and takes about one per pixel",
    )
    return tf.cast(counts, tf.int32)


def frames_of(corners: tf.Tensor, scales: tf.Tensor, levels: tf.Tensor, aligned: bool) -> tf.Tensor:
    """Returns each box's start and extent in the pixels of its level, from corners [N, 2, R]."""
    scales = tf.reshape(scales, [-1])
    scales = take(scales, clipped(levels, size_of(scales, 0) - 1))
    start, end = tf.unstack(corners * scales[:, None, None] - (0.5 if aligned else 0), 2, 1)
    extents = end - start
    if not aligned:
        extents = tf.where(extents < 1, tf.ones((), extents.dtype), extents)
    return tf.stack([start, extents], 1)


def frames_and_counts(b: Binning) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the `warp` and the `boxes` of a `Summing` whose arrangement is "bins"."""
    count, rank, levels, ratio = size_of(b.corners, 0), len(b.bins), b.levels, b.sampling_ratio
    corners = reshape(b.corners, [count, 2, rank])
    if levels is None:
        is_pyramid = b.scales.shape.num_elements() > 1
        levels = _fpn_levels(corners, b.scales, rank) if is_pyramid else tf.fill([count], 0)
    frames = frames_of(corners, b.scales, levels, b.aligned)
    counts = tf.fill([count, rank], ratio) if ratio else _one_per_pixel(frames[:, 1], b.bins)
    return frames, tf.concat([tf.expand_dims(levels, 1), counts], 1)
