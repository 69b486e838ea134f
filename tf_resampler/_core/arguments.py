"""Turns users' arguments into checked tensors and sizes.

Numbers may come as Python numbers, NumPy scalars and arrays, tensors, variables, or lists that mix
them.
"""

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler._core.assertions import checked, require
from tf_resampler._core.dtypes import narrow
from tf_resampler._core.options import Options
from tf_resampler._core.shapes import (
    MAX_SIZE,
    SHORT_AXIS,
    Size,
    TensorLike,
    is_tensor,
    static_shape,
    static_value,
)
from tf_resampler._tf_private import EagerTensor, constant, eager_mode

_PLAIN = (int, float, np.number, np.ndarray)
_NUMBER_CODES = "bBhHiIlLqQefdFD"  # NumPy's names for the numbers that TensorFlow has too
_REAL_DTYPES = {tf.float16, tf.bfloat16, tf.float32, tf.float64}
_REAL_DTYPES |= {tf.as_dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}


def shaped(tensor: tf.Tensor, name: str, *shape: int | str) -> tf.Tensor:
    """Returns `tensor` after checking it against `shape`.

    An int in `shape` is a required size. A string allows any size, and names the axis in the error.
    """
    # Try plain lists first: TensorShape's comparisons take as long as a small eager op.
    actual = static_shape(tensor)
    if actual is not None and len(actual) == len(shape):
        for size, wanted in zip(actual, shape, strict=True):
            if size != wanted and type(wanted) is not str:
                break
        else:
            return tensor
    expected = [size if isinstance(size, int) else None for size in shape]
    if not tensor.shape.is_compatible_with(expected):
        wanted = ", ".join(map(str, shape))
        raise ValueError(f"{name} must have shape [{wanted}]; got {tensor.shape}")
    return tf.ensure_shape(tensor, expected)


