"""What a run gives back."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Dispatch:
    """One tiled step of the compute harts, into which loop nests were fused."""

    name: str
    line: int | None
    """In the model's file."""
    runs: int
    cycles: int
    """On hart 0, over all of its runs."""
    fpu_utilization: float
    roofline_cycles: int
    nodes: tuple[str, ...] = ()
    """The names of the ONNX nodes, or MLIR's named locations, that it computes."""
    multiply_adds: int | None = None
    """Its part of the call's. This and the fields after it are None where they are unknown."""
    floor_cycles: int | None = None
    cycles_by_cause: tuple[dict[str, int], ...] | None = None
    """For each hart, as in `Profile`, while hart 0 was in the dispatch."""
    plan: dict[str, Any] | None = None
    """Its loops and tiles, and how the harts share and walk them."""
    notes: tuple[str, ...] | None = None
    """Why streams, FREP, packing or tiling did not apply."""
    clusters: int = 1
    """Among how many it is divided."""
    dram_port_load: float | None = None
    """Of the busiest port, as in `Profile`."""


@dataclass(frozen=True)
class ClusterProfile:
    """One cluster's part of a call."""

    fpu_utilization: float
    barrier_share: float
    """Of its compute harts' cycles: waiting for each other, for the DMA, or for other clusters."""
    dma_bytes: int
    dma_busy_cycles: int


@dataclass(frozen=True)
class Profile:
    """Where the cycles of a call went."""

    cycles_by_cause: tuple[dict[str, int], ...]
    """For each hart, cluster by cluster with the DMA hart last: what it did or waited for."""
    fp_instructions: int
    """Arithmetic instructions of all harts. Moves, loads and stores are not counted."""
    dma_bytes: int
    dma_busy_cycles: int
    clusters: tuple[ClusterProfile, ...] = ()
    dram_port_loads: tuple[float, ...] = ()
    """The share of each DRAM port's bandwidth that the DMA and instruction fetch have used."""


@dataclass(frozen=True, eq=False)
class Run:
    """One call of a program."""

    results: tuple[np.ndarray, ...]
    """A scalar result is an array of rank 0."""
    memrefs: dict[int, np.ndarray]
    """Each memref argument after the call, by its position."""
    cycles: int
    """From the call, with a cold instruction cache, until the results are in memory."""
    fpu_utilization: float
    """Arithmetic instructions per cycle and compute hart in use."""
    roofline_cycles: int
    """What the FPUs or the DMA, whichever is busier, need for the work that they did."""
    dispatches: tuple[Dispatch, ...]
    profile: Profile
    multiply_adds: int | None = None
    """The products that the model asks for. None if only the data can tell, or for an old ELF."""
    floor_cycles: int | None = None
    """Those at the peak of their type, or each weight, argument and result moved once."""
