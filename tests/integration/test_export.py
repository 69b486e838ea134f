"""Models in other processes and other runtimes."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler
from tests.helpers.every_function import CALLS, IMAGE, with_gradients
from tests.helpers.sampling import sampled
from tests.helpers.support import (
    BEST_BACKEND,
    HAS_XLA_KERNELS,
    Case,
    needs_kernels,
    op_types,
    run_python,
)

_LOAD = """
    import sys
    import numpy as np, tensorflow as tf
    folder, prelude, jit_compile = sys.argv[1], sys.argv[2], sys.argv[3] == "True"
    exec(prelude)
    model, stored = tf.saved_model.load(folder), np.load(folder + "/expected.npz")
    for name in sys.argv[4:]:
        def run(*inputs):
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                result = getattr(model, name)(*inputs)
                loss = result**2
            return result, *tape.gradient(loss, inputs)
        inputs = tf.constant(stored["image"]), tf.constant(stored[name])
        results = tf.function(run, jit_compile=jit_compile, autograph=False)(*inputs)
        for k, actual in enumerate(results):
            expected = stored[f"{name}{k}"]
            tolerance = 1e-5 * max(1, abs(expected).max())
            np.testing.assert_allclose(actual, expected, 0, tolerance, err_msg=name)
        print(name)
"""


def of_two_tensors(function):
    return lambda x, y: function(x, y)


def in_litert(function, *inputs, quantised=False):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    with tf_resampler.backend("portable"):
        traced = tf.function(of_two_tensors(function), autograph=False)
        concrete = traced.get_concrete_function(*inputs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    if quantised:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16]
    interpreter = litert.Interpreter(model_content=converter.convert())
    interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


class ExportTest(Case):
    backend = BEST_BACKEND

    def check_round_trip(self, calls, prelude, jit_compile=False):
        folder, model, expected = self.get_temp_dir(), tf.Module(), {"image": IMAGE}
        for name, (function, other) in calls.items():
            signature = [tf.TensorSpec([None, *IMAGE.shape[1:]]), tf.TensorSpec(other.shape)]
            setattr(
                model,
                name,
                tf.function(of_two_tensors(function), input_signature=signature, autograph=False),
            )
            results = with_gradients(function)(tf.constant(IMAGE), tf.constant(other))
            expected |= {name: other, **{f"{name}{k}": x for k, x in enumerate(results)}}
        tf.saved_model.save(model, folder)
        np.savez(os.path.join(folder, "expected.npz"), **expected)
        self.assertEqual(
            run_python(_LOAD, folder, prelude, jit_compile, *calls).split(), list(calls)
        )

    @sampled
    @needs_kernels
    def test_saved_model_in_a_new_process_and_under_xla(self):
        calls = dict(self.thinned(CALLS.items(), 3))
        self.check_round_trip(calls, "import tf_resampler", HAS_XLA_KERNELS)

    @sampled
    def test_portable_model_needs_no_package(self):
        with tf_resampler.backend("portable"):
            calls = dict(self.thinned(CALLS.items(), 13))
            self.check_round_trip(calls, "sys.modules['tf_resampler'] = None")

    @sampled
    def test_litert_with_built_in_ops_only(self):
        for name, (function, other) in self.thinned(CALLS.items(), 13):
            self.close(in_litert(function, IMAGE, other), function(IMAGE, other), 1e-5, name)

    @pytest.mark.exhaustive
    def test_litert_with_float16_weights(self):
        stripes = np.float32(np.arange(2600) % 2).reshape(1, 1, -1, 1).repeat(2, 1)
        for function, other in (
            (tf_resampler.image.dense_image_warp, np.zeros((1, 2, 2600, 2), np.float32)),
            (tf_resampler.affine_transform, np.eye(2, 3, dtype=np.float32)),
            (
                lambda x, p: tf_resampler.scale_and_translate(x, (2, 2600), p + 1, p),
                np.float32([0, 0]),
            ),
        ):
            self.assertAllEqual(in_litert(function, stripes, other, quantised=True), stripes)


class Traced(tf.keras.layers.Layer):
    @tf.function(autograph=False)
    def call(self, inputs):
        return tf_resampler.resampler(*inputs)


class CachedTraceTest(Case):
    backend = "auto"

    def setUp(self):
        super().setUp()
        self.inputs = [self.noise(2, 4, 5, 3), self.noise(2, 3, 3, 2) + 2]

    def trained(self):
        data, warp = tf.keras.Input((4, 5, 3)), tf.keras.Input((3, 3, 2))
        samples = tf_resampler.layers.Resampler()([tf.keras.layers.Dense(3)(data), warp])
        model = tf.keras.Model([data, warp], Traced()([samples, warp]))
        model.compile("sgd", "mse")
        model.train_on_batch(self.inputs, self.noise(2, 3, 3, 3))
        return model

    @needs_kernels
    def test_saved_model_after_a_native_export(self):
        model = self.trained()
        for name in ("auto", "portable", "auto"):
            folder = Path(tempfile.mkdtemp(dir=self.get_temp_dir()))
            with tf_resampler.backend(name):
                model.export(str(folder))
            self.assertEqual(
                b"ResamplerV2" in (folder / "saved_model.pb").read_bytes(), name == "auto"
            )

    def test_litert_after_training(self):
        model = self.trained()
        model.predict_on_batch(self.inputs)
        with tf_resampler.backend("portable"):
            converted = tf.lite.TFLiteConverter.from_keras_model(model).convert()
        self.assertNotIn(b"ResamplerV2", converted)

    @needs_kernels
    def test_a_function_keeps_one_trace_for_each_backend(self):
        inner = tf.function(tf_resampler.resampler)
        outer = tf.function(lambda x, w: inner(x, w), autograph=False)
        native = outer.get_concrete_function(*self.inputs)
        with tf_resampler.backend("portable"):
            portable = outer.get_concrete_function(*self.inputs)
            self.assertIs(outer.get_concrete_function(*self.inputs), portable)
        self.assertIs(outer.get_concrete_function(*self.inputs), native)
        self.assertIn("ResamplerV2", op_types(native))
        self.assertNotIn("ResamplerV2", op_types(portable))

    def test_a_portable_trace_is_kept_outside_the_block(self):
        function = tf.function(tf_resampler.resampler)
        with tf_resampler.backend("portable"):
            portable = function.get_concrete_function(*self.inputs)
        self.assertIs(function.get_concrete_function(*self.inputs), portable)

    @needs_kernels
    def test_what_cannot_be_traced_again_warns(self):
        concrete = tf.function(tf_resampler.resampler).get_concrete_function(*self.inputs)
        body = mock.Mock(side_effect=concrete)
        outer = tf.function(lambda x, w: body(x, w), autograph=False)
        with tf_resampler.backend("portable"), self.assertWarnsRegex(RuntimeWarning, "native ops"):
            outer(*self.inputs), outer(*self.inputs)
        body.assert_called_once()