def holds_tensors(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(map(holds_tensors, values))
    # Keras 3's variables are not TensorFlow tensors, so recognise them by `trainable`.
    return not isinstance(values, _PLAIN) and (is_tensor(values) or hasattr(values, "trainable"))


def is_masked(value: Any) -> bool:
    """Whether `value` is a masked array.

    NumPy's and astropy's share no class, but both have a `mask`.
    """
    return isinstance(getattr(value, "mask", None), np.ndarray | np.bool_)


def unmasked(values: Any, name: str) -> Any:
    """Replaces each masked array in the nest `values` by a plain one, with NaN where masked.

    TensorFlow ignores masks, and would read the hidden values.
    """

    def filled(array: Any) -> Any:
        if not is_masked(array):
            return array
        plain = np.asarray(array)
        if not array.mask.any():
            return plain[()]
        if plain.dtype.kind not in "fc":
            raise TypeError(
                f"{name} is a masked array of {plain.dtype.name}, which has no NaN to stand for "
                "its masked values: convert it to floats, or fill it"
            )
        return np.where(array.mask, plain.dtype.type(np.nan), plain)[()]

    has_masks = any(map(is_masked, tf.nest.flatten(values)))
    return tf.nest.map_structure(filled, values) if has_masks else values


def _as_tensor(values: TensorLike, name: str, numbers_as: tf.DType | None) -> tf.Tensor:
    """Converts an array, or nested lists that may mix tensors and numbers, to one tensor.

    Real Python numbers get the dtype `numbers_as`, if one is given. `name` is for error messages.
    """
    if type(values) is np.ndarray and values.dtype.char in _NUMBER_CODES:
        return constant(values)
    if not isinstance(values, list | tuple) or not holds_tensors(values):
        try:
            return tf.convert_to_tensor(
                values, dtype_hint=None if hasattr(values, "dtype") else numbers_as
            )
        except (ValueError, TypeError) as error:
            raise type(error)(f"{name} must be an array of numbers: {error}") from None
    parts = [tf.convert_to_tensor(x) if holds_tensors(x) else x for x in tf.nest.flatten(values)]
    given = {x.dtype for x in parts if is_tensor(x)}
    if any(d.is_complex for d in given) or any(
        np.iscomplexobj(x) for x in parts if not is_tensor(x)
    ):
        dtype = tf.complex128
    else:
        dtype = tf.float64 if tf.float64 in given else numbers_as or tf.float32

    def stacked(item: Any) -> tf.Tensor:
        if isinstance(item, list | tuple):
            return tf.stack([stacked(x) for x in item])
        return tf.cast(item if holds_tensors(item) else np.asarray(item), dtype)

    return stacked(values)


def as_whole(value: TensorLike, name: str, least: int, most: float = np.inf) -> int:
    if type(value) is int and least <= value <= most:
        return value
    known = static_value(tf.convert_to_tensor(value)) if is_tensor(value) else value
    if known is None and value is not None:
        raise ValueError(f"{name} must be known when the call is traced")
    known = known[()] if isinstance(known, np.ndarray) else known
    if not isinstance(known, numbers.Real) or known % 1 != 0 or not least <= float(known) <= most:
        limits = f"at least {least}" + f" and at most {most}" * (most < np.inf)
        raise ValueError(f"{name} must be a whole number, {limits}; got {value!r}")
    return int(float(known))


def as_sizes(sizes: TensorLike, name: str, lengths: Sequence[int], least: int = 0) -> list[Size]:
    """Checks a spatial shape, and returns one int or int32 scalar tensor per axis.

    `lengths` lists the numbers of axes that are allowed, and `least` is the smallest allowed size.
    """
    items = sizes
    if type(sizes) in (EagerTensor, np.ndarray) and len(sizes.shape) == 1:
        items = static_value(sizes).tolist()
    elif type(sizes) is tf.TensorShape:
        items = sizes.as_list()
    elif not isinstance(sizes, list | tuple) and holds_tensors(sizes):
        sizes = tf.convert_to_tensor(sizes)
        if not sizes.shape.is_fully_defined():
            if len(lengths) > 1:
                raise ValueError(f"the length of {name} must be known when the call is traced")
            sizes = tf.ensure_shape(sizes, lengths)
        items = tf.unstack(sizes) if sizes.shape.rank == 1 else None
    if not np.iterable(items) or len(items := list(items)) not in lengths:
        counts = " or ".join(map(str, lengths))
        raise ValueError(f"{name} must list {counts} sizes, one per spatial axis; got {sizes}")
    return [
        n if type(n) is int and least <= n <= MAX_SIZE else _as_size(n, name, least) for n in items
    ]


def _as_size(item: TensorLike, name: str, least: int) -> Size:
    message = f"{name} must be at least {least} and at most 2^30 on every axis; got"
    if holds_tensors(item):
        item = tf.convert_to_tensor(item)
        if item.dtype.is_integer and static_value(item) is None:
            wide = tf.cast(shaped(item, f"each of {name}'s entries"), tf.int64)
            fits = (wide >= least) & (wide <= MAX_SIZE)
            require(fits, message, item)
            # Other ops may run before the assertion fails. So replace an invalid size by -1, or
            # narrowing it to int32 could wrap it around to a valid size.
            return item if item.dtype == tf.int32 else tf.cast(tf.where(fits, wide, -1), tf.int32)
        item = static_value(item)
    if item is None:
        raise ValueError(
            f"{name} holds None, which a shape has for a size that varies. Use tf.shape(like)[1:-1]"
            ", and in a Keras model make the call inside a layer, as in keras.layers.Lambda(lambda "
            "x: tf_resampler.resize(x[0], tf.shape(x[1])[1:-1]))([data, like])"
        )
    if (
        isinstance(item, bool)
        or not hasattr(item, "__index__")
        or np.ndim(item)
        or np.asarray(item).dtype.kind == "f"
    ):
        raise ValueError(f"{name} must hold integers; got {item!r}")
    if not least <= int(item) <= MAX_SIZE:
        raise ValueError(f"{message} {item}")
    return int(item)


@functools.cache
def _holds_numbers(dtype: tf.DType) -> bool:
    return bool(dtype.is_floating or dtype.is_integer or dtype.is_complex or dtype.is_bool)


def as_data(data: TensorLike, name: str = "data") -> tf.Tensor:
    if type(data) is not EagerTensor:
        data = _as_tensor(data, name, None)
    dtype = data.dtype
    if not _holds_numbers(dtype):
        raise TypeError(f"{name} must hold numbers or bools, not {dtype.name}")
    return data


def as_result_dtype(dtype: Any, data: tf.Tensor) -> tf.DType | None:
    """Checks the user's `dtype` argument.

    Complex data needs a complex result, and real data a real one.
    """
    if dtype is None or dtype is data.dtype:
        return dtype
    try:
        dtype = tf.as_dtype(dtype)
    except TypeError:
        raise TypeError(f"dtype must be a TensorFlow or NumPy dtype; got {dtype!r}") from None
    if data.dtype.is_complex:
        fits, kind = dtype.is_complex, "complex"
    else:
        fits, kind = dtype in _REAL_DTYPES or dtype == data.dtype, "a float or an integer type"
    if not fits:
        raise TypeError(f"for {data.dtype.name} data, dtype must be {kind}; got {dtype.name}")
    return dtype


def check_rank(data: tf.Tensor, name: str = "data") -> None:
    if data.shape.rank not in (None, 3, 4, 5):
        raise ValueError(
            f"{name} must be [B, W, C], [B, H, W, C] or [B, D, H, W, C]; got {data.shape}"
        )


def precision_of(data: tf.Tensor, options: Options) -> tf.DType:
    """The dtype that coordinates given as Python numbers are converted to.

    It is float64 for double-precision data, and otherwise float32. Under `nearest` and `majority`
    it is always float32, since which pixel a point picks must not depend on the data's dtype.
    """
    dtype = data.dtype
    wide = (dtype is tf.float64 or dtype is tf.complex128) and not options.keeps_labels()
    return tf.float64 if wide else tf.float32


def _outgrows_float32(values: TensorLike) -> bool:
    """Whether `values` holds a Python number so large that float32 would lose its fraction."""
    items = tf.nest.flatten(values)
    return any(isinstance(x, int | float) and SHORT_AXIS < abs(x) < np.inf for x in items)


def as_coordinates(values: TensorLike, name: str, precision: tf.DType = tf.float32) -> tf.Tensor:
    """Converts coordinates to a float tensor.

    Integers become floats wide enough to lose nothing.
    """
    if type(values) is not EagerTensor:
        wide = not hasattr(values, "dtype") and (
            precision.real_dtype == tf.float64 or _outgrows_float32(values)
        )
        values = _as_tensor(values, name, tf.float64 if wide else None)
    dtype = values.dtype
    if dtype.is_integer:
        return tf.cast(values, tf.float32 if dtype.size <= 2 else tf.float64)
    if not dtype.is_floating:
        raise TypeError(f"{name} must hold real numbers, not {dtype.name}")
    return values


def as_parameters(values: TensorLike, name: str, precision: tf.DType = tf.float32) -> tf.Tensor:
    """Converts angles, boxes or matrices to a float tensor.

    The result is float64 if `precision` or any tensor in `values` is float64, and otherwise
    float32.
    """
    if type(values) is EagerTensor and values.dtype is precision is tf.float32:
        return values
    tensors = [x for x in tf.nest.flatten(values) if holds_tensors(x)]
    wide = precision.real_dtype == tf.float64 or any(x.dtype == "float64" for x in tensors)
    dtype = tf.float64 if wide else tf.float32
    return narrow(as_coordinates(values, name, dtype), dtype)


def float32_serves(values: np.ndarray, sizes: Sequence[Size | None]) -> bool:
    """Whether float32 is precise enough for a map with the parameters `values`.

    The parameters, and those axis lengths in `sizes` that are known, must not exceed `SHORT_AXIS`.
    Nor may the parameters all be tiny, unless they are zero.
    """
    # For a scalar, plain Python is far faster than NumPy's reductions.
    if values.ndim == 0 and math.isfinite(values):
        largest = abs(float(values))
    else:
        largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    longest = max((size for size in sizes if isinstance(size, int)), default=0)
    return bool(max(largest, longest) <= SHORT_AXIS and not 0 < largest < 1e-20)


def as_map(
    values: TensorLike, name: str, data: tf.Tensor | None = None, options: Options | None = None
) -> tf.Tensor:
    """Converts the parameters of a map that will be applied to `data`, such as a matrix or angles.

    Python numbers and float64 arrays stay float64. Under `nearest` and `majority` they become
    float32 where that is precise enough, so that ties round as in TensorFlow's float32 image ops.
    Without `data` and `options` they always become float32.
    """
    precision = tf.float32 if data is None or options is None else precision_of(data, options)
    if type(values) is EagerTensor and (values.dtype is precision or values.dtype is tf.float64):
        return values
    if holds_tensors(values) or (array := np.asarray(values)).dtype.kind not in "fiu":
        return as_parameters(values, name, precision)
    narrows = precision is tf.float32 and (
        data is None
        or options is None
        or (array.dtype.kind == "f" and array.itemsize <= 4)
        or (options.keeps_labels() and float32_serves(array, static_shape(data) or ()))
    )
    return constant(array.astype(np.float32 if narrows else np.float64, copy=False))


def constant_fold(build: Callable[[], Any], *inputs: TensorLike) -> Any:
    """Returns `build()`, computed at trace time if `inputs` holds no tensors.

    `inputs` must list all that `build` reads. The graph then gets the results as constants, so an
    exported model need not compute in float64, which LiteRT lacks.
    """
    if tf.executing_eagerly() or holds_tensors(inputs):
        return build()
    if not tf.compat.v1.executing_eagerly_outside_functions():
        # In TensorFlow 1's graph mode, an eager op would claim the GPUs before a Session could
        # choose among them.
        return build()
    with eager_mode():
        arrays = tf.nest.map_structure(np.asarray, build())
    return tf.nest.map_structure(tf.constant, arrays)


def check_coordinate_precision(
    result: tf.Tensor, points: TensorLike, name: str, sizes: Sequence[Size], span: int = 1
) -> tf.Tensor:
    """Returns `result`, after checking that `points` can tell apart the pixels of axes of `sizes`.

    Only float16 and bfloat16 points can fail. `span` is 2 for coordinates that run from -1 to 1.
    """
    dtype = getattr(points, "dtype", None)
    if dtype is tf.float32 or dtype not in ("float16", "bfloat16"):
        return result
    most = span * (2048 if dtype == "float16" else 256) + 1
    message = (
        f"{name} is {tf.as_dtype(dtype).name}, which cannot tell apart more than {most} pixels on "
        "an axis: compute it in float32. Under mixed precision, give dtype='float32' to the layers "
        "that make it, and autocast=False to a subclassed model or layer that takes it; got"
    )
    for size in sizes:
        if result.dtype.is_floating or result.dtype.is_complex:
            result = checked(result, size <= most, message, size)
        else:
            require(size <= most, message, size)
    return result


def as_fill(value: TensorLike, dtype: tf.DType, name: str = "fill_value") -> tf.Tensor | None:
    """Converts a fill value, a scalar or one per channel, to `dtype`. A Python zero gives None."""
    if isinstance(value, int | float) and value == 0:
        return None
    items = value if type(value) in (list, tuple) else [value]
    if {int, float}.issuperset(map(type, items)) and tf.executing_eagerly():
        return _cached_fill(tuple(value) if items is value else value, dtype, name)
    return _converted_fill(value, dtype, name)


def _converted_fill(value: TensorLike, dtype: tf.DType, name: str) -> tf.Tensor:
    whole = dtype.is_integer or dtype.is_bool
    not_nan = f"{name} cannot be NaN for data of dtype {dtype.name}"
    items = value if isinstance(value, list | tuple) else [value]
    if dtype.is_integer and all(isinstance(x, numbers.Real) for x in items):
        # Round and saturate in Python, since float64 cannot hold every 64-bit integer.
        require(all(x == x for x in items), not_nan)
        bounded = [round(min(max(x, dtype.min), dtype.max)) for x in items]
        return constant(np.array(bounded if items is value else bounded[0], dtype.as_numpy_dtype))
    fill = _as_tensor(value if holds_tensors(value) else np.asarray(value), name, tf.float64)
    if fill.dtype.is_complex and not dtype.is_complex:
        raise TypeError(f"{name} is complex, but the data is {dtype.name}")
    if fill.dtype == tf.string:
        raise TypeError(f"{name} must hold numbers; got {value!r}")
    if fill.shape.rank not in (None, 0, 1):
        raise ValueError(f"{name} must have shape [], or one value per channel; got {fill.shape}")
    if whole and fill.dtype.is_floating:
        known = static_value(fill)
        require(tf.equal(fill, fill) if known is None else known == known, not_nan)
    return narrow(fill, dtype)


# Eager calls tend to repeat a fill value, and converting it takes longer than a small op.
_cached_fill = functools.lru_cache(maxsize=64)(_converted_fill)


def check_pair(data: tf.Tensor, points: tf.Tensor, names: tuple[str, str], shared: bool) -> None:
    """Checks the static shapes of `data` and `points` against each other.

    The sampler makes these checks too, but the errors raised here use the caller's argument
    `names`. If `shared`, points of batch 1 may serve any batch of data.
    """
    ours, theirs = static_shape(data), static_shape(points)
    if ours is None or theirs is None:
        return
    cause = ""
    if not 3 <= len(ours) <= 5 or len(theirs) < 2 or theirs[-1] not in (None, len(ours) - 2):
        cause = f"{names[0]} must have a batch axis, R spatial axes and a channel axis, and "
        cause += f"{names[1]} must be [B, ..., R]"
        if theirs and theirs[-1] == len(ours) - 1:
            cause += f": is the batch axis or the channel axis of {names[0]} missing?"
    elif (
        len({ours[0], theirs[0]} - {None}) == 2 and ours[0] != 1 and not (shared and theirs[0] == 1)
    ):
        cause = f"{names[0]}'s batch must be {names[1]}'s, or 1"
    if cause:
        raise ValueError(f"{cause}; got {names[0]} {data.shape} and {names[1]} {points.shape}")
