"""Where the portable path puts the points of a matrix: on long axes, far away, and in exports."""

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.support import BAD_ARGUMENT, Case, gradients

LONG = 300_000  # float32 holds a coordinate this large only to 0.016 pixels


def zigzag(x):
    """The linear interpolation of 0 1 0 1 ..., whose slope of 1 shows any error in x."""
    return 1 - np.abs(x % 2 - 1)


def stripes(length, dtype=np.float32):
    return (np.arange(length) % 2).astype(dtype)[None, :, None]


def traced(function, *shapes, dtype=tf.float32, **options):
    """With data of `dtype`, and other arguments of float32."""
    specs = [tf.TensorSpec(shapes[0], dtype), *map(tf.TensorSpec, shapes[1:])]
    return tf.function(function, input_signature=specs, autograph=False, **options)


def in_litert(function, data, shape=None, quantised=False):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    concrete = traced(lambda x: function(x), shape or data.shape).get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    if quantised:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16]
    interpreter = litert.Interpreter(model_content=converter.convert())
    (given,) = interpreter.get_input_details()
    interpreter.resize_tensor_input(given["index"], data.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(given["index"], data)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


class MatrixCoordinatesTest(Case):
    backend = "portable"

    def test_integers_on_a_long_axis_of_unknown_length(self):
        def scale(x):
            return tfr.affine_transform(x, [[0.9, 0]])

        data, expected = 30_000 * stripes(LONG, np.int16), zigzag(0.9 * np.arange(LONG))
        for jit_compile in (False, True):
            run = traced(scale, [1, None, 1], dtype=tf.int16, jit_compile=jit_compile)
            self.close(run(data)[0, :, 0] / 30_000, expected, 1e-4)

    def test_far_points_of_a_traced_matrix(self):
        def sample(x, matrix):
            return tfr.affine_transform(x, matrix, [40], fill_mode="wrap")[..., 0]

        # A far shift, a large scale, a plain map, and a depth that comes near zero.
        rows = [[0.9, 1e6 + 0.3125], [0, 1]], [[98765.4, 0.3], [0, 1]], [[0.9, 0.3], [0, 1]]
        matrices = np.float32([*rows, [[30.7, 5], [-0.02563, 1]]])
        x, depth = np.moveaxis(np.float64(matrices) @ [np.arange(40), np.ones(40)], 1, 0)
        shapes = (1, 8, 1), (4, 2, 2)
        for run in (sample, traced(sample, *shapes), traced(sample, *shapes, jit_compile=True)):
            self.close(run(stripes(8), matrices), zigzag(x / depth), 1e-4)

    def test_the_gradients_at_far_points(self):
        def run(x, matrix):
            def sample(x, matrix):
                return tfr.affine_transform(x, matrix, [40], fill_mode="wrap")

            def first(matrix):
                return gradients(sample, x, matrix)[1] ** 2

            return [*gradients(sample, x, matrix), gradients(first, matrix)[1]]

        data, matrix = self.noise(1, 8, 1), np.float32([[0.913, 1e6 + 0.3125]])
        expected = run(data, np.float64(matrix))
        for backend in ("portable", "auto"):
            with tfr.backend(backend):
                found = traced(run, data.shape, matrix.shape)(data, matrix)
            for ours, theirs in zip(found, expected, strict=True):
                self.close(ours, theirs, 1e-4, backend)

    def test_each_axis_of_a_far_image(self):
        data, matrix = (
            self.noise(2, 5, 6, 1),
            np.float32([[0.913, 0.207, 2e6], [-0.111, 1.1, -7e5]]),
        )
        for options in (
            {"indexing": "ij", "fill_mode": "mirror", "interpolation": "spline2"},
            {"fill_mode": "reflect", "interpolation": "nearest"},
        ):

            def sample(x, matrix, options=options):
                return tfr.affine_transform(x, matrix, **options)

            expected = sample(data, tf.constant(matrix, tf.float64))
            self.close(traced(sample, data.shape, matrix.shape)(data, matrix), expected, 1e-5)

    def test_normalised_coordinates_on_an_axis_of_unknown_length(self):
        boxes, steps = np.float32([[0.3, 1]]), np.arange(1001) / 1000
        crop = traced(lambda x, b: tfr.crop_and_resize(x, b, [0], [1001]), [1, None, 1], [1, 2])
        # A float32 box has a float32 length. Its end is on the last centre, and so is no fill.
        x = (np.float64(boxes[0, 0]) + np.float64(1 - boxes[0, 0]) * steps) * (LONG - 1)
        x = np.where(np.abs(x - np.round(x)) <= 0.0025, np.round(x), x)
        self.close(
            crop(stripes(LONG), boxes)[0, :, 0], np.where(x < LONG - 0.999, zigzag(x), 0), 1e-4
        )

        theta = np.float32([[[0.7, 0, 0.2], [0, 1, 0]]])
        for corners in (False, True):
            layer = tfr.layers.SpatialTransformer((1, 500), align_corners=corners)
            run = traced(lambda x, t, layer=layer: layer([x, t]), [1, 1, None, 1], theta.shape)
            grid = tfr.affine_grid(np.float64(theta), (1, 500), corners)
            expected = tfr.grid_sample(stripes(LONG)[None], grid, align_corners=corners)
            self.close(run(stripes(LONG)[None], theta), expected, 0.0026)

    def test_a_matrix_of_unknown_shape(self):
        data = self.noise(2, 5, 6, 3)
        run = traced(lambda x, m: tfr.affine_transform(x, m), data.shape, [None] * 3)
        for rows in (2, 3):
            matrix = np.float32(np.eye(rows, 3) + self.noise(2, rows, 3) / 30)
            self.close(run(data, matrix), tfr.affine_transform(data, matrix), 1e-5)
        for shape in ((2, 3, 4), (2, 4, 3), (2, 1, 2)):
            with self.assertRaisesRegex(BAD_ARGUMENT, r"a matrix must be \[2, 3\] or \[3, 3\]"):
                run(data, self.noise(*shape))

    def test_litert_takes_a_long_axis_of_unknown_length(self):
        found = in_litert(
            lambda x: tfr.affine_transform(x, [[0.9, 0]]), stripes(LONG), [1, None, 1]
        )
        self.close(found[0, :, 0], zigzag(0.9 * np.arange(LONG)), 1e-4)

    def test_float16_weights_leave_a_constant_map_as_it_is(self):
        data = np.tile(stripes(900)[None], (1, 40, 1, 1))
        homography = [[0.9001, 0.01, 3.3], [0.001, 0.9, 0.7], [1.234e-5, 0, 1]]

        def sample(x):
            results = (
                tfr.affine_transform(x, homography),
                tfr.image.rotate(x, tf.constant(0.0123), "bilinear"),
                tfr.crop_and_resize(x, [[0.1, 0.1003, 0.9, 0.9007]], [0], (40, 900)),
            )
            return tf.concat(results, 0)

        self.close(in_litert(sample, data, quantised=True), sample(data), 0.002)
