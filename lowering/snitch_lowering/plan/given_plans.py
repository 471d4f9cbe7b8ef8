"""Plans as a file has them: what the user asks of a dispatch, and what the tuner offers."""

from collections.abc import Mapping, Sequence
from typing import Any

from snitch_lowering.dialects.cluster import RunOp
from snitch_lowering.dialects.scheme import Scheme
from snitch_lowering.errors import CompileError
from snitch_lowering.plan.schemes import schemes
from snitch_lowering.plan.search import Planner, keeps_order
from snitch_lowering.tiles.plan import Plan

Fields = Mapping[str, Any]
NONE = "none"
"""For a field that names no loop, since TOML has no null."""
CHOICES = (
    "harts",
    "packed",
    "interleaved",
    "interleave",
    "padded",
    "cyclic",
    "prepacked_words",
    "buffers",
)
"""The other fields of a scheme follow from these."""


def _written(value: Any) -> Any:
    if isinstance(value, tuple | frozenset):
        return list(value) if isinstance(value, tuple) else sorted(value)
    return NONE if value is None else value


def fields_of(plan: Plan) -> dict[str, Any]:
    """All that it takes to get the plan again."""
    return {"tiles": list(plan.sizes)} | {k: _written(getattr(plan.scheme, k)) for k in CHOICES}


def agrees(wanted: Fields, scheme: Scheme) -> bool:
    return all(_written(getattr(scheme, key)) == wanted[key] for key in CHOICES if key in wanted)


def _require_scheme(run: RunOp, planner: Planner, wanted: Fields) -> None:
    left = [s for sample in planner.samples.values() for s in schemes(sample, planner.harts)]
    for key in (key for key in CHOICES if key in wanted):
        options = dict.fromkeys(str(_written(getattr(scheme, key))).lower() for scheme in left)
        if not (left := [scheme for scheme in left if agrees({key: wanted[key]}, scheme)]):
            raise CompileError.at(
                run,
                f"the plan for {run.label.data} has {key} = {str(wanted[key]).lower()}, but with "
                f"its other fields that can be {', '.join(options)}; delete the field to leave "
                "the choice to the compiler",
            )


def _with_tiles(run: RunOp, planner: Planner, loops: Sequence[int], wanted: list[int]) -> Plan:
    roles, label = planner.roles, run.label.data
    workload = roles.workload
    if len(wanted) != len(loops) or min(wanted, default=0) < 0:
        bounds = [n if isinstance(n := workload.bounds[d], int) else "dynamic" for d in loops]
        raise CompileError.at(
            run,
            f"{label} has the loops {bounds}, which the tile sizes {wanted} do not match; "
            "give one size for each loop, or 0 to leave it whole",
        )
    sizes = list(roles.limits)
    for d, size in zip(loops, wanted, strict=True):
        sizes[d] = min(size or sizes[d], sizes[d])
    cuts_row = any(sizes[d] < roles.limits[d] for d in workload.pinned)
    if cuts_row or not keeps_order(roles, sizes):
        raise CompileError.at(
            run,
            f"the tile sizes {wanted} would change the order of work in {label}; leave whole (0) "
            "a loop that its nests share, and a reduction after one with tiles longer than 1",
        )
    if (plan := planner.with_sizes(sizes)) is None:
        uneven = ", or are not whole shares of its harts" if planner.allows else ""
        raise CompileError.at(
            run,
            f"tiles of {wanted} for {label} do not fit in the {planner.budget_bytes} B of TCDM "
            f"that are free{uneven}; choose smaller ones",
        )
    return plan


def plan_for(run: RunOp, planner: Planner, wanted: Fields, main_tiles: Sequence[int]) -> Plan:
    """The best that has the `wanted` fields. Sizes from a file of tiles come before its own."""
    workload = planner.roles.workload
    if wanted:
        _require_scheme(run, planner, wanted)
    if main_tiles:
        return _with_tiles(run, planner, workload.main.loops, list(main_tiles))
    if "tiles" in wanted:
        return _with_tiles(run, planner, range(len(workload.sizes)), wanted["tiles"])
    if not agrees(wanted, (plan := planner.best()).scheme):
        cause = f"no tiles fit the plan for {run.label.data}"
        raise CompileError.at(run, f"{cause}; delete some of its fields")
    return plan
