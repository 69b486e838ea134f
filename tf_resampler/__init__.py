"""The differentiable resampler for TensorFlow."""

from importlib.util import find_spec as _find_spec

# Not a dependency, since users choose between two distributions of it.
if _find_spec("tensorflow") is None:
    raise ImportError("tf_resampler needs TensorFlow: `pip install tensorflow` or `tensorflow-cpu`")

from tf_resampler import image, layers
from tf_resampler._addons import register_addons_ops
from tf_resampler._backend import backend
from tf_resampler._crop import crop_and_resize
from tf_resampler._grids import affine_grid, grid_sample, spatial_transformer_sampler
from tf_resampler._resize import resize, scale_and_translate
from tf_resampler._sampler import resampler, splat

__version__ = "1.1.0"

__all__ = [
    "affine_grid",
    "backend",
    "crop_and_resize",
    "grid_sample",
    "image",
    "layers",
    "register_addons_ops",
    "resampler",
    "resize",
    "scale_and_translate",
    "spatial_transformer_sampler",
    "splat",
]
