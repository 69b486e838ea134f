"""Higher orders, forward mode, Jacobians, and leaving out what nobody asked for."""

import functools
from unittest import mock

import numdifftools
import numpy as np
import pytest
import skimage.data
import tensorflow as tf
from tensorflow.python.framework import graph_util
from tensorflow.python.ops.parallel_for import pfor

import tf_resampler
from tests.helpers import reference
from tests.helpers.sampling import exhaustive_when_portable, sampled_when_portable
from tests.helpers.support import Case, central_differences, gradients, op_types
from tf_resampler import resampler, splat


def derivative(function, component):
    """Along one component of a warp, of a function with one channel."""
    return lambda warp: gradients(function, warp)[1][..., component : component + 1]


def forward_derivative(function, *tangents):
    def differentiated(*inputs):
        with tf.autodiff.ForwardAccumulator(
            list(inputs), [tf.constant(t) for t in tangents]
        ) as accumulator:
            result = function(*inputs)
        return accumulator.jvp(result)

    return differentiated


class DerivativesTest(Case):
    def test_shift_jacobian_of_a_photograph(self):
        photo = skimage.data.camera()[::4, ::4].astype(np.float32)[None, ..., None]
        grid = reference.pixel_grid(128, 128)
        measured = numdifftools.Jacobian(
            lambda s: resampler(photo, grid + np.float32(s)).numpy().ravel(), order=4, step=0.04
        )([0, 0])
        for gradient, check, bound in (
            ("symmetric", self.assertLess, 0.03),
            ("right", self.assertGreater, 100),
        ):
            slopes = gradients(functools.partial(resampler, photo, gradient=gradient), grid)[1]
            check(np.abs(slopes.numpy().reshape(-1, 2) - measured).max(), bound)

    def test_mixed_derivative_in_both_modes(self):
        sample = functools.partial(resampler, np.float32([[0, 0], [0, 1]]).reshape(1, 2, 2, 1))
        point, x, y = tf.constant([[[0.3, 0.6]]]), np.float32([[[1, 0]]]), np.float32([[[0, 1]]])
        self.close(derivative(derivative(sample, 0), 1)(point), [[[1]]], 1e-6)
        self.close(forward_derivative(derivative(sample, 0), y)(point), [[[1]]], 1e-6)
        self.close(forward_derivative(forward_derivative(sample, x), y)(point), [[[1]]], 1e-6)

    @sampled_when_portable
    def test_high_orders_are_never_none(self):
        cases = (
            ("nearest", "symmetric", (2, 1)),
            ("linear", "symmetric", (3, 0)),
            ("cubic", "symmetric", (3, 1)),
            ("bspline", "right", (3, 0)),
            ("quintic", "symmetric", (4, 0)),
            ("lanczos3", "symmetric", (2, 1)),
            ("linear", "smooth", (3, 1)),
        )
        for interpolation, gradient, order in self.thinned(cases, 3):
            data, warp, _ = reference.scene(self.random, 2, 1, spatial=(6, 7))
            options = {"interpolation": interpolation, "gradient": gradient, "fill_value": 2.0}
            function = functools.partial(resampler, data, **options)
            for component in [0] * order[0] + [1] * order[1]:
                function = derivative(function, component)
            self.close(
                function(warp), reference.sample(data, warp, order=order, **options), 1e-9, options
            )

    def test_forward_mode(self):
        for options in (
            {},
            {"interpolation": "lanczos3"},
            {"gradient": "smooth", "fill_mode": "wrap"},
        ):
            data, warp, values = reference.scene(self.random, 2, spatial=(5, 6))
            d_data, d_warp, d_values = (
                self.noise(*x.shape, dtype=float) for x in (data, warp, values)
            )
            orders = list(enumerate([[1, 0], [0, 1]]))
            actual = forward_derivative(functools.partial(resampler, **options), d_data, d_warp)(
                tf.constant(data), tf.constant(warp)
            )
            slopes = sum(
                d_warp[..., i, None] * reference.sample(data, warp, order=o, **options)
                for i, o in orders
            )
            self.close(actual, reference.sample(d_data, warp, **options) + slopes, 1e-11, options)
            actual = forward_derivative(
                functools.partial(splat, size=(5, 6), **options), d_values, d_warp
            )(tf.constant(values), tf.constant(warp))
            slopes = sum(
                reference.grad_data(
                    data.shape, warp, d_warp[..., i, None] * values, order=o, **options
                )
                for i, o in orders
            )
            self.close(
                actual,
                reference.grad_data(data.shape, warp, d_values, **options) + slopes,
                1e-11,
                options,
            )

    def test_forward_mode_within_and_around_a_graph(self):
        data, warp, _ = reference.scene(self.random, 1)
        for gradient in ("symmetric", "smooth"):
            sample = lambda w, g=gradient: resampler(data, w, gradient=g)  # noqa: E731
            expected = reference.sample(data, warp, gradient=gradient, order=[1])
            within = tf.function(forward_derivative(sample, np.ones_like(warp)), autograph=False)
            around = forward_derivative(tf.function(sample, autograph=False), np.ones_like(warp))
            for function in (within, around):
                self.close(function(tf.constant(warp)), expected, 1e-12, gradient)

    def test_second_derivative_of_splat(self):
        image, warp, values = reference.scene(self.random, 2, 1, spatial=(5, 6))
        energy = lambda w: splat(values, w, (5, 6), interpolation="cubic") * image  # noqa: E731
        expected = reference.sample(image, warp, interpolation="cubic", order=[1, 1]) * values
        self.close(derivative(derivative(energy, 0), 1)(warp), expected, 1e-11)

    def test_fill_value_has_gradients(self):
        data, warp, upstream = reference.scene(self.random, 2)
        for gradient in ("symmetric", "smooth"):

            def value(fill, warp=warp, gradient=gradient):
                return tf.reduce_sum(
                    resampler(data, warp, fill_value=fill, gradient=gradient) * upstream
                )

            def slopes(fill):
                return tf.reduce_sum(gradients(functools.partial(value, fill), warp)[1] ** 2)

            for function in (value, slopes):
                self.close(
                    gradients(function, np.float64(0.5))[1],
                    central_differences(function, 0.5),
                    1e-7,
                )

    @exhaustive_when_portable
    def test_second_derivative_with_unknown_rank(self):
        data, warp, _ = reference.scene(self.random, 3, 1, spatial=(3, 4, 5))

        @tf.function(input_signature=[tf.TensorSpec(None, tf.float64)] * 2)
        def mixed(data, warp):
            return derivative(derivative(functools.partial(resampler, data), 0), 2)(warp)

        self.close(mixed(data, warp), reference.sample(data, warp, order=[1, 0, 1]), 1e-12)


