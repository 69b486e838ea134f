"""Bounding boxes in Keras's formats. Their coordinates run from 0 to the image's size."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler._core.arguments import as_parameters
from tf_resampler._core.shapes import Size, static_size

_ABSOLUTE = ("xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw")
BOX_FORMATS = (*_ABSOLUTE, *(f"rel_{name}" for name in _ABSOLUTE))


def _ordered(values: tf.Tensor, box_format: str) -> tf.Tensor:
    """From the format's order to that of the axes, or back."""
    return values if box_format.rpartition("_")[2].startswith("y") else values[..., ::-1]


def _to_corners(boxes: tf.Tensor, box_format: str, sizes: tf.Tensor) -> list[tf.Tensor]:
    low, high = (_ordered(half, box_format) for half in tf.split(boxes, 2, -1))
    if "center" in box_format:
        low -= high / 2
    if "w" in box_format:
        high += low
    return [x * sizes if "rel" in box_format else x for x in (low, high)]


def _from_corners(low: tf.Tensor, high: tf.Tensor, box_format: str, sizes: tf.Tensor) -> tf.Tensor:
    low, high = (x / sizes if "rel" in box_format else x for x in (low, high))
    if "w" in box_format:
        high -= low
    if "center" in box_format:
        low += high / 2
    return tf.concat([_ordered(x, box_format) for x in (low, high)], -1)


def moved_boxes(
    given: Any,
    box_format: str,
    move: Callable[[tf.Tensor], tf.Tensor],
    per_edge: int,
    sizes: Sequence[Sequence[Size]],
    clips: bool,
) -> Any:
    """The boxes about their moved outlines, from an image of `sizes[0]` to one of `sizes[1]`.

    `given` is the boxes, or a dict with `boxes` and `labels`; ragged ones are padded.
    """
    record = dict(given) if isinstance(given, Mapping) else {"boxes": given}
    if "boxes" not in record:
        raise ValueError(f"bounding_boxes must have the key 'boxes'; got {list(record)}")
    record = {
        k: v.to_tensor(-1) if isinstance(v, tf.RaggedTensor) else v for k, v in record.items()
    }
    boxes, rank = as_parameters(record["boxes"], "boxes"), len(sizes[0])
    if boxes.shape.rank not in (2, 3) or static_size(boxes, -1) not in (None, 2 * rank):
        raise ValueError(f"boxes must be [B, N, {2 * rank}]; got {boxes.shape}")
    old, new = (tf.cast(tf.stack(list(x)), boxes.dtype) for x in sizes)
    low, high = (x[..., None, :] for x in _to_corners(boxes, box_format, old))
    lattice = np.indices([per_edge] * rank).reshape(rank, -1).T / (per_edge - 1)
    rim = tf.constant(lattice[(lattice % 1 == 0).any(-1)], boxes.dtype)
    outline = move(low - 0.5 + (high - low) * rim) + 0.5
    low, high = tf.reduce_min(outline, -2), tf.reduce_max(outline, -2)
    if clips:
        low, high = (tf.minimum(tf.maximum(x, 0), new) for x in (low, high))
    padding = tf.reduce_all(tf.equal(boxes, 0), -1) | tf.reduce_all(tf.equal(boxes, -1), -1)
    labels = tf.convert_to_tensor(record["labels"]) if "labels" in record else None
    if (
        labels is not None
        and labels.shape.rank == padding.shape.rank
        and labels.dtype.is_numeric
        and not labels.dtype.is_unsigned
    ):
        padding |= labels < 0
        gone = ~padding & tf.reduce_any((high <= 0) | (low >= new), -1) & clips
        record["labels"] = tf.where(gone, tf.cast(-1, labels.dtype), labels)
    record["boxes"] = tf.where(padding[..., None], boxes, _from_corners(low, high, box_format, new))
    return record if isinstance(given, Mapping) else record["boxes"]
