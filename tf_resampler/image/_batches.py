"""Helpers for Addons' image functions.

Those functions take images of rank 2 to 4, and either one transform for all images or one each.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core.arguments import as_data, as_fill, as_map, constant_fold
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.maps import item_shape
from tf_resampler._core.options import Options
from tf_resampler._core.shapes import (
    Size,
    TensorLike,
    same,
    shape_of,
    size_of,
    static_shape,
    static_size,
)

# The sampler options that `shear_x`, `shear_y` and `translate_xy` refuse. As in Addons, these
# functions take their fill value in an argument named `replace`.
REPLACED = ("fill_value", "indexing", "shared_warp")


def as_images(images: TensorLike, name: str) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """Returns images of a known rank from 2 to 4, and a function that restores the given rank.

    Only images of unknown rank are reshaped, to [N, H, W, C].
    """
    images = as_data(images, name)
    if 2 <= len(static_shape(images) or ()) <= 4:
        return images, lambda result: result
    message = f"{name} must be [H, W], [H, W, C] or [N, H, W, C]; got"
    if images.shape.rank is not None:
        raise ValueError(f"{message} {images.shape}")
    rank, shape = tf.rank(images), tf.shape(images)
    require((rank >= 2) & (rank <= 4), message, shape)
    start = tf.cast(rank < 4, tf.int32)
    padded = tf.concat([tf.ones([start], tf.int32), shape, [1]], 0)[:4]
    batch = tf.ensure_shape(tf.reshape(images, padded), [None] * 4)
    return batch, lambda result: tf.reshape(result, tf.shape(result)[start : start + rank])


def batch_shape(images: tf.Tensor) -> list[Size]:
    """Returns [N, H, W, C], with 1 for each axis that the images lack."""
    shape = shape_of(images)
    return shape if len(shape) == 4 else [1, *shape, 1][:4]


def sizes_of(images: tf.Tensor) -> list[Size]:
    return batch_shape(images)[1:3]


def as_items(values: TensorLike, name: str, item: list[int], *of: Any) -> tf.Tensor:
    """Checks a transform's parameters: one of shape `item`, or a batch of that shape.

    `of` is empty, or is the images and the sampler options, which decide the parameters' dtype.
    """
    values = as_map(values, name, *of)
    shape = static_shape(values)
    if shape is not None and item in (shape, shape[1:]):
        return values
    if not any(values.shape.is_compatible_with(shape) for shape in (item, [None, *item])):
        each = ", ".join(map(str, ["N", *item]))
        raise ValueError(f"{name} must have shape {item} or [{each}]; got {values.shape}")
    if item:
        require(same(size_of(values, -1), item[0]), f"{name} must have {item[0]} columns")
    return tf.reshape(values, [-1, *item])


def as_matrices(
    form: str, values: TensorLike, name: str, *of: Any, sizes: Sequence[Sequence[Size]] = ()
) -> tf.Tensor:
    """Converts parameters, such as angles, to matrices [N, 2 or 3, 3].

    `form` names the kind of parameters, such as `"rotation"` or `"translation"`. A rotation also
    needs `sizes`: the size of the images, and the size of the result.
    """

    def build() -> tf.Tensor:
        return _dispatch.matrices(form, as_items(values, name, item_shape(form, 2), *of), *sizes)

    return constant_fold(build, values, sizes)


def flattened(matrices: tf.Tensor) -> tf.Tensor:
    """Converts affine matrices to Addons' rows of eight numbers."""
    return tf.pad(reshape(matrices, [size_of(matrices, 0), 6]), [[0, 0], [0, 2]])


def _colour(replace: TensorLike, batch: tf.Tensor) -> TensorLike:
    """Converts `replace` to a fill value. A list of one value applies to every channel."""
    colour = as_fill(replace, batch.dtype, "replace")
    if colour is None or colour.shape.rank == 0:
        return 0.0 if colour is None else colour
    colour = tf.reshape(colour, [-1])
    given, channels = size_of(colour, 0), batch_shape(batch)[3]
    message = "replace must hold one value, or one per channel; got"
    require(same(given, channels) | same(given, 1), message, given, "for", channels)
    return colour[0] if static_size(colour, 0) == 1 else tf.broadcast_to(colour, [channels])


def resample(
    batch: tf.Tensor,
    matrices: tf.Tensor,
    sizes: Sequence[Size],
    options: Options,
    fill_value: TensorLike,
) -> tf.Tensor:
    """Samples images by one matrix for all, or by one matrix each.

    As in Addons, `"nearest"` rounds ties away from zero.
    """
    shape, given = shape_of(batch), size_of(matrices, 0)
    count = 1 if (single := len(shape) < 4) else shape[0]
    message = "there must be one transform, or one per image; got"
    require(same(given, count) | same(given, 1), message, given, "for", count)
    fill = as_fill(fill_value, batch.dtype)
    return _dispatch.sample_by_matrix(
        batch, matrices, sizes, options.ties_away(), fill, single=single
    )


def painted(
    form: str,
    image: TensorLike,
    values: TensorLike,
    name: str,
    replace: TensorLike,
    options: Options,
) -> tf.Tensor:
    """Applies one of AutoAugment's shears or shifts, and fills vacated pixels with `replace`."""
    batch, restore = as_images(image, "image")
    matrices = as_matrices(form, values, name, batch, options)
    return restore(resample(batch, matrices, sizes_of(batch), options, _colour(replace, batch)))
