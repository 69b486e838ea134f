"""The version of each native op that is exported: the portable path, or one of ONNX's own nodes."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_resampler._core.dtypes import narrow
from tf_resampler._core.matrices import through_a_warp
from tf_resampler._core.sampling import Sampling, unshared
from tf_resampler._core.shapes import shape_of, size_of
from tf_resampler._native import bins, maps
from tf_resampler._native.ops import read, read_sampling
from tf_resampler._native.separable import Method, prefilter_attributes
from tf_resampler._native.sums import read_summing
from tf_resampler._onnx import direct
from tf_resampler._onnx.translation import Inexpressible
from tf_resampler._portable import prefilter, resize, sampler
from tf_resampler._portable.composed import composed


def _sampling(op: Any, inputs: list[tf.Tensor]) -> Sampling:
    """Reads the op's `Sampling`, and rewrites the options that only the kernels support."""
    s = read_sampling(op, inputs)
    if (repeats := s.options.repeats) > 1:
        warp = tf.gather(s.warp, tf.range(size_of(s.data, 0)) // repeats)
        s = s._replace(warp=warp, options=s.options._replace(repeats=1))
    return unshared(s.in_floats() if s.converts_to else s)


def _sample(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    def at_points(s: Sampling) -> tf.Tensor:
        if op.opset < 16 or not direct.suits_grid_sample(s):
            return sampler.sample(s)
        sizes = [*s.sizes(), tf.minimum(tf.size(s.warp), 1), tf.minimum(tf.size(s.data), 1)]
        # GridSample takes only float32 coordinates, and so cannot use `s.refinement`. `where_exact`
        # falls back to the portable sampler if an entry of `sizes` is 0, so append a 0 when any
        # point needs that extra precision.
        if s.refinement is not None:
            sizes.append(1 - tf.cast(tf.reduce_any(s.refinement.used), tf.int32))
        coarse = s._replace(refinement=None)
        return direct.where_exact(
            s.data, sizes, lambda: direct.grid_sample(coarse), lambda: sampler.sample(s)
        )

    dtype = read_sampling(op, inputs).result_dtype()
    return narrow(through_a_warp(at_points, _sampling(op, inputs)), dtype)


def _splat(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    return sampler.splat(_sampling(op, inputs), inputs[0])


def _gradients(op: Any, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """Exports ResamplerV2Grad, but only if it computes just the gradient to the warp.

    `slopes` uses the op that way for data with one channel.
    """
    s, upstream = _sampling(op, inputs), inputs[2]
    if op.get_attr("to_data") or op.get_attr("shared_warp") or op.get_attr("repeats") > 1:
        raise Inexpressible(_GRADIENT)
    slopes = map(sampler.sample, s.slopes(s.data.shape.rank - 2))
    parts = [tf.reduce_sum(tf.raw_ops.MulNoNan(x=upstream, y=slope), -1) for slope in slopes]
    return [tf.zeros([0], s.data.dtype), tf.cast(tf.stack(parts, -1), s.warp.dtype)]


def _sums(op: Any, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    s, by = read_summing(op, inputs)
    if by not in (["queries"], ["weights"]):
        raise Inexpressible(_GRADIENT)
    outputs = [tf.zeros([0], x.dtype) for x in inputs[: len(s.levels) + 3]]
    outputs[-1 if s.queries is None else -2] = composed(s, sampler.sample)
    return outputs


def _resize(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    (data, layout, *parameters), method = inputs, read(Method, op)
    if method.transposed:
        raise Inexpressible("the gradient of a resize is not supported")
    r = method.resizing(data, layout, layout.shape.rank - 2, *parameters)
    if not direct.suits_resize(r):
        return resize.resize(r)
    sizes = [*r.sizes, *shape_of(data)[1:-1]]
    return direct.where_exact(data, sizes, lambda: direct.resize(r), lambda: resize.resize(r))


def _prefilter(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    return prefilter.prefilter(inputs[0], *prefilter_attributes(op))


_OLD_RESIZE = (
    "it is a resize saved by tf_resampler 1.0 or 1.1, which is not supported: export from the "
    "Python model or its .keras file"
)
_GRADIENT = "a gradient of the sampler is not supported, but `slopes` and `splat` can be exported"

EQUIVALENTS: dict[str, Callable[[Any, list[tf.Tensor]], Any]] = {
    "Addons>Resampler": _sample,
    "ResamplerV2": _sample,
    "ResamplerV2Bins": bins.in_standard_ops,
    "ResamplerV2Grad": _gradients,
    "ResamplerV2Matrices": maps.equivalent,
    "ResamplerV2Matrix": _sample,
    "ResamplerV2Prefilter": _prefilter,
    "ResamplerV2Resize": _resize,
    "ResamplerV2Splat": _splat,
    "ResamplerV2Sums": _sums,
}
REFUSED = {
    "Addons>ResamplerGrad": _GRADIENT,
    "ResamplerV2Axis": _OLD_RESIZE,
    "ResamplerV2AxisProducts": _OLD_RESIZE,
    "ResamplerV2MatrixGrad": _GRADIENT,
}
