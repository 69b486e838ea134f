"""The sampler in float64 NumPy, built unlike the product on purpose.

Kernels are closed formulas, their derivatives come from Cauchy's integral, and each axis is a dense
matrix. Coordinates and data must be finite.
"""

import collections
import functools
import itertools
import math

import numpy as np


def _keys(a):
    return [lambda d: (d - 1) * ((a + 2) * d * d - d - 1), lambda d: a * (d - 1) * (d - 2) ** 2]


def _lanczos(lobes):
    return [lambda d: np.sinc(d) * np.sinc(d / lobes)] * lobes


def _bspline(degree, x, middle):
    """By the recurrence of Cox and de Boor: the piece that holds at `middle`, continued to `x`."""
    if degree == 0:
        return (np.abs(middle) < 0.5) + 0 * x
    halves = [(side, _bspline(degree - 1, x + side / 2, middle + side / 2)) for side in (1, -1)]
    return sum(((degree + 1) / 2 + side * x) * half for side, half in halves) / degree


# Functions of the distance, for 0..1, 1..2 and so on.
KERNELS = {
    "linear": [lambda d: 1 - d],
    "cubic": _keys(-0.5),
    "cubic_sharp": _keys(-0.75),
    "bspline": [lambda d: ((2 - d) ** 3 - 4 * (1 - d) ** 3) / 6, lambda d: (2 - d) ** 3 / 6],
    "quintic": [
        lambda d: 1 + d**3 * (-95 + d * (138 - 55 * d)) / 12,
        lambda d: (d - 1) * (d - 2) * (-138 + d * (348 + d * (-249 + 55 * d))) / 24,
        lambda d: (d - 2) * (d - 3) ** 2 * (-54 + d * (50 - 11 * d)) / 24,
    ],
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
}
BSPLINES = {"bspline2": 2, "bspline4": 4, "bspline5": 5}
INTERPOLATIONS = ["nearest", *KERNELS]
FILL_MODES = ["constant", "nearest", "wrap", "mirror", "reflect"]
PERIODIC = FILL_MODES[2:]
GRADIENTS = ["symmetric", "right", "smooth"]
OPTIONS = {"interpolation": INTERPOLATIONS, "fill_mode": FILL_MODES, "gradient": GRADIENTS}


def every_option():
    for names in itertools.product(*OPTIONS.values()):
        yield dict(zip(OPTIONS, names, strict=True))


def _in_cell(x, cell, interpolation, order):
    """Pixels and weights [points, taps] of the branch that holds from `cell` to `cell + 1`."""
    if interpolation == "nearest":
        return np.rint(x)[:, None], np.full((len(x), 1), float(order == 0))
    radius, circle = 0.25, np.exp(2j * np.pi * (np.arange(32) + 0.5) / 32)
    z = (x - cell)[:, None] + radius * circle
    if degree := BSPLINES.get(interpolation):
        offsets = np.arange(degree + 1) - (degree - 1) / 2
        weights = np.stack([_bspline(degree, z - k, 0.5 - k) for k in offsets], 1)
    else:
        pieces = KERNELS[interpolation]
        offsets = np.arange(1 - len(pieces), len(pieces) + 1)
        left = [piece(z + k) for k, piece in enumerate(pieces)]
        right = [piece(k + 1 - z) for k, piece in enumerate(pieces)]
        weights = np.stack([*left[::-1], *right], 1)
    weights /= weights.sum(1, keepdims=True)
    derivative = (weights / circle**order).mean(-1).real * math.factorial(order) / radius**order
    return cell[:, None] + offsets, derivative


def kernel(interpolation, distance):
    """Before it is normalised."""
    if degree := BSPLINES.get(interpolation):
        return _bspline(degree, distance, distance + 1e-12)
    pieces = enumerate(KERNELS[interpolation])
    return sum(piece(abs(distance)) * (np.floor(abs(distance)) == k) for k, piece in pieces)


@functools.cache
def _prefilter(bspline):
    """Weights by shift, from the reciprocal of the blur's spectrum."""
    shifts = np.fft.fftfreq(256, 1 / 256)
    weights = np.fft.ifft(1 / np.fft.fft(kernel(bspline, shifts))).real
    return {int(k): w for k, w in zip(shifts, weights, strict=True) if abs(k) <= 45}


def _source(index, size, fill_mode):
    """Column `size` is the fill value's."""
    row = np.arange(size)
    if fill_mode == "constant":
        return np.take(np.r_[size, row, size], index + 1, mode="clip")
    if fill_mode == "nearest":
        return np.take(row, index, mode="clip")
    back = {"wrap": row[:0], "mirror": row[-2:0:-1], "reflect": row[::-1]}[fill_mode]
    return np.take(np.r_[row, back], index, mode="wrap")


