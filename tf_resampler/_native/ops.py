"""The sampler's ops, behind the signatures that the portable path has too."""

import functools
import re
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

Attributes = tuple[Any, ...]  # name, value, name, value...


def wrapper_of(op: str) -> Any:
    return getattr(loader.require().ops, re.sub("(?<=.)(?=[A-Z])", "_", op).lower())


def run_eagerly(
    op: str,
    outputs: int,
    inputs: list[tf.Tensor],
    needed: Attributes,
    every: Attributes,
    name: str | None = None,
) -> list[tf.Tensor]:
    """The generated wrappers take longer than a small op. `needed` may leave out defaults."""
    results: list[tf.Tensor] = execute(op, outputs, inputs, needed, eager_context(), name)
    if must_record_gradient():
        record_gradient(op, inputs, every, results)
    return results


@functools.lru_cache(maxsize=1024)
def _flat_attributes(
    dtype: tf.DType, warp_dtype: tf.DType, fills: int, indices: int, options: Options
) -> tuple[Attributes, Attributes]:
    """Those that an op cannot run without, and all that its gradient reads."""
    needed: Attributes = ("T", dtype.as_datatype_enum, "Twarp", warp_dtype.as_datatype_enum)
    needed += ("fills", fills, "indices", indices)
    every = needed
    for name, value, default in zip(options._fields, options, Options(), strict=True):
        every += (name, value)
        needed += (name, value) if value != default else ()
    return needed, every


def _listed(tensor: tf.Tensor | None) -> list[tf.Tensor]:
    return [] if tensor is None else [tensor]


def _run(
    op: str, outputs: int, s: Sampling, third: list[tf.Tensor], more: Attributes, name: str | None
) -> Any:
    fill, index = _listed(s.fill), _listed(s.image_index)
    if not tf.executing_eagerly():
        attributes = dict(zip(more[::2], more[1::2], strict=True), **s.options._asdict())
        results = wrapper_of(op)(s.data, s.warp, *third, fill, index, name=name, **attributes)
        return results if outputs > 1 else [results]
    needed, every = _flat_attributes(s.data.dtype, s.warp.dtype, len(fill), len(index), s.options)
    inputs = [s.data, s.warp, *third, *fill, *index]
    return run_eagerly(op, outputs, inputs, needed + more, every + more, name)


def sample(s: Sampling, name: str | None = None) -> tf.Tensor:
    if s.grid is None:
        return _run("ResamplerV2", 1, s, [], (), name)[0]
    result = tf.float32 if s.widened else s.data.dtype
    dtypes: Attributes = ("Tout", result.as_datatype_enum)
    if tf.executing_eagerly():  # a graph infers this one
        dtypes += ("Tfill", result.as_datatype_enum)
    return _run("ResamplerV2Matrix", 1, s, [s.grid], dtypes, name)[0]


def gradients(
    s: Sampling, upstream: tf.Tensor, to_data: bool = True, to_warp: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    """The gradients to the data and to the warp or matrix. One that is not asked for is empty."""
    op = "ResamplerV2Grad" if s.grid is None else "ResamplerV2MatrixGrad"
    return tuple(_run(op, 2, s, [upstream], ("to_data", to_data, "to_warp", to_warp), None))


def splat(s: Sampling, values: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """The transpose of `sample`. `s.data` only gives the result's shape: see `layout_with`."""
    inputs = values, s.warp, s.data, _listed(s.image_index)
    return loader.require().ops.resampler_v2_splat(*inputs, name=name, **s.options._asdict())


def plain(value: Any) -> Any:
    """An attribute's value, as Python gave it."""
    if isinstance(value, list):
        return tuple(map(plain, value))
    return value.decode() if isinstance(value, bytes) else value


def read_sampling(op: Any, inputs: list[tf.Tensor]) -> Sampling:
    """The arguments of any of these ops, or of Addons' two, with `inputs` for its own.

    A matrix's gradient op has no layout, so its `grid` is the upstream gradient.
    """
    kind = op.type
    if kind.startswith("Addons>"):
        return Sampling(inputs[0], inputs[1], Options())
    attribute = attribute_reader(op)
    options = Options._make(map(plain, map(attribute, Options._fields)))
    image_index = inputs[-1] if attribute("indices") else None
    if kind == "ResamplerV2Splat":
        return Sampling(inputs[2], inputs[1], options, None, image_index)
    fill = inputs[2 if kind == "ResamplerV2" else 3] if attribute("fills") else None
    grid = inputs[2] if "Matrix" in kind else None
    widened = kind == "ResamplerV2Matrix" and inputs[0].dtype != attribute("Tout")
    return Sampling(inputs[0], inputs[1], options, fill, image_index, grid, widened)
