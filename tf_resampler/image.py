"""The functions of `tfa.image` that resample, under their old names."""

from tf_resampler._frontends.sampler import resampler
from tf_resampler._frontends.transforms import rotate, transform, translate
from tf_resampler._frontends.warps import dense_image_warp, interpolate_bilinear

__all__ = [
    "dense_image_warp",
    "interpolate_bilinear",
    "resampler",
    "rotate",
    "transform",
    "translate",
]
