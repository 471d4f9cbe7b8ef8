"""Works out which transfers the DMA hart has waited for, from what it does with the DMA's status.

Reading a completed id of 7 proves nothing: the program might have gone on at 5 as well. So the id
is followed through additions and subtractions to the branch that tests it, and counts as the least
value that would have sent the branch the same way. `bltu id, 5, poll` waits for id 5.

A wait's target can come from an earlier reading, as in `base = id; launch; wait for base + 1`. That
reading is then taken at its least too. If it could have lagged, the wait ends a transfer early.

An id that is used in any other way, such as stored, counts as it was read.
"""

from collections import deque
from typing import Annotated, Any

from snitch_sim.native import i32, i64, inline, u32, u64
from snitch_sim.op import Kind, Op
from snitch_sim.shared.clocks import Clocks

ID_AFTER_RESET = 1
NO_STORE = 1 << 62
ADDI = 0x13
ADDI_MASK = 0x707F
ADD = 0x33
SUB = 0x4000_0033
ADD_MASK = 0xFE00_707F


class Reading:
    """Of the completed id."""

    value: u32
    least: u32
    """What it would have been on the slowest memory, given the branches taken so far."""
    uncounted: u32
    """The id less this is a number of transfers that move something."""
    cycle: u64


def _branches(word: u32, a: u32, b: u32) -> bool:
    """`funct3` has a bit each for *less than*, *unsigned* and *not*."""
    holds: bool = a == b
    if word >> 14 & 1:
        holds = a < b if word >> 13 & 1 else i32(a) < i32(b)
    return holds != (word >> 12 & 1 != 0)


class DmaWaits:
    """Transfers that move something are counted from 1, in the order of their launch."""

    def __init__(self, clocks: Clocks, hart: u32, lone: bool) -> None:
        self._hart: u32 = hart
        self._lone: bool = lone
        self._clocks: Clocks = clocks
        self.launched: u64 = 0
        self.awaited: u64 = 0
        self._launch_cycles: deque[int] = deque()  # of those not yet awaited
        self.counted: u64 = 0  # sure to be in the completed id
        self._before_stores: u64 = NO_STORE  # those before the latest run of writes to DRAM
        self._outward: deque[int] = deque()  # those not yet awaited that write outside the cluster
        self._uncounted: u32 = ID_AFTER_RESET
        # With an id of `value - n`, a register would hold `offset - slope * n` more than it does.
        self._followed: u32 = 0
        self._readings: list[Any] = [None] * 32
        self._slopes: Annotated[list[u32], 32]
        self._offsets: Annotated[list[u32], 32]

    def launch(self, from_dram: bool, to_dram: bool, outward: bool, issued_at: u64) -> None:
        """A read of DRAM takes as long as the answers to the writes before it."""
        if from_dram:
            self._before_stores = NO_STORE
        if to_dram:
            self._before_stores = min(self._before_stores, self.launched)
        self.launched += 1
        self._launch_cycles.append(issued_at)
        if outward and not self._lone:
            self._outward.append(self.launched)

    def launch_empty(self, rows: u32) -> None:
        self._uncounted += max(rows, 1)

    def see_idle(self, now: u64) -> None:
        """The data is then safe, but the id still waits for DRAM's answers.

        Beside other clusters, what has left this one can wait behind their bursts.
        """
        safe: u64 = self._outward[0] - 1 if self._outward else self.launched
        self.counted = max(self.counted, min(safe, self._before_stores))
        self._await(safe, now)

    def read_id(self, register: u32, value: u32, now: u64) -> None:
        reading: Reading = Reading.__new__(Reading)
        reading.value = value
        reading.least = min(value, u32(self.counted) + self._uncounted)
        reading.uncounted = self._uncounted
        reading.cycle = now
        self._assign(register, reading, 1, 0)

    @inline
    def follow(self, op: Op, a: u32, b: u32, now: u64) -> None:
        """To be told of each instruction that the DMA hart issues."""
        if self._followed & (1 << op.rs1 | 1 << op.rs2):
            self.follow_use(op, a, b, now)
        elif op.writes_at_issue or op.writes_later:
            self._followed &= ~(1 << op.rd)

    def follow_use(self, op: Op, a: u32, b: u32, now: u64) -> None:
        first: Reading = self._readings[op.rs1 if self._followed >> op.rs1 & 1 else op.rs2]
        second: Reading = self._readings[op.rs2 if self._followed >> op.rs2 & 1 else op.rs1]
        latest: Reading = first if first.cycle > second.cycle else second
        slope_a: u32 = self._slope(op.rs1, latest)
        slope_b: u32 = self._slope(op.rs2, latest)
        offset_a: u32 = self._offset(op.rs1, latest)
        offset_b: u32 = self._offset(op.rs2, latest)
        if op.word & ADDI_MASK == ADDI or op.word & ADD_MASK == ADD:
            self._assign(op.rd, latest, slope_a + slope_b, offset_a + offset_b)
        elif op.word & ADD_MASK == SUB:
            self._assign(op.rd, latest, slope_a - slope_b, offset_a - offset_b)
        elif op.kind == Kind.BRANCH:
            taken: bool = _branches(op.word, a, b)
            lag: u32 = latest.value - latest.least + 1
            while lag:
                lag -= 1
                lagging_a: u32 = a + offset_a - slope_a * lag
                if _branches(op.word, lagging_a, b + offset_b - slope_b * lag) == taken:
                    self._confirm(latest, latest.value - lag, now)
                    return
        else:
            self._confirm(first, first.value, now)
            self._confirm(second, second.value, now)
            if op.writes_at_issue or op.writes_later:
                self._followed &= ~(1 << op.rd)

    def _slope(self, register: u32, latest: Reading) -> u32:
        if self._followed >> register & 1 and self._readings[register] is latest:
            return self._slopes[register]
        return 0

    def _offset(self, register: u32, latest: Reading) -> u32:
        if not self._followed >> register & 1:
            return 0
        reading: Reading = self._readings[register]
        lag: u32 = 0 if reading is latest else reading.value - reading.least
        return self._offsets[register] - self._slopes[register] * lag

    def _assign(self, register: u32, reading: Reading, slope: u32, offset: u32) -> None:
        self._followed |= 1 << register & ~1
        self._readings[register] = reading
        self._slopes[register] = slope
        self._offsets[register] = offset

    def _confirm(self, reading: Reading, least: u32, now: u64) -> None:
        reading.least = least
        transfers: i64 = i64(least) - reading.uncounted
        if transfers > i64(self.counted):
            self.counted = transfers
            self._await(self.counted, now)

    def _await(self, transfers: u64, now: u64) -> None:
        launched_at: u64 = 0
        while self.awaited < transfers:
            self.awaited += 1
            launched_at = self._launch_cycles.popleft()
        while self._outward and self._outward[0] <= transfers:
            self._outward.popleft()
        if launched_at:
            self._clocks.complete_transfers(self._hart, launched_at, now)