def _matrix(x, size, order, blur, interpolation, fill_mode, gradient):
    shifts = {0: 1.0}
    if gradient == "smooth":
        if blur:
            reach = range(-math.ceil(blur), math.ceil(blur) + 1)
            bell = {k: math.exp(-(k**2) / (2 * blur**2)) for k in reach}
            shifts = {k: value / sum(bell.values()) for k, value in bell.items()}
        for _ in range(order):
            reach = range(min(shifts) - 1, max(shifts) + 2)
            shifts = {k: (shifts.get(k - 1, 0) - shifts.get(k + 1, 0)) / 2 for k in reach}
        order = 0
    if interpolation.startswith("spline"):
        interpolation = f"b{interpolation}".removesuffix("3")
        pairs = itertools.product(shifts.items(), _prefilter(interpolation).items())
        shifts = collections.Counter()
        for (j, u), (k, v) in pairs:
            shifts[j + k] += u * v
    knot = 0.5 if interpolation in ("bspline2", "bspline4") else 0
    cells = [np.floor(x - knot) + knot, np.ceil(x - knot) + knot - 1][
        : 1 + (gradient == "symmetric")
    ]
    matrix = np.zeros((len(x), size + 1))
    for cell in cells:
        pixels, weights = _in_cell(x, cell, interpolation, order)
        for shift, factor in shifts.items():
            columns = _source(pixels.astype(int) + shift, size, fill_mode)
            np.add.at(matrix, (np.arange(len(x))[:, None], columns), weights * factor / len(cells))
    return matrix


def _weights(
    points,
    spatial,
    order=None,
    smoothing=0.0,
    interpolation="linear",
    fill_mode="constant",
    gradient="symmetric",
):
    """[points, *(spatial + 1)]."""
    order = order or [0] * len(spatial)
    blur = smoothing if any(order) else 0
    weights = np.ones(len(points))
    for axis, size in enumerate(spatial):
        x = points[:, -1 - axis].astype(np.float64)
        mode = fill_mode if isinstance(fill_mode, str) else fill_mode[axis]
        matrix = _matrix(x, size, order[-1 - axis], blur, interpolation, mode, gradient)
        weights = np.einsum("p...,pi->p...i", weights, matrix)
    return weights


def _with_fill(data, fill_value):
    """Each spatial axis gains a last pixel, which holds the fill value."""
    rank = data.ndim - 2
    padded = np.full(np.add(data.shape, [0, *[1] * rank, 0]), fill_value, data.dtype)
    padded[(slice(None), *[slice(-1)] * rank)] = data
    return padded


def sample(data, warp, fill_value=0.0, **options):
    """`order` counts the derivatives to take along x, y and z."""
    rank = warp.shape[-1]
    data = data.astype(np.complex128 if np.iscomplexobj(data) else np.float64)
    padded = _with_fill(data, fill_value)
    rows = [
        np.tensordot(
            _weights(points.reshape(-1, rank), data.shape[1:-1], **options),
            padded[n % len(data)],
            rank,
        )
        for n, points in enumerate(warp)
    ]
    return np.reshape(rows, (*warp.shape[:-1], data.shape[-1]))


def grad_data(shape, warp, upstream, fill_value=0.0, **options):
    rank = warp.shape[-1]
    result = np.zeros(shape, np.result_type(upstream, np.float64))
    for n, points in enumerate(warp):
        weights = _weights(points.reshape(-1, rank), shape[1:-1], **options)
        sums = np.tensordot(weights, upstream[n].reshape(-1, shape[-1]), (0, 0))
        result[n % len(result)] += sums[(slice(-1),) * rank]
    return result


def grad_warp(data, warp, upstream, order=None, **options):
    raised = np.eye(warp.shape[-1], dtype=int) + (order or 0)
    slopes = [sample(data, warp, order=list(row), **options) for row in raised]
    return np.stack([(slope * np.conj(upstream)).real.sum(-1) for slope in slopes], -1)


def grid_steps(warp):
    """[B, *grid, component, axis]: along each axis, the shorter of the two nearest steps."""
    steps = np.zeros((*warp.shape, warp.shape[-1]))
    for point, axis in itertools.product(np.ndindex(warp.shape[:-1]), range(warp.shape[-1])):
        line = warp[(*point[: 1 + axis], slice(None), *point[2 + axis :])]
        found = {k - point[1 + axis]: step for k, step in enumerate(np.diff(line, axis=0))}
        found = {k: step for k, step in found.items() if np.isfinite(step).all()}
        # Latest first, for a tie.
        starts = (0, -1) if {0, -1} <= found.keys() else (1, 0) if 0 in found else (-1, -2)
        near = [found[k] for k in starts if k in found] if found.keys() & {0, -1} else []
        steps[point][:, axis] = min(near, key=np.linalg.norm, default=0)
    return steps


