"""Fields with no batch axis, and batches in which one example is bad."""

from unittest import mock

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.support import BAD_ARGUMENT, Case
from tf_resampler import _dispatch, fields


class FieldExamplesTest(Case):
    backend = "auto"

    def test_every_function_takes_one_example(self):
        for size in ((7,), (5, 6), (4, 5, 4)):
            rank = len(size)
            u = self.noise(1, *size, rank) / 10
            for function in (
                fields.invert,
                fields.jacobian_determinant,
                lambda u: fields.integrate(u, 2),
                lambda u: fields.compose(u, 2 * u),
                lambda u: fields.warp_points(u + 1, u),
                lambda u, size=size: fields.resize(u, size[::-1]),
                lambda u, rank=rank: fields.from_control_points(u, [3] * rank, 2),
            ):
                self.assertAllEqual(function(u[0]), function(u)[0])

    def test_one_example_beside_a_batch(self):
        u, v = self.noise(2, 3, 5, 6, 2)
        self.assertAllEqual(fields.compose(u[0], v), fields.compose(u[:1], v))
        self.assertAllEqual(fields.compose(u, v[0]), fields.compose(u, v[:1]))
        self.assertAllEqual(fields.warp_points(v, u[0]), fields.warp_points(v, u[:1]))
        self.assertAllEqual(fields.warp_points([1, 2], u[0]), u[0, 1, 2] + [1.0, 2.0])

    def test_crops_of_one_image(self):
        image, boxes = self.noise(5, 6, 3), self.random.random((2, 4))
        expected = tfr.crop_and_resize(image[None], boxes, [0, 0], (3, 4))
        for size in ((3, 4), tf.constant([3, 4])):
            self.assertAllEqual(tfr.crop_and_resize(image, boxes, [0, 0], size), expected)

    def test_a_bad_field_leaves_the_others_inverse(self):
        good = fields.from_control_points(3 * self.noise(5, 5, 2), (16, 16), 8).numpy()
        invert = self.compiled(fields.invert)
        for flaw in (np.nan, np.inf, 1e9):
            bad = good.copy()
            bad[3, 4] = flaw
            v = invert(np.stack([bad, good]))
            self.assertLess(np.linalg.norm(fields.compose(good, v[1]), axis=-1).max(), 1e-3, flaw)
            self.assertTrue(np.isfinite(flaw) or np.isnan(v[0]).any())

    def test_many_folds_are_refused_after_one_round(self):
        counted = mock.patch.object(_dispatch, "sample", wraps=_dispatch.sample)
        with counted as sample, self.assertRaisesRegex(BAD_ARGUMENT, "u folds"):
            fields.invert(3 * self.noise(96, 96, 2))
        self.assertLess(sample.call_count, 30)

    def test_a_few_folds_give_one_of_the_solutions(self):
        u = fields.from_control_points(7 * self.noise(6, 6, 2), (24, 24), 8)
        self.assertLess(np.min(fields.jacobian_determinant(u)), 0)
        self.assertLess(np.linalg.norm(fields.compose(u, fields.invert(u)), axis=-1).max(), 1e-3)
