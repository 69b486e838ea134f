"""`dense_image_warp` and `interpolate_bilinear`, under Addons' module path."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler import _dispatch
from tf_resampler._core.arguments import as_coordinates, as_data, check_pair, precision_of, shaped
from tf_resampler._core.axes import reshape
from tf_resampler._core.options import SamplerOptions, parse
from tf_resampler._core.shapes import TensorLike, shape_of, size_of, static_shape, static_sizes
from tf_resampler._frontends.public import public
from tf_resampler._frontends.uncovered import explain_missing
from tf_resampler.image._tracing import add_tracing

__all__ = ["dense_image_warp", "interpolate_bilinear"]


def _at_every_pixel(flow: tf.Tensor, image: tf.Tensor, spatial: slice) -> tf.Tensor:
    """Broadcasts the flow over the image's axes in `spatial`."""
    ours, theirs = static_shape(flow), static_shape(image)
    if ours is None or theirs is None or (ours[1:-1] == theirs[spatial] and None not in ours[1:-1]):
        return flow
    pairs = zip(ours[1:-1], theirs[spatial], strict=False)
    if len(ours) != len(theirs) or any(
        n not in (None, 1, size) and size is not None for n, size in pairs
    ):
        raise ValueError(
            f"flow must have image's spatial shape; got image {image.shape} and flow {flow.shape}"
        )
    shape = [size_of(flow, 0), *shape_of(image)[spatial], len(ours) - 2]
    flow = tf.broadcast_to(flow, shape)
    flow.set_shape(static_sizes(shape))
    return flow


def warp_by_flow(
    image: TensorLike,
    flow: TensorLike,
    options: Mapping[str, Any],
    name: str | None = None,
    channels_first: bool = False,
) -> tf.Tensor:
    """Implements `dense_image_warp` for either data format. The flow's components are last."""
    parsed = parse(options, "flow")
    image = as_data(image, "image")
    flow = as_coordinates(flow, "flow", precision_of(image, parsed))
    if image.shape.rank and flow.shape.rank is not None and flow.shape.rank < image.shape.rank:
        flow = reshape(flow, [1] * (image.shape.rank - flow.shape.rank) + shape_of(flow))
    check_pair(image, flow, ("image", "flow"), parsed.shared_warp)
    flow = _at_every_pixel(flow, image, slice(2, None) if channels_first else slice(1, -1))
    return _dispatch.sample(image, flow, parsed, options["fill_value"], name, None, channels_first)


@public("dense_image_warp", fill_mode="nearest", indexing="ij", shared_warp=True)
def dense_image_warp(
    image: TensorLike,
    flow: TensorLike,
    name: str | None = None,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Warps an image or a volume by a flow: `output[b, p] = image[b, p - flow[b, p]]`.

    As in Addons, the edges are clamped by default, and a flow of batch 1 applies to every image.
    Giving a `fill_value` with neither `fill_mode` nor `cutoff` selects `fill_mode="constant"`.

    >>> image = np.float32([[1, 2, 3]])[None, ..., None]
    >>> flow = np.tile(np.float32([0, 1]), (1, 1, 3, 1))  # (dy, dx) at each pixel
    >>> tf_resampler.image.dense_image_warp(image, flow).numpy().ravel().tolist()
    [1.0, 1.0, 2.0]

    Args:
        image: `[B, H, W, C]` or `[B, D, H, W, C]`.
        flow: `[B, H, W, 2]` or `[B, D, H, W, 3]`, in pixels, ordered as the axes are: (y, x) or
            (z, y, x), unless `indexing` is `"xy"`. An axis of size 1 is broadcast.
        name: The op's name.

    Returns:
        A tensor of image's dtype and spatial shape.
    """
    return warp_by_flow(image, flow, options, name)


@public(
    "interpolate_bilinear",
    without=("interpolation", "indexing", "antialias"),
    fill_mode="nearest",
    shared_warp=True,
)
def interpolate_bilinear(  # type: ignore[misc]  # Addons takes `indexing` by position
    grid: TensorLike,
    query_points: TensorLike,
    indexing: str = "ij",
    name: str | None = None,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Samples an image at a list of points.

    As in Addons, the edges are clamped by default, and points of batch 1 apply to every image.
    Giving a `fill_value` with neither `fill_mode` nor `cutoff` selects `fill_mode="constant"`.

    >>> image = np.float32([[1, 2], [3, 4]])[None, ..., None]
    >>> tf_resampler.image.interpolate_bilinear(image, [[[1.0, 0.5]]]).numpy().tolist()
    [[[3.5]]]

    Args:
        grid: `[B, H, W, C]`.
        query_points: `[B, N, 2]`, in pixels.
        indexing: `"ij"` if a point is (row, column), or `"xy"` if it is (column, row).
        name: The op's name.

    Returns:
        `[B, N, C]`, of grid's dtype.
    """
    parsed = parse(options, indexing=indexing)
    grid = shaped(as_data(grid, "grid"), "grid", "B", "H", "W", "C")
    points = as_coordinates(query_points, "query_points", precision_of(grid, parsed))
    points = shaped(points, "query_points", "B", "N", 2)
    check_pair(grid, points, ("grid", "query_points"), parsed.shared_warp)
    return _dispatch.sample(grid, points, parsed, options["fill_value"], name)


add_tracing(dense_image_warp)
add_tracing(interpolate_bilinear)

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
