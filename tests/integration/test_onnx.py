"""Exports to ONNX, run in onnxruntime against the kernels."""

import contextlib
import functools
import itertools
import os
import re
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import parameterized

import tf_resampler as tfr
from tests.helpers.every_function import CALLS, IMAGE
from tests.helpers.support import ROOT, Case, run_python
from tests.integration.test_sums import CALLS as SUMS
from tf_resampler import fields, image, layers
from tf_resampler._core.options import FILL_MODES, INTERPOLATIONS
from tf_resampler.image import transform_ops

tf2onnx = pytest.importorskip("tf2onnx")
onnxruntime = pytest.importorskip("onnxruntime")

_random = np.random.default_rng(0)


def _uniform(*shape, scale=1.0):
    return (_random.uniform(-1, 1, shape) * scale).astype(np.float32)


def _channels(x, count):
    return x[..., :count]


_MOVES, _PLACES = _uniform(2, 7, 7, 2, scale=2), _uniform(2, 5, 2, scale=3) + 3
_FLAT = _uniform(2, 8, scale=0.1) + np.float32([1, 0, 0, 0, 1, 0, 0, 0])
_LINEAR = {"interpolation": "bilinear"}
# With those of CALLS and SUMS, these are all the public functions.
EVERY = CALLS | {
    "spline_filter": (lambda x, k: k * tfr.spline_filter(x, 2), _uniform(1)),
    "shear_x": (lambda x, k: image.shear_x(x, k, 0.5, **_LINEAR), _uniform(2)),
    "shear_y": (lambda x, k: image.shear_y(x, k, 0.5), _uniform(2)),
    "translate_xy": (lambda x, t: image.translate_xy(x, t, 0.5), _uniform(2, 2, scale=3)),
    "compose_transforms": (lambda _, t: image.compose_transforms([t, t * 1.1]), _FLAT),
    "angles_to_projective_transforms": (
        lambda _, a: image.angles_to_projective_transforms(a, 7, 5),
        _uniform(2),
    ),
    "translations_to_projective_transforms": (
        lambda _, t: image.translations_to_projective_transforms(t),
        _uniform(2, 2),
    ),
    "flat_transforms_to_matrices": (
        lambda _, t: transform_ops.flat_transforms_to_matrices(t),
        _FLAT,
    ),
    "matrices_to_flat_transforms": (
        lambda _, m: transform_ops.matrices_to_flat_transforms(m),
        _uniform(2, 3, 3) + 2,
    ),
    "interpolate_spline": (lambda _, p: image.interpolate_spline(p, p * p, p + 0.3, 2), _PLACES),
    "sparse_image_warp": (lambda x, p: image.sparse_image_warp(x, p, p + p * p / 40)[0], _PLACES),
    "Transform": (
        lambda x, m: tfr.Transform(m, tf.shape(x)[1:3], (5, 6)).inverse().inverse().apply(x),
        _FLAT[:, :6].reshape(2, 2, 3),
    ),
    "fields.warp": (fields.warp, _MOVES),
    "fields.compose": (lambda x, u: fields.compose(_channels(x, 2), u), _MOVES),
    "fields.invert": (lambda _, u: fields.invert(tf.nn.relu(u) / 12, tolerance=1e-6), _MOVES),
    "fields.warp_points": (lambda x, p: fields.warp_points(p, _channels(x, 2)), _PLACES),
    "fields.from_matrix": (
        lambda _, m: fields.from_matrix(m, (4, 5), centred=True),
        _FLAT[:, :6].reshape(2, 2, 3),
    ),
    "resize by a spline": (
        lambda x, k: k * tfr.resize(x, (5, 9), "spline2", preserve_aspect_ratio=True),
        np.float32([2]),
    ),
    "fields.integrate": (lambda _, u: fields.integrate(u, 2), _MOVES),
    "fields.jacobian_determinant": (lambda _, u: fields.jacobian_determinant(u), _MOVES),
    "fields.resize": (lambda _, u: fields.resize(u, (4, 9)), _MOVES),
    "fields.from_control_points": (lambda _, p: fields.from_control_points(p, (6, 8), 2), _MOVES),
}
_QUICK = [("resampler", 15), ("rotate", 18), ("resize", 15), ("grid_sample", 18), ("splat", 15)]

