"""The text that `snitchc run` prints."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from snitch_backend.arrays import summary
from snitch_backend.commands.console import printable, table
from snitch_backend.measurements import Run
from snitch_backend.notes import cause_shares, describe_plan
from snitch_backend.program import Program
from snitch_backend.tracing import Step

_NODES_WIDTH = 100
_HEADINGS = ("dispatch", "line", "runs", "cycles", "multiply-adds", "floor", "of floor", "FPU")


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


def _share(least_cycles: int | None, cycles: int) -> str:
    return "-" if least_cycles is None else f"{least_cycles / max(cycles, 1):.1%}"


def _count(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def explain(run: Run) -> str:
    lines: list[str] = []
    for dispatch in run.dispatches:
        shares = (f"{share:.0%} {cause}" for cause, share in cause_shares(dispatch).items())
        lines += ("", f"{dispatch.name}: {dispatch.cycles:,} cycles")
        lines.append(f"  harts: {', '.join(shares) or 'it did not run'}")
        lines.append(f"  plan:  {describe_plan(dispatch.plan)}")
        lines += (f"  note:  {note}" for note in dispatch.notes or ())
    return "\n".join(map(printable, lines))


def _clusters(run: Run) -> str:
    rows = [("cluster", "FPU", "at barriers", "DMA bytes", "DMA busy")]
    for number, each in enumerate(run.profile.clusters):
        shares = f"{each.fpu_utilization:.1%}", f"{each.barrier_share:.1%}"
        busy = _share(each.dma_busy_cycles, run.cycles)
        rows.append((str(number), *shares, _count(each.dma_bytes), busy))
    loads = ", ".join(f"{load:.1%}" for load in run.profile.dram_port_loads)
    return f"{table(rows)}\nload on each DRAM port: {loads}"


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
    several = len(run.profile.clusters) > 1
    rows: list[tuple[str, ...]] = [(*_HEADINGS, *("clusters", "DRAM") * several, "nodes" * named)]
    for dispatch in run.dispatches:
        rows.append(
            (
                dispatch.name,
                str(dispatch.line or ""),
                f"{dispatch.runs:,}",
                f"{dispatch.cycles:,}",
                _count(dispatch.multiply_adds),
                _count(dispatch.floor_cycles),
                _share(dispatch.floor_cycles, dispatch.cycles),
                f"{dispatch.fpu_utilization:.1%}",
                *(str(dispatch.clusters), f"{dispatch.dram_port_load or 0:.1%}") * several,
                _listed(dispatch.nodes),
            )
        )
    if run.dispatches:
        lines += ("", table(rows, left=(0, len(rows[0]) - 1)))
    lines += ("", _clusters(run)) if several else ()
    manifest, profile = program._manifest, run.profile
    dma_cycles = profile.dma_bytes / manifest.dram_bytes_per_cycle
    limit = "DMA" if dma_cycles > profile.fp_instructions / manifest.all_harts else "FPUs"
    harts = f"{manifest.all_harts} hart{'s' * (manifest.all_harts > 1)}"
    floor = f"{_count(run.floor_cycles)} cycles; {_share(run.floor_cycles, run.cycles)} reached"
    lines += (
        "",
        f"cycles:          {run.cycles:,}",
        f"multiply-adds:   {'unknown' if run.multiply_adds is None else _count(run.multiply_adds)}",
        f"floor:           {'unknown' if run.floor_cycles is None else floor}",
        f"FPU utilization: {run.fpu_utilization:.1%} on {harts}",
        f"roofline:        {run.roofline_cycles:,} cycles for what ran, set by the {limit}",
        f"temporaries:     {program.temporary_bytes:,} B",
    )
    return "\n".join(lines)
