"""Turn the small tensors whose elements are wanted one by one into scalars."""

from dataclasses import dataclass
from itertools import product as grid
from typing import cast

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.control_flow import CarriedSlots, slots_of
from snitch_lowering.analysis.indexing import Element
from snitch_lowering.analysis.layouts import kept_dimensions
from snitch_lowering.analysis.operations import (
    SMALL_ELEMENTS,
    VIEWS,
    code_ops,
    element_count,
    element_of,
    is_small,
    is_tensor,
    shape_of,
    used_values,
)
from snitch_lowering.analysis.polynomial import Expr, product
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.graph.elements import read_element
from snitch_lowering.graph.structured import Structured
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_MOST_CARRIED_INTEGERS = 4
"""Enough for a shape. More would only move from memory to spill slots."""

Elements = dict[Sizes, SSAValue]


def _positions(shape: Sizes) -> list[Sizes]:
    return list(grid(*(range(cast(int, size)) for size in shape)))


def _elements(builder: TensorBuilder, value: SSAValue) -> Elements:
    return {at: read_element(builder, Element(value, at)) for at in _positions(shape_of(value))}


def _is_worth_carrying_as_scalars(value: SSAValue) -> bool:
    if not is_tensor(value) or not (count := element_count(value)):
        return False
    integers = isinstance(element_of(value), IntegerType | IndexType)
    return count <= (_MOST_CARRIED_INTEGERS if integers else 1)


def _carry_scalars(op: Operation, slots: CarriedSlots) -> None:
    """Add a slot for each element. The tensor's own slot is then dead."""
    builder = TensorBuilder(Shapes(), op)
    for slot in range(len(slots)):
        tensors = slots.received(slot)
        if not _is_worth_carrying_as_scalars(tensors[0]):
            continue
        sources = [
            (builder.moved(InsertPoint.before(sender)), value)
            for (sender, _), value in zip(slots.senders, slots.sent(slot), strict=True)
        ]
        scalars = [
            slots.append([sender.load(value, at) for sender, value in sources])
            for at in _positions(shape_of(tensors[0]))
        ]
        for old, elements in zip(tensors, zip(*scalars, strict=True), strict=True):
            receiver = builder.moved(builder.shapes.after(old))
            receiver.replace(old, receiver.from_elements(elements, old.type))


def _can_unroll(generic: Structured, max_cost: int) -> bool:
    trips = product(generic.bounds)
    return (
        isinstance(trips, int)
        and trips <= SMALL_ELEMENTS
        and (trips == 1 or trips * generic.cost <= max_cost)
        and all(is_small(result) and element_count(result) for result in generic.op.results)
        and not generic.touches_memory
    )


def _wanted_as_scalars(ops: list[Operation], shapes: Shapes, max_cost: int) -> set[Operation]:
    """The ops to unroll: those that lead to a `tensor.extract`, or to an input of one element."""
    wanted: set[SSAValue] = set()
    chosen: set[Operation] = set()
    for op in reversed(ops):
        generic = Structured.of(shapes, op)
        if generic is not None:
            inputs = (access.tensor for access in generic.inputs)
            wanted.update(v for v in inputs if is_tensor(v) and element_count(v) == 1)
        if not isinstance(op, tensor.ExtractOp) and wanted.isdisjoint(op.results):
            continue
        if generic is not None and not generic.only_copies:
            if not _can_unroll(generic, max_cost):
                continue
            chosen.add(op)
        elif isinstance(op, tensor.InsertOp | tensor.InsertSliceOp | arith.SelectOp):
            chosen.add(op)
        elif generic is None and not isinstance(op, (tensor.ExtractOp, *VIEWS)):
            continue
        used = filter(is_tensor, used_values(op))
        wanted.update(value for value in used if is_small(value) and element_count(value))
    return chosen


def _unroll_generic(builder: TensorBuilder, generic: Structured) -> list[Elements]:
    results: list[Elements] = [{} for _ in generic.outputs]
    for loops in _positions(generic.bounds):
        arguments: list[SSAValue | None] = [None] * len(generic.inputs)
        for k in generic.read_inputs:
            arguments[k] = read_element(builder, generic.input_at(k, loops))
        written = [generic.output_at(k, loops) for k in range(len(results))]
        for k, (access, elements) in enumerate(zip(written, results, strict=True)):
            present = elements.get(access.indices)
            if present is None and generic.reads_output(k):
                present = read_element(builder, access)
            arguments.append(present)
        yielded = generic.inline(builder, loops, arguments)
        for access, elements, value in zip(written, results, yielded, strict=True):
            elements[access.indices] = value
    return results


def _inserted(
    builder: TensorBuilder, op: tensor.InsertOp | tensor.InsertSliceOp
) -> Elements | None:
    if isinstance(op, tensor.InsertOp):
        at = tuple(map(builder.shapes.index, op.indices))
        return {at: op.scalar} if all(isinstance(index, int) for index in at) else None
    offsets, _, strides = builder.shapes.box(op)
    if not all(isinstance(n, int) for n in offsets + strides) or not is_small(op.source):
        return None
    inserted: Elements = {}
    for position, element in _elements(builder, op.source).items():
        indices: list[Expr] = list(offsets)
        for dim, index in zip(kept_dimensions(op), position, strict=True):
            indices[dim] += index * strides[dim]
        inserted[tuple(indices)] = element
    return inserted


def _unroll(builder: TensorBuilder, op: Operation) -> None:
    if isinstance(op, arith.SelectOp):
        a, b = _elements(builder, op.lhs), _elements(builder, op.rhs)
        chosen = {at: builder.emit(arith.SelectOp(op.cond, a[at], b[at])) for at in a}
        updates = [(op.lhs, chosen)]
    elif isinstance(op, tensor.InsertOp | tensor.InsertSliceOp):
        if (inserted := _inserted(builder, op)) is None:
            return
        updates = [(op.dest, inserted)]
    else:
        generic = Structured.of(builder.shapes, op)
        assert generic is not None
        updates = zip(generic.op.outputs, _unroll_generic(builder, generic), strict=True)
    results: list[SSAValue] = []
    for old, new in updates:
        positions = _positions(shape_of(old))
        elements = [new.get(at) or read_element(builder, Element(old, at)) for at in positions]
        results.append(builder.from_elements(elements, old.type))
    builder.replace_origin(results)


@dataclass(frozen=True)
class DetensorizePass(TensorPass):
    """Compute flags and sizes in registers, also where loops and branches carry them.

    Each such tensor becomes a `tensor.from_elements`, which `fold-scalars` then reads through.
    """

    name = "detensorize"

    max_cost: int = 256
    """Roughly the instructions that one unrolled generic may become."""

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        for op in code_ops(function):
            for slots in slots_of(op):
                _carry_scalars(op, slots)
        ops = shapes.survey(function)
        chosen = _wanted_as_scalars(ops, shapes, self.max_cost)
        for op in ops:
            if op in chosen:
                _unroll(TensorBuilder(shapes, op), op)
