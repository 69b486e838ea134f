"""Turns matrices into a warp tensor, for code that cannot sample by a matrix as the kernels do.

Like the kernels, this module computes in float32 only where an error bound shows the points to be
right to 0.0025 pixels. Otherwise an eager call uses float64. A graph cannot: it may be converted
for LiteRT, which has no float64, and often learns its matrices or sizes only when it runs. So a
graph keeps float32 and, where the bound is too large, refines the points in double-word arithmetic.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tf_resampler._core.algebra import as_floats, at_least_one, exactly, is_finite, larger
from tf_resampler._core.arguments import constant_fold, float32_serves, precision_of
from tf_resampler._core.assertions import nan_unless, require
from tf_resampler._core.axes import branch_on_rank, reshape
from tf_resampler._core.double_words import DoubleWord
from tf_resampler._core.dtypes import to_real
from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Refinement, Sampling
from tf_resampler._core.shapes import (
    MAX_SIZE,
    SHORT_AXIS,
    Size,
    same,
    size_of,
    static_size,
    static_value,
)

_LONG_AXIS = 4 * SHORT_AXIS
# In pixels: the largest error allowed in a float32 point, and the distance within which a float64
# point snaps to a pixel's centre. They equal the kernels' `kMostError` and `kLeastSnap`.
_MOST_ERROR, _LEAST_SNAP = 0.0025, 1e-10


def _lattice(count: Size, coordinates: str) -> tuple[Size, Size]:
    """Returns (start, divisor), which place a grid's `count` pixels along one axis.

    Pixel i has the normalised coordinate (2 i + start) / divisor. Using whole numbers and one
    division makes each coordinate the nearest float to its true value.
    """
    if coordinates == "box":
        return larger(2 - count, 0), 2 * at_least_one(count - 1)
    return 1 - count, at_least_one(count if coordinates == "edges" else count - 1)


def places(count: Size, coordinates: str, like: tf.Tensor) -> tf.Tensor:
    """The coordinates of a grid's `count` pixels along one axis, in `like`'s dtype."""
    if coordinates == "pixels":
        return as_floats(tf.range(count), like)
    start, divisor = _lattice(count, coordinates)
    return as_floats(2 * tf.range(count) + start, like) / as_floats(divisor, like)


def _steps(s: Sampling, matrix: tf.Tensor, warp: tf.Tensor, depth: tf.Tensor | None) -> tf.Tensor:
    """The derivative of `warp` along each axis of the output grid, which antialiasing needs.

    The shape broadcasts to [B, *grid, grid axis, component]. `depth` is a homography's denominator.
    """
    rank = size_of(warp, -1)
    columns = tf.transpose(matrix, [0, 2, 1])[(slice(None), *[None] * rank, slice(rank))]
    steps = columns[..., :rank]
    if depth is not None:
        steps = (steps - columns[..., rank:] * warp[..., None, :]) / depth[..., None, :]
    if s.options.coordinates == "pixels":
        return steps
    divisors = [_lattice(size_of(warp, -2 - a), s.options.coordinates)[1] for a in range(rank)]
    return steps * (2 / as_floats(tf.stack(divisors), matrix))[:, None]


def map_grid(matrix: tf.Tensor, axes: Sequence[tf.Tensor]) -> tf.Tensor:
    """Multiplies `matrix`, [B, K, R + 1], by (x, y, z, 1) at every point of a grid.

    The result is [B, *size, K]. `axes` holds the grid's coordinates, x first. No matmul is used,
    since GPUs round it to TF32. The x axis is merged with the K components while computing, since
    broadcasts along a short last axis are slow.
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


