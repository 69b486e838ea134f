"""Adds the native libraries, and the sources to rebuild them, to what setuptools builds."""

import shutil
import sys
from pathlib import Path

from setuptools import Command, Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build import build

ROOT = Path(__file__).resolve().parent
sys.path.append(str(ROOT / "tf_resampler"))

from _build import recipe, store  # noqa: E402


class BuildNative(Command):
    editable_mode = False

    def initialize_options(self) -> None:
        self.build_lib = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))

    def run(self) -> None:
        package = Path(ROOT if self.editable_mode else self.build_lib, "tf_resampler").resolve()
        if not self.editable_mode:
            for stale in ("cc", "_built"):
                shutil.rmtree(package / stale, ignore_errors=True)
            unneeded = shutil.ignore_patterns("check", "__pycache__")
            shutil.copytree(ROOT / "cc", package / "cc", ignore=unneeded)
        if recipe.find_compiler():
            store.build(package / "_built")
        else:
            self.warn(f"only the slower portable path will work, since {recipe.MISSING_COMPILER}")


class Build(build):
    sub_commands = (*build.sub_commands, ("build_native", None))


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class Wheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # The libraries belong to a platform, but use nothing of Python's.
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=NativeDistribution,
    cmdclass={"build": Build, "build_native": BuildNative, "bdist_wheel": Wheel},
)
