"""A memory on the wide bus, which turns bursts into one beat in each cycle."""

from snitch_sim.handshake import Queue
from snitch_sim.native import inline, load, pointer, store, u32, u64
from snitch_sim.shared.memory import Memory, Region
from snitch_sim.shared.races import BEAT_WORDS

BLOCK_BYTES = 8 * BEAT_WORDS  # that memory moves at once; a wider bus has two in a beat
SPILL = 2
MAX_BURSTS = 64


class Burst:
    """A read within one 4 KiB page and, for the DMA, the write of the same bytes.

    Each beat travels as another reference to its burst, and every stage counts for itself.
    """

    source: u32
    destination: u32
    size_bytes: u32
    source_region: Region
    destination_region: Region
    source_owner: u32
    """The cluster that has the source; `destination_owner` likewise."""
    destination_owner: u32
    cluster: u32
    """Whose DMA or cache asks."""
    read_beats: u32
    write_beats: u32
    data: bytearray
    data_address: pointer
    is_fetch: bool
    ends_transfer: bool
    order: u64
    origin: u64
    due: u64
    """When slow DRAM may start on the read, and later when it may acknowledge the write."""


@inline
def beat_start(address: u32, beat: u32, beat_bytes: u32) -> u32:
    """Where a beat's bytes start within a burst that starts at `address`."""
    return beat * beat_bytes - (address & (beat_bytes - 1)) if beat else 0


class Channels:
    """The five AXI channels at one place on the bus."""

    def __init__(self) -> None:
        self.read_addresses: Queue = Queue(SPILL)
        self.read_data: Queue = Queue(SPILL)
        self.write_addresses: Queue = Queue(SPILL)
        self.write_data: Queue = Queue(SPILL)
        self.acknowledgements: Queue = Queue(MAX_BURSTS)  # the DMA never holds these up

    @inline
    def has_address(self) -> bool:
        return self.read_addresses.count + self.write_addresses.count > 0


class WideMemory:
    """Serves the reads, the writes or both of `channels`, with `depth` answers outstanding."""

    def __init__(
        self, memory: Memory, channels: Channels, depth: u32, reads: bool, writes: bool
    ) -> None:
        self._beat_bytes: u32 = memory.beat_bytes
        self._memory: Memory = memory
        self._channels: Channels = channels
        self._depth: u32 = depth
        self._reads: bool = reads
        self._writes: bool = writes
        self._reading: Burst = Burst()
        self._writing: Burst = Burst()
        self._reads_left: u32 = 0
        self._writes_left: u32 = 0
        self._chose_write: bool = False
        self._choice_held: bool = False
        self._answers: Queue = Queue(depth)
        self._write_answers: u32 = 0  # one bit for each of `_answers`, the oldest lowest
        self.requesting: bool = False
        self.address: u32 = 0

    def step(self, now: u64) -> None:
        """Pass an answer on, and take the next beat; then `requesting` asks for `grant`."""
        arriving: u32 = self._answers.pushed_at + 1 == now
        backed_up: bool = self._answers.count - arriving == self._depth
        if self._answers.count:
            self._answer(now)
        if self.requesting:
            return
        can_read: bool = self._reads and (self._reads_left > 0 or self._read_is_due(now))
        can_write: bool = (
            self._writes
            and self._channels.write_data.valid(now)
            and (self._writes_left > 0 or self._channels.write_addresses.valid(now))
        )
        if not (can_read or can_write):
            return
        if not self._choice_held:
            self._chose_write = self._prefers_write() if can_read and can_write else can_write
        self._choice_held = backed_up or self._answers.count == self._depth
        if not self._choice_held:
            self._take_beat(now)

    def grant(self, now: u64) -> None:
        self.requesting = False
        burst: Burst = self._writing if self._chose_write else self._reading
        if self._chose_write:
            self._write_answers |= 1 << self._answers.count
            self._answers.push(None if self._writes_left else burst, now)
            if burst.destination_region != Region.ZERO:
                beat: u32 = burst.write_beats - self._writes_left - 1
                self._copy_beat(burst, burst.destination, beat, now)
        else:
            self._answers.push(burst, now)
            if not burst.is_fetch and burst.source_region != Region.ZERO:
                self._copy_beat(burst, burst.source, burst.read_beats - self._reads_left - 1, now)

    def _read_is_due(self, now: u64) -> bool:
        if not self._channels.read_addresses.valid(now):
            return False
        burst: Burst = self._channels.read_addresses.at(0)
        return burst.due <= now

    def _prefers_write(self) -> bool:
        """A write's last beat goes first, then a burst under way; otherwise they take turns."""
        write: Burst = self._channels.write_addresses.at(0)
        read: Burst = self._channels.read_addresses.at(0)
        writes_left: u32 = self._writes_left if self._writes_left else write.write_beats
        reads_left: u32 = self._reads_left if self._reads_left else read.read_beats
        if (writes_left == 1 and reads_left > 1) or self._writes_left:
            return True
        return not self._reads_left and not self._chose_write

    def _take_beat(self, now: u64) -> None:
        self.requesting = True
        if self._chose_write:
            self._channels.write_data.pop(now)
            if not self._writes_left:
                self._writing = self._channels.write_addresses.pop(now)
                self._writes_left = self._writing.write_beats
            done: u32 = self._writing.write_beats - self._writes_left
            self.address = self._writing.destination + done * self._beat_bytes
            self._writes_left -= 1
        else:
            if not self._reads_left:
                self._reading = self._channels.read_addresses.pop(now)
                self._reads_left = self._reading.read_beats
            done = self._reading.read_beats - self._reads_left
            self.address = self._reading.source + done * self._beat_bytes
            self._reads_left -= 1

    def _answer(self, now: u64) -> None:
        if self._write_answers & 1:
            finished = self._answers.pop(now)
            if finished is not None:
                self._channels.acknowledgements.push(finished, now)
        elif not self._answers.forward(self._channels.read_data, now):
            return
        self._write_answers >>= 1

    def _copy_beat(self, burst: Burst, start: u32, beat: u32, now: u64) -> None:
        """Between memory and the burst: a whole block at once, or else word by word."""
        offset: u32 = beat_start(start, beat, self._beat_bytes)
        end: u32 = min(beat_start(start, beat + 1, self._beat_bytes), burst.size_bytes)
        while offset < end:
            address: u32 = start + offset
            data: pointer = burst.data_address + offset
            size_bytes: u32 = min(8 - address % 8, end - offset)
            if end - offset >= BLOCK_BYTES and address % BLOCK_BYTES == 0:
                size_bytes = BLOCK_BYTES
                if self._chose_write:
                    self._memory.write_beat(address, data, burst.order, burst.origin, now)
                else:
                    self._memory.read_beat(address, data, burst.order, burst.origin, now)
            elif self._chose_write:
                value: u64 = load(data, size_bytes)
                self._memory.write(address, size_bytes, value, burst.order, burst.origin, now)
            else:
                value = self._memory.read(address, size_bytes, burst.order, burst.origin, now)
                store(data, size_bytes, value)
            offset += size_bytes
