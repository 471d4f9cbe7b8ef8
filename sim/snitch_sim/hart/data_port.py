"""The path that a hart's integer and FP loads and stores share, in order, to all memories."""

from typing import Annotated

from snitch_sim.counters import Cause
from snitch_sim.handshake import NEVER, Arbiter, Queue
from snitch_sim.native import inline, u32, u64
from snitch_sim.op import Action
from snitch_sim.shared.memory import Access

OUTSTANDING = 4  # for the core, for the FPSS, and for both together beyond their arbiter
REGISTER = 2
ORDERING_DEPTH = 8
ORDERING_RING = 16
# The ordering queue compares these bits of addresses, and notes stores in the lowest.
ORDERING_BITS = 0x7_FFF8
# A refused request is felt up to this many cycles later, when its data would have been used.
CONFLICT_CYCLES = 3


class DataPort:
    def __init__(self) -> None:
        self._core_requests: Queue = Queue(REGISTER)
        self._fpss_requests: Queue = Queue(REGISTER)
        self._arbiter: Arbiter = Arbiter()
        self._chosen: Queue = self._core_requests
        self.in_memory: Queue = Queue(OUTSTANDING)
        self.core_answers: Queue = Queue(REGISTER)
        self.core_outstanding: u32 = 0
        self.fpss_outstanding: u32 = 0
        self.lost_at: u64 = NEVER
        # FP accesses, from when the core offloads them until they are answered.
        self._ordering: Annotated[list[u32], ORDERING_RING]
        self._ordering_first: u32 = 0
        self._ordering_end: u32 = 0
        self._ordering_freed_at: u64 = NEVER

    @inline
    def in_use(self) -> bool:
        return self.core_outstanding + self.fpss_outstanding > 0

    @inline
    def has_requests(self) -> bool:
        return self.in_use() and self._core_requests.count + self._fpss_requests.count > 0

    @inline
    def waiting_cause(self, now: u64) -> Cause:
        return Cause.BANK_CONFLICT if now - self.lost_at <= CONFLICT_CYCLES else Cause.MEMORY

    @inline
    def takes_from_fpss(self, now: u64) -> bool:
        return self.fpss_outstanding < OUTSTANDING and self._fpss_requests.ready(now)

    def takes_from_core(self, address: u32, writes: bool, now: u64) -> bool:
        """An integer access waits for FP ones to the same word, unless all of them only read."""
        if self.core_outstanding == OUTSTANDING or not self._core_requests.ready(now):
            return False
        index: u32 = self._ordering_first - (self._ordering_freed_at == now)
        while index != self._ordering_end:
            entry: u32 = self._ordering[index % ORDERING_RING]
            if (entry ^ address) & ORDERING_BITS == 0 and (writes or entry & 1):
                return False
            index += 1
        return True

    def send(self, access: Access, now: u64) -> None:
        access.answered_at = NEVER
        if access.from_fpss:
            self.fpss_outstanding += 1
            self._fpss_requests.push(access, now)
        else:
            self.core_outstanding += 1
            self._core_requests.push(access, now)

    @inline
    def can_order(self) -> bool:
        return self._ordering_end - self._ordering_first < ORDERING_DEPTH

    @inline
    def order(self, address: u32, writes: bool) -> None:
        self._ordering[self._ordering_end % ORDERING_RING] = address & ORDERING_BITS | writes
        self._ordering_end += 1

    def drained(self, now: u64) -> bool:
        """What `fence` waits for."""
        ordered: bool = self._ordering_first != self._ordering_end or self._ordering_freed_at == now
        return not (self.core_outstanding or ordered)

    def request(self, now: u64) -> Access | None:
        """The access that asks for memory in this cycle."""
        requests: u32 = self._core_requests.valid(now) + 2 * self._fpss_requests.valid(now)
        if not requests:
            return None
        self._chosen = (
            self._fpss_requests if self._arbiter.choose(requests) else self._core_requests
        )
        return self._chosen.at(0) if self.in_memory.ready(now) else None

    def grant(self, now: u64) -> None:
        self._arbiter.grant()
        self.in_memory.push(self._chosen.pop(now), now)

    def answer(self, fp_port_free: bool, now: u64) -> Access | None:
        """Pass the oldest answer on. Returns it if it is an FP load, which needs the write port."""
        access: Access = self.in_memory.at(0)
        if access.answered_at > now:
            return None
        if not access.from_fpss:
            access.taken = self.in_memory.forward(self.core_answers, now)
            return None
        if access.action == Action.LOAD and not fp_port_free:
            return None
        self.in_memory.pop(now)
        access.taken = True
        self.fpss_outstanding -= 1
        if not access.repeated and self._ordering_first != self._ordering_end:
            self._ordering_first += 1
            self._ordering_freed_at = now
        return access if access.action == Action.LOAD else None
