"""The interpolation kernels, for the paths that are built from TensorFlow ops.

A kernel of n taps is even, n pixels wide, and smooth between knots that are one pixel apart: at the
integers if n is even, and halfway between them if it is odd. A cell runs from one knot to the next,
and within it each tap's weight is a polynomial in the fraction.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.polynomial import Polynomial, chebyshev, polynomial
from numpy.typing import NDArray

Table = NDArray[np.float64]


class Filter(NamedTuple):
    """An interpolation kernel, as a function of the distance from its centre.

    It is given either by polynomial `pieces`, to be divided by `divisor`, or by a `formula`.
    """

    taps: int
    pieces: Sequence[Sequence[float]] = ()  # from the middle outwards, lowest power first
    divisor: int = 1
    formula: Callable[[Any], Any] | None = None  # must be analytic
    aliases: tuple[str, ...] = ()
    resize_only: bool = False

    @property
    def lead(self) -> int:
        """How many taps lie left of the cell's own pixel."""
        return (self.taps - 1) // 2

    @property
    def shift(self) -> float:
        """The cell of x is floor(x + shift)."""
        return self.taps % 2 / 2


def _keys(a: float) -> list[list[float]]:
    """Returns the pieces of Keys' cubic kernel with parameter `a`.

    See Keys, "Cubic convolution interpolation for digital image processing", 1981.
    """
    return [[1, 0, -a - 3, a + 2], [-4 * a, 8 * a, -5 * a, a]]


