"""The differentiable resampler for TensorFlow."""

from importlib.util import find_spec as _find_spec
from typing import TYPE_CHECKING

# TensorFlow is not a required dependency, since users choose `tensorflow` or `tensorflow-cpu`.
if _find_spec("tensorflow") is None:
    raise ImportError("tf_resampler needs TensorFlow: `pip install tensorflow` or `tensorflow-cpu`")

from tf_resampler import fields, image, layers
from tf_resampler._backend import backend
from tf_resampler._frontends import uncovered as _uncovered
from tf_resampler._frontends.affine import affine_transform
from tf_resampler._frontends.convolutions import deformable_conv
from tf_resampler._frontends.crops import crop_and_resize
from tf_resampler._frontends.grids import affine_grid, grid_sample, spatial_transformer_sampler
from tf_resampler._frontends.regions import roi_align
from tf_resampler._frontends.resizes import resize, scale_and_translate
from tf_resampler._frontends.sampler import resampler, slopes, splat
from tf_resampler._frontends.spline_filter import spline_filter
from tf_resampler._frontends.sums import (
    correlate,
    correlation_lookup,
    deformable_attention,
    weighted_sum,
)
from tf_resampler._native import sparse as _sparse  # noqa: F401  # stored models need its gradients
from tf_resampler._native.addons_ops import register_addons_ops
from tf_resampler._onnx import register_onnx_ops
from tf_resampler._transforms.transform import Transform

__version__ = "3.0.0"

__all__ = [
    "Transform",
    "affine_grid",
    "affine_transform",
    "backend",
    "correlate",
    "correlation_lookup",
    "crop_and_resize",
    "deformable_attention",
    "deformable_conv",
    "fields",
    "grid_sample",
    "image",
    "layers",
    "register_addons_ops",
    "register_onnx_ops",
    "resampler",
    "resize",
    "roi_align",
    "scale_and_translate",
    "slopes",
    "spatial_transformer_sampler",
    "splat",
    "spline_filter",
    "weighted_sum",
]

if not TYPE_CHECKING:
    __getattr__ = _uncovered.explain_missing(__name__)
