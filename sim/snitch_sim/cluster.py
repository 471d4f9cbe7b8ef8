"""The clocked models of one cluster."""

from snitch_isa.machine import Machine
from snitch_sim.chip.traffic import Traffic
from snitch_sim.counters import Span
from snitch_sim.handshake import NEVER, Queue
from snitch_sim.hart.engine import Engine
from snitch_sim.hart.fpss import STREAMS
from snitch_sim.hart.hart import (
    WANTS_ATTENTION,
    WANTS_BANKS,
    WANTS_LINE,
    WANTS_MULTIPLIER,
    WANTS_NARROW_BUS,
    WANTS_REST,
    Hart,
)
from snitch_sim.native import inline, trailing_zeros, u32, u64
from snitch_sim.op import Site
from snitch_sim.shared.banks import Banks
from snitch_sim.shared.code import Code
from snitch_sim.shared.dma import Dma
from snitch_sim.shared.inlet import Inlet
from snitch_sim.shared.l1_cache import L1Cache
from snitch_sim.shared.memory import Access, Memory
from snitch_sim.shared.multiplier import Multiplier
from snitch_sim.shared.narrow_bus import NarrowBus
from snitch_sim.shared.peripherals import Peripherals
from snitch_sim.shared.wide_bus import WideBus

VISITING_ACCESSES = 8


