"""`nest.loops`: a generic whose indexing maps have been folded into strides."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import NamedTuple

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    BytesAttr,
    DenseArrayBase,
    IndexType,
    MemRefType,
    UnitAttr,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, BlockArgument, Dialect, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from snitch_lowering.dialects.buffers import element_type, size_bytes
from snitch_lowering.dialects.fields import FieldsAttr

Size = int | SSAValue
"""A number known at compile time, or a value of type `index`."""


@dataclass(frozen=True)
class Padding:
    """A dense array of `extents` that exists nowhere: a view of a buffer, with a border around it.

    The view has `sizes`, `strides` and `offset`, and starts at `low` in the array. All other
    elements of the array have the bytes `value`.
    """

    extents: tuple[int, ...] = ()
    low: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    offset: int = 0
    value: tuple[int, ...] = ()

    def axis_of(self, stride: int) -> tuple[int, int]:
        """The axis that a stride in the array moves along, and by how many positions."""
        axis, unit = len(self.extents) - 1, 1
        while axis > 0 and unit * self.extents[axis] <= stride:
            axis, unit = axis - 1, unit * self.extents[axis]
        return axis, stride // unit


@irdl_attr_definition
class PaddingAttr(FieldsAttr[Padding]):
    name = "nest.padding"
    default = Padding()


@dataclass(frozen=True)
class Access:
    """Iteration `i` touches `buffer[offset + sum(i[d] * strides[d])]`, all in elements."""

    buffer: SSAValue
    offset: Size
    strides: tuple[Size, ...]
    """One for each loop of the nest; 0 where the operand does not depend on the loop."""
    padding: Padding | None = None
    """Only for an input in a dispatch. The offset and the strides are then in the padded array."""

    @property
    def element(self) -> Attribute:
        return element_type(self.buffer)

    @property
    def element_bytes(self) -> int:
        return size_bytes(self.element)


@dataclass(frozen=True)
class NestSchedule:
    """How a hart is to run a nest. It never changes the meaning."""

    packed_loop: int | None = None
    """The loop whose neighbouring iterations share a word."""
    interleaved_loop: int | None = None
    chains: int = 0
    """Words of `interleaved_loop` to run side by side; 0 for as many as suit the bound."""
    keep_order: bool = False
    """The operands were laid out for the loops as they stand, so none is moved."""
    shares_words: bool = False
    """Another hart may be writing an element that lies in one word with an input's."""
    overshoots: bool = False
    """Some iterations lie past the end, and work on whatever their tiles happen to hold."""


@irdl_attr_definition
class ScheduleAttr(FieldsAttr[NestSchedule]):
    name = "nest.schedule"
    default = NestSchedule()


class Ends(NamedTuple):
    """What happens to a reduction's accumulators before its first step, and after its last."""

    init: Block | None = None
    finish: Block | None = None


NO_ENDS = Ends()


def _integers(values: Sequence[int]) -> DenseArrayBase:
    return DenseArrayBase(i64, BytesAttr(struct.pack(f"<{len(values)}q", *values)))


def _values(array: DenseArrayBase) -> list[int]:
    """Passes ask a nest for its sizes again and again, and `get_values` is slow."""
    return [n for (n,) in struct.iter_unpack("<q", array.data.data)]


ANY_NAN_ATTRIBUTE = "any_nan"
"""On a `nest.yield`: where it gives a NaN, any other NaN will do."""

ANY_ELEMENT_ATTRIBUTE = "any_element"
"""On the `arith.minui` that keeps a load in its buffer: where it clamps, any value will do."""


@irdl_op_definition
class NestYieldOp(AbstractYieldOperation[Attribute]):
    """Ends a payload with the new value of each output."""

    name = "nest.yield"

    traits = traits_def(IsTerminator())


