"""Sampling and splatting from standard TensorFlow ops: checks, dtypes and unknown ranks."""

import functools
from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_resampler._core import filters, missing
from tf_resampler._core.algebra import guarded_product, long_sum, take, weighted
from tf_resampler._core.assertions import nan_unless, require
from tf_resampler._core.axes import branch_on_rank, reshape
from tf_resampler._core.derivative import Gradients, gradients_of, with_derivative
from tf_resampler._core.dtypes import from_real, sum_dtype, to_real
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import Size, same, shape_of, size_of, static_size
from tf_resampler._portable import antialias, linear, sums, taps, votes
from tf_resampler._portable.coordinates import both
from tf_resampler._tf_private import in_save_context


def _check(s: Sampling, rank: int, data_shape: tf.TensorShape) -> None:
    """Makes the same checks of shapes and options as the native ops do."""
    data, warp, options = s.data, s.warp, s.options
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
    check(len(options.order) in (0, rank), "order must have one entry per spatial axis")
    check(min(options.order, default=0) >= 0, "a derivative's order cannot be negative")
    modes = len(options.fill_modes)
    check(modes in (0, rank), f"fill_mode lists {modes} modes, but there are {rank} spatial axes")
    images, batch = size_of(data, 0), size_of(warp, 0)
    if options.shared_warp:
        check(same(batch, 1), "a shared warp must have a batch of 1")
    elif s.image_index is None and same(images, 1) is not True:
        cause = "data's batch must be warp's, or 1, unless shared_warp=True"
        check(same(images, batch) | same(images, 1), cause)
    if options.antialias:
        check(
            same(warp_rank, rank + 2),
            "under antialias, the points must form a grid of one axis per spatial axis",
        )
    if options.coordinates == "flow":
        check(same(warp_rank, rank + 2), "a flow must have data's spatial shape")
    for axis in range(1, rank + 1):
        if options.coordinates == "flow":
            fits = same(
                size_of(data, axis) - 2 * options.margin_of(rank - axis), size_of(warp, axis)
            )
            check(fits, "a flow must have data's spatial shape")
        if options.fill_mode_of(rank - axis) != "constant":
            cause = "an empty spatial axis can only be extended with fill_mode='constant'"
            check(size_of(data, axis) > 0, cause)
    if s.fill is not None and s.fill.shape.rank != 0:
        cause = f"fill_value must have shape [], or one value per channel, not {s.fill.shape}"
        check(s.fill.shape.rank in (1, None), cause)
        if s.fill.shape.rank:
            check(same(size_of(s.fill, 0), size_of(data, -1)), cause)
        else:
            fits = tf.equal(tf.rank(s.fill), 1) & same(tf.size(s.fill), size_of(data, -1))
            check(tf.equal(tf.rank(s.fill), 0) | fits, cause)


def _sizes(tensor: tf.Tensor, count: int) -> list[Size]:
    return [size_of(tensor, axis) for axis in range(count)]


def _with_known_ranks(s: Sampling, rank: int) -> Sampling:
    """Gives the data and the warp static ranks.

    A warp of unknown rank is flattened to one axis of points, unless its points must form a grid.
    """
    data, warp = s.data, s.warp
    if data.shape.rank is None:
        data = reshape(data, _sizes(data, rank + 2))
    if warp.shape.rank is None:
        on_grid = s.options.coordinates == "flow" or s.options.antialias
        points = _sizes(warp, rank + 1)[1:] if on_grid else [tf.reduce_prod(tf.shape(warp)[1:-1])]
        warp = reshape(warp, [size_of(warp, 0), *points, rank])
    elif static_size(warp, -1) is None:
        # Give the last axis a static size by a gather. A reshape of a wrong shape could fail,
        # obscurely, before the assertion in `_check` names the cause.
        warp = take(warp, tf.minimum(tf.range(rank), size_of(warp, -1) - 1), warp.shape.rank - 1)
        warp.set_shape([*[None] * (warp.shape.rank - 1), rank])
    return s._replace(data=data, warp=warp)


