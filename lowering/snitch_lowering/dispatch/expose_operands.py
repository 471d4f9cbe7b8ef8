"""Lets the harness find each dispatch's operands, for `run --trace-dispatches`."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import buffer_type
from snitch_lowering.dialects.nest import Access, NestOp, Size
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.target import target_of

TABLE = "__snitch_operands"
"""For each operand of the dispatch that runs: its address, its sizes, then its strides."""


class TracedOperand(NamedTuple):
    """The elements that a dispatch reads or writes in one buffer, by the loops that move it."""

    access: Access
    sizes: tuple[Size, ...]
    strides: tuple[Size, ...]
    written: bool


def operands_of(dispatch: cluster.DispatchOp | func.FuncOp) -> list[TracedOperand]:
    """Inputs, then outputs."""
    inputs: dict[tuple[object, ...], TracedOperand] = {}
    outputs: dict[tuple[object, ...], TracedOperand] = {}
    for nest in dispatch.body.ops:
        if not isinstance(nest, NestOp):
            continue
        first_output = len(nest.input_buffers)
        for position, access in enumerate(nest.accesses):
            steps = [step for step in zip(nest.bounds, access.strides, strict=True) if step[1] != 0]
            sizes, strides = tuple(n for n, _ in steps), tuple(s for _, s in steps)
            key = (access.buffer, access.offset, frozenset(steps))
            if nest.reads(position) and key not in outputs:
                inputs.setdefault(key, TracedOperand(access, sizes, strides, False))
            if position >= first_output:
                outputs[key] = TracedOperand(access, sizes, strides, True)
    return [*inputs.values(), *outputs.values()]


@dataclass(frozen=True)
class ExposeOperandsPass(ModulePass):
    """If dispatches are traced, fill the table before each: only the device knows the numbers."""

    name = "expose-operands"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not target_of(op).trace:
            return
        dispatches = {d: operands_of(d) for d in op.walk() if isinstance(d, cluster.DispatchOp)}
        lengths = (sum(1 + 2 * len(o.sizes) for o in found) for found in dispatches.values())
        type = buffer_type(INDEX, max(lengths, default=0))
        op.body.block.add_op(memref.GlobalOp.get(StringAttr(TABLE), type, UnitAttr()))
        for dispatch, operands in dispatches.items():
            build = IndexBuilder(InsertPoint.before(dispatch))
            table = build.emit(memref.GetGlobalOp(TABLE, type))
            words: list[Size] = []
            for access, sizes, strides, _ in operands:
                start = build.emit(cluster.AddressOfOp(access.buffer))
                words += (
                    build.add(start, build.mul(access.offset, access.element_bytes)),
                    *sizes,
                    *strides,
                )
            for position, word in enumerate(words):
                build.insert(memref.StoreOp.get(build.value(word), table, [build.value(position)]))
