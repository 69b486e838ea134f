"""Separable resizing: one sparse matrix per axis, so cost follows the sum of the taps."""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_resampler._core import sparse
from tf_resampler._core.arguments import as_data, as_parameters, as_sizes, shaped
from tf_resampler._core.dtypes import from_real, narrow, promote, to_real
from tf_resampler._core.options import INTERPOLATIONS, choose, translate
from tf_resampler._core.shapes import Size, TensorLike, require, same, size_of
from tf_resampler._core.sparse import Matrix
from tf_resampler._dispatch import multiply
from tf_resampler._frontends import resize_weights
from tf_resampler._frontends.symbolic import accepts_keras_tensors

_FILTERS = {k: v for k, v in INTERPOLATIONS.items() if v != "nearest"}
_FILTERS |= {"triangle": "linear", "tricubic": "cubic"}
_RESIZE_METHODS = {"nearest": "nearest", "area": "area", **_FILTERS}


def _prepare(data: TensorLike, size: TensorLike) -> tuple[tf.Tensor, list[Size]]:
    data = as_data(data)
    rank = data.shape.rank
    lengths = [n for n in (1, 2, 3) if rank is None or n + 1 <= rank <= n + 2]
    if not lengths:
        raise ValueError(
            f"data must be [B, *spatial, C] with 1 to 3 spatial axes; got {data.shape}"
        )
    sizes = as_sizes(size, "size", lengths, least=1)
    for axis in range(-1 - len(sizes), -1):
        require(
            size_of(data, axis) > 0, "an empty axis cannot be resized; got data", str(data.shape)
        )
    return data, sizes


def _separably(
    data: tf.Tensor, sizes: Sequence[Size], matrix_for: Callable[[int, Size], Matrix | None]
) -> tf.Tensor:
    """`matrix_for(spatial axis, its size)` may return None to leave an axis as it is."""
    result = to_real(data)
    olds = [size_of(data, a - 1 - len(sizes)) for a in range(len(sizes))]

    def turn(a: int) -> tuple[bool, int]:
        # Shrink first and grow last, and let the slowest axis, the innermost, see the least data.
        grows = isinstance(olds[a], int) and isinstance(sizes[a], int) and sizes[a] > olds[a]
        return grows, -a if grows else a

    for a in sorted(range(len(sizes)), key=turn):
        if (matrix := matrix_for(a, olds[a])) is not None:
            result = multiply(result, matrix, a - 1 - len(sizes))
    return from_real(result, data.dtype)


@accepts_keras_tensors
def resize(
    data: TensorLike, size: TensorLike, method: str = "bilinear", *, antialias: bool = False
) -> tf.Tensor:
    """Resizes signals, images or volumes, as `tf.image.resize` does images.

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`. The batch axis may be left out.
        size: The new spatial shape.
        method: `"nearest"`, `"bilinear"`, `"bicubic"`, `"area"`, `"lanczos3"`, `"lanczos5"`, or
            another of `resampler`'s interpolations.
        antialias: Whether to stretch the kernel when shrinking. It has no effect on `"nearest"` and
            `"area"`.

    Returns:
        `[B, *size, C]` in float32, or in data's dtype if that is float64 or complex or the method
        is `"nearest"`.
    """
    method = translate("method", method, _RESIZE_METHODS)
    data, sizes = _prepare(data, size)
    if method == "nearest" and data.dtype.is_integer:
        for axis, count in enumerate(sizes, -1 - len(sizes)):
            pixels = resize_weights.nearest_pixels(size_of(data, axis), count)
            data = tf.gather(data, pixels, axis=axis)
        return data
    floats = promote(data)

    def matrix_for(axis: int, old: Size) -> Matrix | None:
        if same(old, sizes[axis]) is True and method != "bspline":
            return None
        arguments = old, sizes[axis], method, bool(antialias), floats.dtype.real_dtype
        return sparse.cached(resize_weights.for_resize, *arguments)

    result = _separably(floats, sizes, matrix_for)
    return narrow(result, data.dtype) if method == "nearest" else result


@accepts_keras_tensors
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
            interpolations except `"nearest"`.
        antialias: Whether to stretch the kernel when shrinking.
        gradient: `"symmetric"` or `"right"`: the rule for scale and translation at a kink.

    Returns:
        `[B, *size, C]` in float32, or in data's dtype if that is float64 or complex.
    """
    method = translate("method", method, _FILTERS)
    two_sided = choose("gradient", gradient, ("symmetric", "right")) == "symmetric"
    data, sizes = _prepare(data, size)
    data = promote(data)
    scale = shaped(as_parameters(scale, "scale", data.dtype), "scale", len(sizes))
    translation = as_parameters(translation, "translation", data.dtype)
    translation = shaped(translation, "translation", len(sizes))
    require(
        (tf.abs(scale) > 0) & (tf.abs(scale) < math.inf),
        "scale must be finite and not zero; got",
        scale,
    )
    require(tf.abs(translation) < math.inf, "translation must be finite; got", translation)
    wide = tf.float64 if tf.float64 in (scale.dtype, translation.dtype) else tf.float32
    scale, translation = tf.cast(scale, wide), tf.cast(translation, wide)

    def matrix_for(axis: int, old: Size) -> Matrix:
        matrix = resize_weights.for_scale(
            old, sizes[axis], scale[axis], translation[axis], method, antialias, two_sided
        )
        return matrix._replace(weights=tf.cast(matrix.weights, data.dtype.real_dtype))

    return _separably(data, sizes, matrix_for)
