"""The deformable convolution as a layer, which also learns its offsets."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler._core.algebra import take
from tf_resampler._core.arguments import as_whole
from tf_resampler._core.axes import move_channels
from tf_resampler._core.options import CHANNELS_FIRST, flag
from tf_resampler._frontends.convolutions import deformable_conv, per_axis, slidings
from tf_resampler._frontends.sums import NOT_FOR_SUMS, as_features, sum_options
from tf_resampler.layers._base import LayerOptions, OptionsLayer, serializable


@serializable("DeformableConv")
class DeformableConv(OptionsLayer, without=(*NOT_FOR_SUMS, "indexing", "shared_warp")):
    """A deformable convolution of 1-D to 3-D data, which learns its own offsets.

    A plain convolution of the input predicts the offsets, and `deformable_conv` applies them. The
    offsets' weights start at zero, so the layer starts as a plain convolution.

    >>> layer = tf_resampler.layers.DeformableConv(filters=4, kernel_size=3, strides=2)
    >>> layer(tf.ones((1, 8, 8, 3))).shape
    TensorShape([1, 4, 4, 4])

    Args:
        filters: The number of channels in the result.
        kernel_size: The window's size: one number for all axes, or one per axis.
        strides: As in `deformable_conv`.
        padding: As in `deformable_conv`.
        dilation_rate: As `dilations` in `deformable_conv`.
        offset_groups: The number of groups of channels that have offsets of their own.
        modulated: Whether to learn a mask too, as DCNv2 does. The mask is a sigmoid, and starts at
            1/2.
        activation: The activation function, as in Keras's convolutions.
        use_bias: Whether to add a bias, which starts at zero.
        kernel_initializer: The kernel's initialiser, as in Keras's convolutions.
        kernel_regularizer: The kernel's regulariser, as in Keras's convolutions.
        data_format: `"channels_last"` or `"channels_first"`; by default Keras's own setting.
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int | Sequence[int],
        strides: int | Sequence[int] = 1,
        padding: str | int | Sequence[int] = "same",
        *,
        dilation_rate: int | Sequence[int] = 1,
        offset_groups: int = 1,
        modulated: bool = False,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        kernel_regularizer: Any = None,
        data_format: str | None = None,
        **options: Unpack[LayerOptions],
    ) -> None:
        settings = {
            "filters": as_whole(filters, "filters", 1),
            "kernel_size": kernel_size,
            "strides": strides,
            "padding": padding,
            "dilation_rate": dilation_rate,
            "offset_groups": as_whole(offset_groups, "offset_groups", 1),
            "modulated": flag("modulated", modulated),
            "use_bias": flag("use_bias", use_bias),
        }
        super().__init__(settings, data_format, **options)
        sum_options(self._options())
        self.activation = tf.keras.activations.get(activation)
        self.kernel_initializer = tf.keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = tf.keras.regularizers.get(kernel_regularizer)

    def build(self, input_shape: Sequence[int | None]) -> None:
        shape = tf.TensorShape(input_shape).as_list()
        rank, channels = len(shape) - 2, shape[1 if CHANNELS_FIRST[self.data_format] else -1]
        if not 1 <= rank <= 3 or channels is None:
            raise ValueError(
                f"DeformableConv needs 1 to 3 spatial axes and known channels; got {shape}"
            )
        window = per_axis(self.kernel_size, "kernel_size", rank, 1)
        learnt = self.offset_groups * math.prod(window) * (rank + self.modulated)
        self.kernel = self.add_weight(
            name="kernel",
            shape=(*window, channels, self.filters),
            initializer=self.kernel_initializer,
            regularizer=self.kernel_regularizer,
        )
        if self.use_bias:
            self.bias = self.add_weight(name="bias", shape=(self.filters,), initializer="zeros")
        self.offset_kernel = self.add_weight(
            name="offset_kernel", shape=(*window, channels, learnt), initializer="zeros"
        )
        self.offset_bias = self.add_weight(name="offset_bias", shape=(learnt,), initializer="zeros")
        self.built = True

    def _offsets_and_mask(self, data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        *window, _, learnt = self.offset_kernel.shape
        axes = slidings(window, self.strides, self.padding, self.dilation_rate)
        kernel = tf.cast(self.offset_kernel, data.dtype)
        # Dilate the kernel by putting zeros between its taps, since TensorFlow's own dilation
        # cannot be combined with a stride.
        for a, axis in enumerate(axes):
            if axis.dilation > 1:
                taps = np.arange((axis.taps - 1) * axis.dilation + 1) / axis.dilation
                index = np.where(taps % 1 == 0, taps, axis.taps).astype(np.int32)
                room = [[0, int(b == a)] for b in range(len(axes) + 2)]
                kernel = take(tf.pad(kernel, room), index, a)
        is_same = axes[0].padding is None
        if any(axis.padding for axis in axes):
            data = tf.pad(data, [[0, 0], *([axis.padding] * 2 for axis in axes), [0, 0]])
        strides = [axis.stride for axis in axes]
        # Without an explicit data format, a gradient tape fails on a 3-D convolution.
        layout = f"N{'DHW'[-len(axes) :]}C"
        found = tf.nn.convolution(data, kernel, strides, "SAME" if is_same else "VALID", layout)
        found += tf.cast(self.offset_bias, data.dtype)
        if not self.modulated:
            return found, None
        masks = learnt // (len(axes) + 1)
        return found[..., :-masks], tf.sigmoid(found[..., -masks:])

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        data = self._in_compute_dtype(as_features(inputs, "inputs"))
        data = move_channels(data, True) if CHANNELS_FIRST[self.data_format] else data
        offsets, mask = self._offsets_and_mask(data)
        result = deformable_conv(
            data,
            offsets,
            tf.cast(self.kernel, data.dtype),
            mask,
            strides=self.strides,
            padding=self.padding,
            dilations=self.dilation_rate,
            **self._options(),
        )
        result = self.activation(
            result + tf.cast(self.bias, data.dtype) if self.use_bias else result
        )
        return move_channels(result, False) if CHANNELS_FIRST[self.data_format] else result

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> Any:
        batch, *rest = tf.TensorShape(input_shape).as_list()
        first = CHANNELS_FIRST[self.data_format]
        sizes = rest[1:] if first else rest[:-1]
        window = per_axis(self.kernel_size, "kernel_size", len(sizes), 1)
        axes = slidings(window, self.strides, self.padding, self.dilation_rate)
        places = [n and axis.places(n)[0] for axis, n in zip(axes, sizes, strict=True)]
        shape = (batch, self.filters, *places) if first else (batch, *places, self.filters)
        return shape if hasattr(tf.keras, "ops") else tf.TensorShape(shape)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "activation": tf.keras.activations.serialize(self.activation),
            "kernel_initializer": tf.keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": tf.keras.regularizers.serialize(self.kernel_regularizer),
        }
