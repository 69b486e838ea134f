"""The spline prefilter along one axis, as a sum of shifted copies."""

import tensorflow as tf

from tf_resampler._core.algebra import at_least_one, take
from tf_resampler._core.fill_modes import fold
from tf_resampler._core.shapes import size_of
from tf_resampler._core.splines import prefilter_weights


def prefilter(
    data: tf.Tensor, axis: int, degree: int, fill_mode: str, transposed: bool = False
) -> tf.Tensor:
    """Applies the prefilter, or its transpose, along `axis`, which counts from the end."""
    if transposed and fill_mode == "mirror":  # in the other modes the filter is its own transpose
        # A period of the mirrored axis holds each end once, and every other pixel twice.
        pixels = tf.range(size_of(data, axis))
        inner = tf.cast((pixels > 0) & (pixels < size_of(data, axis) - 1), data.dtype)
        counts = (1 + inner)[(..., *[None] * (-1 - axis))]
        return counts * prefilter(data / counts, axis, degree, fill_mode)
    weights, size = prefilter_weights(degree, data.dtype.real_dtype).tolist(), size_of(data, axis)
    radius = len(weights) // 2
    indices = tf.range(-radius, size + radius)[: (size + 2 * radius) * tf.sign(size)]
    ((pixels, _),) = fold([indices], at_least_one(size), fill_mode)
    extended = take(data, pixels, axis)

    def shifted(k: int) -> tf.Tensor:
        return extended[(..., slice(k, k + size), *[slice(None)] * (-1 - axis))]

    result = weights[radius] * shifted(radius)
    for k in range(radius):
        result += weights[k] * (shifted(k) + shifted(2 * radius - k))
    result.set_shape(data.shape)
    return result
