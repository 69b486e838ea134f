"""Computes sums of samples by the native op where possible, and otherwise from plain samples."""

import tensorflow as tf

from tf_resampler import _backend, _dispatch
from tf_resampler._core import splines
from tf_resampler._core.options import SPLINE_DEGREES
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.summing import Summing
from tf_resampler._native import sums as native
from tf_resampler._portable.composed import composed


def _sample(s: Sampling) -> tf.Tensor:
    fill = 0.0 if s.fill is None else s.fill
    return _dispatch.sample(s.data, s.warp, s.options, fill, image_index=s.image_index)


def summed(s: Summing) -> tf.Tensor:
    """Returns `weighted_sum`'s result if `s.queries` is None, and otherwise `correlate`'s."""
    data, is_spline = s.levels[0], s.options.interpolation in SPLINE_DEGREES
    if data.dtype.is_complex or (is_spline and len(s.levels) > 1) or not _backend.is_native(data):
        return composed(s, _sample)
    if not is_spline:
        return native.summed(s)

    def of_coefficients(c: Sampling) -> tf.Tensor:
        queries = None if s.queries is None else tf.cast(s.queries, c.data.dtype)
        return summed(s._replace(levels=(c.data,), queries=queries, options=c.options, fill=c.fill))

    plain = Sampling(data, s.warp, s.options, s.fill)
    return splines.sample(plain, data.shape.rank - 2, _dispatch.prefilter, of_coefficients)
