"""A cluster's wide crossbar, with the TCDM and the zero memory behind it."""

from typing import Annotated

from snitch_sim.handshake import next_priority, tree_winner
from snitch_sim.native import u32, u64
from snitch_sim.shared.banks import MAX_BANKS, Banks
from snitch_sim.shared.crossbar import (
    FROM_CACHE,
    FROM_DMA,
    FROM_OUTSIDE,
    TO_OUTSIDE,
    TO_TCDM,
    TO_ZERO,
    Crossbar,
)
from snitch_sim.shared.memory import Memory
from snitch_sim.shared.wide_memory import Channels, WideMemory

# Inputs of the arbiter before each superbank.
BOTH_PORTS = 3


class WideBus:
    def __init__(self, memory: Memory, banks: Banks) -> None:
        self._banks: Banks = banks
        self._crossbar: Crossbar = Crossbar(memory.cluster, FROM_CACHE + 1, TO_ZERO + 1)
        self.dma: Channels = self._crossbar.inputs[FROM_DMA].channels
        self.fetch: Channels = self._crossbar.inputs[FROM_CACHE].channels
        self.entry: Channels = self._crossbar.inputs[FROM_OUTSIDE].channels
        self.exit: Channels = self._crossbar.targets[TO_OUTSIDE].channels
        tcdm: Channels = self._crossbar.targets[TO_TCDM].channels
        zero: Channels = self._crossbar.targets[TO_ZERO].channels
        self._tcdm_reader: WideMemory = WideMemory(memory, tcdm, 2, True, False)
        self._tcdm_writer: WideMemory = WideMemory(memory, tcdm, 2, False, True)
        self._zero_memory: WideMemory = WideMemory(memory, zero, 1, True, True)
        self._superbank_priority: Annotated[list[u32], MAX_BANKS]
        self.visitors: u32 = 0  # open bursts of other clusters

    def step(self, now: u64) -> None:
        inputs: u64 = (
            self.entry.has_address() << FROM_OUTSIDE
            | self.dma.has_address() << FROM_DMA
            | self.fetch.has_address() << FROM_CACHE
        )
        self._crossbar.step(inputs, now)
        if self._crossbar.busy >> TO_ZERO & 1:
            self._zero_memory.step(now)
            if self._zero_memory.requesting:
                self._zero_memory.grant(now)
        if self._crossbar.busy >> TO_TCDM & 1:
            self._step_tcdm(now)

    def _step_tcdm(self, now: u64) -> None:
        self._tcdm_reader.step(now)
        self._tcdm_writer.step(now)
        requests: u32 = self._tcdm_reader.requesting + 2 * self._tcdm_writer.requesting
        read_from: u32 = self._banks.superbank(self._tcdm_reader.address)
        if requests == BOTH_PORTS and read_from == self._banks.superbank(self._tcdm_writer.address):
            self._grant_superbank(BOTH_PORTS, read_from, now)
            return
        if requests & 1:
            self._grant_superbank(1, read_from, now)
        if requests & 2:
            self._grant_superbank(2, self._banks.superbank(self._tcdm_writer.address), now)

    def _grant_superbank(self, requests: u32, superbank: u32, now: u64) -> None:
        priority: u32 = self._superbank_priority[superbank]
        self._superbank_priority[superbank] = next_priority(requests, priority)
        port: WideMemory = (
            self._tcdm_writer if tree_winner(requests, priority) else self._tcdm_reader
        )
        self._banks.take_superbank(port.address)
        port.grant(now)
