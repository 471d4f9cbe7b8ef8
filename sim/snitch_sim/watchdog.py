"""Notices that the clusters can make no more progress, even while harts keep polling."""

from typing import Annotated

from snitch_sim.cluster import Cluster
from snitch_sim.counters import Cause
from snitch_sim.hart.hart import Hart
from snitch_sim.native import trailing_zeros, u32, u64
from snitch_sim.shared.clocks import MAX_LANES


class Watchdog:
    """They are stuck if nothing changes outside the cores, and each core is either stalled or back
    at the PC and registers that it had before.
    """

    def __init__(self, clusters: list[Cluster], harts: list[Hart]) -> None:
        self._clusters: list[Cluster] = clusters
        self._harts: list[Hart] = harts
        self._effects: u64 = 0
        self._pcs: Annotated[list[u32], MAX_LANES]
        self._registers: Annotated[list[u32], MAX_LANES * 32]
        self._moved: Annotated[list[bool], MAX_LANES]  # has issued since the snapshot
        self._returned: Annotated[list[bool], MAX_LANES]
        self.watching: bool = False

    def is_stuck(self) -> bool:
        """To be called at intervals that are much longer than any latency."""
        effects: u64 = self._count_effects()
        quiet: bool = effects == self._effects
        stuck: bool = quiet and self.watching
        self._effects = effects
        self.watching = quiet
        hart: Hart
        index: u32
        for hart in self._harts:
            stuck &= self._moved[hart.number] == self._returned[hart.number]
            self._moved[hart.number] = self._returned[hart.number] = False
            self._pcs[hart.number] = hart.core.pc
            for index in range(32):
                self._registers[hart.number * 32 + index] = hart.core.registers[index]
        return stuck

    def observe(self, busy_clusters: u64) -> None:
        """To be called in each cycle while `watching`."""
        hart: Hart
        while busy_clusters:
            cluster: Cluster = self._clusters[trailing_zeros(busy_clusters)]
            busy_clusters &= busy_clusters - 1
            for hart in cluster.harts:
                if hart.core.cause == Cause.INTEGER_ISSUE:
                    self._moved[hart.number] = True
                if self._moved[hart.number] and self._is_as_before(hart):
                    self._returned[hart.number] = True

    def _is_as_before(self, hart: Hart) -> bool:
        if hart.core.pc != self._pcs[hart.number]:
            return False
        index: u32
        for index in range(32):
            if hart.core.registers[index] != self._registers[hart.number * 32 + index]:
                return False
        return True

    def _count_effects(self) -> u64:
        effects: u64 = 0
        cluster: Cluster
        for cluster in self._clusters:
            effects += cluster.memory.changes + cluster.dma.backend.bytes_moved
        hart: Hart
        for hart in self._harts:
            effects += hart.fpss.issues + hart.core.csrs.clock_reads
        return effects
