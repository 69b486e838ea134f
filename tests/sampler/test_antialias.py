"""`antialias=True`: against the reference, the plain sampler and an antialiased resize."""

import functools
import sys

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.sampling import exhaustive_when_portable, sampled_when_portable
from tests.helpers.support import BAD_ARGUMENT, Case, central_differences, gradients, run_python
from tf_resampler import affine_transform, resampler

antialiased = functools.partial(resampler, antialias=True)


class AntialiasTest(Case):
    def warp(self, *grid):
        """It shrinks ever more along each axis, and is rough."""
        points = reference.pixel_grid(*grid, dtype=float)
        return points * (0.5 + 0.35 * points) - 1 + self.random.uniform(-0.1, 0.1, points.shape)

    @sampled_when_portable
    def test_values_and_gradients_against_the_reference(self):
        kernels = ["linear", "cubic", "bspline2", "lanczos3", "linear", "bspline5"]
        for index, interpolation in self.thinned(enumerate(kernels), 3):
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
            expected = functools.partial(reference.antialiased, **options)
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

        def project(points, matrix):
            mapped = points @ matrix[:, :2].T + matrix[:, 2]
            return mapped[..., :2] / mapped[..., 2:]

        grid = reference.pixel_grid(7, 6, dtype=float)

        def expected(matrix):
            matrix = np.asarray(matrix)
            steps = [project(grid + h, matrix).imag / 1e-30 for h in 1e-30j * np.eye(2)]
            return reference.antialiased(data, project(grid, matrix), np.stack(steps, -1))

        sample = functools.partial(affine_transform, size=(7, 6), antialias=True)
        values, _, to_matrix = gradients(sample, data, matrix)
        self.close(values, expected(matrix), 1e-9)
        self.close(to_matrix, central_differences(lambda m: expected(m).sum(), matrix, 1e-8), 1e-6)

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
        expected = functools.partial(reference.antialiased, row)
        for gradient, before in (("symmetric", 1e-7), ("right", 0)):
            change = (expected(warp + 1e-7) - expected(warp - before)) / (1e-7 + before)
            _, to_shift = gradients(
                lambda shift, g=gradient: antialiased(row, warp + shift, gradient=g), np.float64(0)
            )
            self.close(to_shift, change.sum(), 1e-6)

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

    @exhaustive_when_portable
    def test_forward_mode_and_graphs(self):
        data, warp = self.noise(1, 7, 8, 1, dtype=float), tf.constant(self.warp(3, 4))
        move = self.noise(*warp.shape, dtype=float)
        with tf.autodiff.ForwardAccumulator(warp, tf.constant(move)) as accumulator:
            values = antialiased(data, warp)
        traced = tf.function(
            lambda d, w: gradients(antialiased, d, w),
            input_signature=[tf.TensorSpec([None] * 4, tf.float64)] * 2,
        )
        self.close(np.sum(accumulator.jvp(values)), np.sum(traced(data, warp)[2] * move), 1e-12)

    @pytest.mark.exhaustive
    def test_forward_mode_of_a_batch_and_in_a_graph(self):
        data, (flow, move) = (
            self.noise(2, 6, 7, 1, dtype=float),
            self.noise(2, 2, 6, 7, 2, dtype=float),
        )
        warp = functools.partial(tfr.image.dense_image_warp, data, antialias=True)

        def tangent(flow):
            with tf.autodiff.ForwardAccumulator(flow, tf.constant(move)) as accumulator:
                values = warp(flow)
            return accumulator.jvp(values)

        change = (warp(flow + 1e-7 * move) - warp(flow - 1e-7 * move)) / 2e-7
        for function in (tangent, tf.function(tangent)):
            self.close(function(tf.constant(flow)), change, 1e-6)

    def test_the_gradient_to_a_scale(self):
        noise = self.random.random((1, 48, 48, 1))
        grid = reference.pixel_grid(12, 12, dtype=float)
        stretch = np.float64([[1, 0, 0], [0, 1, 0]])

        def expected(scale):
            return np.sum((reference.antialiased(noise, grid * float(scale)) - 0.5) ** 2)

        for dtype, tolerance in ((np.float64, 1e-7), (np.float32, 1e-4)):
            for shrunk in (
                lambda s, t=dtype: antialiased(t(noise), t(grid) * s),
                lambda s, t=dtype: affine_transform(
                    t(noise), t(stretch) * s, (12, 12), antialias=True
                ),
            ):
                _, slope = gradients(
                    lambda s, f=shrunk: tf.reduce_sum((f(s) - 0.5) ** 2), dtype(3.137)
                )
                self.close(slope, central_differences(expected, 3.137), tolerance)

    def test_a_second_derivative_to_the_geometry_is_refused(self):
        data, warp = (
            self.noise(1, 9, 1, dtype=float),
            tf.constant([[[1.2], [3.3], [5.9]]], tf.float64),
        )
        with self.assertRaisesRegex(BAD_ARGUMENT, "no second derivative to a warp"):
            gradients(lambda w: gradients(functools.partial(antialiased, data), w)[1] ** 2, warp)

        def squared_slopes(data):
            return tf.reduce_sum(gradients(functools.partial(antialiased, data), warp)[1] ** 2)

        self.close(
            gradients(squared_slopes, data)[1], central_differences(squared_slopes, data), 1e-6
        )

    def test_a_seam_at_the_edge_does_not_blur(self):
        signal, warp = self.noise(1, 360, 1), np.float32([[[359], [0], [1], [2]]])
        for points in (warp, warp[:, ::-1]):
            self.assertAllEqual(
                antialiased(signal, points, fill_mode="wrap"),
                resampler(signal, points, fill_mode="wrap"),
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

    @pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of memory")
    @pytest.mark.exhaustive
    def test_the_gradient_under_xla_keeps_nothing_per_tap(self):
        program = """
            import resource, tensorflow as tf, tf_resampler as tfr
            from tests.helpers.support import gradients
            def shrink(x, m):
                return tfr.affine_transform(x, m, antialias=True)
            run = tf.function(lambda x, m: gradients(shrink, x, m), jit_compile=True)
            for size in (4, 64):
                run(tf.ones((1, size, size, 3)), 3 * tf.eye(2, 3))
                print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
        """
        small, large = map(int, run_python(program, TF_RESAMPLER_BACKEND="portable").split())
        self.assertLess(large - small, 200)  # megabytes, the second compilation's included
