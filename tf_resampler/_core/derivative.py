"""Custom derivatives for the portable path.

`tf.custom_gradient` does not serve: `tf.vectorized_map` silently drops it, forward mode ignores it,
and its closures fail in control flow. Here a pull-back (a vector-Jacobian product) receives the
inputs as arguments, so it needs no closure over tensors.
"""

import uuid
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import tensorflow as tf

from tf_resampler._core.algebra import OWN_NODE, is_finite
from tf_resampler._tf_private import (
    forget_gradient,
    in_control_flow_graph,
    is_watched,
    push_forwardprop_state,
    record_operation,
    set_pfor_converter,
    stop_recording,
    wrap,
)

Gradients = list[tf.Tensor | None]

_LOST = (
    "tf.vectorized_map has dropped the gradient of a loaded model's tf_resampler call; "
    "take the gradient inside the mapped function, or use tf.map_fn"
)


class PullBack(Protocol):
    def __call__(
        self,
        inputs: Sequence[tf.Tensor],
        upstream: tf.Tensor,
        wanted: Sequence[bool],
        plain: bool,
        /,
    ) -> Gradients:
        """Returns the gradient to each of `inputs` that is `wanted`, and None for the others.

        If `plain`, the gradients must be differentiable by TensorFlow alone, without
        `with_derivative`. A SavedModel asks for that, since it stores no custom gradient of a
        gradient.
        """


def _is_differentiable(tensor: tf.Tensor) -> bool:
    return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)


def with_derivative(
    value: Callable[[], tf.Tensor], inputs: Sequence[tf.Tensor], pull_back: PullBack
) -> tf.Tensor:
    """Returns `value()`, with `pull_back` as its gradient with respect to `inputs`."""

    def mark(*tensors: tf.Tensor) -> tf.Tensor:
        return _mark(tensors[0], tensors[1:], pull_back)

    with stop_recording():
        result = value()
        if not tf.executing_eagerly():
            # In a loaded SavedModel, a custom gradient can read the tensors of a function, but not
            # those of a branch or a loop's body. So inside a branch or a loop, wrap `mark` in a
            # `tf.function`.
            marking = tf.function(mark, autograph=False) if in_control_flow_graph() else mark
            result = marking(result, *inputs)
    wanted = [_is_differentiable(x) and is_watched(x) for x in inputs]

    def for_tapes(upstream: tf.Tensor) -> Gradients:
        return pull_back(inputs, tf.convert_to_tensor(upstream), wanted, False)

    if any(wanted):
        record_operation("ResamplerPortable", [result], list(inputs), for_tapes)
    return result


