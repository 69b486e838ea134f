"""`CorrelationCost`, under Addons' module path."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_resampler._core.algebra import as_floats
from tf_resampler._core.arguments import as_whole, shaped
from tf_resampler._core.assertions import require, with_assertions
from tf_resampler._core.axes import move_channels
from tf_resampler._core.options import CHANNELS_FIRST, Options
from tf_resampler._core.shapes import Size, known_to_exceed, shape_of
from tf_resampler._core.summing import MOST_SAMPLES, Summing, window_points
from tf_resampler._dispatch_sums import summed
from tf_resampler._frontends.sums import as_features, with_shape
from tf_resampler.layers._base import OptionsLayer, serializable

__all__ = ["CorrelationCost"]

# The longest axis on which float32 holds every pixel's index exactly, displacement included.
_MOST_IN_FLOAT32 = 2**23


@serializable("CorrelationCost")
class CorrelationCost(OptionsLayer):
    """Computes FlowNet's cost volume of the inputs `[a, b]`, as Addons' layer does.

    Each channel of the result is one displacement, with x varying fastest. The channel holds the
    mean product of a patch of `a` and the displaced patch of `b`. Pixels outside the images are
    zero.

    >>> layer = tf_resampler.layers.CorrelationCost(1, 2, 1, 1, 2, "channels_last")
    >>> layer([tf.ones((1, 8, 8, 3)), tf.ones((1, 8, 8, 3))]).shape  # 5 × 5 displacements
    TensorShape([1, 8, 8, 25])

    Args:
        kernel_size: The side of a patch, in pixels: an odd number.
        max_displacement: The largest displacement along each axis, in pixels.
        stride_1: The step between the patches of `a`.
        stride_2: The step between the displacements.
        pad: The number of zeros added at each end of an axis. The first patch starts at pixel
            `max_displacement - pad * stride_1`, as in Addons on a CPU.
        data_format: `"channels_last"` or `"channels_first"`, for the inputs and the result.
    """

    def __init__(
        self,
        kernel_size: int,
        max_displacement: int,
        stride_1: int,
        stride_2: int,
        pad: int,
        data_format: str,
        **kwargs: Any,
    ) -> None:
        settings = {
            "kernel_size": as_whole(kernel_size, "kernel_size", 1),
            "max_displacement": as_whole(max_displacement, "max_displacement", 0),
            "stride_1": as_whole(stride_1, "stride_1", 1),
            "stride_2": as_whole(stride_2, "stride_2", 1),
            "pad": as_whole(pad, "pad", 0),
        }
        super().__init__(settings, data_format, **kwargs)
        if kernel_size % 2 == 0:
            raise ValueError(f"kernel_size must be odd; got {kernel_size}")
        self._radius = self.max_displacement // self.stride_2
        if (2 * self._radius + 1) ** 2 > MOST_SAMPLES:
            raise ValueError("max_displacement and stride_2 may give at most 2^20 displacements")

    def _patches(self, size: Size) -> Size:
        """Returns the number of patches along an axis of `size` pixels."""
        room = size + 2 * (self.pad - self.max_displacement) - self.kernel_size
        require(room >= 0, "a patch and its displacements do not fit the padded size of", size)
        return room // self.stride_1 + 1

    def _costs(self, a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        batch, *sizes, channels = shape_of(a)
        b = with_shape(b, "the second input", shape_of(a), "of the first one's shape")
        # Patches of more than one pixel overlap, so compute each pixel's products once, then pool.
        step, first = (
            self.stride_1 if self.kernel_size == 1 else 1,
            self.max_displacement - self.pad * self.stride_1,
        )
        ends = [(self._patches(n) - 1) * self.stride_1 + self.kernel_size + first for n in sizes]
        queries, before, after = a, max(-first, 0), max(self.pad - self.max_displacement, 0)
        if before or after:
            queries = tf.pad(a, [[0, 0], [before, after], [before, after], [0, 0]])
        if first or step > 1 or self.pad != self.max_displacement:
            rows, columns = (slice(first + before, end + before, step) for end in ends)
            queries = queries[:, rows, columns]
        dtype = tf.float64 if known_to_exceed(sizes, _MOST_IN_FLOAT32) else tf.float32
        for size in sizes if dtype == tf.float32 else ():
            message = "an axis of over 2^23 pixels needs a size that is known when traced; got"
            require(size <= _MOST_IN_FLOAT32, message, size)
        y, x = (as_floats(tf.range(first, end, step), tf.zeros([1], dtype)) for end in ends)
        zeros = tf.zeros([batch, *shape_of(queries)[1:3]], dtype)
        centres = tf.stack([zeros + x, zeros + y[:, None]], -1)
        centres.set_shape([*queries.shape[:3], 2])
        s = Summing(
            (b,), centres, None, queries, Options("nearest"), None, None, "window", self._radius
        )
        if self.stride_2 == 1:
            costs = summed(s)
        else:
            warp = window_points(s, self.stride_2)
            costs = tf.squeeze(summed(s._replace(warp=warp, arrangement="listed")), -2)
        if self.kernel_size > 1:
            costs = tf.nn.avg_pool2d(costs, self.kernel_size, self.stride_1, "VALID")
        return costs / tf.cast(channels, costs.dtype)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        if not isinstance(inputs, Sequence) or len(inputs) != 2:
            raise ValueError(f"CorrelationCost takes a list of two tensors; got {inputs}")
        images = [shaped(as_features(x, "each input"), "each input", *"BHWC") for x in inputs]
        images = [self._in_compute_dtype(x) for x in images]
        if not CHANNELS_FIRST[self.data_format]:
            return with_assertions(lambda: self._costs(*images))
        costs = with_assertions(lambda: self._costs(*(move_channels(x, True) for x in images)))
        return move_channels(costs, False)

    def compute_output_shape(self, input_shape: Sequence[Any]) -> Any:
        batch, *rest = tf.TensorShape(input_shape[0]).as_list()
        first, channels = CHANNELS_FIRST[self.data_format], (2 * self._radius + 1) ** 2
        places = [n and self._patches(n) for n in (rest[1:] if first else rest[:-1])]
        shape = (batch, channels, *places) if first else (batch, *places, channels)
        return shape if hasattr(tf.keras, "ops") else tf.TensorShape(shape)
