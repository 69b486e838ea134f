"""Inverts a displacement field u by Newton's method.

The unknown is a flow w, which is the negated inverse. At each pixel or point p, w is the root of
the residual u(p - w) - w. A point is "open", or unconverged, until the length of its residual is at
most the goal, which is the tolerance unless rounding needs more.

The solver keeps vectors as planes, [R, B, ...], since elementwise ops are slow along a short last
axis.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_resampler import _dispatch
from tf_resampler._core.algebra import clipped, is_finite
from tf_resampler._core.assertions import checked
from tf_resampler._core.axes import reshape
from tf_resampler._core.derivative import Gradients, with_derivative
from tf_resampler._core.options import Options
from tf_resampler._core.sampling import Sampling, layout_with
from tf_resampler._core.shapes import Size, TensorLike, shape_of, size_of

# The search runs in rounds of Newton steps, and restarts stuck points between rounds. These are the
# limits on the steps of the first round, and on the number of rounds.
_FIRST_STEPS, _MOST_ROUNDS = 24, 200
# In a field of at least `_FEW` pixels, once only a quarter of the points have not converged, the
# search gathers those points into a list and steps only them. Once only an eighth of the listed
# points have not converged, the search gathers them into a shorter list.
_NARROWINGS, _FEW = (4, 8), 2**14
# The search gives up on a field that folds if too many points have not converged. The limit
# starts at `_OPEN_SHARE` of the points, or `_OPEN_POINTS` if that is more, and halves every
# `_ROUNDS_TO_HALVE` rounds.
_OPEN_SHARE, _OPEN_POINTS, _ROUNDS_TO_HALVE = 0.02, 200.0, 5
# Fixed random numbers for each round's restarts, so that the search is repeatable.
_DRAWS = np.random.default_rng(0).random((_MOST_ROUNDS, 3))
_Rows = list[list[tf.Tensor]]


def _planes(field: tf.Tensor) -> tf.Tensor:
    """Moves the components from the last axis to the first."""
    return tf.transpose(field, [field.shape.rank - 1, *range(field.shape.rank - 1)])


def _field(planes: tf.Tensor) -> tf.Tensor:
    """Moves the components from the first axis back to the last."""
    return tf.transpose(planes, [*range(1, planes.shape.rank), 0])


class _Equation(NamedTuple):
    """The equation u(p - w) - w = 0 for the flow w, at every pixel or at listed points p."""

    u: tf.Tensor
    options: Options
    points: tf.Tensor | None = None  # None means every pixel; `options` must then be for flows

    def _warp(self, flow: tf.Tensor) -> tf.Tensor:
        return _field(flow) if self.points is None else self.points - _field(flow)

    def residual(self, flow: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns the flow unchanged, its residual, and the residual's length."""
        rest = _planes(_dispatch.sample(self.u, self._warp(flow), self.options)) - flow
        return flow, rest, _length(rest)

    def rows(self, flow: tf.Tensor) -> _Rows:
        """Returns the rows of the residual's Jacobian, -(I + ∇u), by one `slopes` call per row."""
        rank, warp, rows = size_of(self.u, -1), self._warp(flow), []
        for i in range(rank):
            slopes = _dispatch.slopes(Sampling(self.u[..., i : i + 1], warp, self.options))
            slopes = _planes(tf.squeeze(slopes, -2))
            rows.append(tf.unstack(slopes if self.points is None else -slopes, rank))
            rows[i][i] -= 1
        return rows

    def at(self, chosen: tf.Tensor) -> "_Equation":
        """Restricts the equation to `chosen`: [B, K] indices into the batch's flattened points."""
        rank = size_of(self.u, -1)
        if self.points is not None:
            return self._replace(points=tf.gather(tf.reshape(self.points, [-1, rank]), chosen))
        parts = []
        for size in shape_of(self.u)[-2:0:-1]:
            parts.append(tf.cast(chosen % size, self.u.dtype))
            chosen //= size
        indexing, order = ("ij", -1) if self.options.component_of(0, rank) else ("xy", 1)
        options = self.options._replace(coordinates="pixels", indexing=indexing)
        return _Equation(self.u, options, tf.stack(parts[::order], -1))


