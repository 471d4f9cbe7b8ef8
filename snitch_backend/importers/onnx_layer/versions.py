"""Bring a node from the form that its opset gives it to that of `OPSET`.

ONNX's version converter works on whole models only, stops at operators that it does not know or
that are newer than the model's label, and changes what an old `Resize` computes.
"""

from math import prod
from typing import Any

import onnx

from snitch_backend.importers.onnx_layer.elements import FLOAT32, INT64, Unsupported
from snitch_backend.importers.onnx_layer.graph import Graph
from snitch_backend.importers.onnx_layer.nodes import OPSET, Node, defaults_of, schema_of

OLDEST_OPSET = 7
"""Before it, operators broadcast in another way. Such models do go through the converter."""

_INPUT_NAMES = {"k": "K", "value": "constant_value"}
"""Most attributes that became inputs kept their names."""
_SAMPLING_MODES = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
_WITHOUT_EFFECT = {"spatial": 1, "is_test": 1}


def _rename(node: Node, version: int) -> None:
    """Operators and values that were replaced, and defaults that changed."""
    attributes = node.attributes
    if node.op_type == "Scatter":
        node.op_type = "ScatterElements"
    elif node.op_type == "Upsample" or (node.op_type == "Resize" and version < 11):
        node.op_type, node.inputs = "Resize", [node.inputs[0], None, *node.inputs[1:]]
        attributes |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "simple"}
    elif node.op_type == "RoiAlign" and version < 16:
        attributes["coordinate_transformation_mode"] = "output_half_pixel"
    elif node.op_type == "HammingWindow":  # Its coefficients changed.
        node.version = version
    elif node.op_type == "Scan" and version < 9:
        raise Unsupported("its form in opset 8 is not supported; export to a later opset")
    if node.op_type in ("Resize", "GridSample"):
        attributes["mode"] = _SAMPLING_MODES.get(attributes["mode"], attributes["mode"])
    if node.op_type == "Resize":
        node.inputs[1:] = [None if v is None or 0 in v.shape else v for v in node.inputs[1:]]


def _attributes_to_inputs(g: Graph, node: Node, schema: onnx.defs.OpSchema) -> None:
    formal = [parameter.name for parameter in schema.inputs]
    known = schema.attributes
    for name in [name for name in node.attributes if name not in known]:
        value = node.attributes.pop(name)
        if _WITHOUT_EFFECT.get(name) == value:
            continue
        if (input_name := _INPUT_NAMES.get(name, name)) not in formal:
            raise Unsupported(f"its attribute `{name}` is not supported; export to opset {OPSET}")
        position = formal.index(input_name)
        if name in ("scales", "ratio"):
            dtype = FLOAT32
        else:
            dtype = node.inputs[0].dtype if isinstance(value, float) else INT64
        node.inputs += [None] * (position + 1 - len(node.inputs))
        node.inputs[position] = g.constant([value] if name == "k" else value, dtype)


def apply_version(g: Graph, node: Node, version: int) -> list[Any]:
    """The results of a standard operator of a model with opset `version`. It changes `node`."""
    own = schema_of(node.op_type, version)
    if own is None:
        return g.apply(node)
    node.attributes = defaults_of(own) | node.attributes
    version = own.since_version
    _rename(node, version)
    if (newest := schema_of(node.op_type)) is None:
        raise Unsupported(f"it is newer than opset {OPSET}; export to that")
    _attributes_to_inputs(g, node, newest)
    if node.op_type == "Split" and not any(node.inputs[1:]):
        node.attributes.setdefault("num_outputs", len(node.shapes))
    elif node.op_type == "GroupNormalization" and version < 21:
        # Its scale and its bias were those of a group.
        groups = node.attributes["num_groups"]
        channels = g.arange(node.inputs[0].fixed(1)) // (node.inputs[0].fixed(1) // groups)
        node.inputs[1:] = [v.take(channels) if v.shape == (groups,) else v for v in node.inputs[1:]]
    elif node.op_type in ("Softmax", "LogSoftmax", "Hardmax") and version < 13:
        # They took all the axes from `axis` on as one.
        x, axis = node.inputs[0], node.attributes["axis"]
        if any(size != 1 for size in x.shape[axis:][1:]):
            rows = x.reshape(*x.sizes[:axis], prod(x.sizes[axis:]))
            return [rows.op(node.op_type, axis=-1).reshape(*x.sizes)]
    return g.apply(node)