_ADDONS = """
    import tf_resampler
    from tests.integration.test_onnx import np, rim, session_of, tf, tf2onnx
    tf_resampler.register_addons_ops(), tf_resampler.register_onnx_ops()
    inputs = np.float32(np.random.default_rng(0).random((2, 4, 5, 3))), rim(4, 5)
    @tf.function(input_signature=[tf.TensorSpec(x.shape) for x in inputs], autograph=False)
    def sample(*given):
        return given[0].graph.create_op("Addons>Resampler", list(given), name="old").outputs[0]
    model, _ = tf2onnx.convert.from_function(sample, sample.input_signature, opset=16)
    (result,) = session_of(model.SerializeToString())(*inputs)
    print(np.allclose(result, tf_resampler.resampler(*inputs), 0, 1e-5))
"""


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    names = [given.name for given in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def kinds_of(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from kinds_of(attribute.g)


def of_any_size(array):
    """Only the last axis is known."""
    return tf.TensorSpec([None] * (array.ndim - 1) + [array.shape[-1]], array.dtype)


def rim(*sizes, far=4096):
    """Every combination of points on, between and beyond the outermost pixels, and void ones."""
    void = [np.nan, np.inf, -np.inf, far]
    axes = [[-7.25, -1, -0.5, 0, 0.5, 1.25, n - 1, n - 0.5, n, n + 1.5, *void] for n in sizes[::-1]]
    points = np.stack(np.meshgrid(*axes), -1).astype(np.float32)
    return np.stack([points, points[::-1]])


class OnnxCase(Case, parameterized.TestCase):
    # tf2onnx's optimisers take most of its time. Keras's exports below always have them.
    optimised = bool(os.getenv("TF_RESAMPLER_TEST_ONNX_OPTIMISERS"))

    def setUp(self):
        super().setUp()
        tfr.register_onnx_ops()

    def export(self, function, specs, opset):
        traced = tf.function(lambda *inputs: function(*inputs), autograph=False)
        skipping = mock.patch("tf2onnx.optimizer.optimize_graph", lambda graph, *_, **__: graph)
        with contextlib.nullcontext() if self.optimised else skipping:
            model, _ = tf2onnx.convert.from_function(traced, specs, opset=opset)
        self.assertEqual({node.domain for node in model.graph.node}, {""})
        self.kinds = list(kinds_of(model.graph))
        return session_of(model.SerializeToString())

    def check(self, function, *cases, opset, specs=None, tolerance=1e-5):
        """One export serves all the cases."""
        run = self.export(function, specs or list(map(of_any_size, cases[0])), opset)
        for inputs in cases:
            expected = tf.nest.flatten(function(*map(tf.constant, inputs)))
            for k, (ours, theirs) in enumerate(zip(run(*inputs), expected, strict=True)):
                note = f"result {k} of {[x.shape for x in inputs]}"
                self.assertEqual(ours.dtype, theirs.dtype.as_numpy_dtype, note)
                if theirs.dtype.is_floating:
                    self.close(ours, theirs, tolerance, note)
                else:
                    self.assertAllEqual(ours, theirs, note)

    def on_rims(self, *shapes, **options):
        return [(self.noise(2, *shape, 3), rim(*shape, **options)) for shape in shapes]


class FunctionsTest(OnnxCase):
    def test_every_public_function_has_a_case(self):
        no_tensors = {"backend", "fields", "image", "layers"}
        names = {*tfr.__all__, *image.__all__, *(f"fields.{name}" for name in fields.__all__)}
        names = {name for name in names - no_tensors if not name.startswith("register_")}
        self.assertEqual(names - set(EVERY) - {name.split()[0] for name in SUMS}, set())

    def test_every_op_has_a_converter_or_a_refusal(self):
        from tf_resampler._onnx import equivalents

        sources = "".join(path.read_text("utf-8") for path in (ROOT / "cc" / "ops").glob("*.cc"))
        declared = re.findall(r'\{\s*"([\w>]+)",\s*(?:"\w+: |\w+ \+ ")', sources)
        self.assertCountEqual([*equivalents.EQUIVALENTS, *equivalents.REFUSED], declared)

    @parameterized.parameters(_QUICK)
    def test_function(self, name, opset):
        self.check_function(name, opset)

    @parameterized.parameters([x for x in itertools.product(EVERY, (15, 18)) if x not in _QUICK])
    @pytest.mark.exhaustive
    def test_other_function(self, name, opset):
        self.check_function(name, opset)

    def check_function(self, name, opset):
        """Opset 15 gets known image sizes, and 18 unknown ones, down to single pixels."""
        function, other = EVERY[name]
        # Without them, tf2onnx's `tf.map_fn` is no valid graph.
        self.optimised |= name in ("interpolate_spline", "sparse_image_warp")
        if opset == 15:
            batch = (
                None if len(other) == len(IMAGE) and name != "scale_and_translate" else len(other)
            )
            specs = [tf.TensorSpec([None, 7, 7, 6]), tf.TensorSpec([batch, *other.shape[1:]])]
            return self.check(function, (IMAGE, other), opset=opset, specs=specs)
        dense = other.shape[1:3] == (7, 7) and name != "fields.from_control_points"
        cases = [
            (IMAGE[:, :h, :w], other[:, :h, :w] if dense else other)
            for h, w in ((7, 7), (1, 4), (3, 1), (1, 1))
        ]
        specs = [of_any_size(IMAGE), of_any_size(other) if dense else tf.TensorSpec(other.shape)]
        self.check(function, *cases, opset=opset, specs=specs)


@pytest.mark.exhaustive
class SamplerTest(OnnxCase):
    @parameterized.parameters(itertools.product(FILL_MODES, (15, 16)))
    def test_fill_modes_on_the_rim(self, fill_mode, opset):
        def sample(x, w):
            return [
                tfr.resampler(x, w, interpolation=name, fill_mode=fill_mode, fill_value=fill)
                for name, fill in (("linear", [1.0, np.nan, -2.0]), ("nearest", 0.0))
            ]

        self.check(sample, *self.on_rims((4, 5), (1, 3), (2, 1), (1, 1), far=3e9), opset=opset)
        self.assertEqual("GridSample" in self.kinds, opset == 16 and fill_mode != "wrap")

    @parameterized.parameters(sorted(set(INTERPOLATIONS.values()) & set(INTERPOLATIONS)))
    def test_interpolations_of_a_signal(self, name):
        mode = FILL_MODES[len(name) % len(FILL_MODES)]
        sample = functools.partial(tfr.resampler, interpolation=name, fill_mode=mode)
        self.check(sample, *self.on_rims((6,), (1,)), opset=15)

    @parameterized.parameters(15, 16)
    def test_edges_holes_and_labels(self, opset):
        def sample(x, w):
            labels, grid = (
                tf.cast(x > 0, tf.int64) + tf.cast(x > 0.5, tf.int64) + 2**60,
                w[:, :8, :8] * 1.5,
            )
            return [
                tfr.resampler(x, w, cutoff=0.5, fill_value=7),
                tfr.resampler(x, w, cutoff=0, fill_mode="mirror"),
                tfr.resampler(x, w, skip_nan=True, fill_value=np.nan),
                tfr.resize(x, (3, 7), "area", skip_nan=True),
                tfr.resampler(labels, w, interpolation="majority"),
                tfr.resampler(tf.round(x), grid, interpolation="majority", antialias=True),
                tfr.resize(labels, (2, 3), "majority", antialias=True),
            ]

        whole, (holed, points) = self.on_rims((4, 5), (7, 3))
        self.check(
            sample, whole, (np.where(holed > 1, np.float32("nan"), holed), points), opset=opset
        )

    def test_grid_sample_node(self):
        def sample(x, w):
            return [
                tfr.resampler(x, w),
                tfr.resampler(x, w, interpolation="cubic_sharp", indexing="ij"),
                tfr.resampler(x, w[:1], shared_warp=True),
                tfr.resampler(x, w[:, 3], fill_mode=("mirror", "nearest")),
                tfr.resampler(x, w[:, 4, 5]),
                tfr.grid_sample(x, w / 8, align_corners=True),
                tfr.grid_sample(x, w / 4, "nearest"),
                tfr.grid_sample(x, w / 8, padding_mode="reflection"),
            ]

        one_image, empty = (self.noise(1, 4, 5, 3), rim(4, 5)), (IMAGE[:0, ..., :3], rim(7, 7)[:0])
        self.check(sample, *self.on_rims((4, 9), (1, 3), (1, 1)), one_image, empty, opset=16)
        self.assertEqual(self.kinds.count("GridSample"), 8)

    def test_batches_that_do_not_pair_fail_when_run(self):
        data, warp = self.noise(2, 4, 5, 3), self.noise(4, 3, 3, 2)
        run = self.export(tfr.resampler, [of_any_size(data), of_any_size(warp)], 16)
        with self.assertRaisesRegex(Exception, "batch"):
            run(data, warp)

    def test_planes_that_share_a_grid(self):
        case = self.noise(2, 3, 4, 5), self.noise(2, 3, 3, 2)
        sample = functools.partial(tfr.grid_sample, data_format="channels_first")
        self.check(sample, case, opset=16, specs=[tf.TensorSpec(x.shape) for x in case])

    def test_volumes(self):
        self.check(tfr.resampler, *self.on_rims((3, 4, 2), (1, 2, 1)), opset=16)

    @parameterized.parameters("uint8", "int16", "int64", "bool", "float16", "float64")
    def test_dtypes(self, dtype):
        def sample(x, w):
            names = ["nearest"] if dtype == "bool" else ["nearest", "linear"]
            return [tfr.resampler(x, w, interpolation=name, fill_value=1) for name in names] + [
                tfr.resize(x, (3, 7), name) for name in names
            ]

        data = self.random.integers(0, 2 if dtype == "bool" else 200, (2, 4, 5, 3)).astype(dtype)
        tolerance = {"float16": 1e-3, "float64": 1e-12}.get(dtype, 1e-5)
        self.check(sample, (data, rim(4, 5)), opset=16, tolerance=tolerance)

    @parameterized.parameters(15, 16)
    def test_nans_long_axes_and_no_points(self, opset):
        holed, long = self.noise(2, 4, 5, 3), self.noise(2, 2, 100_000, 3)
        holed[:, 1, 1] = np.nan
        cases = [
            (holed, rim(4, 5)[:, 3]),
            (long, rim(2, 100_000)[:, 3]),
            (holed, rim(4, 5)[:, 3, :0]),
        ]
        self.check(lambda x, w: [tfr.resampler(x, w), tfr.resize(x, (12, 15))], *cases, opset=opset)

    def test_a_thin_plate_spline_meets_its_values(self):
        self.optimised = True
        points, values = self.noise(2, 1, 6, 2)
        specs = [tf.TensorSpec(points.shape)] * 2
        run = self.export(lambda p, v: image.interpolate_spline(p, v, p, 2), specs, 16)
        self.close(run(points, values)[0], values, 1e-5)

    def test_slopes_of_one_channel(self):
        self.check(tfr.slopes, (self.noise(2, 4, 5, 1), rim(4, 5)), opset=16)

    @parameterized.parameters((15, "linear"), (16, "spline2"))
    def test_splat_on_the_rim(self, opset, interpolation):
        def splat(x, w):
            return tfr.splat(
                x, w, (4, 1), interpolation=interpolation, fill_mode=("mirror", "wrap")
            )

        self.check(splat, (self.noise(2, 14, 14, 1), rim(4, 1)), opset=opset)

    def test_antialias(self):
        def shrink(x, m):
            return tfr.affine_transform(x, m, (4, 5), antialias=True)

        matrices = np.float32([[[2.3, 1, 0], [-0.5, 3, 1]], [[0.9, 0, 0], [0, 0.8, 0]]])
        cases = [(self.noise(2, *shape, 3), matrices) for shape in ((12, 14), (1, 5))]
        self.check(
            shrink, *cases, opset=15, specs=[of_any_size(cases[0][0]), tf.TensorSpec([2, 2, 3])]
        )

    def test_antialias_of_a_volume(self):
        case = self.noise(1, 5, 6, 4, 1), self.noise(1, 2, 3, 2, 3) * 2 + 2
        self.check(functools.partial(tfr.resampler, antialias=True), case, opset=17)

    def test_op_of_addons(self):
        """In a process of its own, since the op cannot be unregistered."""
        self.assertEqual(run_python(_ADDONS).split(), ["True"])


class ResizeTest(OnnxCase):
    def images(self):
        return [(self.noise(2, *shape, 3),) for shape in ((7, 4), (1, 9), (3, 1))]

    def test_resize_node(self):
        def resize(x):
            sizes = itertools.product(((3, 9), (1, 4)), (False, True))
            planes = [tfr.resize(x, size, align_corners=corners) for size, corners in sizes]
            return [*planes, tfr.resize(tf.stack([x, -x], 1), (3, 2, 5))]

        self.check(resize, *self.images(), opset=15)
        self.assertEqual(self.kinds.count("Resize"), 5)

    @parameterized.parameters("nearest", "bicubic", "area", "gaussian")
    def test_other_methods(self, method):
        self.check(lambda x: tfr.resize(x, (3, 6), method), *self.images(), opset=15)


class RefusalTest(OnnxCase):
    def refuses(self, words, function, *specs, opset=15):
        with self.assertRaisesRegex(ValueError, f"cannot export .* to ONNX: .*{words}"):
            self.export(function, specs, opset)

    def test_complex_data(self):
        data = tf.TensorSpec([1, 4, 4, 1], tf.complex64)
        self.refuses("complex64", tfr.resampler, data, tf.TensorSpec([1, 3, 2]))

    def test_unknown_rank(self):
        def sample(x, shape):
            return tfr.resampler(tf.reshape(x, shape), tf.zeros([1, 3, 2]))

        self.refuses("unknown rank", sample, tf.TensorSpec([16]), tf.TensorSpec([None], tf.int32))

    def test_old_opset(self):
        self.refuses("opset 13", lambda x: tfr.resize(x, (2, 2)), of_any_size(IMAGE), opset=13)

    def test_gradients(self):
        for name in ("resampler", "rotate", "resize"):
            function, other = CALLS[name]

            def gradient(x, function=function, other=other):
                return tf.gradients(function(x, other) ** 2, x)

            self.refuses("gradient", gradient, tf.TensorSpec(IMAGE.shape))

    def test_a_models_own_solver_is_left_alone(self):
        traced, specs = tf.function(lambda x: tf.linalg.solve(x, x + 1)), [tf.TensorSpec([3, 3])]
        model, _ = tf2onnx.convert.from_function(traced, specs, opset=15)
        self.assertCountEqual(kinds_of(model.graph), ["Add", "MatrixSolve"])

    def test_inside_a_branch(self):
        def branching(x):
            resized = functools.partial(tfr.resize, tf.complex(x, x), (7, 7))
            return tf.cond(x[0, 0, 0, 0] > 0, lambda: tf.math.real(resized()), lambda: x)

        self.refuses("complex64", branching, tf.TensorSpec(IMAGE.shape))


@pytest.mark.skipif(not hasattr(tf.keras, "ops"), reason="Keras 2 does not export to ONNX")
class KerasTest(OnnxCase):
    @pytest.mark.exhaustive
    def test_trained_model_with_every_layer(self):
        for opset in (None, 16):
            self.check_trained_model(opset)

    def check_trained_model(self, opset):
        keras = tf.keras
        given = keras.Input((None, None, 3))
        flow = keras.layers.Conv2D(2, 3, padding="same")(given)
        theta = keras.layers.Dense(6)(keras.layers.GlobalAveragePooling2D()(given))
        x = layers.DenseImageWarp()([given, flow])
        x = layers.SpatialTransformer((5, 6))([x, theta])
        x = tfr.resize(layers.Resampler()([x, flow * 3]), (4, 4))
        model, path = keras.Model(given, x), os.path.join(self.get_temp_dir(), "model.onnx")
        model.compile("sgd", "mse")
        model.train_on_batch(self.noise(2, 6, 7, 3), self.noise(2, 4, 4, 3))
        model.export(path, format="onnx", opset_version=opset, verbose=False)
        run = session_of(path)
        for shape in ((2, 6, 7, 3), (3, 1, 5, 3)):
            inputs = self.noise(*shape)
            self.close(run(inputs)[0], model(inputs), 1e-5)

    def test_the_manual(self):
        """Its snippets need extras, so they are fenced as `py`, which only this test runs."""
        pytest.importorskip("ai_edge_litert")
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.get_temp_dir())
        page, names = ROOT / "docs" / "export.md", {}
        snippets = re.findall(r"^```py\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        self.assertLen(snippets, 4)
        for snippet in snippets:
            exec(compile(snippet, str(page), "exec"), names)
        with open("served/1/saved_model.pb", "rb") as served:
            self.assertNotIn(b"ResamplerV2", served.read() + names["converted"])
