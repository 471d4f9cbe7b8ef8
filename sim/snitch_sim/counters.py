"""Where the time went: the records that the emulator hands out."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple


class Cause(IntEnum):
    """What a hart did with a cycle. docs/emulator.md#where-the-time-went defines each."""

    FP_ISSUE = 0
    INTEGER_ISSUE = auto()
    DEPENDENCY = auto()
    STREAM_EMPTY = auto()
    STREAM_FULL = auto()
    BANK_CONFLICT = auto()
    MEMORY = auto()
    OFFLOAD = auto()
    FETCH = auto()
    BARRIER = auto()
    ASLEEP = auto()


CAUSES = Cause.ASLEEP + 1
CAUSE_NAMES = tuple(cause.name.lower() for cause in Cause)


def by_cause(cycles: list[int]) -> dict[str, int]:
    return dict(zip(CAUSE_NAMES, cycles, strict=True))


@dataclass(frozen=True)
class HartCounters:
    cycles_by_cause: dict[str, int]
    instructions: int
    """Issued by the core, so the repetitions of an FREP body are left out."""
    fp_arithmetic: int
    """Issued by the FPU, repetitions included; moves, loads and stores are left out."""
    stream_jobs: int
    frep_loops: int

    def __sub__(self, earlier: "HartCounters") -> "HartCounters":
        return HartCounters(
            {name: n - earlier.cycles_by_cause[name] for name, n in self.cycles_by_cause.items()},
            self.instructions - earlier.instructions,
            self.fp_arithmetic - earlier.fp_arithmetic,
            self.stream_jobs - earlier.stream_jobs,
            self.frep_loops - earlier.frep_loops,
        )


@dataclass(frozen=True)
class Counters:
    """Totals since reset; subtract two to get those of an interval."""

    cycles: int
    dma_bytes: int
    dma_busy_cycles: int
    harts: tuple[HartCounters, ...]

    def __sub__(self, earlier: "Counters") -> "Counters":
        return Counters(
            self.cycles - earlier.cycles,
            self.dma_bytes - earlier.dma_bytes,
            self.dma_busy_cycles - earlier.dma_busy_cycles,
            tuple(a - b for a, b in zip(self.harts, earlier.harts, strict=True)),
        )


class Mark(NamedTuple):
    """A hart issued a marked instruction in `cycle`; `counters` include that cycle."""

    hart: int
    cycle: int
    pc: int
    counters: Counters


class PcProfile(NamedTuple):
    """One instruction's share of all harts' time."""

    word: int
    issues: int
    cycles_by_cause: dict[str, int]


class Span(NamedTuple):
    """One bar of the timeline."""

    track: str
    name: str
    start_cycle: int
    end_cycle: int
