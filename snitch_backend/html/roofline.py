"""Each dispatch under the two limits of the cluster, the FPUs' and the DMA's, on log scales."""

from math import ceil, floor, log2

from snitch_backend.execution import Execution
from snitch_backend.html.markup import Markup, section, tag
from snitch_backend.measurements import Run

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 520, 320, 56, 36, 22, 44


def _power(exponent: int) -> str:
    return str(1 << exponent) if exponent >= 0 else f"1/{1 << -exponent}"


def roofline(execution: Execution, run: Run) -> Markup:
    """By the work that the model asks for, so that waste moves a dispatch down and never up."""
    manifest, cycles = execution.manifest, {d.name: max(d.cycles, 1) for d in run.dispatches}
    work = {name: each for name, each in execution.floors.items() if each.fpu_slots}
    peak, bandwidth = log2(manifest.all_harts), log2(manifest.dram_bytes_per_cycle)
    ridge = peak - bandwidth
    intensity = {n: log2(w.fpu_slots / w.moved_bytes) for n, w in work.items() if w.moved_bytes}
    rate = {n: log2(w.fpu_slots / cycles[n]) for n, w in work.items()}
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
    longest = max((cycles[name] for name in work), default=1)
    for name, each in work.items():
        about = f"{each.multiply_adds:,} multiply-adds, {each.moved_bytes:,} B"
        about = f"{name}: {about}, {cycles[name]:,} cycles"
        centre = {"cx": x(intensity.get(name, x_high)), "cy": y(rate[name])}
        radius = round(3 + 7 * (cycles[name] / longest) ** 0.5, 1)
        shapes.append(tag("circle", tag("title", about), r=radius, **centre))
    across = "Words of multiply-adds per byte of weights, arguments and results"
    shapes.append(
        tag("text", across, x=x((x_low + x_high) / 2), y=HEIGHT - 6, text_anchor="middle")
    )
    shapes.append(tag("text", "Words of multiply-adds per cycle", x=0, y=11))
    return section(
        "Roofline",
        "The line is the floor. A word is one f64 product, two of f32, or four of f16 or int8. "
        "A circle's area follows its dispatch's cycles; one without products is left out.",
        tag("svg", shapes, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label="Roofline"),
        id="roofline",
    )
