"""`crop_and_resize`, and the check of box indices that `roi_align` shares."""

from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler import _dispatch
from tf_resampler._core.arguments import (
    as_data,
    as_fill,
    as_map,
    as_result_dtype,
    as_sizes,
    check_coordinate_precision,
    check_rank,
    constant_fold,
    holds_tensors,
    shaped,
)
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.dtypes import promoted
from tf_resampler._core.options import INTERPOLATIONS, CommonOptions, Options, parse, translate
from tf_resampler._core.shapes import (
    Size,
    TensorLike,
    is_tensor,
    length_of,
    same,
    shape_of,
    size_of,
    static_shape,
    static_sizes,
    static_value,
)
from tf_resampler._frontends.public import public
from tf_resampler._tf_private import constant


def _matrices(boxes: TensorLike, image: tf.Tensor, options: Options) -> tf.Tensor:
    """Checks the boxes, and converts each to the matrix that maps its crop into the image."""
    boxes, rank = as_map(boxes, "boxes", image, options), image.shape.rank - 2
    boxes = reshape(boxes, [0, 2 * rank]) if static_shape(boxes) == [0] else boxes
    unit = [1] * rank
    return _dispatch.matrices("box", shaped(boxes, "boxes", "N", 2 * rank), unit, unit)


@public("crop_and_resize", scoped=True)
def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    crop_size: TensorLike,
    method: str = "bilinear",
    extrapolation_value: TensorLike = 0.0,
    name: str | None = None,
    *,
    dtype: Any = None,
    **options: Unpack[CommonOptions],
) -> tf.Tensor:
    """Cuts boxes out and resizes them: `tf.image.crop_and_resize` for 1-D to 3-D data.

    No image is copied per box. The gradients to the image and to the boxes are deterministic, on a
    GPU too.

    >>> image = np.float32([[1, 2, 3], [4, 5, 6]])[None, ..., None]
    >>> crops = tf_resampler.crop_and_resize(image, [[0, 0.5, 1, 1]], [0], (2, 3))
    >>> crops[0, ..., 0].numpy().tolist()
    [[2.0, 2.5, 3.0], [5.0, 5.5, 6.0]]

    Args:
        image: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`. The batch axis may be left out; the
            image then has index 0.
        boxes: `[N, 2 R]`: one corner and then the other, ordered as the axes are, as in
            (y1, x1, y2, x2). 0 and 1 are the centres of the outermost pixels.
        box_indices: `[N]`: the index of each box's image in the batch.
        crop_size: The crops' spatial shape.
        method: `"bilinear"`, `"nearest"`, or another of `resampler`'s interpolations.
        extrapolation_value: The value of points beyond the outermost pixel centres, or beyond
            `cutoff` if a cutoff is given: a scalar, or one value per channel.
        name: A scope for the ops.
        dtype: The result's dtype, as for `resize`.

    Returns:
        `[N, *crop_size, C]`. Without `dtype` the crops are float32, but float64, complex and bool
        images keep their dtype.
    """
    interpolation = translate("method", method, INTERPOLATIONS)
    parsed = parse(options, "box", interpolation=interpolation, fill_mode="nearest").ties_away()
    image = as_data(image, "image")
    if (shape := static_shape(image)) is None:
        unknown = is_tensor(crop_size) and not crop_size.shape.is_fully_defined()
        ranks = [2] if unknown else [1, 2, 3]
    else:
        is_single = len(shape) in (2, 3, 4) and length_of(crop_size) == len(shape) - 1
        image = image[None] if is_single else image
        ranks = [min(max(len(shape) + is_single - 2, 1), 3)]
        check_rank(image, "image")
    sizes = as_sizes(crop_size, "crop_size", ranks, least=1)
    if shape is None:
        image = shaped(image, "image", "B", *"DHW"[-len(sizes) :], "C")
    matrices = constant_fold(lambda: _matrices(boxes, image, parsed), boxes)
    images, *spatial, _ = shape_of(image)
    indices = as_indices(box_indices, size_of(matrices, 0), images)
    if 0 in static_sizes(spatial):
        parsed = parsed._replace(fill_mode="constant")
    dtype = as_result_dtype(dtype, image)
    if image.dtype is not tf.bool:
        dtype = dtype or promoted(image.dtype)
    elif dtype not in (None, tf.bool) and parsed.keeps_labels():
        image = tf.cast(image, tf.uint8)
    fill = as_fill(extrapolation_value, dtype or image.dtype, "extrapolation_value")
    crops = _dispatch.sample_by_matrix(image, matrices, sizes, parsed, fill, indices, dtype)
    return check_coordinate_precision(crops, boxes, "boxes", spatial)


def as_indices(
    box_indices: TensorLike,
    boxes: Size,
    images: Size,
    name: str = "box_indices",
    bound: str = "the batch size",
) -> tf.Tensor:
    """Returns int32 indices, after checking that each box has one index, from 0 to `images - 1`.

    `boxes` and `images` are counts. Error messages call the indices `name` and the limit `bound`.
    """
    if isinstance(box_indices, list | tuple) and not holds_tensors(box_indices):
        box_indices = np.asarray(box_indices)
    elif isinstance(box_indices, list | tuple):
        parts = [tf.convert_to_tensor(index) for index in box_indices]
        box_indices = tf.stack([tf.cast(x, tf.int64) if x.dtype.is_integer else x for x in parts])
    indices = as_data(box_indices, name)
    if not indices.dtype.is_integer and static_shape(indices) != [0]:
        raise TypeError(f"{name} must hold integers, not {indices.dtype.name}")
    indices = shaped(indices, name, "N")
    count = size_of(indices, 0)
    require(same(count, boxes), f"{name} must have one entry per box; got", count, "for", boxes)
    known = static_value(indices)
    # Python's `min` and `max` start far sooner than NumPy's reductions.
    listed = known.tolist() if known is not None and type(images) is int else None
    if listed and min(listed) >= 0 and max(listed) < images:
        return indices if indices.dtype is tf.int32 else constant(known.astype(np.int32))
    wide = tf.cast(indices, tf.int64) if known is None else known
    limit = images if isinstance(images, int) else tf.cast(images, tf.int64)
    in_range = (wide >= 0) & (wide < limit)
    message = f"{name} must be at least 0 and less than {bound},"
    require(in_range, message, images, "; got", indices)
    if indices.dtype == tf.int32:
        return indices
    # XLA drops the range assertion, so keep a bad int64 index from wrapping round to a valid int32.
    return tf.where(in_range, tf.cast(indices, tf.int32), -1)
