"""The CUDA kernels through their C interface, with no TensorFlow.

They run as host code, unless TF_RESAMPLER_TEST_LIBRARY names a build for the GPU, as
`python -m tools.gpu` does. PyTorch then provides the memory.
"""

import os
import unittest

import numpy as np

from tests.helpers import reference
from tools import c_interface, standalone
from tools.c_interface import GRAD_DATA, GRAD_WARP, OUTPUT

GPU_LIBRARY = os.environ.get("TF_RESAMPLER_TEST_LIBRARY")


class CudaTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.kernels = c_interface.CudaKernels(GPU_LIBRARY or standalone.cuda_library(emulated=True))

    def setUp(self):
        self.random = np.random.default_rng(3)

    def launch(self, results, data, warp, upstream, fill_value=0.0, **options):
        problem = c_interface.describe(results, data, warp, **options)
        arrays = {
            "data": data,
            "warp": warp,
            "grad_output": upstream,
            "fill": np.array([fill_value], data.dtype),
        }
        outputs = {
            OUTPUT: ("output", upstream),
            GRAD_DATA: ("grad_data", data),
            GRAD_WARP: ("grad_warp", warp),
        }
        wanted = {
            name: np.full(like.shape, np.nan, like.dtype)
            for bit, (name, like) in outputs.items()
            if results & bit
        }
        arrays |= {
            **wanted,
            "scratch": np.full(self.kernels.scratch_bytes(problem), 0x55, np.uint8),
        }
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        if not GPU_LIBRARY:
            self.kernels.run(
                problem, c_interface.Buffers(**{k: v.ctypes.data for k, v in arrays.items()})
            )
            return [arrays[name] for name in wanted]
        import torch

        tensors = {name: torch.from_numpy(array).cuda() for name, array in arrays.items()}
        self.kernels.run(
            problem, c_interface.Buffers(**{k: v.data_ptr() for k, v in tensors.items()})
        )
        return [tensors[name].cpu().numpy() for name in wanted]

    def check(self, data, warp, upstream, tolerance, deterministic=False, **options):
        actual = self.launch(OUTPUT, data, warp, upstream, **options)
        actual += self.launch(
            GRAD_DATA | GRAD_WARP, data, warp, upstream, deterministic=deterministic, **options
        )
        upstream = upstream.astype(np.float64)
        expected = [
            reference.sample(data, warp, **options),
            reference.grad_data(data.shape, warp, upstream, **options),
            reference.grad_warp(data, warp, upstream, **options),
        ]
        for found, wanted in zip(actual, expected, strict=True):
            bound = tolerance * np.abs(wanted).max(initial=1)
            np.testing.assert_allclose(
                found, wanted, 0, bound, err_msg=f"{data.shape} {data.dtype} {options}"
            )

    def test_every_option(self):
        for rank in (1, 2, 3):
            for options in reference.every_option():
                dtype, tolerance = [(np.float32, 5e-6), (np.float64, 1e-11)][
                    self.random.integers(2)
                ]
                options["smoothing"] = float(self.random.choice([0, 0.75])) * (
                    options["gradient"] == "smooth"
                )
                scene = reference.scene(self.random, rank, self.random.integers(1, 5), dtype)
                self.check(
                    *scene, tolerance, bool(self.random.integers(2)), fill_value=1.5, **options
                )

    def test_second_derivatives(self):
        for options in reference.every_option():
            self.check(*reference.scene(self.random, 2), 1e-9, order=[0, 1], **options)

    def test_specialised_kernels(self):
        for rank, interpolation in ((2, "linear"), (3, "linear"), (2, "cubic")):
            for index, channels in enumerate([1, 2, 3, 4, 5, 8, 21, 132, 1, 3]):
                half = index >= 7
                data, warp, upstream = reference.scene(
                    self.random, rank, channels, np.float32, 30, [6, 8, 7][:rank]
                )
                data, upstream = (
                    x.astype(np.float16 if half else np.float32) for x in (data, upstream)
                )
                options = {
                    "interpolation": interpolation,
                    "fill_mode": reference.FILL_MODES[index % 5],
                    "fill_value": index % 2,
                }
                self.check(data, warp, upstream, 2**-10 if half else 5e-6, **options)

    def test_tiles(self):
        for spatial, interpolation in (
            ((37, 44), "linear"),
            ((35, 33), "cubic"),
            ((9, 10, 20), "linear"),
        ):
            for channels, fill_mode in zip((1, 2, 3, 4, 1), reference.FILL_MODES, strict=True):
                grid = reference.pixel_grid(*spatial)
                warp = (grid + self.random.uniform(-2, 2, grid.shape)).astype(np.float32)
                data, upstream = self.random.standard_normal((2, 1, *spatial, channels), np.float32)
                self.check(
                    data, warp, upstream, 5e-6, interpolation=interpolation, fill_mode=fill_mode
                )

    def test_many_points_on_one_pixel_carry_out_of_the_tile(self):
        warp = np.full((1, 40, 40, 2), 1.25, np.float32)
        for sign in (1, -1):
            upstream = (sign * self.random.uniform(0.5, 1, (1, 40, 40, 3))).astype(np.float32)
            self.check(np.ones((1, 4, 4, 3), np.float32), warp, upstream, 5e-6)

    def test_each_magnitude_keeps_its_accuracy(self):
        magnitudes = 10.0 ** np.arange(-20, 21, 5)
        band = self.random.integers(len(magnitudes), size=(1, 2000))
        warp = self.random.uniform(0, 3, (1, 2000, 2)) + np.stack([0 * band, 4 * band], -1)
        upstream = (magnitudes[band] * self.random.uniform(0.5, 1, band.shape))[..., None]
        for dtype, tolerance in ((np.float32, 2e-6), (np.float64, 1e-13)):
            arrays = [
                x.astype(dtype) for x in (np.zeros((1, 4 * len(magnitudes), 4, 1)), warp, upstream)
            ]
            expected = reference.grad_data(arrays[0].shape, *arrays[1:])
            for deterministic in (False, True):
                (actual,) = self.launch(GRAD_DATA, *arrays, deterministic=deterministic)
                np.testing.assert_allclose(actual, expected, tolerance)
            order = self.random.permutation(2000)
            (shuffled,) = self.launch(
                GRAD_DATA, arrays[0], arrays[1][:, order], arrays[2][:, order], deterministic=True
            )
            np.testing.assert_array_equal(shuffled, actual)

    def test_infinite_terms(self):
        warp = np.float32([[[0, 0], [1, 0], [1, 0], [2, 0], [0, 1], [9, 9]]])
        upstream = np.float32([np.inf, np.inf, -np.inf, np.nan, 3, np.nan]).reshape(1, 6, 1)
        for deterministic in (False, True):
            (actual,) = self.launch(
                GRAD_DATA,
                np.zeros((1, 2, 3, 1), np.float32),
                warp,
                upstream,
                deterministic=deterministic,
            )
            np.testing.assert_array_equal(actual[0, ..., 0], [[np.inf, np.nan, np.nan], [3, 0, 0]])

    def test_a_batch_beyond_the_grid_limit(self):
        data = self.random.random((65_540, 2, 2, 1), np.float32)
        (actual,) = self.launch(
            OUTPUT, data, np.full((65_540, 1, 2), 0.5, np.float32), data[:, 0, :1]
        )
        np.testing.assert_allclose(actual[:, 0], data.mean((1, 2)), 1e-6)
