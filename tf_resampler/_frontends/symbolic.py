"""Turns a public function's call on symbolic Keras tensors into a layer.

Stored `.keras` files refer to this module by name, so the module must not move.
"""

import base64
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler._core.arguments import unmasked
from tf_resampler._core.shapes import is_tensor

# Every public function, under the key in its `@public(key)` decorator. Saved layers store the key.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
# A constant with more elements than this becomes a weight of the layer, and the layer's
# configuration holds its bytes in place of a list.
_MOST_INLINE = 1024


class SamplingLayer(tf.keras.layers.Layer):
    """The base class of every layer in the package.

    Keras's automatic cast is off, since it would narrow coordinates under mixed precision.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        if (backend := tf.keras.backend.backend()) != "tensorflow":
            raise RuntimeError(
                f"tf_resampler needs Keras on its TensorFlow backend, not {backend!r}: "
                "set KERAS_BACKEND=tensorflow"
            )

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        items = tf.nest.flatten(inputs)
        for item in filter(is_symbolic, items):
            if _package_of(type(item)) != _package_of(tf.keras.layers.Layer):
                raise TypeError(
                    f"tf_resampler got a tensor of {_package_of(type(item))}, which is not "
                    "tf.keras: before importing TensorFlow, set TF_USE_LEGACY_KERAS to 1 for "
                    "tf_keras, or unset it for keras"
                )
        if not all(map(is_tensor, items)):
            inputs = tf.nest.map_structure(_in_own_dtype, unmasked(inputs, "an input"))
        return super().__call__(inputs, *args, **kwargs)


def _in_own_dtype(value: Any) -> Any:
    """Converts a NumPy array to a tensor, since early Keras 3 casts arrays despite `autocast`."""
    return tf.convert_to_tensor(value) if isinstance(value, np.ndarray | np.generic) else value


def _package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


@tf.keras.utils.register_keras_serializable("tf_resampler")
class FunctionCall(SamplingLayer):
    """A layer that calls the public function whose key is `function`.

    `symbolic` names the argument that each of the layer's inputs fills. A name that ends in "[]" is
    an item of a list. `constants` holds the other arguments.

    A constant array is stored as a dict with its `array_dtype`. A small array adds its `parts`: the
    real part, and any imaginary part. A large array adds the `shape` and `bytes` of those parts,
    which become a weight.
    """

    def __init__(
        self, function: str, symbolic: list[str], constants: dict[str, Any], **kwargs: Any
    ) -> None:
        # Under a mixed policy, Keras would narrow the constants that are stored as weights.
        super().__init__(**{**kwargs, "dtype": "float32"})
        config = {"function": function, "symbolic": symbolic, "constants": constants}
        # Keep the configuration in a closure. In an attribute, Keras would replace its lists with
        # tracking wrappers.
        self._own_config: Callable[[], dict[str, Any]] = lambda: config
        self.arrays = [
            self.add_weight(
                name=name,
                shape=tuple(constants[name]["shape"]),
                dtype=_stored_dtype(constants[name]["array_dtype"]),
                initializer="zeros",
                trainable=False,
            )
            for name in self.array_names()
        ]
        for name, weight in zip(self.array_names(), self.arrays, strict=True):
            if encoded := constants[name].get("bytes"):
                dtype = _stored_dtype(constants[name]["array_dtype"])
                with tf.init_scope():
                    weight.assign(
                        np.frombuffer(base64.b64decode(encoded), dtype).reshape(weight.shape)
                    )

    def array_names(self) -> list[str]:
        constants = self._own_config()["constants"]
        return sorted(k for k, v in constants.items() if isinstance(v, dict) and "shape" in v)

    def call(self, inputs: list[tf.Tensor]) -> Any:
        config = self._own_config()
        weights = dict(zip(self.array_names(), self.arrays, strict=True))
        arguments = {k: _restored(v, weights.get(k)) for k, v in config["constants"].items()}
        # Keras 2 unwraps a list of one tensor when it loads a model.
        for name, tensor in zip(config["symbolic"], tf.nest.flatten(inputs), strict=True):
            if name.endswith("[]"):
                arguments.setdefault(name[:-2], []).append(tensor)
            else:
                arguments[name] = tensor
        return FUNCTIONS[config["function"]](**arguments)

    def get_config(self) -> dict[str, Any]:
        config = self._own_config()
        constants = dict(config["constants"])
        for name, weight in zip(self.array_names(), self.arrays, strict=True):
            with tf.init_scope():
                constants[name] = {**constants[name], "bytes": _encoded(weight.numpy())}
        return {**super().get_config(), **config, "constants": constants, "format": 2}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        config = dict(config)
        # In files of format 1, `affine_transform` always clipped points behind the camera.
        if config.pop("format", 1) == 1 and config["function"] == "affine_transform":
            config["constants"] = {**config["constants"], "clip_behind": True}
        return cls(**config)


def _encoded(parts: np.ndarray) -> str:
    return base64.b64encode(parts.tobytes()).decode()


def _stored_dtype(name: str) -> str:
    return "float32" if name == "bfloat16" else str(tf.as_dtype(name).real_dtype.name)


def _parts(value: Any) -> np.ndarray:
    """Stacks an array's real part, and its imaginary part if it has one, on a new first axis."""
    array = np.asarray(value)
    parts = [array.real, array.imag] if np.iscomplexobj(array) else [array]
    return np.stack(parts).astype(_stored_dtype(array.dtype.name))


