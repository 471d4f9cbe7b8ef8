"""The DMA's data path: cuts rows into bursts, and realigns their bytes from read to write."""

from snitch_sim.handshake import Queue
from snitch_sim.native import address_of, inline, u32, u64, u128
from snitch_sim.shared.memory import Memory
from snitch_sim.shared.wide_memory import Burst, Channels

BURSTS_IN_FLIGHT = 24
UNACKNOWLEDGED_BURSTS = 43
PAGE_BYTES = 4096


class DmaBackend:
    """Between read and write, each byte lane has a FIFO of three entries."""

    def __init__(self, memory: Memory, bus: Channels) -> None:
        self._memory: Memory = memory
        self._bus: Channels = bus
        self._beat_bytes: u32 = memory.beat_bytes
        self._all_lanes: u128 = ~u128(0) >> (128 - self._beat_bytes)
        self._source: u32 = 0
        self._destination: u32 = 0
        self._bytes_left: u32 = 0
        self._ends_transfer: bool = False
        self._order: u64 = 0
        self._origin: u64 = 0
        self._read_address: Burst | None = None
        self._reads: Queue = Queue(BURSTS_IN_FLIGHT)
        self._writes: Queue = Queue(BURSTS_IN_FLIGHT)
        self._write_addresses: Queue = Queue(BURSTS_IN_FLIGHT)
        self.unacknowledged: Queue = Queue(UNACKNOWLEDGED_BURSTS)
        self._reads_begun: u32 = 0
        self._offering_write: bool = False
        self._beats_read: u32 = 0
        self._beats_written: u32 = 0
        # The lanes that hold at least one, two and three bytes.
        self._one: u128 = 0
        self._two: u128 = 0
        self._three: u128 = 0
        self.takes_row: bool = False
        self.transfers_written: u64 = 0
        self.bytes_moved: u64 = 0

    @inline
    def busy(self) -> bool:
        """Ends when the last beat leaves, a few cycles before memory acknowledges it."""
        return self._bytes_left > 0 or self._writes.count > 0 or self._write_addresses.count > 0

    def step(self, now: u64) -> bool:
        """Whether a transfer completed. Afterwards `takes_row` says if `start_row` may follow."""
        self._cut_burst(now)
        self._write_beat(now)
        self._read_beat(now)
        # A burst's write address goes out only once its read has begun to deliver.
        if self._reads_begun and not self._offering_write:
            self._reads_begun -= 1
            self._offering_write = True
        if self._offering_write and self._write_addresses.forward(self._bus.write_addresses, now):
            self._offering_write = False
        if not self._bus.acknowledgements.valid(now):
            return False
        self._bus.acknowledgements.pop(now)
        burst: Burst = self.unacknowledged.pop(now)
        return burst.ends_transfer

    def start_row(
        self, source: u32, destination: u32, size_bytes: u32, last: bool, order: u64, origin: u64
    ) -> None:
        self._source = source
        self._destination = destination
        self._bytes_left = size_bytes
        self._ends_transfer = last
        self._order = order
        self._origin = origin

    def _cut_burst(self, now: u64) -> None:
        has_room: bool = (
            self._read_address is None
            and self._reads.ready(now)
            and self._writes.ready(now)
            and self._write_addresses.ready(now)
            and self.unacknowledged.ready(now)
        )
        if has_room and self._bytes_left:
            burst: Burst = self._next_burst()
            self._read_address = burst
            self._reads.push(burst, now)
            self._writes.push(burst, now)
            self._write_addresses.push(burst, now)
            self.unacknowledged.push(burst, now)
        self.takes_row = has_room and not self._bytes_left
        if self._read_address is not None and self._bus.read_addresses.ready(now):
            self._bus.read_addresses.push(self._read_address, now)
            self._read_address = None

    def _next_burst(self) -> Burst:
        into_page: u32 = max(self._source % PAGE_BYTES, self._destination % PAGE_BYTES)
        size_bytes: u32 = min(self._bytes_left, PAGE_BYTES - into_page)
        burst: Burst = Burst.__new__(Burst)
        burst.source = self._source
        burst.destination = self._destination
        burst.size_bytes = size_bytes
        burst.source_region = self._memory.region(self._source)
        burst.destination_region = self._memory.region(self._destination)
        burst.source_owner = self._memory.owner(self._source)
        burst.destination_owner = self._memory.owner(self._destination)
        burst.cluster = self._memory.cluster
        burst.read_beats = self._beats(self._source, size_bytes)
        burst.write_beats = self._beats(self._destination, size_bytes)
        burst.data = bytearray(size_bytes)
        burst.data_address = address_of(burst.data)
        burst.order = self._order
        burst.origin = self._origin
        self._source += size_bytes
        self._destination += size_bytes
        self._bytes_left -= size_bytes
        burst.ends_transfer = self._ends_transfer and not self._bytes_left
        return burst

    def _beats(self, address: u32, size_bytes: u32) -> u32:
        return ((address & (self._beat_bytes - 1)) + size_bytes - 1) // self._beat_bytes + 1

    @inline
    def _lanes(self, address: u32, size_bytes: u32, beat: u32, beat_count: u32) -> u128:
        """The bytes of a burst's beat that belong to the burst."""
        lanes: u128 = self._all_lanes
        if beat == 0:
            lanes &= lanes << (address & (self._beat_bytes - 1))
        tail: u32 = (address + size_bytes) & (self._beat_bytes - 1)
        if beat == beat_count - 1 and tail:
            lanes &= self._all_lanes >> (self._beat_bytes - tail)
        return lanes

    def _write_beat(self, now: u64) -> None:
        if not (self._writes.valid(now) and self._bus.write_data.ready(now)):
            return
        burst: Burst = self._writes.at(0)
        lanes: u128 = self._lanes(
            burst.destination, burst.size_bytes, self._beats_written, burst.write_beats
        )
        if lanes & ~self._one:
            return
        self._one = self._one & ~lanes | self._two & lanes
        self._two = self._two & ~lanes | self._three & lanes
        self._three &= ~lanes
        self._bus.write_data.push(burst, now)
        self._beats_written += 1
        if self._beats_written == burst.write_beats:
            self._beats_written = 0
            self._writes.pop(now)
            self.bytes_moved += burst.size_bytes
            self.transfers_written += burst.ends_transfer

    def _read_beat(self, now: u64) -> None:
        if not self._bus.read_data.valid(now):
            return
        burst: Burst = self._bus.read_data.at(0)
        lanes: u128 = self._lanes(
            burst.source, burst.size_bytes, self._beats_read, burst.read_beats
        )
        shift: u32 = (burst.source - burst.destination) & (self._beat_bytes - 1)
        if shift:
            lanes = (lanes >> shift | lanes << (self._beat_bytes - shift)) & self._all_lanes
        if lanes & self._three:
            return
        self._three |= self._two & lanes
        self._two |= self._one & lanes
        self._one |= lanes
        self._bus.read_data.pop(now)
        self._reads_begun += self._beats_read == 0
        self._beats_read += 1
        if self._beats_read == burst.read_beats:
            self._beats_read = 0
            self._reads.pop(now)
