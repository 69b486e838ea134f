"""Layers for `tf.keras`, whether that is Keras 3 or Keras 2.

Under mixed precision, data that is interpolated is cast to the compute dtype. Data that is only
copied, as labels are, and coordinates never are.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from tf_resampler._addons import explain_missing
from tf_resampler._core.arguments import as_coordinates, as_data, as_sizes
from tf_resampler._core.options import CHANNELS_FIRST, choose, flag, parse
from tf_resampler._core.shapes import move_channels, static_shape, with_assertions
from tf_resampler._frontends import grids, sampler, warps
from tf_resampler._frontends.symbolic import SamplingLayer

__all__ = ["DenseImageWarp", "Resampler", "SpatialTransformer"]

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)


def _serializable(key: str) -> Any:
    """Stored `.keras` files name the layer by `key`, so that never changes."""
    return tf.keras.utils.register_keras_serializable("tf_resampler", key)


def _storable(value: Any) -> Any:
    """Plain numbers and tuples, which Keras neither tracks nor fails to store."""
    if isinstance(value, list | tuple):
        return tuple(map(_storable, value))
    return _storable(np.asarray(value).tolist()) if hasattr(value, "dtype") else value


class _PairLayer(SamplingLayer):
    """Takes data and coordinates. Its options are its configuration."""

    def __init__(
        self, options: dict[str, Any], copies: bool, data_format: str | None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        data_format = data_format or tf.keras.backend.image_data_format()
        self.data_format = choose("data_format", data_format, CHANNELS_FIRST)
        self._copies = copies
        self._option_names = tuple(options)
        for name, value in options.items():
            setattr(self, name, _storable(value))

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._option_names}

    def _sample(self, data: tf.Tensor, coordinates: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        if not isinstance(inputs, Sequence) or len(inputs) != 2:
            raise ValueError(f"{type(self).__name__} takes a list of two tensors; got {inputs}")
        data = as_data(inputs[0])
        if data.dtype.is_floating and not self._copies:
            data = tf.cast(data, self.compute_dtype)
        if not CHANNELS_FIRST[self.data_format]:
            return self._sample(data, inputs[1])
        return move_channels(self._sample(grids.channels_last(data, "data"), inputs[1]), False)

    def compute_output_shape(self, input_shape: Sequence[Any]) -> Any:
        specs = [tf.TensorSpec(shape) for shape in input_shape]
        traced = tf.function(self.call, autograph=False).get_concrete_function(specs)
        shape = static_shape(traced.structured_outputs)
        # Keras 3 has tuples for shapes.
        return tuple(shape) if shape and hasattr(tf.keras, "ops") else tf.TensorShape(shape)

    def compute_output_spec(self, inputs: Sequence[Any]) -> Any:
        """Given a shape function, Keras 3 would take every result for the compute dtype."""
        return tf.keras.Operation.compute_output_spec(self, inputs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._options(), "data_format": self.data_format}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        # Stored layers from before this setting were channels last.
        return cls(**{"data_format": "channels_last", **config})


@_serializable("Resampler")
class Resampler(_PairLayer):
    """Calls `resampler` on the inputs `[data, warp]`, with these options.

    Args:
        data_format: `"channels_last"` or `"channels_first"`, for the data and the result; by
            default Keras's own setting. The warp has its coordinates last in both.
    """

    def __init__(
        self,
        *,
        interpolation: str = "linear",
        fill_mode: str | Sequence[str] = "constant",
        fill_value: float | Sequence[float] = 0.0,
        gradient: str = "symmetric",
        smoothing: float = 0.0,
        indexing: str = "xy",
        antialias: bool = False,
        shared_warp: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        parsed = parse(
            interpolation,
            fill_mode,
            gradient,
            smoothing,
            "pixels",
            indexing,
            shared_warp,
            antialias,
        )
        options = {
            "interpolation": interpolation,
            "fill_mode": fill_mode,
            "fill_value": fill_value,
            "gradient": gradient,
            "smoothing": smoothing,
            "indexing": indexing,
            "antialias": antialias,
            "shared_warp": shared_warp,
        }
        super().__init__(options, parsed.picks_one_pixel(), data_format, **kwargs)

    def _sample(self, data: tf.Tensor, warp: tf.Tensor) -> tf.Tensor:
        return sampler.resampler(data, warp, **self._options())


@_serializable("DenseImageWarp")
class DenseImageWarp(Resampler):
    """Calls `image.dense_image_warp` on the inputs `[image, flow]`, with `Resampler`'s options.

    With `data_format="channels_first"` the flow has its components first too, as a convolution
    gives them, unless its shape shows that they are last.
    """

    def __init__(
        self,
        *,
        fill_mode: str | Sequence[str] = "nearest",
        indexing: str = "ij",
        shared_warp: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(fill_mode=fill_mode, indexing=indexing, shared_warp=shared_warp, **kwargs)

    def _sample(self, image: tf.Tensor, flow: tf.Tensor) -> tf.Tensor:
        if CHANNELS_FIRST[self.data_format]:
            flow = as_coordinates(flow, "flow")
            shape = static_shape(flow) or []
            are_last = len(shape) > 2 and shape[-1] == len(shape) - 2 != shape[1]
            flow = flow if are_last else grids.channels_last(flow, "flow")
        return warps.dense_image_warp(image, flow, **self._options())


@_serializable("SpatialTransformer")
class SpatialTransformer(_PairLayer):
    """Gives `grid_sample` of `affine_grid` for the inputs `[image, theta]`, with these options.

    `theta` is `[B, 2, 3]` or `[B, 6]` for an image, and `[B, 3, 4]` or `[B, 12]` for a volume. One
    of batch 1 serves every image.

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
        fill_value: float | Sequence[float] = 0.0,
        gradient: str = "symmetric",
        smoothing: float = 0.0,
        indexing: str = "xy",
        antialias: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        options = {
            "mode": mode,
            "padding_mode": padding_mode,
            "align_corners": flag("align_corners", align_corners),
            "gradient": gradient,
            "smoothing": smoothing,
            "indexing": indexing,
            "antialias": antialias,
        }
        parsed = grids.grid_options(**options, shared_warp=False)  # type: ignore[arg-type]
        super().__init__(
            {**options, "fill_value": fill_value}, parsed.picks_one_pixel(), data_format, **kwargs
        )
        self.size = None if size is None else tuple(as_sizes(size, "size", [2, 3]))

    def _sample(self, image: tf.Tensor, theta: tf.Tensor) -> tf.Tensor:
        settings = self._options()
        fill_value = settings.pop("fill_value")
        options = grids.grid_options(**settings, shared_warp=False)
        return with_assertions(
            lambda: grids.sample_by_theta(image, theta, self.size, options, fill_value)
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size and list(self.size)}
