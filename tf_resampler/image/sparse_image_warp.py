"""`sparse_image_warp`, the warp that moves control points, under Addons' module path."""

import numpy as np
import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler._core import polyharmonic
from tf_resampler._core.arguments import (
    as_parameters,
    as_whole,
    check_coordinate_precision,
    precision_of,
)
from tf_resampler._core.assertions import require, with_assertions
from tf_resampler._core.axes import reshape
from tf_resampler._core.options import SamplerOptions, parse
from tf_resampler._core.shapes import Size, TensorLike, same, shape_of, size_of, static_sizes
from tf_resampler._frontends.public import public
from tf_resampler.image._batches import as_images, batch_shape
from tf_resampler.image.dense_image_warp import dense_image_warp
from tf_resampler.image.interpolate_spline import check_counts, checked_fit, epsilon_of, in_float64

__all__ = ["sparse_image_warp"]

_SOURCE, _DEST = "source_control_point_locations", "dest_control_point_locations"


def _rim(height: Size, width: Size, per_edge: int) -> tf.Tensor:
    """Returns [1, 4 * per_edge, 2] points on the image's border, evenly spaced from each corner."""
    steps = np.arange(per_edge) / max(per_edge, 1)
    ones = np.ones(per_edge)
    unit = [np.r_[0 * ones, steps, ones, 1 - steps], np.r_[steps, ones, 1 - steps, 0 * ones]]
    return tf.cast(tf.stack([height - 1, width - 1]), tf.float64) * np.stack(unit, 1)[None]


def _pixels(height: Size, width: Size) -> tf.Tensor:
    """Returns every pixel's (y, x), as [1, height * width, 2]."""
    axes = [tf.cast(tf.range(size), tf.float64) for size in (height, width)]
    return reshape(tf.stack(tf.meshgrid(*axes, indexing="ij"), -1), [1, height * width, 2])


@public("sparse_image_warp", scoped=True, without=("indexing", "shared_warp"), fill_mode="nearest")
def sparse_image_warp(
    image: TensorLike,
    source_control_point_locations: TensorLike,
    dest_control_point_locations: TensorLike,
    interpolation_order: int = 2,
    regularization_weight: TensorLike = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
    **options: Unpack[SamplerOptions],
) -> tuple[tf.Tensor, tf.Tensor]:
    """Warps an image smoothly, so that what lay at the source points lands on the destinations.

    `interpolate_spline` spreads the points' displacements into a flow, which `dense_image_warp`
    applies with the keyword options. Memory grows with pixels × points only while a gradient is
    recorded.

    >>> image, source = tf.ones((1, 8, 8, 3)), np.float32([[[1, 1], [1, 6], [6, 3]]])
    >>> warped, flow = tf_resampler.image.sparse_image_warp(image, source, source + 1)
    >>> warped.shape, flow.shape
    (TensorShape([1, 8, 8, 3]), TensorShape([1, 8, 8, 2]))

    Args:
        image: `[B, H, W, C]`, `[H, W, C]` or `[H, W]`.
        source_control_point_locations: `[B, n, 2]`, as (y, x) in pixels. Points of batch 1 apply to
            every image.
        dest_control_point_locations: Where each source point lands, in the same form.
        interpolation_order: As `order` in `interpolate_spline`.
        regularization_weight: As for `interpolate_spline`.
        num_boundary_points: The number of evenly spaced points that are held in place on each of
            the image's four edges. 1 holds the corners, and 2 holds the middles of the edges too.

    Returns:
        The warped image, of the input's shape and dtype, and the flow, `[B, H, W, 2]`.
    """
    parsed = parse(options)
    order = as_whole(interpolation_order, "interpolation_order", 1)
    per_edge = as_whole(num_boundary_points, "num_boundary_points", 0)
    images, restore = as_images(image, "image")
    count, height, width, _ = shape = batch_shape(images)
    batch = reshape(images, shape)
    given = {_SOURCE: source_control_point_locations, _DEST: dest_control_point_locations}
    dtypes = [as_parameters(v, k, precision_of(batch, parsed)).dtype for k, v in given.items()]
    dtype = tf.float64 if tf.float64 in dtypes else tf.float32

    def checks() -> list[tf.Tensor]:
        ends = {k: in_float64(v, k, "B", "n", 2) for k, v in given.items()}
        check_counts(**ends)
        for key, points in ends.items():
            own, message = size_of(points, 0), f"{key} must have image's batch size, or 1; got"
            require(same(own, count) | same(own, 1), message, own, "for", count)
        return list(ends.values())

    source, dest = with_assertions(checks)
    moves = tf.pad(dest - source, [[0, 0], [0, 4 * per_edge], [0, 0]])
    dest = tf.concat([dest, tf.tile(_rim(height, width, per_edge), [size_of(dest, 0), 1, 1])], 1)
    spline = checked_fit(dest, _DEST, moves, order, regularization_weight, epsilon_of(given[_DEST]))
    flow = tf.cast(polyharmonic.evaluate(spline, _pixels(height, width)), dtype)
    flow = reshape(flow, [size_of(flow, 0), height, width, 2])
    warped = dense_image_warp(batch, flow, **options)
    for key, points in given.items():
        warped = check_coordinate_precision(warped, points, key, [height, width])
    flow = tf.broadcast_to(flow, [count, height, width, 2])
    flow.set_shape(static_sizes([count, height, width, 2]))
    return restore(reshape(warped, shape_of(images))), flow
