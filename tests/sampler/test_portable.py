"""The portable path's own risks: its custom derivatives, its several forms, and other runtimes."""

import itertools
import tempfile
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler
from tests.helpers import reference
from tests.helpers.sampling import sampled
from tests.helpers.support import (
    Case,
    gradients,
    needs_kernels,
    on_best_backend,
    op_types,
    run_python,
)
from tests.sampler.test_derivatives import derivative, forward_derivative
from tf_resampler import _dispatch, resampler
from tf_resampler._core import filters
from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling
from tf_resampler._native import ops as native
from tf_resampler._portable import sampler as portable
from tf_resampler._portable import sums

ROW = np.float32([0, 1, 4, 9]).reshape(1, 4, 1)
# A rule, a place in ROW, and the slope there, which is not that of the cell.
RULES = [("smooth", 1.25, 2.5), ("symmetric", 2.0, 4.0)]


class PortableCase(Case):
    backend = "portable"

    def all_close(self, actual, expected, tolerance, note=""):
        for a, e in zip(actual, expected, strict=True):
            self.close(a, e, tolerance, note)


class OptionsTest(PortableCase):
    def random_case(self, rank, interpolation):
        pick = lambda *items: items[self.random.integers(len(items))]  # noqa: E731
        options = Options(
            interpolation,
            gradient=pick(*reference.GRADIENTS),
            coordinates=pick("pixels", "pixels", "corners", "edges", "box"),
            order=pick((), tuple(self.random.integers(0, 3, rank).tolist())),
            fill_modes=tuple(pick(*reference.FILL_MODES) for _ in range(rank)),
            indexing=pick("usual", "ij"),
            shared_warp=pick(False, True),
            reflect_ties=pick(False, True),
        )
        data, warp, upstream = reference.scene(self.random, rank, pick(1, 3, 16), points=24)
        warp[:, :8] = np.round(warp[:, :8] * 2) / 2
        warp[0, 9, -1] = np.nan
        warp = warp if options.coordinates == "pixels" else warp / 8
        return options, data, warp[:1] if options.shared_warp else warp, upstream

    @needs_kernels
    def test_random_options_agree_with_the_kernels(self):
        names = ["nearest", "nearest_away", "linear", "linear", "cubic", "bspline", "quintic"]
        for rank, interpolation in itertools.product((1, 2, 3), names):
            options, data, warp, upstream = self.random_case(rank, interpolation)
            fill = tf.constant(self.noise(data.shape[-1], dtype=float))
            layout = tf.zeros((*data.shape[:-1], 0))

            def run(path, o=options, d=data, w=warp, u=upstream, k=fill, layout=layout):
                def splat(v, w):
                    return path.splat(Sampling(layout, w, o), v)

                def sample(d, w):
                    return path.sample(Sampling(d, w, o, k))

                return gradients(sample, d, w, upstream=u) + gradients(splat, u, w, upstream=d)

            self.all_close(run(portable), run(native), 1e-10, options)

    def test_derivative_samples_agree_with_the_reference(self):
        for rank, gradient in itertools.product((1, 2, 3), reference.GRADIENTS):
            data, warp, upstream = reference.scene(self.random, rank)
            order = [2, 1, 0][:rank]
            options = Options("cubic", gradient=gradient, order=tuple(order[::-1]), indexing="ij")
            values, _, to_warp = gradients(
                lambda d, w, o=options: _dispatch.sample(d, w[..., ::-1], o, 1.5),
                data,
                warp,
                upstream=upstream,
            )
            same = {"interpolation": "cubic", "gradient": gradient, "fill_value": 1.5}
            self.close(values, reference.sample(data, warp, order=order, **same), 1e-11)
            self.close(to_warp, reference.grad_warp(data, warp, upstream, order, **same), 1e-10)

    def test_nearest_picks_one_pixel_whatever_the_dtype_and_rule(self):
        pixels = np.arange(49 * 201).reshape(1, 49, 201, 1)
        grid = np.float32(self.random.integers(-600, 600, (1, 500, 2)) / [201, 49])
        for name, ties in itertools.product(("nearest", "nearest_away"), (False, True)):
            options = Options(name, "reflect", coordinates="edges", reflect_ties=ties)
            expected = _dispatch.sample(np.float32(pixels), grid, options)
            for dtype, rule in (
                (np.float64, "smooth"),
                (np.float64, "right"),
                (np.int64, "smooth"),
            ):
                actual = _dispatch.sample(
                    pixels.astype(dtype), grid, options._replace(gradient=rule)
                )
                self.assertAllEqual(actual, expected)

    @needs_kernels
    def test_ties_round_as_in_the_kernels(self):
        pixels, ties = (
            np.float32(np.arange(5)).reshape(1, 5, 1),
            np.arange(-12.5, 13)[None, :, None],
        )
        for name, reflects in itertools.product(("nearest", "nearest_away"), (False, True)):
            arguments = pixels, ties, Options(name, "reflect", reflect_ties=reflects)
            self.assertAllEqual(
                _dispatch.sample(*arguments), on_best_backend(_dispatch.sample, *arguments)
            )

    def test_bool_data_is_copied(self):
        mask, warp = tf.constant([[[True, False], [False, False]]]), tf.constant([[[0.2], [5.0]]])
        s = Sampling(mask, warp, Options("nearest"), tf.constant([False, True]))
        self.assertAllEqual(portable.sample(s), [[[True, False], [False, True]]])
        with self.assertRaisesRegex(TypeError, "only be sampled with interpolation='nearest'"):
            portable.sample(s._replace(options=Options()))

    def test_a_filter_with_an_odd_count_of_taps_is_one_row(self):
        row = filters.Filter(3, [[6, 0, -8], [9, -12, 4]], 8)  # the quadratic B-spline
        self.stack.enter_context(mock.patch.dict(filters.FILTERS, quadratic=row))
        for rule, order, expected in (
            ("right", 0, [1.25, 2.5, 3.3125]),  # x^2 + 1/4
            ("right", 1, [2, 3, 3.5]),
            ("symmetric", 2, [2, 2, 2]),
        ):
            options = Options("quadratic", gradient=rule, order=(order,))
            actual = _dispatch.sample(ROW, np.float32([[[1], [1.5], [1.75]]]), options)
            self.close(actual[0, :, 0], expected, 1e-6)
        options = Options("quadratic", order=(2,))
        self.close(_dispatch.sample(ROW, np.float32([[[2.5]]]), options), [[[-6]]], 1e-6)


