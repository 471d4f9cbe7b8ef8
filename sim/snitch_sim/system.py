"""All the clusters and what they share, under one clock."""

from collections.abc import Callable

from snitch_isa.machine import Machine
from snitch_sim.boot import arrival_cycle, first_arrival_cycle
from snitch_sim.chip.narrow_dram import NarrowDram
from snitch_sim.chip.traffic import Traffic
from snitch_sim.chip.wide_network import WideNetwork
from snitch_sim.cluster import Cluster
from snitch_sim.counters import Cause, Span
from snitch_sim.hart.engine import Engine
from snitch_sim.hart.hart import Hart
from snitch_sim.native import inline, trailing_zeros, u32, u64
from snitch_sim.observer import Observer
from snitch_sim.op import Op
from snitch_sim.shared.code import Code
from snitch_sim.shared.memory import Memory
from snitch_sim.shared.races import Races
from snitch_sim.watchdog import Watchdog

MAX_FINISHING_CYCLES = 1 << 20


class System:
    """Clusters meet only in registers, so their order in a cycle does not matter. One whose harts
    all rest is left out until another sends it something.
    """

    def __init__(
        self,
        machine: Machine,
        strict: bool,
        engine: Engine,
        decode: Callable[[int], Op],
        entry: u32,
        tohost: u32,
        marks: set[int],
        spans: list[Span] | None,
    ) -> None:
        races, pages = Races(machine), {}
        views = [Memory(machine, n, strict, pages, races) for n in range(machine.clusters)]
        self.memory: Memory = views[0]
        self.code: Code = Code(self.memory, machine.icache_line_bytes, decode, marks)
        self.dram: NarrowDram = NarrowDram(machine, self.memory, tohost)
        self.marked: list[tuple[int, int]] = []
        inlet, traffic = self.dram.inlet, Traffic(machine.clusters, machine.dram_ports, races)
        self.clusters: list[Cluster] = [
            Cluster(machine, view, self.code, engine, inlet, traffic, entry, self.marked, spans)
            for view in views
        ]
        buses = [each.wide_bus for each in self.clusters]
        self.network: WideNetwork = WideNetwork(machine, self.memory, buses)
        self.harts: list[Hart] = []
        self.now: u64 = first_arrival_cycle(machine)
        self._busy: u64 = (1 << machine.clusters) - 1
        cluster: Cluster
        hart: Hart
        for cluster in self.clusters:
            cluster.narrow_bus.tcdms = [each.inlet for each in self.clusters]
            cluster.narrow_bus.peripherals = [each.peripherals.inlet for each in self.clusters]
            self.harts += cluster.harts
            for hart in cluster.harts:
                hart.cycles[Cause.ASLEEP] = self.now
                hart.core.starts_at = arrival_cycle(machine, cluster.memory.cluster, hart.index)
        self.watchdog: Watchdog = Watchdog(self.clusters, self.harts)
        self.observer: Observer | None = None

    def run(self, end_cycle: u64) -> None:
        """Until `end_cycle`, or sooner if the host is called or a mark is in `marked`."""
        self.dram.host_called = False
        while self.now < end_cycle and not (self.dram.host_called or len(self.marked)):
            self._step(self.now)
            self.now += 1

    def count_rests(self) -> None:
        """Bring the counters of resting harts up to date."""
        hart: Hart
        for hart in self.harts:
            hart.count_rest(self.now)

    def finish_transfers(self) -> None:
        """After the exit, so that data which was read too early is still found out."""
        cluster: Cluster
        now: u64
        for now in range(self.now, self.now + MAX_FINISHING_CYCLES):
            moving: bool = False
            for cluster in self.clusters:
                moving |= cluster.dma.active()
            if not moving:
                return
            for cluster in self.clusters:
                cluster.step_wide_bus(now)
                cluster.drop_fetched_line(now)
            self.network.step((1 << len(self.clusters)) - 1, now)

    @inline
    def _step(self, now: u64) -> None:
        cluster: Cluster
        senders: u64 = 0
        askers: u64 = 0
        rest: u64 = self._busy
        while rest:
            index: u32 = trailing_zeros(rest)
            rest &= rest - 1
            cluster = self.clusters[index]
            cluster.step(now)
            senders |= u64(cluster.sends_bursts) << index
            askers |= u64(cluster.narrow_bus.asking is not None) << index
            self._busy &= ~(u64(cluster.is_idle(now)) << index)
        if senders:
            self._busy |= self.network.step(senders, now)
        while askers:
            cluster = self.clusters[trailing_zeros(askers)]
            askers &= askers - 1
            self._busy |= cluster.narrow_bus.settle(now)
        if self.dram.active():
            self.dram.step(now)
        if self.watchdog.watching:
            self.watchdog.observe(self._busy)
        if self.observer is not None:
            self.observer.observe(now)
