"""The rules for accesses that no barrier orders. An *epoch* is the time between two barriers."""

from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tests.support.schedule.footprints import Footprint, overlap


class ScheduleError(AssertionError):
    pass


class SharedElements(ScheduleError):
    """A race between the parts of one op or one dispatch, on an argument."""


class Buffer(NamedTuple):
    """What a pointer was derived from: an argument, a global, or one run of a `buffer_at`."""

    name: str
    base: int
    in_scratch: bool = False
    born_epoch: int | None = None
    """Of the `buffer_at`."""

    @property
    def is_scratch(self):
        """The whole space. The DMA addresses tiles from its start, and not by buffers."""
        return self.in_scratch and self.born_epoch is None


@dataclass(eq=False, slots=True)
class Access:
    hart: int
    writes: bool
    buffer: Buffer
    low: int
    high: int
    footprint: Footprint | None
    """None for the whole of a buffer whose length is unknown."""
    epoch: int
    site: object
    """The op, as its step."""
    indexed: bool = False
    """Data decides which of these bytes are touched."""
    transfer: int = 0
    """The number of the transfer, from 1; 0 for the hart's own access."""
    fills: bool = False
    """It writes one repeated constant, as the border of a tile, whose data then follows."""
    unfinished: range = range(0)
    """The hart's transfers that may have been under way when this began."""
    cluster: int = 0

    def __str__(self):
        actor = f"transfer {self.transfer}" if self.transfer else f"hart {self.hart}"
        actor += f" of cluster {self.cluster}" * bool(self.cluster)
        start = self.low - self.buffer.base
        part = f"bytes {start} to {self.high - self.buffer.base} of " * bool(self.footprint)
        verb = "writes" if self.writes else "reads"
        return f"{actor} {verb} {part}{self.buffer.name} after barrier {self.epoch}"


def share_a_byte(a, b):
    if a.footprint is None or b.footprint is None:
        whole, other = (a, b) if a.footprint is None else (b, a)
        same_buffer = other.buffer.base == whole.buffer.base and not other.buffer.is_scratch
        return same_buffer or (other.footprint and other.low <= whole.low < other.high)
    return a.low < b.high and b.low < a.high and overlap(a.footprint, b.footprint, b.low - a.low)


def _overtakes(earlier, later):
    """The engine keeps its writes in order and behind earlier reads, but it reads ahead."""
    return earlier.transfer in later.unfinished and not (later.transfer and later.writes)


def _hazard(a, b):
    """What it would mean if these two, of which one writes, shared a byte."""
    if a.cluster != b.cluster:
        return "race between clusters"
    if a.hart != b.hart:
        if (a.indexed or b.indexed) and a.site is b.site and a.epoch == b.epoch:
            return None  # The source says that the iterations of a parallel loop are independent.
        return "race"
    if a.transfer and b.transfer and a.writes and b.writes and a.buffer.is_scratch:
        first = min(a, b, key=attrgetter("transfer"))
        return "overlapping tiles" if b.buffer.is_scratch and not first.fills else None
    return "race" if _overtakes(a, b) or _overtakes(b, a) else None


def check_races(accesses, epoch):
    """`accesses` are all that may be under way in the epoch. Gives the number of pairs tried.

    Without an epoch they are those of all clusters, and only pairs of two clusters count.
    """
    reads, writes, pairs = [], [], 0
    for access in sorted(accesses, key=attrgetter("low")):
        writes = [other for other in writes if other.high > access.low]
        if access.writes:
            reads = [other for other in reads if other.high > access.low]
        for other in writes + reads if access.writes else writes:
            pairs += 1
            is_new = epoch in (access.epoch, other.epoch) or access.cluster != other.cluster
            if is_new and (hazard := _hazard(other, access)) and share_a_byte(other, access):
                parts = other.site is access.site or (other.transfer and access.transfer)
                shared = parts and (other.cluster, other.hart) != (access.cluster, access.hart)
                is_argument = access.buffer.name.startswith("argument")
                kind = SharedElements if shared and is_argument else ScheduleError
                raise kind(f"{hazard}: {other}, and {access}")
        (writes if access.writes else reads).append(access)
    return pairs


class Scratch:
    """The TCDM's scratch space, in which tiles and the buffers between dispatches take turns.

    A buffer is live from a write through it to a read through it. Whatever was written to the
    bytes of that read since the buffer's last write has destroyed them, however well ordered.
    """

    def __init__(self, base, size_bytes):
        self.base, self.size_bytes = base, size_bytes
        self.written_epoch = np.full(size_bytes, -1, np.int32)
        self.stored_epoch = np.full(size_bytes, -1, np.int32)
        """When a transfer took the byte away as part of a tile, after which it may be replaced."""
        self.last_writes = {}
        """The epoch of each buffer's last write, by its address."""

    def check(self, accesses, epoch):
        """`accesses` are those that began in the epoch."""
        inside = [a for a in accesses if a.buffer.in_scratch and a.footprint]
        for access in inside:
            if access.low < self.base or access.high > self.base + self.size_bytes:
                raise ScheduleError(f"outside the {self.size_bytes} B of scratch space: {access}")
            if access.writes and not access.buffer.is_scratch:
                self.last_writes[access.buffer.base] = epoch
        for access in inside:
            part = slice(access.low - self.base, access.high - self.base)
            if access.writes:
                self.written_epoch[part] = epoch
            elif access.buffer.is_scratch:
                self.stored_epoch[part] = epoch
            elif access.buffer.born_epoch < self.last_writes.get(access.buffer.base, -1) < epoch:
                self._check_intact(access, part)

    def _check_intact(self, read, part):
        own, latest = self.last_writes[read.buffer.base], self.written_epoch[part].max()
        if latest > own and self.stored_epoch[part].max() <= own:
            raise ScheduleError(f"a live buffer is overwritten after barrier {latest}: {read}")
