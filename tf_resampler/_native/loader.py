"""Loads the kernels and their binding to the installed TensorFlow, and builds what is missing."""

import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import tensorflow as tf

from tf_resampler._build import compiler, recipe, store, targets

BUILD_COMMAND = "python -m tf_resampler build"
_REBUILD = f"run `{BUILD_COMMAND} --force`"

_Opened = TypeVar("_Opened")


@dataclass(frozen=True)
class Library:
    kernels: ctypes.CDLL
    ops: ModuleType
    folder: Path  # the folder of the TensorFlow binding
    bindings: tuple[ctypes.CDLL, ...]
    why_no_xla: str

    @property
    def built_for(self) -> str:
        return self.folder.name.removeprefix("binding-").rpartition("-")[0]

    @property
    def has_xla(self) -> bool:
        return not self.why_no_xla

    @property
    def isa(self) -> str:
        return str(self.kernels.tfr_cpu_isa().decode())

    @property
    def supported_isas(self) -> list[str]:
        return str(self.kernels.tfr_cpu_supported_isas().decode()).split()

    @property
    def faster_isa(self) -> str | None:
        """This processor's fastest instruction set if the kernels lack it, and otherwise None."""
        fastest = recipe.runnable_sets()[0]
        return None if fastest in self.supported_isas else fastest

    def select_isa(self, name: str) -> None:
        if self.kernels.tfr_cpu_select_isa(name.lower().encode()):
            raise ValueError(
                f"the instruction set {name!r} is missing from this processor or from this build "
                f"of the kernels: choose one of {self.supported_isas}"
            )


class UnavailableError(Exception):
    """Raised when a library cannot be built or loaded. The message gives the cause and the cure."""


def open_kernels(folder: Path) -> ctypes.CDLL:
    kernels = ctypes.CDLL(str(folder / recipe.KERNELS))
    for name in ("tfr_cpu_isa", "tfr_cpu_supported_isas", "tfr_cpu_select_isa"):
        getattr(kernels, name).restype = ctypes.c_char_p
    return kernels


def open_binding(folder: Path, kernels: ctypes.CDLL) -> Library:
    """Loads the TensorFlow binding in `folder`.

    The binding links to the kernels by name and not by path, so it uses the `kernels` already
    loaded.
    """

    def load(name: str) -> ModuleType:
        try:
            module: ModuleType = tf.load_op_library(str(folder / name))
        except tf.errors.NotFoundError as error:
            raise OSError(error.message) from None
        bindings.append(ctypes.CDLL(str(folder / name)))
        return module

    bindings: list[ctypes.CDLL] = []
    ops, why_no_xla = load(recipe.OPS), ""
    if (log := folder / targets.XLA_LOG).exists():
        why_no_xla = f"its XLA binding did not build: {store.first_error(log)}; {_REBUILD}"
    elif not (folder / recipe.XLA).exists():
        why_no_xla = f"TensorFlow {tf.__version__} lacks XLA's headers, which came with 2.20"
    else:
        try:
            load(recipe.XLA)
        except OSError as error:
            why_no_xla = f"its XLA binding does not load ({error}); {_REBUILD}"
    return Library(kernels, ops, folder, tuple(bindings), why_no_xla)


def _build(target: targets.Target) -> Path:
    try:
        if not recipe.may_build():
            raise compiler.BuildError("TF_RESAMPLER_BUILD is 0")
        return store.add_once(target, store.store_for_imports())
    except (compiler.BuildError, OSError) as error:
        raise UnavailableError(
            f"it lacks {target.description}, since {error}; to build, run `{BUILD_COMMAND}`"
        ) from None


def _open(opener: Callable[[Path], _Opened], target: targets.Target, others: list[Path]) -> _Opened:
    """Opens the first build that loads: one of the folders `others`, or else a build of `target`.

    If none of `others` loads and `target` is missing, `target` is built.
    """
    for folder in others:
        try:
            return opener(folder)
        except OSError:
            # A build that fails to load was made for a slightly different system or TensorFlow.
            continue
    for folder in store.find(target) or [_build(target)]:
        try:
            return opener(folder)
        except OSError as error:
            cause = error
    raise UnavailableError(f"it cannot load {target.description} ({cause}); {_REBUILD}")


def _pinned_isa() -> list[str]:
    name = os.environ.get("TF_RESAMPLER_ISA", "").lower()
    if name and name not in (runnable := recipe.runnable_sets()):
        raise ValueError(
            f"TF_RESAMPLER_ISA must be one of {runnable} on this machine, not {name!r}"
        )
    return [name] if name else []


def _load() -> tuple[Library | None, str]:
    """Returns the library and "", or else None and a message that gives the cause and the cure."""
    if cause := recipe.why_no_kernels():
        return None, cause
    pinned = _pinned_isa()
    try:
        built = store.find(*targets.kernels_with(*pinned))
        kernels = _open(open_kernels, targets.kernels(pinned or None), built)
        binding = targets.binding()
        shipped = [] if store.find(binding) else store.find(targets.binding(for_release=True))
        found = _open(lambda folder: open_binding(folder, kernels), binding, shipped)
    except UnavailableError as error:
        return None, str(error)
    for name in pinned:
        found.select_isa(name)
    return found, ""


def _is_build_command() -> bool:
    """Whether this process is `python -m tf_resampler build`, which must load nothing on import.

    That command imports the package before it can read its flags, and later loads what it builds.
    """
    return sys.argv[:2] == ["-m", "build"] and sys.orig_argv[-len(sys.argv)] == "tf_resampler"


# Loaded on import, so that a SavedModel finds the ops.
library, why_missing = (None, "it is being built") if _is_build_command() else _load()


def require() -> Library:
    if library is None:
        raise RuntimeError(f"tf_resampler's native ops are unavailable: {why_missing}")
    return library