def _dot(a: Sequence[tf.Tensor], b: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.add_n([x * y for x, y in zip(a, b, strict=True)])


def solve(rows: _Rows, sides: tf.Tensor) -> tf.Tensor:
    """Solves one linear system per point by Cramer's rule.

    For many tiny systems, Cramer's rule is far quicker than `tf.linalg.solve`.
    """
    columns = list(zip(*rows, strict=True))
    if len(columns) == 1:
        return sides / columns[0][0]
    if len(columns) == 2:
        (a, c), (b, d) = columns
        adjugate = [[d, -b], [-c, a]]
    else:
        pairs = [(1, 2), (2, 0), (0, 1)]
        crossed = [(columns[j], columns[k]) for j, k in pairs]
        adjugate = [[a[j] * b[k] - a[k] * b[j] for j, k in pairs] for a, b in crossed]
    parts = tf.unstack(sides, len(columns))
    return tf.stack([_dot(row, parts) for row in adjugate]) / _dot(adjugate[0], columns[0])


def _length(planes: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(planes), 0))


def _largest(u: tf.Tensor, axes: int) -> tf.Tensor:
    """Returns each example's largest magnitude, or NaN for an example that is not finite.

    The result has shape [B, 1, ...], with `axes` axes in all.
    """
    within = list(range(1, u.shape.rank))
    largest = tf.maximum(tf.reduce_max(tf.abs(u), within), 0) + 0 * tf.reduce_sum(u, within)
    return largest[(..., *[None] * (axes - 1))]


def _splat(values: tf.Tensor, flow: tf.Tensor, options: Options) -> tf.Tensor:
    layout = layout_with(size_of(flow, 0), shape_of(flow)[1:-1])
    return _dispatch.splat(Sampling(layout, flow, options), values)


def _first_guess(u: tf.Tensor, options: Options) -> tf.Tensor:
    """Returns the flow from which the search starts.

    Each pixel gets the mean displacement of the pixels that `u` moves near it, or zero if there are
    none.
    """
    plain = Options(coordinates="flow", indexing=options.indexing)
    sums = _planes(_splat(tf.concat([u, tf.ones_like(u[..., :1])], -1), -u, plain))
    return sums[:-1] / tf.maximum(sums[-1], 1e-6)


