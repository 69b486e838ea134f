"""Implements `skip_nan` as a quotient: a sample of the valid pixels over a sample of their mask."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core.algebra import exactly, guarded_product, is_finite
from tf_resampler._core.dtypes import narrow, sum_dtype
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.sampling import Sampling


class Parts(NamedTuple):
    values: tf.Tensor  # the data, with NaN replaced by zero
    weights: tf.Tensor  # the mask: zero where the data is NaN, and otherwise one


def parts_of(data: tf.Tensor) -> Parts:
    """Splits `data` into its valid values and their mask, in the dtype in which they are summed."""
    data = data if data.dtype.is_complex else tf.cast(data, sum_dtype(data.dtype))
    is_valid = tf.equal(data, data)
    return Parts(
        tf.where(is_valid, data, tf.zeros((), data.dtype)), tf.cast(is_valid, data.dtype.real_dtype)
    )


def _gain(weights: tf.Tensor, min_valid: float, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns 1 / `weights`, and whether `weights` reaches `min_valid`.

    `weights` is the share of each sample's weight that lies on valid pixels. Where that share is
    too small, 1 is returned in place of its reciprocal. The allowances for rounding match those in
    cc/core/missing.h.
    """
    one = tf.ones((), weights.dtype)
    enough = weights >= max(min_valid * (1 - 2.0**-17), 2.0**-126)
    is_whole = tf.abs(weights - one) < 8 * float(np.finfo(one.dtype.as_numpy_dtype).eps)
    return tf.cast(one / tf.where(enough, exactly(weights, is_whole, one), one), dtype), enough


def _mean_of_the_rest(sums: Parts, min_valid: float) -> tf.Tensor:
    """Divides the sampled values by the sampled mask.

    Gives NaN where too little weight is valid.
    """
    gain, enough = _gain(sums.weights, min_valid, sums.values.dtype)
    # Keep infinities out of the product: in its gradient, an upstream zero times infinity is NaN.
    finite, dtype = is_finite(sums.values), gain.dtype
    means = tf.where(finite, tf.where(finite, sums.values, tf.zeros((), dtype)) * gain, sums.values)
    return tf.where(enough, means, tf.constant(float("nan"), dtype))


def _sums(s: Sampling, plain: Callable[[Sampling], tf.Tensor]) -> Parts:
    parts = parts_of(s.data)
    fills = (None, tf.ones((), parts.weights.dtype)) if s.fill is None else parts_of(s.fill)
    s = s._replace(options=s.options._replace(skip_nan=False), converts_to=None)
    pairs = zip(parts, fills, strict=True)
    return Parts(*(plain(s._replace(data=data, fill=fill)) for data, fill in pairs))


def sample(s: Sampling, plain_sample: Callable[[Sampling], tf.Tensor]) -> tf.Tensor:
    means = _mean_of_the_rest(_sums(s, plain_sample), s.options.min_valid)
    return narrow(means, s.result_dtype())


def resize(r: Resizing, plain_resize: Callable[[Resizing], tf.Tensor]) -> tf.Tensor:
    plain = r._replace(skip_nan=False, dtype=None)
    sums = (plain_resize(plain._replace(data=part)) for part in parts_of(r.data))
    return narrow(_mean_of_the_rest(Parts._make(sums), r.min_valid), r.result_dtype())


def slopes(
    s: Sampling,
    plain_sample: Callable[[Sampling], tf.Tensor],
    plain_slopes: Callable[[Sampling], tf.Tensor],
) -> tf.Tensor:
    """The slopes of a `skip_nan` sample, by the quotient rule.

    They are zero where the sample is NaN.
    """
    sums, rates = _sums(s, plain_sample), _sums(s, plain_slopes)
    gain, enough = _gain(sums.weights[..., None], s.options.min_valid, sums.values.dtype)
    dilution = guarded_product(sums.values[..., None] * gain, tf.cast(rates.weights, gain.dtype))
    found = tf.where(enough, (rates.values - dilution) * gain, tf.zeros((), gain.dtype))
    return tf.cast(found, s.data.dtype)
