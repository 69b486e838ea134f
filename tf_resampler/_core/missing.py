"""`skip_nan`, from two plain samples: of the pixels that are there, and of those that are not."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tf_resampler._core.algebra import guarded_product, is_finite
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.sampling import Sampling

_LEAST_LEFT = 0.5 - 2.0**-18  # half, less what rounding may take from it


class Parts(NamedTuple):
    present: tf.Tensor  # with zero for NaN
    missing: tf.Tensor  # one for NaN, and otherwise zero


def parts_of(values: tf.Tensor) -> Parts:
    """In the dtype that they are summed in."""
    values = values if values.dtype.is_complex else tf.cast(values, sum_dtype(values.dtype))
    is_nan = tf.not_equal(values, values)
    return Parts(
        tf.where(is_nan, tf.zeros((), values.dtype), values),
        tf.cast(is_nan, values.dtype.real_dtype),
    )


def _gain(missing: tf.Tensor, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
    """What normalises the weight that is left, and whether enough is."""
    left = 1 - missing
    return tf.cast(1 / tf.maximum(left, _LEAST_LEFT), dtype), left >= _LEAST_LEFT


def mean_of_the_rest(sums: Parts) -> tf.Tensor:
    """From one linear map of each part, whose weights sum to one."""
    gain, enough = _gain(sums.missing, sums.present.dtype)
    # An infinity stays out of the product, where an upstream of zero would make NaN of it.
    finite, dtype = is_finite(sums.present), gain.dtype
    means = tf.where(
        finite, tf.where(finite, sums.present, tf.zeros((), dtype)) * gain, sums.present
    )
    return tf.where(enough, means, tf.constant(float("nan"), dtype))


def _sums(s: Sampling, plain: Callable[[Sampling], tf.Tensor]) -> Parts:
    fills = (None, None) if s.fill is None else parts_of(s.fill)
    s = s._replace(options=s.options._replace(skip_nan=False), widened=False)
    pairs = zip(parts_of(s.data), fills, strict=True)
    return Parts(*(plain(s._replace(data=data, fill=fill)) for data, fill in pairs))


def sample(s: Sampling, plain_sample: Callable[[Sampling], tf.Tensor]) -> tf.Tensor:
    dtype = tf.float32 if s.widened else s.data.dtype
    return tf.cast(mean_of_the_rest(_sums(s, plain_sample)), dtype)


def resize(r: Resizing, plain_resize: Callable[[Resizing], tf.Tensor]) -> tf.Tensor:
    sums = (plain_resize(r._replace(data=part, skip_nan=False)) for part in parts_of(r.data))
    means = mean_of_the_rest(Parts._make(sums))
    return tf.cast(means, r.data.dtype) if r.method == "nearest" else means


def slopes(
    s: Sampling,
    plain_sample: Callable[[Sampling], tf.Tensor],
    plain_slopes: Callable[[Sampling], tf.Tensor],
) -> tf.Tensor:
    """By the quotient rule. They are zero where the sample is NaN."""
    sums, rates = _sums(s, plain_sample), _sums(s, plain_slopes)
    gain, enough = _gain(sums.missing[..., None], sums.present.dtype)
    loss = guarded_product(sums.present[..., None] * gain, tf.cast(rates.missing, gain.dtype))
    found = tf.where(enough, (rates.present + loss) * gain, tf.zeros((), gain.dtype))
    return tf.cast(found, s.data.dtype)
