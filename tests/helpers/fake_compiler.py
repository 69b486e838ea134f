"""Stands in for the compiler, so that tests of the build logic take no time.

It empties its output, or copies there the library of that name from the folders in LIBRARIES. It
refuses the output that is named in REFUSE, and waits while the file named in HOLD exists.
"""

import os
import shutil
import sys
import time
from pathlib import Path

output = Path(sys.argv[-1])
with open(os.environ["CALLS"], "a") as calls:
    print(output.name, file=calls)
while os.path.exists(os.environ.get("HOLD", "")):
    time.sleep(0.01)
if output.name == os.environ.get("REFUSE"):
    sys.exit(f"a warning\n{output.name}: error: refused")
output.touch()
for folder in os.environ.get("LIBRARIES", "").split(os.pathsep):
    if Path(folder, output.name).exists():
        shutil.copy(Path(folder, output.name), output)
