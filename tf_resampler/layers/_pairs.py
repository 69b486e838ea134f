"""The layers whose input is a pair: data, and the coordinates at which to sample the data."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler import _dispatch
from tf_resampler._core.arguments import as_coordinates, as_data, as_sizes
from tf_resampler._core.assertions import with_assertions
from tf_resampler._core.axes import move_channels
from tf_resampler._core.options import CHANNELS_FIRST, Options, flag, parse
from tf_resampler._core.shapes import static_shape
from tf_resampler._frontends import grids
from tf_resampler.image.dense_image_warp import warp_by_flow
from tf_resampler.layers._base import LayerOptions, OptionsLayer, serializable


def _check_channels_first(tensor: tf.Tensor, name: str) -> None:
    if tensor.shape.rank not in (None, 3, 4, 5):
        raise ValueError(f"{name} must be [B, C, H, W] or [B, C, D, H, W]; got {tensor.shape}")


class _PairLayer(OptionsLayer):
    _copies: bool  # whether the interpolation only copies values, so that the data is not cast

    def _sample(self, data: tf.Tensor, coordinates: tf.Tensor, channels_first: bool) -> tf.Tensor:
        raise NotImplementedError

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        if not isinstance(inputs, Sequence) or len(inputs) != 2:
            raise ValueError(f"{type(self).__name__} takes a list of two tensors; got {inputs}")
        data = as_data(inputs[0])
        if data.dtype.is_floating and not self._copies:
            data = tf.cast(data, self.compute_dtype)
        if channels_first := CHANNELS_FIRST[self.data_format]:
            _check_channels_first(data, "data")
        return with_assertions(lambda: self._sample(data, inputs[1], channels_first))

    def compute_output_shape(self, input_shape: Sequence[Any]) -> Any:
        specs = [tf.TensorSpec(shape) for shape in input_shape]
        traced = tf.function(self.call, autograph=False).get_concrete_function(specs)
        shape = static_shape(traced.structured_outputs)
        # Keras 3 expects a shape as a tuple, and Keras 2 as a `TensorShape`.
        return tuple(shape) if shape and hasattr(tf.keras, "ops") else tf.TensorShape(shape)


@serializable("Resampler")
class Resampler(_PairLayer):
    """Calls `resampler` on the inputs `[data, warp]`, with the layer's options.

    >>> image = np.float32([[1, 2], [3, 4]])[None, ..., None]
    >>> layer = tf_resampler.layers.Resampler(fill_mode="nearest")
    >>> layer([image, np.float32([[[5, 0.5]]])]).numpy().tolist()
    [[[3.0]]]

    Args:
        data_format: `"channels_last"` or `"channels_first"`, for the data and the result; by
            default Keras's own setting. The warp has its coordinates last in both formats.
    """

    def __init__(self, *, data_format: str | None = None, **options: Unpack[LayerOptions]) -> None:
        super().__init__({}, data_format, **options)
        self._copies = parse(self._options()).keeps_labels()

    def _sample(self, data: tf.Tensor, warp: tf.Tensor, channels_first: bool) -> tf.Tensor:
        options = parse(self._options())
        return _dispatch.sample(data, warp, options, self.fill_value, channels_first=channels_first)


@serializable("DenseImageWarp")
class DenseImageWarp(Resampler, fill_mode="nearest", indexing="ij", shared_warp=True):
    """Calls `image.dense_image_warp` on the inputs `[image, flow]`, with the layer's options.

    With `data_format="channels_first"` the flow is `[B, 2, H, W]`, as a convolution produces it. A
    flow of `[B, H, W, 2]` is recognised too, unless H is 2. Volumes work alike, with 3 components.

    >>> image = np.float32([[1, 2, 3]])[None, ..., None]
    >>> flow = np.tile(np.float32([0, 1]), (1, 1, 3, 1))  # (dy, dx) at each pixel
    >>> tf_resampler.layers.DenseImageWarp()([image, flow]).numpy().ravel().tolist()
    [1.0, 1.0, 2.0]
    """

    def _sample(self, image: tf.Tensor, flow: tf.Tensor, channels_first: bool) -> tf.Tensor:
        if channels_first:
            flow = as_coordinates(flow, "flow")
            shape = static_shape(flow) or []
            are_last = len(shape) > 2 and shape[-1] == len(shape) - 2 != shape[1]
            if not are_last:
                _check_channels_first(flow, "flow")
                flow = move_channels(flow, True)
        return warp_by_flow(image, flow, self._options(), channels_first=channels_first)


@serializable("SpatialTransformer")
class SpatialTransformer(_PairLayer, without=("interpolation", "fill_mode", "shared_warp")):
    """Computes `grid_sample(image, affine_grid(theta, size))` for the inputs `[image, theta]`.

    `theta` is `[B, 2, 3]` or `[B, 6]` for an image, and `[B, 3, 4]` or `[B, 12]` for a volume. A
    `theta` of batch 1 applies to every image. `mode`, `padding_mode` and `align_corners` are as for
    `grid_sample`.

    >>> image = np.float32([[1, 2], [3, 4]])[None, ..., None]
    >>> mirror = np.float32([[-1, 0, 0, 0, 1, 0]])
    >>> tf_resampler.layers.SpatialTransformer()([image, mirror])[0, ..., 0].numpy().tolist()
    [[2.0, 1.0], [4.0, 3.0]]

    Args:
        size: The output's spatial shape; by default the image's.
        data_format: As for `Resampler`.
    """

    def __init__(
        self,
        size: Sequence[int] | None = None,
        *,
        mode: str = "bilinear",
        padding_mode: str | Sequence[str] = "zeros",
        align_corners: bool = False,
        data_format: str | None = None,
        **options: Unpack[LayerOptions],
    ) -> None:
        settings = {
            "size": None if size is None else as_sizes(size, "size", [2, 3]),
            "mode": mode,
            "padding_mode": padding_mode,
            "align_corners": flag("align_corners", align_corners),
        }
        super().__init__(settings, data_format, **options)
        self._copies = self._parsed().keeps_labels()

    def _parsed(self) -> Options:
        return grids.grid_options(self.mode, self.padding_mode, self.align_corners, self._options())

    def _sample(self, image: tf.Tensor, theta: tf.Tensor, channels_first: bool) -> tf.Tensor:
        options = self._parsed()
        return grids.sample_by_theta(
            image, theta, self.size, options, self.fill_value, channels_first
        )
