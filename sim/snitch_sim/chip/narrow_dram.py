"""The test bench's DRAM port for loads, stores and atomics, with the host behind it."""

from typing import Annotated

from snitch_isa.machine import Machine
from snitch_sim.errors import Unsupported
from snitch_sim.native import inline, u32, u64
from snitch_sim.op import Action
from snitch_sim.shared.inlet import Inlet, is_atomic, is_write
from snitch_sim.shared.memory import CLINT_BASE, MAX_CLUSTERS, Access, Memory

WAITING_ACCESSES = 4


class NarrowDram:
    """It has two places for reads and two for writes. An atomic, a read and then a write, takes
    both of the latter. An access takes effect a cycle after it has arrived.
    """

    def __init__(self, machine: Machine, memory: Memory, tohost: u32) -> None:
        self._memory: Memory = memory
        self._clusters: u32 = machine.clusters
        self._latency_cycles: u32 = machine.dram_latency_cycles
        self._tohost: u32 = tohost
        self.inlet: Inlet = Inlet(machine.clusters, WAITING_ACCESSES)
        # When each place is free again, the sooner first.
        self._reads_free_at: Annotated[list[u64], 2]
        self._writes_free_at: Annotated[list[u64], 2]
        self._atomic: Access | None = None
        # The memory cannot tell a cluster's harts apart, so they have one reservation between them.
        self._reserved_words: Annotated[list[u32], MAX_CLUSTERS]
        self.host_called: bool = False
        self.host_caller: u32 = 0

    @inline
    def active(self) -> bool:
        return self.inlet.occupied() or self._atomic is not None

    def step(self, now: u64) -> None:
        access: Access
        if self._atomic is not None and self._atomic.due == now:
            self._perform(self._atomic, now)
            self._atomic = None
        if self._reads_free_at[0] <= now and self.inlet.has_arrived(self.inlet.reads, now - 1):
            self._perform(self.inlet.reads.pop(now), now)
            self._reads_free_at[0] = self._reads_free_at[1]
            self._reads_free_at[1] = now + self._latency_cycles - 1
        if self._writes_free_at[0] <= now and self.inlet.has_arrived(self.inlet.writes, now - 1):
            access = self.inlet.writes.pop(now)
            if is_atomic(access):
                self._atomic = access
                access.due = now + self._latency_cycles + 1
                self._writes_free_at[1] = access.due + self._latency_cycles + 2
                self._writes_free_at[0] = self._writes_free_at[1]
            else:
                self._perform(access, now)
                self._writes_free_at[0] = self._writes_free_at[1]
                self._writes_free_at[1] = now + self._latency_cycles + 2

    def _perform(self, access: Access, now: u64) -> None:
        if access.address >= CLINT_BASE and is_write(access) and u32(access.data):
            raise Unsupported("interrupts from the CLINT", access.hart, u32(access.origin))
        word: u32 = access.address >> 3
        reserved: bool = self._reserved_words[access.cluster] == word
        self._memory.perform(access, reserved, now)
        self.inlet.answer(access, now + self._latency_cycles - 1)
        if access.action == Action.LR:
            self._reserved_words[access.cluster] = word
        elif access.action == Action.SC:
            self._reserved_words[access.cluster] = 0
        if is_write(access) and (reserved or access.action != Action.SC):
            cluster: u32
            for cluster in range(self._clusters):
                if self._reserved_words[cluster] == word:
                    self._reserved_words[cluster] = 0
            if word == self._tohost >> 3:
                self.host_called = True
                self.host_caller = access.hart
