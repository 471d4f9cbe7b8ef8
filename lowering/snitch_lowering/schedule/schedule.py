"""The loops that the code runs, once the movers have taken over what they can."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from snitch_lowering.dialects.nest import Ends
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.dependences import can_reorder
from snitch_lowering.schedule.hoisting import Hoisting
from snitch_lowering.schedule.interleaving import Interleaver, choose_copies
from snitch_lowering.schedule.jobs import Role
from snitch_lowering.schedule.movers import Move, Movers
from snitch_lowering.schedule.routine import (
    Routines,
    is_fp_work,
    issue_slots,
    product_for,
    reads_destination,
    words_of,
)
from snitch_lowering.schedule.space import Loop, Space, nominal_trips


@dataclass(frozen=True)
class Level:
    """One loop of the code, which may stand for several of the space's."""

    loop: Loop
    outside: int
    """How many of the space's loops are around it."""


class Accumulation(NamedTuple):
    """How one output's accumulators begin and end."""

    starts_late: bool
    """They begin empty, and the start value is taken in at the end."""
    starts_in_step: bool
    """A first step of its own saves filling registers."""
    ends_in_step: bool
    """The last step's instruction gives the value that is stored."""


class Schedule(Hoisting):
    """One part of a nest, with its streams, its loops and its copies."""

    def __init__(
        self,
        build: IndexBuilder,
        routines: Routines,
        interleaver: Interleaver,
        ends: Ends,
        space: Space,
        chains: Loop,
        carried: bool,
    ) -> None:
        super().__init__(routines, interleaver.routine.packing, ends, space, chains)
        payload = self.payload
        self.width, self.machine = interleaver.width, payload.target.machine
        self.carried = carried
        """The accumulators start before, and end after, a loop around the nest."""
        started = () if self.init is None else payload.outputs
        read = {*self.routine.read, *(self.readers.keys() - payload.outputs)}
        reads = (a for a in sorted(read) if a in payload.buffers and a not in started)
        self.moves = [*(Move(a, False) for a in reads), *(Move(a, True) for a in payload.outputs)]
        stepped = set(self.routine.read) - set(self.accumulators)
        movers = Movers(build, self)
        self.streams = movers.assign(m for m in self.moves if not carried or m.argument in stepped)
        self.not_streamed, self.sharing = movers.not_streamed, movers.sharing
        depth = self.innermost.depth
        self.step_jobs = {
            s.job.argument: s for s in self.streams.values() if s.job.launch_depth == depth
        }
        """By their first argument, the jobs that are launched in every step."""
        for move, stream in self.streams.items():
            if move.argument not in self.accumulators:
                self.fetched[move.argument] = stream.place
        self.levels = self._levels(build)
        self.slots, self.fp_only = self._step()
        self.copies = self._copies()
        self.body_slots = self.slots * self.chains * self.copies
        self.accumulations = {a: self._accumulation(a) for a in self.accumulators}

    def _accumulation(self, output: int) -> Accumulation:
        step, reduction = self.routine.results[output], self.payload.reductions.get(output)
        start = self.init and self.init.results[output]
        sources = self.init.reached.get(start, ()) if self.init and start else ()
        loaded = any(
            self.fetched[a].chained and Move(a, False) not in self.streams for a in sources
        )
        given = start is not None and not loaded
        # `vfmac` can neither start from another register nor write a stream. So it starts as a
        # multiply, and the start value is added by the instruction that would move the result.
        sums = reduction is not None and reduction.is_sum and product_for(step.owner) is not None
        late = sums and reads_destination(step) and given and not self.carried
        late |= self.routine.packing.across
        more = late or reads_destination(step) or self.copies > 1 or self.finish is not None
        return Accumulation(late, late or given or self.copies > 1, not more)

    def _levels(self, build: IndexBuilder) -> list[Level]:
        """Loops that only the movers tell apart are one loop of the code."""
        addressed = {a for a in self.routine.read if a not in self.routine.payload.buffers}
        addressed.update(t.argument for t in self.moves if t not in self.streams)
        jobs = [stream.job for stream in self.streams.values()]
        cuts = {self.block_depth, *(job.launch_depth for job in jobs)}
        cuts.update(place.depth for place in self.places.values())
        cuts.update(self.fetched[a].depth for a in self.readers)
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
        for move in self.moves:
            a = move.argument
            if a in self.accumulators or self.fetched[a].depth != depth:
                continue
            fp_only &= move in self.streams
            slots += self.moves_of(move)
        return max(1, slots), fp_only and not self.step_jobs

    def moves_of(self, move: Move) -> int:
        """The loads, stores or copies that a step of an operand takes. Most streams need none."""
        a = move.argument
        if Move(a, move.writes, Role.SECOND_USER) in self.streams:
            return 0
        routine = self.readers.get(a, self.routine)
        words = words_of(routine.results[a] if move.writes else routine.block.args[a])

        def is_copied(word: SSAValue) -> bool:
            place = self.places.get(word.owner) if isinstance(word.owner, Operation) else None
            return len(routine.users[word]) > 1 or (move.writes and place != self.innermost)

        return sum(map(is_copied, words)) if move in self.streams else len(words)

    def _copies(self) -> int:
        """Iterations of the innermost loop that run side by side."""
        payload, ordered = self.routine.payload, self.space.ordered
        slots, fp_only = self.slots, self.fp_only
        if self.sharing is not None:
            return 1  # Its jobs deliver one step after the other.
        if not (self.accumulators or self.routine.watches) and slots == 1 and fp_only:
            return 1  # No instruction waits for another.
        if ordered:
            worthwhile = nominal_trips(ordered) >= 2 * self.width.enough or not self.accumulators
            enough_chains = self.chains >= self.width.enough
            if enough_chains or not worthwhile or not can_reorder(payload, self.space):
                return 1
        copies = choose_copies(self.width, self.chains, slots, self.levels[-1].loop.bound, fp_only)
        fit = self.machine.frep_depth // (slots * self.chains)
        return min(copies, fit) if fp_only and fit * self.chains >= self.width.enough else copies
