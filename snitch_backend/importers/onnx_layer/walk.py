"""Go through the nodes of a model, of a subgraph, or of an operator's definition."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import numpy_helper

from snitch_backend.importers.iree_opt import LONGEST_CAUSE
from snitch_backend.importers.onnx_layer.elements import Unsupported
from snitch_backend.importers.onnx_layer.forms import Use, forms_of
from snitch_backend.importers.onnx_layer.graph import Graph
from snitch_backend.importers.onnx_layer.nodes import Node, attribute_value, declared_shape
from snitch_backend.importers.onnx_layer.text import Origin
from snitch_backend.importers.onnx_layer.values import Shape, Value
from snitch_backend.importers.onnx_layer.versions import apply_version

STANDARD_DOMAINS = ("", "ai.onnx")


class NodeFault(Exception):
    """Its message names a node of the model."""


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:LONGEST_CAUSE]


def opset_of(imports: Iterable[onnx.OperatorSetIdProto]) -> int:
    return max((each.version for each in imports if each.domain in STANDARD_DOMAINS), default=1)


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """With those that its subgraphs take from outside, and some that they do not."""
    yield from node.input
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from names_read(inner)


def needed_for(nodes: Sequence[onnx.NodeProto], names: set[str]) -> list[onnx.NodeProto]:
    """The nodes that `names` depend on, in order. It adds what they read to `names`."""
    needed: list[onnx.NodeProto] = []
    for node in reversed(nodes):
        if not names.isdisjoint(filter(None, node.output)):
            needed.append(node)
            names.update(names_read(node))
    return needed[::-1]


@dataclass(frozen=True)
class Scope:
    graph: Graph
    opset: int
    uses: list[Use] | None
    """Collects the nodes of the model. It is None in a definition, whose nodes are not its own."""
    values: ChainMap[str, Any] = field(default_factory=ChainMap[str, Any])
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The attributes of the node that a definition stands for."""

    def run(
        self, body: onnx.GraphProto, inputs: Mapping[str, Any], outputs: Sequence[str]
    ) -> list[Any]:
        """Build as much of the graph as `outputs` need."""
        names = set(outputs)
        nodes = needed_for(body.node, names)
        scope = replace(self, values=self.values.new_child(dict(inputs)))
        scope.values.update((each.name, each) for each in body.initializer)
        hints = {each.name: declared_shape(each.type) for each in (*body.value_info, *body.output)}
        for node in nodes:
            if self.uses is None:
                scope._define(node, scope._node(node, hints), names)
            else:
                scope._add_own(node, hints, names)
        return [scope.value(name) for name in outputs]

    def value(self, name: str) -> Any:
        """An initializer is read when it is first used, so an unused one may be of any type."""
        owner = next((values for values in self.values.maps if name in values), None)
        if owner is None:
            raise Unsupported(f"nothing before it defines `{name}`; export the model again")
        if isinstance(owner[name], onnx.TensorProto):
            owner[name] = self.graph.constant(numpy_helper.to_array(owner[name]))
        return owner[name]

    def _node(self, node: onnx.NodeProto, hints: Mapping[str, Shape | None]) -> Node:
        attributes: dict[str, Any] = {}
        for attribute in node.attribute:
            if attribute.ref_attr_name:
                if attribute.ref_attr_name in self.parameters:
                    attributes[attribute.name] = self.parameters[attribute.ref_attr_name]
            elif attribute.type == onnx.AttributeProto.GRAPH:
                attributes[attribute.name] = Subgraph(self, attribute.g)
            else:
                attributes[attribute.name] = attribute_value(attribute)
        outputs = list(node.output)
        while not outputs[-1]:
            outputs.pop()
        return Node(
            node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}",
            [self.value(name) if name else None for name in node.input],
            attributes,
            [hints.get(name) for name in outputs],
        )

    def _define(self, proto: onnx.NodeProto, node: Node, needed: set[str]) -> None:
        hints = list(node.shapes)
        results = apply_version(self.graph, node, self.opset)
        for position, name in enumerate(proto.output):
            if name and name in needed:
                if position >= len(results) or (result := results[position]) is None:
                    raise Unsupported(f"its output {position} is not supported; leave it unused")
                is_tensor = isinstance(result, Value)
                self.values[name] = (
                    self.graph.refined(result, hints[position]) if is_tensor else result
                )

    def _add_own(
        self, proto: onnx.NodeProto, hints: Mapping[str, Shape | None], needed: set[str]
    ) -> None:
        assert self.uses is not None
        text = self.graph.text
        name = proto.name or f"{proto.op_type}({next(filter(None, proto.output))})"
        description = f"`{proto.op_type}` (node `{name}`)"
        outer = text.origin
        try:
            node = self._node(proto, hints)
            use = Use(node.op_type, description, forms_of(node, self.opset))
            self.uses.append(use)
            text.origins.append(Origin(name, description, use.forms))
            text.origin = len(text.origins)
            self._define(proto, node, needed)
        except NodeFault:
            raise
        except Unsupported as error:
            raise NodeFault(f"{description} cannot be imported: {error}") from None
        except Exception as error:  # ONNX and NumPy raise almost anything on a node that is wrong.
            cause = f"{first_line(error)}; check its inputs and attributes"
            raise NodeFault(f"{description} cannot be imported: {cause}") from error
        text.origin = outer


@dataclass(frozen=True)
class Subgraph:
    """The value of an attribute such as `body`, with the names that it can see."""

    scope: Scope
    proto: onnx.GraphProto

    @property
    def inputs(self) -> list[str]:
        return [each.name for each in self.proto.input]

    @property
    def outputs(self) -> list[str]:
        return [each.name for each in self.proto.output]

    def __call__(self, *inputs: Any, outputs: Sequence[str] | None = None) -> list[Any]:
        named = dict(zip(self.inputs, inputs, strict=True))
        return self.scope.run(self.proto, named, self.outputs if outputs is None else outputs)
