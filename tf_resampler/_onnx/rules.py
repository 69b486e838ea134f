"""ONNX nodes for the standard ops that the twins are made of.

The twins need selections and `MulNoNan` to stop a NaN, and integer division to round down, so the
rules are stated here and not left to tf2onnx.
"""

import functools
import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler._onnx import segments
from tf_resampler._onnx.translation import Rule, Translation

_SAME_NAME = (
    *("Abs", "Ceil", "Exp", "Floor", "Neg", "Round", "Sign", "Sqrt"),
    *("Equal", "Greater", "Less", "Mul", "Pow", "Range", "Sub"),
)
_RENAMED = {
    "AddV2": "Add",
    "GreaterEqual": "GreaterOrEqual",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "Maximum": "Max",
    "Minimum": "Min",
    "RealDiv": "Div",
}
# What onnxruntime selects and pads.
_MOVABLE = (tf.float32, tf.float64, tf.int32, tf.int64, tf.uint8)
_END = 2**62


def _renamed(kind: str) -> Rule:
    return lambda t, op: t.node(kind, *op.inputs)


def _static(tensor: tf.Tensor) -> Any:
    return tf.get_static_value(tensor).tolist()


def _sizes(t: Translation, tensor: tf.Tensor) -> str:
    known = tf.get_static_value(tensor)
    return t.cast(tensor, tf.int64) if known is None else t.name(known.astype(np.int64))


def _scalar(value: int, like: tf.Tensor) -> np.ndarray:
    return np.array(value, like.dtype.as_numpy_dtype)


def _moving(t: Translation, kind: str, *inputs: Any, values: slice) -> str:
    """A node that only moves `inputs[values]`, in a dtype that onnxruntime has it for."""
    arguments, dtype = list(inputs), inputs[values][0].dtype
    if dtype in _MOVABLE:
        return t.node(kind, *inputs)
    wide = tf.float32 if dtype.is_floating else tf.int64
    arguments[values] = [t.cast(x, wide) for x in inputs[values]]
    return t.cast(t.node(kind, *arguments), dtype)


def _pad(t: Translation, op: tf.Operation) -> str:
    widths = t.node("Reshape", t.node("Transpose", _sizes(t, op.inputs[1]), perm=[1, 0]), [-1])
    return _moving(t, "Pad", op.inputs[0], widths, values=slice(1))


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


def _filled(value: int) -> Rule:
    return lambda t, op: t.node("Expand", _scalar(value, op.inputs[0]), t.node("Shape", *op.inputs))


def _reduction(kind: str) -> Rule:
    def rule(t: Translation, op: tf.Operation) -> str:
        x, axes = op.inputs[0], np.ravel(_static(op.inputs[1])).tolist()
        values = t.cast(x, tf.int32) if x.dtype.is_bool else x
        keep = int(op.get_attr("keep_dims"))
        if kind == "ReduceSum" or t.graph.opset >= 18:
            result = t.node(kind, values, axes, keepdims=keep)
        else:
            result = t.node(kind, values, axes=axes, keepdims=keep)
        return t.cast(result, tf.bool) if x.dtype.is_bool else result

    return rule


def _pack(t: Translation, op: tf.Operation) -> str:
    axis = op.get_attr("axis")
    return t.node("Concat", *(t.node("Unsqueeze", x, [axis]) for x in op.inputs), axis=axis)


def _unpack(t: Translation, op: tf.Operation) -> list[str]:
    axis = op.get_attr("axis")
    return [t.node("Gather", op.inputs[0], k, axis=axis) for k in range(len(op.outputs))]


def _split(t: Translation, op: tf.Operation, x: tf.Tensor, axis: tf.Tensor) -> list[str]:
    ends = np.cumsum([0, *(part.shape[_static(axis)] for part in op.outputs)]).tolist()
    return [t.node("Slice", x, [a], [b], [_static(axis)]) for a, b in itertools.pairwise(ends)]


def _reverse(t: Translation, op: tf.Operation) -> str:
    axes = _static(op.inputs[1])
    count = len(axes)
    return t.node("Slice", op.inputs[0], [-1] * count, [-_END] * count, axes, [-1] * count)


def _strided_slice(t: Translation, op: tf.Operation) -> str:
    x, begin, end, strides = op.inputs
    assert set(_static(strides)) == {1}
    count, result, axis = begin.shape[0], t.name(x), 0

    def has(mask: str, k: int) -> bool:
        return bool(op.get_attr(f"{mask}_mask") >> k & 1)

    def entry(bounds: tf.Tensor, k: int | list[int]) -> str:
        known = tf.get_static_value(bounds)
        if known is None:
            return t.node("Gather", _sizes(t, bounds), k)
        return t.name(known[k].astype(np.int64))

    for k in range(count):
        if has("ellipsis", k):
            axis += x.shape.rank - count + 1 + op.get_attr("new_axis_mask").bit_count()
        elif has("new_axis", k):
            result, axis = t.node("Unsqueeze", result, [axis]), axis + 1
        elif has("shrink_axis", k):
            result = t.node("Gather", result, entry(begin, k), axis=axis)
        else:
            if not (has("begin", k) and has("end", k)):
                start = [0] if has("begin", k) else entry(begin, [k])
                stop = [_END] if has("end", k) else entry(end, [k])
                result = t.node("Slice", result, start, stop, [axis])
            axis += 1
    return result


