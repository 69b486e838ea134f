"""Where the environment keeps NVRTC. The tools read this too, so it imports no TensorFlow."""

import sys
from pathlib import Path


def nvrtc_libraries() -> list[Path]:
    """Those of pip and conda, whose folders are on no search path of the system's."""
    from_pip = [
        path for root in sys.path for path in Path(root).glob("nvidia/cu*/lib/libnvrtc.so.??")
    ]
    return [path.resolve() for path in (*from_pip, *Path(sys.prefix).glob("lib/libnvrtc.so.??"))]