def _safe_from_quantisation(matrix: tf.Tensor, data: tf.Tensor) -> tf.Tensor:
    """Returns the values of `matrix`, computed so that an export with float16 weights keeps them.

    A converter folds whatever depends only on constants and weights, and then rounds the result. So
    the matrix is split into digits of base 4096, which float16 holds exactly. The digits are
    recombined with a base that appears to depend on `data`, so that the converter cannot fold the
    recombination.
    """
    base = as_floats(4096, tf.cast(to_real(tf.reshape(data, [-1])[:1]), tf.float32))
    finite = is_finite(matrix)
    rest = tf.where(finite, matrix, 0.0)
    top = tf.stop_gradient(tf.round(rest / 4096))
    rest -= top * 4096
    digits = []
    for _ in range(4):
        digits.append(tf.stop_gradient(tf.round(rest)))
        rest = (rest - digits[-1]) * 4096
    for digit in reversed(digits):
        rest = rest / base + digit
    return tf.where(finite, top * base + rest, matrix)


def through_a_warp(sample: Callable[[Sampling], tf.Tensor], s: Sampling) -> tf.Tensor:
    """Calls `sample(s)`, after replacing any matrices in `s` by the warp that they produce."""
    if s.grid is None:
        return sample(s)
    rank = s.rank_by_warp()
    if not isinstance(rank, int) and s.grid.shape.rank is not None:
        rank = s.grid.shape.rank - 2
    return branch_on_rank(rank, lambda rank: sample(_with_warp(s, rank)))


def _with_known_shape(matrix: tf.Tensor, rank: int) -> tf.Tensor:
    """Gives matrices a static number of rows and columns.

    If either number is unknown, the matrices are made square: an affine one gets the last row (0,
    ..., 0, 1).
    """
    if static_size(matrix, 1) is not None and static_size(matrix, 2) is not None:
        return matrix
    count, rows, columns = (size_of(matrix, axis) for axis in range(3))
    message = f"for {rank} spatial axes, a matrix must be [{rank}, {rank + 1}] or "
    message += f"[{rank + 1}, {rank + 1}]; got"
    fits = (same(rows, rank) | same(rows, rank + 1)) & same(columns, rank + 1)
    require(fits, message, tf.shape(matrix)[1:])
    # Gather instead of reshaping: a reshape could fail, obscurely, before the check above runs.
    matrix = tf.gather(matrix, tf.minimum(tf.range(rank + 1), columns - 1), axis=2)
    matrix.set_shape([None, None, rank + 1])
    last_row = tf.eye(rank + 1, batch_shape=[count], dtype=matrix.dtype)[:, rank:]
    matrix = tf.gather(
        tf.concat([matrix, last_row], 1), tf.minimum(tf.range(rank + 1), rows), axis=1
    )
    matrix.set_shape([None, rank + 1, rank + 1])
    return matrix


def _x_first(matrix: tf.Tensor, options: Options, rank: int) -> tf.Tensor:
    """Puts the matrix's columns in x-first order, for `map_grid`.

    The rows keep the warp's order.
    """
    if not options.component_of(0, rank):
        return matrix
    return tf.concat([tf.reverse(matrix[..., :rank], [2]), matrix[..., rank:]], 2)


def _error_in_float32(
    matrix: tf.Tensor, grid: Sequence[Size], sizes: Sequence[Size], coordinates: str
) -> tf.Tensor:
    """For each matrix, bounds the error, in pixels, of any grid point computed in float32.

    This mirrors the kernels' `error_in_float`. `grid` is the result's spatial shape, x first.
    `sizes` is the data's spatial shape, ordered as the matrix's rows are.
    """
    rank, matrix = len(grid), tf.stop_gradient(matrix)
    if coordinates == "pixels":
        high = as_floats(tf.stack([*grid, 2]) - 1, matrix)
        low, scales, roundings = high * tf.constant([0.0] * rank + [1.0]), 1.0, rank + 2
    else:
        high = tf.ones([rank + 1])
        low = tf.constant([0.0 if coordinates == "box" else -1.0] * rank + [1.0])
        scales = as_floats(tf.stack(sizes), matrix) / (1 if coordinates == "box" else 2)
        roundings = rank + 5
    terms = tf.reduce_sum(tf.abs(matrix) * high, 2)
    largest = tf.reduce_max(terms[:, :rank] * scales, 1)
    if static_size(matrix, 1) != rank:
        middle = tf.reduce_sum(matrix[:, rank] * (high + low), 1) / 2
        swing = tf.reduce_sum(tf.abs(matrix[:, rank]) * (high - low), 1) / 2
        # The depth is a homography's denominator. Keep its least value over the grid away from
        # zero, so that the bound on the error stays finite.
        most_depth = tf.where(terms[:, rank] > 0, terms[:, rank], 1.0)
        least_depth = tf.maximum(tf.abs(middle) - swing, most_depth / 4096)
        largest *= tf.where(swing > 0, 1 + most_depth / least_depth, 1.0) / least_depth
    return largest * (roundings * 2.0**-24)


