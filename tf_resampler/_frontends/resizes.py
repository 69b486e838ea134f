"""Separable resizing, whose cost follows the sum of the axes' taps."""

import math
from collections.abc import Iterable, Sequence, Sized
from typing import Any

import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core import filters
from tf_resampler._core.algebra import take
from tf_resampler._core.arguments import as_data, as_parameters, as_sizes, folded, shaped
from tf_resampler._core.assertions import require
from tf_resampler._core.dtypes import promote, promoted
from tf_resampler._core.options import (
    FOR_LABELS,
    SPLINE_DEGREES,
    check_skip_nan,
    choose,
    flag,
    parse_min_valid,
    translate,
)
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.shapes import SHORT_AXIS, Size, TensorLike, size_of, static_sizes
from tf_resampler._core.splines import bspline_of
from tf_resampler._frontends.public import public
from tf_resampler._portable.coordinates import fold

_JAX_NAMES = {"triangle": "linear", "tricubic": "cubic"}
_SCALE_METHODS = filters.SAMPLER_NAMES | _JAX_NAMES
_RESIZE_METHODS = {name: name for name in ("nearest", "majority", "area", *SPLINE_DEGREES)}
_RESIZE_METHODS |= filters.RESIZE_NAMES | _JAX_NAMES | {"nearest_away": "nearest"}
_SPLINE_MARGIN = 3  # which the taps of degree 5 reach, from half a pixel outside


def _length(size: TensorLike) -> int | None:
    if hasattr(size, "shape"):
        shape = tf.TensorShape(size.shape)
        return shape.as_list()[0] if shape.rank == 1 else None
    return len(size) if isinstance(size, Sized) else None


def _check_room(sizes: list[Size]) -> None:
    """Fails before gigabytes go into the first axis of a result that no machine could hold."""
    known = all(isinstance(size, int) for size in sizes)
    pixels = math.prod(size if known else tf.cast(size, tf.float32) for size in sizes)
    require(pixels <= 2.0**40, "size is limited to 2^40 pixels in all; got", *sizes)


def _prepare(data: TensorLike, size: TensorLike, method: str) -> tuple[tf.Tensor, tuple[Size, ...]]:
    data = as_data(data)
    if data.dtype.is_bool and method not in FOR_LABELS:
        raise TypeError(
            f"bool data can only be resized with 'nearest' or 'majority', not {method!r}"
        )
    if data.dtype.is_complex and method == "majority":
        raise TypeError("complex numbers have no order, and so no 'majority'")
    rank = data.shape.rank
    if rank in (1, 2, 3) and _length(size) == rank:
        raise ValueError(
            f"data {data.shape} has no channel axis after the {rank} that size lists; "
            "pass data[..., None]"
        )
    lengths = [n for n in (1, 2, 3) if rank is None or n + 1 <= rank <= n + 2]
    if not lengths:
        raise ValueError(
            f"data must be [B, *spatial, C] with 1 to 3 spatial axes; got {data.shape}"
        )
    sizes = as_sizes(size, "size", lengths, least=1)
    _check_room(sizes)
    for axis in range(-1 - len(sizes), -1):
        require(size_of(data, axis) > 0, f"an empty axis cannot be resized; got size 0 at {axis}")
    return data, tuple(sizes)


def _are_short(lengths: Iterable[Size]) -> bool:
    return all(isinstance(n, int) and n <= SHORT_AXIS for n in lengths)


def _fitted(old: Sequence[Size], limits: Sequence[Size]) -> tuple[Size, ...]:
    """The largest sizes in `old`'s proportions, rounded in float32 as `tf.image.resize` does."""

    def build() -> tf.Tensor:
        have, most = (tf.cast(tf.stack(sizes), tf.float32) for sizes in (old, limits))
        sizes = tf.cast(tf.round(tf.reduce_min(most / have) * have), tf.int32)
        return tf.maximum(tf.minimum(sizes, tf.stack(limits)), 1)

    return tuple(as_sizes(folded(build, old, limits), "size", [len(old)]))


