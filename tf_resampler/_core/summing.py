"""The arguments of a sum of samples, as both backends take them.

Every such sum is a derivative of one scalar, the trilinear form Σ weight · (sample · query), summed
over all points. Its derivative with respect to the queries is `weighted_sum`, and with respect to
the weights `correlate`.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core.algebra import as_floats
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.options import Options
from tf_resampler._core.shapes import LONG_AXIS, known_to_exceed, shape_of

MOST_LEVELS = 8
MOST_SAMPLES = 2**20  # the most points in one bin, or in one window


class Summing(NamedTuple):
    """Everything that a sum of samples depends on. `arrangement` says what `warp` holds.

    - "listed": every point, as [B, ..., G, K, R]. The K points are split evenly among the levels.
    - "window": the centres of windows, [B, ..., R]. A window's points lie at whole offsets from its
      centre, up to `radius`.
    - "bins": each box's start and extent, [N, 2, R]. Each bin gives the mean of its samples, and
      `weights` is an empty tensor whose shape gives the numbers of bins.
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
    # [N, 1 + R]: each box's level, then its number of points per bin along each axis
    boxes: tf.Tensor | None = None
    # The number of points per bin along an axis, if it is known and equal for all boxes. Otherwise
    # it is 0.
    sampling_ratio: int = 0


def window_points(s: Summing, step: int = 1) -> tf.Tensor:
    """Lists the points of the window about each point of `s.warp`: [B, ..., 1, K, R], x fastest."""
    sizes = shape_of(s.levels[0])[1:-1]
    steps = np.indices([2 * s.radius + 1] * len(sizes)).reshape(len(sizes), -1).T - s.radius
    steps = step * (steps if s.options.indexing == "ij" else steps[:, ::-1])
    is_long = known_to_exceed(sizes, LONG_AXIS)
    centres = tf.cast(s.warp, tf.float64 if is_long else sum_dtype(s.warp.dtype))
    return centres[..., None, None, :] + as_floats(steps.astype(np.int32), centres)
