"""The arguments of one call of the sampler, as both backends take them."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.dtypes import common_floats
from tf_resampler._core.options import Options
from tf_resampler._core.shapes import Size, same, shape_of, size_of, static_size, static_sizes


class Refinement(NamedTuple):
    """Precise positions, in pixels, for points that a float32 warp holds too coarsely.

    Each field has the warp's shape. Where `used` is true, the coordinate is `origin + offset`.
    """

    used: tf.Tensor
    origin: tf.Tensor  # int32; zero where `used` is false
    offset: tf.Tensor  # about -0.5 to 0.5


class Sampling(NamedTuple):
    """Everything that a sample depends on."""

    data: tf.Tensor
    warp: tf.Tensor
    options: Options
    fill: tf.Tensor | None = None
    image_index: tf.Tensor | None = None  # batch element n samples image `image_index[n]`
    # Set if `warp` holds matrices: an empty tensor whose shape gives the result's spatial sizes.
    grid: tf.Tensor | None = None
    # Only if `warp` holds matrices: the dtype of the result and of the fill value, where that
    # differs from the data's dtype.
    converts_to: tf.DType | None = None
    # Only if `warp` is a single matrix: whether the data and the result lack the batch axis, and
    # perhaps the channel axis.
    single: bool = False
    one_matrix: bool = False  # whether the matrix lacks the batch axis
    # The last three fields describe a warp that was computed from matrices. `steps` is the warp's
    # derivative along each axis of the grid, which `antialias` needs.
    steps: tf.Tensor | None = None
    matrix_dtype: tf.DType | None = None  # the matrices' dtype, if the warp is float64
    refinement: Refinement | None = None  # more precise positions, if the warp is float32

    def rank(self) -> Size:
        """The number of spatial axes."""
        if self.data.shape.rank is not None:
            return int(self.data.shape.rank - 2)
        return self.rank_by_warp()

    def rank_by_warp(self) -> Size:
        """The number of spatial axes, read from the warp's last axis.

        If that size is not static, a per-axis list of fill modes or derivative orders gives the
        rank.
        """
        rank = size_of(self.warp, -1) - (self.grid is not None)
        listed = len(self.options.fill_modes or self.options.order)
        return listed if listed and not isinstance(rank, int) else rank

    def sizes(self) -> list[Size]:
        """The data's spatial sizes or, if its rank is unknown, only the largest of them."""
        if self.data.shape.rank is None:
            return [tf.reduce_max(tf.shape(self.data)[1:-1])]
        return shape_of(self.data)[1:-1]

    def result_dtype(self) -> tf.DType:
        return self.converts_to or self.data.dtype

    def in_floats(self) -> "Sampling":
        """Casts the data and the fill value to floats that hold both the data and the result."""
        dtype = common_floats(self.data.dtype, self.result_dtype())
        fill = None if self.fill is None else tf.cast(self.fill, dtype)
        return self._replace(data=tf.cast(self.data, dtype), fill=fill, converts_to=None)

    def slopes(self, rank: int) -> list["Sampling"]:
        """Returns one sampling per component of the warp, which gives the derivative along it."""
        return [self._replace(options=self.options.derivative_along(i, rank)) for i in range(rank)]


def as_batch_of_one(example: tf.Tensor, grid: tf.Tensor) -> tf.Tensor:
    """Gives one example a batch axis and, if it then has fewer axes than `grid`, a channel axis."""
    return reshape(example, [1, *shape_of(example), 1][: grid.shape.rank])


def with_batch_axes(s: Sampling) -> Sampling:
    """Adds a batch axis to the data if `s.single`, and to the matrix if `s.one_matrix`."""
    return s._replace(
        data=as_batch_of_one(s.data, s.grid) if s.single else s.data,
        warp=tf.expand_dims(s.warp, 0) if s.one_matrix else s.warp,
        single=False,
        one_matrix=False,
    )


def as_example(batch: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Undoes `as_batch_of_one`: drops the batch axis, and the channel axis if `like` has none."""
    return reshape(batch, shape_of(batch)[1 : 1 + like.shape.rank])


def unshared(s: Sampling) -> Sampling:
    """Turns `shared_warp` off, unless the warp's batch size is known to be 1.

    A warp whose batch size is unknown is broadcast against the data's batch.
    """
    if not s.options.shared_warp or static_size(s.warp, 0) == 1:
        return s
    own = s._replace(options=s.options._replace(shared_warp=False))
    if static_size(s.warp, 0) is not None:
        return own
    images, warps = size_of(s.data, 0), size_of(s.warp, 0)
    fits = same(images, warps) | same(warps, 1) | same(images, 1)
    message = "data's batch must be warp's, unless one of the two is 1; got"
    require(fits, message, images, "and", warps)
    rest = tf.ones([tf.rank(s.warp) - 1], tf.int32)
    warp = s.warp * tf.ones(tf.concat([[images], rest], 0), s.warp.dtype)
    warp.set_shape(tf.TensorShape([None]).concatenate(s.warp.shape[1:]))
    return own._replace(warp=warp)


def layout_of(data: tf.Tensor, channels: int = 0, dtype: tf.DType = tf.float32) -> tf.Tensor:
    """Returns zeros with `data`'s batch and spatial shape. By default they have no channels."""
    layout = tf.zeros(tf.concat([tf.shape(data)[:-1], [channels]], 0), dtype)
    layout.set_shape(data.shape[:-1].concatenate([channels]))
    return layout


@functools.lru_cache(maxsize=64)
def _eager_layout(shape: tuple[int, ...]) -> tf.Tensor:
    with tf.device("/CPU:0"):
        return tf.zeros(shape)


def layout_with(batch: Size, sizes: Sequence[Size]) -> tf.Tensor:
    """Returns a layout: an empty tensor, [batch, *sizes, 0], whose shape passes sizes to an op."""
    shape = (batch, *sizes, 0)
    if tf.executing_eagerly():
        return _eager_layout(tuple(map(int, shape)))
    layout = tf.zeros(shape)
    layout.set_shape(static_sizes(shape))
    return layout
