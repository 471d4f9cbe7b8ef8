"""The page of `run --report`."""

import json
import re

from snitch_backend.execution import Execution
from snitch_backend.html.listing import listing
from snitch_backend.html.markup import Markup, color, figures, number, page, section, table, tag
from snitch_backend.html.roofline import roofline
from snitch_backend.html.tcdm_map import tcdm_map
from snitch_backend.measurements import Dispatch, Run
from snitch_backend.notes import cause_shares, describe_plan
from snitch_backend.sources import Source
from snitch_sim.counters import CAUSE_NAMES, track_name

MOST_SPANS_PER_TRACK = 20_000


def _hart_name(execution: Execution, hart: int) -> str:
    machine = execution.manifest.machine
    cluster, index = divmod(hart, machine.harts)
    name = f"hart {index}" + " (DMA)" * (index == machine.dma_hart)
    return track_name(machine.clusters, cluster, name)


def _has_nodes(run: Run) -> bool:
    return any(dispatch.nodes for dispatch in run.dispatches)


def _of_floor(measured: Dispatch | Run) -> float | None:
    floor = measured.floor_cycles
    return None if floor is None else floor / max(measured.cycles, 1)


def _dispatch_row(index: int, dispatch: Dispatch, run: Run) -> Markup:
    link = tag("a", dispatch.name, href="#code", data_dispatch=index, data_line=dispatch.line)
    return tag(
        "tr",
        tag("td", link, class_="name"),
        number(dispatch.line, "d"),
        map(number, (dispatch.runs, dispatch.cycles)),
        number(dispatch.cycles / max(run.cycles, 1), ".1%"),
        map(number, (dispatch.multiply_adds, dispatch.floor_cycles)),
        number(_of_floor(dispatch), ".1%"),
        number(dispatch.fpu_utilization, ".1%"),
        tag("td", ", ".join(dispatch.nodes), class_="nodes") if _has_nodes(run) else (),
    )


def _dispatches(run: Run) -> Markup:
    headings = ("Dispatch", "Line", "Runs", "Cycles", "Of the call", "Multiply-adds", "Floor")
    headings += ("Of floor", "FPU")
    headings += ("Nodes",) * _has_nodes(run)
    rows = [_dispatch_row(index, dispatch, run) for index, dispatch in enumerate(run.dispatches)]
    content = (
        table(headings, rows, (0, 9)) if rows else tag("p", "The function is all scalar code.")
    )
    return section("Dispatches", "A name leads to its source and code.", content, id="dispatches")


def _explanation(dispatch: Dispatch) -> Markup:
    shares = cause_shares(dispatch)
    parts = (
        tag("span", style=f"flex:{s:.3f};background:{color(CAUSE_NAMES.index(c))}", title=c)
        for c, s in shares.items()
    )
    said = ", ".join(f"{share:.0%} {cause.replace('_', ' ')}" for cause, share in shares.items())
    return tag(
        "tr",
        tag("td", dispatch.name, class_="name"),
        tag("td", tag("div", parts, class_="stack"), said, class_="notes"),
        tag("td", describe_plan(dispatch.plan), class_="notes"),
        tag("td", (tag("div", note) for note in dispatch.notes or ()), class_="notes"),
    )


def _explanations(run: Run) -> Markup:
    headings = "Dispatch", "The compute harts' cycles", "Plan", "Notes"
    return section(
        "Stalls and plans by dispatch",
        "The notes say why a fast path did not apply to one of the dispatch's nests.",
        table(headings, map(_explanation, run.dispatches), range(4)),
        id="plans",
    )


def _coarsened(spans: list[tuple[int, int, str]]) -> list[tuple[int, int, str]]:
    """Join like neighbours across ever wider gaps, until a browser can draw them all."""
    gap_cycles = 1
    while len(spans) > MOST_SPANS_PER_TRACK:
        joined = [spans[0]]
        for start, end, name in spans[1:]:
            first, last, other = joined[-1]
            if end - first <= gap_cycles or (name == other and start - last <= gap_cycles):
                joined[-1] = first, max(end, last), other
            else:
                joined.append((start, end, name))
        spans, gap_cycles = joined, 2 * gap_cycles
    return spans


def _track_order(track: str) -> tuple[bool, list[int], str]:
    return "port" not in track, list(map(int, re.findall(r"\d+", track))), track


