"""Give each output a generic of its own, where they are summed along different loops.

The row sums and the column sums of a matrix leave no loop of their common generic parallel.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.aliasing import roots
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.operations import all_ops, find_ops, is_memref, is_pure
from snitch_lowering.analysis.payloads import needed_for
from snitch_lowering.rewrite.builder import Values
from snitch_lowering.rewrite.nest_builder import NestBuilder


def _groups(op: GenericOp) -> list[list[int]]:
    """The outputs, by the loops that move them, unless one group needs another."""
    block, first = op.body.block, len(op.inputs)
    groups: dict[frozenset[int], list[int]] = {}
    for position, indices in list(enumerate(op.indexing_maps))[first:]:
        groups.setdefault(frozenset(indices.data.used_dims()), []).append(position)
    if len(groups) < 2 or not all(map(is_pure, all_ops(op)[1:])):
        return []
    for own in groups.values():
        _, used = needed_for((terminator(block).operands[n - first] for n in own), op)
        if any(block.args[n] in used for n in range(first, len(block.args)) if n not in own):
            return []
    buffers = [roots(value) if is_memref(value) else frozenset() for value in op.operands]
    shared = any(buffers[n] & other for n in range(first, len(buffers)) for other in buffers[:n])
    return [] if shared or find_ops(op, memref.LoadOp) else list(groups.values())


def _emit(op: GenericOp, outputs: list[int]) -> None:
    """The other outputs become inputs that nothing reads, since they may give a loop its size."""
    b, block = NestBuilder(op), op.body.block
    inputs = [n for n in range(len(op.operands)) if n not in outputs]
    results = [terminator(block).operands[n - len(op.inputs)] for n in outputs]

    def payload(*elements: SSAValue) -> Values:
        old = (block.args[n] for n in (*inputs, *outputs))
        return b.computed(results, op, dict(zip(old, elements, strict=True)))

    ins, outs = ([op.operands[n] for n in each] for each in (inputs, outputs))
    subscripts = [op.indexing_maps.data[n].data.results for n in (*inputs, *outputs)]
    b.generic(ins, outs, subscripts, payload, len(op.iterator_types))


@dataclass(frozen=True)
class SplitOutputsPass(ModulePass):
    name = "split-outputs"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for generic in find_ops(op, GenericOp):
            if len(generic.outputs) > 1 and (groups := _groups(generic)):
                for outputs in groups:
                    _emit(generic, outputs)
                Rewriter.erase_op(generic)
