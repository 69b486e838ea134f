"""The geometry of a `Transform`: where each pixel of a result reads the input, and the inverse.

Points and matrices are ordered (x, y, z). Sizes and spacings are ordered as the axes are.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler import _dispatch, fields
from tf_resampler._core.algebra import take
from tf_resampler._core.axes import reshape
from tf_resampler._core.matrices import map_grid, places
from tf_resampler._core.options import Options
from tf_resampler._core.shapes import Size, shape_of, size_of, static_size, static_sizes
from tf_resampler._frontends import inverse

_FIELD_OPTIONS = Options(interpolation="bspline", fill_mode="nearest")
_TOLERANCE = 1e-3  # in pixels, for inverting an elastic field at a point


class Sizes(NamedTuple):
    """The spatial shape of each example."""

    values: tf.Tensor  # int32, [B or 1, R]
    known: tuple[int | None, ...]  # per axis, the static size that all examples share, or None

    @classmethod
    def of(cls, sizes: Sequence[Size]) -> "Sizes":
        if None in (known := tuple(static_sizes(sizes))):
            return cls(tf.stack(list(sizes))[None], known)
        return cls(tf.constant([known], tf.int32), known)

    def largest(self) -> list[Size]:
        return [
            tf.maximum(tf.reduce_max(self.values[:, axis]), 0) if size is None else size
            for axis, size in enumerate(self.known)
        ]

    def extents(self, dtype: tf.DType) -> tf.Tensor:
        """The sizes as floats, [B or 1, R], ordered (x, y, z)."""
        if None not in self.known:
            return tf.constant([self.known[::-1]], dtype)
        return tf.cast(self.values[:, ::-1], dtype)


class Homogeneous(NamedTuple):
    """Points in homogeneous coordinates, equal to `scaled / depth`. Affine maps have no `depth`."""

    scaled: tf.Tensor  # [B, N, R]
    depth: tf.Tensor | None = None  # [B, N, 1]

    def points(self) -> tf.Tensor:
        return self.scaled if self.depth is None else self.scaled / self.depth


@functools.cache
def _cofactor_terms(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Tables for the adjugate of a flattened n × n matrix, by Leibniz's formula.

    Returns the indices of each term's factors, and each term's sign.
    """
    factors, signs = np.zeros((n, n, math.factorial(n - 1), n - 1), np.int32), []
    for i, j in itertools.product(range(n), repeat=2):
        orders = [order for order in itertools.permutations(range(n)) if order[j] == i]
        factors[i, j] = [[n * row + order[row] for row in range(n) if row != j] for order in orders]
        signs.append([round(np.linalg.det(np.eye(n)[list(order)])) for order in orders])
    return factors, np.reshape(signs, factors.shape[:-1])


