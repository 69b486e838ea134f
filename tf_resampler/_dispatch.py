"""The operations that the front ends are built from. Each chooses the backend for its call."""

import functools
from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_resampler import _backend
from tf_resampler._core import arguments, missing, planes, splines
from tf_resampler._core import maps as standard_maps
from tf_resampler._core.axes import branch_on_rank, move_channels
from tf_resampler._core.binning import Binning
from tf_resampler._core.dtypes import narrow
from tf_resampler._core.matrices import through_a_warp
from tf_resampler._core.options import SPLINE_DEGREES, Options, changed
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.sampling import (
    Sampling,
    as_example,
    layout_of,
    layout_with,
    unshared,
    with_batch_axes,
)
from tf_resampler._core.shapes import Size, TensorLike, shape_of, static_shape, static_size
from tf_resampler._native import bins as native_bins
from tf_resampler._native import maps as native_maps
from tf_resampler._native import ops as native_sampler
from tf_resampler._native import separable as native_separable
from tf_resampler._portable import bins as portable_bins
from tf_resampler._portable import margins
from tf_resampler._portable import prefilter as portable_prefilter
from tf_resampler._portable import resize as portable_resize
from tf_resampler._portable import sampler as portable_sampler
from tf_resampler._tf_private import EagerTensor, enclosing_xla_context

_Sampler = Callable[[Sampling], tf.Tensor]


def _check_dtype(s: Sampling) -> None:
    if s.data.dtype is tf.bool and not s.options.keeps_labels():
        raise TypeError(
            "bool data can only be sampled with 'nearest' or 'majority', not "
            f"{s.options.interpolation!r}"
        )
    if s.options.votes() and s.data.dtype.is_complex:
        raise TypeError(
            "'majority' cannot sample complex data, which has no order by which to break ties: "
            "use 'nearest'"
        )


def _convert_afterwards(s: Sampling, sample: _Sampler) -> tf.Tensor:
    """Samples the data as floats, and then converts the samples to the result's dtype."""
    return narrow(sample(s.in_floats()), s.result_dtype())


def _compose_skip_nan(s: Sampling, sample: _Sampler) -> tf.Tensor:
    """Builds `skip_nan` from plain samples. Integer data has no NaN, so it ignores the option."""
    if s.data.dtype.is_floating or s.data.dtype.is_complex:
        return missing.sample(s, sample)
    return sample(s._replace(options=s.options._replace(skip_nan=False)))


def _add_batch_axes(s: Sampling, sample: _Sampler) -> tf.Tensor:
    result = sample(with_batch_axes(s))
    return as_example(result, s.data) if s.single else result


def _sample_coefficients(s: Sampling, sample: _Sampler) -> tf.Tensor:
    """Samples an interpolating spline: prefilters the data, then samples that with a B-spline."""

    def of_part(s: Sampling, _: tf.Tensor) -> tf.Tensor:
        return branch_on_rank(s.rank(), lambda rank: splines.sample(s, rank, prefilter, sample))

    return margins.in_parts(of_part, s)


def _rewrite_for(s: Sampling, native: bool) -> Callable[[Sampling, _Sampler], tf.Tensor] | None:
    """Returns a rewrite that expresses this call by simpler ones, or None if it needs none."""
    options = s.options
    is_spline = options.interpolation in SPLINE_DEGREES
    if s.converts_to and (options.votes() or not native):
        return _convert_afterwards
    if options.skip_nan and (options.antialias or s.converts_to or not s.data.dtype.is_floating):
        return _compose_skip_nan
    # The kernels accept inputs with no batch axis, which saves an eager call its reshapes. In a
    # graph, the converters for ONNX and `tf.vectorized_map` need that axis.
    if (s.single or s.one_matrix) and (is_spline or not (native and tf.executing_eagerly())):
        return _add_batch_axes
    return _sample_coefficients if is_spline else None


