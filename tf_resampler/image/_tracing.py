"""Gives plain functions the attributes `get_concrete_function` and `python_function`.

Some of Addons' functions are `tf.function`s, so code written for Addons may use these attributes.
"""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf


class _Attributes(dict[str, Any]):
    """A function's `__dict__` that hides the `tf.function` attributes from iteration.

    Decorators copy the attributes that a `__dict__` lists. A real `tf.function` around one of our
    functions would otherwise have its own `get_concrete_function` replaced.
    """

    def __iter__(self) -> Iterator[str]:
        hidden = ("get_concrete_function", "python_function")
        return (name for name in super().__iter__() if name not in hidden)

    def keys(self) -> Any:
        return list(self)


def add_tracing(function: Callable[..., Any]) -> None:
    """Gives `function` two attributes of a `tf.function`, but not its overhead on each call."""

    def get_concrete_function(*args: Any, **kwargs: Any) -> Any:
        # Make a fresh `tf.function` each time, since a cached trace keeps its backend.
        return tf.function(function, autograph=False).get_concrete_function(*args, **kwargs)

    function.__dict__ = _Attributes(
        function.__dict__, get_concrete_function=get_concrete_function, python_function=function
    )
