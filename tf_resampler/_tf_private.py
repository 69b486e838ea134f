"""The private parts of TensorFlow that have no public equivalent. Check them for each release.

A missing name raises only when a feature needs it, so it breaks only that feature.
"""

import contextlib
import operator
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

_TRACING, _PORTABLE = "tracing", "the portable path"
_VECTORISING, _ONNX = "tf.vectorized_map", "the export to ONNX"


class MissingNameError(RuntimeError):
    """The installed TensorFlow lacks a private name that a feature needs."""


def private(path: str, feature: str, owner: Any = None) -> Any:
    """Looks up `path` on `owner` or, without one, in the package `tensorflow`.

    If the name is missing, the error says that `feature` needs it.
    """
    try:
        if owner is None:
            return pkgutil.resolve_name(f"tensorflow.{path}")
        return operator.attrgetter(path)(owner)
    except (ImportError, AttributeError) as error:
        raise MissingNameError(
            f"for {feature}, tf_resampler needs the private name {path!r}, which TensorFlow "
            f"{tf.__version__} lacks: upgrade tf_resampler, or use an earlier TensorFlow"
        ) from error


def _function(path: str, feature: str) -> Callable[..., Any]:
    try:
        return private(path, feature)  # type: ignore[no-any-return]
    except MissingNameError:
        return lambda *_: private(path, feature)


disable_op_determinism = _function("python.framework.config:disable_op_determinism", "`check`")
eager_mode = _function("python.eager.context:eager_mode", "constants in traced calls")
enclosing_xla_context = _function("__internal__:get_enclosing_xla_context", _TRACING)
in_save_context = _function("python.saved_model.save_context:in_save_context", _PORTABLE)
op_definition = _function("python.framework.op_def_registry:get", "Addons' ops")
push_forwardprop_state = _function(
    "python.eager.forwardprop_util:push_forwardprop_state", _PORTABLE
)
record_operation = _function("python.eager.record:record_operation", _PORTABLE)
stop_recording = _function("python.eager.record:stop_recording", _PORTABLE)
wrap = _function("python.ops.parallel_for.pfor:wrap", _VECTORISING)
_eager_context = _function("python.eager.context:context", "GPUs")
_pack_tangents = _function("python.eager.forwardprop_util:pack_tangents", "traced splines")
_tape_types = _function("python.ops.gradients_util:PossibleTapeGradientTypes", _PORTABLE)
_execute = _function("python.pywrap_tfe:TFE_Py_FastPathExecute", "eager calls")
# `EagerTensor` serves only fast paths, since the public ways to read a shape or make a constant
# take as long as a small op. If it stays None, no tensor has that type, and the fast paths are
# skipped.
EagerTensor: Any = None
with contextlib.suppress(MissingNameError):
    eager_shape = private("__internal__:EagerTensor._shape_tuple", "eager calls")
    EagerTensor = tf.__internal__.EagerTensor


def constant(array: np.ndarray) -> tf.Tensor:
    """`tf.constant` for a NumPy array. In eager mode it skips most of TensorFlow's Python."""
    if EagerTensor is None or not tf.executing_eagerly():
        return tf.constant(array)
    _eager_context().ensure_initialized()
    # The tensor may share memory with the array, which the user may change before a tape reads it.
    return EagerTensor(array.copy(), None)


def try_eagerly(op: str, name: str | None, *inputs_and_attributes: Any) -> Any:
    """Runs an op eagerly, bypassing its generated Python wrapper.

    The wrapper passes every attribute, at 2 µs each. This function returns None in a graph, or on
    any error. The caller should then use the wrapper, which traces the op, converts its inputs or
    raises a proper error.
    """
    try:
        context = _eager_context()
        return (
            _execute(context, op, name, *inputs_and_attributes)
            if context.executing_eagerly()
            else None
        )
    except Exception:
        return None


def RegisterPFor(op: str) -> Callable[[Callable[[Any], Any]], Callable[[Any], Any]]:
    """Registers a `tf.vectorized_map` converter for `op`, if this TensorFlow has the registry.

    Without a converter, `tf.vectorized_map` warns and runs the op in a loop.
    """

    def register(converter: Callable[[Any], Any]) -> Callable[[Any], Any]:
        with contextlib.suppress(MissingNameError):
            private("python.ops.parallel_for.pfor:RegisterPFor", _VECTORISING)(op)(converter)
        return converter

    return register


