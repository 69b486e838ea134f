"""Input pipelines, Python threads, and several devices or workers."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler
from tests.helpers import reference
from tests.helpers.support import (
    BEST_BACKEND,
    Case,
    gradients,
    needs_kernels,
    output_of,
    run_python,
    start_python,
)

_TRAIN = """
    import sys
    import numpy as np, tensorflow as tf
    if sys.argv[1] == "mirrored":
        kind = "GPU" if tf.config.list_physical_devices("GPU") else "CPU"
        halves = [tf.config.LogicalDeviceConfiguration(512 if kind == "GPU" else None)] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices(kind)[0], halves)
    import tf_resampler
    if sys.argv[1] == "mirrored":
        strategy = tf.distribute.MirroredStrategy([f"{kind}:0", f"{kind}:1"])
    else:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    assert strategy.num_replicas_in_sync == 2

    random = np.random.default_rng(0)
    image = random.random((1, 6, 7, 2), np.float32)
    warps = random.random((2, 3, 9, 2), np.float32) * 6
    def gradients(variables, warp):
        with tf.GradientTape() as tape:
            loss = tf_resampler.resampler(variables[0], warp + variables[1]) ** 2
        return tape.gradient(loss, variables)

    expected = gradients([tf.Variable(image), tf.Variable([0.0, 0.0])], warps.reshape(6, 9, 2))
    with strategy.scope():
        variables = [tf.Variable(image), tf.Variable([0.0, 0.0])]
    shares = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(warps[context.replica_id_in_sync_group])
    )

    @tf.function(autograph=False)
    def step(shares):
        parts = strategy.run(gradients, (variables, shares))
        return [strategy.reduce("sum", part, None) for part in parts]

    for actual, wanted in zip(step(shares), expected):
        np.testing.assert_allclose(actual, wanted, 1e-5, 1e-5)

    if sys.argv[1] == "mirrored":
        def replica():
            sample = tf.function(lambda: tf_resampler.resampler(image, warps[0]), autograph=False)
            return len(sample.get_concrete_function().graph.get_operations())
        with tf_resampler.backend("portable"):
            assert strategy.experimental_local_results(strategy.run(replica)) in (
                (replica(),), (replica(),) * 2
            )
    print("equal")
"""


class ConcurrencyTest(Case):
    backend = BEST_BACKEND

    def setUp(self):
        super().setUp()
        self.images = self.noise(16, 1, 150, 150, 3)
        self.warp = reference.pixel_grid(150, 150) + self.noise(1, 150, 150, 2)

    def test_parallel_dataset_map(self):
        mapped = tf.data.Dataset.from_tensor_slices(self.images).map(
            lambda x: tf_resampler.resampler(x, self.warp), 8
        )
        self.close(list(mapped), [tf_resampler.resampler(x, self.warp) for x in self.images], 1e-6)

    def test_python_threads(self):
        def work(image):
            return gradients(tf_resampler.resampler, image, self.warp)

        with ThreadPoolExecutor(8) as pool:
            for image, results in zip(self.images, pool.map(work, self.images), strict=True):
                for actual, expected in zip(results, work(image), strict=True):
                    self.close(actual, expected, 1e-6)

    @needs_kernels
    def test_backend_belongs_to_its_thread(self):
        def traces_the_op():
            with tf.Graph().as_default():
                return (
                    tf_resampler.resampler(np.ones((1, 2, 1)), np.ones((1, 1, 1))).op.type
                    == "ResamplerV2"
                )

        with tf_resampler.backend("portable"), ThreadPoolExecutor(1) as pool:
            self.assertEqual((traces_the_op(), pool.submit(traces_the_op).result()), (False, True))

    def test_mirrored_strategy(self):
        self.assertEqual(
            run_python(
                _TRAIN,
                "mirrored",
                TF_RESAMPLER_BACKEND=self.backend,
                TF_FORCE_GPU_ALLOW_GROWTH="false",
            ).strip(),
            "equal",
        )

    @pytest.mark.exhaustive
    def test_two_workers(self):
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
        configs = [
            json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}})
            for i in range(2)
        ]
        workers = [
            start_python(
                _TRAIN,
                "workers",
                TF_CONFIG=config,
                TF_RESAMPLER_BACKEND=self.backend,
                CUDA_VISIBLE_DEVICES="",
            )
            for config in configs
        ]
        for worker in workers:
            self.addCleanup(worker.kill)
        self.assertEqual([output_of(worker).strip() for worker in workers], ["equal"] * 2)
