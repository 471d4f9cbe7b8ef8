"""One use of an operator, and the types that ONNX infers for its results."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from snitch_backend.importers.onnx_layer.values import Shape, Value

OPSET = 29
"""Every standard operator is brought to the form that it has in this opset."""

_MOST_INFERENCE_ELEMENTS = 256


@cache
def schema_of(op_type: str, version: int = OPSET) -> onnx.defs.OpSchema | None:
    """An operator that is newer than `version` has its first form, as onnxruntime allows."""
    first = next((v for v in range(version, OPSET + 1) if onnx.defs.has(op_type, v)), None)
    if first is None and onnx.defs.has(op_type, version):
        first = version
    return None if first is None else onnx.defs.get_schema(op_type, first)


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [each.decode(errors="replace") for each in value]
    if attribute.type == onnx.AttributeProto.TENSOR:
        return numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@cache
def defaults_of(schema: onnx.defs.OpSchema) -> dict[str, Any]:
    given = ((name, a.default_value) for name, a in schema.attributes.items())
    return {name: attribute_value(default) for name, default in given if default.type}


def dtype_of(element: int) -> np.dtype:
    return np.dtype(helper.tensor_dtype_to_np_dtype(element))


def declared_shape(of: onnx.TypeProto) -> Shape | None:
    """None if not even the rank is given. Some exporters write -1 for a dynamic size."""
    if not of.tensor_type.HasField("shape"):
        return None
    sizes = (d.dim_value if d.HasField("dim_value") else -1 for d in of.tensor_type.shape.dim)
    return tuple(None if size < 0 else size for size in sizes)


def merged(inferred: Shape | None, hint: Shape | None) -> Shape | None:
    """A hint only fills gaps, since files keep stale shapes after their inputs are changed."""
    if inferred is None or hint is None or len(hint) != len(inferred):
        return hint if inferred is None else inferred
    pairs = list(zip(inferred, hint, strict=True))
    if any(None not in pair and pair[0] != pair[1] for pair in pairs):
        return inferred
    return tuple(hinted if size is None else size for size, hinted in pairs)


def type_proto(value: Value) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


@dataclass
class Node:
    op_type: str
    """With its domain in front, unless that is the standard one."""
    inputs: list[Any]
    """Values, None for one that is left out, and sequences."""
    attributes: dict[str, Any]
    shapes: list[Shape | None]
    """Of each result, as far as it is known."""
    dtypes: list[np.dtype] = field(default_factory=list)
    version: int = OPSET
    """The opset whose definition it stands for."""

    @property
    def values(self) -> list[Value]:
        return [value for value in self.inputs if isinstance(value, Value)]

    def declared_size(self, axis: int, output: int = 0) -> int | None:
        shape = self.shapes[output] if output < len(self.shapes) else None
        return shape[axis] if shape else None

    def proto(self) -> onnx.NodeProto:
        inputs = ["" if value is None else f"in{n}" for n, value in enumerate(self.inputs)]
        node = helper.make_node(self.op_type, inputs, [f"out{n}" for n in range(len(self.shapes))])
        for name, value in self.attributes.items():
            value = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        return node

    def infer(self, schema: onnx.defs.OpSchema) -> None:
        """This also checks the node against its schema."""
        named = {f"in{n}": v for n, v in enumerate(self.inputs) if v is not None}
        data = {
            name: numpy_helper.from_array(value.array)
            for name, value in named.items()
            if value.array is not None and value.array.size <= _MOST_INFERENCE_ELEMENTS
        }
        found = onnx.shape_inference.infer_node_outputs(
            schema,
            self.proto(),
            {name: type_proto(value) for name, value in named.items()},
            data,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        types = [found.get(f"out{n}", onnx.TypeProto()) for n in range(len(self.shapes))]
        self.shapes = [
            merged(declared_shape(t), s) for t, s in zip(types, self.shapes, strict=True)
        ]
        elements = (of.tensor_type.elem_type for of in types)
        self.dtypes = [dtype_of(e) if e else self.values[0].dtype for e in elements]
