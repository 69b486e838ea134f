"""Under XLA, sizes that depend on values: in the batch, the points and the boxes."""

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.every_function import CALLS, IMAGE, with_gradients
from tests.helpers.sampling import exhaustive_when_portable, sampled
from tests.helpers.support import HAS_XLA_KERNELS, Case, is_refused_by_old_xla

_UNBATCHED = ("resize", "scale_and_translate", "crop_and_resize", "spline_filter")
_NEVER_REFUSED = ("resampler", "grid_sample", "resize")


class MaskedCase(Case):
    def check(self, function, first, second, masks, note=None):
        """`function` takes a mask too. A mean shows whether the result's size is right."""

        def run(first, second, keep):
            def centred(first, second):
                result = function(first, second, keep)
                return result + tf.reduce_mean(result)

            return with_gradients(centred)(first, second)

        compiled = self.compiled(run)
        for keep in masks:
            inputs = tf.constant(first), tf.constant(second), tf.constant(keep, tf.bool)
            try:
                results = compiled(*inputs)
            except tf.errors.InvalidArgumentError as error:
                if note not in _NEVER_REFUSED and is_refused_by_old_xla(error):
                    return
                raise
            for actual, expected in zip(results, run(*inputs), strict=True):
                self.close(actual, expected, 2e-5, note)


class DynamicShapesTest(MaskedCase):
    @sampled
    def test_the_batch(self):
        step = 4 if self.backend == "native" else 18
        for name, (function, other) in self.thinned(CALLS.items(), step):
            if name == "crop_and_resize":
                continue

            def masked(x, y, keep, function=function, name=name):
                y = y if name in _UNBATCHED else tf.boolean_mask(y, keep)
                return function(tf.boolean_mask(x, keep), y)

            self.check(masked, IMAGE, other, ([False, True], [True, True]), name)

    @exhaustive_when_portable
    def test_the_points(self):
        warp, masks = CALLS["resampler"][1], ([True, False, True, False, False], [True] * 5)
        values = self.noise(2, 5, 3)

        def kept(x, keep):
            return tf.boolean_mask(x, keep, axis=1)

        for function, first in (
            (lambda x, w, k: tfr.resampler(x, kept(w, k), fill_value=2.0), IMAGE),
            (lambda x, w, k: tfr.resampler(x, kept(w[:1], k), shared_warp=True), IMAGE),
            (lambda x, w, k: tfr.image.interpolate_bilinear(x, kept(w, k)), IMAGE),
            (lambda x, w, k: tfr.grid_sample(x, kept(w, k)[:, None] / 8, "bicubic"), IMAGE),
            (lambda v, w, k: tfr.splat(kept(v, k), kept(w, k), (6, 7)), values),
        ):
            self.check(function, first, warp, masks)

    @exhaustive_when_portable
    def test_the_boxes(self):
        def crop(image, boxes, keep):
            indices = tf.boolean_mask([1, 0, 1], keep)
            return tfr.crop_and_resize(image, tf.boolean_mask(boxes, keep), indices, (3, 4))

        self.check(crop, IMAGE, self.random.random((3, 4), np.float32), ([False, True, True],))


class PortableDynamicShapesTest(DynamicShapesTest):
    backend = "portable"


class KernelDynamicShapesTest(MaskedCase):
    def setUp(self):
        super().setUp()
        if not HAS_XLA_KERNELS:
            self.skipTest("XLA cannot call the kernels in this TensorFlow")

    def test_a_batch_that_turns_out_to_be_one_image_is_shared(self):
        def sample(x, w, keep):
            return tfr.resampler(tf.boolean_mask(x, keep), w)

        self.check(sample, IMAGE, CALLS["resampler"][1], ([False, True], [True, True]))

    def test_a_dynamic_image_size_is_refused(self):
        sample = self.compiled(
            lambda x, k: tfr.resampler(tf.boolean_mask(x, k, axis=1), tf.ones((2, 1, 2)))
        )
        with self.assertRaisesRegex(
            tf.errors.OpError, "axis 1 of data cannot have a size that depends"
        ):
            sample(tf.constant(IMAGE), tf.range(7) > 2)
