"""Giving a nest other loops over the same payload: permuted, merged, split or cut short."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.cluster import DispatchOp
from snitch_lowering.dialects.nest import Access, Hints, NestOp, Size
from snitch_lowering.rewrite.index_builder import IndexBuilder


class NewLoop(NamedTuple):
    """A loop whose every iteration moves loop `source` of the old nest on by `step`."""

    source: int
    bound: Size
    parallel: bool
    step: Size = 1


def builder_before(nest: NestOp) -> IndexBuilder:
    """Where the arithmetic for a nest goes, which is never inside a dispatch."""
    parent = nest.parent_op()
    return IndexBuilder(InsertPoint.before(parent if isinstance(parent, DispatchOp) else nest))


def kept_loops(nest: NestOp) -> list[NewLoop]:
    """The loops of `nest` as they are."""
    return [
        NewLoop(d, *loop) for d, loop in enumerate(zip(nest.bounds, nest.parallel, strict=True))
    ]


def reindexed_accesses(
    builder: IndexBuilder, nest: NestOp, loops: Sequence[NewLoop], starts: Sequence[Size]
) -> list[Access]:
    return [
        Access(
            access.buffer,
            builder.add(access.offset, builder.dot(starts, access.strides)),
            tuple(builder.mul(access.strides[loop.source], loop.step) for loop in loops),
        )
        for access in nest.accesses
    ]


def reindexed_payload(
    nest: NestOp,
    loops: Sequence[NewLoop],
    starts: Sequence[Size],
    outside: Mapping[SSAValue, SSAValue] | None = None,
) -> Block:
    """A copy of the payload that still sees the old indices. `outside` renames what it captures."""
    elements = nest.element_arguments
    payload = Block(arg_types=[INDEX] * len(loops) + [argument.type for argument in elements])
    builder = IndexBuilder(InsertPoint.at_end(payload))
    renamed: dict[SSAValue, SSAValue] = dict(zip(elements, payload.args[len(loops) :], strict=True))
    for d, index in enumerate(nest.index_arguments):
        if index.first_use is not None:
            steps = [loop.step if loop.source == d else 0 for loop in loops]
            moved = builder.dot(payload.args[: len(loops)], steps)
            renamed[index] = builder.value(builder.add(starts[d], moved))
    if outside is not None:
        used = (value for op in nest.payload.walk() for value in op.operands)
        renamed |= {value: outside[value] for value in used if value in outside}
    payload.add_ops(op.clone(renamed) for op in nest.payload.ops)
    return payload


def nest_like(
    nest: NestOp,
    loops: Sequence[NewLoop],
    accesses: Sequence[Access],
    payload: Block,
    hints: Hints | None = None,
) -> NestOp:
    """A detached nest with the location of `nest` and as many inputs."""
    inputs = len(nest.input_buffers)
    bounds, parallel = [loop.bound for loop in loops], [loop.parallel for loop in loops]
    new = NestOp(bounds, parallel, accesses[:inputs], accesses[inputs:], payload, hints)
    new.location = nest.location
    return new


def reindex(nest: NestOp, loops: Sequence[NewLoop], starts: Sequence[Size] | None = None) -> NestOp:
    """Replace `nest` with one over `loops`, whose first iteration is the old one at `starts`."""
    builder = builder_before(nest)
    starts = starts or [0] * nest.rank
    accesses = reindexed_accesses(builder, nest, loops, starts)
    new = nest_like(nest, loops, accesses, reindexed_payload(nest, loops, starts))
    Rewriter.replace_op(nest, new)
    return new
