"""The maps that `RandomWarp` draws. Coordinates are ordered as the axes are."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler import fields
from tf_resampler._core.options import parse, translate
from tf_resampler._core.shapes import Size, TensorLike, shape_of, static_sizes
from tf_resampler._frontends import inverse
from tf_resampler._frontends.affine import affine_transform

_FLIPS = {"horizontal": [-1], "vertical": [-2], "horizontal_and_vertical": [-2, -1]}


def _ranges(name: str, value: Any, count: int, least: float = -np.inf) -> Any:
    """[1 or `count`, (low, high)], from a factor, a range, or a list of ranges."""
    wrong = ValueError(
        f"{name} must be a number, a (low, high) pair, or a list of {count} pairs; got {value!r}"
    )
    try:
        ranges = np.asarray(value, float)
    except (TypeError, ValueError):
        raise wrong from None
    if ranges.shape not in ((), (2,), (count, 2)) or not np.isfinite(ranges).all():
        raise wrong
    ranges = (ranges if ranges.ndim else np.array([-1, 1]) * ranges).reshape(-1, 2)
    if (ranges[:, 0] > ranges[:, 1]).any():
        raise ValueError(f"{name} is out of order, or a negative factor; got {value!r}")
    if (ranges <= least).any():
        raise ValueError(f"{name} must stay above {least}; got {value!r}")
    return tuple(map(tuple, ranges.tolist()))


class Limits(NamedTuple):
    rotation: Any
    zoom: Any
    shear: Any
    translation: Any
    flips: Any  # per axis: whether it may be flipped
    elastic: float
    spacing: float

    @classmethod
    def of(cls, layer: Any) -> "Limits":
        rank, flip = layer.rank, layer.flip
        axes = translate("flip", flip, _FLIPS) if isinstance(flip, str) else tf.nest.flatten(flip)
        if not all(type(axis) is int and -rank <= axis < rank for axis in axes):
            raise ValueError(
                f"flip has an unknown axis: they run from 0 to {rank - 1}; got {flip!r}"
            )
        for name, least in (("elastic", 0), ("spacing", 1)):
            if (
                not isinstance(value := getattr(layer, name), int | float)
                or not least <= value < np.inf
            ):
                raise ValueError(
                    f"{name} must be a number of pixels, at least {least}; got {value!r}"
                )
        return cls(
            _ranges("rotation", layer.rotation, 1 if rank == 2 else 3),
            _ranges("zoom", layer.zoom, rank, least=-1),
            _ranges("shear", layer.shear, rank),
            _ranges("translation", layer.translation, rank),
            tuple(axis in axes or axis - rank in axes for axis in range(rank)),
            layer.elastic,
            layer.spacing,
        )


def _product(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """This is no matmul, which GPUs round to TF32."""
    return tf.reduce_sum(a[..., None] * b[..., None, :, :], -2)


def _linear_part(limits: Limits, draws: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The matrices and the shifts, from [B, 4 + R, R] numbers between 0 and 1."""
    rank, limits = len(limits.flips), Limits._make(map(np.asarray, limits))
    # Under NumPy's promotion rules, a float64 array would widen the tensors that it meets.
    dtype = draws.dtype.as_numpy_dtype
    eye = np.eye(rank, dtype=dtype)

    def within(ranges: np.ndarray, unit: tf.Tensor) -> tf.Tensor:
        return unit * (ranges[:, 1] - ranges[:, 0]).astype(dtype) + ranges[:, 0].astype(dtype)

    def sign(is_negative: tf.Tensor) -> tf.Tensor:
        return 1 - 2 * tf.cast(is_negative, draws.dtype)

    matrix = sign(draws[:, 0] < limits.flips.astype(dtype) / 2)[:, None] * eye
    angles = within(2 * np.pi * limits.rotation, draws[:, 1])[..., None, None]
    for k, (a, b) in enumerate([(0, 1)] if rank == 2 else [(1, 2), (2, 0), (0, 1)]):
        if limits.rotation[k % len(limits.rotation)].any():
            turn = np.outer(eye[a], eye[b]) - np.outer(eye[b], eye[a])
            cos, sin = tf.cos(angles[:, k]), tf.sin(angles[:, k])
            matrix = _product(matrix, sin * turn + (1 - cos) * (turn @ turn) + eye)
    if limits.shear.any():  # two triangles, whose product keeps volumes
        sizes, signs = 2 * draws[:, 4:] % 1, sign(draws[:, 4:] < 0.5)
        shears = tf.linalg.matrix_transpose(signs * within(limits.shear, sizes))
        for triangle in (np.triu(1 - eye), np.tril(1 - eye)):
            matrix = _product(matrix, shears * triangle + eye)
    zooms = 1 + within(limits.zoom, draws[:, 2, : len(limits.zoom)])
    return matrix * zooms[:, None], within(limits.translation, draws[:, 3])


