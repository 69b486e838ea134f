"""The portable path's long sums, eagerly, in a graph, under XLA and in LiteRT."""

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.support import Case, gradients


class PortablePilesTest(Case):
    backend = "portable"

    def modes(self, function, *inputs):
        unknown = [tf.TensorSpec([None, None, *x.shape[2:]]) for x in inputs]
        yield function(*inputs)
        yield tf.function(function, unknown, autograph=False)(*inputs)
        yield self.compiled(function)(*inputs)

    def test_a_flow_that_leaves_the_picture(self):
        def to_data(data, flow):
            upstream = 0.1 * tf.ones_like(data)
            return gradients(lambda x: tfr.image.dense_image_warp(x, flow), data, upstream=upstream)

        data, flow = tf.zeros((1, 1024, 1024, 1)), tf.fill((1, 1024, 1024, 2), 819.2)
        for _, found in self.modes(to_data, data, flow):
            self.close(found[0, 0, 0, 0], 0.1 * 820.2**2, 1e-3)

    def test_piles_among_scattered_points(self):
        points = self.random.integers(0, 5000, (1, 2**19, 1))
        points[:, ::2], points[:, 1::8] = 7, 4000
        values = np.broadcast_to(np.float32([0.1, -0.7]), (1, 2**19, 2))
        expected = np.bincount(points.ravel())[None, :, None] * np.float64(values[0, 0])

        def splat(values, points):
            return tfr.splat(values, points, [5000], interpolation="nearest")

        for found in self.modes(splat, values, np.float32(points)):
            np.testing.assert_allclose(found, expected, 1e-4)

    def test_a_large_splat_needs_no_float64(self):
        litert = pytest.importorskip("ai_edge_litert.interpreter")
        traced = tf.function(lambda x: tfr.splat(0.1 * x, x, [3]), autograph=False)
        ones = np.ones((1, 2**19, 1), np.float32)
        converter = tf.lite.TFLiteConverter.from_concrete_functions(
            [traced.get_concrete_function(ones)]
        )
        interpreter = litert.Interpreter(model_content=converter.convert())
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], ones)
        interpreter.invoke()
        found = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        self.close(found[0, :, 0], [0, 0.1 * 2**19, 0], 1e-4)

    def test_a_weighted_sum_of_a_million_points(self):
        data, count = tf.fill((1, 2, 2), 0.1), 2**20
        warp, weights = tf.fill((1, 1, count, 1), 0.3), tf.ones((1, 1, count))
        traced = tf.function(lambda *x: gradients(tfr.weighted_sum, *x), autograph=False)
        values, to_data, *_ = traced(data, warp, weights)
        self.close(values, [[0.1 * count] * 2], 1e-5)
        self.close(to_data[0, :, 0], [0.7 * count, 0.3 * count], 1e-3)

    def test_a_bin_of_a_million_samples(self):
        pool = self.compiled(lambda x: tfr.roi_align(x, [[0, 0, 1024, 1024]], [0], (1, 1)))
        self.close(10 * pool(tf.fill((1, 1024, 1024, 1), 0.1)), [[[[1]]]], 1e-5)
