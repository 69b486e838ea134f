"""`python -m tools.release_wheel` builds the wheel that needs no compiler, and the sdist, in dist/.

It needs micromamba and uv.
"""

import argparse
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from _build import recipe, store, targets

from tools import ROOT, environments
from tools.environments import run

_MACHINE = platform.machine()
_TOOLCHAIN = ("gxx_impl_linux-64=12", "sysroot_linux-64=2.17")
_ADD_BINDING = """
import sys, tools
from pathlib import Path
from _build import store, targets
print(store.add(targets.binding(for_release=True), Path(sys.argv[1])))
"""


def _add_binding(requirement: str, built: Path, keep: Path | None) -> Path:
    """Builds the binding for one TensorFlow requirement, and returns its folder.

    Two distributions that were compiled alike get the same folder.
    """
    with environments.with_packages(requirement, keep=keep) as python:
        output = subprocess.check_output([python, "-c", _ADD_BINDING, built], cwd=ROOT, text=True)
    binding = Path(output.strip())
    if (binding / targets.XLA_LOG).exists():
        raise SystemExit((binding / targets.XLA_LOG).read_text())
    return binding


def _pack(folders: set[Path], tools: Path, scratch: Path) -> None:
    # With no compiler, the wheel that is built from the sdist holds only the sources.
    sources = [tools / "python", "-m", "build", "--installer=uv", "--outdir", scratch, ROOT]
    run(*sources, env=environments.variables(CXX="none"), stdout=subprocess.DEVNULL)
    run(tools / "wheel", "unpack", "--dest", scratch / "unpacked", *scratch.glob("*.whl"))
    (tree,) = (scratch / "unpacked").iterdir()
    for folder in folders:
        copy = shutil.copytree(folder, tree / "tf_resampler" / "_built" / folder.name)
        # conda's compiler records the path of its own libraries.
        run(tools / "patchelf", "--remove-rpath", *copy.glob("*.so"))
        store.seal(copy)
    run(tools / "wheel", "pack", "--dest-dir", scratch / "unpacked", tree)
    loaded_first = [recipe.KERNELS, *recipe.tensorflow_libraries(recipe.XLA)]
    run(
        *(tools / "auditwheel", "repair", f"--plat=manylinux_2_28_{_MACHINE}"),
        *(f"--exclude={name}" for name in loaded_first),
        *("--wheel-dir", scratch / "dist", *(scratch / "unpacked").glob("*.whl")),
        env=environments.variables(PATH=f"{tools}{os.pathsep}{os.environ['PATH']}"),
    )
    shutil.copy(*scratch.glob("*.tar.gz"), scratch / "dist")
    shutil.copytree(scratch / "dist", ROOT / "dist", dirs_exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.release_wheel", description=__doc__)
    environments.add_keep_option(parser)
    keep = parser.parse_args().keep
    packers = ("auditwheel", "build", "patchelf", "wheel")
    with (
        environments.workspace("toolchain", keep) as toolchain,
        environments.workspace("built", keep) as built,
        environments.with_packages(*packers, keep=keep) as python,
        tempfile.TemporaryDirectory() as scratch,
    ):
        environments.create_conda(toolchain, *_TOOLCHAIN)
        os.environ["CXX"] = str(toolchain / "bin" / f"{_MACHINE}-conda-linux-gnu-g++")
        bindings = {_add_binding(name, built, keep) for name in environments.RELEASED_FOR}
        kernels = store.add(targets.kernels(recipe.instruction_sets()), built)
        _pack({kernels, *bindings}, python.parent, Path(scratch))


if __name__ == "__main__":
    main()
