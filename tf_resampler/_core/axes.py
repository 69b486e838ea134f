"""Rearranges the axes of tensors whose sizes, or even ranks, may be unknown."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import tensorflow as tf

from tf_resampler._core.assertions import with_assertions
from tf_resampler._core.shapes import Size
from tf_resampler._tf_private import try_eagerly

_T = TypeVar("_T")


@functools.lru_cache(maxsize=256)
def _shape_tensor(shape: tuple[int, ...]) -> tf.Tensor:
    return tf.constant(shape, tf.int64)


def reshape(tensor: tf.Tensor, shape: Sequence[Size]) -> tf.Tensor:
    """`tf.reshape`, with a faster eager path, that keeps the known sizes in the static shape."""
    if tf.executing_eagerly():
        result = try_eagerly("Reshape", None, tensor, _shape_tensor(tuple(map(int, shape))))
        if result is not None:
            return result
    result = tf.reshape(tensor, shape)
    result.set_shape([size if isinstance(size, int) and size >= 0 else None for size in shape])
    return result


def move_channels(tensor: tf.Tensor, to_last: bool) -> tf.Tensor:
    """Moves the channels from axis 1 to the last axis if `to_last`, and otherwise back."""
    rank = tensor.shape.rank
    if rank is None:
        rank = tf.rank(tensor)
        rest = [tf.range(2, rank), [1]] if to_last else [[rank - 1], tf.range(1, rank - 1)]
        return tf.transpose(tensor, tf.concat([[0], *rest], 0))
    return tf.transpose(
        tensor, [0, *range(2, rank), 1] if to_last else [0, rank - 1, *range(1, rank - 1)]
    )


def branch_on_rank(rank: Size, build: Callable[[int], _T]) -> _T:
    """Returns `build(rank)`. If `rank` is a tensor, builds ranks 1 to 3 and selects at run time."""
    if isinstance(rank, int):
        return build(rank)
    branches = [lambda n=n: with_assertions(lambda: build(n)) for n in (1, 2, 3)]
    result: _T = tf.switch_case(rank - 1, branches)
    return result
