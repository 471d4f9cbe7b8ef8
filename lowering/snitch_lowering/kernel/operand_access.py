"""Getting an operand's elements into registers and back, by stream or by address."""

from collections.abc import Mapping

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import f64
from xdsl.ir import Attribute, SSAValue

from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects import cluster, fpu, stream
from snitch_lowering.dialects.buffers import buffer_type
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.builder import Builder
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.jobs import Role
from snitch_lowering.schedule.movers import Move
from snitch_lowering.schedule.packing import lanes_in_word
from snitch_lowering.schedule.schedule import Schedule


class OperandAccess:
    """A position is an index into the operand's buffer."""

    def __init__(self, build: IndexBuilder, schedule: Schedule) -> None:
        self.build = build
        self.jobs = {move: (s.mover, s.job) for move, s in schedule.streams.items()}
        self.schedule, self.payload = schedule, schedule.payload
        self._distinct = [
            (mover, job)
            for move, (mover, job) in self.jobs.items()
            if move.argument == job.argument
        ]

    def position(
        self, argument: int, positions: Mapping[int, Size], chain: int, word: int = 0
    ) -> Size:
        chains = self.schedule.chains_in(self.schedule.readers.get(argument))
        step = self.build.mul(chain, chains.stride(argument))
        step = self.build.add(step, word * lanes_in_word(self.payload, argument))
        return self.build.add(positions[argument], step) if step != 0 else positions[argument]

    def _address(self, argument: int, position: Size) -> Size:
        base = self.build.emit(cluster.AddressOfOp(self.payload.buffers[argument]))
        return self.build.add(base, self.build.mul(position, self.payload.element_bytes(argument)))

    def configure(self) -> None:
        """Repeat comes last, since a change of it has to wait for the FPU."""
        for mover, job in self._distinct:
            if job.argument not in self.schedule.step_jobs or job.writes:
                job.configure(self.build, mover)
        for mover, job in self._distinct:
            job.configure_repeat(self.build, mover)
        if self.jobs:
            self.build.insert(stream.EnableOp())

    def launch(self, depth: int, positions: Mapping[int, Size]) -> None:
        """All addresses first, so that the launches follow each other without a gap."""
        due = [(mover, job) for mover, job in self._distinct if job.launch_depth == depth]
        addresses = [
            self._address(
                job.argument,
                self.position(job.argument, positions, int(job.role is Role.ODD_CHAINS)),
            )
            for _, job in due
        ]
        for (mover, job), address in zip(due, addresses, strict=True):
            job.launch(self.build, mover, address)

    def launch_step_job(self, argument: int, positions: Mapping[int, Size]) -> None:
        """If a job starts with this input. The mover's earlier words must have been popped."""
        if (found := self.schedule.step_jobs.get(argument)) is not None:
            found.job.configure(self.build, found.mover)
            found.job.launch(self.build, found.mover, self._address(argument, positions[argument]))

    def _location(
        self, argument: int, position: Size, whole: bool
    ) -> tuple[SSAValue, list[SSAValue]]:
        if not whole:
            return self.payload.buffers[argument], [self.build.value(position)]
        address = self.build.value(self._address(argument, position))
        word = self.build.emit(cluster.BufferAtOp(address, buffer_type(f64, 1, tcdm=True)))
        return word, [self.build.value(0)]

    def _retyped(self, value: SSAValue, wanted: Attribute) -> SSAValue:
        return value if value.type == wanted else self.build.emit(fpu.RetypeOp(value, wanted))

    def streams(self, argument: int, writes: bool, role: Role = Role.MAIN) -> bool:
        return Move(argument, writes, role) in self.jobs

    def pop(self, argument: int, chain: int, wanted: Attribute, role: Role) -> SSAValue:
        if chain % 2 and self.streams(argument, False, Role.ODD_CHAINS):
            role = Role.ODD_CHAINS
        mover, _ = self.jobs[Move(argument, False, role)]
        return self.build.emit(stream.PopOp(mover, wanted))

    def push(self, argument: int, value: SSAValue) -> None:
        self.build.insert(stream.PushOp(self.jobs[Move(argument, True)][0], value))

    def load(self, argument: int, position: Size, wanted: Attribute) -> SSAValue:
        if argument not in self.payload.buffers:
            return self.build.value(position)  # A loop index.
        reader = self.schedule.readers.get(argument, self.schedule.routine)
        whole = argument in reader.packing.whole
        loaded = self.build.emit(memref.LoadOp.get(*self._location(argument, position, whole)))
        if (lookup := self.payload.lookups.get(argument)) is not None:
            build = Builder(lookup.load, self.build.point)
            index = build.emit(
                arith.MinUIOp(build.convert(loaded, INDEX, True), build.value(lookup.last))
            )
            loaded = build.load(lookup.load.memref, [index])
        return self._retyped(loaded, wanted)

    def store(self, argument: int, position: Size, value: SSAValue) -> None:
        whole = argument in (self.schedule.finish or self.schedule.routine).packing.whole
        value = self._retyped(value, f64) if whole else value
        self.build.insert(memref.StoreOp.get(value, *self._location(argument, position, whole)))
