"""Sampling and splatting from standard TensorFlow ops.

Automatic differentiation of the weights gives the `symmetric` and `right` rules at every order, so
a model needs nothing of this package to load or to train. `smooth` is no derivative of the values,
and has custom gradients.
"""

from collections.abc import Callable

import tensorflow as tf

from tf_resampler._core.algebra import take, weighted
from tf_resampler._core.dtypes import from_real, sum_dtype, to_real
from tf_resampler._core.sampling import Sampling, layout_of
from tf_resampler._core.shapes import require, same, size_of, with_rank
from tf_resampler._portable.taps import Taps, taps_of
from tf_resampler._tf_private import record_operation, stop_recording


def _check(s: Sampling, rank: int, data_shape: tf.TensorShape) -> None:
    """What the ops' shape check does for the kernels."""
    data, warp = s.data, s.warp
    known = data_shape.is_fully_defined() and warp.shape.is_fully_defined()
    shapes = f"; got data {data_shape} and warp {warp.shape}"
    running = [] if known else ["at run time", tf.shape(data), tf.shape(warp)]

    def check(condition: bool | tf.Tensor, cause: str) -> None:
        require(condition, cause + shapes, *([] if isinstance(condition, bool) else running))

    data_rank = tf.rank(data) if data.shape.rank is None else data.shape.rank
    warp_rank = tf.rank(warp) if warp.shape.rank is None else warp.shape.rank
    layouts = "data must be [B, W, C], [B, H, W, C] or [B, D, H, W, C]"
    pairing = "warp must be [B, ..., R], where R is the number of data's spatial axes, 1 to 3"
    check(1 <= rank <= 3, layouts)
    check(warp_rank >= 2, "warp must be [B, ..., R]")
    check(same(data_rank, rank + 2), pairing)
    check(same(size_of(warp, -1), rank), pairing)
    images, batch = size_of(data, 0), size_of(warp, 0)
    if s.image_index is None and not (isinstance(images, int) and images == 1):
        check(same(images, batch) | same(images, 1), "data's batch must be warp's, or 1")
    if s.options.coordinates == "flow":
        check(same(warp_rank, rank + 2), "a flow must have data's spatial shape")
    for axis in range(1, rank + 1):
        if s.options.coordinates == "flow":
            check(
                same(size_of(data, axis), size_of(warp, axis)),
                "a flow must have data's spatial shape",
            )
        if s.options.fill_mode != "constant":
            cause = "an empty spatial axis can only be extended with fill_mode='constant'"
            check(size_of(data, axis) > 0, cause)


