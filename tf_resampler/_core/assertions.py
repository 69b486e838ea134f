"""Checks of conditions that may be known at trace time, or only at run time."""

import contextvars
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tf_resampler._core.shapes import TensorLike, static_value

_T = TypeVar("_T")
_assertions = contextvars.ContextVar[list[tf.Operation] | None]("assertions", default=None)


def require(condition: bool | tf.Tensor, message: str, *evidence: TensorLike) -> None:
    """Raises `ValueError` if `condition` is known to be false; if unknown, asserts it in the graph.

    The values in `evidence` are appended to the message.
    """
    if condition is True:
        return
    known = static_value(condition)
    if known is None:
        assertion = tf.debugging.Assert(tf.reduce_all(condition), [message, *evidence], summarize=8)
        if (pending := _assertions.get()) is not None:
            pending.append(assertion)
    elif not np.all(known):
        shown = [x if (value := tf.get_static_value(x)) is None else value for x in evidence]
        raise ValueError(" ".join(map(str, [message, *shown])))


def checked(
    values: tf.Tensor, condition: bool | tf.Tensor, message: str, *evidence: TensorLike
) -> tf.Tensor:
    """Checks `condition` as `require` does, and returns `values`.

    Wherever the condition fails at run time, the returned values are NaN. XLA and model exports
    drop assertions, so there the NaN is the only sign of the failure.
    """
    require(condition, message, *evidence)
    if isinstance(condition, bool) or static_value(condition) is not None:
        return values
    return values + tf.cast(nan_unless(condition), values.dtype)


def nan_unless(condition: tf.Tensor) -> tf.Tensor:
    """Returns zero where `condition` is true, and NaN elsewhere.

    The NaN is computed, since a NaN constant would trip `tf.debugging.enable_check_numerics`.
    """
    return tf.sqrt(tf.cast(condition, tf.float32) - 1)


def with_assertions(build: Callable[[], _T]) -> _T:
    """Returns `build()`, with a control dependency on the assertions that `build` made.

    Only assertions made by `require` count. Without the dependency, a TensorFlow 1 Session would
    skip them, since it runs only the ops that a result depends on.
    """
    pending: list[tf.Operation] = []
    token = _assertions.set(pending)
    try:
        result = build()
    finally:
        _assertions.reset(token)
    own = [op for op in pending if op is not None and op.graph is tf.compat.v1.get_default_graph()]
    if own:
        with tf.control_dependencies(own):
            result = tf.nest.map_structure(tf.identity, result)
    return result
