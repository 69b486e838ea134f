"""Each op as a function of standard TensorFlow ops: the portable path, or one of ONNX's nodes."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_resampler._core.matrices import through_a_warp
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import size_of
from tf_resampler._core.sparse import Matrix, row_of_each_entry
from tf_resampler._dispatch import unshared
from tf_resampler._native.ops import read_sampling
from tf_resampler._native.separable import Method, prefilter_attributes
from tf_resampler._onnx import direct
from tf_resampler._onnx.translation import Inexpressible
from tf_resampler._portable import prefilter, resize, sampler
from tf_resampler._portable.resize_weights import Entries


def _sampling(op: Any, inputs: list[tf.Tensor]) -> Sampling:
    """Without the options that only the kernels have."""
    s = read_sampling(op, inputs)
    if (repeats := s.options.repeats) > 1:
        warp = tf.gather(s.warp, tf.range(size_of(s.data, 0)) // repeats)
        s = s._replace(warp=warp, options=s.options._replace(repeats=1))
    return unshared(s._replace(data=tf.cast(s.data, tf.float32)) if s.widened else s)


def _sample(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    def at_points(s: Sampling) -> tf.Tensor:
        has_node = op.opset >= 16 and direct.suits_grid_sample(s)
        return direct.grid_sample(s) if has_node else sampler.sample(s)

    return through_a_warp(at_points, _sampling(op, inputs))


def _splat(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    return sampler.splat(_sampling(op, inputs), inputs[0])


def _gradients(op: Any, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """`slopes` of one channel uses the gradient to the warp."""
    s, upstream = _sampling(op, inputs), inputs[2]
    if op.get_attr("to_data") or op.get_attr("shared_warp") or op.get_attr("repeats") > 1:
        raise Inexpressible(_GRADIENT)
    slopes = map(sampler.sample, s.slopes(s.data.shape.rank - 2))
    parts = [tf.reduce_sum(tf.raw_ops.MulNoNan(x=upstream, y=slope), -1) for slope in slopes]
    return [tf.zeros([0], s.data.dtype), tf.cast(tf.stack(parts, -1), s.warp.dtype)]


def _resize(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    (data, layout, *parameters), method = inputs, Method.of(op)
    if method.transposed:
        raise Inexpressible("the gradient of a resize")
    r = method.resizing(data, layout, layout.shape.rank - 2, *parameters)
    return direct.resize(r) if direct.suits_resize(r) else resize.resize(r)


def _prefilter(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    (data,), (axis, degree, fill_mode, transposed) = inputs, prefilter_attributes(op)
    if not (transposed and fill_mode == "mirror"):  # the other matrices are symmetric
        return prefilter.prefilter(data, axis, degree, fill_mode)
    # A period of the mirrored axis holds each end once, and every other pixel twice.
    pixels = tf.range(size_of(data, axis))
    inner = tf.cast((pixels > 0) & (pixels < size_of(data, axis) - 1), data.dtype)
    counts = (1 + inner)[(..., *[None] * (-1 - axis))]
    return counts * prefilter.prefilter(data / counts, axis, degree, fill_mode)


def _sparse_product(op: Any, inputs: list[tf.Tensor]) -> tf.Tensor:
    data, (starts, columns, weights), axis = inputs[0], Matrix(*inputs[1:]), op.get_attr("axis")
    count, rows = size_of(starts, 0) - 1, row_of_each_entry(starts, size_of(columns, 0))
    used = (rows < count) & (columns >= 0) & (columns < size_of(data, axis))
    parts = (tf.where(used, x, tf.zeros((), x.dtype))[None] for x in (rows, columns, weights))
    return resize.apply_entries(data, Entries(*parts), axis, count)


_GRADIENT = "a gradient of the sampler; `slopes` and `splat` can be exported"

TWINS: dict[str, Callable[[Any, list[tf.Tensor]], Any]] = {
    "Addons>Resampler": _sample,
    "ResamplerV2": _sample,
    "ResamplerV2Axis": _sparse_product,
    "ResamplerV2Grad": _gradients,
    "ResamplerV2Matrix": _sample,
    "ResamplerV2Prefilter": _prefilter,
    "ResamplerV2Resize": _resize,
    "ResamplerV2Splat": _splat,
}
REFUSED = {
    "Addons>ResamplerGrad": _GRADIENT,
    "ResamplerV2AxisProducts": "the gradient of a resize",
    "ResamplerV2MatrixGrad": _GRADIENT,
}