def _with_channels(rows: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Gives [n, C] the shape of `like` but for its last axis."""
    result = tf.reshape(rows, tf.concat([tf.shape(like)[:-1], tf.shape(rows)[-1:]], 0))
    result.set_shape(like.shape[:-1].concatenate(rows.shape[-1:]))
    return result


def _as_rows(values: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [count, tf.cast(size_of(values, -1), count.dtype)])


def _gather(data: tf.Tensor, taps: Taps, outside: tf.Tensor) -> tf.Tensor:
    """[P, K, C]."""
    rows = _as_rows(data, taps.pixels)
    rows = tf.concat([rows, tf.fill([1, tf.shape(rows)[1]], outside)], 0)
    gathered = take(rows, taps.index)
    gathered.set_shape(taps.index.shape.concatenate(data.shape[-1:] if data.shape.rank else [None]))
    return gathered


def _fill_terms(s: Sampling, weights: tf.Tensor) -> tf.Tensor:
    fills = to_real(tf.fill([size_of(s.data, -1)], s.fill))
    return weighted(weights, tf.cast(fills, weights.dtype))


def _copy_labels(s: Sampling, rank: int) -> tf.Tensor:
    fill = tf.zeros((), s.data.dtype) if s.fill is None else s.fill
    return _with_channels(_gather(s.data, taps_of(s, rank, tf.float32), fill)[:, 0], s.warp)


def _sample(s: Sampling, rank: int) -> tf.Tensor:
    dtype, wide = s.data.dtype, sum_dtype(s.data.dtype)
    if dtype.is_integer and s.options.interpolation.startswith("nearest"):
        return _copy_labels(s, rank)
    taps = taps_of(s, rank, wide)
    gathered = _gather(tf.cast(to_real(s.data), wide), taps, tf.zeros((), wide))
    rows = tf.reduce_sum(weighted(taps.weights[..., None], gathered), 1)
    if s.fill is not None:
        rows += _fill_terms(s, taps.fill_weight)
    result = _with_channels(from_real(rows, dtype), s.warp)
    if dtype in (tf.int64, tf.uint64):  # which float64 cannot all hold
        centred = tf.reduce_sum(tf.cast(taps.weights != 0, tf.int32), -1, keepdims=True) == 1
        labels = _copy_labels(s._replace(options=s.options._replace(interpolation="nearest")), rank)
        result = tf.where(_with_channels(centred, s.warp), labels, result)
    return result


def _splat(s: Sampling, values: tf.Tensor, rank: int) -> tf.Tensor:
    wide = sum_dtype(values.dtype)
    taps = taps_of(s, rank, wide)
    rows = _as_rows(tf.cast(to_real(values), wide), tf.shape(taps.index, taps.index.dtype)[0])
    terms = weighted(taps.weights[..., None], rows[:, None])
    sums = tf.math.unsorted_segment_sum(terms, taps.index, taps.pixels + 1)[:-1]
    result = _with_channels(from_real(sums, values.dtype), s.data)
    if values.shape.rank:
        result.set_shape(s.data.shape[:-1].concatenate(values.shape[-1:]))
    return result


def _with_gradient(
    value: Callable[[], tf.Tensor],
    inputs: list[tf.Tensor],
    pull_back: Callable[[tf.Tensor], list[tf.Tensor]],
) -> tf.Tensor:
    """Under `tf.custom_gradient` alone, forward mode would differentiate `value` itself."""
    with stop_recording():
        result = tf.custom_gradient(lambda *_: (value(), pull_back))(*inputs)
    record_operation("smooth_rule", [result], inputs, pull_back)
    return result


def _smooth_warp_gradient(s: Sampling, upstream: tf.Tensor, rank: int) -> tf.Tensor:
    wide = sum_dtype(upstream.dtype)
    slopes = [_sample_smoothly(slope, rank) for slope in s.slopes(rank)]
    real = [tf.cast(to_real(x), wide) for x in (upstream, *slopes)]
    return tf.cast(tf.stack([tf.reduce_sum(real[0] * x, -1) for x in real[1:]], -1), s.warp.dtype)


def _sample_smoothly(s: Sampling, rank: int) -> tf.Tensor:
    unfilled = s._replace(fill=None)

    def pull_back(upstream: tf.Tensor) -> list[tf.Tensor]:
        upstream = tf.convert_to_tensor(upstream)
        to_data = _splat_smoothly(unfilled._replace(data=layout_of(s.data)), upstream, rank)
        return [to_data, _smooth_warp_gradient(unfilled, upstream, rank)]

    result = _with_gradient(lambda: _sample(unfilled, rank), [s.data, s.warp], pull_back)
    if s.fill is None:
        return result
    filled = _fill_terms(s, _smooth_fill_weight(s, rank))
    return from_real(tf.cast(to_real(result), filled.dtype) + filled, result.dtype)


def _smooth_fill_weight(s: Sampling, rank: int) -> tf.Tensor:
    def value() -> tf.Tensor:
        return _with_channels(taps_of(s, rank, sum_dtype(s.data.dtype)).fill_weight, s.warp)

    def pull_back(upstream: tf.Tensor) -> list[tf.Tensor]:
        slopes = tf.concat([_smooth_fill_weight(slope, rank) for slope in s.slopes(rank)], -1)
        return [tf.cast(weighted(slopes, upstream), s.warp.dtype)]

    return _with_gradient(value, [s.warp], pull_back)


def _splat_smoothly(s: Sampling, values: tf.Tensor, rank: int) -> tf.Tensor:
    def pull_back(upstream: tf.Tensor) -> list[tf.Tensor]:
        transpose = s._replace(data=tf.convert_to_tensor(upstream))
        return [_sample_smoothly(transpose, rank), _smooth_warp_gradient(transpose, values, rank)]

    return _with_gradient(lambda: _splat(s, values, rank), [values, s.warp], pull_back)


def sample(s: Sampling, name: str | None = None) -> tf.Tensor:
    def build(rank: int) -> tf.Tensor:
        _check(s, rank, s.data.shape)
        smooth = s.options.gradient == "smooth" and not s.data.dtype.is_integer
        return _sample_smoothly(s, rank) if smooth else _sample(s, rank)

    with tf.name_scope(name or "resampler"):
        return with_rank(s.data, s.warp, build)


def splat(s: Sampling, values: tf.Tensor, name: str | None = None) -> tf.Tensor:
    rank = s.data.shape.rank - 2
    with tf.name_scope(name or "splat"):
        _check(
            s,
            rank,
            s.data.shape[:-1].concatenate(values.shape[-1:] if values.shape.rank else [None]),
        )
        message = "values must have warp's shape but for the last axis; "
        message += f"got {values.shape} and {s.warp.shape}"
        require(values.shape[:-1].is_compatible_with(s.warp.shape[:-1]), message)
        if not (values.shape.is_fully_defined() and s.warp.shape.is_fully_defined()):
            require(tf.shape(values)[:-1] == tf.shape(s.warp)[:-1], message)
        return (_splat_smoothly if s.options.gradient == "smooth" else _splat)(s, values, rank)
