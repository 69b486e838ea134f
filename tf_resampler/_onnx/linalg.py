"""The linear algebra that front ends use, and that neither ONNX nor tf2onnx has."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler._onnx.translation import Inexpressible

_MOST_ROWS, _SWEEPS = 4, 8


def _solve(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    """Gauss-Jordan elimination with partial pivoting, in float64."""
    matrix, sides = inputs
    matrix = tf.linalg.matrix_transpose(matrix) if op.get_attr("adjoint") else matrix
    count = tf.shape(matrix)[-1]
    rows, zero = tf.range(count)[:, None], tf.zeros((), tf.float64)

    def eliminate(k: tf.Tensor, system: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        column = tf.abs(tf.gather(system, [k], axis=-1))
        best = tf.argmax(tf.where(rows >= k, column, -1), -2, tf.int32)
        is_best, is_own = tf.equal(rows, best[..., None]), tf.equal(rows, k)
        pivot = tf.reduce_sum(tf.where(is_best, system, zero), -2, keepdims=True)
        pivot /= tf.gather(pivot, [k], axis=-1)
        swapped = tf.where(is_best, tf.gather(system, [k], axis=-2), system)
        reduced = tf.where(is_own, pivot, swapped - tf.gather(swapped, [k], axis=-1) * pivot)
        return k + 1, tf.ensure_shape(reduced, system.shape)

    system = tf.cast(tf.concat([matrix, sides], -1), tf.float64)
    _, system = tf.while_loop(lambda k, _: k < count, eliminate, (0, system))
    return tf.cast(system[..., count:], sides.dtype)


def _rotation(matrix: tf.Tensor, p: int, q: int) -> tf.Tensor:
    """The one that clears entry (p, q)."""
    identity = np.eye(matrix.shape[-1])
    pp, qq, pq = (matrix[..., i : i + 1, j : j + 1] for i, j in ((p, p), (q, q), (p, q)))
    gap = qq - pp
    length = tf.abs(gap) + tf.sqrt(gap * gap + 4 * pq * pq)
    tangent = tf.where(gap < 0, -2 * pq, 2 * pq) / tf.where(length > 0, length, 1)
    cosine, across = 1 / tf.sqrt(1 + tangent * tangent), np.outer(identity[p], identity[q])
    along = np.diag(identity[p] + identity[q])
    return (cosine - 1) * along + tangent * cosine * (across - across.T) + identity


def eigh(given: tf.Tensor) -> list[tf.Tensor]:
    """`tf.linalg.eigh` of small matrices, by Jacobi's rotations in float64."""
    count = given.shape[-1]
    if count is None or count > _MOST_ROWS:
        raise Inexpressible(f"eigenvectors, or a spline, in {count or 'unknown'} dimensions")
    index, identity = np.arange(count), np.eye(count)

    def sweep(k: tf.Tensor, matrix: tf.Tensor, vectors: tf.Tensor) -> tuple[tf.Tensor, ...]:
        for p, q in itertools.combinations(range(count), 2):
            rotation = _rotation(matrix, p, q)
            matrix = tf.matmul(rotation, matrix @ rotation, transpose_a=True)
            vectors @= rotation
        return k + 1, matrix, vectors

    wide = tf.cast(given, tf.float64)
    matrix = tf.where(index[:, None] >= index, wide, tf.linalg.matrix_transpose(wide))
    start, sweeps = (0, matrix, tf.zeros_like(matrix) + identity), _SWEEPS if count > 2 else 1
    _, matrix, vectors = tf.while_loop(lambda k, *_: k < sweeps, sweep, start)
    own = tf.reduce_sum(matrix * identity, -1, keepdims=True)
    others = tf.linalg.matrix_transpose(own)
    before = (others < own) | (tf.equal(others, own) & (index < index[:, None]))
    places = tf.reduce_sum(tf.cast(before, tf.int64), -1, keepdims=True)
    order = tf.cast(tf.equal(places, index), tf.float64)
    return [tf.cast(x, given.dtype) for x in (tf.reduce_sum(own * order, -2), vectors @ order)]


TWINS: dict[str, Callable[[Any, list[tf.Tensor]], Any]] = {
    "MatrixSolve": _solve,
    "SelfAdjointEigV2": lambda _, inputs: eigh(inputs[0]),
}
