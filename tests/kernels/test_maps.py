"""The CUDA kernel that makes matrices."""

import numpy as np
import pytest

from tests.kernels.running import run


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rotations_map_centre_to_centre(dtype):
    angles = np.linspace(-np.pi, np.pi, 301).astype(dtype)
    layouts = np.zeros((1, 5, 8, 0), np.float32), np.zeros((1, 7, 3, 0), np.float32)
    (matrices,) = run("ResamplerV2Matrices", [angles, *layouts], form="rotation")
    tolerance = {"rtol": 0, "atol": 8 * np.finfo(dtype).eps}
    np.testing.assert_allclose(matrices[..., 0], np.c_[np.cos(angles), np.sin(angles)], **tolerance)
    np.testing.assert_allclose(matrices @ [1, 3, 1], [[3.5, 2]] * 301, **tolerance)
    np.testing.assert_array_equal(matrices[225, :, :2], [[0, -1], [1, 0]])
