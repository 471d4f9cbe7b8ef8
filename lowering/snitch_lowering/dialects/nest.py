"""`nest.loops`: a generic whose indexing maps have been folded into strides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    IntegerType,
    MemRefType,
    i64,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, BlockArgument, Dialect, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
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

Size = int | SSAValue
"""A number known at compile time, or a value of type `index`."""


@dataclass(frozen=True)
class Access:
    """Iteration `i` touches `buffer[offset + sum(i[d] * strides[d])]`, all in elements."""

    buffer: SSAValue
    offset: Size
    strides: tuple[Size, ...]
    """One for each loop of the nest; 0 where the operand does not depend on the loop."""

    @property
    def element(self) -> Attribute:
        return element_type(self.buffer)

    @property
    def element_bytes(self) -> int:
        return size_bytes(self.element)


@dataclass(frozen=True)
class Hints:
    """The schedule that the operands' layout was chosen for. Hints never change the meaning."""

    packed_loop: int | None = None
    interleaved_loop: int | None = None
    interleave: int = 1
    """Iterations of `interleaved_loop` to run side by side, counted after packing."""


def _integers(values: Sequence[int]) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, list(values))


def _values(array: DenseArrayBase) -> list[int]:
    return list(cast(DenseArrayBase[IntegerType], array).get_values())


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
    """

    name = "nest.loops"

    input_buffers = var_operand_def(MemRefType)
    output_buffers = var_operand_def(MemRefType)
    dynamic_sizes = var_operand_def(IndexType)

    static_sizes = prop_def(DenseArrayBase)
    """The bounds, then each operand's offset and strides. DYNAMIC_INDEX takes an operand."""
    parallel_loops = prop_def(DenseArrayBase)
    schedule = opt_prop_def(DenseArrayBase)

    body = region_def("single_block")

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        bounds: Sequence[Size],
        parallel: Sequence[bool],
        inputs: Sequence[Access],
        outputs: Sequence[Access],
        payload: Block,
        hints: Hints | None = None,
    ) -> None:
        sizes = list(bounds)
        for access in (*inputs, *outputs):
            sizes += (access.offset, *access.strides)
        schedule = None
        if hints is not None:
            loops = (hints.packed_loop, hints.interleaved_loop)
            schedule = _integers([*(-1 if d is None else d for d in loops), hints.interleave])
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
                "parallel_loops": _integers([int(flag) for flag in parallel]),
                "schedule": schedule,
            },
            regions=[Region(payload)],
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
        return tuple(
            Access(buffer, sizes[start], sizes[start + 1 : start + 1 + rank])
            for buffer, start in zip(buffers, starts, strict=True)
        )

    @property
    def inputs(self) -> tuple[Access, ...]:
        return self.accesses[: len(self.input_buffers)]

    @property
    def outputs(self) -> tuple[Access, ...]:
        return self.accesses[len(self.input_buffers) :]

    @property
    def hints(self) -> Hints:
        if self.schedule is None:
            return Hints()
        packed, interleaved, interleave = _values(self.schedule)
        return Hints(
            None if packed < 0 else packed, None if interleaved < 0 else interleaved, interleave
        )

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
        if list(self.payload.arg_types) != [IndexType()] * self.rank + elements:
            raise VerifyException("expected a payload argument for each loop and each buffer")
        if not isinstance(self.payload.last_op, NestYieldOp):
            raise VerifyException(f"expected the payload to end in {NestYieldOp.name}")
        if [value.type for value in self.yielded] != elements[len(self.input_buffers) :]:
            raise VerifyException("expected the payload to yield an element of each output")


Nest = Dialect("nest", [NestOp, NestYieldOp])
