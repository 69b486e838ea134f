"""Builds the kernels without TensorFlow, under build/, and reuses what is up to date."""

import dataclasses
import fcntl
import hashlib
from collections.abc import Sequence
from pathlib import Path

from _build import compiler, recipe, store, targets

from tools import ROOT

LINK_FLAGS = ("-pthread", "-ldl")
# Unoptimised and not inlined, the kernels compile in a fraction of the time.
QUICK_FLAGS = ("-O0", "-g1", "-Dalways_inline=unused", "-Dflatten=unused")
# The fuzzer's sources in cc/check, except fuzz.cc, which holds its `main` and its allocator.
CHECKS = ("fuzz_sampler", "reference", "fuzz_separable", "fuzz_sums")


def build(name: str, units: Sequence[recipe.Unit], link_flags: Sequence[str] = ()) -> Path:
    """Builds a shared library if `name` ends in .so, and otherwise a program."""
    sources = recipe.source_digest("core", "cpu", "cuda", "ops", "check")
    identity = repr((units, link_flags, sources, recipe.find_compiler()))
    folder = ROOT / "build" / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / name).exists():
            objects = compiler.compile_units(units, folder)
            compiler.link(list(objects.values()), folder / name, [*link_flags, *LINK_FLAGS])
    return folder / name


def with_flags(units: Sequence[recipe.Unit], flags: Sequence[str]) -> list[recipe.Unit]:
    return [dataclasses.replace(unit, flags=(*unit.flags, *flags)) for unit in units]


def _check_unit(name: str) -> recipe.Unit:
    return recipe.Unit(name, f"cc/check/{name}.cc", (*recipe.COMMON_FLAGS, "-O1"))


def emulated(units: Sequence[recipe.Unit]) -> list[recipe.Unit]:
    """Returns `units` with the CUDA driver replaced by an emulator that runs on the host."""
    kept = [unit for unit in units if unit.source != "cc/cuda/stream.cc"]
    return [_check_unit("emulation"), *kept]


def _fuzzer_units() -> list[recipe.Unit]:
    return [_check_unit(name) for name in (*CHECKS, "fuzz")]


def fuzzer(units: Sequence[recipe.Unit]) -> list[recipe.Unit]:
    """Returns the units of a fuzzer with its own build of the kernels. It bypasses cc/ops."""
    return [*(unit for unit in units if not unit.source.startswith("cc/ops/")), *_fuzzer_units()]


def kernels_library(*instruction_sets: str) -> Path:
    """Returns the library that an import would load, building one with these sets if needed."""
    built = store.find(*targets.kernels_with(*instruction_sets))
    missing = targets.kernels(instruction_sets or None)
    return (built or [store.add(missing, store.store_for_imports())])[0] / recipe.KERNELS


def _linked_to(library: Path) -> list[str]:
    return [str(library), f"-Wl,-rpath,{library.parent}"]


def emulated_library() -> Path:
    """Builds the ops with emulated CUDA kernels. The CPU kernels come from the usual library."""
    units = emulated([unit for unit in recipe.kernel_units() if "cc/cpu/" not in unit.source])
    # The fuzzer calls this library's C++ functions too.
    units = with_flags(units, [*QUICK_FLAGS, "-UNDEBUG", "-fvisibility=default"])
    return build("emulated.so", units, [*_linked_to(kernels_library()), "-Wl,-Bsymbolic"])


def fuzzer_of_shipped_kernels() -> Path:
    """Builds the fuzzer against the CPU kernels that an import loads and the emulated CUDA ones."""
    cpu = kernels_library(*recipe.runnable_sets())
    # Both libraries define the CUDA functions, and the first one that is named wins.
    return build("fuzz", _fuzzer_units(), [*_linked_to(emulated_library()), *_linked_to(cpu)])
