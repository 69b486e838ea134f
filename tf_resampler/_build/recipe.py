"""What is compiled, and with which flags. Setuptools, Bazel and the checks all read it here."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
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

# Each virtual architecture is compiled once, and assembled for the real ones listed. Together they
# serve every GPU that TensorFlow's wheels do: sm_80 code also runs on 8.6 and 8.9.
_CUDA_ARCHITECTURES = {60: (60,), 70: (70,), 75: (75,), 80: (80,), 90: (90, 100, 120)}

_PACKAGE = Path(__file__).resolve().parents[1]
# The folder that holds cc/: the installed package, or the checkout.
SOURCE_ROOT = _PACKAGE if (_PACKAGE / "cc").is_dir() else _PACKAGE.parent


@dataclass(frozen=True)
class Unit:
    """One compiler run."""

    name: str
    source: str
    flags: tuple[str, ...]
    cuda: bool = False


def find_compiler() -> list[str] | None:
    command = shlex.split(os.environ.get("CXX") or "c++")
    return command if shutil.which(command[0]) else None


def find_nvcc() -> str | None:
    """nvcc, on the PATH or under CUDA_HOME, unless TF_RESAMPLER_CUDA is 0."""
    if os.environ.get("TF_RESAMPLER_CUDA") == "0":
        return None
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which("nvcc") or shutil.which(f"{home}/bin/nvcc")


def source_digest(*folders: str) -> str:
    """Identifies the recipe and the sources in these folders of cc/."""
    paths = [path for name in folders for path in sorted((SOURCE_ROOT / "cc" / name).iterdir())]
    contents = [path.read_bytes() for path in paths if path.suffix in {".h", ".cc", ".cu"}]
    return hashlib.sha256(b"".join([Path(__file__).read_bytes(), *contents])).hexdigest()[:16]


def cpu_units(machine: str = platform.machine()) -> list[Unit]:
    flags = (*COMMON_FLAGS, *KERNEL_FLAGS)
    # These are vectorised by hand; the compiler's attempts on the rest are slower than none.
    by_hand = (*flags, "-fno-tree-vectorize")
    instruction_sets = {**(_X86_FLAGS if machine == "x86_64" else {}), "baseline": ()}
    shared = ("cpu/driver", "cpu/isa", "cpu/parallel", "cpu/sorting", "core/filter", "core/plan")
    return [
        Unit(f"cpu_{isa}", "cc/cpu/kernels.cc", (*by_hand, *extra, f"-DTFR_ISA={isa}"))
        for isa, extra in instruction_sets.items()
    ] + [Unit(name.replace("/", "_"), f"cc/{name}.cc", flags) for name in shared]


def cuda_unit(nvcc: str | None) -> Unit:
    """TF_RESAMPLER_CUDA_ARCHS, such as "90", narrows the build to those architectures."""
    if nvcc is None:
        return Unit("cuda_absent", "cc/cuda/absent.cc", (*COMMON_FLAGS, *KERNEL_FLAGS))
    known = subprocess.check_output([nvcc, "--list-gpu-code"], text=True).split()
    asked = os.environ.get("TF_RESAMPLER_CUDA_ARCHS", "").replace(",", " ").split()
    wanted = {int(number): (int(number),) for number in asked} or _CUDA_ARCHITECTURES
    codes = {
        virtual: [f"sm_{real}" for real in reals if f"sm_{real}" in known]
        for virtual, reals in wanted.items()
        if f"sm_{virtual}" in known
    }
    if not codes:
        raise RuntimeError(f"{nvcc} knows none of the architectures {sorted(wanted)}")
    codes[max(codes)].append(f"compute_{max(codes)}")
    targets = [f"-gencode=arch=compute_{v},code=[{','.join(c)}]" for v, c in codes.items()]
    host = "-Xcompiler=-fPIC,-fvisibility=hidden"
    flags = ("-std=c++17", "-O3", "-DNDEBUG", host, "--threads=0", "-Xfatbin=-compress-all")
    return Unit("cuda", "cc/cuda/launch.cu", (*flags, *targets), cuda=True)


def emulated_cuda_unit() -> Unit:
    """The CUDA kernels as host code, for tests."""
    flags = (
        "-x",
        "c++",
        "-std=c++17",
        "-fPIC",
        "-O1",
        "-fno-strict-aliasing",
        "-DTFR_ISA=emulated",
    )
    return Unit("cuda_emulated", "cc/cuda/launch.cu", flags)


def kernel_link_flags(nvcc: str | None) -> list[str]:
    if nvcc is None:
        return ["-pthread"]
    # nvcc may be a link or a wrapper, but says where its libraries are.
    plan = subprocess.run([nvcc, "--dryrun", "x.o"], text=True, capture_output=True).stderr
    lines = [line.partition("LIBRARIES=")[2] for line in plan.splitlines()]
    folders = [flag for flag in shlex.split(" ".join(lines)) if not flag.endswith("stubs")]
    # The static runtime loads where there is no driver, and stays private to this library.
    return ["-pthread", *folders, "-lcudart_static", "-ldl", "-lrt", "-Wl,--exclude-libs,ALL"]


def binding_units() -> dict[str, Unit]:
    import tensorflow as tf

    extra = ("highwayhash", "farmhash_archive/src", "llvm-project/mlir/include")
    includes = [f"-I{tf.sysconfig.get_include()}/external/{folder}" for folder in extra]
    flags = (*COMMON_FLAGS, "-O1", "-w", *tf.sysconfig.get_compile_flags(), *includes)
    return {name: Unit(name, f"cc/tensorflow/{name}.cc", flags) for name in ("xla", "ops", "call")}


def binding_link_flags(library: str) -> list[str]:
    import tensorflow as tf

    # An undefined symbol must stop the build, not a user's import.
    flags = [*tf.sysconfig.get_link_flags(), "-Wl,--no-undefined", "-Wl,-rpath,$ORIGIN"]
    return [*flags, "-l:libtensorflow_cc.so.2"] if library == XLA else flags
