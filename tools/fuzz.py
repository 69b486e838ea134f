"""`python -m tools.fuzz` fuzzes the optimised CPU kernels that an import loads.

It runs each instruction set that this processor has, and the emulated CUDA kernels. A failure names
its seed, and `--rounds 1 --seed SEED` repeats it.
"""

import argparse
import subprocess
import sys

from tools import standalone


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("--rounds", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first round")
    arguments = parser.parse_args()
    program = standalone.fuzzer_of_shipped_kernels()
    sys.exit(subprocess.run([program, str(arguments.rounds), str(arguments.seed)]).returncode)


if __name__ == "__main__":
    main()
