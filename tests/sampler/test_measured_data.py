"""Hard edges, missing pixels and label maps: `cutoff`, `skip_nan` and `majority`."""

import functools
import itertools

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.reference import at
from tests.helpers.sampling import exhaustive_when_portable, sampled_when_portable
from tests.helpers.support import Case, gradients

NAN = np.nan
LABEL_DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"


def row(*values, dtype=np.float32):
    return np.array(values, dtype).reshape(1, -1, 1)


def resizing(size, **options):
    return lambda data, _: tfr.resize(data, size, **options).numpy()


class CutoffTest(Case):
    def test_a_hard_edge(self):
        options = {"fill_mode": "nearest", "fill_value": -9999, "cutoff": 0.5}
        found = tfr.resampler(row(20, 20, 20, 20), row(-0.6, -0.5, -0.25, 3.5, 3.6), **options)
        self.assertAllEqual(found, row(-9999, 20, 20, 20, -9999))

    def test_against_the_reference(self):
        kernels = ["linear", "nearest", "cubic", "lanczos3", "spline3"]
        for k, (interpolation, rank) in enumerate(itertools.product(kernels, (1, 2, 3))):
            data, warp, _ = reference.scene(self.random, rank, 3, np.float32, 90, [7, 6, 8][:rank])
            options = {"interpolation": interpolation, "fill_mode": reference.FILL_MODES[k % 5]}
            options |= {"cutoff": [0, 0.5, 1, 2.25][k % 4], "fill_value": 7.0 * (k % 2)}
            expected = reference.cut_off(data, warp, **options)
            self.close(tfr.resampler(data, warp, **options), expected, 1e-5, options)

    def test_what_is_cut_off_has_a_gradient_only_to_the_fill_value(self):
        data, warp, upstream = reference.scene(self.random, 2, points=200, spatial=[7, 8])
        kept = ((warp >= -1) & (warp <= [8, 7])).all(-1, keepdims=True)
        options = {"fill_mode": "wrap", "cutoff": 1}
        _, to_data, to_warp, to_fill = gradients(
            lambda d, w, f: tfr.resampler(d, w, fill_value=f, **options),
            *(data, warp, np.ones(2)),
            upstream=upstream,
        )
        expected = reference.grad_data(data.shape, warp, upstream * kept, fill_mode="wrap")
        self.close(to_data, expected, 1e-12)
        self.close(tfr.splat(upstream, warp, (7, 8), **options), expected, 1e-12)
        expected = reference.grad_warp(data, warp, upstream * kept, fill_mode="wrap")
        self.close(to_warp, expected, 1e-12)
        self.close(to_fill, (upstream * ~kept).sum((0, 1)), 1e-12)

    def test_every_source_of_points_has_the_same_edge(self):
        data, shift = self.noise(1, 9, 17, 2), np.float32([2.5, -1.25])
        warp = reference.pixel_grid(9, 17) + shift
        options = {"cutoff": 0.5, "fill_value": 3.0}
        expected = reference.cut_off(data, warp, fill_mode="nearest", **options)
        box = np.r_[shift[::-1] / (8, 16), 1 + shift[::-1] / (8, 16)][None]
        clamped = options | {"fill_mode": "nearest"}
        for found in (
            tfr.image.dense_image_warp(data, 0 * warp - shift[::-1], **options),
            tfr.affine_transform(data, np.c_[np.eye(2), shift], **clamped),
            tfr.resampler(data, warp, antialias=True, **clamped),
            tfr.grid_sample(data, warp / (8, 4) - 1, "bilinear", "border", True, **options),
            tfr.crop_and_resize(data, box, [0], (9, 17), extrapolation_value=3, cutoff=0.5),
        ):
            self.close(found, expected, 1e-6)

    def test_bad_values(self):
        for cutoff in (-1, NAN, "0", True, [0]):
            with self.assertRaisesRegex(ValueError, "cutoff must be None, or a number"):
                tfr.resampler(row(1), row(0), cutoff=cutoff)


