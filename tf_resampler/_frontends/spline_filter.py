"""`spline_filter`: the prefilter of the interpolating splines, as a function of its own."""

from collections.abc import Sequence

import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core.arguments import as_data, as_whole, check_rank
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import branch_on_rank
from tf_resampler._core.dtypes import promote
from tf_resampler._core.options import PERIODIC, choose
from tf_resampler._core.shapes import TensorLike, is_tensor, same
from tf_resampler._core.splines import check_modes
from tf_resampler._frontends.public import public


@public("spline_filter")
def spline_filter(
    data: TensorLike,
    degree: int = 3,
    *,
    fill_mode: str | Sequence[str] = "mirror",
    rank: int | None = None,
) -> tf.Tensor:
    """Computes the B-spline coefficients of `data`, for data that is sampled many times.

    Sampling the coefficients with `"bspline3"` and the same `fill_mode` equals sampling the data
    with `"spline3"`, but does not repeat the prefilter. The other degrees work alike.

    >>> coefficients = tf_resampler.spline_filter(np.float32([1, 5, 2, 4])[None, :, None])
    >>> options = {"interpolation": "bspline3", "fill_mode": "mirror"}
    >>> round(float(tf_resampler.resampler(coefficients, [[1.0]], **options)[0, 0]), 3)
    5.0

    Args:
        data: `[B, W, C]`, `[B, H, W, C]` or `[B, D, H, W, C]`. Given `rank`, the batch axis may be
            left out.
        degree: The spline's degree, from 2 to 5.
        fill_mode: `"wrap"`, `"mirror"` or `"reflect"`; or a list of one per spatial axis. Under
            `"constant"` and `"nearest"` the coefficients would not fit the data's shape.
        rank: The number of spatial axes. Without `rank` the first axis is the batch, so an image
            `[H, W, C]` would be filtered as H separate rows. Give such an image `rank=2`.

    Returns:
        A tensor of data's shape, in float32. Float64 and complex data keep their dtype.
    """
    if is_tensor(degree) or degree not in (2, 3, 4, 5):
        raise ValueError(f"degree must be 2, 3, 4 or 5; got {degree!r}")
    listed = isinstance(fill_mode, list | tuple)
    modes = [choose("fill_mode", mode, PERIODIC) for mode in (fill_mode if listed else [fill_mode])]
    data = as_data(data)
    if data.dtype.is_bool:
        raise TypeError("bool data has no spline")

    def build(rank: int) -> tf.Tensor:
        check_modes(modes if listed else (), rank)
        result = promote(data)
        for axis in range(rank):
            result = _dispatch.prefilter(result, -2 - axis, int(degree), modes[-1 - axis * listed])
        return result

    if rank is not None:
        rank = as_whole(rank, "rank", 1, 3)
        axes = tf.rank(data) if data.shape.rank is None else data.shape.rank
        message = f"with rank={rank}, data must have {rank} spatial axes and a channel axis, and "
        message += f"may have a batch axis; got {data.shape}"
        require(same(axes, rank + 1) | same(axes, rank + 2), message)
        return build(rank)
    check_rank(data)
    if data.shape.rank is not None or listed:
        return build(len(modes) if data.shape.rank is None else data.shape.rank - 2)
    return branch_on_rank(tf.rank(data) - 2, build)
