"""`python -m tools.check_packages` checks that one `pip install` gives the native kernels.

It installs the committed tree as a git URL, and the wheel from `tools.release_wheel`, beside many
versions of TensorFlow. After each install it runs examples/jacobian.py. It needs micromamba and uv.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tools import ROOT, environments

_FOR_GIT = ["tensorflow==2.15.*", "tensorflow", "tensorflow-cpu==2.21.*", environments.CONDA]
# The bindings are built for the last patch release of each minor version.
_OTHER_PATCHES = ["tensorflow==2.15.0", "tensorflow-cpu==2.16.1", "tensorflow==2.22.0"]
_FIRST_WITH_XLA = [2, 20]
_IN_THE_WHEEL = (
    r"tf_resampler/(py\.typed|[\w/]+\.py|cc/(core|cpu|cuda|ops|tensorflow)/[\w/]+\.(h|cc))"
    r"|tf_resampler/_built/(kernels|binding)-[\w.-]+/(libtf_resampler_\w+\.so|sha256\.json)"
    r"|tf_resampler-[\d.]+\.dist-info/.*"
)
# XLA is tested in the example's own process, which saves importing TensorFlow again.
_PROGRAM = f"""
import runpy
runpy.run_path("jacobian.py", run_name="__main__")
import tensorflow as tf, tf_resampler
if [*map(int, tf.__version__.split(".")[:2])] >= {_FIRST_WITH_XLA}:
    compiled = tf.function(tf_resampler.resampler, jit_compile=True)
    assert compiled(tf.constant([[[2.0], [4.0]]]), tf.constant([[[0.5]]])) == 3
print("TensorFlow", tf.__version__)
"""


def _release_wheel() -> Path:
    wheels = sorted((ROOT / "dist").glob("*manylinux*.whl"), key=lambda path: path.stat().st_mtime)
    if not wheels:
        sys.exit("dist/ has no wheel: run `python -m tools.release_wheel`, or pass `--only git`")
    names = [name for name in zipfile.ZipFile(wheels[-1]).namelist() if not name.endswith("/")]
    stray = [name for name in names if not re.fullmatch(_IN_THE_WHEEL, name)]
    assert not stray and "tf_resampler/py.typed" in names, stray
    assert wheels[-1].stat().st_size < 100e6
    return wheels[-1]


def _check(python: Path, wanted: str, compiles: bool, installer: str) -> str:
    """Installs `wanted`, runs the example in an empty folder and cache, and returns its result."""
    pip = [python, "-m", "pip", "--quiet", "--no-cache-dir"]
    install = {
        "pip": [*pip, "install", "--no-compile"],
        "uv": [shutil.which("uv"), "pip", "install", "--quiet", "--python", python],
    }[installer]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "examples" / "jacobian.py", folder)
        variables = environments.variables(TF_RESAMPLER_BACKEND="native", XDG_CACHE_HOME=folder)
        if not compiles:
            variables |= {"PATH": folder, "CXX": ""}
        here = {"cwd": folder, "env": variables}
        try:
            environments.run(*install, wanted, **here)
            result = subprocess.run(
                [python, "-c", _PROGRAM], capture_output=True, text=True, **here
            )
        finally:
            environments.run(*pip, "uninstall", "--yes", "tf_resampler", **here)
    assert result.returncode == 0, result.stderr
    assert "compiles its kernels" not in result.stderr, result.stderr
    assert ("compiles its binding" in result.stderr) == compiles, result.stderr
    after, before = map(float, re.findall(r"largest residual (\S+)", result.stdout))
    assert after < 0.03 and before > 100, result.stdout
    return f"{result.stdout.splitlines()[-1]}, residual {after}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.check_packages", description=__doc__)
    parser.add_argument("requirements", nargs="*", help="TensorFlows, in place of the usual ones")
    parser.add_argument("--only", choices=["git", "wheel"])
    parser.add_argument("--installer", choices=["pip", "uv"], default="pip")
    parser.add_argument("--python", default=sys.executable, help="a version, or a path")
    environments.add_keep_option(parser)
    arguments = parser.parse_args()
    cases = []
    if arguments.only != "wheel":
        cases += [("git", f"git+{ROOT.as_uri()}", r) for r in arguments.requirements or _FOR_GIT]
    if arguments.only != "git":
        wheel = _release_wheel().as_uri()
        usual = [*environments.RELEASED_FOR, *_OTHER_PATCHES]
        cases += [("wheel", wheel, r) for r in arguments.requirements or usual]
    for kind, package, requirement in cases:
        # Request the installed TensorFlow too, so that pip picks a NumPy that TensorFlow accepts.
        extra = "tensorflow-cpu" if "tensorflow-cpu" in requirement else "tensorflow"
        wanted = f"tf_resampler[{extra},examples] @ {package}"
        with environments.with_packages(
            requirement, keep=arguments.keep, base=arguments.python
        ) as python:
            result = _check(python, wanted, kind == "git", arguments.installer)
        print(f"passed: {kind} under {requirement}: {result}", flush=True)


if __name__ == "__main__":
    main()
