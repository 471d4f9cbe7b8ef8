"""Records the trace and the timeline, which cost nothing unless they are asked for."""

from typing import Annotated

from snitch_sim.chip.dram_port import DramPort
from snitch_sim.counters import Cause, Span, track_name
from snitch_sim.hart.hart import Hart
from snitch_sim.native import u32, u64
from snitch_sim.op import Offload
from snitch_sim.shared.clocks import MAX_LANES
from snitch_sim.shared.memory import MAX_CLUSTERS


class Observer:
    def __init__(
        self,
        clusters: u32,
        harts: list[Hart],
        ports: list[DramPort],
        tracing: bool,
        spans: list[Span] | None,
    ) -> None:
        self._clusters: u32 = clusters
        self._cluster_lanes: u32 = len(harts) // clusters + 1
        # A lone cluster's port is busy when its DMA is.
        self._ports: list[DramPort] = ports if clusters > 1 else []
        self._port_since: Annotated[list[u64], MAX_CLUSTERS]
        self._port_beats: Annotated[list[u64], MAX_CLUSTERS]
        self._harts: list[Hart] = harts
        self._tracing: bool = tracing
        self._spans: list[Span] | None = spans
        self.issues: list[tuple[int, int, str, int, int]] = []
        self._barrier_since: Annotated[list[u64], MAX_LANES]
        self._loop_since: Annotated[list[u64], MAX_LANES]

    def observe(self, now: u64) -> None:
        hart: Hart
        for hart in self._harts:
            if self._tracing:
                self._trace(hart, now)
            if self._spans is not None:
                self._follow(hart, self._spans, now)
        index: u32
        if self._spans is not None:
            for index in range(len(self._ports)):
                self._follow_port(index, self._spans, now)

    def _follow_port(self, index: u32, spans: list[Span], now: u64) -> None:
        port: DramPort = self._ports[index]
        since: u64 = self._port_since[index]
        if port.busy():
            self._port_since[index] = since if since else now
        elif since:
            name = f"{port.beats - self._port_beats[index]} beats"
            spans.append(Span(f"DRAM port {index}", name, since, now))
            self._port_since[index] = 0
            self._port_beats[index] = port.beats

    def _track(self, hart: Hart) -> str:
        return track_name(self._clusters, hart.number // self._cluster_lanes, f"hart {hart.index}")

    def _trace(self, hart: Hart, now: u64) -> None:
        site = hart.core.site
        if site is not None and hart.core.cause == Cause.INTEGER_ISSUE:
            self.issues.append((now, hart.number, "core", site.pc, site.op.word))
        offload: Offload | None = hart.fpss.current
        if offload is not None and hart.fpss.cause == Cause.FP_ISSUE:
            self.issues.append((now, hart.number, "fpss", offload.site.pc, offload.site.op.word))

    def _follow(self, hart: Hart, spans: list[Span], now: u64) -> None:
        since: u64 = self._barrier_since[hart.number]
        if hart.core.cause == Cause.BARRIER:
            self._barrier_since[hart.number] = since if since else now
        elif since:
            spans.append(Span(self._track(hart), "barrier", since, now))
            self._barrier_since[hart.number] = 0
        since = self._loop_since[hart.number]
        frep: Offload | None = hart.fpss.sequencer.nest
        if hart.fpss.sequencer.active:
            self._loop_since[hart.number] = since if since else now + 1
        elif since and frep is not None:
            name = f"frep {frep.a + 1} x {(frep.site.op.word >> 20) + 1}"
            spans.append(Span(f"{self._track(hart)} FPU", name, since, now + 1))
            self._loop_since[hart.number] = 0
