"""Which pixels each point reads along each axis, and with what weights.

Every tensor here has one entry per point. Where `plain` is set the weights are also fit for
automatic differentiation, which under the symmetric rule costs one more tap.
"""

import functools
import math
import operator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core import filters
from tf_resampler._core.algebra import at_least_one, clipped, exactly, take, zero
from tf_resampler._core.axes import reshape
from tf_resampler._core.fill_modes import fold
from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import Size, size_of
from tf_resampler._portable import coordinates
from tf_resampler._portable.coordinates import both


class Tap(NamedTuple):
    # An index into the data as [pixels, C]. Adding the rows of one tap per axis gives a pixel's
    # row.
    row: tf.Tensor
    weight: tf.Tensor
    inside: tf.Tensor | None = None  # whether the tap reads a pixel; None means always

    def masked(self) -> "Tap":
        """Returns this tap with a weight of zero wherever it reads no pixel."""
        if self.inside is None:
            return self
        nothing = tf.zeros((), self.weight.dtype)
        return Tap(self.row, tf.where(self.inside, self.weight, nothing))


def joined(a: Tap, b: Tap) -> Tap:
    """Combines two masked taps, from different axes, into one."""
    return Tap(a.row + b.row, a.weight * b.weight)


def pairs(inner: list[Tap], outer: list[Tap]) -> list[Tap]:
    return [joined(a, b) for b in outer for a in inner]


class _Window(NamedTuple):
    """The weights of consecutive pixels, starting `lead` pixels before the point's cell."""

    lead: int
    weights: list[tf.Tensor]
    # Where `gap` is true, the first half of the taps lies one pixel earlier. The taps then skip the
    # pixel under the point, whose weight is zero.
    gap: tf.Tensor | None = None


def _on_knots(knot: tf.Tensor, values: filters.Table, others: list[tf.Tensor]) -> list[tf.Tensor]:
    pairs = zip(values, others, strict=True)
    return [tf.where(knot, tf.constant(value, w.dtype), w) for value, w in pairs]


