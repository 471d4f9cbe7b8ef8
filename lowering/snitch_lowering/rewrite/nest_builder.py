"""Builds nests in flat form, from nothing or from parts of another nest's payload."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.operations import all_ops, move, owners_in
from snitch_lowering.analysis.payloads import needed_for
from snitch_lowering.analysis.ranges import INDEX, facts
from snitch_lowering.dialects.buffers import buffer_type, size_bytes
from snitch_lowering.dialects.nest import Access, NestOp, NestYieldOp, Size
from snitch_lowering.rewrite.builder import Builder, Values
from snitch_lowering.rewrite.reindex import with_accesses

_NAMING = (memref.DimOp, memref.GetGlobalOp, memref.ReinterpretCastOp)
_MOST_RESERVED_BYTES = 32 << 10
"""A buffer of dynamic size that is known to be no larger gets a static one, and so can be kept."""


def hoist_invariants(loop: Operation) -> None:
    """Move before it the sizes, views and index arithmetic that no iteration changes."""
    inside = owners_in(loop)
    for op in all_ops(loop)[1:]:
        movable = op.dialect_name() == "arith" or isinstance(op, _NAMING)
        movable &= all(of == INDEX or isinstance(of, MemRefType) for of in op.result_types)
        if movable and all(value.owner not in inside for value in op.operands):
            move(op, InsertPoint.before(loop))
            inside.remove(op)


class NestBuilder(Builder):
    def buffer(self, element: Attribute, *sizes: Size) -> SSAValue:
        length = self.mul(*sizes)
        if 0 < (most := facts(length).most) <= _MOST_RESERVED_BYTES // size_bytes(element):
            length = most
        of_type = buffer_type(element, length if isinstance(length, int) else None)
        return self.emit(memref.AllocOp(self.dynamic([length]), (), of_type))

    def dense(self, element: Attribute, bounds: Sequence[Size]) -> Access:
        """A new buffer, with an element for each iteration."""
        strides = tuple(self.mul(*bounds[n + 1 :]) for n in range(len(bounds)))
        return Access(self.buffer(element, *bounds), 0, strides)

    def nest(
        self,
        bounds: Sequence[Size],
        inputs: Sequence[Access],
        outputs: Sequence[Access],
        body: Callable[[Values, Values], Values],
        reductions: int = 0,
    ) -> NestOp:
        """`body` is given the indices and the elements. The last loops are the `reductions`."""
        rank, elements = len(bounds), [access.element for access in (*inputs, *outputs)]
        region = self.block(
            [INDEX] * rank + elements, lambda *args: body(args[:rank], args[rank:]), NestYieldOp
        )
        parallel = [d < rank - reductions for d in range(rank)]
        nest = self.insert(NestOp(bounds, parallel, inputs, outputs, region.detach_block(0)))
        return with_accesses(nest, nest.accesses)

    def fill(self, bounds: Sequence[Size], output: Access, number: float) -> None:
        self.nest(bounds, [], [output], lambda *_: [self.constant(number, output.element)])

    def computed(
        self, values: Values, within: Operation, renamed: dict[SSAValue, SSAValue]
    ) -> list[SSAValue]:
        """Copy what computes the values in `within`, with other values for those in `renamed`."""
        for op in needed_for(values, within, renamed)[0]:
            self.insert(op.clone(renamed)).location = op.location
        return [renamed.get(value, value) for value in values]

    def tabulate(
        self, nest: NestOp, loops: Sequence[int], values: Values, outputs: Sequence[Access]
    ) -> None:
        """Store values of a nest's payload that change only along these loops."""

        def body(indices: Values, elements: Values) -> Values:
            counters = (nest.index_arguments[d] for d in loops)
            old = (*counters, *nest.element_arguments)
            return self.computed(values, nest, dict(zip(old, (*indices, *elements), strict=False)))

        inputs = [along(access, loops) for access in nest.accesses]
        self.nest([nest.bounds[d] for d in loops], inputs, outputs, body)


def along(access: Access, loops: Sequence[int | None]) -> Access:
    """In a nest of these of its loops. None stands for a new one, which does not move it."""
    return replace(access, strides=tuple(0 if d is None else access.strides[d] for d in loops))
