"""The multiply-adds and the floor of a call and of its dispatches, from a manifest's records."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from snitch_lowering.analysis.amounts import Amount, Given, evaluate
from snitch_lowering.link.manifest import Manifest

_MOST_LANES = 8


class Floor(NamedTuple):
    """Each is None if only the data can tell, or the ELF does not say."""

    multiply_adds: int | None = None
    cycles: int | None = None
    fpu_slots: int = 0
    """The issue slots that the products need at the peak of their types."""
    moved_bytes: int = 0


Products = list[tuple[int | None, int]]
"""Counts, each with the products that a hart can do of its type in a cycle."""


def _floor(manifest: Manifest, products: Products, moved_bytes: int | None) -> Floor:
    known = [(count, lanes) for count, lanes in products if count is not None]
    if len(known) < len(products):
        return Floor()
    multiply_adds = sum(count for count, _ in known)
    if moved_bytes is None:
        return Floor(multiply_adds)
    slots = sum(count * _MOST_LANES // lanes for count, lanes in known) // _MOST_LANES
    computing = slots // manifest.all_harts
    moving = moved_bytes // manifest.dram_bytes_per_cycle
    return Floor(multiply_adds, max(computing, moving), slots, moved_bytes)


class _Call:
    def __init__(self, given: Given, runs: Mapping[str, int]) -> None:
        self.given, self.runs = given, runs

    def value(self, amount: Amount, dispatch: str | None = None) -> int | None:
        runs = {("runs",): self.runs[dispatch]} if dispatch and dispatch in self.runs else {}
        return evaluate(amount, {**self.given, **runs})

    def parts(
        self, entry: dict[str, Any], shares: Sequence[dict[str, Any]]
    ) -> list[tuple[str | None, int | None]]:
        """An entry's products, by the dispatch that does them."""
        names = [share["dispatch"] for share in shares] or [None]
        iterations = [self.value(share["iterations"], share["dispatch"]) for share in shares]
        weights = [n or 0 for n in iterations]
        count = self.value(entry["count"])
        if count is None:  # It is in a loop or a branch that the data decide.
            count = self.value(["*", entry["each"], ["runs"]], names[0])
        if count is None and shares and None not in iterations:
            count = entry["terms"] * sum(weights) if all(s["straight"] for s in shares) else None
        if count is None:
            return [(name, None) for name in names]
        others = [count * weight // max(sum(weights), 1) for weight in weights[1:]]
        return list(zip(names, [count - sum(others), *others], strict=True))


def floors(
    manifest: Manifest, given: Given, runs: Mapping[str, int], result_bytes: int
) -> tuple[Floor, dict[str, Floor]]:
    """Of the call, and of each dispatch in `runs`. `given` has the call's sizes and integers."""
    try:
        (work,), (assigned,) = manifest.recorded("work"), manifest.recorded("assigned_work")
        call, products = _Call(given, runs), dict[str | None, Products]()
        for entry, shares in zip(work["products"], assigned["shares"], strict=True):
            for name, count in call.parts(entry, shares):
                products.setdefault(name, []).append((count, entry["lanes"]))
        moved = call.value(work["weight_bytes"]) or 0
        if manifest.resident_bytes is None:
            moved += (call.value(work["argument_bytes"]) or 0) + result_bytes
        whole = _floor(manifest, [p for each in products.values() for p in each], moved)
        return whole, {
            name: _floor(
                manifest,
                products.get(name, []),
                call.value(assigned["moved_bytes"][name], name) if count else 0,
            )
            if name in assigned["moved_bytes"]
            else Floor()  # A linked function.
            for name, count in runs.items()
        }
    except (ArithmeticError, LookupError, TypeError, ValueError):
        # These records are no part of the manifest's format, so another release's may differ.
        return Floor(), dict.fromkeys(runs, Floor())
