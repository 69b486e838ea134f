"""What every function shares, and what the package leaves of TensorFlow as it found it."""

import collections
import functools
import gc
import graphlib
import inspect
import re
import threading

import numpy as np
import tensorflow as tf
from tensorflow.core.function.polymorphism.function_cache import FunctionCache
from tensorflow.python.framework.ops import gradient_registry

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.every_function import IMAGE
from tests.helpers.sampling import sampled
from tests.helpers.support import (
    BEST_BACKEND,
    ROOT,
    Case,
    gradients,
    needs_kernels,
    op_types,
    run_python,
)
from tf_resampler._core import maps as portable
from tf_resampler._core.options import Options
from tf_resampler._native import maps as native
from tf_resampler._native import ops
from tf_resampler._native.separable import Method
from tf_resampler._tf_private import op_definition

_LATER_TENSORFLOW = """
    import numpy as np, pytest, tensorflow as tf
    from tensorflow.core.function.polymorphism import function_cache
    from tensorflow.python.eager import forwardprop_util
    from tensorflow.python.ops.parallel_for import pfor
    del function_cache.FunctionCache, forwardprop_util.pack_tangents, pfor.RegisterPFor
    import tf_resampler as tfr
    assert np.array_equal(tfr.image.rotate(np.eye(2), np.pi / 2), 1 - np.eye(2))
    with pytest.raises(RuntimeError, match="portable.*private name.*FunctionCache"):
        tfr.backend("portable").__enter__()
"""


class OptionsTest(Case):
    backend = BEST_BACKEND

    def test_a_wrong_keyword_lists_the_right_ones(self):
        for call in (
            lambda: tfr.image.rotate(IMAGE, 1, smothing=1),
            lambda: tfr.slopes(IMAGE, IMAGE[..., :2], antialias=True),
            lambda: tfr.layers.Resampler(smothing=1),
        ):
            with self.assertRaisesRegex(TypeError, "unexpected keyword.*takes.*smoothing"):
                call()

    def test_help_shows_each_option_with_its_default(self):
        for thing in (tfr.image.dense_image_warp, tfr.layers.DenseImageWarp):
            self.assertRegex(inspect.getdoc(thing), "(?s)smoothing=0.0: Under.*fill_mode='nearest'")

    def test_a_concrete_function_has_only_addons_arguments(self):
        specs = tf.TensorSpec(None), tf.TensorSpec(None)
        concrete = tfr.image.dense_image_warp.get_concrete_function(*specs)
        self.assertEqual(concrete.structured_input_signature[1], {})
        self.assertAllEqual(concrete(image=tf.constant(IMAGE), flow=tf.zeros((2, 7, 7, 2))), IMAGE)

    def test_a_function_as_the_argument_of_a_tf_function(self):
        apply = tf.function(lambda function, *inputs: function(*inputs))
        self.assertAllEqual(apply(tfr.image.dense_image_warp, IMAGE, 0 * IMAGE[..., :2]), IMAGE)

    @needs_kernels
    def test_defaults_are_those_of_the_ops(self):
        """An eager call leaves them out."""
        for kind, op in ((Options, "ResamplerV2"), (Method, "ResamplerV2Resize")):
            declared = {x.name: x.default_value for x in op_definition(op).attr}
            for name, value in kind._field_defaults.items():
                default = getattr(declared[name], declared[name].WhichOneof("value"))
                self.assertEqual(
                    () if value == () and not default.ByteSize() else ops.plain(default),
                    value,
                    name,
                )

    def test_a_name_is_a_scope(self):
        for names, scope in (((), "rotate/"), (("turn",), "turn/")):
            with tf.Graph().as_default():
                result = tfr.image.rotate(IMAGE, 1, "nearest", "constant", *names)
            self.assertStartsWith(result.name, scope)

    def test_grid_sample_wraps(self):
        grid = 3 * self.noise(2, 4, 5, 2)
        expected = reference.sample(IMAGE, (np.float64(grid) + 1) * 3.5 - 0.5, fill_mode="wrap")
        self.close(tfr.grid_sample(IMAGE, grid, padding_mode="wrap"), expected, 1e-5)


def test_imports_between_folders_run_one_way():
    """Each part is a top folder, or a folder or module of the package or of the C++ sources."""
    needs = collections.defaultdict(set)
    for top in ("tf_resampler", "tests", "tools", "benchmarks", "cc"):
        for path in (ROOT / top).rglob("*.*"):
            if path.suffix not in (".py", ".h", ".cc") or (
                path.parent.name == top == "tf_resampler" and path.stem.startswith("__")
            ):
                continue
            text, parts = path.read_text("utf-8"), path.relative_to(ROOT).with_suffix("").parts
            own = parts[1] if top in ("tf_resampler", "cc") else top
            pattern = {
                "cc": r'^#include "cc/(\w+)/',
                "tf_resampler": r"^ *from tf_resampler(?:\.| import )(\w+)",
            }.get(top, r"^ *(?:from|import) (tests|tools|benchmarks)\b")
            needs[own] |= set(re.findall(pattern, text, re.M)) - {own}
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert order.index("_core") < order.index("_frontends") and order.index("cuda") < order.index(
        "check"
    )
    assert not any("_portable" in needs[part] for part in ("_frontends", "image", "layers"))


