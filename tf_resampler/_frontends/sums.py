"""Functions that sample K points per query, and either sum them or multiply them by the query."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler._core.arguments import (
    as_coordinates,
    as_data,
    as_fill,
    as_whole,
    check_coordinate_precision,
    check_pair,
    precision_of,
)
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.dtypes import promote
from tf_resampler._core.options import Options, SamplerOptions, parse
from tf_resampler._core.shapes import (
    Size,
    TensorLike,
    same,
    shape_of,
    size_of,
    static_shape,
    static_size,
)
from tf_resampler._core.summing import MOST_LEVELS, MOST_SAMPLES, Summing, window_points
from tf_resampler._dispatch_sums import summed
from tf_resampler._frontends.public import public

# The sampler options that `weighted_sum` and the other sums of samples refuse. Each option acts
# on a finished sample, whereas a sum adds up the taps without forming the samples.
NOT_FOR_SUMS = ("antialias", "skip_nan")


def sum_options(options: Mapping[str, Any], coordinates: str = "pixels", **more: Any) -> Options:
    """Parses the options of a sum of samples, and refuses `"majority"`."""
    parsed = parse(options, coordinates, **more)
    if parsed.votes():
        raise ValueError("interpolation='majority' is for labels, which cannot be summed")
    return parsed


def as_features(data: TensorLike, name: str = "data") -> tf.Tensor:
    """Checks the data's rank, and converts integers to floats, since their sum may not fit."""
    data = as_data(data, name)
    if data.shape.rank not in (3, 4, 5):
        raise ValueError(
            f"{name} must be [B, W, C], [B, H, W, C] or [B, D, H, W, C]; got {data.shape}"
        )
    return data if data.dtype.is_floating else promote(data)


def as_levels(levels: Sequence[TensorLike], name: str) -> tuple[tf.Tensor, ...]:
    """Checks a pyramid: a list of feature maps that differ only in their spatial sizes."""
    if not isinstance(levels, list | tuple) or not 1 <= len(levels) <= MOST_LEVELS:
        raise ValueError(f"{name} must be a list of 1 to {MOST_LEVELS} tensors")
    first, *others = (as_features(data, f"each of {name}") for data in levels)
    for data in others:
        message = f"{name} must agree in dtype, rank, batch and channels; got {first.dtype.name} "
        message += f"{first.shape} and {data.dtype.name} {data.shape}"
        require(data.dtype == first.dtype and data.shape.rank == first.shape.rank, message)
        for axis in (0, -1):
            require(same(size_of(data, axis), size_of(first, axis)), message)
    return first, *others


def with_shape(tensor: tf.Tensor, name: str, shape: Sequence[Size], layout: str) -> tf.Tensor:
    """Checks that `tensor` has `shape`: when traced, or at run time for unknown sizes.

    `layout` describes the expected shape in the error message.
    """
    known = [size if isinstance(size, int) else None for size in shape]
    if static_shape(tensor) == known and None not in known:
        return tensor
    message = f"{name} must be {layout}, which is {known}; got {tensor.shape}"
    require(tensor.shape.is_compatible_with(known), message)
    if tensor.shape.rank is None:
        tensor = tf.ensure_shape(tensor, known)
    for axis, size in enumerate(shape):
        require(same(size_of(tensor, axis), size), message)
    tensor.set_shape(known)
    return tensor


def _as_points(
    warp: TensorLike, name: str, data: tf.Tensor, options: Options, last: Sequence[str]
) -> tf.Tensor:
    """Checks a warp against `data`, and repeats a shared warp for each image.

    `last` names the axes that the warp must have just before its last axis, such as G and K in
    [B, ..., G, K, R].
    """
    warp, rank = as_coordinates(warp, name, precision_of(data, options)), data.shape.rank - 2
    if (warp.shape.rank or 0) < len(last) + 2:
        raise ValueError(f"{name} must be [B, ..., {', '.join([*last, 'R'])}]; got {warp.shape}")
    check_pair(data, warp, ("data", name), options.shared_warp)
    warp = with_shape(warp, name, [*shape_of(warp)[:-1], rank], "[B, ..., R]")
    images, batch = size_of(data, 0), size_of(warp, 0)
    fits = same(images, batch) | same(images, 1) | (options.shared_warp and same(batch, 1))
    require(fits, f"data's batch must be {name}'s, or 1; got", images, "and", batch)
    if not options.shared_warp:
        return warp
    return warp * tf.ones([images, *[1] * (warp.shape.rank - 1)], warp.dtype)


