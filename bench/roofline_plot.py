"""Runs under the two limits of the default cluster, as an SVG."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from snitch_backend.measurements import Run
from snitch_isa.machine import Machine

_MARKERS = "osD^v<>P"


def roofline_figure(runs: Mapping[str, Run]) -> Figure:
    """Runs without DMA or arithmetic have no place in it. Each group of cases has a colour."""
    machine = Machine()
    peak, bandwidth = machine.compute_harts, machine.dram_bytes_per_cycle
    figure = Figure(figsize=(8.5, 4.2), layout="constrained")
    axes = figure.subplots()
    groups: dict[str, list[str]] = {}
    for name, run in runs.items():
        if run.profile.fp_instructions and run.profile.dma_bytes:
            groups.setdefault(name.partition("/")[0], []).append(name)
    intensities = [peak / bandwidth]
    for colour, names in enumerate(groups.values()):
        for number, name in enumerate(names):
            profile, marker = runs[name].profile, _MARKERS[number % len(_MARKERS)]
            intensities.append(profile.fp_instructions / profile.dma_bytes)
            rate = profile.fp_instructions / runs[name].cycles
            axes.plot(intensities[-1], rate, f"C{colour}{marker}", fillstyle="none", label=name)
    left, right = min(intensities) / 2, max(intensities) * 2
    slope = np.geomspace(left, peak / bandwidth, 20)
    axes.plot([*slope, right], [*slope * bandwidth, peak], "k", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:g}" if x >= 1 else f"1/{1 / x:g}")
    axes.set(xlabel="FP instructions per byte of DMA", ylabel="FP instructions per cycle")
    axes.set(xlim=(left, right), ylim=(0, peak * 1.05))
    axes.grid(color="0.9")
    figure.legend(loc="outside right upper", fontsize="small", frameon=False)
    return figure


def save_svg(figure: Figure, path: Path) -> None:
    """Text stays text, and the same figure gives the same bytes."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": path.name}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
