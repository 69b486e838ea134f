"""Where builds are kept, and how one is added while other processes look for it."""

import contextlib
import hashlib
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from . import compiler, recipe
from .targets import Target

PACKAGE_STORE = Path(__file__).resolve().parents[1] / "_built"


def cache_root() -> Path:
    """This user's cache. It need not exist, or be writable."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "tf_resampler").absolute()


def user_store() -> Path:
    """Machines that share a home folder may differ in their C library."""
    return cache_root() / "-".join((platform.machine(), *platform.libc_ver()))


def _spare_store() -> Path:
    return Path(os.environ.get("TMPDIR") or "/tmp", f"tf_resampler-{os.getuid()}").absolute()


def _is_private(folder: Path) -> bool:
    """Whether no other user can have put a library there."""
    status = os.path.lexists(folder) and folder.lstat()
    return bool(status and status.st_uid == os.getuid() and not status.st_mode & 0o077)


def stores() -> list[Path]:
    # Run from a checkout, Python finds the checkout and not the package that pip built from it.
    installed = metadata.distributions(name="tf_resampler")
    elsewhere = [Path(str(found.locate_file("tf_resampler/_built"))) for found in installed]
    spare = [_spare_store()] if _is_private(_spare_store()) else []
    return list(dict.fromkeys([PACKAGE_STORE, *elsewhere, user_store(), *spare]))


def find(target: Target) -> list[Path]:
    return [store / target.name for store in stores() if os.path.isdir(store / target.name)]


def is_writable(store: Path) -> bool:
    with contextlib.suppress(OSError):
        store.mkdir(parents=True, exist_ok=True)
    return os.access(store, os.W_OK)


def store_for_imports() -> Path:
    """Never the package, where pip would leave the files behind when it uninstalls."""
    if is_writable(user_store()):
        return user_store()
    with contextlib.suppress(OSError):
        _spare_store().mkdir(0o700)
    if _is_private(_spare_store()):
        return _spare_store()
    raise compiler.BuildError(f"{cache_root()} is not writable: name a folder in XDG_CACHE_HOME")


def first_error(log: Path) -> str:
    lines = log.read_text("utf-8").splitlines()
    return f"{next((line for line in lines if 'error' in line), lines[0])} (see {log})"


def add_once(target: Target, store: Path) -> Path:
    """As `add`, but what this compiler has refused before is not tried again."""
    command = recipe.find_compiler()
    if command is None:
        raise compiler.BuildError(recipe.MISSING_COMPILER)
    identity = repr((command, os.path.realpath(command[0]), os.path.getmtime(command[0])))
    log = store / f"{target.name}.{hashlib.sha256(identity.encode()).hexdigest()[:8]}.log"
    with _turn(target, store) as scratch:
        if not (store / target.name).exists() and not log.exists():
            try:
                _make(target, store, scratch)
            except compiler.CompilerError as error:
                (scratch / log.name).write_text(str(error), "utf-8")
                (scratch / log.name).rename(log)
    if not (store / target.name).exists():
        raise compiler.BuildError(f"the compiler failed: {first_error(log)}")
    return store / target.name


def add(target: Target, store: Path, force: bool = False, source: Path | None = None) -> Path:
    """Builds the target, or copies it from `source`, unless the store has it."""
    if force or not (store / target.name).exists():
        with _turn(target, store) as scratch:
            if force or not (store / target.name).exists():
                _make(target, store, scratch, source)
    return store / target.name


def remove_other_kernels(target: Target, store: Path) -> None:
    """For a store that serves one source tree, whose earlier kernels are of no more use."""
    for path in store.glob("kernels-" + "?" * 16):
        if path.name != target.name:
            shutil.rmtree(path, ignore_errors=True)


@contextlib.contextmanager
def _turn(target: Target, store: Path) -> Iterator[Path]:
    """Waits for other builders of the target, and yields a scratch folder."""
    import fcntl

    store.mkdir(parents=True, exist_ok=True)
    with open(store / f"{target.name}.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _report(f"waits for another process to compile {target.description}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        prefix = f"{target.name}.unfinished-"
        for abandoned in store.glob(f"{prefix}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(None, prefix, store, ignore_cleanup_errors=True) as name:
            yield Path(name)


def _make(target: Target, store: Path, scratch: Path, source: Path | None = None) -> None:
    staged, destination = scratch / "staged", store / target.name
    if source:
        shutil.copytree(source, staged)
    else:
        _report(f"compiles {target.description}, once, into {store}")
        staged.mkdir()
        target.make(staged, scratch)
    # Renames, so that no process sees half a build, and none loses one that it has loaded.
    if destination.exists():
        destination.rename(scratch / "replaced")
    staged.rename(destination)


def _report(news: str) -> None:
    print(f"tf_resampler {news}", file=sys.stderr, flush=True)
