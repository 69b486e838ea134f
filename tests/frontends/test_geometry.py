"""Transforms by a matrix: against the reference and SciPy, and at right angles and the horizon."""

import functools
import itertools

import numpy as np
import scipy.ndimage
import tensorflow as tf

from tests.helpers import reference
from tests.helpers.sampling import exhaustive_when_portable, sampled_when_portable
from tests.helpers.support import Case, central_differences, gradients, run_python
from tf_resampler import affine_transform, crop_and_resize, image

_PEAK_MEMORY = """
    import re, sys
    import numpy as np, tensorflow as tf, tf_resampler as tfr

    def megabytes(field):
        return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024

    def growth(call):
        open("/proc/self/clear_refs", "w").write("5")
        before = megabytes("VmRSS")
        result = call()
        print(megabytes("VmHWM") - before)
        return result

    def train(photo, matrix):
        with tf.GradientTape() as tape:
            tape.watch(matrix)
            result = tfr.affine_transform(photo, matrix)
        return tape.gradient(result, matrix, photo)

    wide, photo = tf.ones((1500, 33_000), tf.uint8), tf.ones((1, 3000, 4000, 1))
    signal = tf.cast(tf.range(4_194_308) % 2, tf.float32)[None, :, None]
    train(photo[:, :9, :9], tf.eye(3))
    growth(lambda: tfr.image.transform(wide, [1, 0.1, 0, 0, 1, 0, 1e-6, 0], "bilinear"))
    growth(lambda: train(photo, tf.eye(3)))
    batch = tf.reshape(wide, (1, 1500, 33_000, 1))
    growth(lambda: tfr.resize(batch, (150, 3300), antialias=True))
    growth(lambda: tfr.crop_and_resize(batch, [[0, 0, 1, 1]], [0], (9, 9)))
    doubled = growth(lambda: tfr.resize(signal, [2 * 4_194_308]))
    assert doubled[0, -4:, 0].numpy().tolist() == [0.25, 0.25, 0.75, 1]
    growth(lambda: [tfr.resize(signal[:, : 220_500 + i], [80_000]).shape for i in range(70)])
"""


def points_of(matrix, size):
    """[B, *size, R], x first."""
    grid = reference.pixel_grid(*size, dtype=np.float64)[0]
    mapped = np.einsum("bij,...j->b...i", matrix, np.concatenate([grid, grid[..., :1] * 0 + 1], -1))
    return mapped[..., : len(size)] / (mapped[..., -1:] if matrix.shape[1] > len(size) else 1)


