"""What reports say of a dispatch: its stalls, its plan, and why fast paths did not apply."""

import json
from collections import Counter
from collections.abc import Iterable
from math import prod
from typing import Any

from snitch_backend.measurements import Dispatch
from snitch_lowering.dialects.scheme import Scheme
from snitch_lowering.link.manifest import Manifest

_LEAST_SHARE = 0.005


def refusals(entries: Iterable[dict[str, Any]]) -> tuple[str, ...]:
    """One sentence for each reason."""
    topics: dict[str, dict[str, None]] = {}
    for entry in entries:
        if entry.get("applied") is False:
            topics.setdefault(str(entry.get("reason")), {})[entry["topic"]] = None
    return tuple(f"no {' or '.join(each)}: {reason}" for reason, each in topics.items())


def notes_by_dispatch(manifest: Manifest) -> dict[int, tuple[str, ...]]:
    """The back end knows only a loop's line, so its notes go where an FREP of that line went."""
    own: dict[int, list[dict[str, Any]]] = {number: [] for number in manifest.dispatch_names}
    with_frep: dict[object, list[int]] = {}
    for entry in (entry for entry in manifest.records if "applied" in entry):
        numbers = entry.get("dispatches")
        if numbers is None:
            numbers = with_frep.get(entry.get("line"), []) if entry["topic"] == "frep" else []
        elif entry["topic"] == "frep" and entry["applied"]:
            with_frep.setdefault(entry["line"], []).extend(numbers)
        for number in numbers:
            own.get(number, []).append(entry)
    return {number: refusals(entries) for number, entries in own.items()}


def cause_shares(dispatch: Dispatch) -> dict[str, float]:
    """Of the cycles of the harts that its plan uses, the largest first. Tiny ones are left out."""
    cycles: Counter[str] = Counter()
    harts = (dispatch.cycles_by_cause or ())[:-1]
    for hart in harts if dispatch.plan is None else harts[: prod(dispatch.plan["harts"])]:
        cycles.update(hart)
    shares = ((cause, count / max(cycles.total(), 1)) for cause, count in cycles.most_common())
    return {cause: share for cause, share in shares if share >= _LEAST_SHARE}


def describe_plan(plan: dict[str, Any] | None) -> str:
    """The fields that say something, by their names in a file of plans."""
    if not isinstance(plan, dict):
        return "unknown"
    defaults = vars(Scheme())
    first = {key: plan.get(key) for key in ("loops", "tiles", "harts")}
    return ", ".join(
        f"{key} = {json.dumps(value).replace('null', 'D')}"
        for key, value in (first | plan).items()
        if value not in (None, []) and value != defaults.get(key)
    )
