"""`python -m tools.check_windows` runs the README's two commands with Windows's Python, under Wine.

It works on a fresh copy of the tree. Wine's file names ignore letter case, as those of Windows and
macOS do. It needs Wine for x86-64 (`apt install wine wine64`) and micromamba.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from _build import store

from tools import ROOT, environments

_PYTHON = "3.11"


class Windows:
    """A Windows Python, its packages and Wine's own files, all in one folder."""

    def __init__(self, folder: Path) -> None:
        self.home, self.wheels = folder / "python", folder / "wheels"
        self.variables = environments.variables(
            WINEPREFIX=folder / "wine",
            WINEDEBUG="-all",
            WINEPATH=f"Z:{self.home};Z:{self.home}/Library/bin",
            # Wine's own C runtime lacks functions that NumPy calls, and its debugger would hang a
            # crash.
            WINEDLLOVERRIDES="ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;winedbg.exe=d",
            # pip under Wine cannot see this system's network settings, so it installs from a
            # folder.
            PIP_NO_INDEX="1",
            PIP_FIND_LINKS=f"Z:{self.wheels}",
            PIP_COMPILE="0",
            PYTHONPATH="",
            PYTHONUNBUFFERED="1",
            MPLBACKEND="Agg",
        )

    def set_up(self, tree: Path) -> None:
        environments.create_conda(self.home, "--platform=win-64", f"python={_PYTHON}")
        # pip evaluates markers for the system that it runs on, so colorama must be named.
        environments.run(
            *(sys.executable, "-m", "pip", "download", "--quiet", "--dest", self.wheels),
            *("--platform=win_amd64", f"--python-version={_PYTHON}", "--only-binary=:all:"),
            *(f"{tree}[tensorflow,examples,test]", "colorama"),
        )
        self.run("reg", "add", r"HKCU\Software\Wine", "/v", "Version", "/d", "win10", "/f")
        self.python("-m", "ensurepip")

    def run(self, *command: str | Path, cwd: Path | None = None) -> None:
        print("+ wine", *command, flush=True)
        # Python under Wine cannot start if its output is a plain file, so it is given a pipe.
        with subprocess.Popen(
            ["wine", *command],
            cwd=cwd,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process:
            for line in process.stdout:
                print(line, end="", flush=True)
        if process.returncode:
            sys.exit(f"failed with status {process.returncode}")

    def python(self, *arguments: str, cwd: Path | None = None) -> None:
        self.run(self.home / "python.exe", *arguments, cwd=cwd)


def readme_commands() -> list[list[str]]:
    """Returns Python's arguments for each step of the README's install-and-run commands."""
    lines = re.findall(
        r"^pip install .* && python .*$", (ROOT / "README.md").read_text("utf-8"), re.M
    )
    if len(lines) != 2:
        sys.exit(f"expected two commands in README.md, and found {lines}")
    steps = [shlex.split(step) for line in lines for step in line.split("&&")]
    return [step[1:] if step[0] == "python" else ["-m", *step] for step in steps]


def _copy_tree(destination: Path) -> None:
    """Copies every file that git does not ignore."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, destination / name)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.check_windows", description=__doc__)
    parser.add_argument("tests", nargs="*", help="the tests to run, in place of all")
    environments.add_keep_option(parser)
    arguments = parser.parse_args()
    if not shutil.which("wine"):
        sys.exit("Wine was not found: install it with `apt install wine wine64`")
    windows = Windows((arguments.keep or store.cache_root() / "windows").resolve())
    commands = readme_commands()
    commands[-1] += arguments.tests
    with tempfile.TemporaryDirectory() as scratch:
        # `pip download` leaves files in the tree that it reads, so it gets a copy of its own.
        for name in ("download", "tree"):
            _copy_tree(Path(scratch, name))
        windows.set_up(Path(scratch, "download"))
        for command in (*commands, ["-m", "tf_resampler", "check"]):
            windows.python(*command, cwd=Path(scratch, "tree"))
    print("passed: the README's commands and `check`, under Wine")


if __name__ == "__main__":
    main()
