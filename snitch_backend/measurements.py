"""What a run gives back."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Profile:
    """Where the cycles of a call went."""

    cycles_by_cause: tuple[dict[str, int], ...]
    """For each hart, the DMA hart last: its cycles by what it did or waited for."""
    fp_instructions: int
    """Arithmetic instructions of all harts. Moves, loads and stores are not counted."""
    dma_bytes: int
    dma_busy_cycles: int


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
