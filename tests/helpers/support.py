"""What the TensorFlow tests share. They run on the GPU wherever there is one."""

import contextlib
import shutil
import tempfile
import warnings

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler
from tests.helpers.processes import ROOT, output_of, run_python, start_python  # noqa: F401
from tests.helpers.sampling import Sampling
from tf_resampler._native import loader

DATA = ROOT / "tests" / "data"
# Shapes are checked by the op where it runs, and by Python where it traces.
BAD_ARGUMENT = (ValueError, tf.errors.InvalidArgumentError)
HAS_KERNELS = loader.library is not None
HAS_XLA_KERNELS = HAS_KERNELS and loader.library.has_xla
# The backend that a user gets on this machine.
BEST_BACKEND = "native" if HAS_KERNELS else "portable"
BACKENDS = ("native", "portable") if HAS_KERNELS else ("portable",)
needs_kernels = pytest.mark.skipif(not HAS_KERNELS, reason="needs the kernels")


class Case(Sampling, tf.test.TestCase):
    """Runs each test under one backend, with seeded random numbers.

    A native case is skipped where there are no kernels. To test the portable path too, subclass the
    case with `backend = "portable"`. Where one backend is enough, set `backend = BEST_BACKEND`.
    Mark a single test that calls the kernels, or compares with them, with `needs_kernels`.
    """

    backend = "native"

    def setUp(self):
        if self.backend == "native" and not HAS_KERNELS:
            self.skipTest("needs the kernels")
        # Seeding TensorFlow would empty its cache of eager ops. Tests draw from `self.random`.
        self._set_default_seed = False
        super().setUp()
        self.random = np.random.default_rng(7)
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.stack.enter_context(tf_resampler.backend(self.backend))
        if not HAS_KERNELS:  # The warning of the backend "auto" is then due.
            self.stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "tf_resampler takes")

    def get_temp_dir(self):
        """Under xdist, TensorFlow would put "<string>" in the name, which Windows refuses."""
        if self._tempdir is None:
            self._tempdir = tempfile.mkdtemp()
            self.addCleanup(shutil.rmtree, self._tempdir, ignore_errors=True)
        return self._tempdir

    def close(self, actual, expected, tolerance, note=""):
        """Equal shapes, and an error within `tolerance` of the largest value, or of 1."""
        actual, expected = np.asarray(actual), np.asarray(expected)
        self.assertEqual(actual.shape, expected.shape, note)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(
            actual, expected, rtol=0, atol=tolerance * scale, err_msg=str(note)
        )

    def differences(self, function, x, step=1e-6):
        """As `central_differences`, but its many calls take the kernels where there are any."""
        return on_best_backend(central_differences, function, x, step)

    def noise(self, *shape, dtype=np.float32):
        return self.random.standard_normal(shape).astype(dtype)

    def compiled(self, function):
        """Under XLA, which takes the portable path in TensorFlow versions that cannot call ours."""
        if self.backend != "portable" and not HAS_XLA_KERNELS:
            self.stack.enter_context(tf_resampler.backend("auto"))
            self.stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "tf_resampler takes")
        return tf.function(function, jit_compile=True)


def gradients(function, *inputs, upstream=None):
    """The result, and its gradient to each input."""
    inputs = [tf.convert_to_tensor(x) for x in inputs]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = function(*inputs)
    upstream = None if upstream is None else tf.cast(upstream, result.dtype)
    return [result, *map(tf.convert_to_tensor, tape.gradient(result, inputs, upstream))]


def on_best_backend(function, *arguments):
    """What to expect of a traced call. With no kernels, that is the eager portable result."""
    with tf_resampler.backend(BEST_BACKEND):
        return function(*arguments)


def central_differences(function, x, step=1e-6):
    """The gradient of a scalar function."""
    x = np.asarray(x, np.float64)
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    changes = [
        float(function(tf.constant(x + h))) - float(function(tf.constant(x - h))) for h in steps
    ]
    return np.reshape(changes, x.shape) / (2 * step)


def is_refused_by_old_xla(error):
    """That of 2.15 refuses sizes that it cannot prove equal, even in a sum of masked tensors."""
    return tf.__version__.startswith("2.15.") and "Fail to proof" in error.message


def keras_version():
    """The version of `tf.keras`, as numbers. Keras 2 does not tell its minor version."""
    version = tf.keras.version() if hasattr(tf.keras, "ops") else "2"
    return tuple(map(int, version.split(".")[:2]))


def op_types(concrete):
    graph = concrete.graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    return [node.op for node in nodes]
