"""Stops `backend("portable")` from reusing cached traces that contain native ops.

A `tf.function` in a layer, or around a model, may have been traced with native ops in training, and
an export would reuse that trace. TensorFlow has no public way to extend its cache's key. So the
cache's methods are wrapped for as long as a `backend` block is open.
"""

import contextlib
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from tf_resampler._tf_private import op_types_of, private

_CACHES, _FEATURE = "core.function.polymorphism.function_cache", "backend('portable')"
_lock = threading.Lock()
# One entry per open `kept_apart` context, on any thread. Each holds the original `lookup` and `add`
# methods of TensorFlow's function cache.
_blocks: list[tuple[Any, Any]] = []
_known = weakref.WeakKeyDictionary[Any, bool]()


def _holds_kernels(trace: Any) -> bool:
    if trace not in _known:
        types = op_types_of(trace.graph)
        _known[trace] = any(name.startswith(("ResamplerV2", "Addons>Resampler")) for name in types)
    return _known[trace]


def _aside(context: Any) -> Any:
    """The cache context under which a portable trace is stored beside a native one."""
    return private(f"{_CACHES}:FunctionContext", _FEATURE)(("tf_resampler portable", context))


def _wrapped(lookup: Any, add: Any, is_portable: Callable[[], bool]) -> tuple[Any, Any]:
    def portable_lookup(cache: Any, signature: Any, context: Any = None) -> Any:
        found = lookup(cache, signature, context)
        if found is not None and is_portable() and _holds_kernels(found):
            return lookup(cache, signature, _aside(context))
        return found

    def portable_add(cache: Any, trace: Any, context: Any = None) -> None:
        if is_portable():
            if _holds_kernels(trace):
                message = (
                    f"{trace.graph.name} holds tf_resampler's native ops although the backend "
                )
                message += "is 'portable', as when it calls a loaded model or a concrete function"
                warnings.warn(message, RuntimeWarning, 2)
            old = lookup(cache, trace.function_type, context)
            if _holds_kernels(trace) or (old is not None and _holds_kernels(old)):
                add(cache, trace, _aside(context))
                if old is not None:
                    return
        add(cache, trace, context)

    return portable_lookup, portable_add


@contextlib.contextmanager
def kept_apart(is_portable: Callable[[], bool]) -> Iterator[None]:
    """A context in which a `tf.function` is retraced if its cached trace has native ops.

    That happens only while `is_portable()` is true. The native trace stays in the cache for later
    calls.
    """
    cache = private(f"{_CACHES}:FunctionCache", _FEATURE)
    with _lock:
        lookup, add = (
            _blocks[0] if _blocks else (private(k, _FEATURE, cache) for k in ("lookup", "add"))
        )
        cache.lookup, cache.add = _wrapped(lookup, add, is_portable)
        _blocks.append((lookup, add))
    try:
        yield
    finally:
        with _lock:
            _blocks.pop()
            if not _blocks:
                cache.lookup, cache.add = lookup, add
