"""Gathers and products whose gradients stay dense and free of stray NaNs."""

import math

import tensorflow as tf


def take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`tf.gather`. Through a reshape, its sparse gradient turns dense without a warning."""
    shape = values.shape if values.shape.is_fully_defined() else tf.shape(values)
    return tf.gather(tf.reshape(values, shape), indices)


def weighted(weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """The product, in which a weight of zero stops a NaN or an infinity."""
    keep = tf.not_equal(weights, 0) | (tf.abs(values) < math.inf)
    return weights * tf.where(keep, values, tf.zeros((), values.dtype))
