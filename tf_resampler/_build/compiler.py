"""Runs the compilers, as many at a time as there are cores."""

import os
import shlex
import subprocess
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import recipe


class BuildError(RuntimeError):
    pass


class CompilerError(BuildError):
    """The compiler finished and reported an error, so running it again would not help."""


def _run(*arguments: str | Path) -> None:
    compiler = recipe.find_compiler()
    if compiler is None:
        raise BuildError(recipe.MISSING_COMPILER)
    command = [*compiler, *map(str, arguments)]
    # The paths of sources, includes and `.incbin` files are relative to the source root.
    result = subprocess.run(command, cwd=recipe.SOURCE_ROOT, capture_output=True, errors="replace")
    if result.returncode < 0:
        raise BuildError(f"the compiler was stopped by signal {-result.returncode}")
    if result.returncode:
        raise CompilerError(f"{result.stderr}{result.stdout}\n{shlex.join(command)}\n")


def compile_units(
    units: Sequence[recipe.Unit], folder: Path, optional: Collection[str] = ()
) -> dict[str, Path]:
    """Compiles `units` into `folder`, and returns the object files by unit name.

    If a unit named in `optional` fails, it leaves `<name>.log` and no object, and nothing is
    raised.
    """
    objects = {unit.name: folder.resolve() / f"{unit.name}.o" for unit in units}

    def compile_one(unit: recipe.Unit) -> None:
        try:
            _run(*unit.flags, "-I.", "-c", unit.source, "-o", objects[unit.name])
        except CompilerError as error:
            if unit.name not in optional:
                raise
            (folder / f"{unit.name}.log").write_text(str(error), "utf-8")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for done, _ in enumerate(pool.map(compile_one, units), 1):
            if sys.stderr.isatty():
                print(f"[{done}/{len(units)}]", end="\r", file=sys.stderr, flush=True)
    return {name: path for name, path in objects.items() if path.exists()}


def link(inputs: Sequence[Path], output: Path, flags: Sequence[str]) -> Path:
    """Links a shared library if `output` has the suffix .so, and otherwise a program."""
    shared = ["-shared", f"-Wl,-soname,{output.name}"] if ".so" in output.suffixes else []
    _run(*shared, *(path.resolve() for path in inputs), *flags, "-o", output.resolve())
    return output


def link_for_loading(inputs: Sequence[Path], output: Path, flags: Sequence[str]) -> None:
    """Links a library for Python to load, with a static libstdc++ if the compiler has one.

    The libstdc++ that Python loads may be older than the compiler's, as it is in conda.
    """
    own_libstdcxx = ("-static-libstdc++", "-Wl,--exclude-libs,ALL", "-Wl,--gc-sections")
    try:
        link(inputs, output, [*flags, *own_libstdcxx])
    except CompilerError:
        link(inputs, output, flags)  # Fedora ships the static libstdc++ in a separate package.


def link_by_names(unit: Path, output: Path, libraries: Sequence[str]) -> None:
    """Links `unit` against `libraries` by name only. Load those libraries before `output`.

    Reading TensorFlow's symbols would make linking as slow as compiling, so the linker gets empty
    libraries of the same names. With `-z now`, a missing symbol then fails the load, before any of
    the code in `output` has run.
    """
    empty = ["-nostdlib", "-xc++", os.devnull]
    stand_ins = [str(link([], unit.parent / name, empty)) for name in libraries]
    link_for_loading([unit], output, ["-s", "-Wl,-z,now", "-Wl,--no-as-needed", *stand_ins])