class PortableDerivativesTest(DerivativesTest):
    backend = "portable"


class OnlyWhatIsAskedTest(Case):
    def test_gradient_op_skips_unwatched_inputs(self):
        data, warp, _ = reference.scene(self.random, 2)
        for watched, expected in (
            ([0], (True, False)),
            ([1], (False, True)),
            ([0, 1], (True, True)),
        ):

            @tf.function
            def step(*inputs, watched=watched):
                with tf.GradientTape() as tape:
                    tape.watch([inputs[i] for i in watched])
                    result = resampler(*inputs, fill_value=1.0)
                return tape.gradient(result, [inputs[i] for i in watched])

            concrete = step.get_concrete_function(tf.constant(data), tf.constant(warp))
            (op,) = [op for op in concrete.graph.get_operations() if op.type == "ResamplerV2Grad"]
            self.assertEqual((op.get_attr("to_data"), op.get_attr("to_warp")), expected)
            self.assertEqual(op_types(concrete).count("ResamplerV2"), 1)

    def test_graph_gradients_can_be_pruned_apart(self):
        with tf.Graph().as_default():
            warp = tf.zeros((1, 3, 2))
            (to_warp,) = tf.gradients(resampler(tf.ones((1, 2, 2, 1)), warp), warp)
        self.assertFalse(to_warp.op.get_attr("to_data"))


