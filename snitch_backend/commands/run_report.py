"""The text that `snitchc run` prints."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from snitch_backend.arrays import summary
from snitch_backend.commands.console import printable, table
from snitch_backend.measurements import Run
from snitch_backend.program import Program
from snitch_backend.tracing import Step

_NODES_WIDTH = 100


def step_facts(step: Step) -> dict[str, object]:
    arrays = {
        "inputs": list(map(summary, step.inputs)),
        "outputs": list(map(summary, step.outputs)),
    }
    return {"name": step.name, "place": step.place, "nodes": step.nodes, **arrays}


def describe_step(step: Step) -> str:
    lines = [printable(f"{step.name} ({step.place})")]
    lines += [printable(f"  nodes:    {', '.join(step.nodes)}")] * bool(step.nodes)
    lines += (f"  input {n}:  {summary(array)}" for n, array in enumerate(step.inputs))
    lines += (f"  output {n}: {summary(array)}" for n, array in enumerate(step.outputs))
    return "\n".join(lines)


def _listed(nodes: Sequence[str]) -> str:
    """As many as suit a line of the table. The JSON and the report have all."""
    shown = max(1, sum(width <= _NODES_WIDTH for width in accumulate(len(n) + 2 for n in nodes)))
    return ", ".join(nodes[:shown]) + f" and {len(nodes) - shown} more" * (len(nodes) > shown)


def _share(roofline_cycles: int, cycles: int) -> str:
    return f"{roofline_cycles / max(cycles, 1):.1%}"


def describe_call(
    program: Program, arguments: Sequence[np.ndarray], run: Run, number: int | None
) -> str:
    """Of the memrefs, it shows those that the call changed."""
    lines = [] if number is None else ["\n" * (number > 0) + f"call {number}"]
    for name, array in zip(program.result_names, run.results, strict=True):
        lines.append(f"{printable(name)}: {summary(array)}")
    for position, array in run.memrefs.items():
        if array.tobytes() != arguments[position].tobytes():
            lines.append(f"mem{position}: {summary(array)}")
    named = any(dispatch.nodes for dispatch in run.dispatches)
    rows = [("dispatch", "line", "runs", "cycles", "FPU", "of roofline", "nodes" * named)]
    for dispatch in run.dispatches:
        rows.append(
            (
                dispatch.name,
                str(dispatch.line or ""),
                f"{dispatch.runs:,}",
                f"{dispatch.cycles:,}",
                f"{dispatch.fpu_utilization:.1%}",
                _share(dispatch.roofline_cycles, dispatch.cycles),
                _listed(dispatch.nodes),
            )
        )
    if run.dispatches:
        lines += ("", table(rows, left=(0, len(rows[0]) - 1)))
    manifest, profile = program._manifest, run.profile
    dma_cycles = profile.dma_bytes / manifest.machine.dram_bytes_per_cycle
    limit = "DMA" if dma_cycles > profile.fp_instructions / manifest.harts else "FPUs"
    harts = f"{manifest.harts} hart{'s' * (manifest.harts > 1)}"
    lines += (
        "",
        f"cycles:          {run.cycles:,}",
        f"FPU utilization: {run.fpu_utilization:.1%} on {harts}",
        f"roofline:        {run.roofline_cycles:,} cycles, set by the {limit}; "
        f"{_share(run.roofline_cycles, run.cycles)} reached",
        f"temporaries:     {program.temporary_bytes:,} B",
    )
    return "\n".join(lines)
