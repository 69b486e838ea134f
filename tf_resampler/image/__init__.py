"""The geometric functions of TensorFlow Addons' `tfa.image`, under Addons' names and paths."""

from typing import TYPE_CHECKING

from tf_resampler._frontends.uncovered import explain_missing

# `dense_image_warp`, `interpolate_spline` and `sparse_image_warp` each name both a function and its
# module. Python binds a submodule's name in its package only on the first import, which happens
# here, so the functions keep those names even if a user imports the modules later.
from tf_resampler.image.dense_image_warp import dense_image_warp, interpolate_bilinear
from tf_resampler.image.interpolate_spline import interpolate_spline
from tf_resampler.image.resampler_ops import resampler
from tf_resampler.image.sparse_image_warp import sparse_image_warp
from tf_resampler.image.transform_ops import (
    angles_to_projective_transforms,
    compose_transforms,
    rotate,
    shear_x,
    shear_y,
    transform,
)
from tf_resampler.image.translate_ops import (
    translate,
    translate_xy,
    translations_to_projective_transforms,
)

__all__ = [
    "angles_to_projective_transforms",
    "compose_transforms",
    "dense_image_warp",
    "interpolate_bilinear",
    "interpolate_spline",
    "resampler",
    "rotate",
    "shear_x",
    "shear_y",
    "sparse_image_warp",
    "transform",
    "translate",
    "translate_xy",
    "translations_to_projective_transforms",
]

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