def _affine_part(limits: Limits, dtype: tf.DType, seeds: tf.Tensor, sizes: Sequence[Size]) -> Any:
    """`sizes` lists the batch, and the spatial shapes of the data and of the result."""
    (batch, *spatial), rank = sizes, len(limits.flips)
    draws = tf.random.stateless_uniform([batch, 4 + rank, rank], seeds[0], dtype=dtype)
    maps = Maps.of(spatial[:rank], spatial[rank:], *_linear_part(limits, draws))
    return maps.linear, maps.shift


@functools.lru_cache(maxsize=32)
def _traced(limits: Limits, dtype: tf.DType) -> Any:
    """Run one by one, its small ops would take longer than the warp."""
    specs = (tf.TensorSpec(shape, tf.int32) for shape in ([2, 2], [1 + 2 * len(limits.flips)]))
    return tf.function(
        lambda seeds, sizes: _affine_part(limits, dtype, seeds, tf.unstack(sizes)), autograph=False
    ).get_concrete_function(*specs)


class Maps(NamedTuple):
    """Pixel p of a result shows the data at `linear · (p + e(p)) + shift`, where e is the cubic
    B-spline through `controls`."""

    old: list[Size]
    new: list[Size]
    linear: tf.Tensor  # [B or 1, R, R]
    shift: tf.Tensor  # [B or 1, R]
    controls: tf.Tensor | None = None
    spacing: float = 1

    @classmethod
    def of(cls, old: list[Size], new: list[Size], linear: tf.Tensor, moves: TensorLike) -> "Maps":
        """About the centres, after a resize. `moves` are shares of the result's size."""
        before, after = (tf.cast(tf.stack(sizes), linear.dtype) for sizes in (old, new))
        linear *= before / after
        origin = (after - 1) / 2 + moves * after
        return cls(
            old, new, linear, (before - 1) / 2 - tf.reduce_sum(linear * origin[..., None, :], -1)
        )

    @classmethod
    def drawn(
        cls,
        limits: Limits,
        seeds: tf.Tensor,
        batch: Size,
        old: list[Size],
        new: list[Size],
        dtype: tf.DType,
    ) -> "Maps":
        rank = len(old)
        if tf.executing_eagerly():
            affine = _traced(limits, dtype)(seeds, tf.constant([batch, *old, *new], tf.int32))
        else:
            affine = _affine_part(limits, dtype, seeds, [batch, *old, *new])
        maps = cls(old, new, *affine)
        if not limits.elastic:
            return maps
        counts = [
            math.ceil((n - 1) / limits.spacing) + 3
            if isinstance(n, int)
            else tf.cast(tf.math.ceil(tf.cast(n - 1, tf.float64) / limits.spacing), tf.int32) + 3
            for n in new
        ]
        noise = tf.random.stateless_normal([batch, *counts, rank], seeds[1], dtype=dtype)
        noise.set_shape(static_sizes([batch, *counts, rank]))
        return maps._replace(controls=limits.elastic * noise, spacing=limits.spacing)

    def sampler(self) -> Callable[..., tf.Tensor]:
        """A function of the data and the sampler's options."""
        if self.controls is None:
            matrix = tf.concat([self.linear, self.shift[..., None]], -1)
            return functools.partial(affine_transform, matrix=matrix, size=self.new)
        # A B-spline reproduces affine maps, so the whole map is one spline.
        axes = [tf.cast(tf.range(n) - 1, self.shift.dtype) for n in shape_of(self.controls)[1:-1]]
        places = self.spacing * tf.stack(tf.meshgrid(*axes, indexing="ij"), -1)
        each = (slice(None), *[None] * len(axes))
        read = tf.reduce_sum(self.linear[each] * (places + self.controls)[..., None, :], -1)
        field = fields.from_control_points(read + self.shift[each] - places, self.new, self.spacing)
        return functools.partial(fields.warp, u=field)

    def landing(self, points: tf.Tensor) -> tf.Tensor:
        """Where the data's points, [B, N, R], lie in the result."""
        linear, shift = (tf.cast(x[:, None], points.dtype) for x in (self.linear, self.shift))
        rows = [tf.unstack(row, axis=-1) for row in tf.unstack(linear, axis=-2)]
        points = tf.transpose(
            inverse.solve(rows, tf.transpose(points - shift, [2, 0, 1])), [1, 2, 0]
        )
        if self.controls is None:
            return points
        options = parse({}, interpolation="bspline", fill_mode="nearest", indexing="ij")
        u = tf.cast(self.controls, points.dtype) / self.spacing
        tolerance = 1e-3 / self.spacing
        return (
            inverse.preimages(points / self.spacing + 1, u, options, tolerance) - 1
        ) * self.spacing
