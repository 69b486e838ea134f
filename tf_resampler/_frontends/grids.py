"""Sampling on normalised grids, with the conventions of PyTorch and of Chainer."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler import _dispatch
from tf_resampler._core import matrices
from tf_resampler._core.arguments import (
    as_coordinates,
    as_data,
    as_fill,
    as_sizes,
    check_pair,
    check_rank,
    precision_of,
    shaped,
)
from tf_resampler._core.axes import move_channels, reshape
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.options import (
    CHANNELS_FIRST,
    INTERPOLATIONS,
    Options,
    SamplerOptions,
    flag,
    parse,
    translate,
)
from tf_resampler._core.shapes import TensorLike, size_of, static_size, static_sizes
from tf_resampler._frontends.public import public

# In PyTorch and ONNX, "bicubic" and "cubic" mean the Keys kernel with a = -0.75.
_MODES = {**INTERPOLATIONS, "bicubic": "cubic_sharp", "cubic": "cubic_sharp"}
_PADDINGS = {"zeros": "constant", "border": "nearest", "reflection": "reflect", "wrap": "wrap"}


def grid_options(
    mode: str, padding_mode: str | Sequence[str], align_corners: bool, options: Mapping[str, Any]
) -> Options:
    """Translates PyTorch's names for `grid_sample`'s settings into the sampler's options."""
    corners = flag("align_corners", align_corners)
    paddings = {**_PADDINGS, "reflection": "mirror"} if corners else _PADDINGS
    fill_mode: str | list[str]
    if isinstance(padding_mode, list | tuple) and padding_mode:
        fill_mode = [translate("padding_mode", name, paddings) for name in padding_mode]
    else:
        fill_mode = translate("padding_mode", padding_mode, paddings)
    interpolation, coordinates = translate("mode", mode, _MODES), "corners" if corners else "edges"
    parsed = parse(options, coordinates, interpolation=interpolation, fill_mode=fill_mode)
    # PyTorch reflects a coordinate before it rounds it.
    return parsed._replace(reflect_ties=True) if interpolation == "nearest" else parsed