def _widened(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(to_real(values), sum_dtype(values.dtype))


def _copy_pixels(s: Sampling) -> tf.Tensor:
    """Samples by `nearest` with no arithmetic on the values, which would round large labels."""
    picks = [tap for (tap,) in taps.axes_of(s, tf.float32)]
    values = tf.gather(taps.rows_of(s.data), sum(tap.row for tap in picks))
    inside = functools.reduce(both, (tap.inside for tap in picks))
    fill = tf.zeros((), s.data.dtype) if s.fill is None else s.fill
    return values if inside is None else tf.where(tf.expand_dims(inside, -1), values, fill)


def _plus_fill(s: Sampling, samples: tf.Tensor, weight: Callable[[], tf.Tensor]) -> tf.Tensor:
    if s.fill is None:
        return samples
    fill = _widened(tf.broadcast_to(s.fill, [size_of(s.data, -1)]))
    share = weight()
    if _is_plain(s):
        return samples + weighted(share, fill)

    def pull_back(
        inputs: Sequence[tf.Tensor], upstream: tf.Tensor, wanted: Sequence[bool], _: bool
    ) -> Gradients:
        share, fill = inputs
        points = list(range(upstream.shape.rank - 1))
        to_share = tf.reduce_sum(guarded_product(upstream, fill), -1, True) if wanted[0] else None
        return [to_share, long_sum(weighted(share, upstream), points) if wanted[1] else None]

    return samples + with_derivative(lambda: weighted(share, fill), [share, fill], pull_back)


def _sample_integers(s: Sampling) -> tf.Tensor:
    """Samples integer or bool data, with no gradient. Values become floats only once gathered."""
    options, dtype, wide = s.options, s.data.dtype, sum_dtype(s.data.dtype)
    s = s._replace(warp=tf.stop_gradient(s.warp))
    copies_centres = filters.is_interpolating(options.interpolation) and not any(options.order)
    if options.picks_one_pixel() and copies_centres:
        return _copy_pixels(s)
    if dtype.is_bool:
        raise TypeError("bool data can only be sampled with interpolation='nearest'")
    axes = taps.axes_of(s, wide)
    samples = sums.gather(s.data, axes)
    samples = _plus_fill(s, samples, lambda: tf.expand_dims(taps.fill_weight(s, wide), -1))
    result = from_real(samples, dtype)
    # float64 would round 64-bit integers, so a point on a pixel's centre copies that pixel.
    if dtype.size == 8 and copies_centres:
        used = sum(tf.cast(tf.not_equal(tap.weight, 0), tf.int32) for axis in axes for tap in axis)
        nearest = options._replace(interpolation="nearest")
        labels = _copy_pixels(s._replace(warp=tf.cast(s.warp, wide), options=nearest))
        result = tf.where(tf.expand_dims(tf.equal(used, len(axes)), -1), labels, result)
    return result


def _is_plain(s: Sampling) -> bool:
    """Whether to leave the gradients to TensorFlow's automatic differentiation.

    This is done while saving a model, because `tf.vectorized_map` drops a loaded model's custom
    gradients. The `smooth` rule is not a true derivative, so it always needs a custom gradient.
    """
    return bool(in_save_context()) and s.options.gradient != "smooth"


def _vote(s: Sampling) -> tf.Tensor:
    labels = antialias.vote(s, votes.sample(s)) if s.options.antialias else votes.sample(s)
    return votes.with_zero_gradients(labels, lambda: _sample(s._replace(options=s.options.flat())))


def _sample(s: Sampling) -> tf.Tensor:
    if s.options.skip_nan:
        return missing.sample(s, _sample)
    if s.options.votes():
        return _vote(s)
    if s.options.antialias:
        return antialias.sample(s, _sample)
    if s.data.dtype.is_integer or s.data.dtype.is_bool:
        return _sample_integers(s)
    real, plain = s._replace(data=_widened(s.data)), _is_plain(s)
    samples = _plus_fill(s, linear.sample(real, plain), lambda: linear.fill_weight(real, plain))
    return from_real(samples, s.data.dtype)


def sample(s: Sampling, name: str | None = None) -> tf.Tensor:
    def build(rank: int) -> tf.Tensor:
        _check(s, rank, s.data.shape)
        result = _sample(_with_known_ranks(s, rank))
        if s.image_index is not None and (result.dtype.is_floating or result.dtype.is_complex):
            exists = (s.image_index >= 0) & (s.image_index < size_of(s.data, 0))
            flaws = nan_unless(exists)[(..., *[None] * (result.shape.rank - 1))]
            # NaN marks an `image_index` that is out of range, since assertions may not run.
            result += tf.cast(flaws, result.dtype)
        if s.warp.shape.rank is not None:
            return result
        shape = tf.shape(result)
        return tf.reshape(result, tf.concat([shape[:1], tf.shape(s.warp)[1:-1], shape[-1:]], 0))

    with tf.name_scope(name or "resampler"):
        return branch_on_rank(s.rank(), build)


def _splat(s: Sampling, values: tf.Tensor) -> tf.Tensor:
    """Computes the transpose of `_sample`. `values` must be real, and the ranks known."""
    if not s.options.antialias:
        return linear.splat(s, values, _is_plain(s))
    # Sampling is linear in the data, so its gradient at any data is its transpose.
    zeros = tf.zeros([*shape_of(s.data)[:-1], size_of(values, -1)], values.dtype)
    return gradients_of(lambda data: _sample(s._replace(data=data)), [zeros], values, [True])[0]


def splat(s: Sampling, values: tf.Tensor, name: str | None = None) -> tf.Tensor:
    rank = s.data.shape.rank - 2
    with tf.name_scope(name or "splat"):
        channels = values.shape[-1:] if values.shape.rank else [None]
        _check(s, rank, s.data.shape[:-1].concatenate(channels))
        message = "values must have warp's shape but for the last axis; "
        message += f"got {values.shape} and {s.warp.shape}"
        require(values.shape[1:-1].is_compatible_with(s.warp.shape[1:-1]), message)
        require(values.shape.rank is None or values.shape.rank >= 2, message)
        require(same(size_of(values, 0), taps.batch_of(s)), message)
        if not (values.shape[1:-1].is_fully_defined() and s.warp.shape[1:-1].is_fully_defined()):
            require(tf.equal(tf.shape(values)[1:-1], tf.shape(s.warp)[1:-1]), message)
        known = _with_known_ranks(s, rank)
        if values.shape.rank is None or s.warp.shape.rank is None:
            points = _sizes(known.warp, known.warp.shape.rank - 1)[1:]
            values = reshape(values, [size_of(values, 0), *points, size_of(values, -1)])
        return from_real(_splat(known, _widened(values)), values.dtype)
