"""What is compiled, and with which flags. Setuptools, Bazel and the tools all use this recipe."""

import hashlib
import os
import platform
import shlex
import shutil
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

KERNELS = "libtf_resampler_kernels.so"
OPS = "libtf_resampler_ops.so"
XLA = "libtf_resampler_xla.so"

MISSING_COMPILER = (
    "no C++17 compiler was found: install one (`apt install g++` or `dnf install gcc-c++`), "
    "or name it in CXX"
)
NOT_LINUX = "its kernels are for Linux only; backend('portable') silences this"

COMMON_FLAGS = ("-std=c++17", "-fPIC", "-DNDEBUG")
# No fast-math: the documented results depend on NaN, infinity and the order of sums.
KERNEL_FLAGS = ("-fvisibility=hidden", "-fno-math-errno", "-Wno-psabi")
_AVX2 = ("-mavx2", "-mfma", "-mf16c")
# The instruction sets beyond the baseline, fastest first. Without its "-m", each flag is also the
# feature's name in /proc/cpuinfo.
_INSTRUCTION_SETS = {
    "x86_64": {"avx512": (*_AVX2, "-mavx512vl", "-mavx512bw", "-mavx512dq"), "avx2": _AVX2}
}
# Outside cpu/vector, only these files have hot loops. They get -O3, and the others -O1.
_HOT_SOURCES = (
    "cc/cpu/prefilter.cc",
    "cc/cpu/resize.cc",
    "cc/cpu/resize_labels.cc",
    "cc/cpu/sorting.cc",
)

KERNEL_LINK_FLAGS = ("-pthread", "-ldl")

# Paths under cc/. A binding uses only the kernels' C interface, so a change to the kernels does not
# force a rebuild of the binding.
KERNEL_SOURCES = ("core", "cpu", "cuda", "ops")
BINDING_SOURCES = ("tensorflow", "ops/api.h", "cpu/threads.h")

_PACKAGE = Path(__file__).resolve().parents[1]
# The folder that holds cc/: the installed package, or the checkout.
SOURCE_ROOT = _PACKAGE if (_PACKAGE / "cc").is_dir() else _PACKAGE.parent


@dataclass(frozen=True)
class Unit:
    """One source file to compile, with its flags and the name of its object file."""

    name: str
    source: str
    flags: tuple[str, ...]


def on_linux() -> bool:
    return sys.platform == "linux"


def why_no_kernels() -> str:
    """Why this installation cannot build kernels even with a compiler, or "" if it can."""
    if not on_linux():
        return NOT_LINUX
    if not all(map(_sources, KERNEL_SOURCES)):
        return f"its C++ sources are missing from {_PACKAGE / 'cc'}; install it again"
    return ""


def may_build() -> bool:
    return os.environ.get("TF_RESAMPLER_BUILD") != "0"


def find_compiler() -> list[str] | None:
    name, *arguments = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    path = shutil.which(name)
    return [os.path.abspath(path), *arguments] if path else None


def source_digest(*folders: str) -> str:
    """A hash of the sources in `folders`, which name folders or files under cc/."""
    digest = hashlib.sha256()
    for top in (SOURCE_ROOT / "cc" / name for name in folders):
        for path in (top, *sorted(top.rglob("[!.]*"))):
            if path.suffix in {".h", ".cc", ".cu", ".cuh"}:
                digest.update(bytes(path.relative_to(SOURCE_ROOT)) + path.read_bytes())
    return digest.hexdigest()[:16]


def instruction_sets(machine: str = platform.machine()) -> dict[str, tuple[str, ...]]:
    return _INSTRUCTION_SETS.get(machine, {})


def runnable_sets() -> list[str]:
    """The instruction sets that this processor supports, fastest first, ending with "baseline"."""
    features = set(Path("/proc/cpuinfo").read_text().split())
    found = [
        name for name, flags in instruction_sets().items() if {f[2:] for f in flags} <= features
    ]
    return [*found, "baseline"]


def kernel_units(
    sets: Collection[str] | None = None, machine: str = platform.machine()
) -> list[Unit]:
    """The kernels' units, for the baseline and the instruction sets in `sets`, by default all.

    The slowest to compile come first, so that a parallel build does not end by waiting for one.
    """
    flags = (*COMMON_FLAGS, *KERNEL_FLAGS)
    faster = instruction_sets(machine)
    builds = {
        name: ("-O3", *extra) for name, extra in faster.items() if sets is None or name in sets
    }
    builds["baseline"] = ("-O1" if faster else "-O3",)
    # cpu/vector is vectorised by hand, and auto-vectorising its other loops makes them slower.
    by_hand = (*flags, "-fno-tree-vectorize")
    units = [
        Unit(f"{isa}_{Path(source).stem}", source, (*by_hand, *extra, f"-DTFR_ISA={isa}"))
        for isa, extra in builds.items()
        for source in _sources("cpu/vector")
    ]
    for source in _sources("cpu", "ops", "cuda", "core"):
        level = "-O3" if source in _HOT_SOURCES else "-O1"
        units.append(Unit(source[3:-3].replace("/", "_"), source, (*flags, level)))
    return units


def _sources(*folders: str) -> list[str]:
    return [
        path.relative_to(SOURCE_ROOT).as_posix()
        for name in folders
        for path in sorted((SOURCE_ROOT / "cc" / name).glob("[!.]*.cc"))
    ]


def binding_units() -> list[Unit]:
    import tensorflow as tf

    extra = ("highwayhash", "farmhash_archive/src", "llvm-project/mlir/include")
    includes = [f"-I{tf.sysconfig.get_include()}/external/{folder}" for folder in extra]
    # conda's TensorFlow has no headers for abseil and protobuf: separate packages provide them.
    if Path(sys.base_prefix, "conda-meta").is_dir():
        includes.append(f"-I{sys.base_prefix}/include")
    flags = (*COMMON_FLAGS, "-w", *tf.sysconfig.get_compile_flags(), *includes)
    has_xla = Path(tf.sysconfig.get_include(), "xla/ffi/api/ffi.h").exists()
    # The XLA binding is slower to compile than the ops' binding, and does little work per call, so
    # it is not optimised.
    levels = {"xla": "-O0", "ops": "-O1"} if has_xla else {"ops": "-O1"}
    return [
        Unit(name, f"cc/tensorflow/{name}.cc", (*flags, level)) for name, level in levels.items()
    ]


def tensorflow_libraries(binding: str) -> list[str]:
    return ["libtensorflow_framework.so.2", *(["libtensorflow_cc.so.2"] if binding == XLA else [])]
