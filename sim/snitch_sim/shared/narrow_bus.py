"""The way for loads, stores and atomics to all but the hart's own TCDM."""

from snitch_sim.errors import Misuse
from snitch_sim.handshake import NEVER, Arbiter, Queue
from snitch_sim.native import u32, u64
from snitch_sim.shared.conflicts import OUTWARD
from snitch_sim.shared.inlet import Inlet, is_atomic, is_write
from snitch_sim.shared.memory import CLINT_BASE, NO_CLUSTER, Access, Memory, Region

IN_FLIGHT = 2
ACCELERATOR_WINDOW_BYTES = 1024


class NarrowBus:
    """A cluster's harts share two places, which are answered in order. They never mix reads with
    writes, and an atomic goes alone.
    """

    def __init__(self, memory: Memory, dram: Inlet) -> None:
        self._memory: Memory = memory
        self._dram: Inlet = dram
        # Those of every cluster.
        self.tcdms: list[Inlet] = []
        self.peripherals: list[Inlet] = []
        self.arbiter: Arbiter = Arbiter()
        self.in_flight: Queue = Queue(IN_FLIGHT)
        self._last: Access = Access()  # that was sent
        self._next_at: u64 = 0
        self.asking: Access | None = None

    def step(self, now: u64) -> None:
        """Runs after the harts have taken their answers, and before a request is accepted."""
        access: Access = self.in_flight.at(0)
        if access.taken:
            self.in_flight.pop(now)
            if is_atomic(access):
                self._next_at = now + 2
        index: u32
        for index in range(self.in_flight.count):
            access = self.in_flight.at(index)
            if not access.sent:
                self._ask(access, now)
                return
            if index == 0:
                access.answered_at = access.earliest_answer

    def _ask(self, access: Access, now: u64) -> None:
        """All have one id, so one turns to another target only when the last answer has passed."""
        inlet: Inlet = self._inlet(access)
        before: Inlet = self._inlet(self._last)
        due: u64 = access.due
        if inlet is not before:
            own: u32 = inlet.arbiter_cycles(access)
            fork: u32 = min(own, before.arbiter_cycles(self._last))
            due = max(due + 2 * fork, self._last.earliest_answer + 1 + own) - 2 * fork
        if due <= now:
            inlet.ask(access)
            self.asking = access

    def settle(self, now: u64) -> u64:
        """After all clusters have asked. Returns a bit for the cluster that has the target."""
        access: Access | None = self.asking
        assert access is not None
        self.asking = None
        self._inlet(access).admit(now)
        if access.sent:
            self._last = access
        return 0 if access.owner == NO_CLUSTER else 1 << access.owner

    def accept(self, access: Access, now: u64) -> bool:
        if now < self._next_at:
            return False
        if self.in_flight.count:
            ahead: Access = self.in_flight.at(0)
            if is_write(ahead) != is_write(access) or is_atomic(ahead) or is_atomic(access):
                return False
        self._route(access, now)
        self.in_flight.push(access, now)
        self.arbiter.grant()
        return True

    def _route(self, access: Access, now: u64) -> None:
        memory: Memory = self._memory
        access.cluster = memory.cluster
        access.owner = memory.owner(access.address)
        access.region = memory.region(access.address)
        if access.region != Region.TCDM and access.region != Region.PERIPHERALS:
            if access.region != Region.DRAM and access.address < CLINT_BASE and memory.strict:
                reason = f"access to {access.address:#x}, which is unmapped for loads and stores"
                raise Misuse(reason, access.hart, u32(access.origin))
            access.region = Region.DRAM
            access.owner = NO_CLUSTER
        if access.owner != memory.cluster:
            access.origin |= OUTWARD
        access.earliest_answer = NEVER
        access.due = now + self._inlet(access).arbiter_cycles(access)
        past_end: u32 = access.address - memory.tcdm_base - memory.cluster_bytes
        if access.region == Region.TCDM and past_end < ACCELERATOR_WINDOW_BYTES:
            access.due = NEVER
            if memory.strict:
                raise Misuse(
                    f"an access to {access.address:#x} never returns: this cluster's accelerator"
                    " window hides the first KiB of the next one's TCDM; keep shared words out of"
                    " it, or use the DMA",
                    access.hart,
                    u32(access.origin),
                )

    def _inlet(self, access: Access) -> Inlet:
        if access.region == Region.DRAM:
            return self._dram
        return (self.tcdms if access.region == Region.TCDM else self.peripherals)[access.owner]
