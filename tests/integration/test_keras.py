"""Layers and symbolic tensors, in whichever Keras `tf.keras` is."""

import functools
import os
import warnings
from importlib.util import find_spec
from xml.etree import ElementTree

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler
from tests.helpers import reference
from tests.helpers.every_function import CALLS, IMAGE
from tests.helpers.support import BEST_BACKEND, HAS_KERNELS, Case, keras_version, run_python
from tf_resampler import layers

keras = tf.keras


def functional(function, *arrays):
    inputs = [keras.Input(x.shape[1:]) for x in arrays]
    return keras.Model(inputs, function(*inputs))


class KerasTest(Case):
    backend = "auto"

    def reloaded(self, model):
        path = os.path.join(self.get_temp_dir(), "model.keras")
        model.save(path)
        return keras.models.load_model(path)

    def test_layers_equal_their_functions_after_saving(self):
        options = {"fill_value": 2.0, "gradient": "smooth", "smoothing": 0.5}
        warp, flow, theta = (
            CALLS[name][1] for name in ("resampler", "dense_image_warp", "affine_grid")
        )
        cropped = tf_resampler.grid_sample(
            IMAGE,
            tf_resampler.affine_grid(theta, (3, 4), True),
            "bicubic",
            align_corners=True,
            **options,
        )
        for layer, other, expected in (
            (
                layers.Resampler(interpolation="cubic", **options),
                warp,
                tf_resampler.resampler(IMAGE, warp, interpolation="cubic", **options),
            ),
            (layers.DenseImageWarp(), flow, tf_resampler.image.dense_image_warp(IMAGE, flow)),
            (
                layers.SpatialTransformer((3, 4), mode="bicubic", align_corners=True, **options),
                theta,
                cropped,
            ),
            (layers.SpatialTransformer(), np.float32([[1, 0, 0, 0, 1, 0]] * 2), IMAGE),
        ):
            model = self.reloaded(
                functional(lambda *inputs, layer=layer: layer(list(inputs)), IMAGE, other)
            )
            self.assertEqual(model.output_shape, (None, *expected.shape[1:]))
            self.assertEqual(model.layers[-1].get_config(), layer.get_config())
            self.assertAllEqual(model([IMAGE, other]), expected)

    def test_functions_take_symbolic_tensors(self):
        for name, (function, other) in CALLS.items():
            if name not in ("resize", "scale_and_translate", "crop_and_resize"):
                self.assertAllEqual(
                    self.reloaded(functional(function, IMAGE, other))([IMAGE, other]),
                    function(IMAGE, other),
                    name,
                )
        for function in (
            lambda x: tf_resampler.resampler(x, reference.pixel_grid(3, 3).repeat(2, 0) + 0.5),
            lambda x: tf_resampler.resize(x, (3, 4)),
            lambda x: tf_resampler.scale_and_translate(x, (3, 4), [0.5, 2], tf.constant([0.0, 1])),
        ):
            self.assertAllEqual(self.reloaded(functional(function, IMAGE))(IMAGE), function(IMAGE))

    def test_fit_from_zero(self):
        grid = reference.pixel_grid(12, 12).repeat(4, 0)
        images = np.exp(-((grid - 5.5) ** 2).sum(-1, keepdims=True) / 12)
        targets = tf_resampler.resampler(images, grid + np.float32([0.6, -0.3]))
        for jit_compile in (False, True):
            shift = keras.layers.Dense(2, use_bias=False, kernel_initializer="zeros")
            ones = np.ones_like(images)
            model = functional(
                lambda x, g, k, s=shift: layers.Resampler()([x, g + s(k)]), images, grid, ones
            )
            model.compile(keras.optimizers.SGD(30.0), "mse", jit_compile=jit_compile)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*XLA cannot call")
                model.fit([images, grid, ones], targets, epochs=30, verbose=0)
            self.close(shift.get_weights()[0], [[0.6, -0.3]], 0.01)

    def test_mixed_precision_leaves_coordinates_alone(self):
        self.addCleanup(keras.mixed_precision.set_global_policy, "float32")
        image = (np.arange(4000, dtype=np.float32) % 16).reshape(1, 1, 4000, 1)
        flow = np.zeros((1, 1, 4000, 2), np.float32) - np.float32([0, 3798.5])
        point, theta = np.float32([[[3798.5, 0]]]), np.float32([[0, 0, 7598 / 4000 - 1, 0, 1, 0]])
        for dtype in ("float16", "bfloat16"):
            keras.mixed_precision.set_global_policy(f"mixed_{dtype}")
            for layer, other in (
                (layers.Resampler(), point),
                (layers.DenseImageWarp(), flow),
                (layers.SpatialTransformer((1, 1)), theta),
            ):
                result = functional(lambda *inputs, layer=layer: layer(list(inputs)), image, other)(
                    [image, other]
                )
                self.assertEqual(result.dtype.name, dtype)
                self.assertEqual(float(tf.reshape(result, [-1])[0]), 6.5)
            self.assertEqual(
                float(functional(tf_resampler.resampler, image, point)([image, point])[0, 0, 0]),
                6.5,
            )

    def test_new_options_survive_saving(self):
        options = {
            "fill_mode": ["wrap", "constant"],
            "fill_value": np.arange(6.0),
            "indexing": "ij",
        }
        warp = CALLS["resampler"][1]
        layer = layers.Resampler(**options, shared_warp=True)
        model = self.reloaded(functional(lambda x, w: layer([x, w]), IMAGE, warp))
        expected = tf_resampler.resampler(IMAGE, warp[:1], **options, shared_warp=True)
        self.assertAllEqual(model([IMAGE, warp[:1]]), expected)

    def test_channels_first(self):
        first = functools.partial(np.moveaxis, source=-1, destination=1)
        warp, flow, theta = (CALLS[k][1] for k in ("resampler", "dense_image_warp", "affine_grid"))
        for make, other, given in (
            (layers.Resampler, warp, warp),
            (layers.DenseImageWarp, flow, first(flow)),
            (layers.DenseImageWarp, flow, flow),
            (functools.partial(layers.SpatialTransformer, (3, 4)), theta, theta),
        ):
            layer = make(data_format="channels_first")
            model = self.reloaded(functional(lambda *x, f=layer: f(list(x)), first(IMAGE), given))
            self.assertAllEqual(model([first(IMAGE), given]), first(make()([IMAGE, other]).numpy()))
        self.addCleanup(keras.backend.set_image_data_format, "channels_last")
        keras.backend.set_image_data_format("channels_first")
        result = layers.Resampler()([first(IMAGE), warp])
        self.assertAllEqual(result, first(tf_resampler.resampler(IMAGE, warp).numpy()))

    def test_output_shapes_and_unknown_ranks(self):
        for layer, name in (
            (layers.Resampler(), "resampler"),
            (layers.DenseImageWarp(), "dense_image_warp"),
            (layers.SpatialTransformer(), "affine_grid"),
            (layers.SpatialTransformer((3, 4)), "affine_grid"),
        ):
            inputs = [tf.constant(IMAGE), tf.constant(CALLS[name][1])]
            expected = layer(inputs)
            shape = layer.compute_output_shape([(None, *x.shape[1:]) for x in inputs])
            self.assertEqual(tuple(shape), (None, *expected.shape[1:]))
            unranked = tf.function(
                lambda x, y, f=layer: f([x, y]), input_signature=[tf.TensorSpec(None)] * 2
            )
            # For an unknown rank, the portable path builds other ops, which round differently.
            self.close(unranked(*inputs), expected, 0 if HAS_KERNELS else 1e-6)
        labels = layers.Resampler()([keras.Input((4, 4, 1), dtype="uint8"), keras.Input((3, 2))])
        self.assertEqual(labels.dtype, "uint8")

    def test_a_large_constant_survives_saving_and_cloning(self):
        flow = self.noise(1, 20, 20, 20, 3)
        atlases = [self.noise(1, 20, 20, 20, 1, dtype=float), np.int16(99 * flow)]
        if keras_version() != (3, 0):  # Keras 3.0 has no complex tensors.
            atlases.append(flow * 1j)
        for atlas in atlases:
            warp = functools.partial(
                tf_resampler.image.dense_image_warp, atlas, fill_value=np.int8(1)
            )
            model = self.reloaded(functional(warp, flow))
            self.assertEmpty(model.trainable_weights)
            rebuilt = keras.Model.from_config(model.get_config())
            for copy in (model, rebuilt, keras.models.clone_model(model)):
                self.assertAllEqual(copy(flow), warp(flow))

    def test_a_stored_homography_keeps_its_rule(self):
        """Up to 1.2.0 it clipped what lay behind, and its layer had no `format`."""
        matrix = -np.eye(3, dtype=np.float32)[None]
        layer = functional(tf_resampler.affine_transform, IMAGE, matrix).layers[-1]
        config = layer.get_config()
        self.assertAllEqual(type(layer).from_config(config)([IMAGE, matrix]), IMAGE)
        del config["format"]
        self.assertAllEqual(type(layer).from_config(config)([IMAGE, matrix]), 0 * IMAGE)

    def test_mixed_precision_neither_narrows_labels_nor_hides_narrowed_points(self):
        self.addCleanup(keras.mixed_precision.set_global_policy, "float32")
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
        row, point = np.arange(1024, dtype=np.float32).reshape(1, -1, 1), np.float32([[[1002]]])
        self.assertAllEqual(layers.Resampler(interpolation="nearest")([row, point]), point)

        class Subclassed(keras.Model):
            def call(self, points):
                return tf_resampler.resampler(row, points)

        between = tf.constant(point - 0.75)  # Keras 3.0 casts an array despite `autocast=False`.
        with self.assertRaisesRegex(ValueError, "autocast=False"):
            Subclassed()(between)
        self.assertAllEqual(Subclassed(autocast=False)(between), between)

    def test_bad_arguments(self):
        with self.assertRaisesRegex(ValueError, "fill_mode must be one of"):
            layers.Resampler(fill_mode="zeros")
        with self.assertRaisesRegex(ValueError, "list of two tensors"):
            layers.Resampler()(IMAGE)
        with self.assertRaisesRegex(TypeError, "use it inside a layer"):
            tf_resampler.resampler(keras.Input((3, 3, 1)), tf.Variable(tf.zeros((1, 1, 2))))


