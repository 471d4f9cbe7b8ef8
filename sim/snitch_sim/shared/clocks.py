"""What each hart knows of the others' progress: vector clocks, with their recent past.

A clock has a *lane* for each hart of a cluster and, after those, one for its DMA; then come the
next cluster's. The models identify a hart by its lane, which they call its *number*. A hart's lane
holds the cycle in which that hart sent the latest signal that has arrived here, directly or through
others. A DMA's holds the cycle in which the latest transfer known to be complete was launched.

Say that hart 8 launches transfers in cycles 100 and 110, waits for the first, and reaches a barrier
in cycle 150, and that hart 0 reaches it in cycle 170. Every clock then has 170 in lane 0, 150 in
lane 8 and 100 in lane 9, even if the second transfer happens to be complete too.

An access reaches memory long after its issue, so it needs the clock as it was then.
"""

import mmap
from typing import Annotated

from snitch_sim.native import address_of, copy, inline, load, pointer, store, u32, u64

MAX_LANES = 1024
CLOCKS_KEPT = 128


@inline
def lane_of(clock: pointer, lane: u32) -> u64:
    return load(clock + 8 + 8 * lane, 8)


@inline
def _raise_lane(clock: pointer, lane: u32, cycle: u64) -> None:
    store(clock + 8 + 8 * lane, 8, max(lane_of(clock, lane), cycle))


class Clocks:
    """A ring for each hart. An entry has the cycle after which it holds, and then the lanes."""

    def __init__(self, clusters: u32, harts: u32) -> None:
        self._harts: u32 = harts
        self.cluster_lanes: u32 = harts + 1
        self._lanes: u32 = clusters * self.cluster_lanes
        self._entry_bytes: u32 = 8 * (self._lanes + 1)
        size_bytes: u32 = self._lanes * CLOCKS_KEPT * self._entry_bytes
        self._storage: mmap.mmap = mmap.mmap(-1, size_bytes, access=mmap.ACCESS_COPY)
        self._entries: pointer = address_of(self._storage)
        self._latest: Annotated[list[pointer], MAX_LANES]
        self._changes: Annotated[list[u32], MAX_LANES]
        self._arrivals: Annotated[list[u64], MAX_LANES]
        hart: u32
        for hart in range(self._lanes):
            self._latest[hart] = self._entry(hart, 0)

    @inline
    def _entry(self, hart: u32, age: u32) -> pointer:
        index: u32 = (self._changes[hart] - age) % CLOCKS_KEPT
        return self._entries + (hart * CLOCKS_KEPT + index) * self._entry_bytes

    @inline
    def at(self, hart: u32, cycle: u64) -> pointer:
        clock: pointer = self._latest[hart]
        return clock if load(clock, 8) < cycle else self._earlier(hart, cycle)

    def _earlier(self, hart: u32, cycle: u64) -> pointer:
        """The oldest clock stands in for those that are gone: knowing more raises no alarm."""
        age: u32 = 1
        while load(self._entry(hart, age), 8) >= cycle and age < CLOCKS_KEPT - 1:
            age += 1
        return self._entry(hart, age)

    def _advance(self, hart: u32, model: pointer, now: u64) -> pointer:
        """Give the hart a copy of `model` as its clock."""
        self._changes[hart] += 1
        clock: pointer = self._entry(hart, 0)
        copy(clock, model, self._entry_bytes)
        store(clock, 8, now)
        self._latest[hart] = clock
        return clock

    def _join(self, clock: pointer, other: pointer) -> None:
        lane: u32
        for lane in range(self._lanes):
            _raise_lane(clock, lane, lane_of(other, lane))

    def arrive(self, hart: u32, now: u64) -> None:
        self._arrivals[hart] = now

    def release_barrier(self, first: u32, now: u64) -> None:
        """Of the cluster whose harts start at number `first`."""
        clock: pointer = self._advance(first, self._latest[first], now)
        hart: u32
        for hart in range(first, first + self._harts):
            self._join(clock, self._latest[hart])
            _raise_lane(clock, hart, self._arrivals[hart])
        for hart in range(first + 1, first + self._harts):
            self._advance(hart, clock, now)

    def complete_transfers(self, dma_hart: u32, launched_at: u64, now: u64) -> None:
        """The DMA hart has made sure of those up to the one that it launched in that cycle."""
        _raise_lane(self._advance(dma_hart, self._latest[dma_hart], now), dma_hart + 1, launched_at)

    def signal(self, lane: u32, cycle: u64, sent: pointer, receiver: u32, now: u64) -> None:
        """A flag or an interrupt tells that `lane` has reached `cycle`, and all that `sent` has."""
        if lane != receiver and lane_of(self._latest[receiver], lane) < cycle:
            clock: pointer = self._advance(receiver, self._latest[receiver], now)
            self._join(clock, sent)
            _raise_lane(clock, lane, cycle)