def _sample(s: Sampling, name: str | None = None) -> tf.Tensor:
    if s.data.dtype is not tf.float32:
        _check_dtype(s)
    native = _backend.is_native(s.data)
    if rewrite := _rewrite_for(s, native):
        return rewrite(s, functools.partial(_sample, name=name))
    if not native:
        return through_a_warp(functools.partial(portable_sampler.sample, name=name), unshared(s))
    # Under XLA the kernels may know only an upper bound of the warp's batch size, and so cannot
    # tell whether it is 1.
    is_bounded = s.options.shared_warp and not tf.executing_eagerly() and enclosing_xla_context()
    return native_sampler.sample(unshared(s) if is_bounded else s, name)


def _channels_first(s: Sampling, sample: _Sampler) -> tf.Tensor:
    """Samples channels-first data: in place if the kernels can, and otherwise by transposing."""
    if planes.suit(s) and _backend.is_native(s.data):
        return planes.sample(s, sample)
    return move_channels(sample(s._replace(data=move_channels(s.data, True))), False)


def _with_precision_checked(result: tf.Tensor, s: Sampling) -> tf.Tensor:
    if s.warp.dtype.size > 2 or s.options.coordinates == "flow":
        return result
    name, span = ("warp", 1) if s.options.coordinates == "pixels" else ("grid", 2)
    return arguments.check_coordinate_precision(result, s.warp, name, s.sizes(), span)


def _sample_at(s: Sampling, name: str | None) -> tf.Tensor:
    return _with_precision_checked(_sample(s, name), s)


def sample(
    data: TensorLike,
    warp: TensorLike,
    options: Options,
    fill_value: TensorLike = 0.0,
    name: str | None = None,
    image_index: tf.Tensor | None = None,
    channels_first: bool = False,
) -> tf.Tensor:
    """Samples `data` at the points of `warp`.

    `channels_first` applies to the data and the result.
    """
    # Eager float32 tensors need no conversion, and even calling the converters would noticeably
    # slow a small call.
    if not (type(data) is EagerTensor and data.dtype is tf.float32):
        data = arguments.as_data(data)
    if not (type(warp) is EagerTensor and warp.dtype is tf.float32):
        warp = arguments.as_coordinates(warp, "warp", arguments.precision_of(data, options))
    plain_zero = type(fill_value) is float and fill_value == 0
    fill = None if plain_zero else arguments.as_fill(fill_value, data.dtype)
    s = Sampling(data, warp, options, fill, image_index)
    if channels_first:
        return _channels_first(s, functools.partial(_sample_at, name=name))
    return _sample_at(s, name)


def _takes_geometry_op(parameters: tf.Tensor) -> bool:
    """Whether to compute matrices or bins by a native op.

    Under XLA, standard ops are better: they fuse, and keep static shapes.
    """
    is_compiled = not tf.executing_eagerly() and enclosing_xla_context()
    return _backend.is_native(parameters) and not is_compiled


def frames_and_counts(b: Binning) -> tuple[tf.Tensor, tf.Tensor]:
    """For `roi_align`: each box's start and extent, and its level and number of samples per bin."""
    if _takes_geometry_op(b.corners):
        return native_bins.frames_and_counts(b)
    return portable_bins.frames_and_counts(b)


def matrices(
    form: str, parameters: tf.Tensor, old: Sequence[Size] = (1, 1), new: Sequence[Size] = (1, 1)
) -> tf.Tensor:
    """Builds matrices for `sample_by_matrix` from the `parameters` of maps of this `form`.

    `old` and `new` are the spatial shapes of the data and the result. Only a rotation depends on
    their sizes. A box takes its number of axes from `old`.
    """
    path = native_maps if _takes_geometry_op(parameters) else standard_maps
    return path.matrices(form, parameters, old, new)


