"""The DMA's instructions, its queue of transfers, and their rows (docs/hardware.md#dma)."""

from collections import deque
from enum import IntEnum, auto

from snitch_isa.machine import Machine
from snitch_sim.chip.traffic import Traffic
from snitch_sim.counters import Span, track_name
from snitch_sim.errors import Misuse, Unsupported
from snitch_sim.handshake import Queue
from snitch_sim.native import inline, u32, u64
from snitch_sim.op import Offload
from snitch_sim.shared.conflicts import CYCLE_SHIFT, HART_MASK, OUTWARD, Agent, origin_of
from snitch_sim.shared.dma_backend import DmaBackend
from snitch_sim.shared.dma_waits import DmaWaits
from snitch_sim.shared.memory import Memory, Region
from snitch_sim.shared.wide_memory import SPILL, Channels

QUEUED_TRANSFERS = 8
TWO_DIMENSIONS = 2
# The bus can hold about this much of a read burst that the DMA cannot take yet.
SAFE_DRAM_ROW_BYTES = 1088
# A row of one beat can still wait on the bus when the DMA is no longer busy, if slow DRAM has yet
# to answer the two before it. A read that passes it then blocks it, unless that fits on the bus.
LINGERING_ROWS = 3
HARMLESS_READ_BYTES = 384
FLAG_BYTES = 8


class Command(IntEnum):
    """By `funct7`."""

    SOURCE = 0
    DESTINATION = auto()
    COPY_IMMEDIATE = auto()
    COPY = auto()
    STATUS_IMMEDIATE = auto()
    STATUS = auto()
    STRIDES = auto()
    ROWS = auto()


class Status(IntEnum):
    COMPLETED_ID = 0
    NEXT_ID = auto()
    BUSY = auto()


class Transfer:
    source: u64
    destination: u64
    source_stride: u64
    destination_stride: u64
    row_bytes: u32
    rows: u32
    order: u64
    pc: u32
    origin: u64


