"""`interpolate_spline` and `sparse_image_warp`, beyond the results that Addons stored."""

import functools
from unittest import mock

import numpy as np
import tensorflow as tf
from scipy.interpolate import RBFInterpolator

from tests.helpers.sampling import exhaustive_when_portable
from tests.helpers.support import BAD_ARGUMENT, BEST_BACKEND, Case, central_differences, gradients
from tf_resampler._core import polyharmonic
from tf_resampler.image import interpolate_spline, sparse_image_warp

SOURCE = np.float32([[[1, 1], [4, 2], [2, 5], [3, 3]]])
DEST = SOURCE + np.float32([[0.3, 0.1], [-0.4, 0.2], [0.1, -0.6], [0.2, 0.3]])


def in_pieces(pairs):
    return mock.patch.object(polyharmonic, "PAIRS_AT_ONCE", pairs)


def warp(picture, source, dest):
    return sparse_image_warp(picture, source, dest, num_boundary_points=1)[0]


class SplineTest(Case):
    backend = BEST_BACKEND

    def test_equals_scipy_in_float32_far_from_the_origin(self):
        for rank in (1, 2, 3):
            points, queries = (1e4 + 200 * self.noise(1, n, rank) for n in (30, 50))
            values = self.noise(1, 30, 2)
            for order, kernel in ((1, "linear"), (2, "thin_plate_spline"), (3, "cubic")):
                spline = RBFInterpolator(points[0], values[0], kernel=kernel, degree=1)
                actual = interpolate_spline(points, values, queries, order)
                self.assertEqual(actual.dtype, tf.float32)
                self.close(actual[0], spline(queries[0]), 2e-7, (rank, order))

    def test_gradients_with_queries_on_the_points(self):
        points, values = self.noise(1, 5, 2, dtype=float), self.noise(1, 5, 1, dtype=float)
        inputs = [points, values, np.concatenate([points[:, :2], points[:, :1] + 0.3], 1), 0.01]
        inputs = [tf.constant(x, tf.float64) for x in inputs]
        for order in (1, 2, 3, 4):

            def loss(*x, order=order):
                return tf.reduce_sum(interpolate_spline(*x[:3], order, x[3]))

            for k, actual in enumerate(gradients(loss, *inputs)[1:]):
                step = self.noise(*actual.shape, 1, dtype=float)[..., 0]

                def moved(t, k=k, step=step):
                    return loss(*inputs[:k], inputs[k] + t * step, *inputs[k + 1 :])

                # At order 1's kink, the differences' error is in proportion to the step.
                measured = central_differences(moved, 0, 1e-7 if order == 1 else 1e-6)
                self.close(np.sum(actual * step), measured, 1e-6, (order, k))

    def test_forward_mode_and_second_derivatives_in_pieces(self):
        points, values = self.noise(1, 5, 2, dtype=float), self.noise(1, 5, 1, dtype=float)

        def derivatives(t):
            with tf.GradientTape() as tape:
                tape.watch(t)
                with tf.autodiff.ForwardAccumulator(t, tf.ones_like(t)) as accumulator:
                    total = tf.reduce_sum(interpolate_spline(points * t, values, points + 1, 3))
                slope = accumulator.jvp(total)
            return total, slope, tape.gradient(slope, t)

        with in_pieces(15):
            _, slope, curvature = derivatives(tf.constant(1.0, tf.float64))
            traced = tf.function(lambda t: derivatives(t)[1])(tf.constant(1.0, tf.float64))
        self.close(traced, slope, 1e-12)
        self.close(slope, central_differences(lambda t: derivatives(t)[0], 1), 1e-7)
        self.close(curvature, central_differences(lambda t: derivatives(t)[1], 1), 1e-7)

    def test_points_that_leave_the_spline_open(self):
        points, values, queries = (self.noise(1, 5, n, dtype=float) for n in (2, 1, 2))
        for order in (1, 2, 3):
            spline = functools.partial(interpolate_spline, order=order)
            twice = np.tile(points, (1, 2, 1)), np.concatenate([values - 1, values + 1], 1)
            self.close(spline(*twice, queries), spline(points, values, queries), 1e-12)
            self.close(spline(points[:, :1], [[[3.0]]], queries), np.full((1, 5, 1), 3), 0)
            # Values that rise along a line keep rising along it, and only along it.
            along = np.array([[0.6, 0.8]])
            actual = spline(values @ along + 7, values, queries + 7)
            self.close(actual, queries @ along.T, 1e-11)

    def test_axes_of_unlike_scales(self):
        points, queries = self.random.random((2, 1, 12, 2)) * [1e7, 1]
        plane = [[1e-7], [3]]
        self.close(interpolate_spline(points, points @ plane, queries, 2), queries @ plane, 1e-6)

    def test_masked_queries_under_xla_and_no_channels(self):
        points, values, queries = self.noise(3, 1, 6, 2)

        def masked(keep):
            return interpolate_spline(points, values, tf.boolean_mask(queries, keep, axis=1), 2)

        keep = tf.range(6) % 2 > 0
        self.close(self.compiled(masked)(keep), masked(keep), 1e-6)
        self.assertEqual(interpolate_spline(points, values[..., :0], queries, 2).shape, (1, 6, 0))

    def test_unknown_shapes_and_batches_of_one_in_pieces(self):
        spline = functools.partial(interpolate_spline, order=2)
        specs = [tf.TensorSpec(None), tf.TensorSpec(None), tf.TensorSpec([None, None, 2])]
        with in_pieces(40):
            traced = tf.function(spline, autograph=False).get_concrete_function(*specs)
        for a, b, c, count in (
            (2, 2, 2, 11),
            (1, 2, 1, 3),
            (1, 1, 2, 11),
            (2, 1, 2, 0),
            (0, 0, 1, 3),
        ):
            inputs = self.noise(a, 5, 2), self.noise(b, 5, 3), self.noise(c, count, 2)
            batch = a and 2
            whole = [np.broadcast_to(x, (batch, *x.shape[1:])) for x in inputs]
            self.close(traced(*map(tf.constant, inputs)), spline(*whole), 1e-6)
        with self.assertRaisesRegex(BAD_ARGUMENT, "as many points"):
            traced(tf.ones([1, 3, 2]), tf.ones([1, 4, 1]), tf.ones([1, 1, 2]))

    def test_errors_name_the_cause(self):
        good = {"train_points": SOURCE, "train_values": DEST, "query_points": DEST, "order": 2}
        for bad, cause in (
            ({"order": 0}, "order must be a whole number, at least 1"),
            ({"order": 1.5}, "order must be a whole number"),
            (
                {"regularization_weight": -1},
                "regularization_weight must be finite and not negative",
            ),
            ({"train_points": SOURCE[0]}, r"train_points must have shape \[B, n, d\]"),
            ({"train_points": SOURCE * np.nan}, "train_points must be finite"),
            ({"train_points": SOURCE[:, :0], "train_values": DEST[:, :0]}, "at least one point"),
            ({"train_values": DEST[:, :3]}, "as many points; got 4 and 3"),
            ({"query_points": DEST[..., :1]}, r"query_points must have shape \[B, m, 2\]"),
            ({"train_values": DEST[[0] * 2], "query_points": DEST[[0] * 3]}, "same batch size"),
        ):
            with self.assertRaisesRegex(ValueError, cause):
                interpolate_spline(**good | bad)


