"""The layers' base class, which checks their options and stores them in the configuration."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tf_resampler._core.arguments import unmasked
from tf_resampler._core.options import (
    CHANNELS_FIRST,
    SamplerOptions,
    choose,
    with_default_fill_mode,
)
from tf_resampler._frontends.public import documented, options_of, unknown_keywords
from tf_resampler._frontends.symbolic import SamplingLayer
from tf_resampler._tf_private import hide_from_autograph

# The keywords that `Layer.__init__` takes in Keras 2 or Keras 3, besides those in `LayerOptions`.
_KERAS_KEYWORDS = (
    "activity_regularizer",
    "autocast",
    "batch_input_shape",
    "dynamic",
    "input_shape",
)


class LayerOptions(SamplerOptions, total=False):
    name: str | None
    dtype: Any
    trainable: bool


def serializable(key: str) -> Any:
    """Registers a layer with Keras. Stored `.keras` files hold `key`, so it must never change."""
    return tf.keras.utils.register_keras_serializable("tf_resampler", key)


def storable(value: Any) -> Any:
    """Converts a setting to plain numbers and tuples, which Keras can store and does not track."""
    if isinstance(value, list | tuple):
        return tuple(map(storable, value))
    return storable(np.asarray(value).tolist()) if hasattr(value, "dtype") else value


class OptionsLayer(SamplingLayer):
    """A layer that stores its sampler options, and its own `settings`, as attributes.

    A subclass chooses its sampler options by keywords in its `class` statement. `without` lists the
    options that the layer refuses, and any other keyword sets an option's default. For example,
    `class Warp(OptionsLayer, without=("antialias",), fill_mode="nearest")` has no `antialias`
    option, and repeats the edge pixels by default.
    """

    option_defaults: ClassVar[Mapping[str, Any]] = MappingProxyType({})

    def __init_subclass__(cls, without: Collection[str] = (), **defaults: Any) -> None:
        super().__init_subclass__()
        # Only this package's layers declare options. A user's subclass inherits its parent's.
        if cls.__module__.startswith("tf_resampler."):
            cls.option_defaults = MappingProxyType(options_of(cls.__init__, without, **defaults))
            cls.__doc__ = documented(cls.__doc__, cls.option_defaults)
            hide_from_autograph(cls.call)  # Keras 2 would convert it, and warn.

    def __init__(self, settings: dict[str, Any], data_format: str | None, **kwargs: Any) -> None:
        if "fill_mode" in self.option_defaults:
            kwargs = with_default_fill_mode(kwargs, self.option_defaults["fill_mode"])
        settings = settings | {k: kwargs.pop(k, v) for k, v in self.option_defaults.items()}
        accepted = [*settings, "data_format", "name", "dtype", "trainable", *_KERAS_KEYWORDS]
        if kwargs.keys() - accepted:
            raise unknown_keywords(type(self).__name__, kwargs, accepted)
        super().__init__(**kwargs)
        data_format = data_format or tf.keras.backend.image_data_format()
        settings["data_format"] = choose("data_format", data_format, CHANNELS_FIRST)
        self._setting_names = tuple(settings)
        for name, value in settings.items():
            setattr(self, name, storable(unmasked(value, name)))

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.option_defaults}

    def _in_compute_dtype(self, data: tf.Tensor) -> tf.Tensor:
        """Casts `data` to the compute dtype. Refuses complex data, which a cast would truncate."""
        if data.dtype.is_complex:
            raise TypeError(f"{type(self).__name__} takes real numbers; got {data.dtype.name}")
        return tf.cast(data, self.compute_dtype)

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        """Finds the result's shape and dtype by tracing `call`.

        Without this override, Keras 3 would use `compute_output_shape`, and give every result the
        compute dtype. `args` and `kwargs` are all of the call's arguments, such as `training`.
        """
        return tf.keras.Operation.compute_output_spec(self, *args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **{k: getattr(self, k) for k in self._setting_names}}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        # A configuration that lacks `data_format` comes from a release that had only channels last.
        return cls(**{"data_format": "channels_last", **config})
