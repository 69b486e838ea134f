"""The op for sums of samples, with its gradient and its converter for `tf.vectorized_map`.

The op computes the derivatives of one trilinear form in the data, the weights and the queries. So
the gradient of its derivative with respect to one of those three is the same op again, with the
upstream gradient in place of that input.
"""

from collections.abc import Callable, Collection
from typing import Any

import tensorflow as tf

from tf_resampler._core.axes import branch_on_rank, reshape
from tf_resampler._core.derivative import Gradients, gradients_of
from tf_resampler._core.options import Options
from tf_resampler._core.shapes import Size, shape_of, size_of, static_size
from tf_resampler._core.summing import Summing
from tf_resampler._native import ops
from tf_resampler._native.vectorize import Iterations
from tf_resampler._portable.composed import composed
from tf_resampler._tf_private import RegisterPFor, attribute_reader, wanted_inputs, wrap

_OP = "ResamplerV2Sums"
_PARTS = ("data", "warp", "weights", "queries")


def derivatives(s: Summing, by: Collection[str]) -> list[tf.Tensor]:
    """Runs the op, which differentiates the scalar Σ weight · (sample · query).

    Returns the derivatives with respect to each level, the warp, the weights and the queries. Those
    that `by` does not name are empty tensors.
    """
    # The op ignores the weights or queries that `s` lacks, so any tensor can fill that input.
    weights = s.queries if s.weights is None else s.weights
    queries = s.levels[0] if s.queries is None else s.queries
    inputs = list(s.levels), s.warp, weights, queries, *ops.listed(s.fill, s.boxes, s.image_index)
    more = "arrangement", s.arrangement, "radius", s.radius, "sampling_ratio", s.sampling_ratio
    asked = (x for part in by for x in (f"to_{part}", True))
    by_data, *others = ops.run(_OP, inputs, s.options, *more, *asked)
    return [*by_data, *others]


def summed(s: Summing) -> tf.Tensor:
    """Returns the weighted sums if `s.queries` is None, and otherwise the dot products."""
    return derivatives(s, ["queries"])[-1] if s.queries is None else derivatives(s, ["weights"])[-2]


def read_summing(op: Any, inputs: list[tf.Tensor]) -> tuple[Summing, list[str]]:
    """Returns the op's `Summing`, built on `inputs`, and which derivatives the op computes.

    Each derivative is named by its entry in `_PARTS`.
    """
    attribute, rest = attribute_reader(op), iter(inputs)
    levels = tuple(next(rest) for _ in range(attribute("levels")))
    warp, weights, queries = next(rest), next(rest), next(rest)
    fill, boxes, index = (
        next(rest) if attribute(n) else None for n in ("fills", "binned", "indices")
    )
    by = [part for part in _PARTS if attribute(f"to_{part}")]
    return Summing(
        levels,
        warp,
        None if by == ["weights"] else weights,
        None if by == ["queries"] else queries,
        ops.read(Options, op),
        fill,
        index,
        ops.plain(attribute("arrangement")),
        attribute("radius"),
        boxes,
        attribute("sampling_ratio"),
    ), by


def _floats_of(s: Summing) -> list[Any]:
    return [*s.levels, s.warp, s.weights, s.queries, *([] if s.fill is None else [s.fill])]


def _composed_sums(s: Summing, floats: list[tf.Tensor]) -> tf.Tensor:
    count = len(s.levels)
    warp, weights, _, *fill = floats[count:]
    own = s._replace(levels=tuple(floats[:count]), warp=warp, weights=weights, queries=None)
    return composed(own._replace(fill=fill[0]) if fill else own, ops.sample)


def _through_sums(s: Summing, wanted: list[bool]) -> Gradients:
    """Differentiates Σ weight · (sample · query), using sums composed of plain samples."""
    return gradients_of(lambda *x: _composed_sums(s, [*x]), _floats_of(s), s.queries, wanted)


def _of_rank(s: Summing, rank: int) -> Summing:
    """Gives every tensor of `s` a static rank.

    The axes that list the queries are merged into one.
    """

    def sizes(tensor: tf.Tensor, *axes: int) -> list[Size]:
        return [size_of(tensor, axis) for axis in axes]

    batch, (channels,), spatial = size_of(s.warp, 0), sizes(s.levels[0], -1), range(1, rank + 1)
    levels = tuple(reshape(x, [*sizes(x, 0, *spatial), channels]) for x in s.levels)
    index = None if s.image_index is None else reshape(s.image_index, [batch])
    if s.arrangement == "bins":
        bins = sizes(s.weights, *spatial)
        s = s._replace(boxes=reshape(s.boxes, [batch, 1 + rank]))
        shapes = [batch, 2, rank], [size_of(s.weights, 0), *bins, 0], [batch, *bins, channels]
    else:
        rows = [batch, tf.reduce_prod(tf.shape(s.queries)[1:-1])]
        points = sizes(s.warp, -3, -2) if s.arrangement == "listed" else []
        shapes = [*rows, *points, rank], rows + (points or sizes(s.weights, -1)), [*rows, channels]
    warp, weights, queries = map(reshape, (s.warp, s.weights, s.queries), shapes)
    return s._replace(levels=levels, warp=warp, weights=weights, queries=queries, image_index=index)


