"""Finds accesses that reached memory in another order than the program gave them.

Each access has an *order*: the cycle in which its core issued it, a count that tells apart the FP
instructions repeated since then, and its hart. One access must come before another if it has the
lower order and either both are of one hart or a barrier lies between them. Every word remembers
its last write and its latest read, and a breach is reported when the second access of the pair
arrives. So a report always means that some instruction got, or left, the wrong data.
"""

import mmap
from enum import IntEnum, auto
from typing import Annotated

from snitch_sim.errors import Misuse
from snitch_sim.native import address_of, inline, load, pointer, prefetch, store, u32, u64

HART_MASK = 63
REPEAT_STEP = 64
REPEAT_MASK = (1 << 24) - REPEAT_STEP
CYCLE_SHIFT = 24

# A word's record. A *note* holds an access's PC, agent, bytes, and the high bits of its address.
WRITE_ORDER = 0
WRITE_NOTE = 8
WRITE_CYCLE = 16
READ_ORDER = 24
READ_NOTE = 32
RECORD_BYTES = 40
AGENT_SHIFT = 32
BYTES_SHIFT = 36
TAG_SHIFT = 44
# Words of DRAM share this many records, which is ample for the accesses that can be in flight.
DRAM_RECORDS = 1 << 10
BARRIERS_KEPT = 256
BEAT_WORDS = 8
RECORDS_AHEAD = 32  # a hint for the host's cache


class Agent(IntEnum):
    CORE = 0
    FPU = auto()
    STREAM = auto()
    DMA = auto()


READERS = ("a load", "an FP load", "a stream", "a DMA transfer")
WRITERS = ("a store", "a queued FP store", "a write stream", "a DMA transfer")
REMEDIES = (
    "use `fence` in between",
    "use `fence` in between, as neither a launch nor a barrier waits for the FPU",
    "wait for the FPU and then for the stream, as neither a load nor a barrier does",
    "wait for the transfer first, counting launches, because queued transfers can share an id",
)


@inline
def order_at(cycle: u64, hart: u32) -> u64:
    return cycle << CYCLE_SHIFT | hart


@inline
def origin_of(pc: u32, agent: Agent) -> u64:
    return u64(agent) << AGENT_SHIFT | pc


