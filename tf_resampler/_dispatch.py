"""The three operations that front ends are built from, each on the backend that suits the call."""

import tensorflow as tf

from tf_resampler import _backend
from tf_resampler._core import arguments
from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling
from tf_resampler._core.shapes import TensorLike
from tf_resampler._core.sparse import Matrix
from tf_resampler._native import ops as native_sampler
from tf_resampler._native import sparse as native_sparse
from tf_resampler._portable import sampler as portable_sampler
from tf_resampler._portable import sparse as portable_sparse
from tf_resampler._tf_private import EagerTensor


def sample(
    data: TensorLike,
    warp: TensorLike,
    options: Options,
    fill_value: TensorLike = 0.0,
    name: str | None = None,
    image_index: tf.Tensor | None = None,
) -> tf.Tensor:
    """Batch element n samples image `image_index[n]`."""
    # The commonest arguments need no conversion, which a small eager call would notice.
    if not (type(data) is EagerTensor and data.dtype is tf.float32):
        data = arguments.as_data(data)
    if not (type(warp) is EagerTensor and warp.dtype is tf.float32):
        warp = arguments.as_coordinates(warp, "warp", data.dtype)
    plain_zero = type(fill_value) is float and fill_value == 0
    fill = None if plain_zero else arguments.as_fill(fill_value, data.dtype)
    path = native_sampler if _backend.is_native(data) else portable_sampler
    return path.sample(Sampling(data, warp, options, fill, image_index), name)


def splat(s: Sampling, values: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """The transpose of `sample`. `s.data` only gives the result's shape: see `layout_of`."""
    return (native_sampler if _backend.is_native(values) else portable_sampler).splat(
        s, values, name
    )


def multiply(data: tf.Tensor, matrix: Matrix, axis: int) -> tf.Tensor:
    """`axis`, counted from the end, has the matrix's columns before and its rows afterwards."""
    return (native_sparse if _backend.is_native(data) else portable_sparse).multiply(
        data, matrix, axis
    )