def _with_known_ranks(s: Summing, pull_back: Callable[[Summing], Gradients]) -> Gradients:
    """Calls `pull_back` on `s` with static ranks, which the composed sums need.

    Forward mode loses the ranks once it has been called with many different shapes.
    """
    tensors = [*s.levels, s.warp, s.weights, s.queries, s.boxes, s.image_index]
    if static_size(s.warp, -1) and all(x is None or x.shape.rank is not None for x in tensors):
        return pull_back(s)

    def build(rank: int) -> dict[int, tf.Tensor]:
        pairs = enumerate(zip(pull_back(_of_rank(s, rank)), _floats_of(s), strict=True))
        return {k: tf.reshape(found, tf.shape(x)) for k, (found, x) in pairs if found is not None}

    gradients = branch_on_rank(size_of(s.warp, -1), build)
    return [gradients.get(k) for k in range(len(_floats_of(s)))]


def _through_linear_part(s: Summing, part: str, wanted: list[bool]) -> Gradients:
    """Backpropagates through one output of the op: the derivative with respect to `part`.

    `part` is the data, the weights or the queries. The op's scalar, Σ weight · (sample · query), is
    linear in each of them, so the same op gives the gradients. `s` must hold the upstream gradient
    in place of `part`.
    """
    parts = ["data"] * len(s.levels) + list(_PARTS[1:])
    asked = {name for name, needed in zip(parts, wanted, strict=False) if needed and name != part}
    found: Gradients = [None] * len(wanted)
    # Run one op for the data, one for the warp and weights, and one for the queries. They share no
    # work, and a graph can then prune each of them separately.
    for by in filter(None, (asked & some for some in ({"data"}, {"warp", "weights"}, {"queries"}))):
        for k, gradient in enumerate(derivatives(s, by)):
            found[k] = gradient if parts[k] in by else found[k]
    if s.fill is not None and wanted[-1]:
        only_fill = [False] * len(parts) + [True]
        found[-1] = _with_known_ranks(s, lambda known: _through_sums(known, only_fill))[-1]
    return found


def _through_warp(s: Summing, upstream: tf.Tensor, wanted: list[bool]) -> Gradients:
    """Backpropagates through one output of the op: the derivative with respect to the warp.

    No kernel computes that second derivative, so it uses sums composed of plain samples.
    """
    count = len(s.levels)

    def to_warp(*floats: tf.Tensor) -> tf.Tensor:
        only_warp = [k == count for k in range(len(floats))]
        return gradients_of(
            lambda *x: _composed_sums(s, [*x]), floats, floats[count + 2], only_warp
        )[count]

    return gradients_of(to_warp, _floats_of(s), reshape(upstream, shape_of(s.warp)), wanted)


@tf.RegisterGradient(_OP)
def _gradient(op: Any, *upstreams: tf.Tensor | None) -> Gradients:
    s, by = read_summing(op, list(op.inputs))
    count, wanted = len(s.levels), wanted_inputs(op)[: len(_floats_of(s))]
    wanted[count + 1] &= s.weights is not None and s.arrangement != "bins"
    wanted[count + 2] &= s.queries is not None
    given = [None if x is None else tf.convert_to_tensor(x) for x in upstreams]
    terms = []
    if "data" in by and any(x is not None for x in given[:count]):
        levels = tuple(
            tf.zeros_like(d) if x is None else x for d, x in zip(s.levels, given, strict=False)
        )
        terms.append(_through_linear_part(s._replace(levels=levels, fill=None), "data", wanted))
    if "warp" in by and given[count] is not None:
        terms.append(_with_known_ranks(s, lambda known: _through_warp(known, given[count], wanted)))
    if "weights" in by and given[count + 1] is not None:
        terms.append(_through_linear_part(s._replace(weights=given[count + 1]), "weights", wanted))
    if "queries" in by and given[count + 2] is not None:
        terms.append(_through_linear_part(s._replace(queries=given[count + 2]), "queries", wanted))
    sums = [[x for x in column if x is not None] for column in zip(*terms, strict=True)]
    found = [sum(column[1:], column[0]) if column else None for column in sums]
    return found + [None] * (len(op.inputs) - len(found))


@RegisterPFor(_OP)
def _convert(pfor_input: Any) -> Any:
    loop = Iterations(pfor_input)
    s, by = read_summing(loop.op, loop.tensors)
    count = len(s.levels)
    is_given = ["data" in by] * count + [part in by for part in _PARTS[1:]]
    if loop.varies(s.fill):
        return loop.one_by_one(lambda own: derivatives(*read_summing(loop.op, own)))

    images, batch = loop.leading_size(s.levels[0]), loop.leading_size(s.warp)
    index = tf.broadcast_to(tf.range(images), [batch]) if s.image_index is None else s.image_index
    own_images = "data" in by or any(map(loop.varies, s.levels))
    per_element = ["warp", "queries", "boxes" if s.arrangement == "bins" else "weights"]
    merged = s._replace(
        levels=tuple(map(loop.merged, s.levels)) if own_images else s.levels,
        image_index=loop.shifted(index, images) if own_images else loop.merged(index),
        **{name: loop.merged(x) for name in per_element if (x := getattr(s, name)) is not None},
    )
    return [
        wrap(loop.split(x, images if k < count else batch), True) if is_given[k] else wrap(x, False)
        for k, x in enumerate(derivatives(merged, by))
    ]