@inline
def note_of(origin: u64, address: u32, size_bytes: u32) -> u64:
    selected: u64 = ((1 << size_bytes) - 1) << (address & 7)
    return origin | selected << BYTES_SHIFT | u64(address // (8 * DRAM_RECORDS)) << TAG_SHIFT


@inline
def overlap(note: u64, other: u64) -> bool:
    return (note ^ other) >> TAG_SHIFT == 0 and (note & other) >> BYTES_SHIFT & 0xFF != 0


@inline
def _record_write(record: pointer, order: u64, note: u64, now: u64) -> None:
    store(record + WRITE_ORDER, 8, order)
    store(record + WRITE_NOTE, 8, note)
    store(record + WRITE_CYCLE, 8, now)


def _agent(note: u64) -> u32:
    return note >> AGENT_SHIFT & 3


class Races:
    def __init__(self, tcdm_base: u32, tcdm_bytes: u32) -> None:
        self._tcdm_base: u32 = tcdm_base
        self._tcdm_bytes: u32 = tcdm_bytes
        size_bytes: u64 = (tcdm_bytes // 8 + DRAM_RECORDS) * RECORD_BYTES
        self._storage: mmap.mmap = mmap.mmap(-1, size_bytes, access=mmap.ACCESS_COPY)
        self._records: pointer = address_of(self._storage)
        self._barriers: u64 = 0
        self._barrier_cycles: Annotated[list[u64], BARRIERS_KEPT]

    def barrier(self, now: u64) -> None:
        self._barrier_cycles[self._barriers % BARRIERS_KEPT] = now
        self._barriers += 1

    @inline
    def expect(self, address: u32) -> None:
        """A hint for the host's cache, which the records do not fit in."""
        prefetch(self._record(address))
        prefetch(self._record(address) + RECORD_BYTES - 1)

    @inline
    def read(self, address: u32, size_bytes: u32, order: u64, origin: u64, read_at: u64) -> None:
        """`read_at` is past for a stream, whose order is known only once an element is used."""
        record: pointer = self._record(address)
        note: u64 = note_of(origin, address, size_bytes)
        write_order: u64 = load(record + WRITE_ORDER, 8)
        missed: bool = load(record + WRITE_CYCLE, 8) > read_at
        if write_order < order if missed else write_order > order:
            write_note: u64 = load(record + WRITE_NOTE, 8)
            if missed:
                self._check_early_read(address, write_order, write_note, order, note)
            else:
                self._check_early_write(address, order, note, write_order, write_note, "read")
        if order > load(record + READ_ORDER, 8):
            store(record + READ_ORDER, 8, order)
            store(record + READ_NOTE, 8, note)

    def write(self, address: u32, size_bytes: u32, order: u64, origin: u64, now: u64) -> None:
        record: pointer = self._record(address)
        note: u64 = note_of(origin, address, size_bytes)
        self._check_write(record, address, order, note)
        _record_write(record, order, note, now)

    def read_beat(self, address: u32, order: u64, origin: u64, now: u64) -> None:
        """`read` for each word of an aligned beat."""
        record: pointer = self._record(address)
        note: u64 = note_of(origin, address, 8)
        word: u32
        for word in range(BEAT_WORDS):
            if load(record + WRITE_ORDER, 8) > order:
                self.read(address + 8 * word, 8, order, origin, now)
            elif load(record + READ_ORDER, 8) < order:
                store(record + READ_ORDER, 8, order)
                store(record + READ_NOTE, 8, note)
            prefetch(record + RECORDS_AHEAD * RECORD_BYTES)
            record += RECORD_BYTES

    def write_beat(self, address: u32, words: u32, order: u64, origin: u64, now: u64) -> None:
        """`write` for those words of an aligned beat that have their bit in `words`."""
        record: pointer = self._record(address)
        note: u64 = note_of(origin, address, 8)
        word: u32
        for word in range(BEAT_WORDS):
            if words >> word & 1:
                if max(load(record + READ_ORDER, 8), load(record + WRITE_ORDER, 8)) > order:
                    self._check_write(record, address + 8 * word, order, note)
                _record_write(record, order, note, now)
            prefetch(record + RECORDS_AHEAD * RECORD_BYTES)
            record += RECORD_BYTES

    def _check_write(self, record: pointer, address: u32, order: u64, note: u64) -> None:
        other: u64 = load(record + READ_ORDER, 8)
        if other > order:
            self._check_early_read(address, order, note, other, load(record + READ_NOTE, 8))
        other = load(record + WRITE_ORDER, 8)
        if other > order:
            later_note: u64 = load(record + WRITE_NOTE, 8)
            self._check_early_write(address, order, note, other, later_note, "written")

    @inline
    def _record(self, address: u32) -> pointer:
        offset: u32 = address - self._tcdm_base
        if offset < self._tcdm_bytes:
            return self._records + (DRAM_RECORDS + offset // 8) * RECORD_BYTES
        return self._records + address // 8 % DRAM_RECORDS * RECORD_BYTES

    def _ordered(self, first: u64, second: u64) -> bool:
        if (first ^ second) & HART_MASK == 0:
            return True
        index: u64 = self._barriers
        while index > 0 and self._barriers - index < BARRIERS_KEPT:
            index -= 1
            cycle: u64 = self._barrier_cycles[index % BARRIERS_KEPT]
            if cycle < second >> CYCLE_SHIFT:
                return cycle >= first >> CYCLE_SHIFT
        return False

    def _check_early_read(
        self, address: u32, write_order: u64, write_note: u64, order: u64, note: u64
    ) -> None:
        """A transfer's destination is off limits from its launch, barrier or not."""
        writer: u32 = _agent(write_note)
        if overlap(note, write_note) and (writer == Agent.DMA or self._ordered(write_order, order)):
            raise Misuse(
                f"{READERS[_agent(note)]} read {address:#x} before {WRITERS[writer]} (the other)"
                f" had delivered the data; {REMEDIES[writer]}",
                order & HART_MASK,
                u32(note),
                (write_order & HART_MASK, u32(write_note)),
            )

    def _check_early_write(
        self, address: u32, order: u64, note: u64, write_order: u64, write_note: u64, verb: str
    ) -> None:
        if overlap(note, write_note) and self._ordered(order, write_order):
            earlier = (READERS if verb == "read" else WRITERS)[_agent(note)]
            raise Misuse(
                f"{WRITERS[_agent(write_note)]} overwrote {address:#x} before {earlier} that comes"
                f" earlier (the other) had {verb} it; {REMEDIES[_agent(note)]}",
                write_order & HART_MASK,
                u32(write_note),
                (order & HART_MASK, u32(note)),
            )
