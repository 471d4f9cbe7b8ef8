"""Let a time loop work on copies of its grids that stay in the TCDM."""

from collections.abc import Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.aliasing import roots
from snitch_lowering.analysis.control_flow import enclosing
from snitch_lowering.analysis.operations import all_ops, find_ops, is_memref
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.signature import entry_function, signature_of
from snitch_lowering.analysis.static_nests import StaticAccess
from snitch_lowering.dialects.buffers import in_tcdm, static_bytes, static_length
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.dispatch.keep_in_tcdm import loop_budget_bytes
from snitch_lowering.rewrite.reindex import copy_nest
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of

_LEAST_TRIPS = 4
"""With fewer, the copies in and out cost more than the loop's own transfers."""


def _repeats(loop: scf.ForOp | scf.WhileOp) -> bool:
    if isinstance(loop, scf.WhileOp):
        return True
    span = facts(loop.ub).most - facts(loop.lb).least
    return span >= _LEAST_TRIPS * max(1, facts(loop.step).least)


def _swept(loop: Operation) -> list[SSAValue]:
    """The buffers in DRAM of which each trip touches most. A product has its own tiles anyway."""
    found: dict[SSAValue, None] = {}
    for nest in find_ops(loop, NestOp):
        summary = NestSummary(nest, target_of(loop))
        for access in () if summary.is_scalar or summary.is_contraction else nest.accesses:
            walk, length = StaticAccess.of(nest, access), static_length(access.buffer)
            if walk and length and 2 * walk.elements >= length and not in_tcdm(access.buffer):
                found[access.buffer] = None
    return list(found)


def _is_only_named(buffer: SSAValue, ops: Collection[Operation]) -> bool:
    """Whether these ops reach the buffer's memory by that one name, and pass it on nowhere."""
    uses = ((op, value) for op in ops for value in op.operands if is_memref(value))
    return all(
        value is buffer and isinstance(op, NestOp | memref.LoadOp | memref.StoreOp)
        for op, value in uses
        if buffer in roots(value)
    )


def _is_written(buffer: SSAValue, ops: Collection[Operation]) -> bool:
    return any(
        buffer in op.output_buffers if isinstance(op, NestOp) else op.memref is buffer
        for op in ops
        if isinstance(op, NestOp | memref.StoreOp)
    )


def _hold(loop: Operation, buffer: SSAValue, written: bool) -> None:
    alloc = memref.AllocOp((), (), buffer.type)
    buffer.replace_uses_with_if(alloc.memref, lambda use: loop.is_ancestor(use.operation))
    bounds = [static_length(buffer) or 0]
    outside, held = (Access(each, 0, (1,)) for each in (buffer, alloc.memref))
    before = [alloc, copy_nest(bounds, outside, held)]
    after = [copy_nest(bounds, held, outside)] if written else []
    for op in (*before, *after):
        op.location = loop.location
    Rewriter.insert_op(before, InsertPoint.before(loop))
    Rewriter.insert_op(after, InsertPoint.after(loop))


@dataclass(frozen=True)
class HoldOverLoopsPass(ModulePass):
    """Copy the arguments that a loop sweeps again and again to temporaries, and back after it.

    That happens only if all that the loop sweeps fits, so that `keep-in-tcdm` will place them.
    The gaps of a strided argument are not ours to write, so such a one is held only if it is read.
    """

    name = "hold-over-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = entry_function(op)
        loops = [loop for loop in find_ops(function, scf.ForOp, scf.WhileOp) if _repeats(loop)]
        for loop in () if target_of(op).trace else loops:
            if enclosing(loop, NestOp) is not None or not (swept := _swept(loop)):
                continue
            if sum(map(static_bytes, swept)) > loop_budget_bytes(op):
                continue
            ops = all_ops(loop)
            dense = all(argument.strides is None for argument in signature_of(op).arguments)
            for buffer in (buffer for buffer in swept if buffer in function.args):
                written = _is_written(buffer, ops)
                if _is_only_named(buffer, ops) and (dense or not written):
                    _hold(loop, buffer, written)
