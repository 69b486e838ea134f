"""`python -m tf_resampler info` and `python -m tf_resampler build`."""

import argparse
import os
import sys

import tensorflow as tf

import tf_resampler
from tf_resampler._build import compiler, store
from tf_resampler._native import loader


def info() -> None:
    rows = {"tf_resampler": tf_resampler.__version__, "TensorFlow": tf.__version__}
    if library := loader.library:
        rows["built for"] = f"TensorFlow {library.manifest.tensorflow}"
        rows["instruction set"] = f"{library.isa} (supported: {', '.join(library.supported_isas)})"
        rows["GPU kernels"] = "present" if library.has_cuda else "absent (built without nvcc)"
        rows["XLA"] = "native kernels" if library.has_xla else "portable path (see xla.log)"
        rows["folder"] = str(library.folder)
    else:
        rows["kernels"] = f"none, so calls take the portable path: {loader.why_missing}"
    rows["GPUs visible"] = str(len(tf.config.get_visible_devices("GPU")))
    for label, value in rows.items():
        print(f"{label + ':':17}{value}")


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
        info()
    else:
        build(arguments.force, arguments.user)


if __name__ == "__main__":
    main()
