"""`import tf_resampler as tfa`, against results and a model that real Addons 0.23 stored."""

import functools

import numpy as np
import tensorflow as tf

import tf_resampler as tfa
from tests.helpers import addons_cases, reference
from tests.helpers.support import DATA, HAS_XLA_KERNELS, Case, central_differences, gradients


class AddonsTest(Case):
    def test_values_and_gradients_between_pixels(self):
        stored, ours = np.load(DATA / "addons_values.npz"), addons_cases.results(tfa.image)
        self.assertCountEqual(ours, stored.files)
        for name, value in ours.items():
            self.assertEqual(value.dtype, stored[name].dtype, name)
            # The second image turns by π/2, where Addons' rounding errors decide every tie.
            compared = slice(1 if name.startswith("rotate nearest") else None)
            self.close(
                value[compared].astype(float),
                stored[name][compared].astype(float),
                1e-13 if "resampler float64" in name else 2e-6,
                name,
            )

    def test_helpers_shears_splines_and_broadcasts(self):
        stored = np.load(DATA / "addons_geometry.npz")
        ours = addons_cases.geometry_results(tfa.image)
        self.assertCountEqual(ours, stored.files)
        for name, value in ours.items():
            self.assertEqual(value.dtype, stored[name].dtype, name)
            self.close(value.astype(float), stored[name], addons_cases.tolerance(name), name)

    def test_zero_flow_gets_central_differences(self):
        for spatial in ((9, 20), (5, 6, 7)):
            image = self.noise(2, *spatial, 1)
            warped, _, to_flow = gradients(
                tfa.image.dense_image_warp, image, np.zeros((2, *spatial, len(spatial)), np.float32)
            )
            self.assertAllEqual(warped, image)
            padded = np.pad(image[..., 0], [(0, 0), *[(1, 1)] * len(spatial)], "edge")
            slopes = np.stack(np.gradient(padded, axis=range(1, padded.ndim)), -1)
            self.close(to_flow, -slopes[(slice(None), *[slice(1, -1)] * len(spatial))], 1e-6)

    def test_flow_of_a_volume_with_options(self):
        volume, flow = (
            self.noise(1, 4, 5, 6, 2, dtype=float),
            self.noise(2, 4, 5, 6, 3, dtype=float),
        )
        warp = reference.pixel_grid(4, 5, 6) - flow[..., ::-1]
        for gradient in reference.GRADIENTS:
            options = {
                "interpolation": "cubic",
                "fill_mode": "constant",
                "fill_value": 2.0,
                "gradient": gradient,
            }
            values, _, to_flow = gradients(
                functools.partial(tfa.image.dense_image_warp, **options), volume, flow
            )
            self.close(values, reference.sample(volume, warp, **options), 1e-12)
            self.close(
                to_flow,
                -reference.grad_warp(volume, warp, np.ones(values.shape), **options)[..., ::-1],
                1e-12,
            )

    def test_parameters_have_gradients_at_the_identity_and_away_from_it(self):
        image, weights = self.noise(2, 6, 7, 2, dtype=float), self.noise(2, 6, 7, 2, dtype=float)
        for function, identity in (
            (tfa.image.rotate, 0.0),
            (tfa.image.translate, [0.0, 0]),
            (tfa.image.transform, [1.0, 0, 0, 0, 1, 0, 0, 0]),
        ):

            def loss(parameters, function=function):
                return tf.reduce_sum(function(image, parameters, "bilinear") * weights)

            for parameters in (np.float64(identity), np.float64(identity) + 0.0123):
                actual = gradients(loss, parameters)[1]
                self.assertGreater(np.abs(actual).min(), 0)
                self.close(actual, central_differences(loss, parameters, 1e-8), 1e-6, function)

    def test_wrap_is_periodic_between_pixels(self):
        moved = tfa.image.translate(np.float32([[0, 1, 2, 3]]), [-0.5, 0], "bilinear", "wrap")
        self.assertAllEqual(moved, [[0.5, 1.5, 2.5, 1.5]])

    def test_integer_images_are_rounded(self):
        flat = np.full((9, 9), 255, np.uint8)
        self.assertAllEqual(tfa.image.rotate(flat, 0.3, "bilinear", "nearest"), flat)


class PortableAddonsTest(AddonsTest):
    backend = "portable"


class OldModelTest(Case):
    def test_loads_runs_and_trains(self):
        tfa.register_addons_ops()
        tfa.register_addons_ops()
        self.assertIn(b"Addons>Resampler", (DATA / "addons_model" / "saved_model.pb").read_bytes())
        model = tf.saved_model.load(str(DATA / "addons_model"))
        grid = reference.pixel_grid(16, 16)
        image = np.exp(-((grid - 7.5) ** 2).sum(-1, keepdims=True) / 18)
        self.assertAllEqual(model(image, grid), image)
        self.close(
            model.slope(image, grid), reference.grad_warp(image, grid, np.ones_like(image)), 1e-6
        )
        if HAS_XLA_KERNELS:
            self.assertAllEqual(self.compiled(model.__call__)(image, grid), image)

        target = tfa.resampler(image, grid + np.float32([0.7, -0.4]))
        for _ in range(40):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum((model(image, grid) - target) ** 2)
            model.shift.assign_sub(0.2 * tape.gradient(loss, model.shift))
        self.close(model.shift, [0.7, -0.4], 1e-3)
