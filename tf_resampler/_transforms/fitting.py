"""The ways to fit a picture to another size. Vectors are ordered (x, y, z)."""

import tensorflow as tf

from tf_resampler._core.arguments import constant_fold
from tf_resampler._transforms.maps import Maps, Sizes

FITS = ("stretch", "pad", "crop", "patch")


def fitted_matrices(
    size: Sizes,
    new_size: Sizes,
    fit: str,
    linear: tf.Tensor | None = None,
    translation: tf.Tensor | None = None,
    place: tf.Tensor | None = None,
) -> tf.Tensor:
    """Returns affine matrices, [B or 1, R, R + 1], that map the result to a window of the input.

    Args:
        size: The input's spatial shape.
        new_size: The result's spatial shape.
        fit: One of `FITS`, which decides the window's size.
        linear: [B, R, R], which turns and zooms the window about its centre.
        translation: [B, R], which moves the picture by fractions of the result's size.
        place: [B, R], from 0 to 1: where a crop or a patch lies. By default the window is centred.
    """
    old, new = size.extents(tf.float32), new_size.extents(tf.float32)
    step = tf.ones_like(old) if fit == "patch" else old / tf.maximum(new, 1)
    if fit in ("pad", "crop"):
        choose = tf.reduce_max if fit == "pad" else tf.reduce_min
        step = choose(step, 1, keepdims=True) * tf.ones_like(step)
    centre, slack = (old - 1) / 2, old - step * new
    if fit == "patch":  # A patch starts on a whole pixel, so that it is not blurred.
        start = tf.floor(abs(slack) / 2 if place is None else (abs(slack) + 1) * place)
        centre = tf.sign(slack) * start + (new - 1) / 2
    elif fit == "crop" and place is not None:
        centre += slack * (place - 0.5)
    linear = (tf.eye(len(size.known)) if linear is None else linear) * step[:, None]
    pivot = (new - 1) / 2 if translation is None else (new - 1) / 2 + translation * new
    shift = centre - tf.reduce_sum(linear * pivot[:, None], -1)
    return tf.concat([linear * tf.ones_like(shift[..., None]), shift[..., None]], -1)


def resizing(size: Sizes, new_size: Sizes, fit: str) -> Maps:
    """Returns the maps that fit pictures of `size` to `new_size`.

    With known sizes the matrix is a constant, which lets an export choose simpler ops.
    """
    is_known = None not in (*size.known, *new_size.known)
    matrix = constant_fold(
        lambda: fitted_matrices(size, new_size, fit), () if is_known else size.values
    )
    return Maps(matrix, size, new_size, is_resize=fit == "stretch")
