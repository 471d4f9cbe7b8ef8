"""Make a parallel nest of each loop whose trips are independent, so that the harts share it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.control_flow import enclosing
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.ranges import facts, known
from snitch_lowering.dialects.cluster import INDEPENDENT_ATTRIBUTE
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.rewrite.builder import Values
from snitch_lowering.rewrite.nest_builder import NestBuilder


def _share(loop: scf.ForOp) -> None:
    b = NestBuilder(loop)
    trips = b.ceil_div(b.max(b.sub(known(loop.ub), known(loop.lb)), 0), loop.step)
    if facts(trips).most < 2 or len(find_ops(loop, scf.ForOp, scf.WhileOp)) == 1:
        return

    def body(indices: Values, _: Values) -> list[SSAValue]:
        return b.absorb(loop.body, [b.value(b.add(loop.lb, b.mul(indices[0], loop.step)))])

    b.nest([trips], [], [], body)
    Rewriter.erase_op(loop)


@dataclass(frozen=True)
class ShareLoopsPass(ModulePass):
    """The outermost one that has several trips, each with a loop of its own."""

    name = "share-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        loops = find_ops(op, scf.ForOp)
        for loop in [each for each in loops if each.attributes.pop(INDEPENDENT_ATTRIBUTE, None)]:
            if loop.get_toplevel_object() is op and enclosing(loop, NestOp) is None:
                _share(loop)
