"""The one place that decides what a nest becomes on a hart.

The kernel stage runs it to write code. The planner runs it on a share of a tile, to learn the cost.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from xdsl.ir import Block

from snitch_lowering.analysis.possible_values import possible_values
from snitch_lowering.analysis.ranges import INDEX_MAX, facts
from snitch_lowering.dialects.nest import NO_ENDS, Ends
from snitch_lowering.rewrite.control import Variables, either, switch
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder
from snitch_lowering.schedule.dependences import accumulated
from snitch_lowering.schedule.gathers import Gather, may_change_nans
from snitch_lowering.schedule.interleaving import Interleaver
from snitch_lowering.schedule.nan_checks import footprint
from snitch_lowering.schedule.packing import PackedLoop, Packing, choose_packing
from snitch_lowering.schedule.routine import Routines
from snitch_lowering.schedule.schedule import Schedule
from snitch_lowering.schedule.space import Loop, Space

MOST_VERSIONS = 3
"""A bound with no more possible values than this gets code for each."""


class Scheduler(ABC):
    """Each method settles one question, in versions if only the run can, and passes on."""

    def __init__(self, build: IndexBuilder, routines: Routines, carried: bool) -> None:
        """With `carried`, the ends belong around the loop that the nest is in."""
        self.build, self.routines, self.payload = build, routines, routines.payload
        self.carried = carried
        self._carrying_block = build.point.block if carried else None
        """Where the nest has to be in one piece, for accumulators to stay in registers."""
        self.packed: PackedLoop | str | None = None
        self.packed_origin: int | None = None
        self.variables = Variables([])
        """What the parts hand on to each other."""

    @abstractmethod
    def part(self, schedule: Schedule) -> None:
        """Take one of the parts that together make up the nest."""

    def alone(self, end: Block | None) -> None:  # noqa: B027
        """Take an end that has no steps to go with. Only sizes unknown until the run need it."""

    def section(self) -> AbstractContextManager[None]:
        """Around parts that need no fence between them."""
        return nullcontext()

    def run(self, space: Space) -> None:
        ends = self.payload.ends

        def without_steps() -> None:
            if not self.carried and any(facts(loop.bound).least < 1 for loop in space.ordered):
                self.alone(ends.init)
                self.alone(ends.finish)

        self._unless_empty(space, lambda space: self._bounded(space, ends), without_steps)

    def scan(self, space: Space) -> None:
        """For a payload that only watches: visit once what the nest with this space reads."""
        self._unless_empty(
            space, lambda full: self._bounded(footprint(self.build, self.payload, full), NO_ENDS)
        )

    def _either(
        self, condition: Condition, then: Callable[[], None], otherwise: Callable[[], None]
    ) -> None:
        variables = self.variables
        variables.take(either(self.build, condition, *map(variables.side, (then, otherwise))))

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
            if isinstance(loop.bound, int):
                return loop
            return replace(
                loop, bound=build.assume(loop.bound, least, self._most_trips(space, loop))
            )

        filled = build.all(*(build.less(0, loop.bound) for loop in space.loops))
        self._either(filled, lambda: lower(space.with_loops(map(bounded, space.loops))), otherwise)

    def _most_trips(self, space: Space, loop: Loop) -> int:
        """A loop that moves through a buffer in the TCDM cannot outrun the TCDM."""
        payload, most = self.payload, INDEX_MAX
        for a, stride in loop.strides.items():
            moves = isinstance(stride, int) or (loop.parallel and a in payload.outputs)
            if moves and a in space.near and a in payload.buffers:
                most = min(most, payload.target.machine.tcdm_bytes // payload.element_bytes(a))
        return most

    def _bounded(self, space: Space, ends: Ends) -> None:
        """Streams need bounds that their counters can hold."""
        build, payload = self.build, self.payload
        limit = payload.target.machine.stream_max_trips
        unknown = [
            index
            for index, loop in enumerate(space.loops)
            if facts(loop.bound).least <= limit < facts(loop.bound).most
        ]
        if payload.opaque or space.near.isdisjoint(payload.arguments):
            unknown = []

        def within_limit() -> None:
            capped = space
            for index in unknown:
                capped = capped.with_bound(index, build.assume(space.loops[index].bound, 1, limit))
            self._packed(capped, ends)

        fits = build.all(*(build.less(space.loops[i].bound, limit + 1) for i in unknown))
        self._either(fits, within_limit, lambda: self._packed(space, ends))

    def _packed(self, space: Space, ends: Ends) -> None:
        build, payload = self.build, self.payload
        space = space.without_unit_loops(any(ends)).merged(build)
        space = space.ordered_for(payload.outputs[0] if payload.outputs else None)
        packed, gather = choose_packing(payload, space), None
        if isinstance(packed, str) and (gather := Gather.find(payload, space)):
            gather = gather if may_change_nans(payload, gather.argument) else None
            packed = gather.packed if gather else packed
        if not isinstance(self.packed, PackedLoop):
            self.packed = packed
        if not isinstance(packed, PackedLoop):
            self._interleaved(space, ends, Packing())
            return
        self.packed_origin = space.loops[packed.index].origin

        def words(ends: Ends) -> None:
            if gather is None:
                self._interleaved(packed.words(build, space), ends, packed.packing)
                return
            for part, packing in gather.parts(build, space, payload):
                self._unless_empty(part, partial(self._interleaved, ends=ends, packing=packing))

        def words_and_tail() -> None:
            tail = packed.tail(build, space)
            if tail.loops[packed.index].bound == 0:
                words(ends)
                return
            self._carrying_block = None
            # The tail of a packed reduction goes on from what the words left in memory.
            across = packed.packing.across
            first, last = (
                (Ends(init=ends.init), Ends(finish=ends.finish)) if across else (ends, ends)
            )
            words(first)
            self._unless_empty(
                tail,
                lambda tail: self._interleaved(tail, last, Packing()),
                lambda: self.alone(ends.finish if across and not self.carried else None),
            )

        aligned = (gather or packed).requirement(build, space, payload)
        self._either(aligned, words_and_tail, lambda: self._interleaved(space, ends, Packing()))

    def _interleaved(self, space: Space, ends: Ends, packing: Packing) -> None:
        build, payload, routines = self.build, self.payload, self.routines
        if packing.gathered is not None:
            routines = routines.with_twin(packing.gathered[0])
        accumulates = any(ends) or packing.across
        space = space.without_unit_loops(accumulates)
        routine = routines.of(payload.block, packing)
        interleaver = Interleaver(routine, space, payload.target.machine)
        index = interleaver.choose_loop(space)

        def take(part: Space, chains: Loop, carried: bool = False) -> None:
            part = part.without_unit_loops(accumulates)
            own = NO_ENDS if self.carried and not carried else ends
            self.part(Schedule(build, routines, interleaver, own, part, chains, carried))

        def in_segments(version: Space) -> None:
            segments = interleaver.segments(build, version, index)
            if (
                build.point.block is self._carrying_block
                and interleaver.is_one_block(version, index)
                and accumulated(payload, version) == list(payload.outputs)
            ):
                take(*next(segments), carried=True)
                return
            with self.section():
                for part, chains in segments:
                    self._unless_empty(part, lambda part, chains=chains: take(part, chains))

        values = None if index is None else possible_values(space.loops[index].bound)
        if index is None or values is None or len(values) > MOST_VERSIONS:
            in_segments(space)
        else:
            bound, order = space.loops[index].bound, sorted(values, reverse=True)
            case = self.variables.side(lambda n: in_segments(space.with_bound(index, n)))
            self.variables.take(switch(build, bound, order, case))
