"""`resize` against TensorFlow's, and `scale_and_translate` against JAX's."""

import functools
import itertools

import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf

from tests.helpers.sampling import sampled, sampled_when_portable
from tests.helpers.support import BAD_ARGUMENT, Case, central_differences, gradients
from tf_resampler import resize, scale_and_translate

INTERPOLATING = ("nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5")
METHODS = (*INTERPOLATING, "gaussian", "mitchellcubic")


@functools.cache
def scaled_by_jax(method, antialias):
    """Gives the result and its gradients. Without `jit`, JAX would compile each op apart."""
    jax = pytest.importorskip("jax", "0.8")

    def run(data, scale, translation, upstream):
        def scaled(d, s, t):
            axes = range(1, d.ndim - 1)
            return jax.image.scale_and_translate(d, upstream.shape, axes, s, t, method, antialias)

        values, pull_back = jax.vjp(scaled, data, scale, translation)
        return values, *pull_back(upstream)

    compiled = jax.jit(run)

    def in_float64(*arrays):
        # In float32, JAX's own gradient of Lanczos to a scale is off by over 1e-4.
        with jax.enable_x64():
            return [np.asarray(x) for x in compiled(*(np.asarray(x, float) for x in arrays))]

    return in_float64


class ResizeTest(Case):
    def test_splines_equal_scipys_zoom(self):
        for degree, (old, new) in zip(
            (3, 2, 4, 5),
            [((5, 6, 7), (9, 4, 7)), ((9,), (31,)), ((30, 1), (1, 3)), ((14, 17), (40, 5))],
            strict=True,
        ):
            data = self.noise(*old, dtype=float)
            for corners, mode in ((True, "mirror"), (False, "reflect")):
                # SciPy's reflecting prefilter is inexact near its ends, so those are moved away.
                pads = [0 if corners else -(-40 // n) for n in old]
                padded = np.pad(
                    data, [(k * n, k * n) for k, n in zip(pads, old, strict=True)], "symmetric"
                )
                zoomed = scipy.ndimage.zoom(
                    padded, np.divide(new, old), order=degree, mode=mode, grid_mode=not corners
                )
                expected = zoomed[
                    tuple(slice(k * n, (k + 1) * n) for k, n in zip(pads, new, strict=True))
                ]
                for dtype, tolerance in ((np.float64, 1e-12), (np.float32, 1e-5)):
                    given = data[..., None].astype(dtype)
                    found = resize(given, new, f"spline{degree}", align_corners=corners)
                    self.close(found[..., 0], expected, tolerance, (degree, mode))
        with self.assertRaisesRegex(ValueError, "antialias.*spline3"):
            resize(given, new, "spline3", antialias=True)

    def test_the_aspect_ratio_is_kept_as_in_tensorflow(self):
        call = functools.partial(resize, preserve_aspect_ratio=True, name="fitted")
        traced = tf.function(
            lambda x, size: call(x, size),
            input_signature=[tf.TensorSpec([None] * 4), tf.TensorSpec([2], tf.int32)],
        )
        for old, size in (((13, 10), (7, 7)), ((4, 10), (9, 25)), ((6, 4), (50, 3))):
            image = self.noise(2, *old, 3)
            expected = tf.image.resize(image, size, preserve_aspect_ratio=True)
            self.close(call(image, size), expected, 1e-5)
            self.close(traced(image, size), expected, 1e-5)
        known = tf.function(lambda x: call(x, (2, 9, 9))).get_concrete_function(
            tf.TensorSpec([4, 6, 8, 1])
        )
        self.assertEqual(known.output_shapes, [2, 3, 4, 1])
        self.assertTrue(any(op.name.startswith("fitted/") for op in known.graph.get_operations()))

    def test_ragged_batches(self):
        images = [self.noise(*size, 3) for size in ((4, 6), (9, 3), (1, 1))]
        batch = tf.ragged.stack([tf.RaggedTensor.from_tensor(x) for x in images])
        for kept in (False, True):
            call = functools.partial(
                resize, size=(6, 5), method="bicubic", preserve_aspect_ratio=kept
            )
            for found in (call(batch), tf.function(lambda x, call=call: call(x))(batch)):
                self.assertEqual(isinstance(found, tf.RaggedTensor), kept)
                for k, image in enumerate(images):
                    expected = tf.image.resize(image, (6, 5), "bicubic", preserve_aspect_ratio=kept)
                    self.close(found[k].to_tensor() if kept else found[k], expected, 1e-5)
        self.assertEqual(resize(batch[:0], (6, 5)).shape, (0, 6, 5, 3))
        signals = tf.RaggedTensor.from_row_lengths(np.float32([[1], [3], [5]]), [2, 1])
        self.assertAllEqual(resize(signals, [1]), [[[2]], [[5]]])
        self.assertAllEqual(
            resize(signals, [1], preserve_aspect_ratio=True).flat_values, [[2], [5]]
        )
        with self.assertRaisesRegex(BAD_ARGUMENT, "rectangular"):
            resize(tf.ragged.constant([[[[1.0], [2.0]], [[3.0]]]]), (2, 2))

    def test_equals_tensorflow(self):
        image = self.noise(2, 13, 10, 3)
        for method, antialias, size in itertools.product(
            METHODS, (False, True), ((5, 23), (26, 5), (1, 10))
        ):
            with tf.device("/CPU:0"):
                expected = tf.image.resize(image, size, method, antialias=antialias)
            self.close(
                resize(image, size, method, antialias=antialias),
                expected,
                3e-6,
                (method, antialias, size),
            )

    def test_any_number_of_channels_and_no_batch(self):
        for channels in (1, 2, 4, 5, 70, 150):
            image = self.noise(11, 9, channels)
            self.close(resize(image, (17, 4)), tf.image.resize(image, (17, 4)), 3e-6)

    def test_photographs(self):
        for channels, size in itertools.product((3, 4), ((9, 16), (33, 37), (40, 150))):
            photo = self.random.integers(0, 256, (2, 40, 111, channels), np.uint8)
            self.close(resize(photo, size), tf.image.resize(photo, size), 3e-6, (channels, size))

    def test_a_result_larger_than_the_cache(self):
        features = self.noise(2, 33, 40, 64)
        self.close(resize(features, (130, 130)), tf.image.resize(features, (130, 130)), 3e-6)

    def test_signals_and_volumes_are_resized_axis_by_axis(self):
        volume = self.noise(1, 6, 7, 8, 2)
        for method in INTERPOLATING:
            planes = tf.image.resize(volume[0], (3, 11), method, antialias=True)
            expected = tf.image.resize(
                tf.reshape(planes, (1, 6, 33, 2)), (9, 33), method, antialias=True
            )
            self.close(
                resize(volume, (9, 3, 11), method, antialias=True),
                tf.reshape(expected, (1, 9, 3, 11, 2)),
                3e-6,
                method,
            )
            self.close(
                resize(volume[0, 0], [5], method),
                tf.image.resize(volume[0, :1], (7, 5), method)[0],
                3e-6,
                method,
            )

    def test_dtypes(self):
        labels = self.random.integers(2**62, size=(1, 4, 5, 1))
        self.assertAllEqual(resize(labels, (8, 10), "nearest"), labels.repeat(2, 1).repeat(2, 2))
        for given, returned in (
            (tf.uint8, tf.float32),
            (tf.float16, tf.float32),
            (tf.float64, tf.float64),
        ):
            self.assertEqual(resize(tf.ones((1, 2, 2, 1), given), (3, 3)).dtype, returned)
            self.assertEqual(resize(tf.ones((1, 2, 2, 1), given), (3, 3), "nearest").dtype, given)
        real, imaginary = self.noise(2, 1, 4, 5, 2)
        self.close(
            resize(real + 1j * imaginary, (3, 7)),
            tf.complex(resize(real, (3, 7)), resize(imaginary, (3, 7))),
            1e-6,
        )

    def test_gradient_is_the_transpose(self):
        image, upstream = self.noise(2, 9, 6, 2, dtype=float), self.noise(2, 4, 11, 2, dtype=float)
        for method in METHODS:
            function = functools.partial(resize, size=(4, 11), method=method, antialias=True)
            step = self.noise(*image.shape, dtype=float)
            self.close(
                np.sum(gradients(function, image, upstream=upstream)[1] * step),
                np.sum(function(step) * upstream),
                1e-12,
            )

    @sampled_when_portable
    def test_sizes_known_only_at_run_time(self):
        image = self.noise(1, 9, 6, 2)
        methods = [*METHODS, "bicubic", "bilinear", "nearest"]
        for k, method in self.thinned(enumerate(methods), 3):
            options = {"antialias": k != len(METHODS), "align_corners": k > len(METHODS)}
            function = functools.partial(resize, method=method, **options)
            dynamic = tf.function(
                lambda x, s, f=function: f(x, s),
                input_signature=[tf.TensorSpec([None] * 4), tf.TensorSpec([2], tf.int32)],
            )
            self.close(dynamic(image, [4, 13]), function(image, [4, 13]), 1e-6, method)

    def test_a_nan_stays_within_the_kernel(self):
        signal = np.ones((1, 40, 1), np.float32)
        signal[0, 20] = np.nan
        self.assertAllEqual(np.flatnonzero(np.isnan(resize(signal, [80]))), [39, 40, 41, 42])
        self.assertAllEqual(scale_and_translate(signal, [40], [1], [0], "lanczos3"), signal)

    def test_area_gives_no_weight_without_overlap(self):
        self.assertAllEqual(resize([[1], [np.nan]], [6], "area")[:, 0], [1] * 3 + [np.nan] * 3)

    def test_many_taps(self):
        image = self.noise(1, 90, 61, 2)
        for method in METHODS:
            expected = tf.image.resize(image, (4, 1), method, antialias=True)
            self.close(resize(image, (4, 1), method, antialias=True), expected, 3e-6, method)

    def test_align_corners(self):
        image = self.noise(2, 9, 6, 2)
        for size in ((4, 11), (17, 1)):
            for method in ("nearest", "bilinear"):
                expected = tf.compat.v1.image.resize(image, size, method, align_corners=True)
                self.close(resize(image, size, method, align_corners=True), expected, 3e-6, method)
        signal = self.noise(1, 13, 1, dtype=float)
        for count, step in ((4, 4), (1, 13)):
            distances = np.arange(13) - np.arange(count)[:, None] * step
            weights = np.maximum(1 - abs(distances) / step, 0)
            expected = weights / weights.sum(1, keepdims=True) @ signal
            self.close(resize(signal, [count], antialias=True, align_corners=True), expected, 1e-12)
        # No table of phases: Keys's cubic reproduces a ramp exactly, away from the rim.
        ramp = resize(np.arange(9.0)[:, None], [22], "bicubic", align_corners=True)
        self.close(ramp[3:-3, 0], np.linspace(0, 8, 22)[3:-3], 1e-12)

    def test_positions_do_not_drift_on_a_long_axis(self):
        count = 300_007
        ramp = resize(np.float32(np.arange(count) % 64)[:, None], [123_457])[:, 0].numpy()
        expected = ((np.arange(123_457) + 0.5) * count / 123_457 - 0.5) % 64
        self.close(ramp[expected < 63], expected[expected < 63], 1e-6)
        signal = np.float32(np.arange(count) % 64)[:, None]
        shifted = scale_and_translate(signal, [count], [1], [np.float32(0.01)])
        self.close(shifted[-5:], signal[-5:] - 0.01, 1e-6)

    def test_bool_masks(self):
        mask = self.noise(4, 5, 1) > 0
        self.assertAllEqual(resize(mask, (8, 15), "nearest"), mask.repeat(2, 0).repeat(3, 1))
        with self.assertRaisesRegex(TypeError, "bool data can only be resized with"):
            resize(mask, (8, 15))

    def test_errors_name_the_cause(self):
        image = tf.zeros((8, 8, 1))
        for call, cause in (
            (lambda: resize(image[..., 0], (4, 4)), "no channel axis"),
            (lambda: resize(image, (10**7, 10**7)), r"limited to 2\^40"),
            (lambda: resize(image, (4, 4), "area", align_corners=True), "'area' cannot"),
        ):
            with self.assertRaisesRegex(ValueError, cause):
                call()

    @sampled
    def test_a_scale_known_only_at_run_time(self):
        image, shift = self.noise(2, 12, 7, 2, dtype=float), np.float64([1, -0.75])
        cases = ("bilinear", "symmetric"), ("bilinear", "right"), ("bicubic", "right")
        for method, rule in self.thinned(cases, 3):

            def run(*inputs, method=method, rule=rule):
                function = functools.partial(scale_and_translate, method=method, gradient=rule)
                return gradients(lambda d, s, t: function(d, (6, 9), s, t) ** 2, *inputs)

            traced = self.compiled(run) if method == "bicubic" else tf.function(run)
            for scale in ([0.5, 1], [0.37, 2.2], [-1, 0.25], [1e-3, 1]):
                inputs = [tf.constant(x, tf.float64) for x in (image, scale, shift)]
                for actual, expected in zip(traced(*inputs), run(*inputs), strict=True):
                    self.close(actual, expected, 1e-11, (method, rule, scale))

    @sampled
    def test_scale_and_translate_equals_jax(self):
        methods = "bilinear", "bicubic", "lanczos3", "lanczos5"
        cases = itertools.product((1, 3), methods, (False, True))
        for rank, method, antialias in self.thinned(cases, 5):
            data, size = self.noise(2, *[12, 7, 9][:rank], 2), [6, 11, 8][:rank]
            scale = np.float32([0.43, 1.71, -1.13][:rank])
            translation = np.float32([0.3, -1.2, 7.4][:rank])
            upstream = self.noise(2, *size, 2)
            theirs = scaled_by_jax(method, antialias)(data, scale, translation, upstream)
            ours = gradients(
                lambda d, s, t, z=size, m=method, a=antialias: scale_and_translate(
                    d, z, s, t, m, antialias=a
                ),
                data,
                scale,
                translation,
                upstream=upstream,
            )
            for actual, expected in zip(ours, theirs, strict=True):
                self.close(actual, expected, 1e-4, (rank, method, antialias))

    def test_scale_and_translate_at_the_identity(self):
        image, weights = self.noise(1, 7, 8, 2, dtype=float), self.noise(1, 7, 8, 2, dtype=float)
        for method in ("bilinear", "bicubic", "lanczos3"):

            def loss(p, method=method):
                return tf.reduce_sum(
                    scale_and_translate(image, (7, 8), p[0], p[1], method, antialias=False)
                    * weights
                )

            identity = np.float64([[1, 1], [0, 0]])
            self.close(
                gradients(loss, identity)[1],
                central_differences(loss, identity, 1e-8),
                1e-6,
                method,
            )

    def test_scale_and_translate_has_second_derivatives(self):
        signal = self.noise(1, 9, 2, dtype=float)

        def slope(p):
            loss = lambda p: scale_and_translate(signal * p[2], [5], p[:1], p[1:2], "bicubic") ** 2  # noqa: E731
            return tf.reduce_sum(gradients(loss, p)[1])

        point = np.float64([0.61, 0.13, 1.5])
        self.close(gradients(slope, point)[1], central_differences(slope, point), 1e-7)


class PortableResizeTest(ResizeTest):
    backend = "portable"
