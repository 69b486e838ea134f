"""The CUDA kernels against the reference, through the ops' C interface, with no TensorFlow."""

import unittest

import numpy as np

from tests.helpers import reference
from tests.helpers.sampling import Sampling, sampled
from tests.kernels.running import ON_GPU, gradients, resize, run, sample


def grad_data(*arrays, **options):
    return gradients(*arrays, to_warp=False, **options)[0]


def points_of(matrices, size):
    """The warp that [B, R + 1, R + 1] matrices give, each point's place, and its depth."""
    grid = reference.pixel_grid(*size, dtype=np.float64)[0]
    place = np.concatenate([grid, np.ones((*size, 1))], -1)
    mapped = np.einsum("bij,...j->b...i", matrices.astype(np.float64), place)
    return mapped[..., :-1] / mapped[..., -1:], place, mapped[..., -1:]


class CudaTest(Sampling, unittest.TestCase):
    def setUp(self):
        self.random = np.random.default_rng(3)

    def check(self, data, warp, upstream, tolerance, deterministic=False, **options):
        actual = [sample(data, warp, **options)]
        actual += gradients(data, warp, upstream, deterministic=deterministic, **options)
        upstream = upstream.astype(np.float64)
        expected = [
            reference.sample(data, warp, **options),
            reference.grad_data(data.shape, warp, upstream, **options),
            reference.grad_warp(data, warp, upstream, **options),
        ]
        for found, wanted in zip(actual, expected, strict=True):
            bound = tolerance * np.abs(wanted).max(initial=1)
            np.testing.assert_allclose(
                found, wanted, 0, bound, err_msg=f"{data.shape} {data.dtype} {options}"
            )

    @sampled
    def test_every_option(self):
        for rank, *names in self.pairwise((1, 2, 3), *reference.OPTIONS.values()):
            options = dict(zip(reference.OPTIONS, names, strict=True))
            dtype, tolerance = [(np.float32, 5e-6), (np.float64, 1e-11)][self.random.integers(2)]
            options["smoothing"] = float(self.random.choice([0, 0.75])) * (
                options["gradient"] == "smooth"
            )
            scene = reference.scene(self.random, rank, self.random.integers(1, 5), dtype)
            self.check(*scene, tolerance, bool(self.random.integers(2)), fill_value=1.5, **options)

    @sampled
    def test_second_derivatives(self):
        for names in self.pairwise(*reference.OPTIONS.values()):
            options = dict(zip(reference.OPTIONS, names, strict=True))
            self.check(*reference.scene(self.random, 2), 1e-9, order=[0, 1], **options)

    def test_channel_counts(self):
        for rank, interpolation in ((2, "linear"), (3, "linear"), (2, "cubic")):
            for index, channels in enumerate([1, 2, 3, 4, 5, 8, 21, 132, 1, 3]):
                half = index >= 7
                data, warp, upstream = reference.scene(
                    self.random, rank, channels, np.float32, 30, [6, 8, 7][:rank]
                )
                data, upstream = (
                    x.astype(np.float16 if half else np.float32) for x in (data, upstream)
                )
                options = {
                    "interpolation": interpolation,
                    "fill_mode": reference.FILL_MODES[index % 5],
                    "fill_value": index % 2,
                }
                self.check(data, warp, upstream, 2**-10 if half else 5e-6, **options)

    def test_tiles(self):
        for spatial, interpolation in (
            ((37, 44), "linear"),
            ((35, 33), "cubic"),
            ((9, 10, 20), "linear"),
        ):
            for channels, fill_mode in zip((1, 2, 3, 4, 1), reference.FILL_MODES, strict=True):
                grid = reference.pixel_grid(*spatial)
                warp = (grid + self.random.uniform(-2, 2, grid.shape)).astype(np.float32)
                data, upstream = self.random.standard_normal((2, 1, *spatial, channels), np.float32)
                self.check(
                    data, warp, upstream, 5e-6, interpolation=interpolation, fill_mode=fill_mode
                )

    def test_many_points_on_one_pixel_carry_out_of_the_tile(self):
        warp = np.full((1, 40, 40, 2), 1.25, np.float32)
        for sign in (1, -1):
            upstream = (sign * self.random.uniform(0.5, 1, (1, 40, 40, 3))).astype(np.float32)
            self.check(np.ones((1, 4, 4, 3), np.float32), warp, upstream, 5e-6)

    def test_each_magnitude_keeps_its_accuracy(self):
        magnitudes = 10.0 ** np.arange(-20, 21, 5)
        band = self.random.integers(len(magnitudes), size=(1, 2000))
        warp = self.random.uniform(0, 3, (1, 2000, 2)) + np.stack([0 * band, 4 * band], -1)
        upstream = (magnitudes[band] * self.random.uniform(0.5, 1, band.shape))[..., None]
        for dtype, tolerance in ((np.float32, 2e-6), (np.float64, 1e-13)):
            arrays = [
                x.astype(dtype) for x in (np.zeros((1, 4 * len(magnitudes), 4, 1)), warp, upstream)
            ]
            expected = reference.grad_data(arrays[0].shape, *arrays[1:])
            for deterministic in (False, True):
                actual = grad_data(*arrays, deterministic=deterministic)
                np.testing.assert_allclose(actual, expected, tolerance)
            order = self.random.permutation(2000)
            shuffled = grad_data(
                arrays[0], arrays[1][:, order], arrays[2][:, order], deterministic=True
            )
            np.testing.assert_array_equal(shuffled, actual)

    def test_infinite_terms(self):
        warp = np.float32([[[0, 0], [1, 0], [1, 0], [2, 0], [0, 1], [9, 9]]])
        upstream = np.float32([np.inf, np.inf, -np.inf, np.nan, 3, np.nan]).reshape(1, 6, 1)
        for deterministic in (False, True):
            actual = grad_data(
                np.zeros((1, 2, 3, 1), np.float32),
                warp,
                upstream,
                deterministic=deterministic,
            )
            np.testing.assert_array_equal(actual[0, ..., 0], [[np.inf, np.nan, np.nan], [3, 0, 0]])

    def test_a_batch_beyond_the_grid_limit(self):
        data = self.random.random((65_540, 2, 2, 1), np.float32)
        actual = sample(data, np.full((65_540, 1, 2), 0.5, np.float32))
        np.testing.assert_allclose(actual[:, 0], data.mean((1, 2)), 1e-6)

    def test_a_tap_of_no_weight_hides_its_nan(self):
        data = self.random.random((1, 24, 24, 3), np.float32)
        data[0, 5::4, 6::5] = [np.nan, np.inf, -np.inf]
        for interpolation in ("linear", "cubic", "lanczos3"):
            actual = sample(data, reference.pixel_grid(24, 24), interpolation=interpolation)
            np.testing.assert_array_equal(actual, data)

    def test_a_cutoff_leaves_the_fill_value_and_no_gradient(self):
        data, warp, upstream = reference.scene(self.random, 2, 12)
        options = {"fill_mode": "mirror", "fill_value": 7.0}
        kept = (warp >= -0.5) & (warp <= np.array(data.shape[2:0:-1]) - 0.5)
        assert 0 < kept.all(-1).mean() < 1
        void = np.where(kept, warp, np.nan)
        cut = [sample(data, warp, cutoff=0.5, **options)]
        cut += gradients(data, warp, upstream, cutoff=0.5, **options)
        expected = [sample(data, void, **options), *gradients(data, void, upstream, **options)]
        np.testing.assert_equal(cut, expected)

    def test_nan_is_skipped(self):
        for rank, channels, fill in ((1, 20, 2.0), (2, 3, np.nan), (3, 1, 0.0)):
            data, warp, _ = reference.scene(self.random, rank, channels, spatial=[7] * rank)
            data[self.random.random(data.shape) < 0.2] = np.nan
            expected = reference.without_nan(reference.at(warp), data, fill)
            actual = sample(data, warp, skip_nan=True, fill_value=fill)
            np.testing.assert_allclose(actual, expected, 0, 1e-12)

    def test_labels_vote(self):
        for rank, channels in ((1, 40), (2, 3), (3, 1)):
            data, warp, _ = reference.scene(self.random, rank, channels)
            labels, warp = 2**62 + np.int64(2 * data), np.round(4 * warp) / 4
            expected = reference.majority(reference.at(warp), labels, 2**62)
            actual = sample(labels, warp, interpolation="majority", fill_value=2**62)
            np.testing.assert_array_equal(actual, expected)

    def test_labels_survive(self):
        data = self.random.integers(2**62, size=(1, 24, 24, 2))
        for interpolation in ("nearest", "linear"):
            actual = sample(data, reference.pixel_grid(24, 24), interpolation=interpolation)
            np.testing.assert_array_equal(actual, data)

    def test_a_bad_image_index_gives_nan(self):
        data = self.random.random((2, 32, 32, 3), np.float32)
        warp = np.repeat(reference.pixel_grid(32, 32) * np.float32(0.9) + 0.3, 4, 0)
        upstream = np.ones((4, 32, 32, 3), np.float32)
        options = {"fill_value": 5.0, "image_index": np.int32([-1, 1, 2, 2**31 - 1])}
        values = sample(data, warp, **options)
        to_data, to_warp = gradients(data, warp, upstream, **options)
        np.testing.assert_array_equal(values[[0, 2, 3]], np.nan)
        np.testing.assert_array_equal(to_warp[[0, 2, 3]], 0)
        np.testing.assert_allclose(values[1], reference.sample(data[1:], warp[:1])[0], 0, 1e-6)
        np.testing.assert_allclose(to_data.sum((1, 2, 3)), [0, upstream[1].sum()], 1e-5)

    def test_a_shared_warp_sums_its_gradient(self):
        for batch, channels in ((3, 2), (70, 1), (9, 20)):
            data, warp, upstream = reference.scene(self.random, 2, channels, batch=batch)
            _, actual = gradients(data, warp[:1], upstream, shared_warp=True, to_data=False)
            each = reference.grad_warp(data, np.repeat(warp[:1], batch, 0), upstream)
            np.testing.assert_allclose(actual, each.sum(0, keepdims=True), 0, 1e-10)

    def test_runs_of_the_batch_share_a_warp(self):
        for repeats, channels in ((2, 1), (11, 1), (3, 20)):
            data, warp, upstream = reference.scene(self.random, 2, channels, batch=3 * repeats)
            repeated = np.repeat(warp[:3], repeats, 0)
            to_warp = reference.grad_warp(data, repeated, upstream)
            expected = [
                reference.sample(data, repeated),
                reference.grad_data(data.shape, repeated, upstream),
                to_warp.reshape(3, repeats, *warp.shape[1:]).sum(1),
            ]
            actual = [sample(data, warp[:3], repeats=repeats)]
            actual += gradients(data, warp[:3], upstream, repeats=repeats)
            for found, wanted in zip(actual, expected, strict=True):
                np.testing.assert_allclose(found, wanted, 0, 1e-10)

    def test_splines_within_a_margin(self):
        for index, interpolation in enumerate(reference.BSPLINES):
            data, warp, upstream = reference.scene(self.random, 2, 3, spatial=[14, 15])
            options = {"interpolation": interpolation, "fill_mode": reference.FILL_MODES[index % 2]}
            self.check(data, warp, upstream, 1e-11, **options)
            for function, arrays in ((sample, ()), (gradients, (upstream,))):
                actual = function(data, warp - 3, *arrays, margin=3, **options)
                for found, wanted in zip(
                    actual, function(data, warp, *arrays, **options), strict=True
                ):
                    np.testing.assert_allclose(found, wanted, 0, 1e-11)

    def test_antialiasing(self):
        for index, fill_mode in enumerate(reference.FILL_MODES):
            size, channels = [(9,), (4, 5), (2, 2, 3)][index % 3], [1, 3, 2, 20, 5][index]
            options = {"interpolation": ["linear", "cubic"][index % 2], "fill_mode": fill_mode}
            grid = reference.pixel_grid(*size, dtype=np.float64)
            # It grows at the start of each axis, and shrinks further on.
            warp = 0.6 * grid**2 + self.random.uniform(0, 0.2, grid.shape)
            data = self.random.standard_normal((1, *[8] * len(size), channels))
            upstream = self.random.standard_normal((1, *size, channels))
            nudge = self.random.standard_normal(warp.shape)
            below, expected, above = (
                reference.antialiased(data, warp + step * nudge, **options)
                for step in (-1e-6, 0, 1e-6)
            )
            options["antialias"] = True
            np.testing.assert_allclose(sample(data, warp, **options), expected, 0, 1e-11)
            for deterministic in (False, True):
                to_data, to_warp = gradients(
                    data, warp, upstream, deterministic=deterministic, **options
                )
                np.testing.assert_allclose(
                    np.vdot(to_data, data), np.vdot(expected, upstream), 1e-10
                )
                slopes = ((above - below) * upstream).sum() / 2e-6
                np.testing.assert_allclose((to_warp * nudge).sum(), slopes, 0, 1e-6)

    def test_every_stretched_tap_on_one_pixel_fits_the_deterministic_sum(self):
        warp = 32 * reference.pixel_grid(2, 2) + np.float32(0.3)
        upstream = np.full((1, 2, 2, 1), 1023, np.float32)
        options = {"antialias": True, "fill_mode": "nearest", "deterministic": True}
        actual = grad_data(upstream[:, :1, :1], warp, upstream, **options)
        np.testing.assert_allclose(actual, upstream.sum(), 1e-5)

    def test_small_weights_keep_their_accuracy(self):
        warp = 2 * reference.pixel_grid(32, 32) + self.random.normal(0, 1e-3, (1, 32, 32, 2))
        values = np.broadcast_to(np.float32([0.3, 1]), warp.shape)
        sums = grad_data(np.zeros((1, 64, 64, 2), np.float32), np.float32(warp), values)
        landed = sums[sums[..., 1] > 0]
        assert len(landed) > 2000
        np.testing.assert_allclose(landed[:, 0] / landed[:, 1], 0.3, 1e-5)

    def test_an_upstream_of_zero_stops_a_nan(self):
        row, warp = np.float32([[[0], [1], [4], [np.nan], [16]]]), np.float32([[[0.5], [2.5]]])
        to_warp = gradients(row, warp, np.float32([[[1], [0]]]))[1]
        np.testing.assert_array_equal(to_warp.ravel(), [1, 0])

    def test_a_far_matrix_and_a_long_sum(self):
        row, layout = np.float32([[[10], [20], [30], [40]]]), np.zeros((1, 4, 0), np.float32)
        inputs = [row, np.float64([[[1, 2**24 + 1]]]), layout]
        (moved,) = run("ResamplerV2Matrix", inputs, Twarp="double", Tout="float", fill_mode="wrap")
        np.testing.assert_array_equal(moved.ravel(), [20, 30, 40, 10])
        mean = resize(np.full((1, 300_000, 1), 0.7, np.float32), [1], profile="area")
        np.testing.assert_allclose(mean, 0.7, 1e-6)

    def test_gradient_to_a_matrix(self):
        for size, batch, channels, shared in (
            ((50, 60), 2, 3, False),
            ((3, 2), 40, 1, True),
            ((1, 1), 5, 20, False),
            ((4, 5, 6), 2, 12, True),
        ):
            side = len(size) + 1
            matrices = np.eye(side) + self.random.uniform(0, 0.02, (batch, side, side))
            matrices[1:] = matrices[:1] if shared else matrices[1:]
            data = self.random.standard_normal((batch, *[7] * len(size), channels))
            upstream = self.random.standard_normal((batch, *size, channels))
            warp, place, depth = points_of(matrices, size)
            to_warp = reference.grad_warp(data, warp, upstream, fill_mode="wrap") / depth
            rows = np.concatenate([to_warp, -(to_warp * warp).sum(-1, keepdims=True)], -1)
            each = rows.reshape(batch, -1, side).swapaxes(1, 2) @ place.reshape(-1, side)
            _, actual = run(
                "ResamplerV2MatrixGrad",
                [data, matrices[:1] if shared else matrices, upstream],
                Twarp="double",
                fill_mode="wrap",
                shared_warp=shared,
                to_data=False,
            )
            np.testing.assert_allclose(actual, each.sum(0)[None] if shared else each, 1e-9, 1e-9)

    def test_a_matrix_gradient_of_many_points_is_accurate(self):
        # On a ramp every slope is 1, so the shift's gradient is the sum of the upstream one.
        side = 4096 if ON_GPU else 384
        ramp = np.float32([[[0], [1]], [[0], [1]]])[None]
        matrix = np.float32([[[0, 0, 0.25], [0, 0, 0.5]]])
        upstream = np.full((1, side, side, 1), 0.1, np.float32)
        _, actual = run(
            "ResamplerV2MatrixGrad", [ramp, matrix, upstream], Twarp="float", to_data=False
        )
        total = upstream.sum(dtype=np.float64)
        np.testing.assert_allclose(actual[0, 0], total * np.r_[[(side - 1) / 2] * 2, 1], 5e-7)

    def test_a_sparse_axis(self):
        for dtype, inner in ((np.float32, 1), (np.float64, 45)):
            dense = self.random.integers(-1, 3, (9, 11)).astype(dtype)
            rows, columns = np.nonzero(dense)
            matrix = np.searchsorted(rows, range(10)).astype(np.int32), columns.astype(np.int32)
            data = self.random.integers(-9, 9, (4, 11, inner)).astype(dtype)
            (product,) = run("ResamplerV2Axis", [data, *matrix, dense[rows, columns]])
            np.testing.assert_array_equal(product, dense @ data)
            (to_weights,) = run("ResamplerV2AxisProducts", [data, *matrix, product])
            expected = np.einsum("ori,oci->rc", product, data)
            np.testing.assert_array_equal(to_weights, expected[rows, columns])
