"""`python -m tools.gpu` builds, checks and times the CUDA kernels. It needs no TensorFlow.

It needs a GPU, NVRTC, compute-sanitizer, pytest and PyTorch; JAX is timed if it is installed.
"""

import argparse
import ctypes
import os
import subprocess
import sys

from _build import recipe
from _native.gpu_libraries import nvrtc_libraries

from tools import ROOT, c_interface, standalone

_STEPS = ("test", "sanitize", "time")


def _sanitize(rounds: int) -> None:
    units = standalone.with_flags(standalone.fuzzer(recipe.kernel_units()), standalone.QUICK_FLAGS)
    fuzzer = str(standalone.build("fuzz_gpu", units))
    # The fuzzer is not a Python program, so it finds NVRTC only on the library search path.
    folders = [*(str(path.parent) for path in nvrtc_libraries()), os.getenv("LD_LIBRARY_PATH")]
    environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}
    # The first tool compiles each round's kernel variants, and the others find them in the cache.
    for tool in ("memcheck", "racecheck", "initcheck", "synccheck"):
        command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
        subprocess.run([*command, fuzzer, str(rounds), "0", "gpu"], check=True, env=environment)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.gpu", description=__doc__)
    parser.add_argument("--only", choices=_STEPS)
    parser.add_argument("--rounds", type=int, default=300, help="fuzzing rounds per sanitizer")
    arguments = parser.parse_args()
    steps = [arguments.only] if arguments.only else _STEPS

    import torch

    if not torch.cuda.is_available():
        sys.exit(
            "PyTorch sees no GPU. Without one, `pytest tests/kernels` runs the kernels emulated."
        )
    kernels = c_interface.Kernels(ctypes.CDLL(str(standalone.kernels_library())), nvrtc_libraries())
    print(kernels.require_gpu())
    if "test" in steps:
        environment = {**os.environ, "TF_RESAMPLER_TEST_ON_GPU": "1"}
        subprocess.run(
            [sys.executable, "-m", "pytest", "tests/kernels"], cwd=ROOT, env=environment, check=True
        )
    if "sanitize" in steps:
        _sanitize(arguments.rounds)
    if "time" in steps:
        subprocess.run([sys.executable, "-m", "benchmarks.gpu"], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()
