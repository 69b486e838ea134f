"""Stops `backend("portable")` from reusing `tf.function` traces that contain the native ops.

A `tf.function` in a layer, or around a model, is usually traced in training, and an export would
reuse that trace. TensorFlow has no public way to extend the key of its trace cache, so the cache's
methods are wrapped for as long as a `backend("portable")` block is open.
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
# The cache's original `lookup` and `add` methods, once for each open block on any thread.
_blocks: list[tuple[Any, Any]] = []
_known = weakref.WeakKeyDictionary[Any, bool]()


def _holds_kernels(trace: Any) -> bool:
    if trace not in _known:
        types = op_types_of(trace.graph)
        _known[trace] = any(name.startswith(("ResamplerV2", "Addons>Resampler")) for name in types)
    return _known[trace]


def _aside(context: Any) -> Any:
    """Returns the separate cache context under which portable traces are stored."""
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
    """While `is_portable()`, retraces any function whose cached trace contains the native ops.

    The old trace stays in the cache for later calls.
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
