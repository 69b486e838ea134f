"""Gradients of the sparse-matrix resize ops, found in models saved by versions 1.0 and 1.1."""

from typing import Any

import tensorflow as tf

from tf_resampler._core.algebra import take
from tf_resampler._core.derivative import Gradients
from tf_resampler._core.shapes import size_of
from tf_resampler._native.ops import wrapper_of


def _gradients(op: Any, weights: tf.Tensor, upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Returns the derivatives of <upstream, matrix · data> to the data, weights and `upstream`."""
    (data, starts, columns, _), axis = op.inputs, op.get_attr("axis")
    weights, upstream = tf.convert_to_tensor(weights), tf.convert_to_tensor(upstream)
    multiply, size = wrapper_of("ResamplerV2Axis"), size_of(data, axis)
    rows = tf.searchsorted(starts[1:], tf.range(tf.size(columns)), "right")
    valid = tf.where((columns >= 0) & (columns < size), columns, size)
    order = tf.math.top_k(-valid, tf.size(valid)).indices
    counts = tf.math.unsorted_segment_sum(tf.ones_like(valid), valid, size + 1)
    transposed = tf.cumsum(counts, exclusive=True), tf.gather(rows, order), take(weights, order)
    return (
        multiply(upstream, *transposed, axis=axis),
        wrapper_of("ResamplerV2AxisProducts")(data, starts, columns, upstream, axis=axis),
        multiply(data, starts, columns, weights, axis=axis),
    )


@tf.RegisterGradient("ResamplerV2Axis")
def _multiply_gradient(op: Any, upstream: tf.Tensor) -> Gradients:
    to_data, to_weights, _ = _gradients(op, op.inputs[3], upstream)
    return [to_data, None, None, to_weights]


@tf.RegisterGradient("ResamplerV2AxisProducts")
def _products_gradient(op: Any, weights: tf.Tensor) -> Gradients:
    to_data, _, to_upstream = _gradients(op, weights, op.inputs[3])
    return [to_data, None, None, to_upstream]