@irdl_op_definition
class NestOp(IRDLOperation):
    """Run the payload for every index below `bounds`, the last loop fastest.

    The payload's arguments are the loop indices, then an element of each input, then the present
    element of each output. It may use values from outside, load and store any buffer, and hold
    `scf` ops. The iterations of a `parallel` loop are independent. The other loops run in order,
    unless the payload is a reduction that may be reordered. An input overlaps an output only if
    both have the same access.

    A reduction may have two more regions, with the payload's arguments. Each runs once for every
    iteration of the parallel loops, and reads inputs of its own, which only those loops move.
    `init` yields the start values, in place of what the outputs hold. `finish` finds the results
    in the outputs' arguments, and yields what is stored. For y = max(b + A x, 0):

        init: yield b       body: yield y + a * x       finish: yield max(y, 0)

    With `carried`, the nest is one part of a reduction that the loop around it runs: `init` is
    done before that loop, and `finish` after it.
    """

    name = "nest.loops"

    input_buffers = var_operand_def(MemRefType)
    output_buffers = var_operand_def(MemRefType)
    dynamic_sizes = var_operand_def(IndexType)

    static_sizes = prop_def(DenseArrayBase.constr(i64))
    """The bounds, then each operand's offset and strides. DYNAMIC_INDEX takes an operand."""
    parallel_loops = prop_def(DenseArrayBase.constr(i64))
    paddings = opt_prop_def(ArrayAttr[PaddingAttr])
    """For each input, if any is padded."""
    schedule = opt_prop_def(ScheduleAttr)
    carried = opt_prop_def(UnitAttr)

    init = region_def()
    body = region_def("single_block")
    finish = region_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        bounds: Sequence[Size],
        parallel: Sequence[bool],
        inputs: Sequence[Access],
        outputs: Sequence[Access],
        payload: Block,
        ends: Ends = NO_ENDS,
    ) -> None:
        sizes = list(bounds)
        for access in (*inputs, *outputs):
            sizes += (access.offset, *access.strides)
        paddings = None
        if any(access.padding for access in inputs):
            paddings = ArrayAttr(PaddingAttr(access.padding or Padding()) for access in inputs)
        super().__init__(
            operands=[
                [access.buffer for access in inputs],
                [access.buffer for access in outputs],
                [size for size in sizes if not isinstance(size, int)],
            ],
            properties={
                "static_sizes": _integers(
                    [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]
                ),
                "paddings": paddings,
                "parallel_loops": _integers([int(flag) for flag in parallel]),
            },
            regions=[Region(block or ()) for block in (ends.init, payload, ends.finish)],
        )

    @property
    def rank(self) -> int:
        return len(self.parallel_loops)

    @property
    def parallel(self) -> tuple[bool, ...]:
        return tuple(map(bool, _values(self.parallel_loops)))

    def _sizes(self) -> Iterator[Size]:
        dynamic = iter(self.dynamic_sizes)
        return (next(dynamic) if n == DYNAMIC_INDEX else n for n in _values(self.static_sizes))

    @property
    def bounds(self) -> tuple[Size, ...]:
        return tuple(self._sizes())[: self.rank]

    @property
    def accesses(self) -> tuple[Access, ...]:
        """The inputs, then the outputs."""
        rank, sizes = self.rank, tuple(self._sizes())
        starts = range(rank, len(sizes), rank + 1)
        buffers = (*self.input_buffers, *self.output_buffers)
        paddings = [each.data if each.data.extents else None for each in self.paddings or ()]
        return tuple(
            Access(buffer, sizes[start], sizes[start + 1 : start + 1 + rank], padding)
            for buffer, start, padding in zip(
                buffers, starts, chain(paddings, repeat(None)), strict=False
            )
        )

    @property
    def inputs(self) -> tuple[Access, ...]:
        return self.accesses[: len(self.input_buffers)]

    @property
    def outputs(self) -> tuple[Access, ...]:
        return self.accesses[len(self.input_buffers) :]

    @property
    def ends(self) -> Ends:
        return Ends(self.init.first_block, self.finish.first_block)

    def reads(self, position: int) -> bool:
        """Whether what the buffer of an access holds beforehand is used."""
        if position >= len(self.input_buffers) and self.init.first_block is not None:
            return False
        blocks = (block for region in self.regions for block in region.blocks)
        return any(block.args[self.rank + position].first_use is not None for block in blocks)

    @property
    def payload(self) -> Block:
        return self.body.block

    @property
    def index_arguments(self) -> tuple[BlockArgument, ...]:
        return self.payload.args[: self.rank]

    @property
    def element_arguments(self) -> tuple[BlockArgument, ...]:
        """The payload's argument for each of `accesses`."""
        return self.payload.args[self.rank :]

    @property
    def yielded(self) -> tuple[SSAValue, ...]:
        terminator = self.payload.last_op
        assert isinstance(terminator, NestYieldOp)
        return tuple(terminator.operands)

    def verify_(self) -> None:
        buffers = (*self.input_buffers, *self.output_buffers)
        static = _values(self.static_sizes)
        if len(static) != self.rank + len(buffers) * (self.rank + 1):
            raise VerifyException("expected a bound for each loop, and an access for each buffer")
        if static.count(DYNAMIC_INDEX) != len(self.dynamic_sizes):
            raise VerifyException("expected an operand for each dynamic size")
        elements = [element_type(buffer) for buffer in buffers]
        for block in (block for region in self.regions for block in region.blocks):
            if list(block.arg_types) != [IndexType()] * self.rank + elements:
                raise VerifyException("expected an argument for each loop and each buffer")
            if not isinstance(block.last_op, NestYieldOp):
                raise VerifyException(f"expected each region to end in {NestYieldOp.name}")
            if list(block.last_op.operand_types) != elements[len(self.input_buffers) :]:
                raise VerifyException("expected each region to yield an element of each output")
        for block in filter(None, self.ends):
            for position, access in enumerate(self.accesses):
                held = (
                    position >= len(self.input_buffers)
                    or block.args[self.rank + position].first_use
                )
                loops = zip(access.strides, self.parallel, strict=True)
                if held and any(stride != 0 and not parallel for stride, parallel in loops):
                    raise VerifyException("expected only parallel loops to move this operand")


Nest = Dialect("nest", [NestOp, NestYieldOp], [PaddingAttr, ScheduleAttr])
