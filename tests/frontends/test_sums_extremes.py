"""Sums of samples on complex data, long axes, forgotten shapes and empty results."""

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.support import Case, gradients


def pool(data, boxes):
    return tfr.roi_align(data, boxes, [0] * boxes.shape[0], [2] * (data.shape.rank - 2))


class ComplexSumsTest(Case):
    def test_the_gradient_to_a_weight(self):
        def power(weights):
            return tf.abs(tfr.weighted_sum([[[1j], [1j]]], [[[[0.5]]]], weights)) ** 2

        self.close(gradients(power, np.float64([[[1]]]))[1], [[[2]]], 1e-12)

    def test_a_weight_of_zero_stops_a_nan(self):
        data = np.complex64([np.nan, 1j]).reshape(1, 2, 1)
        self.close(tfr.weighted_sum(data, [[[[0.0], [1]]]], [[[0j, 2j]]]), [[-2]], 0)

    def test_the_gradient_of_adaptive_bins_is_the_transpose(self):
        data, boxes = np.complex64(np.ones((1, 4, 1))), tf.constant([[0.0, 4]])
        upstream = np.complex64([2j, 4]).reshape(1, 2, 1)
        for function in (pool, tf.function(pool)):
            _, to_data, _ = gradients(function, data, boxes, upstream=upstream)
            self.close(to_data[0, :, 0], [1j, 1j, 2, 2], 1e-6)


class LongAxesTest(Case):
    def setUp(self):
        super().setUp()
        self.stripes = np.float32(np.arange(480_000) % 2).reshape(1, -1, 1)

    def test_an_offset_is_as_exact_at_the_far_end(self):
        def moved(data, offsets):
            return tfr.deformable_conv(data, offsets, [[[1.0]]])

        offsets = np.full_like(self.stripes, 0.01)
        unknown_length = tf.function(moved, [tf.TensorSpec([1, None, 1])] * 2)
        for function in (moved, unknown_length, self.compiled(moved)):
            self.close(function(self.stripes, offsets), abs(self.stripes - 0.01), 1e-6)
        slopes = gradients(moved, self.stripes, offsets)[2]
        self.close(slopes, 1 - 2 * self.stripes, 1e-6)

    def test_a_box_at_the_far_end(self):
        box = np.array([[0.51, 2.3]])
        near, far = (tfr.roi_align(self.stripes, box + x, [0], [7]) for x in (0, 470_000))
        self.close(far, near, 1e-6)

    def test_a_window_keeps_its_fraction(self):
        centre = [[[2**18 - 1 / 64]]]  # One step further, float32 has no such fraction.
        for fill_value in (0, 5):
            dots = tfr.correlation_lookup(self.stripes, centre, [[[1.0]]], 1, fill_value=fill_value)
            self.close(dots, np.array([[[63, 1, 63]]]) / 64, 1e-6)


class EmptyResultsTest(Case):
    def test_bins_without_channels(self):
        def pooled(data, boxes):
            return tfr.roi_align(data, boxes, [0], (2**20, 2**20))

        inputs = [tf.zeros((1, 4, 4, 0)), tf.constant([[0.0, 0, 3, 3]])]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            result = pooled(*inputs)
        self.assertEqual(result.shape, (1, 2**20, 2**20, 0))
        self.assertAllEqual(tape.gradient(result, inputs, result)[1], np.zeros((1, 4)))

    def test_queries_without_points(self):
        for places in ([1, 2**40], [1, 2**20, 2**20], [2**40, 0]):
            shapes = [1, 4, 4, 0], [*places, 1, 0, 2], [*places, 1, 0], [*places, 0]
            data, warp, weights, queries = (np.zeros(shape, np.float32) for shape in shapes)
            self.assertEqual(tfr.weighted_sum(data, warp, weights).shape, queries.shape)
            self.assertEqual(tfr.correlate(data, warp, queries).shape, weights.shape)


class PortableComplexSumsTest(ComplexSumsTest):
    backend = "portable"


class PortableLongAxesTest(LongAxesTest):
    backend = "portable"


class PortableEmptyResultsTest(EmptyResultsTest):
    backend = "portable"
