"""`python -m tools.sanitize` fuzzes the CPU kernels and the emulated CUDA ones under sanitizers.

It builds them unoptimised. `python -m tools.fuzz` fuzzes the optimised kernels that ship.
"""

import argparse
import dataclasses
import os
import subprocess

from _build import recipe

from tools import standalone

_SANITIZERS = {
    "address": ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"],
    "thread": ["-fsanitize=thread"],
    "none": [],
}
# Unoptimised vector code is mostly moves of temporaries, and these checks of each move would take
# most of the build's time. Every access is still checked against its array's bounds.
_LIGHTER = (
    "-fno-sanitize=null,alignment,vptr,pointer-overflow,object-size",
    "-fno-sanitize-address-use-after-scope",
    "--param=asan-instrumentation-with-call-threshold=0",
)
_ISAS = ("baseline", "avx2", "avx512")


def _for_one_isa(units: list[recipe.Unit], isa: str) -> list[recipe.Unit]:
    return [unit for unit in units if unit.name.split("_")[0] not in {*_ISAS} - {isa}]


def _with_emulated_avx512(units: list[recipe.Unit]) -> list[recipe.Unit]:
    def for_avx2(unit: recipe.Unit) -> recipe.Unit:
        flags = [flag for flag in unit.flags if not flag.startswith("-mavx512")]
        if unit.name.startswith("avx512"):
            flags += ["-include", "cc/check/emulated_avx512.h"]
        return dataclasses.replace(unit, flags=(*flags, "-D__builtin_cpu_supports(feature)=1"))

    return [for_avx2(unit) for unit in units]


def _sanitize(name: str, rounds: int, seed: int, isa: str | None) -> None:
    flags = _SANITIZERS[name]
    units = standalone.fuzzer(standalone.emulated(recipe.kernel_units()))
    # Inlining and optimising instrumented vector code would take many minutes.
    quick = standalone.QUICK_FLAGS if flags else ()
    # Instrument only the kernels. The reference implementations would become too slow.
    checks = [unit for unit in units if unit.name in standalone.CHECKS]
    watched = [unit for unit in units if unit not in checks]
    units = [*standalone.with_flags(watched, [*flags, *quick, "-UNDEBUG"]), *checks]
    vector = [unit for unit in units if unit.source.startswith("cc/cpu/vector/")]
    units = standalone.with_flags(vector, _LIGHTER) + [unit for unit in units if unit not in vector]
    units = _for_one_isa(units, isa) if isa else units
    if isa == "avx512" and isa not in recipe.runnable_sets():
        units = _with_emulated_avx512(units)
    program = standalone.build(f"fuzz_{name}", units, flags)
    # ThreadSanitizer cannot start where addresses are randomised widely.
    command = ["setarch", "--addr-no-randomize", str(program), str(rounds), str(seed)]
    subprocess.run(command, check=True, env={**os.environ, "TSAN_OPTIONS": "halt_on_error=1"})


def _on_arm(rounds: int, seed: int) -> None:
    os.environ["CXX"] = "aarch64-linux-gnu-g++"
    units = standalone.fuzzer(standalone.emulated(recipe.kernel_units(machine="aarch64")))
    program = standalone.build("fuzz_arm", standalone.with_flags(units, ["-UNDEBUG"]), ["-static"])
    subprocess.run(["qemu-aarch64", str(program), str(rounds), str(seed)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.sanitize", description=__doc__)
    parser.add_argument(
        "--only", choices=[*_SANITIZERS, "arm"], help="'arm' cross-compiles, and runs under QEMU"
    )
    parser.add_argument(
        "--isa", choices=_ISAS, help="builds only this one; avx512 is emulated if need be"
    )
    parser.add_argument("--rounds", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.only == "arm":
        return _on_arm(arguments.rounds, arguments.seed)
    for name in [arguments.only] if arguments.only else ["address", "thread"]:
        _sanitize(name, arguments.rounds, arguments.seed, arguments.isa)


if __name__ == "__main__":
    main()
