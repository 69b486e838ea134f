"""The splines through the data, against SciPy and the reference, and `slopes`."""

import functools
import itertools

import numpy as np
import scipy.ndimage
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.sampling import sampled_when_portable
from tests.helpers.support import Case, gradients
from tf_resampler import resampler, slopes, splat, spline_filter

_SCIPY = {"constant": "grid-constant", "wrap": "grid-wrap"}


class SplinesTest(Case):
    def test_equals_scipy(self):
        data = self.noise(1, 40, 44, 1, dtype=float)
        warp = self.random.uniform(-2, 45, (1, 60, 2))
        for degree, mode in itertools.product((2, 3, 4, 5), reference.FILL_MODES):
            expected = scipy.ndimage.map_coordinates(
                data[0, ..., 0], warp[0].T, order=degree, mode=_SCIPY.get(mode, mode), cval=2
            )
            options = {"fill_mode": mode, "fill_value": 2, "indexing": "ij"}
            actual = resampler(data, warp, interpolation=f"spline{degree}", **options)
            # SciPy cuts its own margin at 12 pixels.
            self.close(
                actual[0, :, 0], expected, 1e-10 if mode in reference.PERIODIC else 1e-6, mode
            )

    @sampled_when_portable
    def test_values_and_gradients_against_the_reference(self):
        cases = itertools.product((2, 3, 4, 5), reference.FILL_MODES)
        for index, (degree, mode) in self.thinned(enumerate(cases), 4):
            rank, (dtype, tolerance) = (
                1 + index % 3,
                [(np.float64, 1e-11), (np.float32, 1e-5)][index % 2],
            )
            data, warp, upstream = reference.scene(self.random, rank, 2, dtype, points=12)
            options = {
                "interpolation": f"spline{degree}",
                "fill_mode": [mode, *self.random.choice(reference.FILL_MODES, rank - 1).tolist()],
                "fill_value": [0.5, -1],
            }
            actual = gradients(
                functools.partial(resampler, **options), data, warp, upstream=upstream
            )
            expected = [
                reference.sample(data, warp, **options),
                reference.grad_data(data.shape, warp, upstream, **options),
                reference.grad_warp(data, warp, upstream, **options),
            ]
            for ours, wanted in zip(actual, expected, strict=True):
                self.close(ours, wanted, tolerance, options)
            del options["fill_value"]
            self.close(splat(upstream, warp, data.shape[1:-1], **options), expected[1], tolerance)

    @sampled_when_portable
    def test_bsplines_to_the_order_at_which_they_have_kinks(self):
        cases = itertools.product(reference.BSPLINES.items(), reference.GRADIENTS)
        for (name, degree), gradient in self.thinned(cases, 4):
            data, warp, _ = reference.scene(self.random, 1, 1, spatial=[6])
            warp[:, ::3] += 0.5
            options = {"interpolation": name, "gradient": gradient, "fill_value": 2.0}
            sample = functools.partial(resampler, data, **options)
            self.close(sample(warp), reference.sample(data, warp, **options), 1e-12, options)
            for _ in range(degree if degree < 5 else 1):
                sample = lambda w, f=sample: gradients(f, w)[1]  # noqa: E731
            order = [degree if degree < 5 else 1]
            self.close(
                sample(warp), reference.sample(data, warp, order=order, **options), 1e-10, options
            )

    def test_front_ends_place_the_margin(self):
        data, flow = self.noise(2, 2, 9, 20, 2, dtype=float)
        warp = reference.pixel_grid(9, 20) - flow[..., ::-1]
        expected = resampler(data, warp, interpolation="spline3", fill_mode="nearest")
        self.close(tfr.image.dense_image_warp(data, flow, interpolation="spline3"), expected, 1e-12)
        self.close(
            tfr.grid_sample(data, (2 * warp + 1) / [20, 9] - 1, "spline3", "border"),
            expected,
            1e-12,
        )
        labels = np.int16(data * 100)
        self.assertAllEqual(tfr.image.rotate(labels, np.pi, "spline5"), labels[:, ::-1, ::-1])
        self.close(
            tfr.crop_and_resize(labels, [[0, 0, 1, 1]], [1], (9, 20), "spline2"), labels[1:], 1e-5
        )

    def test_a_splat_under_recompute_grad(self):
        spread = functools.partial(splat, size=(4, 5), interpolation="spline3")
        inputs = self.noise(1, 6, 2), self.noise(1, 6, 2) + 2
        found = gradients(tf.recompute_grad(lambda v, w: spread(v, w)), *inputs)
        for actual, expected in zip(found, gradients(spread, *inputs), strict=True):
            self.close(actual, expected, 1e-6)

    def test_the_prefilter_alone(self):
        data, warp = self.noise(1, 300, 3, 70, dtype=float), self.noise(1, 9, 2, dtype=float) * 9
        for degree, mode in ((2, "wrap"), (3, "mirror"), (5, ("reflect", "mirror"))):
            prefilter = functools.partial(spline_filter, degree=degree, fill_mode=mode)
            upstream, step = self.noise(2, *data.shape, dtype=float)
            coefficients, to_data = gradients(prefilter, data, upstream=upstream)
            self.close(
                resampler(coefficients, warp, interpolation=f"bspline{degree}", fill_mode=mode),
                resampler(data, warp, interpolation=f"spline{degree}", fill_mode=mode),
                1e-12,
            )
            self.close(np.sum(to_data * step), np.sum(prefilter(step) * upstream), 1e-11)
        line = data[:, :, 0, :1] * (1 + 2j)
        self.close(
            spline_filter(line), scipy.ndimage.spline_filter1d(line, axis=1, output=complex), 1e-12
        )
        self.close(
            tf.vectorized_map(spline_filter, tf.constant(line[None]))[0], spline_filter(line), 1e-12
        )

    def test_bad_arguments(self):
        data = self.noise(1, 4, 5, 1)
        for call, cause in (
            (lambda: spline_filter(data, 6), "degree must be 2, 3, 4 or 5"),
            (lambda: spline_filter(data, fill_mode="nearest"), "fill_mode must be one of 'wrap'"),
            (lambda: spline_filter(data, fill_mode=["wrap"]), "lists 1 modes, but there are 2"),
            (lambda: spline_filter(data[0, 0]), "data must be"),
        ):
            with self.assertRaisesRegex(ValueError, cause):
                call()


