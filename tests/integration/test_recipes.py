"""What the examples and the manual recommend."""

import runpy

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler
from tests.helpers import reference
from tests.helpers.support import ROOT, Case

SHEAR = runpy.run_path(str(ROOT / "examples" / "shear_response.py"))


class RecipesTest(Case):
    def test_both_modes_give_the_jacobian_to_a_shift_of_zero(self):
        photos, shift = self.noise(2, 8, 9), tf.zeros((2, 2))
        grid = np.float32(reference.pixel_grid(8, 9)).reshape(1, -1, 2)
        slopes = np.gradient(np.pad(photos, [(0, 0), (1, 1), (1, 1)]), axis=(2, 1))
        expected = np.stack(slopes, -1)[:, 1:-1, 1:-1].reshape(2, -1, 2)

        def shifted():
            return tf_resampler.resampler(photos[..., None], grid + shift[:, None])[..., 0]

        with tf.GradientTape() as tape:
            tape.watch(shift)
            result = shifted()
        self.close(tape.batch_jacobian(result, shift), expected, 1e-6)
        for k, direction in enumerate(tf.eye(2)):
            with tf.autodiff.ForwardAccumulator(shift, tf.stack([direction] * 2)) as accumulator:
                result = shifted()
            self.close(accumulator.jvp(result), expected[..., k], 1e-6)

    def test_shear_in_fourier_space_equals_galsim(self):
        galsim = pytest.importorskip("galsim")
        shear, size = {"g1": 0.05, "g2": -0.08}, SHEAR["PADDED"]
        both = tf.constant(list(shear.values()), tf.float64)
        galaxy = galsim.Gaussian(sigma=2.5).shear(g1=0.1, g2=0.2).shift(0.7, -0.4)

        def drawn(profile):
            return profile.drawImage(nx=33, ny=33, scale=1, method="no_pixel", dtype=float)

        stamp = drawn(galaxy)
        interpolated = galsim.InterpolatedImage(stamp, "delta", "quintic").shear(**shear)
        indices = self.random.integers(-30, 30, (200, 2))
        expected = [interpolated.kValue(*2 * np.pi / size * k) for k in indices]
        spectrum = SHEAR["sheared_spectrum"](stamp.array, both).numpy()
        self.close(spectrum[indices[:, 1], indices[:, 0]], expected, 1e-12)

        exact = drawn(galaxy.shear(**shear)).array
        actual = SHEAR["sheared_in_fourier_space"](stamp.array, both)
        self.close(actual / exact.max(), exact / exact.max(), 1e-5)

    def test_response_in_fourier_space(self):
        def shape(shear):
            return SHEAR["ellipticity"](SHEAR["galaxy"](SHEAR["sheared"](shear)))

        expected = np.stack([shape(h) - shape(-h) for h in 1e-6 * np.eye(2)], -1) / 2e-6
        self.close(SHEAR["fourier_response"](), expected, 1e-4)


class PortableRecipesTest(RecipesTest):
    backend = "portable"
