"""Layers for `tf.keras`, whether that is Keras 3 or Keras 2.

Under mixed precision the data is cast to the compute dtype, and the coordinates never are.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_resampler._core.arguments import as_sizes, shaped
from tf_resampler._core.options import parse
from tf_resampler._core.shapes import size_of
from tf_resampler._frontends import grids, sampler, warps
from tf_resampler._frontends.symbolic import SamplingLayer

__all__ = ["DenseImageWarp", "Resampler", "SpatialTransformer"]

_serializable = tf.keras.utils.register_keras_serializable("tf_resampler")


class _PairLayer(SamplingLayer):
    """Takes data and coordinates. Its options are its configuration."""

    def __init__(self, options: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._option_names = tuple(options)
        for name, value in options.items():
            setattr(self, name, value)

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._option_names}

    def _unpack(self, inputs: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        if not isinstance(inputs, Sequence) or len(inputs) != 2:
            raise ValueError(f"{type(self).__name__} takes a list of two tensors; got {inputs}")
        data = tf.convert_to_tensor(inputs[0])
        return tf.cast(data, self.compute_dtype) if data.dtype.is_floating else data, inputs[1]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._options()}


@_serializable
class Resampler(_PairLayer):
    """Calls `resampler` on the inputs `[data, warp]`, with these options."""

    def __init__(
        self,
        *,
        interpolation: str = "linear",
        fill_mode: str = "constant",
        fill_value: float = 0.0,
        gradient: str = "symmetric",
        smoothing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        parse(interpolation, fill_mode, gradient, smoothing)
        options = {"interpolation": interpolation, "fill_mode": fill_mode, "gradient": gradient}
        super().__init__(
            {**options, "fill_value": float(fill_value), "smoothing": float(smoothing)}, **kwargs
        )

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return sampler.resampler(*self._unpack(inputs), **self._options())


@_serializable
class DenseImageWarp(Resampler):
    """Calls `image.dense_image_warp` on the inputs `[image, flow]`, with `Resampler`'s options."""

    def __init__(self, *, fill_mode: str = "nearest", **kwargs: Any) -> None:
        super().__init__(fill_mode=fill_mode, **kwargs)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return warps.dense_image_warp(*self._unpack(inputs), **self._options())


@_serializable
class SpatialTransformer(_PairLayer):
    """Calls `affine_grid` and `grid_sample` on the inputs `[image, theta]`, with these options.

    `theta` is `[B, 2, 3]` or `[B, 6]` for an image, and `[B, 3, 4]` or `[B, 12]` for a volume.

    Args:
        size: The output's spatial shape; by default the image's.
    """

    def __init__(
        self,
        size: Sequence[int] | None = None,
        *,
        mode: str = "bilinear",
        padding_mode: str = "zeros",
        align_corners: bool = False,
        fill_value: float = 0.0,
        gradient: str = "symmetric",
        smoothing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        grids.grid_options(mode, padding_mode, align_corners, gradient, smoothing)
        options = {
            "mode": mode,
            "padding_mode": padding_mode,
            "align_corners": align_corners,
            "gradient": gradient,
        }
        super().__init__(
            {**options, "fill_value": float(fill_value), "smoothing": float(smoothing)}, **kwargs
        )
        self.size = None if size is None else tuple(as_sizes(size, "size", [2, 3]))

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        image, theta = self._unpack(inputs)
        theta = tf.convert_to_tensor(theta)
        rank = image.shape.rank - 2
        if theta.shape.rank == 2:
            theta = shaped(theta, "theta", "B", rank * (rank + 1))
            theta = tf.reshape(theta, [-1, rank, rank + 1])
        size = self.size or [size_of(image, 1 + a) for a in range(rank)]
        return grids.grid_sample(
            image, grids.affine_grid(theta, size, self.align_corners), **self._options()
        )

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "size": self.size and list(self.size)}
