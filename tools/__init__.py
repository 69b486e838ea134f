"""Commands for developers. They import the package's `_build` folder without TensorFlow."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tf_resampler"))
