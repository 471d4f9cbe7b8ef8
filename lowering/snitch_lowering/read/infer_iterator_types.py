"""Which loops of a generic are parallel, from its outputs' maps."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.passes import ModulePass

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.overlap import told_apart
from snitch_lowering.analysis.polynomial import polynomial_of
from snitch_lowering.read.diagnostics import warn
from snitch_lowering.read.op_rules import loop_sizes
from snitch_lowering.read.source_op import indexing_maps
from snitch_lowering.rewrite.builder import ITERATOR_TYPES


def _infer(op: linalg.GenericOp) -> None:
    declared = [kind.data is IteratorType.PARALLEL for kind in op.iterator_types]
    counts = {loop: None if size < 0 else size for loop, size in loop_sizes(op).items()}
    parallel = set(counts)
    for each in indexing_maps(op)[len(op.inputs) :]:
        parallel &= told_apart(map(polynomial_of, each.results), counts)
    if find_ops(op, memref.StoreOp):
        parallel = set()
    inferred = [loop in parallel for loop in range(len(declared))]
    if inferred == declared and IteratorTypeAttr.window() not in op.iterator_types:
        return
    op.iterator_types = ArrayAttr(ITERATOR_TYPES[flag] for flag in inferred)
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
        for each in find_ops(op, linalg.GenericOp):
            _infer(each)
