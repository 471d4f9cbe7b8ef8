"""One call of a program in the emulator, and the figures that come from it."""

import warnings
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from snitch_backend.errors import CheckFailed, RunError
from snitch_backend.floors import Floor, floors
from snitch_backend.measurements import ClusterProfile, Dispatch, Profile, Run
from snitch_backend.notes import notes_by_dispatch
from snitch_backend.operands import Operands
from snitch_isa.elf_writer import write_executable
from snitch_isa.image import Image
from snitch_lowering.dialects.cluster import BEGIN_MARK, END_MARK
from snitch_lowering.flatten.memref_ops import global_symbol
from snitch_lowering.link import startup
from snitch_lowering.link.manifest import Manifest
from snitch_lowering.read.check_bounds import FAULT_GLOBAL, OUT_OF_BOUNDS
from snitch_sim.counters import Counters, Mark, Span
from snitch_sim.emulator import DEFAULT_MAX_CYCLES, Emulator


@dataclass(frozen=True)
class Watch:
    """What to observe of a call, beyond its results."""

    max_cycles: int = DEFAULT_MAX_CYCLES
    progress: Callable[[int], None] | None = None
    timeline: bool = False
    at_mark: Callable[["Execution", int, bool], None] | None = None
    """Is given a dispatch's number, and whether it begins or ends, while the emulator pauses."""


class DispatchSpan(NamedTuple):
    """One run of a dispatch, in the emulator's cycles."""

    number: int
    start_cycle: int
    end_cycle: int


def _fp_instructions(counters: Counters) -> int:
    return sum(hart.fp_arithmetic for hart in counters.harts)


