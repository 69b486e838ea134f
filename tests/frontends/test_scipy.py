"""The migration page's equals of SciPy's functions, run against SciPy."""

import re

import numpy as np
import pytest

import tf_resampler
from tests.helpers.support import ROOT, Case

ndimage = pytest.importorskip("scipy.ndimage")

PAGE = (ROOT / "docs" / "migration.md").read_text("utf-8")
EQUALS = re.findall(r"^\| `(ndimage\.\w+\(.*?\))` \| `(.*?)` \|$", PAGE, re.M)
EDGE = re.search(r"^edge = .*$", PAGE, re.M).group()


class ScipyTest(Case):
    def test_each_line_gives_scipys_default(self):
        names = [theirs.partition("(")[0].removeprefix("ndimage.") for theirs, _ in EQUALS]
        self.assertEqual(names, ["map_coordinates", "affine_transform", "rotate", "zoom"])
        for shape, angle, zoom in (((23, 31), 30, 1.7), ((16, 12), -77, 0.6), ((7, 9, 8), 0, 1.5)):
            rank = len(shape)
            given = {"np": np, "ndimage": ndimage, "tf_resampler": tf_resampler}
            given |= {"x": self.noise(*shape, dtype=float), "angle": angle, "zoom": zoom}
            given["coordinates"] = self.random.uniform(-2, max(shape), (rank, 6, 50))
            given["matrix"] = np.eye(rank) + self.noise(rank, rank, dtype=float) / 5
            given["offset"] = self.noise(rank, dtype=float)
            exec(EDGE, given)
            for theirs, ours in EQUALS:
                if rank == 2 or "rotate" not in theirs:
                    self.close(eval(ours, given), eval(theirs, given), 1e-10, ours)


class PortableScipyTest(ScipyTest):
    backend = "portable"
