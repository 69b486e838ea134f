"""Addons' module of `resampler`."""

from tf_resampler._addons import add_tracing
from tf_resampler._frontends.sampler import resampler

__all__ = ["resampler"]

add_tracing(resampler)
