"""Samples channels-first data without a transpose, by treating each channel as its own image."""

from collections.abc import Callable

import tensorflow as tf

from tf_resampler._core.assertions import require, with_assertions
from tf_resampler._core.axes import reshape
from tf_resampler._core.options import SPLINE_DEGREES
from tf_resampler._core.sampling import Sampling, unshared
from tf_resampler._core.shapes import same, shape_of, size_of, static_size


def suit(s: Sampling) -> bool:
    """Whether `s`, with channels-first data, can be sampled as a batch of one-channel images.

    The kernels must do all the work, treat every channel alike, and need no copy of the data.
    """
    o = s.options
    return (
        None not in (s.data.shape.rank, s.warp.shape.rank)
        and bool(static_size(s.data, 1))
        and (s.fill is None or s.fill.shape.rank == 0)
        and not (o.antialias or o.skip_nan or o.interpolation in SPLINE_DEGREES)
        and (static_size(s.data, 0) != 1 or static_size(s.warp, 0) == 1)
    )


def sample(s: Sampling, channels_last: Callable[[Sampling], tf.Tensor]) -> tf.Tensor:
    """Samples channels-first data by passing each channel to `channels_last` as a separate image.

    The channels of one image share its warp, and so their interpolation weights.
    """
    s = unshared(s)
    (images, channels, *spatial), warps = shape_of(s.data), size_of(s.warp, 0)
    if s.options.shared_warp:
        data, batch, options = s.data, images, s.options
    else:

        def checked_data() -> tf.Tensor:
            message = "data's batch must be warp's, or 1; got"
            require(same(images, warps) | same(images, 1), message, images, "and", warps)
            return s.data

        # Check the batch sizes before broadcasting, or the broadcast's less helpful error might
        # come first.
        data = with_assertions(checked_data)
        if same(images, warps) is not True:
            data = tf.broadcast_to(data, [warps, channels, *spatial])
        batch, options = warps, s.options._replace(repeats=int(channels))
    planes = reshape(data, [batch * channels, *spatial, 1])
    result = channels_last(s._replace(data=planes, options=options))
    points = s.warp if s.grid is None else s.grid
    return reshape(result, [batch, channels, *shape_of(points)[1:-1]])
