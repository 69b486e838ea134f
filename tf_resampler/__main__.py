"""`python -m tf_resampler info` and `python -m tf_resampler build`."""

import argparse
import os
import sys

import tensorflow as tf

from tf_resampler import _diagnosis
from tf_resampler._build import compiler, store


def build(force: bool, user: bool) -> None:
    package = store.PACKAGE_STORE
    writable = os.access(package if package.exists() else package.parent, os.W_OK)
    try:
        folder = store.build(package if writable and not user else store.user_store(), force)
    except (compiler.BuildError, OSError) as error:
        sys.exit(f"tf_resampler could not be built: {error}")
    print(f"built for TensorFlow {tf.__version__} in {folder}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tf_resampler")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show what was built, and what is in use")
    builder = commands.add_parser("build", help="build the kernels for the installed TensorFlow")
    builder.add_argument("--force", action="store_true", help="reuse nothing")
    builder.add_argument("--user", action="store_true", help="build into the per-user cache")
    arguments = parser.parse_args()
    if arguments.command == "info":
        _diagnosis.info()
    else:
        build(arguments.force, arguments.user)


if __name__ == "__main__":
    main()
