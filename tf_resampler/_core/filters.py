"""The interpolation kernels as polynomials, for the paths that are built from TensorFlow ops."""

import functools
import math

import numpy as np
import tensorflow as tf
from numpy.polynomial import Polynomial, chebyshev
from numpy.typing import NDArray

_ORIGIN = 0.5


def _keys(a: float) -> list[list[float]]:
    return [[1, 0, -a - 3, a + 2], [-4 * a, 8 * a, -5 * a, a]]


# A divisor, and polynomials in the distance, lowest power first, for 0..1, 1..2 and so on.
_PIECES: dict[str, tuple[int, list[list[float]]]] = {
    "linear": (1, [[1, -1]]),
    "cubic": (1, _keys(-0.5)),
    "cubic_sharp": (1, _keys(-0.75)),
    "bspline": (6, [[4, 0, -6, 3], [8, -12, 6, -1]]),
    "quintic": (
        24,
        [
            [24, 0, 0, -190, 276, -110],
            [-276, 1110, -1680, 1205, -414, 55],
            [972, -2034, 1680, -685, 138, -11],
        ],
    ),
}
_LOBES = {"lanczos3": 3, "lanczos5": 5}


def radius(interpolation: str) -> int:
    return _LOBES.get(interpolation) or len(_PIECES[interpolation][1])


def _lanczos_table(lobes: int, degree: int, normalised: bool) -> NDArray[np.float64]:
    """The weights are analytic within a cell, so a short series is exact, and has no 0 / 0."""
    # In extended precision, since derivatives magnify the rounding of the high terms.
    pi, nodes = 4 * np.arctan(np.longdouble(1)), 32
    angles = pi * (np.arange(nodes) + 0.5) / nodes
    phase = pi * (np.cos(angles)[:, None] / 2 + _ORIGIN - np.arange(1 - lobes, lobes + 1))
    values = lobes * np.sin(phase) * np.sin(phase / lobes) / phase**2
    values /= values.sum(-1, keepdims=True) if normalised else 1
    series = np.cos(np.arange(degree + 1)[:, None] * angles) @ values * 2 / nodes
    series[0] /= 2
    powers = np.stack([chebyshev.cheb2poly(tap) for tap in series.T], -1)
    return np.asarray(powers * 2.0 ** np.arange(degree + 1)[:, None], np.float64)


@functools.cache
def _table(
    interpolation: str, dtype: tf.DType, normalised: bool
) -> tuple[NDArray[np.float64], float]:
    """Coefficients [power, tap] of the weights in (fraction - origin), and the origin."""
    reach = radius(interpolation)
    offsets = np.arange(1 - reach, reach + 1)
    if interpolation in _LOBES:
        return _lanczos_table(reach, 22 if dtype == tf.float64 else 14, normalised), _ORIGIN
    divisor, pieces = _PIECES[interpolation]
    origin = _ORIGIN if interpolation == "quintic" else 0.0
    taps = [
        Polynomial(pieces[-k])(Polynomial([origin - k, 1]))
        if k <= 0
        else Polynomial(pieces[k - 1])(Polynomial([k - origin, -1]))
        for k in offsets
    ]
    return np.array([tap.coef for tap in taps], np.float64).T / divisor, origin


def exactly(values: tf.Tensor, where: tf.Tensor, exact: tf.Tensor) -> tf.Tensor:
    """Replaces values that are off by rounding, and keeps their derivatives."""
    return values + tf.stop_gradient(tf.where(where, exact - values, tf.zeros((), values.dtype)))


def zero(x: tf.Tensor) -> tf.Tensor:
    """Added to a polynomial, this makes its high derivatives zero where they would be None."""
    return 0 * tf.exp(x)


def _cell_weights(interpolation: str, fraction: tf.Tensor, normalised: bool) -> tf.Tensor:
    coefficients, origin = _table(interpolation, fraction.dtype, normalised)
    rows = coefficients.astype(fraction.dtype.as_numpy_dtype)
    weights = rows[-1]
    for row in rows[-2::-1]:
        weights = (fraction - origin) * weights + row
    return weights


def weights(
    interpolation: str, fraction: tf.Tensor, two_sided: bool, normalised: bool = True
) -> tf.Tensor:
    """Weights [..., taps] for `fraction` [..., 1]. The last tap is `radius` right of the cell.

    If `two_sided`, there is one more tap on the left. On a pixel centre the weights are then the
    mean of two cells' polynomials, so that every derivative is the mean of both sides'.
    """
    result = _cell_weights(interpolation, fraction, normalised)
    centred = tf.equal(fraction, 0)
    if two_sided:
        absent = tf.zeros_like(fraction)
        result = tf.concat([absent, result], -1)
        # The kernel is even, so the cell on the left is this one mirrored.
        mirrored = _cell_weights(interpolation, -fraction, normalised)
        result = tf.where(
            centred, (result + tf.reverse(tf.concat([absent, mirrored], -1), [-1])) / 2, result
        )
    if interpolation != "bspline":
        centre = np.eye(result.shape[-1])[-1 - radius(interpolation)]
        result = exactly(result, centred, tf.constant(centre, fraction.dtype))
    return result + zero(fraction)


def stencil(smoothing: float, order: int) -> NDArray[np.float64]:
    """The `smooth` rule's Gaussian, convolved `order` times with the central difference."""
    reach = math.ceil(smoothing)
    result = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (smoothing or 1)) ** 2)
    result /= result.sum()
    for _ in range(order):
        result = np.convolve(result, [-0.5, 0, 0.5])
    return result
