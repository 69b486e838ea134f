"""Builds matrices from rotation angles, shifts, shears, Addons' flat transforms and boxes."""

from collections.abc import Sequence

import tensorflow as tf

from tf_resampler._core.algebra import exactly
from tf_resampler._core.shapes import Size


def _cos_and_sin(angles: tf.Tensor) -> list[tf.Tensor]:
    """The cosine and sine, made exact for angles within rounding of a multiple of 90°.

    No float is exactly such a multiple. The derivatives are unchanged.
    """
    cos, sin = tf.cos(angles), tf.sin(angles)
    # Near a multiple of 90°, |cos · sin| is about the angle's distance from it, in radians.
    distance = tf.abs(cos * sin)
    right = (distance < 2.0**-10) & (distance <= tf.abs(angles) * 2.0**-23)
    return [exactly(value, right, tf.round(value)) for value in (cos, sin)]


def _rotation(angles: tf.Tensor, old: Sequence[Size], new: Sequence[Size]) -> list[tf.Tensor]:
    cos, sin = _cos_and_sin(angles)
    height, width, bottom, right = (tf.cast(size - 1, angles.dtype) for size in (*old, *new))
    x_shift = (width - (cos * right - sin * bottom)) / 2
    return [cos, -sin, x_shift, sin, cos, (height - (sin * right + cos * bottom)) / 2]


def item_shape(form: str, rank: int) -> list[int]:
    """The shape of one map's parameters in this `form`. An angle or a shear is a scalar."""
    return {"translation": [2], "flat": [8], "box": [2 * rank]}.get(form, [])


def matrices(
    form: str, parameters: tf.Tensor, old: Sequence[Size], new: Sequence[Size]
) -> tf.Tensor:
    """Builds matrices, [N, R or R + 1, R + 1], from the parameters of one map or of N maps.

    `form` says what the parameters are. `old` and `new` are the spatial shapes of the input and of
    the result.
    """
    rank, item = len(old), item_shape(form, len(old))
    parameters = (
        parameters
        if parameters.shape.rank == len(item) + 1
        else tf.reshape(parameters, [-1, *item])
    )
    p = tf.unstack(parameters, item[0], 1) if item else [parameters]
    one, zero = tf.ones_like(p[0]), tf.zeros_like(p[0])
    if form == "rotation":
        entries = _rotation(p[0], old, new)
    elif form == "translation":
        entries = [one, zero, -p[0], zero, one, -p[1]]
    elif form == "flat":
        entries = [*p, one]
    elif form == "box":  # Along each axis, 0 and 1 map to the two ends of the box.
        ends = list(zip(p[:rank], p[rank:], strict=True))[::-1]
        rows = (
            [zero] * a + [high - low] + [zero] * (rank - 1 - a) + [low]
            for a, (low, high) in enumerate(ends)
        )
        entries = [entry for row in rows for entry in row]
    else:
        entries = (
            [one, p[0], zero, zero, one, zero]
            if form == "shear_x"
            else [one, zero, zero, p[0], one, zero]
        )
    return tf.reshape(tf.stack(entries, 1), [-1, len(entries) // (rank + 1), rank + 1])
