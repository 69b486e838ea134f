"""Displacement fields."""

import numpy as np
import scipy.linalg
import scipy.ndimage
import tensorflow as tf

from tests.helpers import reference
from tests.helpers.sampling import exhaustive_when_portable
from tests.helpers.support import Case, central_differences, gradients
from tf_resampler import fields


def indices(*spatial):
    return reference.pixel_grid(*spatial, dtype=float)[..., ::-1]


class FieldsTest(Case):
    def test_warp_adds_the_displacement_in_the_order_of_the_axes(self):
        data, u = self.noise(1, 4, 5, 6, 1, dtype=float), self.noise(1, 4, 5, 6, 3, dtype=float)
        points = np.moveaxis((indices(4, 5, 6) + u)[0], -1, 0)
        expected = scipy.ndimage.map_coordinates(data[0, ..., 0], points, order=1, mode="nearest")
        self.close(fields.warp(data, u)[0, ..., 0], expected, 1e-12)

    def test_compose_warps_by_one_and_then_the_other(self):
        ramp = indices(12, 14) @ [[2.0], [-3]]
        u = (indices(12, 14) - 6) @ [[0.1, -0.05], [0.02, 0.08]]
        v = self.random.uniform(-1, 1, u.shape)
        twice, once = fields.warp(fields.warp(ramp, u), v), fields.warp(ramp, fields.compose(u, v))
        self.close(once[:, 3:-3, 3:-3], twice[:, 3:-3, 3:-3], 1e-12)

    def test_integrating_a_linear_field_gives_its_exponential(self):
        centred, rates = indices(21, 21) - 10, np.float64([[-0.3, 0.1], [-0.1, -0.2]])
        u = fields.integrate(centred @ rates.T, steps=20)
        self.close(u, centred @ (scipy.linalg.expm(rates) - np.eye(2)).T, 1e-6)
        self.close(fields.jacobian_determinant(u), np.full((1, 21, 21), np.exp(-0.5)), 1e-6)
        self.assertAllEqual(fields.integrate(centred, 0), centred)

    def test_jacobian_determinant_has_numpys_differences(self):
        for spatial in ((5,), (4, 2), (3, 4, 5)):
            u, rank = self.noise(2, *spatial, len(spatial), dtype=float), len(spatial)
            jacobian = np.stack([np.gradient(u, axis=1 + a) for a in range(rank)], -1)
            self.close(
                fields.jacobian_determinant(u), np.linalg.det(np.eye(rank) + jacobian), 1e-12
            )

    def test_resize_keeps_the_motion(self):
        # This field halves every coordinate, from the first pixel's centre or from its edge.
        self.close(
            fields.resize(-indices(5, 7) / 2, (9, 3), align_corners=True), -indices(9, 3) / 2, 1e-12
        )
        resized = fields.resize(-(indices(6, 8) + 0.5) / 2, (3, 16))
        self.close(resized[:, :, 1:-1], -(indices(3, 16)[:, :, 1:-1] + 0.5) / 2, 1e-12)

    def test_control_points(self):
        points = self.noise(2, 5, 7, 2, dtype=float)
        expected = reference.sample(
            points, (indices(9, 10) / [4, 2.5] + 1)[..., ::-1].repeat(2, 0), interpolation="bspline"
        )
        self.close(fields.from_control_points(points, (9, 10), (4, 2.5)), expected, 1e-12)
        self.close(
            fields.from_control_points(np.float32(points), (9, 10), 4)[:, :, 0],
            expected[:, :, 0],
            2e-6,
        )

    @exhaustive_when_portable
    def test_gradients_eagerly_and_with_unknown_sizes(self):
        def loss(points):
            u = fields.integrate(fields.from_control_points(points, (4, 4), 3), 2)
            u = fields.resize(fields.compose(u, u), (5, 3))
            return tf.reduce_sum(fields.jacobian_determinant(u) ** 2)

        points = self.noise(1, 4, 4, 2, dtype=float)
        traced = tf.function(loss, input_signature=[tf.TensorSpec([None] * 4, tf.float64)])
        self.close(gradients(traced, points)[1], central_differences(traced, points), 1e-7)
        self.close(loss(points), traced(points), 1e-12)

    def test_bad_arguments(self):
        u = self.noise(1, 4, 5, 2)
        for call, cause in (
            (lambda: fields.integrate(u[..., :1]), r"velocity must be \[B, \*spatial, R\]"),
            (lambda: fields.jacobian_determinant(u[0, 0]), "u must be"),
            (lambda: fields.warp(u[None], u), "data must have a batch axis, R spatial"),
            (lambda: fields.compose(u, u[:, 0, :, :1]), r"v must be \[B, ..., R\]"),
            (lambda: fields.integrate(u, -1), "steps must be a whole number"),
            (
                lambda: fields.from_control_points(u, (6, 9), 4),
                r"too few control points.*\[5. 5.\].*\[4 5\]",
            ),
            (lambda: fields.from_control_points(u, (2, 2), 0), "spacing must be positive"),
        ):
            with self.assertRaisesRegex(ValueError, cause):
                call()


class PortableFieldsTest(FieldsTest):
    backend = "portable"
