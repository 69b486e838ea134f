"""Affine maps of a regular grid."""

from collections.abc import Sequence

import tensorflow as tf

from tf_resampler._core.shapes import reshape, size_of


def map_grid(matrix: tf.Tensor, axes: Sequence[tf.Tensor]) -> tf.Tensor:
    """`matrix` [B, K, R + 1] times (x, y, z, 1), for every point of the grid: [B, *size, K].

    `axes` holds the grid's coordinates, x first. This is no matmul, which GPUs round to TF32.
    A row's points and their K components share an axis, since short axes broadcast slowly.
    """
    rank, components = len(axes), matrix.shape[1]
    sizes = [size_of(axis, 0) for axis in axes]
    columns = tf.unstack(tf.tile(tf.transpose(matrix, [2, 0, 1]), [1, 1, sizes[0]]), rank + 1)
    row_shape = [size_of(matrix, 0), *[1] * (rank - 1), sizes[0] * components]
    columns = [reshape(column, row_shape) for column in columns]
    points = columns[0] * tf.reshape(tf.stack([axes[0]] * components, -1), [-1])
    for a in range(1, rank):
        points += columns[a] * tf.reshape(axes[a], [-1, *[1] * a])
    return reshape(points + columns[rank], [size_of(matrix, 0), *sizes[::-1], components])
