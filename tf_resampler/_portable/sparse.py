"""A sparse matrix times one axis of a tensor."""

import tensorflow as tf

from tf_resampler._core.algebra import take, weighted
from tf_resampler._core.shapes import size_of
from tf_resampler._core.sparse import Matrix, as_lines, row_of_each_entry, shaped_like


def multiply(data: tf.Tensor, matrix: Matrix, axis: int) -> tf.Tensor:
    rows = row_of_each_entry(matrix.row_starts, size_of(matrix.columns, 0))
    gathered = take(tf.transpose(as_lines(data, axis), [1, 0, 2]), matrix.columns)
    terms = weighted(matrix.weights[:, None, None], gathered)
    starts = size_of(matrix.row_starts, 0)
    sums = tf.math.unsorted_segment_sum(terms, rows, starts)
    return shaped_like(tf.transpose(sums[:-1], [1, 0, 2]), data, axis, starts - 1)
