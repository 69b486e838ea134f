"""`crop_and_resize`, against TensorFlow's."""

import numpy as np
import tensorflow as tf

from tests.helpers import reference
from tests.helpers.sampling import sampled_when_portable
from tests.helpers.support import Case, gradients
from tf_resampler import crop_and_resize


class CropTest(Case):
    def test_signals_and_volumes(self):
        for shape, size in (((9,), (5,)), ((5, 6, 7), (3, 4, 2))):
            data, last = self.noise(2, *shape, 3, dtype=float), np.array(shape) - 1
            boxes = self.random.uniform(-0.2, 1.2, (4, 2 * len(shape)))
            crops = crop_and_resize(data, boxes, [1, 0, 0, 1], size, extrapolation_value=7)
            for crop, box, index in zip(crops, boxes, [1, 0, 0, 1], strict=True):
                axes = map(np.linspace, *box.reshape(2, -1) * last, size)
                points = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
                samples = reference.sample(data[[index]], points[None, ..., ::-1])[0]
                inside = ((points >= 0) & (points <= last)).all(-1, keepdims=True)
                self.close(crop, np.where(inside, samples, 7), 1e-12)
        with self.assertRaisesRegex(ValueError, r"boxes must have shape \[N, 6\]"):
            crop_and_resize(data, [[0, 0, 1, 1]], [0], size)

    def test_equals_tensorflow(self):
        image, boxes = (
            self.noise(3, 9, 11, 2),
            self.random.uniform(-0.3, 1.3, (12, 4)).astype(np.float32),
        )
        indices = self.random.integers(3, size=12, dtype=np.int32)
        for size in ((4, 6), (1, 1), (1, 20)):
            for method in ("bilinear", "nearest"):
                upstream = self.noise(12, *size, 2)
                ours, theirs = (
                    gradients(
                        lambda x, b, f=f, s=size, m=method: f(x, b, indices, s, m, 3.0),
                        image,
                        boxes,
                        upstream=upstream,
                    )
                    for f in (crop_and_resize, tf.image.crop_and_resize)
                )
                # TensorFlow gives `nearest` the box gradient of `bilinear`.
                for k in range(3 if method == "bilinear" else 2):
                    self.close(ours[k], theirs[k], 1e-5, (size, method, k))

    def test_nearest_ties_round_up(self):
        arguments = self.noise(1, 5, 5, 1), [[0, 0, 1, 1.0]], [0], (9, 9), "nearest"
        self.assertAllEqual(crop_and_resize(*arguments), tf.image.crop_and_resize(*arguments))

    @sampled_when_portable
    def test_the_full_box_never_overshoots(self):
        for n in self.thinned(range(1, 65), 5):
            self.assertAllEqual(
                crop_and_resize(
                    np.ones((1, 2 * n, 2 * n, 1), np.uint8), [[0, 0, 1, 1]], [0], (n, n)
                )
                .numpy()
                .round(6),
                np.ones((1, n, n, 1)),
            )

    def test_whole_pixels_are_copied_and_their_boxes_have_gradients(self):
        image = self.noise(1, 30, 30, 1)
        box = np.float64([[3, 7, 13, 27]]) / 29
        self.assertAllEqual(
            crop_and_resize(image, box.astype(np.float32), [0], (11, 21)), image[:, 3:14, 7:28]
        )
        image, upstream = image.astype(float), self.noise(1, 11, 21, 1, dtype=float)
        to_box = gradients(
            lambda b: crop_and_resize(image, b, [0], (11, 21)), box, upstream=upstream
        )[1]
        grid = reference.pixel_grid(11, 21, dtype=float)
        slopes = 29 * reference.grad_warp(image, grid + np.array([7, 3]), upstream)[..., ::-1]
        along = grid[..., ::-1] / [10, 20]
        self.close(
            to_box, np.concatenate([slopes * (1 - along), slopes * along], -1).sum((1, 2)), 1e-12
        )

    def test_no_boxes(self):
        crops, to_image, to_boxes = gradients(
            lambda x, b: crop_and_resize(x, b, [], (2, 3)), self.noise(2, 4, 4, 5), tf.zeros((0, 4))
        )
        self.assertEqual((crops.shape, to_boxes.shape), ((0, 2, 3, 5), (0, 4)))
        self.assertAllEqual(to_image, np.zeros((2, 4, 4, 5)))

    def test_many_boxes_of_a_large_image(self):
        """A copy of the image per box would take 800 GB."""
        crops = crop_and_resize(
            tf.ones((1, 2000, 2000, 1)),
            self.random.random((50_000, 4)),
            np.zeros(50_000, int),
            (2, 2),
        )
        self.close(crops, np.ones((50_000, 2, 2, 1)), 1e-6)


class PortableCropTest(CropTest):
    backend = "portable"
