"""The resize and prefilter ops, with their gradients and converters for `tf.vectorized_map`.

Both ops are linear in the data, and compute their transpose if the attribute `transposed` is set.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from tf_resampler._core import missing
from tf_resampler._core.derivative import Gradients, gradients_of
from tf_resampler._core.filters import SAMPLER_NAMES
from tf_resampler._core.options import FOR_LABELS
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.sampling import layout_with
from tf_resampler._core.shapes import size_of
from tf_resampler._native import ops
from tf_resampler._native.vectorize import Iterations
from tf_resampler._portable import resize as portable
from tf_resampler._tf_private import RegisterPFor, wanted_inputs, wrap


class Method(NamedTuple):
    """The attributes of ResamplerV2Resize. Each field has the name of its attribute."""

    interpolation: str
    profile: str
    Tout: int  # the result's dtype, as a DataType enum value
    antialias: bool = False
    align_corners: bool = False
    gradient: str = "symmetric"
    transposed: bool = False
    skip_nan: bool = False
    min_valid: float = 0.5

    def resizing(
        self, data: tf.Tensor, like: tf.Tensor, rank: int, *parameters: tf.Tensor
    ) -> Resizing:
        """Returns the `Resizing` that takes `data` to the spatial sizes of `like`."""
        name = self.interpolation if self.profile == "interpolation" else self.profile
        sizes = tuple(size_of(like, axis) for axis in range(-1 - rank, -1))
        scaling = tf.unstack(parameters[0], 2) if parameters else [None, None]
        return Resizing(
            data,
            sizes,
            name,
            self.antialias,
            self.align_corners,
            scaling[0],
            scaling[1],
            self.gradient,
            self.skip_nan,
            self.min_valid,
            tf.as_dtype(self.Tout),
        )


def _run(method: Method, data: tf.Tensor, layout: tf.Tensor, *parameters: tf.Tensor) -> tf.Tensor:
    return ops.run("ResamplerV2Resize", (data, layout, list(parameters)), method)


def resize(r: Resizing) -> tf.Tensor:
    samples = r.method in FOR_LABELS or r.method in SAMPLER_NAMES
    names = (r.method, "interpolation") if samples else ("linear", r.method)
    dtype = r.result_dtype().as_datatype_enum
    method = Method(
        *names, dtype, r.antialias, r.align_corners, r.gradient, False, r.skip_nan, r.min_valid
    )
    parameters = [] if r.scale is None else [tf.stack([r.scale, r.translation])]
    return _run(method, r.data, layout_with(1, r.sizes), *parameters)


@tf.RegisterGradient("ResamplerV2Resize")
def _resize_gradient(op: Any, upstream: tf.Tensor) -> Gradients:
    (data, layout, *parameters), method, wanted = op.inputs, ops.read(Method, op), wanted_inputs(op)
    rank, upstream = layout.shape.rank - 2, tf.convert_to_tensor(upstream)
    result: Gradients = [None] * len(op.inputs)
    if not (upstream.dtype.is_floating or upstream.dtype.is_complex):
        return result
    if wanted[0] and method.skip_nan:  # no gradient kernel skips NaN, so use plain resizes
        r = method.resizing(data, layout, rank)
        result[:1] = gradients_of(
            lambda data: missing.resize(r._replace(data=data), resize), [data], upstream, [True]
        )
    elif wanted[0] and (data.dtype.is_floating or data.dtype.is_complex):
        sizes = layout_with(1, [size_of(data, axis) for axis in range(-1 - rank, -1)])
        back = method._replace(transposed=not method.transposed, Tout=data.dtype.as_datatype_enum)
        # The gradients of `majority` are zeros, which must themselves be differentiable. So compute
        # them as the gradients of `nearest`, for an upstream gradient of zero.
        if method.interpolation == "majority":
            back = back._replace(interpolation="nearest")
            upstream = tf.where(False, upstream, tf.zeros((), upstream.dtype))
        result[0] = _run(back, upstream, sizes, *parameters)
    if parameters and wanted[2]:
        source, factor = (upstream, data) if method.transposed else (data, upstream)

        def resized(parameters: tf.Tensor) -> tf.Tensor:
            r = method.resizing(source, factor, rank, parameters)
            return portable.resize(r._replace(dtype=factor.dtype))

        result[2:] = gradients_of(resized, parameters, factor, [True])
    return result


@RegisterPFor("ResamplerV2Resize")
def _convert_resize(pfor_input: Any) -> Any:
    loop, method = Iterations(pfor_input), ops.read(Method, pfor_input.op)
    data, layout, *parameters = loop.tensors
    layout = loop.layout(layout)
    if not any(map(loop.varies, parameters)):
        return wrap(_run(method, loop.stacked(data), layout, *parameters), True)
    rank = layout.shape.rank - 2

    def one(inputs: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        data, parameters = inputs
        if not method.transposed:
            return portable.resize(method.resizing(data, layout, rank, parameters))
        shape = [tf.shape(data)[: -1 - rank], tf.shape(layout)[1:-1], tf.shape(data)[-1:]]

        def resized(source: tf.Tensor) -> tf.Tensor:
            r = method.resizing(source, data, rank, parameters)
            return portable.resize(r._replace(dtype=data.dtype))

        zeros = tf.zeros(tf.concat(shape, 0), method.Tout)
        return gradients_of(resized, [zeros], data, [True])[0]

    return wrap(tf.vectorized_map(one, (loop.stacked(data), parameters[0])), True)


def prefilter(
    data: tf.Tensor, axis: int, degree: int, fill_mode: str, transposed: bool = False
) -> tf.Tensor:
    """Applies the prefilter, or its transpose, along `axis`, which counts from the end."""
    run = ops.wrapper_of("ResamplerV2Prefilter")
    return run(data, axis=axis, degree=degree, fill_mode=fill_mode, transposed=transposed)


def prefilter_attributes(op: Any) -> list[Any]:
    return [ops.plain(op.get_attr(name)) for name in ("axis", "degree", "fill_mode", "transposed")]


@tf.RegisterGradient("ResamplerV2Prefilter")
def _prefilter_gradient(op: Any, upstream: tf.Tensor) -> tf.Tensor:
    axis, degree, fill_mode, transposed = prefilter_attributes(op)
    return prefilter(tf.convert_to_tensor(upstream), axis, degree, fill_mode, not transposed)


@RegisterPFor("ResamplerV2Prefilter")
def _convert_prefilter(pfor_input: Any) -> Any:
    return wrap(prefilter(pfor_input.stacked_input(0), *prefilter_attributes(pfor_input.op)), True)
