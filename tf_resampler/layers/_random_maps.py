"""Draws the random maps of `RandomWarp`. The maps depend only on a seed of two integers."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core.options import choose, translate
from tf_resampler._core.shapes import Size, static_sizes
from tf_resampler._transforms.fitting import FITS, fitted_matrices
from tf_resampler._transforms.maps import Maps, Sizes

_FLIPS = {"horizontal": [-1], "vertical": [-2], "horizontal_and_vertical": [-2, -1]}
# By rank, the plane of each rotation, as a pair of axes. A volume has one rotation per axis.
_PLANES = {2: [(0, 1)], 3: [(1, 2), (2, 0), (0, 1)]}


def _ranges(name: str, value: Any, count: int, least: float = -np.inf) -> np.ndarray:
    """Converts a setting of `RandomWarp` to rows of (low, high), of shape [1 or `count`, 2].

    `value` is a number f, which means (-f, f); a (low, high) pair; or a list of `count` pairs.
    """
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
        raise ValueError(
            f"{name} is out of order: give (low, high), or a factor of at least 0; got {value!r}"
        )
    if (ranges <= least).any():
        raise ValueError(f"{name} must stay above {least}; got {value!r}")
    return ranges


def _per_axis(name: str, value: Any, rank: int, least: float, what: str) -> tuple[Any, ...]:
    """Returns one length per axis, from a number or a list.

    A length may be None only in the setting whose `name` is "spacing".
    """
    lengths = tuple(value) if isinstance(value, list | tuple) else (value,) * rank

    def is_sound(length: Any) -> bool:
        if length is None:
            return name == "spacing"
        return isinstance(length, numbers.Real) and least <= float(length) < np.inf

    if len(lengths) != rank or not all(map(is_sound, lengths)):
        raise ValueError(f"{name} must be {what}, or a list of {rank} of those; got {value!r}")
    return lengths


class Limits(NamedTuple):
    """The checked settings that decide a layer's maps. Values are ordered as the axes are."""

    rotation: np.ndarray
    zoom: np.ndarray
    shear: np.ndarray
    translation: np.ndarray
    flips: tuple[bool, ...]  # whether each axis may be flipped
    elastic: tuple[float, ...]
    spacing: tuple[float | None, ...]
    voxel_size: tuple[float, ...]
    probability: float
    fit: str

    @classmethod
    def of(cls, layer: Any) -> "Limits":
        rank, flip, probability = layer.rank, layer.flip, layer.probability
        axes = translate("flip", flip, _FLIPS) if isinstance(flip, str) else tf.nest.flatten(flip)
        if not all(type(axis) is int and -rank <= axis < rank for axis in axes):
            raise ValueError(
                f"flip has an unknown axis: spatial axes run from 0 to {rank - 1}; got {flip!r}"
            )
        if not isinstance(probability, numbers.Real) or not 0 <= float(probability) <= 1:
            raise ValueError(f"probability must be a number from 0 to 1; got {probability!r}")
        voxel_size = 1 if layer.voxel_size is None else layer.voxel_size
        return cls(
            _ranges("rotation", layer.rotation, len(_PLANES[rank])),
            _ranges("zoom", layer.zoom, rank, least=-1),
            _ranges("shear", layer.shear, rank),
            _ranges("translation", layer.translation, rank),
            tuple(axis in axes or axis - rank in axes for axis in range(rank)),
            _per_axis("elastic", layer.elastic, rank, 0, "a number of pixels, at least 0"),
            _per_axis("spacing", layer.spacing, rank, 1, "None or a number of pixels, at least 1"),
            _per_axis("voxel_size", voxel_size, rank, 1e-30, "a positive length"),
            float(probability),
            choose("fit", layer.fit, FITS),
        )


def _uniform(seed: tf.Tensor, stream: int, shape: list[Size]) -> tf.Tensor:
    """Draws uniform numbers in [0, 1) that are identical on every device and under XLA.

    The generator is Philox, and `seed` is two int64s. One is Philox's key. The other is the upper
    half of Philox's counter, which no draw is long enough to change. So different seeds give
    unrelated numbers. Calls that share a seed get unrelated numbers if their `stream`s differ.
    """
    words = tf.bitcast(tf.concat([[stream << 60], seed], 0), tf.uint64)
    bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=tf.stack(shape),
        key=words[2:],
        counter=words[:2],
        alg=tf.random.Algorithm.PHILOX.value,
        dtype=tf.int32,
    )
    bits.set_shape(static_sizes(shape))
    # Convert the random bits to floats here, since XLA's float generator would keep different bits.
    return tf.cast(tf.bitwise.bitwise_and(bits, 2**23 - 1), tf.float32) * 2.0**-23


def _floats(array: Any) -> np.ndarray:
    """Casts to float32, since under NumPy's promotion rules a float64 array widens tensors."""
    return np.asarray(array, np.float32)


