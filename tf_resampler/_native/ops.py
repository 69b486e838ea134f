"""The sampler's three ops, behind the signatures that the portable path has too."""

import functools
from typing import Any

import tensorflow as tf

from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling
from tf_resampler._native import loader
from tf_resampler._tf_private import (
    attribute_reader,
    eager_context,
    execute,
    must_record_gradient,
    record_gradient,
)


@functools.lru_cache(maxsize=1024)
def _flat_attributes(
    dtype: tf.DType, warp_dtype: tf.DType, fills: int, indices: int, options: Options
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """All of ResamplerV2's attributes, and those it cannot run without, as name, value, name..."""
    needed: tuple[Any, ...] = ("T", dtype.as_datatype_enum, "Twarp", warp_dtype.as_datatype_enum)
    every = needed = (*needed, "fills", fills, "indices", indices)
    for name, value, default in zip(options._fields, options, Options(), strict=True):
        every += (name, value)
        needed += (name, value) if value != default else ()
    return every, needed


def _listed(tensor: tf.Tensor | None) -> list[tf.Tensor]:
    return [] if tensor is None else [tensor]


def _run_eagerly(
    op: str,
    outputs: int,
    s: Sampling,
    upstream: list[tf.Tensor],
    attributes: tuple[Any, ...] = (),
    name: str | None = None,
) -> list[tf.Tensor]:
    """An empty list sends the generated wrappers down a path that takes longer than a small op."""
    fill, index = _listed(s.fill), _listed(s.image_index)
    inputs = [s.data, s.warp, *upstream, *fill, *index]
    every, needed = _flat_attributes(s.data.dtype, s.warp.dtype, len(fill), len(index), s.options)
    results: list[tf.Tensor] = execute(
        op, outputs, inputs, needed + attributes, eager_context(), name
    )
    if must_record_gradient():
        record_gradient(op, inputs, every + attributes, results)
    return results


def sample(s: Sampling, name: str | None = None) -> tf.Tensor:
    if tf.executing_eagerly():
        return _run_eagerly("ResamplerV2", 1, s, [], (), name)[0]
    inputs = s.data, s.warp, _listed(s.fill), _listed(s.image_index)
    return loader.require().ops.resampler_v2(*inputs, name=name, **s.options._asdict())


def gradients(
    s: Sampling, upstream: tf.Tensor, to_data: bool = True, to_warp: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    """The gradients to the data and to the warp. One that is not asked for is empty."""
    if tf.executing_eagerly():
        wanted = "to_data", to_data, "to_warp", to_warp
        return tuple(_run_eagerly("ResamplerV2Grad", 2, s, [upstream], wanted))
    inputs = s.data, s.warp, upstream, _listed(s.fill), _listed(s.image_index)
    attributes = {"to_data": to_data, "to_warp": to_warp, **s.options._asdict()}
    return tuple(loader.require().ops.resampler_v2_grad(*inputs, **attributes))


def splat(s: Sampling, values: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """The transpose of `sample`. `s.data` only gives the result's shape: see `layout_of`."""
    inputs = values, s.warp, s.data, _listed(s.image_index)
    return loader.require().ops.resampler_v2_splat(*inputs, name=name, **s.options._asdict())


def _hashable(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return value.decode() if isinstance(value, bytes) else value


def read_sampling(op: Any, inputs: list[tf.Tensor]) -> Sampling:
    """The arguments of any of the three ops, or of Addons' two, with `inputs` for its own."""
    if op.type.startswith("Addons>"):
        return Sampling(inputs[0], inputs[1], Options())
    attribute = attribute_reader(op)
    options = Options._make(_hashable(attribute(name)) for name in Options._fields)
    image_index = inputs[-1] if attribute("indices") else None
    if op.type == "ResamplerV2Splat":
        return Sampling(inputs[2], inputs[1], options, None, image_index)
    fill = inputs[2 if op.type == "ResamplerV2" else 3] if attribute("fills") else None
    return Sampling(inputs[0], inputs[1], options, fill, image_index)
