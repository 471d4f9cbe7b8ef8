"""Notices that the cluster can make no more progress, even while harts keep polling."""

from typing import Annotated

from snitch_sim.counters import Cause
from snitch_sim.hart.hart import Hart
from snitch_sim.native import u32, u64
from snitch_sim.shared.dma import Dma
from snitch_sim.shared.memory import Memory

MAX_HARTS = 32


class Watchdog:
    """The cluster is stuck if nothing changes outside the cores, and each core is either stalled
    or back at the PC and registers that it had before.
    """

    def __init__(self, harts: list[Hart], memory: Memory, dma: Dma) -> None:
        self._harts: list[Hart] = harts
        self._memory: Memory = memory
        self._dma: Dma = dma
        self._effects: u64 = 0
        self._pcs: Annotated[list[u32], MAX_HARTS]
        self._registers: Annotated[list[u32], MAX_HARTS * 32]
        self._moving: u32 = 0  # harts that have issued since the snapshot, one bit each
        self._returned: u32 = 0
        self.watching: bool = False

    def is_stuck(self) -> bool:
        """To be called at intervals that are much longer than any latency."""
        effects: u64 = self._count_effects()
        quiet: bool = effects == self._effects
        stuck: bool = quiet and self.watching and self._moving == self._returned
        self._effects = effects
        self.watching = quiet
        self._moving = self._returned = 0
        hart: Hart
        index: u32
        for hart in self._harts:
            self._pcs[hart.number] = hart.core.pc
            for index in range(32):
                self._registers[hart.number * 32 + index] = hart.core.registers[index]
        return stuck

    def observe(self) -> None:
        """To be called in each cycle while `watching`."""
        hart: Hart
        for hart in self._harts:
            if hart.core.cause == Cause.INTEGER_ISSUE:
                self._moving |= 1 << hart.number
            if self._moving >> hart.number & 1 and self._is_as_before(hart):
                self._returned |= 1 << hart.number

    def _is_as_before(self, hart: Hart) -> bool:
        if hart.core.pc != self._pcs[hart.number]:
            return False
        index: u32
        for index in range(32):
            if hart.core.registers[index] != self._registers[hart.number * 32 + index]:
                return False
        return True

    def _count_effects(self) -> u64:
        effects: u64 = self._memory.changes + self._dma.backend.bytes_moved
        hart: Hart
        for hart in self._harts:
            effects += hart.fpss.issues + hart.core.csrs.clock_reads
        return effects
