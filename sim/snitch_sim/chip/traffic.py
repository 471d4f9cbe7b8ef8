"""Transfers that can deadlock the crossbar between clusters (docs/emulator.md#several-clusters).

A read burst that its DMA cannot take yet holds up writes: at DRAM all of them, and at a cluster's
entry those whose addresses wait behind it. Like a race, this is judged by order: two such transfers
are a fault unless the later one's hart knows that the earlier one is complete.
"""

from enum import IntEnum, auto
from typing import Annotated

from snitch_sim.errors import Misuse
from snitch_sim.native import pointer, trailing_zeros, u32, u64
from snitch_sim.shared.clocks import lane_of
from snitch_sim.shared.conflicts import CYCLE_SHIFT, HART_MASK
from snitch_sim.shared.memory import MAX_CLUSTERS, NO_CLUSTER
from snitch_sim.shared.races import Races


class Use(IntEnum):
    """Of a cluster from outside, or of DRAM. There, only a copy within it counts as a read."""

    READ = 0
    WRITE = auto()


IN_DRAM = 1 << NO_CLUSTER
ENTRIES = (MAX_CLUSTERS + 1) * 2 * MAX_CLUSTERS


class Traffic:
    """The latest transfer for each target, use and sender."""

    def __init__(self, clusters: u32, dram_ports: u32, races: Races) -> None:
        self._clusters: u32 = clusters
        self._dram_ports: u32 = dram_ports
        self._races: Races = races
        self._orders: Annotated[list[u64], ENTRIES]
        self._pcs: Annotated[list[u32], ENTRIES]

    def launch(self, cluster: u32, sources: u64, destinations: u64, order: u64, pc: u32) -> None:
        """Each side is a set of the clusters that it lies in, where `NO_CLUSTER` is DRAM."""
        within_dram: bool = sources == IN_DRAM and destinations == IN_DRAM
        own: u64 = 1 << cluster
        if sources != own and destinations != own and not within_dram:
            raise Misuse(
                "the DMA can deadlock when it copies to or from another cluster and neither end is"
                " in its own; go through its own TCDM",
                order & HART_MASK,
                pc,
            )
        sources &= ~own if within_dram else ~(own | IN_DRAM)
        while sources:
            self._use(cluster, trailing_zeros(sources), Use.READ, order, pc)
            sources &= sources - 1
        destinations &= ~own
        while destinations:
            self._use(cluster, trailing_zeros(destinations), Use.WRITE, order, pc)
            destinations &= destinations - 1

    def _use(self, cluster: u32, target: u32, use: Use, order: u64, pc: u32) -> None:
        hart: u32 = order & HART_MASK
        clock: pointer = self._races.clocks.at(hart, order >> CYCLE_SHIFT)
        sender: u32
        for sender in range(self._clusters):
            same_port: bool = sender % self._dram_ports == cluster % self._dram_ports
            if target == NO_CLUSTER and (sender == cluster or not same_port):
                continue
            index: u32 = (target * 2 + 1 - use) * MAX_CLUSTERS + sender
            other: u32 = self._orders[index] & HART_MASK
            if self._orders[index] >> CYCLE_SHIFT > lane_of(clock, other + 1):
                error = Misuse(_explanation(target), hart, pc, (other, self._pcs[index]))
                self._races.conflicts.report_luck(error)
        index = (target * 2 + use) * MAX_CLUSTERS + cluster
        self._orders[index] = order
        self._pcs[index] = pc


def _explanation(target: u32) -> str:
    if target == NO_CLUSTER:
        return (
            "the DMA can deadlock when one cluster copies DRAM to DRAM while another writes DRAM;"
            " go through the TCDM, or put a barrier of those clusters between this and the other"
        )
    return (
        f"the DMA can deadlock when cluster {target} is pushed to and pulled from at once, by this"
        " transfer and the other; between two barriers, only push or only pull"
    )
