"""What Addons' image functions share: images of rank 2 to 4, and one matrix for all or for each.

The matrices are made by NumPy or by TensorFlow, whichever holds the parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core.arguments import as_data, as_fill, as_host_or_tensor
from tf_resampler._core.options import Options
from tf_resampler._core.shapes import Size, TensorLike, require, same, shape_of, size_of, view


def as_batch(images: TensorLike, name: str) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """[N, H, W, C], and a function that gives a result the original rank."""
    images = as_data(images, name)
    message = f"{name} must be [H, W], [H, W, C] or [N, H, W, C]; got"
    rank = images.shape.rank
    if rank == 4:
        return images, lambda result: result
    if rank in (2, 3):
        batch = view(images, [1, *shape_of(images), 1][:4])
        return batch, lambda result: view(result, shape_of(result)[1 : 1 + rank])
    if rank is not None:
        raise ValueError(f"{message} {images.shape}")
    rank, shape = tf.rank(images), tf.shape(images)
    require((rank >= 2) & (rank <= 4), message, shape)
    start = tf.cast(rank < 4, tf.int32)
    padded = tf.concat([tf.ones([start], tf.int32), shape, [1]], 0)[:4]
    batch = tf.ensure_shape(tf.reshape(images, padded), [None] * 4)
    return batch, lambda result: tf.reshape(result, tf.shape(result)[start : start + rank])


def sizes_of(batch: tf.Tensor) -> list[Size]:
    return shape_of(batch)[1:-1]


def library_of(values: Any) -> Any:
    return np if isinstance(values, np.ndarray) else tf


def as_rows(values: TensorLike, name: str, item: list[int], *of: Any) -> Any:
    """One item, or one per image, as [N, *item]. `of` may give the images and the options."""
    values = as_host_or_tensor(values, name, *of)
    if isinstance(values, np.ndarray) and item in (list(values.shape), list(values.shape[1:])):
        return values.reshape(-1, *item)
    values = tf.convert_to_tensor(values)
    if not any(values.shape.is_compatible_with(shape) for shape in (item, [None, *item])):
        each = ", ".join(map(str, ["N", *item]))
        raise ValueError(f"{name} must have shape {item} or [{each}]; got {values.shape}")
    if item:
        require(same(size_of(values, -1), item[0]), f"{name} must have {item[0]} columns")
    return values if values.shape.rank == len(item) + 1 else tf.reshape(values, [-1, *item])


def as_matrices(*entries: Any) -> Any:
    """[N, 2 or 3, 3], from six or nine entries of shape [N]."""
    xp = library_of(entries[0])
    stacked = np.array(entries).T if xp is np else tf.stack(entries, 1)
    return xp.reshape(stacked, [-1, len(entries) // 3, 3])


def resample(
    batch: tf.Tensor, matrix: Any, sizes: Sequence[Size], options: Options, fill_value: TensorLike
) -> tf.Tensor:
    count, given = (
        size_of(batch, 0),
        len(matrix) if isinstance(matrix, np.ndarray) else size_of(matrix, 0),
    )
    message = "there must be one transform, or one per image; got"
    require(same(given, count) | same(given, 1), message, given, "for", count)
    fill = as_fill(fill_value, batch.dtype)
    return _dispatch.sample_by_matrix(batch, matrix, sizes, options.ties_away(), fill)
