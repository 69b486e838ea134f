"""The arguments of a sum of samples, as both backends take them.

Every such sum is a derivative of one form: over all points, the weight times the dot product of the
sample and the query. By the queries that is `weighted_sum`, and by the weights `correlate`.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core.algebra import as_floats
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.options import Options
from tf_resampler._core.shapes import LONG_AXIS, known_to_exceed, shape_of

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


def window_points(s: Summing, step: int = 1) -> tf.Tensor:
    """Lists the windows about `s.warp`'s points as [B, ..., 1, K, R], with x fastest."""
    sizes = shape_of(s.levels[0])[1:-1]
    steps = np.indices([2 * s.radius + 1] * len(sizes)).reshape(len(sizes), -1).T - s.radius
    steps = step * (steps if s.options.indexing == "ij" else steps[:, ::-1])
    is_long = known_to_exceed(sizes, LONG_AXIS)
    centres = tf.cast(s.warp, tf.float64 if is_long else sum_dtype(s.warp.dtype))
    return centres[..., None, None, :] + as_floats(steps.astype(np.int32), centres)
