"""Translations of the standard ops that tf2onnx would translate wrongly, or not at all.

Selections and `MulNoNan` must not pass on a NaN that they mask, integer division must round down,
integers must not pass through float32, and a segment sum must take memory in proportion to its
terms.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler._onnx import segments
from tf_resampler._onnx.translation import Rule, Translation

# The dtypes for which onnxruntime implements Where and Pad.
_MOVABLE = (tf.float32, tf.float64, tf.int32, tf.int64, tf.uint8)


def _scalar(value: int, like: tf.Tensor) -> np.ndarray:
    return np.array(value, like.dtype.as_numpy_dtype)


def _moving(t: Translation, kind: str, *inputs: Any, values: slice) -> str:
    """Adds a node, such as Where or Pad, that only copies the elements of `inputs[values]`.

    If onnxruntime lacks the node for their dtype, they are widened first and narrowed afterwards.
    """
    arguments, dtype = list(inputs), inputs[values][0].dtype
    if dtype in _MOVABLE:
        return t.node(kind, *inputs)
    wide = tf.float32 if dtype.is_floating else tf.int64
    arguments[values] = [t.cast(x, wide) for x in inputs[values]]
    return t.cast(t.node(kind, *arguments), dtype)


def _pad(t: Translation, op: tf.Operation) -> str:
    widths = t.node("Transpose", t.cast(op.inputs[1], tf.int64), perm=[1, 0])
    return _moving(t, "Pad", op.inputs[0], t.node("Reshape", widths, [-1]), values=slice(1))


def _mul_no_nan(t: Translation, op: tf.Operation) -> str:
    x, y = op.inputs
    zero = t.name(_scalar(0, y))
    return t.node("Where", t.node("Equal", y, zero), zero, t.node("Mul", x, y))


def _floor_mod(t: Translation, op: tf.Operation) -> str:
    x, y = op.inputs
    if x.dtype.is_integer:
        return t.node("Mod", x, y)
    rest = t.node("Mod", x, y, fmod=1)
    opposed = t.node("Less", t.node("Mul", rest, y), _scalar(0, y))
    return t.node("Where", opposed, t.node("Add", rest, y), rest)


def _floor_div(t: Translation, op: tf.Operation) -> str:
    return t.node("Div", t.node("Sub", op.inputs[0], _floor_mod(t, op)), op.inputs[1])


def _segment_sum(t: Translation, op: tf.Operation) -> list[str]:
    return t.inline(segments.by_scatter if t.graph.opset >= 16 else segments.by_sort, *op.inputs)


RULES: dict[str, Rule] = {
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    "Greater": lambda t, op: t.node("Greater", *op.inputs),
    "If": Translation.branch,
    "Less": lambda t, op: t.node("Less", *op.inputs),
    "MulNoNan": _mul_no_nan,
    "Pad": _pad,
    "PartitionedCall": Translation.call,
    "SelectV2": lambda t, op: _moving(t, "Where", *op.inputs, values=slice(1, 3)),
    "StatelessIf": Translation.branch,
    "StatelessWhile": Translation.loop,
    "UnsortedSegmentSum": _segment_sum,
    "While": Translation.loop,
}
