"""Checks a record, and passes each of its entries to the function that moves it.

A record is a dict of pictures and annotations, under Keras's keys.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core.arguments import as_data, as_parameters, holds_tensors, unmasked
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.shapes import Size, TensorLike, same, size_of, static_shape
from tf_resampler._transforms import ragged
from tf_resampler._transforms.boxes import LABEL_KEYS, moved_boxes
from tf_resampler._transforms.keypoints import FlipPairs, moved_keypoints
from tf_resampler._transforms.maps import Maps, Sizes
from tf_resampler._transforms.pictures import Resampler, moved_pictures, spatial_shape

IMAGES, MASKS, KEYPOINTS, BOXES = "images", "segmentation_masks", "keypoints", "bounding_boxes"
# Likely misnamings of each key. They are refused, since an entry under such a key would pass
# through unmoved, and no longer match its picture.
_NEAR_MISSES = {
    IMAGES: "image img imgs",
    MASKS: "mask masks seg segmentation segmentations segmentation_mask seg_mask seg_masks",
    KEYPOINTS: "keypoint key_points kpts points landmarks",
    BOXES: "box boxes bbox bboxes bounding_box",
}
_MEANT = {miss: key for key, misses in _NEAR_MISSES.items() for miss in (key, *misses.split())}
_MEANT_IN_BOXES = {"label": "labels", "class": "classes", "bbox": "boxes", "bboxes": "boxes"}

Record = dict[str, Any]


class Rules(NamedTuple):
    """The checked keyword arguments of `Transform.apply`."""

    options: Mapping[str, Any]  # the sampler's options
    bounding_box_format: str | None
    mask_fill_value: TensorLike
    flip_pairs: FlipPairs
    channels_first: bool
    image_dtype: Callable[[tf.DType], tf.DType] = lambda dtype: dtype


def _check_keys(record: Mapping[str, Any], meant: Mapping[str, str]) -> None:
    for key in record:
        if (right := meant.get(str(key).lower(), key)) != key:
            raise ValueError(
                f"the entry {key!r} would not be moved: name it {right!r}, or if it should pass "
                "through, give it a less similar name"
            )


def _as_array(value: Any, name: str) -> Any:
    """Converts lists and NumPy arrays to tensors. Dense and ragged tensors are left as they are."""
    if isinstance(value, np.ndarray | np.generic | list | tuple):
        value = unmasked(value, name)
        return as_parameters(value, name) if holds_tensors(value) else tf.convert_to_tensor(value)
    return value


def _as_pictures(value: Any, name: str) -> Any:
    """Converts one array of pictures, or each array in a list or a dict of them, to a tensor."""
    if isinstance(value, Mapping):
        return {key: _as_pictures(item, name) for key, item in value.items()}
    if isinstance(value, list | tuple) and all(len(getattr(x, "shape", ())) > 1 for x in value):
        return tf.nest.map_structure(lambda item: _as_array(item, name), value)
    return _as_array(value, name)


def entries_to_move(inputs: Any) -> Record:
    """Returns the entries of `inputs` that a transform moves, as tensors. Boxes come as a dict."""
    if isinstance(inputs, list | tuple) and any(hasattr(x, "shape") for x in inputs):
        raise TypeError(
            "a list or a tuple does not say what its entries are: give a dict, as in "
            "{'images': image, 'segmentation_masks': mask} or {'images': [left, right]}"
        )
    if not isinstance(inputs, Mapping):
        return {IMAGES: _as_array(inputs, IMAGES)}
    _check_keys(inputs, _MEANT)
    record = {key: inputs[key] for key in _NEAR_MISSES if inputs.get(key) is not None}
    for key, value in record.items():
        if key != BOXES:
            record[key] = (_as_array if key == KEYPOINTS else _as_pictures)(value, key)
            continue
        value = value if isinstance(value, Mapping) else {"boxes": value}
        _check_keys(value, _MEANT_IN_BOXES)
        if "boxes" not in value:
            raise ValueError(f"bounding_boxes must have the key 'boxes'; got {list(value)}")
        keys = (k for k in ("boxes", *LABEL_KEYS) if value.get(k) is not None)
        record[key] = {k: _as_array(value[k], k) for k in keys}
    if not record:
        raise ValueError(f"nothing has one of the keys {list(_NEAR_MISSES)}; got {list(inputs)}")
    return record


def with_entries(inputs: Any, moved: Record) -> Any:
    """Undoes `entries_to_move`: returns `inputs`, with the `moved` entries in their places."""
    if not isinstance(inputs, Mapping):
        return moved[IMAGES]
    result = {**inputs, **moved}
    if BOXES in moved:
        given = inputs[BOXES]
        result[BOXES] = (
            {**given, **moved[BOXES]} if isinstance(given, Mapping) else moved[BOXES]["boxes"]
        )
    return result


def _rank_of(tensor: Any, name: str) -> int:
    if tensor.shape.rank is None:
        raise ValueError(
            f"the rank of {name} must be known when the call is traced: use tf.ensure_shape, or "
            "decode with tf.io.decode_image(..., expand_animations=False)"
        )
    return int(tensor.shape.rank)


def is_one_example(record: Record, rank: int) -> bool | None:
    """Whether the record lacks the batch axis. Returns None if the entries' ranks cannot tell."""
    for images in tf.nest.flatten(record.get(IMAGES, [])):
        if _rank_of(images, IMAGES) not in (rank + 1, rank + 2):
            raise ValueError(
                f"with rank={rank}, images must have {rank} spatial axes and a channel axis, "
                f"and may have a batch axis; got {images.shape}"
            )
        return bool(images.shape.rank == rank + 1)
    if BOXES in record:
        return _rank_of(record[BOXES]["boxes"], "boxes") < 3
    ranks = {_rank_of(masks, MASKS) for masks in tf.nest.flatten(record.get(MASKS, []))}
    return True if rank in ranks else False if rank + 2 in ranks else None


