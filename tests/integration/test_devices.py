"""Which devices take the kernels, and what `info` and `check` say of them."""

import contextlib
import io
import unittest
import warnings
from unittest import mock

import numpy as np
import tensorflow as tf

import tf_resampler
from tests.helpers.support import BEST_BACKEND, Case, needs_kernels, op_types, run_python
from tf_resampler import _backend
from tf_resampler._check import report, trials
from tf_resampler._native import gpu

DATA, WARP = np.ones((1, 2, 1), np.float32), np.full((1, 1, 1), 0.5, np.float32)
HAS_GPU = bool(tf.config.get_visible_devices("GPU"))


def scope(device):
    return tf.device(device) if device else contextlib.nullcontext()


def printed(function):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        result = function()
    return output.getvalue(), result


@needs_kernels
class UnfitGpuTest(Case):
    """GPU:0 is the driver's third, and cannot run the kernels. GPU:1 can."""

    backend = "auto"

    def setUp(self):
        super().setUp()
        self.obstacle = mock.Mock(side_effect=lambda ordinal: "no NVRTC" * (ordinal == 2))
        pretence = {"ordinals": lambda: [2, 0], "describe": lambda _: "sm_90"}
        self.stack.enter_context(mock.patch.multiple(gpu, obstacle=self.obstacle, **pretence))
        for cached in (_backend._has_gpus, _backend._eager_obstacles, _backend._warn_once):
            cached.cache_clear()
            self.addCleanup(cached.cache_clear)
        self.warnings = self.stack.enter_context(warnings.catch_warnings(record=True))
        warnings.filterwarnings("always", "tf_resampler takes")

    def our_warnings(self):
        return [str(w.message) for w in self.warnings if "tf_resampler takes" in str(w.message)]

    def traces_native(self, inner="", outer=""):
        def function(data):
            with scope(inner):
                # A branch is a graph of its own.
                return tf.cond(
                    data[0, 0, 0] > 0, lambda: tf_resampler.resampler(data, WARP), lambda: data
                )

        with scope(outer):
            return "ResamplerV2" in op_types(tf.function(function).get_concrete_function(DATA))

    def test_eager_calls_follow_their_scope_and_warn_once(self):
        for device, native in (("", False), ("CPU:0", True), ("GPU:0", False), ("GPU:1", True)):
            with scope(device):
                self.assertEqual(_backend.is_native(DATA), native, device)
        (warning,) = self.our_warnings()
        self.assertIn("GPU:0 cannot run the kernels: no NVRTC", warning)

    def test_the_innermost_scope_decides_in_a_graph(self):
        self.assertFalse(self.traces_native())
        self.assertFalse(self.traces_native("GPU", "CPU:0"))
        self.assertTrue(self.traces_native("CPU:0", "GPU:0"))
        self.assertTrue(self.traces_native("/job:localhost", "GPU:1"))

    def test_calls_on_the_cpu_leave_the_gpus_alone(self):
        self.assertTrue(self.traces_native(outer="CPU:0"))
        dataset = tf.data.Dataset.from_tensors(DATA).map(lambda x: tf_resampler.resampler(x, WARP))
        self.close(next(iter(dataset)), [[[1]]], 0)
        self.obstacle.assert_not_called()
        self.assertEmpty(self.our_warnings())

    def test_native_raises(self):
        with tf_resampler.backend("native"):
            with self.assertRaisesRegex(RuntimeError, "GPU:0 .* no NVRTC"):
                tf_resampler.resampler(DATA, WARP)
            with tf.device("CPU:0"):
                self.close(tf_resampler.resampler(DATA, WARP), [[[1]]], 0)

    def test_info_and_check_name_it(self):
        with mock.patch.object(trials, "every_trial", list):
            text, passed = printed(report.check)
        self.assertFalse(passed)
        for line in ("GPU:0: +portable path: no NVRTC", "GPU:1: +native kernels, sm_90"):
            self.assertRegex(text, line)


class DeviceTest(Case):
    backend = BEST_BACKEND

    def test_hidden_and_split_gpus_keep_their_ordinals(self):
        visible = [tf.config.PhysicalDevice(f"/physical_device:GPU:{n}", "GPU") for n in (3, 1)]
        with mock.patch.multiple(
            tf.config,
            get_visible_devices=lambda _: visible,
            get_logical_device_configuration={visible[1]: ["a", "b"]}.get,
        ):
            self.assertEqual(gpu.ordinals(), [1, 1, 3])
            with tf.Graph().as_default():  # a Session may yet choose other GPUs
                self.assertEmpty(gpu.ordinals())

    @needs_kernels
    def test_a_gpu_that_does_not_exist_has_an_obstacle(self):
        self.assertRegex(gpu.obstacle(999), "libcuda|CUDA")

    @needs_kernels
    def test_check_passes(self):
        text, passed = printed(report.check)
        self.assertTrue(passed, text)
        self.assertRegex(text, r"deterministic gradients +eager ok")

    @needs_kernels
    def test_check_sees_a_wrong_result(self):
        for wrong in (1.001, np.nan):
            trial = trials.every_trial()[0]
            trial.expected[0][1, 5, 5, 2] = wrong * trial.expected[0].max()
            with mock.patch.object(trials, "every_trial", return_value=[trial]):
                text, passed = printed(report.check)
            self.assertFalse(passed)
            self.assertIn("eager FAILED", text)

    @unittest.skipUnless(HAS_GPU, "needs a GPU")
    def test_stored_ops_run_on_a_gpu_without_the_kernels(self):
        program = """
            from tf_resampler import _backend
            from tf_resampler._check import trials
            from tf_resampler._native import gpu
            _backend._gpu_obstacle = lambda _: ''  # as if the ops had been stored
            assert gpu.obstacle(gpu.ordinals()[0])
            assert all(t.error_on("GPU:0", False) <= t.tolerance for t in trials.every_trial())
        """
        run_python(program, TF_RESAMPLER_CUDA="0")
        run_python(program, TF_RESAMPLER_NVRTC="/no/such/libnvrtc.so")
