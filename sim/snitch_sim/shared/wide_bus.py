"""The crossbar from the DMA and the instruction cache to DRAM, the TCDM and the zero memory."""

from typing import Annotated

from snitch_isa.machine import Machine
from snitch_sim.handshake import Arbiter, Queue, next_priority, tree_winner
from snitch_sim.native import u32, u64
from snitch_sim.shared.banks import Banks
from snitch_sim.shared.dram_port import DramPort
from snitch_sim.shared.memory import Memory, Region
from snitch_sim.shared.wide_memory import MAX_BURSTS, Burst, Channels, WideMemory

# Inputs of the arbiter before DRAM.
DMA_INPUT = 1
FETCH_INPUT = 2
# Inputs of the arbiter before each superbank.
BOTH_PORTS = 3
MAX_SUPERBANKS = 8


class WideBus:
    """Every channel has a register on either side of the crossbar.

    The DMA's bursts share one id, so it turns to another memory only once the last has answered.
    """

    def __init__(self, machine: Machine, memory: Memory, banks: Banks) -> None:
        self.dma: Channels = Channels()
        self.fetch: Channels = Channels()
        self._banks: Banks = banks
        self._dram: Channels = Channels()
        self._tcdm: Channels = Channels()
        self._zero: Channels = Channels()
        self._dram_port: DramPort = DramPort(machine, memory, self._dram)
        self._tcdm_reader: WideMemory = WideMemory(memory, self._tcdm, 2, True, False)
        self._tcdm_writer: WideMemory = WideMemory(memory, self._tcdm, 2, False, True)
        self._zero_memory: WideMemory = WideMemory(memory, self._zero, 1, True, True)
        self._dram_arbiter: Arbiter = Arbiter()
        self._superbank_priority: Annotated[list[u32], MAX_SUPERBANKS]
        self._source: Channels = self._dram
        self._reads: u32 = 0
        self._beats_read: u32 = 0
        self._destination: Channels = self._dram
        self._writes: u32 = 0
        self._open_writes: Queue = Queue(MAX_BURSTS)
        self._beats_written: u32 = 0

    def step(self, now: u64) -> None:
        self._route_read_addresses(now)
        self._route_read_data(now)
        self._route_writes(now)
        self._dram_port.step(now)
        if self._source is self._zero or self._destination is self._zero:
            self._zero_memory.step(now)
            if self._zero_memory.requesting:
                self._zero_memory.grant(now)
        self._step_tcdm(now)

    def _channels(self, region: Region) -> Channels:
        if region == Region.TCDM:
            return self._tcdm
        return self._zero if region == Region.ZERO else self._dram

    def _route_read_addresses(self, now: u64) -> None:
        requests: u64 = self.fetch.read_addresses.valid(now) << FETCH_INPUT
        if self.dma.read_addresses.valid(now):
            burst: Burst = self.dma.read_addresses.at(0)
            source: Channels = self._channels(burst.source_region)
            if not self._reads or source is self._source:
                self._source = source
                if source is self._dram:
                    requests |= 1 << DMA_INPUT
                else:
                    self._reads += self.dma.read_addresses.forward(source.read_addresses, now)
        if requests:
            from_dma: bool = self._dram_arbiter.choose(requests) == DMA_INPUT
            master: Channels = self.dma if from_dma else self.fetch
            if master.read_addresses.forward(self._dram.read_addresses, now):
                self._dram_arbiter.grant()
                self._reads += from_dma

    def _route_read_data(self, now: u64) -> None:
        burst: Burst = self._dram.read_data.at(0)
        if self._dram.read_data.valid(now) and burst.is_fetch:
            self._dram.read_data.forward(self.fetch.read_data, now)
            if self._source is self._dram:
                return
        burst = self._source.read_data.at(0)
        if self._source.read_data.forward(self.dma.read_data, now):
            self._beats_read += 1
            if self._beats_read == burst.read_beats:
                self._beats_read = 0
                self._reads -= 1

    def _route_writes(self, now: u64) -> None:
        burst: Burst
        if self.dma.write_addresses.valid(now):
            burst = self.dma.write_addresses.at(0)
            destination: Channels = self._channels(burst.destination_region)
            if not self._writes or destination is self._destination:
                self._destination = destination
                if self.dma.write_addresses.forward(destination.write_addresses, now):
                    self._writes += 1
                    self._open_writes.push(burst, now)
        if self._open_writes.valid(now) and self.dma.write_data.forward(
            self._destination.write_data, now
        ):
            burst = self._open_writes.at(0)
            self._beats_written += 1
            if self._beats_written == burst.write_beats:
                self._beats_written = 0
                self._open_writes.pop(now)
        self._writes -= self._destination.acknowledgements.forward(self.dma.acknowledgements, now)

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
