"""The contents of the address space, and its map (docs/hardware.md#memory-map)."""

import mmap
from enum import IntEnum, auto
from typing import Annotated

from snitch_isa.machine import Machine
from snitch_sim.native import address_of, i32, inline, load, pointer, prefetch, store, u32, u64
from snitch_sim.op import Action
from snitch_sim.shared.races import BEAT_WORDS, Races

PAGE_BYTES = 1 << 20
PAGES = (1 << 32) // PAGE_BYTES
ZERO_MEMORY_BYTES = 1 << 16
READ_AHEAD_BYTES = 256  # a hint for the host's cache
CLINT_BASE = 0xFFFF_0000
MAX_CLUSTERS = 32
NO_CLUSTER = MAX_CLUSTERS


class Region(IntEnum):
    DRAM = 0
    TCDM = auto()
    ZERO = auto()
    PERIPHERALS = auto()
    UNMAPPED = auto()


class Access:
    """A load, store or atomic, from a core or an FPSS."""

    address: u32
    size_bytes: u32
    action: Action
    data: u64
    """What is to be written, and afterwards what was read."""
    rd: u32
    signed: bool
    from_fpss: bool
    repeated: bool
    """An FREP has issued this instruction before."""
    hart: u32
    order: u64
    origin: u64
    region: Region
    owner: u32
    """The cluster that has the address; `cluster` is the hart's."""
    cluster: u32
    due: u64
    """When it gets to its next stage outside the hart's TCDM."""
    sent: bool
    earliest_answer: u64
    answered_at: u64
    taken: bool
    """The hart has accepted the answer."""


def _combine(action: Action, old: u32, operand: u32) -> u32:
    if action == Action.AMOADD:
        return old + operand
    if action == Action.AMOXOR:
        return old ^ operand
    if action == Action.AMOAND:
        return old & operand
    if action == Action.AMOOR:
        return old | operand
    if action == Action.AMOMIN:
        return old if i32(old) < i32(operand) else operand
    if action == Action.AMOMAX:
        return old if i32(old) > i32(operand) else operand
    if action == Action.AMOMINU:
        return min(old, operand)
    if action == Action.AMOMAXU:
        return max(old, operand)
    return operand