def _points_in_double_words(
    matrix: DoubleWord, grid: Sequence[Size], sizes: Sequence[Size], coordinates: str
) -> DoubleWord:
    """Maps the grid by `matrix` in double-word arithmetic, giving points [B, *grid, R] in pixels.

    `grid` is the result's spatial shape, x first. `sizes` is the data's spatial shape, ordered as
    the matrix's rows are.
    """
    rank = len(grid)
    integers = functools.partial(DoubleWord.of_integers, like=matrix.high)

    def column(k: int) -> DoubleWord:
        shape = [size_of(matrix.high, 0), *[1] * rank, size_of(matrix.high, 1)]
        return DoubleWord(*(reshape(tf.gather(part, k, axis=2), shape) for part in matrix))

    points = column(rank)
    for axis, count in enumerate(grid):
        index = tf.range(count)[(..., *[None] * (axis + 1))]
        if coordinates == "pixels":
            place = integers(index)
        else:
            start, divisor = _lattice(count, coordinates)
            place = integers(2 * index + start).over(integers(divisor))
        points = points.plus(column(axis).times(place))
    if static_size(matrix.high, 1) != rank:
        parts = [tf.split(part, [rank, 1], -1) for part in points]
        numerators, depth = map(DoubleWord._make, zip(*parts, strict=True))
        points = numerators.over(depth)
    if coordinates == "pixels":
        return points
    last = tf.stack(sizes) - 1
    points = points.times(integers(last + int(coordinates == "edges")))
    if coordinates == "box":
        return points
    return DoubleWord(*(part / 2 for part in points.plus(integers(last))))


