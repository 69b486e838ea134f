"""Interpolating splines, `spline2` to `spline5`: a prefilter, then the B-spline of that degree."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tf_resampler._core import filters
from tf_resampler._core.algebra import at_least_one, clipped, is_finite, take
from tf_resampler._core.arguments import check_rank
from tf_resampler._core.assertions import require
from tf_resampler._core.dtypes import narrow, sum_dtype
from tf_resampler._core.options import PERIODIC, SPLINE_DEGREES, Options
from tf_resampler._core.sampling import Sampling, layout_with
from tf_resampler._core.shapes import Size, same, shape_of, size_of, static_size, static_value

# A backend's prefilter. It takes the data, an axis counted from the end, the degree, a periodic
# fill mode, and whether to apply the transpose.
Prefilter = Callable[[tf.Tensor, int, int, str, bool], tf.Tensor]


def bspline_of(degree: int) -> str:
    return filters.SAMPLER_NAMES[f"bspline{degree}"]


@functools.cache
def prefilter_weights(degree: int, dtype: tf.DType) -> filters.Table:
    """The prefilter's weights: the inverse of the B-spline's blur, cut at `dtype`'s precision."""
    name, middle = bspline_of(degree), 64
    row, (table, origin) = filters.FILTERS[name], filters.polynomials(name)
    blur = filters.horner(list(table), row.shift - origin)
    # Invert the blur by iteration, since LAPACK overflows a small thread stack. Each round leaves
    # at most 13/15 of the error.
    weights = np.zeros(2 * middle + 1)
    for _ in range(400):
        weights -= np.convolve(weights, blur[: 2 * row.lead + 1], "same")
        weights[middle] += 1
    return np.asarray(weights[abs(weights) > np.finfo(dtype.as_numpy_dtype).eps / 8])


def coefficient_dtype(dtype: tf.DType) -> tf.DType:
    return dtype if dtype.is_complex else sum_dtype(dtype)


def _along(axis: int, index: tf.Tensor | slice) -> tuple[object, ...]:
    return (..., index, *[slice(None)] * (-1 - axis))


def _is_margin(data: tf.Tensor, axis: int, margin: int) -> tf.Tensor:
    pixels = tf.range(size_of(data, axis))
    return ((pixels < margin) | (pixels >= size_of(data, axis) - margin))[
        (..., *[None] * (-1 - axis))
    ]


def _extended(data: tf.Tensor, axis: int, margin: int, fill: tf.Tensor | None) -> tf.Tensor:
    """Pads both ends of `axis` with `margin` pixels of `fill`.

    If `fill` is None or not finite, the edge pixels are repeated instead.
    """
    size = size_of(data, axis)
    if fill is None:
        require(size > 0, "an empty spatial axis can only be extended with fill_mode='constant'")
    # Append a zero, so that an empty axis has a pixel to repeat.
    if static_size(data, axis) in (0, None):
        data = tf.concat([data, tf.reduce_sum(data[_along(axis, slice(0))], axis, True)], axis)
    pixels = clipped(tf.range(-margin, size + margin), at_least_one(size) - 1)
    extended = take(data, pixels, axis)
    if fill is None:
        return extended
    return tf.where(_is_margin(extended, axis, margin) & is_finite(fill), fill, extended)


def _as_bspline(options: Options, dtype: tf.DType) -> Options:
    """The options for sampling a spline's coefficients with the B-spline of the same degree.

    Under `constant` and `nearest` the coefficients extend beyond the image, so they get a margin.
    """
    degree = SPLINE_DEGREES[options.interpolation]
    margin = len(prefilter_weights(degree, dtype.real_dtype)) // 2 + 2
    return options._replace(interpolation=bspline_of(degree), margin=margin)


def check_modes(modes: Sequence[str], rank: int) -> None:
    message = f"fill_mode lists {len(modes)} modes, but there are {rank} spatial axes"
    require(len(modes) in (0, rank), message)