class Cluster:
    def __init__(
        self,
        machine: Machine,
        memory: Memory,
        code: Code,
        engine: Engine,
        dram: Inlet,
        traffic: Traffic,
        entry: u32,
        marked: list[tuple[int, int]],
        spans: list[Span] | None,
    ) -> None:
        """Each issue of a marked instruction is added to `marked`, as a hart's number and a PC."""
        self.memory: Memory = memory
        self._banks: Banks = Banks(machine, memory)
        self._multiplier: Multiplier = Multiplier()
        self.wide_bus: WideBus = WideBus(memory, self._banks)
        self.narrow_bus: NarrowBus = NarrowBus(memory, dram)
        self.peripherals: Peripherals = Peripherals(machine, memory, entry)
        # Other clusters' accesses to the TCDM share one port, after those of the compute harts and
        # the DMA hart.
        self.inlet: Inlet = Inlet(machine.clusters, VISITING_ACCESSES)
        self._visitors_port: u32 = machine.compute_harts * STREAMS + 1
        self._visiting: Queue | None = None
        self.dma: Dma = Dma(machine, memory, self.wide_bus.dma, traffic, spans)
        self.harts: list[Hart] = [
            Hart(machine, n, memory, self._banks, code, engine, self._multiplier, self.dma, entry)
            for n in range(machine.harts)
        ]
        l0_caches = [each.core.l0 for each in self.harts]
        self._l1: L1Cache = L1Cache(machine, memory.cluster, code, l0_caches, self.wide_bus.fetch)
        self._awake: u64 = (1 << machine.harts) - 1
        self._arrived: u32 = 0
        self._release_at: u64 = NEVER
        self._marked: list[tuple[int, int]] = marked
        self.sends_bursts: bool = False

    @inline
    def is_idle(self, now: u64) -> bool:
        """After `step`: nothing more happens until another cluster sends something."""
        return not (
            self._awake
            or self._release_at == now + 1
            or self._multiplier.busy()
            or self.sends_bursts
            or self.wide_bus.visitors
            or self._l1.active()
            or self.inlet.occupied()
            or self.peripherals.inlet.occupied()
        )

    def step(self, now: u64) -> None:
        """Each part acts on the registers as they were when the cycle began."""
        hart: Hart
        if self._multiplier.offer(now):
            self._wake(self.harts[self._multiplier.offered_to - self.memory.first_hart], now)
        bank_users: u64 = 0
        bus_users: u64 = 0
        multiplier_users: u64 = 0
        line_users: u64 = 0
        awake: u64 = self._awake
        while awake:
            index: u32 = trailing_zeros(awake)
            awake &= awake - 1
            hart = self.harts[index]
            wants: u32 = hart.step(now)
            bank_users |= u64(wants & WANTS_BANKS != 0) << index
            if wants & ~WANTS_BANKS:
                bus_users |= u64(wants & WANTS_NARROW_BUS != 0) << index
                multiplier_users |= u64(wants & WANTS_MULTIPLIER != 0) << index
                line_users |= u64(wants & WANTS_LINE != 0) << index
                self._awake &= ~(u64(wants & WANTS_REST != 0) << index)
                if wants & WANTS_ATTENTION:
                    self._attend(hart, now)
        if now == self._release_at:
            self._release_barrier(now)
        if line_users or self._l1.active():
            self._l1.step(line_users, now)
        self.step_wide_bus(now)
        self._step_banks(bank_users, now)
        if bus_users or self.narrow_bus.in_flight.count:
            self._step_narrow_bus(bus_users, now)
        if self.peripherals.inlet.occupied() and self.peripherals.step(now):
            self._follow_peripherals(now)
        if multiplier_users:
            hart = self.harts[self._multiplier.arbiter.choose(multiplier_users)]
            if self._multiplier.accept(hart.core.offloads.at(0), now):
                hart.core.offloads.pop(now)

    def step_wide_bus(self, now: u64) -> None:
        self.sends_bursts = self.dma.active() or self._l1.refills > 0
        if self.sends_bursts or self.wide_bus.visitors:
            self.dma.step(now)
            self.wide_bus.step(now)

    def drop_fetched_line(self, now: u64) -> None:
        """Once the harts have stopped, so that it blocks no transfer behind it."""
        if self.wide_bus.fetch.read_data.valid(now):
            self.wide_bus.fetch.read_data.pop(now)

    @inline
    def _step_banks(self, users: u64, now: u64) -> None:
        access: Access
        if self._visiting is None and self.inlet.occupied():
            self._visiting = self.inlet.choose(now)
        if self._visiting is not None:
            access = self._visiting.at(0)
            self._banks.request(self._visitors_port, access.address)
        granted: u64 = self._banks.arbitrate(now)
        while users:
            hart: Hart = self.harts[trailing_zeros(users)]
            users &= users - 1
            hart.receive_grants(granted, now)
        if self._visiting is not None and granted >> self._visitors_port & 1:
            access = self._visiting.pop(now)
            self._visiting = None
            self._banks.perform(access, now)
            self.inlet.answer(access, now + 1)

    def _wake(self, hart: Hart, next_cycle: u64) -> None:
        hart.wake(next_cycle)
        self._awake |= 1 << hart.index

    def _attend(self, hart: Hart, now: u64) -> None:
        site: Site | None = hart.core.site
        if site is not None and site.marked:
            self._marked.append((hart.number, site.pc))
        if hart.core.flushed:
            hart.core.flushed = False
            self._l1.flush(now)
        if hart.core.at_barrier:
            self._arrived += 1
            self.memory.races.clocks.arrive(hart.number, now)
            if self._arrived == len(self.harts):
                self._release_at = now + 1

    def _release_barrier(self, now: u64) -> None:
        self._arrived = 0
        self.memory.races.clocks.release_barrier(self.memory.first_hart, now)
        hart: Hart
        for hart in self.harts:
            hart.core.at_barrier = False
            self._wake(hart, now + 1)

    def _follow_peripherals(self, now: u64) -> None:
        hart: Hart
        for hart in self.harts:
            hart.core.csrs.interrupt_pending = self.peripherals.interrupts >> hart.index & 1 != 0
            hart.core.l0.prefetching = self.peripherals.prefetching
            self._wake(hart, now + 1)

    def _step_narrow_bus(self, users: u64, now: u64) -> None:
        bus: NarrowBus = self.narrow_bus
        has_room: bool = bus.in_flight.ready(now)
        if bus.in_flight.count:
            bus.step(now)
        if users and has_room:
            hart: Hart = self.harts[bus.arbiter.choose(users)]
            assert hart.access is not None
            if bus.accept(hart.access, now):
                hart.core.port.grant(now)
