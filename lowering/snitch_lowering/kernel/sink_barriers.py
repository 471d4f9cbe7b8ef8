"""Preparing a nest while the FPU still works on the one before."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects import cluster, stream
from snitch_lowering.kernel.scopes import is_preparation, uses_streams


def _sink(barrier: cluster.BarrierOp) -> None:
    moving: list[Operation] = [barrier]
    stop = barrier.next_op
    while stop is not None and (is_preparation(stop) or isinstance(stop, cluster.MarkOp)):
        if isinstance(stop, cluster.MarkOp):
            moving.append(stop)
        stop = stop.next_op
    if not isinstance(stop, stream.SectionOp | scf.IfOp):
        return
    # A mark is a symbol, which cannot be on both sides of a branch.
    if isinstance(stop, scf.IfOp) and len(moving) == 1 and uses_streams(stop):
        for region in stop.regions:
            if not region.blocks:
                region.add_block(Block([scf.YieldOp()]))
            Rewriter.insert_op(copy := barrier.clone(), InsertPoint.at_start(region.block))
            _sink(copy)
        Rewriter.erase_op(barrier)
        return
    for op in moving:
        op.detach()
    Rewriter.insert_op(moving, InsertPoint.before(stop))


@dataclass(frozen=True)
class SinkBarriersPass(ModulePass):
    """Move each barrier below the address arithmetic and stream settings that follow it.

    Those touch no memory, and settings go to shadow registers, so they can run behind the last
    FREP. Only launches are then left between the barrier and the first FP instruction.
    """

    name = "sink-barriers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for barrier in find_ops(op, cluster.BarrierOp):
            _sink(barrier)
