"""What the TensorFlow tests share. They run on the GPU wherever there is one."""

import contextlib
import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler
from tf_resampler._native import loader

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
# Shapes are checked by the op where it runs, and by Python where it traces.
BAD_ARGUMENT = (ValueError, tf.errors.InvalidArgumentError)
HAS_KERNELS = loader.library is not None
HAS_XLA_KERNELS = HAS_KERNELS and loader.library.has_xla
# The backend that a user gets on this machine.
BEST_BACKEND = "native" if HAS_KERNELS else "portable"
needs_kernels = pytest.mark.skipif(not HAS_KERNELS, reason="needs the kernels")


class Case(tf.test.TestCase):
    """Runs each test under one backend, with seeded random numbers.

    A native case is skipped where there are no kernels. To test the portable path too, subclass the
    case with `backend = "portable"`. Where one backend is enough, set `backend = BEST_BACKEND`.
    Mark a single test that calls the kernels, or compares with them, with `needs_kernels`.
    """

    backend = "native"

    def setUp(self):
        if self.backend == "native" and not HAS_KERNELS:
            self.skipTest("needs the kernels")
        super().setUp()
        self.random = np.random.default_rng(7)
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.stack.enter_context(tf_resampler.backend(self.backend))

    def close(self, actual, expected, tolerance, note=""):
        """Equal shapes, and an error within `tolerance` of the largest value, or of 1."""
        actual, expected = np.asarray(actual), np.asarray(expected)
        self.assertEqual(actual.shape, expected.shape, note)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(
            actual, expected, rtol=0, atol=tolerance * scale, err_msg=str(note)
        )

    def noise(self, *shape, dtype=np.float32):
        return self.random.standard_normal(shape).astype(dtype)

    def compiled(self, function):
        """Under XLA, which takes the portable path in TensorFlow versions that cannot call ours."""
        if self.backend == "native" and not HAS_XLA_KERNELS:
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


def op_types(concrete):
    graph = concrete.graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    return [node.op for node in nodes]


def start_python(source, *arguments, folder=ROOT, **environment):
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=folder, env={**os.environ, **environment}, **pipes)


def output_of(process):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, output[-4000:] + errors[-4000:]
    return output


def run_python(source, *arguments, **options):
    return output_of(start_python(source, *arguments, **options))
