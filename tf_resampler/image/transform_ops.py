"""Projective transforms, rotations and shears, under Addons' module path."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler._core import maps as standard_maps
from tf_resampler._core.arguments import as_coordinates, as_sizes
from tf_resampler._core.assertions import checked, require
from tf_resampler._core.options import CommonOptions, SamplerOptions, flag, parse
from tf_resampler._core.shapes import Size, TensorLike, is_tensor, same, size_of, static_value
from tf_resampler._frontends.public import public
from tf_resampler.image._batches import (
    REPLACED,
    as_images,
    as_items,
    as_matrices,
    flattened,
    painted,
    resample,
    sizes_of,
)

__all__ = [
    "angles_to_projective_transforms",
    "compose_transforms",
    "flat_transforms_to_matrices",
    "matrices_to_flat_transforms",
    "rotate",
    "shear_x",
    "shear_y",
    "transform",
]


@public("transform", scoped=True)
def transform(
    images: TensorLike,
    transforms: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str | Sequence[str] = "constant",
    output_shape: TensorLike = None,
    name: str | None = None,
    fill_value: TensorLike = 0.0,
    **options: Unpack[CommonOptions],
) -> tf.Tensor:
    """Applies projective transforms to images.

    `interpolation`, `fill_mode` and `fill_value` are those of `resampler`, but `"nearest"`
    rounds ties away from zero, as in Addons.

    >>> image = np.uint8([[1, 2, 3], [4, 5, 6]])
    >>> tf_resampler.image.transform(image, [1, 0, 1, 0, 1, 0, 0, 0]).numpy().tolist()
    [[2, 3, 0], [5, 6, 0]]

    Args:
        images: `[N, H, W, C]`, `[H, W, C]` or `[H, W]`.
        transforms: `[8]` or `[N, 8]`. Given `[a0, a1, a2, b0, b1, b2, c0, c1]`, output pixel (x, y)
            samples `((a0 x + a1 y + a2) / k, (b0 x + b1 y + b2) / k)`, with `k = c0 x + c1 y + 1`.
            A pixel where k is zero gets `fill_value`.
        output_shape: `[height, width]`; by default the input's.

    Returns:
        Images of the input's rank and dtype.
    """
    parsed = parse(options, interpolation=interpolation, fill_mode=fill_mode)
    batch, restore = as_images(images, "images")
    matrices = as_matrices("flat", transforms, "transforms", batch, parsed)
    sizes = sizes_of(batch) if output_shape is None else as_sizes(output_shape, "output_shape", [2])
    return restore(resample(batch, matrices, sizes, parsed._replace(sees_behind=True), fill_value))


def _canvas(row: Any, sizes: Sequence[Size], angles: TensorLike, rounds: bool) -> Size:
    """Returns how many pixels the rotated images span along one axis.

    `row` is that axis's row of each rotation matrix. With `rounds`, the extent is rounded to the
    nearest integer instead of up.
    """
    message, known = "angles must be finite under expand=True; got", isinstance(row, np.ndarray)
    height, width = sizes if known else (tf.cast(size, row.dtype) for size in sizes)
    # Shrink the extent slightly, so that a rounding error cannot make `ceil` add a pixel.
    extent = (abs(row[:, 0]) * width + abs(row[:, 1]) * height) * (1 - 2.0**-21)
    extent = extent - 0.5 if rounds else extent
    finite = abs(extent) < np.inf
    require(finite, message, angles)
    if known:
        return math.ceil(extent.max(initial=0))
    # Ops that use the size may run before the assertion fails, so ignore non-finite extents.
    return tf.cast(
        tf.maximum(tf.math.ceil(tf.reduce_max(tf.where(finite, extent, 0))), 0), tf.int32
    )


@public("rotate", scoped=True)
def rotate(
    images: TensorLike,
    angles: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str | Sequence[str] = "constant",
    name: str | None = None,
    fill_value: TensorLike = 0.0,
    *,
    expand: bool | Literal["round"] = False,
    **options: Unpack[CommonOptions],
) -> tf.Tensor:
    """Rotates images counterclockwise about their centres. The options are those of `transform`.

    >>> image = np.uint8([[1, 2, 3], [4, 5, 6]])
    >>> tf_resampler.image.rotate(image, np.pi / 2, expand=True).numpy().tolist()
    [[3, 6], [2, 5], [1, 4]]

    Args:
        images: `[N, H, W, C]`, `[H, W, C]` or `[H, W]`.
        angles: In radians: a scalar, or `[N]`. An angle within float32 rounding of a multiple of
            90° is treated as exactly that multiple.
        expand: Whether the result takes the smallest size that holds every rotated image. `"round"`
            rounds to the nearest size instead, as SciPy's `reshape` option does.

    Returns:
        Images of the input's rank and dtype.
    """
    parsed = parse(options, interpolation=interpolation, fill_mode=fill_mode)
    batch, restore = as_images(images, "images")
    old = new = sizes_of(batch)
    matrices = as_matrices("rotation", angles, "angles", batch, parsed, sizes=(old, old))
    rounds = isinstance(expand, str) and expand == "round"
    if rounds or flag("expand", expand):
        known = static_value(matrices)
        new = [
            _canvas((matrices if known is None else known)[:, k], old, angles, rounds)
            for k in (1, 0)
        ]
        matrices = as_matrices("rotation", angles, "angles", batch, parsed, sizes=(old, new))
    return restore(resample(batch, matrices, new, parsed, fill_value))


@public("shear_x", scoped=True, without=REPLACED, interpolation="nearest")
def shear_x(
    image: TensorLike,
    level: TensorLike,
    replace: TensorLike,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Slides the rows: pixel (x, y) samples `(x + level y, y)`. The options are `transform`'s.

    >>> image = np.uint8([[1, 2, 3], [4, 5, 6]])
    >>> tf_resampler.image.shear_x(image, 1.0, replace=9).numpy().tolist()
    [[1, 2, 3], [5, 6, 9]]

    Args:
        image: `[H, W, C]`, `[H, W]` or `[N, H, W, C]`.
        level: A scalar, or `[N]`.
        replace: The fill value outside the image: one value, or one per channel.

    Returns:
        An image of the input's shape and dtype.
    """
    return painted("shear_x", image, level, "level", replace, parse(options))


