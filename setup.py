"""Adds the C++ sources, and on Linux the compiled kernels, to what setuptools builds.

A wheel built on another system holds only sources, so it can be installed anywhere. On Linux, its
first import compiles them.
"""

import shutil
import sys
from pathlib import Path

from setuptools import Command, Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build import build
from setuptools.errors import CompileError

ROOT = Path(__file__).resolve().parent
sys.path.append(str(ROOT / "tf_resampler"))

from _build import compiler, recipe, store, targets  # noqa: E402


class BuildNative(Command):
    editable_mode = False

    def initialize_options(self) -> None:
        self.build_lib = self.build_temp = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))
        self.set_undefined_options("build", ("build_temp", "build_temp"))

    def run(self) -> None:
        if self.editable_mode:
            self.build_kernels(store.PACKAGE_STORE)
            return
        package = Path(self.build_lib, "tf_resampler")
        for stale in ("cc", "_built"):
            shutil.rmtree(package / stale, ignore_errors=True)
        for_developers = shutil.ignore_patterns("check", "*.md")
        shutil.copytree(ROOT / "cc", package / "cc", ignore=for_developers)
        # `build_temp` outlasts the install, so the next install from this tree reuses the kernels.
        if kernels := self.build_kernels(Path(self.build_temp).resolve()):
            shutil.copytree(kernels, package / "_built" / kernels.name)

    def build_kernels(self, folder: Path) -> Path | None:
        if not recipe.on_linux():
            return None
        store.remove_other_kernels(folder)
        if not recipe.may_build() or not recipe.find_compiler():
            return None  # The first import will say what is missing.
        try:
            return store.add(targets.kernels(), folder)
        except compiler.BuildError as error:
            raise CompileError(
                f"{error}\nThe kernels did not compile. Name another compiler in CXX, or set "
                "TF_RESAMPLER_BUILD=0 to install and import without them, on the slower "
                "portable path."
            ) from None


class Build(build):
    sub_commands = (*build.sub_commands, ("build_native", None))


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class Wheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # The libraries depend on the platform, but do not use Python's C API.
        return "py3", "none", super().get_tag()[2]


commands = {"build": Build, "build_native": BuildNative}
if recipe.on_linux():
    setup(distclass=NativeDistribution, cmdclass={**commands, "bdist_wheel": Wheel})
else:
    setup(cmdclass=commands)
