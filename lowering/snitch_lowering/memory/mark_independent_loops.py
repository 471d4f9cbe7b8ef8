"""Find the loops of scalar code whose trips each work on rows of their own, as a sort's do."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import ModuleOp, ShapedType, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from snitch_lowering.analysis.aliasing import Root, effects, roots
from snitch_lowering.analysis.layouts import layout_of, memref_type
from snitch_lowering.analysis.operations import all_ops, code_ops, functions_of, is_pure
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.cluster import INDEPENDENT_ATTRIBUTE

_ACCESSES = (memref.LoadOp, memref.StoreOp)


def _is_independent(loop: scf.ForOp) -> bool:
    """Each buffer that it writes is always indexed by the counter, along one and the same axis."""
    ops, counter = all_ops(loop)[1:], loop.body.block.args[0]
    scalar = not any(isinstance(of, ShapedType) for op in ops for of in op.result_types)
    if loop.results or counter.type != INDEX or not scalar:
        return False
    if not all(is_pure(op) or isinstance(op, _ACCESSES) for op in ops):
        return False
    written, axes = effects(loop).writes, dict[Root, set[tuple[SSAValue, int]]]()
    for op in (op for op in ops if isinstance(op, _ACCESSES)):
        dense = layout_of(memref_type(op.memref)) is None
        own = {(op.memref, n) for n, index in enumerate(op.indices) if index is counter and dense}
        for root in roots(op.memref) & written:
            axes[root] = axes.get(root, own) & own
    return bool(axes) and all(axes.values())


@dataclass(frozen=True)
class MarkIndependentLoopsPass(ModulePass):
    """That shows only while indices have their axes. The dispatch stage shares such loops out."""

    name = "mark-independent-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in (each for function in functions_of(op) for each in code_ops(function)):
            if isinstance(loop, scf.ForOp) and _is_independent(loop):
                loop.attributes[INDEPENDENT_ATTRIBUTE] = UnitAttr()
