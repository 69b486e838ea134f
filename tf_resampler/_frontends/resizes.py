"""Separable resizing, whose cost follows the sum of the axes' taps."""

import math
from collections.abc import Sized

import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core import filters
from tf_resampler._core.arguments import as_data, as_parameters, as_sizes, shaped
from tf_resampler._core.assertions import require
from tf_resampler._core.options import choose, flag, translate
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.shapes import SHORT_AXIS, Size, TensorLike, size_of
from tf_resampler._frontends.public import public

_JAX_NAMES = {"triangle": "linear", "tricubic": "cubic"}
_SCALE_METHODS = filters.SAMPLER_NAMES | _JAX_NAMES
_RESIZE_METHODS = {"nearest": "nearest", "area": "area"} | filters.RESIZE_NAMES | _JAX_NAMES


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
    if data.dtype.is_bool and method != "nearest":
        raise TypeError(f"bool data can only be resized with method='nearest', not {method!r}")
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


@public("resize")
def resize(
    data: TensorLike,
    size: TensorLike,
    method: str = "bilinear",
    *,
    antialias: bool = False,
    align_corners: bool = False,
) -> tf.Tensor:
    """Resizes signals, images or volumes, as `tf.image.resize` does images.

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`. The batch axis may be left out.
        size: The new spatial shape.
        method: `"nearest"`, `"bilinear"`, `"bicubic"`, `"area"`, `"lanczos3"`, `"lanczos5"`,
            `"gaussian"`, `"mitchellcubic"`, or another of `resampler`'s interpolations but the
            prefiltered splines. Only `"nearest"` takes bool data.
        antialias: Whether to stretch the kernel when shrinking. It has no effect on `"nearest"` and
            `"area"`.
        align_corners: Whether the first and last samples lie on the first and last pixels' centres.
            `"area"` refuses it.

    Returns:
        `[B, *size, C]` in float32, or in data's dtype if that is float64 or complex or the method
        is `"nearest"`.
    """
    method = translate("method", method, _RESIZE_METHODS)
    antialias, align_corners = flag("antialias", antialias), flag("align_corners", align_corners)
    if align_corners and method == "area":
        raise ValueError("method='area' cannot be used with align_corners=True")
    data, sizes = _prepare(data, size, method)
    return _dispatch.resize(Resizing(data, sizes, method, antialias, align_corners))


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
    is_short = all(isinstance(n, int) and n <= SHORT_AXIS for n in lengths)
    precision = data.dtype if is_short else tf.float64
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
