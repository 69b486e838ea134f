"""The deformable convolution: samples each tap as im2col does, then multiplies by the filters."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler._core.algebra import as_floats
from tf_resampler._core.arguments import as_coordinates, as_fill, as_whole, precision_of
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.options import SamplerOptions, choose
from tf_resampler._core.shapes import SHORT_AXIS, Size, TensorLike, same, shape_of, static_size
from tf_resampler._core.summing import Summing
from tf_resampler._dispatch_sums import summed
from tf_resampler._frontends.public import public
from tf_resampler._frontends.sums import (
    NOT_FOR_SUMS,
    as_factors,
    as_features,
    check_groups,
    sum_options,
    with_shape,
)


def per_axis(value: Any, name: str, rank: int, least: int) -> list[int]:
    """Returns one integer per axis, each at least `least`, from one integer or a list."""
    values = list(value) if isinstance(value, list | tuple) else [value] * rank
    if len(values) != rank:
        raise ValueError(f"{name} must be one integer, or a list of {rank}; got {value!r}")
    return [as_whole(item, name, least) for item in values]


class Sliding(NamedTuple):
    """How a filter moves along one axis."""

    taps: int
    stride: int
    dilation: int
    padding: int | None  # pixels at each end of the axis; None for "same"

    def places(self, size: Size) -> tuple[Size, Size]:
        """Returns the number of filter positions, and the padding before the first position."""
        span = (self.taps - 1) * self.dilation + 1
        if self.padding is not None:
            count = (size + 2 * self.padding - span) // self.stride + 1
            require(
                count >= 0,
                f"the filters span {span} pixels, more than fit the padded size of",
                size,
            )
            return count, self.padding
        count = (size + self.stride - 1) // self.stride
        excess = (count - 1) * self.stride + span - size
        return count, (max(excess, 0) if isinstance(excess, int) else tf.maximum(excess, 0)) // 2


def slidings(window: Sequence[int], strides: Any, padding: Any, dilations: Any) -> list[Sliding]:
    """Checks a convolution's arguments, and returns a `Sliding` for each spatial axis."""
    rank = len(window)
    if isinstance(padding, str):
        paddings = [None if choose("padding", padding, ("same", "valid")) == "same" else 0] * rank
    else:
        paddings = [*per_axis(padding, "padding", rank, 0)]
    steps = per_axis(strides, "strides", rank, 1), per_axis(dilations, "dilations", rank, 1)
    return list(map(Sliding, window, *steps, paddings))


def _tap_pixels(axes: list[Sliding], places: list[tuple[Size, Size]]) -> tf.Tensor:
    """Returns the pixel that each tap reads before its offset is added.

    `places` holds each axis's result of `Sliding.places`. The result has one axis of filter
    positions per spatial axis, and then taps * R coordinates, ordered as the axes are.
    """
    rank, pixels = len(axes), 0
    taps = np.indices([axis.taps for axis in axes], np.int32).reshape(rank, -1).T
    for a, (axis, (count, before)) in enumerate(zip(axes, places, strict=True)):
        is_own = np.tile(np.arange(rank, dtype=np.int32) == a, len(taps)).astype(np.int32)
        firsts = (tf.range(count) * axis.stride - before)[(..., *[None] * (rank - a))]
        pixels = (firsts + taps.ravel() * axis.dilation) * is_own + pixels
    return pixels


