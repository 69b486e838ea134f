"""Converts bounding boxes from Keras's formats to pairs of corners, and back.

Box coordinates run from 0 to the picture's size, or from 0 to 1 in the `rel_` formats.
"""

import tensorflow as tf

_ABSOLUTE = ("xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw")
BOX_FORMATS = (*_ABSOLUTE, *(f"rel_{name}" for name in _ABSOLUTE))


def _reordered(values: tf.Tensor, box_format: str) -> tf.Tensor:
    """Converts a corner or a size from the format's axis order to (x, y, z), or back."""
    return values[..., ::-1] if box_format.rpartition("_")[2].startswith("y") else values


def to_corners(boxes: tf.Tensor, box_format: str, extents: tf.Tensor) -> list[tf.Tensor]:
    """Returns each box's low and high corner, in pixels, ordered (x, y, z).

    `extents` is the picture's size, in that order too.
    """
    low, high = (_reordered(half, box_format) for half in tf.split(boxes, 2, -1))
    if "center" in box_format:
        low -= high / 2
    if "w" in box_format:
        high += low
    return [corner * extents if "rel" in box_format else corner for corner in (low, high)]


def from_corners(low: tf.Tensor, high: tf.Tensor, box_format: str, extents: tf.Tensor) -> tf.Tensor:
    low, high = (corner / extents if "rel" in box_format else corner for corner in (low, high))
    if "w" in box_format:
        high -= low
    if "center" in box_format:
        low += high / 2
    return tf.concat([_reordered(half, box_format) for half in (low, high)], -1)
