"""The instruction cache that the harts share, between their L0 caches and DRAM."""

from typing import Annotated

from snitch_isa.machine import Machine
from snitch_sim.handshake import Arbiter
from snitch_sim.hart.l0_cache import L0Cache
from snitch_sim.native import inline, trailing_zeros, u32, u64
from snitch_sim.shared.code import Code, Line
from snitch_sim.shared.memory import NO_CLUSTER
from snitch_sim.shared.wide_memory import Burst, Channels

REFILLS_IN_FLIGHT = 2


class L1Cache:
    """A lookup takes one cycle, and the next one answers a hit or starts a refill.

    Whoever waits for a line is a bit in a mask: two for each hart, the upper for its prefetcher.
    """

    def __init__(
        self, machine: Machine, cluster: u32, code: Code, l0_caches: list[L0Cache], bus: Channels
    ) -> None:
        self._cluster: u32 = cluster
        self._line_bytes: u32 = machine.icache_line_bytes
        self._ways: u32 = machine.icache_ways
        self._sets: u32 = machine.icache_bytes // self._line_bytes // self._ways
        self._code: Code = code
        self._l0_caches: list[L0Cache] = l0_caches
        self._bus: Channels = bus
        self._arbiter: Arbiter = Arbiter()
        self._lines: list[Line | None] = [None] * (self._sets * self._ways)
        self._victim_way: u32 = 0
        self._cleared_at: u64 = 0
        self._looked_up_for: u64 = 0
        self._looked_up_address: u32 = 0
        self._found: Line | None = None
        self.refills: u32 = 0
        self._refill_addresses: Annotated[list[u32], REFILLS_IN_FLIGHT]
        self._refill_waiters: Annotated[list[u64], REFILLS_IN_FLIGHT]

    @inline
    def active(self) -> bool:
        return self._looked_up_for != 0 or self.refills > 0

    def flush(self, now: u64) -> None:
        """Clearing takes a cycle for each set, and cannot be started again meanwhile."""
        if now >= self._cleared_at:
            self._cleared_at = now + 1 + self._sets
            self._lines = [None] * (self._sets * self._ways)

    def step(self, requests: u64, now: u64) -> None:
        """`requests` has a bit for each L0 cache that asks for a line."""
        clearing: bool = self._cleared_at - self._sets <= now < self._cleared_at
        answered_hit: bool = self._looked_up_for != 0 and self._found is not None
        if self._looked_up_for:
            self._handle_lookup(now)
        writes: bool = not answered_hit and self._bus.read_data.valid(now)
        if writes:
            self._finish_refill(clearing, now)
        if requests:
            hart: u32 = self._arbiter.choose(requests)
            if not (clearing or writes or self._looked_up_for):
                self._arbiter.grant()
                self._look_up(hart, now)

    def _set_start(self, address: u32) -> u32:
        return (address // self._line_bytes & (self._sets - 1)) * self._ways

    def _look_up(self, hart: u32, now: u64) -> None:
        l0: L0Cache = self._l0_caches[hart]
        address, is_prefetch = l0.take_request(now)
        self._looked_up_for = 1 << (2 * hart + is_prefetch)
        self._looked_up_address = address
        self._found = None
        way: u32
        for way in range(self._ways):
            line: Line | None = self._lines[self._set_start(address) + way]
            if line is not None and line.address == address:
                self._found = line

    def _handle_lookup(self, now: u64) -> None:
        if self._found is not None:
            self._deliver(self._found, self._looked_up_for)
            self._looked_up_for = 0
            return
        index: u32 = 0
        while index < self.refills and self._refill_addresses[index] != self._looked_up_address:
            index += 1
        if index == self.refills:
            if index == REFILLS_IN_FLIGHT or not self._bus.read_addresses.ready(now):
                return
            burst: Burst = Burst.__new__(Burst)
            burst.is_fetch = True
            burst.cluster = self._cluster
            burst.source_owner = NO_CLUSTER
            burst.read_beats = 1
            self._bus.read_addresses.push(burst, now)
            self._refill_addresses[index] = self._looked_up_address
            self._refill_waiters[index] = 0
            self.refills += 1
        self._refill_waiters[index] |= self._looked_up_for
        self._looked_up_for = 0

    def _finish_refill(self, clearing: bool, now: u64) -> None:
        line: Line = self._code.line(self._refill_addresses[0])
        self._deliver(line, self._refill_waiters[0])
        self._refill_waiters[0] = 0
        if clearing:
            return
        self._bus.read_data.pop(now)
        self._lines[self._set_start(line.address) + self._victim_way] = line
        self._victim_way = (self._victim_way + 1) % self._ways  # one counter for all sets
        self.refills -= 1
        self._refill_addresses[0] = self._refill_addresses[1]
        self._refill_waiters[0] = self._refill_waiters[1]

    def _deliver(self, line: Line, waiters: u64) -> None:
        while waiters:
            waiter: u32 = trailing_zeros(waiters)
            waiters &= waiters - 1
            l0: L0Cache = self._l0_caches[waiter // 2]
            l0.fill(line, waiter % 2 == 1)
