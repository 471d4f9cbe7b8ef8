"""Where the time went: the records that the emulator hands out."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from operator import add, sub
from typing import Any, NamedTuple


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


@dataclass(frozen=True)
class ClusterCounters:
    dma_bytes: int
    dma_busy_cycles: int


def _combined(operation: Callable[[int, int], int], a: Any, b: Any) -> Any:
    """Two records of one shape, count by count."""
    kind: Any = type(a)
    if kind is int:
        return operation(a, b)
    if kind is dict:
        return dict(zip(a, map(operation, a.values(), b.values()), strict=True))
    if kind is tuple:
        return tuple(_combined(operation, x, y) for x, y in zip(a, b, strict=True))
    return kind(*_combined(operation, tuple(vars(a).values()), tuple(vars(b).values())))


@dataclass(frozen=True)
class Counters:
    """Totals since reset; subtract two to get those of an interval."""

    cycles: int
    harts: tuple[HartCounters, ...]
    """Of all clusters, in the order of `mhartid`."""
    clusters: tuple[ClusterCounters, ...]
    dram_port_bytes: tuple[int, ...]
    """What each wide port has moved, in whole beats, instruction fetch included."""

    @property
    def dma_bytes(self) -> int:
        return sum(cluster.dma_bytes for cluster in self.clusters)

    @property
    def dma_busy_cycles(self) -> int:
        return sum(cluster.dma_busy_cycles for cluster in self.clusters)

    def harts_of(self, cluster: int) -> tuple[HartCounters, ...]:
        count = len(self.harts) // len(self.clusters)
        return self.harts[cluster * count : (cluster + 1) * count]

    def __add__(self, other: "Counters") -> "Counters":
        return _combined(add, self, other)

    def __sub__(self, earlier: "Counters") -> "Counters":
        return _combined(sub, self, earlier)


class Mark(NamedTuple):
    """A hart, numbered as in `Counters.harts`, issued a marked instruction in `cycle`."""

    hart: int
    cycle: int
    pc: int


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


def track_name(clusters: int, cluster: int, part: str) -> str:
    return part if clusters == 1 else f"cluster {cluster} {part}"
