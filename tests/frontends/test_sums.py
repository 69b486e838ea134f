"""The sums of samples: values, gradients, peers' stored results, and bad input."""

import functools
import itertools

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import sums_cases, sums_reference
from tests.helpers.sampling import exhaustive_when_portable
from tests.helpers.support import BAD_ARGUMENT, BEST_BACKEND, DATA, Case, gradients

SIZES = {1: (7,), 2: (5, 6), 3: (3, 4, 5)}


class SumsTest(Case):
    def quarters(self, *shape, low=-2, high=7):
        """Many lie on pixel centres, and some outside."""
        return self.random.integers(4 * low, 4 * high, shape) / 4

    def doubles(self, *shape):
        return self.noise(*shape, dtype=float)

    def agree(self, name, arrays, fixed=(), expected=None, **options):
        """In values, and in slopes: the symmetric rule is what a central difference measures."""
        expected = expected or functools.partial(getattr(sums_reference, name), **options)
        wanted = expected(*arrays, *fixed)
        upstream, flat = self.doubles(*wanted.shape), tf.nest.flatten(arrays)

        def call(function, *items):
            return function(*tf.nest.pack_sequence_as(arrays, items), *fixed)

        ours = functools.partial(call, functools.partial(getattr(tfr, name), **options))
        values, *found = gradients(ours, *flat, upstream=upstream)
        self.close(values, wanted, 1e-11, (name, options))
        for k, gradient in enumerate(found):
            move = self.doubles(*flat[k].shape)
            below, above = (
                call(expected, *flat[:k], flat[k] + h * move, *flat[k + 1 :]) for h in (-1e-8, 1e-8)
            )
            slope = np.sum((above - below) * upstream) / 2e-8
            self.close(np.sum(gradient * move), slope, 2e-5, (name, options, k))

    def test_the_two_sums_and_the_lookup(self):
        settings = [
            {},
            {"fill_value": np.arange(6.0)},
            {"interpolation": "cubic", "fill_mode": "reflect"},
            {"interpolation": "spline2", "fill_value": 2.0},
        ]
        for rank, options in [
            *zip((1, 2, 3), [{}] * 3, strict=True),
            *zip((2, 2, 1), settings[1:], strict=True),
        ]:
            data, warp = self.doubles(2, *SIZES[rank], 6), self.quarters(2, 3, 2, 4, rank)
            weights, queries = self.doubles(2, 3, 2, 4), self.doubles(2, 3, 6)
            self.agree("weighted_sum", [data, warp, weights], **options)
            self.agree("correlate", [data[:1], warp, queries], **options)
            self.agree("correlation_lookup", [data, warp[:, :, 0, 0], queries], [1], **options)

    def test_options_mean_what_they_do_in_the_sampler(self):
        data, warp = self.noise(2, 5, 6, 3), np.float32(self.quarters(2, 9, 1, 4, 2))
        weights, queries = self.noise(2, 9, 1, 4), self.noise(2, 9, 3)
        window = np.float32(list(itertools.product((-1, 0, 1), repeat=2)))

        def check(options):
            points = warp[:1] if options.get("shared_warp") else warp
            sample = functools.partial(tfr.resampler, **options)
            steps = window if "indexing" in options else window[:, ::-1]
            for ours, plain, other in (
                (
                    tfr.weighted_sum,
                    lambda d, p, w: tf.einsum("bqgkc,bqgk->bqc", sample(d, p), w),
                    weights,
                ),
                (
                    tfr.correlate,
                    lambda d, p, q: tf.einsum("bqgkc,bqc->bqgk", sample(d, p), q),
                    queries,
                ),
                (
                    lambda d, p, q, **k: tfr.correlation_lookup(d, p[:, :, 0, 0], q, 1, **k),
                    lambda d, p, q: tf.einsum(
                        "bqkc,bqc->bqk", sample(d, p[:, :, 0, :1] + steps), q
                    ),
                    queries,
                ),
            ):
                found = gradients(functools.partial(ours, **options), data, points, other)
                for x, y in zip(found, gradients(plain, data, points, other), strict=True):
                    self.close(x, y, 1e-5, options)

        check({"gradient": "right", "indexing": "ij"})
        check({"gradient": "smooth", "smoothing": 1, "fill_mode": ("wrap", "constant")})
        check({"interpolation": "nearest", "fill_mode": "mirror"})
        check({"cutoff": 0.5, "fill_mode": "nearest", "fill_value": 3})
        check({"shared_warp": True})

    def test_attention(self):
        for rank in (1, 2, 3):
            levels = [self.doubles(2, *np.add(SIZES[rank], n), 6) for n in (0, 3)]
            points = self.random.uniform(-0.2, 1.2, (2, 4, 3, 2, 2, rank))
            points[:, :, :, 0, 0] = (self.quarters(2, 4, 3, rank) // 1 + 0.5) / SIZES[rank][::-1]
            self.agree("deformable_attention", [levels, points, self.doubles(2, 4, 3, 2, 2)])

    def test_attention_at_pixel_centres_has_the_symmetric_slope(self):
        data = self.noise(1, 1, 100, 1)
        points = np.float32([(np.arange(100) + 0.5) / 100, np.full(100, 0.5)]).T.reshape(
            1, 100, 1, 1, 1, 2
        )
        weights = np.ones(points.shape[:-1], np.float32)
        values, slopes = gradients(lambda p: tfr.deformable_attention([data], p, weights), points)
        self.close(values, data[0], 0)
        row = np.pad(data.ravel(), 1)
        self.close(slopes[0, :, 0, 0, 0, 0], 50 * (row[2:] - row[:-2]), 1e-6)

    def test_roi_align(self):
        for (rank, size), ratio in itertools.product(
            enumerate([(3,), (2, 3), (2, 1, 2)], 1), (0, 3)
        ):
            low = self.quarters(4, rank, low=-1, high=4) + 0.11 * (ratio == 0)
            boxes = np.concatenate([low, low + self.random.uniform(1.1, 7, (4, rank))], 1)
            if ratio:  # on pixel centres, and inverted
                boxes[0], boxes[1] = [0] * rank + [3 * n for n in size], np.roll(boxes[1], rank)
            options = {"sampling_ratio": ratio, "aligned": rank != 1 or ratio > 0}
            data = self.doubles(2, *np.add(SIZES[rank], 4), 3)
            self.agree("roi_align", [data, boxes], [[1, 0, 1, 1], size], **options)

    def test_a_pyramid_follows_its_levels(self):
        levels, scales = [self.doubles(2, 8 // n, 12 // n, 2) for n in (1, 2)], [1, 0.5]
        boxes, places = np.float64([[0.3, 1.2, 6.1, 9.9], [1.1, 0.2, 7.7, 4.4]]), [1, 0]

        def one_by_one(levels, boxes, indices, size):
            rows = zip(boxes, indices, places, strict=True)
            return np.concatenate(
                [sums_reference.roi_align(levels[k], [x], [n], size, scales[k]) for x, n, k in rows]
            )

        self.agree(
            "roi_align", [levels, boxes], [[1, 0], (2, 2)], one_by_one, scale=scales, levels=places
        )

    def test_deformable_conv(self):
        for rank, groups, inputs, keywords in (
            (1, 2, 4, {"strides": 2, "padding": 2}),
            (2, 1, 2, {"dilations": (2, 1), "padding": (1, 0)}),
            (3, 4, 4, {"padding": 0}),
        ):
            data, filters = self.doubles(2, *SIZES[rank], 4), self.doubles(*[2] * rank, inputs, 6)
            room = np.add(SIZES[rank], 2 * np.array(keywords["padding"])) - keywords.get(
                "dilations", 1
            )
            places = (2, *-(-room // keywords.get("strides", 1)))
            offsets = self.quarters(*places, groups * 2**rank * rank, high=2)
            mask = self.doubles(*places, groups * 2**rank)
            self.agree("deformable_conv", [data, offsets, filters, mask], **keywords)

    def test_no_offsets_make_a_convolution(self):
        data, filters = self.noise(2, 8, 7, 3), self.noise(3, 2, 3, 4)
        for padding, (strides, dilations) in itertools.product(("SAME", "VALID"), ((2, 1), (1, 2))):
            expected = tf.nn.convolution(data, filters, strides, padding, dilations=dilations)
            offsets = np.zeros((*expected.shape[:-1], 12), np.float32)
            keywords = {"strides": strides, "padding": padding, "dilations": dilations}
            self.close(tfr.deformable_conv(data, offsets, filters, **keywords), expected, 1e-6)

    def test_results_stored_from_torchvision(self):
        stored, cases = np.load(DATA / "torchvision_values.npz"), sums_cases

        def check(name, function, *arrays):
            upstream = cases.upstream_like(stored[f"{name} 0"].shape)
            for k, found in enumerate(gradients(function, *arrays, upstream=upstream)):
                self.close(found, stored[f"{name} {k}"], 1e-5, (name, k))

        for n, keywords in enumerate(cases.ALIGNMENTS):
            fixed = {
                "boxes": cases.BOXES,
                "box_indices": cases.INDICES,
                "size": (3, 4),
                "scale": 0.5,
            }
            check(
                f"roi_align {n}",
                functools.partial(tfr.roi_align, **fixed, **keywords),
                cases.FEATURES,
            )
        fixed = {"scale": [1 / 8, 1 / 16, 1 / 32], "sampling_ratio": 2, "aligned": False}
        check(
            "pyramid",
            lambda *x: tfr.roi_align(x, cases.PYRAMID_BOXES, [0] * 7, (2, 2), **fixed),
            *cases.PYRAMID,
        )
        for n, (*arrays, keywords) in enumerate(cases.CONVOLUTIONS):
            convolve = functools.partial(tfr.deformable_conv, gradient="right", **keywords)
            check(f"deformable_conv {n}", convolve, cases.FEATURES, *arrays)

    def test_costs_stored_from_addons(self):
        stored = np.load(DATA / "addons_costs.npz")
        found = sums_cases.cost_results(tfr.layers.optical_flow.CorrelationCost)
        self.assertEqual(found.keys(), set(stored))
        for name, values in found.items():
            self.close(values, stored[name], 1e-6, name)

    def test_a_box_in_a_corner(self):
        ones = np.ones((1, 4, 4, 1), np.float32)
        self.close(tfr.roi_align(ones, [[0, 0, 2, 2]], [0], (7, 7)), np.ones((1, 7, 7, 1)), 1e-6)

    def test_zeros_stop_a_nan(self):
        data = self.noise(1, 4, 4, 2)
        data[0, 1, 1, 0] = np.nan
        warp = np.float32([[1.5, 0.5], [2, 1], [np.nan, 1]]).reshape(1, 1, 1, 3, 2)
        self.close(tfr.weighted_sum(data, warp, [[[[0, 2, 5]]]]), 2 * data[:, 1:2, 2], 0)
        dots = tfr.correlate(data, warp, [[[0, 1]]])
        self.close(dots[0, 0, 0], [data[0, :2, 1:3, 1].mean(), data[0, 1, 2, 1], 0], 1e-6)
        found = gradients(
            tfr.weighted_sum, data, warp, np.ones((1, 1, 1, 3), "f"), upstream=[[[0, 1]]]
        )
        self.assertTrue(np.isnan(found[0][0, 0, 0]))
        self.assertTrue(all(np.isfinite(x).all() for x in found[1:]))

    def test_dtypes(self):
        data, warp = self.noise(1, 5, 6, 4), np.float32(self.quarters(1, 3, 2, 300, 2))
        weights = self.noise(1, 3, 2, 300)
        for dtype, tolerance in ((tf.float16, 2**-11), (tf.bfloat16, 2**-8)):
            stored = tf.cast(data, dtype)
            found = gradients(tfr.weighted_sum, stored, warp, weights)
            self.assertEqual([x.dtype for x in found], [dtype, dtype, tf.float32, tf.float32])
            wide = gradients(tfr.weighted_sum, tf.cast(stored, tf.float32), warp, weights)
            for x, y in zip(found, wide, strict=True):
                self.close(tf.cast(x, tf.float32), y, tolerance, dtype)
        for other in (np.uint8(abs(data) * 50), np.complex64(data + 1j * data[..., ::-1])):
            found = tfr.weighted_sum(other, warp, weights)
            self.assertEqual(found.dtype, np.result_type(other, np.float32))
            self.close(found, sums_reference.weighted_sum(other, warp, weights), 1e-5)

    def test_nothing_to_do(self):
        data = self.noise(2, 5, 6, 4)
        for function, arrays, shape in (
            (tfr.weighted_sum, [(2, 0, 2, 3, 2), (2, 0, 2, 3)], (2, 0, 4)),
            (tfr.weighted_sum, [(2, 3, 2, 0, 2), (2, 3, 2, 0)], (2, 3, 4)),
            (tfr.correlate, [(2, 0, 2, 3, 2), (2, 0, 4)], (2, 0, 2, 3)),
            (
                functools.partial(tfr.correlation_lookup, radius=1),
                [(2, 0, 2), (2, 0, 4)],
                (2, 0, 9),
            ),
            (
                lambda x, *y: tfr.deformable_attention([x], *y),
                [(2, 0, 2, 1, 3, 2), (2, 0, 2, 1, 3)],
                (2, 0, 4),
            ),
            (lambda x, boxes: tfr.roi_align(x, boxes, [], (2, 3)), [(0, 4)], (0, 2, 3, 4)),
            (
                lambda x, y: tfr.roi_align([x, x], y, [], (2, 3), scale=[1, 0.5], sampling_ratio=2),
                [(0, 4)],
                (0, 2, 3, 4),
            ),
        ):
            inputs = [data, *(self.noise(*x) for x in arrays)]
            for found, like in zip(
                gradients(function, *inputs), [shape, data.shape, *arrays], strict=True
            ):
                self.close(found, np.zeros(like), 0)

    @exhaustive_when_portable
    def test_hostile_boxes(self):
        data, good = self.noise(1, 5, 6, 2), [1, 1, 4, 5]
        align = functools.partial(tfr.roi_align, box_indices=[0] * 3, size=(2, 2))
        for ratio, hostile in (
            (0, [4, 4, 1, 1]),
            (2, [0, 0, np.inf, 3]),
            (2, [-1e30, -1e30, 1e30, 1e30]),
        ):
            boxes = np.float32([[1, np.nan, 3, 3], hostile, good])
            values, to_data, to_boxes = gradients(
                functools.partial(align, sampling_ratio=ratio), data, boxes
            )
            self.close(values[:2], np.zeros((2, 2, 2, 2)), 0)
            self.close(
                values[2:], sums_reference.roi_align(data, [good], [0], (2, 2), 1, ratio), 1e-6
            )
            self.close(to_boxes[:2], np.zeros((2, 4)), 0)
            self.assertTrue(np.isfinite(to_data).all())
        for far in (2050, 1e30, np.inf):
            boxes = tf.constant([good, [0, 0, far, far], good], tf.float32)
            with self.assertRaisesRegex(BAD_ARGUMENT, "limited to 2\\^20 samples"):
                align(data, boxes)
        found = self.compiled(align)(data, boxes)
        self.assertAllEqual(np.isnan(found).mean((1, 2, 3)), [0, 1, 0])

    def test_bad_input_names_its_cause(self):
        data, zeros = self.noise(2, 5, 6, 4), functools.partial(np.zeros, dtype=np.float32)
        warp, box, filters = zeros((2, 3, 2, 5, 2)), [[0, 0, 2, 2]], zeros((3, 3, 4, 2))
        points, offsets = zeros((2, 3, 2, 2, 5, 2)), zeros((2, 5, 6, 18))
        for cause, call in (
            (
                "3 groups must divide",
                lambda: tfr.weighted_sum(data, zeros((2, 3, 5, 2)), zeros((2, 3, 5))),
            ),
            ("weights must be", lambda: tfr.weighted_sum(data, warp, zeros((2, 3, 2, 4)))),
            ("queries must be", lambda: tfr.correlate(data, warp, zeros((2, 3, 2)))),
            ("G, K, R", lambda: tfr.correlate(data, zeros((2, 3, 2)), zeros((2, 4)))),
            ("batch must be", lambda: tfr.correlate(data, warp[:1], zeros((1, 3, 4)))),
            (
                "radius must be",
                lambda: tfr.correlation_lookup(data, zeros((2, 2)), zeros((2, 4)), -1),
            ),
            (
                "2\\^20 points",
                lambda: tfr.correlation_lookup(data, zeros((2, 2)), zeros((2, 4)), 512),
            ),
            (
                "each of the 1 levels",
                lambda: tfr.deformable_attention([data], points, points[..., 0]),
            ),
            (
                "must agree",
                lambda: tfr.deformable_attention([data, data[..., :2]], points, points[..., 0]),
            ),
            ("box_indices must be", lambda: tfr.roi_align(data, box, [2], (2, 2))),
            (
                "levels must be",
                lambda: tfr.roi_align([data] * 2, box, [0], (2, 2), scale=[1, 1], levels=[2]),
            ),
            (
                "finest level first",
                lambda: tfr.roi_align([data] * 2, box, [0], (2, 2), scale=[0.5, 1]),
            ),
            ("scale must list", lambda: tfr.roi_align([data] * 2, box, [0], (2, 2))),
            ("boxes must have shape", lambda: tfr.roi_align(data, [[0, 0, 0, 2, 2]], [0], (2, 2))),
            ("2\\^20 samples", lambda: tfr.roi_align(data, box, [0], (2, 2), sampling_ratio=1025)),
            ("multiple of 18", lambda: tfr.deformable_conv(data, offsets[..., :9], filters)),
            (
                "offsets must be",
                lambda: tfr.deformable_conv(data, offsets, filters, padding="valid"),
            ),
            ("mask must be", lambda: tfr.deformable_conv(data, offsets, filters, offsets)),
            ("equal groups", lambda: tfr.deformable_conv(data, offsets, filters[:, :, :3])),
            ("must be odd", lambda: tfr.layers.CorrelationCost(2, 1, 1, 1, 1, "channels_last")),
            (
                "do not fit",
                lambda: tfr.layers.CorrelationCost(1, 3, 1, 1, 0, "channels_last")([data, data]),
            ),
        ):
            with self.assertRaisesRegex(BAD_ARGUMENT, cause):
                call()
        with self.assertRaisesRegex(TypeError, "antialias"):
            tfr.weighted_sum(data, warp, warp[..., 0], antialias=True)


class PortableSumsTest(SumsTest):
    backend = "portable"


class LongSumsTest(Case):
    backend = BEST_BACKEND

    def test_a_million_terms_keep_their_digits(self):
        data, count = np.full((1, 2, 2, 1), 0.1, np.float32), 2**20
        warp = np.full((1, 1, count, 2), 0.3, np.float32)
        values, to_data, *_ = gradients(tfr.weighted_sum, data, warp, np.ones((1, 1, count), "f"))
        self.close(values, [[0.1 * count]], 1e-5)
        self.close(to_data[0, ..., 0], np.outer([0.7, 0.3], [0.7, 0.3]) * count, 1e-5)
        plane = np.full((1, 1024, 1024, 1), 0.1, np.float32)
        self.close(10 * tfr.roi_align(plane, [[0, 0, 1024, 1024]], [0], (1, 1)), [[[[1]]]], 1e-5)
