"""The sums of samples under each of TensorFlow's transformations, in Keras, and in each export."""

import functools
import importlib.util
import os
import unittest

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers.sampling import sampled, sampled_when_portable
from tests.helpers.support import (
    BACKENDS,
    BEST_BACKEND,
    Case,
    gradients,
    is_refused_by_old_xla,
    on_best_backend,
    op_types,
)
from tests.integration.test_export import in_litert

_random = np.random.default_rng(3)


def uniform(*shape, low=-1.0, high=1.0):
    return _random.uniform(low, high, shape).astype(np.float32)


def _boxes(data, corners, **keywords):
    return tfr.roi_align(data, corners, tf.range(tf.shape(corners)[0]), (2, 3), **keywords)


DATA, FILTERS = uniform(3, 6, 7, 4), uniform(2, 2, 4, 3)
WARP, QUERIES = uniform(3, 5, 2, 3, 2, high=7), uniform(3, 5, 4)
BOXES = np.float32([[0.4, 0.7, 4.9, 5.2], [-1.3, 2.2, 3.1, 8.4], [2.2, 1.1, 3.3, 2.6]])
COSTS = {
    "float32": tfr.layers.CorrelationCost(3, 1, 1, 1, 2, "channels_last"),
    "float64": tfr.layers.CorrelationCost(1, 2, 1, 2, 2, "channels_last", dtype="float64"),
}
# Each argument has a batch axis. The first is the data.
CALLS = {
    "weighted_sum": (
        functools.partial(tfr.weighted_sum, fill_value=0.5),
        DATA,
        WARP,
        uniform(3, 5, 2, 3),
    ),
    "correlate": (functools.partial(tfr.correlate, fill_mode="wrap"), DATA, WARP, QUERIES),
    "correlation_lookup": (
        functools.partial(tfr.correlation_lookup, radius=1),
        DATA,
        WARP[:, :, 0, 0],
        QUERIES,
    ),
    "deformable_attention": (
        lambda x, p, w: tfr.deformable_attention([x, x[:, ::2, 1:]], p, w),
        DATA,
        uniform(3, 5, 2, 2, 3, 2, low=0),
        uniform(3, 5, 2, 2, 3),
    ),
    "roi_align": (_boxes, DATA, BOXES),
    "roi_align of a pyramid": (
        lambda x, b: _boxes([x, x[:, ::2, ::2]], 8 * b, scale=[0.9, 0.45], sampling_ratio=2),
        DATA,
        BOXES,
    ),
    "deformable_conv": (
        lambda x, o, m: tfr.deformable_conv(x, o, FILTERS, m, strides=2),
        DATA,
        uniform(3, 3, 4, 16),
        uniform(3, 3, 4, 8),
    ),
    "cost": (lambda a, b: COSTS[a.dtype.name]([a, b]), DATA, uniform(3, 6, 7, 4)),
}


def every_call(*names):
    for name in names or CALLS:
        function, *arrays = CALLS[name]
        yield name, function, [tf.constant(x) for x in arrays]


def of_tensors(function):
    return lambda *x: function(*x)


def with_gradients(function):
    return lambda *x: gradients(lambda *y: tf.sin(function(*y)), *x)


def unknown_sizes(arrays):
    """The batch, and the data's spatial shape."""
    data, *others = arrays
    rest = [tf.TensorSpec([None, *x.shape[1:]]) for x in others]
    return [tf.TensorSpec([None, None, None, data.shape[-1]]), *rest]


