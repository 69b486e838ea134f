"""The map's Jacobian J at each point, and the footprint S that `antialias` derives from it.

S is the square root of J Jᵀ, with its eigenvalues limited to at most 32, and set to 1 below 1.01.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core.algebra import guarded_product, is_finite, take
from tf_resampler._core.assertions import checked
from tf_resampler._core.derivative import Gradients, with_derivative
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import size_of

_LEAST_STRETCH, _MOST_STRETCH = 1.01, 32.0
_SECOND = "under antialias there is no second derivative to a warp, a matrix or a box"


def _shorter_steps(points: tf.Tensor, axis: int, scale: tf.Tensor, own: np.ndarray) -> tf.Tensor:
    """Returns, for each point, the shorter of the steps to its two neighbours along `axis`.

    Where one step is missing or not finite, the next step on the other side stands in for it.
    """
    count, nothing = size_of(points, axis), tf.zeros((), scale.dtype)
    index = tf.range(count)

    def step_from(k: int) -> tuple[tf.Tensor, tf.Tensor]:
        ends = [
            take(points, tf.maximum(tf.minimum(index + j, count - 1), 0), axis) for j in (k, k + 1)
        ]
        change = tf.cast(ends[1] - ends[0], scale.dtype)
        usable = ((index + k >= 0) & (index + k + 1 < count))[(..., *[None] * (-1 - axis))]
        usable &= tf.equal(tf.reduce_sum(change * scale - change * scale, -1, keepdims=True), 0)
        return tf.where(usable, tf.where(usable, change, nothing) * scale + own, nothing), usable

    steps, usable = zip(*map(step_from, range(-2, 2)), strict=True)
    first = tf.where(usable[1], tf.where(usable[2], steps[1], steps[0]), steps[2])
    second = tf.where(usable[2], tf.where(usable[1], steps[2], steps[3]), steps[1])
    has_both = (usable[1] & (usable[2] | usable[0])) | (usable[2] & usable[3])
    lengths = [tf.reduce_sum(step * step, -1, keepdims=True) for step in (first, second)]
    return tf.where((has_both & (lengths[0] < lengths[1])) | (~has_both & usable[2]), first, second)


def jacobian(s: Sampling, scales: list[tf.Tensor | float], dtype: tf.DType) -> tf.Tensor:
    """Returns the Jacobian as [..., data axis, grid axis], in input pixels per output pixel.

    Both kinds of axis are ordered x first.
    """
    rank = len(scales)
    order = [s.options.component_of(axis, rank) for axis in range(rank)]
    scale = tf.stack([tf.cast(factor, dtype) for factor in scales])
    if s.steps is not None:
        columns = take(tf.cast(s.steps, dtype), order, -1) * scale
        finite = is_finite(tf.reduce_sum(columns - columns, -1, keepdims=True))
        return tf.linalg.matrix_transpose(tf.where(finite, columns, tf.zeros((), dtype)))
    points = take(s.warp if s.warp.dtype == tf.float64 else tf.cast(s.warp, dtype), order, -1)
    own = np.eye(rank, dtype=dtype.as_numpy_dtype) * (s.options.coordinates == "flow")
    return tf.stack([_shorter_steps(points, -2 - c, scale, own[c]) for c in range(rank)], -1)


def _dot(u: tf.Tensor, v: tf.Tensor, axis: int = -1) -> tf.Tensor:
    """Returns dot products along `axis`. A matmul is avoided because GPUs round it to TF32."""
    return tf.reduce_sum(u * v, axis)


class _Stretching(NamedTuple):
    axes: tf.Tensor  # [..., k, R]: the left singular vectors
    rows: tf.Tensor  # the product of `axes` and the Jacobian
    lengths: tf.Tensor  # [..., k]: the singular values
    stretches: tf.Tensor  # the eigenvalues of S

    @classmethod
    def of(cls, jacobian: tf.Tensor) -> "_Stretching":
        """Decomposes `jacobian` by Jacobi rotations."""
        rank, dtype = size_of(jacobian, -1), jacobian.dtype
        one, epsilon = tf.ones((), dtype), np.finfo(dtype.as_numpy_dtype).eps
        # Shorten the Jacobian's very long columns, which would overflow or swamp the others. The
        # footprint does not change, since its stretch is limited anyway.
        longest = 2.0**14 if dtype == tf.float32 else 2.0**30
        jacobian /= tf.maximum(tf.reduce_max(tf.abs(jacobian), -2, keepdims=True) / longest, 1)
        identity = tf.zeros_like(jacobian) + tf.eye(rank, dtype=dtype)
        pairs = tf.unstack(tf.concat([jacobian, identity], -1), rank, -2)
        for i, k in list(itertools.combinations(range(rank), 2)) * (5 if rank == 3 else 1):
            u, v = pairs[i][..., :rank], pairs[k][..., :rank]
            overlap, first, second = _dot(u, v), _dot(u, u), _dot(v, v)
            gap = (second - first) / 2
            turns = overlap * overlap > 4 * epsilon**2 * first * second
            span = tf.where(turns, tf.abs(gap) + tf.sqrt(gap * gap + overlap * overlap), one)
            tangent = (tf.cast(turns, dtype) * tf.where(gap < 0, -overlap, overlap) / span)[
                ..., None
            ]
            secant = tf.sqrt(tangent * tangent + 1)
            u, v = pairs[i], pairs[k]
            pairs[i], pairs[k] = (u - tangent * v) / secant, (v + tangent * u) / secant
        rows, axes = tf.split(tf.stack(pairs, -2), 2, -1)
        lengths = tf.sqrt(_dot(rows, rows))
        stretches = tf.where(lengths < _LEAST_STRETCH, one, tf.minimum(lengths, _MOST_STRETCH))
        return cls(axes, rows, lengths, stretches)

    def with_eigenvalues(self, values: tf.Tensor) -> tf.Tensor:
        return _dot((self.axes * values[..., None])[..., None], self.axes[..., None, :], -3)

    def slopes(self) -> tf.Tensor:
        """Returns the derivative of S⁻¹[a, b] with respect to J[e, c], as [..., a, b, e, c].

        S⁻¹ is a function of J Jᵀ. So in the basis of `axes`, each entry is scaled by that
        function's divided difference, which stays finite where singular values are equal.
        """
        stretch, length, one = self.stretches, self.lengths, tf.ones((), self.lengths.dtype)
        free = tf.cast((stretch > 1) & (stretch < _MOST_STRETCH), stretch.dtype)
        rise, run = (x[..., None] - x[..., None, :] for x in (stretch, length))
        level = tf.equal(rise, 0)
        rate = tf.where(
            level, free[..., None] * free[..., None, :], rise / tf.where(level, one, run)
        )
        rate /= -stretch[..., None] * stretch[..., None, :]
        rate /= tf.maximum(length[..., None] + length[..., None, :], 1)
        left, right = (self.axes[..., None] * x[..., None, :] for x in (self.axes, self.rows))
        weighed = _dot(rate[..., None, None], right[..., None, :, :, :], -3)  # [..., i, b, c]
        half = _dot(left[..., :, None, :, None], weighed[..., None, :, None, :], -5)
        rank = half.shape.rank
        return half + tf.transpose(half, [*range(rank - 4), rank - 3, rank - 4, rank - 2, rank - 1])


def _refuse(inputs: Sequence[tf.Tensor], upstream: tf.Tensor, *_: object) -> Gradients:
    return [checked(tf.zeros_like(inputs[0]), tf.reduce_all(tf.equal(upstream, 0)), _SECOND)]


def _pull_back(
    inputs: Sequence[tf.Tensor], upstream: tf.Tensor, _: Sequence[bool], plain: bool
) -> Gradients:
    def slopes() -> tf.Tensor:
        return _Stretching.of(tf.stop_gradient(inputs[0])).slopes()

    if plain:
        guard = tf.raw_ops.PreventGradient(input=inputs[0], message=_SECOND)
        found = slopes() + (guard - guard)[..., None, None, :, :]
    else:
        found = with_derivative(slopes, inputs, _refuse)
    return [tf.reduce_sum(guarded_product(upstream[..., None, None], found), [-4, -3])]


def footprint(jacobian: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns S⁻¹, the reach of a kernel of radius 1 along each axis, and whether S stretches."""
    found = _Stretching.of(tf.stop_gradient(jacobian))
    inverse = with_derivative(
        lambda: found.with_eigenvalues(1 / found.stretches), [jacobian], _pull_back
    )
    reach = tf.reduce_sum(tf.abs(found.with_eigenvalues(found.stretches)), -1)
    return inverse, reach, tf.reduce_max(found.stretches, -1) > 1
