"""The dtypes in which sums are accumulated, and conversions to and from them."""

import functools

import tensorflow as tf


def sum_dtype(dtype: tf.DType) -> tf.DType:
    """The real dtype in which data of `dtype` is summed."""
    wide = dtype.real_dtype == tf.float64 or (dtype.is_integer and dtype.size >= 4)
    return tf.float64 if wide else tf.float32


def common_floats(data: tf.DType, result: tf.DType) -> tf.DType:
    """The float or complex dtype in which to compute a `result` dtype from a `data` dtype."""
    is_wide = data.real_dtype == tf.float64 or sum_dtype(result) == tf.float64
    if data.is_complex:
        return tf.complex128 if is_wide else tf.complex64
    return tf.float64 if is_wide else tf.float32


def narrow(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Casts `values` to `dtype`. A cast to an integer type rounds and saturates."""
    if values.dtype == dtype:
        return values
    if not dtype.is_integer or values.dtype.is_bool:
        return tf.cast(values, dtype)
    if values.dtype.is_integer:
        # Clip as integers, since float64 would round 64-bit values. `tf.minimum` would not do: on
        # Windows it is wrong for large int64 values.
        bounds = max(values.dtype.min, dtype.min), min(values.dtype.max, dtype.max)
        low, high = (tf.constant(bound, values.dtype) for bound in bounds)
        return tf.cast(tf.where(values < low, low, tf.where(values > high, high, values)), dtype)
    values = tf.round(tf.cast(values, common_floats(values.dtype, dtype)))
    # float64 cannot represent the largest 64-bit integer, so select it instead of clipping to it.
    too_high = values >= float(dtype.max)
    bounded = tf.where(too_high, tf.zeros((), values.dtype), tf.maximum(values, float(dtype.min)))
    return tf.where(too_high, tf.constant(dtype.max, dtype), tf.cast(bounded, dtype))


@functools.cache
def promoted(dtype: tf.DType) -> tf.DType:
    """The default result dtype, as in `tf.image`: float32, unless `dtype` is float64 or complex."""
    return dtype if dtype == tf.float64 or dtype.is_complex else tf.float32


def promote(data: tf.Tensor) -> tf.Tensor:
    return narrow(data, promoted(data.dtype))


def to_real(values: tf.Tensor) -> tf.Tensor:
    """Turns C complex channels into 2 C real ones: all real parts, then all imaginary parts."""
    if not values.dtype.is_complex:
        return values
    return tf.concat([tf.math.real(values), tf.math.imag(values)], -1)


def from_real(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Converts real sums to `dtype`. For a complex `dtype` this undoes `to_real`."""
    return tf.complex(*tf.split(values, 2, -1)) if dtype.is_complex else narrow(values, dtype)
