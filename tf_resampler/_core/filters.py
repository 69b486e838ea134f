"""The interpolation kernels, for the paths that are built from TensorFlow ops.

A tap is one pixel that a sample reads along an axis. A kernel of n taps is symmetric, n pixels
wide, and smooth between knots that are one pixel apart: at the integers if n is even, and halfway
between them if n is odd. A cell runs from one knot to the next. Within a cell, each tap's weight is
a polynomial in the fraction, which is the point's position in the cell, from 0 to 1.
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
    """An interpolation kernel, as a function of distance.

    It is either a piecewise polynomial, `pieces` divided by `divisor`, or a `formula`.
    """

    taps: int
    pieces: Sequence[Sequence[float]] = ()  # from the middle outwards, lowest power first
    divisor: int = 1
    formula: Callable[[Any], Any] | None = None  # must be analytic
    aliases: tuple[str, ...] = ()
    resize_only: bool = False

    @property
    def lead(self) -> int:
        """The number of taps to the left of the pixel that has the cell's index."""
        return (self.taps - 1) // 2

    @property
    def shift(self) -> float:
        """The offset of the cells from the integers: a point x lies in cell floor(x + shift)."""
        return self.taps % 2 / 2


def _keys(a: float) -> list[list[float]]:
    """Returns the polynomial pieces of Keys's cubic kernel with the parameter `a`.

    See Keys, "Cubic convolution interpolation for digital image processing", 1981.
    """
    return [[1, 0, -a - 3, a + 2], [-4 * a, 8 * a, -5 * a, a]]


def _bspline(degree: int) -> Filter:
    """Builds the B-spline kernel as a sum of truncated powers.

    The outermost piece is a single power, and each piece further in adds one more.
    """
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
# These map each accepted name, aliases included, to its key in `FILTERS`. `nearest` has no kernel,
# and so is not listed.
RESIZE_NAMES = {alias: name for name, row in FILTERS.items() for alias in (name, *row.aliases)}
SAMPLER_NAMES = {
    alias: name for alias, name in RESIZE_NAMES.items() if not FILTERS[name].resize_only
}


def _series(row: Filter, degree: int, normalised: bool) -> Table:
    """Approximates each tap's weight under `row.formula` by a polynomial about the cell's middle.

    Returns coefficients as [power, tap]. A short Chebyshev series is accurate to rounding error
    and, unlike Lanczos's formula, has no 0 / 0.
    """
    assert row.formula
    # Use extended precision, since derivatives magnify the rounding error of the high terms.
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
    """Returns the `order`-th derivative of each tap's weight as a polynomial: (table, origin).

    `table[power, tap]` is the coefficient of (fraction - origin)^power. If `normalised`, the
    weights of a kernel that has a `formula` are divided by their sum.
    """
    row = FILTERS[name]
    if row.formula:
        table, origin = _series(row, 22 if dtype == tf.float64 else 14, normalised), 0.5
    else:
        powers = max(map(len, row.pieces))
        # Expanding about the cell's middle loses fewer digits at a high degree. Expanding about 0
        # gives exact weights on the knots.
        table, origin = np.zeros((powers, row.taps)), 0.5 if powers > 4 else 0.0
        for tap in range(row.taps):
            start = row.lead - row.shift - tap
            piece = Polynomial(row.pieces[int(abs(start + 0.5) + row.shift)])
            terms = piece(math.copysign(1, start + 0.5) * Polynomial([start + origin, 1])).coef
            table[: len(terms), tap] = np.asarray(terms, np.float64) / row.divisor
    return np.asarray(polynomial.polyder(table, order), np.float64), origin


@functools.cache
def at_knot(name: str, order: int = 0, normalised: bool = True) -> tuple[Table, Table]:
    """The left and right limits, on a knot, of the `order`-th derivative of the weights.

    Each has taps + 1 entries, which cover the pixels of the cells on both sides of the knot.
    """
    table, origin = polynomials(name, order, tf.float64, normalised)
    values = polynomial.polyval(-origin, table)
    whole = np.round(values)
    right = np.r_[0, np.where(abs(values - whole) < 1e-12, whole, values)]
    return (-1) ** order * right[::-1], right


@functools.cache
def has_kink(name: str, order: int) -> bool:
    """Whether the kernel's derivative of this `order` jumps at the knots."""
    return not np.allclose(*at_knot(name, order), rtol=0, atol=1e-9)


def is_interpolating(name: str) -> bool:
    """Whether a sample on a pixel's centre equals that pixel. A kernel that blurs gives False."""
    return name not in FILTERS or (not FILTERS[name].shift and 1 in at_knot(name)[1])


def horner(coefficients: Sequence[Any], u: Any) -> Any:
    """Evaluates a polynomial at `u` by Horner's rule. `coefficients` starts at the lowest power.

    Coefficients that are the Python float 0, and a leading 1, add no op to the graph.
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
    """Returns each tap's weight, or its `order`-th derivative, at `fraction` within the cell."""
    table, origin = polynomials(name, order, fraction.dtype)
    if not origin:
        found = [horner(tap, fraction) for tap in table.T.tolist()]
        return [tf.zeros_like(fraction) + w if isinstance(w, float) else w for w in found]
    # For a high degree, evaluate all taps in one stacked tensor, which takes far fewer ops.
    rows = table.reshape(*table.shape, *[1] * fraction.shape.rank)
    padding = [np.zeros_like(rows[0])] * (len(rows) == 1)
    coefficients = [tf.constant(row, fraction.dtype) for row in (*rows, *padding)]
    return list(tf.unstack(horner(coefficients, fraction - origin), table.shape[1]))


def stencil(smoothing: float, order: int) -> Table:
    """The stencil of the `smooth` rule: a Gaussian, convolved `order` times with [-1/2, 0, 1/2]."""
    reach = math.ceil(smoothing)
    result = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (smoothing or 1)) ** 2)
    result /= result.sum()
    for _ in range(order):
        result = np.convolve(result, [-0.5, 0, 0.5])
    return result
