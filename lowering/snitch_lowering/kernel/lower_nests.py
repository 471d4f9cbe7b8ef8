"""Turning each nest into loops, stream jobs and FREPs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.possible_values import possible_values
from snitch_lowering.analysis.ranges import INDEX_MAX, facts
from snitch_lowering.dialects import stream
from snitch_lowering.dialects.buffers import in_tcdm, size_bytes
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.errors import source_position
from snitch_lowering.kernel.emitter import Emitter
from snitch_lowering.kernel.fills import fills_before, start_value
from snitch_lowering.kernel.scopes import is_preparation
from snitch_lowering.kernel.sweeps import Sweep
from snitch_lowering.rewrite.control import either, switch
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.dependences import accumulated
from snitch_lowering.schedule.interleaving import Interleaver
from snitch_lowering.schedule.nan_watch import watch_of, with_watches
from snitch_lowering.schedule.packing import PackedLoop, Packing, choose_packing
from snitch_lowering.schedule.payload import Payload
from snitch_lowering.schedule.routine import Routine
from snitch_lowering.schedule.schedule import Schedule
from snitch_lowering.schedule.space import Loop, Space
from snitch_lowering.target import record, target_of

MOST_VERSIONS = 3
"""A bound with no more possible values than this gets code for each."""

Starts = Mapping[int, SSAValue]


class NestLowering:
    """Each method settles one question, in versions if only the run can, and passes on."""

    def __init__(self, build: IndexBuilder, payload: Payload) -> None:
        self.build, self.payload = build, payload
        self.target = target_of(payload.nest)
        self.outcomes: dict[str, str | None] = {}
        """By topic: None if it applied to some part of the nest, else why not."""
        self.sweep = Sweep.around(payload.nest)
        """The loop that may keep the accumulators, until the nest proves to need several parts."""
        self.fused: list[NestOp] = []
        """The fills that have become start values."""

    def lower(self, fills: Mapping[int, NestOp]) -> None:
        """`fills` give outputs their start values, and are lowered only if the nest is empty."""
        payload, build = self.payload, self.build
        space = Space.of(payload.nest, payload.arguments, reorder=not payload.opaque)
        starts = self._fuse(fills)

        def fill_only() -> None:
            if any(facts(loop.bound).least < 1 for loop in space.ordered):
                for fill in fills.values():
                    NestLowering(build, Payload(fill)).lower({})

        self._unless_empty(space, lambda space: self._bounded(space, starts), fill_only)
        line = (source_position(payload.nest) or (None, None))[1]
        for topic, reason in self.outcomes.items():
            record(payload.nest, topic, applied=reason is None, reason=reason, line=line)

    def _fuse(self, fills: Mapping[int, NestOp]) -> Starts:
        self.fused += fills.values()
        starts = {output: start_value(self.build, fill) for output, fill in fills.items()}
        watches = self.payload.watches.items()
        return starts | {w: watch_of(self.build, starts[a]) for w, a in watches if a in starts}

    def _note(self, topic: str, reason: str | None) -> None:
        if reason is None or topic not in self.outcomes:
            self.outcomes[topic] = reason

    def _unless_empty(
        self,
        space: Space,
        lower: Callable[[Space], None],
        otherwise: Callable[[], None] = lambda: None,
    ) -> None:
        """Neither a stream nor an FREP can run zero times."""
        build = self.build

        def bounded(loop: Loop) -> Loop:
            least = max(1, facts(loop.bound).multiple)
            return replace(loop, bound=build.assume(loop.bound, least, self._most_trips(loop)))

        filled = build.all(*(build.less(0, loop.bound) for loop in space.loops))
        either(build, filled, lambda: lower(space.with_loops(map(bounded, space.loops))), otherwise)

    def _most_trips(self, loop: Loop) -> int:
        """A loop that moves through a buffer in the TCDM cannot outrun the TCDM."""
        payload, most = self.payload, INDEX_MAX
        for a, stride in loop.strides.items():
            moves = isinstance(stride, int) or (loop.parallel and a in payload.outputs)
            if moves and a in payload.buffers and in_tcdm(payload.buffers[a]):
                most = min(most, self.target.machine.tcdm_bytes // size_bytes(payload.element(a)))
        return most

    def _bounded(self, space: Space, starts: Starts) -> None:
        """Streams need bounds that their counters can hold."""
        build, payload = self.build, self.payload
        limit = self.target.machine.stream_max_trips
        buffers = [payload.buffers[a] for a in payload.arguments if a in payload.buffers]
        unknown = [
            index
            for index, loop in enumerate(space.loops)
            if facts(loop.bound).least <= limit < facts(loop.bound).most
        ]
        if payload.opaque or not any(map(in_tcdm, buffers)):
            unknown = []

        def within_limit() -> None:
            capped = space
            for index in unknown:
                capped = capped.with_bound(index, build.assume(space.loops[index].bound, 1, limit))
            self._packed(capped, starts)

        fits = build.all(*(build.less(space.loops[i].bound, limit + 1) for i in unknown))
        either(build, fits, within_limit, lambda: self._packed(space, starts))

    def _packed(self, space: Space, starts: Starts) -> None:
        build, payload = self.build, self.payload
        space = space.without_unit_loops(bool(starts or payload.watches)).merged(build)
        space = space.ordered_for(payload.outputs[0] if payload.outputs else None)
        packed = choose_packing(payload, space)
        if packed is not None:
            self._note("packing", packed if isinstance(packed, str) else None)
        if not isinstance(packed, PackedLoop):
            self._expanded(space, starts, Packing())
            return

        def words_and_tail() -> None:
            tail = packed.tail(build, space)
            if tail.loops[packed.index].bound != 0:
                self.sweep = None
            self._expanded(packed.words(build, space), starts, packed.packing)
            # The tail of a packed reduction goes on from what the words left in memory.
            tail_starts = {} if packed.packing.across else starts
            self._unless_empty(tail, lambda tail: self._expanded(tail, tail_starts, Packing()))

        aligned = packed.requirement(build, space)
        either(build, aligned, words_and_tail, lambda: self._expanded(space, starts, Packing()))

    def _expanded(self, space: Space, starts: Starts, packing: Packing) -> None:
        build, machine = self.build, self.target.machine
        accumulates = bool(starts or self.payload.watches) or packing.across
        space = space.without_unit_loops(accumulates)
        routine = Routine(build, self.payload, packing, self.target)
        interleaver = Interleaver(routine, space, machine)
        index = interleaver.choose_loop(space)

        def emit(part: Space, chains: Loop, sweep: Sweep | None = None) -> None:
            part, known_starts = part.without_unit_loops(accumulates), starts
            if sweep is not None:
                with build.at(InsertPoint.before(sweep.loop)):
                    known_starts = self._fuse(fills_before(build, self.payload, sweep.loop))
            schedule = Schedule(
                build,
                routine,
                part,
                chains,
                interleaver.width,
                self.target,
                started=known_starts,
                swept=sweep is not None,
            )
            emitter = Emitter(build, schedule, known_starts)
            if sweep is None:
                emitter.emit()
            else:
                emitter.emit_swept(sweep)
            self._note_outcome(schedule, emitter.used_frep)

        def emit_segments(version: Space) -> None:
            segments = interleaver.segments(build, version, index)
            if self._can_sweep(version, interleaver.is_one_block(version, index)):
                emit(*next(segments), self.sweep)
                return
            with self._section():
                for part, chains in segments:
                    self._unless_empty(part, lambda part, chains=chains: emit(part, chains))

        values = None if index is None else possible_values(space.loops[index].bound)
        if index is None or values is None or len(values) > MOST_VERSIONS:
            emit_segments(space)
        else:
            bound, order = space.loops[index].bound, sorted(values, reverse=True)
            switch(build, bound, order, lambda n: emit_segments(space.with_bound(index, n)))
        routine.release()

    def _can_sweep(self, space: Space, one_block: bool) -> bool:
        """The accumulators must all fit the registers, and no branch may be around their steps."""
        unguarded = self.sweep is not None and self.build.point.block is self.sweep.loop.body.block
        outputs = list(self.payload.outputs)
        return unguarded and one_block and accumulated(self.payload, space) == outputs

    def _note_outcome(self, schedule: Schedule, used_frep: bool) -> None:
        unstreamed = schedule.not_streamed or "too few elements to pay for a stream"
        self._note("streams", None if schedule.streams else unstreamed)
        if schedule.fp_only:
            too_long = schedule.body_slots > schedule.machine.frep_depth
            reason = "the body is too long" if too_long else "no loop repeats"
        else:
            reason = schedule.not_streamed or "the body needs the integer core"
        self._note("frep", None if used_frep else reason)

    @contextmanager
    def _section(self) -> Iterator[None]:
        """What the section starts with that touches no memory is left before it, and its fences."""
        block = Block()
        section = self.build.insert(stream.SectionOp(block))
        with self.build.at(InsertPoint.at_end(block)):
            yield
        while (op := block.first_op) is not None and is_preparation(op):
            op.detach()
            Rewriter.insert_op(op, InsertPoint.before(section))


@dataclass(frozen=True)
class LowerNestsPass(ModulePass):
    """Lower every nest, with the fills that start it, to sections of loops and stream jobs."""

    name = "lower-nests"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # Backwards, so that a nest sees the fills before it while they are still nests.
        for nest in reversed([inner for inner in op.walk() if isinstance(inner, NestOp)]):
            if nest.parent is None:
                continue
            payload = with_watches(Payload(nest))
            build = IndexBuilder(InsertPoint.before(payload.nest))
            lowering = NestLowering(build, payload)
            if payload.outputs or payload.opaque:
                lowering.lower(fills_before(build, payload, payload.nest))
            for lowered in (payload.nest, *lowering.fused):
                Rewriter.erase_op(lowered)
