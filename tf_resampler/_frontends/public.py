"""The `public` decorator, which handles options, assertions, masked arrays and Keras tensors."""

import contextlib
import functools
import inspect
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, get_args

import numpy as np
import tensorflow as tf

from tf_resampler._core.arguments import is_masked, unmasked
from tf_resampler._core.assertions import with_assertions
from tf_resampler._core.options import DEFAULTS, SamplerOptions, with_default_fill_mode
from tf_resampler._frontends.symbolic import FUNCTIONS, call_as_layer, is_layer_input
from tf_resampler._tf_private import EagerTensor, hide_from_autograph

_P = ParamSpec("_P")
OPTIONS_HEADING = "\n\nOptions:\n"
# Arguments of these types skip the search for masked arrays and Keras tensors. The search would
# measurably slow a small eager call.
_ORDINARY = frozenset(
    {EagerTensor, np.ndarray, np.float32, np.float64, np.int32, np.int64}
    | {str, bool, int, float, type(None), type, tf.DType, tf.TensorShape}
)


def options_of(function: Any, without: Collection[str] = (), **defaults: Any) -> dict[str, Any]:
    """Returns the default of each sampler option in the annotation of `function`'s `**options`.

    Options in `without` are left out, and `defaults` replaces the usual defaults.
    """
    without = [*without, "min_valid"] if "skip_nan" in without else without
    kinds = get_args(function.__annotations__.get("options"))
    names = [name for kind in kinds for name in kind.__annotations__ if name in DEFAULTS]
    return {name: defaults.get(name, DEFAULTS[name]) for name in names if name not in without}


def documented(docstring: str | None, options: Mapping[str, Any]) -> str | None:
    """Returns `docstring` with an appended section that describes `options`."""
    hints, indents = (
        SamplerOptions.__annotations__,
        {"initial_indent": " " * 4, "subsequent_indent": " " * 8},
    )
    entries = [
        f"{name}={value!r}: {hints[name].__metadata__[1]}" for name, value in options.items()
    ]
    section = "\n".join(textwrap.fill(entry, 92, **indents) for entry in entries)  # type: ignore[arg-type]
    return (
        inspect.cleandoc(docstring) + OPTIONS_HEADING + section
        if docstring and options
        else docstring
    )


def unknown_keywords(caller: str, given: Iterable[str], accepted: Collection[str]) -> TypeError:
    wrong = ", ".join(repr(name) for name in given if name not in accepted)
    return TypeError(
        f"{caller}() got an unexpected keyword argument {wrong}; it takes {', '.join(accepted)}"
    )


def _are_ordinary(values: Sequence[Any]) -> bool:
    """Whether `values` holds only `_ORDINARY` types, in lists and tuples of any depth."""
    for value in values:
        kind = type(value)
        if not (kind in _ORDINARY or (kind in (list, tuple) and _are_ordinary(value))):
            return False
    return True


def _holds_masks_or_symbols(value: Any) -> bool:
    """Whether an argument holds NumPy masked arrays or symbolic Keras tensors."""
    return is_layer_input(value) or any(map(is_masked, tf.nest.flatten(value)))


def public(
    key: str, without: Collection[str] = (), scoped: bool = False, **defaults: Any
) -> Callable[[Callable[_P, tf.Tensor]], Callable[_P, tf.Tensor]]:
    """Returns the decorator that makes a function part of the public API.

    The decorated function receives every one of its `**options`, with defaults filled in. The
    options are not listed one by one in its signature, since a `tf.function` would then bind them.
    Masked arrays are converted, and a call on symbolic Keras tensors becomes a layer.

    Args:
        key: The function's name in stored `.keras` files. A key must never change.
        without: The names of the sampler options that the function refuses.
        scoped: Whether to trace the ops in a name scope: the function's `name` argument, or else
            the function's own name.
        **defaults: The function's own defaults for sampler options, as in `fill_mode="nearest"`.
    """

    def decorate(function: Callable[_P, tf.Tensor]) -> Callable[_P, tf.Tensor]:
        options, signature = options_of(function, without, **defaults), inspect.signature(function)
        accepted = dict.fromkeys(
            name for name in (*signature.parameters, *options) if name != "options"
        )
        call: Callable[..., tf.Tensor] = function

        @functools.wraps(function)
        def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> tf.Tensor:
            if kwargs and not kwargs.keys() <= accepted.keys():
                raise unknown_keywords(function.__name__, kwargs, accepted)
            values = (*args, *kwargs.values())
            if not _are_ordinary(values) and any(map(_holds_masks_or_symbols, values)):
                named = signature.bind(*args, **kwargs).arguments
                named = named.pop("options", {}) | named
                named = {name: unmasked(given, name) for name, given in named.items()}
                if any(map(is_layer_input, named.values())):
                    return call_as_layer(key, named)
                return FUNCTIONS[key](**named)
            given: dict[str, Any] = kwargs
            if "fill_mode" in defaults:
                given = with_default_fill_mode(given, defaults["fill_mode"])
            if tf.executing_eagerly():
                return call(*args, **(options | given))
            scope = scoped and (
                signature.bind(*args, **kwargs).arguments.get("name") or function.__name__
            )
            with tf.name_scope(scope) if scope else contextlib.nullcontext():
                return with_assertions(lambda: call(*args, **(options | given)))

        assert key not in FUNCTIONS, key
        FUNCTIONS[key] = wrapper
        wrapper.__doc__ = documented(function.__doc__, options)
        # A `tf.function` that receives the wrapper as an argument would follow `__wrapped__`, and
        # call the undecorated function.
        del wrapper.__wrapped__
        wrapper.__dict__.update(option_defaults=options, __signature__=signature)
        hide_from_autograph(wrapper)
        return wrapper

    return decorate
