"""Every layer on Keras's symbolic inputs, whose handling differs between versions of Keras."""

import re

import numpy as np
import tensorflow as tf

import tf_resampler
from tests.helpers.support import Case
from tf_resampler import layers

keras = tf.keras
_random = np.random.default_rng(3)
IMAGE, FLOW, THETA = (
    _random.standard_normal((2, *shape), np.float32) for shape in ((6, 7, 4), (6, 7, 2), (2, 3))
)
# For each layer: its arguments, and its inputs. A range of one value fixes a random draw.
LAYERS = {
    "CorrelationCost": ((1, 1, 1, 1, 1, "channels_last"), [IMAGE, IMAGE[::-1]]),
    "DeformableConv": ((3, 2), IMAGE),
    "DenseImageWarp": ((), [IMAGE, FLOW]),
    "RandomWarp": (((0.1, 0.1),), IMAGE),
    "Resampler": ((), [IMAGE, FLOW]),
    "SpatialTransformer": ((), [IMAGE, THETA]),
}


class SymbolicInputsTest(Case):
    backend = "auto"

    def test_every_layer_takes_the_training_argument(self):
        self.assertEqual(LAYERS.keys(), set(layers.__all__))
        for name, (arguments, arrays) in LAYERS.items():
            layer = getattr(layers, name)(*arguments)
            inputs = tf.nest.map_structure(lambda x: keras.Input(x.shape[1:]), arrays)
            for keywords in ({}, {"training": False}, {"training": True}):
                with self.subTest(name, **keywords):
                    model = keras.Model(inputs, layer(inputs, **keywords))
                    expected = layer(arrays, **keywords)
                    self.assertEqual(model.output_shape, (None, *expected.shape[1:]))
                    self.assertAllEqual(model(arrays, **keywords), expected)

    def test_a_sequential_model_warps_only_in_training(self):
        layer = layers.RandomWarp((0.1, 0.1))
        model = keras.Sequential([keras.Input(IMAGE.shape[1:]), layer])
        self.assertAllEqual(model(IMAGE, training=True), layer(IMAGE))
        self.assertAllEqual(model.predict(IMAGE, verbose=0), IMAGE)
        self.assertNotAllClose(layer(IMAGE), IMAGE)

    def test_arrays_keep_their_dtype(self):
        labels = np.int32([2**24 + 1, 7]).reshape(1, 2, 1)
        copied = layers.Resampler(interpolation="nearest")([labels, np.float32([[[0]]])])
        self.assertEqual((copied.dtype, int(copied[0, 0, 0])), (tf.int32, 2**24 + 1))

    def test_mixed_precision_leaves_a_stored_constant_alone(self):
        self.addCleanup(keras.mixed_precision.set_global_policy, "float32")
        keras.mixed_precision.set_global_policy("mixed_float16")
        row, points = np.arange(4001, dtype=np.float32).reshape(1, -1, 1), keras.Input((1, 1))
        model = keras.Model(points, tf_resampler.resampler(row, points))
        self.assertAllEqual(model(np.float32([[[3999]]])), [[[3999]]])

    def test_a_pyramid_may_be_the_only_symbolic_argument(self):
        def pooled(levels):
            return tf_resampler.roi_align(levels, [[0, 0, 4, 5]], [1], (2, 2), scale=[1, 0.5])

        arrays = [IMAGE, IMAGE[:, ::2, ::2]]
        inputs = [keras.Input(x.shape[1:]) for x in arrays]
        self.assertAllEqual(keras.Model(inputs, pooled(inputs))(arrays), pooled(arrays))

    def test_a_size_that_varies_names_the_spelling_that_works(self):
        data, like = keras.Input((None, None, 4)), keras.Input((None, None, 2))
        for size in ((None, None), like.shape[1:3]):
            with self.assertRaisesRegex(ValueError, "keras.layers.Lambda") as raised:
                tf_resampler.resize(data, size)
        spelling = re.search(r"keras\.layers\.Lambda.*like\]\)", str(raised.exception))[0]
        model = keras.Model([data, like], eval(spelling, globals() | locals()))
        self.assertAllEqual(model([IMAGE, FLOW[:, :3]]), tf_resampler.resize(IMAGE, (3, 7)))

    def test_real_layers_refuse_complex_inputs(self):
        for name in ("CorrelationCost", "DeformableConv"):
            arguments, arrays = LAYERS[name]
            with self.assertRaisesRegex(TypeError, "takes real numbers; got complex64"):
                getattr(layers, name)(*arguments)(tf.nest.map_structure(np.complex64, arrays))
