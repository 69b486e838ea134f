"""Where the environment keeps NVRTC. The tools read this too, so it imports no TensorFlow."""

import glob
import sys
from pathlib import Path


def nvrtc_libraries() -> list[Path]:
    """Those of pip and conda, whose folders are on no search path of the system's."""
    patterns = [(root, "nvidia/cu*/lib") for root in sys.path] + [(sys.prefix, "lib")]
    # Unlike pathlib's, this glob passes over folders that the user may not enter.
    return [
        Path(root, name).resolve()
        for root, folder in patterns
        for name in sorted(glob.glob(f"{folder}/libnvrtc.so.??", root_dir=root or "."))
    ]
