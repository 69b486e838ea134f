"""`resampler`, under Addons' module path."""

from tf_resampler._frontends.sampler import resampler
from tf_resampler.image._tracing import add_tracing

__all__ = ["resampler"]

add_tracing(resampler)
