"""Exports calls as ONNX's own `GridSample` and `Resize` nodes, where those give the same result."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import tensorflow as tf

from tf_resampler._core.algebra import is_finite, weighted
from tf_resampler._core.axes import move_channels, reshape
from tf_resampler._core.dtypes import common_floats, narrow
from tf_resampler._core.resizing import Resizing
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import SHORT_AXIS, Size, same, size_of, static_sizes
from tf_resampler._onnx.translation import onnx_node
from tf_resampler._portable import coordinates, taps

_MODES = {"linear": "bilinear", "cubic_sharp": "bicubic", "nearest": "nearest"}
_FLOATS = (tf.float16, tf.bfloat16, tf.float32)
_OUTSIDE = 3.0  # no kernel of GridSample's reaches the image from this many pixels away


def where_exact(
    data: tf.Tensor,
    sizes: Sequence[Size],
    by_node: Callable[[], tf.Tensor],
    by_gathers: Callable[[], tf.Tensor],
) -> tf.Tensor:
    """Returns `by_node()` where ONNX's node is exact, and otherwise `by_gathers()`.

    ONNX's nodes let a NaN through a weight of zero, place their points in float32, and fail on
    empty tensors. So the exported model checks at run time that `data` is finite, and that each of
    `sizes` is neither zero nor too large.
    """
    fits = [(size > 0) & (size <= 2 * SHORT_AXIS) for size in sizes]
    if any(fit is False for fit in fits):
        return by_gathers()
    finite = is_finite(tf.reduce_sum(tf.cast(data, tf.float32)))
    return tf.cond(functools.reduce(operator.and_, fits, finite), by_node, by_gathers)


def _fill_modes(s: Sampling) -> set[str]:
    return {s.options.fill_mode_of(axis) for axis in range(2)}


def suits_grid_sample(s: Sampling) -> bool:
    """Whether GridSample can compute `s`.

    Runtimes disagree on how a cubic treats a border, and none has the fill mode `wrap`.
    """
    options = s.options
    folds = options.interpolation == "linear" and not _fill_modes(s) & {"constant", "wrap"}
    return (
        s.data.shape.rank == 4
        and s.data.dtype in _FLOATS
        and s.warp.dtype in _FLOATS
        and s.image_index is None
        and not (any(options.order) or options.margin or options.antialias or options.skip_nan)
        and options.interpolation in _MODES
        and (folds or _fill_modes(s) == {"constant"})
    )


def _folded(x: tf.Tensor, size: Size, fill_mode: str) -> tf.Tensor:
    """Reflects `x` into the image, so that a clamped linear sample follows `fill_mode`."""
    if fill_mode not in ("mirror", "reflect"):
        return x
    edge = 0.5 if fill_mode == "reflect" else 0.0
    period = tf.maximum(2 * tf.cast(size, x.dtype) - 2 + 4 * edge, 1)
    phase = tf.math.floormod(tf.math.floormod(x, period) + edge, period)
    return tf.minimum(phase, period - phase) - edge


def _pixels(s: Sampling) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Returns the points as (x, y) in pixels, and a mask of those that sample the data, or None."""
    options, warp = s.options, tf.cast(s.warp, tf.float32)
    if (
        options.coordinates == "pixels"
        and _fill_modes(s) == {"constant"}
        and options.edge() is None
    ):
        points = tf.reverse(warp, [-1]) if options.component_of(0, 2) else warp
        return tf.round(points) if options.picks_one_pixel() else points, None
    components, parts, lives = tf.unstack(warp, 2, -1), [], []
    for axis in range(2):
        size, entries = size_of(s.data, 2 - axis), components[options.component_of(axis, 2)]
        x, _, live, origin = coordinates.coordinate(s, entries, axis, size)
        x = x if origin is None else x + tf.cast(origin, x.dtype)
        x = tf.round(x) if options.picks_one_pixel() else x
        parts.append(_folded(x, size, options.fill_mode_of(axis)))
        lives.append(live)
    return tf.stack(parts, -1), functools.reduce(coordinates.both, lives)


