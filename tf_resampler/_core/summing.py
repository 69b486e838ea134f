"""The arguments of a sum of samples, in the form that both backends take.

Every such sum is a derivative of one trilinear form: the sum, over all points, of the weight times
the dot product of the sample and the query. The derivative with respect to the queries is
`weighted_sum`, and with respect to the weights it is `correlate`.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core.algebra import as_floats
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.options import Options
from tf_resampler._core.shapes import LONG_AXIS, known_to_exceed, shape_of

MOST_LEVELS = 8
MOST_SAMPLES = 2**20  # the limit for one bin or one window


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
    # [N, 1 + R]: each box's level, then its samples per bin along each axis
    boxes: tf.Tensor | None = None
    # the samples per bin along each axis, if all boxes have the same number
    sampling_ratio: int = 0


def window_points(s: Summing, step: int = 1) -> tf.Tensor:
    """Lists the points of the window around each point of `s.warp`, as [B, ..., 1, K, R].

    Within a window, x varies fastest.
    """
    sizes = shape_of(s.levels[0])[1:-1]
    steps = np.indices([2 * s.radius + 1] * len(sizes)).reshape(len(sizes), -1).T - s.radius
    steps = step * (steps if s.options.indexing == "ij" else steps[:, ::-1])
    is_long = known_to_exceed(sizes, LONG_AXIS)
    centres = tf.cast(s.warp, tf.float64 if is_long else sum_dtype(s.warp.dtype))
    return centres[..., None, None, :] + as_floats(steps.astype(np.int32), centres)