class OtherKerasTest(Case):
    backend = BEST_BACKEND

    def test_tensors_of_the_other_keras(self):
        if not hasattr(keras, "ops"):
            self.skipTest("needs Keras 3")
        other = pytest.importorskip("tf_keras")
        inputs = [other.Input((3, 3, 1)), other.Input((4, 2))]
        for call in (lambda: tf_resampler.resampler(*inputs), lambda: layers.Resampler()(inputs)):
            with self.assertRaisesRegex(TypeError, "TF_USE_LEGACY_KERAS"):
                call()

    @pytest.mark.exhaustive
    def test_another_backend(self):
        if not (hasattr(keras, "ops") and find_spec("torch")):
            self.skipTest("needs Keras 3 and PyTorch")
        program = """
            import torch, pytest, tf_resampler
            with pytest.raises(RuntimeError) as raised:
                tf_resampler.layers.Resampler()
            print(raised.value)
        """
        self.assertIn("KERAS_BACKEND=tensorflow", run_python(program, KERAS_BACKEND="torch"))

    @pytest.mark.exhaustive
    def test_the_same_in_keras_2(self):
        if not find_spec("tf_keras") or os.environ.get("TF_USE_LEGACY_KERAS"):
            self.skipTest("needs tf-keras")
        tests = [
            f"{__file__}::KerasTest",
            "tests/release/test_compatibility.py::CompatibilityTest::test_keras_files",
        ]
        program = """
            import sys, pytest, tensorflow as tf
            assert "tf_keras" in tf.keras.Model.__module__
            sys.exit(pytest.main(sys.argv[1:]))
        """
        report = os.path.join(self.get_temp_dir(), "report.xml")
        run_python(program, *tests, f"--junitxml={report}", TF_USE_LEGACY_KERAS="1")
        passed = {
            case.get("name") for case in ElementTree.parse(report).iter("testcase") if not len(case)
        }
        ours = {name for name in vars(KerasTest) if name.startswith("test_")}
        self.assertEqual(passed, ours | {"test_keras_files"})
