"""Polyharmonic splines through scattered points: f(x) = Σ wᵢ φ(|x - cᵢ|) + v · x + b.

Everything is computed in float64, since the sum's terms are far larger than the sum, and since GPUs
round float32 matmuls to TF32.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core.algebra import OWN_NODE, is_finite, larger
from tf_resampler._core.assertions import nan_unless
from tf_resampler._core.axes import reshape
from tf_resampler._core.shapes import size_of
from tf_resampler._tf_private import enclosing_xla_context, has_tangents

# The most (query, centre) pairs that `evaluate` holds in memory at once.
PAIRS_AT_ONCE = 2**21
# A spline's points count as lying in a line or a plane if their spread across it is about this
# share of their extent, or less.
_FLAT = 3e-7
# Keeps squared distances positive. onnxruntime drops the addition of any constant that float32
# would round to zero, so this cannot be much smaller.
_TINY = np.float64(2e-38)


def _squared_distances(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """The squared distances, [B, n, m], between points [B, n, d] and [B, m, d].

    Subtracting before squaring gives exactly zero where two points coincide.
    """
    pairs = zip(tf.unstack(rows, axis=2), tf.unstack(columns, axis=2), strict=True)
    squares = (tf.math.squared_difference(a[:, :, None], b[:, None]) for a, b in pairs)
    return sum(squares, next(squares))


def _basis(squared: tf.Tensor, order: int, has_zeros: bool = True) -> tf.Tensor:
    """The radial basis φ(r), given r²: r^order, times log r² if `order` is even.

    The derivative at r = 0 is zero, and not NaN. `has_zeros=False` promises that no r² is zero.
    """
    positive = squared + tf.cast(tf.equal(squared, 0), tf.float64) if has_zeros else squared
    result = tf.math.rsqrt(positive) if order % 2 else tf.math.log(positive)
    for _ in range((order + 1) // 2):
        result *= squared
    return result


def _basis_between(centres: tf.Tensor, points: tf.Tensor, order: int) -> tf.Tensor:
    """The radial basis, [B, n, m], between n centres and m points.

    A single matmul gives r² far faster than differences do. Its rounding matters only for order 1,
    whose basis has a kink at zero.
    """
    if order == 1:
        return _basis(_squared_distances(centres, points), order)
    left = _with_ones(tf.concat([-2 * centres, tf.reduce_sum(tf.square(centres), 2, True)], 2))
    right = tf.concat([_with_ones(points), tf.reduce_sum(tf.square(points), 2, True)], 2)
    # Use `abs` and not `maximum`, which the ONNX export computes in float32.
    squared = tf.abs(tf.matmul(left, right, transpose_b=True)) + _TINY
    return _basis(squared, order, has_zeros=False)


def _largest(matrices: tf.Tensor, axes: list[int]) -> tf.Tensor:
    return tf.reduce_max(tf.abs(tf.stop_gradient(matrices)), axes, keepdims=True)


def _magnitude(matrices: tf.Tensor) -> tf.Tensor:
    largest = _largest(matrices, [1, 2])
    return tf.where(largest > 0, largest, tf.ones_like(largest))


def _with_ones(points: tf.Tensor) -> tf.Tensor:
    return tf.concat([points, tf.ones_like(points[..., :1])], 2)


def _onto_repeats(squared: tf.Tensor, identity: tf.Tensor) -> tf.Tensor:
    """The projector onto spline weights that sum to zero over each set of coinciding centres.

    Such weights do not affect the spline's values. `squared` holds the squared distances between
    the centres.
    """
    together = tf.cast(tf.equal(squared, 0), tf.float64)
    return identity - together / tf.reduce_sum(together, 2, keepdims=True)


def _onto_flat_directions(centres: tf.Tensor, units: tf.Tensor) -> tf.Tensor:
    """Finds the directions perpendicular to a line or plane that holds every centre.

    Returns a matrix whose range is those directions; it is about zero if there are none. `centres`
    is measured in `units`, the smallest difference that counts along each axis.
    """
    centres, identity = tf.stop_gradient(centres), np.eye(size_of(centres, 2))
    spread = tf.matmul(centres, centres, transpose_a=True) / tf.cast(
        size_of(centres, 1), tf.float64
    )
    # The 8th power of (I + spread / 16)⁻¹ keeps the directions whose variance is about one unit or
    # less, and suppresses all others.
    flat = tf.linalg.solve(identity + spread / 16, identity + tf.zeros_like(spread), name=OWN_NODE)
    for _ in range(3):
        flat = tf.matmul(flat, flat)
    # Rescale, so that the directions are perpendicular in the points' original coordinates.
    factors = tf.square(_magnitude(units) / units)
    across = flat * factors * tf.linalg.matrix_transpose(factors)
    return across / _magnitude(across) * _largest(flat, [1, 2])


class Spline(NamedTuple):
    order: int
    origin: tf.Tensor  # [B, 1, d]
    centres: tf.Tensor  # [B, n, d], from the origin
    weights: tf.Tensor  # [B, n, k]
    plane: tf.Tensor  # [B, d + 1, k]: v, then b


def fit(
    points: tf.Tensor, values: tf.Tensor, order: int, regularization: tf.Tensor, epsilon: float
) -> Spline:
    """Fits a spline: solves (Φ + λ I) w + P (v, b) = values and Pᵀ w = 0, with P = [points, 1].

    Repeated or collinear points make that system singular. So projectors onto its null space are
    added: a repeated point then gets the mean of its values, and collinear points get no slope
    across their line. For other points the projectors are zero. `epsilon` is the machine epsilon of
    the dtype in which the user gave the points.
    """
    origin = tf.stop_gradient(points[:, :1])
    centres = points - origin
    count, rank = size_of(points, 1), size_of(points, 2)
    identity = tf.eye(count, dtype=tf.float64)
    squared = _squared_distances(centres, centres)
    # For even orders, λ (`regularization`) is defined for a basis with log r. `_basis` has log r²,
    # which is twice that, so double λ.
    kernel = _basis(squared, order) + (1 if order % 2 else 2) * regularization * identity

    # Scale the system's blocks to similar magnitudes, since XLA solves without pivoting.
    height = _magnitude(kernel)
    units = _FLAT * _largest(centres, [1]) + 2 * epsilon * _largest(points, [1])
    units += 1e-13 * _magnitude(centres)
    extent = units * _magnitude(centres / units)
    kernel = kernel / height + _onto_repeats(squared, identity)
    affine = _with_ones(centres / extent)
    corner = tf.pad(_onto_flat_directions(centres / units, units), [[0, 0], [0, 1], [0, 1]])
    upper = tf.concat([kernel, affine], 2)
    lower = tf.concat([tf.linalg.matrix_transpose(affine), corner], 2)
    wanted = tf.pad(values, [[0, 0], [0, rank + 1], [0, 0]])
    solution = tf.linalg.solve(tf.concat([upper, lower], 1), wanted, name=OWN_NODE)
    plane = tf.concat(
        [solution[:, count:-1] / tf.linalg.matrix_transpose(extent), solution[:, -1:]], 1
    )
    return Spline(order, origin, centres, solution[:, :count] / height, plane)


def evaluate(spline: Spline, queries: tf.Tensor) -> tf.Tensor:
    """Evaluates `spline` at `queries`, [B or 1, m, d], giving [B, m, k].

    Where a loop is possible, the queries are taken in chunks. The n × m pairs of centres and
    queries are then in memory all at once only if a gradient needs them.
    """

    @tf.autograph.experimental.do_not_convert
    def at(points: tf.Tensor) -> tf.Tensor:
        # A query that is not finite gives NaN, which must not reach the other queries' gradients.
        finite = is_finite(tf.reduce_sum(points, 2, True))
        points = tf.where(finite, points, tf.zeros((), tf.float64)) - spline.origin
        basis = _basis_between(spline.centres, points, spline.order)
        radial = tf.matmul(basis, spline.weights, transpose_a=True)
        flaws = tf.cast(nan_unless(finite), tf.float64)
        return radial + tf.matmul(_with_ones(points), spline.plane) + flaws

    own_batch, count, rank = (size_of(queries, a) for a in range(3))
    fitted, centres, channels = (size_of(spline.weights, a) for a in range(3))
    longest = larger(PAIRS_AT_ONCE // larger(larger(fitted, own_batch) * centres, 1), 1)
    pieces = larger(-(-count // longest), 1)
    # TensorFlow cannot trace a loop whose inputs carry forward-mode tangents.
    cannot_loop = not tf.executing_eagerly() and has_tangents(spline.weights, queries)
    # XLA cannot split an axis of dynamic size into chunks.
    cannot_loop |= bool(enclosing_xla_context()) and not isinstance(pieces, int)
    if cannot_loop or (isinstance(pieces, int) and pieces == 1):
        return at(queries)
    length = -(-count // pieces)
    padded = tf.pad(queries, [[0, 0], [0, pieces * length - count], [0, 0]])
    stacked = reshape(padded, [own_batch, pieces, length, rank])
    results = tf.map_fn(at, tf.transpose(stacked, [1, 0, 2, 3]), parallel_iterations=1)
    results = tf.transpose(results, [1, 0, 2, 3])
    batch = size_of(results, 0)
    results = reshape(results, [batch, pieces * length, channels])[:, :count]
    return reshape(results, [batch, count, channels])
