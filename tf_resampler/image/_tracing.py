"""The members that Addons' functions have for being `tf.function`s."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf


class _Attributes(dict[str, Any]):
    """Does not list a `tf.function`'s members. Decorators copy what is listed, so a real
    `tf.function` around ours would have its own `get_concrete_function` replaced."""

    def __iter__(self) -> Iterator[str]:
        hidden = ("get_concrete_function", "python_function")
        return (name for name in super().__iter__() if name not in hidden)

    def keys(self) -> Any:
        return list(self)


def add_tracing(function: Callable[..., Any]) -> None:
    """Gives a function the usual members of a `tf.function`, without the cost of calling one."""

    def get_concrete_function(*args: Any, **kwargs: Any) -> Any:
        # A new one each time, since a trace keeps its backend.
        return tf.function(function, autograph=False).get_concrete_function(*args, **kwargs)

    function.__dict__ = _Attributes(
        function.__dict__, get_concrete_function=get_concrete_function, python_function=function
    )
