"""Creates environments outside the checkout, for other versions of TensorFlow. It needs uv."""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Add each new TensorFlow here. The release wheel has a binding for every one.
MINOR_VERSIONS = ("2.15", "2.16", "2.17", "2.18", "2.19", "2.20", "2.21", "2.22")
RELEASED_FOR = [
    f"{distribution}=={version}.*"
    for version in MINOR_VERSIONS
    for distribution in ("tensorflow", "tensorflow-cpu")
]
CONDA = "conda-forge"
FOR_TESTS = ["numdifftools", "pytest", "pytest-xdist", "scikit-image", "scipy", "setuptools>=77"]
FOR_TESTS += ["numpy<2.6"]  # as in pyproject.toml


def run(*command: str | Path, **options: object) -> None:
    print("+", *command, flush=True)
    subprocess.run(command, check=True, **options)


def add_keep_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keep", type=Path, help="a folder that keeps work for the next run")


@contextlib.contextmanager
def workspace(name: str, keep: Path | None) -> Iterator[Path]:
    """Yields a folder's path: under `keep` if that is given, and otherwise a temporary one."""
    with tempfile.TemporaryDirectory() as temporary:
        yield Path(keep or temporary, re.sub(r"[^\w.]+", "-", name).strip("-.")).resolve()


def create_conda(folder: Path, *packages: str) -> None:
    if not folder.exists():
        channel = ["--override-channels", "--channel", CONDA]
        run("micromamba", "create", "--quiet", "--yes", "--prefix", folder, *channel, *packages)


def install(python: Path, *requirements: str | Path) -> None:
    run("uv", "pip", "install", "--quiet", "--python", python, *requirements)


@contextlib.contextmanager
def with_packages(
    first: str, *others: str, keep: Path | None = None, base: str = sys.executable
) -> Iterator[Path]:
    """Yields the Python of an environment with these packages installed.

    The name `conda-forge` as `first` stands for that channel's TensorFlow.
    """
    with workspace(first, keep) as folder:
        python = folder / "bin" / "python"
        if first == CONDA:
            create_conda(folder, "python=3.11", "tensorflow=*=cpu*")
        elif not folder.exists():
            run("uv", "venv", "--quiet", "--python", base, folder)
        install(python, "pip", *([] if first == CONDA else [first]), *others)
        yield python


def variables(**changes: str | Path) -> dict[str, str]:
    return {**os.environ, **{name: str(value) for name, value in changes.items()}}
