"""Every function in graphs, with unknown shapes, and under XLA."""

import numpy as np
import tensorflow as tf

import tf_resampler
from tests.helpers.every_function import CALLS, IMAGE, with_gradients
from tests.helpers.sampling import sampled, sampled_when_portable
from tests.helpers.support import HAS_XLA_KERNELS, Case, on_best_backend, op_types, run_python


class GraphsTest(Case):
    step = 2  # between the functions in a sample

    def check(self, wrap, calls):
        for name, (function, other) in calls:
            inputs = tf.constant(IMAGE), tf.constant(other)
            expected = on_best_backend(with_gradients(function), *inputs)
            for actual, wanted in zip(
                wrap(with_gradients(function))(*inputs), expected, strict=True
            ):
                self.close(actual, wanted, 1e-5, name)

    @sampled_when_portable
    def test_static_sizes_survive(self):
        for name, (function, other) in self.thinned(CALLS.items(), 3, 2):
            batched = other.shape[0] == 2 and name not in ("crop_and_resize", "scale_and_translate")
            specs = (
                tf.TensorSpec([None, 7, 7, 192]),
                tf.TensorSpec([None, *other.shape[1:]] if batched else other.shape),
            )
            shape = tf.function(function).get_concrete_function(*specs).structured_outputs.shape
            self.assertEqual(shape[1:], function(tf.zeros((2, 7, 7, 192)), other).shape[1:], name)

    @sampled
    def test_unknown_rank_runs(self):
        self.check(
            lambda f: tf.function(f, input_signature=[tf.TensorSpec(None)] * 2, autograph=False),
            self.thinned(CALLS.items(), self.step),
        )

    @sampled
    def test_xla(self):
        self.check(self.compiled, self.thinned(CALLS.items(), self.step, 3))

    @sampled_when_portable
    def test_xla_with_other_dtypes_and_empty_tensors(self):
        warp = tf.constant(CALLS["resampler"][1], tf.float64)
        sample = lambda x, w: tf_resampler.resampler(x, w, fill_value=3)  # noqa: E731
        for dtype in self.thinned(
            (tf.float16, tf.bfloat16, tf.complex64, tf.uint8, tf.int64), 5, 3
        ):
            data = tf.cast(abs(IMAGE) * 100, dtype)
            self.close(
                tf.cast(self.compiled(sample)(data, warp), tf.float32),
                tf.cast(sample(data, warp), tf.float32),
                1e-6,
                dtype,
            )
        _, to_data, _ = self.compiled(with_gradients(sample))(
            tf.constant(IMAGE), tf.zeros((2, 0, 2))
        )
        self.assertAllEqual(to_data, np.zeros_like(IMAGE))

    def test_a_traced_nan_angle_is_named(self):
        rotate = tf.function(lambda a: tf_resampler.image.rotate(IMAGE, a, expand=True))
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "angles must be finite"):
            rotate(tf.constant(np.nan))

    @sampled_when_portable
    def test_backend_decides_the_ops(self):
        for name, (function, other) in self.thinned(CALLS.items(), 5, 3):
            types = op_types(
                tf.function(with_gradients(function), autograph=False).get_concrete_function(
                    IMAGE, other
                )
            )
            self.assertEqual(any("Resampler" in op for op in types), self.backend == "native", name)


class PortableGraphsTest(GraphsTest):
    backend = "portable"
    step = 10


class DebuggingTest(Case):
    def test_check_numerics_sees_an_eager_call(self):
        data = tf.constant(IMAGE * np.nan)
        self.addCleanup(tf.debugging.disable_check_numerics)
        tf.debugging.enable_check_numerics()
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "ResamplerV2"):
            tf_resampler.resampler(data, tf.ones((2, 1, 2)))


class XlaKernelsTest(Case):
    def setUp(self):
        super().setUp()
        if not HAS_XLA_KERNELS:
            self.skipTest("XLA cannot call the kernels in this TensorFlow")
        self.inputs = tf.constant(IMAGE), tf.constant(CALLS["resampler"][1])

    def test_is_a_custom_call(self):
        program = self.compiled(
            lambda x, w: tf_resampler.resampler(x, w)
        ).experimental_get_compiler_ir(*self.inputs)("hlo")
        self.assertIn('custom_call_target="tf_resampler"', program)

    def test_inner_function_traced_earlier(self):
        inner = tf.function(tf_resampler.resampler)
        expected = inner(*self.inputs)
        self.assertAllEqual(self.compiled(lambda x, w: inner(x, w))(*self.inputs), expected)

    def test_errors_reach_the_caller(self):
        with self.assertRaisesRegex(tf.errors.OpError, "empty spatial axis"):
            self.compiled(
                lambda w: tf_resampler.resampler(tf.zeros((2, 0, 3, 1)), w, fill_mode="wrap")
            )(self.inputs[1])

    def test_imported_after_xla_first_ran(self):
        program = """
            import tensorflow as tf
            tf.function(tf.sin, jit_compile=True)(tf.ones(3))
            import tf_resampler
            sample = tf.function(tf_resampler.resampler, jit_compile=True)
            print(float(sample(tf.constant([[[2.0], [4.0]]]), tf.constant([[[0.5]]]))[0, 0, 0]))
        """
        self.assertEqual(run_python(program, TF_RESAMPLER_BACKEND="native").strip(), "3.0")
