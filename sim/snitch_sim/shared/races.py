"""Remembers who last wrote and read each word, and picks the pairs that `Conflicts` must judge.

Nearly every access finds a record that its hart has long known to be done, and goes no further.
"""

import mmap

from snitch_isa.machine import Machine
from snitch_sim.native import (
    address_of,
    bit_length,
    inline,
    load,
    pointer,
    prefetch,
    store,
    u32,
    u64,
)
from snitch_sim.shared.clocks import Clocks, lane_of
from snitch_sim.shared.conflicts import (
    BYTES_SHIFT,
    CYCLE_SHIFT,
    HART_MASK,
    TAG_SHIFT,
    Agent,
    Conflicts,
    Touch,
    agent_of,
    order_at,
    stamp_of,
    touch,
)

# A word's record fills a line of the host's cache.
WRITE_ORDER = 0
WRITE_NOTE = 8
WRITE_CYCLE = 16
READ_ORDER = 24
READ_NOTE = 32
READ_STAMP = 40
# A read by someone else, so that reading a word before writing it hides nothing.
OTHER_NOTE = 48
OTHER_STAMP = 56
RECORD_BYTES = 64
# Words of DRAM share this many records for each cluster: what a TCDM can have on its way.
DRAM_RECORDS = 1 << 14
BEAT_WORDS = 8
CONTESTED = 1 << 63  # as a write's order: later than any, so that each access is judged
RECORDS_AHEAD = 16  # a hint for the host's cache


