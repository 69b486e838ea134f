"""The CUDA resize and prefilter against dense matrices, with no TensorFlow."""

import numpy as np
import pytest

from tests.helpers import reference
from tests.kernels.running import resize, run, sample


def matrix_of(old, new, interpolation, scale=None, shift=0):
    """[new, old], antialiased."""
    scale = scale or new / old
    centres = (np.arange(new)[:, None] + 0.5 - shift) / scale
    weights = reference.kernel(interpolation, (np.arange(old) + 0.5 - centres) * min(scale, 1))
    inside = (centres >= 0) & (centres <= old)
    return weights * inside / np.where(inside, weights.sum(1, keepdims=True), 1)


def multiplied(matrices, data):
    for axis, matrix in enumerate(matrices, 1):
        data = np.moveaxis(np.tensordot(matrix, data, (1, axis)), 0, axis)
    return data


@pytest.mark.parametrize(
    ("old", "new", "channels", "interpolation", "parameters"),
    [
        ((700,), (3,), 1, "linear", None),
        ((9, 80), (20, 7), 3, "cubic", None),
        ((4, 5, 6), (7, 5, 2), 12, "linear", None),
        # These scales need more taps than the sizes suggest.
        ((30, 6), (30, 40), 2, "quintic", [[0.11, 31], [2.3, -50]]),
    ],
)
def test_resize_and_its_transpose(old, new, channels, interpolation, parameters):
    random = np.random.default_rng(0)
    axes = zip(old, new, [interpolation] * len(old), *(parameters or []), strict=True)
    matrices = [matrix_of(*axis) for axis in axes]
    options = {"parameters": parameters, "interpolation": interpolation, "antialias": True}
    data, upstream = (random.uniform(0, 100, (2, *size, channels)) for size in (old, new))
    for dtype, tolerance in ((np.float64, 1e-9), (np.float16, 1e-3), (np.uint8, 1e-3)):
        stored = data.astype(dtype)
        actual = resize(stored, new, **options)
        np.testing.assert_allclose(actual, multiplied(matrices, stored), 0, tolerance)
    expected = multiplied([matrix.T for matrix in matrices], upstream)
    np.testing.assert_allclose(resize(upstream, old, transposed=True, **options), expected, 0, 1e-9)


@pytest.mark.parametrize("interpolation", ["linear", "cubic_sharp", "quintic"])
@pytest.mark.parametrize(
    ("old", "new", "channels"),
    [((6, 7), (13, 9), 3), ((8, 6), (8, 17), 8), ((6, 6, 6), (7, 9, 6), 1)],
)
def test_upsampling_takes_a_nan_only_as_far_as_its_weights(old, new, channels, interpolation):
    data = np.random.default_rng(0).random((2, *old, channels))
    matrices = [matrix_of(*axis, interpolation) for axis in zip(old, new, strict=True)]
    if interpolation == "cubic_sharp":  # It repeats the edge pixels.
        sizes = zip(old, new, strict=True)
        centres = [(np.arange(m)[None, :, None] + 0.5) * n / m - 0.5 for n, m in sizes]
        matrices = [
            reference.sample(np.eye(n)[None], x, interpolation=interpolation, fill_mode="nearest")[
                0
            ]
            for n, x in zip(old, centres, strict=True)
        ]
    expected = multiplied(matrices, data)
    data[(1, *[2] * len(old), 0)] = np.nan
    expected[multiplied([abs(m) > 1e-12 for m in matrices], np.isnan(data))] = np.nan
    np.testing.assert_allclose(resize(data, new, interpolation=interpolation), expected, 0, 1e-12)


def test_an_axis_too_long_for_its_table():
    ramp = np.arange(150_000.0)[None, :, None]
    actual = resize(ramp, (300_000,), interpolation="cubic_sharp", align_corners=True)
    centres = np.linspace(0, 149_999, 300_000)[4:-4, None]
    pixels = np.floor(centres) + np.arange(-1, 3)
    expected = (pixels * reference.kernel("cubic_sharp", pixels - centres)).sum(1)
    np.testing.assert_allclose(actual[0, 4:-4, 0], expected, 0, 1e-8)


def test_nearest_copies_labels():
    data = np.random.default_rng(0).integers(2**62, size=(2, 3, 9, 5))
    actual = resize(data, (6, 3), interpolation="nearest")
    np.testing.assert_array_equal(actual, data.repeat(2, 1)[:, :, 1::3])


@pytest.mark.parametrize("fill_mode", reference.PERIODIC)
def test_the_prefiltered_spline_passes_through_the_data(fill_mode):
    for degree, size in ((2, 1), (3, 90), (4, 2), (5, 7)):
        identity, options = np.eye(size)[None], {"degree": degree, "fill_mode": fill_mode}
        (matrix,) = run("ResamplerV2Prefilter", [identity], **options)
        spline = f"bspline{degree}".removesuffix("3")
        actual = sample(
            matrix, reference.pixel_grid(size), interpolation=spline, fill_mode=fill_mode
        )
        np.testing.assert_allclose(actual, identity, 0, 1e-13)
        (transpose,) = run("ResamplerV2Prefilter", [identity], transposed=True, **options)
        np.testing.assert_allclose(transpose[0], matrix[0].T, 0, 1e-13)
