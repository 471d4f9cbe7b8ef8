"""The loops that the code runs, once the movers have taken over what they can."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from xdsl.ir import Operation, SSAValue

from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.dependences import can_reorder
from snitch_lowering.schedule.hoisting import Hoisting
from snitch_lowering.schedule.interleaving import Width, choose_copies
from snitch_lowering.schedule.jobs import Role
from snitch_lowering.schedule.movers import Move, Movers
from snitch_lowering.schedule.routine import Routine, is_fp_work, issue_slots
from snitch_lowering.schedule.space import Loop, Space, nominal_trips
from snitch_lowering.target import Target


@dataclass(frozen=True)
class Level:
    """One loop of the code, which may stand for several of the space's."""

    loop: Loop
    outside: int
    """How many of the space's loops are around it."""


class Schedule(Hoisting):
    """A hoisting with its streams, loops and copies. `started` outputs need no load."""

    def __init__(
        self,
        build: IndexBuilder,
        routine: Routine,
        space: Space,
        chains: Loop,
        width: Width,
        target: Target,
        *,
        started: Collection[int],
        swept: bool,
    ) -> None:
        super().__init__(routine, space, chains)
        self.width, self.machine = width, target.machine
        self.swept = swept
        """The accumulators start before, and end after, a loop around the nest."""
        payload = routine.payload
        reads = (a for a in routine.read if a in payload.buffers and a not in started)
        writes = (a for a in payload.outputs if a not in payload.watches)
        self._moves = [
            *(Move(a, False) for a in reads),
            *(Move(a, True) for a in writes),
        ]
        inside = (t for t in self._moves if not (swept and t.argument in self.accumulators))
        movers = Movers(build, self, target)
        self.streams = movers.assign(inside)
        self.not_streamed = movers.not_streamed
        for move, stream in self.streams.items():
            if move.argument not in self.accumulators:
                self.fetched[move.argument] = stream.place
        self.levels = self._levels(build)
        self.slots, self.fp_only = self._step()
        self.copies = self._copies()
        self.body_slots = self.slots * self.chains * self.copies

    def _levels(self, build: IndexBuilder) -> list[Level]:
        """Loops that only the movers tell apart are one loop of the code."""
        addressed = {a for a in self.routine.read if a not in self.routine.payload.buffers}
        addressed.update(t.argument for t in self._moves if t not in self.streams)
        jobs = [stream.job for stream in self.streams.values()]
        cuts = {self.block_depth, *(job.launch_depth for job in jobs)}
        cuts.update(place.depth for place in self.places.values())
        cuts.update(self.fetched[a].depth for a in self.routine.read)
        levels: list[Level] = []
        for depth, loop in enumerate(self.space.loops):
            loop = loop.only({*addressed, *(j.argument for j in jobs if depth < j.launch_depth)})
            if depth not in cuts and levels and levels[-1].loop.continues(loop):
                outer = levels[-1]
                both = replace(loop, bound=build.mul(outer.loop.bound, loop.bound))
                levels[-1] = Level(both, outer.outside)
            else:
                levels.append(Level(loop, depth))
        return levels

    def _step(self) -> tuple[int, bool]:
        """What one chain issues in an innermost iteration, and whether it is all FP work."""
        depth = self.innermost.depth
        ops = [op for op, place in self.places.items() if place.depth == depth]
        slots, fp_only = sum(map(issue_slots, ops)), all(map(is_fp_work, ops))
        for move in self._moves:
            a = move.argument
            if a in self.accumulators or self.fetched[a].depth != depth:
                continue
            value = self.routine.results[a] if move.writes else self.routine.block.args[a]
            fp_only &= move in self.streams
            if Move(a, move.writes, Role.SECOND_USER) not in self.streams:
                slots += move not in self.streams or self._needs_move(value, move.writes)
        return max(1, slots), fp_only

    def _needs_move(self, value: SSAValue, pushed: bool) -> bool:
        place = self.places.get(value.owner) if isinstance(value.owner, Operation) else None
        return len(self.routine.users[value]) > 1 or (pushed and place != self.innermost)

    def _copies(self) -> int:
        """Iterations of the innermost loop that run side by side."""
        payload, ordered = self.routine.payload, self.space.ordered
        slots, fp_only = self.slots, self.fp_only
        if not self.accumulators and slots == 1 and fp_only:
            return 1  # No instruction waits for another.
        if ordered:
            worthwhile = nominal_trips(ordered) >= 2 * self.width.enough or not self.accumulators
            enough_chains = self.chains >= self.width.enough
            if enough_chains or not worthwhile or not can_reorder(payload, self.space):
                return 1
        copies = choose_copies(self.width, self.chains, slots, self.levels[-1].loop.bound, fp_only)
        fit = self.machine.frep_depth // (slots * self.chains)
        return min(copies, fit) if fp_only and fit * self.chains >= self.width.enough else copies