class SparseWarpTest(Case):
    def test_sources_land_on_their_destinations(self):
        picture = self.random.integers(0, 256, (9, 11, 3), np.uint8)
        source, dest = np.array([[[2, 3], [6, 7]]]), np.array([[[3, 3], [5, 9]]])
        warped, flow = sparse_image_warp(picture, source, dest, num_boundary_points=2)
        self.assertEqual((warped.dtype, flow.dtype), (tf.uint8, tf.float32))
        self.assertAllEqual(warped.numpy()[tuple(dest[0].T)], picture[tuple(source[0].T)])
        self.assertAllEqual(warped[::4, ::10], picture[::4, ::10])
        self.assertAllEqual(warp(picture, source, source), picture)

    def test_specaugments_column_of_points_shifts_in_time(self):
        spectrogram = self.noise(1, 20, 40, 1)
        column = np.stack([np.arange(10), np.full(10, 13)], 1)[None]
        warped, _ = sparse_image_warp(spectrogram, column, column + np.array([0, 3]))
        self.close(warped[:, :, 3:], spectrogram[:, :, :-3], 1e-6)

    def test_points_on_a_line_but_for_rounding(self):
        dest = np.float64([[(150.1, 200.3), (153.2, 202.6), (156.3, 204.9), (159.4, 207.2)]])
        source, picture = dest + np.eye(4, 2)[::-1] * [1, 0], np.zeros((1, 256, 256, 1))
        _, expected = sparse_image_warp(picture, source, dest)
        self.assertLess(np.abs(expected).max(), 100)
        for points in (np.float32([source, dest]), [source.tolist(), dest.tolist()]):
            self.close(sparse_image_warp(np.float32(picture), *points)[1], expected, 1e-3)

    def test_gradient_where_nothing_has_moved(self):
        picture, weights = self.noise(6, 7, dtype=float), self.noise(6, 7, dtype=float)

        def loss(dest):
            return tf.reduce_sum(warp(picture, SOURCE, dest) * weights)

        actual = gradients(loss, np.float64(SOURCE))[1]
        self.close(actual, central_differences(loss, SOURCE, 1e-7), 1e-6)

    @exhaustive_when_portable
    def test_graphs_with_unknown_sizes_and_xla_in_pieces(self):
        inputs = [tf.constant(x) for x in (self.noise(2, 6, 7, 2), SOURCE, DEST)]
        expected = gradients(warp, *inputs)
        specs = [tf.TensorSpec([None] * 4), *[tf.TensorSpec([None, None, 2])] * 2]
        with in_pieces(100):
            run = functools.partial(gradients, warp)
            for function in (tf.function(run, input_signature=specs), self.compiled(run)):
                for actual, wanted in zip(function(*inputs), expected, strict=True):
                    self.close(actual, wanted, 1e-5)
        data = tf.data.Dataset.from_tensor_slices(inputs[0]).batch(2)
        data = data.map(lambda x: warp(x, SOURCE, DEST))
        self.assertEqual(data.element_spec.shape.as_list(), [None, 6, 7, 2])
        self.close(next(iter(data)), expected[0], 1e-6)


