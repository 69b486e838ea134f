"""Keras's formats of bounding boxes. Their coordinates run from 0 to the picture's size."""

import tensorflow as tf

_ABSOLUTE = ("xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw")
BOX_FORMATS = (*_ABSOLUTE, *(f"rel_{name}" for name in _ABSOLUTE))


def _reordered(values: tf.Tensor, box_format: str) -> tf.Tensor:
    """Reorders coordinates from the format's order to (x, y, z), or back."""
    return values[..., ::-1] if box_format.rpartition("_")[2].startswith("y") else values


def to_corners(boxes: tf.Tensor, box_format: str, extents: tf.Tensor) -> list[tf.Tensor]:
    """Converts boxes to their low and high corners, in pixels, ordered (x, y, z)."""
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
