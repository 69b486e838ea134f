"""The CUDA kernels that make matrices, and the bins of `roi_align`."""

import numpy as np
import pytest

from tests.kernels.running import prepare_bins, run


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rotations_map_centre_to_centre(dtype):
    angles = np.linspace(-np.pi, np.pi, 301).astype(dtype)
    layouts = np.zeros((1, 5, 8, 0), np.float32), np.zeros((1, 7, 3, 0), np.float32)
    (matrices,) = run("ResamplerV2Matrices", [angles, *layouts], form="rotation")
    tolerance = {"rtol": 0, "atol": 8 * np.finfo(dtype).eps}
    np.testing.assert_allclose(matrices[..., 0], np.c_[np.cos(angles), np.sin(angles)], **tolerance)
    np.testing.assert_allclose(matrices @ [1, 3, 1], [[3.5, 2]] * 301, **tolerance)
    np.testing.assert_array_equal(matrices[225, :, :2], [[0, -1], [1, 0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_boxes_get_their_levels_frames_and_counts(dtype):
    corners = np.array([[8, 16, 120, 128], [0, 0, 224, 224], [4, 4, 4, 2000]], dtype)
    frames, counts = prepare_bins(corners, np.array([1 / 8, 1 / 16], dtype), (7, 2))
    np.testing.assert_array_equal(frames[:, 0], [[0.5, 1.5], [-0.5, -0.5], [0, 0]])
    np.testing.assert_array_equal(frames[:, 1], [[14, 14], [14, 14], [0, 249.5]])
    np.testing.assert_array_equal(counts, [[0, 2, 7], [1, 2, 7], [0, 0, 125]])