def forget_gradient(name: str) -> None:
    """Undoes `tf.RegisterGradient`."""
    del private("python.framework.ops:gradient_registry._registry", _PORTABLE)[name]


def eager_device() -> str:
    return str(private("device_name", "GPUs", _eager_context()))


def scoped_devices() -> Iterator[str]:
    """Yields the devices of the `tf.device` scopes around the current graph, innermost first."""
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        for scope in private("_device_function_stack.peek_objs", "GPUs", graph)():
            if scope.fast_string_merge:  # False for a user's device function, which is skipped.
                yield scope.string_merge(tf.compat.v1.NodeDef())
        if graph.building_function and graph.name.startswith("Dataset_"):
            yield "CPU"  # tf.data runs its functions on the CPU.
        graph = graph.outer_graph if graph.building_function else None
    yield eager_device()


def variable_creators() -> list[Any]:
    """The variable creators of this thread's open scopes, innermost last.

    The thread of a `tf.distribute` replica inherits them.
    """
    graph = tf.compat.v1.get_default_graph()
    return [creator for _, creator in private("_variable_creator_stack", "replicas", graph)]


def wanted_inputs(op: Any) -> list[bool]:
    """For each input of `op`, whether its gradient is needed.

    Only a tape says which to skip. In a graph all count as needed, and unused ones are pruned
    later.
    """
    skipped = getattr(op, "skip_input_indices", None) or ()
    return [i not in skipped for i in range(len(op.inputs))]


def has_tangents(*tensors: tf.Tensor) -> bool:
    """Whether a forward-mode accumulator holds a tangent for any of `tensors`."""
    return bool(_pack_tangents(list(tensors)).tangents)


def attribute_reader(op: Any) -> Callable[[str], Any]:
    """Returns a function that reads `op`'s attributes by name.

    Under a tape, `op` is a stand-in that lists only the attributes that the call passed. The others
    read as None.
    """
    taped = getattr(op, "attrs", None)
    return dict(zip(taped[::2], taped[1::2], strict=True)).get if taped else op.get_attr


def add_conversion(pfor: Any, tensor: tf.Tensor, stacked: tf.Tensor) -> None:
    """Gives `tf.vectorized_map` the `stacked` value of `tensor`, before its op is converted."""
    private("_add_conversion", _VECTORISING, pfor)(tensor, wrap(stacked, True))


def set_pfor_converter(op: tf.Operation, converter: Callable[[Any], Any]) -> None:
    """Tells `tf.vectorized_map` how to convert this one op."""
    op.pfor_converter = converter


def in_control_flow_graph() -> bool:
    """Whether a branch or a loop's body is being traced."""
    return bool(getattr(tf.compat.v1.get_default_graph(), "is_control_flow_graph", False))


def is_watched(tensor: tf.Tensor) -> bool:
    """Whether a tape or a forward-mode accumulator would record an op on `tensor`."""
    return bool(_tape_types([tensor]))


def hide_from_autograph(function: Any) -> None:
    """Like `tf.autograph.experimental.do_not_convert`, but with no wrapper to slow eager calls."""
    function.autograph_info__ = None


def loop_graphs(op: tf.Operation) -> tuple[Any, Any]:
    """The condition and the body of a while loop that was just traced."""
    return op._cond_graph, op._body_graph


def called_graph(op: tf.Operation) -> Any:
    """The body of the function that an op calls."""
    definition = op.graph._get_function(op.get_attr("f").name).cached_definition
    return private("python.framework.function_def_to_graph:function_def_to_graph", _ONNX)(
        definition, input_shapes=[x.shape for x in op.inputs]
    )


def branch_graphs(op: tf.Operation) -> tuple[Any, Any]:
    """The two branches of a `tf.cond` that was just traced."""
    return op._true_graph, op._false_graph


def op_types_of(graph: tf.Graph) -> set[str]:
    """The types of the ops in `graph`, including those in its functions, branches and loops."""
    functions = private("_functions", "backend('portable')", graph)
    inner = (function.cached_definition.node_def for function in functions.values())
    return {op.type for op in graph.get_operations()} | {n.op for nodes in inner for n in nodes}
