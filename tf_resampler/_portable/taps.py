"""The portable path's taps: which pixels each point reads, and with what weights."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core import filters
from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling

_FAR = 1.5 * 2**30  # beyond any image, and still an int32


class Taps(NamedTuple):
    """For P points with K taps each. Row `pixels` of the flattened data stands for the outside."""

    index: tf.Tensor  # [P, K]
    weights: tf.Tensor  # [P, K]
    fill_weight: tf.Tensor  # [P, 1]
    pixels: tf.Tensor


class _Axis(NamedTuple):
    pixel: tf.Tensor
    inside: tf.Tensor
    weights: tf.Tensor


def _period(fill_mode: str, size: tf.Tensor) -> tf.Tensor | None:
    periods = {"wrap": size, "mirror": 2 * size - 2, "reflect": 2 * size}
    return tf.maximum(periods[fill_mode], 1) if fill_mode in periods else None


def _snap(x: tf.Tensor, size: tf.Tensor, source: tf.DType) -> tf.Tensor:
    """Puts coordinates that came from normalised ones on the centres that they just missed."""
    epsilon = 2.0**-52 if source == tf.float64 else 2.0**-23
    centre = tf.round(x)
    return filters.exactly(x, tf.abs(x - centre) <= 1.5 * epsilon * size, centre)


def _to_pixels(x: tf.Tensor, size: tf.Tensor, s: Sampling) -> tuple[tf.Tensor, tf.Tensor]:
    """Pixel coordinates from normalised ones, and their derivative."""
    size = tf.cast(size, x.dtype)
    last = size - 1
    if s.options.coordinates == "box":
        x = _snap(x * last, size, s.warp.dtype)
        return tf.where((x >= 0) & (x <= last), x, tf.constant(math.nan, x.dtype)), last
    scale = last / 2 if s.options.coordinates == "corners" else size / 2
    return _snap(x * scale + last / 2, size, s.warp.dtype), scale


def _filter(x: tf.Tensor, options: Options, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor, int]:
    """The cell, the weights, and how many of them lie left of the cell."""
    cell = tf.stop_gradient(tf.floor(x))
    fraction = x - cell
    if x.dtype != dtype:
        # Narrowing must not move a point onto a pixel centre.
        fraction = filters.exactly(fraction, (fraction > 0) & (fraction < 2**-126), 2**-126)
    if options.interpolation.startswith("nearest"):
        rounded = tf.round(x)
        if options.interpolation == "nearest_away":
            rounded = tf.where(fraction == 0.5, cell + tf.cast(x > 0, x.dtype), rounded)
        return tf.stop_gradient(rounded), 1 + filters.zero(tf.cast(fraction, dtype)), 0
    two_sided = options.gradient == "symmetric"
    weights = filters.weights(options.interpolation, tf.cast(fraction, dtype), two_sided)
    return cell, weights, filters.radius(options.interpolation) - 1 + two_sided


def _convolve(weights: tf.Tensor, stencil: np.ndarray) -> tf.Tensor:
    count = weights.shape[-1]
    shifts = np.stack([np.pad(stencil, (k, count - 1 - k)) for k in range(count)])
    # Not a matmul, which GPUs round to TF32.
    return tf.reduce_sum(weights[..., None] * tf.constant(shifts, weights.dtype), -2)


def _axis(x: tf.Tensor, size: tf.Tensor, options: Options, order: int, dtype: tf.DType) -> _Axis:
    """`x` is [P, 1], and finite."""
    cell, weights, lead = _filter(x, options, dtype)
    if any(options.order):
        stencil = filters.stencil(options.smoothing, order)
        weights, lead = _convolve(weights, stencil), lead + len(stencil) // 2
    period = _period(options.fill_mode, size)
    if period is not None:
        cell = tf.where(tf.abs(cell) < _FAR, cell, tf.math.floormod(cell, tf.cast(period, x.dtype)))
    pixel = tf.cast(cell, size.dtype) + tf.range(-lead, weights.shape[-1] - lead, dtype=size.dtype)
    if period is not None:
        pixel = tf.math.floormod(pixel, period)
        pixel = tf.where(pixel < size, pixel, period - int(options.fill_mode == "reflect") - pixel)
    # LiteRT's converter would turn min and max into a Relu6, which it lacks for integers.
    clamped = tf.where(pixel < size, tf.maximum(pixel, 0), size - 1)
    if options.fill_mode == "nearest":
        pixel = clamped
    return _Axis(clamped, (pixel >= 0) & (pixel < size), weights)


def _outer(a: tf.Tensor, b: tf.Tensor, combine: Callable[..., tf.Tensor]) -> tf.Tensor:
    return tf.reshape(combine(a[:, :, None], b[:, None, :]), [-1, a.shape[-1] * b.shape[-1]])


def _image_of_each_point(s: Sampling, images: tf.Tensor, point: tf.Tensor) -> tf.Tensor:
    batch = tf.shape(s.warp, point.dtype)[0]
    element = point // tf.maximum(tf.size(point, point.dtype) // tf.maximum(batch, 1), 1)
    if s.image_index is None:
        return tf.minimum(element, images - 1)
    return tf.gather(tf.cast(s.image_index, point.dtype), element)


def _index_dtype(s: Sampling) -> tf.DType:
    """Small devices lack int64, so it is used only where an image may be huge."""
    for shape in (s.data.shape, s.warp.shape):
        if (
            shape.rank is None
            or None in shape[1:-1]
            or math.prod(n or 2**10 for n in shape[:-1]) >= 2**30
        ):
            return tf.int64
    return tf.int32


def taps_of(s: Sampling, rank: int, dtype: tf.DType) -> Taps:
    """The weights have `dtype`. Orders other than zero need the `smooth` rule."""
    options, index_dtype = s.options, _index_dtype(s)
    shape = tf.shape(s.data, index_dtype)
    wide = tf.float64 if tf.float64 in (dtype, s.warp.dtype) else tf.float32
    entries = tf.cast(tf.reshape(s.warp, [-1, rank]), wide)
    point = tf.range(tf.shape(entries, index_dtype)[0])[:, None]
    image = _image_of_each_point(s, shape[0], point)
    void = (image < 0) | (image >= shape[0])

    axes: list[tuple[_Axis, int]] = []
    stride = tf.ones((), index_dtype)
    for a in range(rank):
        component = rank - 1 - a if options.coordinates == "flow" else a
        x, size, scale = entries[:, component : component + 1], shape[rank - a], 1.0
        if options.coordinates == "flow":
            x, scale = tf.cast(point // stride % size, wide) - x, -1.0
        elif options.coordinates != "pixels":
            x, scale = _to_pixels(x, size, s)
        periodic = _period(options.fill_mode, size) is not None
        usable = tf.abs(x) < (math.inf if periodic else _FAR)
        far = tf.where(x > 0, tf.constant(_FAR, wide), tf.constant(-_FAR, wide))
        void |= ~usable if periodic else tf.not_equal(x, x)
        order = options.order[component] if options.order else 0
        axis = _axis(tf.where(usable, x, far), size, options, order, dtype)
        weights = axis.weights * tf.cast(scale**order, dtype) if order else axis.weights
        axes.append((_Axis(axis.pixel * stride, axis.inside, weights), order))
        stride *= size

    index, inside, weights = image * stride, ~void, tf.ones_like(image, dtype)
    fill_weight, total = tf.zeros_like(weights), 1.0
    for axis, order in axes:
        index = _outer(axis.pixel, index, tf.add)
        inside = _outer(axis.inside, inside, tf.logical_and)
        weights = _outer(axis.weights, weights, tf.multiply)
        # The weights sum to `axis_total`, but only up to rounding.
        axis_total = tf.constant(float(order == 0), dtype)
        outside = tf.reduce_sum(axis.weights * tf.cast(~axis.inside, dtype), -1, keepdims=True)
        outside = tf.where(tf.reduce_any(axis.inside, -1, keepdims=True), outside, axis_total)
        fill_weight = fill_weight * axis_total + (total - fill_weight) * outside
        total *= axis_total
    pixels = shape[0] * stride
    fill_weight = tf.where(tf.reduce_any(inside, -1, keepdims=True), fill_weight, total)
    return Taps(tf.where(inside, index, pixels), weights, fill_weight, pixels)
