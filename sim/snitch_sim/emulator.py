"""Loads a program and runs it, playing the host's part of the `tohost` protocol."""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from snitch_isa.disassembler import disassemble
from snitch_isa.elf_reader import read_elf
from snitch_isa.errors import ElfError
from snitch_isa.image import STRAYING_GATHERS, Image, Symbol
from snitch_isa.machine import Machine
from snitch_sim import diagnosis
from snitch_sim.counters import (
    ClusterCounters,
    Counters,
    HartCounters,
    Mark,
    PcProfile,
    Span,
    by_cause,
)
from snitch_sim.decoder import Decoder
from snitch_sim.errors import BadProgram, EmulationError, Unsupported, place_of
from snitch_sim.models import PAGE_BYTES, Observer, Region, System

DEFAULT_MAX_CYCLES = 100_000_000
# Between slices Python sees Ctrl-C and the watchdog looks around, so one outlasts any latency.
_SLICE_CYCLES = 1 << 13
_PROGRESS_CYCLES = 1 << 18
_WRITE_CALL = 64
_MAX_WRITE_BYTES = 1 << 24


class Emulator:
    """One run of one program on the machine's clusters."""

    def __init__(
        self,
        program: bytes | Image,
        machine: Machine | None = None,
        *,
        lenient: bool = False,
        max_cycles: int = DEFAULT_MAX_CYCLES,
        marks: Iterable[int] = (),
        progress: Callable[[int], object] | None = None,
        trace: TextIO | None = None,
        timeline: bool = False,
        tolerate_luck: bool = False,
    ) -> None:
        """`program` is an ELF file's contents.

        With `tolerate_luck`, a race that this run's timing makes harmless is left in `luck`.
        """
        try:
            self.image = program if isinstance(program, Image) else read_elf(program)
        except ElfError as error:
            raise BadProgram(str(error)) from None
        self.machine = machine or Machine()
        self.symbols = self.image.symbols
        self.exit_code: int | None = None
        self.output = b""
        self.spans: list[Span] = []
        self._max_cycles = max_cycles
        self._progress = progress
        self._trace = trace
        self._trace_texts: dict[tuple[int, int], str] = {}
        decoder = Decoder.shared()
        spans = self.spans if timeline else None
        self._system = system = System(
            self.machine,
            not lenient,
            decoder.engine,
            decoder.op if self.machine.has_copift else decoder.op_without_copift,
            self.image.entry,
            self.symbols.get("tohost", Symbol(0)).address,
            set(marks),
            spans,
        )
        self._memory = system.memory
        self._memory.races.conflicts.tolerates_luck = tolerate_luck
        for cluster in system.clusters:
            cluster.memory.gathers_stray = STRAYING_GATHERS in self.symbols
        self._load()
        if timeline or trace is not None:
            system.observer = Observer(
                self.machine.clusters, system.harts, system.network.ports, trace is not None, spans
            )

    @property
    def cycles(self) -> int:
        return self._system.now

    @property
    def luck(self) -> str | None:
        """The first fault that was tolerated."""
        error = self._memory.races.conflicts.first_luck
        return error.reason if isinstance(error, EmulationError) else None

    def run(self, at_mark: Callable[[Mark], object] | None = None) -> int:
        """Returns the exit code.

        `at_mark` is called after each cycle in which a hart issues one of the PCs in `marks`.
        """
        try:
            while self.exit_code is None:
                self._run_slice(at_mark)
        except EmulationError as error:
            error.locate(self.cycles, self.describe, self.machine)
            raise
        finally:
            self._write_trace()
        return self.exit_code

    def read(self, place: str | int, size_bytes: int | None = None) -> bytes:
        """From a symbol, by default all of it, or from an address."""
        address, size = self._symbol(place)[:2]
        pieces = self._pieces(address, size if size_bytes is None else size_bytes)
        return b"".join(pieces)

    def write(self, place: str | int, data: bytes | bytearray | memoryview) -> None:
        self._memory.changes += 1
        rest = memoryview(data).cast("B")
        for piece in self._pieces(self._symbol(place).address, len(rest)):
            piece[:], rest = rest[: len(piece)], rest[len(piece) :]

    def counters(self) -> Counters:
        self._system.count_rests()
        harts = tuple(
            HartCounters(
                by_cause(hart.cycles),
                hart.core.csrs.instructions,
                hart.fpss.arithmetic,
                sum(mover.jobs for mover in hart.movers),
                hart.fpss.sequencer.freps,
            )
            for hart in self._system.harts
        )
        clusters = tuple(
            ClusterCounters(cluster.dma.backend.bytes_moved, cluster.dma.busy_cycles)
            for cluster in self._system.clusters
        )
        beat_bytes = self.machine.dma_beat_bytes
        ports = tuple(port.beats * beat_bytes for port in self._system.network.ports)
        return Counters(self.cycles, harts, clusters, ports)

    def profile(self) -> dict[int, PcProfile]:
        """For each instruction that a hart has reached, by address."""
        self._system.count_rests()
        return {
            pc: PcProfile(site.op.word, site.issues, by_cause(site.cycles))
            for pc, site in sorted(self._system.code.sites.items())
        }

    def disassemble(self, pc: int, word: int) -> str:
        return disassemble(word, lambda distance: self.image.describe((pc + distance) % 2**32))

    def describe(self, pc: int) -> str:
        """A PC with its symbol and its instruction."""
        word = int.from_bytes(self.read(pc, 4), "little")
        return f"{pc:#x} <{self.image.describe(pc)}> `{self.disassemble(pc, word)}`"

    def _symbol(self, place: str | int) -> Symbol:
        if not isinstance(place, str):
            return Symbol(int(place))
        if place not in self.symbols:
            raise BadProgram(f"the program has no symbol `{place}`")
        return self.symbols[place]

    def _pieces(self, address: int, size_bytes: int) -> Iterator[memoryview]:
        end = address + size_bytes
        if not 0 <= address <= end <= 2**32:
            raise BadProgram(f"{size_bytes} B at {address:#x} are outside the address space")
        while address < end:
            offset = address % PAGE_BYTES
            size = min(end - address, PAGE_BYTES - offset)
            yield memoryview(self._memory.page(address))[offset : offset + size]
            address += size

    def _in_dram(self, address: int, size_bytes: int) -> bool:
        ends = (address, address + size_bytes - 1)
        return all(self._memory.region(end) == Region.DRAM for end in ends)

    def _load(self) -> None:
        for segment in self.image.segments:
            if self._memory.region(segment.address) == Region.TCDM and not any(segment.data):
                continue  # it only reserves space
            if segment.size and not self._in_dram(segment.address, segment.size):
                raise BadProgram(
                    f"{segment.name} ({segment.address:#x} to {segment.end:#x}) is not within the"
                    f" {self.machine.dram_bytes} B of DRAM at {self.machine.dram_base:#x},"
                    " the only memory that can be loaded"
                )
            self.write(segment.address, segment.data)
        entry = self.image.entry
        if entry % 4 or not self._in_dram(entry, 4) or self.image.segment_at(entry) is None:
            raise BadProgram(f"the entry point {entry:#x} is not an instruction of the program")
        if "tohost" not in self.symbols or not self._in_dram(self.symbols["tohost"].address, 8):
            raise BadProgram(
                "the program has no symbol `tohost` in DRAM, to which it could store its exit"
                " code; define it, and do not strip the symbols"
            )

    def _run_slice(self, at_mark: Callable[[Mark], object] | None) -> None:
        system = self._system
        if system.now >= self._max_cycles:
            raise diagnosis.runaway(system, self.describe)
        system.run(min((system.now // _SLICE_CYCLES + 1) * _SLICE_CYCLES, self._max_cycles))
        self._write_trace()
        if system.dram.host_called or system.now % _SLICE_CYCLES == 0:
            self._serve_host_call()
        if system.now % _SLICE_CYCLES == 0 and self.exit_code is None:
            if system.watchdog.is_stuck():
                raise diagnosis.deadlock(system, self.describe)
            if self._progress is not None and system.now % _PROGRESS_CYCLES == 0:
                self._progress(system.now)
        if at_mark is not None:
            for number, pc in system.marked:
                at_mark(Mark(self._position(number), system.now - 1, pc))
        system.marked.clear()

    def _position(self, number: int) -> int:
        """Of a hart among those of all clusters."""
        cluster, index = place_of(number, self.machine)
        return cluster * self.machine.harts + index

    def _serve_host_call(self) -> None:
        request = int.from_bytes(self.read("tohost", 4), "little")
        if request & 1:
            if self._memory.strict:
                diagnosis.check_streams_finished(self._system)
                self._system.finish_transfers()
            self.exit_code = request >> 1
        elif request:
            call, _, address, size_bytes = struct.unpack("<4Q", self.read(request, 32))
            if call != _WRITE_CALL or size_bytes > _MAX_WRITE_BYTES:
                raise Unsupported(
                    f"system call {call} through `tohost`; the host serves only `write`"
                    f" ({_WRITE_CALL}), of up to {_MAX_WRITE_BYTES} B"
                )
            self.output += self.read(address, size_bytes)
            self.write(request, struct.pack("<Q", size_bytes))
            self.write("tohost", bytes(8))
            self.write("fromhost", struct.pack("<Q", 1))

    def _write_trace(self) -> None:
        observer = self._system.observer
        if self._trace is None or observer is None:
            return
        texts = self._trace_texts
        for cycle, hart, unit, pc, word in observer.issues:
            if (pc, word) not in texts:
                place = self.image.describe(pc)
                texts[pc, word] = f"{pc:08x} {place:<28} {self.disassemble(pc, word)}"
            self._trace.write(f"{cycle:>9} {self._position(hart):>2} {unit} {texts[pc, word]}\n")
        observer.issues.clear()
