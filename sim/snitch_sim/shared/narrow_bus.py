"""The way out of the cluster for loads and stores: to DRAM, the peripherals and the host."""

from snitch_isa.machine import Machine
from snitch_sim.errors import Misuse, Unsupported
from snitch_sim.handshake import NEVER, Arbiter, Queue
from snitch_sim.native import u32, u64
from snitch_sim.op import Action
from snitch_sim.shared.conflicts import CYCLE_SHIFT
from snitch_sim.shared.memory import CLINT_BASE, Access, Memory, Region

IN_FLIGHT = 2
CROSSBAR_CYCLES = 2  # each way
PERIPHERAL_CYCLES = 1

PERFORMANCE_COUNTERS = 0x100
SCRATCH = 0x180
ENTRY_POINT = 0x188
SET_INTERRUPT = 0x1A0
CLEAR_INTERRUPT = 0x1A8
PREFETCH_ENABLE = 0x1B0


def _writes(access: Access) -> bool:
    return access.action != Action.LOAD and access.action != Action.LR


class NarrowBus:
    """All harts share two places, which are answered in order and never mix reads with writes."""

    def __init__(self, machine: Machine, memory: Memory, tohost: u32) -> None:
        self._memory: Memory = memory
        self._dram_cycles: u32 = machine.dram_latency_cycles
        self._tohost: u32 = tohost
        self._harts: u32 = machine.harts
        self.arbiter: Arbiter = Arbiter()
        self.in_flight: Queue = Queue(IN_FLIGHT)
        self._last_answer_at: u64 = 0
        self._reserved_word: u32 = 0
        self.interrupts: u64 = (1 << machine.harts) - 1  # the host's call to start
        self.prefetching: bool = True
        self.host_called: bool = False
        self.host_caller: u32 = 0

    def step(self, now: u64) -> None:
        """Runs after the harts have taken their answers, and before a request is accepted."""
        access: Access = self.in_flight.at(0)
        if access.taken:
            self.in_flight.pop(now)
        index: u32
        for index in range(self.in_flight.count):
            access = self.in_flight.at(index)
            if access.performed_at == now:
                self._perform(access, now)
            if index == 0 and access.answered_at == NEVER:
                access.answered_at = access.earliest_answer

    def accept(self, access: Access, now: u64) -> bool:
        if self.in_flight.count:
            ahead: Access = self.in_flight.at(0)
            if _writes(ahead) != _writes(access) or ahead.action > Action.SC:
                return False
            if access.action > Action.SC:
                return False
        region: Region = self._memory.region(access.address)
        if region == Region.PERIPHERALS:
            self._schedule(access, PERIPHERAL_CYCLES, now)
        elif region == Region.DRAM or access.address >= CLINT_BASE or not self._memory.strict:
            self._schedule(access, self._dram_cycles, now)
        else:
            reason = f"access to {access.address:#x}, which is unmapped for loads and stores"
            raise Misuse(reason, access.hart, u32(access.origin))
        self.in_flight.push(access, now)
        self.arbiter.grant()
        return True

    def _schedule(self, access: Access, latency_cycles: u32, now: u64) -> None:
        """Write data follows its address by a cycle. An atomic is a read and then a write."""
        arrival: u64 = now + CROSSBAR_CYCLES + _writes(access)
        if latency_cycles == PERIPHERAL_CYCLES:
            # Their bridge takes one access at a time.
            arrival = max(arrival, self._last_answer_at + 1)
        access.performed_at = arrival + 1
        if access.action > Action.SC:
            arrival += latency_cycles + 1
        self._last_answer_at = arrival + latency_cycles
        access.earliest_answer = self._last_answer_at + CROSSBAR_CYCLES

    def _perform(self, access: Access, now: u64) -> None:
        if self._memory.region(access.address) == Region.PERIPHERALS:
            self._access_peripheral(access, now)
            return
        if access.address >= CLINT_BASE and _writes(access) and u32(access.data):
            raise Unsupported("interrupts from the CLINT", access.hart, u32(access.origin))
        # The memory cannot tell the harts apart, so they have one reservation between them.
        word: u32 = access.address >> 3
        self._memory.perform(access, self._reserved_word == word, now)
        if access.action == Action.LR:
            self._reserved_word = word
        elif _writes(access):
            if access.action == Action.SC or self._reserved_word == word:
                self._reserved_word = 0
            if word == self._tohost >> 3:
                self.host_called = True
                self.host_caller = access.hart

    def _signal(self, access: Access, now: u64) -> None:
        """An interrupt orders accesses as a flag does."""
        issued_at: u64 = access.order >> CYCLE_SHIFT
        hart: u32
        for hart in range(self._harts):
            if access.data >> hart & 1:
                self._memory.races.clocks.signal(access.hart, issued_at, now, hart, now)

    def _access_peripheral(self, access: Access, now: u64) -> None:
        offset: u32 = access.address - self._memory.peripheral_base
        if not _writes(access):
            if PERFORMANCE_COUNTERS <= offset < SCRATCH:
                reason = "the cluster's performance counters; read `mcycle` instead"
                raise Unsupported(reason, access.hart, u32(access.origin))
        elif offset == SET_INTERRUPT:
            self.interrupts |= access.data
            self._signal(access, now)
            return
        elif offset == CLEAR_INTERRUPT:
            self.interrupts &= ~access.data
            return
        elif offset == PREFETCH_ENABLE:
            self.prefetching = access.data & 1 != 0
        self._memory.perform(access, False, now)