def _by_spline(
    data: tf.Tensor, old: Sequence[Size], new: tuple[Size, ...], degree: int, corners: bool
) -> tf.Tensor:
    """The coefficients get a margin, since a resize would drop the taps that lie outside."""
    data, mode, margin = promote(data), "mirror" if corners else "reflect", _SPLINE_MARGIN
    for axis, size in enumerate(old, -1 - len(old)):
        # Not negative, since tf2onnx takes the remainders of those wrongly.
        indices = tf.range(-margin, size + margin)
        ((pixels, _),) = fold([tf.maximum(indices, -indices - int(not corners))], size, mode)
        data = take(_dispatch.prefilter(data, axis, degree, mode), pixels, axis)
    dtype = data.dtype.real_dtype if _are_short([*old, *new]) else tf.float64
    n, m = (tf.cast(tf.stack(sizes), dtype) for sizes in (old, new))
    scale = tf.maximum(m - 1, 1) / tf.maximum(n - 1, 0.5) if corners else m / n
    translation = 0.5 - (margin + 0.5) * scale if corners else -margin * scale
    return _dispatch.resize(
        Resizing(data, new, bspline_of(degree), False, False, scale, translation)
    )


def _each_of(batch: tf.RaggedTensor, size: TensorLike, method: str, **options: Any) -> Any:
    """The result is ragged only if the sizes can differ."""
    rank = batch.shape.rank
    if rank not in (3, 4, 5):
        raise ValueError(f"ragged data must be [B, *spatial, C]; got {batch.shape}")
    sizes, kept = as_sizes(size, "size", [rank - 2], least=1), options["preserve_aspect_ratio"]
    dtype = batch.dtype if method in FOR_LABELS else promoted(batch.dtype)
    shape = [*([None] * len(sizes) if kept else static_sizes(sizes)), batch.shape[-1]]

    def one(item: Any) -> Any:
        if isinstance(item, tf.RaggedTensor):
            given, item = tf.size(item.flat_values), item.to_tensor()
            require(tf.equal(given, tf.size(item)), "each item of ragged data must be rectangular")
        result = resize(item, sizes, method, **options)
        return (
            tf.RaggedTensor.from_tensor(result, ragged_rank=len(sizes) - 1)
            if kept and rank > 3
            else result
        )

    if kept:
        return tf.map_fn(
            one, batch, fn_output_signature=tf.RaggedTensorSpec(shape, dtype, len(sizes) - 1)
        )
    channels = tf.cast(batch.bounding_shape(rank - 1), tf.int32) if shape[-1] is None else shape[-1]
    result = tf.cond(
        batch.nrows() > 0,
        lambda: tf.map_fn(one, batch, fn_output_signature=tf.TensorSpec(shape, dtype)),
        lambda: tf.zeros([0, *sizes, channels], dtype),
    )
    result.set_shape([batch.shape[0], *shape])
    return result


