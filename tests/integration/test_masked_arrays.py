"""Every function and layer reads a masked array with NaN where it is masked."""

import inspect

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler as tfr
from tests.frontends.test_gradients import CASES, PUBLIC
from tests.helpers.support import Case

HIDDEN = -9999
PICTURE = np.float32([[2, HIDDEN], [4, 6]])[None, ..., None]


def outcome(function, arguments):
    """The results, or the message for a NaN that the function refuses."""
    try:
        if inspect.isclass(function):
            return [function()(list(arguments.values()))]
        return tf.nest.flatten(function(**arguments))
    except ValueError as error:
        return [str(error)]


class NumpyMasksTest(Case):
    backend = "auto"

    def masked(self, array):
        return np.ma.masked_array(array, array == HIDDEN)

    def with_first(self, array, value):
        changed = array.copy()
        changed.flat[0] = value
        return changed

    def test_every_function(self):
        for name, arguments in CASES.items():
            key, value = next(iter(arguments.items()))
            nan, hidden = (
                tf.nest.map_structure(lambda x, v=v: self.with_first(x, v), value)
                for v in (np.nan, HIDDEN)
            )
            masked = tf.nest.map_structure(self.masked, hidden)
            found, expected = (outcome(PUBLIC[name], arguments | {key: x}) for x in (masked, nan))
            for ours, theirs in zip(found, expected, strict=True):
                self.assertAllEqual(ours, theirs, name)

    def test_layers(self):
        picture, nan = self.masked(PICTURE), np.where(PICTURE == HIDDEN, np.nan, PICTURE)
        shrink = tfr.layers.RandomWarp(skip_nan=True, size=(1, 1))
        self.close(shrink(picture), [[[[4]]]], 1e-6)
        record = shrink({"images": picture, "others": {"depths": [picture]}})
        self.close(record["images"], [[[[4]]]], 1e-6)
        self.assertAllEqual(record["others"]["depths"][0], nan)
        convolve = tfr.layers.DeformableConv(1, 1)
        self.assertAllEqual(convolve(picture), convolve(nan))
        costs = tfr.layers.CorrelationCost(1, 0, 1, 1, 0, "channels_last")
        self.assertAllEqual(costs([picture, picture]), nan**2)

    def test_a_masked_number_in_a_list_or_an_option(self):
        hidden = self.masked(PICTURE)[0, 0, 1, 0]
        self.close(tfr.resize([[[2.0], [hidden]]], [2]), [[[2], [np.nan]]], 0)
        self.close(tfr.resampler([[[1.0], [2]]], [[[1.0], [hidden]]]), [[[2], [0]]], 0)
        fill, data, far = self.masked(np.float32([1, HIDDEN])), tf.ones((1, 2, 2)), [[[9.0]]]
        self.close(tfr.resampler(data, far, fill_value=fill), [[[1, np.nan]]], 0)
        layer = tfr.layers.Resampler(fill_value=fill)
        self.close(layer([data, tf.constant(far)]), [[[1, np.nan]]], 0)

    def test_integers_are_refused_only_if_they_hide_a_value(self):
        boxes, indices = [[0, 0, 1, 1]] * 2, np.int32([0, HIDDEN])
        with self.assertRaisesRegex(TypeError, "box_indices is a masked array of int32"):
            tfr.roi_align(PICTURE, boxes, self.masked(indices), (1, 1))
        with self.assertRaisesRegex(TypeError, "masked array of int16"):
            tfr.layers.RandomWarp()({"images": self.masked(np.int16(PICTURE))})
        pooled = tfr.roi_align(PICTURE, boxes, self.masked(0 * indices), (1, 1))
        self.assertAllEqual(pooled, np.full((2, 1, 1, 1), 2))


class AstropyMasksTest(NumpyMasksTest):
    def masked(self, array):
        return pytest.importorskip("astropy.utils.masked").Masked(array, array == HIDDEN)
