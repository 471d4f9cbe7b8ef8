"""What is tried on an operator that no rule of its own has replaced."""

from functools import partial
from typing import Any

import numpy as np
import onnx

from snitch_backend.importers.onnx_layer.elements import (
    Unsupported,
    is_unsigned,
    storage,
)
from snitch_backend.importers.onnx_layer.graph import ANY_OPERATOR, Graph, rule
from snitch_backend.importers.onnx_layer.nodes import schema_of, type_proto
from snitch_backend.importers.onnx_layer.scalars import elementwise
from snitch_backend.importers.onnx_layer.values import Value
from snitch_backend.importers.onnx_layer.walk import (
    Scope,
    opset_of,
)

_BLIND_TO_SIGN = {
    *("Add", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Compress", "Concat"),
    *("ConstantOfShape", "CumSum", "Einsum", "Equal", "Expand", "Gather", "GatherElements"),
    *("MatMul", "Mul", "NonZero", "ReduceProd", "ReduceSum", "Pad", "Reshape", "Shape", "Slice"),
    *("Squeeze", "Sub", "Tile", "Transpose", "Unsqueeze", "Where"),
}
_ORDERING = {
    *("ArgMax", "ArgMin", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "ReduceMax"),
    *("ReduceMin", "TopK", "Unique"),
}
_BETTER_WHOLE = {
    *("Clip", "Gelu", "Gemm", "GreaterOrEqual", "LayerNormalization", "LessOrEqual", "LogSoftmax"),
    *("Range", "Relu", "Softmax"),
}
"""They have definitions, but IREE's own lowering is right, and the compiler knows its shape."""


def _definition(g: Graph) -> onnx.FunctionProto | None:
    node = g.node
    schema: Any = schema_of(node.op_type, node.version)  # ONNX's stubs lack its function body.
    if node.op_type in _BETTER_WHOLE or schema is None:
        return None
    if schema.has_function:
        return schema.function_body
    if not schema.has_context_dependent_function:
        return None
    types = (onnx.TypeProto() if value is None else type_proto(value) for value in node.inputs)
    body = schema.get_context_dependent_function(
        node.proto().SerializeToString(), [of.SerializeToString() for of in types]
    )
    return onnx.FunctionProto.FromString(body) if body else None


@rule(ANY_OPERATOR)
def by_definition(g: Graph, /, *inputs: Any, **attributes: Any) -> list[Any] | None:
    """The standard defines many operators by simpler ones."""
    if (function := _definition(g)) is None:
        return None
    given = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
    outputs = function.output[: len(g.node.shapes)]
    defined = {name for node in function.node for name in node.output}
    scope = Scope(g, opset_of(function.opset_import), None, parameters=attributes)
    wanted = [name for name in outputs if name in defined]
    found = dict(
        zip(wanted, scope.run(onnx.GraphProto(node=function.node), given, wanted), strict=True)
    )
    return [found.get(name) for name in outputs]


def _flipped(x: Value, dtype: np.dtype) -> Value:
    """Flipping the top bit turns unsigned numbers into signed ones in the same order, and back."""
    top = 1 << (8 * dtype.itemsize - 1)
    return elementwise(
        dtype, lambda s, a: s("arith.xori", a, top if is_unsigned(x.dtype) else -top), x
    )


@rule(ANY_OPERATOR)
def as_signed(g: Graph, /, *inputs: Any, **attributes: Any) -> list[Value] | None:
    """IREE takes every integer as signed."""
    node = g.node
    dtype = next((value.dtype for value in node.values if is_unsigned(value.dtype)), None)
    reduction = attributes.get("reduction")
    if dtype is None or node.op_type in _BLIND_TO_SIGN or reduction in ("none", "add", "mul"):
        return None
    if node.op_type not in _ORDERING and reduction not in ("max", "min"):
        raise Unsupported(f"it is not supported on {dtype.name}; express it with other operators")
    there, back = partial(_flipped, dtype=storage(dtype)), partial(_flipped, dtype=dtype)
    results = g.again(*(there(v) if v is not None and v.dtype == dtype else v for v in inputs))
    return [back(v) if of == dtype else v for v, of in zip(results, node.dtypes, strict=True)]
