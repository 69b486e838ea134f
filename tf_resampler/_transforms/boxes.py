"""Moves bounding boxes. The new box encloses the part of the moved box that is in the picture.

Each corner of that part lies on an edge of the moved box, or on an edge of the picture. So the
box's edges are clipped to the picture, the picture's edges are clipped to the box, and the new box
encloses the ends of the clipped edges. An elastic field bends the edges, so they are first cut into
short segments.
"""

import functools
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler._core.algebra import is_finite, take
from tf_resampler._core.arguments import as_parameters
from tf_resampler._core.assertions import require
from tf_resampler._core.axes import reshape
from tf_resampler._core.shapes import MAX_SIZE, same, shape_of, size_of, static_size
from tf_resampler._transforms import box_formats, ragged
from tf_resampler._transforms.maps import Homogeneous, Maps

LABEL_KEYS = ("labels", "classes")
_MOST_PER_EDGE = {2: 129, 3: 17}  # the most points along one edge, for each rank
_ROUNDING = 2.0**-20  # a coordinate's rounding error, as a share of the picture's size


class _Outline(NamedTuple):
    """Points on the surface of the unit square or cube, and the segments that join them."""

    points: np.ndarray  # [K, R]
    # [2, S]: the two ends of each segment. They index a list of 2 K points: the box's outline, and
    # then the picture's.
    ends: np.ndarray


@functools.cache
def _outline(rank: int, per_edge: int) -> _Outline:
    lattice = itertools.product(range(per_edge), repeat=rank)
    rim = [point for point in lattice if {0, per_edge - 1} & set(point)]
    index = {point: k for k, point in enumerate(rim)}
    neighbours = (
        (point, (*point[:a], point[a] + 1, *point[a + 1 :])) for point in rim for a in range(rank)
    )
    ends = np.array([(index[a], index[b]) for a, b in neighbours if b in index], np.int32).T
    return _Outline(np.array(rim) / (per_edge - 1), np.concatenate([ends, ends + len(rim)], 1))


def _points_per_edge(maps: Maps) -> int:
    """The number of points along each edge of an outline.

    A straight edge needs two points. An elastic field bends the edge, which then gets about four
    points per interval between the field's control points, up to `_MOST_PER_EDGE`.
    """
    if maps.controls is None:
        return 2
    sizes = (maps.size if maps.undoes_field else maps.new_size).known
    spans = [
        (size or MAX_SIZE) / step for size, step in zip(sizes, maps.spacing, strict=True) if step
    ]
    return min(int(4 * max(spans, default=0)) + 2, _MOST_PER_EDGE[maps.rank])


def _sources(maps: Maps, corners: tf.Tensor) -> Homogeneous:
    """Like `Maps.sources`, for box coordinates: 0 is the picture's edge, not a pixel's centre."""
    scaled, depth = maps.sources(corners - 0.5)
    return Homogeneous(scaled + (0.5 if depth is None else 0.5 * depth), depth)


