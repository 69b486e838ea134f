"""The sampler, `resampler`, with its transpose `splat` and its derivative `slopes`."""

import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler import _dispatch
from tf_resampler._core.arguments import (
    as_coordinates,
    as_data,
    as_fill,
    as_sizes,
    check_rank,
    precision_of,
)
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.options import INTERPOLATIONS, SamplerOptions, parse
from tf_resampler._core.sampling import Sampling, layout_with
from tf_resampler._core.shapes import TensorLike, size_of, static_size
from tf_resampler._frontends.public import public


def _check_name(name: str | None) -> None:
    """Catches an interpolation that was passed by position, where `name` is expected."""
    if isinstance(name, str) and name.lower() in INTERPOLATIONS:
        raise ValueError(f"{name!r} was passed as the op's name; write interpolation={name!r}")


@public("resampler")
def resampler(
    data: TensorLike,
    warp: TensorLike,
    name: str | None = None,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Samples `data` at the coordinates in `warp`.

    With no options this is `tfa.image.resampler`, apart from the gradient at integer coordinates.

    >>> image = np.float32([[1, 2], [3, 4]])[None, ..., None]
    >>> points = [[[1.0, 0.0], [0.5, 0.5]]]  # (x, y)
    >>> tf_resampler.resampler(image, points).numpy().tolist()
    [[[2.0], [2.5]]]

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`, of a float, complex or integer
            dtype. `"nearest"` and `"majority"` also take bool. Data of batch 1 is broadcast to any
            batch of warps.
        warp: `[B, ..., R]`, with one coordinate per spatial axis, ordered (x, y, z), in pixels.
            Pixel centres are the integers.
        name: The op's name.

    Returns:
        `[B, ..., C]`, of data's dtype. Integers are rounded and saturated.
    """
    if name is not None:
        _check_name(name)
    return _dispatch.sample(data, warp, parse(options), options["fill_value"], name)


@public("splat", without=("fill_value", "smoothing", "skip_nan"))
def splat(
    values: TensorLike,
    warp: TensorLike,
    size: TensorLike,
    name: str | None = None,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Adds `values` into zeros at the coordinates in `warp`: the exact transpose of `resampler`.

    Each value is shared among the pixels around its point. `fill_mode` decides what happens to a
    share that falls outside the result, and the default, `"constant"`, drops that share. With
    `antialias=True` each value is spread over the area that its pixel maps to, so a finer grid gets
    no holes and the total is kept. Use `antialias` to move flux, such as counts, to another grid.

    >>> tf_resampler.splat([[[8.0]]], [[[1.25]]], size=[4]).numpy().ravel().tolist()
    [0.0, 6.0, 2.0, 0.0]

    Args:
        values: `[B, ..., C]`, of a float or complex dtype.
        warp: `[B, ..., R]`, as for `resampler`.
        size: The result's spatial shape: `[W]`, `[H, W]` or `[D, H, W]`.
        name: The op's name.

    Returns:
        `[B, *size, C]`, of values' dtype.
    """
    _check_name(name)
    parsed = parse(options)
    if parsed.votes():
        raise ValueError("'majority' is not linear, and so has no transpose to splat with")
    values = as_data(values, "values")
    if values.dtype.is_integer or values.dtype.is_bool:
        raise TypeError(f"values must hold floats or complex numbers, not {values.dtype.name}")
    warp = as_coordinates(warp, "warp", precision_of(values, parsed))
    if warp.shape.rank is not None and warp.shape.rank < 2:
        raise ValueError(f"warp must be [B, ..., R]; got {warp.shape}")
    rank = static_size(warp, -1)
    sizes = as_sizes(size, "size", [rank] if rank in (1, 2, 3) else [1, 2, 3])
    layout = layout_with(size_of(values if parsed.shared_warp else warp, 0), sizes)
    return _dispatch.splat(Sampling(layout, warp, parsed), values, name)


@public("slopes", without=("antialias",))
def slopes(
    data: TensorLike,
    warp: TensorLike,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Returns the derivative of each of `resampler`'s samples with respect to its coordinates.

    The arguments are those of `resampler`, and the `gradient` option selects the rule at a kink.
    The result is itself differentiable.

    >>> image = np.float32([[1, 2], [11, 12]])[None, ..., None]
    >>> tf_resampler.slopes(image, [[[0.5, 0.5]]]).numpy().ravel().tolist()  # along x, along y
    [1.0, 10.0]

    Returns:
        `[B, ..., C, R]`, with the last axis ordered as the warp's. The dtype is data's, or float32
        for integer data.
    """
    parsed = parse(options)
    data = as_data(data)
    if data.dtype.is_bool:
        raise TypeError("bool data has no slopes")
    dtype = tf.float32 if data.dtype.is_integer else data.dtype
    data = tf.cast(data, sum_dtype(data.dtype)) if data.dtype.is_integer else data
    warp = as_coordinates(warp, "warp", precision_of(data, parsed))
    check_rank(data)
    s = Sampling(data, warp, parsed, as_fill(options["fill_value"], data.dtype))
    return tf.cast(_dispatch.slopes(s), dtype)
