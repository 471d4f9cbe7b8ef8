"""Make one long row of several short ones, where only a broadcast row keeps them apart.

In `y[i, j] = x[i, j] * gain[j]` with rows of 5, no row fills words, and each is a transfer of its
own. With `gain` repeated 16 times, the same work has rows of 80.
"""

from dataclasses import dataclass, replace
from math import gcd

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_isa.machine import Machine
from snitch_lowering.analysis.aliasing import effects
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.rewrite.nest_builder import NestBuilder
from snitch_lowering.rewrite.reindex import NewLoop, copy_nest, nest_from
from snitch_lowering.schedule.payload import Payload
from snitch_lowering.schedule.space import Space
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of

_LEAST_ROWS, _LONGEST_ROW_BYTES = 256, 64


def _neighbour(nest: NestOp, forward: bool) -> Operation | None:
    op: Operation | None = nest
    while (op := op.next_op if forward else op.prev_op) is not None and type(op) is not NestOp:
        pass
    return op


def _works_along_rows(nest: NestOp, other: Operation | None) -> bool:
    """Whether a reduction passes it data, or takes its own. They do better to share tiles."""
    reduces = isinstance(other, NestOp) and not all(other.parallel)
    return reduces and other is not None and effects(nest).conflicts_with(effects(other))


def _lengthen(nest: NestOp, summary: NestSummary) -> None:
    b = NestBuilder(nest)
    space = Space.of(Payload(nest)).without_unit_loops(False).merged(b)
    if len(space.loops) != 2:
        return
    outer, inner = sorted(
        space.loops, key=lambda loop: loop.stride(len(nest.payload.args) - 1) == 1
    )
    size, width = min(access.element_bytes for access in nest.accesses), inner.bound
    if not isinstance(outer.bound, int) or not isinstance(width, int) or outer.bound < _LEAST_ROWS:
        return
    walks = [(outer.stride(a.index), inner.stride(a.index)) for a in nest.element_arguments]
    awkward = width % summary.lanes and width * size < _LONGEST_ROW_BYTES
    if not awkward or not all(walk in ((width, 1), (0, 1), (0, 0)) for walk in walks):
        return
    beat = Machine.dma_beat_bytes // size
    copies = beat // gcd(beat, width)
    long, rest = divmod(outer.bound, copies)
    joined: list[Access] = []
    left: list[Access] = []
    for access, (across, within) in zip(nest.accesses, walks, strict=True):
        short = replace(access, strides=(across, within))
        left.append(replace(short, offset=b.add(short.offset, b.mul(across, long * copies))))
        joined.append(replace(short, strides=(b.mul(across, copies), within)))
        if (across, within) == (0, 1):
            b.insert(
                copy_nest([copies, width], short, row := b.dense(short.element, [copies, width]))
            )
            joined[-1] = replace(row, strides=(0, 1))
    for bounds, accesses in (((long, copies * width), joined), ((rest, width), left)):
        loops = [NewLoop(0, bound, True) for bound in bounds]
        b.insert(nest_from(nest, loops, [0] * nest.rank, accesses))
    Rewriter.erase_op(nest)


@dataclass(frozen=True)
class LengthenRowsPass(ModulePass):
    name = "lengthen-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for nest in find_ops(op, NestOp):
            if nest.rank < 2 or not all(nest.parallel) or nest.paddings is not None:
                continue
            summary = NestSummary(nest, target_of(op))
            indexed = any(index.first_use for index in nest.index_arguments)
            if summary.lanes == 1 or indexed or not summary.is_speculatable:
                continue
            if not any(_works_along_rows(nest, _neighbour(nest, side)) for side in (False, True)):
                _lengthen(nest, summary)
