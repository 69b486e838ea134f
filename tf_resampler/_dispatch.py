"""The operations that front ends are built from, each on the backend that suits the call."""

import functools
from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_resampler import _backend
from tf_resampler._core import arguments, missing, planes, splines
from tf_resampler._core.axes import branch_on_rank, move_channels
from tf_resampler._core.matrices import through_a_warp
from tf_resampler._core.options import SPLINE_DEGREES, Options
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.sampling import (
    Sampling,
    as_batch_of_one,
    as_example,
    layout_of,
    layout_with,
    unshared,
)
from tf_resampler._core.shapes import Size, TensorLike, shape_of, static_size
from tf_resampler._native import maps as native_maps
from tf_resampler._native import ops as native_sampler
from tf_resampler._native import separable as native_separable
from tf_resampler._portable import maps as portable_maps
from tf_resampler._portable import margins
from tf_resampler._portable import prefilter as portable_prefilter
from tf_resampler._portable import resize as portable_resize
from tf_resampler._portable import sampler as portable_sampler
from tf_resampler._tf_private import EagerTensor, enclosing_xla_context


def _sample(s: Sampling, name: str | None) -> tf.Tensor:
    dtype = s.data.dtype
    if dtype is tf.bool and not s.options.keeps_labels():
        raise TypeError(
            "bool data can only be sampled with 'nearest' or 'majority', not "
            f"{s.options.interpolation!r}"
        )
    if s.options.votes() and (dtype.is_complex or s.widened):
        return _vote(s, name)
    if s.options.skip_nan and (s.options.antialias or s.widened or not dtype.is_floating):
        return _skip_nan(s, name)
    is_spline = s.options.interpolation in SPLINE_DEGREES
    native = not is_spline and _backend.is_native(s.data)
    # Two reshapes would take as long as a small eager call. A graph's converters need them.
    if s.single and not (native and tf.executing_eagerly()):
        batch = s._replace(data=as_batch_of_one(s.data, s.grid), single=False)
        return as_example(_sample(batch, name), s.data)
    if is_spline:
        return _sample_spline(s, functools.partial(_sample, name=name))
    if native:
        # Under XLA, the kernels would know only a bound of the warp's batch.
        bounded = s.options.shared_warp and not tf.executing_eagerly() and enclosing_xla_context()
        return native_sampler.sample(unshared(s) if bounded else s, name)
    s = unshared(s._replace(data=tf.cast(s.data, tf.float32)) if s.widened else s)
    return through_a_warp(functools.partial(portable_sampler.sample, name=name), s)


def _sample_spline(s: Sampling, of_coefficients: Callable[[Sampling], tf.Tensor]) -> tf.Tensor:
    def build(s: Sampling, _: tf.Tensor) -> tf.Tensor:
        return branch_on_rank(
            s.rank(), lambda rank: splines.sample(s, rank, prefilter, of_coefficients)
        )

    return margins.in_parts(build, s)


def _vote(s: Sampling, name: str | None) -> tf.Tensor:
    """The cases that no kernel has."""
    if s.data.dtype.is_complex:
        raise TypeError("complex numbers have no order, and so no 'majority'")
    return _sample(s._replace(data=tf.cast(s.data, tf.float32), widened=False), name)


def _skip_nan(s: Sampling, name: str | None) -> tf.Tensor:
    """The same. Integers hold no NaN."""
    if s.data.dtype.is_floating or s.data.dtype.is_complex:
        return missing.sample(s, functools.partial(_sample, name=name))
    return _sample(s._replace(options=s.options._replace(skip_nan=False)), name)


def _resolved(result: tf.Tensor, s: Sampling) -> tf.Tensor:
    if s.warp.dtype.size > 2 or s.options.coordinates == "flow":
        return result
    name, span = ("warp", 1) if s.options.coordinates == "pixels" else ("grid", 2)
    return arguments.resolving(result, s.warp, name, s.sizes(), span)


def _sample_at(s: Sampling, name: str | None) -> tf.Tensor:
    return _resolved(_sample(s, name), s)


