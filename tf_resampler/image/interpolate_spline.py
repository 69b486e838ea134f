"""Addons' module of `interpolate_spline`."""

from tf_resampler._frontends.scattered import interpolate_spline

__all__ = ["interpolate_spline"]