def _other_guess(flow: tf.Tensor, turn: tf.Tensor, options: Options) -> tf.Tensor:
    """Returns the flow from which a stuck point restarts in round `turn`.

    Even rounds copy a nearby pixel's flow. Odd rounds choose the flow w so that p - w is one fixed
    point, which on each axis lies just before the field's pixels, among them or just after them.
    """
    rank, draws = size_of(flow, 0), tf.gather(tf.constant(_DRAWS, flow.dtype), turn)
    near, parts, region = flow, [flow] * rank, turn // 2
    for axis in range(rank):
        size, draw = size_of(flow, -1 - axis), draws[axis]
        shift = tf.cast(tf.round(12 * (draw - 0.5) * tf.abs(draw - 0.5)), tf.int32)
        near = tf.gather(near, clipped(tf.range(size) + shift, size - 1), axis=rank + 1 - axis)
        last = tf.cast(size - 1, flow.dtype)
        place = tf.gather(tf.stack([draw * last, 0 * last - 1, last + 1]), region // 3**axis % 3)
        moves = (tf.cast(tf.range(size), flow.dtype) - place)[(..., *[None] * axis)]
        parts[options.component_of(axis, rank)] = moves + tf.zeros_like(flow[0])
    return tf.where(tf.equal(turn % 2, 0), near, tf.stack(parts))


def _loop(goes_on: Callable[..., tf.Tensor], step: Callable[..., Any], *start: tf.Tensor) -> Any:
    """Runs a `tf.while_loop` whose `goes_on` and `step` take the step count, then the state."""

    def body(k: tf.Tensor, *state: tf.Tensor) -> Any:
        return k + 1, *map(tf.ensure_shape, step(k, *state), (x.shape for x in start))

    return tf.while_loop(goes_on, body, (tf.constant(0), *start), parallel_iterations=1)[1:]


def _descend(
    equation: _Equation,
    goal: tf.Tensor,
    steps: Size,
    state: Sequence[tf.Tensor],
    narrowings: Sequence[int],
    least: Size = 0,
) -> Sequence[tf.Tensor]:
    """Takes Newton steps, each limited to a trust radius of the point's own.

    `state` and the result are (flow, residual, residual's length, radius). Once the share of points
    that have not converged is at most 1 / `narrowings[0]`, only those points are stepped, and the
    later `narrowings` shrink their list again. That switch waits until `least` steps have run.
    """

    def step(
        _: tf.Tensor, flow: tf.Tensor, rest: tf.Tensor, miss: tf.Tensor, radius: tf.Tensor
    ) -> Any:
        back = solve(equation.rows(flow), rest)
        wanted = _length(back)
        taken = tf.minimum(wanted, radius)
        tried = equation.residual(flow - back * (taken / tf.maximum(wanted, 1e-30)))
        better = tried[2] < miss
        kept = (tf.where(better, *pair) for pair in zip(tried, (flow, rest, miss), strict=True))
        return *kept, tf.where(better, tf.maximum(2 * taken, radius), taken / 3)

    rank, batch, *sizes = shape_of(state[0])
    count = math.prod(sizes)
    room = count // narrowings[0] + 1 if narrowings else 0

    def is_open(miss: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.reshape(miss > goal, [batch, count]), tf.int32)

    def goes_on(k: tf.Tensor, *state: tf.Tensor) -> tf.Tensor:
        return (k < steps) & tf.reduce_any(
            tf.reduce_sum(is_open(state[2]), 1) > tf.where(k < least, 0, room)
        )

    state = _loop(goes_on, step, *state)
    if not narrowings:
        return list(state)
    # Gather the points that have not converged into a list, so that further steps cost less. XLA
    # needs the list to have a fixed size. Slot 0 is a dummy for the points that are not listed.
    marks = is_open(state[2])
    places = tf.cumsum(marks, 1) * marks
    places = tf.where(places > room, 0, places)
    slots = places + (room + 1) * tf.range(batch)[:, None]
    indices = tf.reshape(tf.range(batch * count), [batch, count]) * tf.minimum(places, 1)
    chosen = tf.scatter_nd(slots[..., None], indices, [batch * (room + 1)])
    chosen = reshape(chosen, [batch, room + 1])
    flow, radius = tf.reshape(state[0], [rank, -1]), tf.reshape(state[3], [-1])
    few = equation.at(chosen)
    start = *few.residual(tf.gather(flow, chosen, axis=1)), tf.gather(radius, chosen)
    # The gathered points are sampled at absolute coordinates, which round more than a flow does, so
    # tighten their tolerance.
    used = (tf.range(room + 1) > 0) & (tf.range(room + 1) <= tf.reduce_max(places, 1, True))
    own_goal = tf.reduce_min(goal, list(range(1, goal.shape.rank)))[:, None]
    found = _descend(few, tf.where(used, 0.8 * own_goal, 1e30), steps, start, narrowings[1:])
    moved, slots = (tf.reshape(x, tf.shape(state[2])) for x in (places > 0, slots))
    flow = tf.stack([tf.gather(tf.reshape(x, [-1]), slots) for x in tf.unstack(found[0], rank)])
    radius = tf.where(moved, tf.gather(tf.reshape(found[3], [-1]), slots), state[3])
    return *equation.residual(
        tf.ensure_shape(tf.where(moved, flow, state[0]), state[0].shape)
    ), radius


def _search(
    equation: _Equation,
    tolerance: TensorLike,
    guess: tf.Tensor,
    other_guess: Callable[..., tf.Tensor],
    folds: tf.Tensor | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Finds the root of `equation`. Returns the flow, and the length of its residual.

    Where the map is one to one, short steps lead to the root from anywhere. But clamping may fold
    the map beyond the field's edges, so a point that stops improving restarts from `other_guess`.

    `folds` marks the examples whose map is not one to one. Their roots are found only by luck, so
    the search gives up on such an example unless its unconverged points are few and keep getting
    fewer.
    """
    u, count = equation.u, guess.shape[2:].num_elements()
    # `goal` is the residual's length at which a point has converged. An example that is not finite
    # gets a goal of NaN, which ends the search for that example only.
    widest = 2 * _largest(u, guess.shape.rank - 1)
    goal = tf.maximum(widest * np.finfo(u.dtype.as_numpy_dtype).eps, tolerance) + 0 * widest
    narrowings = _NARROWINGS if equation.points is None and (count or _FEW) >= _FEW else ()

    def goal_at(turn: tf.Tensor, miss: tf.Tensor) -> tf.Tensor:
        """Returns the tolerance for round `turn`.

        To give up on an example, its tolerance is made so large that every point meets it.
        """
        if folds is None:
            return goal
        within = list(range(1, miss.shape.rank))
        open_points = tf.reduce_sum(tf.cast(miss > goal, tf.float32), within)
        points = tf.cast(tf.reduce_prod(tf.shape(miss)[1:]), tf.float32)
        halvings = tf.cast(turn, tf.float32) / _ROUNDS_TO_HALVE
        allowed = tf.maximum(_OPEN_SHARE * points, _OPEN_POINTS) * 0.5**halvings
        hopeless = folds & (turn > 0) & (open_points > allowed)
        return tf.where(hopeless[(..., *[None] * len(within))], u.dtype.max, goal)

    def again(turn: tf.Tensor, before: tf.Tensor, *state: tf.Tensor) -> Any:
        flow, _, miss, radius = state
        goal = goal_at(turn, miss)
        stuck = (turn > 0) & (miss > goal) & (miss > before / 2)
        start = equation.residual(tf.where(stuck, other_guess(flow, turn), flow))
        steps, state = (
            tf.where(turn > 0, 4 + turn // 16, _FIRST_STEPS),
            (*start, tf.where(stuck, widest, radius)),
        )
        # `_descend` gathers the unconverged points into a list, whose coordinates round more than a
        # flow does. So each round after the first starts with one step on the whole grid.
        return start[2], *_descend(equation, goal, steps, state, narrowings, tf.minimum(turn, 1))

    def goes_on(turn: tf.Tensor, *state: tf.Tensor) -> tf.Tensor:
        return (turn < _MOST_ROUNDS) & tf.reduce_any(state[3] > goal_at(turn, state[3]))

    start = equation.residual(guess)
    _, flow, _, miss, _ = _loop(goes_on, again, start[2], *start, widest + tf.zeros_like(start[2]))
    return _field(flow), miss


def _as_root(u: tf.Tensor, flow: tf.Tensor, options: Options) -> tf.Tensor:
    """Gives `flow` the derivatives of the exact root with respect to `u`, to any order.

    The derivatives come from implicit differentiation, so no step of the search is kept.
    """

    def pull_back(
        inputs: Sequence[tf.Tensor], upstream: tf.Tensor, _: Sequence[bool], plain: bool
    ) -> Gradients:
        u, flow = inputs
        if plain:
            u = tf.raw_ops.PreventGradient(
                input=u, message="a loaded model's invert has no second derivative"
            )
        flow = flow if plain else _as_root(u, flow, options)
        rows = list(map(list, zip(*_Equation(u, options).rows(_planes(flow)), strict=True)))
        pulled = -_field(solve(rows, _planes(upstream)))
        pulled = tf.where(
            tf.reduce_any(tf.not_equal(upstream, 0), -1, True) | is_finite(pulled), pulled, 0
        )
        return [_splat(pulled, flow, options), None]

    return with_derivative(lambda: tf.identity(flow), [u, tf.stop_gradient(flow)], pull_back)


def inverse(u: tf.Tensor, options: Options, tolerance: tf.Tensor, folds: tf.Tensor) -> tf.Tensor:
    """Returns the displacement that undoes `u`. `folds` marks the examples whose map folds."""
    fixed, other_guess = tf.stop_gradient(u), functools.partial(_other_guess, options=options)
    flow, miss = _search(
        _Equation(fixed, options),
        tf.stop_gradient(tolerance),
        _first_guess(fixed, options),
        other_guess,
        folds,
    )
    message = (
        "invert cannot reach its tolerance: u folds or is not finite, or the tolerance is below "
        "the rounding of its dtype. The largest error left is"
    )
    return checked(
        -_as_root(u, flow, options), (miss <= tolerance)[..., None], message, tf.reduce_max(miss)
    )


def preimages(points: tf.Tensor, u: tf.Tensor, options: Options, tolerance: float) -> tf.Tensor:
    """Finds each p with p + u(p) = `points`, for a smooth field u.

    The search itself is not differentiated. Instead the result includes a Newton step whose value
    is zero, but whose gradient is that of the solution.
    """
    fixed, rank = tf.stop_gradient(points), size_of(u, -1)
    offsets = tf.constant(2 * _DRAWS[:, :rank] - 1, u.dtype)
    largest = _largest(u, points.shape.rank - 1)

    def other_guess(flow: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
        return tf.gather(offsets, turn)[(..., *[None] * (flow.shape.rank - 1))] * largest

    flow, miss = _search(
        _Equation(u, options, fixed), tolerance, tf.zeros_like(_planes(fixed)), other_guess
    )
    flow = tf.stop_gradient(flow)
    rest = _Equation(u, options, points).residual(_planes(flow))[1]
    back = solve(_Equation(u, options, fixed).rows(_planes(flow)), rest - tf.stop_gradient(rest))
    rounding = 1e-5 * largest * tf.cast(tf.reduce_max(tf.shape(u)[1:]), u.dtype)
    message = "the elastic field folds too much for a point to be followed back through it"
    return checked(points - flow + _field(back), (miss <= tolerance + rounding)[..., None], message)
