"""The sampler's ops, behind the signatures that the portable path has too."""

import functools
import re
from typing import Any

import tensorflow as tf

from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling
from tf_resampler._native import loader
from tf_resampler._tf_private import attribute_reader


@functools.cache
def wrapper_of(op: str) -> Any:
    return getattr(loader.require().ops, re.sub("(?<=.)(?=[A-Z])", "_", op).lower())


def _listed(tensor: tf.Tensor | None) -> list[tf.Tensor]:
    return [] if tensor is None else [tensor]


def _run(op: str, s: Sampling, third: list[tf.Tensor], **more: Any) -> Any:
    inputs = s.data, s.warp, *third, _listed(s.fill), _listed(s.image_index)
    return wrapper_of(op)(*inputs, **s.options._asdict(), **more)


def sample(s: Sampling, name: str | None = None) -> tf.Tensor:
    if s.grid is None:
        return _run("ResamplerV2", s, [], name=name)
    dtype = tf.float32 if s.widened else s.data.dtype
    return _run("ResamplerV2Matrix", s, [s.grid], Tout=dtype, name=name)


def gradients(
    s: Sampling, upstream: tf.Tensor, to_data: bool = True, to_warp: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    """The gradients to the data and to the warp or matrix. One that is not asked for is empty."""
    op = "ResamplerV2Grad" if s.grid is None else "ResamplerV2MatrixGrad"
    return tuple(_run(op, s, [upstream], to_data=to_data, to_warp=to_warp))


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
