"""Calls the sampler's native ops. `sample` and `splat` match the portable path's signatures."""

import functools
import re
from typing import Any

import tensorflow as tf

from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling
from tf_resampler._native import loader
from tf_resampler._tf_private import attribute_reader, try_eagerly


@functools.cache
def wrapper_of(op: str) -> Any:
    return getattr(loader.require().ops, re.sub("(?<=.)(?=[A-Z])", "_", op).lower())


@functools.lru_cache(maxsize=1024, typed=True)
def _changed(fields: Any) -> tuple[Any, ...]:
    """Returns the names and values, alternating, of the fields that differ from their defaults.

    The defaults of the named tuple `fields` must be those of the op's attributes.
    """
    pairs = (x for x in fields._asdict().items() if x not in fields._field_defaults.items())
    return sum(pairs, ())


def run(op: str, inputs: tuple[Any, ...], fields: Any, *more: Any, name: str | None = None) -> Any:
    """Runs the op named `op`, by the eager fast path if possible.

    `fields` is a named tuple of attributes, or None. `more` holds further attributes, as
    alternating names and values.
    """
    given = more if fields is None else _changed(fields) + more
    if (result := try_eagerly(op, name, *inputs, *given)) is not None:
        return result
    return wrapper_of(op)(*inputs, name=name, **dict(zip(given[::2], given[1::2], strict=True)))


def listed(*tensors: tf.Tensor | None) -> list[list[tf.Tensor]]:
    """Wraps each optional input in a list of one tensor or none, as the ops take it."""
    return [[] if tensor is None else [tensor] for tensor in tensors]


def sample(s: Sampling, name: str | None = None) -> tf.Tensor:
    optional = [] if s.fill is None else [s.fill], [] if s.image_index is None else [s.image_index]
    if s.grid is None:
        return run("ResamplerV2", (s.data, s.warp, *optional), s.options, name=name)
    inputs = s.data, s.warp, s.grid, *optional
    more: tuple[Any, ...] = "Tout", s.result_dtype().as_datatype_enum
    more += ("single", True) * s.single + ("one_matrix", True) * s.one_matrix
    return run("ResamplerV2Matrix", inputs, s.options, *more, name=name)


def gradients(
    s: Sampling, upstream: tf.Tensor, to_data: bool = True, to_warp: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the gradients to the data and to the warp or matrix. One not asked for is empty."""
    op = "ResamplerV2Grad" if s.grid is None else "ResamplerV2MatrixGrad"
    inputs = s.data, s.warp, upstream, *listed(s.fill, s.image_index)
    return tuple(run(op, inputs, s.options, "to_data", to_data, "to_warp", to_warp))


def splat(s: Sampling, values: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """The transpose of `sample`. `s.data` only gives the result's shape: see `layout_with`."""
    inputs = values, s.warp, s.data, *listed(s.image_index)
    return run("ResamplerV2Splat", inputs, s.options, name=name)


def plain(value: Any) -> Any:
    """Converts an op attribute as TensorFlow returns it: bytes become str, and lists tuples."""
    if isinstance(value, list):
        return tuple(map(plain, value))
    return value.decode() if isinstance(value, bytes) else value


def read(kind: Any, op: Any) -> Any:
    """Reads the attributes of `op` back into a named tuple of type `kind`, as passed to `run`."""
    found = zip(kind._fields, map(attribute_reader(op), kind._fields), strict=True)
    return kind(**{name: plain(value) for name, value in found if value is not None})


def read_sampling(op: Any, inputs: list[tf.Tensor]) -> Sampling:
    """Rebuilds the `Sampling` of a sampler op, ours or Addons', with `inputs` as its tensors.

    The gradient op for matrices has no input that gives the result's spatial shape. The upstream
    gradient has that shape, so it serves as the `grid`.
    """
    kind = op.type
    if kind.startswith("Addons>"):
        return Sampling(inputs[0], inputs[1], Options())
    attribute, options = attribute_reader(op), read(Options, op)
    image_index = inputs[-1] if attribute("indices") else None
    if kind == "ResamplerV2Splat":
        return Sampling(inputs[2], inputs[1], options, None, image_index)
    fill = inputs[2 if kind == "ResamplerV2" else 3] if attribute("fills") else None
    grid = inputs[2] if "Matrix" in kind else None
    converts = kind == "ResamplerV2Matrix" and inputs[0].dtype != attribute("Tout")
    dtype = tf.as_dtype(attribute("Tout")) if converts else None
    return Sampling(inputs[0], inputs[1], options, fill, image_index, grid, dtype)
