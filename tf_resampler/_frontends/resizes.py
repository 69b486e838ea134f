"""`resize` and `scale_and_translate`.

Both resize one axis at a time, so their cost grows with the sum of the kernel's widths along the
axes, and not with the product.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core import filters
from tf_resampler._core.algebra import take
from tf_resampler._core.arguments import (
    as_data,
    as_fill,
    as_parameters,
    as_result_dtype,
    as_sizes,
    constant_fold,
    shaped,
)
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.dtypes import common_floats, promoted
from tf_resampler._core.fill_modes import fold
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
from tf_resampler._core.shapes import (
    SHORT_AXIS,
    Size,
    TensorLike,
    length_of,
    size_of,
    static_shape,
    static_sizes,
)
from tf_resampler._core.splines import bspline_of, check_fill
from tf_resampler._frontends.public import public

_JAX_NAMES = {"triangle": "linear", "tricubic": "cubic"}
_SCALE_METHODS = filters.SAMPLER_NAMES | _JAX_NAMES
_RESIZE_METHODS = {name: name for name in ("nearest", "majority", "area", *SPLINE_DEGREES)}
_RESIZE_METHODS |= filters.RESIZE_NAMES | _JAX_NAMES | {"nearest_away": "nearest"}
# The padding around a spline's coefficients, in pixels. It holds every tap of a spline of degree 5,
# for a sample that lies up to half a pixel outside the data.
_SPLINE_MARGIN = 3


def _check_room(sizes: list[Size]) -> None:
    """Refuses an impossibly large result, before resizing the first axis allocates gigabytes."""
    known = {*map(type, sizes)} == {int}
    pixels = math.prod(sizes if known else [tf.cast(size, tf.float32) for size in sizes])
    require(pixels <= 2.0**40, "size is limited to 2^40 pixels in all; got", *sizes)


def _prepare(
    data: TensorLike, size: TensorLike, method: str, dtype: Any
) -> tuple[tf.Tensor, tuple[Size, ...], tf.DType | None]:
    """Checks the arguments that `resize` and `scale_and_translate` share.

    Returns the data, the new sizes and the result's dtype.
    """
    data = as_data(data)
    dtype = as_result_dtype(dtype, data)
    given = data.dtype
    if given is tf.bool and method not in FOR_LABELS:
        raise TypeError(
            f"bool data can only be resized with 'nearest' or 'majority', not {method!r}"
        )
    if method == "majority" and given.is_complex:
        raise TypeError("complex numbers have no order, and so no 'majority'")
    shape = static_shape(data)
    rank = None if shape is None else len(shape)
    if rank in (1, 2, 3) and length_of(size) == rank:
        raise ValueError(
            f"data {data.shape} has no channel axis after the {rank} spatial axes that size "
            "lists; pass data[..., None]"
        )
    lengths = [n for n in (1, 2, 3) if rank is None or n + 1 <= rank <= n + 2]
    if not lengths:
        raise ValueError(
            f"data must be [B, *spatial, C] with 1 to 3 spatial axes; got {data.shape}"
        )
    sizes = as_sizes(size, "size", lengths, least=1)
    _check_room(sizes)
    for axis in () if shape and all(shape) else range(-1 - len(sizes), -1):
        require(
            size_of(data, axis) > 0, f"an empty axis cannot be resized; got size 0 on axis {axis}"
        )
    if given is tf.bool and dtype not in (None, tf.bool):
        data = tf.cast(data, tf.uint8)
    return data, tuple(sizes), dtype


def _old_sizes(data: tf.Tensor, sizes: Sequence[Size]) -> list[Size]:
    return [size_of(data, axis) for axis in range(-1 - len(sizes), -1)]


def _are_short(lengths: Iterable[Size]) -> bool:
    """Whether every length is known, and is small enough for float32 coordinates."""
    return all(isinstance(n, int) and n <= SHORT_AXIS for n in lengths)


def _fitted(old: Sequence[Size], limits: Sequence[Size]) -> tuple[Size, ...]:
    """Returns the largest sizes that have `old`'s proportions and fit within `limits`.

    The sizes are rounded in float32, as `tf.image.resize` rounds them.
    """

    def build() -> tf.Tensor:
        have, most = (tf.cast(tf.stack(sizes), tf.float32) for sizes in (old, limits))
        sizes = tf.cast(tf.round(tf.reduce_min(most / have) * have), tf.int32)
        return tf.maximum(tf.minimum(sizes, tf.stack(limits)), 1)

    return tuple(as_sizes(constant_fold(build, old, limits), "size", [len(old)]))


def _by_spline(r: Resizing, old: Sequence[Size]) -> tf.Tensor:
    """Resizes by a prefiltered spline: finds the coefficients, and resizes those by a B-spline.

    The coefficients get a margin, since a resize would drop the taps that lie outside the data.
    """
    new, degree, corners = r.sizes, SPLINE_DEGREES[r.method], r.align_corners
    data = tf.cast(r.data, common_floats(r.data.dtype, r.result_dtype()))
    mode, margin = "mirror" if corners else "reflect", _SPLINE_MARGIN
    for axis, size in enumerate(old, -1 - len(old)):
        # Reflect negative indices first, since tf2onnx computes their remainders wrongly.
        indices = tf.range(-margin, size + margin)
        ((pixels, _),) = fold([tf.maximum(indices, -indices - int(not corners))], size, mode)
        data = take(_dispatch.prefilter(data, axis, degree, mode), pixels, axis)
    dtype = data.dtype.real_dtype if _are_short([*old, *new]) else tf.float64
    n, m = (tf.cast(tf.stack(sizes), dtype) for sizes in (old, new))
    scale = tf.maximum(m - 1, 1) / tf.maximum(n - 1, 0.5) if corners else m / n
    translation = 0.5 - (margin + 0.5) * scale if corners else -margin * scale
    return _dispatch.resize(
        Resizing(
            data, new, bspline_of(degree), False, False, scale, translation, dtype=r.result_dtype()
        )
    )


def _each_of(batch: tf.RaggedTensor, size: TensorLike, method: str, **options: Any) -> Any:
    """Resizes each item of a ragged batch. The result is ragged only if its sizes can differ."""
    rank = batch.shape.rank
    if rank not in (3, 4, 5):
        raise ValueError(f"ragged data must be [B, *spatial, C]; got {batch.shape}")
    sizes, kept = as_sizes(size, "size", [rank - 2], least=1), options["preserve_aspect_ratio"]
    dtype = as_result_dtype(options["dtype"], batch.flat_values)
    dtype = dtype or (batch.dtype if method in FOR_LABELS else promoted(batch.dtype))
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
    dtype: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    """Resizes signals, images or volumes: `tf.image.resize` for 1-D to 3-D data.

    >>> image = np.uint8([[0, 100]])[..., None]
    >>> tf_resampler.resize(image, (1, 4)).numpy().ravel().tolist()
    [0.0, 25.0, 75.0, 100.0]
    >>> tf_resampler.resize(image, (1, 4), dtype=tf.uint8).numpy().ravel().tolist()
    [0, 25, 75, 100]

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
        antialias: Whether to widen the kernel when shrinking. `"nearest"` and `"area"` ignore this
            option, and the prefiltered splines refuse it.
        align_corners: Whether the first and last samples lie on the first and last pixels' centres.
            `"area"` refuses this option.
        preserve_aspect_ratio: Whether to take the largest size in data's proportions that fits
            into `size`. A ragged batch then gives a ragged result.
        skip_nan: Whether to leave NaN pixels out and normalise the remaining weights. A result is
            then NaN only where less than `min_valid` of the weight is left.
        min_valid: With `skip_nan`, the least share of the kernel's weight, from 0 to 1, that must
            fall on pixels that are not NaN. At 0.5, holes of NaN neither grow nor shrink. At 0, one
            such pixel is enough, which suits sparse data and makes `"area"` a `numpy.nanmean`.
        dtype: The result's dtype. Integers are rounded once and saturated, and no float32 image is
            held in memory. Pass `dtype=data.dtype` to resize uint8 pictures to uint8.
        name: A scope for the ops.

    Returns:
        `[B, *size, C]`. Without `dtype` the result is float32, as in TensorFlow. But float64 and
        complex data keep their dtype, and so does any data under `"nearest"` or `"majority"`.
    """
    method = translate("method", method, _RESIZE_METHODS)
    antialias, align_corners = flag("antialias", antialias), flag("align_corners", align_corners)
    if align_corners and method == "area":
        raise ValueError("method='area' cannot be used with align_corners=True")
    if antialias and method in SPLINE_DEGREES:
        raise ValueError(
            f"antialias=True cannot go with {method!r}: use 'lanczos3', or 'b{method}', which blurs"
        )
    if skip_nan := flag("skip_nan", skip_nan):
        check_skip_nan(method)
    min_valid = parse_min_valid(min_valid, skip_nan)
    fits = flag("preserve_aspect_ratio", preserve_aspect_ratio)
    if isinstance(data, tf.RaggedTensor):
        flags = {"antialias": antialias, "align_corners": align_corners, "skip_nan": skip_nan}
        return _each_of(
            data,
            size,
            method,
            preserve_aspect_ratio=fits,
            min_valid=min_valid,
            dtype=dtype,
            **flags,
        )
    data, sizes, dtype = _prepare(data, size, method, dtype)
    sizes = _fitted(_old_sizes(data, sizes), sizes) if fits else sizes
    skip_nan = skip_nan and (data.dtype.is_floating or data.dtype.is_complex)
    r = Resizing(
        data,
        sizes,
        method,
        antialias,
        align_corners,
        skip_nan=skip_nan,
        min_valid=min_valid,
        dtype=dtype,
    )
    return (
        _by_spline(r, _old_sizes(data, sizes)) if method in SPLINE_DEGREES else _dispatch.resize(r)
    )


def _fill_outside(r: Resizing, result: tf.Tensor, fill: tf.Tensor) -> tf.Tensor:
    """Puts `fill` in the output pixels whose centres map outside the input.

    The resize itself leaves zeros in those pixels.
    """
    assert r.scale is not None and r.translation is not None
    check_fill(fill, r.data)
    inside, scale, translation = True, tf.stop_gradient(r.scale), tf.stop_gradient(r.translation)
    for a, (old, new) in enumerate(zip(_old_sizes(r.data, r.sizes), r.sizes, strict=True)):
        # Resize a line of ones: its zeros mark the pixels that map outside. The line's positions
        # are rounded as the data's are, so the marks match the data's result on every pixel.
        ones = tf.ones([old, 1], common_floats(r.data.dtype, r.result_dtype()).real_dtype)
        own = {"scale": scale[a : a + 1], "translation": translation[a : a + 1]}
        line = _dispatch.resize(r._replace(data=ones, sizes=(new,), dtype=None, **own))
        inside &= reshape(tf.not_equal(line, 0), [new, *[1] * (len(r.sizes) - a)])
    return tf.where(inside, result, fill)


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
    fill_value: TensorLike = 0.0,
    dtype: Any = None,
) -> tf.Tensor:
    """Scales and shifts each spatial axis, as `jax.image.scale_and_translate` does.

    Position x of the input, measured from its edge, lands at `x * scale + translation`. Output
    pixels whose centres come from outside the input get `fill_value`.

    >>> signal = np.float32([1, 2, 3])[:, None]
    >>> tf_resampler.scale_and_translate(signal, [3], [1.0], [1.0]).numpy().ravel().tolist()
    [0.0, 1.0, 2.0]

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`. The batch axis may be left out.
        size: The result's spatial shape.
        scale: One factor per spatial axis, ordered as the axes are. No factor may be zero.
        translation: One shift per spatial axis, in output pixels.
        method: `"bilinear"`, `"bicubic"`, `"lanczos3"`, `"lanczos5"`, or another of `resampler`'s
            interpolations, except `"nearest"` and the prefiltered splines.
        antialias: Whether to widen the kernel when shrinking.
        gradient: `"symmetric"` or `"right"`: the rule for the gradient to `scale` and `translation`
            where the kernel has a kink.
        fill_value: A scalar, or one per channel.
        dtype: The result's dtype, as for `resize`.

    Returns:
        `[B, *size, C]`. Without `dtype` the result is float32, but float64 and complex data keep
        their dtype.
    """
    method = translate("method", method, _SCALE_METHODS)
    gradient = choose("gradient", gradient, ("symmetric", "right"))
    data, sizes, dtype = _prepare(data, size, method, dtype)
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
        data,
        sizes,
        method,
        flag("antialias", antialias),
        False,
        scale,
        translation,
        gradient,
        dtype=dtype,
    )
    result, fill = _dispatch.resize(r), as_fill(fill_value, r.result_dtype())
    return result if fill is None else _fill_outside(r, result, fill)
