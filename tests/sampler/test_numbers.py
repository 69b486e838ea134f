"""Known values on small inputs, where other resamplers have gone wrong."""

import functools
import itertools

import numpy as np
import tensorflow as tf

from tests.helpers import reference
from tests.helpers.sampling import sampled_when_portable
from tests.helpers.support import Case, gradients
from tf_resampler import resampler, splat

NAN, INF = float("nan"), float("inf")
INTERPOLATING = [name for name in reference.INTERPOLATIONS if name != "bspline"]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


class NumbersTest(Case):
    def along_row(self, row, xs, **options):
        """Values and slopes, which must be the same in 1-D, 2-D and 3-D."""
        found = []
        for rank in (1, 2, 3):
            data = np.broadcast_to(np.float32(row)[:, None], (1, *[3] * (rank - 1), len(row), 1))
            warp = np.float32([[[x, 1, 1][:rank] for x in xs]])
            values, _, slopes = gradients(lambda d, w: resampler(d, w, **options), data, warp)
            found.append([values[0, :, 0].numpy().tolist(), slopes[0, :, 0].numpy().tolist()])
        self.assertAllEqual(found[0], found[1])
        self.assertAllEqual(found[0], found[2])
        return found[0]

    def test_slopes_at_centres_and_on_the_rim(self):
        xs = [-1, 0, 2, 3, 4]
        self.assertEqual(self.along_row([0, 1, 4, 9], xs)[1], [0, 0.5, 4, -2, -4.5])
        self.assertEqual(self.along_row([0, 1, 4, 9], xs, gradient="right")[1], [0, 1, 5, -9, 0])

    def test_slope_at_a_clamped_edge(self):
        self.assertEqual(self.along_row(range(5), [4, 4.5], fill_mode="nearest")[1], [0.5, 0])

    def test_wrap_has_the_whole_period(self):
        self.assertEqual(self.along_row(range(4), [4, 3.5], fill_mode="wrap")[0], [0, 1.5])

    def test_each_fill_mode_extends_as_documented(self):
        expected = {
            "constant": [9, 9, 9, 9],
            "nearest": [1, 1, 4, 4],
            "wrap": [3, 4, 1, 2],
            "mirror": [3, 2, 3, 2],
            "reflect": [2, 1, 4, 3],
        }
        for mode, values in expected.items():
            self.assertEqual(
                self.along_row([1, 2, 3, 4], [-2, -1, 4, 5], fill_mode=mode, fill_value=9)[0],
                values,
            )

    def test_nearest_ties_go_to_even_and_only_smooth_has_a_slope(self):
        self.assertEqual(
            self.along_row([0, 1, 4, 9], [0.5, 1.5, 2.5], interpolation="nearest"),
            [[0, 4, 4], [0, 0, 0]],
        )
        self.assertEqual(
            self.along_row([0, 1, 4, 9], [1.75], interpolation="nearest", gradient="smooth"),
            [[4], [4]],
        )

    def test_axis_of_size_one(self):
        row = self.noise(1, 1, 5, 1)
        warp = np.float32([[[x, 7.3] for x in range(5)]])
        for options in reference.every_option():
            if options["interpolation"] != "bspline" and options["gradient"] == "right":
                expected = (
                    np.full((1, 5, 1), 3) if options["fill_mode"] == "constant" else row[:, 0]
                )
                self.close(resampler(row, warp, fill_value=3, **options), expected, 1e-6, options)

    @sampled_when_portable
    def test_identity_is_exact_even_beside_nan(self):
        sizes = (19,), (9, 19), (5, 6, 7)
        for spatial, channels, interpolation in self.pairwise(sizes, (1, 3, 17), INTERPOLATING):
            data, grid = self.noise(1, *spatial, channels), reference.pixel_grid(*spatial)
            data.flat[::7], data.flat[3::11], data.flat[5::13] = NAN, INF, -INF
            same = resampler(data, grid, interpolation=interpolation, fill_value=NAN)
            self.assertAllEqual(same, data)

    def test_an_array_of_integer_fills_saturates(self):
        for given, dtype in itertools.product(INTEGERS, (np.int16, np.uint32)):
            ours, theirs = np.iinfo(dtype), np.iinfo(given)
            fills = [theirs.min, 3, min(2**31, theirs.max), theirs.max]
            data = np.zeros((1, 2, 4), dtype)
            found = resampler(data, [[[-9.0]]], fill_value=np.array(fills, given))
            self.assertAllEqual(found[0, 0], [min(max(x, ours.min), ours.max) for x in fills])

    def test_nan_fill_marks_just_what_touches_the_outside(self):
        values = self.along_row([1, 2, 3], [-1e-6, 0, 2, 2.001, 1.5, 9], fill_value=NAN)[0]
        self.assertAllEqual(np.isnan(values), [True, False, False, True, False, True])

    @sampled_when_portable
    def test_bad_coordinates_leave_other_points_alone(self):
        kernels = (1, "lanczos3"), (2, "linear"), (2, "cubic"), (3, "linear"), (2, "nearest")
        bad_values = NAN, INF, -INF, 1e30, -1e30
        for kernel, fill_mode, bad in self.pairwise(kernels, reference.FILL_MODES, bad_values):
            rank, interpolation = kernel
            data, good, upstream = reference.scene(
                self.random, rank, 3, np.float32, 24, [5] * rank, batch=1
            )
            options = {"interpolation": interpolation, "fill_mode": fill_mode, "fill_value": 7}
            sample = functools.partial(resampler, **options)
            void = np.isnan(bad) or (np.isinf(bad) and fill_mode not in ("constant", "nearest"))
            warp, twin, muted = good.copy(), good.copy(), upstream.copy()
            warp[0, 5, 0] = bad
            # 40 is a multiple of every period, and far outside.
            twin[0, 5, 0] = (
                0
                if void
                else np.sign(bad) * (40 + (np.isfinite(bad) and int(np.float32(abs(bad))) % 40))
            )
            muted[0, 5] *= not void
            expected = [x.numpy() for x in gradients(sample, data, twin, upstream=muted)]
            if void:
                expected[0][0, 5] = 7
            found = gradients(sample, data, warp, upstream=upstream)
            for actual, wanted in zip(found, expected, strict=True):
                self.close(actual, wanted, 2e-6, (rank, interpolation, fill_mode, bad))

    def test_half_data_keeps_float32_coordinates(self):
        data = (np.arange(4000) % 16).astype(np.float16).reshape(1, 1, 4000, 1).repeat(2, 1)
        values, to_data, to_warp = gradients(resampler, data, np.float32([[[3798.5, 0]]]))
        self.assertAllEqual(values, [[[6.5]]])
        self.assertEqual(
            (values.dtype, to_data.dtype, to_warp.dtype), (tf.float16, tf.float16, tf.float32)
        )

    def test_half_sums_do_not_stall(self):
        for dtype, count in ((tf.float16, 10_000), (tf.bfloat16, 8192)):
            warp = np.ones((1, count, 2), np.float32)
            self.assertEqual(
                float(gradients(resampler, tf.zeros((1, 3, 3, 1), dtype), warp)[1][0, 1, 1, 0]),
                count,
            )
            self.assertEqual(
                float(splat(tf.ones((1, count, 1), dtype), warp, (3, 3))[0, 1, 1, 0]), count
            )

    def test_float64_warp_is_split_before_it_is_narrowed(self):
        data = np.float32([[[0], [1]]])
        self.assertAllEqual(
            resampler(data, np.float64([[[2**26 + 0.25]]]), fill_mode="wrap"), [[[0.25]]]
        )
        slope = gradients(resampler, np.float32([[[4], [0]]]), np.float64([[[1e-60]]]))[2]
        self.assertAllEqual(slope, [[[-4]]])

    def test_integers_round_and_saturate(self):
        for dtype in INTEGERS:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            steps = np.array([low, low, high, high, high], dtype).reshape(1, 5, 1)
            overshoot = resampler(
                steps, np.float32([[[0.5], [2.5]]]), interpolation="cubic", fill_mode="nearest"
            )
            self.assertAllEqual(overshoot.numpy().ravel(), np.array([low, high], dtype))
            small = resampler(
                np.array([[[10], [13]]], dtype),
                np.float32([[[0.2], [0.5], [0.9], [9]] * 8]),
                fill_value=4.6,
            )
            self.assertEqual(small.dtype, tf.as_dtype(dtype))
            self.assertAllEqual(small.numpy().ravel(), [11, 12, 13, 5] * 8)

    def test_labels_survive_exactly(self):
        for dtype in INTEGERS:
            limits = np.iinfo(dtype)
            labels = self.random.integers(limits.min, limits.max, (1, 4, 5, 3), dtype)
            grid = reference.pixel_grid(4, 5)
            self.assertAllEqual(resampler(labels, grid + 0.3, interpolation="nearest"), labels)
            self.assertAllEqual(resampler(labels, grid), labels)
            outside = resampler(
                labels, grid - 9, interpolation="nearest", fill_value=int(limits.max) - 1
            )
            self.assertAllEqual(outside, np.full_like(labels, limits.max - 1))

    def test_integer_and_python_inputs_are_converted(self):
        self.assertAllEqual(resampler([[[1.0], [2.0]]], [[[1], [0]]]), [[[2], [1]]])
        self.assertEqual(float(resampler(np.float64([[[0], [1]]]), [[[0.1]]])[0, 0, 0]), 0.1)

    def test_nothing_to_do(self):
        for data_shape, warp_shape in (
            ((0, 3, 3, 2), (0, 4, 2)),
            ((1, 3, 3, 2), (0, 4, 2)),
            ((2, 3, 3, 2), (2, 0, 2)),
            ((2, 3, 3, 0), (2, 4, 2)),
            ((2, 0, 3, 2), (2, 4, 2)),
        ):
            for gradient in reference.GRADIENTS:
                inputs = np.ones(data_shape, np.float32), np.zeros(warp_shape, np.float32)
                values, to_data, to_warp = gradients(
                    lambda d, w, g=gradient: resampler(d, w, fill_value=5, gradient=g), *inputs
                )
                self.assertAllEqual(values, np.full((*warp_shape[:-1], data_shape[-1]), 5))
                self.assertAllEqual(to_data, np.zeros(data_shape))
                self.assertAllEqual(to_warp, np.zeros(warp_shape))
        self.assertAllEqual(
            splat(tf.zeros((2, 0, 3)), tf.zeros((2, 0, 2)), (4, 5)), np.zeros((2, 4, 5, 3))
        )

    def test_batch_of_65536(self):
        data = self.noise(65536, 2, 2, 1)
        values, to_data, _ = gradients(resampler, data, np.full((65536, 1, 2), 0.5, np.float32))
        self.close(values, data.mean((1, 2))[:, None], 1e-6)
        self.assertAllEqual(to_data, np.full_like(data, 0.25))

    def test_thousands_of_channels(self):
        for channels in (4096, 4100):
            data, warp, upstream = reference.scene(
                self.random, 2, channels, points=5, spatial=(3, 2)
            )
            values, to_data, to_warp = gradients(resampler, data, warp, upstream=upstream)
            self.close(values, reference.sample(data, warp), 1e-12)
            self.close(to_data, reference.grad_data(data.shape, warp, upstream), 1e-12)
            self.close(to_warp, reference.grad_warp(data, warp, upstream), 1e-12)


