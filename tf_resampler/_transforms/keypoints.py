"""Moves keypoints. Their coordinates are in pixels, with pixel centres at the integers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler._core.algebra import is_finite, take
from tf_resampler._core.arguments import as_parameters
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.shapes import shape_of, size_of, static_size
from tf_resampler._transforms import ragged
from tf_resampler._transforms.maps import Maps

FlipPairs = tuple[tuple[int, int], ...]


def as_flip_pairs(pairs: Sequence[Sequence[int]]) -> FlipPairs:
    try:
        array = np.asarray(pairs if len(pairs) else np.zeros((0, 2), int))
    except (TypeError, ValueError):
        array = np.zeros(0)
    is_sound = array.dtype.kind in "iu" and array.shape[1:] == (2,)
    if not is_sound or (array < 0).any() or len(np.unique(array)) < array.size:
        raise ValueError(
            "flip_pairs must list pairs of keypoints' indices, with no index twice, as in "
            f"[(1, 2), (3, 4)]; got {pairs!r}"
        )
    return tuple((int(a), int(b)) for a, b in array)


def _swapped(points: tf.Tensor, pairs: FlipPairs, given: Any) -> tf.Tensor:
    """Swaps the keypoints of each of `pairs`, along the second last axis of `points`.

    `given` is the user's input. If it is ragged, its row lengths are checked against `pairs`.
    """
    needed, count = 1 + max(map(max, pairs)), size_of(points, -2)
    axis = points.shape.rank - 2
    is_ragged = isinstance(given, tf.RaggedTensor) and given.shape[axis] is None
    counts = given.nested_row_lengths()[axis - 1] if is_ragged else count
    message = f"flip_pairs names keypoint {needed - 1}, but a list of keypoints has only"
    require(
        (counts >= needed) | (counts == 0 if isinstance(counts, int) else tf.equal(counts, 0)),
        message,
        counts,
    )
    partners = np.arange(needed, dtype=np.int32)
    partners[np.ravel(pairs)] = np.ravel(np.fliplr(pairs))
    order = tf.concat([partners, tf.range(needed, tf.maximum(count, needed))], 0)[:count]
    return take(points, tf.minimum(order, count - 1), axis)


def moved_keypoints(maps: Maps, back: Maps, given: Any, indexing: str, pairs: FlipPairs) -> Any:
    """Moves keypoints of shape [B, ..., R], or [B, ..., R + 1] with a visibility last.

    `back` is the inverse of `maps`.
    """
    rank = maps.rank
    dense, unpadded = ragged.padded(given, "keypoints", [rank, rank + 1])
    if dense.shape.rank < 2 or static_size(dense, -1) not in (rank, rank + 1):
        raise ValueError(
            f"keypoints must have shape [B, ..., {rank}], or [B, ..., {rank + 1}] with a "
            f"visibility last; got {given.shape}"
        )
    dense = as_parameters(dense, "keypoints")
    batch, *lists, width = shape_of(dense)
    listed = reshape(dense, [batch, math.prod(lists), width])
    points, visibility = tf.split(listed, [rank, 1], -1) if width > rank else (listed, None)

    is_real = tf.reduce_any(tf.not_equal(points, -1), -1, True)
    is_real &= tf.reduce_all(is_finite(points), -1, True)
    if visibility is not None:
        is_real &= tf.not_equal(visibility, 0)
    # Keypoints that only pad the batch may hold NaN. Move the origin in their place, so that no NaN
    # reaches the map's gradient.
    points = tf.where(is_real, points, tf.zeros((), points.dtype))
    moved = back.sources(points if indexing == "xy" else points[..., ::-1]).points()
    extents = maps.new_size.extents(moved.dtype)[:, None]
    is_inside = tf.reduce_all(abs(moved - (extents - 1) / 2) <= extents / 2, -1, True)
    moved = moved if indexing == "xy" else moved[..., ::-1]
    if visibility is not None:
        moved = tf.concat([moved, tf.where(is_inside, visibility, tf.zeros((), moved.dtype))], -1)
    result = reshape(tf.where(is_real, moved, listed), [batch, *lists, width])

    if pairs:
        if not lists:
            raise ValueError(
                "flip_pairs needs several keypoints per example, as [B, ..., N, R], but there is "
                f"only one; got {given.shape}"
            )
        mirrors = maps.mirrors()[(..., *[None] * (len(lists) + 1))]
        result = tf.where(mirrors, _swapped(result, pairs, given), result)
    return unpadded(result)
