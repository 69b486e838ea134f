"""The two build targets: the kernels, and their binding to TensorFlow.

Each is built into a folder whose name has a hash of everything that the build depends on.
"""

import functools
import hashlib
import itertools
import platform
import re
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from . import compiler, recipe

XLA_LOG = "xla.log"


@dataclass(frozen=True)
class Target:
    name: str
    description: str
    make: Callable[[Path, Path], None]  # takes the output folder, then a scratch folder


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr((platform.machine(), facts)).encode()).hexdigest()[:16]


def kernels_prefix() -> str:
    """The start of the folder name of every build of the kernels from the current sources."""
    return f"kernels-{_digest(recipe.source_digest(*recipe.KERNEL_SOURCES), recipe.kernel_units())}"


def kernels(sets: Collection[str] | None = None) -> Target:
    """The target for kernels that support the baseline and the instruction sets in `sets`.

    If `sets` is None, the fastest instruction set of this CPU is used.
    """
    wanted = recipe.runnable_sets()[:1] if sets is None else sets
    return _kernels(kernels_prefix(), tuple(s for s in recipe.instruction_sets() if s in wanted))


def _kernels(prefix: str, sets: tuple[str, ...]) -> Target:
    return Target("-".join((prefix, *sets)), "its kernels", functools.partial(_make_kernels, sets))


def kernels_with(*needed: str) -> list[Target]:
    """Every possible build that has the `needed` instruction sets, best for this CPU first."""
    names, runnable, prefix = recipe.instruction_sets(), recipe.runnable_sets(), kernels_prefix()
    builds = [sets for n in range(len(names) + 1) for sets in itertools.combinations(names, n)]
    builds.sort(key=lambda sets: [name not in sets for name in runnable])
    return [_kernels(prefix, sets) for sets in builds if {*needed} <= {*sets, "baseline"}]


def binding(for_release: bool = False) -> Target:
    """The binding to the installed TensorFlow, whose C++ interface may change with every build.

    With `for_release`, the name identifies only the minor version and how it was compiled. So a
    release wheel's binding also serves other patch releases and distributions that were compiled
    alike.
    """
    import tensorflow as tf

    flags = [flag for flag in recipe.binding_units()[-1].flags if not flag.startswith("-I")]
    facts = [recipe.source_digest(*recipe.BINDING_SOURCES), flags, tf.version.COMPILER_VERSION]
    if for_release:
        version = re.sub(r"^(\d+\.\d+)\.\d+$", r"\1.x", tf.__version__)
    else:
        version = tf.__version__
        facts += [tf.version.GIT_VERSION, sorted(tf.sysconfig.get_build_info().items())]
    name = f"binding-{version}-{_digest(*facts)}"
    return Target(name, f"its binding to TensorFlow {tf.__version__}", _make_binding)


def _make_kernels(sets: Collection[str], folder: Path, scratch: Path) -> None:
    objects = compiler.compile_units(recipe.kernel_units(sets), scratch)
    flags = [*recipe.KERNEL_LINK_FLAGS, "-Wl,--no-undefined"]
    compiler.link_for_loading(list(objects.values()), folder / recipe.KERNELS, flags)


def _make_binding(folder: Path, scratch: Path) -> None:
    def link(name: str, library: str) -> None:
        needed = [recipe.KERNELS, *recipe.tensorflow_libraries(library)]
        compiler.link_by_names(objects[name], folder / library, needed)

    objects = compiler.compile_units(recipe.binding_units(), scratch, optional={"xla"})
    link("ops", recipe.OPS)
    try:
        if "xla" in objects:
            link("xla", recipe.XLA)
    except compiler.CompilerError as error:
        (scratch / XLA_LOG).write_text(str(error), "utf-8")
    if (scratch / XLA_LOG).exists():
        shutil.copy(scratch / XLA_LOG, folder)