def _storable(name: str, value: Any, whole: bool = True) -> Any:
    """Converts a constant argument for a layer's configuration.

    `whole` is false for an item of a list, which cannot become a weight.
    """
    if isinstance(value, tf.Variable) or hasattr(value, "trainable"):
        raise TypeError(f"{name} is a variable, which Keras would not train: use it inside a layer")
    if is_symbolic(value):
        raise TypeError(f"{name} lists symbolic tensors: stack them into one")
    if isinstance(value, list | tuple):
        return [_storable(name, item, False) for item in value]
    if not hasattr(value, "dtype") and not isinstance(value, complex):
        return value
    dtype, parts = np.asarray(value).dtype.name, _parts(value)
    if whole and parts.size > _MOST_INLINE:
        return {"array_dtype": dtype, "shape": list(parts.shape), "bytes": _encoded(parts)}
    return {"array_dtype": dtype, "parts": parts.tolist(), "is_tensor": is_tensor(value)}


def _restored(value: Any, weight: Any = None) -> Any:
    """Undoes `_storable`. `weight` holds the values of a large array."""
    if isinstance(value, list | tuple):
        return [_restored(item) for item in value]
    if not isinstance(value, dict):
        return value
    dtype = tf.as_dtype(value["array_dtype"])
    if weight is not None:
        parts = tf.convert_to_tensor(weight)
        return (
            tf.complex(*tf.unstack(parts))
            if dtype.is_complex
            else tf.cast(tf.squeeze(parts, 0), dtype)
        )
    array = np.array(value["parts"][0], dtype.as_numpy_dtype)
    if dtype.is_complex:
        array.imag = value["parts"][1]
    # Restore tensors as tensors and arrays as arrays. The difference matters: the public functions
    # keep a float64 tensor's precision, but may narrow a NumPy array of parameters to float32.
    return tf.constant(array) if value.get("is_tensor", True) else array


def is_symbolic(value: Any) -> bool:
    return type(value).__name__ == "KerasTensor"


def _is_pyramid(value: Any) -> bool:
    """Whether `value` is a list of symbolic feature maps, such as the levels of a pyramid."""
    items = value if isinstance(value, list | tuple) else ()
    return bool(items) and all(is_symbolic(x) and len(x.shape) > 2 for x in items)


def is_layer_input(value: Any) -> bool:
    return is_symbolic(value) or _is_pyramid(value)


def call_as_layer(key: str, arguments: dict[str, Any]) -> Any:
    """Calls a public function through a `FunctionCall` layer, on its symbolic arguments."""
    names, inputs, constants = [], [], {}
    for name, value in arguments.items():
        if is_layer_input(value):
            inputs += tf.nest.flatten(value)
            names += [name] if is_symbolic(value) else [f"{name}[]"] * len(value)
        else:
            constants[name] = _storable(name, value)
    return FunctionCall(key, names, constants)(inputs)
