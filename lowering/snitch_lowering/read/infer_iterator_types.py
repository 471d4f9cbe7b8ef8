"""Which loops of a generic are parallel, from its outputs' maps."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir.affine import AffineDimExpr, AffineExpr
from xdsl.passes import ModulePass

from snitch_lowering.analysis.digits import told_apart
from snitch_lowering.read.diagnostics import warn
from snitch_lowering.read.normalize_types import has_division
from snitch_lowering.read.op_rules import loop_sizes
from snitch_lowering.read.source_op import indexing_maps


def _told_apart(expr: AffineExpr, sizes: dict[int, int]) -> set[int]:
    """The loops whose position can be read back from this index."""
    if isinstance(expr, AffineDimExpr):
        return {expr.position}
    if has_division(expr):
        return set()
    loops = range(len(sizes))
    origin = expr.eval([0] * len(loops), [])
    steps = {d: expr.eval([int(d == n) for n in loops], []) - origin for d in expr.used_dims()}
    return told_apart({d: (steps[d], None if sizes[d] < 0 else sizes[d]) for d in steps})


def _infer(op: linalg.GenericOp) -> None:
    declared = [kind.data is IteratorType.PARALLEL for kind in op.iterator_types]
    sizes = loop_sizes(op)
    parallel = set(sizes)
    for each in indexing_maps(op)[len(op.inputs) :]:
        parallel &= {loop for expr in each.results for loop in _told_apart(expr, sizes)}
    if any(isinstance(inner, memref.StoreOp) for inner in op.body.walk()):
        parallel = set()
    inferred = [loop in parallel for loop in range(len(declared))]
    if inferred == declared and IteratorTypeAttr.window() not in op.iterator_types:
        return
    op.iterator_types = ArrayAttr(
        IteratorTypeAttr.parallel() if flag else IteratorTypeAttr.reduction() for flag in inferred
    )
    written = [each.used_dims() for each in indexing_maps(op)[len(op.inputs) :]]
    for loop, flag in enumerate(declared):
        if flag and not all(loop in used for used in written):
            cause = 'is marked "parallel", but an output\'s map leaves it out'
            warn(op, f"loop d{loop} {cause}; it is compiled as a reduction")
        elif not flag and inferred[loop]:
            cause = 'is marked "reduction", but every output\'s map has it'
            warn(op, f"loop d{loop} {cause}; it is compiled as parallel")


@dataclass(frozen=True)
class InferIteratorTypesPass(ModulePass):
    """A loop is parallel if its iterations write different elements of every output.

    Front ends mark loops wrongly, and such a loop would race when it is split among harts. A
    payload that stores to memory keeps all of its iterations in order.
    """

    name = "infer-iterator-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in op.walk():
            if isinstance(each, linalg.GenericOp):
                _infer(each)