@inline
def _note_of(origin: u64, address: u32, size_bytes: u32) -> u64:
    selected: u64 = ((1 << size_bytes) - 1) << (address & 7)
    return origin | selected << BYTES_SHIFT | u64(address // (8 * DRAM_RECORDS)) << TAG_SHIFT


@inline
def _is_known(clock: pointer, stamp: u64) -> bool:
    return stamp >> CYCLE_SHIFT <= lane_of(clock, stamp & HART_MASK)


@inline
def _write_stamp(record: pointer) -> u64:
    note: u64 = load(record + WRITE_NOTE, 8)
    return stamp_of(load(record + WRITE_ORDER, 8), note, load(record + WRITE_CYCLE, 8))


@inline
def _record_write(record: pointer, order: u64, note: u64, now: u64) -> None:
    store(record + WRITE_ORDER, 8, order)
    store(record + WRITE_NOTE, 8, note)
    store(record + WRITE_CYCLE, 8, now)


@inline
def _record_read(record: pointer, order: u64, note: u64, stamp: u64) -> None:
    latest: u64 = load(record + READ_STAMP, 8)
    if order >= load(record + READ_ORDER, 8):
        if (stamp ^ latest) & HART_MASK:
            store(record + OTHER_NOTE, 8, load(record + READ_NOTE, 8))
            store(record + OTHER_STAMP, 8, latest)
        store(record + READ_ORDER, 8, order)
        store(record + READ_NOTE, 8, note)
        store(record + READ_STAMP, 8, stamp)
    elif (stamp ^ latest) & HART_MASK:
        store(record + OTHER_NOTE, 8, note)
        store(record + OTHER_STAMP, 8, stamp)


class Races:
    def __init__(self, machine: Machine) -> None:
        self._tcdm_base: u32 = machine.tcdm_base
        self._window_bytes: u32 = machine.tcdm_window_bytes
        self._stride_bytes: u32 = machine.cluster_stride_bytes
        self._span_bytes: u32 = (machine.clusters - 1) * self._stride_bytes + self._window_bytes
        self._dram_records: u32 = DRAM_RECORDS << bit_length(machine.clusters - 1)
        tcdm_records: u64 = machine.clusters * self._window_bytes // 8
        size_bytes: u64 = (self._dram_records + tcdm_records) * RECORD_BYTES
        self._storage: mmap.mmap = mmap.mmap(-1, size_bytes, access=mmap.ACCESS_COPY)
        self._records: pointer = address_of(self._storage)
        self.clocks: Clocks = Clocks(machine.clusters, machine.harts)
        self.conflicts: Conflicts = Conflicts(self.clocks)

    @inline
    def read(
        self, record: pointer, address: u32, size_bytes: u32, order: u64, origin: u64, read_at: u64
    ) -> None:
        """`read_at` is past for a stream, whose order is known only once an element is used."""
        note: u64 = _note_of(origin, address, size_bytes)
        stamp: u64 = stamp_of(order, note, read_at)
        written: u64 = _write_stamp(record)
        settled: bool = load(record + WRITE_ORDER, 8) <= order
        if (written ^ order | stamp ^ order) & HART_MASK:
            begun_at: u64 = min(order >> CYCLE_SHIFT, read_at + 1)
            settled &= _is_known(self.clocks.at(order & HART_MASK, begun_at), written)
        if not settled or load(record + WRITE_CYCLE, 8) > read_at:
            self.judge_with_write(record, address, order, note, read_at, False)
        _record_read(record, order, note, stamp)

    def write(self, address: u32, size_bytes: u32, order: u64, origin: u64, now: u64) -> None:
        record: pointer = self.record(address)
        note: u64 = _note_of(origin, address, size_bytes)
        clock: pointer = self.clocks.at(order & HART_MASK, order >> CYCLE_SHIFT)
        self._write_word(record, address, order, note, now, clock)

    def read_beat(self, address: u32, order: u64, origin: u64, now: u64) -> None:
        """`read` for each word of an aligned beat."""
        record: pointer = self.record(address)
        note: u64 = _note_of(origin, address, 8)
        stamp: u64 = stamp_of(order, note, now)
        clock: pointer = self.clocks.at(order & HART_MASK, order >> CYCLE_SHIFT)
        word: u32
        for word in range(BEAT_WORDS):
            if not _is_known(clock, _write_stamp(record)):
                self.judge_with_write(record, address + 8 * word, order, note, now, False)
            _record_read(record, order, note, stamp)
            prefetch(record + RECORDS_AHEAD * RECORD_BYTES)
            record += RECORD_BYTES

    def write_beat(self, address: u32, words: u32, order: u64, origin: u64, now: u64) -> None:
        """`write` for those words of an aligned beat that have their bit in `words`."""
        record: pointer = self.record(address)
        note: u64 = _note_of(origin, address, 8)
        clock: pointer = self.clocks.at(order & HART_MASK, order >> CYCLE_SHIFT)
        word: u32
        for word in range(BEAT_WORDS):
            if words >> word & 1:
                self._write_word(record, address + 8 * word, order, note, now, clock)
            prefetch(record + RECORDS_AHEAD * RECORD_BYTES)
            record += RECORD_BYTES

    def judge_with_write(
        self, record: pointer, address: u32, order: u64, note: u64, cycle: u64, writes: bool
    ) -> None:
        recorded: u64 = load(record + WRITE_NOTE, 8)
        write_order: u64 = load(record + WRITE_ORDER, 8)
        if write_order == CONTESTED:
            self.conflicts.judge_contested(address, touch(order, note, cycle, writes))
        elif (recorded ^ note) >> TAG_SHIFT == 0:
            write: Touch = touch(write_order, recorded, load(record + WRITE_CYCLE, 8), True)
            self.conflicts.judge(address, write, touch(order, note, cycle, writes))

    @inline
    def _write_word(
        self, record: pointer, address: u32, order: u64, note: u64, now: u64, clock: pointer
    ) -> None:
        """What comes earlier in the writer's own lane has arrived, and needs no wait."""
        own: u32 = stamp_of(order, note, now) & HART_MASK
        stamp: u64 = load(record + READ_STAMP, 8)
        read_order: u64 = load(record + READ_ORDER, 8)
        if not (read_order <= order and (stamp & HART_MASK == own or _is_known(clock, stamp))):
            read_note: u64 = load(record + READ_NOTE, 8)
            self.judge_with_read(address, read_order, read_note, stamp, order, note, now)
        stamp = load(record + OTHER_STAMP, 8)
        if not (stamp & HART_MASK == own or _is_known(clock, stamp)):
            self.judge_with_read(address, 0, load(record + OTHER_NOTE, 8), stamp, order, note, now)
        stamp = _write_stamp(record)
        earlier: bool = load(record + WRITE_ORDER, 8) <= order
        if not (earlier and (stamp & HART_MASK == own or _is_known(clock, stamp))):
            self.judge_with_write(record, address, order, note, now, True)
            if self.conflicts.contests:
                self.conflicts.contests = False
                order = CONTESTED
        _record_write(record, order, note, now)

    def judge_with_read(
        self,
        address: u32,
        read_order: u64,
        read_note: u64,
        read_stamp: u64,
        order: u64,
        note: u64,
        now: u64,
    ) -> None:
        """A read whose order is not kept, and so is 0, counts as issued before the write."""
        if (read_note ^ note) >> TAG_SHIFT:
            return
        cycle: u64 = read_stamp >> CYCLE_SHIFT
        if not read_order:
            hart: u32 = (read_stamp & HART_MASK) - (agent_of(read_note) == Agent.DMA)
            read_order = order_at(min(cycle, (order >> CYCLE_SHIFT) - 1), hart)
        read: Touch = touch(read_order, read_note, cycle, False)
        self.conflicts.judge(address, read, touch(order, note, now, True))

    @inline
    def record(self, address: u32) -> pointer:
        """Those of a TCDM lie in a row."""
        offset: u32 = address - self._tcdm_base
        index: u32 = address // 8 & (self._dram_records - 1)
        if offset < self._window_bytes:
            index = self._dram_records + offset // 8
        elif offset < self._span_bytes and offset % self._stride_bytes < self._window_bytes:
            offset = offset // self._stride_bytes * self._window_bytes + offset % self._stride_bytes
            index = self._dram_records + offset // 8
        return self._records + u64(index) * RECORD_BYTES
