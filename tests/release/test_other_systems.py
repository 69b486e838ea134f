"""Installs that begin on Windows or macOS."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tf_resampler._build import recipe
from tf_resampler._native import loader

ROOT = Path(__file__).resolve().parents[2]
_BUILD_ON_MACOS = """
import sys
from setuptools import build_meta
sys.path.append("tf_resampler")
from _build import recipe
recipe.on_linux = lambda: False
build_meta.build_wheel("dist")
"""


def test_no_two_names_differ_only_in_case():
    made_by_setuptools = {"build", "dist"}
    names = {path.name for path in ROOT.iterdir()} | made_by_setuptools
    for folder in ("benchmarks", "cc", "docs", "examples", "tests", "tf_resampler", "tools"):
        names |= {str(path.relative_to(ROOT)) for path in (ROOT / folder).rglob("*")}
    assert len({name.casefold() for name in names}) == len(names)


def test_a_wheel_from_macos_has_the_sources_that_linux_compiles(tmp_path, monkeypatch):
    for name in ("cc", "tf_resampler"):
        unwanted = shutil.ignore_patterns("_built", "__pycache__")
        shutil.copytree(ROOT / name, tmp_path / name, ignore=unwanted)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-c", _BUILD_ON_MACOS], cwd=tmp_path, check=True)
    (wheel,) = tmp_path.glob("dist/*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")

    sources = (*recipe.KERNEL_SOURCES, *recipe.BINDING_SOURCES)
    in_checkout = recipe.source_digest(*sources)
    monkeypatch.setattr(recipe, "SOURCE_ROOT", tmp_path / "site" / "tf_resampler")
    assert recipe.source_digest(*sources) == in_checkout


@pytest.mark.skipif(not recipe.on_linux(), reason="only Linux looks for the sources")
def test_an_install_with_no_sources_builds_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "SOURCE_ROOT", tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    library, cause = loader._load()
    assert library is None and "sources are missing" in cause
    assert not list(tmp_path.iterdir())
