"""Let a loop, or a nest that gathers or scatters, work on copies that stay in the TCDM."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from math import prod

from xdsl.context import Context
from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.aliasing import roots
from snitch_lowering.analysis.control_flow import ancestors
from snitch_lowering.analysis.operations import all_ops, code_ops, find_ops, is_memref
from snitch_lowering.analysis.payloads import steps_along
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.signature import entry_function, signature_of
from snitch_lowering.analysis.sizes import nominal, polynomial
from snitch_lowering.analysis.static_nests import StaticAccess
from snitch_lowering.dialects.buffers import in_tcdm, static_bytes, static_length
from snitch_lowering.dialects.cluster import DispatchOp
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.dispatch.keep_in_tcdm import loop_budget_bytes
from snitch_lowering.rewrite.reindex import copy_nest
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of

_LEAST_TRIPS = 4
"""With fewer, the copies in and out cost more than the loop's own transfers."""
_LEAST_ACCESSES, _BYTES_FOR_AN_ACCESS = 200, 128
"""In DRAM, that cost as much as starting a copy. Each further one repays so many of its bytes."""


def _repeats(loop: Operation) -> bool:
    if not isinstance(loop, scf.ForOp):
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


def _indexed(site: Operation) -> list[SSAValue]:
    """The buffers in DRAM that its loads and stores touch often enough to repay copies."""
    counts = Counter[SSAValue]()
    for op in find_ops(site, memref.LoadOp, memref.StoreOp):
        around = [each for each in ancestors(op) if site.is_ancestor(each)]
        if not _reads_some_rows(op):
            counts[op.memref] += prod(map(_trips, around))
    return [
        buffer
        for buffer, count in counts.items()
        if 0 < static_bytes(buffer) < (count - _LEAST_ACCESSES) * _BYTES_FOR_AN_ACCESS
        and not in_tcdm(buffer)
    ]


def _reads_some_rows(op: memref.LoadOp | memref.StoreOp) -> bool:
    """Whether it looks up rows of a constant table, and only the run will tell how many.

    A copy of the table would be a dispatch of its own, which a few lookups may not repay.
    """
    nest = op.parent_op()
    if not (isinstance(nest, NestOp) and len(nest.dynamic_sizes)):
        return False
    steps = steps_along(polynomial(op.indices[0]), nest.index_arguments)
    return isinstance(op.memref.owner, memref.GetGlobalOp) and steps is not None and 1 in steps[1]


def _trips(op: Operation) -> int:
    if isinstance(op, NestOp):
        return prod(map(nominal, op.bounds)) * (_LEAST_TRIPS if len(op.dynamic_sizes) else 1)
    if isinstance(op, scf.ForOp):
        return nominal(op.ub) // nominal(op.step)
    return _LEAST_TRIPS if isinstance(op, scf.WhileOp) else 1


def _is_only_named(buffer: SSAValue, ops: Collection[Operation]) -> bool:
    """Whether these ops reach the buffer's memory by that one name, and pass it on nowhere."""
    uses = ((op, value) for op in ops for value in op.operands if is_memref(value))
    return all(
        value is buffer and isinstance(op, NestOp | memref.LoadOp | memref.StoreOp)
        for op, value in uses
        if roots(buffer) & roots(value)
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


def _is_outside(buffer: SSAValue, function: func.FuncOp) -> bool:
    return buffer in function.args or isinstance(buffer.owner, memref.GetGlobalOp)


@dataclass(frozen=True)
class HoldInTcdmPass(ModulePass):
    """Copy to temporaries the arguments that a loop sweeps again and again, and back after it.

    That happens only if all that the loop sweeps fits, so that `keep-in-tcdm` will place them.
    The same goes for what loads and stores keep touching, the smallest first while there is room.
    The gaps of a strided argument are not ours to write, so such a one is held only if it is read.
    """

    name = "hold-in-tcdm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = entry_function(op)
        dense = all(argument.strides is None for argument in signature_of(op).arguments)
        budget_bytes = cache(partial(loop_budget_bytes, op))
        for site in () if target_of(op).trace else code_ops(function):
            is_loop = isinstance(site, scf.ForOp | scf.WhileOp)
            if not (_repeats(site) if is_loop else isinstance(site, NestOp | DispatchOp)):
                continue
            held = _swept(site) if is_loop else []
            if held and sum(map(static_bytes, held)) > budget_bytes():
                continue
            for buffer in sorted(_indexed(site), key=static_bytes):
                fits = sum(map(static_bytes, (*held, buffer))) <= budget_bytes()
                held += [buffer] if fits and buffer not in held else []
            ops = all_ops(site) if held else []
            for buffer in (each for each in held if _is_outside(each, function)):
                written, inside = _is_written(buffer, ops), site.is_ancestor(buffer.owner)
                if _is_only_named(buffer, ops) and (dense or not written) and not inside:
                    _hold(site, buffer, written)