class SkipNanTest(Case):
    def with_holes(self, data, share=0.2):
        return np.where(self.random.random(data.shape) < share, NAN, data).astype(data.dtype)

    def test_holes_neither_grow_nor_shrink(self):
        self.assertAllEqual(tfr.resize(row(2, NAN, 4, 6), [2], "area", skip_nan=True), row(2, 5))
        found = tfr.resampler(row(2, NAN, 4), row(0.49, 0.5, 0.51, 1, 1.5), skip_nan=True)
        self.close(found, row(2, 2, NAN, NAN, 4), 1e-6)
        disparities = self.with_holes(self.noise(1, 120, 120, 1), 0.07)
        share = np.isnan(tfr.resize(disparities, (157, 157), skip_nan=True)).mean()
        self.assertBetween(share, 0.035, 0.08)

    def test_exactly_half_is_enough_whatever_the_rounding(self):
        data = np.float32([[1, NAN], [1, NAN]]).reshape(1, 2, 2, 1)
        warp = np.stack([np.full(500, 0.5), self.random.random(500)], -1)[None]
        self.close(
            tfr.resampler(data, np.float32(warp), skip_nan=True), 1 + 0 * warp[..., :1], 1e-6
        )

    def test_against_the_reference(self):
        cases = itertools.product((1, 2, 3), (1, 3, 4, 19))
        for k, (rank, channels) in enumerate(cases):
            dtype, tolerance = [("f4", 1e-5), ("f8", 1e-11), ("f4", 1e-5), ("f2", 2e-3)][k % 5 % 4]
            data, warp, _ = reference.scene(self.random, rank, channels, "f4", 70, [5, 6, 4][:rank])
            data, fill = self.with_holes(data.astype(dtype)), [0.0, NAN, 2.0][k % 3]
            for interpolation, fill_mode in (("linear", "constant"), ("cubic", "wrap")):
                options = {"interpolation": interpolation, "fill_mode": fill_mode}
                expected = reference.without_nan(at(warp, **options), data, fill)
                found = tfr.resampler(data, warp, skip_nan=True, fill_value=fill, **options)
                self.assertEqual(found.dtype, data.dtype)
                self.close(found, expected, tolerance, (rank, channels, dtype, options))

    def test_what_is_composed(self):
        data, warp = self.with_holes(self.noise(1, 12, 12, 2)), 2.7 * reference.pixel_grid(5, 5)
        expected = reference.without_nan(at(warp, reference.antialiased), data)
        self.close(tfr.resampler(data, warp, antialias=True, skip_nan=True), expected, 1e-5)
        mixed = data[..., :1] + 1j * data[..., 1:]
        expected = reference.without_nan(at(warp), mixed)
        self.close(tfr.resampler(mixed, warp, skip_nan=True), expected, 1e-5)
        whole = np.uint8(self.random.integers(99, size=data.shape))
        self.assertAllEqual(tfr.resampler(whole, warp, skip_nan=True), tfr.resampler(whole, warp))

    def test_resizes(self):
        methods = ["bilinear", "area", "lanczos3", "nearest"]
        for method, antialias in itertools.product(methods, (False, True)):
            for old, new in (((40,), (7,)), ((9, 14), (20, 5)), ((4, 6, 5), (7, 3, 5))):
                data = self.with_holes(self.noise(2, *old, 3, dtype=float))
                options = {"method": method, "antialias": antialias}
                expected = reference.without_nan(resizing(new, **options), data)
                self.close(tfr.resize(data, new, skip_nan=True, **options), expected, 1e-11)

    def test_an_infinity_is_a_value(self):
        data = np.tile(row(1, np.inf, NAN, 2, 3)[:, None], (1, 2, 1, 1))
        warp = np.float32([[[x, 0.5] for x in (0, 0.5, 1.25, 2.75, 3)]])
        found = tfr.resampler(data, warp, skip_nan=True)
        self.close(found, row(1, np.inf, np.inf, 2, 2), 1e-6)

    def test_masked_arrays(self):
        data = np.ma.masked_equal(row(10, 10, -9999, 10), -9999)
        self.close(tfr.resize(data, [2], skip_nan=True), row(10, 10), 1e-6)
        self.close(tfr.resampler(data, row(1.25, 2), skip_nan=True), row(10, NAN), 1e-6)
        with self.assertRaisesRegex(TypeError, "masked array of int32"):
            tfr.resize(data.astype(np.int32), [2], "majority")

    @exhaustive_when_portable
    def test_derivatives(self):
        data, warp = (
            self.with_holes(self.noise(1, 6, 6, 2, dtype=float)),
            self.noise(1, 30, 2) + 2.5,
        )
        inputs = [tf.constant(x, tf.float64) for x in (data, np.float64(warp), [0.5, -1])]
        moves = [tf.constant(self.noise(*x.shape, dtype=float)) for x in inputs]

        def sample(data, warp, fill, function=tfr.resampler):
            return function(data, warp, fill_value=fill, skip_nan=True, interpolation="cubic")

        def loss(*inputs):
            values = sample(*inputs)
            return tf.reduce_sum(tf.sin(tf.where(tf.math.is_nan(values), 0 * moves[2], values)))

        def along_moves(function):
            def derivative(*inputs):
                _, *found = gradients(function, *inputs)
                return sum(tf.reduce_sum(g * move) for g, move in zip(found, moves, strict=True))

            return derivative

        def difference(function):
            ends = [[x + h * m for x, m in zip(inputs, moves, strict=True)] for h in (1e-6, -1e-6)]
            return (function(*ends[0]) - function(*ends[1])) / 2e-6

        first = along_moves(loss)
        self.close(first(*inputs), difference(loss), 1e-7)
        self.close(tf.function(first)(*inputs), difference(loss), 1e-7)
        self.close(along_moves(first)(*inputs), difference(first), 1e-6)
        with tf.autodiff.ForwardAccumulator(inputs, moves) as accumulator:
            values = sample(*inputs)
        self.close(accumulator.jvp(values), np.nan_to_num(difference(sample)), 1e-7)
        _, to_data, to_warp, _ = gradients(sample, *inputs)
        self.assertAllEqual(to_data[np.isnan(data)], np.zeros(np.isnan(data).sum()))
        self.close(tf.reduce_sum(sample(*inputs, tfr.slopes), -2), to_warp, 1e-12)

    def test_what_cannot_go_with_it(self):
        for name, cause in (("spline3", "prefilter"), ("majority", "label")):
            with self.assertRaisesRegex(ValueError, cause):
                tfr.resampler(row(1), row(0), interpolation=name, skip_nan=True)
            with self.assertRaisesRegex(ValueError, cause):
                tfr.resize(row(1), [2], name, skip_nan=True)