class PortableSplinesTest(SplinesTest):
    backend = "portable"


class SlopesTest(Case):
    def test_against_the_reference(self):
        for rank, channels, interpolation, gradient in (
            (1, 2, "linear", "symmetric"),
            (2, 1, "linear", "right"),
            (3, 1, "nearest", "smooth"),
            (2, 3, "spline3", "symmetric"),
            (3, 1, "spline2", "symmetric"),
        ):
            data, warp, _ = reference.scene(self.random, rank, channels, points=9)
            options = {"interpolation": interpolation, "gradient": gradient, "fill_value": 2.0}
            orders = np.eye(rank, dtype=int).tolist()
            expected = np.stack(
                [reference.sample(data, warp, order=o, **options) for o in orders], -1
            )
            self.close(slopes(data, warp, **options), expected, 1e-11, options)
            self.close(
                slopes(data, warp[..., ::-1], indexing="ij", **options), expected[..., ::-1], 1e-11
            )

    def test_an_eikonal_loss_has_gradients(self):
        for channels in (1, 2):
            data, warp, _ = reference.scene(self.random, 2, channels, points=9, spatial=(5, 6))
            options, upstream = (
                {"interpolation": "cubic"},
                self.noise(2, 9, channels, 2, dtype=float),
            )
            _, to_data, to_warp = gradients(
                functools.partial(slopes, **options), data, warp, upstream=upstream
            )
            parts = list(zip(np.moveaxis(upstream, -1, 0), ([1, 0], [0, 1]), strict=True))
            self.close(
                to_data,
                sum(reference.grad_data(data.shape, warp, g, order=o, **options) for g, o in parts),
                1e-11,
            )
            self.close(
                to_warp,
                sum(reference.grad_warp(data, warp, g, order=o, **options) for g, o in parts),
                1e-10,
            )

    def test_integers_have_fractional_slopes(self):
        self.assertAllEqual(slopes(np.uint8([[[0], [1], [5]]]), [[[1.0]]]), [[[[2.5]]]])


class PortableSlopesTest(SlopesTest):
    backend = "portable"
