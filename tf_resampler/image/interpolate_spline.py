"""`interpolate_spline`, for values at scattered points, under Addons' module path."""

import tensorflow as tf

from tf_resampler._core import polyharmonic
from tf_resampler._core.algebra import is_finite
from tf_resampler._core.arguments import as_coordinates, as_data, as_whole, shaped
from tf_resampler._core.assertions import checked, require, with_assertions
from tf_resampler._core.shapes import TensorLike, same, size_of, static_size
from tf_resampler._frontends.public import public

__all__ = ["interpolate_spline"]


def in_float64(values: TensorLike, name: str, *shape: int | str) -> tf.Tensor:
    return tf.cast(shaped(as_coordinates(values, name, tf.float64), name, *shape), tf.float64)


def _check_batches(**tensors: tf.Tensor) -> None:
    sizes = [size_of(tensor, 0) for tensor in tensors.values()]
    message = f"{', '.join(tensors)} must have the same batch size, or 1; got"
    for k, a in enumerate(sizes):
        for b in sizes[:k]:
            require(same(a, b) | same(a, 1) | same(b, 1), message, *sizes)


def check_counts(**tensors: tf.Tensor) -> None:
    a, b = (size_of(tensor, 1) for tensor in tensors.values())
    require(same(a, b), f"{' and '.join(tensors)} must list as many points; got", a, "and", b)


def epsilon_of(points: TensorLike) -> float:
    """Returns the relative rounding error to allow for in `points`, judging by their dtype.

    Python numbers and integer tensors count as float64.
    """
    dtype = tf.as_dtype(getattr(tf.nest.flatten(points)[0], "dtype", tf.float64))
    return {tf.float32: 2.0**-23, tf.float16: 2.0**-14, tf.bfloat16: 2.0**-14}.get(dtype, 2.0**-52)


def checked_fit(
    points: tf.Tensor,
    name: str,
    values: tf.Tensor,
    order: int,
    regularization_weight: TensorLike,
    epsilon: float,
) -> polyharmonic.Spline:
    """Checks the points and the regularisation weight, and fits a polyharmonic spline."""
    weight = in_float64(regularization_weight, "regularization_weight")

    def checks() -> tuple[tf.Tensor, tf.Tensor]:
        require(size_of(points, 1) > 0, f"{name} must hold at least one point")
        require(tf.math.is_finite(points), f"{name} must be finite")
        message = "regularization_weight must be finite and not negative; got"
        return points, checked(values, is_finite(weight) & (weight >= 0), message, weight)

    # Make the solver wait for the checks, or the solver's own error might be raised first.
    points, values = with_assertions(checks)
    # The solver does not broadcast batches, so broadcast them here.
    points, values = (
        x + tf.zeros((size_of(other, 0), 1, 1), tf.float64)
        for x, other in ((points, values), (values, points))
    )
    return polyharmonic.fit(points, values, order, weight, epsilon)


@public("interpolate_spline", scoped=True)
def interpolate_spline(
    train_points: TensorLike,
    train_values: TensorLike,
    query_points: TensorLike,
    order: int,
    regularization_weight: TensorLike = 0.0,
    name: str = "interpolate_spline",
) -> tf.Tensor:
    """Fits a polyharmonic spline to values at scattered points, and evaluates it at other points.

    The spline is a linear function plus a weighted radial function φ(r) for each training point,
    where r is the distance from that point. The spline is computed in float64. A point that is
    listed twice gets the mean of its values. If all points lie on one line or plane, the linear
    part has no slope across that line or plane. A batch of 1 is broadcast.

    >>> points, values = [[[0.0], [2.0]]], [[[10.0], [20.0]]]
    >>> found = tf_resampler.image.interpolate_spline(points, values, [[[0.5]]], order=1)
    >>> round(float(found[0, 0, 0]), 3)
    12.5

    Args:
        train_points: `[B, n, d]`: n points in d dimensions.
        train_values: `[B, n, k]`: k values at each of those points.
        query_points: `[B, m, d]`: the m points at which to evaluate the spline.
        order: φ(r) is r^order, times log r if the order is even. 2 gives the thin-plate spline.
        regularization_weight: Added to the diagonal of the linear system. With a positive weight,
            the spline does not pass exactly through the values.

    Returns:
        `[B, m, k]`, of train_values' dtype, or float32 for integer values.
    """
    order = as_whole(order, "order", 1)
    dtype = as_data(train_values, "train_values").dtype
    points = in_float64(train_points, "train_points", "B", "n", "d")
    values = in_float64(train_values, "train_values", "B", "n", "k")
    queries = in_float64(query_points, "query_points", "B", "m", static_size(points, 2) or "d")
    if not (rank := static_size(queries, 2)):
        raise ValueError(
            "the points' last axis must be known when the call is traced, and not empty; "
            f"got train_points {points.shape} and query_points {queries.shape}"
        )
    points = shaped(points, "train_points", "B", "n", rank)

    def checks() -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        _check_batches(train_points=points, train_values=values, query_points=queries)
        check_counts(train_points=points, train_values=values)
        return points, values, queries

    points, values, queries = with_assertions(checks)
    epsilon = epsilon_of(train_points)
    spline = checked_fit(points, "train_points", values, order, regularization_weight, epsilon)
    result = polyharmonic.evaluate(spline, queries)
    return tf.cast(result, dtype if dtype.is_floating else tf.float32)
