"""A cluster's peripheral registers (docs/hardware.md#memory-map)."""

from snitch_isa.machine import Machine
from snitch_sim.errors import Unsupported
from snitch_sim.handshake import Queue
from snitch_sim.native import pointer, u32, u64
from snitch_sim.shared.conflicts import CYCLE_SHIFT, OUTWARD
from snitch_sim.shared.inlet import Inlet, is_atomic, is_write
from snitch_sim.shared.memory import Access, Memory

PERFORMANCE_COUNTERS = 0x100
SCRATCH = 0x180
ENTRY_POINT = 0x188
SET_INTERRUPT = 0x1A0
CLEAR_INTERRUPT = 0x1A8
PREFETCH_ENABLE = 0x1B0
WAITING_ACCESSES = 8


class Peripherals:
    """Their bridge takes one access at a time."""

    def __init__(self, machine: Machine, memory: Memory, entry: u32) -> None:
        self._memory: Memory = memory
        self._harts: u32 = machine.harts
        self.inlet: Inlet = Inlet(machine.clusters, WAITING_ACCESSES)
        self._free_at: u64 = 0
        self.interrupts: u64 = (1 << machine.harts) - 1  # the host's call to start
        self.prefetching: bool = True
        memory.write(memory.peripheral_base + ENTRY_POINT, 4, entry, 0, 0, 0)
        memory.write(memory.peripheral_base + PREFETCH_ENABLE, 4, 1, 0, 0, 0)

    def step(self, now: u64) -> bool:
        """Whether a register was written. An access takes effect a cycle after it arrives."""
        queue: Queue | None = self.inlet.choose(now - 1) if now >= self._free_at else None
        if queue is None:
            return False
        access: Access = queue.pop(now)
        self._perform(access, now)
        answered_at: u64 = now + 2 * is_atomic(access)  # a read and then a write
        self.inlet.answer(access, answered_at)
        self._free_at = answered_at + 2
        return is_write(access)

    def _perform(self, access: Access, now: u64) -> None:
        offset: u32 = access.address - self._memory.peripheral_base
        if not is_write(access):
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

    def _signal(self, access: Access, now: u64) -> None:
        """An interrupt orders accesses as a flag does."""
        cycle: u64 = now if access.origin & OUTWARD else access.order >> CYCLE_SHIFT
        sent: pointer = self._memory.races.clocks.at(access.hart, now + 1)
        index: u32
        for index in range(self._harts):
            if access.data >> index & 1:
                receiver: u32 = self._memory.first_hart + index
                self._memory.races.clocks.signal(access.hart, cycle, sent, receiver, now)
