"""The matrices that resize one axis."""

from collections.abc import Callable

import tensorflow as tf

from tf_resampler._core import filters
from tf_resampler._core.algebra import take
from tf_resampler._core.shapes import Size, size_of
from tf_resampler._core.sparse import Matrix, row_of_each_entry

_LEAST_TOTAL = 1000 * 2.0**-23  # below which TensorFlow and JAX leave a row empty


def _kernel(interpolation: str, distance: tf.Tensor, two_sided: bool) -> tf.Tensor:
    cell = tf.stop_gradient(tf.floor(distance))
    fraction = (distance - cell)[:, None]
    taps = filters.weights(interpolation, fraction, two_sided, normalised=False)
    last = filters.radius(interpolation)
    offsets = tf.range(last + 1 - taps.shape[-1], last + 1, dtype=distance.dtype)
    return tf.reduce_sum(taps * tf.cast(tf.equal(offsets, -cell[:, None]), taps.dtype), -1)


def _banded(
    centres: tf.Tensor,
    reach: tf.Tensor,
    size: Size,
    entries: Size,
    weigh: Callable[[tf.Tensor], tf.Tensor],
    live: tf.Tensor | bool = True,
) -> Matrix:
    """Row i weighs the pixels within `reach` of `centres[i]` by their distance, and sums to one.

    `entries` bounds the count from shapes alone, so that XLA can compile it for any scale.
    """
    rows, last_pixel = size_of(centres, 0), tf.cast(size - 1, centres.dtype)
    first = tf.maximum(tf.math.ceil(centres - reach), 0)
    last = tf.minimum(tf.floor(centres + reach), last_pixel)
    used = (last >= first) & live
    zero = tf.zeros((), centres.dtype)
    counts = tf.cast(tf.where(used, last - first + 1, zero), tf.int32)
    row_starts = tf.minimum(tf.concat([[0], tf.cumsum(counts)], 0), entries)
    row = row_of_each_entry(row_starts, entries)
    spare, row = row >= rows, tf.minimum(row, rows - 1)
    columns = tf.gather(
        tf.cast(tf.where(used, first, zero), tf.int32) - row_starts[:-1], row
    ) + tf.range(entries)
    columns = tf.where(spare, 0, columns)
    distance = tf.where(spare, zero, take(centres, row) - tf.cast(columns, centres.dtype))
    weights = tf.where(spare, zero, weigh(distance))
    total = take(tf.math.unsorted_segment_sum(weights, row, rows), row)
    usable = tf.abs(total) > _LEAST_TOTAL
    return Matrix(
        row_starts, columns, tf.where(usable, weights / tf.where(usable, total, 1 + zero), zero)
    )


def _most(a: Size, b: Size) -> Size:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else tf.maximum(a, b)


def _centres(count: Size, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(tf.range(count), dtype) + 0.5


def filtered(
    centres: tf.Tensor,
    step: tf.Tensor,
    size: Size,
    interpolation: str,
    antialias: bool,
    two_sided: bool = False,
) -> Matrix:
    """Samples at `centres`, `step` pixels apart. Those outside the image are zero."""
    radius, rows = filters.radius(interpolation), size_of(centres, 0)
    stretch = tf.ones_like(step)
    if antialias:
        # max(step, 1), with the mean of both slopes at 1.
        stretch = (
            tf.where(tf.equal(step, 1), (step + 1) / 2, tf.maximum(step, 1))
            if two_sided
            else tf.maximum(stretch, step)
        )
    # A stretched kernel touches more pixels, but then each pixel is touched by few samples.
    entries = (2 * radius + 2) * (_most(rows, size) if antialias else rows)
    inside = (centres >= -0.5) & (centres <= tf.cast(size, centres.dtype) - 0.5)
    return _banded(
        centres,
        radius * stretch,
        size,
        entries,
        lambda d: _kernel(interpolation, d / stretch, two_sided),
        inside,
    )


def nearest_pixels(size: Size, count: Size) -> tf.Tensor:
    step = tf.cast(size, tf.float32) / tf.cast(count, tf.float32)
    return tf.minimum(tf.cast(_centres(count, tf.float32) * step, tf.int32), size - 1)


def for_resize(size: Size, count: Size, method: str, antialias: bool, dtype: tf.DType) -> Matrix:
    """From `size` pixels to `count`, as `tf.image.resize` does it."""
    if method == "nearest":
        return Matrix(tf.range(count + 1), nearest_pixels(size, count), tf.ones([count], dtype))
    step = tf.cast(size, dtype) / tf.cast(count, dtype)
    centres = _centres(count, dtype) * step - 0.5
    if method == "area":
        reach = (step + 1) / 2
        return _banded(
            centres,
            reach,
            size,
            size + 3 * count,
            lambda d: (
                tf.clip_by_value(reach - tf.abs(d), 0, tf.minimum(step, 1)) / tf.minimum(step, 1)
            ),
        )
    if method == "cubic" and not antialias:
        # TensorFlow reads these weights from a table of 1,024 phases.
        centres = tf.floor(centres) + tf.round((centres - tf.floor(centres)) * 1024) / 1024
    return filtered(centres, step, size, method, antialias)


def for_scale(
    size: Size,
    count: Size,
    scale: tf.Tensor,
    translation: tf.Tensor,
    interpolation: str,
    antialias: bool,
    two_sided: bool,
) -> Matrix:
    """As `jax.image.scale_and_translate` does it."""
    step = 1 / scale
    centres = _centres(count, scale.dtype) * step - translation * step - 0.5
    return filtered(centres, step, size, interpolation, antialias, two_sided)