@public("resize", scoped=True)
def resize(
    data: TensorLike,
    size: TensorLike,
    method: str = "bilinear",
    *,
    antialias: bool = False,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    skip_nan: bool = False,
    min_valid: float = 0.5,
    name: str | None = None,
) -> tf.Tensor:
    """Resizes signals, images or volumes, as `tf.image.resize` does images.

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`. The batch axis may be left out.
            A `tf.RaggedTensor` holds a batch whose items differ in size.
        size: The new spatial shape.
        method: `"nearest"`, `"bilinear"`, `"bicubic"`, `"area"`, `"lanczos3"`, `"lanczos5"`,
            `"gaussian"`, `"mitchellcubic"`, or another of `resampler`'s interpolations. Only
            `"nearest"` and `"majority"` take bool data. `"spline2"` to `"spline5"` extend the data
            by `"mirror"` with `align_corners`, and by `"reflect"` without. `"cubic_sharp"` without
            `antialias` repeats the edge pixels, as OpenCV and PyTorch do. Every other kernel drops
            the taps that lie outside, and normalises the rest.
        antialias: Whether to stretch the kernel when shrinking. It has no effect on `"nearest"` and
            `"area"`, and the prefiltered splines refuse it.
        align_corners: Whether the first and last samples lie on the first and last pixels' centres.
            `"area"` refuses it.
        preserve_aspect_ratio: Whether to take the largest size in data's proportions that fits
            into `size`. A ragged batch then gives a ragged result.
        skip_nan: Whether a NaN pixel loses its weight. A result is then NaN only where less than
            `min_valid` of the weight is left.
        min_valid: From 0 to 1. At 0.5 holes neither grow nor shrink. At 0 one pixel that is not NaN
            is enough, which suits sparse data and makes `"area"` a `numpy.nanmean`.
        name: A scope for the ops.

    Returns:
        `[B, *size, C]` in float32, or in data's dtype if that is float64 or complex or the method
        is `"nearest"` or `"majority"`.
    """
    method = translate("method", method, _RESIZE_METHODS)
    antialias, align_corners = flag("antialias", antialias), flag("align_corners", align_corners)
    if align_corners and method == "area":
        raise ValueError("method='area' cannot be used with align_corners=True")
    if antialias and method in SPLINE_DEGREES:
        raise ValueError(f"antialias=True cannot go with {method!r}; 'b{method}' takes it")
    if skip_nan := flag("skip_nan", skip_nan):
        check_skip_nan(method)
    min_valid = parse_min_valid(min_valid, skip_nan)
    fits = flag("preserve_aspect_ratio", preserve_aspect_ratio)
    if isinstance(data, tf.RaggedTensor):
        flags = {"antialias": antialias, "align_corners": align_corners, "skip_nan": skip_nan}
        return _each_of(
            data, size, method, preserve_aspect_ratio=fits, min_valid=min_valid, **flags
        )
    data, sizes = _prepare(data, size, method)
    old = [size_of(data, axis) for axis in range(-1 - len(sizes), -1)]
    sizes = _fitted(old, sizes) if fits else sizes
    if method in SPLINE_DEGREES:
        return _by_spline(data, old, sizes, SPLINE_DEGREES[method], align_corners)
    skip_nan &= data.dtype.is_floating or data.dtype.is_complex
    r = Resizing(
        data, sizes, method, antialias, align_corners, skip_nan=skip_nan, min_valid=min_valid
    )
    return _dispatch.resize(r)


@public("scale_and_translate")
def scale_and_translate(
    data: TensorLike,
    size: TensorLike,
    scale: TensorLike,
    translation: TensorLike,
    method: str = "bilinear",
    *,
    antialias: bool = True,
    gradient: str = "symmetric",
) -> tf.Tensor:
    """Scales and shifts each spatial axis, as `jax.image.scale_and_translate` does.

    Position x of the input, measured from its edge, lands at `x * scale + translation`. Output
    pixels whose centres come from outside the input are zero.

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`. The batch axis may be left out.
        size: The result's spatial shape.
        scale: One per spatial axis, ordered as in data. It cannot be zero.
        translation: One per spatial axis, in output pixels.
        method: `"bilinear"`, `"bicubic"`, `"lanczos3"`, `"lanczos5"`, or another of `resampler`'s
            interpolations but `"nearest"` and the prefiltered splines.
        antialias: Whether to stretch the kernel when shrinking.
        gradient: `"symmetric"` or `"right"`: the rule for scale and translation at a kink.

    Returns:
        `[B, *size, C]` in float32, or in data's dtype if that is float64 or complex.
    """
    method = translate("method", method, _SCALE_METHODS)
    gradient = choose("gradient", gradient, ("symmetric", "right"))
    data, sizes = _prepare(data, size, method)
    lengths = [*sizes, *(size_of(data, -2 - a) for a in range(len(sizes)))]
    precision = data.dtype if _are_short(lengths) else tf.float64
    scale = shaped(as_parameters(scale, "scale", precision), "scale", len(sizes))
    translation = as_parameters(translation, "translation", precision)
    translation = shaped(translation, "translation", len(sizes))
    require(
        (tf.abs(scale) > 0) & (tf.abs(scale) <= scale.dtype.max),
        "scale must be finite and not zero; got",
        scale,
    )
    finite = tf.abs(translation) <= translation.dtype.max
    require(finite, "translation must be finite; got", translation)
    wide = tf.float64 if tf.float64 in (scale.dtype, translation.dtype) else tf.float32
    scale, translation = tf.cast(scale, wide), tf.cast(translation, wide)
    r = Resizing(
        data, sizes, method, flag("antialias", antialias), False, scale, translation, gradient
    )
    return _dispatch.resize(r)