class FormsTest(PortableCase):
    @sampled
    def test_loops_and_long_rows_in_a_graph_and_under_xla(self):
        self.stack.enter_context(mock.patch.object(sums, "_SMALL", 0))
        cases = (3, "cubic", 1), (2, "linear", 16), (2, "linear", 3)
        for rank, interpolation, channels in self.thinned(cases, 3, 1):
            data, warp, upstream = reference.scene(
                self.random, rank, channels, np.float32, spatial=[5, 4, 3][:rank]
            )

            def sample(d, w, interpolation=interpolation):
                return resampler(d, w, interpolation=interpolation)

            def run(d, w, u=upstream):
                return gradients(sample, d, w, upstream=u)

            holes = np.where(self.random.random(data.shape) < 0.05, np.inf, data).astype(data.dtype)
            for wrap in (tf.function, self.compiled):
                traced = wrap(run)
                self.all_close(traced(data, warp), on_best_backend(run, data, warp), 1e-5, rank)
                finite = np.isfinite(on_best_backend(sample, holes, warp))
                self.assertAllEqual(np.isfinite(traced(holes, warp)[0]), finite)

    @needs_kernels
    def test_second_derivatives_with_long_rows(self):
        data, warp, upstream = reference.scene(self.random, 2, 16, spatial=(4, 3))

        def run():
            energy = lambda d, w, u: gradients(resampler, d, w, upstream=u)[2] ** 2  # noqa: E731
            return gradients(energy, data, warp, upstream)

        self.all_close(run(), on_best_backend(run), 1e-11)

    def test_values_alone_take_two_taps_along_an_axis(self):
        for gradient in reference.GRADIENTS:
            function = tf.function(lambda d, w, g=gradient: resampler(d, w, gradient=g))
            types = op_types(function.get_concrete_function(*reference.scene(self.random, 3)[:2]))
            self.assertEqual(types.count("GatherNd"), 8)

    @pytest.mark.exhaustive
    def test_dynamic_shapes_under_xla(self):
        data, warp, _ = reference.scene(self.random, 2, 3, np.float32, 6, (4, 5), batch=3)
        points, images = [True, False, True, True, False, True], [True, False, True]

        def function(d, w, points, images):
            few = tf.boolean_mask(w[0], points)[None]
            d, w = tf.boolean_mask(d, images), tf.boolean_mask(w, images)
            values = resampler(d, w, fill_value=2.0, gradient="smooth")
            some = resampler(data[:1], few, interpolation="cubic", fill_mode="wrap")
            pushed = tf_resampler.splat(some, few, (3, 3))
            resized = tf_resampler.resize(d, (3, 7))
            return tf.add_n([tf.reduce_sum(x**2) for x in (values, some, pushed, resized)])

        def run(d, w, *masks):
            return gradients(lambda d, w: function(d, w, *masks), d, w)

        inputs = [tf.constant(x) for x in (data, warp, points, images)]
        self.all_close(self.compiled(run)(*inputs), on_best_backend(run, *inputs), 1e-5)


