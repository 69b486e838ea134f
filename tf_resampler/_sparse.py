"""A sparse matrix along one axis of a tensor, on either backend, with its gradients."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.parallel_for.pfor import RegisterPFor, wrap

from tf_resampler import _backend, _library
from tf_resampler._gradients import Gradients, wanted_inputs
from tf_resampler._tensors import Size, size_of, static_sizes, take, weighted
from tf_resampler._vectorize import Iterations


class Matrix(NamedTuple):
    """Compressed rows. Entries after the last row's, or with no valid column, count as zero."""

    row_starts: tf.Tensor
    columns: tf.Tensor
    weights: tf.Tensor


def row_of_each_entry(row_starts: tf.Tensor, entries: Size) -> tf.Tensor:
    """Spare entries get the row after the last."""
    ends = tf.math.unsorted_segment_sum(tf.ones_like(row_starts[1:]), row_starts[1:], entries + 1)
    return tf.cumsum(ends[:-1])


def from_dense(weights: tf.Tensor) -> Matrix:
    rows, columns = size_of(weights, 0), weights.shape[1]
    return Matrix(
        tf.range(rows + 1) * columns, tf.tile(tf.range(columns), [rows]), tf.reshape(weights, [-1])
    )


@functools.lru_cache(maxsize=64)
def _constant(build: Callable[..., Matrix], *arguments: Hashable) -> Matrix:
    """In NumPy arrays, which belong to no graph or device, and without entries of weight zero."""
    with tf.init_scope(), tf.device("/CPU:0"):
        row_starts, columns, weights = (tensor.numpy() for tensor in build(*arguments))
    kept = weights != 0
    kept_before = np.concatenate([[0], np.cumsum(kept)]).astype(np.int32)
    return Matrix(kept_before[row_starts], columns[kept], weights[kept])


@functools.lru_cache(maxsize=64)
def _eager_constant(*arguments: Any) -> Matrix:
    return Matrix(*map(tf.constant, _constant(*arguments)))


def cached(build: Callable[..., Matrix], *arguments: Any) -> Matrix:
    """`build(*arguments)`, computed only once unless an argument is a tensor."""
    if any(isinstance(argument, tf.Tensor) for argument in arguments):
        return build(*arguments)
    if tf.executing_eagerly():
        return _eager_constant(build, *arguments)
    if tf.compat.v1.executing_eagerly_outside_functions():
        return Matrix(*map(tf.constant, _constant(build, *arguments)))
    return build(*arguments)


def _transposed(matrix: Matrix, size: tf.Tensor) -> Matrix:
    rows = row_of_each_entry(matrix.row_starts, size_of(matrix.columns, 0))
    columns = tf.where((matrix.columns >= 0) & (matrix.columns < size), matrix.columns, size)
    order = tf.math.top_k(-columns, tf.size(columns)).indices
    counts = tf.math.unsorted_segment_sum(tf.ones_like(columns), columns, size + 1)
    starts = tf.cumsum(counts, exclusive=True)
    return Matrix(starts, tf.gather(rows, order), take(matrix.weights, order))


def _multiply(data: tf.Tensor, matrix: Matrix, axis: int) -> tf.Tensor:
    return _library.require().ops.resampler_v2_axis(data, *matrix, axis=axis)


def _products(data: tf.Tensor, matrix: Matrix, upstream: tf.Tensor, axis: int) -> tf.Tensor:
    return _library.require().ops.resampler_v2_axis_products(data, *matrix[:2], upstream, axis=axis)


def _lines(data: tf.Tensor, axis: int, kept: int = 0) -> tf.Tensor:
    """[outer, n, inner] about `axis`, after `kept` leading axes."""
    shape = tf.shape(data)
    outer, inner = tf.reduce_prod(shape[kept:axis]), tf.reduce_prod(shape[axis:][1:])
    return tf.reshape(data, [*(shape[a] for a in range(kept)), outer, shape[axis], inner])


def _shaped_like(lines: tf.Tensor, data: tf.Tensor, axis: int, rows: Size) -> tf.Tensor:
    """Undoes `_lines`, where the axis now has `rows`."""
    shape = tf.shape(data)
    result = tf.reshape(lines, tf.concat([shape[:axis], [rows], shape[axis:][1:]], 0))
    if data.shape.rank is not None:
        result.set_shape([*data.shape[:axis], *static_sizes([rows]), *data.shape[axis:][1:]])
    return result


