"""Interpolation between scattered points, and the warp that moves control points."""

import numbers
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_resampler._core import polyharmonic
from tf_resampler._core.algebra import is_finite
from tf_resampler._core.arguments import (
    as_coordinates,
    as_data,
    as_parameters,
    precision_of,
    resolving,
    shaped,
)
from tf_resampler._core.options import parse
from tf_resampler._core.shapes import (
    Size,
    TensorLike,
    checked,
    require,
    reshape,
    same,
    size_of,
    static_size,
    static_sizes,
    static_value,
    with_assertions,
)
from tf_resampler._frontends.pictures import as_batch
from tf_resampler._frontends.symbolic import public
from tf_resampler._frontends.warps import dense_image_warp

_SOURCE, _DEST = "source_control_point_locations", "dest_control_point_locations"


def _in_float64(values: TensorLike, name: str, *shape: int | str) -> tf.Tensor:
    return tf.cast(shaped(as_coordinates(values, name, tf.float64), name, *shape), tf.float64)


def _whole_number(value: TensorLike, name: str, least: int) -> int:
    known = static_value(tf.convert_to_tensor(value)) if tf.is_tensor(value) else value
    if known is None and value is not None:
        raise ValueError(f"{name} must be known when the call is traced")
    known = known[()] if isinstance(known, np.ndarray) else known
    if not isinstance(known, numbers.Real) or known % 1 != 0 or known < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}")
    return int(float(known))


def _check_batches(**tensors: tf.Tensor) -> None:
    sizes = [size_of(tensor, 0) for tensor in tensors.values()]
    message = f"{', '.join(tensors)} must have the same batch size, or 1; got"
    for k, a in enumerate(sizes):
        for b in sizes[:k]:
            require(same(a, b) | same(a, 1) | same(b, 1), message, *sizes)


def _check_counts(**tensors: tf.Tensor) -> None:
    a, b = (size_of(tensor, 1) for tensor in tensors.values())
    require(same(a, b), f"{' and '.join(tensors)} must list as many points; got", a, "and", b)


def _epsilon_of(points: TensorLike) -> float:
    """Python's numbers and integers are as exact as float64."""
    dtype = tf.as_dtype(getattr(tf.nest.flatten(points)[0], "dtype", tf.float64))
    return {tf.float32: 2.0**-23, tf.float16: 2.0**-14, tf.bfloat16: 2.0**-14}.get(dtype, 2.0**-52)


def _fit(
    points: tf.Tensor,
    name: str,
    values: tf.Tensor,
    order: int,
    regularization_weight: TensorLike,
    epsilon: float,
) -> polyharmonic.Spline:
    weight = _in_float64(regularization_weight, "regularization_weight")

    def checks() -> tuple[tf.Tensor, tf.Tensor]:
        require(size_of(points, 1) > 0, f"{name} must hold at least one point")
        require(tf.math.is_finite(points), f"{name} must be finite")
        message = "regularization_weight must be finite and not negative; got"
        return points, checked(values, is_finite(weight) & (weight >= 0), message, weight)

    # The solver waits for the checks, or its own error might come first.
    points, values = with_assertions(checks)
    # It does not broadcast batches.
    points, values = (
        x + tf.zeros((size_of(other, 0), 1, 1), tf.float64)
        for x, other in ((points, values), (values, points))
    )
    return polyharmonic.fit(points, values, order, weight, epsilon)


@public("interpolate_spline")
def interpolate_spline(
    train_points: TensorLike,
    train_values: TensorLike,
    query_points: TensorLike,
    order: int,
    regularization_weight: TensorLike = 0.0,
    name: str = "interpolate_spline",
) -> tf.Tensor:
    """Fits a polyharmonic spline to values at scattered points, and evaluates it at others.

    The spline is a plane plus a weighted φ(r) around each point, computed in float64. A point that
    is listed twice gets the mean of its values. Points that all lie on one line or plane give the
    linear part no slope across it. Any batch of 1 serves the others.

    Args:
        train_points: `[B, n, d]`.
        train_values: `[B, n, k]`.
        query_points: `[B, m, d]`.
        order: φ(r) is r^order, times log r if the order is even. 2 gives the thin-plate spline.
        regularization_weight: Added to the diagonal of the system. Above zero, the spline no longer
            meets the values exactly.

    Returns:
        `[B, m, k]`, of train_values' dtype, or float32 if those are integers.
    """
    order = _whole_number(order, "order", 1)
    with tf.name_scope(name or "interpolate_spline"):
        dtype = as_data(train_values, "train_values").dtype
        points = _in_float64(train_points, "train_points", "B", "n", "d")
        values = _in_float64(train_values, "train_values", "B", "n", "k")
        queries = _in_float64(query_points, "query_points", "B", "m", static_size(points, 2) or "d")
        if not (rank := static_size(queries, 2)):
            raise ValueError(
                "the points' last axis must be known when the call is traced, and not empty; "
                f"got train_points {points.shape} and query_points {queries.shape}"
            )
        points = shaped(points, "train_points", "B", "n", rank)

        def checks() -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
            _check_batches(train_points=points, train_values=values, query_points=queries)
            _check_counts(train_points=points, train_values=values)
            return points, values, queries

        points, values, queries = with_assertions(checks)
        epsilon = _epsilon_of(train_points)
        spline = _fit(points, "train_points", values, order, regularization_weight, epsilon)
        result = polyharmonic.evaluate(spline, queries)
        return tf.cast(result, dtype if dtype.is_floating else tf.float32)


