"""The data's gradient where many points land on one pixel, though few do on average.

Ordinary float32 atomics would add 2^18 terms of 0.1 with an error of 2.5e-3.
"""

import contextlib

import numpy as np
import pytest

from tests.helpers import reference
from tests.kernels.running import ON_GPU, gradients, kernels, run, sums

TOLERANCE = 1e-3
TERM = np.float32(0.1)
SIDE = 512


def grad_data(shape, warp, upstream=None, dtype=np.float32, to_warp=False, **options):
    if upstream is None:
        upstream = np.full((*warp.shape[:-1], shape[-1]), TERM, dtype)
    return gradients(np.zeros(shape, dtype), warp, upstream, to_warp=to_warp, **options)[0]


def sums_to_data(*arrays, **options):
    return sums(*arrays, to_warp=False, to_weights=False, to_queries=False, **options)[0]


def assert_pile(gradient, index, terms):
    """All of the terms are in one pixel."""
    expected = np.zeros(gradient.shape)
    expected[index] = terms * float(TERM)
    np.testing.assert_allclose(gradient, expected, TOLERANCE)


def test_a_flow_piles_points_into_the_clamped_corner():
    side, shift = 1024, 819.2
    flow = np.full((1, side, side, 2), shift, np.float32)
    actual = grad_data((1, side, side, 1), flow, coordinates="flow", fill_mode="nearest")
    along_axis = np.r_[shift + 1, np.ones(203), 820 - shift, np.zeros(819)]
    expected = float(TERM) * np.outer(along_axis, along_axis)
    np.testing.assert_allclose(actual[0, ..., 0], expected, TOLERANCE)


@pytest.mark.parametrize("interpolation", ["nearest", "linear"])
def test_a_pile_inside_the_image_from_a_few_columns_of_points(interpolation):
    # A sample at a fixed stride would miss the odd columns. The others lie outside the image.
    warp = np.full((1, 2 * SIDE, SIDE, 2), -5, np.float32)
    warp[:, :, 1::2] = [3, 7]
    actual = grad_data((1, 40, 40, 1), warp, interpolation=interpolation)
    assert_pile(actual, (0, 7, 3), SIDE**2)


@pytest.mark.parametrize("to_warp", [False, True])
def test_many_channels(to_warp):
    warp = np.full((1, SIDE**2, 1), 5, np.float32)
    actual = grad_data((1, 300, 12), warp, to_warp=to_warp)
    assert_pile(actual, (0, 5), SIDE**2)


def test_the_warp_keeps_its_gradient_beside_a_pile():
    random = np.random.default_rng(0)
    data, upstream = random.random((1, 40, 12), np.float32), random.random((1, 20_000, 12), "f4")
    warp = random.uniform(-1, 0.5, (1, 20_000, 1)).astype(np.float32)
    to_data, to_warp = gradients(data, warp, upstream)
    np.testing.assert_allclose(to_data, reference.grad_data(data.shape, warp, upstream), TOLERANCE)
    np.testing.assert_allclose(to_warp, reference.grad_warp(data, warp, upstream), 0, 1e-5)


def test_half_precision():
    upstream = np.full((1, 4 * SIDE**2, 1), 0.03, np.float16)
    warp = np.zeros(upstream.shape, np.float32)
    actual = grad_data((1, 2000, 1), warp, upstream, np.float16)
    np.testing.assert_allclose(actual[0, 0], upstream.sum(dtype=np.float64), TOLERANCE)


def test_an_image_index_sends_a_batch_to_one_image():
    warp, image_index = np.ones((SIDE, SIDE, 1), np.float32), np.full(SIDE, 2, np.int32)
    assert_pile(grad_data((SIDE, 4, 1), warp, image_index=image_index), (2, 1), SIDE**2)


