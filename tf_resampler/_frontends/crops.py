"""Boxes cut from a batch of images."""

import tensorflow as tf

from tf_resampler._core import sparse
from tf_resampler._core.arguments import as_data, as_parameters, as_sizes, shaped
from tf_resampler._core.dtypes import promote
from tf_resampler._core.options import INTERPOLATIONS, parse, translate
from tf_resampler._core.shapes import (
    Size,
    TensorLike,
    require,
    reshape,
    same,
    size_of,
    static_value,
)
from tf_resampler._core.sparse import Matrix
from tf_resampler._dispatch import multiply, sample
from tf_resampler._frontends.symbolic import accepts_keras_tensors


def _shares(count: Size, dtype: tf.DType) -> tf.Tensor:
    """[count, 2]: the weights of a box's two ends. In this form both ends are exact."""
    steps = tf.cast(count - 1, dtype)
    along = tf.where(steps > 0, tf.cast(tf.range(count), dtype) / tf.maximum(steps, 1), 0.5)
    return tf.stack([1 - along, along], -1)


def _to_lines(width: Size, dtype: tf.DType) -> Matrix:
    """From a box to three lines of `width` points: (x, 0), (0, y1) and (0, y2)."""
    # The axes are line, point, (x, y) of the point, end of the box and (y, x) of that end.
    xs = tf.pad(
        _shares(width, dtype)[None, :, None, :, None], [[0, 0], [0, 0], [0, 1], [0, 0], [1, 0]]
    )
    ys = tf.pad(
        tf.eye(2, dtype=dtype)[:, None, None, :, None], [[0, 0], [0, 0], [1, 0], [0, 0], [0, 1]]
    )
    dense = tf.concat([xs, tf.tile(ys, [1, width, 1, 1, 1])], 0)
    return sparse.from_dense(tf.reshape(dense, [6 * width, 4]))


def _to_rows(height: Size, dtype: tf.DType) -> Matrix:
    """From those lines to the warp's rows."""
    return sparse.from_dense(tf.pad(_shares(height, dtype), [[0, 0], [1, 0]], constant_values=1))


def _warp(boxes: tf.Tensor, height: Size, width: Size) -> tf.Tensor:
    """The warp is linear in the boxes, so it takes three ops, which matters to an eager call."""
    lines = multiply(boxes, sparse.cached(_to_lines, width, boxes.dtype), -1)
    lines = reshape(lines, [size_of(boxes, 0), 3, width, 2])
    return multiply(lines, sparse.cached(_to_rows, height, boxes.dtype), -3)


@accepts_keras_tensors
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
) -> tf.Tensor:
    """Cuts boxes from images and resizes them, as `tf.image.crop_and_resize` does.

    No image is copied per box, and both gradients are deterministic on a GPU too. `gradient` and
    `smoothing` are those of `resampler`.

    Args:
        image: `[B, H, W, C]`.
        boxes: `[N, 4]`, each (y1, x1, y2, x2); 0 and 1 are the centres of the outermost pixels.
        box_indices: `[N]`: the image of each box.
        crop_size: `[height, width]`.
        method: `"bilinear"`, `"nearest"`, or another of `resampler`'s interpolations.
        extrapolation_value: The value of points outside the image.
        name: A scope for the ops.

    Returns:
        `[N, height, width, C]` in float32, or in image's dtype if that is float64 or complex.
    """
    interpolation = translate("method", method, INTERPOLATIONS)
    options = parse(interpolation, "nearest", gradient, smoothing, "box").ties_away()
    with tf.name_scope(name or "crop_and_resize"):
        image = shaped(as_data(image, "image"), "image", "B", "H", "W", "C")
        image = promote(image)
        boxes = as_parameters(boxes, "boxes", image.dtype)
        if boxes.shape.rank == 1 and boxes.shape[0] == 0:
            boxes = tf.reshape(boxes, [0, 4])
        boxes = shaped(boxes, "boxes", "N", 4)
        indices = _as_indices(box_indices, size_of(boxes, 0), size_of(image, 0))
        height, width = as_sizes(crop_size, "crop_size", [2], least=1)
        if 0 in (image.shape[1], image.shape[2]):
            options = options._replace(fill_mode="constant")
        warp = _warp(boxes, height, width)
        return sample(image, warp, options, extrapolation_value, image_index=indices)


def _as_indices(box_indices: TensorLike, boxes: Size, images: Size) -> tf.Tensor:
    indices = tf.convert_to_tensor(box_indices, dtype_hint=tf.int32)
    if not indices.dtype.is_integer:
        raise TypeError(f"box_indices must hold integers, not {indices.dtype.name}")
    indices = shaped(indices, "box_indices", "N")
    count = size_of(indices, 0)
    require(
        same(count, boxes),
        "box_indices must have one entry per box; got",
        count,
        "for",
        boxes,
    )
    known = static_value(indices)
    wide = tf.cast(indices, tf.int64) if known is None else known
    in_range = (wide >= 0) & (
        wide < (images if isinstance(images, int) else tf.cast(images, tf.int64))
    )
    require(
        in_range,
        "box_indices must be at least 0 and less than the batch size,",
        images,
        "; got",
        indices,
    )
    return indices if indices.dtype == tf.int32 else tf.cast(indices, tf.int32)
