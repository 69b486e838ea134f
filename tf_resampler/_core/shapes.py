"""Sizes and conditions that may be known only at run time."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from tf_resampler._tf_private import EagerTensor, eager_reshape

_T = TypeVar("_T")

TensorLike: TypeAlias = Any
Size: TypeAlias = int | tf.Tensor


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


def static_sizes(sizes: Sequence[Size]) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in sizes]


def reshape(tensor: tf.Tensor, shape: Sequence[Size]) -> tf.Tensor:
    if tf.executing_eagerly():
        return eager_reshape(tensor, np.array(shape))
    result = tf.reshape(tensor, shape)
    result.set_shape(static_sizes(shape))
    return result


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