def adjugates_and_determinants(matrices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The adjugates and determinants of `matrices`, [B, R or R + 1, R + 1].

    An adjugate divided by its determinant is the matrix's inverse. Unlike `tf.linalg.inv`, the ops
    used here convert to ONNX and LiteRT.
    """
    rows, n = matrices.shape[1:]
    flat = tf.reshape(matrices, [-1, rows * n])
    if rows < n:
        flat = tf.pad(flat, [[0, 0], [0, n]]) + tf.one_hot(n * n - 1, n * n, dtype=flat.dtype)
    factors, signs = _cofactor_terms(n)
    terms = functools.reduce(tf.multiply, tf.unstack(take(flat, factors, 1), axis=-1))
    adjugates = tf.reduce_sum(terms * tf.constant(signs, flat.dtype), -1)
    return adjugates[:, :rows], tf.reduce_sum(flat[:, :n] * adjugates[..., 0], -1)


def _project(matrices: tf.Tensor, points: tf.Tensor) -> Homogeneous:
    """Applies `matrices` to `points`, [B or 1, N, R].

    The product avoids `tf.matmul`, which GPUs round to TF32.
    """
    matrices, rank = tf.cast(matrices, points.dtype)[:, None], matrices.shape[-1] - 1
    padded = tf.pad(points, [[0, 0], [0, 0], [0, 1]], constant_values=1)
    mapped = tf.reduce_sum(matrices * padded[:, :, None], -1)
    if matrices.shape[-2] == rank:
        return Homogeneous(mapped)
    return Homogeneous(*tf.split(mapped, [rank, 1], -1))


class Maps(NamedTuple):
    """The geometric maps of a batch of pictures: one map for each example, or one for all.

    Pixel p of a result reads the input at `matrix · (p + e(p))`, where the elastic field e is the
    cubic B-spline of `controls`. The inverse of such a map has `undoes_field` set. Pixel q of its
    result reads the point p for which `p + e(p) = matrix · q`.
    """

    matrix: tf.Tensor  # [B or 1, R, R + 1], or square for a homography
    size: Sizes
    new_size: Sizes
    controls: tf.Tensor | None = None  # [B, *counts, R], in pixels
    spacing: tuple[float | None, ...] = ()  # None for an axis along which the field is constant
    undoes_field: bool = False
    is_resize: bool = False  # whether the map only stretches the input to the new size

    @property
    def rank(self) -> int:
        return len(self.size.known)

    def inverse(self) -> "Maps":
        adjugates, determinants = adjugates_and_determinants(self.matrix)
        return self._replace(
            matrix=adjugates / determinants[:, None, None],
            size=self.new_size,
            new_size=self.size,
            undoes_field=self.controls is not None and not self.undoes_field,
        )

    def example(self, index: tf.Tensor) -> "Maps":
        def own(tensor: tf.Tensor) -> tf.Tensor:
            return take(tensor, tf.minimum(index, size_of(tensor, 0) - 1)[None])

        return self._replace(
            matrix=own(self.matrix),
            size=self.size._replace(values=own(self.size.values)),
            new_size=self.new_size._replace(values=own(self.new_size.values)),
            controls=None if self.controls is None else own(self.controls),
        )

    def sources(self, points: tf.Tensor) -> Homogeneous:
        """Returns where in the input the result's `points`, [B or 1, N, R], are read from."""
        if self.controls is None:
            return _project(self.matrix, points)
        spacing = tf.cast(tf.stack(self._spacings()[::-1]), points.dtype)
        controls = tf.cast(self.controls, points.dtype)
        if not self.undoes_field:
            lattice = points / spacing + 1
            moves = _dispatch.sample(controls, lattice, _FIELD_OPTIONS._replace(shared_warp=True))
            return _project(self.matrix, points + moves)
        lattice = _project(self.matrix, points).scaled / spacing + 1
        tolerance = _TOLERANCE / max(step or 1 for step in self.spacing)
        found = inverse.preimages(lattice, controls / spacing, _FIELD_OPTIONS, tolerance)
        return Homogeneous((found - 1) * spacing)

    def mirrors(self) -> tf.Tensor:
        """Whether each map is a mirror image, judged by its matrix at the centre of the result."""
        determinants = adjugates_and_determinants(self.matrix)[1]
        depth = self.depth_at_centre()
        return (determinants if depth is None else determinants * depth ** (self.rank + 1)) < 0

    def depth_at_centre(self) -> tf.Tensor | None:
        """Each homography's depth (its denominator) at the centre of the result.

        Returns None for affine maps.
        """
        if static_size(self.matrix, 1) == self.rank:
            return None
        centre = (self.new_size.extents(self.matrix.dtype)[:, None] - 1) / 2
        return tf.reshape(_project(self.matrix, centre).depth, [-1])

    def displacements(self, sizes: Sequence[Size]) -> tf.Tensor:
        """For an elastic map, the offset from each pixel of the result to the point it reads."""
        assert self.controls is not None
        if self.undoes_field:
            pixels = pixel_grid(sizes, self.matrix)
            listed = reshape(pixels, [1, math.prod(sizes), self.rank])
            found = self.sources(listed).scaled
            return reshape(found, [size_of(found, 0), *sizes, self.rank]) - pixels
        # A B-spline reproduces an affine map exactly, so apply the matrix to the control points,
        # and evaluate one spline.
        batch, *counts, rank = shape_of(self.controls)
        spacings = self._spacings()
        lattice = (pixel_grid(counts, self.controls) - 1) * tf.stack(spacings[::-1])
        moved = reshape(lattice + self.controls, [batch, math.prod(counts), rank])
        moves = reshape(_project(self.matrix, moved).scaled, [batch, *counts, rank]) - lattice
        return fields.from_control_points(moves, sizes, spacings)

    def _spacings(self) -> list[float | tf.Tensor]:
        """The spacing of the control points along each axis.

        Along an axis where the field is constant, the spacing is the picture's whole length.
        """
        sizes = (self.size if self.undoes_field else self.new_size).largest()
        return [
            float(step) if step else tf.cast(tf.maximum(size, 1), tf.float32)
            for step, size in zip(self.spacing, sizes, strict=True)
        ]


def pixel_grid(sizes: Sequence[Size], like: tf.Tensor) -> tf.Tensor:
    """Returns each pixel's own coordinates, [1, *sizes, R], x first, in the dtype of `like`."""
    identity = tf.eye(len(sizes), len(sizes) + 1, [1], like.dtype)
    return map_grid(identity, [places(size, "pixels", like) for size in sizes[::-1]])
