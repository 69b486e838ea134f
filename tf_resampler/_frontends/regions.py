"""RoIAlign: the mean of the samples in each bin of a box."""

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler._core.algebra import take
from tf_resampler._core.arguments import (
    as_parameters,
    as_sizes,
    as_whole,
    precision_of,
    resolving,
    shaped,
)
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.options import CommonOptions, flag
from tf_resampler._core.sampling import layout_with
from tf_resampler._core.shapes import (
    LONG_AXIS,
    Size,
    TensorLike,
    known_to_exceed,
    shape_of,
    size_of,
    static_shape,
    static_value,
)
from tf_resampler._core.summing import MOST_SAMPLES, Summing
from tf_resampler._dispatch_sums import summed
from tf_resampler._frontends.crops import as_indices
from tf_resampler._frontends.public import public
from tf_resampler._frontends.sums import NOT_FOR_SUMS, as_features, as_levels, sum_options

# The FPN paper gives a box of 224 pixels the level of scale 1/16, where it has 14. A box that
# rounding leaves just short of that gets the level too.
_LEAST_SIDE = 224 / 16 * 2**-1e-6


def _filled(shape: list[Size], value: int) -> tf.Tensor:
    """`tf.fill` is slow in an eager call."""
    if tf.executing_eagerly():
        return tf.constant(np.full(shape, value, np.int32))
    return tf.fill(shape, value)


def _fpn_levels(corners: tf.Tensor, scales: tf.Tensor, rank: int) -> tf.Tensor:
    """The coarsest level on which a box has that side; or the finest, if there is none."""
    known = static_value(scales)
    descending = scales[1:] < scales[:-1] if known is None else known[1:] < known[:-1]
    require(descending, "without `levels`, scale must list the finest level first; got", scales)
    sides = tf.unstack(tf.maximum(corners[:, 1] - corners[:, 0], 0), rank, 1)
    volumes = math.prod(sides[1:], start=sides[0])[:, None] * math.prod([scales[1:]] * rank)
    return tf.reduce_sum(tf.cast(volumes >= _LEAST_SIDE**rank, tf.int32), 1)


def _adaptive_counts(extents: tf.Tensor, sizes: list[int]) -> tf.Tensor:
    """About one point per pixel."""
    bins = tf.constant(sizes, extents.dtype)
    counts = tf.math.ceil(extents / bins)
    # A compiler may have multiplied by a rounded reciprocal.
    counts -= tf.cast((counts - 1) * bins >= extents, counts.dtype)
    counts = tf.where(extents > 0, tf.minimum(counts, 2 * MOST_SAMPLES), tf.zeros((), counts.dtype))
    along = tf.unstack(counts, len(sizes), 1)
    require(
        math.prod(along[1:], start=along[0]) <= MOST_SAMPLES,
        "a box is too large: a bin is limited to 2^20 samples, and takes about one per pixel",
    )
    return tf.cast(counts, tf.int32)


@public("roi_align", without=(*NOT_FOR_SUMS, "cutoff"))
def roi_align(
    data: TensorLike | Sequence[TensorLike],
    boxes: TensorLike,
    box_indices: TensorLike,
    size: Sequence[int],
    *,
    scale: TensorLike = 1.0,
    sampling_ratio: int = 0,
    aligned: bool = True,
    levels: TensorLike | None = None,
    **options: Unpack[CommonOptions],
) -> tf.Tensor:
    """Divides boxes into bins, and gives the mean of linear samples in each, as torchvision does.

    It is differentiable in the boxes too. A sample more than a pixel beyond the outermost centres
    counts as zero, and so does every sample of a box with a NaN.

    Args:
        data: `[B, *spatial, C]`, with 1 to 3 spatial axes; or a list of up to 8, for a pyramid.
            Integers become float32.
        boxes: `[N, 2R]`: the low corner and then the high one, ordered as the axes are. For an
            image that is (y1, x1, y2, x2), where torchvision has x first.
        box_indices: `[N]`: the image of each box.
        size: The number of bins along each axis.
        scale: Turns the boxes' pixels into the data's. For a pyramid it lists one per level.
        sampling_ratio: A bin's samples along each axis, or 0 for about one per pixel. A bin is
            limited to 2^20 samples.
        aligned: Whether pixel i spans i to i + 1. Otherwise its centre is i, and a box is at least
            a pixel long.
        levels: `[N]`: each box's place in the pyramid. By default it is that of the FPN paper.

    Returns:
        `[N, *size, C]`, of data's dtype.
    """
    is_pyramid = isinstance(data, list | tuple) and all(hasattr(x, "shape") for x in data)
    pyramid = as_levels(data, "data") if is_pyramid else (as_features(data),)
    parsed = sum_options(options, fill_mode="nearest", indexing="ij", cutoff=1)
    rank, ratio = pyramid[0].shape.rank - 2, as_whole(sampling_ratio, "sampling_ratio", 0)
    sizes = [as_whole(n, "each of size", 1) for n in as_sizes(size, "size", [rank], least=1)]
    if ratio**rank > MOST_SAMPLES:
        raise ValueError(f"a bin is limited to 2^20 samples; got a sampling_ratio of {ratio}")

    is_long = any(known_to_exceed(shape_of(x)[1:-1], LONG_AXIS) for x in pyramid)
    precision = tf.float64 if is_long else precision_of(pyramid[0], parsed)
    corners = as_parameters(boxes, "boxes", precision)
    corners = reshape(corners, [0, 2 * rank]) if static_shape(corners) == [0] else corners
    count = size_of(shaped(corners, "boxes", "N", 2 * rank), 0)
    corners = reshape(corners, [count, 2, rank])
    indices = as_indices(box_indices, count, size_of(pyramid[0], 0))
    scales = tf.cast(as_parameters(scale, "scale", corners.dtype), corners.dtype)
    if scales.shape.num_elements() != len(pyramid) or scales.shape.rank > 1:
        raise ValueError(
            f"scale must list one number for each of {len(pyramid)} levels; got {scale}"
        )
    if levels is not None:
        places = as_indices(levels, count, len(pyramid), "levels", "the number of levels")
    elif len(pyramid) > 1:
        places = _fpn_levels(corners, scales, rank)
    else:
        places = _filled([count], 0)
    if len(pyramid) > 1:
        scales = take(scales, tf.clip_by_value(places, 0, len(pyramid) - 1))[:, None, None]

    start, end = tf.unstack(corners * scales - (0.5 if flag("aligned", aligned) else 0), 2, 1)
    extents = end - start
    if not aligned:
        extents = tf.where(extents < 1, tf.ones((), extents.dtype), extents)
    counts = _filled([count, rank], ratio) if ratio else _adaptive_counts(extents, sizes)
    layout = tf.concat([tf.expand_dims(places, 1), counts], 1)
    frames = tf.stack([start, extents], 1)
    s = Summing(pyramid, frames, layout_with(1, sizes), None, parsed, None, indices, "bins")
    means = summed(s._replace(boxes=layout, sampling_ratio=ratio))
    return resolving(means, boxes, "boxes", shape_of(pyramid[0])[1:-1])
