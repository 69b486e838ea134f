"""Small volumes, whose splines have many more coefficients in their margins than voxels."""

import functools
from unittest import mock

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.support import BAD_ARGUMENT, Case, gradients
from tf_resampler import _dispatch
from tf_resampler._portable import margins

SPLINE = {"interpolation": "spline2"}
sample = functools.partial(tfr.resampler, **SPLINE)


def in_parts():
    """Makes the smallest images take the path of many volumes."""
    return mock.patch.object(margins, "_COEFFICIENTS_PER_PART", 64)


class SplineMarginsTest(Case):
    backend = "auto"

    def test_many_small_volumes_are_filtered_a_few_at_a_time(self):
        largest, prefilter = [], _dispatch.prefilter

        def recorded(data, *arguments):
            largest.append(data.shape.num_elements())
            return prefilter(data, *arguments)

        data = self.noise(48, 8, 8, 8, 2)
        with mock.patch.object(_dispatch, "prefilter", recorded):
            result = tfr.affine_transform(data, np.eye(4), interpolation="spline3")
        self.close(result, data, 1e-5)
        self.assertLess(max(largest), 1.5 * 2**20)  # of five million coefficients

    def test_parts_give_the_same_values_and_gradients(self):
        for batch, channels in ((5, 1), (1, 5)):
            data, warp = self.noise(batch, 2, 3, channels), 3 * self.noise(batch, 4, 2)
            fill, values = self.noise(channels), self.noise(batch, 4, channels)
            for function, *inputs in (
                (lambda x, w, f: sample(x, w, fill_value=f), data, warp, fill),
                (functools.partial(sample, shared_warp=True), data, warp[:1]),
                (functools.partial(tfr.slopes, fill_mode="nearest", **SPLINE), data, warp),
                (functools.partial(tfr.splat, size=(2, 3), **SPLINE), values, warp),
                (functools.partial(tfr.affine_transform, **SPLINE), data, self.noise(batch, 2, 3)),
            ):
                upstream = self.noise(*function(*inputs).shape)
                expected = gradients(function, *inputs, upstream=upstream)
                with in_parts():
                    found = gradients(function, *inputs, upstream=upstream)
                for ours, theirs in zip(found, expected, strict=True):
                    self.close(ours, theirs, 1e-5)

    def test_a_batch_of_unknown_size(self):
        specs = [tf.TensorSpec([None, 2, 3, 1]), tf.TensorSpec([None, 4, 2])]
        data, warp = self.noise(7, 2, 3, 1), 3 * self.noise(7, 4, 2)
        with in_parts():
            run = tf.function(lambda x, w: gradients(sample, x, w)).get_concrete_function(*specs)
        for images, warps in ((7, 7), (1, 7), (0, 0)):
            inputs = tf.constant(data[:images]), tf.constant(warp[:warps])
            for ours, theirs in zip(run(*inputs), gradients(sample, *inputs), strict=True):
                self.close(ours, theirs, 1e-5)
        with self.assertRaisesRegex(BAD_ARGUMENT, "the batch must be warp"):
            run(tf.constant(data[:3]), tf.constant(warp))
