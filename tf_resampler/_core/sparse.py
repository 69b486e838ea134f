"""A sparse matrix along one axis of a tensor."""

from typing import NamedTuple

import tensorflow as tf

from tf_resampler._core.shapes import Size, static_sizes


class Matrix(NamedTuple):
    """Compressed rows. Entries after the last row's, or with no valid column, count as zero."""

    row_starts: tf.Tensor
    columns: tf.Tensor
    weights: tf.Tensor


def row_of_each_entry(row_starts: tf.Tensor, entries: Size) -> tf.Tensor:
    """Spare entries get the row after the last."""
    ends = tf.math.unsorted_segment_sum(tf.ones_like(row_starts[1:]), row_starts[1:], entries + 1)
    return tf.cumsum(ends[:-1])


def as_lines(data: tf.Tensor, axis: int, kept: int = 0) -> tf.Tensor:
    """[outer, n, inner] about `axis`, after `kept` leading axes."""
    shape = tf.shape(data)
    outer, inner = tf.reduce_prod(shape[kept:axis]), tf.reduce_prod(shape[axis:][1:])
    return tf.reshape(data, [*(shape[a] for a in range(kept)), outer, shape[axis], inner])


def shaped_like(lines: tf.Tensor, data: tf.Tensor, axis: int, rows: Size) -> tf.Tensor:
    """Undoes `as_lines`, where the axis now has `rows`."""
    shape = tf.shape(data)
    result = tf.reshape(lines, tf.concat([shape[:axis], [rows], shape[axis:][1:]], 0))
    if data.shape.rank is not None:
        result.set_shape([*data.shape[:axis], *static_sizes([rows]), *data.shape[axis:][1:]])
    return result
