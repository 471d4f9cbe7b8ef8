"""All the clocked models under one clock."""

from collections.abc import Callable

from snitch_isa.machine import Machine
from snitch_sim.counters import Cause, Span
from snitch_sim.handshake import NEVER
from snitch_sim.hart.engine import Engine
from snitch_sim.hart.hart import (
    WANTS_ATTENTION,
    WANTS_BANKS,
    WANTS_LINE,
    WANTS_MULTIPLIER,
    WANTS_NARROW_BUS,
    Hart,
)
from snitch_sim.native import bit_length, trailing_zeros, u32, u64
from snitch_sim.observer import Observer
from snitch_sim.op import Op, Site
from snitch_sim.shared.banks import Banks
from snitch_sim.shared.code import Code
from snitch_sim.shared.dma import Dma
from snitch_sim.shared.l1_cache import L1Cache
from snitch_sim.shared.memory import Memory
from snitch_sim.shared.multiplier import Multiplier
from snitch_sim.shared.narrow_bus import ENTRY_POINT, PREFETCH_ENABLE, NarrowBus
from snitch_sim.shared.wide_bus import WideBus
from snitch_sim.watchdog import Watchdog

# When the test bench's boot ROM lets each compute hart reach the entry point.
ARRIVAL_CYCLES = (418, 419, 446, 421, 432, 433, 434, 435)
# The DMA hart comes in cycle 415, but the others' fetches from the ROM hold its miss up.
FIRST_ARRIVAL_CYCLE = 417
MAX_FINISHING_CYCLES = 1 << 20


class Cluster:
    def __init__(
        self,
        machine: Machine,
        memory: Memory,
        engine: Engine,
        decode: Callable[[int], Op],
        entry: u32,
        tohost: u32,
        marks: set[int],
        spans: list[Span] | None,
    ) -> None:
        self._memory: Memory = memory
        self._banks: Banks = Banks(memory, machine.tcdm_banks)
        self._multiplier: Multiplier = Multiplier()
        self._wide_bus: WideBus = WideBus(machine, memory, self._banks)
        self._narrow_bus: NarrowBus = NarrowBus(machine, memory, tohost)
        self.dma: Dma = Dma(memory, self._wide_bus.dma, spans)
        self.code: Code = Code(memory, decode, marks)
        self.harts: list[Hart] = [
            Hart(
                machine,
                n,
                memory,
                self._banks,
                self.code,
                engine,
                self._multiplier,
                self.dma,
                entry,
            )
            for n in range(machine.harts)
        ]
        l0_caches = [each.core.l0 for each in self.harts]
        self._l1: L1Cache = L1Cache(self.code, l0_caches, self._wide_bus.fetch)
        self.watchdog: Watchdog = Watchdog(self.harts, memory, self.dma)
        self._arrived: u32 = 0
        self._release_at: u64 = NEVER
        self.marked: list[tuple[int, int]] = []
        self.observer: Observer | None = None
        self.now: u64 = FIRST_ARRIVAL_CYCLE
        self._boot(entry)

    def run(self, end_cycle: u64) -> None:
        """Until `end_cycle`, or sooner if the host is called or a mark is in `marked`."""
        self._narrow_bus.host_called = False
        while self.now < end_cycle and not (self._narrow_bus.host_called or self.marked):
            self._step(self.now)
            self.now += 1

    def finish_transfers(self) -> None:
        """After the exit, so that data which was read too early is still found out."""
        now: u64 = self.now
        while self.dma.active() and now < self.now + MAX_FINISHING_CYCLES:
            self.dma.step(now)
            self._wide_bus.step(now)
            now += 1

    def host_caller(self) -> u32:
        return self._narrow_bus.host_caller

    def _boot(self, entry: u32) -> None:
        self._memory.write(self._memory.peripheral_base + ENTRY_POINT, 4, entry, 0, 0, 0)
        self._memory.write(self._memory.peripheral_base + PREFETCH_ENABLE, 4, 1, 0, 0, 0)
        hart: Hart
        for hart in self.harts:
            hart.cycles[Cause.ASLEEP] = self.now
            hart.core.starts_at = ARRIVAL_CYCLES[hart.number % len(ARRIVAL_CYCLES)]
        hart = self.harts[len(self.harts) - 1]
        hart.core.starts_at = FIRST_ARRIVAL_CYCLE

    def _step(self, now: u64) -> None:
        """Each part acts on the registers as they were when the cycle began."""
        self._multiplier.offer(now)
        bank_users: u64 = 0
        bus_users: u64 = 0
        multiplier_users: u64 = 0
        line_users: u64 = 0
        hart: Hart
        # The order of the harts does not matter. Going to and fro keeps more in the host's cache.
        count: u32 = len(self.harts)
        index: u32
        for index in range(count):
            hart = self.harts[index if now % 2 else count - 1 - index]
            wants: u32 = hart.step(now)
            bank_users |= u64(wants & WANTS_BANKS != 0) << hart.number
            if wants & ~WANTS_BANKS:
                bus_users |= u64(wants & WANTS_NARROW_BUS != 0) << hart.number
                multiplier_users |= u64(wants & WANTS_MULTIPLIER != 0) << hart.number
                line_users |= u64(wants & WANTS_LINE != 0) << hart.number
                if wants & WANTS_ATTENTION:
                    self._attend(hart, now)
        if self.watchdog.watching:
            self.watchdog.observe()
        if self.observer is not None:
            self.observer.observe(now)
        if now == self._release_at:
            self._release_barrier(now)
        if line_users or self._l1.active():
            self._l1.step(line_users, now)
        if self.dma.active() or self._l1.refills:
            self.dma.step(now)
            self._wide_bus.step(now)
        granted: u64 = self._banks.arbitrate(now)
        while bank_users:
            index = bit_length(bank_users) - 1 if now % 2 else trailing_zeros(bank_users)
            bank_users ^= 1 << index
            hart = self.harts[index]
            hart.receive_grants(granted, now)
        if bus_users or self._narrow_bus.in_flight.count:
            self._step_narrow_bus(bus_users, now)
        if multiplier_users:
            hart = self.harts[self._multiplier.arbiter.choose(multiplier_users)]
            if self._multiplier.accept(hart.core.offloads.at(0), now):
                hart.core.offloads.pop(now)

    def _attend(self, hart: Hart, now: u64) -> None:
        site: Site | None = hart.core.site
        if site is not None and site.marked:
            self.marked.append((hart.number, site.pc))
        if hart.core.flushed:
            hart.core.flushed = False
            self._l1.flush(now)
        if hart.core.at_barrier:
            self._arrived += 1
            self._memory.races.clocks.arrive(hart.number, now)
            if self._arrived == len(self.harts):
                self._release_at = now + 1

    def _release_barrier(self, now: u64) -> None:
        self._arrived = 0
        self._memory.races.clocks.release_barrier(now)
        hart: Hart
        for hart in self.harts:
            hart.core.at_barrier = False
            hart.wake()

    def _step_narrow_bus(self, users: u64, now: u64) -> None:
        bus: NarrowBus = self._narrow_bus
        has_room: bool = bus.in_flight.ready(now)
        hart: Hart
        if bus.in_flight.count:
            bus.step(now)
            for hart in self.harts:
                hart.core.csrs.interrupt_pending = bus.interrupts >> hart.number & 1 != 0
                hart.core.l0.prefetching = bus.prefetching
        if users and has_room:
            hart = self.harts[bus.arbiter.choose(users)]
            assert hart.access is not None
            if bus.accept(hart.access, now):
                hart.core.port.grant(now)
