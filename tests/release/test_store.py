"""The build logic, which needs no TensorFlow: many processes, interruptions and failures."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tools import ROOT

from _build import compiler, recipe, store, targets  # isort: skip

pytestmark = pytest.mark.skipif(not recipe.on_linux(), reason="only Linux builds the kernels")
FAKE_COMPILER = f"{sys.executable} -IS {ROOT / 'tests/helpers/fake_compiler.py'}"
_ADD = """
import signal, sys, tools
from pathlib import Path
from _build import recipe, store, targets
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
recipe.kernel_units = lambda *_: [recipe.Unit("only", "cc/ops/api.cc", ())]
print(store.add_once(targets.kernels(), Path(sys.argv[1])))
"""


@pytest.fixture(autouse=True)
def building_allowed(monkeypatch):
    monkeypatch.delenv("TF_RESAMPLER_BUILD", raising=False)


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Returns the outputs that the compiler has been asked for."""
    log = tmp_path / "calls"
    log.touch()
    monkeypatch.setenv("CXX", FAKE_COMPILER)
    monkeypatch.setenv("CALLS", str(log))
    return lambda: log.read_text().split()


@pytest.fixture
def hold(tmp_path, monkeypatch):
    monkeypatch.setenv("HOLD", str(tmp_path / "hold"))
    (tmp_path / "hold").touch()
    yield tmp_path / "hold"
    (tmp_path / "hold").unlink(missing_ok=True)


