"""Where builds are kept, what each was made for, and how one is added."""

import hashlib
import json
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

from . import compiler, recipe

PACKAGE_STORE = Path(__file__).resolve().parents[1] / "_built"
_MANIFEST = "build.json"


@dataclass(frozen=True)
class Manifest:
    tensorflow: str
    machine: str
    kernel_sources: str
    binding_sources: str

    def serves(self, wanted: "Manifest") -> bool:
        """Whether it may be loaded. TensorFlow's C++ interface changes with every version."""
        return self == wanted

    def has_kernels_of(self, wanted: "Manifest") -> bool:
        return (self.machine, self.kernel_sources) == (wanted.machine, wanted.kernel_sources)


def wanted_manifest() -> Manifest:
    import tensorflow as tf

    kernels = recipe.source_digest("core", "cpu", "cuda", "ops")
    bindings = recipe.source_digest("tensorflow")
    return Manifest(tf.__version__, platform.machine(), kernels, bindings)


def user_store() -> Path:
    """The cache of this user and this installation."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return cache / "tf_resampler" / hashlib.sha256(bytes(PACKAGE_STORE)).hexdigest()[:12]


def stores() -> set[Path]:
    # Run from a checkout, Python finds the checkout and not the package that pip built from it.
    installed = metadata.distributions(name="tf_resampler")
    elsewhere = [Path(str(found.locate_file("tf_resampler/_built"))) for found in installed]
    return {user_store(), PACKAGE_STORE, *elsewhere}


def builds() -> Iterator[tuple[Path, Manifest]]:
    """Every finished build, newest first."""
    paths = [path for store in stores() for path in store.glob(f"tensorflow-*/{_MANIFEST}")]
    for path in sorted(paths, key=os.path.getmtime, reverse=True):
        try:
            yield path.parent, Manifest(**json.loads(path.read_text()))
        except (ValueError, TypeError):
            continue  # damaged, or another release's


def build(store: Path, force: bool = False) -> Path:
    """Builds for the installed TensorFlow, unless that is done, and returns the build's folder."""
    import fcntl

    wanted = wanted_manifest()
    store.mkdir(parents=True, exist_ok=True)
    destination = store / f"tensorflow-{wanted.tensorflow}"
    lock = os.open(store, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        usable = [] if force else [b for b in builds() if b[1].has_kernels_of(wanted)]
        if any(folder == destination and found.serves(wanted) for folder, found in usable):
            return destination
        with tempfile.TemporaryDirectory(dir=store, prefix="unfinished-") as scratch:
            staged = Path(scratch, "staged")
            staged.mkdir()
            if usable:
                shutil.copy(usable[0][0] / recipe.KERNELS, staged)
            _make_libraries([] if usable else recipe.kernel_units(), staged)
            (staged / _MANIFEST).write_text(json.dumps(asdict(wanted), indent=2))
            # Renames, so that no process sees half a build, and none loses one that it has loaded.
            if destination.exists():
                destination.rename(Path(scratch, "replaced"))
            staged.rename(destination)
    finally:
        os.close(lock)
    return destination


def _make_libraries(kernel_units: list[recipe.Unit], folder: Path) -> None:
    work = folder.parent
    units = [*kernel_units, *recipe.binding_units().values()]
    # Some TensorFlow wheels lack headers that XLA's need.
    objects = compiler.compile_units(units, work, optional={"xla"})
    kernels = folder / recipe.KERNELS
    if kernel_units:
        inputs = [objects[unit.name] for unit in kernel_units]
        compiler.link(inputs, kernels, recipe.KERNEL_LINK_FLAGS)

    def link_binding(name: str, library: str) -> None:
        if name in objects:
            flags = ["-s", *recipe.binding_link_flags(library)]
            compiler.link([objects[name], kernels], folder / library, flags)
        else:
            shutil.copy(work / f"{name}.log", folder)

    # Each link spends long on reading TensorFlow's symbols.
    with ThreadPoolExecutor() as pool:
        list(pool.map(link_binding, ("ops", "xla"), (recipe.OPS, recipe.XLA)))