class TransformationsTest(Case):
    some = ()  # all

    def all_close(self, found, expected, note, tolerance=2e-5):
        for x, y in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
            self.close(x, y, tolerance, note)

    @sampled
    def test_unknown_sizes(self):
        for name, function, arrays in self.thinned(every_call(*self.some), 3):
            traced = tf.function(with_gradients(function), input_signature=unknown_sizes(arrays))
            self.all_close(
                traced(*arrays), on_best_backend(with_gradients(function), *arrays), name
            )
            kinds = set(op_types(traced.get_concrete_function()))
            ours = {kind for kind in kinds if kind.startswith("Resampler")}
            self.assertEqual("ResamplerV2Sums" in ours, self.backend == "native", name)

    @sampled
    def test_a_masked_batch_under_xla(self):
        keep = tf.constant([True, False, True])
        for name, function, arrays in self.thinned(every_call(*self.some), 4):

            def masked(keep, *arrays, function=function):
                return with_gradients(lambda *x: function(*(tf.boolean_mask(y, keep) for y in x)))(
                    *arrays
                )

            try:
                found = self.compiled(masked)(keep, *arrays)
            except tf.errors.InvalidArgumentError as error:
                if is_refused_by_old_xla(error):
                    continue
                raise
            self.all_close(found, on_best_backend(masked, keep, *arrays), name)

    @sampled
    def test_vectorized_map(self):
        for name, function, arrays in self.thinned(every_call(*self.some), 2):
            for mapped in (0, 1) if self.backend == "native" else (1,):

                def one(item, function=function, arrays=arrays, k=mapped):
                    return with_gradients(function)(*arrays[:k], item, *arrays[k + 1 :])

                items = tf.stack([arrays[mapped], 0.9 * arrays[mapped]])
                found = tf.vectorized_map(
                    one,
                    items,
                    fallback_to_while_loop=self.backend != "native"
                    or name == "roi_align of a pyramid",
                )
                expected = zip(*(on_best_backend(one, x) for x in items), strict=True)
                self.all_close(found, [np.stack(x) for x in expected], (name, mapped))

    @sampled_when_portable
    def test_forward_mode_and_second_derivatives(self):
        for name, function, arrays in self.thinned(every_call(), 4):
            arrays = [tf.cast(x, tf.float64) for x in arrays]
            moves = [tf.constant(self.noise(*x.shape, dtype=float)) for x in arrays]
            first = with_gradients(function)
            below, above = (
                on_best_backend(first, *(x + h * m for x, m in zip(arrays, moves, strict=True)))
                for h in (-1e-7, 1e-7)
            )
            slopes = [(y - x) / 2e-7 for x, y in zip(below, above, strict=True)]
            with tf.autodiff.ForwardAccumulator(arrays, moves) as accumulator:
                values = tf.sin(function(*arrays))
            self.close(accumulator.jvp(values), slopes[0], 1e-6, name)

            def along_moves(*x, first=first, moves=moves):
                return sum(tf.reduce_sum(g * m) for g, m in zip(first(*x)[1:], moves, strict=True))

            self.all_close(gradients(along_moves, *arrays)[1:], slopes[1:], name, 1e-6)


class PortableTransformationsTest(TransformationsTest):
    backend = "portable"
    some = ("correlate", "roi_align")  # its graphs are slow to build


class DerivativesTest(Case):
    backend = BEST_BACKEND

    def test_the_third_derivative_and_the_fill_values(self):
        arrays = [tf.constant(np.float64(x)) for x in (DATA, WARP, QUERIES, DATA[0, 0, 0])]

        def fused(data, warp, queries, fill):
            return tfr.correlate(data, warp, queries, interpolation="cubic", fill_value=fill)

        def plain(data, warp, queries, fill):
            samples = tfr.resampler(data, warp, interpolation="cubic", fill_value=fill)
            products = tf.reshape(samples * queries[:, :, None, None], [3, 5, 2, 3, 2, 2])
            return tf.einsum("bqgkhc,gh->bqgk", products, tf.eye(2, dtype=tf.float64))

        def raised(function):
            return lambda *x: sum(tf.reduce_sum(g**2) for g in gradients(function, *x)[1:])

        found, expected = (gradients(raised(raised(f)), *arrays) for f in (fused, plain))
        for x, y in zip(found, expected, strict=True):
            self.close(x, y, 1e-10)

    def test_a_fill_value_per_iteration(self):
        def function(fill):
            return tfr.correlate(DATA, WARP, QUERIES, fill_value=fill)

        fills = tf.constant([1.0, -2.0])
        self.close(tf.vectorized_map(function, fills), np.stack([*map(function, fills)]), 1e-6)


def _model(**keywords):
    image = tf.keras.Input((None, None, 4))
    moved = tfr.layers.DeformableConv(
        4, 3, modulated=True, offset_groups=2, activation="tanh", **keywords
    )(image)
    costs = tfr.layers.CorrelationCost(1, 1, 1, 1, 1, "channels_last", **keywords)([moved, image])
    return tf.keras.Model(image, costs)