def _refinement(
    warp: tf.Tensor, is_coarse: tf.Tensor, points: Callable[[], DoubleWord], snap: tf.Tensor
) -> Refinement:
    """Computes precise positions for the examples whose float32 `warp` is too coarse.

    `is_coarse` marks those examples. `points` returns the positions in double words, and runs only
    if some example needs it. Each position is split into a whole pixel and an offset. A point
    within `snap` of a pixel's centre is moved onto that centre.
    """
    warp = tf.stop_gradient(warp)

    def refined() -> list[tf.Tensor]:
        high, low = points()
        # Skip points beyond `far`: they read the same value as any distant point, or have no
        # fractional digits left to recover.
        used = is_coarse & is_finite(warp) & is_finite(low) & (tf.abs(high) <= far)
        high, low = tf.where(used, high, 0.0), tf.where(used, low, 0.0)
        offset = (high - tf.round(high)) + low
        origin = tf.cast(tf.round(high), tf.int32) + tf.cast(tf.round(offset), tf.int32)
        offset -= tf.round(offset)
        return [used, origin, tf.where(tf.abs(offset) <= snap, 0.0, offset)]

    def unused() -> list[tf.Tensor]:
        return [tf.zeros_like(warp, dtype) for dtype in (tf.bool, tf.int32, tf.float32)]

    far = as_floats(3 * MAX_SIZE // 2, warp)
    parts = tf.cond(tf.reduce_any(is_coarse), refined, unused)
    for part in parts:
        part.set_shape(warp.shape)
    return Refinement(parts[0], parts[1], tf.stop_gradient(parts[2]))


def _may_take_float32(s: Sampling, sizes: Sequence[Size]) -> bool:
    if precision_of(s.data, s.options) == tf.float64:
        return False
    if s.warp.dtype != tf.float64:
        return not any(isinstance(size, int) and size > _LONG_AXIS for size in sizes)
    # Python numbers arrive as float64. Narrow them where that is safe, since float64 would stop the
    # model from converting for LiteRT.
    known = None if tf.executing_eagerly() or s.options.keeps_labels() else static_value(s.warp)
    return known is not None and float32_serves(known, sizes)


def _project(s: Sampling, matrix: tf.Tensor, grid: list[Size], snap: tf.Tensor | float) -> Sampling:
    """Returns `s` with its matrices replaced by the warp that `matrix` makes, in `matrix`'s dtype.

    If the user's matrices were float64, a point within `snap` of a pixel's centre is moved onto it.
    """
    rank, options = len(grid), s.options
    axes = [places(size, options.coordinates, matrix) for size in grid]
    depth = void = None
    if static_size(matrix, 1) != rank:
        # Normalise a homography that is a multiple of an affine map, so that it gives exactly the
        # affine map's points.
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
        warp = exactly(warp, tf.abs(warp - tf.round(warp)) <= snap, tf.round(warp))
    warp = warp if void is None else warp + tf.cast(void, warp.dtype)
    rounding = None if warp.dtype == tf.float32 else s.warp.dtype
    return s._replace(warp=warp, grid=None, steps=steps, matrix_dtype=rounding)


def _with_warp(s: Sampling, rank: int) -> Sampling:
    options, coordinates = s.options, s.options.coordinates
    grid = [size_of(s.grid, -2 - a) for a in range(rank)]
    sizes = [size_of(s.data, -2 - a) - 2 * options.margin_of(a) for a in range(rank)]
    sizes = sizes[::-1] if options.component_of(0, rank) else sizes

    def prepared(matrix: tf.Tensor, dtype: tf.DType = tf.float32) -> tf.Tensor:
        return _x_first(_with_known_shape(tf.cast(matrix, dtype), rank), options, rank)

    if not _may_take_float32(s, [*grid, *sizes]):
        return _project(s, prepared(s.warp, tf.float64), grid, _LEAST_SNAP)
    known, matrix = static_value(s.warp), prepared(s.warp)
    if known is None or tf.executing_eagerly():
        error = _error_in_float32(matrix, grid, sizes, coordinates)
    else:
        error = constant_fold(
            lambda: _error_in_float32(prepared(known), grid, sizes, coordinates), grid, sizes
        )
    known_error = static_value(error)
    serves = known_error is not None and not np.any(known_error > _MOST_ERROR)
    error = error[(..., *[None] * (rank + 1))]
    if tf.executing_eagerly():
        narrow = _project(s, matrix, grid, 0.0)
        if serves:
            return narrow
        # Choose the precision per example, so that how one example's ties round does not depend on
        # the rest of the batch.
        wide = _project(s, tf.cast(matrix, tf.float64), grid, 0.0)
        warp = tf.where(error > _MOST_ERROR, wide.warp, tf.cast(narrow.warp, tf.float64))
        return wide._replace(warp=warp)

    matrix = _safe_from_quantisation(matrix, s.data)
    sampling = _project(s, matrix, grid, tf.minimum(error, _MOST_ERROR))
    if serves:
        return sampling
    high = tf.stop_gradient(matrix)
    if s.warp.dtype == tf.float64:
        finite = np.where(np.isfinite(known), known, 0)
        low = _safe_from_quantisation(prepared(finite - np.float32(finite)), s.data)
        snap = tf.minimum(error * 2.0**-20, _MOST_ERROR)
    else:
        low, snap = tf.zeros_like(high), tf.constant(0.0)
        # Snap to centres as `_unnormalised` in _portable/coordinates.py does.
        if coordinates != "pixels":
            snap = tf.minimum(1.5 * 2.0**-23 * as_floats(tf.stack(sizes), high), _MOST_ERROR)
    refinement = _refinement(
        sampling.warp,
        error > _MOST_ERROR,
        lambda: _points_in_double_words(DoubleWord(high, low), grid, sizes, coordinates),
        snap,
    )
    return sampling._replace(refinement=refinement)
