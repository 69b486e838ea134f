"""What the manual says is equal: to other libraries' rules, and among our own functions."""

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.support import BAD_ARGUMENT, Case

ndimage = pytest.importorskip("scipy.ndimage")


class EquivalencesTest(Case):
    backend = "auto"

    def test_a_matrix_as_a_field_has_the_order_of_the_axes(self):
        image, matrix = self.noise(1, 4, 5, 1), [[1, 0, 1], [0, 1, 0]]
        moved = tfr.fields.warp(image, tfr.fields.from_matrix(matrix, (4, 5)))
        self.assertAllEqual(moved, image[:, [1, 2, 3, 3]])
        self.assertAllEqual(
            moved, tfr.affine_transform(image, matrix, (4, 5), indexing="ij", fill_mode="nearest")
        )

    def test_filter_one_example_once(self):
        for size in ((9,), (6, 7), (4, 5, 6)):
            rank, data = len(size), self.noise(*size, 2, dtype=float)
            coefficients = tfr.spline_filter(data, rank=rank)
            self.close(coefficients[..., 0], ndimage.spline_filter(data[..., 0]), 1e-12)
            self.assertAllEqual(tfr.spline_filter(data[None], rank=rank)[0], coefficients)
            options = {"interpolation": "bspline3", "fill_mode": "mirror"}
            self.close(tfr.affine_transform(coefficients, np.eye(rank + 1), **options), data, 1e-12)

    def test_the_filters_rank_is_checked(self):
        image = self.noise(6, 7, 2)
        unranked = tf.function(
            lambda x: tfr.spline_filter(x, rank=2), input_signature=[tf.TensorSpec(None)]
        )
        self.close(unranked(image), tfr.spline_filter(image, rank=2), 1e-6)
        for call, cause in (
            (lambda: unranked(image[None, None]), "with rank=2, data must have 2 spatial axes"),
            (lambda: tfr.spline_filter(image, rank=3), "with rank=3, data must have 3 spatial"),
            (lambda: tfr.spline_filter(image, rank=0), "rank must be a whole number"),
            (lambda: tfr.spline_filter(image, rank=2, fill_mode=["wrap"]), "lists 1 modes"),
        ):
            with self.assertRaisesRegex(BAD_ARGUMENT, cause):
                call()

    def test_scipys_order_zero_rounds_ties_up(self):
        data, x = self.noise(6, dtype=float), np.arange(-4, 9, 0.25)
        expected = ndimage.map_coordinates(data, [x], order=0, mode="grid-wrap")

        def sample(x, interpolation):
            options = {"interpolation": interpolation, "fill_mode": "wrap"}
            return tfr.resampler(data[None, :, None], x[None, :, None], **options)[0, :, 0].numpy()

        self.assertAllEqual(sample(x, "nearest_away") != expected, (x < 0) & (x % 1 == 0.5))
        self.assertAllEqual(sample(np.floor(x + 0.5), "nearest"), expected)

    def test_a_cutoff_includes_both_edges_unlike_itk(self):
        data, x = np.float32([[[1], [2], [3]]]), np.float32([-0.501, -0.5, 2.499, 2.5, 2.501])

        def sample(x):
            return tfr.resampler(data, x[None, :, None], fill_mode="nearest", cutoff=0.5)[0, :, 0]

        self.assertAllEqual(sample(x), [0, 1, 3, 3, 0])
        # ITK's image spans -0.5 up to, but not including, 2.5.
        self.assertAllEqual(sample(np.where(x == 2.5, np.nan, x)), [0, 1, 3, 0, 0])
