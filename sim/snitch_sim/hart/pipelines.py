"""The FPU's pipelines, and the one port through which their results leave."""

from typing import Annotated

from snitch_isa.machine import Machine
from snitch_sim.fp.operation import SOURCE_SHIFT, Width
from snitch_sim.handshake import next_priority, tree_winner
from snitch_sim.native import bit_length, inline, trailing_zeros, u8, u32, u64
from snitch_sim.op import PIPELINES, UNITS, Unit

MAX_PLACES = 16
WIDTHS = 4

# A result takes four words, side by side so that they share a line of the host's cache.
DUE = 0
VALUE = 1
ORDER = 2
DETAILS = 3  # from the top: PC, exception flags, target
RESULT_WORDS = 4

# A target is a register number with these flags.
REGISTER_MASK = 31
TO_INTEGER = 32
TO_STREAM = 64
TARGET_BITS = 8


class Pipelines:
    """Each is a queue with a place per stage, because a stalled result lets gaps close behind it.

    A result is computed when its instruction issues, and waits here until it is due.
    """

    def __init__(self, machine: Machine) -> None:
        self.occupied: u32 = 0
        self.has_result: bool = False
        self.target: u32 = 0
        self._selected: u32 = 0
        self._slot: u32 = 0
        self._finished: u32 = 0
        self._priority: u32 = 0
        self._format_priority: u32 = 0
        self._firsts: Annotated[list[u32], PIPELINES]
        self._counts: Annotated[list[u32], PIPELINES]
        self._wraps: Annotated[list[u32], PIPELINES]
        self._places: Annotated[list[u32], PIPELINES]
        self._stages: Annotated[list[u32], PIPELINES]
        self._results: Annotated[list[u64], PIPELINES * MAX_PLACES * RESULT_WORDS]
        self._division_stages: Annotated[list[u32], WIDTHS]
        self._divider_free_at: u64 = 0
        latencies = machine.latency_cycles
        self._division_stages[Width.DOUBLE] = latencies.fdiv - 1
        self._division_stages[Width.SINGLE] = latencies.fdiv_f32 - 1
        self._division_stages[Width.HALF] = latencies.fdiv_f16 - 1
        self._division_stages[Width.BYTE] = latencies.fdiv_f16 - 1
        for index in range(PIPELINES):
            unit = Unit(index) if index < UNITS else Unit(Unit.FCMP)
            self._stages[index] = machine.latency(unit.name.lower()) - 1
            self._places[index] = 2 if index == Unit.FDIV else self._stages[index]
            self._wraps[index] = (1 << bit_length(self._places[index] - 1)) - 1

    @inline
    def select(self, now: u64) -> None:
        """Sets `has_result` for this cycle, and picks the result that the accessors describe."""
        if self.occupied == 1 << Unit.FMA:  # the usual case, with nothing to arbitrate
            self._finished = self.occupied
            self._selected = Unit.FMA
            self._slot = self._slot_of(Unit.FMA, 0)
            self.has_result = self._results[self._slot + DUE] <= now
        elif self.occupied:
            self._arbitrate(now)
        else:
            self.has_result = False
        self.target = u8(self._results[self._slot + DETAILS]) if self.has_result else 0

    def _arbitrate(self, now: u64) -> None:
        finished: u32 = 0
        pipeline: u32 = 0
        remaining: u32 = self.occupied
        while remaining:
            pipeline = trailing_zeros(remaining)
            remaining &= remaining - 1
            finished |= u32(self._results[self._slot_of(pipeline, 0) + DUE] <= now) << pipeline
        self.has_result = finished != 0
        if not finished:
            return
        self._finished = finished
        if finished != 1 << pipeline:
            pipeline = tree_winner(self._finished_units(), self._priority)
            if pipeline == Unit.FCMP:
                pipeline = UNITS + tree_winner(finished >> UNITS, self._format_priority)
        self._selected = pipeline
        self._slot = self._slot_of(pipeline, 0)

    @inline
    def value(self) -> u64:
        return self._results[self._slot + VALUE]

    @inline
    def order(self) -> u64:
        return self._results[self._slot + ORDER]

    @inline
    def flags(self) -> u32:
        return u32(self._results[self._slot + DETAILS]) >> TARGET_BITS

    def pc(self) -> u32:
        return self._results[self._slot + DETAILS] >> 32

    @inline
    def remove(self) -> None:
        """The selected result leaves."""
        pipeline: u32 = self._selected
        if self._finished == 1 << Unit.FMA:
            self._priority = Unit.FMA
        else:
            self._priority = next_priority(self._finished_units(), self._priority)
            if pipeline >= UNITS:
                formats: u32 = self._finished >> UNITS
                self._format_priority = next_priority(formats, self._format_priority)
        self._firsts[pipeline] += 1
        self._counts[pipeline] -= 1
        if not self._counts[pipeline]:
            self.occupied &= ~(1 << pipeline)

    @inline
    def has_room(self, pipeline: u32, now: u64) -> bool:
        if pipeline == Unit.FDIV and now < self._divider_free_at:
            return False
        return self._counts[pipeline] < self._places[pipeline]

    def start_division(self, operation: u32, now: u64) -> None:
        """Before `insert`. The divider starts on the next while a result is in its last stage."""
        self._stages[Unit.FDIV] = self._division_stages[operation >> SOURCE_SHIFT & 3]
        self._divider_free_at = now + self._stages[Unit.FDIV] - 1

    @inline
    def insert(
        self, pipeline: u32, target: u32, value: u64, flags: u32, order: u64, pc: u32, now: u64
    ) -> None:
        slot: u32 = self._slot_of(pipeline, self._counts[pipeline])
        self._results[slot + DUE] = now + self._stages[pipeline]
        self._results[slot + VALUE] = value
        self._results[slot + ORDER] = order
        self._results[slot + DETAILS] = u64(pc) << 32 | flags << TARGET_BITS | target
        self._counts[pipeline] += 1
        self.occupied |= 1 << pipeline

    @inline
    def _slot_of(self, pipeline: u32, position: u32) -> u32:
        place: u32 = (self._firsts[pipeline] + position) & self._wraps[pipeline]
        return (pipeline * MAX_PLACES + place) * RESULT_WORDS

    @inline
    def _finished_units(self) -> u32:
        return self._finished % (1 << UNITS) | u32(self._finished >> UNITS != 0) << Unit.FCMP
