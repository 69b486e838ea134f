"""Sampling on normalised grids, with the conventions of PyTorch and of Chainer."""

import tensorflow as tf

from tf_resampler._core.arguments import as_coordinates, as_data, as_sizes, shaped
from tf_resampler._core.dtypes import sum_dtype
from tf_resampler._core.options import INTERPOLATIONS, Options, parse, translate
from tf_resampler._core.shapes import Size, TensorLike, static_sizes
from tf_resampler._dispatch import sample
from tf_resampler._frontends import affine
from tf_resampler._frontends.symbolic import accepts_keras_tensors

# PyTorch and ONNX mean a = -0.75 by these two.
_MODES = {**INTERPOLATIONS, "bicubic": "cubic_sharp", "cubic": "cubic_sharp"}
_PADDINGS = {"zeros": "constant", "border": "nearest", "reflection": "reflect"}
_CHANNELS_FIRST = {"channels_last": False, "channels_first": True}


def grid_options(
    mode: str, padding_mode: str, align_corners: bool, gradient: str, smoothing: float
) -> Options:
    fill_mode = translate("padding_mode", padding_mode, _PADDINGS)
    if align_corners not in (None, False, True):
        raise ValueError(f"align_corners must be True or False; got {align_corners!r}")
    if align_corners and fill_mode == "reflect":
        fill_mode = "mirror"
    interpolation = translate("mode", mode, _MODES)
    coordinates = "corners" if align_corners else "edges"
    options = parse(interpolation, fill_mode, gradient, smoothing, coordinates)
    # PyTorch reflects a coordinate before it rounds it.
    return options._replace(reflect_ties=True) if interpolation == "nearest" else options


def _move_channels(tensor: tf.Tensor, to_last: bool) -> tf.Tensor:
    rank = tensor.shape.rank
    if rank is None:
        rank = tf.rank(tensor)
        rest = [tf.range(2, rank), [1]] if to_last else [[rank - 1], tf.range(1, rank - 1)]
        return tf.transpose(tensor, tf.concat([[0], *rest], 0))
    return tf.transpose(
        tensor, [0, *range(2, rank), 1] if to_last else [0, rank - 1, *range(1, rank - 1)]
    )


@accepts_keras_tensors
def grid_sample(
    input: TensorLike,
    grid: TensorLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    data_format: str = "channels_last",
    fill_value: TensorLike = 0.0,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
) -> tf.Tensor:
    """Samples `input` on a normalised grid, as PyTorch and ONNX do.

    `fill_value`, `gradient` and `smoothing` are those of `resampler`. A coordinate that misses a
    pixel centre only by rounding is on it, so an identity grid returns the input exactly.

    Args:
        input: `[B, H, W, C]` or `[B, D, H, W, C]`.
        grid: `[B, h, w, 2]` or `[B, d, h, w, 3]`, ordered (x, y, z); the image spans -1 to 1.
        mode: `"bilinear"`, `"nearest"`, `"bicubic"` (Keys with a = -0.75, in 3-D too), or another
            of `resampler`'s interpolations.
        padding_mode: `"zeros"`, `"border"` or `"reflection"`.
        align_corners: Whether -1 and 1 are the centres of the outermost pixels, or their edges.
        data_format: With `"channels_first"`, `input` and the result have PyTorch's layout, at the
            cost of two transposes.

    Returns:
        `[B, h, w, C]` or `[B, d, h, w, C]`, of input's dtype.
    """
    options = grid_options(mode, padding_mode, align_corners, gradient, smoothing)
    channels_first = translate("data_format", data_format, _CHANNELS_FIRST)
    if not channels_first:
        return sample(input, grid, options, fill_value)
    input = as_data(input, "input")
    if input.shape.rank not in (None, 3, 4, 5):
        raise ValueError(f"input must be [B, C, H, W] or [B, C, D, H, W]; got {input.shape}")
    return _move_channels(sample(_move_channels(input, True), grid, options, fill_value), False)


def _normalised_centres(size: Size, align_corners: bool, dtype: tf.DType) -> tf.Tensor:
    # Whole numbers and one division, so that each is the nearest float to its true value.
    twice_from_middle = tf.cast(tf.range(1 - size, size + 1, 2)[:size], dtype)
    return twice_from_middle / tf.cast(tf.maximum(size - 1 if align_corners else size, 1), dtype)


@accepts_keras_tensors
def affine_grid(theta: TensorLike, size: TensorLike, align_corners: bool = False) -> tf.Tensor:
    """Makes the grid for `grid_sample` from affine matrices, as PyTorch does.

    Args:
        theta: `[B, 2, 3]` or `[B, 3, 4]`. It maps the output's normalised (x, y, z, 1) to the
            input's.
        size: The output's spatial shape: `[H, W]` or `[D, H, W]`.
        align_corners: As for `grid_sample`; give both the same value.

    Returns:
        `[B, H, W, 2]` or `[B, D, H, W, 3]`: float64 if theta is, and otherwise float32.
    """
    theta = as_coordinates(theta, "theta")
    rows = theta.shape[1] if theta.shape.rank == 3 else None
    sizes = as_sizes(size, "size", [rows] if rows in (1, 2, 3) else [1, 2, 3])
    theta = shaped(theta, "theta", "B", len(sizes), len(sizes) + 1)
    dtype = sum_dtype(theta.dtype)
    axes = [_normalised_centres(n, align_corners, dtype) for n in sizes[::-1]]
    grid = affine.map_grid(tf.cast(theta, dtype), axes)
    grid.set_shape([None, *static_sizes(sizes), len(sizes)])
    return grid


@accepts_keras_tensors
def spatial_transformer_sampler(
    x: TensorLike,
    grid: TensorLike,
    *,
    interpolation: str = "linear",
    fill_mode: str = "constant",
    fill_value: TensorLike = 0.0,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
) -> tf.Tensor:
    """Samples `x` on a normalised grid, as Chainer and cuDNN do.

    The keyword options are those of `resampler`.

    Args:
        x: `[B, C, H, W]`.
        grid: `[B, 2, h, w]`, ordered (x, y); -1 and 1 are the centres of the outermost pixels.

    Returns:
        `[B, C, h, w]`, of x's dtype.
    """
    options = parse(interpolation, fill_mode, gradient, smoothing, "corners")
    x = shaped(as_data(x, "x"), "x", "B", "C", "H", "W")
    grid = shaped(as_coordinates(grid, "grid", x.dtype), "grid", "B", 2, "h", "w")
    return _move_channels(
        sample(_move_channels(x, True), _move_channels(grid, True), options, fill_value), False
    )
