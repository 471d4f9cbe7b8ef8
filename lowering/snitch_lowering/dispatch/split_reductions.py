"""Give the harts a share each of a reduction that has too few results to share."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import cast

from xdsl.context import Context
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerAttr, IntegerType, ModuleOp
from xdsl.ir import Attribute, Block, Operation
from xdsl.passes import ModulePass

from snitch_lowering.analysis.arithmetic import neutral_of
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.ranges import INDEX, facts
from snitch_lowering.analysis.sizes import nominal
from snitch_lowering.dialects.buffers import WORD_BYTES, buffer_type
from snitch_lowering.dialects.nest import Access, NestOp, NestYieldOp, Size
from snitch_lowering.rewrite.reindex import (
    NewLoop,
    builder_before,
    kept_loops,
    nest_from,
    reindex,
    reindexed_accesses,
)
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of

LEAST_SPLIT_CYCLES = 2000
"""With less work than this, combining the harts' results costs more than sharing saves."""


def _neutral(combiner: Operation, element: Attribute) -> arith.ConstantOp:
    value = neutral_of(combiner)
    assert value is not None
    if isinstance(element, AnyFloat):
        return arith.ConstantOp(FloatAttr(value, element))
    assert isinstance(element, IntegerType) or element == INDEX
    width = element if isinstance(element, IntegerType) else INDEX
    return arith.ConstantOp(IntegerAttr(int(value), width, truncate_bits=True))


def _payload(loops: int, element: Attribute, op: Operation, operands: int) -> Block:
    """A payload that applies a copy of `op` to all its elements."""
    block = Block(arg_types=[INDEX] * loops + [element] * max(1, operands))
    applied = op.clone()
    applied.operands = block.args[loops:][:operands]
    block.add_ops([applied, NestYieldOp(*applied.results)])
    return block


def _split(nest: NestOp, combiner: Operation, harts: int) -> None:
    builder, loops = builder_before(nest), kept_loops(nest)
    (output,) = nest.outputs
    kept = [loop for loop in loops if loop.parallel]
    cut = max((loop for loop in loops if not loop.parallel), key=lambda loop: nominal(loop.bound))
    # Whole words for each hart, so that packed operands stay aligned.
    multiple = WORD_BYTES // min(access.element_bytes for access in nest.accesses)
    if nominal(cut.bound) < harts:
        return
    multiple = multiple if nominal(cut.bound) >= 4 * harts * multiple else 1
    share = builder.mul(builder.div(cut.bound, harts * multiple), multiple)

    sizes = [nominal(loop.bound) for loop in kept]
    dense = {loop.source: harts * prod(sizes[i + 1 :]) for i, loop in enumerate(kept)}
    partial = builder.emit(memref.AllocOp((), (), buffer_type(output.element, harts * prod(sizes))))
    each_hart = NewLoop(cut.source, harts, True, share)

    def partials(over: Sequence[NewLoop]) -> Access:
        strides = (1 if loop is over[0] else dense.get(loop.source, 0) for loop in over)
        return Access(partial, 0, tuple(strides))

    def add(over: Sequence[NewLoop], ins: Sequence[Access], out: Access, payload: Block) -> None:
        bounds, parallel = [loop.bound for loop in over], [loop.parallel for loop in over]
        builder.insert(NestOp(bounds, parallel, ins, [out], payload)).location = nest.location

    spread = [each_hart, *kept]
    neutral = _neutral(combiner, output.element)
    add(spread, [], partials(spread), _payload(len(spread), output.element, neutral, 0))

    shared = [each_hart, *(loop._replace(bound=share) if loop is cut else loop for loop in loops)]
    zeros = [0] * nest.rank
    *inputs, _ = reindexed_accesses(builder, nest, shared, zeros)
    builder.insert(nest_from(nest, shared, zeros, [*inputs, partials(shared)]))

    gathered = [each_hart._replace(parallel=False), *kept]
    total = reindexed_accesses(builder, nest, gathered, zeros)[-1]
    add(gathered, [partials(gathered)], total, _payload(len(gathered), output.element, combiner, 2))

    starts: list[Size] = [builder.mul(share, harts) if loop is cut else 0 for loop in loops]
    rest = builder.rem(cut.bound, harts * multiple)
    reindex(nest, [loop._replace(bound=rest) if loop is cut else loop for loop in loops], starts)


@dataclass(frozen=True)
class SplitReductionsPass(ModulePass):
    """Turn a long reduction with fewer results than harts into one partial result for each hart.

    A second nest combines them, and the original nest keeps the few iterations that do not divide.
    """

    name = "split-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for nest in find_ops(op, NestOp):
            if not (summary := NestSummary(nest, target)).is_reorderable:
                continue
            results = (n for n, flag in zip(nest.bounds, nest.parallel, strict=True) if flag)
            few = prod(facts(n).most for n in results) < target.compute_harts
            if few and summary.work_cycles >= LEAST_SPLIT_CYCLES:
                _split(nest, cast(Operation, nest.yielded[0].owner), target.compute_harts)
