"""The op that builds matrices. Its gradient is that of the portable version."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_resampler._core import maps as portable
from tf_resampler._core.derivative import Gradients, gradients_of
from tf_resampler._core.sampling import layout_with
from tf_resampler._core.shapes import Size, shape_of, size_of
from tf_resampler._native import ops
from tf_resampler._native.vectorize import Iterations
from tf_resampler._tf_private import RegisterPFor, wrap


def matrices(
    form: str, parameters: tf.Tensor, old: Sequence[Size], new: Sequence[Size]
) -> tf.Tensor:
    source = layout_with(1, old)
    inputs = parameters, source, source if new is old else layout_with(1, new)
    return ops.run("ResamplerV2Matrices", inputs, None, "form", form)


def equivalent(op: Any, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
    """Computes the result of the ResamplerV2Matrices `op` in standard ops, from these `inputs`."""
    old, new = (shape_of(layout)[1:-1] for layout in inputs[1:])
    return portable.matrices(ops.plain(op.get_attr("form")), inputs[0], old, new)


@tf.RegisterGradient("ResamplerV2Matrices")
def _gradient(op: Any, upstream: tf.Tensor) -> Gradients:
    return gradients_of(lambda *x: equivalent(op, x), op.inputs, upstream, [True, False, False])


@RegisterPFor("ResamplerV2Matrices")
def _convert(pfor_input: Any) -> Any:
    loop, form = Iterations(pfor_input), ops.plain(pfor_input.get_attr("form"))
    old, new = (shape_of(loop.layout(layout))[1:-1] for layout in loop.tensors[1:])
    merged = tf.reshape(loop.stacked(loop.tensors[0]), [-1, *portable.item_shape(form, len(old))])
    each = size_of(merged, 0) // tf.maximum(loop.count, 1)
    return wrap(loop.split(matrices(form, merged, old, new), each), True)
