"""Tensors of more than 2^31 elements."""

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers.support import Case, gradients
from tf_resampler import resampler

HEIGHT, WIDTH = 32_769, 65_536
CORNERS = np.float32([[[0, 0], [WIDTH - 1, 0], [0, HEIGHT - 1], [WIDTH - 1, HEIGHT - 1]]])


def marked(dtype):
    data = np.zeros((1, HEIGHT, WIDTH, 1), dtype)
    data[0, [0, 0, -1, -1], [0, -1, 0, -1], 0] = [2, 4, 6, 8]
    return tf.constant(data)


@pytest.mark.huge
class HugeTest(Case):
    def test_corners_of_one_image(self):
        data = marked(np.uint8)
        for interpolation in ("nearest", "linear", "cubic"):
            self.assertAllEqual(
                resampler(data, CORNERS, interpolation=interpolation)[0, :, 0], [2, 4, 6, 8]
            )

    def test_gradients_at_the_corners(self):
        values, to_data, to_warp = gradients(
            resampler, marked(np.float16), CORNERS - np.float32([0.5, 0])
        )
        self.assertAllEqual(values[0, :, 0], [1, 2, 3, 4])
        self.assertAllEqual(to_warp[0, :, 0], [2, 4, 6, 8])
        self.assertAllEqual(resampler(to_data, CORNERS)[0, :, 0], [0.5] * 4)

    def test_many_images_and_a_large_result(self):
        count = 2**15 + 1
        data = tf.broadcast_to(
            tf.cast(tf.range(count) % 251, tf.uint8)[:, None, None, None], (count, 16, 16, 256)
        )
        result = resampler(data, tf.fill((count, 256, 2), 14.5))
        self.assertGreater(result.shape.num_elements(), 2**31)
        self.assertAllEqual(result.numpy()[:, -1, -1], np.arange(count) % 251)
