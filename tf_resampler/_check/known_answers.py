"""The trials that `check` runs when there are no kernels: the portable path against NumPy.

NumPy computes each value from the interpolation's formula, and each gradient by central
differences.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

import tf_resampler as tfr
from tf_resampler._check.trials import Array, Trial

Kernel = Callable[[Array], Array]


def _box(distance: Array) -> Array:
    return np.where(distance < 0.5, 1.0, 0.0)


def _triangle(distance: Array) -> Array:
    return np.where(distance < 1, 1 - distance, 0)


def _keys_cubic(distance: Array) -> Array:
    near, far = np.polyval([1.5, -2.5, 0, 1], distance), np.polyval([-0.5, 2.5, -4, 2], distance)
    return np.select([distance < 1, distance < 2], [near, far])


def _sample(data: Array, warp: Array, kernel: Kernel = _triangle) -> Array:
    """Samples by weighting every pixel with `kernel` of its distance along each axis.

    Outside its edges the data counts as zero.
    """
    pixels = np.indices(data.shape[1:-1])[::-1].reshape(warp.shape[-1], -1).T
    points = warp.reshape(len(warp), -1, 1, warp.shape[-1])
    weights = kernel(np.abs(points - pixels)).prod(-1)
    samples: Array = weights @ data.reshape(len(data), len(pixels), -1)
    return samples.reshape(*warp.shape[:-1], -1)


def _transform(data: Array, matrix: Array) -> Array:
    y, x = np.indices(data.shape[1:3])
    return _sample(data, np.einsum("bij,jyx->byxi", matrix, [x, y, np.ones_like(x)]))


def _shrink(data: Array, size: tuple[int, int]) -> Array:
    """An antialiased linear resize: widens the triangle by the step between output pixels."""
    for axis, count in enumerate(size, 1):
        step = data.shape[axis] / count
        centres = (np.arange(count)[:, None] + 0.5) * step - 0.5
        weights = _triangle(np.abs(np.arange(data.shape[axis]) - centres) / step)
        weights /= weights.sum(1, keepdims=True)
        data = np.moveaxis(np.tensordot(weights, data, (1, axis)), 0, axis)
    return data


def _weighted_sum(data: Array, warp: Array, weights: Array) -> Array:
    """`weighted_sum`, for a single group of channels."""
    return np.asarray(np.einsum("bqgkc,bqgk->bqc", _sample(data, warp), weights))


def every_trial() -> list[Trial]:
    random, both = np.random.default_rng(0), (0, 1)

    def noise(*shape: int, dtype: type = np.float32) -> Array:
        return random.uniform(0, 100, shape).astype(dtype)

    def points(*shape: int) -> Array:
        """Random points. Some lie outside the data, and a quarter of coordinates are integers."""
        return (random.integers(-4, 20, shape) / 4).astype(np.float32)

    image, warp = noise(2, 5, 6, 3), points(2, 12, 2)
    volume = [noise(1, 4, 3, 5, 2, dtype=np.float64), points(1, 20, 3).astype(np.float64)]
    labels = [noise(2, 5, 6, 3, dtype=np.uint8), warp + np.float32(0.125)]
    matrix = np.array([[[0.875, 0.25, -1], [-0.25, 1.125, 0.5]]] * 2, np.float32)
    listed = [image, points(2, 3, 1, 4, 2), noise(2, 3, 1, 4)]
    cubic = partial(tfr.resampler, interpolation="cubic")
    nearest = partial(tfr.resampler, interpolation="nearest")
    resize = partial(tfr.resize, size=(3, 4), antialias=True)
    return [
        Trial("3 channels", tfr.resampler, [image, warp], both, reference=_sample),
        Trial("cubic", cubic, [image, warp], both, reference=partial(_sample, kernel=_keys_cubic)),
        Trial("float64, 3-D", tfr.resampler, volume, both, 1e-8, reference=_sample),
        Trial("uint8, nearest", nearest, labels, (), 0, reference=partial(_sample, kernel=_box)),
        Trial("a matrix", tfr.affine_transform, [image, matrix], both, reference=_transform),
        Trial(
            "resize, antialiased", resize, [image], (0,), reference=partial(_shrink, size=(3, 4))
        ),
        Trial("weighted sums", tfr.weighted_sum, listed, (0, 1, 2), reference=_weighted_sum),
    ]