@public("shear_y", scoped=True, without=REPLACED, interpolation="nearest")
def shear_y(
    image: TensorLike,
    level: TensorLike,
    replace: TensorLike,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Slides the columns: pixel (x, y) samples `(x, y + level x)`.

    The arguments and the result are as for `shear_x`.

    >>> image = np.uint8([[1, 2], [3, 4]])
    >>> tf_resampler.image.shear_y(image, 1.0, replace=9).numpy().tolist()
    [[1, 4], [3, 9]]
    """
    return painted("shear_y", image, level, "level", replace, parse(options))


@public("flat_transforms_to_matrices", scoped=True)
def flat_transforms_to_matrices(transforms: TensorLike, name: str | None = None) -> tf.Tensor:
    """Converts rows of eight numbers to 3 × 3 matrices, by appending a ninth entry of 1.

    Args:
        transforms: `[8]` or `[N, 8]`, as for `transform`.

    Returns:
        `[N, 3, 3]`: matrices that take an output pixel (x, y, 1) to the input.
    """
    return as_matrices("flat", transforms, "transforms")


@public("matrices_to_flat_transforms", scoped=True)
def matrices_to_flat_transforms(
    transform_matrices: TensorLike, name: str | None = None
) -> tf.Tensor:
    """Converts 3 × 3 matrices to rows of eight, by dividing by the last entry and dropping it.

    Args:
        transform_matrices: `[3, 3]` or `[N, 3, 3]`, which take an output pixel to the input.

    Returns:
        `[N, 8]`, for `transform`, of the matrices' dtype.
    """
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
    """Multiplies batches of matrices without `tf.matmul`, which a GPU would round to TF32."""
    m, n = size_of(first, 0), size_of(second, 0)
    message = "transforms must have the same number of rows, or one; got"
    require(same(m, n) | same(m, 1) | same(n, 1), message, m, "and", n)
    dtype = tf.float64 if tf.float64 in (first.dtype, second.dtype) else tf.float32
    return tf.reduce_sum(tf.cast(first, dtype)[..., None] * tf.cast(second, dtype)[:, None], 2)


@public("compose_transforms", scoped=True)
def compose_transforms(transforms: Sequence[TensorLike], name: str | None = None) -> tf.Tensor:
    """Combines several transforms into one, so that the image is resampled only once.

    >>> steps = [[1, 0, 2, 0, 1, 0, 0, 0], [1, 0, 3, 0, 1, 0, 0, 0]]
    >>> tf_resampler.image.compose_transforms(steps).numpy().tolist()
    [[1.0, 0.0, 5.0, 0.0, 1.0, 0.0, 0.0, 0.0]]

    Args:
        transforms: A list of transforms, each `[8]` or `[N, 8]`, in the order they are applied.

    Returns:
        `[N, 8]`, for `transform`.
    """
    stacked = is_tensor(transforms) and transforms.shape.rank  # type: ignore[attr-defined]
    steps = tf.unstack(transforms) if stacked else transforms
    if not np.iterable(steps) or not (steps := list(steps)):
        raise ValueError(f"transforms must list at least one transform; got {transforms}")
    # Call only public functions here, so that the list may hold symbolic Keras tensors.
    matrices = map(flat_transforms_to_matrices, steps)
    return matrices_to_flat_transforms(functools.reduce(_product, matrices))


@public("angles_to_projective_transforms", scoped=True)
def angles_to_projective_transforms(
    angles: TensorLike, image_height: TensorLike, image_width: TensorLike, name: str | None = None
) -> tf.Tensor:
    """Returns the transforms that `rotate` applies for these angles.

    Args:
        angles: In radians, counterclockwise: a scalar, or `[N]`.
        image_height: In pixels: a scalar, or one per angle.
        image_width: In pixels: a scalar, or one per angle.

    Returns:
        `[N, 8]`, for `transform`.
    """
    if type(image_height) is type(image_width) is int and min(image_height, image_width) >= 0:
        return flattened(
            as_matrices("rotation", angles, "angles", sizes=[(image_height, image_width)] * 2)
        )
    angles, sizes = as_items(angles, "angles", []), []
    for key, size in (("image_height", image_height), ("image_width", image_width)):
        sizes.append(as_items(size, key, []))
        given, count = tf.size(sizes[-1]), tf.size(angles)
        message = f"{key} must be one number, or one per angle; got"
        require(same(given, count) | same(given, 1), message, given, "for", count)
    # The native op takes a single pair of integer sizes, so use standard ops for any other sizes.
    return flattened(standard_maps.matrices("rotation", angles, sizes, sizes))