@public("deformable_conv", without=(*NOT_FOR_SUMS, "indexing", "shared_warp"))
def deformable_conv(
    data: TensorLike,
    offsets: TensorLike,
    filters: TensorLike,
    mask: TensorLike | None = None,
    *,
    strides: int | Sequence[int] = 1,
    padding: str | int | Sequence[int] = "same",
    dilations: int | Sequence[int] = 1,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Convolves with taps that each move by an offset, as torchvision's `deform_conv2d` does.

    Offsets of zero put every tap on a pixel centre, where linear interpolation has a kink. The
    `gradient` option then decides the offsets' gradient, and so how they start to learn.

    >>> image = np.float32([[1, 2, 3]])[None, ..., None]
    >>> offsets = np.tile(np.float32([0, 1]), (1, 1, 3, 1))  # (dy, dx): read one pixel to the right
    >>> tf_resampler.deformable_conv(image, offsets, tf.ones((1, 1, 1, 1))).numpy().ravel().tolist()
    [2.0, 3.0, 0.0]

    Args:
        data: `[B, *spatial, C]`, with 1 to 3 spatial axes. Integers become float32.
        offsets: `[B, *places, G * taps * R]`, in pixels, where `places` is the result's spatial
            shape. The channels run over G groups of the data's channels, then over the taps, and
            then over (dy, dx).
        filters: `[*window, C, F]`, as in `tf.nn.convolution`. Filters with fewer input channels
            than C make a grouped convolution.
        mask: `[B, *places, G * taps]`: a factor for each tap.
        strides: One stride for all axes, or one per axis.
        padding: `"same"`, `"valid"`, or the number of pixels to add at each end: one number for all
            axes, or one per axis.
        dilations: One dilation for all axes, or one per axis.

    Returns:
        `[B, *places, F]`, of data's dtype.
    """
    data, parsed = as_features(data), sum_options(options, indexing="ij")
    (batch, *spatial, channels), precision = shape_of(data), precision_of(data, parsed)
    rank = len(spatial)
    filters = as_factors(filters, "filters", data)
    if (
        filters.shape.rank != rank + 2
        or not filters.shape.is_fully_defined()
        or 0 in filters.shape[:-1]
    ):
        raise ValueError(
            f"filters must be [*window, C, F] with a window of {rank} axes, all known and none "
            f"empty; got {filters.shape}"
        )
    *window, inputs, outputs = filters.shape.as_list()
    axes, taps = slidings(window, strides, padding, dilations), math.prod(window)
    places = [axis.places(size) for axis, size in zip(axes, spatial, strict=True)]
    grid = [batch, *(count for count, _ in places)]

    offsets = as_coordinates(offsets, "offsets", precision)
    groups, rest = divmod(static_size(offsets, -1) or 0, taps * rank)
    if rest or not groups:
        raise ValueError(
            f"the channels of offsets must be a known multiple of {taps * rank}, for {taps} taps "
            f"of {rank} components; got {offsets.shape}"
        )
    check_groups(groups, data, "groups of offsets")
    offsets = with_shape(
        offsets, "offsets", [*grid, groups * taps * rank], "[B, *places, G * taps * R]"
    )
    # On a long axis, adding a large pixel index in float32 would round away the offset's fraction.
    is_short = all(isinstance(size, int) and size <= SHORT_AXIS for size in spatial)
    offsets = tf.cast(offsets, sum_dtype(offsets.dtype) if is_short else tf.float64)
    pixels = tf.tile(as_floats(_tap_pixels(axes, places), offsets), [*[1] * rank, groups])
    count = math.prod(grid[1:])

    def by_tap(tensor: tf.Tensor, *last: int) -> tf.Tensor:
        """Reshapes for `weighted_sum`: each tap becomes a query with one point per group."""
        if groups > 1:
            tensor = reshape(tensor, [batch, count, groups, taps, math.prod(last)])
            tensor = tf.transpose(tensor, [0, 1, 3, 2, 4])
        return reshape(tensor, [batch, count * taps, groups, 1, *last])

    warp = by_tap(offsets + pixels, rank)
    if mask is None:
        weights = tf.ones([batch, count * taps, groups, 1])
        weights.set_shape(warp.shape[:-1])
    else:
        mask = as_coordinates(mask, "mask", precision)
        weights = by_tap(with_shape(mask, "mask", [*grid, groups * taps], "[B, *places, G * taps]"))
    fill = as_fill(options["fill_value"], data.dtype)
    columns = summed(Summing((data,), warp, weights, None, parsed, fill))

    filters = tf.cast(filters, data.dtype)
    parts = channels // inputs if isinstance(channels, int) else 1
    message = f"filters {filters.shape} do not divide data's channels into equal groups; data has"
    require(
        same(parts * inputs, channels) & (parts > 0 and outputs % parts == 0), message, channels
    )
    if parts == 1:
        columns = reshape(columns, [batch * count, taps * inputs])
        return reshape(
            tf.matmul(columns, reshape(filters, [taps * inputs, outputs])), [*grid, outputs]
        )
    columns = tf.transpose(reshape(columns, [batch * count, taps, parts, inputs]), [2, 0, 1, 3])
    filters = tf.transpose(reshape(filters, [taps * inputs, parts, outputs // parts]), [1, 0, 2])
    products = tf.matmul(reshape(columns, [parts, batch * count, taps * inputs]), filters)
    return reshape(tf.transpose(products, [1, 0, 2]), [*grid, outputs])
