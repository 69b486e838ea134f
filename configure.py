"""Prepares a Bazel build for the TensorFlow that this Python imports.

It writes the Bazel repository `configured/`, which holds a link to TensorFlow's headers, and the
compiler flags that setuptools also uses.
"""

import pprint
import shutil
import sys
from pathlib import Path

import tensorflow as tf

ROOT = Path(__file__).resolve().parent
sys.path.append(str(ROOT / "tf_resampler"))

from _build import recipe  # noqa: E402

_BUILD = """cc_library(
    name = "tensorflow",
    textual_hdrs = glob(["include/**"]),
    visibility = ["//visibility:public"],
)
"""


def main() -> None:
    if recipe.find_compiler() is None:
        sys.exit(recipe.MISSING_COMPILER)
    folder = ROOT / "configured"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

    # Bazel lets the compiler read only declared files, which must lie inside a repository.
    include = tf.sysconfig.get_include()
    (folder / "include").symlink_to(include)

    def by_name(units: list[recipe.Unit]) -> dict[str, tuple[str, list[str]]]:
        linked = "external/configured/include"
        return {u.name: (u.source, [f.replace(include, linked) for f in u.flags]) for u in units}

    def link_flags(binding: str) -> list[str]:
        libraries = [f"-l:{name}" for name in recipe.tensorflow_libraries(binding)]
        return [f"-L{tf.sysconfig.get_lib()}", *libraries, "-Wl,-z,now", "-Wl,-rpath,$$ORIGIN"]

    values = {
        "KERNEL_UNITS": by_name(recipe.kernel_units()),
        "KERNEL_LINK_FLAGS": list(recipe.KERNEL_LINK_FLAGS),
        "BINDING_UNITS": by_name(recipe.binding_units()),
        "OPS_LINK_FLAGS": link_flags(recipe.OPS),
        "XLA_LINK_FLAGS": link_flags(recipe.XLA),
        "PYTHON": sys.executable,
    }
    lines = [f"{name} = {pprint.pformat(value)}\n" for name, value in values.items()]
    (folder / "flags.bzl").write_text("".join(lines))
    (folder / "WORKSPACE").touch()
    (folder / "BUILD").write_text(_BUILD)
    print(f"configured for TensorFlow {tf.__version__}")


if __name__ == "__main__":
    main()
