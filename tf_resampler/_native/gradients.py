"""The gradients of the sampler's ops. They are built from the same ops, so every order works.

Write S[o] for sampling with derivative orders o. It is linear in the data and the fill value, and
its derivative along component i of the warp is S[o + e_i].
"""

from typing import Any

import tensorflow as tf

from tf_resampler._core import missing
from tf_resampler._core.algebra import guarded_product, long_sum, product_no_nan
from tf_resampler._core.axes import branch_on_rank
from tf_resampler._core.derivative import Gradients, gradients_of
from tf_resampler._core.matrices import through_a_warp
from tf_resampler._core.sampling import (
    Sampling,
    as_batch_of_one,
    as_example,
    layout_of,
    unshared,
    with_batch_axes,
)
from tf_resampler._native import ops
from tf_resampler._portable import sampler as portable
from tf_resampler._tf_private import attribute_reader, wanted_inputs


def fill_weights(s: Sampling, dtype: tf.DType) -> Sampling:
    """Returns a `Sampling` with one channel, whose samples are the weight of `s`'s fill value."""
    return s._replace(data=layout_of(s.data, 1, dtype), fill=tf.ones((), dtype), converts_to=None)


def _through_the_parts(s: Sampling, upstream: tf.Tensor, wanted: list[bool]) -> Gradients:
    """Returns the gradients under `skip_nan` from plain samples. No gradient kernel skips NaN."""

    def composed(data: tf.Tensor, warp: tf.Tensor, fill: tf.Tensor | None = None) -> tf.Tensor:
        return missing.sample(s._replace(data=data, warp=warp, fill=fill), ops.sample)

    inputs = [s.data, s.warp] + [s.fill] * (s.fill is not None)
    return gradients_of(composed, inputs, upstream, wanted)


def _pull_back(s: Sampling, upstream: tf.Tensor, wanted: list[bool], fused: bool) -> Gradients:
    """Returns the gradients of the samples to the data, the warp and the fill value.

    If `fused`, one op computes the first two. Otherwise each gets its own op, which a graph can
    prune.
    """
    if s.options.skip_nan:
        return _through_the_parts(s, upstream, wanted)
    # The gradients of `majority` are zeros, which must themselves be differentiable. So compute
    # them as the gradients of `nearest`, for an upstream gradient of zero.
    if s.options.votes():
        s = s._replace(options=s.options.flat())
        upstream = tf.where(False, upstream, tf.zeros((), upstream.dtype))
    to_data, to_warp, to_fill = wanted
    result: Gradients = [None, None, None]
    if to_data and to_warp and fused:
        result[:2] = ops.gradients(s, upstream)
    else:
        result[0] = ops.gradients(s, upstream, to_warp=False)[0] if to_data else None
        result[1] = ops.gradients(s, upstream, to_data=False)[1] if to_warp else None
    if to_fill:
        dtype = upstream.dtype if upstream.dtype.size >= 4 else tf.float32
        terms = product_no_nan(tf.cast(upstream, dtype), ops.sample(fill_weights(s, dtype)))
        count = tf.size(s.fill)
        sums = long_sum(tf.reshape(terms, [-1, tf.maximum(count, 1)]), 0)[:count]
        result[2] = tf.cast(tf.reshape(sums, tf.shape(s.fill)), upstream.dtype)
    return result


def _is_tape(op: Any) -> bool:
    return not isinstance(op, tf.Operation)


def _padded(gradients: Gradients, op: Any) -> Gradients:
    return [*gradients, None][: len(op.inputs)]


@tf.RegisterGradient("ResamplerV2")
def sample_gradient(op: Any, upstream: tf.Tensor) -> Gradients:
    s = ops.read_sampling(op, list(op.inputs))
    if s.data.dtype.is_integer or s.data.dtype.is_bool:
        return [None] * len(op.inputs)
    wanted = wanted_inputs(op)
    wanted = [wanted[0], wanted[1], s.fill is not None and wanted[2]]
    return _padded(_pull_back(s, tf.convert_to_tensor(upstream), wanted, _is_tape(op)), op)


@tf.RegisterGradient("ResamplerV2Matrix")
def _matrix_gradient(op: Any, upstream: tf.Tensor) -> Gradients:
    s, wanted = ops.read_sampling(op, list(op.inputs)), wanted_inputs(op)
    if not (upstream.dtype.is_floating or upstream.dtype.is_complex):
        return [None] * len(op.inputs)
    data, upstream = s.data, tf.convert_to_tensor(upstream)
    wanted = [wanted[0] and not data.dtype.is_integer, wanted[1], s.fill is not None and wanted[3]]
    single, one_matrix = map(bool, map(attribute_reader(op), ("single", "one_matrix")))
    s = with_batch_axes(s._replace(single=single, one_matrix=one_matrix))
    upstream = as_batch_of_one(upstream, s.grid) if single else upstream
    dtype = upstream.dtype
    if s.converts_to:
        s = s.in_floats()
        upstream = tf.cast(upstream, s.data.dtype)
    to_data, to_matrix, to_fill = _pull_back(s, upstream, wanted, _is_tape(op))
    to_fill = None if to_fill is None else tf.cast(to_fill, dtype)
    if to_data is not None:
        to_data = tf.cast(as_example(to_data, data) if single else to_data, data.dtype)
    if to_matrix is not None and one_matrix:
        to_matrix = tf.squeeze(to_matrix, 0)
    return _padded([to_data, to_matrix, None, to_fill], op)


