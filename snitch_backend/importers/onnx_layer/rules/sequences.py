"""Sequences, which exist only at compile time."""

from collections.abc import Sequence
from dataclasses import dataclass

from snitch_backend.importers.onnx_layer.graph import Graph, rule
from snitch_backend.importers.onnx_layer.values import Value
from snitch_backend.importers.onnx_layer.walk import (
    Subgraph,
)


@dataclass(frozen=True)
class Tensors:
    """Each chunk holds some elements along a first axis: one, or all that a loop appended."""

    chunks: tuple[Value, ...]

    @staticmethod
    def of(elements: Sequence[Value]) -> "Tensors":
        return Tensors(tuple(element.unsqueeze(0) for element in elements))

    def elements(self) -> list[Value]:
        return [chunk.take(n) for chunk in self.chunks for n in range(chunk.fixed(0))]


@rule("SequenceEmpty", "SequenceConstruct", typed=False)
def construct(g: Graph, *elements: Value, dtype: int = 0) -> Tensors:
    return Tensors.of(elements)


@rule("SequenceInsert", typed=False)
def insert(g: Graph, sequence: Tensors, x: Value, position: Value | None = None) -> Tensors:
    if position is None:
        return Tensors((*sequence.chunks, x.unsqueeze(0)))
    elements = sequence.elements()
    elements.insert(position.numbers("`position`")[0], x)
    return Tensors.of(elements)


@rule("SequenceErase", typed=False)
def erase(g: Graph, sequence: Tensors, position: Value | None = None) -> Tensors:
    elements = sequence.elements()
    del elements[-1 if position is None else position.numbers("`position`")[0]]
    return Tensors.of(elements)


@rule("SequenceAt", typed=False)
def element(g: Graph, sequence: Tensors, position: Value) -> Value:
    if position.array is None or not all(chunk.shape[0] == 1 for chunk in sequence.chunks):
        return g.concat(sequence.chunks, 0).take(position.reshape())
    return sequence.chunks[position.number()].squeeze(0)


@rule("SequenceLength", typed=False)
def length(g: Graph, sequence: Tensors) -> Value:
    return g.integers(sum(chunk.size(0) for chunk in sequence.chunks))


@rule("SequenceMap", typed=False)
def mapped(g: Graph, first: Tensors, *others: Tensors | Value, body: Subgraph) -> list[Tensors]:
    count = len(first.elements())
    lists = (v.elements() if isinstance(v, Tensors) else [v] * count for v in (first, *others))
    results = [body(*inputs) for inputs in zip(*lists, strict=True)]
    return [Tensors.of([each[n] for each in results]) for n in range(len(body.outputs))]


@rule("SplitToSequence", typed=False)
def split(g: Graph, x: Value, sizes: Value | None = None, *, axis: int, keepdims: int) -> Tensors:
    if sizes is None:
        rows = x.move_axis(axis, 0)
        return Tensors((rows.unsqueeze(axis % x.rank + 1) if keepdims else rows,))
    listed = sizes.numbers("`split`")
    if sizes.rank == 0:
        whole, rest = divmod(x.fixed(axis), listed[0])
        listed = listed * whole + [rest] * (rest > 0)
    return Tensors.of(x.split(axis, listed))


@rule("ConcatFromSequence", typed=False)
def join(g: Graph, sequence: Tensors, *, axis: int, new_axis: int) -> Value:
    axis %= sequence.chunks[0].rank - 1 + new_axis
    parts = [chunk.move_axis(0, axis) for chunk in sequence.chunks]
    if not new_axis:
        sizes = [part.sizes for part in parts]
        joined = ([*s[:axis], s[axis] * s[axis + 1], *s[axis + 2 :]] for s in sizes)
        parts = [part.reshape(*s) for part, s in zip(parts, joined, strict=True)]
    return g.concat(parts, axis)