def _margins(at: Homogeneous, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    """The signed distance of the points `at` from each side of a box, positive inside.

    For a homography the distances are multiplied by the depth (the homogeneous divisor), which
    keeps them linear along a segment.
    """
    if at.depth is not None:
        low, high = low * at.depth, high * at.depth
    return tf.concat([at.scaled - low, high - at.scaled], -1)


def _visible_part(maps: Maps, back: Maps, low: tf.Tensor, high: tf.Tensor) -> list[tf.Tensor]:
    """Moves boxes with the corners `low` and `high`, each [B, N, R], and clips them to the picture.

    `back` is the inverse of `maps`. Returns the new low and high corners, and whether each box has
    left the picture.
    """
    (batch, count, rank), dtype = shape_of(low), low.dtype
    outline = _outline(rank, _points_per_edge(maps))
    unit, length = tf.constant(outline.points, dtype), len(outline.points)
    extents = maps.new_size.extents(dtype)[:, None]
    low, high = low[:, :, None], high[:, :, None]
    # Choose each homography's sign so that its depth is positive at the picture's centre.
    if (depth := maps.depth_at_centre()) is not None:
        sign = tf.where(depth < 0, -tf.ones_like(depth), tf.ones_like(depth))[:, None, None]
        maps, back = (m._replace(matrix=m.matrix * sign) for m in (maps, back))

    moved = _sources(back, reshape(low + (high - low) * unit, [batch, count * length, rank]))
    moved = Homogeneous(
        *(reshape(x, [batch, count, length, x.shape[-1]]) for x in moved if x is not None)
    )
    rim = _sources(maps, unit * extents)
    rim = Homogeneous(*(x[:, None] for x in rim if x is not None))
    # The allowance keeps an edge of the box that lies on the picture's edge, even if rounding has
    # put it just outside.
    allowance = extents[:, None] * _ROUNDING
    margins = [_margins(moved, -allowance, extents[:, None] + allowance), _margins(rim, low, high)]
    points = [moved.scaled, (unit * extents)[:, None] + tf.zeros_like(moved.scaled)]
    if moved.depth is not None:
        points = [
            tf.concat([points[0], moved.depth], -1),
            tf.concat([points[1], tf.ones_like(moved.depth)], -1),
        ]

    # Liang-Barsky clipping: a segment enters or leaves the region where a margin changes sign.
    first, last = tf.unstack(take(tf.concat(margins, 2), outline.ends, 2), axis=2)
    zero, one = tf.zeros((), dtype), tf.ones((), dtype)
    crossing = first / tf.where(tf.equal(first, last), one, first - last)
    enters = tf.reduce_max(tf.where(first < 0, crossing, zero), -1, True)
    leaves = tf.reduce_min(tf.where(last < 0, crossing, one), -1, True)
    is_seen = (enters <= leaves) & (tf.reduce_min(tf.maximum(first, last), -1, True) >= 0)
    start, end = tf.unstack(take(tf.concat(points, 2), outline.ends, 2), axis=2)
    ends = start + tf.stack([enters, leaves]) * (end - start)
    if moved.depth is not None:
        ends = ends[..., :rank] / tf.where(is_seen, ends[..., rank:], one)

    low = tf.reduce_min(tf.where(is_seen, ends, extents[:, None]), [0, 3])
    high = tf.reduce_max(tf.where(is_seen, ends, zero), [0, 3])
    has_left = tf.minimum(high, extents - low) <= 2 * _ROUNDING * extents
    return [tf.maximum(low, 0), tf.minimum(high, extents), tf.reduce_any(has_left, -1, True)]


def _as_labels(labels: tf.Tensor, key: str, boxes: tf.Tensor) -> tf.Tensor:
    """Checks for one label per box, in a dtype that can hold -1. Returns them as [B, N, 1]."""
    dtype, shape = labels.dtype, labels.shape
    if not (dtype.is_floating or (dtype.is_integer and not dtype.is_unsigned)):
        raise TypeError(
            f"{key} of {dtype.name} cannot hold -1, which marks a box that has left the picture: "
            f"give integers, as in tf.cast({key}, tf.int32)"
        )
    if shape.rank != 2 and (shape.rank != 3 or static_size(labels, 2) != 1):
        raise ValueError(
            f"{key} must be [B, N] or [B, N, 1], so that -1 can mark a box that has left the "
            f"picture: for one-hot labels, give tf.argmax({key}, -1); got {shape}"
        )
    for axis in (0, 1):
        message = f"{key} must have one entry per box; got {shape} for boxes {boxes.shape}"
        require(same(size_of(labels, axis), size_of(boxes, axis)), message)
    return labels if shape.rank == 3 else labels[..., None]


def moved_boxes(
    maps: Maps, back: Maps, given: Mapping[str, Any], box_format: str
) -> dict[str, Any]:
    """Moves `given["boxes"]`, and sets the label of each box that leaves the picture to -1.

    `back` is the inverse of `maps`.
    """
    width = 2 * maps.rank
    boxes, unpadded = ragged.padded(given["boxes"], "boxes", [width])
    if boxes.shape.rank != 3 or static_size(boxes, -1) not in (None, width):
        raise ValueError(f"boxes must be [B, N, {width}]; got {given['boxes'].shape}")
    boxes = as_parameters(
        boxes if boxes.shape[-1] else tf.ensure_shape(boxes, [None, None, width]), "boxes"
    )
    padded = {key: ragged.padded(given[key], key) for key in LABEL_KEYS if key in given}
    labels = {key: _as_labels(dense, key, boxes) for key, (dense, _) in padded.items()}

    least, most = tf.reduce_min(boxes, -1, True), tf.reduce_max(boxes, -1, True)
    is_padding = tf.equal(least, most) & (tf.equal(most, 0) | tf.equal(most, -1))
    is_padding |= ~is_finite(tf.reduce_sum(boxes, -1, True))
    for column in labels.values():
        is_padding |= column < 0
    # Boxes that only pad the batch may hold NaN. Move empty boxes in their place, so that no NaN
    # reaches the map's gradient.
    zero = tf.zeros((), boxes.dtype)
    old, new = (sizes.extents(boxes.dtype)[:, None] for sizes in (maps.size, maps.new_size))
    corners = box_formats.to_corners(tf.where(is_padding, zero, boxes), box_format, old)
    low, high, has_left = _visible_part(maps, back, *corners)
    moved = tf.where(has_left, zero, box_formats.from_corners(low, high, box_format, new))

    result = {"boxes": unpadded(tf.where(is_padding, boxes, moved))}
    for key, (dense, unpadded) in padded.items():
        marked = tf.where(has_left & ~is_padding, tf.cast(-1, dense.dtype), labels[key])
        result[key] = unpadded(marked if dense.shape.rank == 3 else marked[..., 0])
    return result
