"""The arguments that describe the boxes of one `roi_align` call, for either backend."""

from typing import NamedTuple

import tensorflow as tf


class Binning(NamedTuple):
    """Everything that decides where a box's samples lie."""

    corners: tf.Tensor  # [N, 2 R]
    scales: tf.Tensor  # one per level, in the corners' dtype
    bins: list[int]  # the number of bins along each axis
    levels: tf.Tensor | None  # [N]; if None, the size of each box decides its level
    aligned: bool
    sampling_ratio: int
