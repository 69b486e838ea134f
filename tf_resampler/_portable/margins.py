"""Bounds the memory of a spline's margins, by taking a few examples or channels at a time.

Under `constant` and `nearest` a spline's coefficients reach far beyond each edge: 14 pixels for a
cubic in float32. A volume of 8³ then has about a hundred times as many coefficients as voxels.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_resampler._core import splines
from tf_resampler._core.algebra import at_least_one, larger, take
from tf_resampler._core.assertions import require
from tf_resampler._core.derivative import summed_loop
from tf_resampler._core.sampling import Sampling, layout_with
from tf_resampler._core.shapes import Size, same, shape_of, size_of, static_shape, static_size

_COEFFICIENTS_PER_PART = 2**20
# Splitting the work costs time, since the gradient computes each part again. It saves too little
# memory to be worth that unless there are at least this many parts.
_FEWEST_PARTS = 4
_ASSUMED_BATCH = 128  # the batch size to plan for, if it is unknown
_OTHER_TENSORS = ("warp", "fill", "image_index", "grid")

# A function of a `Sampling` and the values that it reads: the data, or the values of a splat.
_Function = Callable[[Sampling, tf.Tensor], tf.Tensor]


class _Cut(NamedTuple):
    """How to split the work into parts, either by examples or by channels."""

    by_example: bool
    least: int  # the fewest examples or channels in a part
    most_parts: int

    def lengths(self, values: tf.Tensor, warp: tf.Tensor) -> tuple[Size, Size]:
        """The number of examples or channels in all, and in each part."""
        length = size_of(values, 0 if self.by_example else -1)
        if not isinstance(length, int):  # a batch of 1 may be one image that serves every warp
            length = tf.where(same(length, 1), size_of(warp, 0), length)
        each = larger((length + self.most_parts - 1) // self.most_parts, self.least)
        return length, each if isinstance(each, int) else tf.minimum(each, length)


def _plan(s: Sampling, values: tf.Tensor) -> _Cut | None:
    """Returns how to split the work, or None if the margins are small or the sizes unknown."""
    data, points = static_shape(s.data), static_shape(s.warp if s.grid is None else s.grid)
    channels = static_size(values, -1)
    if not (data and points and channels and all(data[1:-1])):
        return None
    examples, sizes = _ASSUMED_BATCH if data[0] is None else data[0], [n or 0 for n in data[1:-1]]
    coefficients = math.prod(splines.coefficient_sizes(s.options, values.dtype, sizes))
    # Every part needs tensors as large as the whole data and result. Making a part's coefficients
    # smaller than those tensors would save little memory, and only waste time.
    job = math.prod(sizes) + math.prod(n or 1 for n in points[1:-1])
    most_parts = coefficients // (2 * job)
    by_example = s.image_index is None and examples > channels
    length, others = (examples, channels) if by_example else (channels, examples)
    least = max(_COEFFICIENTS_PER_PART // max(coefficients * others, 1), 1)
    pays = min(most_parts, length // least) >= _FEWEST_PARTS
    return _Cut(by_example, least, most_parts) if pays else None


def _piece(tensor: tf.Tensor, axis: int, chosen: tf.Tensor) -> tf.Tensor:
    """Gathers along `axis`. Indices beyond the end read the last entry, so a batch of 1 repeats."""
    return take(tensor, tf.minimum(chosen, size_of(tensor, axis) - 1), axis)


def _some_examples(s: Sampling, chosen: tf.Tensor) -> Sampling:
    if s.options.shared_warp and static_size(s.warp, 0) == 1:
        return s
    options = s.options._replace(shared_warp=False)
    return s._replace(warp=_piece(s.warp, 0, chosen), options=options)


def _some_channels(s: Sampling, chosen: tf.Tensor) -> Sampling:
    return s if s.fill is None else s._replace(fill=_piece(tf.reshape(s.fill, [-1]), 0, chosen))


def _check_batches(s: Sampling, values: tf.Tensor, is_splat: bool) -> None:
    images, warps = size_of(values, 0), size_of(s.warp, 0)
    fits = same(images, warps) | (same(warps, 1) & s.options.shared_warp)
    message = "the batch must be warp's, unless the data or a shared warp has a batch of 1; got"
    require(fits | (same(images, 1) & (not is_splat)), message, images, "and", warps)


def in_parts(function: _Function, s: Sampling, spread: tf.Tensor | None = None) -> tf.Tensor:
    """Returns `function(s, values)`, computed in parts if that saves enough memory.

    `values` is `spread` for a splat, and otherwise `s.data`.
    """
    values, is_splat = s.data if spread is None else spread, spread is not None
    cut = _plan(s, values)
    if cut is None:
        return function(s, values)
    # Check the shapes here, since splitting would hide a mismatch.
    splines.check_fill(s.fill, values)
    if cut.by_example:
        _check_batches(s, values, is_splat)
    names = [name for name in _OTHER_TENSORS if getattr(s, name) is not None]
    sizes = shape_of(s.data)[1:-1]
    like_result = s.data if is_splat or s.grid is not None else s.warp
    axis = 0 if cut.by_example else like_result.shape.rank - 1

    def part(k: tf.Tensor, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Returns a tensor of the whole result's shape, with zeros outside part `k`."""
        length, each = cut.lengths(*inputs[:2])
        chosen = k * each + tf.range(each)
        piece = _piece(inputs[0], 0 if cut.by_example else -1, chosen)
        data = layout_with(size_of(piece, 0), sizes) if is_splat else piece
        own = s._replace(data=data, **dict(zip(names, inputs[1:], strict=True)))
        found = function((_some_examples if cut.by_example else _some_channels)(own, chosen), piece)
        places = tf.range(length) - k * each
        is_own = (places >= 0) & (places < each)
        is_own = is_own[(..., *[None] * (found.shape.rank - 1 - axis))]
        found = _piece(found, axis, tf.maximum(places, 0))
        return tf.where(is_own, found, tf.zeros((), found.dtype))

    inputs = [values, *(getattr(s, name) for name in names)]
    length, each = cut.lengths(values, s.warp)
    first = part(tf.constant(0), inputs)
    later = tf.convert_to_tensor((length - 1) // at_least_one(each))
    return first + summed_loop(lambda k, x: part(k + 1, x), later, inputs, tf.zeros_like(first))