def _rim(height: Size, width: Size, per_edge: int) -> tf.Tensor:
    """[1, 4 per_edge, 2]: from each corner towards the next, in even steps."""
    steps = np.arange(per_edge) / max(per_edge, 1)
    ones = np.ones(per_edge)
    unit = [np.r_[0 * ones, steps, ones, 1 - steps], np.r_[steps, ones, 1 - steps, 0 * ones]]
    return tf.cast(tf.stack([height - 1, width - 1]), tf.float64) * np.stack(unit, 1)[None]


def _pixels(height: Size, width: Size) -> tf.Tensor:
    """[1, height × width, 2], as (y, x)."""
    axes = [tf.cast(tf.range(size), tf.float64) for size in (height, width)]
    return reshape(tf.stack(tf.meshgrid(*axes, indexing="ij"), -1), [1, height * width, 2])


@public("sparse_image_warp")
def sparse_image_warp(
    image: TensorLike,
    source_control_point_locations: TensorLike,
    dest_control_point_locations: TensorLike,
    interpolation_order: int = 2,
    regularization_weight: TensorLike = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
    *,
    interpolation: str = "linear",
    fill_mode: str | Sequence[str] = "nearest",
    fill_value: TensorLike = 0.0,
    gradient: str = "symmetric",
    smoothing: float = 0.0,
    antialias: bool = False,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Warps an image smoothly, so that what lay at the source points lands on the destinations.

    `interpolate_spline` spreads the points' moves into a flow, which `dense_image_warp` applies
    with the keyword options. Memory grows with pixels × points only while a gradient is recorded.

    Args:
        image: `[B, H, W, C]`, `[H, W, C]` or `[H, W]`.
        source_control_point_locations: `[B, n, 2]`, as (y, x) in pixels. A batch of 1 serves every
            image.
        dest_control_point_locations: Likewise.
        interpolation_order: The spline's `order`.
        regularization_weight: As for `interpolate_spline`.
        num_boundary_points: Pins four times this many points of the image's rim, evenly spaced
            along each edge: 1 pins the corners, and 2 the middles of the edges as well.

    Returns:
        The warped image, of the input's shape and dtype, and the flow, `[B, H, W, 2]`.
    """
    options = parse(interpolation, fill_mode, gradient, smoothing, antialias=antialias)
    order = _whole_number(interpolation_order, "interpolation_order", 1)
    per_edge = _whole_number(num_boundary_points, "num_boundary_points", 0)
    with tf.name_scope(name or "sparse_image_warp"):
        batch, restore = as_batch(image, "image")
        count, height, width = (size_of(batch, a) for a in range(3))
        given = {_SOURCE: source_control_point_locations, _DEST: dest_control_point_locations}
        dtypes = [as_parameters(v, k, precision_of(batch, options)).dtype for k, v in given.items()]
        dtype = tf.float64 if tf.float64 in dtypes else tf.float32

        def checks() -> list[tf.Tensor]:
            ends = {k: _in_float64(v, k, "B", "n", 2) for k, v in given.items()}
            _check_counts(**ends)
            for key, points in ends.items():
                own, message = size_of(points, 0), f"{key} must have image's batch size, or 1; got"
                require(same(own, count) | same(own, 1), message, own, "for", count)
            return list(ends.values())

        source, dest = with_assertions(checks)
        moves = tf.pad(dest - source, [[0, 0], [0, 4 * per_edge], [0, 0]])
        dest = tf.concat(
            [dest, tf.tile(_rim(height, width, per_edge), [size_of(dest, 0), 1, 1])], 1
        )
        spline = _fit(dest, _DEST, moves, order, regularization_weight, _epsilon_of(given[_DEST]))
        flow = tf.cast(polyharmonic.evaluate(spline, _pixels(height, width)), dtype)
        flow = reshape(flow, [size_of(flow, 0), height, width, 2])
        warped = dense_image_warp(
            batch,
            flow,
            interpolation=interpolation,
            fill_mode=fill_mode,
            fill_value=fill_value,
            gradient=gradient,
            smoothing=smoothing,
            antialias=antialias,
        )
        warped.set_shape(batch.shape)
        for key, points in given.items():
            warped = resolving(warped, points, key, [height, width])
        flow = tf.broadcast_to(flow, [count, height, width, 2])
        flow.set_shape(static_sizes([count, height, width, 2]))
        return restore(warped), flow
