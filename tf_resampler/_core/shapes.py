"""Sizes that may be known only at run time."""

from collections.abc import Sequence, Sized
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tf_resampler import _tf_private
from tf_resampler._tf_private import EagerTensor

TensorLike: TypeAlias = Any
Size: TypeAlias = int | tf.Tensor

MAX_SIZE = 2**30
SHORT_AXIS = 4096  # Up to this length, float32 places points to a few thousandths of a pixel.
LONG_AXIS = 2**14  # Beyond this coordinate, one rounding to float32 can exceed 0.001 pixels.
_NEVER_TENSORS = frozenset({bool, int, float, str, list, tuple, dict, type(None), np.ndarray})


def is_tensor(value: Any) -> bool:
    """Like `tf.is_tensor`, but faster at rejecting a number or a list.

    `tf.is_tensor` takes as long as a small op to reject one.
    """
    return type(value) not in _NEVER_TENSORS and bool(tf.is_tensor(value))


def static_value(value: TensorLike) -> Any:
    """`tf.get_static_value`, without its slow type checks for eager tensors and NumPy values."""
    if type(value) is EagerTensor:
        return value.numpy()
    return value if isinstance(value, np.ndarray | np.generic) else tf.get_static_value(value)


def static_shape(tensor: tf.Tensor) -> list[int | None] | None:
    """The static shape as a list of ints and Nones, or None if the rank is unknown.

    Indexing a `TensorShape` would give `Dimension` objects under TensorFlow 1's behaviour.
    """
    if type(tensor) is EagerTensor:
        return list(_tf_private.eager_shape(tensor))
    shape = tensor.shape
    return None if shape.rank is None else shape.as_list()


def static_size(tensor: tf.Tensor, axis: int) -> int | None:
    shape = _tf_private.eager_shape(tensor) if type(tensor) is EagerTensor else static_shape(tensor)
    return shape[axis] if shape else None


def size_of(tensor: tf.Tensor, axis: int) -> Size:
    """The size of one axis: an int if it is static, and otherwise a scalar tensor."""
    static = static_size(tensor, axis)
    return tf.shape(tensor)[axis] if static is None else static


def shape_of(tensor: tf.Tensor) -> list[Size]:
    """The size of every axis, each an int or a scalar tensor. The rank must be known."""
    if type(tensor) is EagerTensor:
        return list(_tf_private.eager_shape(tensor))
    sizes = enumerate(static_shape(tensor) or ())
    return [tf.shape(tensor)[axis] if size is None else size for axis, size in sizes]


def length_of(sizes: TensorLike) -> int | None:
    """The number of entries in a spatial shape, if that number is known."""
    if hasattr(sizes, "shape"):
        shape = tf.TensorShape(sizes.shape)
        return shape.as_list()[0] if shape.rank == 1 else None
    return len(sizes) if isinstance(sizes, Sized) else None


def same(a: Size, b: Size) -> bool | tf.Tensor:
    return a == b if isinstance(a, int) and isinstance(b, int) else tf.equal(a, b)


def known_to_exceed(sizes: Sequence[Size], limit: int) -> bool:
    return any(isinstance(size, int) and size > limit for size in sizes)


def static_sizes(sizes: Sequence[Size]) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in sizes]
