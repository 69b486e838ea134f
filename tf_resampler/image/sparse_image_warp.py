"""Addons' module of `sparse_image_warp`."""

from tf_resampler._frontends.scattered import sparse_image_warp

__all__ = ["sparse_image_warp"]
