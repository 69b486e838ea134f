"""Addons' module paths, its `tf.function`s, and the parts of it that are not covered."""

import functools
import importlib
import inspect
import pickle

import numpy as np
import tensorflow as tf

import tf_resampler as tfa
from tests.helpers.every_function import CALLS, IMAGE
from tests.helpers.support import BEST_BACKEND, Case, needs_kernels, op_types

MODULES = {
    "dense_image_warp": ["dense_image_warp", "interpolate_bilinear"],
    "interpolate_spline": ["interpolate_spline"],
    "resampler_ops": ["resampler"],
    "sparse_image_warp": ["sparse_image_warp"],
    "transform_ops": [
        "angles_to_projective_transforms",
        "compose_transforms",
        "rotate",
        "shear_x",
        "shear_y",
        "transform",
    ],
    "translate_ops": ["translate", "translate_xy", "translations_to_projective_transforms"],
}


class NamesTest(Case):
    backend = BEST_BACKEND

    def test_module_paths_lead_to_the_functions_and_never_replace_them(self):
        self.assertCountEqual(tfa.image.__all__, [n for names in MODULES.values() for n in names])
        for path, names in MODULES.items():
            module = importlib.import_module(f"tf_resampler.image.{path}")
            for name in names:
                function = getattr(tfa.image, name)
                self.assertTrue(inspect.isfunction(function), name)
                self.assertIs(getattr(module, name), function)
                self.assertIs(pickle.loads(pickle.dumps(function)), function)
            self.assertIs(getattr(tfa.image, path), getattr(module, path, module))

    def test_what_is_not_covered_says_so(self):
        for module, name in (
            (tfa, "optimizers"),
            (tfa.image, "gaussian_filter2d"),
            (tfa.layers, "InstanceNormalization"),
        ):
            with self.assertRaisesRegex(AttributeError, f"{name}.*Addons.*not cover.*migration"):
                getattr(module, name)
            with self.assertRaisesRegex(AttributeError, "has no attribute 'misspelt'$"):
                _ = module.misspelt
            self.assertFalse(hasattr(module, name))
            names = {}
            exec(f"from {module.__name__} import *", names)
            self.assertCountEqual(names, [*module.__all__, "__builtins__"])

    def test_autograph_converts_code_that_asks(self):
        @tf.function
        def augment(picture):
            if hasattr(tfa.image, "gaussian_filter2d"):
                picture = tfa.image.gaussian_filter2d(picture)
            if tf.reduce_max(picture) > 0:
                picture = tfa.image.translate_ops.translate(picture, [1, 0])
            return picture

        self.assertAllEqual(augment(IMAGE)[:, :, 1:], IMAGE[:, :, :-1])

    def test_concrete_functions(self):
        for name in ("resampler", "dense_image_warp", "interpolate_bilinear", "translate"):
            function, other = getattr(tfa.image, name), CALLS[name][1]
            concrete = function.get_concrete_function(tf.TensorSpec(None), tf.TensorSpec(None))
            expected = function.python_function(IMAGE, other)
            self.close(concrete(tf.constant(IMAGE), tf.constant(other)), expected, 1e-6, name)

    @needs_kernels
    def test_a_concrete_function_takes_the_current_backend(self):
        specs = tf.TensorSpec([1, 3, 3, 1]), tf.TensorSpec([1, 2, 2])
        for backend in ("native", "portable"):
            with tfa.backend(backend):
                types = op_types(tfa.image.resampler.get_concrete_function(*specs))
            self.assertEqual(any("Resampler" in op for op in types), backend == "native")

    def test_a_tf_function_around_ours_keeps_its_own_members(self):
        @functools.wraps(tfa.image.resampler)
        def doubled(*args, **kwargs):
            return 2 * tfa.image.resampler(*args, **kwargs)

        specs = [tf.TensorSpec([1, 1, 1, 1]), tf.TensorSpec([1, 2])]
        for function, expected in ((tfa.image.resampler, 1), (doubled, 2)):
            concrete = tf.function(function, input_signature=specs).get_concrete_function()
            self.assertAllEqual(
                concrete(tf.ones([1] * 4), tf.zeros([1, 2])), np.full((1, 1), expected)
            )