class RulesSurviveTest(PortableCase):
    @sampled
    def test_vectorized_map_with_the_tape_outside(self):
        cases = itertools.product(RULES, (lambda f: f, tf.function))
        for (rule, x, slope), wrap in self.thinned(cases, 3):
            body = wrap(lambda d, w, rule=rule: resampler(d, w, gradient=rule))

            def mapped(d, w, body=body):
                return tf.vectorized_map(lambda w: body(d, w), w, fallback_to_while_loop=False)

            inputs = tf.constant(ROW), tf.fill((2, 1, 1, 1), x)
            _, to_data, to_warp = wrap(lambda *x, f=mapped: gradients(f, *x))(*inputs)
            self.assertAllEqual(to_warp, np.full((2, 1, 1, 1), slope))
            self.assertAllEqual(to_data, 2 * gradients(resampler, ROW, [[[x]]])[1])

    @sampled
    def test_control_flow(self):
        for rule, x, slope in self.thinned(RULES, 2, 1):

            def sample(w, rule=rule):
                return resampler(ROW, w, gradient=rule)

            for function in (
                lambda w: tf.cond(w[0, 0, 0] > 0, lambda: sample(w), lambda: w),
                lambda w: tf.map_fn(sample, w[None])[0],
            ):
                point = tf.constant([[[x]]])
                self.assertAllEqual(gradients(tf.function(function), point)[1], [[[slope]]])
                around = forward_derivative(tf.function(function), np.ones((1, 1, 1), np.float32))
                self.assertAllEqual(around(point), [[[slope]]])

    def test_no_rule_changes_values_beside_nan_and_infinity(self):
        data = np.float32([1, np.nan, 2, np.inf, 3, 4]).reshape(1, 6, 1)
        warps = np.float32([0, 2, 2.5, 3, 4, 4.5, 0.5]).reshape(-1, 1, 1, 1)
        for rule in reference.GRADIENTS:

            def mapped(w, rule=rule):
                return tf.vectorized_map(lambda w: resampler(data, w, gradient=rule), w)

            values = gradients(mapped, warps)[0]
            self.assertAllEqual(values[:, 0, 0, 0], [1, 2, np.inf, np.inf, 3, 3.5, np.nan])

    @pytest.mark.exhaustive
    def test_a_loaded_model(self):
        data, warp, _ = reference.scene(self.random, 2, 1, spatial=(4, 5))
        model, spec = tf.Module(), [tf.TensorSpec([2, None, 2], tf.float64)]

        def sample(w):
            return resampler(data, w, fill_value=2.0)

        def branching(w):
            return tf.cond(tf.size(w) > 0, lambda: sample(w), lambda: w[..., :1])

        model.sample = tf.function(sample, input_signature=spec)
        model.branching = tf.function(branching, input_signature=spec)
        model.looping = tf.function(lambda w: tf.map_fn(sample, w[None])[0], input_signature=spec)
        tf.saved_model.save(model, self.get_temp_dir())
        loaded, warp = tf.saved_model.load(self.get_temp_dir()), tf.constant(warp)
        expected = reference.sample(data, warp.numpy(), 2.0, order=[1, 1])
        self.close(derivative(derivative(loaded.sample, 0), 1)(warp), expected, 1e-12)
        for function in (loaded.branching, loaded.looping):
            self.all_close(gradients(function, warp), gradients(sample, warp), 1e-12)

    def reloaded(self, function, *inputs, **options):
        model, folder = tf.Module(), tempfile.mkdtemp(dir=self.get_temp_dir())
        model.call = tf.function(function, autograph=False)
        specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype) for x in inputs]
        model.call.get_concrete_function(*specs)  # as training would
        tf.saved_model.save(model, folder, options=tf.saved_model.SaveOptions(**options))
        return tf.saved_model.load(folder).call

    @sampled
    def test_vectorized_map_over_a_loaded_model_with_the_tape_outside(self):
        # With these limits, the first case takes its taps at once, and the second one by one.
        self.stack.enter_context(
            mock.patch.multiple(sums, _SMALL=0, _UNROLLED=2, _UNROLLED_PLAIN=3)
        )
        cases = (2, {"fill_value": 2.0}, False), (1, {}, True), (1, {"gradient": "right"}, False)
        for rank, options, splats in self.thinned(cases, 3, 2):
            data, warp, upstream = reference.scene(self.random, rank, spatial=(4, 5)[:rank])
            warps, first = np.stack([warp, np.round(warp)]), upstream if splats else data

            def function(d, w, options=options, splats=splats):
                return (
                    tf_resampler.splat(d, w, (4,)) if splats else resampler(d, w, **options)
                ) ** 2

            loaded = self.reloaded(function, first, warp, experimental_custom_gradients=not splats)

            def mapped(d, w, f=loaded):
                return tf.vectorized_map(lambda w: f(d, w), w, fallback_to_while_loop=False)

            def one_by_one(d, w, f=function):
                return tf.stack([f(d, one) for one in tf.unstack(w)])

            expected = gradients(one_by_one, first, warps)
            self.all_close(gradients(mapped, first, warps), expected, 1e-11, options)

    def test_a_loaded_smooth_rule_raises_where_it_would_be_wrong(self):
        point = tf.constant([[[1.25]]])
        loaded = self.reloaded(lambda w: resampler(ROW, w, gradient="smooth"), point)
        self.assertAllEqual(gradients(loaded, point)[1], [[[2.5]]])
        with self.assertRaisesRegex(LookupError, "take the gradient inside"):
            gradients(lambda w: tf.vectorized_map(loaded, w), tf.stack([point] * 2))
        with self.assertRaisesRegex(LookupError, "no second derivatives"):
            derivative(derivative(loaded, 0), 0)(point)


