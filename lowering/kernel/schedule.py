"""Where in the loops each part of a program runs, and which operands come by stream."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation, SSAValue

from isa.machine import Machine
from lowering.dialects.buffers import in_tcdm, size_bytes
from lowering.index import IndexBuilder
from lowering.kernel.interleaving import NO_CHAINS, Width, choose_copies
from lowering.kernel.jobs import Job, plan_job
from lowering.kernel.packing import accumulated, can_reorder, revisited, word_aligned
from lowering.kernel.program import Program, is_fp_work, issue_slots
from lowering.kernel.space import Loop, Space, nominal_trips

LEAST_STREAMED_WORDS = 4
"""Fewer are loaded or stored in less time than a job takes to set up."""
RARE_LOAD_TRIPS = 24
"""A value that serves this many iterations is loaded, which spares the banks and a mover."""


class Place(NamedTuple):
    depth: int
    """How many loops are around it."""
    chained: bool
    """Every chain has its own."""


class Transfer(NamedTuple):
    argument: int
    writes: bool


@dataclass(frozen=True)
class Level:
    """One loop of the code, which stands for the space's loops from `outside` to `depth`."""

    loop: Loop
    outside: int
    depth: int


def _deepest(places: Iterable[Place]) -> Place:
    depths, chained = zip(Place(0, False), *places, strict=True)
    return Place(max(depths), any(chained))


