"""A wide AXI crossbar: the one in each cluster, or the one between the clusters.

Every channel has a register on either side. A target takes addresses round-robin, burst by burst,
and answers each kind in order. The bursts of one DMA share an id, so they turn to another target
only once the last has answered. Fetches have an id of their own, and all go the same way.
"""

from snitch_sim.handshake import Arbiter, Queue
from snitch_sim.native import inline, trailing_zeros, u32, u64
from snitch_sim.shared.memory import NO_CLUSTER, Region
from snitch_sim.shared.wide_memory import MAX_BURSTS, Burst, Channels

# The sides of a cluster's crossbar. The one between the clusters has an input and a target for
# each cluster, and then a target for each DRAM port.
FROM_OUTSIDE = 0
FROM_DMA = 1
FROM_CACHE = 2
TO_OUTSIDE = 0
TO_TCDM = 1
TO_ZERO = 2


class Input:
    def __init__(self) -> None:
        self.channels: Channels = Channels()
        self.source: u32 = 0
        self.reads: u32 = 0
        self.beats_read: u32 = 0
        self.destination: u32 = 0
        self.writes: u32 = 0
        self.offers: u64 = 0  # the targets that have read data for it
        self.data_arbiter: Arbiter = Arbiter()


class Target:
    def __init__(self) -> None:
        self.channels: Channels = Channels()
        self.readers: u64 = 0  # the inputs that have an address for it
        self.writers: u64 = 0
        self.read_arbiter: Arbiter = Arbiter()
        self.write_arbiter: Arbiter = Arbiter()
        self.bursts: u32 = 0  # that it has yet to answer
        self.open_writes: Queue = Queue(MAX_BURSTS)
        self.beats_written: u32 = 0


class Crossbar:
    def __init__(self, cluster: u32, inputs: u32, targets: u32) -> None:
        """`cluster` is `NO_CLUSTER` for the crossbar between them."""
        self._cluster: u32 = cluster
        self.inputs: list[Input] = [Input() for _ in range(inputs)]
        self.targets: list[Target] = [Target() for _ in range(targets)]
        self.busy: u64 = 0  # the targets that have bursts to answer

    def step(self, inputs: u64, now: u64) -> None:
        """`inputs` has a bit for each that may have an address."""
        addressed: u64 = 0
        while inputs:
            addressed |= self._decode(trailing_zeros(inputs), now)
            inputs &= inputs - 1
        while addressed:
            self._take_addresses(trailing_zeros(addressed), now)
            addressed &= addressed - 1
        answered: u64 = 0
        busy: u64 = self.busy
        while busy:
            answered |= self._serve(trailing_zeros(busy), now)
            busy &= busy - 1
        while answered:
            self._return_data(trailing_zeros(answered), now)
            answered &= answered - 1

    @inline
    def _target_of(self, burst: Burst, owner: u32, region: Region) -> u32:
        if self._cluster == NO_CLUSTER:
            clusters: u32 = len(self.inputs)
            if owner != NO_CLUSTER:
                return owner
            return clusters + burst.cluster % (len(self.targets) - clusters)
        if owner != self._cluster:
            return TO_OUTSIDE
        return TO_TCDM if region == Region.TCDM else TO_ZERO

    @inline
    def _input_of(self, burst: Burst) -> u32:
        if self._cluster == NO_CLUSTER:
            return burst.cluster
        if burst.cluster != self._cluster:
            return FROM_OUTSIDE
        return FROM_CACHE if burst.is_fetch else FROM_DMA

    @inline
    def _decode(self, index: u32, now: u64) -> u64:
        """Offer an input's addresses to their targets, and return those."""
        side: Input = self.inputs[index]
        addressed: u64 = 0
        burst: Burst
        target: Target
        if side.channels.read_addresses.valid(now):
            burst = side.channels.read_addresses.at(0)
            source: u32 = self._target_of(burst, burst.source_owner, burst.source_region)
            if burst.is_fetch or not side.reads or source == side.source:
                target = self.targets[source]
                target.readers |= 1 << index
                addressed |= 1 << source
        if side.channels.write_addresses.valid(now):
            burst = side.channels.write_addresses.at(0)
            to: u32 = self._target_of(burst, burst.destination_owner, burst.destination_region)
            if not side.writes or to == side.destination:
                target = self.targets[to]
                target.writers |= 1 << index
                addressed |= 1 << to
        return addressed

    @inline
    def _take_addresses(self, index: u32, now: u64) -> None:
        target: Target = self.targets[index]
        side: Input
        burst: Burst
        if target.readers:
            side = self.inputs[target.read_arbiter.choose(target.readers)]
            if target.channels.read_addresses.ready(now):
                burst = side.channels.read_addresses.pop(now)
                target.channels.read_addresses.push(burst, now)
                target.read_arbiter.grant()
                target.bursts += 1
                if not burst.is_fetch:
                    side.source = index
                    side.reads += 1
        if target.writers:
            side = self.inputs[target.write_arbiter.choose(target.writers)]
            if target.channels.write_addresses.ready(now):
                burst = side.channels.write_addresses.pop(now)
                target.channels.write_addresses.push(burst, now)
                target.write_arbiter.grant()
                target.open_writes.push(burst, now)
                target.bursts += 1
                side.destination = index
                side.writes += 1
        target.readers = target.writers = 0
        self.busy |= u64(target.bursts != 0) << index

    @inline
    def _serve(self, index: u32, now: u64) -> u64:
        """Move a target's write data and acknowledgements. Returns whom it offers read data."""
        target: Target = self.targets[index]
        side: Input
        burst: Burst
        if target.open_writes.valid(now):
            burst = target.open_writes.at(0)
            side = self.inputs[self._input_of(burst)]
            if side.channels.write_data.forward(target.channels.write_data, now):
                target.beats_written += 1
                if target.beats_written == burst.write_beats:
                    target.beats_written = 0
                    target.open_writes.pop(now)
        if target.channels.acknowledgements.valid(now):
            burst = target.channels.acknowledgements.pop(now)
            side = self.inputs[self._input_of(burst)]
            side.channels.acknowledgements.push(burst, now)
            side.writes -= 1
            self._close(target, index)
        if not target.channels.read_data.valid(now):
            return 0
        receiver: u32 = self._input_of(target.channels.read_data.at(0))
        side = self.inputs[receiver]
        side.offers |= 1 << index
        return 1 << receiver

    @inline
    def _return_data(self, receiver: u32, now: u64) -> None:
        side: Input = self.inputs[receiver]
        index: u32 = side.data_arbiter.choose(side.offers)
        side.offers = 0
        if not side.channels.read_data.ready(now):
            return
        side.data_arbiter.grant()
        target: Target = self.targets[index]
        burst: Burst = target.channels.read_data.pop(now)
        side.channels.read_data.push(burst, now)
        if not burst.is_fetch:
            side.beats_read += 1
            if side.beats_read < burst.read_beats:
                return
            side.beats_read = 0
            side.reads -= 1
        self._close(target, index)

    @inline
    def _close(self, target: Target, index: u32) -> None:
        target.bursts -= 1
        self.busy &= ~(u64(target.bursts == 0) << index)
