"""The hardware behind one stream register (docs/hardware.md#streams)."""

from typing import Annotated

from snitch_sim.errors import Misuse, Unsupported
from snitch_sim.handshake import NEVER, Arbiter
from snitch_sim.hart.job import REPEAT_MASK, Job
from snitch_sim.native import inline, load, pointer, prefetch, u32, u64
from snitch_sim.shared.conflicts import Agent, origin_of
from snitch_sim.shared.memory import Memory
from snitch_sim.shared.races import RECORD_BYTES, Races

FIFO_DEPTH = 4
ADDRESS_BUFFER = 2
# An element can be used this long after its bank is granted: a cycle in the bank, one in the FIFO.
READ_CYCLES = 2

STATUS = 0
REPEAT = 1
BOUNDS = 2
STRIDES = 6
INDEX_FORMAT = 10
INDEX_BASE = 11
LAUNCH = 16
LAUNCH_DIRECT = 8
LAUNCH_WRITE = 4
DONE = 1 << 31

DATA_PORT = 1
INDEX_PORT = 2


class Mover:
    """In each cycle: `begin`, the FPSS's reads and writes, configuration, and maybe `settle`."""

    def __init__(self, memory: Memory, hart: u32, number: u32) -> None:
        self._memory: Memory = memory
        self._tcdm_base: u32 = memory.tcdm_base
        self._word_bits: u32 = memory.window_bytes - 8
        self._tcdm: pointer = memory.host(memory.tcdm_base)
        self._strict: bool = memory.strict
        self._races: Races = memory.races
        self._records: pointer = memory.races.record(memory.tcdm_base)
        self._hart: u32 = hart
        self._number: u32 = number
        self._shadow: Job = Job()
        self._shadow.bound_mask = memory.window_bytes - 1
        self.waiting: Job | None = None
        self.job: Job = Job()
        self.running: bool = False
        self.awake: bool = False
        self._reading_on: bool = False  # a direct read job has addresses left
        self._repeat: u32 = 0
        self._addresses: Annotated[list[u32], ADDRESS_BUFFER]
        self._address_count: u32 = 0
        self._ports: Arbiter = Arbiter()
        self._fetches_indices: bool = False
        self.address: u32 = 0
        self.writing: bool = False
        self.lost_at: u64 = NEVER
        self.jobs: u64 = 0
        # The FIFO, which also holds the reads that are still in their banks.
        self.count: u32 = 0
        self._first: u32 = 0
        self._reads_held: u32 = 0
        self.deliveries: u32 = 0
        self._data: Annotated[list[u64], FIFO_DEPTH]
        self._fetched_at: Annotated[list[u64], FIFO_DEPTH]
        self._orders: Annotated[list[u64], FIFO_DEPTH]
        self._sources: Annotated[list[u32], FIFO_DEPTH]  # the address read, or the writer's PC
        self._repeats: Annotated[list[u32], FIFO_DEPTH]

    @inline
    def has_element(self, now: u64) -> bool:
        if self.writing:
            return self.count < FIFO_DEPTH
        return self.count > 0 and self._fetched_at[self._first] + READ_CYCLES <= now

    @inline
    def element(self) -> u64:
        return self._data[self._first]

    @inline
    def begin(self, now: u64) -> bool:
        """Whether the mover asks for the bank of `address`. To be called while it is `awake`."""
        if self._reading_on:
            self.address = self._addresses[0]
            wants: bool = self._address_count > 0 and self.count < FIFO_DEPTH
            if self._address_count < ADDRESS_BUFFER:
                self._buffer_address(self.job.next_address())
                self._reading_on = not self.job.exhausted
            return wants
        return self._begin_any_job(now)

    def _begin_any_job(self, now: u64) -> bool:
        if not self.running or (self.job.exhausted and not self._address_count):
            self._change_job()
            if not self.running:
                return False
        # A write job waits until the last read job's elements are used up.
        self.writing = self.job.writes and not self._reads_held
        wants_data: bool = self._address_count > 0 and (
            self.writing and self.count > 0 if self.job.writes else self.count < FIFO_DEPTH
        )
        self.address = self._addresses[0]
        if self.job.indirect:
            return self._begin_indirect(wants_data, now)
        if self._address_count < ADDRESS_BUFFER and not self.job.exhausted:
            self._buffer_address(self.job.next_address())
        self._reading_on = not (self.job.writes or self.job.exhausted)
        return wants_data

    @inline
    def settle(self, granted: bool, now: u64) -> None:
        """The answer to the request that `begin` made."""
        if not granted:
            self.lost_at = now
            return
        if self.job.indirect:
            self._ports.grant()
            if self._fetches_indices:
                self.job.receive_indices(self._memory, self.address, now)
                return
        self._addresses[0] = self._addresses[1]
        self._address_count -= 1
        if self.job.writes:
            self._store(now)
        else:
            value: u64 = load(self._tcdm + (self.address & self._word_bits), 8)
            unchecked: u32 = self.job.indirect and self._memory.gathers_stray
            self._append(value, self.job.order, self.address | unchecked, now)
            self._reads_held += 1

    def _store(self, now: u64) -> None:
        first: u32 = self._first
        order: u64 = max(self._orders[first], self.job.order)
        origin: u64 = origin_of(self._sources[first], Agent.STREAM)
        self._memory.write(self.address, 8, self._data[first], order, origin, now)
        self._drop()

    @inline
    def consume(self, order: u64, pc: u32) -> u64:
        """An instruction reads the register. Returns its order, which is at least the job's."""
        order = max(order, self._orders[self._first])
        if self._strict:
            if self.writing or not self._reads_held or self._repeats[self._first] != self._repeat:
                self._refuse_read(pc)
            if self.deliveries == 0:
                self._check_races(order, pc)
        if self.writing:
            self._append(0, order, pc, 0)
        else:
            self._deliver()
        return order

    def produce(self, value: u64, order: u64, pc: u32) -> None:
        if self.writing:
            self._append(value, order, pc, 0)
        elif self._strict:
            raise self._misuse("is written, but it is a read stream", pc)
        else:
            self._deliver()

    def read_register(self, register: u32) -> u32:
        job: Job = self.job if self.running else self._shadow
        pointer_mask: u32 = self._memory.window_bytes - 1
        if register == STATUS:
            mode: u32 = job.writes << 3 | (max(job.dimensions, 1) - 1) << 1 | job.indirect
            return (0 if self.running else DONE) | mode << 27 | job.pointer & pointer_mask
        if register == REPEAT:
            return self._repeat
        if register < STRIDES:
            return job.bounds[register - BOUNDS] & self._shadow.bound_mask
        if register < INDEX_FORMAT:
            return job.strides[register - STRIDES] & pointer_mask & ~7
        if register == INDEX_FORMAT:
            return job.index_format & 0x1_0703
        return job.index_base & pointer_mask & ~7 if register == INDEX_BASE else 0

    def write_register(self, register: u32, value: u32, order: u64, pc: u32) -> None:
        """Only while no job is `waiting`."""
        self.awake = True
        if register >= LAUNCH:
            self._launch(register, value, order, pc)
        elif register == STATUS:
            if not value & DONE:
                direct: u32 = 0 if value >> 27 & 1 else LAUNCH_DIRECT
                offset: u32 = value & (self._memory.window_bytes - 1)
                self._launch(direct | value >> 28 & 7, self._memory.tcdm_base + offset, order, pc)
        elif register == REPEAT:
            self._shadow.repeat = value
        elif register < STRIDES:
            self._shadow.bounds[register - BOUNDS] = value
        elif register < INDEX_FORMAT:
            self._shadow.strides[register - STRIDES] = value
        elif register == INDEX_FORMAT:
            self._shadow.index_format = value
        elif register == INDEX_BASE:
            self._shadow.index_base = value

    def _launch(self, mode: u32, pointer: u32, order: u64, pc: u32) -> None:
        self._shadow.pointer = pointer
        self._shadow.writes = mode & LAUNCH_WRITE != 0
        self._shadow.dimensions = (mode & 3) + 1
        self._shadow.indirect = not mode & LAUNCH_DIRECT
        if self._shadow.indirect and (mode & 3 or self._number == 2):
            reason = "sparse intersection and union of streams, and indirection on mover 2"
            raise Unsupported(reason, self._hart, pc)
        if self._shadow.indirect and not self._memory.has_indirect_streams:
            raise Unsupported("an indirect stream without `has_indirect_streams`", self._hart, pc)
        job: Job = self._shadow.launched()
        job.order = order
        job.pc = pc
        if self._strict and (fault := job.fault(self._memory)) is not None:
            raise self._misuse(f"is launched, but {fault}", pc)
        self.waiting = job
        self.jobs += 1

    def _change_job(self) -> None:
        """The registers follow their shadows during each cycle in which no job runs."""
        if self.running:
            self.running = False
            return
        self._repeat = self._shadow.repeat & REPEAT_MASK
        if self.waiting is None:
            self.awake = False
        else:
            self.job = self.waiting
            self.waiting = None
            self.running = True

    def _begin_indirect(self, wants_data: bool, now: u64) -> bool:
        requests: u32 = DATA_PORT * wants_data + INDEX_PORT * self.job.wants_indices()
        if (
            self._address_count < ADDRESS_BUFFER
            and not self.job.exhausted
            and self.job.has_index(now)
        ):
            address: u32 = self.job.next_indirect_address()
            checked: bool = self._strict and (self.job.writes or not self._memory.gathers_stray)
            if checked and not self._memory.in_tcdm(self._memory.unalias(address)):
                reason = f"has an index that takes its pointer outside the TCDM, to {address:#x}"
                raise self._misuse(reason, self.job.pc)
            self._buffer_address(address)
        if not requests:
            return False
        self._fetches_indices = self._ports.choose(requests) == 1
        if self._fetches_indices:
            self.address = self._wrap(self.job.pointer)
        return True

    @inline
    def _wrap(self, address: u32) -> u32:
        return self._tcdm_base | address & self._word_bits

    @inline
    def _record(self, address: u32) -> pointer:
        return self._records + u64(address & self._word_bits) * (RECORD_BYTES // 8)

    @inline
    def _buffer_address(self, address: u32) -> None:
        address = self._wrap(address)
        prefetch(self._record(address))
        self._addresses[self._address_count] = address
        self._address_count += 1

    @inline
    def _append(self, value: u64, order: u64, source: u32, fetched_at: u64) -> None:
        slot: u32 = (self._first + self.count) % FIFO_DEPTH
        self._data[slot] = value
        self._fetched_at[slot] = fetched_at
        self._orders[slot] = order
        self._sources[slot] = source
        self._repeats[slot] = self._repeat
        self.count += 1

    @inline
    def _drop(self) -> None:
        self._first = (self._first + 1) % FIFO_DEPTH
        self.count -= 1

    @inline
    def _deliver(self) -> None:
        if self.deliveries == self._repeat:
            self.deliveries = 0
            self._reads_held -= self._reads_held > 0
            self._drop()
        else:
            self.deliveries = (self.deliveries + 1) & REPEAT_MASK

    def _refuse_read(self, pc: u32) -> None:
        if self.writing or not self._reads_held:
            raise self._misuse("is read, but it is a write stream", pc)
        raise self._misuse(
            "had its repeat changed too early: an element launched with repeat"
            f" {self._repeats[self._first] + 1} is delivered with repeat {self._repeat + 1};"
            " wait for the FPU before changing it",
            pc,
        )

    @inline
    def _check_races(self, order: u64, pc: u32) -> None:
        first: u32 = self._first
        origin: u64 = origin_of(pc, Agent.STREAM)
        address: u32 = self._sources[first]
        if not address & 1:  # Bit 0 marks a word that an index may have strayed to.
            fetched_at: u64 = self._fetched_at[first]
            self._races.read(self._record(address), address, 8, order, origin, fetched_at)

    def _misuse(self, reason: str, pc: u32) -> Misuse:
        return Misuse(f"stream ft{self._number} {reason}", self._hart, pc)