@pytest.fixture
def tree(tmp_path):
    """A copy of the sources."""
    copy = tmp_path / "tree"
    for name in ("cc", "tf_resampler"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("_built", "*.pyc"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def start(folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", _ADD, folder]
    return subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_many_processes_compile_once(tmp_path, calls, hold):
    processes = [start(tmp_path / "store") for _ in range(4)]
    news = sorted(process.stderr.readline().split()[1] for process in processes)
    assert news == ["compiles", "waits", "waits", "waits"]
    hold.unlink()
    (folder,) = {process.communicate()[0].strip() for process in processes}
    assert Path(folder, recipe.KERNELS).exists()
    assert calls() == ["only.o", recipe.KERNELS]


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_interruption_leaves_nothing_behind(tmp_path, calls, hold, name):
    process = start(tmp_path / "store")
    wait_until(calls)
    os.killpg(process.pid, signal.Signals[name])
    assert process.communicate(timeout=60)[0] == ""
    hold.unlink()
    folder = Path(start(tmp_path / "store").communicate()[0].strip())
    assert (folder / recipe.KERNELS).exists()
    assert sorted(folder.parent.iterdir()) == [folder, folder.with_suffix(".lock")]


@pytest.fixture
def one_unit(monkeypatch):
    monkeypatch.setattr(recipe, "kernel_units", lambda *_: [recipe.Unit("a", "cc/ops/api.cc", ())])


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, 524])
def test_builders_need_no_lock(tmp_path, calls, hold, one_unit, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "no locks here")

    monkeypatch.setattr("fcntl.flock", refuse)
    target, place = targets.kernels(), tmp_path / "store"
    with ThreadPoolExecutor() as pool:
        builders = [pool.submit(store.add_once, target, place) for _ in range(3)]
        try:
            wait_until(lambda: len(calls()) == 3)
        finally:
            hold.unlink()
    assert {builder.result() for builder in builders} == {place / target.name}
    assert [path.name for path in place.glob("*/*.so")] == [recipe.KERNELS]


@pytest.mark.parametrize("rest", [b"", b"\0" * 64])
def test_damaged_record_of_a_failure_is_ignored(tmp_path, calls, one_unit, monkeypatch, rest):
    monkeypatch.setenv("REFUSE", "a.o")
    with pytest.raises(compiler.BuildError, match="refused"):
        store.add_once(targets.kernels(), tmp_path)
    next(tmp_path.glob("*.log")).write_bytes(rest)
    monkeypatch.setenv("REFUSE", "")
    assert (store.add_once(targets.kernels(), tmp_path) / recipe.KERNELS).exists()


@pytest.mark.skipif(not recipe.instruction_sets(), reason="this machine has only the baseline")
@pytest.mark.parametrize("runnable", [["avx512", "avx2"], ["avx2"], []])
def test_install_compiles_what_this_processor_uses(tmp_path, calls, monkeypatch, runnable):
    monkeypatch.setattr(recipe, "runnable_sets", lambda: [*runnable, "baseline"])
    store.add(targets.kernels(), tmp_path)
    built = {name.split("_")[0] for name in calls() if name.endswith("_windows.o")}
    assert built == {*runnable[:1], "baseline"}
    assert all(name in targets.kernels_with()[0].name for name in runnable)


def test_closed_folder_on_the_path(tmp_path):
    (tmp_path / "closed").mkdir(0)
    program = """
import os, sys, tools
from _build import store
from _native.gpu_libraries import nvrtc_libraries
store.stores(), nvrtc_libraries()
os.chdir(sys.argv[1])
sys.path[:] = ["closed", "closed/inner"]
if os.getuid() == 0:  # whom no folder refuses
    os.setuid(65534)
store.stores(), nvrtc_libraries()
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=ROOT, check=True)


def test_killed_compiler_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "sh -c 'kill -9 $$'")
    with pytest.raises(compiler.BuildError, match="signal 9"):
        store.add_once(targets.kernels(), tmp_path)
    assert not list(tmp_path.glob("*.log"))


def test_every_core_is_used(tmp_path, calls, hold, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    with ThreadPoolExecutor() as pool:
        pool.submit(compiler.compile_units, recipe.kernel_units()[:8], tmp_path)
        try:
            wait_until(lambda: len(calls()) == 8)
        finally:
            hold.unlink()


def test_stores_for_imports(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert store.store_for_imports().parent == tmp_path / "tf_resampler" == store.cache_root()
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    spare = store.store_for_imports()
    assert spare.parent == tmp_path and spare in store.stores()
    spare.chmod(0o777)
    assert spare not in store.stores()
    with pytest.raises(compiler.BuildError, match="XDG_CACHE_HOME"):
        store.store_for_imports()


def test_names_follow_the_sources_they_depend_on(tree, monkeypatch):
    monkeypatch.setattr(recipe, "SOURCE_ROOT", tree)

    def changes(source):
        before = targets.kernels().name, recipe.source_digest(*recipe.BINDING_SOURCES)
        (tree / "cc" / source).parent.mkdir(exist_ok=True)
        with open(tree / "cc" / source, "a") as file:
            file.write("\n")
        after = targets.kernels().name, recipe.source_digest(*recipe.BINDING_SOURCES)
        return [old != new for old, new in zip(before, after, strict=True)]

    assert changes("core/api.h") == changes("cuda/new/file.h") == [True, False]
    assert changes("tensorflow/xla.cc") == [False, True]
    assert changes("ops/api.h") == [True, True]


def test_bindings_include_only_what_names_them():
    tops = [ROOT / "cc" / name for name in recipe.BINDING_SOURCES]
    files = {path for top in tops for path in (top, *top.rglob("*")) if path.is_file()}
    lines = [line for path in files for line in path.read_text("utf-8").splitlines()]
    included = {ROOT / line.split('"')[1] for line in lines if line.startswith('#include "cc/')}
    assert included and included <= files


def build_wheel(tree, platform="linux"):
    """As pip does, where TensorFlow cannot be imported."""
    program = f"""
import sys
from setuptools import build_meta
sys.modules["tensorflow"] = None
if "{platform}" == "win32":
    sys.modules["fcntl"] = None
sys.path.append("tf_resampler")
from _build import recipe
recipe.sys = type("sys", (), {{"platform": "{platform}"}})
print(build_meta.build_wheel("dist"))
"""
    name = subprocess.check_output([sys.executable, "-c", program], cwd=tree, text=True).split()[-1]
    return name, [Path(file).name for file in zipfile.ZipFile(tree / "dist" / name).namelist()]


def test_second_install_compiles_nothing(tree, calls):
    for _ in range(2):
        name, files = build_wheel(tree)
        assert "-py3-none-linux_" in name
        assert {recipe.KERNELS, "ops.cc", "loader.py"} <= set(files)
        assert len(calls()) == len(recipe.kernel_units(recipe.runnable_sets()[:1])) + 1


def test_checkout_finds_the_kernels_that_pip_installed(tree, calls, monkeypatch):
    zipfile.ZipFile(tree / "dist" / build_wheel(tree)[0]).extractall(tree / "site")
    monkeypatch.syspath_prepend(tree / "site")
    assert any(tree / "site" in folder.parents for folder in store.find(targets.kernels()))


def test_editable_install_builds_into_the_checkout(tree, calls):
    program = "from setuptools import build_meta; build_meta.build_editable('dist')"
    subprocess.run([sys.executable, "-c", program], cwd=tree, check=True)
    assert (tree / "tf_resampler" / "_built" / targets.kernels().name / recipe.KERNELS).exists()


def test_failed_build_fails_the_install(tree, calls, monkeypatch, capfd):
    monkeypatch.setenv("REFUSE", "baseline_copy.o")
    with pytest.raises(subprocess.CalledProcessError):
        build_wheel(tree)
    printed = capfd.readouterr().err
    assert "baseline_copy.o: error: refused" in printed and "TF_RESAMPLER_BUILD=0" in printed


@pytest.mark.parametrize("variable", [("CXX", "no-such-compiler"), ("TF_RESAMPLER_BUILD", "0")])
def test_install_without_the_kernels(tree, monkeypatch, variable):
    monkeypatch.setenv(*variable)
    files = build_wheel(tree)[1]
    assert "ops.cc" in files and recipe.KERNELS not in files


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_systems_install_python_alone(tree, calls, platform):
    name, files = build_wheel(tree, platform)
    assert name.endswith("-py3-none-any.whl") and "loader.py" in files
    assert not calls()
