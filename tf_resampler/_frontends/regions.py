"""RoIAlign: the mean of the samples in each bin of a box."""

import functools
from collections.abc import Sequence

import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler import _dispatch
from tf_resampler._core.arguments import (
    as_parameters,
    as_sizes,
    as_whole,
    check_coordinate_precision,
    precision_of,
    shaped,
)
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.binning import Binning
from tf_resampler._core.options import CommonOptions, flag
from tf_resampler._core.sampling import layout_with
from tf_resampler._core.shapes import (
    LONG_AXIS,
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


def _as_scales(scale: TensorLike, dtype: tf.DType, count: int, orders_levels: bool) -> tf.Tensor:
    """Checks that there is one scale per level. With `orders_levels`, the scales must decrease."""
    if type(scale) is float and count == 1 and tf.executing_eagerly():
        return _eager_scale(scale, dtype)
    scales = tf.cast(as_parameters(scale, "scale", dtype), dtype)
    if scales.shape.num_elements() != count or scales.shape.rank > 1:
        raise ValueError(f"scale must list one number for each of {count} levels; got {scale}")
    if orders_levels and count > 1:
        known = static_value(scales)
        descending = scales[1:] < scales[:-1] if known is None else known[1:] < known[:-1]
        require(descending, "without `levels`, scale must list the finest level first; got", scales)
    return scales


@functools.lru_cache(maxsize=64)
def _eager_scale(scale: float, dtype: tf.DType) -> tf.Tensor:
    """Returns `scale` as a cached tensor, since making one takes as long as running a small op."""
    with tf.device("/CPU:0"):
        return tf.constant(scale, dtype)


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
    """Divides boxes into bins, and averages linear samples in each bin, as torchvision does.

    The result is differentiable in the boxes too. A sample more than a pixel beyond the outermost
    pixel centres counts as zero, and so does every sample of a box that has a NaN.

    >>> image = np.float32([[1, 2, 3, 4], [5, 6, 7, 8]])[None, ..., None]
    >>> tf_resampler.roi_align(image, [[0, 0, 2, 4]], [0], (1, 2)).numpy().ravel().tolist()
    [3.5, 5.5]

    Args:
        data: `[B, *spatial, C]`, with 1 to 3 spatial axes; or a list of up to 8, for a pyramid.
            Integers become float32.
        boxes: `[N, 2 R]`: the low corner and then the high one, ordered as the axes are. For an
            image the order is (y1, x1, y2, x2), whereas torchvision has x first.
        box_indices: `[N]`: the index of each box's image in the batch.
        size: The number of bins along each axis.
        scale: The factor that converts the boxes' coordinates to the data's pixels. For a pyramid,
            give a list of one factor per level.
        sampling_ratio: The number of samples in a bin along each axis, or 0 for about one per
            pixel. A bin is limited to 2^20 samples.
        aligned: If true, pixel i spans i to i + 1. If false, the pixel's centre is i, and a box is
            at least a pixel long.
        levels: `[N]`: each box's level in the pyramid. By default the level follows from the box's
            size, by the rule of the Feature Pyramid Network paper.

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
    corners = shaped(corners, "boxes", "N", 2 * rank)
    count = size_of(corners, 0)
    indices = as_indices(box_indices, count, size_of(pyramid[0], 0))
    scales = _as_scales(scale, corners.dtype, len(pyramid), orders_levels=levels is None)
    if levels is not None:
        levels = as_indices(levels, count, len(pyramid), "levels", "the number of levels")
    frames, counts = _dispatch.frames_and_counts(
        Binning(corners, scales, sizes, levels, flag("aligned", aligned), ratio)
    )
    bins = layout_with(1, sizes)
    means = summed(
        Summing(pyramid, frames, bins, None, parsed, None, indices, "bins", 0, counts, ratio)
    )
    return check_coordinate_precision(means, boxes, "boxes", shape_of(pyramid[0])[1:-1])