def _kahan_step(total: tf.Tensor, excess: tf.Tensor, term: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Adds `term` to `total` by one step of Kahan summation.

    Returns the new total and its excess: the rounding error that the next step must subtract.
    """
    corrected = term - excess
    new_total = total + corrected
    error = tf.stop_gradient((new_total - total) - corrected)
    return new_total, tf.where(is_finite(error), error, tf.zeros((), error.dtype))


def summed_loop(
    term: Callable[[tf.Tensor, Sequence[tf.Tensor]], tf.Tensor],
    count: tf.Tensor,
    inputs: Sequence[tf.Tensor],
    zeros: tf.Tensor,
    plain: bool = False,
    compensated: bool = False,
) -> tf.Tensor:
    """Returns the sum of `term(k, inputs)` for k below `count`, computed in a `tf.while_loop`.

    `term` may read no tensor but `inputs`, and `zeros` has the shape of the sum. Each derivative is
    again such a loop, so no tensors are saved per step. If `plain`, differentiation is left to
    TensorFlow instead. If `compensated`, Kahan summation keeps the sum accurate over thousands of
    steps.
    """

    # Outer tapes must not record the loop, but `term` may use a tape of its own, so recording must
    # stay on. `stop_gradient` hides the inputs from the outer tapes instead.
    hidden = inputs if plain else [tf.stop_gradient(x) for x in inputs]

    def step(k: tf.Tensor, total: tf.Tensor, *excess: tf.Tensor) -> tuple[tf.Tensor, ...]:
        addend = term(k, hidden)
        sums = _kahan_step(total, excess[0], addend) if compensated else (total + addend,)
        for tensor in sums:
            tensor.set_shape(zeros.shape)
        return k + 1, *sums

    start = 0, *[tf.stop_gradient(zeros)] * (2 if compensated else 1)
    # While forward mode computes a tangent it suspends recording, which would also silence a tape
    # in `term`. A fresh forward-mode state avoids that.
    with push_forwardprop_state():
        result = tf.while_loop(lambda k, *_: k < count, step, start, parallel_iterations=1)[1]

    def pull_back(
        given: Sequence[tf.Tensor], upstream: tf.Tensor, wanted: Sequence[bool], plain: bool
    ) -> Gradients:
        def along(i: int) -> tf.Tensor:
            def pulled(k: tf.Tensor, own: Sequence[tf.Tensor]) -> tf.Tensor:
                chosen = [j == i for j in range(len(own) - 1)]
                return gradients_of(lambda *x: term(k, x), own[:-1], own[-1], chosen)[i]

            own, start = [*given[:-1], upstream], tf.zeros_like(given[i])
            return summed_loop(pulled, given[-1], own, start, plain, compensated)

        return [along(i) if wanted[i] else None for i in range(len(given))]

    return result if plain else with_derivative(lambda: result, [*inputs, count], pull_back)


def gradients_of(
    function: Callable[..., Any],
    inputs: Sequence[tf.Tensor],
    upstream: Any,
    wanted: Sequence[bool],
) -> Gradients:
    """Backpropagates `upstream` through `function(*inputs)`.

    Returns a dense gradient for each input that is `wanted`, zero if unconnected, and None for the
    others.
    """
    inputs = [tf.identity(tensor) for tensor in inputs]
    sources = [tensor for tensor, needed in zip(inputs, wanted, strict=False) if needed]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        result = function(*inputs)
    found = iter(tape.gradient(result, sources, upstream, unconnected_gradients="zero"))
    return [tf.convert_to_tensor(next(found)) if needed else None for needed in wanted]


def _mark(value: tf.Tensor, inputs: Sequence[tf.Tensor], pull_back: PullBack) -> tf.Tensor:
    """In a graph, passes `value` through an IdentityN op whose gradient is `pull_back`."""
    # The IdentityN op's gradient override bypasses this PreventGradient op. If the override is ever
    # lost, differentiation reaches this op and raises an error, instead of returning a wrong
    # gradient.
    value = tf.raw_ops.PreventGradient(input=value, message=_LOST, name=OWN_NODE)
    set_pfor_converter(value.op, lambda op: op.inputs[0])
    name = f"ResamplerPortable{uuid.uuid4().hex}"
    # Use fresh tensors, since a SavedModel would replace a captured input by its origin.
    inputs = [tf.identity(x) for x in inputs]
    with value.graph.gradient_override_map({"IdentityN": name}):
        result = tf.identity_n([value, *inputs])[0]
    set_pfor_converter(result.op, lambda op: _vectorized(op, pull_back))
    # A SavedModel looks up each custom gradient by name, so every call of `_mark` registers a
    # unique name. Unregister that name when the graph is freed.
    weakref.finalize(value.graph, forget_gradient, name).atexit = False
    graph, op_name = weakref.ref(value.graph), result.op.name

    @tf.RegisterGradient(name)
    @tf.autograph.experimental.do_not_convert
    def gradient(op: Any, upstream: tf.Tensor, *unused: tf.Tensor) -> Gradients:
        # Saving a model traces this function with `op=None`, and stores no custom gradients for the
        # ops traced here. So find the op by name, and ask `pull_back` for gradients that TensorFlow
        # can differentiate by itself.
        saving = op is None
        _, *inputs = (graph().get_operation_by_name(op_name) if saving else op).inputs  # type: ignore[union-attr]
        wanted = [_is_differentiable(x) for x in inputs]
        return [None, *pull_back(inputs, tf.convert_to_tensor(upstream), wanted, saving)]

    return result


def _vectorized(op: Any, pull_back: PullBack) -> list[Any]:
    """The `tf.vectorized_map` converter for the IdentityN op that `_mark` adds.

    It gives the stacked values of all iterations a custom gradient again. That gradient runs
    `pull_back` for every iteration, and sums the results for inputs that the iterations share.
    """
    op.stack_inputs([0])
    value, *items = op.inputs
    varies = [item.is_stacked for item in items]

    def pull_back_all(
        inputs: Sequence[tf.Tensor], upstream: tf.Tensor, wanted: Sequence[bool], plain: bool
    ) -> Gradients:
        def iteration(slices: tuple[tf.Tensor, dict[int, tf.Tensor]]) -> dict[int, tf.Tensor]:
            own = [slices[1].get(k, x) for k, x in enumerate(inputs)]
            found = enumerate(pull_back(own, slices[0], wanted, plain))
            return {k: gradient for k, gradient in found if gradient is not None}

        stacked = {k: x for k, x in enumerate(inputs) if varies[k]}
        found = tf.vectorized_map(iteration, (upstream, stacked))
        summed = {k: g if varies[k] else tf.reduce_sum(g, 0) for k, g in found.items()}
        return [summed.get(k) for k in range(len(inputs))]

    marked = with_derivative(lambda: value.t, [item.t for item in items], pull_back_all)
    return [wrap(marked, True), *items]
