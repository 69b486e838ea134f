"""Runs the compilers, several at a time."""

import os
import subprocess
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from . import recipe


class BuildError(RuntimeError):
    pass


def _run(command: Sequence[str | Path]) -> None:
    result = subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode:
        raise BuildError(f"{' '.join(map(str, command))}\n{result.stdout}")


def _compiler() -> list[str]:
    command = recipe.find_compiler()
    if command is None:
        raise BuildError(recipe.MISSING_COMPILER)
    return command


def compile_units(
    units: Sequence[recipe.Unit], folder: Path, optional: Collection[str] = ()
) -> dict[str, Path]:
    """Returns the objects by name. An optional unit that fails leaves only its log, `name.log`."""
    finished = count(1)

    def compile_one(unit: recipe.Unit) -> None:
        files: list[str | Path] = [
            "-c",
            recipe.SOURCE_ROOT / unit.source,
            "-o",
            folder / f"{unit.name}.o",
        ]
        try:
            _run([*_compiler(), *unit.flags, f"-I{recipe.SOURCE_ROOT}", *files])
        except BuildError as error:
            if unit.name not in optional:
                raise
            (folder / f"{unit.name}.log").write_text(str(error))
        print(f"[{next(finished)}/{len(units)}] {unit.name}", file=sys.stderr, flush=True)

    print(f"compiling {len(units)} files", file=sys.stderr, flush=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_one, units))
    objects = {unit.name: folder / f"{unit.name}.o" for unit in units}
    return {name: path for name, path in objects.items() if path.exists()}


def link(inputs: Sequence[Path], output: Path, flags: Sequence[str]) -> Path:
    """Makes a shared library if `output` ends in .so, and otherwise a program."""
    shared = ["-shared", f"-Wl,-soname,{output.name}"] if output.suffix == ".so" else []
    _run([*_compiler(), *shared, *inputs, *flags, "-o", output])
    return output
