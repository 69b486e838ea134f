"""Layers for `tf.keras`, whether that is Keras 3 or Keras 2.

Under mixed precision, data that is interpolated is cast to the compute dtype. Coordinates are never
cast, and neither is data that is only copied, such as labels under `"nearest"`.
"""

from typing import TYPE_CHECKING

from tf_resampler._frontends.uncovered import explain_missing
from tf_resampler.layers._deformable import DeformableConv
from tf_resampler.layers._pairs import DenseImageWarp, Resampler, SpatialTransformer
from tf_resampler.layers._random_warp import RandomWarp
from tf_resampler.layers.optical_flow import CorrelationCost

__all__ = [
    "CorrelationCost",
    "DeformableConv",
    "DenseImageWarp",
    "RandomWarp",
    "Resampler",
    "SpatialTransformer",
]

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
