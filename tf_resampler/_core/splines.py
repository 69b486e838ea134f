"""The splines through the data: a prefilter, and then the B-spline of the same degree."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf_resampler._core import filters
from tf_resampler._core.algebra import take
from tf_resampler._core.dtypes import narrow, sum_dtype
from tf_resampler._core.options import PERIODIC, SPLINE_DEGREES
from tf_resampler._core.sampling import Sampling, layout_of
from tf_resampler._core.shapes import require, same, size_of

# Takes the data, an axis counted from the end, the degree and a periodic fill mode.
Prefilter = Callable[[tf.Tensor, int, int, str], tf.Tensor]


def bspline_of(degree: int) -> str:
    return filters.SAMPLER_NAMES[f"bspline{degree}"]


@functools.cache
def prefilter_weights(degree: int, dtype: tf.DType) -> filters.Table:
    """The inverse of the B-spline's blur, cut where it falls below the rounding of `dtype`."""
    name, middle = bspline_of(degree), 64
    row, (table, origin) = filters.FILTERS[name], filters.polynomials(name)
    blur = filters.horner(list(table), row.shift - origin)
    # By iteration, since LAPACK overflows a small stack. A round leaves 13/15 of the error.
    weights = np.zeros(2 * middle + 1)
    for _ in range(400):
        weights -= np.convolve(weights, blur[: 2 * row.lead + 1], "same")
        weights[middle] += 1
    return np.asarray(weights[abs(weights) > np.finfo(dtype.as_numpy_dtype).eps / 8])


def coefficient_dtype(dtype: tf.DType) -> tf.DType:
    return dtype if dtype.is_complex else sum_dtype(dtype)


def _extended(data: tf.Tensor, axis: int, fill_mode: str, margin: int) -> tf.Tensor:
    """With a margin of zeros, or of the edge's pixels."""
    size = size_of(data, axis)
    if fill_mode == "nearest":
        require(size > 0, "an empty spatial axis can only be extended with fill_mode='constant'")
        return take(data, tf.clip_by_value(tf.range(-margin, size + margin), 0, size - 1), axis)
    rank = tf.rank(data) if data.shape.rank is None else data.shape.rank
    if isinstance(rank, int):
        return tf.pad(data, [[margin * (a == rank + axis)] * 2 for a in range(rank)])
    return tf.pad(data, tf.one_hot([rank + axis] * 2, rank, margin, 0, 0))


def _with_coefficients(s: Sampling, rank: int, prefilter: Prefilter) -> Sampling:
    """Under `constant` and `nearest` the coefficients reach beyond the image, into a margin."""
    options, degree, dtype = s.options, SPLINE_DEGREES[s.options.interpolation], s.data.dtype
    modes = len(options.fill_modes)
    require(modes in (0, rank), f"fill_mode lists {modes} modes, but there are {rank} spatial axes")
    wide = coefficient_dtype(dtype)
    data, margin = tf.cast(s.data, wide), len(prefilter_weights(degree, wide.real_dtype)) // 2 + 2
    fill = None if s.fill is None else tf.cast(s.fill, wide)
    # The weights sum to one, so the fill value can be taken out before, and put back after.
    shifts = fill is not None and "constant" in map(options.fill_mode_of, range(rank))
    if shifts:
        _check_length(fill, data)
        data -= fill
    for axis in range(rank):
        if (mode := options.fill_mode_of(axis)) not in PERIODIC:
            data, mode = _extended(data, -2 - axis, mode, margin), "mirror"
        data = prefilter(data, -2 - axis, degree, mode)
    options = options._replace(interpolation=bspline_of(degree), margin=margin)
    return s._replace(
        data=data + fill if shifts else data, options=options, fill=fill, widened=False
    )


def sample(
    s: Sampling, rank: int, prefilter: Prefilter, sample_bspline: Callable[[Sampling], tf.Tensor]
) -> tf.Tensor:
    require(
        1 <= rank <= 3,
        f"data must be [B, W, C], [B, H, W, C] or [B, D, H, W, C]; got {s.data.shape}",
    )
    result = sample_bspline(_with_coefficients(s, rank, prefilter))
    return narrow(result, tf.float32 if s.widened else s.data.dtype)


def splat(
    s: Sampling,
    values: tf.Tensor,
    prefilter: Prefilter,
    splat_bspline: Callable[[Sampling, tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """The transpose of `sample`: the B-spline's, and then that of the way to the coefficients."""
    wide, rank = coefficient_dtype(values.dtype), s.data.shape.rank - 2
    sizes = [size_of(s.data, axis) for axis in range(rank + 1)]
    data = tf.zeros([*sizes, size_of(values, -1)], wide)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(data)
        inner = _with_coefficients(s._replace(data=data), rank, prefilter)
    sums = splat_bspline(inner._replace(data=layout_of(inner.data)), tf.cast(values, wide))
    result = tf.cast(tf.convert_to_tensor(tape.gradient(inner.data, data, sums)), values.dtype)
    result.set_shape(data.shape)
    return result


def _check_length(fill: tf.Tensor, data: tf.Tensor) -> None:
    if fill.shape.rank == 1:
        given, channels = size_of(fill, 0), size_of(data, -1)
        message = "fill_value must have shape [], or one value per channel; got"
        require(same(given, channels), message, given, "for", channels)