def check_groups(groups: int | None, data: tf.Tensor, what: str) -> None:
    if groups is None:
        raise ValueError(f"the number of {what} must be known when the call is traced")
    channels = size_of(data, -1)
    message = f"the {groups} {what} must divide the channels of data; data has"
    require(groups > 0 and same(channels % groups, 0), message, channels)


def as_factors(values: TensorLike, name: str, data: tf.Tensor) -> tf.Tensor:
    """Converts weights, queries or filters to a tensor, which may be complex only if `data` is."""
    if data.dtype.is_complex:
        return tf.cast(as_data(values, name), data.dtype)
    return as_coordinates(values, name, precision_of(data, Options()))


def _as_queries(queries: TensorLike, data: tf.Tensor, places: Sequence[Size]) -> tf.Tensor:
    queries = as_factors(queries, "queries", data)
    shape = [*places, size_of(data, -1)]
    return with_shape(tf.cast(queries, data.dtype), "queries", shape, "[B, ..., C]")


def _with_fill(s: Summing, fill_value: TensorLike, name: str = "warp") -> tf.Tensor:
    """Runs the sum with `fill_value`, and checks that a half-precision warp is precise enough."""
    fill, data = as_fill(fill_value, s.levels[0].dtype), s.levels[0]
    if fill is not None and fill.shape.rank != 0:
        fill = with_shape(fill, "fill_value", [size_of(data, -1)], "a scalar or [C]")
    result = summed(s._replace(fill=fill, options=s.options._replace(shared_warp=False)))
    if s.warp.dtype.size > 2:
        return result
    return check_coordinate_precision(
        result, s.warp, name, [n for x in s.levels for n in shape_of(x)[1:-1]]
    )


@public("weighted_sum", without=NOT_FOR_SUMS)
def weighted_sum(
    data: TensorLike, warp: TensorLike, weights: TensorLike, **options: Unpack[SamplerOptions]
) -> tf.Tensor:
    """Samples each group of channels at its own points, and returns the samples' weighted sum.

    No sample is kept in memory. A point of weight zero does not affect the result, even if its
    sample is NaN.

    >>> signal = np.float32([10, 20, 30])[None, :, None]
    >>> warp = [[[[0.0], [1.5]]]]  # one group of two points
    >>> tf_resampler.weighted_sum(signal, warp, [[[1.0, 2.0]]]).numpy().tolist()
    [[60.0]]

    Args:
        data: `[B, *spatial, C]`, with 1 to 3 spatial axes. The channels form G groups of equal
            size. Integers become float32. Data of batch 1 is broadcast to any batch of warps.
        warp: `[B, ..., G, K, R]`: K points per group, as in `resampler`.
        weights: `[B, ..., G, K]`.

    Returns:
        `[B, ..., C]`, of data's dtype.
    """
    data, parsed = as_features(data), sum_options(options)
    warp, weights = (
        _as_points(warp, "warp", data, parsed, "GK"),
        as_factors(weights, "weights", data),
    )
    check_groups(static_size(warp, -3), data, "groups")
    if parsed.shared_warp and static_size(weights, 0) in (1, None) and weights.shape.rank:
        weights *= tf.ones([size_of(warp, 0), *[1] * (weights.shape.rank - 1)], weights.dtype)
    weights = with_shape(weights, "weights", shape_of(warp)[:-1], "[B, ..., G, K]")
    return _with_fill(Summing((data,), warp, weights, None, parsed), options["fill_value"])


@public("correlate", without=NOT_FOR_SUMS)
def correlate(
    data: TensorLike, warp: TensorLike, queries: TensorLike, **options: Unpack[SamplerOptions]
) -> tf.Tensor:
    """Returns the dot products of samples with queries.

    The C channels of `data` and `queries` form G equal groups. Each group is sampled at its own K
    points, and each sample is multiplied by the same channels of its query.

    No sample is kept in memory. A channel in which the query is zero does not affect the result,
    even if the data is NaN there.

    >>> signal = np.float32([[[1, 2], [3, 4]]])  # two pixels of two channels
    >>> warp = [[[[0.0], [1.0]]]]  # one group of two points
    >>> tf_resampler.correlate(signal, warp, [[1.0, 10.0]]).numpy().tolist()
    [[[21.0, 43.0]]]

    Args:
        data: As in `weighted_sum`.
        warp: `[B, ..., G, K, R]`: K points per group, as in `resampler`.
        queries: `[B, ..., C]`.

    Returns:
        `[B, ..., G, K]`, of data's dtype.
    """
    data, parsed = as_features(data), sum_options(options)
    warp = _as_points(warp, "warp", data, parsed, "GK")
    check_groups(static_size(warp, -3), data, "groups")
    queries = _as_queries(queries, data, shape_of(warp)[:-3])
    return _with_fill(Summing((data,), warp, None, queries, parsed), options["fill_value"])