class VectorizeTest(Case):
    def setUp(self):
        super().setUp()
        self.stack.enter_context(
            mock.patch.object(
                pfor, "_fallback_converter", side_effect=AssertionError("a fallback loop")
            )
        )

    def check_map(self, function, arguments):
        """Every choice of which arguments vary."""
        for choice in range(1, 2 ** len(arguments)):
            varying = [k for k in range(len(arguments)) if choice >> k & 1]

            def body(items, varying=varying):
                chosen = dict(zip(varying, items, strict=True))
                return function(
                    *(chosen.get(k, tf.constant(x[0])) for k, x in enumerate(arguments))
                )

            mapped = tf.vectorized_map(
                body,
                tuple(tf.constant(arguments[k]) for k in varying),
                fallback_to_while_loop=False,
            )
            for n in range(3):
                for actual, expected in zip(
                    mapped, body([tf.constant(arguments[k][n]) for k in varying]), strict=True
                ):
                    self.close(actual[n], expected, 1e-12, varying)

    def test_resampler_and_its_gradients(self):
        for images in (1, 2):
            scenes = [reference.scene(self.random, 2, spatial=(4, 5), points=6) for _ in range(3)]
            data, warp, upstream = map(np.stack, zip(*scenes, strict=True))
            self.check_map(
                lambda d, w, k, g: gradients(
                    lambda d, w: resampler(d, w, fill_value=k), d, w, upstream=g
                ),
                [data[:, :images], warp, np.float64([1, 2, 3]), upstream],
            )

    def test_splat(self):
        _, warp, values = map(
            np.stack,
            zip(
                *[reference.scene(self.random, 1, points=6, spatial=[5]) for _ in range(3)],
                strict=True,
            ),
        )
        self.check_map(
            lambda v, w: gradients(lambda v, w: splat(v, w, [5]) ** 2, v, w), [values, warp]
        )

    def test_a_tensor_that_is_both_mapped_over_and_captured(self):
        def sample(both):
            def body(warp):
                return resampler(both, warp)

            return tf.vectorized_map(body, both), tf.map_fn(body, both)

        self.close(*tf.function(sample)(self.random.uniform(0, 3, (3, 3, 4, 2))), 1e-12)

    def test_crops(self):
        def crop(image, boxes):
            return tf_resampler.crop_and_resize(image, boxes, [1, 0, 1], (2, 3)) ** 2

        self.check_map(
            lambda image, boxes: gradients(crop, image, boxes),
            [self.random.random((3, 2, 4, 5, 2)), self.random.uniform(-0.1, 1.1, (3, 3, 4))],
        )

    def test_jacobians(self):
        data, warp, _ = reference.scene(self.random, 2, spatial=(4, 5), points=3)
        for dtype in (np.float64, np.complex128):
            inputs = [
                tf.constant(data.astype(dtype) * (1 + 2j if dtype == np.complex128 else 1)),
                tf.constant(warp),
            ]
            with tf.GradientTape(persistent=True) as tape:
                tape.watch(inputs)
                result = tf.math.real(resampler(*inputs, interpolation="cubic") ** 2)
                first = tape.gradient(result, inputs[1])
            for target in (result, first):
                for source in inputs:
                    rows = np.eye(np.size(target)).reshape(-1, *target.shape)
                    expected = [tape.gradient(target, source, tf.constant(row)) for row in rows]
                    self.close(
                        tape.jacobian(target, source),
                        np.reshape(expected, target.shape + source.shape),
                        1e-12,
                    )
            whole = tape.jacobian(result, inputs[1]).numpy()
            self.close(
                tape.batch_jacobian(result, inputs[1]), [whole[n, :, :, n] for n in range(2)], 1e-12
            )

    def test_jacobian_to_a_broadcast_parameter_holds_no_warp_per_row(self):
        data, warp, _ = reference.scene(self.random, 2, 1, spatial=(4, 5), points=7)
        for shape in ((), (2,), (2, 1, 2), (7, 1)):

            def jacobian(vectorized, shape=shape):
                shift = tf.zeros(shape, tf.float64)
                with tf.GradientTape(persistent=True) as tape:
                    tape.watch(shift)
                    result = resampler(data, warp + shift)
                return tape.jacobian(result, shift, experimental_use_pfor=vectorized)

            self.close(jacobian(True), jacobian(False), 1e-12, shape)
            with tf.Graph().as_default() as graph:
                needed = [jacobian(True).op.name]
            pruned = graph_util.extract_sub_graph(graph.as_graph_def(), needed)
            kept = [x for n in pruned.node for x in graph.get_operation_by_name(n.name).outputs]
            per_row = [x.shape.as_list()[1:] for x in kept if x.shape.rank == 4]
            self.assertIn([2, 7, 1], per_row)
            self.assertNotIn([2, 7, 2], per_row)

    @pytest.mark.exhaustive
    def test_scale_and_translate(self):
        if "TopKV2" not in pfor._pfor_converter_registry:
            self.skipTest("this TensorFlow cannot vectorise a sort, and loops over it")
        arguments = [
            self.noise(3, 1, 6, 2, dtype=float),
            np.float64([[0.5], [1.25], [2]]),
            np.float64([[0], [0.3], [-1]]),
        ]
        self.check_map(
            lambda *inputs: gradients(
                lambda d, s, t: tf_resampler.scale_and_translate(d, [4], s, t) ** 2, *inputs
            ),
            arguments,
        )
