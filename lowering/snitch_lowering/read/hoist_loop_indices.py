"""`linalg.index` out of the loops and branches of a payload."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter


@dataclass(frozen=True)
class HoistLoopIndicesPass(ModulePass):
    """Put each `linalg.index` directly in its generic's block, the only place that xDSL allows."""

    name = "hoist-loop-indices"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for index in [each for each in op.walk() if isinstance(each, linalg.IndexOp)]:
            outermost = index
            while (parent := outermost.parent_op()) and not isinstance(parent, linalg.GenericOp):
                outermost = parent
            if parent is not None and outermost is not index:
                index.detach()
                Rewriter.insert_op(index, InsertPoint.before(outermost))