def sample(
    data: TensorLike,
    warp: TensorLike,
    options: Options,
    fill_value: TensorLike = 0.0,
    name: str | None = None,
    image_index: tf.Tensor | None = None,
    channels_first: bool = False,
) -> tf.Tensor:
    """At a warp's points. `channels_first` is the layout of the data and of the result."""
    # The commonest arguments need no conversion, which a small eager call would notice.
    if not (type(data) is EagerTensor and data.dtype is tf.float32):
        data = arguments.as_data(data)
    if not (type(warp) is EagerTensor and warp.dtype is tf.float32):
        warp = arguments.as_coordinates(warp, "warp", arguments.precision_of(data, options))
    plain_zero = type(fill_value) is float and fill_value == 0
    fill = None if plain_zero else arguments.as_fill(fill_value, data.dtype)
    s = Sampling(data, warp, options, fill, image_index)
    if not channels_first:
        return _sample_at(s, name)
    if planes.suit(s) and _backend.is_native(data):
        return planes.sample(s, lambda s: _sample_at(s, name))
    return move_channels(_sample_at(s._replace(data=move_channels(data, True)), name), False)


def matrices(
    form: str, parameters: tf.Tensor, old: Sequence[Size] = (1, 1), new: Sequence[Size] = (1, 1)
) -> tf.Tensor:
    """For `sample_by_matrix`. Only a rotation reads the sizes of the data and of the result."""
    # XLA fuses the twin, and can read sizes from it.
    native = _backend.is_native(parameters) and (
        tf.executing_eagerly() or not enclosing_xla_context()
    )
    return (native_maps if native else portable_maps).matrices(form, parameters, old, new)


def sample_by_matrix(
    data: tf.Tensor,
    matrix: tf.Tensor,
    sizes: Sequence[Size] | None,
    options: Options,
    fill: tf.Tensor | None,
    image_index: tf.Tensor | None = None,
    widened: bool = False,
    single: bool = False,
) -> tf.Tensor:
    """At the points that `matrix`, [B or 1, R or R + 1, R + 1], makes of a grid of `sizes`,
    by default data's. With `sizes` and one matrix, the data may be a `single` example."""
    if image_index is None and not single and static_size(matrix, 0) in (None, 1):
        options = options._replace(shared_warp=True)
    if sizes is None and data.shape.rank is not None:
        sizes = shape_of(data)[1:-1]
    grid = layout_of(data) if sizes is None else layout_with(1, sizes)
    return _sample(Sampling(data, matrix, options, fill, image_index, grid, widened, single), None)


def splat(s: Sampling, values: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """The transpose of `sample`. `s.data` only gives the result's shape: see `layout_with`."""
    return _resolved(_splat(s, values, name), s)


def _splat(s: Sampling, values: tf.Tensor, name: str | None) -> tf.Tensor:
    if s.options.interpolation in SPLINE_DEGREES:
        bspline = functools.partial(_splat, name=name)
        return margins.in_parts(lambda s, x: splines.splat(s, x, prefilter, bspline), s, values)
    s = unshared(s)
    return (native_sampler if _backend.is_native(values) else portable_sampler).splat(
        s, values, name
    )


def slopes(s: Sampling) -> tf.Tensor:
    """[B, ..., C, R]: each sample's derivative along each component of the warp."""
    if s.options.skip_nan:
        return missing.slopes(s, functools.partial(_sample, name=None), slopes)
    if s.options.votes():
        s = s._replace(options=s.options.flat())

    def of_coefficients(s: Sampling, rank: int) -> tf.Tensor:
        one_real_channel = static_size(s.data, -1) == 1 and s.data.dtype == s.warp.dtype
        if one_real_channel and not s.options.shared_warp and _backend.is_native(s.data):
            # The gradient's kernel finds them all from one reading of the taps.
            ones = tf.ones_like(s.warp[..., :1])
            return tf.expand_dims(native_sampler.gradients(s, ones, to_data=False)[1], -2)
        return tf.stack([_sample(slope, None) for slope in s.slopes(rank)], -1)

    def build(rank: int) -> tf.Tensor:
        if s.options.interpolation not in SPLINE_DEGREES:
            return of_coefficients(s, rank)
        return margins.in_parts(
            lambda s, _: splines.sample(s, rank, prefilter, lambda s: of_coefficients(s, rank)), s
        )

    return _resolved(branch_on_rank(s.rank(), build), s)


def resize(r: Resizing) -> tf.Tensor:
    if r.skip_nan and r.data.dtype.is_complex:
        return missing.resize(r, resize)
    return (native_separable if _backend.is_native(r.data) else portable_resize).resize(r)


def prefilter(
    data: tf.Tensor, axis: int, degree: int, fill_mode: str, transposed: bool = False
) -> tf.Tensor:
    """Along `axis`, counted from the end, and under a periodic fill mode."""
    path = native_separable if _backend.is_native(data) else portable_prefilter
    return path.prefilter(data, axis, degree, fill_mode, transposed)
