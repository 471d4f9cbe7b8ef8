"""A stream job, and the addresses that it visits (docs/hardware.md#streams)."""

from typing import Annotated

from snitch_sim.native import i32, i64, inline, load, u32, u64
from snitch_sim.shared.memory import Memory

DIMENSIONS = 4
REPEAT_MASK = 15
INDEX_WORDS = 3  # that an indirect job fetches ahead


class Job:
    """A mover's registers as they were written; the hardware keeps only some of their bits."""

    repeat: u32
    bounds: Annotated[list[u32], DIMENSIONS]
    strides: Annotated[list[u32], DIMENSIONS]
    index_format: u32
    index_base: u32
    pointer: u32
    dimensions: u32
    writes: bool
    indirect: bool
    order: u64
    pc: u32
    bound_mask: u32
    _counters: Annotated[list[u32], DIMENSIONS]
    exhausted: bool
    """The last address has been generated."""
    # An indirect job keeps its indices at `pointer`, and a FIFO of the words that hold them.
    _index_words: Annotated[list[u64], INDEX_WORDS]
    _index_count: u32
    _index_fetched_at: u64
    _index_byte: u32
    _index_words_left: u32

    def launched(self) -> "Job":
        """A copy that is ready to run."""
        job: Job = Job.__new__(Job)
        job.repeat = self.repeat
        job.bound_mask = self.bound_mask
        dimension: u32
        for dimension in range(DIMENSIONS):
            job.bounds[dimension] = self.bounds[dimension]
            job.strides[dimension] = self.strides[dimension]
        job.index_format = self.index_format
        job.index_base = self.index_base
        job.pointer = self.pointer
        job.dimensions = self.dimensions
        job.writes = self.writes
        job.indirect = self.indirect
        job._index_byte = self.pointer % 8
        if self.indirect:
            last_byte: u32 = (self.bounds[0] & self.bound_mask) << (self.index_format & 3)
            job._index_words_left = (job._index_byte + last_byte) // 8 + 1
        return job

    @inline
    def next_address(self) -> u32:
        address: u32 = self.pointer
        dimension: u32
        for dimension in range(self.dimensions):
            if self._counters[dimension] != self.bounds[dimension] & self.bound_mask:
                self._counters[dimension] += 1
                self.pointer += self.strides[dimension] & ~7
                return address
            self._counters[dimension] = 0
        self.pointer += self.strides[DIMENSIONS - 1] & ~7
        self.exhausted = True
        return address

    @inline
    def wants_indices(self) -> bool:
        return self._index_words_left > 0 and self._index_count < INDEX_WORDS

    def receive_indices(self, memory: Memory, address: u32, now: u64) -> None:
        self._index_words[self._index_count] = load(memory.host(address), 8)
        self._index_count += 1
        self._index_fetched_at = now
        self._index_words_left -= 1
        self.pointer += 8

    def has_index(self, now: u64) -> bool:
        return self._index_count > u32(self._index_fetched_at + 1 == now)

    def next_indirect_address(self) -> u32:
        size_bytes: u32 = 1 << (self.index_format & 3)
        index: u64 = self._index_words[0] >> (8 * self._index_byte)
        index &= ((1 << 64) - 1) >> (64 - 8 * size_bytes)
        self._index_byte = (self._index_byte + size_bytes) % 8
        if self._index_byte == 0:
            self._index_words[0] = self._index_words[1]
            self._index_words[1] = self._index_words[2]
            self._index_count -= 1
        self.exhausted = self._counters[0] == self.bounds[0] & self.bound_mask
        self._counters[0] += 1
        return self.index_base + u32(index << (3 + (self.index_format >> 8 & 7)))

    def fault(self, memory: Memory) -> str | None:
        """What the hardware would silently get wrong about a job that has not started."""
        if self.repeat > REPEAT_MASK and not self.writes:
            return f"a repeat of {u64(self.repeat) + 1} is truncated; the limit is 16"
        low: i64 = memory.unalias(self.pointer)
        if low < memory.window_bytes:  # A mover keeps only the offset, so that alone will do.
            low += memory.tcdm_base
        high: i64 = low
        travelled: i64 = 0  # by the dimensions inside the current one
        dimension: u32
        for dimension in range(self.dimensions):
            bound: i64 = self.bounds[dimension]
            if bound > self.bound_mask:
                trips = f"{i32(bound) + 1} trips in dimension {dimension}"
                return f"a bound of {trips} is truncated; it must be 1 to {self.bound_mask + 1}"
            stride: i64 = i32(self.strides[dimension])
            if self.indirect:
                stride = 1 << (self.index_format & 3)
            elif bound and stride % 8:
                return f"a stride of {stride} B is truncated; it must be a multiple of 8"
            extent: i64 = (stride + travelled) * bound
            low += min(extent, 0)
            high += max(extent, 0)
            travelled += extent
            if low < memory.tcdm_base or high >= memory.tcdm_base + memory.tcdm_bytes:
                return f"its pointer leaves the TCDM: it ranges from {low:#x} to {high:#x}"
        if self.pointer % (1 << (self.index_format & 3) if self.indirect else 8):
            return f"its pointer {self.pointer:#x} is misaligned"
        return None