def _normalised(points: tf.Tensor, width: Size, height: Size) -> tf.Tensor:
    """Converts points from pixels to GridSample's coordinates, which run from -1 to 1.

    GridSample leaves NaN and very distant points undefined, so they are moved to just outside.
    """
    shape, sizes = points.shape, tf.cast(tf.stack([width, height]), tf.float32)
    shifted = onnx_node("ThresholdedRelu", [points + (_OUTSIDE + 0.5)], shape, alpha=0.0)
    shifted = onnx_node("Clip", [shifted, None, tf.reduce_max(sizes) + 2 * _OUTSIDE], shape)
    # onnxruntime is slow to broadcast along a short last axis.
    scale = tf.broadcast_to(2 / sizes, [size_of(points, -2), 2])
    return shifted * scale - (_OUTSIDE * scale + 1)


def _planes(data: tf.Tensor, batch: Size) -> tf.Tensor:
    """Moves the channels first. If the data's batch is 1 at run time, repeats it `batch` times.

    The repetition has its own branch, so that data of any other batch size is not copied twice.
    """
    images = size_of(data, 0)
    if isinstance(images, int):
        return move_channels(data, False)
    return tf.cond(
        tf.equal(images, 1) & tf.not_equal(batch, 1),
        lambda: tf.tile(move_channels(data, False), [batch, 1, 1, 1]),
        lambda: move_channels(data, False),
    )


def grid_sample(s: Sampling) -> tf.Tensor:
    images, height, width, channels = (size_of(s.data, axis) for axis in range(4))
    batch, (points, live) = taps.batch_of(s), _pixels(s)
    sizes = [size_of(points, axis) for axis in range(1, points.shape.rank - 1)]
    grid = _normalised(points, width, height)
    if s.options.shared_warp:
        grid = tf.broadcast_to(grid, [batch, *sizes, 2])
    single = same(images, 1) is True and same(batch, 1) is not True
    regrouped = single or len(sizes) != 2
    # GridSample needs a 2-D grid per image, so a single image gets the whole batch's points.
    if regrouped:
        rows = math.prod(sizes[:-1]) * (batch if single else 1)
        grid = reshape(grid, [1 if single else batch, rows, math.prod(sizes[-1:]), 2])
    data = tf.cast(s.data, tf.float32)
    samples = onnx_node(
        "GridSample",
        [move_channels(data, False) if s.options.shared_warp else _planes(data, batch), grid],
        [grid.shape[0], data.shape[-1], *grid.shape[1:-1]],
        mode=_MODES[s.options.interpolation],
        padding_mode="zeros" if _fill_modes(s) == {"constant"} else "border",
        align_corners=0,
    )
    samples = move_channels(samples, True)
    if regrouped:
        samples = reshape(samples, [batch, *sizes, channels])
    if live is not None:
        samples = tf.where(live[..., None], samples, 0.0)
    if s.fill is not None:
        samples += weighted(taps.fill_weight(s, tf.float32)[..., None], tf.cast(s.fill, tf.float32))
    return tf.cast(samples, s.data.dtype)


def suits_resize(r: Resizing) -> bool:
    """Whether ONNX's Resize can compute `r`.

    Only `linear` qualifies: ONNX's cubic lacks TensorFlow's table of phases, and its `nearest`
    rounds differently.
    """
    return (
        r.method == "linear"
        and len(r.sizes) == r.data.shape.rank - 2 > 1
        and common_floats(r.data.dtype, r.result_dtype()) == tf.float32
        and r.scale is None
        and not (r.antialias or r.skip_nan)
    )


def resize(r: Resizing) -> tf.Tensor:
    planes = move_channels(tf.cast(r.data, tf.float32), False)
    shape = [size_of(planes, 0), size_of(planes, 1), *r.sizes]
    resized = onnx_node(
        "Resize",
        [planes, None, None, tf.cast(tf.stack(shape), tf.int64)],
        static_sizes(shape),
        mode="linear",
        coordinate_transformation_mode="align_corners" if r.align_corners else "half_pixel",
    )
    return narrow(move_channels(resized, True), r.result_dtype())
