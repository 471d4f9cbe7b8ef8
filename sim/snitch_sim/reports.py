"""Where the time went, as text and as a timeline."""

import json
from collections.abc import Iterable

from snitch_sim.counters import CAUSE_NAMES, Counters, Span
from snitch_sim.emulator import Emulator

_ISSUING = ("fp_issue", "integer_issue")


def stall_table(counters: Counters) -> str:
    """For each cluster, a column for each hart and a row for each cause, then the DMA's share."""
    if len(counters.clusters) == 1:
        return _stalls_of(counters, 0)
    parts = [f"cluster {n}\n{_stalls_of(counters, n)}" for n in range(len(counters.clusters))]
    ports = (
        f"DRAM port {n}: {moved:,} B, or {moved / max(counters.cycles, 1):.1f} B a cycle"
        for n, moved in enumerate(counters.dram_port_bytes)
    )
    return "\n\n".join([*parts, "\n".join(ports)])


def _stalls_of(counters: Counters, cluster: int) -> str:
    harts, dma = counters.harts_of(cluster), counters.clusters[cluster]
    width = max(len(f"{counters.cycles:,}"), len(f"hart {len(harts)}")) + 2

    def row(title: str, cells: Iterable[str]) -> str:
        return f"{title:<14}" + "".join(cell.rjust(width) for cell in cells)

    lines = [row("cycles", (f"hart {number}" for number in range(len(harts))))]
    for cause in CAUSE_NAMES:
        lines.append(row(cause, (f"{hart.cycles_by_cause[cause]:,}" for hart in harts)))
    lines.append(row("total", (f"{sum(hart.cycles_by_cause.values()):,}" for hart in harts)))
    lines.append(f"DMA: {dma.dma_bytes:,} B in {dma.dma_busy_cycles:,} busy cycles")
    return "\n".join(lines)


def annotated_disassembly(emulator: Emulator) -> str:
    """Each instruction that was reached, with its issues and cycles summed over the harts."""
    labels: dict[int, list[str]] = {}
    for name, symbol in emulator.symbols.items():
        labels.setdefault(symbol.address, []).append(name)
    lines = [f"{'address':8} {'issues':>11} {'cycles':>11}  {'instruction':40} stalls"]
    next_pc = None
    for pc, (word, issues, cycles) in emulator.profile().items():
        if next_pc not in (None, pc):
            lines.append("...")
        lines += (f"{name}:" for name in labels.get(pc, ()))
        stalls = ", ".join(
            f"{cause} {count:,}"
            for cause, count in sorted(cycles.items(), key=lambda entry: -entry[1])
            if count and cause not in _ISSUING
        )
        text = emulator.disassemble(pc, word)
        lines.append(
            f"{pc:08x} {issues:11,} {sum(cycles.values()):11,}  {text:40} {stalls}".rstrip()
        )
        next_pc = pc + 4
    return "\n".join(lines) + "\n"


def perfetto(spans: Iterable[Span]) -> str:
    """Trace events for <https://ui.perfetto.dev>, where a microsecond stands for a cycle."""
    spans = sorted(spans, key=lambda span: span.start_cycle)
    tracks = {track: n for n, track in enumerate(sorted({span.track for span in spans}), 1)}
    events: list[dict[str, object]] = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": number, "args": {"name": track}}
        for track, number in tracks.items()
    ]
    events += (
        {"ph": "X", "name": name, "pid": 1, "tid": tracks[track], "ts": start, "dur": end - start}
        for track, name, start, end in spans
    )
    return json.dumps({"traceEvents": events})
