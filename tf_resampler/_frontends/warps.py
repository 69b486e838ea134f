"""Addons' warps by a flow and by query points."""

import tensorflow as tf

from tf_resampler._core.arguments import as_coordinates, as_data, shaped
from tf_resampler._core.options import choose, parse
from tf_resampler._core.shapes import TensorLike
from tf_resampler._dispatch import sample
from tf_resampler._frontends.symbolic import accepts_keras_tensors


@accepts_keras_tensors
def dense_image_warp(
    image: TensorLike,
    flow: TensorLike,
    name: str | None = None,
    *,
    interpolation: str = "linear",
    fill_mode: str = "nearest",
    fill_value: TensorLike = 0.0,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
) -> tf.Tensor:
    """Warps an image or a volume by a flow: `output[b, p] = image[b, p - flow[b, p]]`.

    The keyword options are those of `resampler`. As in Addons, the edges are clamped by default.

    Args:
        image: `[B, H, W, C]` or `[B, D, H, W, C]`.
        flow: `[B, H, W, 2]` or `[B, D, H, W, 3]`, in pixels, ordered as the axes are: (y, x) or
            (z, y, x).
        name: The op's name.

    Returns:
        A tensor of image's dtype and spatial shape.
    """
    options = parse(interpolation, fill_mode, gradient, smoothing, "flow")
    return sample(image, flow, options, fill_value, name)


@accepts_keras_tensors
def interpolate_bilinear(
    grid: TensorLike,
    query_points: TensorLike,
    indexing: str = "ij",
    name: str | None = None,
    *,
    fill_mode: str = "nearest",
    fill_value: TensorLike = 0.0,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
) -> tf.Tensor:
    """Samples an image at a list of points.

    The keyword options are those of `resampler`. As in Addons, the edges are clamped by default.

    Args:
        grid: `[B, H, W, C]`.
        query_points: `[B, N, 2]`, in pixels.
        indexing: `"ij"` if a point is (row, column), or `"xy"` if it is (column, row).
        name: The op's name.

    Returns:
        `[B, N, C]`, of grid's dtype.
    """
    options = parse("linear", fill_mode, gradient, smoothing)
    rows_first = choose("indexing", indexing, ("ij", "xy")) == "ij"
    grid = shaped(as_data(grid, "grid"), "grid", "B", "H", "W", "C")
    points = as_coordinates(query_points, "query_points", grid.dtype)
    points = shaped(points, "query_points", "B", "N", 2)
    return sample(
        grid, tf.reverse(points, [-1]) if rows_first else points, options, fill_value, name
    )
