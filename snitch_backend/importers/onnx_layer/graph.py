"""Add operators to the function for IREE: each is folded, rewritten by a rule, or passed on."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from snitch_backend.importers.onnx_layer.elements import INT64, Unsupported, storage
from snitch_backend.importers.onnx_layer.folding import UNKNOWN, folded, moved_sizes
from snitch_backend.importers.onnx_layer.nodes import Node, defaults_of, merged, schema_of
from snitch_backend.importers.onnx_layer.text import Text
from snitch_backend.importers.onnx_layer.values import Shape, Size, Value

Rule = TypeVar("Rule", bound=Callable[..., Any])

ANY_OPERATOR = "*"
RULES: dict[str, list[Callable[..., Any]]] = defaultdict(list)
UNTYPED: set[str] = set()
"""Operators on graphs and sequences, whose rules work out the types of their results."""

_signature = cache(inspect.signature)


def rule(*op_types: str, typed: bool = True) -> Callable[[Rule], Rule]:
    """Register a rewrite. It is called with the graph, the inputs, and the attributes by name.

    It returns its result or a list of them, or None to leave the node to the next rule and in the
    end to IREE. An input or an attribute that it has no parameter for is refused.
    """

    def register(function: Rule) -> Rule:
        for op_type in op_types:
            RULES[op_type].append(function)
        UNTYPED.update(() if typed else op_types)
        return function

    return register


class Graph:
    def __init__(self) -> None:
        self.text = Text()
        self._open: list[Node] = []

    @property
    def node(self) -> Node:
        """The one that the running rule is to replace."""
        return self._open[-1]

    def new(self, dtype: np.dtype, shape: Shape) -> Value:
        storage(dtype)
        return Value(self, self.text.name(), dtype, shape)

    def constant(self, elements: Any, dtype: np.dtype | None = None) -> Value:
        with np.errstate(over="ignore"):
            array = np.asarray(elements, dtype)
        return replace(self.new(array.dtype, array.shape), array=array)

    def op(self, op_type: str, *inputs: Value | None, **attributes: Any) -> Value:
        return self.ops(1, op_type, *inputs, **attributes)[0]

    def ops(
        self, count: int, op_type: str, *inputs: Value | None, **attributes: Any
    ) -> list[Value]:
        """An operator with `count` results. An attribute that is None is left out."""
        given = {name: value for name, value in attributes.items() if value is not None}
        return self.apply(Node(op_type, list(inputs), given, [None] * count))

    def apply(self, node: Node) -> list[Any]:
        while node.inputs and node.inputs[-1] is None:
            node.inputs.pop()
        if (schema := schema_of(node.op_type)) is not None:
            node.attributes = defaults_of(schema) | node.attributes
            if node.op_type not in UNTYPED:
                if any(not isinstance(value, Value | None) for value in node.inputs):
                    raise Unsupported("it cannot take a sequence; give it tensors")
                node.infer(schema)
        elif node.op_type not in RULES:
            raise Unsupported("it is not a known operator; express it with standard ones")
        if (array := folded(node)) is not None:
            return [self.constant(array)]
        if (sizes := moved_sizes(node)) is None:
            return self._rewrite(node)
        if UNKNOWN not in sizes:
            return [self.constant(sizes)]
        return [replace(self._rewrite(node)[0], partial=sizes)]

    def _rewrite(self, node: Node) -> list[Any]:
        self._open.append(node)
        try:
            for function in (*RULES.get(node.op_type, ()), *RULES[ANY_OPERATOR]):
                try:
                    _signature(function).bind(self, *node.inputs, **node.attributes)
                except TypeError as error:
                    cause = str(error).replace("got an unexpected keyword argument", "attribute")
                    cause = cause.replace("positional arguments", "inputs")
                    raise Unsupported(f"this form is not supported ({cause})") from None
                if (results := function(self, *node.inputs, **node.attributes)) is not None:
                    return results if isinstance(results, list) else [results]
            return self.keep()
        finally:
            self._open.pop()

    def keep(self, *inputs: Value | None, **attributes: Any) -> list[Value]:
        """Pass the current node on to IREE, with these inputs if any, and these attributes too."""
        node = self.node
        results: list[Value] = []
        for dtype, shape in zip(node.dtypes, node.shapes, strict=True):
            if shape is None:
                raise Unsupported("the rank of its result is not known; declare that in the model")
            results.append(self.new(dtype, shape))
        given = {k: v for k, v in (node.attributes | attributes).items() if v is not None}
        self.text.operator(node.op_type, inputs or node.inputs, given, results)
        return results

    def again(self, *inputs: Value | None, **attributes: Any) -> list[Value]:
        """The current operator on other inputs, with these attributes changed."""
        node = self.node
        return self.ops(len(node.shapes), node.op_type, *inputs, **node.attributes | attributes)

    def refined(self, value: Value, hint: Shape | None) -> Value:
        """With the sizes that `hint` adds, which the run checks."""
        if (shape := merged(value.shape, hint)) is None or shape == value.shape:
            return value
        return self.text.bind(self.new(value.dtype, shape), self.text.builtin(value, shape))

    # Common operators

    def integers(self, elements: Size | np.ndarray) -> Value:
        return elements if isinstance(elements, Value) else self.constant(elements, INT64)

    def vector(self, sizes: Iterable[Size]) -> Value:
        sizes = list(sizes)
        if all(isinstance(size, int) for size in sizes):
            return self.constant(sizes, INT64)
        return self.concat([self.integers(size).unsqueeze(0) for size in sizes], 0)

    def arange(self, count: Size) -> Value:
        if isinstance(count, int):
            return self.constant(np.arange(count), INT64)
        return self.op("Range", self.integers(0), count, self.integers(1))

    def full(self, sizes: Sequence[Size], fill: float, dtype: np.dtype) -> Value:
        return self.op("ConstantOfShape", self.vector(sizes), value=np.array([fill], dtype))

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return self.op("Concat", *parts, axis=axis)

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        return self.concat([part.unsqueeze(axis) for part in parts], axis)
