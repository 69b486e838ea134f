"""The ops that multiply one axis by a sparse matrix, with their gradients and converters."""

from typing import Any

import tensorflow as tf

from tf_resampler._core.algebra import take
from tf_resampler._core.shapes import size_of
from tf_resampler._core.sparse import Matrix, as_lines, row_of_each_entry, shaped_like
from tf_resampler._native import loader
from tf_resampler._native.vectorize import Iterations
from tf_resampler._portable.derivative import Gradients
from tf_resampler._tf_private import RegisterPFor, wanted_inputs, wrap


def _transposed(matrix: Matrix, size: tf.Tensor) -> Matrix:
    rows = row_of_each_entry(matrix.row_starts, size_of(matrix.columns, 0))
    columns = tf.where((matrix.columns >= 0) & (matrix.columns < size), matrix.columns, size)
    order = tf.math.top_k(-columns, tf.size(columns)).indices
    counts = tf.math.unsorted_segment_sum(tf.ones_like(columns), columns, size + 1)
    starts = tf.cumsum(counts, exclusive=True)
    return Matrix(starts, tf.gather(rows, order), take(matrix.weights, order))


def multiply(data: tf.Tensor, matrix: Matrix, axis: int) -> tf.Tensor:
    return loader.require().ops.resampler_v2_axis(data, *matrix, axis=axis)


def _products(data: tf.Tensor, matrix: Matrix, upstream: tf.Tensor, axis: int) -> tf.Tensor:
    return loader.require().ops.resampler_v2_axis_products(data, *matrix[:2], upstream, axis=axis)


def _pull_back(upstream: tf.Tensor, matrix: Matrix, data: tf.Tensor, axis: int) -> tf.Tensor:
    return multiply(upstream, _transposed(matrix, size_of(data, axis)), axis)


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
    return [to_data, None, None, multiply(data, matrix, axis) if wanted[3] else None]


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
    return _side_by_side(as_lines(loop.stacked(data), axis, 1)), blocks


@RegisterPFor("ResamplerV2Axis")
def _convert_multiply(pfor_input: Any) -> Any:
    loop, axis = Iterations(pfor_input), pfor_input.get_attr("axis")
    data, matrix = loop.tensors[0], Matrix(*loop.tensors[1:])
    if not any(map(loop.varies, matrix)):
        return wrap(multiply(data, matrix, axis), True)
    joined, blocks = _block_diagonal(loop, axis)
    result = multiply(joined, blocks._replace(weights=loop.merged(matrix.weights)), -2)
    starts = loop.leading_size(matrix.row_starts)
    shape = [tf.shape(joined)[0], loop.count, starts, tf.shape(joined)[2]]
    lines = tf.transpose(tf.reshape(result, shape)[:, :, :-1], [1, 0, 2, 3])
    return wrap(shaped_like(lines, loop.stacked(data), axis, starts - 1), True)


@RegisterPFor("ResamplerV2AxisProducts")
def _convert_products(pfor_input: Any) -> Any:
    loop, axis = Iterations(pfor_input), pfor_input.get_attr("axis")
    upstream = as_lines(loop.stacked(loop.tensors[3]), axis, 1)
    upstream = tf.pad(upstream, [[0, 0], [0, 0], [0, 1], [0, 0]])
    products = _products(*_block_diagonal(loop, axis), _side_by_side(upstream), -2)
    return wrap(loop.split(products, loop.leading_size(loop.tensors[2])), True)