def coefficient_sizes(options: Options, dtype: tf.DType, sizes: Sequence[Size]) -> list[Size]:
    """The spatial shape of the coefficients, for data of this dtype and spatial shape."""
    check_modes(options.fill_modes, len(sizes))
    options = _as_bspline(options, coefficient_dtype(dtype))
    return [size + 2 * options.margin_of(len(sizes) - 1 - k) for k, size in enumerate(sizes)]


def _with_coefficients(s: Sampling, rank: int, prefilter: Prefilter) -> Sampling:
    check_modes(s.options.fill_modes, rank)
    degree, wide = SPLINE_DEGREES[s.options.interpolation], coefficient_dtype(s.data.dtype)
    data, options = tf.cast(s.data, wide), _as_bspline(s.options, wide)
    fill = tf.zeros((), wide) if s.fill is None else tf.cast(s.fill, wide)
    check_fill(fill, data)
    for axis in range(rank):
        if (mode := options.fill_mode_of(axis)) not in PERIODIC:
            data = _extended(data, -2 - axis, options.margin, fill if mode == "constant" else None)
        data = prefilter(data, -2 - axis, degree, mode if mode in PERIODIC else "mirror", False)
    known = 0 if s.fill is None else static_value(s.fill)
    for axis in range(rank) if known is None or not np.isfinite(known).all() else ():
        # A fill value that is not finite was kept out of the prefilter. Write it into the margin,
        # so that it reaches the samples with a tap outside the image.
        if options.fill_mode_of(axis) == "constant":
            data = tf.where(
                _is_margin(data, -2 - axis, options.margin) & ~is_finite(fill), fill, data
            )
    return s._replace(
        data=data, options=options, fill=None if s.fill is None else fill, converts_to=None
    )


def sample(
    s: Sampling, rank: int, prefilter: Prefilter, sample_bspline: Callable[[Sampling], tf.Tensor]
) -> tf.Tensor:
    check_rank(s.data)
    result = sample_bspline(_with_coefficients(s, rank, prefilter))
    return narrow(result, s.result_dtype())


def splat(
    s: Sampling,
    values: tf.Tensor,
    prefilter: Prefilter,
    splat_bspline: Callable[[Sampling, tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """Transposes `sample`: splats with the B-spline, then transposes the prefilter and padding."""
    wide, rank = coefficient_dtype(values.dtype), s.data.shape.rank - 2
    degree, options = SPLINE_DEGREES[s.options.interpolation], _as_bspline(s.options, wide)
    batch, *sizes, _ = shape_of(s.data)
    padded = coefficient_sizes(s.options, wide, sizes)
    inner = s._replace(data=layout_with(batch, padded), options=options)
    sums = splat_bspline(inner, tf.cast(values, wide))
    for a in range(rank):
        axis, mode, margin = -2 - a, options.fill_mode_of(a), options.margin_of(a)
        sums = prefilter(sums, axis, degree, "mirror" if margin else mode, True)
        if not margin:
            continue
        ends = sums[_along(axis, slice(margin))], sums[_along(axis, slice(-margin, None))]
        sums, size = sums[_along(axis, slice(margin, -margin))], sizes[-1 - a]
        if mode == "nearest":
            require(
                size > 0, "an empty spatial axis can only be extended with fill_mode='constant'"
            )
            for end, pixel in zip(ends, (0, size - 1), strict=True):
                at_end = tf.equal(tf.range(size), pixel)[(..., *[None] * (-1 - axis))]
                sums += tf.where(at_end, tf.reduce_sum(end, axis, True), tf.zeros((), wide))
    return tf.cast(sums, values.dtype)


def check_fill(fill: tf.Tensor | None, data: tf.Tensor) -> None:
    if fill is not None and fill.shape.rank == 1:
        given, channels = size_of(fill, 0), size_of(data, -1)
        message = "fill_value must have shape [], or one value per channel; got"
        require(same(given, channels), message, given, "for", channels)
