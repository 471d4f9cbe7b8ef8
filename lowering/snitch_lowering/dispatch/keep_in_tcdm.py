"""Keep temporaries out of DRAM."""

from dataclasses import dataclass
from operator import itemgetter

from xdsl.context import Context
from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_isa.machine import Machine
from snitch_lowering.analysis.control_flow import ancestors
from snitch_lowering.analysis.lifetimes import assign_offsets, lifetimes, spans
from snitch_lowering.analysis.operations import find_ops, move
from snitch_lowering.dialects.buffers import buffer_type, element_type, static_bytes
from snitch_lowering.dialects.cluster import DispatchOp, LinkedCallOp, PlaceOp, RowsOp, SegmentsOp
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.rewrite.scratch import available_bytes, scratch_argument
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.schedule.workload import Workload
from snitch_lowering.target import record, target_of

_INDEXING = (memref.LoadOp, memref.StoreOp, SegmentsOp)

_KEPT_FRACTION = 3
"""Buffers may take one part in so many of the scratch space; the rest is for tiles."""
_LEAST_TILE_FRACTION = 12
_STREAMING_BYTES = 50 << 10
"""What tiles get first if an operand is larger than the TCDM: short tiles lose more than a trip to
DRAM does."""


def _streams_far(module: ModuleOp) -> bool:
    buffers = (buffer for nest in find_ops(module, NestOp) for buffer in nest.input_buffers)
    return max(map(static_bytes, buffers), default=0) > available_bytes(module)


def _budget_bytes(module: ModuleOp) -> int:
    available = available_bytes(module)
    spare = available - _STREAMING_BYTES * _streams_far(module)
    return max(0, min(spare, available // _KEPT_FRACTION))


def loop_budget_bytes(module: ModuleOp) -> int:
    """What the buffers of loops may take, if all fit: each then saves a transfer in every trip."""
    target, available = target_of(module), available_bytes(module)
    tiles = [available // _LEAST_TILE_FRACTION]
    summaries = (NestSummary(nest, target) for nest in find_ops(module, NestOp))
    if _streams_far(module) or any(summary.is_contraction for summary in summaries):
        tiles.append(_STREAMING_BYTES)
    for workload in map(Workload.of, find_ops(module, DispatchOp)):
        tiles.append(workload.tile_bytes(target.compute_harts if workload.pinned else 1))
    return available - max(tiles) - target.machine.bank_period_bytes


def _localize(dispatch: DispatchOp, free_bytes: int) -> None:
    """Move into the dispatch the buffers that only pass values between its nests."""
    workload = Workload.of(dispatch)
    if workload.tile_bytes(1) > free_bytes:
        return
    for buffer in dict.fromkeys(operand.buffer for operand in workload.operands):
        users = (use.operation for use in buffer.uses)
        parts = (operand for operand in workload.operands if operand.buffer is buffer)
        if (
            isinstance(alloc := buffer.owner, memref.AllocOp)
            and all(isinstance(op, NestOp) and op.parent_op() is dispatch for op in users)
            and all(part.stageable and not part.loaded for part in parts)
        ):
            move(alloc, InsertPoint.at_start(dispatch.body.block))
            record(dispatch, "temporary_bytes", bytes=static_bytes(alloc.memref))


def _can_move(alloc: memref.AllocOp) -> bool:
    """Its type changes with its memory, so it may not be passed on."""
    users = (use.operation for use in alloc.memref.uses)
    return (
        static_bytes(alloc.memref) > 0
        and not isinstance(alloc.parent_op(), DispatchOp)
        and all(isinstance(op, (NestOp, DispatchOp, RowsOp, *_INDEXING)) for op in users)
    )


def _is_looped(alloc: memref.AllocOp) -> bool:
    """Whether each trip of a loop, or of a nest's payload, uses it."""
    for user in (use.operation for use in alloc.memref.uses):
        if isinstance(user, _INDEXING):
            repeats = (scf.ForOp, scf.WhileOp, NestOp, DispatchOp)
        else:
            repeats = (scf.ForOp, scf.WhileOp)
        if any(isinstance(op, repeats) for op in ancestors(user)):
            return True
    return False


def _keep(module: ModuleOp, function: func.FuncOp, budget_bytes: int) -> None:
    """The smallest first, as they save as much waiting as the largest; before them, a loop's."""
    live = lifetimes(function)
    # A linked function has all of the scratch space.
    calls = [at for op, (at, _) in spans(function).items() if type(op) is LinkedCallOp]
    live = {op: t for op, t in live.items() if not any(t.first <= at <= t.last for at in calls)}
    sizes = {op: static_bytes(op.memref) for op in live if _can_move(op)}
    wanted = {op: (live[op], size) for op, size in sorted(sizes.items(), key=itemgetter(1))}
    if looped := {op: need for op, need in wanted.items() if _is_looped(op)}:
        _, peak = assign_offsets(looped, Machine.dma_beat_bytes)
        if peak <= max(budget_bytes, loop_budget_bytes(module)):
            wanted, budget_bytes = looped | wanted, max(budget_bytes, peak)
    offsets, peak = assign_offsets(wanted, Machine.dma_beat_bytes, budget_bytes)
    record(function, "temporary_bytes", bytes=peak)
    for number, (alloc, offset) in enumerate(offsets.items()):
        record(
            alloc, "tcdm", name=f"kept {number}", offset=offset, bytes=sizes[alloc], dispatch=None
        )
        type_ = buffer_type(element_type(alloc.memref), tcdm=True)
        Rewriter.replace_op(alloc, PlaceOp(scratch_argument(function), offset, sizes[alloc], type_))


@dataclass(frozen=True)
class KeepInTcdmPass(ModulePass):
    """A buffer that one dispatch makes and uses up is left to exist only as its tiles.

    Of those that pass between dispatches, the small ones get a place at the bottom of the scratch
    space, shared by lifetime. Neither happens when dispatches are traced.
    """

    name = "keep-in-tcdm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if target_of(op).trace:
            return
        budget_bytes = _budget_bytes(op)
        tile_bytes = available_bytes(op) - budget_bytes - target_of(op).machine.bank_period_bytes
        for function in [inner for inner in op.ops if isinstance(inner, func.FuncOp)]:
            for dispatch in find_ops(function, DispatchOp):
                _localize(dispatch, tile_bytes)
            _keep(op, function, budget_bytes)
