"""Inverse fields, points, matrices as fields, and fields on other grids or in another order."""

import itertools

import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf
from scipy.spatial.transform import Rotation

from tests.frontends.test_fields import indices
from tests.helpers import reference
from tests.helpers.sampling import exhaustive_when_portable
from tests.helpers.support import BAD_ARGUMENT, BEST_BACKEND, Case, gradients
from tf_resampler import affine_transform, fields


def centred(*spatial):
    return indices(*spatial) - (np.array(spatial) - 1) / 2


def turn(degrees):
    return Rotation.from_euler("z", degrees, degrees=True).as_matrix()[:2, :2]


class FieldCase(Case):
    def smooth(self, size, deviation, batch=1):
        counts = [(n - 1) // 8 + 4 for n in size]
        points = deviation * self.noise(batch, *counts, len(size))
        return fields.integrate(fields.from_control_points(points, size, 8))

    def inverts(self, u, note=""):
        u = np.float32(u)
        self.assertGreater(np.min(fields.jacobian_determinant(u)), 0, note)
        v = fields.invert(u).numpy()
        points = (indices(*u.shape[1:-1]) + v)[..., ::-1]
        rest = v + reference.sample(np.float64(u), points, fill_mode="nearest")
        self.assertLess(np.linalg.norm(rest, axis=-1).max(), 1.01e-3, note)


class InverseTest(FieldCase):
    def test_a_scaling(self):
        p = centred(9, 12)
        self.close(fields.invert(0.25 * p), -0.2 * p, 1e-12)
        self.close(fields.invert(19 * p), -0.95 * p, 1e-12)

    def test_smooth_fields_in_every_rank(self):
        for size in ((50,), (24, 30), (9, 12, 10)):
            self.inverts(self.smooth(size, 5, batch=2), size)

    def test_failure_is_never_silent(self):
        u = self.smooth((12, 12), 3)
        with self.assertRaisesRegex(BAD_ARGUMENT, "cannot reach its tolerance"):
            fields.invert(u, tolerance=1e-12)
        with self.assertRaisesRegex(BAD_ARGUMENT, "not finite"):
            fields.invert(np.where(indices(12, 12) == 3, np.nan, u))
        with self.assertRaisesRegex(ValueError, "tolerance must be positive"):
            fields.invert(u, tolerance=0)

    def test_the_identity_has_a_gradient(self):
        u, upstream = np.zeros((1, 4, 5, 2)), self.noise(1, 4, 5, 2, dtype=float)
        self.close(gradients(fields.invert, u, upstream=upstream)[1], -upstream, 1e-12)


class PortableInverseTest(InverseTest):
    backend = "portable"


class HardInverseTest(FieldCase):
    backend = BEST_BACKEND

    @pytest.mark.exhaustive
    def test_fields_that_plain_iteration_cannot_invert(self):
        p = centred(20, 28)
        angle = 3 * np.exp(-(p**2).sum(-1) / 60)
        swirled = (p @ [1, 1j]) * np.exp(1j * angle)
        self.inverts(np.stack([swirled.real, swirled.imag], -1) - p, "a swirl")
        self.inverts(-0.98 * p, "a compression")
        for degrees in (60, 120, 180):
            self.inverts(0.6 * p @ turn(degrees) + 0.5 * np.sin(p[..., ::-1] / 5) - p, degrees)
        q = centred(5, 6, 7)
        self.inverts(q @ Rotation.from_rotvec([1.5, -1, 1]).as_matrix() - q, "a turned volume")
        ends = np.cumsum(np.exp(2.5 * self.noise(3, 100, dtype=float)), 1)
        self.inverts((99 * ends / ends[:, -1:] - np.arange(100))[..., None], "cliffs")

    def test_a_large_batch_whose_last_points_are_followed_alone(self):
        u = self.smooth((120, 140), 6, batch=2)
        for v in (fields.invert(u), fields.invert(u[..., ::-1], indexing="xy")[..., ::-1]):
            self.assertLess(np.linalg.norm(fields.compose(u, v), axis=-1).max(), 1e-3)

    def check_traced(self, wrap):
        u, upstream = self.smooth((10, 12), 3, batch=2), self.noise(2, 10, 12, 2)

        def run(u):
            return gradients(fields.invert, u, upstream=upstream)

        for ours, theirs in zip(wrap(run)(u), run(u), strict=True):
            self.close(ours, theirs, 1e-3)

    def test_traced(self):
        self.check_traced(lambda run: tf.function(run, [tf.TensorSpec([None, None, None, 2])]))

    @pytest.mark.exhaustive
    def test_compiled_and_mapped(self):
        self.check_traced(self.compiled)
        u = self.smooth((10, 12), 3, batch=2)
        mapped = tf.vectorized_map(fields.invert, u[:, None])
        self.close(mapped[:, 0], fields.invert(u), 1e-3)
        unchecked = self.compiled(lambda u: fields.invert(u, tolerance=1e-12))(u)
        self.assertTrue(np.isnan(unchecked).any())

    def test_second_derivatives_and_forward_mode(self):
        u = tf.cast(self.smooth((8, 9), 2), tf.float64)
        move, upstream = self.noise(2, *u.shape, dtype=float)

        def run(u):
            exact = lambda u: fields.invert(u, tolerance=1e-13, interpolation="cubic")  # noqa: E731
            return gradients(exact, u, upstream=upstream)

        pairs = zip(run(u + 1e-6 * move), run(u - 1e-6 * move), strict=True)
        changes = [(above - below) / 2e-6 for above, below in pairs]
        self.close(gradients(lambda u: run(u)[1], u, upstream=move)[1], changes[1], 1e-6)
        with tf.autodiff.ForwardAccumulator(u, tf.constant(move)) as accumulator:
            v = fields.invert(u, tolerance=1e-13, interpolation="cubic")
        self.close(accumulator.jvp(v), changes[0], 1e-6)


class GridsTest(FieldCase):
    @exhaustive_when_portable
    def test_a_field_on_another_grid(self):
        data = self.noise(2, 6, 7, 3)
        traced = tf.function(
            lambda data, u: gradients(fields.warp, data, u),
            input_signature=[tf.TensorSpec([None] * 4)] * 2,
        )
        for size in ((3, 9), (1, 1), (6, 7)):
            u = self.noise(2, *size, 2)
            expected = reference.sample(data, (indices(*size) + u)[..., ::-1], fill_mode="nearest")
            found = gradients(fields.warp, data, u)
            self.close(found[0], expected, 1e-5)
            for ours, theirs in zip(traced(data, u), found, strict=True):
                self.close(ours, theirs, 1e-6)
            self.close(fields.compose(data[..., :2], u), u + expected[..., :2], 1e-5)

    def test_examples_with_no_batch_axis(self):
        for size in ((7,), (5, 6), (4, 5, 3)):
            data, u = self.noise(1, *size, 2), self.noise(1, *size, len(size))
            matrix = np.eye(len(size), len(size) + 1) + 0.1
            for function, other in ((fields.warp, u), (affine_transform, matrix[None])):
                expected = function(data, other)
                self.assertAllEqual(function(data[0], other[0]), expected[0])
                self.assertAllEqual(function(data[0], other), expected)
                self.assertAllEqual(function(data, other[0]), expected)
                examples = tf.data.Dataset.from_tensor_slices((data, other)).map(function)
                self.assertEqual(examples.element_spec.shape, data.shape[1:])
        with self.assertRaisesRegex(ValueError, "no channel axis"):
            fields.warp(self.noise(2, 5, 6), self.noise(2, 5, 6, 2))

    def test_points_are_where_warp_reads(self):
        u, points = self.noise(2, 4, 5, 6, 3, dtype=float), self.random.uniform(-1, 6, (1, 9, 3))
        moves = [
            [
                scipy.ndimage.map_coordinates(part, points[0].T, order=1, mode="nearest")
                for part in field
            ]
            for field in np.moveaxis(u, -1, 1)
        ]
        self.close(fields.warp_points(points, u), points + np.swapaxes(moves, 1, 2), 1e-12)

    def test_a_matrix_as_a_field(self):
        for size, extra, indexing in itertools.product(
            ((7,), (5, 6), (4, 5, 3)), (0, 1), ("ij", "xy")
        ):
            rank, data = len(size), self.noise(2, *size, 1, dtype=float)
            matrix = np.eye(rank + extra, rank + 1) + 0.03 * self.noise(2, rank + extra, rank + 1)
            u = fields.from_matrix(matrix, size, indexing=indexing)
            expected = affine_transform(data, matrix, indexing=indexing, fill_mode="nearest")
            self.close(fields.warp(data, u, indexing=indexing), expected, 1e-9)
        p, matrix = centred(5, 6), self.noise(2, 3, dtype=float)
        expected = p @ matrix[:, :2].T + matrix[:, 2] - p
        self.close(fields.from_matrix(matrix, (5, 6), centred=True), expected, 1e-12)
        with self.assertRaisesRegex(ValueError, "size must list 2"):
            fields.from_matrix(matrix, (5, 6, 7))

    def test_components_in_the_other_order(self):
        u = self.smooth((6, 9, 7), 2)
        for call in (
            fields.invert,
            lambda u, **order: fields.integrate(u, 2, **order),
            lambda u, **order: fields.compose(u, u[:, 1:], **order),
            lambda u, **order: fields.warp_points(3 * u, u, **order),
            lambda u, **order: fields.resize(u, (3, 4, 14), **order),
            lambda u, **order: fields.jacobian_determinant(u, **order)[..., None],
        ):
            self.close(call(u[..., ::-1], indexing="xy")[..., ::-1], call(u), 1e-3)


class PortableGridsTest(GridsTest):
    backend = "portable"
