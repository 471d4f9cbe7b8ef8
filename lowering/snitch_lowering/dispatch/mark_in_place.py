"""Find the buffers of a dispatch whose tiles may not be copied."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects.cluster import DispatchOp
from snitch_lowering.schedule.workload import Workload


@dataclass(frozen=True)
class MarkInPlacePass(ModulePass):
    """List the buffers that a dispatch writes and reaches in two ways: a copy would go stale.

    This needs the nests' final loops, and allocations that can still be told apart.
    """

    name = "mark-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for dispatch in find_ops(op, DispatchOp):
            workload = Workload.of(dispatch)
            aliased = workload.aliased()
            buffers = (operand.buffer for operand in workload.operands if operand in aliased)
            dispatch.operands = list(dict.fromkeys(buffers))
