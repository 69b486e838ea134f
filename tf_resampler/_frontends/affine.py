"""`affine_transform`: resampling by an affine or a perspective matrix, in 1-D to 3-D."""

import functools

import numpy as np
import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler import _dispatch
from tf_resampler._core.arguments import as_data, as_fill, as_map, as_sizes, holds_tensors
from tf_resampler._core.axes import reshape
from tf_resampler._core.options import SamplerOptions, changed, flag, parse
from tf_resampler._core.shapes import TensorLike, shape_of, static_shape, static_value
from tf_resampler._frontends.public import public


@functools.lru_cache(maxsize=256)
def _ranks_that_fit(data_axes: int | None, matrix_shape: tuple[int | None, ...]) -> list[int]:
    """Lists the numbers of spatial axes that fit both the data's rank and the matrix's shape."""
    return [
        rank
        for rank in (1, 2, 3)
        if len(matrix_shape) in (2, 3)
        and matrix_shape[-1] in (None, rank + 1)
        and matrix_shape[-2] in (None, rank, rank + 1)
        and (data_axes in (None, rank + 2) or data_axes == matrix_shape[-1] == rank + 1)
    ]


@public("affine_transform", without=("shared_warp",))
def affine_transform(
    data: TensorLike,
    matrix: TensorLike,
    size: TensorLike = None,
    *,
    clip_behind: bool = False,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Samples `data` where `matrix` sends each pixel of the result.

    No tensor of coordinates is held in memory. With `indexing="ij"` the matrix is that of
    `scipy.ndimage.affine_transform`. With the default `indexing="xy"`, the matrix is that of
    OpenCV's `warpAffine` and `warpPerspective` with an inverse map.

    >>> image = np.float32([[1, 2, 3], [4, 5, 6]])[..., None]
    >>> matrix = [[1, 0, 1], [0, 1, 0]]  # pixel (x, y) reads (x + 1, y)
    >>> tf_resampler.affine_transform(image, matrix)[..., 0].numpy().tolist()
    [[2.0, 3.0, 0.0], [5.0, 6.0, 0.0]]

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`. The batch axis may be left out.
        matrix: `[R, R + 1]`, or `[R + 1, R + 1]` for a perspective, with or without a batch axis.
            The matrix multiplies (x, y, z, 1), in pixels. Any multiple of a perspective matrix, a
            negative one too, gives the same result. The matrix's last row gives the divisor of the
            perspective, and a pixel whose divisor is zero gets `fill_value`.
        size: The result's spatial shape; by default data's.
        clip_behind: Set this for a camera matrix, whose sign has a meaning. A pixel whose divisor
            is negative then counts as behind the camera, and gets `fill_value` too.

    Returns:
        `[B, *size, C]`, of data's dtype. The batch axis is left out if both arguments lack it.
    """
    parsed = changed(parse(options), sees_behind=not flag("clip_behind", clip_behind))
    data, is_embedded = as_data(data), not (tf.executing_eagerly() or holds_tensors(matrix))
    matrix = as_map(matrix, "matrix", data, parsed)
    shape = static_shape(matrix)
    if shape is None:
        matrix = tf.reshape(matrix, tf.concat([[-1], tf.shape(matrix)[-2:]], 0))
        shape = [None] * 3
        matrix.set_shape(shape)
    axes = data.shape.rank
    ranks = _ranks_that_fit(axes, tuple(shape))
    if not ranks:
        raise ValueError(
            "data must have R spatial axes and a channel axis, and matrix must be [R, R + 1] or "
            "[R + 1, R + 1]; either may have a batch axis too; "
            f"got data {data.shape} and matrix {shape}"
        )
    rank, sizes = ranks[0], None if size is None else as_sizes(size, "size", ranks)
    # Embed a constant matrix in the graph, where an export can read it. A last row of
    # (0, ..., 0, 1) is dropped, which marks the matrix as affine.
    if is_embedded:
        known = static_value(matrix).reshape(-1, *shape[-2:])
        matrix = tf.constant(
            known[:, :rank] if (known[:, rank:] == np.eye(rank + 1)[rank]).all() else known
        )
    single = axes == rank + 1
    if single and len(shape) == 3:
        data, single = reshape(data, [1, *shape_of(data)]), False
    sizes = shape_of(data)[:-1] if single and sizes is None else sizes
    fill = as_fill(options["fill_value"], data.dtype)
    return _dispatch.sample_by_matrix(data, matrix, sizes, parsed, fill, single=single)
