"""Sizes at which the CPU sorts scattered points, and writes results past the cache."""

import platform

import numpy as np
import tensorflow as tf

from tests.helpers.support import Case, gradients
from tf_resampler import resampler, resize
from tf_resampler._native import loader
from tf_resampler.image import dense_image_warp

# TfrRoute, in cc/core/api.h.
POINT_BY_POINT, ANY_SHAPE, UNROLLED, SORTED, PAST_CACHE = 1, 2, 4, 8, 16


def routes_taken():
    return loader.require().kernels.tfr_cpu_take_routes()


class CachePathsTest(Case):
    def setUp(self):
        super().setUp()
        self.stack.enter_context(tf.device("/CPU:0"))
        # x86's baseline unrolls nothing.
        is_minimal = loader.require().isa == "baseline" and platform.machine() == "x86_64"
        self.unrolled = ANY_SHAPE if is_minimal else UNROLLED
        routes_taken()

    def test_each_problem_takes_its_documented_path(self):
        for dtype, rank, options, route in (
            (np.float32, 2, {}, self.unrolled),
            (np.float16, 3, {"fill_mode": ["wrap", "nearest", "constant"]}, self.unrolled),
            (np.float32, 2, {"interpolation": "cubic", "indexing": "ij"}, self.unrolled),
            (np.int64, 2, {"interpolation": "nearest"}, self.unrolled),
            (np.float32, 1, {}, ANY_SHAPE),
            (np.float32, 2, {"interpolation": "lanczos3"}, ANY_SHAPE),
            (np.int64, 2, {}, POINT_BY_POINT),
        ):
            resampler(np.ones((1, *[5] * rank, 1), dtype), self.noise(1, 3, rank), **options)
            self.assertEqual(routes_taken(), route, (dtype, rank, options))

    def check_against_parts(self, data, warp, tolerance, route, **options):
        """An eighth of the points is too few for either."""
        upstream = self.noise(*warp.shape[:-1], data.shape[-1], dtype=data.dtype)

        def run(warp, upstream):
            results = gradients(
                lambda d, w: resampler(d, w, **options), data, warp, upstream=upstream
            )
            return [np.float32(result) for result in results]

        values, to_data, to_warp = run(warp, upstream)
        self.assertTrue(routes_taken() & route)
        parts = list(zip(*map(run, np.split(warp, 8, 1), np.split(upstream, 8, 1)), strict=True))
        self.assertEqual(routes_taken(), self.unrolled)
        self.close(values, np.concatenate(parts[0], 1), tolerance)
        self.close(to_data, sum(parts[1]), tolerance)
        self.close(to_warp, np.concatenate(parts[2], 1), tolerance)

    def test_scattered_points(self):
        warp = np.float32(self.random.uniform(-3, 323, (1, 60_000, 2)))
        warp[:, ::7] = warp[:, ::7].round()
        warp[:, ::1001] = np.nan
        data = self.noise(1, 320, 320, 64)
        self.check_against_parts(data, warp, 5e-6, SORTED, fill_value=2.0)
        self.check_against_parts(data, warp, 5e-6, SORTED, fill_mode="wrap")

    def test_a_scattered_flow(self):
        for spatial in ((330, 310), (41, 50, 52)):
            data = self.noise(1, *spatial, 64)
            pixels = np.moveaxis(np.indices(spatial, np.float32), 0, -1)
            points = np.float32(self.random.integers(-8, 8 * np.array(spatial), (1, *pixels.shape)))
            points /= 8
            warped = dense_image_warp(data, pixels - points)
            self.assertTrue(routes_taken() & SORTED)
            self.close(
                warped,
                resampler(data, points[..., ::-1], fill_mode="nearest"),
                5e-6,
            )
            routes_taken()

    def test_a_large_result_with_three_channels(self):
        rows = np.moveaxis(np.indices((1024, 768))[::-1], 0, -1)[None]
        warp = np.float32(rows + self.random.uniform(-2, 2, rows.shape))
        self.check_against_parts(self.noise(1, 1024, 768, 3), warp, 5e-6, PAST_CACHE)

    def test_a_large_resize(self):
        data = self.noise(4, 96, 96, 64)
        for method in ("bilinear", "bicubic"):
            parts = [resize(part, (192, 192), method) for part in np.split(data, 4)]
            self.close(resize(data, (192, 192), method), np.concatenate(parts), 0)

    def test_half_precision_is_the_rounded_sum(self):
        warp = np.float32(self.random.integers(-4, 260, (1, 40_000, 2)) / 4)
        for dtype in (tf.float16, tf.bfloat16):
            for channels in (1, 3, 64):
                # Quarters of small integers are summed exactly, and often tie.
                data = np.float32(self.random.integers(-255, 256, (1, 64, 64, channels)))
                data[0, 5, 5], data[0, 9, 9] = np.nan, np.inf
                expected = tf.cast(resampler(data, warp), dtype)
                actual = resampler(tf.cast(data, dtype), warp)
                np.testing.assert_array_equal(np.float32(actual), np.float32(expected))