def test_a_splat():
    values, warp = np.full((1, SIDE**2, 1), TERM), np.ones((1, SIDE**2, 2), np.float32)
    layout = np.zeros((1, 30, 30, 0), np.float32)
    (actual,) = run(
        "ResamplerV2Splat", [values, warp, layout], Twarp="float", interpolation="nearest"
    )
    assert_pile(actual, (0, 1, 1), SIDE**2)


def test_a_few_stretched_points_make_a_pile():
    # Each of the 900 points has some 4,000 taps, and all of them are clamped to the corner.
    warp = 32 * reference.pixel_grid(30, 30) + np.float32(99.3)
    actual = grad_data((1, 8, 8, 1), warp, antialias=True, fill_mode="nearest")
    assert_pile(actual, (0, 7, 7), 900)


def test_terms_too_small_to_change_the_sum_still_count():
    upstream = np.ones((1, 100_000, 1), np.float32)
    upstream[0, :256] = 2**17
    actual = grad_data((1, 200, 1), np.zeros_like(upstream), upstream, interpolation="nearest")
    np.testing.assert_allclose(actual[0, 0], upstream.sum(dtype=np.float64), TOLERANCE)


def test_infinite_terms_in_a_pile():
    upstream = np.full((1, 20_000, 4), -TERM)
    upstream[0, 5], upstream[0, 900, 1] = [np.inf, np.inf, np.nan, -TERM], -np.inf
    actual = grad_data((1, 40, 4), np.zeros((1, 20_000, 1), np.float32), upstream)
    np.testing.assert_allclose(actual[0, 0], [np.inf, np.nan, np.nan, -2000], TOLERANCE)


def test_listed_sums_pile_up_in_one_group():
    warp = np.full((1, SIDE, 2, SIDE, 1), -5, np.float32)
    warp[:, :, 1] = 3
    data, weights = np.zeros((1, 300, 2), np.float32), np.ones(warp.shape[:-1], np.float32)
    actual = sums_to_data(data, warp, weights, np.full((1, SIDE, 2), TERM))
    assert_pile(actual, (0, 3, 1), SIDE**2)


def test_windows_pile_up():
    rows = 30_000
    data, centres = np.zeros((1, 300, 1), np.float32), np.full((1, rows, 1), -9, np.float32)
    weights, queries = np.ones((1, rows, 9), np.float32), np.full((1, rows, 1), TERM)
    options = {"arrangement": "window", "radius": 4, "fill_mode": "nearest"}
    assert_pile(sums_to_data(data, centres, weights, queries, **options), (0, 0), 9 * rows)


def test_one_bin_makes_a_pile():
    data, layout = np.zeros((1, 4, 4, 1), np.float32), np.zeros((1, 1, 1, 0), np.float32)
    box, samples = np.float32([[[2, 1], [0, 0]]]), np.int32([[0, SIDE, SIDE]])
    arrays = data, box, layout, np.full((1, 1, 1, 1), TERM), samples, np.int32([0])
    assert_pile(sums_to_data(*arrays, arrangement="bins", binned=1, indices=1), (0, 1, 2), 1)


@contextlib.contextmanager
def without_kernel(name):
    kernels().library.tfr_emulation_break(name.encode())
    try:
        yield
    finally:
        kernels().library.tfr_emulation_break(b"")


@pytest.mark.skipif(ON_GPU, reason="only the emulation can leave a kernel out")
@pytest.mark.parametrize(("zoom", "antialias"), [(1, False), (16, False), (0.25, True)])
def test_an_ordinary_warp_keeps_the_ordinary_scatter(zoom, antialias):
    points = int(min(256, 256 * zoom))
    warp = reference.pixel_grid(points, points) / np.float32(zoom) + np.float32(2.3)
    with without_kernel("scatter_unbiased"):
        actual = grad_data((1, 256, 256, 5), warp, fill_mode="nearest", antialias=antialias)
    np.testing.assert_allclose(actual.sum(dtype=np.float64), 5 * points**2 * TERM, 1e-5)