def antialiased(
    data, warp, steps=None, interpolation="linear", fill_mode="constant", fill_value=0.0
):
    """For a warp of batch 1, by default with its own steps. Every pixel near a point is weighed."""
    steps = grid_steps(warp) if steps is None else steps
    padded, rank = _with_fill(data, fill_value), warp.shape[-1]
    result = np.zeros((len(data), *warp.shape[1:-1], data.shape[-1]))
    for point in np.ndindex(warp.shape[1:-1]):
        x, jacobian = warp[0][point], steps[0][point]
        squares, axes = np.linalg.eigh(jacobian @ jacobian.T)
        stretches = np.where(squares < 1.01**2, 1, np.sqrt(squares.clip(1, 32**2)))
        reach = math.ceil((1 if interpolation == "linear" else 3) * stretches.max() * rank**0.5) + 1
        pixels = np.indices([2 * reach + 1] * rank).reshape(rank, -1).T - reach + x.astype(int)
        weights = kernel(interpolation, (pixels - x) @ (axes / stretches @ axes.T)).prod(-1)
        index = [
            _source(p, n, fill_mode) for p, n in zip(pixels.T[::-1], data.shape[1:], strict=False)
        ]
        result[(slice(None), *point)] = weights @ padded[(slice(None), *index)] / weights.sum()
    return result


def by_overlap(data, positions, widths, fill_mode=None, fill_value=0.0):
    """The means over boxes. Each axis lists their centres and widths, ordered as in the data.

    With no fill mode, what lies outside the data is left out.
    """
    result = _with_fill(data, fill_value)
    for axis, (x, width) in enumerate(zip(positions, widths, strict=True), 1):
        size, half = data.shape[axis], np.reshape(width, (-1, 1)) / 2
        pixels = np.arange(-100, size + 100)
        low, high = x[:, None] - half, x[:, None] + half
        shares = (np.minimum(high, pixels + 0.5) - np.maximum(low, pixels - 0.5)).clip(0)
        matrix = shares @ np.eye(size + 1)[_source(pixels, size, fill_mode or "constant")]
        matrix[:, size] *= fill_mode is not None
        matrix /= matrix.sum(1, keepdims=True)
        result = np.moveaxis(np.tensordot(matrix, result, (1, axis)), 0, axis)
    return result


def cut_off(data, warp, cutoff, fill_value=0.0, **options):
    beyond = np.maximum(-warp, warp - np.array(data.shape[-2:0:-1]) + 1).max(-1, keepdims=True)
    return np.where(beyond > cutoff, fill_value, sample(data, warp, fill_value, **options))


def at(warp, function=sample, **options):
    """The weighted mean that the next two take."""
    return lambda data, fill: function(data, warp, fill_value=fill, **options)


def without_nan(linear, data, fill_value=0.0):
    """`linear(data, fill_value)` is a weighted mean. It is taken over the pixels that are there."""
    there, fill_there = (np.float64(~np.isnan(x)) for x in (data, fill_value))
    left = linear(there, fill_there)
    total = linear(*(np.where(np.isnan(x), 0, x) for x in (data, fill_value)))
    return np.where(left < 0.5 - 1e-9, np.nan, total / left.clip(0.1))


def majority(linear, data, fill_value=0):
    """From a weighted mean of each label's mask. NaN is the last label."""
    labels = np.unique(np.r_[data.ravel(), np.array([fill_value], data.dtype)])

    def mask(values, label):
        return np.float64((values == label) | ((values != values) & (label != label)))

    votes = np.array([linear(mask(data, x), mask(data.dtype.type(fill_value), x)) for x in labels])
    return labels[np.argmax(votes > votes.max(0) - 1e-9, 0)]


def scene(random, rank, channels=2, dtype=np.float64, points=40, spatial=None, batch=2):
    """Data, a warp and an upstream. Points are on centres, between, on the rim and far out."""
    spatial = random.integers(1, 8, rank) if spatial is None else np.array(spatial)
    shape = (batch, points, rank)
    warp = random.uniform(-3, spatial[::-1] + 2, shape)
    warp += np.where(random.random(shape) < 0.05, random.integers(-1000, 1000, shape), 0)
    warp = np.where(random.random(shape) < 0.4, np.rint(warp), warp)
    data = random.standard_normal((batch, *spatial, channels))
    upstream = random.standard_normal((batch, points, channels))
    return data.astype(dtype), warp.astype(dtype), upstream.astype(dtype)


def pixel_grid(*spatial, dtype=np.float32):
    """The identity warp, of batch 1."""
    return np.moveaxis(np.indices(spatial, dtype)[::-1], 0, -1)[None].copy()
