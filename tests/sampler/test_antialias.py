"""`antialias=True`: against the reference, the plain sampler and an antialiased resize."""

import functools

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.support import BAD_ARGUMENT, Case, central_differences, gradients
from tf_resampler import affine_transform, resampler

antialiased = functools.partial(resampler, antialias=True)


class AntialiasTest(Case):
    def warp(self, *grid):
        """It shrinks ever more along each axis, and is rough."""
        points = reference.pixel_grid(*grid, dtype=float)
        return points * (0.5 + 0.35 * points) - 1 + self.random.uniform(-0.1, 0.1, points.shape)

    def test_values_and_gradients_against_the_reference(self):
        kernels = ["linear", "cubic", "bspline2", "lanczos3", "linear", "bspline5"]
        for index, interpolation in enumerate(kernels):
            rank = [2, 2, 2, 1, 3, 1][index]
            data, warp = (
                self.noise(2, *[7, 8, 6][:rank], 1 + index % 3, dtype=float),
                self.warp(*[4, 5, 3][:rank]),
            )
            options = {
                "interpolation": interpolation,
                "fill_mode": reference.FILL_MODES[index % 5],
                "fill_value": 0.5,
            }
            upstream, step = (
                self.noise(2, *warp.shape[1:-1], data.shape[-1], dtype=float),
                self.noise(*data.shape, dtype=float),
            )
            steps = reference.grid_steps(warp)
            expected = functools.partial(reference.antialiased, steps=steps, **options)
            move = self.noise(*warp.shape, dtype=float)
            change = (
                expected(data, warp + 1e-6 * move) - expected(data, warp - 1e-6 * move)
            ) / 2e-6
            for dtype, tolerance in ((np.float64, 1e-8), (np.float32, 2e-5)):
                sample = functools.partial(antialiased, shared_warp=True, **options)
                values, to_data, to_warp = gradients(
                    sample, dtype(data), dtype(warp), upstream=upstream
                )
                self.close(values, expected(data, warp), tolerance, options)
                self.close(
                    np.sum(to_data * step),
                    np.sum(expected(step, warp, fill_value=0) * upstream),
                    tolerance,
                )
                self.close(np.sum(to_warp * move), np.sum(change * upstream), tolerance, options)

    def test_a_perspective_has_its_exact_jacobian(self):
        data = self.noise(1, 12, 14, 3, dtype=float)
        matrix = np.float64([[1.1, 0.3, -1], [0.1, 0.8, 0], [0.01, -0.09, 1]])

        def project(points, matrix=matrix):
            mapped = points @ matrix[:, :2].T + matrix[:, 2]
            return mapped[..., :2] / mapped[..., 2:]

        grid = reference.pixel_grid(7, 6, dtype=float)
        steps = np.stack(
            [(project(grid + h) - project(grid - h)) / 2e-5 for h in 1e-5 * np.eye(2)], -1
        )
        sample = functools.partial(affine_transform, size=(7, 6), antialias=True)
        values, _, to_matrix = gradients(sample, data, matrix)
        self.close(values, reference.antialiased(data, project(grid), steps), 1e-9)
        total = lambda m: reference.antialiased(data, project(grid, m.numpy()), steps).sum()  # noqa: E731
        self.close(to_matrix, central_differences(total, matrix, 1e-8), 1e-6)

    def test_nothing_changes_where_nothing_shrinks(self):
        data, flow = self.noise(2, 9, 9, 2), np.zeros((2, 9, 9, 2), np.float32)
        flow[:, :, 5:] = 3  # a seam
        flow[0, 2, 2] = np.nan
        for call, other in (
            (functools.partial(tfr.image.rotate, interpolation="cubic"), np.float32([0.4, 0])),
            (tfr.image.dense_image_warp, flow),
            (functools.partial(resampler, interpolation="nearest"), 5 * flow[:, 0]),
        ):
            expected = gradients(call, data, other)
            for ours, wanted in zip(
                gradients(functools.partial(call, antialias=True), data, other),
                expected,
                strict=True,
            ):
                self.close(ours, wanted, 1e-6)

    def test_a_scaling_is_an_antialiased_resize(self):
        data = self.noise(1, 60, 48, 3)
        expected = tfr.resize(data, (20, 12), "bicubic", antialias=True)[:, 2:-2, 2:-2]
        theta = np.eye(2, 3, dtype=np.float32)[None]
        for actual in (
            affine_transform(
                data, [[4, 0, 1.5], [0, 3, 1]], (20, 12), interpolation="cubic", antialias=True
            ),
            tfr.grid_sample(data, tfr.affine_grid(theta, (20, 12)), "keyscubic", antialias=True),
            tfr.layers.SpatialTransformer((20, 12), mode="keyscubic", antialias=True)(
                [data, theta]
            ),
            tfr.crop_and_resize(
                data,
                [[1 / 59, 1.5 / 47, 58 / 59, 45.5 / 47]],
                [0],
                (20, 12),
                "cubic",
                antialias=True,
            ),
        ):
            self.close(actual[:, 2:-2, 2:-2], expected, 5e-6)

    def test_kinks_follow_the_rule(self):
        row, warp = self.noise(1, 12, 1, dtype=float), np.float64([[[3], [5], [7]]])
        expected = functools.partial(reference.antialiased, row, steps=reference.grid_steps(warp))
        for gradient, before in (("symmetric", 1e-7), ("right", 0)):
            change = (expected(warp + 1e-7) - expected(warp - before)) / (1e-7 + before)
            self.close(
                gradients(functools.partial(antialiased, row, gradient=gradient), warp)[1],
                change,
                1e-6,
            )

    def test_stripes_turn_grey(self):
        stripes = np.tile(np.uint8([0, 200]), (1, 40, 100))[..., None]
        shrunk = affine_transform(
            stripes, [[8.3, 0, 0], [0, 8.3, 0]], (4, 20), fill_mode="wrap", antialias=True
        )
        self.assertAllInRange(shrunk, 97, 103)

    def test_a_hostile_warp_reaches_no_further_than_the_limit(self):
        signal = np.ones((1, 400, 1), np.float32)
        warp = np.float32([[[-3e38], [1e30], [200], [np.inf], [np.nan], [3e9]]])
        values, to_data, to_warp = gradients(antialiased, signal, warp)
        self.close(values[0, :, 0], [0, 0, 1, 0, 0, 0], 1e-6)
        self.assertAllEqual(np.flatnonzero(to_data), np.arange(169, 232))
        self.close(to_warp, np.zeros_like(warp), 1e-6)

    def test_forward_mode_and_graphs(self):
        data, warp = self.noise(1, 7, 8, 1, dtype=float), tf.constant(self.warp(3, 4))
        move = self.noise(*warp.shape, dtype=float)
        with tf.autodiff.ForwardAccumulator(warp, tf.constant(move)) as accumulator:
            values = antialiased(data, warp)
        traced = tf.function(
            lambda d, w: gradients(antialiased, d, w),
            input_signature=[tf.TensorSpec([None] * 4, tf.float64)] * 2,
        )
        self.close(
            accumulator.jvp(values), np.sum(traced(data, warp)[2] * move, -1, keepdims=True), 1e-12
        )

    def test_bad_arguments(self):
        data, warp = self.noise(2, 1, 4, 5, 2)
        for call, cause in (
            (lambda: antialiased(data, warp[0, :1]), "must form a grid"),
            (
                lambda: antialiased(data, warp, gradient="smooth"),
                "cannot go with gradient='smooth'",
            ),
            (lambda: antialiased(data, warp, interpolation="spline3"), "cannot go with 'spline3'"),
        ):
            with self.assertRaisesRegex(BAD_ARGUMENT, cause):
                call()


class PortableAntialiasTest(AntialiasTest):
    backend = "portable"