@public("grid_sample", without=("interpolation", "fill_mode"))
def grid_sample(
    input: TensorLike,
    grid: TensorLike,
    mode: str = "bilinear",
    padding_mode: str | Sequence[str] = "zeros",
    align_corners: bool = False,
    *,
    data_format: str = "channels_last",
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Samples `input` on a normalised grid, as PyTorch and ONNX do.

    A coordinate that misses a pixel centre only by rounding is snapped to that centre, so an
    identity grid returns the input exactly.

    >>> image = np.float32([[1, 2], [3, 4]])[None, ..., None]
    >>> grid = [[[[0.0, 0.0], [0.5, -0.5]]]]  # the image's centre, and the top right pixel's
    >>> tf_resampler.grid_sample(image, grid).numpy().ravel().tolist()
    [2.5, 2.0]

    Args:
        input: `[B, H, W, C]` or `[B, D, H, W, C]`.
        grid: `[B, h, w, 2]` or `[B, d, h, w, 3]`, ordered (x, y, z); the image spans -1 to 1.
        mode: `"bilinear"`, `"nearest"`, `"bicubic"`, or another of `resampler`'s interpolations.
            Here `"bicubic"` and `"cubic"` both mean Keys with a = -0.75, in 3-D too, as in PyTorch
            and ONNX. For a = -0.5, use `"keyscubic"`.
        padding_mode: `"zeros"`, `"border"`, `"reflection"` or `"wrap"`; or a list of one per
            spatial axis.
        align_corners: If true, -1 and 1 are the centres of the outermost pixels. If false, -1 and 1
            are the outer edges of those pixels.
        data_format: With `"channels_first"`, `input` and the result have PyTorch's layout. The
            kernels read that layout in place. Two transposes are needed only with `antialias`,
            `skip_nan`, a prefiltered spline, a fill value per channel, or one image for many grids.

    Returns:
        `[B, h, w, C]` or `[B, d, h, w, C]`, of input's dtype.
    """
    parsed = grid_options(mode, padding_mode, align_corners, options)
    channels_first = translate("data_format", data_format, CHANNELS_FIRST)
    input = as_data(input, "input")
    grid = as_coordinates(grid, "grid", precision_of(input, parsed))
    check_pair(input, grid, ("input", "grid"), parsed.shared_warp)
    return _dispatch.sample(input, grid, parsed, options["fill_value"], None, None, channels_first)


@public("affine_grid")
def affine_grid(theta: TensorLike, size: TensorLike, align_corners: bool = False) -> tf.Tensor:
    """Makes the grid for `grid_sample` from affine matrices, as PyTorch does.

    >>> identity = [[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]]
    >>> tf_resampler.affine_grid(identity, (1, 2)).numpy().tolist()
    [[[[-0.5, 0.0], [0.5, 0.0]]]]

    Args:
        theta: `[B, 2, 3]` or `[B, 3, 4]`: matrices that map the output's normalised (x, y, z, 1) to
            the input's normalised coordinates. One matrix with no batch axis gives one grid.
        size: The output's spatial shape: `[H, W]` or `[D, H, W]`.
        align_corners: As for `grid_sample`. Give both functions the same value.

    Returns:
        `[B, H, W, 2]` or `[B, D, H, W, 3]`: float64 if theta is, and otherwise float32.
    """
    theta = as_coordinates(theta, "theta")
    if theta.shape.rank == 2:
        return affine_grid(theta[None], size, align_corners)[0]
    rows = static_size(theta, 1) if theta.shape.rank == 3 else None
    sizes = as_sizes(size, "size", [rows] if rows in (1, 2, 3) else [1, 2, 3])
    theta = shaped(theta, "theta", "B", len(sizes), len(sizes) + 1)
    dtype = sum_dtype(theta.dtype)
    coordinates = "corners" if flag("align_corners", align_corners) else "edges"
    theta = tf.cast(theta, dtype)
    grid = matrices.map_grid(theta, [matrices.places(n, coordinates, theta) for n in sizes[::-1]])
    grid.set_shape([None, *static_sizes(sizes), len(sizes)])
    return grid


@public("spatial_transformer_sampler")
def spatial_transformer_sampler(
    x: TensorLike,
    grid: TensorLike,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Samples `x` on a normalised grid, as Chainer and cuDNN do.

    >>> x = np.float32([[1, 2], [3, 4]])[None, None]
    >>> grid = np.float32([1, -1]).reshape(1, 2, 1, 1)  # the centre of the top right pixel
    >>> tf_resampler.spatial_transformer_sampler(x, grid).numpy().tolist()
    [[[[2.0]]]]

    Args:
        x: `[B, C, H, W]`.
        grid: `[B, 2, h, w]`, ordered (x, y); -1 and 1 are the centres of the outermost pixels.

    Returns:
        `[B, C, h, w]`, of x's dtype.
    """
    parsed = parse(options, "corners")
    x = shaped(as_data(x, "x"), "x", "B", "C", "H", "W")
    grid = shaped(as_coordinates(grid, "grid", precision_of(x, parsed)), "grid", "B", 2, "h", "w")
    grid = move_channels(grid, True)
    check_pair(x, grid, ("x", "grid"), parsed.shared_warp)
    return _dispatch.sample(x, grid, parsed, options["fill_value"], channels_first=True)


def sample_by_theta(
    image: tf.Tensor,
    theta: TensorLike,
    size: Sequence[int] | None,
    options: Options,
    fill_value: TensorLike,
    channels_first: bool,
) -> tf.Tensor:
    """Computes `grid_sample(image, affine_grid(theta, size))` with no grid in memory.

    `theta` is [B, R, R + 1], or [B, R * (R + 1)] with each matrix flattened.
    """
    theta = as_coordinates(theta, "theta")
    theta, fill = tf.cast(theta, sum_dtype(theta.dtype)), as_fill(fill_value, image.dtype)
    check_rank(image, "image")
    axes = tf.rank(image) if image.shape.rank is None else image.shape.rank
    rank = len(size) if size else axes - 2
    if isinstance(rank, int):
        spatial = "DHW"[-rank:]
        image = shaped(image, "image", *("BC" + spatial if channels_first else f"B{spatial}C"))
        if theta.shape.rank is not None:
            entries = [rank, rank + 1] if theta.shape.rank == 3 else [rank * (rank + 1)]
            theta = shaped(theta, "theta", "B", *entries)
    if theta.shape.rank != 3:
        theta = reshape(theta, [size_of(theta, 0), rank, rank + 1])
    return _dispatch.sample_by_matrix(
        image, theta, size, options, fill, channels_first=channels_first
    )
