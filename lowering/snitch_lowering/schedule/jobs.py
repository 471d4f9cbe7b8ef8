"""Stream jobs: which loops a mover walks by itself, and the registers that tell it so."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from xdsl.ir import SSAValue

from snitch_isa.machine import Machine
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.dialects import cluster, stream
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.space import Loop


class Role(Enum):
    """An operand can have a second mover, for one of two purposes."""

    MAIN = auto()
    ODD_CHAINS = auto()
    SECOND_USER = auto()


@dataclass(frozen=True)
class Job:
    argument: int
    writes: bool
    element_bytes: int
    dimensions: tuple[Loop, ...]
    """The innermost first."""
    repeat: Size
    launch_depth: int
    """How many of the nest's loops the mover cannot walk: each of their iterations launches it."""
    role: Role = Role.MAIN
    table: SSAValue | None = None
    """For an indirect job, whose operand holds indices into this."""

    def configure(self, build: IndexBuilder, mover: int) -> None:
        if self.table is not None:
            _write(build, mover, stream.BOUND, build.sub(self.dimensions[0].bound, 1))
            _write(build, mover, stream.INDEX_FORMAT, self.element_bytes.bit_length() - 1)
            _write(build, mover, stream.INDEX_BASE, build.emit(cluster.AddressOfOp(self.table)))
            return
        # After an element the pointer takes one stride, that of the outermost counter to step.
        walked: Size = 0
        for d, loop in enumerate(self.dimensions):
            last = build.sub(loop.bound, 1)
            stride_bytes = build.mul(loop.stride(self.argument), self.element_bytes)
            _write(build, mover, stream.BOUND + d, last)
            _write(build, mover, stream.STRIDE + d, build.sub(stride_bytes, walked))
            if d + 1 < len(self.dimensions):
                walked = build.add(walked, build.mul(last, stride_bytes))

    def configure_repeat(self, build: IndexBuilder, mover: int) -> None:
        if not self.writes:
            _write(build, mover, stream.REPEAT, build.sub(self.repeat, 1))

    def launch(self, build: IndexBuilder, mover: int, address: Size) -> None:
        first = stream.LAUNCH_WRITE if self.writes else stream.LAUNCH_READ
        first = first if self.table is None else stream.LAUNCH_INDIRECT
        _write(build, mover, first + len(self.dimensions) - 1, address)


def _write(build: IndexBuilder, mover: int, register: int, value: Size) -> None:
    build.insert(stream.ConfigureOp(mover, register, build.value(value)))


def _repeat_in(bound: Size, machine: Machine) -> Size:
    """How many iterations of an innermost loop of stride 0 the repeat register can stand for."""
    _, most, multiple = facts(bound)
    if most <= machine.stream_max_repeat:
        return bound
    return max(n for n in range(1, machine.stream_max_repeat + 1) if multiple % n == 0)


def plan_job(
    build: IndexBuilder,
    machine: Machine,
    argument: int,
    writes: bool,
    element_bytes: int,
    loops: Sequence[Loop],
    chains: Loop,
    table: SSAValue | None = None,
) -> Job | None:
    """The job that takes on the most of `loops`, around `chains`; None if it cannot take any."""
    dimensions: list[Loop] = []
    repeat: Size = 1
    launch_depth = 0
    for depth, loop in reversed(list(enumerate((*loops, chains), 1))):
        loop = loop.only([argument])
        if not (writes or dimensions or loop.strides) and repeat == 1:
            repeat = _repeat_in(loop.bound, machine)
            loop = Loop(1 if repeat is loop.bound else build.div(loop.bound, repeat), {})
        if loop.bound == 1:
            continue
        if dimensions and loop.continues(inner := dimensions[-1]):
            # Words at a fixed distance are too few in the TCDM to overflow the bound.
            distinct = isinstance(stride := inner.stride(argument), int) and stride != 0
            trips = facts(loop.bound).most * facts(inner.bound).most
            if distinct or trips <= machine.stream_max_trips:
                dimensions[-1] = Loop(build.mul(loop.bound, inner.bound), inner.strides)
                continue
        if (
            len(dimensions) == machine.stream_dimensions
            or (table is not None and (dimensions or loop.stride(argument) != 1))
            or facts(loop.bound).most > machine.stream_max_trips
        ):
            launch_depth = depth
            break
        dimensions.append(loop)
    if launch_depth and launch_depth >= len(loops):
        return None
    walk = tuple(dimensions) or (Loop(1, {}),)
    return Job(argument, writes, element_bytes, walk, repeat, launch_depth, table=table)
