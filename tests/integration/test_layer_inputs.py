"""Every layer on Keras's symbolic inputs, whose handling differs between versions of Keras."""

import numpy as np
import tensorflow as tf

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
