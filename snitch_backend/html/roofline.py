"""Each dispatch under the two limits of the cluster, the FPUs' and the DMA's, on log scales."""

from math import ceil, floor, log2
from typing import NamedTuple

from snitch_backend.execution import Execution
from snitch_backend.html.markup import Markup, section, tag

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 520, 320, 56, 36, 22, 44


class _Work(NamedTuple):
    instructions: int = 0
    dma_bytes: int = 0
    cycles: int = 0


def _work_by_dispatch(execution: Execution) -> dict[int, _Work]:
    totals: dict[int, _Work] = {}
    for span in execution.spans:
        counters, before = span.counters, totals.get(span.number, _Work())
        totals[span.number] = _Work(
            before.instructions + sum(hart.fp_arithmetic for hart in counters.harts),
            before.dma_bytes + counters.dma_bytes,
            before.cycles + counters.cycles,
        )
    return {number: work for number, work in totals.items() if work.instructions}


def _power(exponent: int) -> str:
    return str(1 << exponent) if exponent >= 0 else f"1/{1 << -exponent}"


def roofline(execution: Execution) -> Markup:
    manifest, work = execution.manifest, _work_by_dispatch(execution)
    names = manifest.dispatch_names
    peak, bandwidth = log2(manifest.harts), log2(manifest.machine.dram_bytes_per_cycle)
    ridge = peak - bandwidth
    intensity = {n: log2(w.instructions / w.dma_bytes) for n, w in work.items() if w.dma_bytes}
    rate = {n: log2(w.instructions / w.cycles) for n, w in work.items()}
    x_low = floor(min((ridge - 2, *intensity.values()))) - 1
    x_high = ceil(max((ridge + 2, *intensity.values()))) + 1
    y_low, y_high = floor(min((x_low + bandwidth, *rate.values()))), ceil(peak)

    def x(exponent: float) -> float:
        return round(LEFT + (exponent - x_low) / (x_high - x_low) * (WIDTH - LEFT - RIGHT), 1)

    def y(exponent: float) -> float:
        return round(TOP + (y_high - exponent) / (y_high - y_low) * (HEIGHT - TOP - BOTTOM), 1)

    shapes: list[Markup] = []
    for e in range(x_low, x_high + 1, (x_high - x_low) // 9 + 1):
        shapes.append(tag("line", x1=x(e), x2=x(e), y1=y(y_low), y2=y(y_high)))
        shapes.append(tag("text", _power(e), x=x(e), y=y(y_low) + 16, text_anchor="middle"))
    for e in range(y_high, y_low - 1, -((y_high - y_low) // 9 + 1)):
        shapes.append(tag("line", x1=x(x_low), x2=x(x_high), y1=y(e), y2=y(e)))
        shapes.append(tag("text", _power(e), x=LEFT - 6, y=y(e) + 4, text_anchor="end"))
    corners = (x_low, x_low + bandwidth), (ridge, peak), (x_high, peak)
    shapes.append(tag("polyline", points=" ".join(f"{x(a)},{y(b)}" for a, b in corners)))
    longest = max((w.cycles for w in work.values()), default=1)
    for number, (instructions, dma_bytes, cycles) in work.items():
        about = (
            f"{names[number]}: {instructions:,} instructions, {dma_bytes:,} B, {cycles:,} cycles"
        )
        centre = {"cx": x(intensity.get(number, x_high)), "cy": y(rate[number])}
        radius = round(3 + 7 * (cycles / longest) ** 0.5, 1)
        shapes.append(tag("circle", tag("title", about), r=radius, **centre))
    across = "FP instructions per byte of DMA"
    shapes.append(
        tag("text", across, x=x((x_low + x_high) / 2), y=HEIGHT - 6, text_anchor="middle")
    )
    shapes.append(tag("text", "FP instructions per cycle", x=0, y=11))
    return section(
        "Roofline",
        "A circle's area follows its dispatch's cycles. One without DMA is at the right edge; "
        "one without floating-point arithmetic is left out.",
        tag("svg", shapes, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label="Roofline"),
        id="roofline",
    )
