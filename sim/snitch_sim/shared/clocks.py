"""What each hart knows of the others' progress: vector clocks, with their recent past.

A clock has a *lane* for each hart and, after those, one for the DMA. A hart's lane holds the cycle
in which that hart sent the latest signal that has arrived here, directly or through others. The
DMA's holds the cycle in which the latest transfer that is known to be complete was launched.

Say that hart 8 launches transfers in cycles 100 and 110, waits for the first, and reaches a barrier
in cycle 150, and that hart 0 reaches it in cycle 170. Every clock then has 170 in lane 0, 150 in
lane 8 and 100 in lane 9, even if the second transfer happens to be complete too.

An access reaches memory long after its issue, so it needs the clock as it was then.
"""

import mmap
from typing import Annotated

from snitch_sim.native import address_of, inline, load, pointer, store, u32, u64

MAX_HARTS = 32
CLOCKS_KEPT = 128


@inline
def lane_of(clock: pointer, lane: u32) -> u64:
    return load(clock + 8 + 8 * lane, 8)


def _raise_lane(clock: pointer, lane: u32, cycle: u64) -> None:
    store(clock + 8 + 8 * lane, 8, max(lane_of(clock, lane), cycle))


class Clocks:
    """A ring for each hart. An entry has the cycle after which it holds, and then the lanes."""

    def __init__(self, harts: u32) -> None:
        self._harts: u32 = harts
        self._entry_bytes: u32 = 8 * (harts + 2)
        size_bytes: u32 = harts * CLOCKS_KEPT * self._entry_bytes
        self._storage: mmap.mmap = mmap.mmap(-1, size_bytes, access=mmap.ACCESS_COPY)
        self._entries: pointer = address_of(self._storage)
        self._changes: Annotated[list[u32], MAX_HARTS]
        self._arrivals: Annotated[list[u64], MAX_HARTS]

    @inline
    def _entry(self, hart: u32, age: u32) -> pointer:
        index: u32 = (self._changes[hart] - age) % CLOCKS_KEPT
        return self._entries + (hart * CLOCKS_KEPT + index) * self._entry_bytes

    @inline
    def at(self, hart: u32, cycle: u64) -> pointer:
        """The oldest clock stands in for those that are gone: knowing more raises no alarm."""
        age: u32 = 0
        while load(self._entry(hart, age), 8) >= cycle and age < CLOCKS_KEPT - 1:
            age += 1
        return self._entry(hart, age)

    def _advance(self, hart: u32, now: u64) -> pointer:
        """A copy of the hart's clock, to be raised."""
        before: pointer = self._entry(hart, 0)
        self._changes[hart] += 1
        clock: pointer = self._entry(hart, 0)
        store(clock, 8, now)
        lane: u32
        for lane in range(self._harts + 1):
            store(clock + 8 + 8 * lane, 8, lane_of(before, lane))
        return clock

    def arrive(self, hart: u32, now: u64) -> None:
        self._arrivals[hart] = now

    def release_barrier(self, now: u64) -> None:
        transfers: u64 = lane_of(self._entry(self._harts - 1, 0), self._harts)
        hart: u32
        lane: u32
        for hart in range(self._harts):
            clock: pointer = self._advance(hart, now)
            for lane in range(self._harts):
                _raise_lane(clock, lane, self._arrivals[lane])
            _raise_lane(clock, self._harts, transfers)

    def complete_transfers(self, launched_at: u64, now: u64) -> None:
        """The DMA hart has made sure of those up to the one that it launched in that cycle."""
        _raise_lane(self._advance(self._harts - 1, now), self._harts, launched_at)

    def signal(self, sender: u32, issued_at: u64, landed_at: u64, receiver: u32, now: u64) -> None:
        """Through a flag or an interrupt. An atomic passes on what it learned as it landed."""
        if sender == receiver or lane_of(self._entry(receiver, 0), sender) >= issued_at:
            return
        sent: pointer = self.at(sender, landed_at + 1)
        clock: pointer = self._advance(receiver, now)
        lane: u32
        for lane in range(self._harts + 1):
            _raise_lane(clock, lane, lane_of(sent, lane))
        _raise_lane(clock, sender, issued_at)