def sample_by_matrix(
    data: tf.Tensor,
    matrix: tf.Tensor,
    sizes: Sequence[Size] | None,
    options: Options,
    fill: tf.Tensor | None,
    image_index: tf.Tensor | None = None,
    dtype: tf.DType | None = None,
    single: bool = False,
    channels_first: bool = False,
) -> tf.Tensor:
    """Samples `data` at the points to which `matrix` maps a grid of `sizes`, by default the data's.

    `matrix` is [B or 1, R or R + 1, R + 1], or lacks the batch axis. If `single`, the data lacks
    the batch axis too; that needs `sizes` and just one matrix.
    """
    matrix_shape = static_shape(matrix) or [None]
    one_matrix = len(matrix_shape) == 2
    if image_index is None and not single and (one_matrix or matrix_shape[0] in (None, 1)):
        options = changed(options, shared_warp=True)
    if sizes is None and (shape := shape_of(data)):
        sizes = shape[2:] if channels_first else shape[1:-1]
    if sizes is None:
        grid = layout_of(move_channels(data, True) if channels_first else data)
    else:
        grid = layout_with(1, sizes)
    converts_to = None if dtype is data.dtype else dtype
    s = Sampling(data, matrix, options, fill, image_index, grid, converts_to, single, one_matrix)
    return _channels_first(s, _sample) if channels_first else _sample(s)


def splat(s: Sampling, values: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """The transpose of `sample`. `s.data` only gives the result's shape: see `layout_with`."""
    return _with_precision_checked(_splat(s, values, name), s)


def _splat(s: Sampling, values: tf.Tensor, name: str | None) -> tf.Tensor:
    if s.options.interpolation in SPLINE_DEGREES:
        bspline = functools.partial(_splat, name=name)
        return margins.in_parts(lambda s, x: splines.splat(s, x, prefilter, bspline), s, values)
    s = unshared(s)
    return (native_sampler if _backend.is_native(values) else portable_sampler).splat(
        s, values, name
    )


def slopes(s: Sampling) -> tf.Tensor:
    """Returns [B, ..., C, R]: each sample's derivative along each component of the warp."""
    if s.options.skip_nan:
        return missing.slopes(s, _sample, slopes)
    if s.options.votes():
        s = s._replace(options=s.options.flat())

    def of_coefficients(s: Sampling, rank: int) -> tf.Tensor:
        one_real_channel = static_size(s.data, -1) == 1 and s.data.dtype == s.warp.dtype
        if one_real_channel and not s.options.shared_warp and _backend.is_native(s.data):
            # With one channel, the gradient to the warp is the slopes, and its kernel reads the
            # taps only once for all components.
            ones = tf.ones_like(s.warp[..., :1])
            return tf.expand_dims(native_sampler.gradients(s, ones, to_data=False)[1], -2)
        return tf.stack([_sample(slope) for slope in s.slopes(rank)], -1)

    def build(rank: int) -> tf.Tensor:
        if s.options.interpolation not in SPLINE_DEGREES:
            return of_coefficients(s, rank)
        return margins.in_parts(
            lambda s, _: splines.sample(s, rank, prefilter, lambda s: of_coefficients(s, rank)), s
        )

    return _with_precision_checked(branch_on_rank(s.rank(), build), s)


def resize(r: Resizing) -> tf.Tensor:
    if r.skip_nan and r.data.dtype.is_complex:
        return missing.resize(r, resize)
    if r.method == "majority" and r.result_dtype() != r.data.dtype:
        return narrow(resize(r._replace(dtype=None)), r.result_dtype())
    return (native_separable if _backend.is_native(r.data) else portable_resize).resize(r)


def prefilter(
    data: tf.Tensor, axis: int, degree: int, fill_mode: str, transposed: bool = False
) -> tf.Tensor:
    """Applies the spline prefilter along `axis`, counted from the end.

    `fill_mode` must be periodic.
    """
    path = native_separable if _backend.is_native(data) else portable_prefilter
    return path.prefilter(data, axis, degree, fill_mode, transposed)
