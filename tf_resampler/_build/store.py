"""The stores, which are the folders that keep finished builds, and safe concurrent use of them."""

import contextlib
import hashlib
import json
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from . import compiler, recipe
from .targets import Target, kernels_prefix

PACKAGE_STORE = Path(__file__).resolve().parents[1] / "_built"
_SEAL = "sha256.json"


def cache_root() -> Path:
    """This user's cache folder. It need not exist, or be writable."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "tf_resampler").absolute()


def user_store() -> Path:
    """The folder of the user's builds for this processor type and C library.

    Each combination has its own folder, since different machines may share a home folder.
    """
    return cache_root() / "-".join((platform.machine(), *platform.libc_ver()))


def _spare_store() -> Path:
    return Path(os.environ.get("TMPDIR") or "/tmp", f"tf_resampler-{os.getuid()}").absolute()


def _is_private(folder: Path) -> bool:
    """Whether only this user has access to `folder`.

    If so, nobody else can have put a library there.
    """
    status = os.path.lexists(folder) and folder.lstat()
    return bool(status and status.st_uid == os.getuid() and not status.st_mode & 0o077)


def stores() -> list[Path]:
    """The folders that are searched for builds, in order."""
    # In a checkout, Python imports the checkout and not the package that pip built from it. So also
    # search the installed package's builds.
    installed = metadata.distributions(name="tf_resampler")
    elsewhere = [Path(str(found.locate_file("tf_resampler/_built"))) for found in installed]
    spare = [_spare_store()] if _is_private(_spare_store()) else []
    return list(dict.fromkeys([PACKAGE_STORE, *elsewhere, user_store(), *spare]))


def _digests(folder: Path) -> str:
    files = sorted(path for path in folder.iterdir() if path.suffix in {".so", ".log"})
    return json.dumps({path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files})


def seal(folder: Path) -> None:
    """Records the checksums of a finished build, which `_is_whole` verifies."""
    (folder / _SEAL).write_text(_digests(folder))


def _is_whole(folder: Path) -> bool:
    """Whether `folder` matches its checksums.

    Loading a truncated library would crash the process.
    """
    try:
        return (folder / _SEAL).read_bytes() == _digests(folder).encode()
    except OSError:
        return False


def find(*targets: Target) -> list[Path]:
    folders = stores()
    builds = (store / target.name for target in targets for store in folders)
    return [folder for folder in builds if _is_whole(folder)]


def is_writable(store: Path) -> bool:
    with contextlib.suppress(OSError):
        store.mkdir(parents=True, exist_ok=True)
    return os.access(store, os.W_OK)


def store_for_imports() -> Path:
    """The store that an import builds into: the user's cache, or else a private temporary folder.

    It is never the package's own folder, where pip would leave the files behind on uninstalling.
    """
    if is_writable(user_store()):
        return user_store()
    with contextlib.suppress(OSError):
        _spare_store().mkdir(0o700)
    if _is_private(_spare_store()):
        return _spare_store()
    raise compiler.BuildError(f"{cache_root()} is not writable: name a folder in XDG_CACHE_HOME")


def first_error(log: Path) -> str:
    """The first error in a compiler's log, with its path; or "" if the log is unreadable."""
    lines = log.read_text("utf-8", "replace").splitlines() if log.is_file() else []
    causes = [line for line in lines if "error" in line] or lines
    return f"{causes[0]} (see {log})" if causes and causes[0].isprintable() else ""


def add_once(target: Target, store: Path) -> Path:
    """Like `add`, but does not retry a build that has already failed with this compiler."""
    command = recipe.find_compiler()
    if command is None:
        raise compiler.BuildError(recipe.MISSING_COMPILER)
    identity = repr((command, os.path.realpath(command[0]), os.path.getmtime(command[0])))
    log = store / f"{target.name}.{hashlib.sha256(identity.encode()).hexdigest()[:8]}.log"
    with _turn(target, store):
        if _is_whole(store / target.name):
            return store / target.name
        if not first_error(log):
            try:
                return _make(target, store)
            except compiler.CompilerError as error:
                log.write_text(str(error), "utf-8")
    raise compiler.BuildError(f"the compiler failed: {first_error(log) or log}")


def add(target: Target, store: Path, force: bool = False, source: Path | None = None) -> Path:
    """Builds `target` into `store`, or copies it from `source`, and returns its folder.

    An intact build that is already in the store is kept, unless `force` is set.
    """
    if force or not _is_whole(store / target.name):
        with _turn(target, store):
            if force or not _is_whole(store / target.name):
                _make(target, store, force, source)
    return store / target.name


def remove_other_kernels(store: Path) -> None:
    """Deletes the builds of the kernels in `store` that do not match the current sources.

    Use it only on a store that serves one source tree.
    """
    current = kernels_prefix()
    for path in store.glob("kernels-*"):
        if not path.name.startswith(current):
            shutil.rmtree(path, ignore_errors=True)


@contextlib.contextmanager
def _turn(target: Target, store: Path) -> Iterator[None]:
    """Holds a file lock on `target`, waiting for any other process that is building it.

    The lock only avoids duplicate work. Many clusters' file systems have no locks, so the build
    goes ahead if locking fails.
    """
    import fcntl

    store.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            lock = held.enter_context(open(store / f"{target.name}.lock", "w"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                _report(f"waits for another process to compile {target.description}")
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _make(target: Target, store: Path, force: bool = False, source: Path | None = None) -> Path:
    with tempfile.TemporaryDirectory(prefix="tf_resampler-") as scratch:
        if source is None:
            _report(f"compiles {target.description}, once, into {store}")
            (source := Path(scratch, "made")).mkdir()
            target.make(source, Path(scratch))
            seal(source)
        _publish(source, store / target.name, force)
    return store / target.name


def _publish(source: Path, destination: Path, force: bool) -> None:
    """Copies a finished build next to `destination`, and renames it into place.

    Renaming ensures that no process sees half a build, and that loaded libraries are not
    overwritten.
    """
    beside = destination.parent
    with tempfile.TemporaryDirectory(
        None, "unfinished-", beside, ignore_cleanup_errors=True
    ) as name:
        staged = shutil.copytree(source, Path(name, "staged"), symlinks=True)
        if os.path.lexists(destination) and (force or not _is_whole(destination)):
            with contextlib.suppress(FileNotFoundError):
                destination.rename(Path(name, "replaced"))
        try:
            staged.rename(destination)
        except OSError:
            if not _is_whole(destination):  # If it is intact, another builder finished first.
                raise


def _report(news: str) -> None:
    print(f"tf_resampler {news}", file=sys.stderr, flush=True)
