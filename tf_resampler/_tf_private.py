"""Every private name of TensorFlow's that the package uses. Check them for each new version."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.function.polymorphism.function_cache import FunctionCache, FunctionContext
from tensorflow.python.eager.context import context as eager_context
from tensorflow.python.eager.execute import must_record_gradient
from tensorflow.python.eager.forwardprop_util import pack_tangents, push_forwardprop_state
from tensorflow.python.eager.record import record_operation, stop_recording
from tensorflow.python.framework.config import disable_op_determinism
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph
from tensorflow.python.framework.op_def_registry import get as op_definition

# Several times faster than `tf.reshape`.
from tensorflow.python.ops.gen_array_ops import reshape as eager_reshape
from tensorflow.python.ops.gradients_util import PossibleTapeGradientTypes
from tensorflow.python.ops.parallel_for.pfor import RegisterPFor, wrap
from tensorflow.python.saved_model.save_context import in_save_context

__all__ = [
    "FunctionCache",
    "FunctionContext",
    "RegisterPFor",
    "disable_op_determinism",
    "eager_context",
    "eager_reshape",
    "in_save_context",
    "must_record_gradient",
    "op_definition",
    "push_forwardprop_state",
    "record_operation",
    "stop_recording",
    "wrap",
]

EagerTensor = tf.__internal__.EagerTensor
enclosing_xla_context = tf.__internal__.get_enclosing_xla_context
eager_shape = EagerTensor._shape_tuple


def eager_constant(array: Any) -> tf.Tensor:
    """A quick `tf.constant` of a NumPy array, on the CPU. It may share the array's memory."""
    return EagerTensor(array, None)


def host_array(tensor: tf.Tensor) -> Any:
    """An eager tensor's own memory, as a NumPy array; or None if that is on another device."""
    local = tensor.device == "/job:localhost/replica:0/task:0/device:CPU:0"
    return tensor._numpy() if local else None


def scoped_devices() -> Iterator[str]:
    """The `tf.device` scopes around the graph that is being built, innermost first."""
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        for scope in graph._device_function_stack.peek_objs():
            if scope.fast_string_merge:  # and so not a user's function
                yield scope.string_merge(tf.compat.v1.NodeDef())
        if graph.building_function and graph.name.startswith("Dataset_"):
            yield "CPU"  # where tf.data runs its functions
        graph = graph.outer_graph if graph.building_function else None
    yield eager_context().device_name


def variable_creators() -> list[Any]:
    """Those of this thread's open scopes, innermost last. A replica's thread inherits them."""
    return [creator for _, creator in tf.compat.v1.get_default_graph()._variable_creator_stack]


def wanted_inputs(op: Any) -> list[bool]:
    """A tape says which inputs it does not need. Elsewhere the graph prunes what nothing uses."""
    skipped = getattr(op, "skip_input_indices", None) or ()
    return [i not in skipped for i in range(len(op.inputs))]


def has_tangents(*tensors: tf.Tensor) -> bool:
    """Whether forward mode is following any of them."""
    return bool(pack_tangents(list(tensors)).tangents)


def attribute_reader(op: Any) -> Callable[[str], Any]:
    """A tape's stand-in for an op has a flat tuple of attributes, and a slow `get_attr`."""
    taped = getattr(op, "attrs", None)
    return dict(zip(taped[::2], taped[1::2], strict=True)).__getitem__ if taped else op.get_attr


def add_conversion(pfor: Any, tensor: tf.Tensor, stacked: tf.Tensor) -> None:
    """Tells `tf.vectorized_map` the result of an op that it has not yet converted."""
    pfor._add_conversion(tensor, wrap(stacked, True))


def set_pfor_converter(op: tf.Operation, converter: Callable[[Any], Any]) -> None:
    """Tells `tf.vectorized_map` how to convert this one op."""
    op.pfor_converter = converter


def in_control_flow_graph() -> bool:
    """Whether a branch or a loop's body is being traced."""
    return bool(getattr(tf.compat.v1.get_default_graph(), "is_control_flow_graph", False))


def is_watched(tensor: tf.Tensor) -> bool:
    """Whether a tape or a forward accumulator would record an op on it."""
    return bool(PossibleTapeGradientTypes([tensor]))


def hide_from_autograph(function: Callable[..., Any]) -> None:
    """The public decorator would slow eager calls."""
    function.__dict__["autograph_info__"] = None


def loop_graphs(op: tf.Operation) -> tuple[Any, Any]:
    """The condition and the body of a while loop that was just traced."""
    return op._cond_graph, op._body_graph


def called_graph(op: tf.Operation) -> Any:
    """The body of the function that an op calls."""
    definition = op.graph._get_function(op.get_attr("f").name).cached_definition
    return function_def_to_graph(definition, input_shapes=[x.shape for x in op.inputs])


def branch_graphs(op: tf.Operation) -> tuple[Any, Any]:
    """The two branches of a `tf.cond` that was just traced."""
    return op._true_graph, op._false_graph


def op_types_of(graph: tf.Graph) -> set[str]:
    """With those of the functions, branches and loops that it holds."""
    inner = (function.cached_definition.node_def for function in graph._functions.values())
    return {op.type for op in graph.get_operations()} | {n.op for nodes in inner for n in nodes}