class GeometryTest(Case):
    def matrices(self, batch, rank, rows):
        scales = np.where(np.arange(rows)[:, None] < rank, 0.3, 0.02)
        return np.eye(rows, rank + 1) + scales * self.random.uniform(-1, 1, (batch, rows, rank + 1))

    @sampled_when_portable
    def test_values_and_gradients_against_the_reference(self):
        for rank, extra, batch in self.pairwise((1, 2, 3), (0, 1), (1, 2)):
            data, size = self.noise(2, *[5, 6, 4][:rank], 2, dtype=float), [4, 3, 5][:rank]
            matrix, upstream = (
                self.matrices(batch, rank, rank + extra),
                self.noise(2, *size, 2, dtype=float),
            )
            options = {"interpolation": ["linear", "cubic"][extra], "fill_value": 0.5}

            def expected(matrix, data=data, size=size, options=options):
                warp = points_of(np.broadcast_to(matrix, (2, *matrix.shape[1:])), size)
                return warp, reference.sample(data, warp, **options)

            values, to_data, to_matrix = gradients(
                functools.partial(affine_transform, size=size, **options),
                data,
                matrix,
                upstream=upstream,
            )
            warp, wanted = expected(matrix)
            self.close(values, wanted, 1e-12)
            self.close(to_data, reference.grad_data(data.shape, warp, upstream, **options), 1e-12)
            loss = lambda m, f=expected, g=upstream: np.sum(f(m.numpy())[1] * g)  # noqa: E731
            self.close(to_matrix, central_differences(loss, matrix, 1e-7), 1e-6, (rank, extra))

    @exhaustive_when_portable
    def test_second_derivatives_and_forward_mode(self):
        data, matrix = self.noise(2, 5, 6, 1, dtype=float), self.matrices(1, 2, 3)
        sample = functools.partial(affine_transform, interpolation="bspline", indexing="ij")

        def energy(data, matrix):
            _, *found = gradients(lambda d, m: sample(d, m) ** 2, data, matrix)
            return sum(tf.reduce_sum(x**2) for x in found)

        _, to_data, to_matrix = gradients(energy, data, matrix)
        self.close(to_data, self.differences(lambda d: energy(d, matrix), data), 1e-7)
        self.close(to_matrix, self.differences(lambda m: energy(data, m), matrix), 1e-6)
        primal, step = tf.constant(matrix), self.noise(1, 3, 3, dtype=float)
        with tf.autodiff.ForwardAccumulator(primal, tf.constant(step)) as accumulator:
            values = sample(data, primal)
        change = sample(data, tf.constant(matrix + 1e-7 * step)) - sample(
            data, tf.constant(matrix - 1e-7 * step)
        )
        self.close(accumulator.jvp(values), change / 2e-7, 1e-6)

    @exhaustive_when_portable
    def test_vectorized_map_and_jacobians(self):
        images, angles = tf.constant(self.noise(3, 2, 4, 5, 1)), tf.constant([0.1, 0.7, -2])

        def body(pair):
            return gradients(lambda x, a: image.rotate(x, a, "bilinear") ** 2, *pair)

        mapped = tf.vectorized_map(body, (images, angles))
        for n in range(3):
            for actual, expected in zip(mapped, body((images[n], angles[n])), strict=True):
                self.close(actual[n], expected, 1e-5)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(angles)
            turned = image.rotate(images[:, 0], angles, "bilinear")
        self.close(
            tf.reduce_sum(tape.jacobian(turned, angles), range(4)),
            tape.gradient(turned, angles),
            1e-5,
        )

    def test_equals_scipy_with_ij(self):
        volume, (matrix,) = self.noise(6, 7, 8, dtype=float), self.matrices(1, 3, 3)
        expected = scipy.ndimage.affine_transform(
            volume, matrix, output_shape=(5, 9, 4), order=1, mode="grid-constant"
        )
        actual = affine_transform(volume[None, ..., None], matrix, (5, 9, 4), indexing="ij")
        self.close(actual[0, ..., 0], expected, 1e-12)

    def test_short_integers_are_rounded_from_the_exact_sums(self):
        # In sixteenths of a pixel every sum is exact, and many are ties.
        matrix = np.float32([[0.75, 0.25, -2.5], [-0.5, 1.25, 1]])
        for dtype, channels in itertools.product((np.uint8, np.int16, np.uint16), (1, 2, 3, 4, 16)):
            limits = np.iinfo(dtype)
            data = self.random.integers(limits.min, limits.max + 1, (1, 40, 48, channels), dtype)
            expected = np.rint(affine_transform(data.astype(float), matrix, fill_value=7))
            self.assertAllEqual(affine_transform(data, matrix, fill_value=7), expected)

    def test_right_angles_are_exact(self):
        picture = self.noise(5, 5)
        for turns, wrap in itertools.product(range(-5, 9), (float, np.float32, tf.constant)):
            turned = image.rotate(picture, wrap(turns * np.pi / 2), "bilinear", fill_value=np.nan)
            self.assertAllEqual(turned, np.rot90(picture, turns))
        traced = tf.function(
            lambda a: image.rotate(tf.ones((2, 2)), a, "bilinear", fill_value=np.nan)
        )
        self.assertAllEqual(traced(tf.constant(np.pi)), np.ones((2, 2)))

    def test_a_right_angle_keeps_its_gradient(self):
        picture, weights = self.noise(2, 5, 5, dtype=float)
        loss = lambda a: tf.reduce_sum(image.rotate(picture, a, "bilinear") * weights)  # noqa: E731
        self.close(
            gradients(loss, np.float64(np.pi / 2))[1],
            central_differences(loss, np.pi / 2, 1e-6),
            1e-5,
        )

    def test_right_angles_on_ties(self):
        rows = np.repeat([[1], [2], [3]], 4, 1)
        for column in image.rotate(rows, np.pi / 2).numpy().T:
            self.assertLen(set(column), 1)

    def test_nearest_picks_the_same_pixel_for_every_dtype_and_rule(self):
        labels = np.arange(1, 201 * 224 + 1, dtype=np.int32).reshape(1, 201, 224, 1)
        for call in (
            functools.partial(image.rotate, angles=np.pi / 2),
            functools.partial(image.rotate, angles=tf.constant(np.pi / 3), fill_mode="reflect"),
            functools.partial(image.translate, translations=[0.5 + 1e-9, -0.5]),
            functools.partial(
                affine_transform, matrix=[[0.1, 0, 0], [0, 0.7, 0]], interpolation="nearest"
            ),
            functools.partial(
                crop_and_resize,
                boxes=[[0, 0, 0.1, 0.7]],
                box_indices=[0],
                crop_size=(41, 21),
                method="nearest",
            ),
        ):
            for dtype, gradient in ((np.float64, "symmetric"), (np.float32, "smooth")):
                self.assertAllEqual(call(labels.astype(dtype), gradient=gradient), call(labels))

    def test_clip_behind_shows_nothing_beyond_the_horizon(self):
        column = np.arange(1, 9, dtype=np.float32).reshape(1, 8, 1, 1)
        matrix = tf.constant([[1, 0, 0], [0, -1.5, 4], [0, -0.5, 1]])
        values, _, to_matrix = gradients(
            functools.partial(affine_transform, clip_behind=True), column, matrix
        )
        self.assertAllEqual(values[0, :, 0, 0], [5, 6, 0, 0, 0, 0, 0, 0])
        self.assertTrue(np.isfinite(to_matrix).all())
        ghost = image.transform(column, [1, 0, 0, 0, -1.5, 4, 0, -0.5], "bilinear")
        self.assertAllEqual(ghost[0, :5, 0, 0], [5, 6, 0, 2, 3])

    def test_expand_holds_the_whole_image(self):
        picture = self.noise(7, 33)
        self.assertAllEqual(image.rotate(picture, np.pi / 2, expand=True), np.rot90(picture))
        self.assertAllEqual(image.rotate(picture, 0, expand=True), picture)
        turn = functools.partial(image.rotate, interpolation="bilinear", expand=True)
        ones, angles = np.ones((2, 30, 40, 1), np.float32), [np.arctan2(3, 4), -0.1]
        turned = turn(ones, angles)
        self.assertEqual(turned.shape, (2, 48, 50, 1))
        self.close(np.sum(turned[0]), 1200.0, 5e-3)
        traced = tf.function(turn, input_signature=[tf.TensorSpec([None] * 4), tf.TensorSpec([2])])
        self.close(traced(ones, np.float32(angles)), turned, 2e-5)

    def test_a_tape_keeps_the_matrix_that_it_was_given(self):
        data = tf.constant(self.noise(1, 5, 6, 2))
        # TensorFlow can share an array's memory only at some alignments.
        for start in range(16):
            matrix = np.zeros(24, np.float32)[start : start + 6].reshape(2, 3)
            matrix[:] = np.eye(2, 3)
            with tf.GradientTape() as tape:
                tape.watch(data)
                result = affine_transform(data, matrix)
            matrix[:, 2] = 100
            self.close(tape.gradient(result, data), np.ones(data.shape), 0)

    def test_an_image_without_a_batch_axis(self):
        for shape in ((5, 6), (5, 6, 3), (0, 6, 3), (700, 500, 1)):
            pixels = self.noise(*shape)
            variable = tf.Variable(pixels)
            with tf.GradientTape() as tape:
                recorded = image.rotate(variable, np.pi, "bilinear")
            plain = image.rotate(variable, np.pi, "bilinear")
            variable.assign_add(np.ones_like(pixels))
            self.close(plain, pixels[::-1, ::-1], 0)
            self.close(recorded, pixels[::-1, ::-1], 0)
            self.close(tape.gradient(recorded, variable), np.ones(shape), 0)

    def test_bad_matrices(self):
        data = self.noise(2, 4, 5, 1)
        for matrix in (np.eye(5), np.eye(2), np.ones(6), np.ones((1, 3))):
            with self.assertRaisesRegex(ValueError, r"matrix must be \[R, R \+ 1\].*got data"):
                affine_transform(data, matrix)


class PortableGeometryTest(GeometryTest):
    backend = "portable"


class MemoryTest(Case):
    def test_little_is_needed_beyond_the_result(self):
        output = run_python(_PEAK_MEMORY, TF_RESAMPLER_BACKEND="native", CUDA_VISIBLE_DEVICES="")
        results = [47, 46, 2, 0, 32, 1]  # in megabytes
        for growth, result in zip(map(float, output.split()), results, strict=True):
            self.assertLess(growth, result + 25, output)