class KerasTest(Case):
    backend = BEST_BACKEND

    def test_the_layer_starts_as_a_convolution_and_learns_its_offsets(self):
        for shape, keywords in (
            ((2, 9, 3), {"strides": 2}),
            ((2, 6, 7, 3), {"dilation_rate": 2, "padding": "valid"}),
            ((2, 4, 5, 4, 3), {"offset_groups": 3}),
        ):
            data, layer = self.noise(*shape), tfr.layers.DeformableConv(5, 3, **keywords)
            with tf.GradientTape() as tape:
                found = layer(data)
            padding = keywords.get("padding", "same").upper()
            steps = {"strides": keywords.get("strides"), "dilations": keywords.get("dilation_rate")}
            self.close(found, tf.nn.convolution(data, layer.kernel, padding=padding, **steps), 1e-6)
            self.assertEqual(tuple(layer.compute_output_shape(shape)), tuple(found.shape))
            for gradient in tape.gradient(found, layer.trainable_weights):
                self.assertGreater(np.abs(tf.convert_to_tensor(gradient)).max(), 0.1)

    def test_the_offsets_are_a_convolution_with_the_same_steps(self):
        data, steps = self.noise(2, 9, 8, 2), {"strides": (2, 1), "padding": (1, 2)}
        layer = tfr.layers.DeformableConv(3, (2, 3), dilation_rate=2, modulated=True, **steps)
        layer.build(data.shape)
        layer.set_weights([self.noise(*x.shape) for x in layer.weights])
        kernel, bias, offset_kernel, offset_bias = layer.get_weights()
        convolve = functools.partial(tfr.deformable_conv, data, dilations=2, **steps)
        learnt = convolve(np.zeros((2, 5, 8, 12), "f"), offset_kernel) + offset_bias
        expected = convolve(learnt[..., :12], kernel, tf.sigmoid(learnt[..., 12:])) + bias
        self.close(layer(data), expected, 1e-5)
        first = type(layer).from_config(layer.get_config() | {"data_format": "channels_first"})
        first.build((2, 2, 9, 8))
        first.set_weights(layer.get_weights())
        self.close(first(data.transpose(0, 3, 1, 2)), np.moveaxis(expected, -1, 1), 1e-5)

    def test_training_and_storing_under_mixed_precision(self):
        model = _model(dtype="mixed_bfloat16")
        model.compile("adam", "mse")
        model.fit(DATA, uniform(3, 6, 7, 9), epochs=2, verbose=0)
        self.assertEqual(model(DATA).dtype, tf.bfloat16)
        self.assertGreater(np.abs(model.get_weights()[2]).max(), 0)
        path = os.path.join(self.get_temp_dir(), "model.keras")
        model.save(path)
        self.assertAllEqual(tf.keras.models.load_model(path)(DATA), model(DATA))

    def test_functions_of_symbolic_lists(self):
        _, *arrays = CALLS["deformable_attention"]
        data, points, weights = inputs = [tf.keras.Input(x.shape[1:]) for x in arrays]
        coarse = tf.keras.layers.AveragePooling2D(2)(data)
        model = tf.keras.Model(inputs, tfr.deformable_attention([data, coarse], points, weights))
        path = os.path.join(self.get_temp_dir(), "lists.keras")
        model.save(path)
        levels = [DATA, tf.nn.avg_pool2d(DATA, 2, 2, "VALID")]
        expected = tfr.deformable_attention(levels, *arrays[1:])
        self.close(tf.keras.models.load_model(path)(arrays), expected, 1e-6)


class ExportTest(Case):
    backend = BEST_BACKEND

    @sampled
    def test_saved_models_keep_their_gradients(self):
        for backend in BACKENDS:
            names = () if backend == "native" else ("correlate", "roi_align")
            calls = self.thinned(every_call(*names), 2)
            module, path = tf.Module(), os.path.join(self.get_temp_dir(), backend)
            with tfr.backend(backend):
                for name, function, arrays in calls:
                    setattr(
                        module,
                        name,
                        tf.function(of_tensors(function), unknown_sizes(arrays)),
                    )
                tf.saved_model.save(module, path)
            loaded = tf.saved_model.load(path)
            for name, function, arrays in calls:
                found = with_gradients(getattr(loaded, name))(*arrays)
                for x, y in zip(found, with_gradients(function)(*arrays), strict=True):
                    self.close(x, y, 2e-5, (backend, name))

    @sampled
    def test_litert(self):
        for name, function, (data, other, *rest) in self.thinned(every_call(), 8):
            found = in_litert(lambda x, y, f=function, rest=rest: f(x, y, *rest), data, other)
            self.close(found, function(data, other, *rest), 2e-5, name)

    @unittest.skipUnless(importlib.util.find_spec("tf2onnx"), "needs tf2onnx")
    @sampled
    def test_onnx(self):
        import onnxruntime
        import tf2onnx

        tfr.register_onnx_ops()
        for name, function, arrays in self.thinned(every_call(), 8, 1):
            traced = tf.function(of_tensors(function))
            model, _ = tf2onnx.convert.from_function(traced, unknown_sizes(arrays), opset=15)
            session = onnxruntime.InferenceSession(model.SerializeToString())
            feeds = {x.name: y.numpy() for x, y in zip(session.get_inputs(), arrays, strict=True)}
            self.close(session.run(None, feeds)[0], function(*arrays), 2e-5, name)
