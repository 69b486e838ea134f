"""The op for the geometry of `roi_align`. Its gradient is that of the portable version."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_resampler._core.binning import Binning
from tf_resampler._core.derivative import Gradients, gradients_of
from tf_resampler._core.sampling import layout_with
from tf_resampler._native import ops
from tf_resampler._native.vectorize import Iterations
from tf_resampler._portable import bins as portable
from tf_resampler._tf_private import RegisterPFor, wrap


def frames_and_counts(b: Binning) -> tuple[tf.Tensor, tf.Tensor]:
    inputs = b.corners, b.scales, layout_with(1, b.bins), *ops.listed(b.levels)
    attributes = "aligned", b.aligned, "sampling_ratio", b.sampling_ratio
    return tuple(ops.run("ResamplerV2Bins", inputs, None, *attributes))


def in_standard_ops(op: Any, inputs: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
    """Computes the results of the ResamplerV2Bins `op` in standard ops, from these `inputs`."""
    corners, scales, layout, *levels = inputs
    attributes = bool(op.get_attr("aligned")), op.get_attr("sampling_ratio")
    bins = layout.shape.as_list()[1:-1]
    return portable.frames_and_counts(
        Binning(corners, scales, bins, levels[0] if levels else None, *attributes)
    )


@tf.RegisterGradient("ResamplerV2Bins")
def _gradient(op: Any, upstream: tf.Tensor, _: Any) -> Gradients:
    def frames(corners: tf.Tensor, scales: tf.Tensor) -> tf.Tensor:
        corners, levels = tf.reshape(corners, tf.shape(upstream)), op.outputs[1][:, 0]
        return portable.frames_of(corners, scales, levels, op.get_attr("aligned"))

    found = gradients_of(frames, op.inputs[:2], upstream, [True, True])
    return found + [None] * (len(op.inputs) - 2)


@RegisterPFor("ResamplerV2Bins")
def _convert(pfor_input: Any) -> Any:
    loop = Iterations(pfor_input)
    corners, scales, _, *levels = loop.tensors
    layout = pfor_input.op.inputs[2]  # Only the layout's shape is read, and it is static.
    results = tf.vectorized_map(
        lambda x: in_standard_ops(loop.op, [*x[:2], layout, *x[2:]]),
        [loop.stacked(x) for x in (corners, scales, *levels)],
    )
    return [wrap(result, True) for result in results]