class MajorityTest(Case):
    vote = staticmethod(functools.partial(tfr.resampler, interpolation="majority"))

    def labels(self, shape, dtype="int32"):
        """With the dtype's extremes, and neighbours that no float tells apart."""
        if dtype == "bool":
            return self.random.random(shape) < 0.5
        if "float" in dtype:
            return self.random.choice([-np.inf, -2.5, -0.0, 0, 1, np.inf, NAN], shape).astype(dtype)
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        labels = [low, low + 1, 3, min(2**31, high), high - 1, high]
        return self.random.choice(np.array(labels, dtype), shape)

    def test_a_vote_of_labels(self):
        data = np.int32([[5, 5, 5], [5, 9, 5], [5, 5, 5]])[..., None]
        self.assertAllEqual(tfr.resize(data, (1, 1), "majority", antialias=True), [[[5]]])
        # The nearest pixel is the 9, but the three 5s outweigh it.
        self.assertAllEqual(self.vote(data[None], [[[0.6, 0.6]]]), [[[5]]])

    def test_the_least_label_wins_a_tie_whatever_the_rounding(self):
        data = np.int32([[[7, 2], [7, 2]], [[2, 7], [7, 2]]]).reshape(1, 2, 2, 2, 1)
        warp = np.c_[np.full(500, 0.5), self.random.random((500, 2))][None]
        self.assertAllEqual(self.vote(data, np.float32(warp)), np.full((1, 500, 1), 2))

    def test_against_the_reference(self):
        for k, (dtype, rank) in enumerate(itertools.product(LABEL_DTYPES.split(), (1, 2, 3))):
            data, warp, _ = reference.scene(self.random, rank, 1 + k % 2, "f4", 60)
            data, warp = self.labels(data.shape, dtype), np.round(warp * 8) / 8
            fill, mode = data.ravel()[0], reference.FILL_MODES[k % 7 % 5]
            expected = reference.majority(at(warp, fill_mode=mode), data, fill)
            found = self.vote(data, warp, fill_mode=mode, fill_value=fill)
            self.assertEqual(found.dtype, data.dtype)
            self.assertAllEqual(found, expected, f"{dtype} {rank} {mode}")

    def test_antialiased(self):
        for rank, dtype, mode in ((1, "uint64", "wrap"), (2, "float32", "constant")):
            data = self.labels((1, *[16] * rank, 2), dtype)
            axes = np.float32(0.6 * np.arange(6) ** 2 + self.random.uniform(0, 0.2, (rank, 6)))
            warp = np.stack(np.meshgrid(*axes, indexing="ij")[::-1], -1)[None]
            steps = [reference.grid_steps(x[None, :, None]).ravel() for x in axes]
            widths = [np.where(step < 1.01, 1, step) for step in steps]
            expected = reference.majority(
                lambda x, fill, a=(axes, widths, mode): reference.by_overlap(x, *a, fill), data
            )
            self.assertAllEqual(self.vote(data, warp, fill_mode=mode, antialias=True), expected)

    def test_resizes(self):
        sizes = (((40,), (7,)), ((9, 14), (20, 4)), ((4, 6, 5), (7, 3, 5)), ((3, 1), (1, 2)))
        settings = itertools.product(sizes, (False, True), (False, True))
        for ((old, new), antialias, corners), dtype in zip(
            settings, itertools.cycle(LABEL_DTYPES.split())
        ):
            data = self.labels((2, *old, 2), dtype)
            options = {"antialias": antialias, "align_corners": corners}
            steps = [
                (n - 1) / (m - 1) if corners and m > 1 else n / m
                for n, m in zip(old, new, strict=True)
            ]
            axes = [
                np.arange(m) * step + (0 if corners else (step - 1) / 2)
                for m, step in zip(new, steps, strict=True)
            ]
            widths = [max(step, 1) if antialias else 1 for step in steps]
            expected = reference.majority(
                lambda x, _, a=(axes, widths): reference.by_overlap(x, *a), data
            )
            found = tfr.resize(data, new, "majority", **options)
            self.assertEqual(found.dtype, data.dtype)
            self.assertAllEqual(found, expected, f"{old} {dtype} {options}")

    def test_transforms_and_crops(self):
        data = np.uint8(self.random.integers(4, size=(1, 9, 9, 1)))
        warp = reference.pixel_grid(9, 9) + np.float32([0.375, 0.25])
        expected = reference.majority(at(warp), data)
        self.assertAllEqual(tfr.image.translate(data, [-0.375, -0.25], "majority"), expected)
        box = np.float32([[0.25, 0.375, 4.25, 4.375]]) / 8
        crop = tfr.crop_and_resize(data, box, [0], (5, 5), "majority")
        self.assertAllEqual(crop, expected[:, :5, :5])

    def test_derivatives_are_zero_and_not_none(self):
        data, warp = self.noise(1, 4, 4, 1), 1.3 * reference.pixel_grid(3, 3)
        for function, inputs in (
            (lambda d, w, f: self.vote(d, w, fill_value=f, gradient="smooth"), (data, warp, 1.0)),
            (lambda d, w: self.vote(d, w, antialias=True), (data, warp)),
            (lambda d: tfr.resize(d, (3, 5), "majority"), (data,)),
        ):
            for found, given in zip(gradients(function, *inputs)[1:], inputs, strict=True):
                self.assertAllEqual(found, 0 * given)
        second = gradients(lambda w: gradients(self.vote, data, w)[2], warp)[1]
        self.assertAllEqual(second, 0 * warp)
        self.assertAllEqual(
            tfr.slopes(data, warp, interpolation="majority"), 0 * warp[..., None, :]
        )

    def test_what_has_none(self):
        with self.assertRaisesRegex(TypeError, "complex"):
            self.vote(row(1j, dtype=complex), row(0))
        with self.assertRaisesRegex(TypeError, "complex"):
            tfr.resize(row(1j, dtype=complex), [2], "majority")
        with self.assertRaisesRegex(ValueError, "no transpose"):
            tfr.splat(row(1), row(0), [1], interpolation="majority")

    def test_nearest_away(self):
        data, points = row(0, 1, 2, 3, dtype=np.int64), row(-0.5, 0.5, 1.5, 2.5)
        found = tfr.resampler(data, points, interpolation="nearest_away", fill_mode="wrap")
        self.assertAllEqual(found, row(3, 1, 2, 3))