class PortableNumbersTest(NumbersTest):
    backend = "portable"


class KernelNumbersTest(Case):
    def test_infinite_upstream_reaches_only_its_own_taps(self):
        warp, upstream = (
            np.float32([[[1, 1], [-5, 0], [2.5, 0]]]),
            np.float32([[[INF], [NAN], [2]]]),
        )
        _, to_data, to_warp = gradients(
            resampler, np.ones((1, 3, 4, 1), np.float32), warp, upstream=upstream
        )
        self.assertAllEqual(to_data[0, ..., 0], [[0, 0, 1, 1], [0, INF, 0, 0], [0, 0, 0, 0]])
        self.assertAllEqual(to_warp[0, 1], [0, 0])

    def test_every_dtype_runs_on_the_gpu(self):
        if not tf.config.list_logical_devices("GPU"):
            self.skipTest("needs a GPU")
        self.addCleanup(tf.config.set_soft_device_placement, tf.config.get_soft_device_placement())
        tf.config.set_soft_device_placement(False)
        for dtype in (
            *INTEGERS,
            np.float16,
            tf.bfloat16.as_numpy_dtype,
            np.float32,
            np.float64,
            np.complex64,
            np.complex128,
        ):
            data, warp = tf.constant(np.ones((1, 2, 2, 1), dtype)), tf.zeros((1, 1, 2))
            with tf.device("/GPU:0"):
                self.assertIn("GPU", resampler(data, warp).device)