def _window(name: str, fraction: tf.Tensor, knot: tf.Tensor, order: int, mean: bool) -> _Window:
    """Returns the weights, or their derivatives of this `order`, at `fraction` of the cell.

    If `mean`, the weights on a knot are the mean of the limits from the left and the right.
    """
    row, weights = filters.FILTERS[name], filters.weights(name, fraction, order)
    left, right = filters.at_knot(name, order)
    if not (mean and filters.has_kink(name, order)):
        inexact = order == 0 and filters.polynomials(name)[1]
        return _Window(row.lead, _on_knots(knot, right[1:], weights) if inexact else weights)
    if order % 2 and not row.shift:
        # On a knot, the mean of the left and right derivatives of odd order gives the pixel under
        # the point no weight. Skipping that pixel saves a tap.
        means = np.delete(left + right, row.taps // 2) / 2
        return _Window(row.lead, _on_knots(knot, means, weights), knot)
    weights = [tf.zeros_like(fraction), *weights]
    return _Window(row.lead + 1, _on_knots(knot, (left + right) / 2, weights))


def _plain_window(
    name: str, fraction: tf.Tensor, knot: tf.Tensor, order: int, mean: bool
) -> _Window:
    """Like `_window`, but automatic differentiation of these weights follows the gradient rule."""
    weights, absent = filters.weights(name, fraction, order), tf.zeros_like(fraction)
    left, right = filters.at_knot(name, order)
    exact = (left + right) / 2 if mean else right[1:]
    if mean:
        # The kernel is symmetric, so the weights in the cell to the left of a knot mirror those in
        # the cell to its right.
        mirrored = [*filters.weights(name, -fraction, order)[::-1], absent]
        pairs = zip([absent, *weights], mirrored, strict=True)
        weights = [tf.where(knot, (w + (-1) ** order * m) / 2, w) for w, m in pairs]
    tail = zero(fraction)
    weights = [exactly(w, knot, float(e)) + tail for w, e in zip(weights, exact, strict=True)]
    return _Window(filters.FILTERS[name].lead + mean, weights)


def _convolved(window: _Window, stencil: filters.Table) -> _Window:
    count, sample = len(window.weights), window.weights[0]
    shape = [-1, *[1] * sample.shape.rank]
    terms = [
        w * tf.constant(np.pad(stencil, (k, count - 1 - k)).reshape(shape), w.dtype)
        for k, w in enumerate(window.weights)
    ]
    weights = tf.unstack(functools.reduce(operator.add, terms), count + len(stencil) - 1)
    return _Window(window.lead + len(stencil) // 2, weights)


def _locate(
    place: coordinates.Coordinate,
    size: Size,
    options: Options,
    axis: int,
    order: int,
    dtypes: tuple[tf.DType, tf.DType],
    plain: bool,
) -> tuple[tf.Tensor, _Window]:
    """Returns the index of each point's cell, and the weights of the taps around it.

    `dtypes` holds the dtype of the indices, and then that of the weights.
    """
    name, smooth, x = options.interpolation, options.gradient == "smooth", place.x
    (index_dtype, dtype), own_order = dtypes, 0 if smooth else order
    if options.picks_one_pixel():
        cell = coordinates.nearest_index(place, size, options, axis, index_dtype)
        weight = zero(tf.cast(x - tf.round(x), dtype)) if plain else tf.zeros_like(x, dtype)
        window = _Window(0, [weight if own_order else weight + 1])
    else:
        if filters.FILTERS[name].formula and own_order > 3:
            raise ValueError(f"{name} has at most 3 derivatives along an axis")
        cell = tf.floor(x)
        fraction = x - cell
        if filters.FILTERS[name].shift:  # shift the fraction, since x + 0.5 would be rounded
            past = tf.cast(fraction >= 0.5, x.dtype)
            cell, fraction = cell + past, fraction + (0.5 - past)
        cell = coordinates.as_index(
            cell, place.origin, size, options.fill_mode_of(axis), index_dtype
        )
        # Find the knots before the cast to `dtype`, whose rounding could move a point onto one.
        knot = tf.equal(fraction, 0)
        build = _plain_window if plain else _window
        mean = options.gradient == "symmetric"
        window = build(name, tf.cast(fraction, dtype), knot, own_order, mean)
    if smooth and (order or (options.smoothing and any(options.order))):
        window = _convolved(window, filters.stencil(options.smoothing, order))
    return cell, window


def index_dtype_of(data: tf.Tensor) -> tf.DType:
    """Returns the dtype for indices into `data`.

    Small devices lack int64, so it is used only where the data may be huge.
    """
    batch, *spatial, channels = data.shape.as_list()
    huge = None in spatial or math.prod([batch or 2**10, *spatial, channels or 1]) >= 2**31
    # An index may be as large as a periodic fill mode's period plus a point's coordinate.
    huge = huge or max(spatial) >= 2**29
    return tf.int64 if huge else tf.int32


def batch_of(s: Sampling) -> tf.Tensor | int:
    """Returns the batch size of the samples."""
    if not s.options.shared_warp:
        return size_of(s.warp, 0)
    return size_of(s.data if s.image_index is None else s.image_index, 0)


def _images(s: Sampling, dtype: tf.DType) -> tuple[tf.Tensor | None, tf.Tensor | None]:
    """Returns the index of the image that each batch element reads, and whether that image exists.

    The index is None if there is only one image. The mask is None if there is no `image_index`.
    """
    count, column = size_of(s.data, 0), [1] * (s.warp.shape.rank - 2)
    if s.image_index is None and isinstance(count, int) and count == 1:
        return None, None
    if s.image_index is None:
        # Reshape to the batch size explicitly. After `tf.boolean_mask`, XLA in TensorFlow 2.15
        # recognises that dynamic size in a reshape's result, but not in a range's.
        batch = batch_of(s)
        index = reshape(tf.range(batch), [batch, *column])
    else:
        index = reshape(s.image_index, [-1, *column])
    image = clipped(index, count - 1)
    return tf.cast(image, dtype), None if s.image_index is None else tf.equal(image, index)


def may_be_empty(data: tf.Tensor) -> bool:
    return not all(data.shape.as_list()[1:-1])


def rows_of(data: tf.Tensor) -> tf.Tensor:
    """Reshapes `data` to [pixels, C].

    An empty spatial axis is padded to one pixel, so that taps of weight zero have a row to read.
    """
    if may_be_empty(data):
        sizes = [size_of(data, axis) for axis in range(1, data.shape.rank - 1)]
        data = tf.pad(data, [[0, 0], *([0, at_least_one(n) - n] for n in sizes), [0, 0]])
    channels = size_of(data, -1)
    # With no channels, -1 would be ambiguous, and no row is read.
    rows = tf.reshape(data, [-(channels // at_least_one(channels)), channels])
    rows.set_shape([None, data.shape.as_list()[-1]])
    return rows


def axes_of(s: Sampling, dtype: tf.DType, plain: bool = False) -> list[list[Tap]]:
    """Returns the taps along each axis, x first, with weights of `dtype`. Ranks must be known."""
    options, rank, index_dtype = s.options, s.data.shape.rank - 2, index_dtype_of(s.data)
    # Which pixel is nearest must not depend on the data's dtype.
    wide = s.warp.dtype == tf.float64 or (dtype == tf.float64 and not options.picks_one_pixel())
    warp = tf.cast(s.warp, tf.float64 if wide else tf.float32)
    if plain and options.gradient == "smooth":
        message = "a loaded model has no second derivatives under gradient='smooth'"
        warp = tf.raw_ops.PreventGradient(input=warp, message=message)
    components = tf.unstack(warp, rank, -1)
    image, exists = _images(s, index_dtype)

    axes = []
    stride: Size = 1
    for axis in range(rank):
        component, fill_mode = options.component_of(axis, rank), options.fill_mode_of(axis)
        order = options.order[component] if options.order else 0
        size, margin = size_of(s.data, rank - axis), options.margin_of(axis)
        size = size if isinstance(size, int) else tf.cast(size, index_dtype)
        place = coordinates.coordinate(s, components[component], axis, size - 2 * margin)
        scale, live = place.scale, place.live
        if not (isinstance(size, int) and size):
            live, size = both(live, tf.greater(size, 0)), at_least_one(size)  # see `rows_of`
        dtypes = index_dtype, dtype
        own, (lead, weights, gap) = _locate(place, size, options, axis, order, dtypes, plain)
        lead -= margin
        if order and options.coordinates != "pixels":
            weights = [w * tf.cast(scale**order, dtype) for w in weights]

        earlier = own if gap is None else own - tf.cast(gap, index_dtype)
        starts = [earlier if 2 * k < len(weights) else own for k in range(len(weights))]
        indices = [start + (k - lead) if k != lead else start for k, start in enumerate(starts)]
        pixels = fold(indices, size, fill_mode)
        rows = [pixel * stride if axis else pixel for pixel, _ in pixels]
        stride *= size
        if axis == rank - 1 and image is not None:
            rows, live = [row + image * stride for row in rows], both(live, exists)
        insides = [both(inside, live) for _, inside in pixels]
        axes.append([Tap(*tap) for tap in zip(rows, weights, insides, strict=True)])
    return axes


def read_pixels(s: Sampling, pixels: list[tf.Tensor], fill: tf.Tensor) -> tf.Tensor:
    """Reads the data, extended by its fill modes, at the integer coordinates `pixels`, x first.

    `s.warp` gives only the shape of the points.
    """
    dtype, rank = pixels[0].dtype, len(pixels)
    row, inside = _images(s, dtype)
    for axis in reversed(range(rank)):
        size = tf.cast(size_of(s.data, rank - axis), dtype)
        ((pixel, holds),) = fold([pixels[axis]], at_least_one(size), s.options.fill_mode_of(axis))
        row = pixel if row is None else row * at_least_one(size) + pixel
        inside = both(inside, None if holds is None else holds & (size > 0))
    values = take(rows_of(s.data), row)
    return values if inside is None else tf.where(inside[..., None], values, fill)


def fill_weight(s: Sampling, dtype: tf.DType, plain: bool = False) -> tf.Tensor:
    """Returns the fill value's weight in each sample.

    It is exactly zero well inside the data, and exactly the total weight well outside.
    """
    axes, nothing = axes_of(s, dtype, plain), tf.zeros((), dtype)
    share, total, reaches = tf.zeros_like(axes[0][0].weight), 1.0, None
    for axis, taps in enumerate(axes):
        raised = s.options.order and s.options.order[s.options.component_of(axis, len(axes))]
        axis_total, outside = 0.0 if raised else 1.0, nothing
        if taps[0].inside is not None:
            outside = tf.add_n([tf.where(tap.inside, nothing, tap.weight) for tap in taps])
            reaches = both(reaches, functools.reduce(operator.or_, (tap.inside for tap in taps)))
        share = total * outside + share * (axis_total - outside)
        total *= axis_total
    return share if reaches is None else tf.where(reaches, share, nothing + total)
