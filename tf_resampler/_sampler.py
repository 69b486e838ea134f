"""The sampler and its transpose."""

import tensorflow as tf

from tf_resampler import _backend, _ops, _options, _portable, _symbolic, _tensors
from tf_resampler._ops import Sampling
from tf_resampler._options import Options
from tf_resampler._tensors import EagerTensor, TensorLike


def sample(
    data: TensorLike,
    warp: TensorLike,
    options: Options,
    fill_value: TensorLike = 0.0,
    name: str | None = None,
    image_index: tf.Tensor | None = None,
) -> tf.Tensor:
    """What every front end calls. Batch element n samples image `image_index[n]`."""
    # The commonest arguments need no conversion, which a small eager call would notice.
    if not (type(data) is EagerTensor and data.dtype is tf.float32):
        data = _tensors.as_data(data)
    if not (type(warp) is EagerTensor and warp.dtype is tf.float32):
        warp = _tensors.as_coordinates(warp, "warp", data.dtype)
    plain_zero = type(fill_value) is float and fill_value == 0
    fill = None if plain_zero else _tensors.as_fill(fill_value, data.dtype)
    path = _ops if _backend.is_native(tf.executing_eagerly()) else _portable
    return path.sample(Sampling(data, warp, options, fill, image_index), name)


def _check_name(name: str | None) -> None:
    if isinstance(name, str) and name.lower() in _options.INTERPOLATIONS:
        raise ValueError(f"{name!r} was passed as the op's name; write interpolation={name!r}")


@_symbolic.accepts_keras_tensors
def resampler(
    data: TensorLike,
    warp: TensorLike,
    name: str | None = None,
    *,
    interpolation: str = "linear",
    fill_mode: str = "constant",
    fill_value: TensorLike = 0.0,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
) -> tf.Tensor:
    """Samples `data` at the coordinates in `warp`.

    With no options this is `tfa.image.resampler`, apart from the gradient at integer coordinates.

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`, of a float, complex or integer
            dtype. A batch of 1 serves any batch of warps.
        warp: `[B, ..., R]`, with one coordinate per spatial axis, ordered (x, y, z), in pixels.
            Pixel centres are the integers.
        name: The op's name.
        interpolation: `"nearest"`, `"linear"`, `"cubic"`, `"cubic_sharp"`, `"bspline"`,
            `"quintic"`, `"lanczos3"` or `"lanczos5"`.
        fill_mode: How the data extends beyond its edges: `"constant"`, `"nearest"`, `"wrap"`,
            `"mirror"` or `"reflect"`.
        fill_value: A scalar: the value outside under `"constant"`, and at a NaN coordinate.
        gradient: The rule for the gradient to `warp`: `"symmetric"`, `"right"` or `"smooth"`.
        smoothing: Under `"smooth"`, the width in pixels, at most 8, of a Gaussian that blurs the
            gradient but not the values.

    Returns:
        `[B, ..., C]`, of data's dtype. Integers are rounded and saturated.
    """
    if name is not None:
        _check_name(name)
    options = _options.parse(interpolation, fill_mode, gradient, smoothing)
    return sample(data, warp, options, fill_value, name)


@_symbolic.accepts_keras_tensors
def splat(
    values: TensorLike,
    warp: TensorLike,
    size: TensorLike,
    name: str | None = None,
    *,
    interpolation: str = "linear",
    fill_mode: str = "constant",
    gradient: str = "symmetric",
) -> tf.Tensor:
    """Adds `values` into zeros at the coordinates in `warp`: the exact transpose of `resampler`.

    Args:
        values: `[B, ..., C]`, of a float or complex dtype.
        warp: `[B, ..., R]`, as for `resampler`.
        size: The result's spatial shape: `[W]`, `[H, W]` or `[D, H, W]`.
        name: The op's name.
        interpolation: As for `resampler`.
        fill_mode: Where the parts that fall outside go. `"constant"` drops them.
        gradient: As for `resampler`.

    Returns:
        `[B, *size, C]`, of values' dtype.
    """
    _check_name(name)
    options = _options.parse(interpolation, fill_mode, gradient)
    values = _tensors.as_data(values, "values")
    if values.dtype.is_integer:
        raise TypeError(f"values must hold floats or complex numbers, not {values.dtype.name}")
    warp = _tensors.as_coordinates(warp, "warp", values.dtype)
    if warp.shape.rank is not None and warp.shape.rank < 2:
        raise ValueError(f"warp must be [B, ..., R]; got {warp.shape}")
    rank = warp.shape[-1] if warp.shape.rank else None
    sizes = _tensors.as_sizes(size, "size", [rank] if rank in (1, 2, 3) else [1, 2, 3])
    shape = [_tensors.size_of(warp, 0), *sizes, 0]
    layout = tf.zeros(shape)
    layout.set_shape(_tensors.static_sizes(shape))
    path = _ops if _backend.is_native(tf.executing_eagerly()) else _portable
    return path.splat(Sampling(layout, warp, options), values, name)
