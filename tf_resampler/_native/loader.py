"""Loads the native libraries, if a build matches the installed TensorFlow."""

import ctypes
import os
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import tensorflow as tf

from tf_resampler._build import recipe, store

BUILD_COMMAND = "python -m tf_resampler build"


@dataclass(frozen=True)
class Library:
    folder: Path
    manifest: store.Manifest
    kernels: ctypes.CDLL
    ops: ModuleType
    has_xla: bool

    @property
    def built_for(self) -> str:
        return self.manifest.tensorflow

    @property
    def why_no_xla(self) -> str:
        return f"see {self.folder / 'xla.log'}"

    @property
    def has_cuda(self) -> bool:
        return bool(self.kernels.tfr_cuda_built())

    @property
    def isa(self) -> str:
        return str(self.kernels.tfr_cpu_isa().decode())

    @property
    def supported_isas(self) -> list[str]:
        return str(self.kernels.tfr_cpu_supported_isas().decode()).split()

    def select_isa(self, name: str) -> None:
        if self.kernels.tfr_cpu_select_isa(name.lower().encode()):
            raise ValueError(
                f"TF_RESAMPLER_ISA must be one of {self.supported_isas} on this machine, "
                f"not {name!r}"
            )


def _open(folder: Path, manifest: store.Manifest) -> Library:
    kernels = ctypes.CDLL(str(folder / recipe.KERNELS))
    for name in ("tfr_cpu_isa", "tfr_cpu_supported_isas", "tfr_cpu_select_isa"):
        getattr(kernels, name).restype = ctypes.c_char_p
    ops = tf.load_op_library(str(folder / recipe.OPS))
    has_xla = (folder / recipe.XLA).exists()
    if has_xla:
        tf.load_op_library(str(folder / recipe.XLA))
    return Library(folder, manifest, kernels, ops, has_xla)


def _load() -> tuple[Library | None, str]:
    """The library, or why there is none and what repairs that."""
    wanted = store.wanted_manifest()
    builds = list(store.builds())
    repair = f"run `{BUILD_COMMAND}`"
    for folder, manifest in builds:
        if manifest.serves(wanted):
            try:
                return _open(folder, manifest), ""
            except (OSError, tf.errors.NotFoundError) as error:
                return None, f"its build does not load ({error}); run `{BUILD_COMMAND} --force`"
    if recipe.find_compiler() is None:
        repair = f"{recipe.MISSING_COMPILER}; then {repair}"
    versions = sorted({manifest.tensorflow for _, manifest in builds})
    if not versions:
        return None, f"its kernels are not built; {repair}"
    if wanted.tensorflow in versions:
        return None, f"its kernels were built from other sources or for another machine; {repair}"
    built_for = ", ".join(versions)
    return None, f"it was built for TensorFlow {built_for}, not {wanted.tensorflow}; {repair}"


# Loaded on import, so that a SavedModel finds the ops.
library, why_missing = _load()
if library and os.environ.get("TF_RESAMPLER_ISA"):
    library.select_isa(os.environ["TF_RESAMPLER_ISA"])


def require() -> Library:
    if library is None:
        raise RuntimeError(f"tf_resampler's native ops are unavailable: {why_missing}")
    return library
