"""Where loads, stores and atomics from outside wait for a memory or the peripherals."""

from typing import Any

from snitch_sim.handshake import Arbiter, Queue
from snitch_sim.native import inline, u32, u64
from snitch_sim.op import Action
from snitch_sim.shared.memory import MAX_CLUSTERS, NO_CLUSTER, Access

# A crossbar has a register before its arbiters and one after them, in each direction.
CROSSBAR_CYCLES = 2


@inline
def is_write(access: Access) -> bool:
    return access.action != Action.LOAD and access.action != Action.LR


@inline
def is_atomic(access: Access) -> bool:
    return access.action > Action.SC


class Inlet:
    """Reads and writes each have a round-robin arbiter over the clusters, and a queue after it."""

    def __init__(self, clusters: u32, depth: u32) -> None:
        self._lone: bool = clusters == 1
        self.reads: Queue = Queue(depth)
        self.writes: Queue = Queue(depth)
        self._read_arbiter: Arbiter = Arbiter()
        self._write_arbiter: Arbiter = Arbiter()
        self._readers: u64 = 0
        self._writers: u64 = 0
        self._asking: list[Any] = [None] * MAX_CLUSTERS
        self._wrote_last: bool = False

    @inline
    def occupied(self) -> bool:
        return self.reads.count + self.writes.count > 0

    @inline
    def arbiter_cycles(self, access: Access) -> u32:
        """From the cluster's bus to this inlet's arbiters."""
        return 1 if self._lone or access.owner == access.cluster else 1 + CROSSBAR_CYCLES

    @inline
    def _travel_cycles(self, access: Access) -> u32:
        """From the cluster's bus to the target, or back. Another cluster has a crossbar too."""
        remote: bool = access.owner != access.cluster and access.owner != NO_CLUSTER
        return self.arbiter_cycles(access) + 1 + remote * CROSSBAR_CYCLES

    def ask(self, access: Access) -> None:
        self._asking[access.cluster] = access
        if is_write(access):
            self._writers |= 1 << access.cluster
        else:
            self._readers |= 1 << access.cluster

    def admit(self, now: u64) -> None:
        """After all clusters have asked."""
        if self._readers:
            self._admit(self._read_arbiter, self._readers, self.reads, now)
        if self._writers:
            self._admit(self._write_arbiter, self._writers, self.writes, now)
        self._readers = self._writers = 0

    def _admit(self, arbiter: Arbiter, requests: u64, queue: Queue, now: u64) -> None:
        """Write data follows its address by a cycle."""
        access: Access = self._asking[arbiter.choose(requests)]
        if queue.ready(now):
            arbiter.grant()
            access.sent = True
            rest: u32 = self._travel_cycles(access) - self.arbiter_cycles(access)
            access.due = now + rest + is_write(access)
            queue.push(access, now)

    @inline
    def has_arrived(self, queue: Queue, cycle: u64) -> bool:
        if not queue.count:
            return False
        access: Access = queue.at(0)
        return access.due <= cycle

    def choose(self, cycle: u64) -> Queue | None:
        """For a target with one port, at which reads and writes take turns."""
        reads: bool = self.has_arrived(self.reads, cycle)
        writes: bool = self.has_arrived(self.writes, cycle)
        if not (reads or writes):
            return None
        self._wrote_last = writes and not (reads and self._wrote_last)
        return self.writes if self._wrote_last else self.reads

    def answer(self, access: Access, cycle: u64) -> None:
        """The target's answer leaves it in `cycle`."""
        access.earliest_answer = cycle + self._travel_cycles(access)