def _sample_at_points(s: Sampling) -> tf.Tensor:
    """Samples with the kernels, or in standard ops if `s` has a refinement.

    The kernels cannot read a refinement.
    """
    return ops.sample(s) if s.refinement is None else portable.sample(unshared(s))


@tf.RegisterGradient("ResamplerV2MatrixGrad")
def _second_gradient_by_a_warp(op: Any, *upstreams: tf.Tensor | None) -> Gradients:
    """Differentiates a gradient op, by rebuilding its sample from a warp that lists every point.

    No kernel computes second derivatives for a matrix or for antialiased sampling.
    """
    asked = op.get_attr("to_data"), op.get_attr("to_warp")
    used = [upstream is not None and bool(x) for upstream, x in zip(upstreams, asked, strict=True)]

    def first_gradients(*inputs: tf.Tensor) -> list[tf.Tensor]:
        s = ops.read_sampling(op, list(inputs))

        def sample(data: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
            own = s._replace(data=data, warp=matrix)
            if s.options.antialias:
                return through_a_warp(portable.sample, unshared(own))
            return through_a_warp(_sample_at_points, own)

        found = gradients_of(sample, [s.data, s.warp], inputs[2], used)
        return [gradient for gradient in found if gradient is not None]

    wanted = [w and x.dtype != tf.int32 for w, x in zip(wanted_inputs(op), op.inputs, strict=True)]
    factors = [tf.convert_to_tensor(x) for x, use in zip(upstreams, used, strict=True) if use]
    return gradients_of(first_gradients, list(op.inputs), factors, wanted)


@tf.RegisterGradient("ResamplerV2Splat")
def splat_gradient(op: Any, upstream: tf.Tensor) -> Gradients:
    s = ops.read_sampling(op, list(op.inputs))._replace(data=tf.convert_to_tensor(upstream))
    wanted = wanted_inputs(op)
    to_values = ops.sample(s) if wanted[0] else None
    to_warp = ops.gradients(s, op.inputs[0], to_data=False)[1] if wanted[1] else None
    return _padded([to_values, to_warp, None], op)


@tf.RegisterGradient("ResamplerV2Grad")
def second_gradient(op: Any, of_data: tf.Tensor | None, of_warp: tf.Tensor | None) -> Gradients:
    s, upstream = ops.read_sampling(op, list(op.inputs)), op.inputs[2]
    if s.options.antialias:
        return list(_second_gradient_by_a_warp(op, of_data, of_warp))
    wanted = [*wanted_inputs(op), False][:4]
    wanted[3] &= s.fill is not None
    ours = op.type == "ResamplerV2Grad"
    uses_data = of_data is not None and not (ours and op.get_attr("to_data") is False)
    uses_warp = of_warp is not None and not (ours and op.get_attr("to_warp") is False)

    def build(rank: int) -> list[tf.Tensor]:
        terms: list[Gradients] = []
        if uses_data:
            tangent = s._replace(data=tf.convert_to_tensor(of_data), fill=None)
            to_warp = ops.gradients(tangent, upstream, to_data=False)[1] if wanted[1] else None
            terms.append([None, to_warp, ops.sample(tangent) if wanted[2] else None, None])
        for i, slope in enumerate(s.slopes(rank) if uses_warp else []):
            step = tf.cast(tf.convert_to_tensor(of_warp)[..., i : i + 1], upstream.dtype)
            step = tf.repeat(step, s.options.repeats, 0) if s.options.repeats > 1 else step
            pulled = _pull_back(slope, step * upstream, [*wanted[:2], wanted[3]], _is_tape(op))
            to_upstream = guarded_product(ops.sample(slope), step) if wanted[2] else None
            terms.append([pulled[0], pulled[1], to_upstream, pulled[2]])
        sums = [[term[k] for term in terms if term[k] is not None] for k in range(4)]
        return [
            tf.add_n(sums[k]) if sums[k] else tf.zeros_like(op.inputs[k])
            for k in range(4)
            if wanted[k]
        ]

    found = iter(branch_on_rank(s.rank(), build))
    return _padded([next(found) if needed else None for needed in wanted], op)