class Execution:
    """`image` is the program with this call's inputs in place, as `--keep` writes it."""

    def __init__(
        self, image: Image, manifest: Manifest, arguments: Sequence[np.ndarray], watch: Watch
    ) -> None:
        self.manifest = manifest
        self._watch = watch
        self.operands = Operands(manifest, image.end, arguments)
        self.image = self.operands.loaded_into(image)
        self.elf = write_executable(self.image)
        self.totals: dict[int, Counters] = {}
        """Over all runs of each dispatch that has run, by its number."""
        self._runs = Counter[int]()
        self._spans = array("q")  # Flat, since a loop can run millions of dispatches.
        self._at_call: Counters | None = None
        self._at_return: Counters | None = None
        self.floor, self.floors = Floor(), dict[str, Floor]()
        """Of the call and of each dispatch, once it has run."""
        self._events = self._dispatch_events()
        self._open: dict[int, Counters] = {}
        self._call, self._return = (
            image.symbols[s].address for s in (startup.CALL, startup.RETURN)
        )
        self.emulator = Emulator(
            self.elf,
            manifest.machine,
            max_cycles=watch.max_cycles,
            marks=[self._call, self._return, *self._events],
            progress=watch.progress,
            timeline=watch.timeline,
            tolerate_luck=not manifest.any_timing,
        )

    def _dispatch_events(self) -> dict[int, list[tuple[int, bool]]]:
        """For each marked address, the dispatches that begin (True) or end there, in order."""
        events: dict[int, list[tuple[int, bool]]] = {}
        for number in self.manifest.dispatch_names:
            for prefix in BEGIN_MARK, END_MARK:
                if (symbol := self.image.symbols.get(f"{prefix}{number}")) is not None:
                    events.setdefault(symbol.address, []).append((number, prefix == BEGIN_MARK))
        return events

    def _follow_mark(self, mark: Mark) -> None:
        """A label may also be the head of a loop, so only changes of state count."""
        if mark.pc == self._call and self._at_call is None:
            self._at_call = self.emulator.counters()
        elif mark.pc == self._return:
            self._at_return = self.emulator.counters()
        for number, begins in self._events.get(mark.pc, ()) if mark.hart == 0 else ():
            if begins == (number in self._open):
                continue
            if begins:
                self._open[number] = self.emulator.counters()
            else:
                run = self.emulator.counters() - self._open.pop(number)
                self.totals[number] = self.totals[number] + run if number in self.totals else run
                self._runs[number] += 1
                self._spans.extend((number, mark.cycle - run.cycles, mark.cycle))
            if self._watch.at_mark is not None:
                self._watch.at_mark(self, number, begins)

    def run(self) -> Run:
        self._require_success(self.emulator.run(self._follow_mark))
        if (luck := self.emulator.luck) is not None:
            warnings.warn(
                "this ELF of an earlier release is right on its own machine, but may fail on other"
                f" memory; compile the model again. Its fault: {luck}",
                stacklevel=2,
            )
        cycles = int.from_bytes(self.emulator.read(startup.CYCLES), "little")
        counters = self.counters
        results = self.operands.results(self.emulator.read)
        self._find_floors(results)
        return Run(
            results=results,
            memrefs=self.operands.memrefs(self.emulator.read),
            cycles=cycles,
            fpu_utilization=self._utilization(counters, cycles),
            roofline_cycles=self._roofline_cycles(counters),
            dispatches=self._dispatches(),
            profile=Profile(
                tuple(dict(hart.cycles_by_cause) for hart in counters.harts),
                _fp_instructions(counters),
                counters.dma_bytes,
                counters.dma_busy_cycles,
                tuple(self._cluster(counters, n) for n in range(len(counters.clusters))),
                self._port_loads(counters),
            ),
            multiply_adds=self.floor.multiply_adds,
            floor_cycles=self.floor.cycles,
        )

    def _find_floors(self, results: Sequence[np.ndarray]) -> None:
        runs = {name: self._runs[number] for number, name in self.manifest.dispatch_names.items()}
        pairs = zip(results, self.manifest.signature.results, strict=True)
        result_bytes = sum(array.size * result.element_bytes for array, result in pairs)
        self.floor, self.floors = floors(self.manifest, self.operands.given, runs, result_bytes)

    def _require_success(self, status: int) -> None:
        if 0 < status <= len(self.manifest.checks):
            message, note = self.manifest.checks[status - 1], global_symbol(FAULT_GLOBAL)
            if OUT_OF_BOUNDS in message and note in self.image.symbols:
                index = int.from_bytes(self.emulator.read(note, 4), "little", signed=True)
                message += f": index {index}"
            raise CheckFailed(message)
        if status >= startup.TRAP_EXIT_CODE:
            raise RunError(f"the program trapped with mcause {status - startup.TRAP_EXIT_CODE}")
        if status != 0:
            raise RunError(f"the program returned {status}, which is the number of no check")

    @property
    def start_cycle(self) -> int:
        """The emulator's cycle at the call."""
        assert self._at_call is not None
        return self._at_call.cycles - 1

    @property
    def counters(self) -> Counters:
        """From the call to the last hart's return."""
        assert self._at_call is not None and self._at_return is not None
        return self._at_return - self._at_call

    @property
    def spans(self) -> list[DispatchSpan]:
        return list(map(DispatchSpan, self._spans[::3], self._spans[1::3], self._spans[2::3]))

    @property
    def timeline(self) -> list[Span]:
        """The emulator's spans, if it kept them, and the tracks of dispatches."""
        return [*self.dispatch_tracks, *self.emulator.spans]

    @property
    def dispatch_tracks(self) -> list[Span]:
        """Each run of a dispatch under its name, and again under its nodes if it has any."""
        nodes = {n: ", ".join(names) for n, names in self.manifest.dispatch_nodes.items()}
        return [
            Span(track, labels[span.number], span.start_cycle, span.end_cycle)
            for track, labels in (("dispatches", self.manifest.dispatch_names), ("nodes", nodes))
            for span in self.spans
            if labels[span.number]
        ]

    def _utilization(self, counters: Counters, cycles: int) -> float:
        return _fp_instructions(counters) / (max(cycles, 1) * self.manifest.all_harts)

    def _cluster(self, counters: Counters, number: int) -> ClusterProfile:
        harts, own = counters.harts_of(number)[: self.manifest.harts], counters.clusters[number]
        cycles = max(counters.cycles, 1) * len(harts)
        return ClusterProfile(
            sum(hart.fp_arithmetic for hart in harts) / cycles,
            sum(hart.cycles_by_cause["barrier"] for hart in harts) / cycles,
            own.dma_bytes,
            own.dma_busy_cycles,
        )

    def _port_loads(self, counters: Counters) -> tuple[float, ...]:
        most = max(counters.cycles, 1) * self.manifest.machine.dram_bytes_per_cycle
        return tuple(moved / most for moved in counters.dram_port_bytes)

    def _roofline_cycles(self, counters: Counters) -> int:
        fpu = _fp_instructions(counters) / self.manifest.all_harts
        dma = counters.dma_bytes / self.manifest.dram_bytes_per_cycle
        return int(np.ceil(max(fpu, dma)))

    def _dispatches(self) -> tuple[Dispatch, ...]:
        dispatches: list[Dispatch] = []
        nodes, notes = self.manifest.dispatch_nodes, notes_by_dispatch(self.manifest)
        nothing = self.counters - self.counters
        for entry in self.manifest.recorded("dispatch"):
            total = self.totals.get(entry["number"], nothing)
            figures = self._utilization(total, total.cycles), self._roofline_cycles(total)
            floor, plan = self.floors[entry["name"]], entry.get("plan")
            dispatches.append(
                Dispatch(
                    entry["name"],
                    entry.get("line"),
                    self._runs[entry["number"]],
                    total.cycles,
                    *figures,
                    nodes[entry["number"]],
                    floor.multiply_adds,
                    floor.cycles,
                    tuple(dict(hart.cycles_by_cause) for hart in total.harts),
                    deepcopy(plan),
                    None if plan is None else notes[entry["number"]],
                    prod(plan.get("clusters", ())) if isinstance(plan, dict) else 1,
                    max(self._port_loads(total), default=None),
                )
            )
        return tuple(dispatches)
