"""Loops of scalar loads and stores to generics on views, which the harts share and stream."""

from dataclasses import dataclass
from math import prod
from typing import cast

from xdsl.context import Context
from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp, StridedLayoutAttr, i8
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.control_flow import blocks_of
from snitch_lowering.analysis.layouts import static_shape
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.polynomial import linear, loops_in
from snitch_lowering.analysis.ranges import known
from snitch_lowering.dialects.nest import Size
from snitch_lowering.errors import source_position
from snitch_lowering.memory.loop_statements import (
    ArrayRef,
    Carried,
    LoopNest,
    NotRaisable,
    Statement,
)
from snitch_lowering.rewrite.builder import Builder, Values
from snitch_lowering.rewrite.nest_builder import hoist_invariants
from snitch_lowering.target import record


class _Raiser:
    def __init__(self, nest: LoopNest) -> None:
        self.nest = nest
        self.b = b = Builder(nest.outermost)
        self.trips: list[Size] = [
            b.ceil_div(b.max(b.sub(known(op.ub), known(op.lb)), 0), op.step) for op in nest.loops
        ]
        self.buffers: dict[Carried, SSAValue] = {}

    def view(self, access: ArrayRef, loops: list[int]) -> SSAValue:
        """The accessed elements, with one dimension for each of `loops`."""
        b, sizes = self.b, [self.trips[number] for number in loops]
        if isinstance(carried := access.buffer, Carried):
            if carried not in self.buffers:
                self.buffers[carried] = b.empty(sizes, carried.argument.type, tensors=False)
            return self.buffers[carried]
        of = cast(MemRefType[Attribute], carried.type)
        parts = b.insert(memref.ExtractStridedMetaDataOp(carried))
        strides = [
            given if n is None else n
            for n, given in zip(of.get_strides() or (), parts.strides, strict=True)
        ]
        forms = [linear(index) or (0, {}) for index in access.indices]
        offset = b.add(parts.offset, b.dot((b.size(start) for start, _ in forms), strides))
        steps = [b.dot((b.size(each.get(n, 0)) for _, each in forms), strides) for n in loops]
        layout = StridedLayoutAttr(
            [step if isinstance(step, int) else None for step in steps], None
        )
        viewed = MemRefType(of.element_type, static_shape(sizes), layout)
        return b.slice(parts.base_buffer, viewed, [b.value(offset)], sizes, steps)

    def payload(self, statement: Statement, elements: dict[ArrayRef, SSAValue]) -> Values:
        """`elements` follows what each access holds, as stores change it."""
        b, nest = self.b, self.nest
        values = {value: elements[access] for value, access in statement.reads.items()}
        for position, number in enumerate(statement.loops):
            op = nest.loops[number]
            counter = b.add(known(op.lb), b.mul(b.position(position), op.step))
            values[op.body.block.args[0]] = b.value(counter)
        for op in statement.ops:
            if isinstance(op, memref.StoreOp):
                elements[cast(ArrayRef, nest.access(op))] = values.get(op.value, op.value)
            elif isinstance(op, memref.LoadOp) and op.res in statement.reads:
                values[op.res] = elements[statement.reads[op.res]]
            else:
                Rewriter.insert_op(op.clone(values), b.point)
        elements |= {access: values.get(v, v) for access, v in statement.carried_out.items()}
        return [elements[access] for access in statement.writes]

    def emit(self, statement: Statement) -> None:
        inputs = [a for a in dict.fromkeys(statement.reads.values()) if a not in statement.writes]
        accesses = inputs + statement.writes
        used = [sorted(loops_in(access.indices)) for access in accesses]
        operands = [self.view(access, loops) for access, loops in zip(accesses, used, strict=True)]
        # A loop that indexes nothing takes its size from an input that is never read.
        unsized = [[n] for n in statement.loops if not any(n in loops for loops in used)]
        carriers = [self.b.empty([self.trips[n]], i8, tensors=False) for (n,) in unsized]
        self.b.generic(
            carriers + operands[: len(inputs)],
            operands[len(inputs) :],
            [[statement.loops.index(n) for n in loops] for loops in unsized + used],
            lambda *args: self.payload(
                statement, dict(zip(accesses, args[len(carriers) :], strict=True))
            ),
            len(statement.loops),
        )

    def replace(self) -> None:
        for statement in self.nest.statements:
            self.emit(statement)
        loop = self.nest.outermost
        results = [
            self.b.load(self.view(self.nest.carried[result], []), []) for result in loop.results
        ]
        Rewriter.replace_op(loop, [], results)


def _iterations(nest: LoopNest) -> float:
    counts = [[nest.trip_count(number) for number in each.loops] for each in nest.statements]
    return sum(prod(float("inf") if n is None else max(n, 1) for n in each) for each in counts)


def _raise(loop: scf.ForOp, max_scalar: int) -> bool:
    if find_ops(loop, GenericOp) or not find_ops(loop, memref.LoadOp, memref.StoreOp):
        return False
    hoist_invariants(loop)
    try:
        nest = LoopNest(loop)
        nest.check_independence()
    except NotRaisable as refusal:
        _, line = source_position(loop) or (None, None)
        record(loop, "raise_loops", applied=False, reason=str(refusal), line=line)
        return False
    if _iterations(nest) > max_scalar:
        _Raiser(nest).replace()
    return True


@dataclass(frozen=True)
class RaiseLoopNestsPass(ModulePass):
    """Make a generic of each statement of a loop nest, the outermost nest that allows it.

    Iterations that update one element keep their order, as the reduction loops of its generic.
    """

    name = "raise-loop-nests"

    max_scalar_iterations: int = 16
    """A nest with no more is left as scalar code, which is faster than a dispatch."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        self._raise_inside(op)

    def _raise_inside(self, outer: Operation) -> None:
        for op in [op for block in blocks_of(outer) for op in block.ops if op.regions]:
            is_settled = isinstance(op, scf.ForOp) and _raise(op, self.max_scalar_iterations)
            if not is_settled and not isinstance(op, GenericOp):
                self._raise_inside(op)
