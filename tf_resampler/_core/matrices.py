"""The points that a matrix makes of a grid, as a tensor. The kernels need none."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import Size, branch_on_rank, reshape, size_of, static_size


def _lattice(count: Size, coordinates: str, dtype: tf.DType) -> tuple[int, tf.Tensor, tf.Tensor]:
    """Pixel i of `count` has the coordinate (i * step + start) / divisor.

    With whole numbers and one division, each is the nearest float to its true value.
    """
    size = tf.cast(count, dtype)
    divisor = tf.maximum(size if coordinates == "edges" else size - 1, 1)
    if coordinates == "box":
        return 1, tf.maximum(2 - size, 0) / 2, divisor
    return 2, 1 - size, divisor


def places(count: Size, coordinates: str, dtype: tf.DType) -> tf.Tensor:
    """The coordinates of a grid's `count` pixels along one axis."""
    index = tf.cast(tf.range(count), dtype)
    if coordinates == "pixels":
        return index
    step, start, divisor = _lattice(count, coordinates, dtype)
    return (index * step + start) / divisor


def _steps(s: Sampling, matrix: tf.Tensor, warp: tf.Tensor, depth: tf.Tensor | None) -> tf.Tensor:
    """[B, ..., the grid's axis, component]."""
    rank = size_of(warp, -1)
    columns = tf.transpose(matrix, [0, 2, 1])[(slice(None), *[None] * rank, slice(rank))]
    steps = columns[..., :rank]
    if depth is not None:
        steps = (steps - columns[..., rank:] * warp[..., None, :]) / depth[..., None, :]
    if s.options.coordinates == "pixels":
        return steps
    lattices = [
        _lattice(size_of(warp, -2 - a), s.options.coordinates, warp.dtype) for a in range(rank)
    ]
    return steps * tf.stack([step / divisor for step, _, divisor in lattices])[:, None]


def map_grid(matrix: tf.Tensor, axes: Sequence[tf.Tensor]) -> tf.Tensor:
    """`matrix` [B, K, R + 1] times (x, y, z, 1), for every point of the grid: [B, *size, K].

    `axes` holds the grid's coordinates, x first. This is no matmul, which GPUs round to TF32.
    A row's points and their K components share an axis, since short axes broadcast slowly.
    """
    rank, components = len(axes), size_of(matrix, 1)
    sizes = [size_of(axis, 0) for axis in axes]
    columns = tf.unstack(tf.tile(tf.transpose(matrix, [2, 0, 1]), [1, 1, sizes[0]]), rank + 1)
    row_shape = [size_of(matrix, 0), *[1] * (rank - 1), sizes[0] * components]
    columns = [reshape(column, row_shape) for column in columns]
    points = columns[0] * tf.reshape(tf.stack([axes[0]] * components, -1), [-1])
    for a in range(1, rank):
        points += columns[a] * tf.reshape(axes[a], [-1, *[1] * a])
    return reshape(points + columns[rank], [size_of(matrix, 0), *sizes[::-1], components])


def through_a_warp(sample: Callable[[Sampling], tf.Tensor], s: Sampling) -> tf.Tensor:
    """Calls `sample` with a warp in place of any matrices."""
    if s.grid is None:
        return sample(s)
    return branch_on_rank(s.rank_by_warp(), lambda rank: sample(_with_warp(s, rank)))


def _with_warp(s: Sampling, rank: int) -> Sampling:
    matrix = s.warp
    if static_size(matrix, 1) is None or static_size(matrix, 2) is None:
        square = tf.eye(rank + 1, batch_shape=[size_of(matrix, 0)], dtype=matrix.dtype)
        matrix = reshape(matrix, [size_of(matrix, 0), size_of(matrix, 1), rank + 1])
        matrix = tf.concat([matrix, square[:, rank:]], 1)[:, : rank + 1]
        matrix.set_shape([None, rank + 1, rank + 1])
    axes = [
        places(size_of(s.grid, -2 - a), s.options.coordinates, matrix.dtype) for a in range(rank)
    ]
    if s.options.component_of(0, rank):
        matrix = tf.concat([tf.reverse(matrix[..., :rank], [2]), matrix[..., rank:]], 2)
    warp, depth = map_grid(matrix[:, :rank], axes), None
    if static_size(matrix, 1) != rank:
        depth = map_grid(tf.stack([matrix[:, rank]] * rank, 1), axes)
        seen = tf.cast(tf.not_equal(depth, 0) if s.options.sees_behind else depth > 0, warp.dtype)
        # 0 / 0 makes a void point's NaN. A constant one would alarm `enable_check_numerics`.
        depth = depth * seen + (1 - seen)
        warp = warp / depth + (seen - seen) / seen
    steps = _steps(s, matrix, warp, depth) if s.options.antialias else None
    return s._replace(warp=warp, grid=None, steps=steps)
