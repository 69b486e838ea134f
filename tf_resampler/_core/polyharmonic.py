"""Polyharmonic splines through scattered points: f(x) = Σ wᵢ φ(|x - cᵢ|) + v · x + b.

Everything is computed in float64, because the terms of the sum are far larger than the sum, and
because GPUs round float32 matmuls to TF32.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core.algebra import OWN_NODE, is_finite, larger
from tf_resampler._core.assertions import nan_unless
from tf_resampler._core.axes import reshape
from tf_resampler._core.shapes import size_of
from tf_resampler._tf_private import enclosing_xla_context, has_tangents

# The most pairs of a query and a centre that are held in memory at once.
PAIRS_AT_ONCE = 2**21
# Points count as flat along a direction if they differ by at most this share of their extent.
_FLAT = 3e-7
_TINY = np.float64(2e-38)  # onnxruntime drops an added constant that is zero in float32


def _squared_distances(rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """Returns squared distances [B, n, m] between points [B, n, d] and [B, m, d].

    They are computed from differences, and so are exactly zero where points coincide.
    """
    pairs = zip(tf.unstack(rows, axis=2), tf.unstack(columns, axis=2), strict=True)
    squares = (tf.math.squared_difference(a[:, :, None], b[:, None]) for a, b in pairs)
    return sum(squares, next(squares))


def _basis(squared: tf.Tensor, order: int, has_zeros: bool = True) -> tf.Tensor:
    """Returns φ(r) from r²: r^order, times log r² if the order is even. Its slope at 0 is 0."""
    positive = squared + tf.cast(tf.equal(squared, 0), tf.float64) if has_zeros else squared
    result = tf.math.rsqrt(positive) if order % 2 else tf.math.log(positive)
    for _ in range((order + 1) // 2):
        result *= squared
    return result


def _basis_between(centres: tf.Tensor, points: tf.Tensor, order: int) -> tf.Tensor:
    """Returns φ for every pair of a centre and a point, as [B, n, m].

    A matmul gives r² far faster than differences do. Its rounding matters only at order 1, where φ
    has a kink.
    """
    if order == 1:
        return _basis(_squared_distances(centres, points), order)
    left = _with_ones(tf.concat([-2 * centres, tf.reduce_sum(tf.square(centres), 2, True)], 2))
    right = tf.concat([_with_ones(points), tf.reduce_sum(tf.square(points), 2, True)], 2)
    # Keep r² positive with `abs`, since ONNX would compute a maximum in float32.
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
    """Returns the projector onto weights that sum to zero within each set of coinciding centres."""
    together = tf.cast(tf.equal(squared, 0), tf.float64)
    return identity - together / tf.reduce_sum(together, 2, keepdims=True)


def _onto_flat_directions(centres: tf.Tensor, units: tf.Tensor) -> tf.Tensor:
    """Returns a matrix whose range is the directions across any line or plane holding all centres.

    `centres` is measured in `units`, the least difference that counts along each axis.
    """
    centres, identity = tf.stop_gradient(centres), np.eye(size_of(centres, 2))
    spread = tf.matmul(centres, centres, transpose_a=True) / tf.cast(
        size_of(centres, 1), tf.float64
    )
    # Powers of `flat` keep the directions whose variance is about one unit or less, and suppress
    # the others.
    flat = tf.linalg.solve(identity + spread / 16, identity + tf.zeros_like(spread), name=OWN_NODE)
    for _ in range(3):
        flat = tf.matmul(flat, flat)
    # Rescale, so that the directions are perpendicular in the points' original units.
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
    """Solves (Φ + λ I) w + P (v, b) = values and Pᵀ w = 0, where P is `points` with a column of 1s.

    Repeated or collinear points make this system singular, so projectors onto its null space are
    added. The solution then takes the mean of a repeated point's values, and has no slope across
    the line. For other points the projectors are zero. `epsilon` is the machine epsilon of the
    dtype in which the points were given.
    """
    origin = tf.stop_gradient(points[:, :1])
    centres = points - origin
    count, rank = size_of(points, 1), size_of(points, 2)
    identity = tf.eye(count, dtype=tf.float64)
    squared = _squared_distances(centres, centres)
    # λ is defined for a basis with log r, but `_basis` uses log r², which is twice as large.
    kernel = _basis(squared, order) + (1 if order % 2 else 2) * regularization * identity

    # Scale the blocks of the system to similar magnitudes, since XLA solves without pivoting.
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
    """Evaluates `spline` at `queries` [B or 1, m, d], giving [B, m, k].

    The queries are taken in chunks, so all n × m pairs are in memory only if a gradient needs them.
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
    # TensorFlow cannot trace a loop while forward mode follows its inputs.
    cannot_loop = not tf.executing_eagerly() and has_tangents(spline.weights, queries)
    # XLA cannot split an axis of dynamic size, such as a masked one, into chunks.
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