def _bspline(degree: int) -> Filter:
    """Builds a B-spline from truncated powers. Each piece nearer the centre adds one more power."""
    taps = degree + 1
    powers = [
        (-1) ** j * math.comb(taps, j) * Polynomial([taps / 2 - j, -1]) ** degree
        for j in range((taps + 1) // 2)
    ]
    pieces = [piece.coef.tolist() for piece in itertools.accumulate(powers)]
    return Filter(taps, pieces[::-1], math.factorial(degree))


def _lanczos(lobes: int) -> Callable[[Any], Any]:
    pi = 4 * np.arctan(np.longdouble(1))
    return lambda d: lobes * np.sin(pi * d) * np.sin(pi * d / lobes) / (pi * d) ** 2


FILTERS = {
    "linear": Filter(2, [[1, -1]], aliases=("bilinear", "trilinear")),
    "cubic": Filter(4, _keys(-0.5), aliases=("bicubic", "keyscubic")),
    "cubic_sharp": Filter(4, _keys(-0.75)),
    "bspline2": _bspline(2),
    "bspline": _bspline(3)._replace(aliases=("bspline3",)),
    "bspline4": _bspline(4),
    "bspline5": _bspline(5),
    # Bernstein and Gruen, "Resampling images in Fourier domain", 2014.
    "quintic": Filter(
        6,
        [
            [24, 0, 0, -190, 276, -110],
            [-276, 1110, -1680, 1205, -414, 55],
            [972, -2034, 1680, -685, 138, -11],
        ],
        24,
        aliases=("bernsteinquintic",),
    ),
    "lanczos3": Filter(6, formula=_lanczos(3)),
    "lanczos5": Filter(10, formula=_lanczos(5)),
    "gaussian": Filter(3, formula=lambda d: np.exp(-2 * d * d), resize_only=True),
    "mitchellcubic": Filter(4, [[16, 0, -36, 21], [32, -60, 36, -7]], 18, resize_only=True),
}
# Maps each accepted name to its key in `FILTERS`. `nearest` has no kernel, and is not listed.
RESIZE_NAMES = {alias: name for name, row in FILTERS.items() for alias in (name, *row.aliases)}
SAMPLER_NAMES = {
    alias: name for alias, name in RESIZE_NAMES.items() if not FILTERS[name].resize_only
}


def _series(row: Filter, degree: int, normalised: bool) -> Table:
    """Approximates each tap of a `formula` kernel by a polynomial about the cell's middle.

    A short Chebyshev series is accurate to rounding error, and avoids the formula's 0 / 0.
    """
    assert row.formula
    # Work in extended precision, since derivatives magnify the rounding errors of the high terms.
    nodes = 32
    angles = 4 * np.arctan(np.longdouble(1)) * (np.arange(nodes) + 0.5) / nodes
    middles = 0.5 - row.shift + row.lead - np.arange(row.taps)
    values = row.formula(np.cos(angles)[:, None] / 2 + middles)
    values /= values.sum(-1, keepdims=True) if normalised else 1
    series = np.cos(np.arange(degree + 1)[:, None] * angles) @ values * 2 / nodes
    series[0] /= 2
    powers = np.zeros_like(series)
    for tap, terms in enumerate(series.T):
        converted = chebyshev.cheb2poly(terms)
        powers[: len(converted), tap] = converted
    return np.asarray(powers * 2.0 ** np.arange(degree + 1)[:, None], np.float64)


@functools.cache
def polynomials(
    name: str, order: int = 0, dtype: tf.DType = tf.float64, normalised: bool = True
) -> tuple[Table, float]:
    """Returns the polynomials that give each tap's weight, or its derivative of this `order`.

    The result is a table of coefficients, [power, tap], and an origin. The polynomials' variable is
    (fraction - origin). If `normalised`, the weights of a `formula` are divided by their sum.
    """
    row = FILTERS[name]
    if row.formula:
        table, origin = _series(row, 22 if dtype == tf.float64 else 14, normalised), 0.5
    else:
        powers = max(map(len, row.pieces))
        # Expanding about the cell's middle loses fewer digits at a high degree. Expanding about 0
        # keeps the values on the knots exact.
        table, origin = np.zeros((powers, row.taps)), 0.5 if powers > 4 else 0.0
        for tap in range(row.taps):
            start = row.lead - row.shift - tap
            piece = Polynomial(row.pieces[int(abs(start + 0.5) + row.shift)])
            terms = piece(math.copysign(1, start + 0.5) * Polynomial([start + origin, 1])).coef
            table[: len(terms), tap] = np.asarray(terms, np.float64) / row.divisor
    return np.asarray(polynomial.polyder(table, order), np.float64), origin


@functools.cache
def at_knot(name: str, order: int = 0, normalised: bool = True) -> tuple[Table, Table]:
    """Returns the weights, or their derivatives, on a knot: the limits from the left and right.

    Each limit covers taps + 1 pixels.
    """
    table, origin = polynomials(name, order, tf.float64, normalised)
    values = polynomial.polyval(-origin, table)
    whole = np.round(values)
    right = np.r_[0, np.where(abs(values - whole) < 1e-12, whole, values)]
    return (-1) ** order * right[::-1], right


@functools.cache
def has_kink(name: str, order: int) -> bool:
    """Whether the kernel's derivative of this order is discontinuous at the knots."""
    return not np.allclose(*at_knot(name, order), rtol=0, atol=1e-9)


def is_interpolating(name: str) -> bool:
    """Whether a sample on a pixel centre equals that pixel's value."""
    return name not in FILTERS or (not FILTERS[name].shift and 1 in at_knot(name)[1])


def horner(coefficients: Sequence[Any], u: Any) -> Any:
    """Evaluates a polynomial at `u` by Horner's rule, with the lowest power listed first.

    No op is created for a Python float coefficient of 0, or for a leading coefficient of 1.
    """
    result = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        if not isinstance(result, float) or result not in (0, 1):
            result = u * result
        elif result:
            result = u
        if not isinstance(coefficient, float) or coefficient:
            result = result + coefficient
    return result


def weights(name: str, fraction: tf.Tensor, order: int = 0) -> list[tf.Tensor]:
    """Returns each tap's weight at this `fraction` of the cell, or the weight's derivative."""
    table, origin = polynomials(name, order, fraction.dtype)
    if not origin:
        found = [horner(tap, fraction) for tap in table.T.tolist()]
        return [tf.zeros_like(fraction) + w if isinstance(w, float) else w for w in found]
    # At high degrees, evaluate all taps in one tensor, which takes far fewer ops.
    rows = table.reshape(*table.shape, *[1] * fraction.shape.rank)
    padding = [np.zeros_like(rows[0])] * (len(rows) == 1)
    coefficients = [tf.constant(row, fraction.dtype) for row in (*rows, *padding)]
    return list(tf.unstack(horner(coefficients, fraction - origin), table.shape[1]))


def stencil(smoothing: float, order: int) -> Table:
    """Returns the `smooth` rule's Gaussian, convolved `order` times with a central difference."""
    reach = math.ceil(smoothing)
    result = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (smoothing or 1)) ** 2)
    result /= result.sum()
    for _ in range(order):
        result = np.convolve(result, [-0.5, 0, 0.5])
    return result
