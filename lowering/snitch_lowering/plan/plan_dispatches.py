"""A plan for each dispatch of a module: the cost model's, or one with the user's tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from snitch_lowering.analysis.calls import dispatch_functions, facts_of
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.cluster import RunOp
from snitch_lowering.dialects.nest import ScheduleAttr
from snitch_lowering.dialects.scheme import PLAN_ATTRIBUTE, PlanAttr, TiledScheme
from snitch_lowering.errors import CompileError, source_position
from snitch_lowering.plan.cost import estimate
from snitch_lowering.plan.search import Planner, keeps_order
from snitch_lowering.plan.shared_port import target_for
from snitch_lowering.rewrite.scratch import tile_area
from snitch_lowering.target import record
from snitch_lowering.tiles.forms import Roles
from snitch_lowering.tiles.plan import Plan

_IN_DRAM = "an operand is reached in more than one way, so the harts work on it in DRAM"


def _overridden(dispatch: RunOp, planner: Planner, given: Sequence[int]) -> Plan:
    roles, label = planner.roles, dispatch.label.data
    workload, wanted = roles.workload, list(given)
    if len(wanted) != len(workload.main.loops) or min(wanted, default=0) < 0:
        bounds = [n if isinstance(n, int) else "dynamic" for n in workload.main.nest.bounds]
        raise CompileError.at(
            dispatch,
            f"{label} has the loops {bounds}, which the tile sizes {wanted} do not match; "
            "give one size for each loop, or 0 to leave it whole",
        )
    sizes = list(roles.limits)
    for d, size in zip(workload.main.loops, wanted, strict=True):
        sizes[d] = min(size or sizes[d], sizes[d])
    cuts_row = any(sizes[d] < roles.limits[d] for d in workload.pinned)
    if cuts_row or not keeps_order(roles, sizes):
        raise CompileError.at(
            dispatch,
            f"the tile sizes {wanted} would change the order of work in {label}; leave whole (0) "
            "a loop that its nests share, and a reduction after one with tiles longer than 1",
        )
    if (plan := planner.with_sizes(sizes)) is None:
        raise CompileError.at(
            dispatch,
            f"tiles of {wanted} for {label} do not fit in the {planner.budget_bytes} B of TCDM "
            "that are free; choose smaller ones",
        )
    return plan


def _plan(function: func.FuncOp, run: RunOp, planner: Planner) -> dict[str, Any]:
    """Set the attributes. Gives what reports say of the plan."""
    wanted = facts_of(function).tiles
    plan = _overridden(run, planner, wanted) if wanted else planner.best()
    workload, cost = plan.workload, estimate(plan, planner.costs)
    decided = TiledScheme(
        **vars(plan.scheme), tiles=plan.sizes, estimated_cycles=round(cost.cycles)
    )
    function.attributes[PLAN_ATTRIBUTE] = PlanAttr(decided)
    for member in workload.members:
        member.nest.op.schedule = ScheduleAttr(planner.costs.schedule(plan, member))
    planner.costs.release()
    data = (prod(workload.sizes[d] for d in o.strides) * o.element_bytes for o in workload.operands)
    amounts = {
        "flops": sum(m.nest.iterations * m.nest.issue_cycles for m in workload.members),
        "data_bytes": sum(data),
        "dma_bytes": cost.dma_bytes,
        "estimated_cycles": cost.cycles,
    }
    staged = {tile.form.operand for tile in plan.tiles}
    fields = {k: sorted(v) if isinstance(v, frozenset) else v for k, v in vars(decided).items()}
    fields["loops"] = [n if isinstance(n, int) else None for n in workload.bounds]
    fields["tcdm_bytes"] = plan.tcdm_bytes
    if clusters := facts_of(function).clusters:
        fields["clusters"] = list(clusters)
    fields["estimated_cycles"] = decided.estimated_cycles if workload.is_static else None
    return {
        "plan": fields,
        "operands_in_dram": sum(
            o not in staged and not in_tcdm(o.buffer) for o in workload.operands
        ),
        "harts": plan.scheme.hart_count,
        "tiles": [plan.sizes[d] for d in workload.main.loops],
        **{key: round(amount) if workload.is_static else None for key, amount in amounts.items()},
    }


@dataclass(frozen=True)
class PlanDispatchesPass(ModulePass):
    """Give each dispatch's function a `cluster.plan`, and each of its nests a schedule.

    Nothing else changes. `trials` limits how many plans each half of a search looks at.
    """

    name = "plan-dispatches"

    trials: int = 150

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        budget_bytes = len(tile_area(op))
        planned: dict[func.FuncOp, dict[str, Any]] = {}
        labels: set[str] = set()
        for run, function in dispatch_functions(op).items():
            if function not in planned:
                planner = Planner(Roles(function), target_for(function), budget_bytes, self.trials)
                planned[function] = _plan(function, run, planner)
            # Of the versions of a dispatch, the first is the one that users see.
            if (name := run.label.data) not in labels:
                line = (source_position(run) or (None, None))[1]
                nodes = [node.data for node in run.nodes or ()]
                place = {"number": len(labels), "name": name, "line": line, "nodes": nodes}
                record(op, "dispatch", **place, **planned[function])
                if planned[function]["operands_in_dram"]:
                    record(op, "tiles", applied=False, reason=_IN_DRAM, dispatches=[len(labels)])
                labels.add(name)