class MatricesTest(Case):
    backend = BEST_BACKEND

    @needs_kernels
    def test_the_op_equals_its_portable_equivalent(self):
        forms = [(form, 2) for form in ("rotation", "translation", "shear_x", "shear_y", "flat")]
        for form, rank in (*forms, ("box", 1), ("box", 2), ("box", 3)):
            for count, dtype in (((), np.float32), ((0,), np.float32), ((5,), np.float64)):
                given = tf.constant(
                    self.noise(*count, *portable.item_shape(form, rank), dtype=dtype)
                )
                arguments = form, given, (5, 8, 3)[:rank], (7, 4, 2)[:rank]
                tolerance = 4 * np.finfo(dtype).eps
                self.close(native.matrices(*arguments), portable.matrices(*arguments), tolerance)
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, r"hold 8 .* got \[2,7\]"):
            native.matrices("flat", tf.ones((2, 7)), (1, 1), (1, 1))

    @sampled
    def test_a_single_image_is_a_batch_of_one(self):
        def with_slopes(turn, picture):
            angle = tf.constant(0.4)
            with tf.autodiff.ForwardAccumulator(angle, tf.ones(())) as accumulator:
                tangent = accumulator.jvp(turn(picture, angle))
            return tangent, *gradients(lambda *x: turn(*x) ** 2, picture, angle)

        settings = {}, {"skip_nan": True}, {"interpolation": "spline2"}
        for picture in (IMAGE[0], IMAGE[0, ..., 0]):
            for options in self.thinned(settings, 3):
                turn = functools.partial(
                    tfr.image.rotate, **{"interpolation": "linear", "fill_value": 2} | options
                )
                expected = with_slopes(turn, picture.reshape(1, 7, 7, -1))
                for found, batch in zip(with_slopes(turn, picture), expected, strict=True):
                    self.close(found, np.reshape(batch, picture.shape if batch.ndim else ()), 1e-6)

    @needs_kernels
    def test_a_rotation_is_two_ops_and_a_number_none_more(self):
        spec = tf.TensorSpec([1, 8, 8, 3])
        for angle, wanted in ((tf.TensorSpec([]), ["ResamplerV2Matrices"]), (0.3, [])):
            types = op_types(tf.function(tfr.image.rotate).get_concrete_function(spec, angle))
            work = [kind for kind in types if kind not in ("Placeholder", "Const", "Identity")]
            self.assertEqual(work, [*wanted, "ResamplerV2Matrix"])

    @needs_kernels
    def test_stored_sparse_resizes_train(self):
        dense = np.float64([[0.5, 0, 2], [0, 0, 0], [0, 3, 4]])
        rows, columns = np.nonzero(dense)
        multiply, data = ops.wrapper_of("ResamplerV2Axis"), self.noise(3, 2, dtype=float)

        def by_op(data, weights):
            return multiply(data, [0, 2, 2, 4], np.int32(columns), weights) ** 2

        def by_matmul(data, weights):
            return (tf.scatter_nd(np.c_[rows, columns], weights, (3, 3)) @ data) ** 2

        found, expected = (
            gradients(lambda *x, f=f: gradients(f, *x)[2], data, dense[rows, columns])
            for f in (by_op, by_matmul)
        )
        for ours, theirs in zip(found, expected, strict=True):
            self.close(ours, theirs, 1e-12)


class FootprintTest(Case):
    backend = "auto"

    def test_the_cache_of_traces_is_wrapped_only_within_a_block(self):
        def methods():
            return FunctionCache.lookup, FunctionCache.add

        def other_block():
            with tfr.backend("portable"):
                pass

        before = methods()
        self.assertEqual(before[0].__module__, FunctionCache.__module__)
        with self.assertRaises(ZeroDivisionError), tfr.backend("portable"):
            thread = threading.Thread(target=other_block)
            thread.start(), thread.join()
            self.assertNotEqual(methods(), before)
            raise ZeroDivisionError
        self.assertEqual(methods(), before)

    def test_a_trace_takes_its_gradients_with_it(self):
        def ours():
            gc.collect(), gc.collect()
            return {name for name in gradient_registry.list() if "ResamplerPortable" in name}

        def sample(data):
            call = lambda: tfr.resampler(data, data[..., :2], fill_value=1.0)  # noqa: E731
            return gradients(lambda data: tfr.resampler(data, data[..., :2]), data), tf.cond(
                data[0, 0, 0, 0] > 0, call, call
            )

        before = ours()
        with tfr.backend("portable"):
            traced = tf.function(sample, autograph=False)
            traced(IMAGE)
        self.assertNotEmpty(ours() - before)
        del traced
        self.assertEmpty(ours() - before)

    def test_a_missing_private_name_costs_one_feature(self):
        run_python(_LATER_TENSORFLOW)
