"""Finds NVRTC in the Python environment. The tools use this module, so it avoids TensorFlow."""

import glob
import sys
from pathlib import Path


def nvrtc_libraries() -> list[Path]:
    """Returns the NVRTC libraries from pip and conda, which are not on the system's search path."""
    patterns = [(root, "nvidia/cu*/lib") for root in sys.path] + [(sys.prefix, "lib")]
    # Unlike pathlib's glob, `glob.glob` skips folders that the user may not enter.
    return [
        Path(root, name).resolve()
        for root, folder in patterns
        for name in sorted(glob.glob(f"{folder}/libnvrtc.so.??", root_dir=root or "."))
    ]
