"""Turns users' arguments into checked tensors and sizes."""

import math
import numbers
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_resampler._core.dtypes import narrow
from tf_resampler._core.shapes import Size, TensorLike, require


def shaped(tensor: tf.Tensor, name: str, *shape: int | str) -> tf.Tensor:
    """Checks a tensor's rank and the sizes that are ints; a string names a free size."""
    expected = [size if isinstance(size, int) else None for size in shape]
    # TensorShape's comparisons take as long as a small eager op.
    if tensor.shape.rank == len(shape) and all(
        size in (None, actual) for size, actual in zip(expected, tensor.shape, strict=True)
    ):
        return tensor
    if not tensor.shape.is_compatible_with(expected):
        wanted = ", ".join(map(str, shape))
        raise ValueError(f"{name} must have shape [{wanted}]; got {tensor.shape}")
    return tf.ensure_shape(tensor, expected)


def as_sizes(sizes: TensorLike, name: str, lengths: Sequence[int], least: int = 0) -> list[Size]:
    """A spatial shape, given as a sequence or a tensor, as one int or scalar tensor per axis."""
    items = sizes
    if isinstance(sizes, list | tuple):
        if len(sizes) in lengths and all(type(size) is int and size >= least for size in sizes):
            return list(sizes)
    elif tf.is_tensor(sizes):
        if sizes.shape.rank is None or None in sizes.shape:
            if len(lengths) > 1:
                raise ValueError(f"the length of {name} must be known when the call is traced")
            sizes = tf.ensure_shape(sizes, lengths)
        items = tf.unstack(sizes) if sizes.shape.rank == 1 else None
    if not np.iterable(items) or len(items := list(items)) not in lengths:
        counts = " or ".join(map(str, lengths))
        raise ValueError(f"{name} must list {counts} sizes, one per spatial axis; got {sizes}")
    result: list[Size] = []
    for item in items:
        known = tf.get_static_value(item)
        if not (
            item.dtype.is_integer if tf.is_tensor(item) else isinstance(item, numbers.Integral)
        ):
            raise ValueError(f"{name} must hold integers; got {sizes}")
        result.append(tf.cast(item, tf.int32) if known is None else int(known))
        require(result[-1] >= least, f"{name} must be at least {least} on every axis; got", item)
    return result


def as_data(data: TensorLike, name: str = "data") -> tf.Tensor:
    data = tf.convert_to_tensor(data)
    if not (data.dtype.is_floating or data.dtype.is_complex or data.dtype.is_integer):
        raise TypeError(
            f"{name} must hold floats, complex numbers or integers, not {data.dtype.name}"
        )
    return data


def as_coordinates(values: TensorLike, name: str, data_dtype: tf.DType = tf.float32) -> tf.Tensor:
    """A float tensor. Integers and Python numbers become floats wide enough to lose nothing."""
    is_python = not hasattr(values, "dtype")
    wide = is_python and data_dtype.real_dtype == tf.float64
    values = tf.convert_to_tensor(values, dtype_hint=tf.float64 if wide else None)
    if values.dtype.is_integer:
        return tf.cast(values, tf.float32 if values.dtype.size <= 2 else tf.float64)
    if not values.dtype.is_floating:
        raise TypeError(f"{name} must hold real numbers, not {values.dtype.name}")
    return values


def as_parameters(values: TensorLike, name: str, data_dtype: tf.DType = tf.float32) -> tf.Tensor:
    """Angles, boxes or matrices in float32, or in float64 if they or the data are that."""
    wide = data_dtype.real_dtype == tf.float64 or getattr(values, "dtype", None) is tf.float64
    dtype = tf.float64 if wide else tf.float32
    return narrow(as_coordinates(values, name, dtype), dtype)


def as_fill(value: TensorLike, dtype: tf.DType) -> tf.Tensor | None:
    """The fill value as a scalar of the data's dtype, or None for a plain zero."""
    if isinstance(value, int | float) and value == 0:
        return None
    if dtype.is_integer and isinstance(value, numbers.Real):
        if math.isnan(value):
            raise ValueError(f"fill_value cannot be NaN for data of dtype {dtype.name}")
        return tf.constant(round(min(max(value, dtype.min), dtype.max)), dtype)
    wide = tf.complex128 if isinstance(value, complex) else tf.float64
    fill = tf.convert_to_tensor(value, dtype_hint=None if hasattr(value, "dtype") else wide)
    if fill.dtype.is_complex and not dtype.is_complex:
        raise TypeError(f"fill_value is complex, but the data is {dtype.name}")
    fill = shaped(fill, "fill_value")
    return narrow(fill, dtype)
