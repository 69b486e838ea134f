"""The arguments of a sum of samples, as both backends take them.

Every such sum is a derivative of one form: over all points, the weight times the dot product of the
sample and the query. By the queries that is `weighted_sum`, and by the weights `correlate`.
"""

from typing import NamedTuple

import tensorflow as tf

from tf_resampler._core.options import Options

MOST_LEVELS = 8
MOST_SAMPLES = 2**20  # in a bin, or in a window


class Summing(NamedTuple):
    """The `arrangement` of the points says what `warp` holds.

    - "listed": every point, as [B, ..., G, K, R]. The levels take equal runs of K.
    - "window": [B, ..., R], the centres of the points at whole steps up to `radius`.
    - "bins": [N, 2, R], each box's start and extent. `weights` is then a layout with the numbers
      of bins, and each bin is a mean.
    """

    levels: tuple[tf.Tensor, ...]
    warp: tf.Tensor
    weights: tf.Tensor | None
    queries: tf.Tensor | None
    options: Options
    fill: tf.Tensor | None = None
    image_index: tf.Tensor | None = None
    arrangement: str = "listed"
    radius: int = 0
    boxes: tf.Tensor | None = None  # [N, 1 + R]: the level, and a bin's points along each axis
    sampling_ratio: int = 0  # those points, if all boxes are known to have so many
