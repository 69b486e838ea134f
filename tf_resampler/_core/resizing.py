"""The arguments of one resize, as both backends take them."""

from typing import NamedTuple

import tensorflow as tf

from tf_resampler._core.dtypes import promoted
from tf_resampler._core.options import FOR_LABELS
from tf_resampler._core.shapes import Size


class Resizing(NamedTuple):
    """Everything that a resize depends on."""

    data: tf.Tensor  # [..., *spatial, C], of any supported dtype
    sizes: tuple[Size, ...]
    method: str  # "nearest", "majority", "area", or a key of `filters.FILTERS`
    antialias: bool
    align_corners: bool = False
    # `scale` and `translation` are both [R] and of one float dtype, or both None.
    scale: tf.Tensor | None = None
    translation: tf.Tensor | None = None
    gradient: str = "symmetric"
    skip_nan: bool = False
    min_valid: float = 0.5
    dtype: tf.DType | None = None  # of the result, if the caller chose one

    def result_dtype(self) -> tf.DType:
        if self.dtype is not None:
            return self.dtype
        return self.data.dtype if self.method in FOR_LABELS else promoted(self.data.dtype)
