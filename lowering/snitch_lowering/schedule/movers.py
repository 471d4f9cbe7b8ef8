"""Giving the three movers to the operands that gain most from them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from xdsl.ir import SSAValue

from snitch_lowering.dialects.buffers import WORD_BYTES, size_bytes
from snitch_lowering.dialects.fpu import InstructionOp, WatchOp
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.dependences import revisited
from snitch_lowering.schedule.hoisting import Hoisting, Place
from snitch_lowering.schedule.indirect import INDIRECT_MOVERS
from snitch_lowering.schedule.interleaving import NO_CHAINS
from snitch_lowering.schedule.jobs import Job, Role, plan_job
from snitch_lowering.schedule.packing import word_aligned
from snitch_lowering.schedule.routine import Routine, reads_destination
from snitch_lowering.schedule.space import Loop, nominal_trips
from snitch_lowering.schedule.taps import Run, Sharing, share_movers

LEAST_STREAMED_WORDS = 4
"""Fewer are loaded or stored in less time than a job takes to set up."""
RARE_LOAD_TRIPS = 24
"""A value that serves this many iterations is loaded, which spares the banks and a mover."""
_LEAST_STEPS_TO_STORE = 40
"""From here on, a store for each result costs less than the bank conflicts of its reduction."""


class Move(NamedTuple):
    argument: int
    writes: bool
    role: Role = Role.MAIN


class Stream(NamedTuple):
    mover: int
    job: Job
    place: Place
    """Where it is popped or pushed."""


class _Candidate(NamedTuple):
    saved: int
    """Loads or stores."""
    job: Job
    place: Place


class Movers:
    def __init__(self, build: IndexBuilder, hoisting: Hoisting) -> None:
        self.build, self.hoisting, self.target = build, hoisting, hoisting.payload.target
        self.routine, self.payload = hoisting.routine, hoisting.routine.payload
        self.not_streamed: str | None = None
        """Why an operand of the innermost loop is loaded or stored."""
        self.sharing: Sharing | None = None

    def assign(self, moves: Iterable[Move]) -> dict[Move, Stream]:
        count, depth = self.target.machine.streams, self.hoisting.innermost.depth
        candidates = [found for found in map(self._candidate, moves) if found is not None]
        # One load in the innermost loop costs its FREP, however rare it is.
        candidates.sort(key=lambda one: (one.place.depth < depth, -one.saved, not one.job.writes))
        if (shared := self._shared(candidates)) is not None:
            return shared
        if any(candidate.place.depth == depth for candidate in candidates[count:]):
            self.not_streamed = "there are more operands than streams"
        chosen = self._with_second_users(self._with_stripes(candidates[:count]))
        # Mover 0 shares its port with loads and stores, so it gets the least busy stream.
        reads = [candidate for candidate in reversed(chosen) if not candidate.job.writes]
        if len(reads) > INDIRECT_MOVERS:
            reads.sort(key=lambda candidate: candidate.job.table is None)
        writes = [candidate for candidate in chosen if candidate.job.writes]
        return {
            Move(job.argument, job.writes, job.role): Stream(mover, job, place)
            for mover, (_, job, place) in (
                *enumerate(reads),
                *enumerate(writes, count - len(writes)),
            )
        }

    def _shared(self, candidates: list[_Candidate]) -> dict[Move, Stream] | None:
        """The last mover for an output, and the others for all the inputs of the steps."""
        hoisting, place = self.hoisting, self.hoisting.innermost
        stepping = [
            candidate.job
            for candidate in candidates
            if candidate.place == place == hoisting.fetched[candidate.job.argument]
            and candidate.job.argument in hoisting.chain_loop.strides
            and candidate.job.argument not in hoisting.accumulators
            and self.routine.word_count(candidate.job.argument, candidate.job.writes) == 1
        ]
        inputs = [job.argument for job in stepping if not job.writes]
        if len(stepping) <= self.target.machine.streams or hoisting.chains < 2:
            return None
        self.sharing = share_movers(self.routine, hoisting.space, inputs, hoisting.chains)
        if self.sharing is None:
            return None
        streams: dict[Move, Stream] = {}
        by_load = sorted(self.sharing.movers, key=lambda runs: sum(len(run.taps) for run in runs))
        for mover, runs in enumerate(by_load):
            for run in runs:
                stream = Stream(mover, self._run_job(run, alone=len(runs) == 1), place)
                streams |= {Move(tap.argument, False): stream for tap in run.taps}
        for _, job, place in [candidate for candidate in candidates if candidate.job.writes][:1]:
            streams[Move(job.argument, True)] = Stream(self.target.machine.streams - 1, job, place)
        if any(Move(job.argument, job.writes) not in streams for job in stepping):
            self.not_streamed = "there are more operands than streams"
        return streams

    def _run_job(self, run: Run, alone: bool) -> Job:
        """A job that has its mover to itself also takes on loops of the nest."""
        hoisting, a = self.hoisting, run.taps[0].argument
        taps = [Loop(count, {a: distance}) for count, distance in reversed(run.steps)]
        loops, chains = hoisting.space.loops, hoisting.chain_loop
        element_bytes = size_bytes(self.payload.element(a))
        plan = partial(plan_job, self.build, self.target.machine, a, False, element_bytes)
        if alone and (job := plan([*loops, *taps], chains)) is not None:
            return job
        job = plan(taps, chains)
        assert job is not None
        return replace(job, launch_depth=len(loops))

    def _reader(self, argument: int) -> Routine:
        return self.hoisting.readers.get(argument, self.routine)

    def _obstacle(self, move: Move) -> str | None:
        hoisting, payload = self.hoisting, self.payload
        a, space, packing = move.argument, hoisting.space, self._reader(move.argument).packing
        if payload.opaque:
            return "the payload has effects of its own"
        if a not in space.near:
            return "an operand is not in the TCDM"
        if a in payload.unordered or (a in payload.read and a in revisited(payload, space)):
            return "a step may read what an earlier one wrote"
        if a in payload.outputs and a in self.routine.read and not self._waits_for_old_value(a):
            return "an element could be written before it is read"
        chained = space.with_loops((*space.loops, hoisting.chain_loop))
        spread = a in packing.lane_zero and word_aligned(chained, a, packing.lanes)
        paired = move.writes and a in hoisting.paired
        if a in packing.whole or spread or paired or payload.streams_alone(a):
            return None
        return "an operand does not fill words"

    def _waits_for_old_value(self, output: int) -> bool:
        """Only a dependence orders a stream's write after its read, and the back end may fold away
        one that runs through integer code."""
        following: set[SSAValue] = {self.routine.block.args[output]}
        for op in self.routine.ops:
            if op.dialect_name() == "fpu" and not following.isdisjoint(op.operands):
                following.update(op.results)
        return self.routine.results[output] in following

    def _stream_place(self, move: Move) -> Place:
        """A word is popped by its only user, where it costs no instruction."""
        hoisting, a = self.hoisting, move.argument
        if a in hoisting.accumulators:
            return Place(hoisting.block_depth, True)
        reader = self._reader(a)
        users = reader.users[reader.block.args[a]]
        if move.writes or len(users) != 1:
            return hoisting.fetched[a]
        if isinstance(users[0], int):
            return hoisting.innermost if reader is self.routine else hoisting.fetched[a]
        return hoisting.places[users[0]]

    def _candidate(self, move: Move) -> _Candidate | None:
        hoisting, a, place = self.hoisting, move.argument, self._stream_place(move)
        own = place if a in hoisting.accumulators else hoisting.fetched[a]
        if (obstacle := self._obstacle(move)) is not None:
            if own.depth == hoisting.innermost.depth:
                self.not_streamed = obstacle
            return None
        rare = nominal_trips(hoisting.space.loops[own.depth : place.depth]) >= RARE_LOAD_TRIPS
        if rare or hoisting.runs(own) < LEAST_STREAMED_WORDS:
            return None
        chains = hoisting.chains_in(self._reader(a)) if place.chained else NO_CHAINS
        if move.writes and a in hoisting.paired:
            chains = chains.blocks(self.build, 2)
        if (job := self._job(move, place, chains)) is None:
            self.not_streamed = "a loop is longer than a stream can count"
            return None
        words = (self.routine if move.writes else self._reader(a)).word_count(a, move.writes)
        return _Candidate(hoisting.runs(own) * words, job, place)

    def _job(self, move: Move, place: Place, chains: Loop) -> Job | None:
        a, loops = move.argument, self.hoisting.space.loops[: place.depth]
        element_bytes, machine = self.payload.element_bytes(a), self.target.machine
        table = lookup.load.memref if (lookup := self.payload.lookups.get(a)) else None
        depth, reader = len(loops), self.routine if move.writes else self._reader(a)
        if (words := reader.word_count(a, move.writes)) > 1:
            loops, chains = (*loops, chains), Loop(words, {a: WORD_BYTES // element_bytes})
        job = plan_job(self.build, machine, a, move.writes, element_bytes, loops, chains, table)
        return job if job is not None and job.launch_depth < max(depth, 1) else None

    def _with_stripes(self, chosen: list[_Candidate]) -> list[_Candidate]:
        """Share the stream that must deliver a word in every cycle between two movers.

        Alone it can never make up for a cycle that it loses to another hart or to the DMA. At half
        the rate, each mover's FIFO rides out such conflicts.
        """
        hoisting, target = self.hoisting, self.target
        busy = [
            candidate
            for candidate in chosen
            if not candidate.job.writes
            and candidate.job.argument not in hoisting.accumulators
            and hoisting.fetched[candidate.job.argument] == hoisting.innermost
        ]
        alone = target.compute_harts == 1 and target.resident
        if alone or len(busy) != 1 or hoisting.chains < 2 or self.routine.slots > 1:
            return chosen
        others = [candidate for candidate in chosen if candidate is not busy[0]]
        if (
            len(chosen) == target.machine.streams
            and hoisting.accumulators
            and self._stores_are_cheap()
        ):
            others = [other for other in others if other.place.depth > hoisting.block_depth]
        if len(others) + 2 > target.machine.streams:
            return chosen
        saved, whole, place = busy[0]
        pairs = hoisting.chain_loop.blocks(self.build, 2)
        halves: list[_Candidate] = []
        for first, role in enumerate((Role.MAIN, Role.ODD_CHAINS)):
            chains = replace(pairs, bound=(hoisting.chains + 1 - first) // 2)
            if (half := self._job(Move(whole.argument, False), place, chains)) is None:
                return chosen
            halves.append(_Candidate(saved, replace(half, role=role), place))
        return [*halves, *others]

    def _with_second_users(self, chosen: list[_Candidate]) -> list[_Candidate]:
        """A spare mover fetches a word again for its second user, which saves moving it."""
        hoisting, routine = self.hoisting, self.routine
        spare = self.target.machine.streams - len(chosen)
        if len(self.payload.outputs) > 1 and hoisting.accumulators != list(self.payload.outputs):
            return chosen  # One result could overwrite the word before it is fetched for another.
        again: list[_Candidate] = []
        for saved, job, place in chosen:
            users = routine.users[routine.block.args[job.argument]]
            direct = all(
                isinstance(user, InstructionOp | WatchOp) and hoisting.places[user] == place
                for user in users
            )
            if (
                len(users) == 2
                and direct
                and job.table is None
                and not job.writes
                and job.argument not in hoisting.accumulators
            ):
                again.append(_Candidate(saved, replace(job, role=Role.SECOND_USER), place))
        return [*chosen, *again[:spare]]

    def _stores_are_cheap(self) -> bool:
        """A result that its last step cannot push takes a move, for which a store can stand in."""
        last = self.hoisting.finish or self.routine
        moved = not self.routine.packing.across and all(
            map(reads_destination, last.results.values())
        )
        return moved or nominal_trips(self.hoisting.space.ordered) >= _LEAST_STEPS_TO_STORE
