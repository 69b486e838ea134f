"""Sizes and conditions that may be known only at run time."""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from tf_resampler._tf_private import (
    EagerTensor,
    eager_constant,
    eager_reshape,
    eager_shape,
    host_array,
    must_record_gradient,
)

_T = TypeVar("_T")

TensorLike: TypeAlias = Any
Size: TypeAlias = int | tf.Tensor

MAX_SIZE = 2**30
SHORT_AXIS = 4096  # up to which float32 places points to a few thousandths of a pixel
_MOST_VIEWED = 2**20  # bytes

_assertions = contextvars.ContextVar[list[tf.Operation] | None]("assertions", default=None)


def static_value(value: TensorLike) -> Any:
    """`tf.get_static_value`, without the slow type checks where the answer is plain."""
    if isinstance(value, EagerTensor):
        return value.numpy()
    return value if isinstance(value, np.ndarray | np.generic) else tf.get_static_value(value)


def require(condition: bool | tf.Tensor, message: str, *evidence: TensorLike) -> None:
    """Raises now if the condition is known to be false, and otherwise when the graph runs."""
    if condition is True:
        return
    known = static_value(condition)
    if known is None:
        assertion = tf.debugging.Assert(tf.reduce_all(condition), [message, *evidence], summarize=8)
        if (pending := _assertions.get()) is not None:
            pending.append(assertion)
    elif not np.all(known):
        shown = [x if (value := tf.get_static_value(x)) is None else value for x in evidence]
        raise ValueError(" ".join(map(str, [message, *shown])))


def checked(
    values: tf.Tensor, condition: bool | tf.Tensor, message: str, *evidence: TensorLike
) -> tf.Tensor:
    """`require`s a condition on values. XLA and exports drop that, so they get NaN in `values`."""
    require(condition, message, *evidence)
    if isinstance(condition, bool) or static_value(condition) is not None:
        return values
    return values + tf.cast(nan_unless(condition), values.dtype)


def nan_unless(condition: tf.Tensor) -> tf.Tensor:
    """Otherwise zero. A constant NaN would alarm `enable_check_numerics`."""
    return tf.sqrt(tf.cast(condition, tf.float32) - 1)


def with_assertions(build: Callable[[], _T]) -> _T:
    """Makes the result wait for what `build` requires, since a Session runs nothing else."""
    pending: list[tf.Operation] = []
    token = _assertions.set(pending)
    try:
        result = build()
    finally:
        _assertions.reset(token)
    own = [op for op in pending if op is not None and op.graph is tf.compat.v1.get_default_graph()]
    if own:
        with tf.control_dependencies(own):
            result = tf.nest.map_structure(tf.identity, result)
    return result


def static_shape(tensor: tf.Tensor) -> list[int | None] | None:
    """Plain ints, which indexing a shape does not give under TensorFlow 1's behaviour."""
    if type(tensor) is EagerTensor:
        return list(eager_shape(tensor))
    shape = tensor.shape
    return None if shape.rank is None else shape.as_list()


def static_size(tensor: tf.Tensor, axis: int) -> int | None:
    shape = static_shape(tensor)
    return shape[axis] if shape else None


def size_of(tensor: tf.Tensor, axis: int) -> Size:
    """An int where it is known."""
    static = static_size(tensor, axis)
    return tf.shape(tensor)[axis] if static is None else static


def shape_of(tensor: tf.Tensor) -> list[Size]:
    """For a tensor of known rank."""
    sizes = enumerate(static_shape(tensor) or ())
    return [tf.shape(tensor)[axis] if size is None else size for axis, size in sizes]


def same(a: Size, b: Size) -> bool | tf.Tensor:
    return a == b if isinstance(a, int) and isinstance(b, int) else tf.equal(a, b)


def static_sizes(sizes: Sequence[Size]) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in sizes]


@functools.lru_cache(maxsize=256)
def _shape_tensor(shape: tuple[int, ...]) -> tf.Tensor:
    return eager_constant(np.array(shape, np.int64))


def reshape(tensor: tf.Tensor, shape: Sequence[Size]) -> tf.Tensor:
    if tf.executing_eagerly():
        return eager_reshape(tensor, _shape_tensor(tuple(map(int, shape))))
    result = tf.reshape(tensor, shape)
    result.set_shape([size if isinstance(size, int) and size >= 0 else None for size in shape])
    return result


def view(tensor: tf.Tensor, shape: Sequence[Size]) -> tf.Tensor:
    """A `reshape` that cannot fail. Where nothing records it, a small tensor is spared the op."""
    if type(tensor) is EagerTensor and tf.executing_eagerly() and not must_record_gradient():
        # TensorFlow frees NumPy's memory late, which would matter for a large tensor.
        array = host_array(tensor)
        if array is not None and array.nbytes <= _MOST_VIEWED:
            return eager_constant(array.reshape(shape))
    return reshape(tensor, shape)


def move_channels(tensor: tf.Tensor, to_last: bool) -> tf.Tensor:
    """From axis 1 to the last, or back."""
    rank = tensor.shape.rank
    if rank is None:
        rank = tf.rank(tensor)
        rest = [tf.range(2, rank), [1]] if to_last else [[rank - 1], tf.range(1, rank - 1)]
        return tf.transpose(tensor, tf.concat([[0], *rest], 0))
    return tf.transpose(
        tensor, [0, *range(2, rank), 1] if to_last else [0, rank - 1, *range(1, rank - 1)]
    )


def branch_on_rank(rank: Size, build: Callable[[int], _T]) -> _T:
    """Calls `build` with the number of spatial axes or, if that is a tensor, branches on it."""
    if isinstance(rank, int):
        return build(rank)
    branches = [lambda n=n: with_assertions(lambda: build(n)) for n in (1, 2, 3)]
    result: _T = tf.switch_case(rank - 1, branches)
    return result
