"""Under `antialias`, `majority` weighs each pixel by its overlap with the output pixel."""

import numpy as np

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.support import Case

VOTE = {"interpolation": "majority", "antialias": True}


def shrinking(factors):
    """The matrix of a resize by these factors, ordered as the axes are."""
    return np.c_[np.diag(factors), (np.array(factors) - 1) / 2]


class OverlapTest(Case):
    def test_a_block_survives(self):
        labels, expected = np.zeros((6, 6, 6, 1), np.uint8), np.zeros((3, 3, 3, 1), np.uint8)
        labels[2:4, 2:4, 2:4] = expected[1, 1, 1] = 9
        self.assertAllEqual(tfr.resize(labels, (3, 3, 3), "majority", antialias=True), expected)
        found = tfr.affine_transform(labels, shrinking([2.0] * 3), (3, 3, 3), **VOTE)
        self.assertAllEqual(found, expected)

    def test_a_whole_factor_gives_each_blocks_commonest_label(self):
        labels = self.random.integers(4, size=(12, 20, 1))
        blocks = labels.reshape(4, 3, 5, 4).transpose(0, 2, 1, 3).reshape(4, 5, 12)
        expected = np.argmax([(blocks == label).sum(-1) for label in range(4)], 0)[..., None]
        self.assertAllEqual(tfr.resize(labels, (4, 5), "majority", antialias=True), expected)
        found = tfr.affine_transform(labels, shrinking([3.0, 4]), (4, 5), indexing="ij", **VOTE)
        self.assertAllEqual(found, expected)
        warp = reference.pixel_grid(4, 5) * np.float32([4, 3]) + np.float32([1.5, 1])
        self.assertAllEqual(tfr.resampler(labels[None], warp, **VOTE)[0], expected)

    def test_any_factor_weighs_as_an_area_resize_does(self):
        labels = self.random.integers(3, size=(1, 11, 17, 2))
        expected = reference.majority(lambda x, _: tfr.resize(x, (4, 7), "area").numpy(), labels)
        self.assertAllEqual(tfr.resize(labels, (4, 7), "majority", antialias=True), expected)
        matrix = shrinking([11 / 4, 17 / 7])
        found = tfr.affine_transform(labels, matrix, (4, 7), indexing="ij", **VOTE)
        self.assertAllEqual(found, expected)

    def test_a_slanted_footprint_reads_only_along_its_own_line(self):
        rows, columns = np.indices((31, 31))
        labels = np.int32(abs(rows - columns) <= 1)[..., None]
        along_the_stripe = [[6, -0.7, 15], [6, 0.7, 15]]
        self.assertAllEqual(tfr.affine_transform(labels, along_the_stripe, (1, 1), **VOTE), [[[1]]])


class PortableOverlapTest(OverlapTest):
    backend = "portable"
