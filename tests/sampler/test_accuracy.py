"""Long axes, long sums, wide integers and masked NaNs: where float32 or a zero could hide a
fault."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.sampling import exhaustive_when_portable
from tests.helpers.support import BAD_ARGUMENT, Case, central_differences, gradients
from tf_resampler import affine_transform, fields, image, resampler, resize, scale_and_translate


def row(*values, dtype=np.float32):
    return np.array(values, dtype).reshape(1, -1, 1)


def finite_sum(values):
    return tf.reduce_sum(tf.where(tf.math.is_finite(values), values, 0))


class CoordinatesTest(Case):
    def test_a_homography_means_the_same_at_any_scale_and_sign(self):
        cv2 = pytest.importorskip("cv2")
        photo = cv2.blur(self.noise(96, 160), (7, 7))
        road = np.float32([(70, 55), (90, 55), (150, 88), (10, 88)])
        forward = cv2.getPerspectiveTransform(
            road, np.float32([(9, 0), (50, 0), (50, 79), (9, 79)])
        )
        expected = cv2.warpPerspective(photo, forward, (60, 80))
        view = functools.partial(affine_transform, photo[None, ..., None], size=(80, 60))
        plain = view(np.linalg.inv(forward))
        self.close(plain[0, ..., 0], expected, 0.01)
        for scale in (-1, 3e-7, -1e60, 1e-60):
            self.close(view(scale * np.linalg.inv(forward)), plain, 1e-5, scale)
        for scale in (-1, 0.1, -1e9):
            same = affine_transform(
                photo[None, ..., None], np.float32(scale * np.eye(3)), fill_value=np.nan
            )
            self.assertAllEqual(same[0, ..., 0], photo)

    def test_far_shifts_are_not_narrowed(self):
        data, far = row(10, 20, 30, 40), 2**24 + 1
        for interpolation in ("linear", "nearest"):
            options = {"interpolation": interpolation, "fill_mode": "wrap"}
            for moved in (
                affine_transform(data, np.float64([[1, far]]), **options),
                image.translate(data[0].T, np.float64([-far, 0]), **options),
                resampler(data, [[[far + k] for k in (0.0, 1.0, 2.0, 3.0)]], **options),
            ):
                self.assertAllEqual(np.ravel(moved), [20, 30, 40, 10])
            self.assertAllEqual(affine_transform(data, np.float32([[1, 2**24]]), **options), data)

    def test_the_identity_on_a_long_axis(self):
        data = self.random.integers(0, 256, (1, 2**24 + 1000, 1), np.uint8)
        for interpolation in ("linear", "nearest"):
            same = affine_transform(data, tf.eye(1, 2), interpolation=interpolation)
            self.assertTrue(np.array_equal(same, data), interpolation)

    def test_a_matrix_is_accurate_on_a_long_axis(self):
        size = 300_000
        data, matrix = row(*np.arange(size) % 2), np.float64([[0.9, 0.123]])
        x = 0.9 * np.arange(size) + 0.123
        self.close(affine_transform(data, matrix)[0, :, 0], 1 - abs(x % 2 - 1), 0.005)
        x = (np.arange(size) + 0.5 - 0.3) / 1.1 - 0.5
        scaled = scale_and_translate(data, [size], [1.1], [0.3])
        self.close(scaled[0, 1:, 0], 1 - abs(x[1:] % 2 - 1), 0.005)

    def test_a_flow_is_as_exact_at_the_far_end(self):
        data = self.noise(1, 10**6 + 2, 1)
        for interpolation, flow in (("linear", 0.02), ("bspline2", 0.49), ("nearest", 0.51)):
            moved = functools.partial(image.dense_image_warp, interpolation=interpolation)
            flows = np.full_like(data, flow)
            self.close(moved(data, flows)[:, -4:], moved(data[:, -8:], flows[:, -8:])[:, -4:], 1e-6)

    def test_a_flows_ties_go_to_the_even_pixel(self):
        moved = image.dense_image_warp(row(0, 1, 2, 3, 4), row(*[0.5] * 5), interpolation="nearest")
        self.assertAllEqual(moved, row(0, 0, 2, 2, 4))

    def test_a_nearly_exact_matrix_keeps_the_rim(self):
        for dtype in (np.float32, np.float64):
            ones = np.ones((1, 7, 7, 1), dtype)
            for matrix, size in (
                (np.eye(2, 3) - [0, 0, 3e-15], (7, 7)),
                (np.eye(2, 3) * (6 / 19), (20, 20)),
                (
                    np.linalg.inv(np.float64([[3, 1, 7], [0.3, 1.1, 5], [0, 0, 1]]))
                    @ [[3, 1, 7], [0.3, 1.1, 5], [0, 0, 1]],
                    (7, 7),
                ),
            ):
                same = affine_transform(ones, matrix, size, fill_value=np.nan)
                self.close(same, np.ones((1, *size, 1)), 1e-6)

    def test_half_coordinates_that_cannot_tell_pixels_apart_are_refused(self):
        data, point = self.noise(1, 3, 1024, 1), tf.zeros((1, 1, 1, 2), tf.bfloat16)
        for call in (
            lambda: resampler(data, point),
            lambda: tfr.slopes(data, point),
            lambda: tfr.splat(data[:, :1, :1], point, (3, 1024)),
            lambda: tfr.grid_sample(data, point),
            lambda: tfr.crop_and_resize(data, tf.zeros((1, 4), tf.bfloat16), [0], (2, 2)),
            lambda: tf.function(lambda x: resampler(x, point), [tf.TensorSpec([None] * 4)])(data),
        ):
            with self.assertRaisesRegex(BAD_ARGUMENT, "bfloat16.*compute it in float32"):
                call()
        self.assertAllEqual(
            image.dense_image_warp(data, tf.zeros((1, 3, 1024, 2), tf.bfloat16)), data
        )
        self.assertAllEqual(resampler(data, tf.cast(point, tf.float16)), data[:, :1, :1])

    def test_a_negative_scale_is_antialiased(self):
        stripes = row(*np.arange(64) % 2)
        mirrored = scale_and_translate(stripes, [16], [-0.25], [16.125])
        self.close(mirrored[:, 2:-2], np.full((1, 12, 1), 0.5), 1e-6)

    def test_the_gradient_at_a_scale_of_one(self):
        data, upstream = self.noise(2, 1, 9, 1, dtype=float)
        for start in ([1, 0], [-1, 9]):

            def loss(p):
                return tf.reduce_sum(scale_and_translate(data, [9], p[:1], p[1:]) * upstream)

            self.close(
                gradients(loss, np.float64(start))[1], central_differences(loss, start, 1e-8), 1e-5
            )

    def test_float64_bicubic_has_no_table_of_phases(self):
        resized = resize(row(*range(40), dtype=np.float64), [37], "bicubic")
        self.close(resized[0, 2:-2, 0], ((np.arange(37) + 0.5) * 40 / 37 - 0.5)[2:-2], 1e-14)


class SumsTest(Case):
    def test_a_long_window(self):
        values = np.full((1, 10**7, 1), 0.7, np.float32)
        self.close(resize(values, [1], "area"), [[[0.7]]], 1e-5)
        self.close(resize(values[:, : 10**6, None], [1, 1], antialias=True), [[[[0.7]]]], 1e-5)
        _, to_one = gradients(lambda x: resize(x, [10**6]), row(1), upstream=values[:, : 10**6])
        self.close(to_one, [[[0.7e6]]], 1e-5)

    def test_the_gradient_to_a_fill_per_channel(self):
        outside, upstream = np.full((8, 2**19, 1), -5, np.float32), np.full((8, 2**19, 2), 0.7)
        _, to_fill = gradients(
            lambda fill: resampler(tf.zeros((1, 2, 2)), outside, fill_value=fill),
            np.float32([1, 2]),
            upstream=upstream,
        )
        self.close(to_fill, [0.7 * 2**22] * 2, 1e-5)

    def test_a_million_points_on_one_pixel(self):
        values = np.full((1, 2**20, 1), 0.7, np.float32)
        for size in ((2, 2), (600, 600)):
            if size[0] > 2 and tf.config.list_logical_devices("GPU"):
                continue  # which goes by the average
            sums = tfr.splat(values, np.ones((1, 2**20, 2), np.float32), size)
            self.close(sums[0, 1, 1, 0], 0.7 * 2**20, 1e-5)

    def test_the_gradient_of_a_strong_shrink(self):
        size = 2 * 10**6  # quadratic time would be minutes
        _, to_data = gradients(lambda x: resize(x, [4], antialias=True), tf.zeros((1, size, 1)))
        self.close(np.sum(to_data, dtype=float), 4, 1e-5)

    def test_wide_integers(self):
        ramp = row(*2**30 + 3 * np.arange(5), dtype=np.int32)
        self.assertAllEqual(tfr.slopes(ramp, [[[1.5]]]), [[[[3]]]])
        labels, fill = row(1, 2, dtype=np.uint64), tf.constant(2**53 + 1, tf.int64)
        self.assertEqual(int(resampler(labels, [[[9.0]]], fill_value=fill)[0, 0, 0]), 2**53 + 1)
        self.assertEqual(int(resampler(labels, [[[9.0]]], fill_value=-fill)[0, 0, 0]), 0)


class MaskedTest(Case):
    def test_a_masked_sample_adds_nothing(self):
        data, points = row(0, 1, 4, np.nan, 16), row(0.5, 2.5)
        self.assertEqual(gradients(lambda s: finite_sum(resampler(data, points + s)), 0.0)[1], 1)

    def test_a_loss_may_mask_whatever_is_not_finite(self):
        grid = reference.pixel_grid(5, 5) * 2.1 + 0.2
        for channels in (1, 3, 17):
            clean = self.noise(1, 9, 10, channels)
            holed = clean.copy()
            holed[0, 2, 3], holed[0, 6, 7] = np.nan, np.inf
            for call, start in (
                (lambda x, p: resampler(x, grid + p, fill_value=np.nan), [0.1, 0.2]),
                (lambda x, p: resampler(x, grid * p, interpolation="bspline4"), 1.1),
                (lambda x, p: resampler(x, grid * p, antialias=True), 1.03),
                (lambda x, p: image.rotate(x, p, "cubic", fill_value=np.nan), 0.3),
                (lambda x, p: affine_transform(x, p * tf.eye(2, 3), antialias=True), 1.37),
                (lambda x, p: scale_and_translate(x, (7, 7), p[0], p[1]), [[0.7, 1.3], [0.1, 0.2]]),
                (lambda x, p: tfr.splat(x, reference.pixel_grid(9, 10) + p, (9, 10)), [0.3, 0.4]),
            ):
                mask = np.isfinite(call(holed, tf.constant(start)))
                self.assertTrue(mask.any() and not mask.all())
                _, _, found = gradients(call, holed, start, upstream=mask)
                self.close(found, gradients(call, clean, start, upstream=mask)[2], 1e-5, start)

    def test_fields_and_scattered_points_too(self):
        field = self.noise(1, 6, 6, 2)
        field[0, 3, 3] = np.nan
        _, to_field = gradients(lambda u: finite_sum(fields.jacobian_determinant(u)), field)
        self.assertTrue(np.isfinite(to_field).all())
        queries = np.float32([[[0.3, 0.2], [np.nan, 1]]])
        found = gradients(
            lambda p, v: finite_sum(image.interpolate_spline(p, v, queries, 2)),
            *self.noise(2, 1, 5, 2),
        )
        self.assertTrue(all(np.isfinite(x).all() and np.any(x) for x in found))

    def test_a_splines_fill_reaches_only_as_far_as_its_weight(self):
        ramp = row(*range(100))
        for fill in (np.nan, -9999, 1e20, np.inf):
            values = resampler(ramp, row(50.25, -30), interpolation="spline3", fill_value=fill)
            self.assertAllClose(values, row(50.25, fill), 1e-6)
        points = row(0.5, 1.5, 97.5, 98.5)
        marked = resampler(ramp, points, interpolation="spline3", fill_value=np.nan)
        clamped = resampler(ramp, points, interpolation="spline3", fill_mode="nearest")
        self.assertAllClose(marked, clamped + row(np.nan, 0, 0, np.nan))

    def test_a_masked_array_leaves_no_trace(self):
        masked = np.ma.masked_equal(row(10, 10, -9999, 10), -9999)
        self.assertAllEqual(resize(masked, [2], "area"), row(10, np.nan))
        self.assertAllEqual(resampler([masked[0]], row(0.5, 1.5)), row(10, np.nan))
        self.assertAllEqual(tfr.layers.Resampler()([masked, row(0.5, 1.5)]), row(10, np.nan))
        self.assertAllEqual(resampler(row(3, 4), np.ma.masked_equal(row(0, 1), 1)), row(3, 0))
        with self.assertRaisesRegex(TypeError, "masked array of int32"):
            resize(masked.astype(np.int32), [2])

    def test_fills_under_vectorized_map(self):
        def mapped(points):
            sample = functools.partial(resampler, row(0, 1, 4, 9), points)
            return tf.vectorized_map(
                lambda fill: sample(fill_value=fill), tf.constant([10.0, 20.0])
            )

        self.assertAllEqual(gradients(mapped, row(0, 3))[1], row(-14, 11))

    @exhaustive_when_portable
    def test_checks_that_xla_drops_give_nan(self):
        photo = self.noise(1, 4, 4, 1)
        scaled = self.compiled(lambda s: scale_and_translate(photo, (3, 3), s, [0, 0]))
        self.assertTrue(np.isnan(scaled(tf.constant([1.0, 0.0]))).all())
        field = self.compiled(lambda s: fields.from_control_points(tf.ones((1, 4, 1)), [9], s))
        self.assertTrue(np.isnan(field(tf.constant(2.0))).all())
        crop = self.compiled(lambda i: tfr.crop_and_resize(photo, [[0, 0, 1, 1]] * 2, i, (2, 2)))
        try:
            crops = crop(tf.constant([0, 1]))
        except tf.errors.InvalidArgumentError as error:  # the CPU's kernels can raise
            self.assertIn("image index", error.message)
        else:
            self.assertAllEqual(np.isnan(crops).mean((1, 2, 3)), [0, 1])


class PortableCoordinatesTest(CoordinatesTest):
    backend = "portable"


class PortableSumsTest(SumsTest):
    backend = "portable"


class PortableMaskedTest(MaskedTest):
    backend = "portable"