class PortableSparseWarpTest(SparseWarpTest):
    backend = "portable"


class SparseWarpInterfaceTest(Case):
    backend = BEST_BACKEND

    def test_no_tensor_has_pixels_times_points(self):
        specs = tf.TensorSpec([1, 2000, 2000, 1]), *[tf.TensorSpec([1, 100, 2])] * 2
        graph = tf.function(warp).get_concrete_function(*specs).graph.as_graph_def(add_shapes=True)
        nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
        shapes = [shape for node in nodes for shape in node.attr["_output_shapes"].list.shape]
        largest = max(tf.TensorShape(shape).num_elements() or 0 for shape in shapes)
        self.assertBetween(largest, 2 * 2000**2, 3 * 2000**2)

    def test_keras_tensors(self):
        pictures, symbol = self.noise(2, 6, 7, 1), tf.keras.Input((6, 7, 1))
        model = tf.keras.Model(symbol, sparse_image_warp(symbol, SOURCE, DEST))
        self.assertAllClose(model(pictures), sparse_image_warp(pictures, SOURCE, DEST))

    def test_a_session_runs_the_checks_first(self):
        picture = self.noise(6, 7)
        expected = warp(picture, SOURCE, DEST)
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            dest = tf.compat.v1.placeholder(tf.float32)
            warped = warp(picture, SOURCE, dest)
            self.close(session.run(warped, {dest: DEST}), expected, 1e-6)
            for bad, cause in ((DEST * np.nan, "must be finite"), (DEST[:, :2], "as many points")):
                with self.assertRaisesRegex(tf.errors.InvalidArgumentError, cause):
                    session.run(warped, {dest: bad})

    def test_numeric_checks_raise_no_false_alarm(self):
        tf.debugging.enable_check_numerics()
        self.addCleanup(tf.debugging.disable_check_numerics)
        run = tf.function(functools.partial(gradients, warp), autograph=False)
        self.assertLen(run(self.noise(6, 7), SOURCE, SOURCE), 4)

    def test_errors_name_the_cause(self):
        picture = self.noise(6, 7)
        for arguments, cause in (
            ((SOURCE[0], DEST), r"source_control_point_locations must have shape \[B, n, 2\]"),
            ((SOURCE, DEST[:, :2]), "dest_control_point_locations must list as many points"),
            ((SOURCE, DEST[[0, 0]]), "dest_control_point_locations must have image's batch size"),
            ((SOURCE, DEST * np.inf), "dest_control_point_locations must be finite"),
            ((SOURCE, DEST, 0), "interpolation_order must be a whole number"),
            ((SOURCE, DEST, 2, 0.0, -1), "num_boundary_points must be a whole number"),
        ):
            with self.assertRaisesRegex(ValueError, cause):
                sparse_image_warp(picture, *arguments)
