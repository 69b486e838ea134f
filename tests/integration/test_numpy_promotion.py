"""`experimental_enable_numpy_behavior()` changes no result, although it widens mixed operands."""

import inspect
import os
import pickle
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.frontends.test_gradients import CASES, PUBLIC, is_differentiated
from tests.helpers.sampling import sampled
from tests.helpers.support import Case, run_python

_PROGRAM = """
    import pickle, sys, tensorflow as tf, tf_resampler
    from tests.integration.test_numpy_promotion import results

    tf.experimental.numpy.experimental_enable_numpy_behavior()
    with tf_resampler.backend("portable"), open(sys.argv[1], "wb") as file:
        pickle.dump(results(sys.argv[2:]), file)
"""


def value_and_gradients(name):
    """In float32, and antialiased where the function has that option."""
    function, arguments = PUBLIC[name], CASES[name]
    takes = [*inspect.signature(function).parameters, *function.option_defaults]
    options = {"antialias": True, "tolerance": 1e-3}
    options = {key: value for key, value in options.items() if key in takes}
    floats = {key: value for key, value in arguments.items() if is_differentiated(value)}
    tensors = tf.nest.map_structure(lambda x: tf.constant(x, tf.float32), floats)
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        if inspect.isclass(function):
            value = function(**options)([tensors[key] for key in floats])
        else:
            value = function(**(arguments | options | tensors))
    return value, tape.gradient(value, tensors)


def augmented():
    photo, points = CASES["resampler"]["data"], CASES["fields.warp_points"]["points"]
    record = {"images": photo, "keypoints": points, "bounding_boxes": [[[1, 1, 4, 5]]] * 2}
    layer = tfr.layers.RandomWarp(0.1, 0.1, 0.1, 0.1, [0], seed=1, bounding_box_format="xyxy")
    return layer({key: np.float32(value) for key, value in record.items()})


def results(names):
    found = {name: value_and_gradients(name) for name in names} | {"RandomWarp": augmented()}
    return {
        name: [tf.convert_to_tensor(x).numpy() for x in tf.nest.flatten(tensors)]
        for name, tensors in found.items()
    }


class NumpyPromotionTest(Case):
    backend = "portable"

    @sampled
    def test_values_and_gradients_are_the_same(self):
        names = list(CASES) if self.in_full else ["resampler", "fields.from_matrix"]
        path = os.path.join(self.get_temp_dir(), "results")
        run_python(_PROGRAM, path, *names)
        found = pickle.loads(Path(path).read_bytes())
        for name, expected in results(names).items():
            for ours, theirs in zip(found[name], expected, strict=True):
                np.testing.assert_array_equal(ours, theirs, name, strict=True)