def _within(ranges: np.ndarray, unit: tf.Tensor) -> tf.Tensor:
    """Maps numbers from [0, 1) into the (low, high) `ranges`."""
    return unit * _floats(ranges[:, 1] - ranges[:, 0]) + _floats(ranges[:, 0])


def _product(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Multiplies batches of matrices without `tf.matmul`, which a GPU would round to TF32."""
    return tf.reduce_sum(a[..., None] * b[..., None, :, :], -2)


def _linear_part(limits: Limits, draws: list[tf.Tensor]) -> tf.Tensor:
    """Builds the random rotation, shear, zoom and flip as one [B, R, R] matrix.

    Its rows and columns follow the spatial axes, as in (y, x). `draws` lists 3 + R uniform tensors
    of shape [B, R].
    """
    rank, (for_flips, for_angles, for_zooms, *for_shears) = len(limits.flips), draws
    eye, factors = np.eye(rank), []
    angles = _within(2 * np.pi * limits.rotation, for_angles)[..., None, None]
    for k, (a, b) in enumerate(_PLANES[rank]):
        if limits.rotation[k % len(limits.rotation)].any():
            turn, angle = np.outer(eye[a], eye[b]) - np.outer(eye[b], eye[a]), angles[:, k]
            plane = -turn @ turn
            factors.append(
                tf.sin(angle) * _floats(turn)
                + tf.cos(angle) * _floats(plane)
                + _floats(eye - plane)
            )
    if limits.shear.any():  # Two triangular shears, so that the determinant stays 1.
        unit = tf.stack(for_shears, 1)
        shears = tf.where(unit < 0.5, -1.0, 1.0) * _within(limits.shear, 2 * unit % 1)
        for triangle in (np.triu(1 - eye), np.tril(1 - eye)):
            factors.append(tf.linalg.matrix_transpose(shears) * _floats(triangle) + _floats(eye))
    matrix = factors.pop(0) if factors else _floats(eye)
    for factor in factors:
        matrix = _product(matrix, factor)
    matrix = _within(1 + limits.zoom, for_zooms[:, : len(limits.zoom)])[:, None] * matrix
    if any(limits.flips):
        matrix *= tf.where(for_flips < _floats(limits.flips) / 2, -1.0, 1.0)[..., None]
    if len(set(limits.voxel_size)) > 1:  # Convert the matrix from physical lengths to voxels.
        matrix *= _floats(np.outer(np.reciprocal(_floats(limits.voxel_size)), limits.voxel_size))
    return matrix


def _control_points(limits: Limits, seed: tf.Tensor, batch: Size, new_size: Sizes) -> tf.Tensor:
    """Draws the elastic field's control points: [B, *counts, R], ordered (x, y, z)."""

    def needed(size: Size, spacing: float) -> Size:
        if isinstance(size, int):
            return math.ceil((size - 1) / spacing) + 3
        return tf.cast(tf.math.ceil(tf.cast(size - 1, tf.float64) / spacing), tf.int32) + 3

    sizes = zip(new_size.largest(), limits.spacing, strict=True)
    counts = [needed(size, spacing) if spacing else 1 for size, spacing in sizes]
    unit = _uniform(seed, 1, [batch, *counts, len(counts)])
    # `ndtri` turns uniform numbers into normal ones. Adding 2^-24 keeps 0 from giving -infinity.
    noise = tf.math.ndtri(unit + 2.0**-24) * _floats(limits.elastic[::-1])
    return tf.tile(noise, [1, *(1 if spacing else 4 for spacing in limits.spacing), 1])


def drawn(limits: Limits, seed: tf.Tensor, batch: Size, size: Sizes, new_size: Sizes) -> Maps:
    """Draws one map per example, from pictures of `size` to pictures of `new_size`."""
    rank = len(limits.flips)
    for_chance, place, for_moves, *draws = tf.unstack(
        _uniform(seed, 0, [batch, 6 + rank, rank]), axis=1
    )
    linear = tf.reverse(_linear_part(limits, draws), [1, 2])
    moves = _within(limits.translation[::-1], for_moves) if limits.translation.any() else None
    controls = _control_points(limits, seed, batch, new_size) if any(limits.elastic) else None
    if limits.probability < 1:
        is_warped = for_chance[:, :1] < limits.probability
        linear = tf.where(is_warped[..., None], linear, tf.eye(rank))
        moves = None if moves is None else tf.where(is_warped, moves, 0.0)
        if controls is not None:
            controls = tf.where(is_warped[(..., *[None] * rank)], controls, 0.0)
    matrix = fitted_matrices(size, new_size, limits.fit, linear, moves, place)
    return Maps(matrix, size, new_size, controls, () if controls is None else limits.spacing)
