"""A wide DRAM port as the test bench has it (docs/emulator.md#the-test-bench)."""

from snitch_isa.machine import Machine
from snitch_sim.handshake import Queue
from snitch_sim.native import inline, u32, u64
from snitch_sim.shared.memory import Memory
from snitch_sim.shared.wide_memory import MAX_BURSTS, SPILL, Burst, Channels, WideMemory

BURSTS_IN_FLIGHT = 2  # of each kind
REGISTER_CYCLES = 4  # the part of the latency that the registers below account for


class DramPort:
    """An adapter that limits the bursts in flight, a row of registers, and the memory."""

    def __init__(self, machine: Machine, memory: Memory, edge: Channels) -> None:
        self._edge: Channels = edge
        self._inner: Channels = Channels()
        self._memory: WideMemory = WideMemory(memory, self._inner, 1, True, True)
        self._extra_cycles: u32 = max(machine.dram_latency_cycles - REGISTER_CYCLES, 0)
        self._bytes_per_cycle: u64 = machine.dram_bytes_per_cycle
        self._beat_bytes: u32 = machine.dma_beat_bytes
        self.beats: u64 = 0
        self._free_at_byte: u64 = 0  # time, counted in the bytes that could have moved
        self._read_data: Queue = Queue(SPILL)
        self._acknowledgements: Queue = Queue(MAX_BURSTS)
        self._reads: u32 = 0
        self._beats_returned: u32 = 0
        self._writes: u32 = 0
        self._writes_open: u32 = 0
        self._beats_written: u32 = 0
        self._next_write_at: u64 = 0

    @inline
    def busy(self) -> bool:
        return self._reads + self._writes > 0

    def step(self, now: u64) -> None:
        self._step_reads(now)
        if self._writes or self._edge.write_addresses.count:
            self._step_writes(now)
        self._memory.step(now)
        if self._memory.requesting and self._free_at_byte < (now + 1) * self._bytes_per_cycle:
            start: u64 = max(self._free_at_byte, now * self._bytes_per_cycle)
            self._free_at_byte = start + self._beat_bytes
            self.beats += 1
            self._memory.grant(now)

    def _step_reads(self, now: u64) -> None:
        self._read_data.forward(self._edge.read_data, now)
        burst: Burst = self._inner.read_data.at(0)
        if self._inner.read_data.forward(self._read_data, now):
            self._beats_returned += 1
            if self._beats_returned == burst.read_beats:
                self._beats_returned = 0
                self._reads -= 1
        if self._reads < BURSTS_IN_FLIGHT:
            burst = self._edge.read_addresses.at(0)
            if self._edge.read_addresses.forward(self._inner.read_addresses, now):
                burst.due = now + 1 + self._extra_cycles
                self._reads += 1

    def _step_writes(self, now: u64) -> None:
        burst: Burst = self._edge.write_data.at(0)
        if self._writes_open and self._edge.write_data.forward(self._inner.write_data, now):
            self._beats_written += 1
            if self._beats_written == burst.write_beats:
                self._beats_written = 0
                self._writes_open -= 1
        if self._writes < BURSTS_IN_FLIGHT and now >= self._next_write_at:
            burst = self._edge.write_addresses.at(0)
            if self._edge.write_addresses.forward(self._inner.write_addresses, now):
                self._writes += 1
                self._writes_open += 1
                # The adapter clears the reservations under a burst, one beat in each cycle.
                self._next_write_at = now + burst.write_beats
        if self._acknowledgements.valid(now):
            burst = self._acknowledgements.at(0)
            if burst.due <= now:
                self._acknowledgements.forward(self._edge.acknowledgements, now)
                self._writes -= 1
        burst = self._inner.acknowledgements.at(0)
        if self._inner.acknowledgements.forward(self._acknowledgements, now):
            burst.due = now + 1 + self._extra_cycles