class RuntimesTest(PortableCase):
    @pytest.mark.exhaustive
    def test_session_with_numerics_checked(self):
        program = """
            import numpy as np, tensorflow as tf
            tf.compat.v1.disable_v2_behavior()
            tf.debugging.enable_check_numerics()
            import tf_resampler as tfr
            from tests.helpers import reference

            data, warp, upstream = reference.scene(np.random.default_rng(0), 2, spatial=(4, 5))
            d = tf.compat.v1.placeholder(tf.float64, [None, 4, 5, 2])
            w = tf.compat.v1.placeholder(tf.float64, [None, None, 2])
            run = lambda x: tf.compat.v1.Session().run(x, {d: data, w: warp})
            for options in (
                {"fill_value": 2.0},
                {"interpolation": "quintic", "fill_mode": "mirror"},
                {"interpolation": "nearest", "fill_mode": "nearest", "gradient": "smooth"},
            ):
                values = tfr.resampler(d, w, **options)
                found = run([values, *tf.gradients(values, [d, w], upstream)])
                expected = [
                    reference.sample(data, warp, **options),
                    reference.grad_data(data.shape, warp, upstream, **options),
                    reference.grad_warp(data, warp, upstream, **options),
                ]
                for a, e in zip(found, expected):
                    np.testing.assert_allclose(a, e, atol=1e-10)
            scaled = tfr.scale_and_translate(d, (2, 10), 0 * w[0, 0] + [0.5, 2], [0, 0])
            np.testing.assert_allclose(*run([scaled, tfr.resize(d, (2, 10), antialias=True)]))
        """
        run_python(program, TF_RESAMPLER_BACKEND="portable")

    @pytest.mark.exhaustive
    def test_litert_with_loops_long_rows_and_labels(self):
        litert = pytest.importorskip("ai_edge_litert.interpreter")
        self.stack.enter_context(mock.patch.object(sums, "_SMALL", 0))

        def function(data, warp):
            labels = tf.cast(data * 9, tf.int32)
            parts = [
                resampler(data, warp, interpolation="lanczos3", fill_mode="nearest"),
                tf.cast(resampler(labels, warp, interpolation="nearest"), tf.float32),
                tf_resampler.resize(data, (1, 3), "lanczos5", antialias=True),
            ]
            return tf.concat([tf.reshape(part, [-1]) for part in parts], 0)

        inputs = reference.scene(self.random, 2, 16, np.float32, spatial=(14, 7))[:2]
        concrete = tf.function(function, autograph=False).get_concrete_function(*inputs)
        model = tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert()
        interpreter = litert.Interpreter(model_content=model)
        interpreter.allocate_tensors()
        for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        actual = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        self.close(actual, on_best_backend(function, *inputs), 1e-5)
