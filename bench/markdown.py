"""The pieces that the performance page is made of."""

import textwrap
from collections.abc import Iterable, Sequence


def paragraph(text: str) -> str:
    words = " ".join(text.split())
    return textwrap.fill(words, 100, break_long_words=False, break_on_hyphens=False)


def _cell(value: str | int | None) -> str:
    return "-" if value is None else value if isinstance(value, str) else f"{value:,}"


def table(head: Sequence[str], rows: Iterable[Sequence[str | int | None]]) -> str:
    """The first column holds labels, and the others figures."""
    lines = [f"| {' | '.join(map(_cell, row))} |" for row in (head, *rows)]
    lines.insert(1, "|---" + "|---:" * (len(head) - 1) + "|")
    return "\n".join(lines)


def against(goal: str, is_met: bool) -> str:
    return goal if is_met else f"{goal}, **missed**"
