"""`python -m tools.check_packages` checks the committed tree as users will get it.

It installs a wheel that was built from the sdist, and then a git URL, and uses each from elsewhere.
"""

import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from tools import ROOT
from tools.environments import create, run

_EXPECTED = (
    r"tf_resampler/(py\.typed|(_build/)?\w+\.py|cc/(core|cpu|cuda|tensorflow)/\w+\.(h|cc|cu))"
    r"|tf_resampler/_built/tensorflow-[\w.]+/(build\.json|libtf_resampler_(kernels|ops|xla)\.so)"
    r"|tf_resampler-[\d.]+\.dist-info/.*"
)
_NATIVE = {**os.environ, "TF_RESAMPLER_BACKEND": "native"}


def _check_wheel(wheel: Path) -> None:
    assert re.search(r"-py3-none-linux_\w+\.whl$", wheel.name), wheel.name
    names = [name for name in zipfile.ZipFile(wheel).namelist() if not name.endswith("/")]
    stray = [name for name in names if not re.fullmatch(_EXPECTED, name)]
    assert not stray and "tf_resampler/py.typed" in names, stray


def _check_experiment(python: Path, folder: Path) -> None:
    script = shutil.copy(ROOT / "examples" / "jacobian.py", folder)
    output = subprocess.check_output([python, script], cwd=folder, env=_NATIVE, text=True)
    print(output)
    assert float(re.search(r"largest residual ([\d.e-]+)", output)[1]) < 0.03


def _check_rebuild(python: Path, folder: Path) -> None:
    """As after an upgrade of TensorFlow: three processes repair the installation at once."""
    (manifest,) = python.parents[1].glob("lib/*/site-packages/tf_resampler/_built/*/build.json")
    manifest.write_text(
        re.sub(r'"tensorflow": "[^"]*"', '"tensorflow": "2.0.0"', manifest.read_text())
    )
    here = {
        "cwd": folder,
        "env": {**_NATIVE, "XDG_CACHE_HOME": str(folder / "cache")},
        "text": True,
    }
    command = [python, "-m", "tf_resampler"]
    assert "built for TensorFlow 2.0.0" in subprocess.check_output([*command, "info"], **here)
    builders = [
        subprocess.Popen([*command, "build", "--user"], stderr=subprocess.PIPE, **here)
        for _ in range(3)
    ]
    logs = [builder.communicate()[1] for builder in builders]
    assert [builder.returncode for builder in builders] == [0] * 3, logs
    assert sum("compiling 3 files" in log for log in logs) == 1, logs
    assert str(folder / "cache") in subprocess.check_output([*command, "info"], **here)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python = create(folder / "venv", "build", "setuptools>=77", "tensorflow")
        run("git", "clone", "--quiet", ROOT, folder / "clone")
        run(
            python,
            "-m",
            "build",
            "--no-isolation",
            "--outdir",
            folder,
            folder / "clone",
            stdout=subprocess.DEVNULL,
        )
        (wheel,) = folder.glob("*.whl")
        _check_wheel(wheel)
        run(python, "-m", "pip", "install", "--quiet", f"{wheel}[examples]")
        _check_experiment(python, folder)
        _check_rebuild(python, folder)
        run(python, "-m", "pip", "uninstall", "--quiet", "--yes", "tf_resampler")
        run(
            python,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-build-isolation",
            f"git+{ROOT.as_uri()}",
        )
        _check_experiment(python, folder)
    print("the sdist, the wheel and the git URL all work")


if __name__ == "__main__":
    main()
