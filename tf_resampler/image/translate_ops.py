"""Addons' module of translations."""

from tf_resampler._addons import add_tracing
from tf_resampler._frontends.projective import translations_to_projective_transforms
from tf_resampler._frontends.shears import translate_xy
from tf_resampler._frontends.transforms import translate

__all__ = ["translate", "translate_xy", "translations_to_projective_transforms"]

add_tracing(translate)
