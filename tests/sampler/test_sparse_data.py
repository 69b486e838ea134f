"""`min_valid`: how much of a sample's weight must be left under `skip_nan`."""

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.support import Case, gradients

NAN = np.nan


def mean_of_valid_pixels(data, warp, min_valid, fill_value):
    valid = reference.sample(np.float64(~np.isnan(data)), warp, float(not np.isnan(fill_value)))
    total = reference.sample(np.nan_to_num(data), warp, np.nan_to_num(fill_value))
    return np.where((valid > 1e-9) & (valid > min_valid - 1e-9), total / valid.clip(1e-9), NAN)


class MinValidTest(Case):
    def sparse(self, *shape, share=0.3, dtype=np.float32):
        return np.where(self.random.random(shape) < share, self.noise(*shape), NAN).astype(dtype)

    def test_area_is_a_nanmean_at_zero(self):
        data = np.full((4, 4, 1), NAN, np.float32)
        data[0, 1], data[3, 2] = 8, 10
        self.close(tfr.resize(data, (1, 1), "area", skip_nan=True, min_valid=0), [[[9]]], 1e-6)
        self.close(tfr.resize(data, (1, 1), "area", skip_nan=True), [[[NAN]]], 0)
        expected = [[[8], [NAN]], [[NAN], [10]]]
        self.close(tfr.resize(data, (2, 2), "area", skip_nan=True, min_valid=0), expected, 1e-6)

    def test_a_tiny_share_keeps_its_accuracy(self):
        data = np.full((600, 700, 1), NAN, np.float32)
        data[17, 400] = 3.3
        self.close(tfr.resize(data, (1, 1), "area", skip_nan=True, min_valid=0), [[[3.3]]], 1e-6)
        corner = np.float32([[3.3, NAN], [NAN, NAN]])[None, ..., None]
        for kernel in ("linear", "quintic"):
            options = {"interpolation": kernel, "fill_value": NAN, "min_valid": 0}
            found = tfr.resampler(
                corner, [[[0.99, 0.99], [-0.99, -0.99]]], skip_nan=True, **options
            )
            self.close(found, [[[3.3], [3.3]]], 1e-6)

    def test_against_the_reference(self):
        for k, min_valid in enumerate([0, 0.2, 0.75, 1, 0, 0.3]):
            rank, channels, fill = 1 + k % 3, [1, 3, 19][k // 2], [NAN, 0.0][k % 2]
            data, warp, _ = reference.scene(self.random, rank, channels, "f4", 80, [5, 6, 4][:rank])
            data, warp = self.sparse(*data.shape, share=0.6), np.round(warp * 8) / 8
            found = tfr.resampler(data, warp, skip_nan=True, min_valid=min_valid, fill_value=fill)
            self.close(found, mean_of_valid_pixels(data, warp, min_valid, fill), 1e-5, k)

    def test_data_with_no_nan_gives_the_plain_samples(self):
        data, warp = self.noise(1, 9, 9, 2), 4 + self.noise(1, 200, 2)
        found = tfr.resampler(data, warp, skip_nan=True, min_valid=1)
        self.close(found, tfr.resampler(data, warp), 2e-7)

    def test_gradients_follow_the_same_threshold(self):
        data, warp = np.float64([[[2], [NAN], [NAN]]]), np.float64([[[0.9], [1.5]]])
        options = {"skip_nan": True, "min_valid": 0}
        _, to_data, to_warp = gradients(lambda d, w: tfr.resampler(d, w, **options), data, warp)
        self.close(to_data, [[[1], [0], [0]]], 1e-12)
        self.close(to_warp, 0 * warp, 1e-12)
        _, to_data = gradients(lambda d: tfr.resize(d, [1], "area", **options), data)
        self.close(to_data, [[[1], [0], [0]]], 1e-12)

    def test_a_ragged_batch(self):
        batch = tf.ragged.constant([[[1.0], [NAN], [NAN]], [[NAN], [5.0]]], ragged_rank=1)
        self.close(tfr.resize(batch, [1], "area", skip_nan=True, min_valid=0), [[[1]], [[5]]], 1e-6)

    def test_bad_values(self):
        data = self.noise(1, 3, 1)
        for value in (-0.1, 1.5, NAN, "0", True):
            with self.assertRaisesRegex(ValueError, "min_valid must be a number from 0 to 1"):
                tfr.resampler(data, data, skip_nan=True, min_valid=value)
        with self.assertRaisesRegex(ValueError, "needs skip_nan=True"):
            tfr.resize(data, [2], min_valid=0)


class PortableMinValidTest(MinValidTest):
    backend = "portable"
