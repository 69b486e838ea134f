"""The arguments of one sample, as both backends take them."""

from typing import NamedTuple

import tensorflow as tf

from tf_resampler._core.options import Options


class Sampling(NamedTuple):
    """Everything that a sample depends on."""

    data: tf.Tensor
    warp: tf.Tensor
    options: Options
    fill: tf.Tensor | None = None
    image_index: tf.Tensor | None = None

    def slopes(self, rank: int) -> list["Sampling"]:
        """The derivatives along each component of the warp."""
        return [self._replace(options=self.options.raised(i, rank)) for i in range(rank)]


def layout_of(data: tf.Tensor, channels: int = 0, dtype: tf.DType = tf.float32) -> tf.Tensor:
    """Zeros of data's batch and spatial shape."""
    layout = tf.zeros(tf.concat([tf.shape(data)[:-1], [channels]], 0), dtype)
    layout.set_shape(data.shape[:-1].concatenate([channels]))
    return layout