class GraphsTest(Case):
    def calls(self):
        for options in ({"cutoff": 0.5}, {"skip_nan": True}, {"interpolation": "majority"}):
            yield functools.partial(tfr.resampler, **options)
        yield functools.partial(tfr.resampler, interpolation="majority", antialias=True)
        yield lambda data, _: tfr.resize(data, (2, 9), "area", skip_nan=True)
        yield lambda data, _: tfr.resize(data, (2, 9), "majority", antialias=True)

    def scene(self):
        data = np.float32(self.random.choice([1, 2, 3, NAN], (2, 7, 6, 2)))
        return data, np.float32(1.9 * reference.pixel_grid(4, 5) + self.noise(2, 4, 5, 2) / 3 - 1)

    @sampled_when_portable
    def test_under_xla_and_with_unknown_shapes(self):
        inputs, anything = self.scene(), [tf.TensorSpec([None] * 4)] * 2
        for call in self.thinned(self.calls(), 4, 1):
            expected = call(*inputs)
            self.close(tf.function(call, anything)(*inputs), expected, 1e-5, call)
            self.close(self.compiled(call)(*inputs), expected, 1e-5, call)

    def test_empty_tensors(self):
        data, warp = self.scene()
        for call in self.calls():
            self.assertEqual(call(data[:0], warp[:0]).shape[0], 0)
            self.assertEqual(call(data[..., :0], warp).shape[-1], 0)

    def test_mapped_over_fill_values(self):
        (data, warp), fills = self.scene(), tf.constant([NAN, 2, 9])
        for options in ({"skip_nan": True}, {"interpolation": "majority"}):

            def sample(fill, options=options):
                return tfr.resampler(data, warp, fill_value=fill, **options)

            self.close(tf.vectorized_map(sample, fills), [sample(fill) for fill in fills], 1e-6)


class PortableCutoffTest(CutoffTest):
    backend = "portable"


class PortableSkipNanTest(SkipNanTest):
    backend = "portable"


class PortableMajorityTest(MajorityTest):
    backend = "portable"


class PortableGraphsTest(GraphsTest):
    backend = "portable"
