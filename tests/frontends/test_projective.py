"""Addons' matrix helpers and shears, beyond the results that Addons stored."""

import numpy as np
import tensorflow as tf

from tests.helpers.sampling import exhaustive_when_portable
from tests.helpers.support import BAD_ARGUMENT, BEST_BACKEND, Case, central_differences, gradients
from tf_resampler import image
from tf_resampler.image.transform_ops import (
    flat_transforms_to_matrices,
    matrices_to_flat_transforms,
)

IDENTITY = [1, 0, 0, 0, 1, 0, 0, 0]


def augment(picture, p):
    """Every function of this kind, with four parameters."""
    height, width = (tf.cast(tf.shape(picture)[a], p.dtype) for a in (0, 1))
    rows = image.compose_transforms(
        [
            image.angles_to_projective_transforms(p[0], height, width),
            image.translations_to_projective_transforms([p[1], 0.25]),
        ]
    )
    picture = image.transform(picture, rows, "bilinear")
    picture = image.shear_x(picture, p[2], [1, 2, 3], interpolation="linear")
    picture = image.shear_y(picture, p[2], p[3], interpolation="linear")
    return image.translate_xy(picture, p[:2], p[3:], interpolation="linear")


PARAMETERS = np.float32([0.3, 0.6, -0.23, 0.5])


class MatricesTest(Case):
    backend = BEST_BACKEND

    def test_helpers_give_what_rotate_and_translate_apply(self):
        pictures, angles, shifts = self.noise(2, 5, 8, 1), [0.7, np.pi / 2], [[1, 2], [-0.5, 3]]
        turns = image.angles_to_projective_transforms(angles, 5, 8)
        self.assertAllEqual(turns[1], [0, -1, 5.5, 1, 0, -1.5, 0, 0])
        self.assertAllEqual(image.transform(pictures, turns), image.rotate(pictures, angles))
        moves = image.translations_to_projective_transforms(shifts)
        self.assertAllEqual(image.transform(pictures, moves), image.translate(pictures, shifts))

    def test_composition_is_one_after_the_other(self):
        picture = self.noise(6, 6)
        steps = [
            image.angles_to_projective_transforms(np.pi / 2, 6, 6)[0],
            [1, 0, 2, 0, 1, 0, 0, 0],
        ]
        expected = image.transform(image.transform(picture, steps[0]), steps[1])
        for given in (steps, tf.stack(steps), np.float32(steps)):
            self.assertAllEqual(image.transform(picture, image.compose_transforms(given)), expected)

    def test_float64_tensors_keep_their_precision(self):
        rows = tf.constant(self.noise(3, 8, dtype=float))
        self.assertAllEqual(
            matrices_to_flat_transforms(2 * flat_transforms_to_matrices(rows)), rows
        )
        self.assertAllEqual(image.compose_transforms([IDENTITY, rows]), rows)

    def test_unknown_ranks(self):
        for function, value in (
            (flat_transforms_to_matrices, self.noise(8)),
            (matrices_to_flat_transforms, self.noise(2, 3, 3)),
            (lambda t: image.compose_transforms([t, t]), self.noise(2, 8)),
            (lambda a: image.angles_to_projective_transforms(a, a, 4), self.noise(2)),
            (image.translations_to_projective_transforms, self.noise(2)),
            (lambda x: image.shear_x(x, 0.3, [1, 2]), self.noise(4, 5, 2)),
            (lambda k: image.shear_y(tf.ones([3, 3, 2]), 1, k), np.float32([7])),
        ):
            traced = tf.function(function, input_signature=[tf.TensorSpec(None)], autograph=False)
            self.close(traced(value), function(value), 1e-6)

    def test_keras_tensors_in_a_list(self):
        angle, shift = tf.keras.Input(()), tf.keras.Input((2,))

        def composed(angle, shift):
            turn = image.angles_to_projective_transforms(angle, 5, 8)
            move = image.translations_to_projective_transforms(shift)
            return image.compose_transforms([turn, IDENTITY, move])

        model = tf.keras.Model([angle, shift], composed(angle, shift))
        inputs = [tf.constant(self.noise(3)), tf.constant(self.noise(3, 2))]
        self.close(model(inputs), composed(*inputs), 1e-6)

    def test_errors_name_the_cause(self):
        picture = self.noise(4, 4, 3)
        for call, cause in (
            (lambda: image.compose_transforms([]), "at least one transform"),
            (lambda: image.compose_transforms(IDENTITY), r"transforms must have shape \[8\]"),
            (lambda: image.compose_transforms([[IDENTITY] * 2, [IDENTITY] * 3]), "2 and 3"),
            (lambda: flat_transforms_to_matrices(np.ones(9)), r"transforms must have shape \[8\]"),
            (lambda: matrices_to_flat_transforms(np.ones((9, 1))), "transform_matrices must have"),
            (lambda: matrices_to_flat_transforms(np.zeros((3, 3))), "last entry is zero"),
            (lambda: image.angles_to_projective_transforms([[1.0]], 2, 2), "angles must have"),
            (lambda: image.angles_to_projective_transforms(1, 2, [3, 4]), "image_width must be"),
            (lambda: image.translations_to_projective_transforms([1, 2, 3]), "translations must"),
            (lambda: image.shear_x(picture, [[1.0]], 0), "level must have shape"),
            (lambda: image.shear_y(picture, 1, [1, 2]), "replace must hold .* 2 for 3"),
            (lambda: image.shear_y(np.uint8(picture > 0), 1, np.nan), "replace cannot be NaN"),
            (lambda: image.translate_xy(picture, 1, 0), "translate_to must have shape"),
        ):
            with self.assertRaisesRegex(BAD_ARGUMENT, cause):
                call()


class ShearsTest(Case):
    def test_any_channels_and_ranks(self):
        square = np.arange(9, dtype=np.int32).reshape(3, 3)
        slid = np.array([[0, 1, 2], [4, 5, -1], [8, -1, -1]])
        self.assertAllEqual(image.shear_x(square, 1, -1), slid)
        self.assertAllEqual(image.shear_y(square.T, 1, [-1]), slid.T)
        batch = np.tile(square[..., None], (2, 1, 1, 4))
        self.assertAllEqual(image.shear_x(batch, [1, 0], [-1])[..., 3], [slid, square])
        moved = image.translate_xy(square > 4, tf.constant([1, -1]), True)
        self.assertAllEqual(moved, [[1, 0, 0], [1, 1, 1], [1, 1, 1]])

    def test_gradients(self):
        picture, weights = self.noise(5, 6, 3, dtype=float), self.noise(5, 6, 3, dtype=float)

        def loss(p):
            return tf.reduce_sum(augment(tf.constant(picture), p) * weights)

        actual = gradients(loss, np.float64(PARAMETERS))[1]
        self.assertGreater(np.abs(actual).min(), 0)
        self.close(actual, central_differences(loss, PARAMETERS), 1e-6)

    @exhaustive_when_portable
    def test_in_a_dataset_of_unknown_sizes_and_under_xla(self):
        picture = self.noise(5, 6, 3)
        expected = augment(tf.constant(picture), tf.constant(PARAMETERS))
        spec = tf.TensorSpec([None] * 3)
        data = tf.data.Dataset.from_generator(lambda: [picture], output_signature=spec)
        (mapped,) = data.map(lambda x: augment(x, tf.constant(PARAMETERS)))
        self.close(mapped, expected, 1e-5)
        self.close(self.compiled(augment)(picture, PARAMETERS), expected, 1e-5)


class PortableShearsTest(ShearsTest):
    backend = "portable"
