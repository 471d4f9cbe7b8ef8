"""What the clusters' wide buses lead to (docs/emulator.md#several-clusters)."""

from typing import Annotated

from snitch_isa.machine import Machine
from snitch_sim.chip.dram_port import DramPort
from snitch_sim.native import inline, trailing_zeros, u32, u64
from snitch_sim.shared.crossbar import Crossbar
from snitch_sim.shared.memory import MAX_CLUSTERS, NO_CLUSTER, Memory
from snitch_sim.shared.wide_bus import WideBus
from snitch_sim.shared.wide_memory import Burst, Channels

IDS = 2
BURSTS_PER_ID = 32


class IdTable:
    """The open reads, or the open writes, that have entered a cluster, by who sent them."""

    def __init__(self) -> None:
        self._bursts: Annotated[list[u32], MAX_CLUSTERS]
        self._ids: u32 = 0
        self.holding: bool = False  # an address that the cluster has not taken yet

    @inline
    def admits(self, burst: Burst) -> bool:
        bursts: u32 = self._bursts[burst.cluster]
        return bursts < BURSTS_PER_ID if bursts else self._ids < IDS

    @inline
    def open(self, burst: Burst) -> None:
        self._ids += self._bursts[burst.cluster] == 0
        self._bursts[burst.cluster] += 1
        self.holding = True

    @inline
    def close(self, burst: Burst) -> None:
        self._bursts[burst.cluster] -= 1
        self._ids -= self._bursts[burst.cluster] == 0


class Link:
    """A cluster's two connections to the crossbar. The way in has an id remapper."""

    def __init__(self, bus: WideBus, outward: Channels, inward: Channels) -> None:
        self.bus: WideBus = bus
        self._outward: Channels = outward
        self._inward: Channels = inward
        self._reads: IdTable = IdTable()
        self._writes: IdTable = IdTable()
        self._beats_read: u32 = 0

    @inline
    def step_outward(self, now: u64) -> None:
        self.bus.exit.read_addresses.forward(self._outward.read_addresses, now)
        self.bus.exit.write_addresses.forward(self._outward.write_addresses, now)
        self.bus.exit.write_data.forward(self._outward.write_data, now)
        self._outward.read_data.forward(self.bus.exit.read_data, now)
        self._outward.acknowledgements.forward(self.bus.exit.acknowledgements, now)

    def step_inward(self, now: u64) -> None:
        self._admit(now)
        entry: Channels = self.bus.entry
        self._inward.write_data.forward(entry.write_data, now)
        burst: Burst = entry.read_data.at(0)
        if entry.read_data.forward(self._inward.read_data, now):
            self._beats_read += 1
            if self._beats_read == burst.read_beats:
                self._beats_read = 0
                self._reads.close(burst)
                self.bus.visitors -= 1
        burst = entry.acknowledgements.at(0)
        if entry.acknowledgements.forward(self._inward.acknowledgements, now):
            self._writes.close(burst)
            self.bus.visitors -= 1

    def _admit(self, now: u64) -> None:
        """While the remapper holds an address of either kind, it looks at no new one."""
        inward: Channels = self._inward
        if not (self._reads.holding or self._writes.holding):
            if inward.read_addresses.valid(now) and self._reads.admits(inward.read_addresses.at(0)):
                self._reads.open(inward.read_addresses.at(0))
                self.bus.visitors += 1
            if inward.write_addresses.valid(now):
                burst: Burst = inward.write_addresses.at(0)
                if self._writes.admits(burst):
                    self._writes.open(burst)
                    self.bus.visitors += 1
        entry: Channels = self.bus.entry
        if self._reads.holding and inward.read_addresses.forward(entry.read_addresses, now):
            self._reads.holding = False
        if self._writes.holding and inward.write_addresses.forward(entry.write_addresses, now):
            self._writes.holding = False


class WideNetwork:
    """A crossbar to each other and to the DRAM ports. A lone cluster has its port to itself."""

    def __init__(self, machine: Machine, memory: Memory, buses: list[WideBus]) -> None:
        self._clusters: u32 = machine.clusters
        ports: u32 = min(machine.dram_ports, machine.clusters)
        self._crossbar: Crossbar = Crossbar(NO_CLUSTER, self._clusters, self._clusters + ports)
        sides = zip(buses, self._crossbar.inputs, self._crossbar.targets, strict=False)
        self._links: list[Link] = [Link(bus, a.channels, b.channels) for bus, a, b in sides]
        edges = [target.channels for target in self._crossbar.targets[self._clusters :]]
        if self._clusters == 1:
            edges = [buses[0].exit]
        self.ports: list[DramPort] = [DramPort(machine, memory, edge) for edge in edges]

    def step(self, senders: u64, now: u64) -> u64:
        """`senders` has a bit for each cluster with bursts of its own. Returns those they visit."""
        port: DramPort
        if self._clusters == 1:
            port = self.ports[0]
            port.step(now)
            return 0
        link: Link
        rest: u64 = senders
        while rest:
            link = self._links[trailing_zeros(rest)]
            link.step_outward(now)
            rest &= rest - 1
        self._crossbar.step(senders, now)
        rest = self._crossbar.busy
        while rest:
            index: u32 = trailing_zeros(rest)
            rest &= rest - 1
            if index < self._clusters:
                link = self._links[index]
                link.step_inward(now)
            else:
                port = self.ports[index - self._clusters]
                port.step(now)
        return self._crossbar.busy & ((1 << self._clusters) - 1)