@public("correlation_lookup", without=NOT_FOR_SUMS)
def correlation_lookup(
    data: TensorLike,
    warp: TensorLike,
    queries: TensorLike,
    radius: int,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Correlates each query with the data in a window about its point, as RAFT does.

    The window holds every integer offset from the point, up to `radius` along each axis. The
    correlation volume of all pairs is never built. The dot products are not divided by any factor.

    >>> signal = np.float32([1, 2, 3, 4])[None, :, None]
    >>> tf_resampler.correlation_lookup(signal, [[1.5]], [[10.0]], radius=1).numpy().tolist()
    [[15.0, 25.0, 35.0]]

    Args:
        data: `[B, *spatial, C]`, with 1 to 3 spatial axes. Integers become float32.
        warp: `[B, ..., R]`: each window's centre, as in `resampler`.
        queries: `[B, ..., C]`.
        radius: The largest offset along an axis. A window has at most 2^20 points.

    Returns:
        `[B, ..., (2 * radius + 1) ** R]`, of data's dtype. The offset along x varies fastest.
    """
    data, parsed, radius = as_features(data), sum_options(options), as_whole(radius, "radius", 0)
    if (2 * radius + 1) ** (data.shape.rank - 2) > MOST_SAMPLES:
        raise ValueError(f"a window is limited to 2^20 points; got a radius of {radius}")
    warp = _as_points(warp, "warp", data, parsed, "")
    s = Summing((data,), warp, None, _as_queries(queries, data, shape_of(warp)[:-1]), parsed)
    fill = as_fill(options["fill_value"], data.dtype)
    # The "window" arrangement shares one set of interpolation weights among a window's points. A
    # fill value, a cutoff or `nearest` needs each point to be listed instead.
    if fill is None and parsed.cutoff < 0 and not parsed.picks_one_pixel():
        return _with_fill(s._replace(arrangement="window", radius=radius), 0)
    listed = s._replace(warp=window_points(s._replace(radius=radius)))
    dots = tf.squeeze(_with_fill(listed, options["fill_value"]), -2)
    return check_coordinate_precision(dots, warp, "warp", shape_of(data)[1:-1])


@public("deformable_attention", without=(*NOT_FOR_SUMS, "shared_warp"))
def deformable_attention(
    levels: Sequence[TensorLike],
    points: TensorLike,
    weights: TensorLike,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Computes the multi-scale deformable attention of Deformable DETR, without the projections.

    >>> levels = [tf.ones((1, 8, 8, 6)), tf.ones((1, 4, 4, 6))]
    >>> points = tf.fill((1, 5, 2, 2, 4, 2), 0.5)  # 5 queries, 2 heads, 2 levels, 4 points
    >>> tf_resampler.deformable_attention(levels, points, tf.ones((1, 5, 2, 2, 4))).shape
    TensorShape([1, 5, 6])

    Args:
        levels: Up to 8 tensors of values, each `[B, *spatial, heads * D]`, with D channels per
            head.
        points: `[B, Q, heads, levels, K, R]`, ordered (x, y, z). 0 and 1 are a level's edges. A
            point that misses a pixel centre only by rounding is snapped to that centre.
        weights: `[B, Q, heads, levels, K]`. The weights are used as given, with no softmax.

    Returns:
        `[B, Q, heads * D]`, of the levels' dtype.
    """
    levels, parsed = as_levels(levels, "levels"), sum_options(options, "unit")
    points = _as_points(points, "points", levels[0], parsed, ["heads", "levels", "K"])
    *places, heads, count, run, rank = shape_of(points)
    message = f"points must have one entry on axis -3 for each of the {len(levels)} levels; got"
    require(same(count, len(levels)), message, count)
    check_groups(static_size(points, -4), levels[0], "heads")
    weights = as_factors(weights, "weights", levels[0])
    weights = with_shape(weights, "weights", shape_of(points)[:-1], "[B, Q, heads, levels, K]")
    rows = [*places, heads, len(levels) * run]
    s = Summing(levels, reshape(points, [*rows, rank]), reshape(weights, rows), None, parsed)
    return _with_fill(s, options["fill_value"], "points")
