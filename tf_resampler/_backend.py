"""Decides, call by call, between the native kernels and the portable path."""

import contextlib
import contextvars
import functools
import os
import warnings
from collections.abc import Iterator

import tensorflow as tf

from tf_resampler._core.options import choose
from tf_resampler._native import loader
from tf_resampler._tf_private import enclosing_xla_context

_BACKENDS = ("auto", "native", "portable")
_default = choose("TF_RESAMPLER_BACKEND", os.getenv("TF_RESAMPLER_BACKEND") or "auto", _BACKENDS)
_current = contextvars.ContextVar("tf_resampler_backend", default=_default)


@contextlib.contextmanager
def backend(name: str) -> Iterator[None]:
    """Selects what calls in a `with` block, on this thread, are built from.

    A `tf.function` keeps the backend that it was traced with.

    Args:
        name: `"portable"` for standard TensorFlow ops, `"native"` to insist on the kernels, or
            `"auto"` for the kernels wherever they can run. The default is `"auto"`, or the
            environment variable `TF_RESAMPLER_BACKEND`.
    """
    token = _current.set(choose("backend", name, _BACKENDS))
    try:
        yield
    finally:
        _current.reset(token)


@functools.cache
def _warn_once(obstacle: str) -> None:
    warnings.warn(f"tf_resampler takes its slower portable path: {obstacle}", RuntimeWarning, 2)


def _obstacle() -> str:
    """Why the kernels cannot serve this call, if they cannot."""
    library = loader.library
    if library is None:
        return loader.why_missing
    if not library.has_cuda and tf.config.get_visible_devices("GPU"):
        return (
            "there is a GPU, but the kernels were built without CUDA; "
            f"with nvcc on the PATH, run `{loader.BUILD_COMMAND}`"
        )
    on_tpu = "TPUStrategy" in type(tf.distribute.get_strategy()).__name__
    if on_tpu or tf.config.get_visible_devices("TPU"):
        return "there are no TPU kernels; backend('portable') silences this"
    if not library.has_xla and enclosing_xla_context():
        return f"XLA cannot call the kernels in TensorFlow {tf.__version__}"
    return ""


# Eager calls must be cheap, and the devices are fixed once one has run.
_eager_obstacle = functools.cache(_obstacle)


def is_native(data: tf.Tensor) -> bool:
    name = _current.get()
    if name == "auto":
        obstacle = _eager_obstacle() if tf.executing_eagerly() else _obstacle()
        if obstacle:
            _warn_once(obstacle)
        return not obstacle
    return name == "native" and bool(loader.require())
