"""The arguments of one sample, as both backends take them."""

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
    """The places of points that a float32 warp holds too coarsely, in pixels, ordered as the warp's
    components are. Where `used` is true, a point lies at `origin + offset`."""

    used: tf.Tensor
    origin: tf.Tensor  # int32, and zero where it is not used
    offset: tf.Tensor  # about -0.5 to 0.5


class Sampling(NamedTuple):
    """Everything that a sample depends on."""

    data: tf.Tensor
    warp: tf.Tensor
    options: Options
    fill: tf.Tensor | None = None
    image_index: tf.Tensor | None = None  # batch element n samples image `image_index[n]`
    grid: tf.Tensor | None = None  # if `warp` holds matrices: a layout with the result's sizes
    converts_to: tf.DType | None = None  # with matrices: the result's and the fill value's dtype
    single: bool = False  # with one matrix: the data and the result are as `as_example` gives them
    one_matrix: bool = False  # whether the matrix lacks the batch axis
    # For `antialias`, of a warp that matrices made: its derivative along each of the grid's axes.
    steps: tf.Tensor | None = None
    matrix_dtype: tf.DType | None = None  # of those matrices, if the warp is float64
    refinement: Refinement | None = None  # of a float32 warp that matrices made

    def rank(self) -> Size:
        """The number of spatial axes."""
        if self.data.shape.rank is not None:
            return int(self.data.shape.rank - 2)
        return self.rank_by_warp()

    def rank_by_warp(self) -> Size:
        """Failing a static size, a list of modes or orders tells: no other rank would fit it."""
        rank = size_of(self.warp, -1) - (self.grid is not None)
        listed = len(self.options.fill_modes or self.options.order)
        return listed if listed and not isinstance(rank, int) else rank

    def sizes(self) -> list[Size]:
        """Of data's spatial axes; or the longest, if the rank is unknown."""
        if self.data.shape.rank is None:
            return [tf.reduce_max(tf.shape(self.data)[1:-1])]
        return shape_of(self.data)[1:-1]

    def result_dtype(self) -> tf.DType:
        return self.converts_to or self.data.dtype

    def in_floats(self) -> "Sampling":
        """This sampling with no conversion, in floats that hold both the data and the result."""
        dtype = common_floats(self.data.dtype, self.result_dtype())
        fill = None if self.fill is None else tf.cast(self.fill, dtype)
        return self._replace(data=tf.cast(self.data, dtype), fill=fill, converts_to=None)

    def slopes(self, rank: int) -> list["Sampling"]:
        """The derivatives along each component of the warp."""
        return [self._replace(options=self.options.derivative_along(i, rank)) for i in range(rank)]


def as_batch_of_one(example: tf.Tensor, grid: tf.Tensor) -> tf.Tensor:
    """Adds the batch axis that it lacks, and the channels' if it lacks that too."""
    return reshape(example, [1, *shape_of(example), 1][: grid.shape.rank])


def with_batch_axes(s: Sampling) -> Sampling:
    """Gives a `single` example and `one_matrix` the batch axes that they lack."""
    return s._replace(
        data=as_batch_of_one(s.data, s.grid) if s.single else s.data,
        warp=tf.expand_dims(s.warp, 0) if s.one_matrix else s.warp,
        single=False,
        one_matrix=False,
    )


def as_example(batch: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Takes away the axes that `like` lacks."""
    return reshape(batch, shape_of(batch)[1 : 1 + like.shape.rank])


def unshared(s: Sampling) -> Sampling:
    """Broadcasts a warp whose batch may or may not be 1, as TensorFlow's own ops would."""
    if not s.options.shared_warp or static_size(s.warp, 0) == 1:
        return s
    own = s._replace(options=s.options._replace(shared_warp=False))
    if static_size(s.warp, 0) is not None:
        return own
    images, warps = size_of(s.data, 0), size_of(s.warp, 0)
    fits = same(images, warps) | same(warps, 1) | same(images, 1)
    require(fits, "data's batch must be warp's, or either 1; got", images, "and", warps)
    rest = tf.ones([tf.rank(s.warp) - 1], tf.int32)
    warp = s.warp * tf.ones(tf.concat([[images], rest], 0), s.warp.dtype)
    warp.set_shape(tf.TensorShape([None]).concatenate(s.warp.shape[1:]))
    return own._replace(warp=warp)


def layout_of(data: tf.Tensor, channels: int = 0, dtype: tf.DType = tf.float32) -> tf.Tensor:
    """Zeros of data's batch and spatial shape."""
    layout = tf.zeros(tf.concat([tf.shape(data)[:-1], [channels]], 0), dtype)
    layout.set_shape(data.shape[:-1].concatenate([channels]))
    return layout


@functools.lru_cache(maxsize=64)
def _eager_layout(shape: tuple[int, ...]) -> tf.Tensor:
    with tf.device("/CPU:0"):
        return tf.zeros(shape)


def layout_with(batch: Size, sizes: Sequence[Size]) -> tf.Tensor:
    """An empty tensor whose shape tells an op those sizes."""
    shape = (batch, *sizes, 0)
    if tf.executing_eagerly():
        return _eager_layout(tuple(map(int, shape)))
    layout = tf.zeros(shape)
    layout.set_shape(static_sizes(shape))
    return layout
