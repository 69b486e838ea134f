"""What is compiled, and with which flags. Setuptools, Bazel and the checks all read it here."""

import hashlib
import os
import platform
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

KERNELS = "libtf_resampler_kernels.so"
OPS = "libtf_resampler_ops.so"
XLA = "libtf_resampler_xla.so"

MISSING_COMPILER = (
    "no C++17 compiler was found: install one (`apt install g++` or `dnf install gcc-c++`), "
    "or name it in CXX"
)

COMMON_FLAGS = ("-std=c++17", "-fPIC", "-DNDEBUG")
# No fast-math: the contract depends on NaN, infinity and the order of sums.
KERNEL_FLAGS = ("-O3", "-fvisibility=hidden", "-fno-math-errno", "-Wno-psabi")
_AVX2 = ("-mavx2", "-mfma", "-mf16c")
_X86_FLAGS = {"avx2": _AVX2, "avx512": (*_AVX2, "-mavx512vl", "-mavx512bw", "-mavx512dq")}

KERNEL_LINK_FLAGS = ("-pthread", "-ldl")

_PACKAGE = Path(__file__).resolve().parents[1]
# The folder that holds cc/: the installed package, or the checkout.
SOURCE_ROOT = _PACKAGE if (_PACKAGE / "cc").is_dir() else _PACKAGE.parent


@dataclass(frozen=True)
class Unit:
    """One compiler run."""

    name: str
    source: str
    flags: tuple[str, ...]


def find_compiler() -> list[str] | None:
    command = shlex.split(os.environ.get("CXX") or "c++")
    return command if shutil.which(command[0]) else None


def source_digest(*folders: str) -> str:
    """Identifies the recipe and the sources in these folders of cc/."""
    paths = [path for name in folders for path in sorted((SOURCE_ROOT / "cc" / name).rglob("*"))]
    contents = [path.read_bytes() for path in paths if path.suffix in {".h", ".cc", ".cu"}]
    return hashlib.sha256(b"".join([Path(__file__).read_bytes(), *contents])).hexdigest()[:16]


def kernel_units(machine: str = platform.machine()) -> list[Unit]:
    flags = (*COMMON_FLAGS, *KERNEL_FLAGS)
    # These are vectorised by hand; the compiler's attempts on the rest are slower than none.
    by_hand = (*flags, "-fno-tree-vectorize")
    instruction_sets = {**(_X86_FLAGS if machine == "x86_64" else {}), "baseline": ()}
    return [
        Unit(f"{isa}_{Path(source).stem}", source, (*by_hand, *extra, f"-DTFR_ISA={isa}"))
        for source in _sources("cpu/vector")
        for isa, extra in instruction_sets.items()
    ] + [
        Unit(source[3:-3].replace("/", "_"), source, flags)
        for source in _sources("core", "cpu", "cuda", "ops")
    ]


def _sources(*folders: str) -> list[str]:
    paths = [path for name in folders for path in (SOURCE_ROOT / "cc" / name).glob("*.cc")]
    return sorted(path.relative_to(SOURCE_ROOT).as_posix() for path in paths)


def binding_units() -> dict[str, Unit]:
    import tensorflow as tf

    extra = ("highwayhash", "farmhash_archive/src", "llvm-project/mlir/include")
    includes = [f"-I{tf.sysconfig.get_include()}/external/{folder}" for folder in extra]
    flags = (*COMMON_FLAGS, "-O1", "-w", *tf.sysconfig.get_compile_flags(), *includes)
    return {name: Unit(name, f"cc/tensorflow/{name}.cc", flags) for name in ("xla", "ops")}


def binding_link_flags(library: str) -> list[str]:
    import tensorflow as tf

    # An undefined symbol must stop the build, not a user's import.
    flags = [*tf.sysconfig.get_link_flags(), "-Wl,--no-undefined", "-Wl,-rpath,$ORIGIN"]
    return [*flags, "-l:libtensorflow_cc.so.2"] if library == XLA else flags
