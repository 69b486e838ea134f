"""A linear solver for the polyharmonic splines, since neither ONNX nor tf2onnx has one."""

from typing import Any

import tensorflow as tf


def solve(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    """Computes MatrixSolve by Gauss-Jordan elimination with partial pivoting, in float64."""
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
