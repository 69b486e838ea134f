"""Sampling, splatting and the fill value's weight, with gradients built from the same three.

Write S[o] for sampling with derivative orders o. Its derivative along component i of the warp is
S[o + e_i], and the same holds for its transpose and for the fill value's weight. So computing a
value does no work for a gradient, and the gradient rules differ only in their weights.

The data must be real, and the ranks known. Where `plain` is set, no custom gradient is attached,
and TensorFlow differentiates the ops itself.
"""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_resampler._core.algebra import guarded_product
from tf_resampler._core.derivative import Gradients, with_derivative
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.sampling import Refinement, Sampling
from tf_resampler._portable import sums, taps

_PullBack = Callable[[Sampling, list[tf.Tensor], tf.Tensor, Sequence[bool], bool], Gradients]


def _differentiable(
    value: Callable[[], tf.Tensor],
    s: Sampling,
    others: list[tf.Tensor],
    pull_back: _PullBack,
    plain: bool,
) -> tf.Tensor:
    """Returns `value()`, with `pull_back` as its gradient to the data, the warp and `others`."""
    if plain:
        return value()
    options, count = s.options, 2 + len(others)

    def unpacked(
        inputs: Sequence[tf.Tensor], upstream: tf.Tensor, wanted: Sequence[bool], plain: bool
    ) -> Gradients:
        index, refined = inputs[count:end], inputs[end:]
        own = Sampling(inputs[0], inputs[1], options, None, *index)
        own = own._replace(refinement=Refinement(*refined) if refined else None)
        found = pull_back(own, list(inputs[2:count]), upstream, wanted, plain)
        return found + [None] * (len(inputs) - count)

    index = [] if s.image_index is None else [s.image_index]
    end = count + len(index)
    inputs = [s.data, s.warp, *others, *index, *(s.refinement or ())]
    return with_derivative(value, inputs, unpacked)


def _dot(upstream: tf.Tensor, slope: tf.Tensor) -> tf.Tensor:
    """Returns dot products over the channels, in which a zero in either factor cancels a NaN.

    A point that samples nothing has zero slopes, so it ignores a NaN upstream gradient.
    """
    return tf.reduce_sum(guarded_product(upstream, slope), -1)


def _to_warp(s: Sampling, part: Callable[[Sampling], tf.Tensor]) -> tf.Tensor:
    parts = [part(slope) for slope in s.slopes(s.data.shape.rank - 2)]
    if s.options.shared_warp:
        parts = [tf.reduce_sum(part, 0, keepdims=True) for part in parts]
    return tf.cast(sums.joined_last(parts), s.warp.dtype)


def _sample_back(
    s: Sampling, _: list[tf.Tensor], upstream: tf.Tensor, wanted: Sequence[bool], plain: bool
) -> Gradients:
    return [
        splat(s, upstream, plain) if wanted[0] else None,
        _to_warp(s, lambda slope: _sample_dots(slope, upstream, plain)) if wanted[1] else None,
    ]


def _splat_back(
    s: Sampling, values: list[tf.Tensor], upstream: tf.Tensor, wanted: Sequence[bool], plain: bool
) -> Gradients:
    s = s._replace(data=upstream)
    return [
        None,
        _to_warp(s, lambda slope: _sample_dots(slope, values[0], plain)) if wanted[1] else None,
        sample(s, plain) if wanted[2] else None,
    ]


def _fill_back(
    s: Sampling, _: list[tf.Tensor], upstream: tf.Tensor, wanted: Sequence[bool], plain: bool
) -> Gradients:
    def part(slope: Sampling) -> tf.Tensor:
        return _dot(upstream, fill_weight(slope, plain))

    return [None, _to_warp(s, part) if wanted[1] else None]


def _dots_back(
    s: Sampling, vectors: list[tf.Tensor], upstream: tf.Tensor, wanted: Sequence[bool], plain: bool
) -> Gradients:
    upstream = tf.expand_dims(upstream, -1)
    to_vectors = guarded_product(upstream, sample(s, plain)) if wanted[2] else None
    return [*_sample_back(s, [], upstream * vectors[0], wanted, plain), to_vectors]


def _sample_dots(s: Sampling, vectors: tf.Tensor, plain: bool) -> tf.Tensor:
    if plain or not sums.has_long_rows(s.data):
        return _dot(vectors, sample(s, plain))

    def value() -> tf.Tensor:
        return sums.gather_dots(s.data, taps.axes_of(s, s.data.dtype), vectors)

    return _differentiable(value, s, [vectors], _dots_back, plain)


def sample(s: Sampling, plain: bool = False) -> tf.Tensor:
    """Samples the data with a fill value of zero."""

    def value() -> tf.Tensor:
        return sums.gather(s.data, taps.axes_of(s, s.data.dtype, plain), plain)

    return _differentiable(value, s, [], _sample_back, plain)


def splat(s: Sampling, values: tf.Tensor, plain: bool = False) -> tf.Tensor:
    """Computes the transpose of `sample`. `s.data` gives only the batch and the spatial shape."""

    def value() -> tf.Tensor:
        return sums.scatter(values, taps.axes_of(s, values.dtype, plain), s.data, plain)

    return _differentiable(value, s, [values], _splat_back, plain)


def fill_weight(s: Sampling, plain: bool = False) -> tf.Tensor:
    """Returns the weight of the fill value in each sample, with a channel axis of size 1."""

    def value() -> tf.Tensor:
        return tf.expand_dims(taps.fill_weight(s, sum_dtype(s.data.dtype), plain), -1)

    return _differentiable(value, s, [], _fill_back, plain)
