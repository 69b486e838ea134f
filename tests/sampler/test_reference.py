"""The reference against other people's work."""

import numdifftools
import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf

from tests.helpers import reference

_SCIPY_MODES = {"constant": "grid-constant", "wrap": "grid-wrap"}


class ReferenceTest(tf.test.TestCase):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(1)

    def test_values_equal_scipy(self):
        for rank in (1, 2, 3):
            data = self.random.standard_normal((1, *[5, 6, 7][:rank], 1))
            warp = self.random.uniform(-4, 9, (1, 200, rank))
            for interpolation, order in (("nearest", 0), ("linear", 1), ("bspline", 3)):
                for mode in reference.FILL_MODES:
                    expected = scipy.ndimage.map_coordinates(
                        data[0, ..., 0],
                        warp[0].T[::-1],
                        order=order,
                        mode=_SCIPY_MODES.get(mode, mode),
                        cval=2,
                        prefilter=False,
                    )
                    actual = reference.sample(
                        data, warp, 2, interpolation=interpolation, fill_mode=mode
                    )
                    self.assertAllClose(actual[0, :, 0], expected, 0, 1e-12, (interpolation, mode))

    def test_kernels_equal_galsim(self):
        galsim = pytest.importorskip("galsim")
        x = self.random.uniform(0, 12, 200)
        impulse = np.eye(13)[6].reshape(1, 13, 1)
        lanczos = galsim.Lanczos(3, conserve_dc=False)
        total = sum(lanczos.xval(x - k) for k in range(-4, 17))
        expected = {
            "quintic": galsim.Quintic().xval(x - 6),
            "cubic": galsim.Cubic().xval(x - 6),
            "lanczos3": lanczos.xval(x - 6) / total,
        }
        for interpolation, values in expected.items():
            actual = reference.sample(impulse, x.reshape(1, -1, 1), interpolation=interpolation)
            self.assertAllClose(
                actual.ravel(), values, 0, 1e-9 if "lanczos" in interpolation else 1e-12
            )

    def test_derivatives_equal_numdifftools(self):
        data, x = self.random.standard_normal((1, 6, 1)), np.arange(-2, 8, 0.5)

        def sample(x, options, derivatives):
            return reference.sample(
                data, x.reshape(1, -1, 1), 1.5, order=[derivatives], **options
            ).ravel()

        for options in reference.every_option():
            if options["gradient"] == "smooth" or options["interpolation"] == "nearest":
                continue
            method, step = (
                ("forward", 1e-3) if options["gradient"] == "right" else ("central", 1e-6)
            )
            measure = numdifftools.Derivative(sample, step=step, method=method, order=4)
            # The first derivative of `linear` jumps, so differences cannot measure its second.
            for order in (0,) if options["interpolation"] == "linear" else (0, 1):
                self.assertAllClose(
                    sample(x, options, order + 1),
                    measure(x, options, order),
                    0,
                    1e-4,
                    (options, order),
                )

    def test_smooth_is_the_sampled_difference_of_blurred_data(self):
        data, warp, _ = reference.scene(self.random, 2, spatial=(9, 8))
        blurred = scipy.ndimage.gaussian_filter(data, 1.5, mode="wrap", radius=2, axes=(1, 2))
        difference = (np.roll(blurred, -1, 2) - np.roll(blurred, 1, 2)) / 2
        actual = reference.sample(
            data, warp, fill_mode="wrap", gradient="smooth", smoothing=1.5, order=[1, 0]
        )
        self.assertAllClose(actual, reference.sample(difference, warp, fill_mode="wrap"), 0, 1e-12)
