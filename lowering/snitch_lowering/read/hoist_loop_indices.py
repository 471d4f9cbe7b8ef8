"""`linalg.index` out of the loops and branches of a payload."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.control_flow import enclosing
from snitch_lowering.analysis.operations import find_ops, move


@dataclass(frozen=True)
class HoistLoopIndicesPass(ModulePass):
    """Put each `linalg.index` directly in its generic's block, the only place that xDSL allows."""

    name = "hoist-loop-indices"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for index in find_ops(op, linalg.IndexOp):
            if (generic := enclosing(index, linalg.GenericOp)) is not None:
                outermost = generic.regions[0].blocks[0].find_ancestor_op_in_block(index)
                if outermost is not None and outermost is not index:
                    move(index, InsertPoint.before(outermost))
