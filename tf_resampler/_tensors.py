"""Conversions and checks of arguments, for shapes that may be known only at run time."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import gen_array_ops

_T = TypeVar("_T")

TensorLike: TypeAlias = Any
Size: TypeAlias = int | tf.Tensor


EagerTensor = tf.__internal__.EagerTensor


def static_value(value: TensorLike) -> Any:
    """`tf.get_static_value`, without the slow type checks where the answer is plain."""
    if isinstance(value, EagerTensor):
        return value.numpy()
    return value if isinstance(value, np.ndarray) else tf.get_static_value(value)


def require(condition: bool | tf.Tensor, message: str, *evidence: TensorLike) -> None:
    """Raises now if the condition is known to be false, and otherwise when the graph runs."""
    if condition is True:
        return
    known = static_value(condition)
    if known is None:
        tf.debugging.Assert(tf.reduce_all(condition), [message, *evidence], summarize=8)
    elif not np.all(known):
        shown = [x if (value := tf.get_static_value(x)) is None else value for x in evidence]
        raise ValueError(" ".join(map(str, [message, *shown])))


def size_of(tensor: tf.Tensor, axis: int) -> Size:
    """An int where it is known."""
    shape = tensor.shape
    static = None if shape.rank is None else shape[axis]
    return tf.shape(tensor)[axis] if static is None else static


def same(a: Size, b: Size) -> bool | tf.Tensor:
    return a == b if isinstance(a, int) and isinstance(b, int) else tf.equal(a, b)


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


def static_sizes(sizes: Sequence[Size]) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in sizes]


def reshape(tensor: tf.Tensor, shape: Sequence[Size]) -> tf.Tensor:
    if tf.executing_eagerly():
        # Several times faster than `tf.reshape` with a list.
        return gen_array_ops.reshape(tensor, np.array(shape))
    result = tf.reshape(tensor, shape)
    result.set_shape(static_sizes(shape))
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


def sum_dtype(dtype: tf.DType) -> tf.DType:
    """The real dtype in which data of `dtype` is summed."""
    wide = dtype.real_dtype == tf.float64 or (dtype.is_integer and dtype.size >= 4)
    return tf.float64 if wide else tf.float32


def narrow(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Casts; integers are rounded and saturated."""
    if values.dtype == dtype:
        return values
    if not dtype.is_integer:
        return tf.cast(values, dtype)
    values = tf.round(tf.cast(values, sum_dtype(dtype)))
    # The largest 64-bit integers are not floats, so they cannot be reached by clipping.
    too_high = values >= float(dtype.max)
    bounded = tf.where(too_high, tf.zeros((), values.dtype), tf.maximum(values, float(dtype.min)))
    return tf.where(too_high, tf.constant(dtype.max, dtype), tf.cast(bounded, dtype))


def promote(data: tf.Tensor) -> tf.Tensor:
    """Makes float32, as `tf.image` does, of anything but float64 and complex numbers."""
    kept = data.dtype in (tf.float32, tf.float64) or data.dtype.is_complex
    return data if kept else tf.cast(data, tf.float32)


def to_real(values: tf.Tensor) -> tf.Tensor:
    """Complex channels become real ones: all real parts, then all imaginary parts."""
    if not values.dtype.is_complex:
        return values
    return tf.concat([tf.math.real(values), tf.math.imag(values)], -1)


def from_real(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.complex(*tf.split(values, 2, -1)) if dtype.is_complex else narrow(values, dtype)


def take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`tf.gather`. Through a reshape, its sparse gradient turns dense without a warning."""
    shape = values.shape if values.shape.is_fully_defined() else tf.shape(values)
    return tf.gather(tf.reshape(values, shape), indices)


def weighted(weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """The product, in which a weight of zero stops a NaN or an infinity."""
    keep = tf.not_equal(weights, 0) | (tf.abs(values) < math.inf)
    return weights * tf.where(keep, values, tf.zeros((), values.dtype))


def static_rank(data: tf.Tensor, warp: tf.Tensor) -> int | None:
    """The number of spatial axes, if either shape tells."""
    if data.shape.rank is not None:
        return int(data.shape.rank - 2)
    return warp.shape[-1] if warp.shape.rank else None


def with_rank(data: tf.Tensor, warp: tf.Tensor, build: Callable[[int], _T]) -> _T:
    """Calls `build` with the number of spatial axes or, if that is unknown, branches on it."""
    rank = static_rank(data, warp)
    if rank is not None:
        return build(rank)
    branches = [lambda: build(1), lambda: build(2), lambda: build(3)]
    result: _T = tf.switch_case(tf.shape(warp)[-1] - 1, branches)
    return result
