"""Where the default fill mode is another, a `fill_value` that is given alone selects `constant`."""

import numpy as np

import tf_resampler as tfr
from tests.helpers.support import Case

IMAGE = np.full((1, 4, 5, 1), 7, np.float32)
FAR = np.full((1, 4, 5, 2), 50, np.float32)
CORNERS = np.float32([[[0, 0], [0, 4], [3, 0], [3, 4]]])
CALLS = {
    "warp": lambda **o: tfr.fields.warp(IMAGE, FAR, **o),
    "warp on another grid": lambda **o: tfr.fields.warp(IMAGE, FAR[:, :2], **o),
    "dense_image_warp": lambda **o: tfr.image.dense_image_warp(IMAGE, FAR, **o),
    "the layer": lambda **o: tfr.layers.DenseImageWarp(**o)([IMAGE, FAR]),
    "interpolate_bilinear": lambda **o: tfr.image.interpolate_bilinear(IMAGE, FAR[:, 0], **o),
    "sparse_image_warp": lambda **o: tfr.image.sparse_image_warp(IMAGE, CORNERS, CORNERS + 50, **o)[
        0
    ],
}


class LoneFillValueTest(Case):
    backend = "auto"

    def test_far_outside(self):
        for name, call in CALLS.items():
            for options, expected in (
                ({}, 7),
                ({"fill_value": -1000}, -1000),
                ({"fill_value": 0}, 0),
                ({"fill_value": -1000, "cutoff": None}, -1000),
                ({"fill_value": -1000, "fill_mode": "nearest"}, 7),
                ({"fill_value": -1000, "cutoff": 100}, 7),
            ):
                self.close(np.unique(np.round(call(**options), 3)), [expected], 0, (name, options))
