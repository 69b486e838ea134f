"""Splices a function of standard TensorFlow ops into a graph that tf2onnx is converting."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from tf2onnx.handler import tf_op
from tf2onnx.tf_utils import map_tf_dtype, read_tf_node_attrs
from tf2onnx.utils import make_name

from tf_resampler._tf_private import branch_graphs, called_graph, loop_graphs

# A rule translates one op, and returns the names of the ONNX values for its outputs.
Rule: TypeAlias = Callable[["Translation", tf.Operation], str | list[str]]


class Inexpressible(ValueError):
    """Raised for a call that standard ONNX nodes cannot express. The message names the obstacle."""


def onnx_node(
    kind: str, inputs: Sequence[tf.Tensor | None], shape: Sequence[int | None], **attributes: Any
) -> tf.Tensor:
    """Returns a placeholder that translates to one ONNX node, with its first input's dtype.

    Use it only in a trace that is translated and never run.
    """
    given = [x for x in inputs if x is not None]
    result = tf.raw_ops.Placeholder(dtype=given[0].dtype, shape=shape)
    # Passing the inputs to an op makes a loop's body capture them.
    op = tf.identity_n([result, *given])[0].op

    def rule(t: Translation, op: tf.Operation) -> str:
        own = iter(op.inputs[1:])
        return t.node(kind, *("" if x is None else next(own) for x in inputs), **attributes)

    op.onnx_rule = rule
    return op.outputs[0]


def _origin(tensor: tf.Tensor) -> tf.Tensor:
    """Returns the source of `tensor`, skipping ops that only guard it or mark it for a gradient."""
    guards = ("Identity", "IdentityN", "StopGradient", "PreventGradient", "EnsureShape")
    while tensor.op.type in guards and not hasattr(tensor.op, "onnx_rule"):
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor


def _dimensions(tensor: tf.Tensor) -> list[int] | None:
    return None if tensor.shape.rank is None else [-1 if n is None else n for n in tensor.shape]


class Translation:
    """Translates traced TensorFlow ops into nodes of a tf2onnx graph.

    Only the ops that a result reads are translated, so assertions are left out.
    """

    def __init__(self, graph: Any, rules: Mapping[str, Rule]) -> None:
        self.graph, self._rules = graph, rules
        self._names: dict[Any, str] = {}

    def trace(
        self, function: Callable[..., Any], specs: Sequence[tf.TensorSpec], inputs: Sequence[str]
    ) -> list[str]:
        traced = tf.function(lambda *x: function(*x), autograph=False).get_concrete_function(*specs)
        return self._call(traced.graph.inputs, inputs, traced.graph.outputs)

    def inline(self, function: Callable[..., Any], *inputs: tf.Tensor) -> list[str]:
        specs = [tf.TensorSpec(x.shape, x.dtype) for x in inputs]
        return self.trace(function, specs, [self.name(x) for x in inputs])

    def _call(
        self, parameters: Sequence[tf.Tensor], inputs: Sequence[str], results: Sequence[tf.Tensor]
    ) -> list[str]:
        inner = Translation(self.graph, self._rules)
        inner._names = {x.ref(): name for x, name in zip(parameters, inputs, strict=True)}
        return [inner.name(x) for x in results]

    def node(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """Adds an ONNX node, and returns the name of its first output."""
        names = [self.name(x) for x in inputs]
        return str(self.graph.make_node(kind, names, attributes, outputs).output[0])

    def cast(self, value: Any, dtype: tf.DType) -> str:
        if isinstance(value, tf.Tensor) and value.dtype == dtype:
            return self.name(value)
        return self.node("Cast", value, to=map_tf_dtype(dtype))

    def name(self, value: Any) -> str:
        """Returns the ONNX name of a tensor or a constant, translating it first if necessary.

        Python integers become int64 constants.
        """
        if isinstance(value, str):
            return value
        if not isinstance(value, tf.Tensor):
            return str(self.graph.make_const(make_name("constant"), np.asarray(value)).output[0])
        value = _origin(value)
        if value.ref() not in self._names:
            # Do not fold Fill into a constant, which would make the file large.
            known = None if value.op.type == "Fill" else tf.get_static_value(value)
            if known is None:
                self._translate(value.op)
            else:
                self._names[value.ref()] = self.name(np.asarray(known, value.dtype.as_numpy_dtype))
        return self._names[value.ref()]

    def _translate(self, op: tf.Operation) -> None:
        rule = getattr(op, "onnx_rule", None) or self._rules.get(op.type, Translation._by_tf2onnx)
        names = rule(self, op)
        for tensor, name in zip(op.outputs, tf.nest.flatten(names), strict=False):
            self._names[tensor.ref()] = name
            self.graph.set_dtype(name, map_tf_dtype(tensor.dtype))
            if tensor.shape.rank is not None:
                self.graph.set_shape(name, _dimensions(tensor))

    def _by_tf2onnx(self, op: tf.Operation) -> list[str]:
        if not (found := tf_op.find_effective_op(op.type)):
            raise Inexpressible(f"it needs TensorFlow's {op.type}, which tf2onnx cannot convert")
        handler, settings = found
        kind, inputs = settings.get("onnx_op", op.type), [self.name(x) for x in op.inputs]
        node = self._like(op.outputs, kind, inputs, attr=read_tf_node_attrs(op)[0])
        # A handler may replace the node, and then updates only the node's consumers. So read the
        # outputs through Identity nodes.
        ends = [
            self._like([x], "Identity", [y]) for x, y in zip(op.outputs, node.output, strict=True)
        ]
        handler(self.graph, node, **settings | {"tf_op": op.type})
        return [end.output[0] for end in ends]

    def call(self, op: tf.Operation) -> list[str]:
        """Translates a function call by inlining the function."""
        called = called_graph(op)
        return self._call(called.inputs, [self.name(x) for x in op.inputs], called.outputs)

    def _nested(self) -> "Translation":
        graph = self.graph.create_new_graph_with_same_config()
        graph.parent_graph = self.graph
        return Translation(graph, self._rules)

    def _returning(self, names: Sequence[str]) -> Any:
        self.graph.outputs = [self.node("Identity", name) for name in names]
        return self.graph

    def _like(
        self, results: Sequence[tf.Tensor], kind: str, inputs: Sequence[str], **more: Any
    ) -> Any:
        """Adds a node whose outputs have the shapes and dtypes of `results`."""
        shapes, dtypes = list(map(_dimensions, results)), [map_tf_dtype(x.dtype) for x in results]
        node = self.graph.make_node(
            kind, inputs, output_count=len(results), shapes=shapes, dtypes=dtypes, **more
        )
        node.skip_conversion = True
        return node

    def branch(self, op: tf.Operation) -> list[str]:
        """Translates a `tf.cond` into an If node."""
        condition, *inputs = map(self.name, op.inputs)

        def translated(graph: Any) -> Any:
            inner = self._nested()
            return inner._returning(inner._call(graph.inputs, inputs, graph.outputs))

        first, second = map(translated, branch_graphs(op))
        branches = {"then_branch": first, "else_branch": second}
        return list(self._like(op.outputs, "If", [condition], branches=branches).output)

    def loop(self, op: tf.Operation) -> list[str]:
        """Translates a `tf.while_loop` into a Loop node."""
        condition, body = loop_graphs(op)
        first = [self.name(x) for x in op.inputs]
        carried = [k for k, x in enumerate(body.outputs) if _origin(x) is not body.inputs[k]]
        inner = self._nested()

        def parameter(dtype: tf.DType, shape: list[int] | None) -> str:
            name: str = make_name("carried")
            inner.graph.add_graph_input(name, map_tf_dtype(dtype), shape)
            return name

        def carrying(names: Sequence[str]) -> list[str]:
            changed = dict(zip(carried, names, strict=True))
            return [changed.get(k, name) for k, name in enumerate(first)]

        parameter(tf.int64, []), parameter(tf.bool, [])  # the iteration count and the condition
        results = [body.outputs[k] for k in carried]
        before = [parameter(x.dtype, _dimensions(x)) for x in results]
        after = inner._call(body.inputs, carrying(before), results)
        again = inner._call(condition.inputs, carrying(after), condition.outputs)
        (enters,) = self._call(condition.inputs, first, condition.outputs)
        inputs = ["", enters, *(first[k] for k in carried)]
        branches = {"body": inner._returning(again + after)}
        return carrying(self._like(results, "Loop", inputs, branches=branches).output)
