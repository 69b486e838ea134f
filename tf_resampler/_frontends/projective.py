"""Makes and combines the rows of eight numbers that `image.transform` takes."""

import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_resampler._core.arguments import as_coordinates
from tf_resampler._core.shapes import TensorLike, checked, require, reshape, same, size_of
from tf_resampler._frontends.pictures import (
    as_rows,
)
from tf_resampler._frontends.symbolic import public
from tf_resampler._frontends.transforms import rotation_matrices


def _as_tensor_rows(values: TensorLike, name: str, item: list[int]) -> tf.Tensor:
    return tf.convert_to_tensor(as_rows(values, name, item))


@public("flat_transforms_to_matrices")
def flat_transforms_to_matrices(transforms: TensorLike, name: str | None = None) -> tf.Tensor:
    """Appends the ninth entry, 1, to transforms.

    Args:
        transforms: `[8]` or `[N, 8]`, as for `transform`.

    Returns:
        `[N, 3, 3]`: matrices that take an output pixel (x, y, 1) to the input.
    """
    with tf.name_scope(name or "flat_transforms_to_matrices"):
        rows = _as_tensor_rows(transforms, "transforms", [8])
        return reshape(tf.concat([rows, tf.ones_like(rows[:, :1])], 1), [size_of(rows, 0), 3, 3])


@public("matrices_to_flat_transforms")
def matrices_to_flat_transforms(
    transform_matrices: TensorLike, name: str | None = None
) -> tf.Tensor:
    """Divides matrices by their last entry, and drops it.

    Args:
        transform_matrices: `[3, 3]` or `[N, 3, 3]`, which take an output pixel to the input.

    Returns:
        `[N, 8]`, for `transform`, of the matrices' dtype.
    """
    with tf.name_scope(name or "matrices_to_flat_transforms"):
        matrices = as_coordinates(transform_matrices, "transform_matrices")
        message = "transform_matrices must have shape [3, 3] or [N, 3, 3]; got"
        if not any(matrices.shape.is_compatible_with(s) for s in ([3, 3], [None, 3, 3])):
            raise ValueError(f"{message} {matrices.shape}")
        square = same(size_of(matrices, -2), 3) & same(size_of(matrices, -1), 3)
        require(square, message, tf.shape(matrices))
        rows, last = tf.split(tf.reshape(matrices, [-1, 9]), [8, 1], 1)
        message = "a matrix whose last entry is zero has no flat form"
        return checked(rows / last, tf.not_equal(last, 0), message)


@public("multiply_transforms")
def _product(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """This is no matmul, which GPUs round to TF32."""
    m, n = size_of(first, 0), size_of(second, 0)
    message = "transforms must have the same number of rows, or one; got"
    require(same(m, n) | same(m, 1) | same(n, 1), message, m, "and", n)
    dtype = tf.float64 if tf.float64 in (first.dtype, second.dtype) else tf.float32
    return tf.reduce_sum(tf.cast(first, dtype)[..., None] * tf.cast(second, dtype)[:, None], 2)


@public("compose_transforms")
def compose_transforms(transforms: Sequence[TensorLike], name: str | None = None) -> tf.Tensor:
    """Makes one transform that does what several do in turn, with a single resampling.

    Args:
        transforms: A list of transforms, each `[8]` or `[N, 8]`, in the order they are applied.

    Returns:
        `[N, 8]`, for `transform`.
    """
    stacked = tf.is_tensor(transforms) and transforms.shape.rank  # type: ignore[attr-defined]
    steps = tf.unstack(transforms) if stacked else transforms
    if not np.iterable(steps) or not (steps := list(steps)):
        raise ValueError(f"transforms must list at least one transform; got {transforms}")
    with tf.name_scope(name or "compose_transforms"):
        # Each step is public, so that the list may hold Keras's symbolic tensors.
        matrices = map(flat_transforms_to_matrices, steps)
        return matrices_to_flat_transforms(functools.reduce(_product, matrices))


@public("angles_to_projective_transforms")
def angles_to_projective_transforms(
    angles: TensorLike, image_height: TensorLike, image_width: TensorLike, name: str | None = None
) -> tf.Tensor:
    """The transforms that `rotate` applies.

    Args:
        angles: In radians, counterclockwise: a scalar, or `[N]`.
        image_height: In pixels: a scalar, or one per angle.
        image_width: Likewise.

    Returns:
        `[N, 8]`, for `transform`.
    """
    with tf.name_scope(name or "angles_to_projective_transforms"):
        angles = as_rows(angles, "angles", [])
        count = size_of(tf.convert_to_tensor(angles), 0)

        def as_size(size: TensorLike, name: str) -> TensorLike:
            if type(size) is not int:
                size = _as_tensor_rows(size, name, [])
                given = size_of(size, 0)
                message = f"{name} must be one number, or one per angle; got"
                require(same(given, count) | same(given, 1), message, given, "for", count)
            return size

        sizes = as_size(image_height, "image_height"), as_size(image_width, "image_width")
        matrices, _ = rotation_matrices(angles, sizes)
        return tf.pad(reshape(tf.convert_to_tensor(matrices), [count, 6]), [[0, 0], [0, 2]])


@public("translations_to_projective_transforms")
def translations_to_projective_transforms(
    translations: TensorLike, name: str | None = None
) -> tf.Tensor:
    """The transforms that `translate` applies.

    Args:
        translations: `[dx, dy]` in pixels, or `[N, 2]`.

    Returns:
        `[N, 8]`, for `transform`.
    """
    with tf.name_scope(name or "translations_to_projective_transforms"):
        dx, dy = tf.unstack(_as_tensor_rows(translations, "translations", [2]), 2, 1)
        one, zero = tf.ones_like(dx), tf.zeros_like(dx)
        return tf.stack([one, zero, -dx, zero, one, -dy, zero, zero], 1)