class Dma:
    def __init__(
        self,
        machine: Machine,
        memory: Memory,
        bus: Channels,
        traffic: Traffic,
        spans: list[Span] | None,
    ) -> None:
        self._lone: bool = machine.clusters == 1
        self._traffic: Traffic = traffic
        self._track: str = track_name(machine.clusters, memory.cluster, "DMA")
        self._memory: Memory = memory
        self.backend: DmaBackend = DmaBackend(memory, bus)
        self.answers: Queue = Queue(SPILL)
        self._queue: Queue = Queue(QUEUED_TRANSFERS)
        self._source: u64 = 0
        self._destination: u64 = 0
        self._source_stride: u32 = 0
        self._destination_stride: u32 = 0
        self._rows: u32 = 0
        self._next_id: u32 = 2
        self._completed_id: u32 = 1
        hart: u32 = memory.first_hart + machine.dma_hart
        self.waits: DmaWaits = DmaWaits(memory.races.clocks, hart, self._lone)
        self._last_to_dram: u64 = 0
        self._last_to_dram_pc: u32 = 0
        self._lingers: bool = False
        self.busy_cycles: u64 = 0
        self._spans: list[Span] | None = spans
        self._unfinished: deque[Span] = deque()
        self._last_end: u64 = 0

    @inline
    def active(self) -> bool:
        return self._queue.count > 0 or self.backend.busy() or self.backend.unacknowledged.count > 0

    def busy(self) -> bool:
        return self._queue.count > 0 or self.backend.busy()

    def execute(self, offload: Offload, now: u64) -> bool:
        """Whether the instruction is accepted in this cycle."""
        command: u32 = offload.site.op.word >> 25
        if command == Command.SOURCE:
            self._source = u64(offload.b & 0xFFFF) << 32 | self._memory.unalias(offload.a)
        elif command == Command.DESTINATION:
            self._destination = u64(offload.b & 0xFFFF) << 32 | self._memory.unalias(offload.a)
        elif command == Command.STRIDES:
            self._source_stride = offload.a
            self._destination_stride = offload.b
        elif command == Command.ROWS:
            self._rows = offload.a
        elif command <= Command.STATUS:
            launches: bool = command <= Command.COPY
            if not self.answers.ready(now) or (launches and not self._queue.ready(now)):
                return False
            selector: u32 = offload.b | offload.site.op.immediate
            if selector >> 2 & 7:
                reason = f"DMA channel {selector >> 2 & 7}; the cluster has only channel 0"
                raise Unsupported(reason, offload.order & HART_MASK, offload.site.pc)
            offload.result = self._next_id if launches else self._status(selector & 3, now)
            if launches:
                self._launch(offload, self._rows if selector & TWO_DIMENSIONS else 1, now)
            elif selector & 3 == Status.COMPLETED_ID:
                self.waits.read_id(offload.rd, offload.result, now)
            elif selector & 3 == Status.BUSY and not offload.result:
                self.waits.see_idle(now)
            self.answers.push(offload, now)
        return True

    def step(self, now: u64) -> None:
        self.busy_cycles += self._queue.valid(now) or self.backend.busy()
        if self.backend.step(now):
            self._completed_id += 1
            if self._spans is not None:
                self._end_span(self._spans, now)
        if self._queue.valid(now) and self.backend.takes_row:
            self._hand_on_row(now)

    def _status(self, selector: u32, now: u64) -> u32:
        if selector == Status.COMPLETED_ID:
            return self._completed_id
        if selector == Status.NEXT_ID:
            return self._next_id
        return self.busy() if selector == Status.BUSY else not self._queue.ready(now)

    def _hand_on_row(self, now: u64) -> None:
        transfer: Transfer = self._queue.at(0)
        if transfer.rows and transfer.row_bytes:
            self.backend.start_row(
                u32(transfer.source),
                u32(transfer.destination),
                transfer.row_bytes,
                transfer.rows == 1,
                transfer.order,
                transfer.origin,
            )
        else:
            self._completed_id += 1  # at once, and for every empty row
        if transfer.rows <= 1:
            self._queue.pop(now)
            self._next_id += 1
        else:
            transfer.rows -= 1
            transfer.source += transfer.source_stride
            transfer.destination += transfer.destination_stride

    def _launch(self, offload: Offload, rows: u32, now: u64) -> None:
        transfer: Transfer = Transfer.__new__(Transfer)
        transfer.source = self._source
        transfer.destination = self._destination
        transfer.source_stride = self._source_stride
        transfer.destination_stride = self._destination_stride
        transfer.row_bytes = offload.a
        transfer.rows = rows
        transfer.order = offload.order
        transfer.pc = offload.site.pc
        transfer.origin = origin_of(transfer.pc, Agent.DMA)
        self._queue.push(transfer, now)
        if not (rows and transfer.row_bytes):
            self.waits.launch_empty(rows)
            return
        source: Region = self._region(transfer, "source", self._source, self._source_stride)
        destination: Region = self._region(
            transfer, "destination", self._destination, self._destination_stride
        )
        if self._memory.strict and source == Region.DRAM:
            self._check_read_of_dram(transfer, destination)
        sources: u64 = self._owners(transfer, self._source, self._source_stride)
        destinations: u64 = self._owners(transfer, self._destination, self._destination_stride)
        outward: bool = destinations != 1 << self._memory.cluster
        if self._memory.strict and not self._lone:
            cluster: u32 = self._memory.cluster
            self._traffic.launch(cluster, sources, destinations, transfer.order, transfer.pc)
            if outward and rows == 1 and transfer.row_bytes <= FLAG_BYTES:
                transfer.origin |= OUTWARD
        issued_at: u64 = offload.order >> CYCLE_SHIFT
        self.waits.launch(source == Region.DRAM, destination == Region.DRAM, outward, issued_at)
        if destination == Region.DRAM:
            self._last_to_dram = self.waits.launched
            self._last_to_dram_pc = transfer.pc
            self._lingers = rows >= LINGERING_ROWS and transfer.row_bytes <= self._memory.beat_bytes
        if self._spans is not None:
            name = f"{rows} x {transfer.row_bytes} B, {self._source:#x} to {self._destination:#x}"
            self._unfinished.append(Span(self._track, name, now, now))

    def _region(self, transfer: Transfer, role: str, first: u64, stride: u64) -> Region:
        """The memory that holds one side of a transfer."""
        last: u64 = first + (transfer.rows - 1) * stride + transfer.row_bytes - 1
        region: Region = self._memory.region(first)
        mapped: bool = region <= Region.ZERO and region == self._memory.region(last)
        if (
            mapped
            and region != Region.DRAM
            and self._memory.owner(first) != self._memory.owner(last)
        ):
            mapped = self._rows_are_mapped(transfer, first, stride)
        if not mapped and (self._memory.strict or last >> 32):
            reason = f"the DMA's {role}, {first:#x} to {last:#x}, reaches unmapped addresses"
            if transfer.rows > 1 and stride >> 31:
                reason += "; strides cannot be negative"
            raise Misuse(reason, transfer.order & HART_MASK, transfer.pc)
        return region

    def _owners(self, transfer: Transfer, first: u64, stride: u64) -> u64:
        """A bit for each cluster that one side of a transfer lies in, or for `NO_CLUSTER`."""
        owners: u64 = 1 << self._memory.owner(first)
        if self._memory.owner(first + (transfer.rows - 1) * stride) != self._memory.owner(first):
            row: u32
            for row in range(transfer.rows):
                owners |= 1 << self._memory.owner(first + row * stride)
        return owners

    def _rows_are_mapped(self, transfer: Transfer, first: u64, stride: u64) -> bool:
        """The rows of one transfer can lie in different clusters."""
        row: u32
        for row in range(transfer.rows):
            start: u64 = first + row * stride
            end: u64 = start + transfer.row_bytes - 1
            if self._memory.owner(start) != self._memory.owner(end):
                return False
            if max(self._memory.region(start), self._memory.region(end)) > Region.ZERO:
                return False
        return True

    def _check_read_of_dram(self, transfer: Transfer, destination: Region) -> None:
        """A read burst that the DMA cannot take blocks the writes that would make room for it."""
        hart: u32 = transfer.order & HART_MASK
        if destination == Region.DRAM and transfer.row_bytes > SAFE_DRAM_ROW_BYTES:
            raise Misuse(
                f"the DMA can deadlock when it copies DRAM to DRAM in rows of {transfer.row_bytes}"
                f" B; keep rows within {SAFE_DRAM_ROW_BYTES} B, or go through the TCDM",
                hart,
                transfer.pc,
            )
        needs_id: bool = self._lingers and transfer.row_bytes > HARMLESS_READ_BYTES
        self._lingers = False
        if (self.waits.counted if needs_id else self.waits.awaited) >= self._last_to_dram:
            return
        error = Misuse(
            "the DMA can deadlock when it is told to read DRAM while it is still writing DRAM"
            " (the other); wait for its completed id, or launch them in the other order",
            hart,
            transfer.pc,
            (hart, self._last_to_dram_pc),
        )
        if self.backend.transfers_written < self._last_to_dram:
            raise error
        self._memory.races.conflicts.report_luck(error)

    def _end_span(self, spans: list[Span], now: u64) -> None:
        """A transfer's bar starts where the one before it ends."""
        span = self._unfinished.popleft()
        spans.append(
            span._replace(start_cycle=max(span.start_cycle, self._last_end), end_cycle=now)
        )
        self._last_end = now