def _matmul(t: Translation, op: tf.Operation) -> str:
    def factor(x: tf.Tensor, flag: str) -> Any:
        return t.inline(tf.linalg.matrix_transpose, x)[0] if op.get_attr(flag) else x

    flags = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
    return t.node("MatMul", *map(factor, op.inputs, flags))


def _diagonal(values: tf.Tensor) -> tf.Tensor:
    index = tf.range(tf.shape(values)[-1])
    return tf.where(tf.equal(index[:, None], index), values[..., None], tf.zeros((), values.dtype))


def _segment_sum(t: Translation, op: tf.Operation) -> list[str]:
    return t.inline(segments.by_scatter if t.graph.opset >= 16 else segments.by_sort, *op.inputs)


RULES: dict[str, Rule] = {
    **{name: _renamed(name) for name in _SAME_NAME},
    **{name: _renamed(kind) for name, kind in _RENAMED.items()},
    "AddN": lambda t, op: functools.reduce(
        functools.partial(t.node, "Add"), map(t.name, op.inputs)
    ),
    "Any": _reduction("ReduceMax"),
    "ArgMax": lambda t, op: t.cast(
        t.node("ArgMax", op.inputs[0], axis=_static(op.inputs[1]), keepdims=0), op.outputs[0].dtype
    ),
    "BatchMatMulV2": _matmul,
    "BroadcastTo": lambda t, op: t.node("Expand", op.inputs[0], _sizes(t, op.inputs[1])),
    "Cast": lambda t, op: t.cast(op.inputs[0], op.outputs[0].dtype),
    "ConcatV2": lambda t, op: t.node("Concat", *op.inputs[:-1], axis=_static(op.inputs[-1])),
    "Cumsum": lambda t, op: t.node(
        "CumSum", *op.inputs, **{name: int(op.get_attr(name)) for name in ("exclusive", "reverse")}
    ),
    "ExpandDims": lambda t, op: t.node("Unsqueeze", op.inputs[0], [_static(op.inputs[1])]),
    "Fill": lambda t, op: t.node("Expand", op.inputs[1], _sizes(t, op.inputs[0])),
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    # The twins use it only to pick rows.
    "GatherNd": lambda t, op: t.node("Gather", op.inputs[0], t.node("Squeeze", op.inputs[1], [-1])),
    "GatherV2": lambda t, op: t.node("Gather", *op.inputs[:2], axis=_static(op.inputs[2])),
    "If": Translation.branch,
    "MatMul": _matmul,
    "MatrixDiagV3": lambda t, op: t.inline(_diagonal, op.inputs[0]),
    "Max": _reduction("ReduceMax"),
    "MulNoNan": _mul_no_nan,
    "NotEqual": lambda t, op: t.node("Not", t.node("Equal", *op.inputs)),
    "OnesLike": _filled(1),
    "Pack": _pack,
    "Pad": _pad,
    "PartitionedCall": Translation.call,
    "Prod": _reduction("ReduceProd"),
    "Reshape": lambda t, op: t.node("Reshape", op.inputs[0], _sizes(t, op.inputs[1])),
    "ReverseV2": _reverse,
    "SelectV2": lambda t, op: _moving(t, "Where", *op.inputs, values=slice(1, 3)),
    "SplitV": lambda t, op: _split(t, op, op.inputs[0], op.inputs[2]),
    "Split": lambda t, op: _split(t, op, op.inputs[1], op.inputs[0]),
    "Shape": lambda t, op: t.cast(t.node("Shape", *op.inputs), op.outputs[0].dtype),
    "Size": lambda t, op: t.cast(t.node("Size", *op.inputs), op.outputs[0].dtype),
    "Squeeze": lambda t, op: t.node("Squeeze", *op.inputs, op.get_attr("squeeze_dims")),
    "StatelessIf": Translation.branch,
    "StatelessWhile": Translation.loop,
    "StridedSlice": _strided_slice,
    "Sum": _reduction("ReduceSum"),
    "Tile": lambda t, op: t.node("Tile", op.inputs[0], _sizes(t, op.inputs[1])),
    "Transpose": lambda t, op: t.node("Transpose", op.inputs[0], perm=_static(op.inputs[1])),
    "Unpack": _unpack,
    "UnsortedSegmentSum": _segment_sum,
    "While": Translation.loop,
    "ZerosLike": _filled(0),
}
