"""Boxes cut from a batch of images."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core.arguments import (
    as_data,
    as_fill,
    as_host_or_tensor,
    as_sizes,
    resolving,
    shaped,
)
from tf_resampler._core.options import (
    INTERPOLATIONS,
    Options,
    parse,
    translate,
)
from tf_resampler._core.shapes import (
    Size,
    TensorLike,
    require,
    same,
    size_of,
    static_shape,
    static_size,
    static_value,
)
from tf_resampler._frontends.symbolic import public


def _matrices(boxes: Any) -> Any:
    """They map 0 and 1 to a box's two ends. `boxes` is a tensor or a NumPy array."""
    xp = np if isinstance(boxes, np.ndarray) else tf
    top, left, bottom, right = boxes.T if xp is np else tf.unstack(boxes, 4, 1)
    zero = xp.zeros_like(top)
    return xp.reshape(xp.stack([right - left, zero, left, zero, bottom - top, top], 1), [-1, 2, 3])


def _as_boxes(boxes: TensorLike, image: tf.Tensor, options: Options) -> Any:
    boxes = as_host_or_tensor(boxes, "boxes", image, options)
    if isinstance(boxes, np.ndarray) and boxes.shape[1:] == (4,):
        return boxes
    boxes = tf.convert_to_tensor(boxes)
    return (
        tf.reshape(boxes, [0, 4]) if static_shape(boxes) == [0] else shaped(boxes, "boxes", "N", 4)
    )


@public("crop_and_resize")
def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    crop_size: TensorLike,
    method: str = "bilinear",
    extrapolation_value: TensorLike = 0.0,
    name: str | None = None,
    *,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    antialias: bool = False,
) -> tf.Tensor:
    """Cuts boxes from images and resizes them, as `tf.image.crop_and_resize` does.

    No image is copied per box, and both gradients are deterministic on a GPU too. The keyword
    options are those of `resampler`.

    Args:
        image: `[B, H, W, C]`.
        boxes: `[N, 4]`, each (y1, x1, y2, x2); 0 and 1 are the centres of the outermost pixels.
        box_indices: `[N]`: the image of each box.
        crop_size: `[height, width]`.
        method: `"bilinear"`, `"nearest"`, or another of `resampler`'s interpolations.
        extrapolation_value: The value of points outside the image: a scalar, or one per channel.
        name: A scope for the ops.

    Returns:
        `[N, height, width, C]` in float32, or in image's dtype if that is float64, complex or
        bool.
    """
    interpolation = translate("method", method, INTERPOLATIONS)
    options = parse(
        interpolation, "nearest", gradient, smoothing, "box", antialias=antialias
    ).ties_away()
    with tf.name_scope(name or "crop_and_resize"):
        image = shaped(as_data(image, "image"), "image", "B", "H", "W", "C")
        given, boxes = boxes, _as_boxes(boxes, image, options)
        count = len(boxes) if isinstance(boxes, np.ndarray) else size_of(boxes, 0)
        indices = _as_indices(box_indices, count, size_of(image, 0))
        sizes = as_sizes(crop_size, "crop_size", [2], least=1)
        if 0 in (static_size(image, 1), static_size(image, 2)):
            options = options._replace(fill_mode="constant")
        widened = image.dtype.is_integer or image.dtype in (tf.float16, tf.bfloat16)
        fill = as_fill(
            extrapolation_value, tf.float32 if widened else image.dtype, "extrapolation_value"
        )
        crops = _dispatch.sample_by_matrix(
            image, _matrices(boxes), sizes, options, fill, indices, widened
        )
        return resolving(crops, given, "boxes", [size_of(image, 1), size_of(image, 2)])


def _as_indices(box_indices: TensorLike, boxes: Size, images: Size) -> tf.Tensor:
    if isinstance(box_indices, list | tuple) and any(map(tf.is_tensor, box_indices)):
        parts = [tf.convert_to_tensor(index) for index in box_indices]
        box_indices = [tf.cast(x, tf.int64) if x.dtype.is_integer else x for x in parts]
    indices = tf.convert_to_tensor(box_indices)
    if not indices.dtype.is_integer and static_shape(indices) != [0]:
        raise TypeError(f"box_indices must hold integers, not {indices.dtype.name}")
    indices = shaped(indices, "box_indices", "N")
    count = size_of(indices, 0)
    require(same(count, boxes), "box_indices must have one entry per box; got", count, "for", boxes)
    known = static_value(indices)
    wide = tf.cast(indices, tf.int64) if known is None else known
    limit = images if isinstance(images, int) else tf.cast(images, tf.int64)
    in_range = (wide >= 0) & (wide < limit)
    message = "box_indices must be at least 0 and less than the batch size,"
    require(in_range, message, images, "; got", indices)
    if indices.dtype == tf.int32:
        return indices
    # XLA drops the check, and a bad index must not wrap round to a good one.
    return tf.where(in_range, tf.cast(indices, tf.int32), -1)