def _batch_size(batch: Any) -> Size:
    if isinstance(batch, tf.RaggedTensor) and batch.shape[0] is None:
        return tf.cast(batch.nrows(), tf.int32)
    return int(batch.shape[0]) if isinstance(batch, tf.RaggedTensor) else size_of(batch, 0)


def batch_and_sizes(record: Record, rank: int, channels_first: bool) -> tuple[Size, Sizes]:
    """The batch size and the spatial sizes of the first tensor among the record's images."""
    images = tf.nest.flatten(record[IMAGES])[0]
    if is_one_example(record, rank):
        images = ragged.rectangular(images, IMAGES)[None]
    if isinstance(images, tf.RaggedTensor):
        return _batch_size(images), ragged.sizes_in(images, 1 + channels_first, rank)
    return size_of(images, 0), Sizes.of(spatial_shape(images, channels_first))


def moved(record: Record, maps: Maps, single: bool, rules: Rules) -> Record:
    """Applies `maps` to a record from `entries_to_move`. `single` means no batch axis."""
    rank, resampler = maps.rank, Resampler(maps, rules.channels_first)
    counts: list[Size] = []

    def as_batch(values: Any, name: str, width: int | None = None) -> Any:
        """Adds the batch axis if `single`, and checks the batch size against the other entries.

        An empty list of boxes or keypoints has no axis of coordinates, so one of size `width` is
        added. `width` is 0 for labels, which need no such axis, and None for pictures.
        """
        shape = None if isinstance(values, tf.RaggedTensor) else static_shape(values)
        if width is not None and shape and shape[-1] == 0 and len(shape) <= 2 - single:
            values = reshape(
                values, [*([] if single else counts[:1] or shape[:1]), 0, *[width] * bool(width)]
            )
        if _rank_of(values, name) == 0 and not single:
            raise ValueError(f"{name} must have a batch axis, as the images do; got a scalar")
        batch = tf.expand_dims(values, 0) if single else values
        counts.append(_batch_size(batch))
        message = f"{name} must have a batch axis of the images' size, or none if the images have "
        message += f"none; got {values.shape}"
        require(same(counts[-1], counts[0]), message)
        if len(counts) == 1:
            own = size_of(maps.matrix, 0)
            message = "the transform must have one map, or one per example; got"
            require(same(own, 1) | same(own, counts[0]), message, own, "for", counts[0])
        return batch

    def as_given(batch: Any) -> Any:
        return batch[0] if single else batch

    def picture(given: Any, name: str) -> Any:
        given = ragged.rectangular(given, name) if single else given
        ranks = (rank + 2,) if name == IMAGES else (rank + 1, rank + 2)
        if _rank_of(given, name) + single not in ranks:
            raise ValueError(
                f"{name} must have the batch and size of the images, with {rank} spatial axes; "
                f"got {given.shape}"
            )
        batch = as_batch(
            given if isinstance(given, tf.RaggedTensor) else as_data(given, name), name
        )
        dtype = rules.image_dtype(batch.dtype) if name == IMAGES else batch.dtype
        if batch.dtype.is_bool:
            batch = tf.cast(batch, dtype)

        def rule(resampler: Resampler, dense: tf.Tensor) -> tf.Tensor:
            if name == IMAGES:
                return resampler.images(dense, rules.options, dtype)
            return resampler.masks(dense, rules.options, rules.mask_fill_value)

        return as_given(moved_pictures(resampler, batch, name, rule, dtype))

    result = {
        name: tf.nest.map_structure(lambda given, name=name: picture(given, name), record[name])
        for name in (IMAGES, MASKS)
        if name in record
    }
    if KEYPOINTS in record or BOXES in record:
        back = maps.inverse()
    if KEYPOINTS in record:
        points, indexing = as_batch(record[KEYPOINTS], KEYPOINTS, rank), rules.options["indexing"]
        points = moved_keypoints(maps, back, points, indexing.lower(), rules.flip_pairs)
        result[KEYPOINTS] = as_given(points)
    if BOXES in record:
        if not rules.bounding_box_format:
            raise ValueError("moving bounding_boxes needs a bounding_box_format, such as 'xyxy'")
        entries = {
            key: as_batch(values, key, 2 * rank if key == "boxes" else 0)
            for key, values in record[BOXES].items()
        }
        entries = moved_boxes(maps, back, entries, rules.bounding_box_format)
        result[BOXES] = {key: as_given(values) for key, values in entries.items()}
    return result
