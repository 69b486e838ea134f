"""`python -m tools.check_compilers` builds and tests with old and new compilers.

They come from conda-forge, so it needs micromamba.
"""

import argparse
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from _build import compiler, recipe

from tools import ROOT, environments, standalone

_GCC = f"{platform.machine()}-conda-linux-gnu-g++"
# For each compiler: its conda packages, and the name of its program.
_COMPILERS = {
    "g++9": (("gxx_impl_linux-64=9",), _GCC),
    "g++": (("gxx_impl_linux-64",), _GCC),
    "clang": (("clangxx",), "clang++"),
}
_TESTS = ("tests/sampler/test_against_reference.py", "tests/integration/test_graphs.py")


def _parse(scratch: Path) -> None:
    """Checks the syntax of each source once, using the widest instruction set for cpu/vector."""
    units = {unit.source: unit for unit in reversed(recipe.kernel_units())}
    parsed = standalone.with_flags([*recipe.binding_units(), *units.values()], ["-fsyntax-only"])
    compiler.compile_units(parsed, scratch)


def _build_and_test(scratch: Path) -> None:
    """Builds and tests a copy of the tree, so that no other compiler's build is found."""
    unwanted = shutil.ignore_patterns("_built", "__pycache__")
    for name in ("cc", "tests", "tf_resampler", "tools"):
        shutil.copytree(ROOT / name, scratch / name, ignore=unwanted)
    shutil.copy(ROOT / "pyproject.toml", scratch)
    here = {"cwd": scratch, "env": environments.variables(XDG_CACHE_HOME=scratch, PYTHONPATH="")}
    build = ["tf_resampler", "build", "--force", "--every-isa"]
    for command in (build, ["tf_resampler", "check"], ["pytest", "-q", "-n2", *_TESTS]):
        environments.run(sys.executable, "-m", *command, **here)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.check_compilers", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_COMPILERS, default=_COMPILERS)
    parser.add_argument("--parse", action="store_true", help="only check that every unit parses")
    environments.add_keep_option(parser)
    arguments = parser.parse_args()
    for name in arguments.only:
        packages, program = _COMPILERS[name]
        with (
            environments.workspace(f"{name}-toolchain", arguments.keep) as toolchain,
            tempfile.TemporaryDirectory() as scratch,
        ):
            environments.create_conda(toolchain, *packages)
            os.environ["CXX"] = str(toolchain / "bin" / program)
            environments.run(os.environ["CXX"], "-dumpversion")
            (_parse if arguments.parse else _build_and_test)(Path(scratch))
        print(f"passed: {name}", flush=True)


if __name__ == "__main__":
    main()
