"""Records the trace and the timeline, which cost nothing unless they are asked for."""

from typing import Annotated

from snitch_sim.counters import Cause, Span
from snitch_sim.hart.hart import Hart
from snitch_sim.native import u64
from snitch_sim.op import Offload
from snitch_sim.watchdog import MAX_HARTS


class Observer:
    def __init__(self, harts: list[Hart], tracing: bool, spans: list[Span] | None) -> None:
        self._harts: list[Hart] = harts
        self._tracing: bool = tracing
        self._spans: list[Span] | None = spans
        self.issues: list[tuple[int, int, str, int, int]] = []
        self._barrier_since: Annotated[list[u64], MAX_HARTS]
        self._loop_since: Annotated[list[u64], MAX_HARTS]

    def observe(self, now: u64) -> None:
        hart: Hart
        for hart in self._harts:
            if self._tracing:
                self._trace(hart, now)
            if self._spans is not None:
                self._follow(hart, self._spans, now)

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
            spans.append(Span(f"hart {hart.number}", "barrier", since, now))
            self._barrier_since[hart.number] = 0
        since = self._loop_since[hart.number]
        frep: Offload | None = hart.fpss.sequencer.nest
        if hart.fpss.sequencer.active:
            self._loop_since[hart.number] = since if since else now + 1
        elif since and frep is not None:
            name = f"frep {frep.a + 1} x {(frep.site.op.word >> 20) + 1}"
            spans.append(Span(f"hart {hart.number} FPU", name, since, now + 1))
            self._loop_since[hart.number] = 0
