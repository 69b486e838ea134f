"""The boxes of one `roi_align`, as both backends take them."""

from typing import NamedTuple

import tensorflow as tf


class Binning(NamedTuple):
    """Everything that decides where a box's samples lie."""

    corners: tf.Tensor  # [N, 2 R]
    scales: tf.Tensor  # one per level, in the corners' dtype
    bins: list[int]  # along each axis
    levels: tf.Tensor | None  # [N]; without them, the size of a box decides its level
    aligned: bool
    sampling_ratio: int
