"""Lets the functions take Keras's symbolic tensors, by turning the call into a layer."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np
import tensorflow as tf

from tf_resampler._tf_private import hide_from_autograph

_P = ParamSpec("_P")
_functions: dict[str, Callable[..., tf.Tensor]] = {}


class SamplingLayer(tf.keras.layers.Layer):
    """Keras's automatic cast is off, since it would narrow coordinates under mixed precision."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})


@tf.keras.utils.register_keras_serializable("tf_resampler")
class FunctionCall(SamplingLayer):
    """Calls `function` with `constants`, and with its inputs as the arguments in `symbolic`."""

    def __init__(
        self, function: str, symbolic: list[str], constants: dict[str, Any], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        config = {"function": function, "symbolic": symbolic, "constants": constants}
        # In a closure, where Keras does not wrap the lists in trackers.
        self._own_config: Callable[[], dict[str, Any]] = lambda: config

    def call(self, inputs: list[tf.Tensor]) -> tf.Tensor:
        config = self._own_config()
        arguments = {name: _restored(value) for name, value in config["constants"].items()}
        # Keras 2 unwraps a list of one tensor when it loads a model.
        arguments.update(zip(config["symbolic"], tf.nest.flatten(inputs), strict=True))
        return _functions[config["function"]](**arguments)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._own_config()}


def _storable(name: str, value: Any) -> Any:
    if isinstance(value, tf.Variable) or hasattr(value, "trainable"):
        raise TypeError(f"{name} is a variable, which Keras would not train: use it inside a layer")
    if not hasattr(value, "dtype"):
        return value
    array = np.asarray(value)
    parts = (
        [array.real.tolist(), array.imag.tolist()] if np.iscomplexobj(array) else [array.tolist()]
    )
    return {"array_dtype": array.dtype.name, "parts": parts}


def _restored(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    dtype = tf.as_dtype(value["array_dtype"])
    parts = [tf.constant(part, dtype.real_dtype) for part in value["parts"]]
    return tf.complex(*parts) if dtype.is_complex else parts[0]


def _is_symbolic(value: Any) -> bool:
    return type(value).__name__ == "KerasTensor"


def accepts_keras_tensors(function: Callable[_P, tf.Tensor]) -> Callable[_P, tf.Tensor]:
    _functions[function.__name__] = function

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> tf.Tensor:
        for value in (*args, *kwargs.values()):
            if type(value).__name__ == "KerasTensor":
                break
        else:
            return function(*args, **kwargs)
        arguments = inspect.signature(function).bind(*args, **kwargs).arguments
        symbolic = {name: value for name, value in arguments.items() if _is_symbolic(value)}
        constants = {k: _storable(k, v) for k, v in arguments.items() if k not in symbolic}
        layer = FunctionCall(function.__name__, list(symbolic), constants)
        return layer(list(symbolic.values()))

    hide_from_autograph(wrapper)
    return wrapper
