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


def build(name: str, units: Sequence[recipe.Unit], link_flags: Sequence[str] = ()) -> Path:
    """A shared library if `name` ends in .so, and otherwise a program."""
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
    """The CUDA kernels then run on the host, in place of the driver."""
    kept = [unit for unit in units if unit.source != "cc/cuda/stream.cc"]
    return [_check_unit("emulation"), *kept]


def fuzzer(units: Sequence[recipe.Unit]) -> list[recipe.Unit]:
    """It enters below the ops."""
    kept = [unit for unit in units if not unit.source.startswith("cc/ops/")]
    return [*kept, _check_unit("fuzz"), _check_unit("fuzz_separable"), _check_unit("fuzz_sums")]


def kernels_library() -> Path:
    """The library that an import would load. It is built if there is none."""
    built = store.find(*targets.kernels_with())
    return (built or [store.add(targets.kernels(), store.store_for_imports())])[0] / recipe.KERNELS


def emulated_library() -> Path:
    """The ops with emulated CUDA kernels. For the CPU's it turns to the ordinary library."""
    units = emulated([unit for unit in recipe.kernel_units() if "cc/cpu/" not in unit.source])
    cpu = kernels_library()
    link_flags = [str(cpu), f"-Wl,-rpath,{cpu.parent}", "-Wl,-Bsymbolic"]
    return build("emulated.so", with_flags(units, [*QUICK_FLAGS, "-UNDEBUG"]), link_flags)
