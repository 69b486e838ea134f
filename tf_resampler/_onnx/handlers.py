"""The tf2onnx handlers, which replace each native op by a translation of its portable version."""

import functools
import logging
from typing import Any, NoReturn

import tensorflow as tf
import tf2onnx.onnx_opset  # noqa: F401  # which registers tf2onnx's own handlers
from tf2onnx.handler import tf_op
from tf2onnx.utils import map_onnx_to_numpy_type

from tf_resampler._core.algebra import OWN_NODE
from tf_resampler._onnx import equivalents, linalg
from tf_resampler._onnx.rules import RULES
from tf_resampler._onnx.translation import Inexpressible, Translation

_LEAST_OPSET = 15
# An op is replaced by tracing its equivalent in standard ops. That equivalent can read the values
# of the op's constant inputs, if they have at most this many elements.
_SMALL = 16
_STANDARD = {"MatrixSolve": linalg.solve, "PreventGradient": lambda _, inputs: inputs[0]}
_EQUIVALENTS = equivalents.EQUIVALENTS | _STANDARD


class _Op:
    """Wraps a tf2onnx node so that it reads like the TensorFlow op that it came from."""

    def __init__(self, graph: Any, node: Any) -> None:
        self.type, self.opset, self._graph, self._node = node.type, graph.opset, graph, node

    def get_attr(self, name: str) -> Any:
        if name == "Tout":  # tf2onnx drops this attribute
            return _dtype(self._graph, self._node.output[0])
        return self._node.get_attr_value(name)


def _dtype(graph: Any, name: str) -> tf.DType:
    return tf.as_dtype(map_onnx_to_numpy_type(graph.get_dtype(name)))


def _spec(graph: Any, name: str) -> tf.TensorSpec:
    shape, dtype = graph.get_shape(name), _dtype(graph, name)
    if shape is None:
        raise Inexpressible("an input has unknown rank: give it a shape with tf.ensure_shape")
    if dtype.is_complex:
        raise Inexpressible(f"{dtype.name} data is not supported: use real channels instead")
    return tf.TensorSpec([None if size is None or size < 0 else size for size in shape], dtype)


def _replace(graph: Any, node: Any) -> None:
    if node.type in equivalents.REFUSED:
        raise Inexpressible(equivalents.REFUSED[node.type])
    if graph.opset < _LEAST_OPSET:
        raise Inexpressible(f"opset {graph.opset} is too old: use opset {_LEAST_OPSET} or later")
    op, specs = _Op(graph, node), [_spec(graph, name) for name in node.input]
    constants = {
        k: source.get_tensor_value(as_list=False)
        for k, source in enumerate(node.inputs)
        if source is not None and source.is_const() and specs[k].shape.num_elements() <= _SMALL
    }

    def equivalent(*inputs: tf.Tensor) -> Any:
        known = [tf.constant(constants[k]) if k in constants else x for k, x in enumerate(inputs)]
        return _EQUIVALENTS[op.type](op, known)

    results = Translation(graph, RULES).trace(equivalent, specs, node.input)
    outputs, shapes, dtypes = list(node.output), node.output_shapes, node.output_dtypes
    graph.remove_node(node.name)
    for result, output, shape, dtype in zip(results, outputs, shapes, dtypes, strict=True):
        graph.make_node("Identity", [result], outputs=[output], shapes=[shape], dtypes=[dtype])


def _unsupported(_: Any, node: Any, **__: Any) -> None:
    logging.getLogger("tf2onnx").error(
        "Tensorflow op [%s: %s] is not supported", node.name, node.type
    )


def _handle(graph: Any, node: Any, **_: Any) -> None:
    try:
        _replace(graph, node)
    except Exception as cause:
        error = ValueError(f"tf_resampler cannot export {node.name!r} to ONNX: {cause}")
        error.__cause__ = cause

        def fail(*_: Any) -> NoReturn:
            raise error

        # tf2onnx would only log a handler's error, and then write a file that no runtime loads. So
        # raise the error when the node is serialised, where tf2onnx catches nothing.
        node.update_proto = fail


def _if_ours(otherwise: Any, graph: Any, node: Any, **settings: Any) -> None:
    (_handle if OWN_NODE in node.name else otherwise)(graph, node, **settings)


@functools.cache
def register() -> None:
    tf_op.register_handler(_handle, 1, [*equivalents.EQUIVALENTS, *equivalents.REFUSED], "", {})
    earlier = {kind: entry for opset in tf_op.get_opsets()[""] for kind, entry in opset.items()}
    # tf2onnx picks handlers by op type alone. So nodes of these types that this package did not
    # make are passed on to the handler that was registered before.
    for kind in _STANDARD:
        handler, settings = earlier.get(kind, (_unsupported, {}))
        tf_op.register_handler(functools.partial(_if_ours, handler), 1, [kind], "", settings)