def _clusters(run: Run) -> Markup:
    rows = (
        tag(
            "tr",
            tag("td", f"cluster {index}"),
            (number(share, ".1%") for share in (each.fpu_utilization, each.barrier_share)),
            number(each.dma_bytes),
            number(each.dma_busy_cycles / max(run.cycles, 1), ".1%"),
        )
        for index, each in enumerate(run.profile.clusters)
    )
    loads = ", ".join(f"{load:.1%}" for load in run.profile.dram_port_loads)
    return section(
        "Clusters",
        f"Load on each DRAM port, which they share: {loads}.",
        table(("Cluster", "FPU", "At barriers", "DMA bytes", "DMA busy"), rows, (0,)),
        id="clusters",
    )


def _timeline(execution: Execution, run: Run) -> Markup:
    origin = execution.start_cycle
    spans = execution.dispatch_tracks
    spans += sorted(execution.emulator.spans, key=lambda span: _track_order(span.track))
    tracks: dict[str, list[tuple[int, int, str]]] = {}
    for track, name, start, end in spans:
        start, end = max(start - origin, 0), min(end - origin, run.cycles)
        if start < end:
            tracks.setdefault(track, []).append((start, end, name))
    data = {"cycles": run.cycles, "tracks": {t: _coarsened(sorted(s)) for t, s in tracks.items()}}
    return section(
        "Timeline",
        "A gap in a hart's rows is code outside FREP. Drag to zoom in; "
        "double-click to see all of it again.",
        tag("div", class_="legend"),
        tag(
            "canvas",
            data_timeline=json.dumps(data, separators=(",", ":")),
            role="img",
            aria_label="Timeline",
        ),
        tag("p", class_="readout"),
        id="timeline",
    )


def _stalls(execution: Execution, run: Run) -> Markup:
    harts = [
        {cause.replace("_", " "): count for cause, count in hart.items()}
        for hart in run.profile.cycles_by_cause
    ]
    colors = {cause: color(n) for n, cause in enumerate(harts[0])}
    causes = [cause for cause in colors if any(hart[cause] for hart in harts)]
    bars, rows = [], []
    for hart, cycles in enumerate(harts):
        name = _hart_name(execution, hart)
        parts = (
            tag(
                "span",
                style=f"flex:{cycles[c]};background:{colors[c]}",
                title=f"{c}: {cycles[c]:,}",
            )
            for c in causes
        )
        bars += tag("span", name), tag("div", parts, class_="stack")
        rows.append(tag("tr", tag("td", name), (number(cycles[cause]) for cause in causes)))
    legend = (tag("span", tag("i", style=f"background:{colors[c]}"), c) for c in causes)
    return section(
        "Stalls",
        "Each hart's cycles, by what it did or waited for.",
        tag("div", legend, class_="legend"),
        tag("div", bars, class_="bars"),
        table(("Hart", *causes), rows, (0,)),
        id="stalls",
    )


def profile_page(execution: Execution, run: Run, source: Source | None) -> str:
    """`execution` has run, keeping its timeline. An ELF file has no `source`."""
    manifest = execution.manifest
    headline = {
        "Cycles": f"{run.cycles:,}",
        "Multiply-adds": "unknown" if run.multiply_adds is None else f"{run.multiply_adds:,}",
        "Floor": "unknown" if run.floor_cycles is None else f"{run.floor_cycles:,}",
        "Of floor": "unknown" if (share := _of_floor(run)) is None else f"{share:.1%}",
        "FPU utilization": f"{run.fpu_utilization:.1%}",
        "DMA traffic": f"{run.profile.dma_bytes:,} B",
        "Compute harts": f"{manifest.harts} of {manifest.machine.compute_harts}"
        + f" in each of {manifest.machine.clusters} clusters" * (manifest.machine.clusters > 1),
    }
    return page(
        f"Profile of {manifest.signature.name}",
        figures(headline),
        _timeline(execution, run),
        tag("div", _dispatches(run), roofline(execution, run), class_="pair"),
        _clusters(run) if manifest.machine.clusters > 1 else (),
        _stalls(execution, run),
        _explanations(run) if run.dispatches else (),
        tcdm_map(manifest),
        listing(execution, source),
        scripts=["tables.js", "timeline.js", "listing.js"],
    )
