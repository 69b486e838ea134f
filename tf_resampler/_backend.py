"""Decides, call by call, between the native kernels and the portable path."""

import contextlib
import contextvars
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tf_resampler import _traces
from tf_resampler._core.options import choose
from tf_resampler._native import gpu, loader
from tf_resampler._tf_private import (
    eager_device,
    enclosing_xla_context,
    scoped_devices,
    variable_creators,
)

_BACKENDS = ("auto", "native", "portable")
_default = choose("TF_RESAMPLER_BACKEND", os.getenv("TF_RESAMPLER_BACKEND") or "auto", _BACKENDS)
_chosen = contextvars.ContextVar[str | None]("tf_resampler_backend", default=None)


class _Marker(NamedTuple):
    """A variable creator that changes nothing, and records the choice of a `with backend()` block.

    The replica threads of a `tf.distribute` strategy inherit variable creators but not context
    variables, so this marker is how the choice reaches those threads.
    """

    backend: str

    def __call__(self, create: Callable[..., Any], **arguments: Any) -> Any:
        return create(**arguments)


def current() -> str:
    name = _chosen.get()
    if name is None and _open_blocks and tf.distribute.has_strategy():
        markers = (x.backend for x in reversed(variable_creators()) if isinstance(x, _Marker))
        name = next(markers, None)
    return name or _default


_open_blocks: list[str] = []  # the backend of every open `backend` block, on any thread


@contextlib.contextmanager
def backend(name: str) -> Iterator[None]:
    """Chooses between the native kernels and standard ops for the calls in a `with` block.

    Outside any block, the backend is the value of the environment variable `TF_RESAMPLER_BACKEND`,
    or `"auto"` if that variable is unset. The variable is read when the package is imported.

    A block's choice applies to the current thread, and to the `tf.distribute` replicas that the
    thread runs. A `tf.function` keeps the backend that it was traced with, with one exception:
    under `"portable"`, a function that was traced with the kernels is traced again. A model
    exported inside a `"portable"` block therefore contains no custom ops.

    >>> with tf_resampler.backend("portable"):
    ...     tf_resampler.resampler([[[0.0], [10.0]]], [[[0.25]]]).numpy().tolist()
    [[[2.5]]]

    Args:
        name: `"portable"` for standard TensorFlow ops, `"native"` to insist on the kernels, or
            `"auto"` for the kernels wherever they can run.
    """
    name = choose("backend", name, _BACKENDS)
    traces = _traces.kept_apart(lambda: current() == "portable")
    token = _chosen.set(name)
    _open_blocks.append(name)
    try:
        with (
            tf.variable_creator_scope(_Marker(name)),
            traces if name == "portable" else contextlib.nullcontext(),
        ):
            yield
    finally:
        _open_blocks.remove(name)
        _chosen.reset(token)


@functools.cache
def _warn_once(obstacle: str) -> None:
    warnings.warn(f"tf_resampler takes its slower portable path: {obstacle}", RuntimeWarning, 2)


def _obstacle() -> str:
    """Returns why the native kernels cannot be used on any device at present, or "" if they can."""
    library = loader.library
    if library is None:
        return loader.why_missing
    on_tpu = "TPUStrategy" in type(tf.distribute.get_strategy()).__name__
    if on_tpu or tf.config.get_visible_devices("TPU"):
        return "there are no TPU kernels; backend('portable') silences this"
    if not library.has_xla and enclosing_xla_context():
        return (
            f"XLA cannot call the kernels, since {library.why_no_xla}. Keras's `fit` uses XLA on a "
            "GPU by default: compile with jit_compile=False, or use TensorFlow 2.20 or later"
        )
    return ""


def _gpu_obstacle(scopes: Iterable[str]) -> str:
    """Returns why the GPU that `scopes` selects cannot run the kernels, or "" if nothing stops it.

    `scopes` lists device scopes, innermost first. With no scope TensorFlow chooses GPU:0, wherever
    the inputs are. If a traced call later runs on a GPU that cannot run the kernels, its op does
    the work on the CPU.
    """
    ordinals = gpu.ordinals() if loader.library else []
    if not ordinals:
        return ""
    specs = map(tf.DeviceSpec.from_string, scopes)
    device = next((spec for spec in specs if spec.device_type), tf.DeviceSpec(device_type="GPU"))
    index = device.device_index or 0
    if device.device_type != "GPU" or index >= len(ordinals):
        return ""
    cause = gpu.obstacle(ordinals[index])
    return cause and f"GPU:{index} cannot run the kernels: {cause}"


# Cached because eager calls must be cheap. The devices cannot change once an op has run.
@functools.cache
def _has_gpus() -> bool:
    return bool(gpu.ordinals())


@functools.cache
def _eager_obstacles(scope: str = "", _failed_gpus: int = 0) -> tuple[str, str]:
    return _obstacle(), _gpu_obstacle([scope])


def is_native(data: tf.Tensor) -> bool:
    """Whether the op that is about to be run or traced should use the native kernels.

    If the kernels cannot run, the backend `"auto"` warns, and the backend `"native"` raises.
    """
    name = current()
    if name == "portable":
        return False
    if tf.executing_eagerly():
        general, of_gpu = (
            _eager_obstacles(eager_device(), gpu.failed_count())
            if _has_gpus()
            else _eager_obstacles()
        )
    else:
        general, of_gpu = _obstacle(), _gpu_obstacle(scoped_devices())
    if not (general or of_gpu):
        return True
    if name == "auto":
        _warn_once(general or of_gpu)
        return False
    if of_gpu:
        raise RuntimeError(f"tf_resampler's native ops are unavailable: {of_gpu}")
    return bool(loader.require())
