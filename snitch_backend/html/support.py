"""The support matrix as a page that can be sorted and filtered."""

import os
from collections import Counter
from collections.abc import Sequence

from snitch_backend.html.markup import Markup, figures, number, page, table, tag
from snitch_backend.support_matrix import SupportRow

_HEADINGS = ("File", "Function", "Result", "Streams", "FREP", "Harts", "Spills", "Cycles", "FPU")
_ANSWERS = {True: "yes", False: "no", None: ""}


def _row(row: SupportRow, folder: str) -> Markup:
    result = f"stopped in {row.stage}" if row.status == "stopped" else row.status
    notes = [row.reason] if row.reason else row.notes
    return tag(
        "tr",
        tag("td", os.path.relpath(row.file, folder), class_="name"),
        tag("td", row.function, class_="name"),
        tag("td", tag("span", result, class_=f"status {row.status}")),
        (tag("td", _ANSWERS[used]) for used in (row.streams, row.frep)),
        map(number, (row.harts, row.spills, row.cycles)),
        number(row.fpu_utilization, ".1%"),
        tag("td", (tag("div", note) for note in notes), class_="notes"),
    )


def support_page(rows: Sequence[SupportRow]) -> str:
    folder = os.path.commonpath([os.path.dirname(os.path.abspath(r.file)) for r in rows] or ["."])
    counts = Counter(row.status for row in rows)
    totals = {
        status.capitalize(): f"{counts[status]:,}" for status in ("right", "wrong", "stopped")
    }
    return page(
        "Support matrix",
        figures({"Functions": f"{len(rows):,}", **totals}),
        tag("p", tag("label", "Filter ", tag("input", type="search", id="filter"))),
        table((*_HEADINGS, "Notes"), (_row(row, folder) for row in rows), (0, 1, 2, 3, 4, 9)),
        scripts=["tables.js"],
    )
