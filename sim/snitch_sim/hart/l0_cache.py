"""A hart's own instruction cache and its prefetcher (docs/hardware.md#timing)."""

from typing import Annotated, Any

from snitch_sim.handshake import NEVER
from snitch_sim.native import inline, trailing_zeros, u32, u64
from snitch_sim.shared.code import Line

LINES = 8
# A first comparison looks only at the address within a page. Lines that it cannot tell from the
# one in use are dropped.
PAGE_BYTES = 4096
NO_LINE = 1


class L0Cache:
    def __init__(self, line_bytes: u32) -> None:
        self._line_bytes: u32 = line_bytes
        self._valid: u32 = 0
        self._next_victim: u32 = 0
        self._missed_at: u64 = NEVER
        self._refill_slot: u32 = 0
        self._refill_pending: bool = False
        self._prefetch_slot: u32 = 0
        self.prefetch_pending: bool = False
        self._prefetch_address: u32 = 0
        self._prefetch_from: u64 = NEVER
        self._refill_wanted_at: u64 = NEVER
        self.prefetching: bool = True
        # What the last search found, which holds until the contents change.
        self._current: Line | None = None
        self._known_present: u32 = NO_LINE
        self._lines: list[Any] = [None] * LINES
        self._addresses: Annotated[list[u32], LINES]

    @inline
    def fetch(self, pc: u32, wanted: bool, now: u64) -> Line | None:
        """The line of `pc`, on a hit. The prefetcher works even while no instruction is wanted."""
        line: Line | None = self._current
        if (
            line is not None
            and pc - line.address < self._line_bytes
            and (
                self.prefetch_pending
                or line.prefetches[(pc - line.address) // 4] == self._known_present
            )
        ):
            return line
        return self.search(pc, wanted, now)

    @inline
    def settled(self) -> bool:
        """Another `fetch` of the same PC would change nothing."""
        return self._current is not None

    @inline
    def requesting(self, now: u64) -> bool:
        return self._refill_wanted_at == now or self._prefetch_from <= now

    def search(self, pc: u32, wanted: bool, now: u64) -> Line | None:
        address: u32 = pc - (pc & (self._line_bytes - 1))
        hits: u32 = self._matches(address, 0xFFFF_FFFF)
        early_hits: u32 = self._matches(address, PAGE_BYTES - 1)
        self._current = None
        if not hits:
            if wanted:
                self._miss(address, early_hits, now)
            return None
        line: Line = self._lines[trailing_zeros(hits)]
        if early_hits != hits:
            self._valid &= hits | ~early_hits
            self._known_present = NO_LINE
            return line
        self._current = line
        target: u32 = line.prefetches[(pc - line.address) // 4]
        if self._matches(target, 0xFFFF_FFFF):
            self._known_present = target
        elif self.prefetching and not self.prefetch_pending:
            self._prefetch_slot = self._evict(target, early_hits)
            self.prefetch_pending = True
            self._prefetch_address = target
            self._prefetch_from = now + 1
        return line

    def take_request(self, now: u64) -> tuple[u32, bool]:
        """The L1 accepts the request: its address, and whether it is a prefetch."""
        if self._refill_wanted_at == now:
            self._refill_pending = True
            return self._addresses[self._refill_slot], False
        self._prefetch_from = NEVER
        return self._prefetch_address, True

    def fill(self, line: Line, prefetched: bool) -> None:
        slot: u32 = self._prefetch_slot if prefetched else self._refill_slot
        if prefetched:
            self.prefetch_pending = False
        else:
            self._refill_pending = False
        self._lines[slot] = line
        self._valid |= 1 << slot
        self._current = None

    def flush(self) -> None:
        self._valid = 0
        self._current = None
        self._known_present = NO_LINE

    def _matches(self, address: u32, compared_bits: u32) -> u32:
        slots: u32 = 0
        slot: u32
        for slot in range(LINES):
            slots |= u32((self._addresses[slot] ^ address) & compared_bits == 0) << slot
        return slots & self._valid

    def _miss(self, address: u32, early_hits: u32, now: u64) -> None:
        if self._refill_pending or (self.prefetch_pending and self._prefetch_address == address):
            return
        if self._missed_at + 1 != now:
            self._refill_slot = self._evict(address, early_hits)
        self._missed_at = now
        if not self.prefetch_pending:
            self._refill_wanted_at = now

    def _evict(self, address: u32, early_hits: u32) -> u32:
        """Round robin, sparing the line in use."""
        slot: u32 = self._next_victim
        if early_hits == 1 << slot:
            slot = (slot + 1) % LINES
        self._next_victim = (slot + 1) % LINES
        self._valid &= ~(1 << slot)
        self._addresses[slot] = address
        self._known_present = NO_LINE
        return slot
