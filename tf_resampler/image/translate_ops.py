"""Translations, under Addons' module path."""

from collections.abc import Sequence

import tensorflow as tf
from typing_extensions import Unpack

from tf_resampler._core.options import CommonOptions, SamplerOptions, parse
from tf_resampler._core.shapes import TensorLike
from tf_resampler._frontends.public import public
from tf_resampler.image._batches import (
    REPLACED,
    as_images,
    as_matrices,
    flattened,
    painted,
    resample,
    sizes_of,
)
from tf_resampler.image._tracing import add_tracing

__all__ = ["translate", "translate_xy", "translations_to_projective_transforms"]


@public("translate", scoped=True)
def translate(
    images: TensorLike,
    translations: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str | Sequence[str] = "constant",
    name: str | None = None,
    fill_value: TensorLike = 0.0,
    **options: Unpack[CommonOptions],
) -> tf.Tensor:
    """Moves images right by dx and down by dy. The options are those of `transform`.

    >>> image = np.uint8([[1, 2, 3], [4, 5, 6]])
    >>> tf_resampler.image.translate(image, [1, 0]).numpy().tolist()
    [[0, 1, 2], [0, 4, 5]]

    Args:
        images: `[N, H, W, C]`, `[H, W, C]` or `[H, W]`.
        translations: `[dx, dy]` in pixels, or `[N, 2]`.

    Returns:
        Images of the input's shape and dtype.
    """
    parsed = parse(options, interpolation=interpolation, fill_mode=fill_mode)
    batch, restore = as_images(images, "images")
    matrices = as_matrices("translation", translations, "translations", batch, parsed)
    return restore(resample(batch, matrices, sizes_of(batch), parsed, fill_value))


@public("translate_xy", scoped=True, without=REPLACED, interpolation="nearest")
def translate_xy(
    image: TensorLike,
    translate_to: TensorLike,
    replace: TensorLike,
    **options: Unpack[SamplerOptions],
) -> tf.Tensor:
    """Moves an image right by dx and down by dy. The options are `transform`'s.

    >>> image = np.uint8([[1, 2, 3], [4, 5, 6]])
    >>> tf_resampler.image.translate_xy(image, [0, 1], replace=9).numpy().tolist()
    [[9, 9, 9], [1, 2, 3]]

    Args:
        image: `[H, W, C]`, `[H, W]` or `[N, H, W, C]`.
        translate_to: `[dx, dy]` in pixels, or `[N, 2]`.
        replace: The fill value outside the image: one value, or one per channel.

    Returns:
        An image of the input's shape and dtype.
    """
    return painted("translation", image, translate_to, "translate_to", replace, parse(options))


@public("translations_to_projective_transforms", scoped=True)
def translations_to_projective_transforms(
    translations: TensorLike, name: str | None = None
) -> tf.Tensor:
    """Returns the transforms that `translate` applies for these translations.

    Args:
        translations: `[dx, dy]` in pixels, or `[N, 2]`.

    Returns:
        `[N, 8]`, for `transform`.
    """
    return flattened(as_matrices("translation", translations, "translations"))


add_tracing(translate)
