"""Addons' module of projective transforms."""

from tf_resampler._frontends.projective import (
    angles_to_projective_transforms,
    compose_transforms,
    flat_transforms_to_matrices,
    matrices_to_flat_transforms,
)
from tf_resampler._frontends.shears import shear_x, shear_y
from tf_resampler._frontends.transforms import rotate, transform

__all__ = [
    "angles_to_projective_transforms",
    "compose_transforms",
    "flat_transforms_to_matrices",
    "matrices_to_flat_transforms",
    "rotate",
    "shear_x",
    "shear_y",
    "transform",
]
