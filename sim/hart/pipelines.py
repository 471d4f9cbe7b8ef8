"""The FPU's pipelines, and the one port through which their results leave."""

from typing import Annotated

from isa.machine import Machine
from sim.handshake import next_priority, tree_winner
from sim.native import inline, trailing_zeros, u32, u64
from sim.op import PIPELINES, UNITS, Unit

MAX_STAGES = 16
SLOTS = PIPELINES * MAX_STAGES

# Flags beside a result's register number.
REGISTER_MASK = 31
TO_INTEGER = 32
TO_STREAM = 64


class Pipelines:
    """Each is a queue with a place per stage, because a stalled result lets gaps close behind it.

    A result is computed when its instruction issues, and waits here until it is due.
    """

    def __init__(self, machine: Machine) -> None:
        self._stages: Annotated[list[u32], PIPELINES]
        self._places: Annotated[list[u32], PIPELINES]
        for index in range(PIPELINES):
            unit = Unit(index) if index < UNITS else Unit(Unit.FCMP)
            self._stages[index] = machine.latency(unit.name.lower()) - 1
            self._places[index] = 1 if index == Unit.FDIV else self._stages[index]
        self._firsts: Annotated[list[u32], PIPELINES]
        self._counts: Annotated[list[u32], PIPELINES]
        self.occupied: u32 = 0
        self._finished: u32 = 0
        self._priority: u32 = 0
        self._format_priority: u32 = 0
        self._due: Annotated[list[u64], SLOTS]
        self.values: Annotated[list[u64], SLOTS]
        self.flags: Annotated[list[u32], SLOTS]
        self.targets: Annotated[list[u32], SLOTS]
        self.orders: Annotated[list[u64], SLOTS]
        self.pcs: Annotated[list[u32], SLOTS]
        self.has_result: bool = False
        self.slot: u32 = 0

    @inline
    def select(self, now: u64) -> None:
        """Sets `has_result` and its `slot` for this cycle."""
        finished: u32 = 0
        remaining: u32 = self.occupied
        while remaining:
            pipeline: u32 = trailing_zeros(remaining)
            remaining &= remaining - 1
            finished |= u32(self._due[self._first_slot(pipeline)] <= now) << pipeline
        self.has_result = finished != 0
        if finished:
            self._finished = finished
            pipeline = tree_winner(self._finished_units(), self._priority)
            if pipeline == Unit.FCMP:
                pipeline = UNITS + tree_winner(finished >> UNITS, self._format_priority)
            self.slot = self._first_slot(pipeline)

    @inline
    def remove(self) -> None:
        """The selected result leaves."""
        pipeline: u32 = self.slot // MAX_STAGES
        self._priority = next_priority(self._finished_units(), self._priority)
        if pipeline >= UNITS:
            self._format_priority = next_priority(self._finished >> UNITS, self._format_priority)
        self._firsts[pipeline] = (self._firsts[pipeline] + 1) % MAX_STAGES
        self._counts[pipeline] -= 1
        if not self._counts[pipeline]:
            self.occupied &= ~(1 << pipeline)

    @inline
    def has_room(self, pipeline: u32) -> bool:
        return self._counts[pipeline] < self._places[pipeline]

    @inline
    def insert(self, pipeline: u32, now: u64) -> u32:
        """Returns the slot, for the caller to fill."""
        place: u32 = (self._firsts[pipeline] + self._counts[pipeline]) % MAX_STAGES
        slot: u32 = pipeline * MAX_STAGES + place
        self._due[slot] = now + self._stages[pipeline]
        self._counts[pipeline] += 1
        self.occupied |= 1 << pipeline
        return slot

    @inline
    def _first_slot(self, pipeline: u32) -> u32:
        return pipeline * MAX_STAGES + self._firsts[pipeline]

    @inline
    def _finished_units(self) -> u32:
        return self._finished % (1 << UNITS) | u32(self._finished >> UNITS != 0) << Unit.FCMP
