"""The page of `sweep`: a plot of the cycles against each key, and the table of points."""

import json
from collections.abc import Sequence
from math import floor, log10

from snitch_backend.html.markup import Markup, color, figures, number, page, section, table, tag
from snitch_backend.sweeps import SweepPoint

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 520, 300, 76, 36, 22, 44
MOST_LINES, MOST_LABELS = 12, 8


def _said(point: SweepPoint, but: str | None = None) -> str:
    return ", ".join(f"{k} = {json.dumps(v)}" for k, v in point.settings.items() if k != but)


def _tick_cycles(most: int) -> int:
    """A round step that gives three to six lines."""
    unit = 10 ** floor(log10(max(most / 6, 1)))
    return next(unit * factor for factor in (1, 2, 5, 10) if most <= 6 * unit * factor)


def _plot(key: str, points: Sequence[SweepPoint]) -> Markup:
    """The values are evenly spaced, and each combination of the other keys has a line."""
    values = sorted({point.settings[key] for point in points})
    step = _tick_cycles(most := max(point.cycles or 1 for point in points))
    top = most + -most % step

    def x(value: object) -> float:
        return round(LEFT + (values.index(value) + 0.5) / len(values) * (WIDTH - LEFT - RIGHT), 1)

    def y(cycles: int | None) -> float:
        return round(HEIGHT - BOTTOM - (cycles or 0) / top * (HEIGHT - TOP - BOTTOM), 1)

    shapes = [tag("text", "Cycles", x=0, y=11)]
    shapes.append(tag("text", key, x=(WIDTH + LEFT) / 2, y=HEIGHT - 6, text_anchor="middle"))
    for cycles in range(0, top + 1, step):
        shapes.append(tag("line", x1=LEFT, x2=WIDTH - RIGHT, y1=y(cycles), y2=y(cycles)))
        shapes.append(tag("text", f"{cycles:,}", x=LEFT - 6, y=y(cycles) + 4, text_anchor="end"))
    for value in values[:: -(-len(values) // MOST_LABELS)]:
        shapes.append(tag("text", json.dumps(value), x=x(value), y=y(0) + 16, text_anchor="middle"))
    lines: dict[str, list[SweepPoint]] = {}
    for point in sorted(points, key=lambda point: point.settings[key]):
        lines.setdefault(_said(point, key), []).append(point)
    for index, line in enumerate(lines.values()):
        places, ink = [(x(point.settings[key]), y(point.cycles)) for point in line], color(index)
        path = " ".join(f"{a},{b}" for a, b in places)
        shapes.append(tag("polyline", points=path, style=f"stroke:{ink}"))
        for point, (a, b) in zip(line, places, strict=True):
            about = tag("title", f"{_said(point)}: {point.cycles:,} cycles")
            shapes.append(tag("circle", about, cx=a, cy=b, r=4, style=f"fill:{ink};stroke:{ink}"))
    named = lines if 1 < len(lines) <= MOST_LINES else ()
    legend = (tag("span", tag("i", style=f"background:{color(n)}"), s) for n, s in enumerate(named))
    return section(
        f"Cycles by {key}",
        "Point at a circle for its settings.",
        tag("div", legend, class_="legend"),
        tag("svg", shapes, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=key),
        id=f"by-{key}",
    )


def _row(point: SweepPoint, best: int) -> Markup:
    cycles, floor_cycles = point.cycles, point.floor_cycles
    return tag(
        "tr",
        (
            tag("td", json.dumps(v), class_="number", data_value=int(v))
            for v in point.settings.values()
        ),
        number(cycles),
        number(cycles and cycles / best - 1, ".1%"),
        number(cycles and floor_cycles and floor_cycles / cycles, ".1%"),
        number(point.fpu_utilization, ".1%"),
        tag("td", point.error or "", class_="notes"),
    )


def sweep_page(
    model: str, keys: Sequence[str], points: Sequence[SweepPoint], count: int, estimated: bool
) -> str:
    """`count` is that of all points, finished or not."""
    good = [point for point in points if point.cycles is not None]
    best = min((point.cycles or 1 for point in good), default=1)
    varying = [key for key in keys if len({point.settings[key] for point in good}) > 1]
    headline = {"Points": f"{len(points):,} of {count:,}", "Failed": f"{len(points) - len(good):,}"}
    headline |= {"Fewest cycles": f"{best:,}"} if good else {}
    headings = (*keys, "Cycles", "Over best", "Of floor", "FPU", "Error")
    return page(
        f"{'Estimated sweep' if estimated else 'Sweep'} of {model}",
        figures(headline),
        tag("div", (_plot(key, good) for key in varying or keys[: bool(good)]), class_="pair"),
        tag("p", tag("label", "Filter ", tag("input", type="search", id="filter"))),
        table(headings, (_row(point, best) for point in points), (len(headings) - 1,)),
        scripts=["tables.js"],
    )
