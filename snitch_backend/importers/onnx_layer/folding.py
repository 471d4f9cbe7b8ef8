"""Evaluate arithmetic on sizes and indices, so that rules and IREE find constants for operands."""

from math import prod
from typing import Any, cast

import numpy as np
from onnx.reference import ReferenceEvaluator

from snitch_backend.importers.onnx_layer.elements import INT64
from snitch_backend.importers.onnx_layer.nodes import OPSET, Node
from snitch_backend.importers.onnx_layer.values import Value

UNKNOWN = np.iinfo(INT64).min + 12345
"""Stands for a dynamic size in a list of sizes, while operators only move its elements about."""

_MOST_ELEMENTS = 1 << 14
"""What to do with larger constants is the compiler's decision."""
_MOST_SIZES = 32

_MOVES = {"Concat", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_EXACT = _MOVES | {
    *("Abs", "Add", "And", "Cast", "Ceil", "ConstantOfShape", "Div", "Equal", "Expand", "Floor"),
    *("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min", "Mod", "Mul", "Neg"),
    *("Not", "Or", "Range", "Reciprocal", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum"),
    *("Round", "Sqrt", "Sub", "Tile", "Where"),
}


def _evaluate(node: Node, arrays: list[np.ndarray | None]) -> np.ndarray:
    feeds = {f"in{n}": array for n, array in enumerate(arrays) if array is not None}
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(node.proto(), opsets={"": OPSET}).run(None, feeds)
    return np.asarray(cast(list[Any], results)[0], node.dtypes[0])


def _count(node: Node) -> int | None:
    shape = node.shapes[0]
    return None if shape is None or None in shape else prod(cast(tuple[int, ...], shape))


def folded(node: Node) -> np.ndarray | None:
    """The one result of the node, if it is a constant and worth computing here."""
    if len(node.shapes) != 1 or not node.dtypes or (count := _count(node)) is None:
        return None
    if count == 0:
        return np.zeros(cast(tuple[int, ...], node.shapes[0]), node.dtypes[0])
    if node.op_type not in _EXACT or any(value.array is None for value in node.values):
        return None
    given = sum(value.array.size for value in node.values if value.array is not None)
    if count > max(_MOST_ELEMENTS, given * (node.op_type in _MOVES)):
        return None
    return _evaluate(node, [value and value.array for value in node.inputs])


def known_sizes(value: Value) -> np.ndarray:
    """The elements of a short list of sizes, with `UNKNOWN` where only the run can tell."""
    known = value.partial if value.array is None else value.array
    return np.full([value.fixed(d) for d in range(value.rank)], UNKNOWN) if known is None else known


def moved_sizes(node: Node) -> np.ndarray | None:
    """What is known of the result, if the node makes one list of sizes from others."""
    if node.op_type == "Shape":
        sizes = [UNKNOWN if size is None else size for size in node.inputs[0].shape]
        return np.array(sizes, INT64)[node.attributes["start"] : node.attributes.get("end")]
    if node.op_type not in _MOVES or node.dtypes != [INT64] or _count(node) is None:
        return None
    moved = node.values if node.op_type == "Concat" else node.values[:1]
    if (
        any(value.array is None for value in node.values[len(moved) :])
        or any(v.rank > 1 or not v.is_static or sum(v.shape) > _MOST_SIZES for v in moved)  # type: ignore
        or all(value.array is None and value.partial is None for value in moved)
    ):
        return None
    return _evaluate(node, [value and known_sizes(value) for value in node.inputs])
