"""Finding independent chains of work, enough to hide the FPU's latency.

The iterations of a parallel loop can run side by side inside a reduction, as *chains*. Failing
that, consecutive iterations of the innermost loop do, as *copies*: for a reduction each copy has a
partial result of its own. Copies leave the order of every stream as it is; chains change it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import gcd

from snitch_isa.machine import Machine
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.sizes import nominal
from snitch_lowering.dialects.buffers import WORD_BYTES, size_bytes
from snitch_lowering.dialects.fpu import in_fp_register
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.dependences import accumulated, can_reorder
from snitch_lowering.schedule.routine import Routine, issue_slots, reads_destination
from snitch_lowering.schedule.space import Loop, Space, nominal_trips
from snitch_lowering.schedule.taps import share_movers

FP_REGISTERS = 29
"""Those that are not streams."""
PEAK_FP_VALUES = 48
"""What all chains together may hold for a moment, some of it spilled."""
INTEGER_REGISTERS = 14
"""Roughly those that pointers and counters leave."""
MOST_BODY_SLOTS = 2400
"""A longer loop body would crowd the shared instruction cache, and take long to compile."""
SEGMENT_CYCLES = 25
"""To change the number of chains: a fence, new stream jobs and cold code."""
CONFLICT_CYCLES = 1 / 16
"""Lost to bank conflicts for each word that a stream fetches."""
MOST_DOUBLED_SLOTS = 48
"""A plain loop gets twice the copies that it needs if its body is then no longer than this."""

LOOP_SLOTS = 2
"""Of a loop that the core runs: a step and a branch."""
_MOST_SHARING_CHAINS, _MOST_SHARING_SLOTS = 16, 320

NO_CHAINS = Loop(1, {})


@dataclass(frozen=True)
class Width:
    """How many copies of a routine can be side by side."""

    enough: int
    """Hide the latency."""
    most: int
    """Fit the registers, or nearly."""
    roomy: int
    """Fit the registers together with the routine's constants."""

    @staticmethod
    def of(routine: Routine, space: Space, machine: Machine) -> Width:
        if routine.payload.opaque or routine.payload.rare or routine.has_loops:
            return Width(1, 1, 1)
        varying = frozenset((*space.loops[-1].strides, *routine.payload.outputs))
        fp, integer = (max(1, count) for count in routine.registers(varying))
        # The peak is brief, and a few spills there cost less than a stall at every instruction.
        spilling = min(machine.latency("fma") - 1, PEAK_FP_VALUES // fp)
        most = min(max(FP_REGISTERS // fp, spilling), MOST_BODY_SLOTS // (routine.slots + 1))
        if any(not in_fp_register(value) for value, users in routine.users.items() if users):
            most = min(most, INTEGER_REGISTERS // integer)
        most = max(1, most)
        enough = min(most, machine.latency("fma"))
        free = FP_REGISTERS - routine.constants - machine.latency("fma") * routine.payload.watches
        return Width(enough, most, max(enough, min(most, free // fp)))


def bank_crowding(routine: Routine, loop: Loop, machine: Machine) -> float:
    """How many times as long streams take that walk `loop`, if that keeps them in few banks."""
    elements = ((routine.payload.element(a), s) for a, s in loop.strides.items())
    words = (s * size_bytes(of) // WORD_BYTES for of, s in elements if isinstance(s, int))
    shared = max((gcd(n, machine.tcdm_banks) for n in words if n), default=1)
    return 1 + 2 * (shared - 1) / machine.tcdm_banks


def _most_chains(routine: Routine, width: Width, machine: Machine) -> int:
    # One block's last step and the next one's first must fit the sequencer's buffer together.
    between_loops = 2 * max(1, routine.slots) + 1.5 * routine.packing.across
    fit = int((machine.frep_depth - 1) / between_loops)
    return min(width.roomy, max(width.enough, min(fit, 3 * width.enough)))


def _blocks(bound: int, least: int, most: int, wanted: int) -> list[tuple[int, int]]:
    """At most two runs of (iterations, chains) that cover `bound`, with enough chains in each."""
    if wanted:
        left = bound % wanted
        if left < least and wanted + left <= most and bound > wanted and left:
            left += wanted
        return [run for run in ((bound - left, wanted), (left, left)) if run[0]]
    if bound <= most:
        return [(bound, bound)]
    for chains in sorted(range(least, most + 1), key=lambda n: (n % 2, -n)):
        if bound % chains == 0:
            return [(bound, chains)]
    count = -(-bound // most)
    narrow, wide_count = divmod(bound, count)
    return [(wide_count * (narrow + 1), narrow + 1), ((count - wide_count) * narrow, narrow)]


class Interleaver:
    """Decides on the chains of one routine."""

    def __init__(self, routine: Routine, space: Space, machine: Machine) -> None:
        self.routine = routine
        self.machine = machine
        self.width = Width.of(routine, space, machine)
        self.most = _most_chains(routine, self.width, machine)
        self.least = self.width.enough
        self.shares_movers = False
        if not space.ordered:
            # Every chain also holds the values that stay the same along its row.
            self.most = min(self.most, self.width.enough + 1)
            self._consider_sharing(space)

    def _consider_sharing(self, space: Space) -> None:
        """Inputs that share movers take turns by the block, so that needs chains in any nest."""
        routine, width, payload = self.routine, self.width, self.routine.payload
        inputs = [
            a for a in routine.read if a in space.loops[-1].strides and self._streams(space, a)
        ]
        if len(inputs) < self.machine.streams or width.most < 2:
            return
        many = min(_MOST_SHARING_CHAINS, _MOST_SHARING_SLOTS // max(1, routine.slots))
        most = max(width.enough, min(many, max(width.roomy, width.most * 4 // 5)))
        if (sharing := share_movers(routine, space, inputs, most)) is None:
            return
        self.shares_movers, self.least, self.most = True, max(self.least, most * 2 // 3), most
        moves = sum(len(routine.users[routine.block.args[a]]) > 1 for a in inputs)
        moves += sum(map(reads_destination, routine.results.values()))
        fit = min(self.machine.frep_depth // (routine.slots + moves), width.roomy)
        streamed = sharing.taps == len(inputs) and len(payload.outputs) == 1
        if streamed and not sharing.launch_slots and fit >= width.enough:
            self.least, self.most = width.enough, fit  # An FREP costs nothing, however short.

    def _streams(self, space: Space, argument: int) -> bool:
        whole = argument in self.routine.packing.whole
        return argument in space.near and (whole or self.routine.payload.streams_alone(argument))

    def choose_loop(self, space: Space) -> int | None:
        """The parallel loop to take chains from."""
        candidates = range(len(space.parallel))
        if self.width.most == 1 or self.routine.payload.lookups:  # Indices go in their own order.
            return None
        for index in candidates:
            chosen = space.loops[index].origin == space.schedule.interleaved_loop
            if chosen and space.schedule.chains != 1:
                return index
        if self.shares_movers:
            return max(reversed(candidates), key=lambda d: self._block_quality(space.loops[d]))
        if not space.ordered:
            return len(space.loops) - 2 if self._has_short_rows(space) else None
        return min((*reversed(candidates), None), key=lambda index: self._cost(space, index))

    def _block_quality(self, loop: Loop) -> float:
        """Blocks should be long, and their words in different banks."""
        return min(nominal(loop.bound), self.least) / bank_crowding(
            self.routine, loop, self.machine
        )

    def _has_short_rows(self, space: Space) -> bool:
        """Whether the work done once a row, which has nothing to overlap with, costs too much."""
        if len(space.loops) < 2:
            return False
        routine, (rows, row) = self.routine, space.loops[-2:]
        once = rows.strides.keys() - row.strides.keys()
        reached = ((op, routine.feeding(op)) for op in routine.ops)
        slots = sum(
            issue_slots(op) for op, used in reached if used & once and used.isdisjoint(row.strides)
        )
        stalls = (slots + 2) * (self.machine.latency("fma") - 1)
        return slots > 0 and 8 * stalls > nominal(row.bound) * (routine.slots - slots)

    def _runs(self, asked: int, bound: int) -> list[tuple[int, int]]:
        wanted = min(asked, self.width.most, self.machine.stream_max_repeat)
        return _blocks(bound, self.least, max(self.most, wanted), wanted)

    def _cost(self, space: Space, index: int | None) -> float:
        """Cycles beyond the payload's own, roughly."""
        payload, latency = self.routine.payload, self.machine.latency("fma")
        loop = NO_CHAINS if index is None else space.loops[index]
        steps, bound = nominal_trips(space.ordered), nominal(loop.bound)
        others = nominal_trips(space.parallel) / bound
        cycles = 0.0
        for iterations, chains in self._runs(space.chains_of(loop), bound):
            each = 0.0
            for a in self.routine.read:
                if a in payload.buffers and a in space.loops[-1].strides:
                    shared = 1 if a in loop.strides else chains
                    each += steps * (CONFLICT_CYCLES if self._streams(space, a) else 1) / shared
            if chains < self.width.enough:
                stalls = steps * (latency / chains - 1)
                splits = can_reorder(payload, space)
                each += min(stalls, 3 * latency / chains) if splits else stalls
            if self.routine.packing.across:
                paired = all(loop.stride(a) == 1 for a in accumulated(payload, space))
                each += 0.5 * (not paired or chains % 2)
            cycles += SEGMENT_CYCLES + others * iterations * (each + 1 / chains)
        return cycles

    def is_one_block(self, space: Space, index: int | None) -> bool:
        """Whether the chains are all that there is of the parallel loops."""
        if index is None or len(space.parallel) > 1:
            return not space.parallel
        loop = space.loops[index]
        return isinstance(n := loop.bound, int) and self._runs(space.chains_of(loop), n) == [(n, n)]

    def segments(
        self, build: IndexBuilder, space: Space, index: int | None
    ) -> Iterator[tuple[Space, Loop]]:
        """Parts of the space, each with its chains. Loop `index` counts the blocks of chains."""
        if index is None:
            yield space, NO_CHAINS
            return
        loop = space.loops[index]
        asked, bound = space.chains_of(loop), loop.bound
        static = isinstance(bound, int)
        runs = self._runs(asked, bound) if static else self._dynamic_runs(build, asked, bound)
        start: Size = 0
        for iterations, chains in runs:
            if iterations != 0:
                part = space.slice(build, index, start, iterations)
                blocks = part.with_loop(index, part.loops[index].blocks(build, chains))
                yield blocks, replace(loop, bound=chains) if chains > 1 else NO_CHAINS
                start = build.add(start, iterations)

    def _dynamic_runs(
        self, build: IndexBuilder, asked: int, left: Size
    ) -> Iterator[tuple[Size, int]]:
        """Wide blocks, then narrower ones for what is left, then single iterations."""
        enough = self.width.enough
        wide = self._runs(asked, asked)[0][1] if asked else min(2 * enough, self.most)
        for chains in (wide, enough, 1):
            if facts(left).most >= chains:
                rest = build.rem(left, chains)
                yield build.mul(build.div(left, chains), chains), chains
                left = rest


def choose_copies(width: Width, chains: int, slots: int, trips: Size, in_frep: bool) -> int:
    """How many iterations of the innermost loop to run side by side, if they are independent.

    `slots` is what one chain issues for one of them.
    """
    enough = -(-width.enough // chains)
    roomy = max(1, width.roomy // chains)
    if not in_frep and 2 * enough * chains * slots <= MOST_DOUBLED_SLOTS:
        enough = max(enough, min(2 * enough, roomy))  # Spread the cost of the loop's branch.
    enough = min(enough, max(1, width.most // chains), facts(trips).most)
    if not isinstance(trips, int) or enough == 1:
        return enough

    def cycles(copies: int) -> int:
        whole, left = divmod(trips, copies)
        return whole * copies + (max(left, width.enough // chains) if left else 0)

    return min(range(enough, max(enough, min(roomy, enough + 3)) + 1), key=cycles)
