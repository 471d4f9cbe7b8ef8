"""Giving a nest other loops over the same payload: permuted, merged, split or cut short."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.operations import is_removable
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.cluster import DispatchOp
from snitch_lowering.dialects.nest import (
    ANY_NAN_ATTRIBUTE,
    NO_ENDS,
    Access,
    Ends,
    NestOp,
    NestYieldOp,
    Size,
)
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
            access.padding,
        )
        for access in nest.accesses
    ]


def nest_from(
    nest: NestOp,
    loops: Sequence[NewLoop],
    starts: Sequence[Size],
    accesses: Sequence[Access],
    outside: Mapping[SSAValue, SSAValue] | None = None,
    *,
    payload: Block | None = None,
    ends: Ends | None = None,
) -> NestOp:
    """A detached copy of `nest` over `loops`, whose regions still see the old indices.

    `outside` renames what the regions capture. `payload` and `ends` choose other regions of the
    nest for those places. Inputs that nothing reads any more are left out.
    """
    payload, ends, rank = payload or nest.payload, ends or nest.ends, nest.rank
    count, blocks = len(nest.input_buffers), [payload, *filter(None, ends)]
    inputs = [n for n in range(count) if any(block.args[rank + n].first_use for block in blocks)]
    kept = [*inputs, *range(count, len(accesses))]

    def copy(source: Block) -> Block:
        elements = [source.args[rank + n] for n in kept]
        block = Block(arg_types=[INDEX] * len(loops) + [element.type for element in elements])
        builder = IndexBuilder(InsertPoint.at_end(block))
        renamed = dict[SSAValue, SSAValue](zip(elements, block.args[len(loops) :], strict=True))
        for d, index in enumerate(source.args[:rank]):
            if index.first_use is not None:
                steps = [loop.step if loop.source == d else 0 for loop in loops]
                moved = builder.dot(block.args[: len(loops)], steps)
                renamed[index] = builder.value(builder.add(starts[d], moved))
        if outside is not None:
            used = (value for op in source.walk() for value in op.operands)
            renamed |= {value: outside[value] for value in used if value in outside}
        block.add_ops(op.clone(renamed) for op in source.ops)
        return block

    new = NestOp(
        [loop.bound for loop in loops],
        [loop.parallel for loop in loops],
        [accesses[n] for n in inputs],
        accesses[count:],
        copy(payload),
        Ends(*(block and copy(block) for block in ends)),
    )
    new.location = nest.location
    return new


def with_accesses(nest: NestOp, accesses: Sequence[Access]) -> NestOp:
    """Replace `nest` with one that has these operands."""
    Rewriter.replace_op(nest, new := nest_from(nest, kept_loops(nest), [0] * nest.rank, accesses))
    return new


def with_input(nest: NestOp, access: Access, value: SSAValue) -> NestOp:
    """Replace `nest` with one in which a further input gives a value that the payload computed."""
    blocks = [region.first_block and region.detach_block(0) for region in nest.regions]
    place = nest.rank + len(nest.input_buffers)
    added = [block and block.insert_arg(access.element, place) for block in blocks]
    init, payload, finish = blocks
    assert payload is not None and added[1] is not None
    value.replace_all_uses_with(added[1])
    for op in reversed(list(payload.ops)):
        if (
            op.results
            and is_removable(op)
            and not (op.regions or any(v.first_use for v in op.results))
        ):
            Rewriter.erase_op(op)
    inputs = [*nest.inputs, access]
    new = NestOp(nest.bounds, nest.parallel, inputs, nest.outputs, payload, Ends(init, finish))
    new.location = nest.location
    Rewriter.replace_op(nest, new)
    return with_accesses(new, new.accesses)


def copy_nest(bounds: Sequence[Size], source: Access, destination: Access) -> NestOp:
    """A detached nest that copies."""
    payload = Block(arg_types=[INDEX] * len(bounds) + [source.element] * 2)
    payload.add_op(NestYieldOp(payload.args[-2]))
    return NestOp(bounds, [True] * len(bounds), [source], [destination], payload)


def for_arithmetic(copy: NestOp) -> NestOp:
    """Arithmetic neither tells NaNs apart nor makes more than one kind, so any NaN will do."""
    terminator(copy.payload).attributes[ANY_NAN_ATTRIBUTE] = UnitAttr()
    return copy


def is_copy(nest: NestOp) -> bool:
    one_to_one = len(nest.accesses) == 2 and all(nest.parallel) and len(nest.payload.ops) == 1
    return one_to_one and nest.yielded == nest.element_arguments[:1]


def transposes(nest: NestOp) -> bool:
    """Whether it is a copy whose two sides are contiguous along different loops."""
    along = {access.strides.index(1) for access in nest.accesses if 1 in access.strides}
    return len(along) == 2 and is_copy(nest) and 0 not in nest.inputs[0].strides


def end_alone(nest: NestOp, end: Block) -> NestOp:
    """The `init` or the `finish` of a nest as a detached elementwise nest."""
    loops = [loop for loop in kept_loops(nest) if loop.parallel]
    accesses = [
        replace(access, strides=tuple(access.strides[loop.source] for loop in loops))
        for access in nest.accesses
    ]
    return nest_from(nest, loops, [0] * nest.rank, accesses, payload=end, ends=NO_ENDS)


def reindex(nest: NestOp, loops: Sequence[NewLoop], starts: Sequence[Size] | None = None) -> NestOp:
    """Replace `nest` with one over `loops`, whose first iteration is the old one at `starts`."""
    builder = builder_before(nest)
    starts = starts or [0] * nest.rank
    accesses = reindexed_accesses(builder, nest, loops, starts)
    new = nest_from(nest, loops, starts, accesses)
    Rewriter.replace_op(nest, new)
    return new