class Schedule:
    """The plan for one space with one number of chains. `started` outputs need no load."""

    def __init__(
        self,
        build: IndexBuilder,
        program: Program,
        space: Space,
        chains: Loop,
        started: Collection[int],
        width: Width,
        machine: Machine,
        swept: bool,
    ) -> None:
        assert isinstance(chains.bound, int)
        self.program, self.space, self.machine = program, space, machine
        self.chain_loop, self.chains = chains, chains.bound
        self.swept = swept
        """The accumulators start before, and end after, a loop around the nest."""
        payload = program.payload
        self.accumulators = accumulated(payload, space)
        self.block_depth = len(space.parallel)
        """Where accumulators start and finish."""
        self.innermost = Place(len(space.loops), self.chains > 1)
        self.fetched = {a: self._own_place(a) for a in payload.arguments}
        """Where each argument's value is produced."""
        self.places = {op: self._place_of(op) for op in program.ops}
        self.paired = self._paired_outputs()
        self.jobs: dict[Transfer, tuple[int, Job]] = {}
        """With their movers."""
        self.not_streamed: str | None = None
        """Why an operand of the innermost loop is loaded or stored."""
        self._build = build
        self.width = width
        reads = (a for a in program.read if a in payload.buffers and a not in started)
        transfers = [Transfer(a, False) for a in reads]
        transfers += [Transfer(a, True) for a in payload.outputs if a not in payload.watches]
        self._assign_streams(
            t for t in transfers if not (swept and t.argument in self.accumulators)
        )
        self.levels = self._levels(transfers)
        self.slots, self.fp_only = self._step(transfers)
        self.copies = self._copies()

    def _own_place(self, argument: int) -> Place:
        if self.program.payload.opaque or argument in self.program.payload.outputs:
            return self.innermost
        moving = [d for d, loop in enumerate(self.space.loops, 1) if argument in loop.strides]
        return Place(max(moving, default=0), argument in self.chain_loop.strides)

    def _place_of(self, op: Operation) -> Place:
        if self.program.payload.opaque:
            return self.innermost
        return _deepest(self.fetched[a] for a in self.program.reached[op.results[0]])

    def _paired_outputs(self) -> frozenset[int]:
        """f32 results of a packed reduction that two neighbouring chains can push as one word."""
        if not self.program.packing.across or self.chains % 2:
            return frozenset()
        return frozenset(
            a
            for a in self.accumulators
            if self.program.payload.element(a) == f32
            and self.chain_loop.stride(a) == 1
            and word_aligned(self.space, a, 2)
        )

    def _obstacle(self, transfer: Transfer) -> str | None:
        payload, packing = self.program.payload, self.program.packing
        a = transfer.argument
        if payload.opaque:
            return "the payload has effects of its own"
        if not in_tcdm(payload.buffers[a]):
            return "an operand is not in the TCDM"
        if a in payload.unordered or (a in payload.read and a in revisited(payload, self.space)):
            return "a step may read what an earlier one wrote"
        chained = self.space.with_loops((*self.space.loops, self.chain_loop))
        spread = a in packing.lane_zero and word_aligned(chained, a, packing.lanes)
        if a in packing.whole or spread or payload.streams_alone(a):
            return None
        return None if transfer.writes and a in self.paired else "an operand does not fill words"

    def _stream_place(self, transfer: Transfer) -> Place:
        """A word is popped by its only user, where it costs no instruction."""
        a = transfer.argument
        if a in self.accumulators:
            return Place(self.block_depth, True)
        users = self.program.users[self.program.block.args[a]]
        if transfer.writes or len(users) != 1:
            return self.fetched[a]
        return self.innermost if isinstance(users[0], int) else self.places[users[0]]

    def _words(self, place: Place) -> int:
        return nominal_trips(self.space.loops[: place.depth]) * (
            self.chains if place.chained else 1
        )

    def _assign_streams(self, transfers: Iterable[Transfer]) -> None:
        """Give the movers to the transfers that would otherwise take the most instructions."""
        loops, payload = self.space.loops, self.program.payload
        options: list[tuple[int, Job, Place]] = []
        for transfer in transfers:
            a, place = transfer.argument, self._stream_place(transfer)
            own = place if a in self.accumulators else self.fetched[a]
            words = self._words(own)
            rare = nominal_trips(loops[own.depth : place.depth]) >= RARE_LOAD_TRIPS
            if (obstacle := self._obstacle(transfer)) is not None:
                self.not_streamed = obstacle if own.depth == len(loops) else self.not_streamed
                continue
            if rare or (words < LEAST_STREAMED_WORDS and self._words(place) < RARE_LOAD_TRIPS):
                continue
            if own.depth == 0 and words < LEAST_STREAMED_WORDS:
                continue
            chains = self.chain_loop if place.chained else NO_CHAINS
            if transfer.writes and a in self.paired:
                chains = chains.blocks(self._build, 2)
            element_bytes = size_bytes(payload.element(a))
            job = plan_job(
                self._build, self.machine, *transfer, element_bytes, loops[: place.depth], chains
            )
            if job is None:
                self.not_streamed = "a loop is longer than a stream can count"
            else:
                options.append((words, job, place))
        options.sort(key=lambda option: (-option[0], not option[1].writes))
        if any(place.depth == len(loops) for *_, place in options[self.machine.streams :]):
            self.not_streamed = "there are more operands than streams"
        chosen = options[: self.machine.streams]
        # Mover 0 shares its port with loads and stores, so it gets the least busy stream.
        reads = [option for option in reversed(chosen) if not option[1].writes]
        writes = [option for option in chosen if option[1].writes]
        movers = (*range(len(reads)), *range(self.machine.streams - 1, len(reads) - 1, -1))
        for mover, (_, job, place) in zip(movers, (*reads, *writes), strict=False):
            self.jobs[Transfer(job.argument, job.writes)] = mover, job
            if job.argument not in self.accumulators:
                self.fetched[job.argument] = place

    def _levels(self, transfers: Iterable[Transfer]) -> list[Level]:
        """Loops that only the movers tell apart are one loop of the code."""
        payload = self.program.payload
        addressed = {a for a in self.program.read if a not in payload.buffers}
        addressed.update(transfer.argument for transfer in transfers if transfer not in self.jobs)
        jobs = [job for _, job in self.jobs.values()]
        cuts = {self.block_depth, *(job.launch_depth for job in jobs)}
        cuts.update(place.depth for place in self.places.values())
        cuts.update(self.fetched[a].depth for a in self.program.read)
        levels: list[Level] = []
        for depth, loop in enumerate(self.space.loops):
            loop = loop.only({*addressed, *(j.argument for j in jobs if depth < j.launch_depth)})
            outside = depth
            if depth not in cuts and levels and levels[-1].loop.continues(loop):
                outer = levels.pop()
                loop = replace(loop, bound=self._build.mul(outer.loop.bound, loop.bound))
                outside = outer.outside
            levels.append(Level(loop, outside, depth + 1))
        return levels

    def _step(self, transfers: Iterable[Transfer]) -> tuple[int, bool]:
        """What one chain issues in an innermost iteration, and whether it is all FP work."""
        depth = self.innermost.depth
        ops = [op for op, place in self.places.items() if place.depth == depth]
        slots, fp_only = sum(map(issue_slots, ops)), all(map(is_fp_work, ops))
        for transfer in transfers:
            a = transfer.argument
            if a in self.accumulators or self.fetched[a].depth != depth:
                continue
            value = self.program.results[a] if transfer.writes else self.program.block.args[a]
            fp_only &= transfer in self.jobs
            slots += transfer not in self.jobs or self._needs_move(value, transfer.writes)
        return max(1, slots), fp_only

    def _needs_move(self, value: SSAValue, pushed: bool) -> bool:
        place = self.places.get(value.owner) if isinstance(value.owner, Operation) else None
        return len(self.program.users[value]) > 1 or (pushed and place != self.innermost)

    def _copies(self) -> int:
        """Iterations of the innermost loop that run side by side."""
        payload, ordered = self.program.payload, self.space.ordered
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