class Memory:
    """The address space as one cluster sees it. All clusters share `pages` and `races`.

    Pages are mapped when first used, and the host backs only the parts that are touched.
    """

    def __init__(
        self,
        machine: Machine,
        cluster: u32,
        strict: bool,
        pages: dict[int, mmap.mmap],
        races: Races,
    ) -> None:
        self.strict: bool = strict
        self.gathers_stray: bool = False
        """The program expects that an indirect stream may read any word of the TCDM."""
        self.has_indirect_streams: bool = machine.has_indirect_streams
        self.cluster: u32 = cluster
        self.first_hart: u32 = cluster * races.clocks.cluster_lanes
        self.tcdm_base: u32 = machine.tcdm_base_of(cluster)
        self.tcdm_bytes: u32 = machine.tcdm_bytes
        self.window_bytes: u32 = machine.tcdm_window_bytes
        self.beat_bytes: u32 = machine.dma_beat_bytes
        self.cluster_bytes: u32 = machine.cluster_bytes
        self._peripheral_offset: u32 = machine.peripheral_base - machine.tcdm_base
        self.peripheral_base: u32 = self.tcdm_base + self._peripheral_offset
        self._first_base: u32 = machine.tcdm_base
        self._stride_bytes: u32 = machine.cluster_stride_bytes
        self._span_bytes: u32 = (machine.clusters - 1) * self._stride_bytes + self.cluster_bytes
        self._alias_base: u32 = machine.alias_base
        self._dram_base: u32 = machine.dram_base
        self._dram_bytes: u64 = machine.dram_bytes
        self.races: Races = races
        self.changes: u64 = 0
        self._pages: dict[int, mmap.mmap] = pages
        self._page_table: Annotated[list[pointer], PAGES]

    @inline
    def unalias(self, address: u32) -> u32:
        offset: u32 = address - self._alias_base
        if offset < self.cluster_bytes:
            return self.tcdm_base + offset
        return address

    @inline
    def in_tcdm(self, address: u32) -> bool:
        return address - self.tcdm_base < self.tcdm_bytes

    def owner(self, address: u64) -> u32:
        """The cluster that has an address that is no alias, or `NO_CLUSTER`."""
        if address - self.tcdm_base < self.cluster_bytes:
            return self.cluster
        offset: u64 = address - self._first_base
        if offset < self._span_bytes and offset % self._stride_bytes < self.cluster_bytes:
            return offset // self._stride_bytes
        return NO_CLUSTER

    def region(self, address: u64) -> Region:
        """Of an address that is no alias, in whichever cluster."""
        if address - self._dram_base < self._dram_bytes:
            return Region.DRAM
        owner: u32 = self.owner(address)
        if owner == NO_CLUSTER:
            return Region.UNMAPPED
        offset: u32 = address - self._first_base - owner * self._stride_bytes
        if offset < self.tcdm_bytes:
            return Region.TCDM
        if offset >= self.cluster_bytes - ZERO_MEMORY_BYTES:
            return Region.ZERO
        return Region.PERIPHERALS if offset >= self._peripheral_offset else Region.UNMAPPED

    @inline
    def host(self, address: u32) -> pointer:
        page: pointer = self._page_table[address // PAGE_BYTES]
        if not page:
            page = address_of(self.page(address))
        return page + address % PAGE_BYTES

    def page(self, address: u32) -> mmap.mmap:
        index: u32 = address // PAGE_BYTES
        if index not in self._pages:
            self._pages[index] = mmap.mmap(-1, PAGE_BYTES, access=mmap.ACCESS_COPY)
        self._page_table[index] = address_of(self._pages[index])
        return self._pages[index]

    def read(self, address: u32, size_bytes: u32, order: u64, origin: u64, now: u64) -> u64:
        """Bytes within one word."""
        if self.strict:
            self.races.read(self.races.record(address), address, size_bytes, order, origin, now)
        return load(self.host(address), size_bytes)

    def write(
        self, address: u32, size_bytes: u32, data: u64, order: u64, origin: u64, now: u64
    ) -> None:
        """A write that changes nothing can be in no race."""
        target: pointer = self.host(address)
        if (load(target, size_bytes) ^ data) << (64 - 8 * size_bytes):
            store(target, size_bytes, data)
            self.changes += 1
            if self.strict:
                self.races.write(address, size_bytes, order, origin, now)

    def read_beat(self, address: u32, to: pointer, order: u64, origin: u64, now: u64) -> None:
        if self.strict:
            self.races.read_beat(address, order, origin, now)
        source: pointer = self.host(address)
        prefetch(source + READ_AHEAD_BYTES)
        word: u32
        for word in range(BEAT_WORDS):
            store(to + 8 * word, 8, load(source + 8 * word, 8))

    def write_beat(self, address: u32, source: pointer, order: u64, origin: u64, now: u64) -> None:
        target: pointer = self.host(address)
        prefetch(target + READ_AHEAD_BYTES)
        changed: u32 = 0
        word: u32
        for word in range(BEAT_WORDS):
            data: u64 = load(source + 8 * word, 8)
            changed |= u32(data != load(target + 8 * word, 8)) << word
            store(target + 8 * word, 8, data)
        self.changes += changed != 0
        if self.strict:
            self.races.write_beat(address, changed, order, origin, now)

    def perform(self, access: Access, reserved: bool, now: u64) -> None:
        """`reserved` lets an `sc.w` succeed."""
        address: u32 = access.address
        if access.action == Action.LOAD:
            access.data = self.read(address, access.size_bytes, access.order, access.origin, now)
        elif access.action == Action.STORE:
            self.write(address, access.size_bytes, access.data, access.order, access.origin, now)
        else:
            old: u32 = u32(self.read(address, 4, access.order, access.origin, now))
            new: u32 = _combine(access.action, old, u32(access.data))
            if access.action != Action.LR and (reserved or access.action != Action.SC):
                self.write(address, 4, new, access.order, access.origin, now)
            access.data = u32(not reserved) if access.action == Action.SC else old