def _multiply_portably(data: tf.Tensor, matrix: Matrix, axis: int) -> tf.Tensor:
    rows = row_of_each_entry(matrix.row_starts, size_of(matrix.columns, 0))
    gathered = take(tf.transpose(_lines(data, axis), [1, 0, 2]), matrix.columns)
    terms = weighted(matrix.weights[:, None, None], gathered)
    starts = size_of(matrix.row_starts, 0)
    sums = tf.math.unsorted_segment_sum(terms, rows, starts)
    return _shaped_like(tf.transpose(sums[:-1], [1, 0, 2]), data, axis, starts - 1)


def multiply(data: tf.Tensor, matrix: Matrix, axis: int) -> tf.Tensor:
    """`axis`, counted from the end, has the matrix's columns before and its rows afterwards."""
    native = _backend.is_native(tf.executing_eagerly())
    return (_multiply if native else _multiply_portably)(data, matrix, axis)


def _pull_back(upstream: tf.Tensor, matrix: Matrix, data: tf.Tensor, axis: int) -> tf.Tensor:
    return _multiply(upstream, _transposed(matrix, size_of(data, axis)), axis)


@tf.RegisterGradient("ResamplerV2Axis")
def _multiply_gradient(op: Any, upstream: tf.Tensor) -> Gradients:
    data, matrix = op.inputs[0], Matrix(*op.inputs[1:])
    wanted, axis = wanted_inputs(op), op.get_attr("axis")
    to_data = _pull_back(upstream, matrix, data, axis) if wanted[0] else None
    return [to_data, None, None, _products(data, matrix, upstream, axis) if wanted[3] else None]


@tf.RegisterGradient("ResamplerV2AxisProducts")
def _products_gradient(op: Any, weights: tf.Tensor) -> Gradients:
    data, row_starts, columns, upstream = op.inputs
    matrix = Matrix(row_starts, columns, tf.convert_to_tensor(weights))
    wanted, axis = wanted_inputs(op), op.get_attr("axis")
    to_data = _pull_back(upstream, matrix, data, axis) if wanted[0] else None
    return [to_data, None, None, _multiply(data, matrix, axis) if wanted[3] else None]


def _side_by_side(stacked: tf.Tensor) -> tf.Tensor:
    """From [iterations, outer, n, inner] to [outer, iterations * n, inner]."""
    tensor = tf.transpose(stacked, [1, 0, 2, 3])
    outer, count, size, inner = tf.unstack(tf.shape(tensor), 4)
    return tf.reshape(tensor, [outer, count * size, inner])


def _block_diagonal(loop: Iterations, axis: int) -> tuple[tf.Tensor, Matrix]:
    """Each iteration's block gets one more row, which holds its spare entries."""
    data, row_starts, columns, _ = loop.tensors
    entries = loop.leading_size(columns)
    starts = loop.stacked(row_starts) + entries * tf.range(loop.count)[:, None]
    starts = tf.concat([tf.reshape(starts, [-1]), [entries * loop.count]], 0)
    blocks = Matrix(starts, loop.shifted(columns, tf.shape(data)[axis]), None)
    return _side_by_side(_lines(loop.stacked(data), axis, 1)), blocks


@RegisterPFor("ResamplerV2Axis")
def _convert_multiply(pfor_input: Any) -> Any:
    loop, axis = Iterations(pfor_input), pfor_input.get_attr("axis")
    data, matrix = loop.tensors[0], Matrix(*loop.tensors[1:])
    if not any(map(loop.varies, matrix)):
        return wrap(_multiply(data, matrix, axis), True)
    joined, blocks = _block_diagonal(loop, axis)
    result = _multiply(joined, blocks._replace(weights=loop.merged(matrix.weights)), -2)
    starts = loop.leading_size(matrix.row_starts)
    shape = [tf.shape(joined)[0], loop.count, starts, tf.shape(joined)[2]]
    lines = tf.transpose(tf.reshape(result, shape)[:, :, :-1], [1, 0, 2, 3])
    return wrap(_shaped_like(lines, loop.stacked(data), axis, starts - 1), True)


@RegisterPFor("ResamplerV2AxisProducts")
def _convert_products(pfor_input: Any) -> Any:
    loop, axis = Iterations(pfor_input), pfor_input.get_attr("axis")
    upstream = _lines(loop.stacked(loop.tensors[3]), axis, 1)
    upstream = tf.pad(upstream, [[0, 0], [0, 0], [0, 1], [0, 0]])
    products = _products(*_block_diagonal(loop, axis), _side_by_side(upstream), -2)
    return wrap(loop.split(products, loop.tensors[2]), True)
