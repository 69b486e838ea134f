"""`splat` with `antialias`, which spreads each value over its footprint."""

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.sampling import exhaustive_when_portable
from tests.helpers.support import Case, gradients


def turned_and_enlarged(size, factor, angle):
    """From a square grid to the middle of one that is finer by `factor`."""
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centred = reference.pixel_grid(size, size, dtype=float) - (size - 1) / 2
    return factor * centred @ turn.T + (factor * size - 1) / 2


class FluxTest(Case):
    def test_a_flat_field_stays_flat_on_a_finer_grid(self):
        warp, flat = np.float32(turned_and_enlarged(24, 2, 0.5)), np.ones((1, 24, 24, 1), "f4")
        for kernel, ripple in (("linear", 0.19), ("cubic", 0.02)):
            options = {"interpolation": kernel, "antialias": True, "fill_mode": "wrap"}
            moved = tfr.splat(flat, warp, (48, 48), **options).numpy()
            self.close(moved.sum(), 24 * 24, 1e-6)
            self.close(4 * moved[0, 16:32, 16:32], np.ones((16, 16, 1)), ripple)

    def test_it_is_the_transpose_of_the_sampler(self):
        for rank, dtype in ((1, np.complex128), (2, np.float64), (3, np.float64)):
            grid = reference.pixel_grid(*[3] * rank, dtype=float)
            warp, size = 1.7 * grid + self.noise(*grid.shape) / 5, (5, 4, 6)[:rank]
            values = self.noise(2, *grid.shape[1:-1], 2, dtype=dtype) * (1j if rank == 1 else 1)
            pixels = np.eye(np.prod(size)).reshape(-1, *size, 1)
            weights = reference.antialiased(pixels, warp).reshape(len(pixels), -1)
            expected = (weights @ values.reshape(2, -1, 2)).reshape(2, *size, 2)
            found = tfr.splat(values, warp, size, antialias=True, shared_warp=True)
            self.close(found, expected, 1e-12, rank)

    @exhaustive_when_portable
    def test_gradients_are_the_samplers(self):
        warp = turned_and_enlarged(3, 1.8, 0.3) + self.noise(1, 3, 3, 2) / 9
        values, upstream = self.noise(1, 3, 3, 2, dtype=float), self.noise(1, 5, 6, 2, dtype=float)
        samples, _, to_warp = gradients(
            lambda d, w: tfr.resampler(d, w, antialias=True), upstream, warp, upstream=values
        )

        def splat_gradients(values, warp):
            splat = lambda v, w: tfr.splat(v, w, (5, 6), antialias=True)  # noqa: E731
            return gradients(splat, values, warp, upstream=upstream)[1:]

        for function in (splat_gradients, tf.function(splat_gradients)):
            found = function(values, warp)
            self.close(found[0], samples, 1e-12)
            self.close(found[1], to_warp, 1e-12)


class PortableFluxTest(FluxTest):
    backend = "portable"
