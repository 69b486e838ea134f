"""The taps of a resize that lie beyond the image's rim, or on the end of the kernel."""

from fractions import Fraction

import numpy as np

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.support import Case, gradients


def gaussian_weights(old, new, antialias):
    """In exact arithmetic, by TensorFlow's rule: a tap 1.5 widths away or more has no weight."""
    step = Fraction(old, new)
    width, half = max(step, 1) if antialias else 1, Fraction(1, 2)
    distances = [
        [abs(p + half - (i + half) * step) / width for p in range(old)] for i in range(new)
    ]
    weights = np.array([[np.exp(-2 * float(d) ** 2) * (d < 1.5) for d in row] for row in distances])
    return weights / weights.sum(1, keepdims=True)


class EdgesTest(Case):
    def test_cubic_sharp_ends_as_in_opencv(self):
        found = tfr.resize(np.float32([0, 0, 0, 0, 0, 1])[:, None], [12], "cubic_sharp")
        self.close(found[-3:, 0], [0.2265625, 0.7734375, 1.10546875], 1e-6)

    def test_cubic_sharp_repeats_the_edge_pixels(self):
        for old, new, corners in (((6, 1), (13, 3), False), ((2, 9), (5, 7), True)):
            data = self.noise(1, *old, 2, dtype=float)
            upstream, (n, m) = self.noise(1, *new, 2, dtype=float), np.array([old, new])[:, ::-1]
            grid = reference.pixel_grid(*new, dtype=float)
            warp = grid * (n - 1) / (m - 1) if corners else (grid + 0.5) * n / m - 0.5
            options = {"interpolation": "cubic_sharp", "fill_mode": "nearest"}
            found, to_data = gradients(
                lambda x: tfr.resize(x, new, "cubic_sharp", align_corners=corners),  # noqa: B023
                data,
                upstream=upstream,
            )
            self.close(found, reference.sample(data, warp, **options), 1e-12)
            self.close(to_data, reference.grad_data(data.shape, warp, upstream, **options), 1e-12)

    def test_a_tap_on_the_end_of_the_gaussian_has_no_weight(self):
        for old, new in ((23, 10), (10, 23), (14, 7), (6, 9), (35, 15), (25, 10)):
            for antialias, dtype in ((True, "f4"), (False, "f4"), (True, "f8")):
                pixels = np.eye(old, dtype=dtype)
                found = tfr.resize(pixels, [new], "gaussian", antialias=antialias)
                self.close(found, gaussian_weights(old, new, antialias), 1e-6, (old, new))


class PortableEdgesTest(EdgesTest):
    backend = "portable"
