"""`dtype=` of the resizes and the crops, and the fill value of `scale_and_translate`."""

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.sampling import sampled
from tests.helpers.support import BAD_ARGUMENT, Case, gradients, op_types

BOXES = [[0.1, 0.2, 0.9, 0.7], [-0.3, 0.0, 1.2, 1.0]]
CALLS = {
    "enlarge": lambda x, **o: tfr.resize(x, (23, 40), "cubic_sharp", **o),
    "shrink": lambda x, **o: tfr.resize(x, (5, 7), "lanczos3", antialias=True, **o),
    "nearest": lambda x, **o: tfr.resize(x, (23, 9), "nearest", **o),
    "majority": lambda x, **o: tfr.resize(x, (5, 7), "majority", antialias=True, **o),
    "spline": lambda x, **o: tfr.resize(x, (23, 9), "spline3", **o),
    "skip_nan": lambda x, **o: tfr.resize(x, (23, 9), skip_nan=True, **o),
    "scale": lambda x, **o: tfr.scale_and_translate(
        x, (16, 30), [1.3, 0.8], [2.2, 4.1], "cubic", fill_value=7, **o
    ),
    "crop": lambda x, **o: tfr.crop_and_resize(x, BOXES, [1, 0], (19, 33), "cubic", 7, **o),
    "crop labels": lambda x, **o: tfr.crop_and_resize(x, BOXES, [1, 0], (9, 8), "majority", **o),
    "crop spline": lambda x, **o: tfr.crop_and_resize(x, BOXES, [1, 0], (9, 8), "spline3", **o),
}
DTYPES = (tf.uint8, tf.int8, tf.uint16, tf.int32, tf.float16, tf.bfloat16, tf.float32, tf.float64)


class ResultDtypeTest(Case):
    def image(self, dtype):
        """Its edges are sharp, so that a cubic overshoots the range of uint8."""
        top = 127 if dtype == tf.int8 else 255
        return tf.cast(self.random.integers(0, 2, (2, 11, 18, 3)) * top, dtype)

    @sampled
    def test_the_result_is_rounded_once_and_saturated(self):
        for (name, call), given, wanted in self.pairwise(CALLS.items(), DTYPES[::3], DTYPES):
            image, note = self.image(given), (name, given, wanted)
            found, exact = call(image, dtype=wanted), call(image, dtype=tf.float64).numpy()
            self.assertEqual(found.dtype, wanted, note)
            self.close(exact, tf.cast(call(image), tf.float64), 1e-5, note)
            if wanted.is_integer:
                exact, error = np.clip(exact, wanted.min, wanted.max), 0.5
            else:
                error = abs(exact) * {tf.float16: 2.0**-11, tf.bfloat16: 2.0**-8}.get(wanted, 0)
            self.assertLess(np.max(abs(np.float64(found) - exact) - error), 2e-3, note)

    def test_gradients_have_the_dtype_of_the_data(self):
        for name in ("enlarge", "nearest", "skip_nan", "scale", "crop"):
            expected = gradients(CALLS[name], self.image(tf.float32))[1]
            for given, wanted in ((tf.bfloat16, tf.bfloat16), (tf.float32, tf.float16)):
                call = lambda x, name=name, wanted=wanted: CALLS[name](x, dtype=wanted)  # noqa: E731
                found = gradients(call, self.image(given))[1]
                self.assertEqual(found.dtype, given)
                self.close(tf.cast(found, tf.float32), expected, 2.0**-7, name)

    def test_scales_and_boxes_keep_their_gradients(self):
        image = tf.cast(self.image(tf.uint8), tf.float16)
        for call, at in (
            (lambda x, d: tfr.scale_and_translate(image, (9, 9), x, [1, 1], dtype=d), [0.9, 0.7]),
            (lambda x, d: tfr.crop_and_resize(image, x, [0, 1], (5, 6), dtype=d), BOXES),
        ):
            found, expected = (
                gradients(lambda x, call=call, dtype=dtype: call(x, dtype), at)[1]
                for dtype in (tf.float16, None)
            )
            self.close(found, expected, 1e-5)

    def test_a_ragged_batch_and_bool_labels(self):
        batch = tf.ragged.stack([self.image(tf.uint8)[0], self.image(tf.uint8)[0, 2:]])
        self.assertEqual(tfr.resize(batch, (4, 4), dtype="uint8").dtype, tf.uint8)
        mask = np.array([[[True], [False]]])
        self.close(tfr.resize(mask, (1, 4), "nearest", dtype=np.int32)[0, :, 0], [1, 1, 0, 0], 0)

    def test_a_dtype_of_another_kind_is_refused(self):
        for call in (CALLS["enlarge"], CALLS["scale"], CALLS["crop"]):
            for given, wanted in (
                ("float32", "complex64"),
                ("complex64", "float32"),
                ("uint8", bool),
            ):
                with self.assertRaisesRegex(TypeError, f"for {given} data, dtype must be"):
                    call(self.image(given), dtype=wanted)
            self.assertEqual(call(self.image("complex64"), dtype="complex128").dtype, tf.complex128)

    def test_the_fill_value_takes_the_place_of_the_zeros_outside(self):
        def call(image, fill):
            return tfr.scale_and_translate(image, (6, 9), [1, -2], [2, 7], fill_value=fill)

        expected = np.tile(np.float32([5, 6]), (6, 9, 1))
        expected[2:5, 1:7] = 0
        found, _, to_fill = gradients(call, tf.zeros((3, 3, 2)), tf.constant([5.0, 6]))
        self.close(found, expected, 0)
        self.close(to_fill, [36, 36], 0)
        with self.assertRaisesRegex(BAD_ARGUMENT, "one value per channel"):
            call(tf.zeros((3, 3, 2)), [1, 2, 3])


class PortableResultDtypeTest(ResultDtypeTest):
    backend = "portable"


class KernelsTest(Case):
    def test_no_float_image_is_made(self):
        for name in ("enlarge", "crop"):
            call = tf.function(lambda x, name=name: CALLS[name](x, dtype=tf.uint8))
            graph = call.get_concrete_function(tf.TensorSpec([2, 11, 18, 3], tf.uint8)).graph
            images = [x for op in graph.get_operations() for x in op.outputs if x.shape[-1:] == [3]]
            self.assertEqual({x.dtype for x in images if x.shape.rank == 4}, {tf.uint8})

    def test_layers_read_channels_first_in_place(self):
        image = self.noise(2, 3, 6, 7)
        for kind, second in (
            (tfr.layers.Resampler, self.noise(2, 4, 5, 2)),
            (tfr.layers.DenseImageWarp, self.noise(2, 6, 7, 2)),
            (tfr.layers.DenseImageWarp, self.noise(1, 6, 7, 2)),
            (tfr.layers.SpatialTransformer, self.noise(2, 2, 3)),
            (tfr.layers.SpatialTransformer, self.noise(1, 6)),
        ):
            first, last = kind(data_format="channels_first"), kind(data_format="channels_last")

            def in_place(image, second, layer=first):
                return layer([image, second])

            def transposed(image, second, layer=last):
                return tf.transpose(
                    layer([tf.transpose(image, [0, 2, 3, 1]), second]), [0, 3, 1, 2]
                )

            found, expected = (gradients(f, image, second) for f in (in_place, transposed))
            for pair in zip(found, expected, strict=True):
                self.close(*pair, 1e-5, kind)
            traced = tf.function(in_place).get_concrete_function(image, second)
            self.assertNotIn("Transpose", op_types(traced))
