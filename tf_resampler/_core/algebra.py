"""Small operations whose gradients stay dense, exact and free of stray NaNs."""

import tensorflow as tf

from tf_resampler._core.shapes import Size, static_shape, static_size
from tf_resampler._tf_private import enclosing_xla_context

# The name that this package gives to its nodes of those standard ops that tf2onnx cannot convert.
# The ONNX export recognises the nodes by this name, and leaves alone any node of the same type that
# the user's model made.
OWN_NODE = "tf_resampler_own"


def larger(a: Size, b: Size) -> Size:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else tf.maximum(a, b)


def at_least_one(n: Size) -> Size:
    return larger(n, 1)


def clipped(x: tf.Tensor, last: Size) -> tf.Tensor:
    """Clips `x` to the range from 0 to `last`."""
    if isinstance(last, int) and last != 6:
        return tf.maximum(tf.minimum(x, last), 0)
    # LiteRT's converter turns a minimum and a maximum that clip to [0, 6] into Relu6, which LiteRT
    # lacks for integers. So use a select whenever `last` is, or may be, 6.
    return tf.where(x < last, tf.maximum(x, 0), tf.cast(last, x.dtype))


def take(values: tf.Tensor, indices: tf.Tensor, axis: int = 0) -> tf.Tensor:
    """`tf.gather` with a dense gradient.

    The reshape changes no values. Its gradient converts the gather's `IndexedSlices` to a dense
    tensor, without TensorFlow's usual warning.
    """
    shape = values.shape if values.shape.is_fully_defined() else tf.shape(values)
    return tf.gather(tf.reshape(values, shape), indices, axis=axis)


def product_no_nan(values: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    """Multiplies, but gives zero wherever `factors` is zero, even for NaN or infinite `values`."""
    if not values.dtype.is_complex:
        return tf.raw_ops.MulNoNan(x=values, y=factors)
    # The gradient of MulNoNan does not conjugate, so it is wrong for complex numbers. Multiply the
    # real and imaginary parts separately.
    a, b, c, d = (part(x) for x in (values, factors) for part in (tf.math.real, tf.math.imag))
    return tf.complex(
        product_no_nan(a, c) - product_no_nan(b, d), product_no_nan(b, c) + product_no_nan(a, d)
    )


def weighted(weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Multiplies `values`, [..., C], by `weights`, [..., 1].

    A zero weight gives zero, even for a NaN value.
    """
    channels, shape = static_size(values, -1), static_shape(weights)
    if enclosing_xla_context() or tf.__version__.startswith("2.15."):
        # TensorFlow 2.15 loses a dynamic batch size, as after `tf.boolean_mask`, in MulNoNan's
        # implicit broadcast and in the gradient of `tf.tile`. So broadcast by adding zeros.
        if not values.shape.is_fully_defined():
            weights += tf.zeros_like(values)
    elif channels and 1 < channels < 16 and shape and shape[-2] != 1:
        # MulNoNan's implicit broadcast along a short last axis is twice as slow as tiling.
        weights = tf.tile(weights, [1] * (len(shape) - 1) + [channels])
    return product_no_nan(values, weights)


def guarded_product(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Returns `a * b`, except that zero times NaN or infinity is zero, whichever factor is zero."""
    return product_no_nan(a, tf.where(tf.equal(a, 0) & ~is_finite(b), a, b))


def masking_product(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Returns `a * b`, and passes no gradient to either factor where the product is not finite."""
    product, nothing = tf.stop_gradient(a * b), tf.zeros((), a.dtype)
    finite = is_finite(product)
    return tf.where(finite, tf.where(finite, a, nothing) * tf.where(finite, b, nothing), product)


def is_finite(x: tf.Tensor) -> tf.Tensor:
    """Like `tf.math.is_finite`, but also takes complex numbers and converts for LiteRT."""
    return tf.equal(x - x, 0)


def as_floats(whole: Size, like: tf.Tensor) -> tf.Tensor:
    """Casts integer sizes or indices to `like`'s dtype, in a way that survives a float16 export.

    A model converter would fold the cast into a float constant, and might then round that constant
    to half precision. To prevent the folding, a float32 graph adds a zero that appears to depend on
    `like`.
    """
    if not tf.executing_eagerly() and like.dtype == tf.float32:
        first = tf.stop_gradient(tf.reshape(like, [-1])[:1])
        whole = tf.cast(whole, tf.int32) + tf.cast(
            tf.reduce_any((first > 1) & (first < 0)), tf.int32
        )
    return tf.cast(whole, like.dtype)


def long_sum(terms: tf.Tensor, axis: int | list[int]) -> tf.Tensor:
    """`tf.reduce_sum`, accumulated in double precision.

    Along an outer axis TensorFlow adds terms one by one, so a float32 sum of millions loses digits.
    """
    wide = tf.complex128 if terms.dtype.is_complex else tf.float64
    return tf.cast(tf.reduce_sum(tf.cast(terms, wide), axis), terms.dtype)


def exactly(values: tf.Tensor, where: tf.Tensor, exact: tf.Tensor) -> tf.Tensor:
    """Returns `exact` where `where` is true and `values` elsewhere, with the gradient of `values`.

    Callers use this to remove rounding error without cutting the gradient.
    """
    return values + tf.stop_gradient(tf.where(where, exact - values, tf.zeros((), values.dtype)))


def zero(x: tf.Tensor) -> tf.Tensor:
    """Returns a term whose value is zero, but which has derivatives of every order in `x`.

    Those derivatives are zero too. Adding the term to a polynomial makes the polynomial's high
    derivatives zero, where TensorFlow would give None.
    """
    return 0 * tf.exp(x)
