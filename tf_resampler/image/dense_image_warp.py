"""Addons' module of warps by a flow and by query points."""

from typing import TYPE_CHECKING

from tf_resampler._addons import add_tracing, explain_missing
from tf_resampler._frontends.warps import dense_image_warp, interpolate_bilinear

__all__ = ["dense_image_warp", "interpolate_bilinear"]

add_tracing(dense_image_warp)
add_tracing(interpolate_bilinear)

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
