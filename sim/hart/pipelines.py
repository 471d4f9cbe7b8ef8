"""The FPU's pipelines, and the one port through which their results leave."""

from typing import Annotated

from isa.machine import Machine
from sim.handshake import next_priority, tree_winner
from sim.native import inline, trailing_zeros, u32, u64
from sim.op import UNITS, Unit

MAX_STAGES = 16
SLOTS = UNITS * MAX_STAGES

# Flags beside a result's register number.
REGISTER_MASK = 31
TO_INTEGER = 32
TO_STREAM = 64


class Pipelines:
    """Each is a queue with a place per stage, because a stalled result lets gaps close behind it.

    A result is computed when its instruction issues, and waits here until it is due.
    """

    def __init__(self, machine: Machine) -> None:
        self._stages: Annotated[list[u32], UNITS]
        self._places: Annotated[list[u32], UNITS]
        for name, unit in Unit.__members__.items():
            self._stages[unit] = machine.latency(name.lower()) - 1
            self._places[unit] = 1 if unit == Unit.FDIV else self._stages[unit]
        self._firsts: Annotated[list[u32], UNITS]
        self._counts: Annotated[list[u32], UNITS]
        self.occupied: u32 = 0
        self._finished: u32 = 0
        self._priority: u32 = 0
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
        self._finished = 0
        units: u32 = self.occupied
        while units:
            unit: u32 = trailing_zeros(units)
            units &= units - 1
            self._finished |= u32(self._due[unit * MAX_STAGES + self._firsts[unit]] <= now) << unit
        self.has_result = self._finished != 0
        if self.has_result:
            unit = tree_winner(self._finished, self._priority)
            self.slot = unit * MAX_STAGES + self._firsts[unit]

    @inline
    def remove(self) -> None:
        """The selected result leaves."""
        unit: u32 = self.slot // MAX_STAGES
        self._priority = next_priority(self._finished, self._priority)
        self._firsts[unit] = (self._firsts[unit] + 1) % MAX_STAGES
        self._counts[unit] -= 1
        if not self._counts[unit]:
            self.occupied &= ~(1 << unit)

    @inline
    def has_room(self, unit: Unit) -> bool:
        return self._counts[unit] < self._places[unit]

    @inline
    def insert(self, unit: Unit, now: u64) -> u32:
        """Returns the slot, for the caller to fill."""
        slot: u32 = unit * MAX_STAGES + (self._firsts[unit] + self._counts[unit]) % MAX_STAGES
        self._due[slot] = now + self._stages[unit]
        self._counts[unit] += 1
        self.occupied |= 1 << unit
        return slot
