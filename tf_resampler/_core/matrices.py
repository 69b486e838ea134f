"""The points that a matrix makes of a grid, as a tensor. The kernels need none."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_resampler._core.algebra import as_floats, exactly
from tf_resampler._core.arguments import float32_serves, precision_of
from tf_resampler._core.assertions import checked, nan_unless
from tf_resampler._core.axes import branch_on_rank, reshape
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import SHORT_AXIS, Size, size_of, static_size, static_value

_LONG_AXIS = 4 * SHORT_AXIS


def _lattice(count: Size, coordinates: str, like: tf.Tensor) -> tuple[int, tf.Tensor, tf.Tensor]:
    """Pixel i of `count` has the coordinate (i * step + start) / divisor.

    With whole numbers and one division, each is the nearest float to its true value.
    """
    size = as_floats(count, like)
    divisor = tf.maximum(size if coordinates == "edges" else size - 1, 1)
    if coordinates == "box":
        return 1, tf.maximum(2 - size, 0) / 2, divisor
    return 2, 1 - size, divisor


def places(count: Size, coordinates: str, like: tf.Tensor) -> tf.Tensor:
    """The coordinates of a grid's `count` pixels along one axis, in `like`'s dtype."""
    index = as_floats(tf.range(count), like)
    if coordinates == "pixels":
        return index
    step, start, divisor = _lattice(count, coordinates, like)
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
    lattices = [_lattice(size_of(warp, -2 - a), s.options.coordinates, matrix) for a in range(rank)]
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
    return branch_on_rank(s.rank_by_warp(), lambda rank: _sample_by_matrix(sample, s, rank))


def _precision(s: Sampling, sizes: list[Size]) -> tf.DType:
    """Float32 wherever that is known to serve, since LiteRT has no float64."""
    known, given = static_value(s.warp), s.warp.dtype
    if precision_of(s.data, s.options) == tf.float64:
        return tf.float64
    if given == tf.float64:
        exact = tf.executing_eagerly() or known is None or s.options.keeps_labels()
        return tf.float32 if not exact and float32_serves(known, sizes) else tf.float64
    is_long = any(isinstance(size, int) and size > _LONG_AXIS for size in sizes)
    is_far = known is not None and not float32_serves(known / 4, [])
    return tf.float64 if is_long or is_far else tf.float32


def _sample_by_matrix(sample: Callable[[Sampling], tf.Tensor], s: Sampling, rank: int) -> tf.Tensor:
    grid = [size_of(s.grid, -2 - a) for a in range(rank)]
    sizes = [*grid, *s.sizes()]
    dtype = _precision(s, sizes)
    result = sample(_with_warp(s, tf.cast(s.warp, dtype), grid))
    message = (
        f"on the portable path, an axis of over {_LONG_AXIS} pixels needs a size that is known "
    )
    message += "when the call is traced, or a float64 tensor for the map; got"
    for size in sizes if dtype == tf.float32 and result.dtype.is_floating else ():
        result = checked(result, size <= _LONG_AXIS, message, size)
    return result


def _with_warp(s: Sampling, matrix: tf.Tensor, grid: list[Size]) -> Sampling:
    rank, options = len(grid), s.options
    if static_size(matrix, 1) is None or static_size(matrix, 2) is None:
        square = tf.eye(rank + 1, batch_shape=[size_of(matrix, 0)], dtype=matrix.dtype)
        matrix = reshape(matrix, [size_of(matrix, 0), size_of(matrix, 1), rank + 1])
        matrix = tf.concat([matrix, square[:, rank:]], 1)[:, : rank + 1]
        matrix.set_shape([None, rank + 1, rank + 1])
    axes = [places(size, options.coordinates, matrix) for size in grid]
    if options.component_of(0, rank):
        matrix = tf.concat([tf.reverse(matrix[..., :rank], [2]), matrix[..., rank:]], 2)
    depth = void = None
    if static_size(matrix, 1) != rank:
        # A multiple of an affine map is exactly that map.
        tilt, last = tf.split(tf.stop_gradient(matrix[:, rank:]), [rank, 1], 2)
        is_affine = tf.equal(tf.reduce_sum(tf.abs(tilt), 2, True), 0) & tf.not_equal(last, 0)
        matrix /= tf.where(is_affine, tf.abs(last), tf.ones((), matrix.dtype))
        depth = map_grid(tf.stack([matrix[:, rank]] * rank, 1), axes)
        seen = tf.not_equal(depth, 0) if options.sees_behind else depth > 0
        depth, void = tf.where(seen, depth, tf.ones((), depth.dtype)), nan_unless(seen)
    warp = map_grid(matrix[:, :rank], axes)
    warp = warp if depth is None else warp / depth
    steps = _steps(s, matrix, warp, depth) if options.antialias else None
    if options.coordinates == "pixels" and s.warp.dtype == tf.float64:
        extent = tf.add_n([as_floats(size, matrix) for size in grid])
        reach = 1e-10 if warp.dtype == tf.float64 else 2.0**-21 * extent
        warp = exactly(warp, tf.abs(warp - tf.round(warp)) <= reach, tf.round(warp))
    warp = warp if void is None else warp + tf.cast(void, warp.dtype)
    rounding = None if warp.dtype == tf.float32 else s.warp.dtype
    return s._replace(warp=warp, grid=None, steps=steps, matrix_dtype=rounding)
