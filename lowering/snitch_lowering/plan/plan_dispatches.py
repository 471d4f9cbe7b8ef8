"""A plan for each dispatch of a module: the cost model's, or one that the user asks for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from snitch_lowering.analysis.calls import by_label, dispatch_functions, facts_of
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.cluster import RunOp
from snitch_lowering.dialects.nest import ScheduleAttr
from snitch_lowering.dialects.scheme import PLAN_ATTRIBUTE, PlanAttr, TiledScheme
from snitch_lowering.errors import source_line
from snitch_lowering.plan.cost import estimate
from snitch_lowering.plan.given_plans import Fields, agrees, fields_of, plan_for
from snitch_lowering.plan.search import Planner
from snitch_lowering.plan.shared_port import target_for
from snitch_lowering.rewrite.scratch import tile_area
from snitch_lowering.target import record, target_of
from snitch_lowering.tiles.forms import Roles

_FEW_DISPATCHES = 3
_IN_DRAM = "an operand is reached in more than one way, so the harts work on it in DRAM"


def _planner(function: func.FuncOp, budget_bytes: int, trials: int, wanted: Fields) -> Planner:
    allows = partial(agrees, wanted) if wanted else None
    return Planner(Roles(function), target_for(function), budget_bytes, trials, allows)


def _plan(function: func.FuncOp, run: RunOp, planner: Planner, wanted: Fields) -> dict[str, Any]:
    """Set the attributes. Gives what reports say of the plan."""
    plan = plan_for(run, planner, wanted, facts_of(function).tiles)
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


def _given(module: ModuleOp, runs: Iterable[RunOp]) -> dict[str, dict[str, Any]]:
    return by_label(target_of(module).plans, list(dict.fromkeys(run.label.data for run in runs)))


@dataclass(frozen=True)
class PlanDispatchesPass(ModulePass):
    """Give each dispatch's function a `cluster.plan`, and each of its nests a schedule.

    Nothing else changes. `trials` limits how many plans each half of a search looks at. A
    module with only a few distinct dispatches can afford twice as many.
    """

    name = "plan-dispatches"

    trials: int = 150

    def trials_among(self, functions: Mapping[RunOp, func.FuncOp]) -> int:
        return self.trials * (2 if len(set(functions.values())) <= _FEW_DISPATCHES else 1)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        budget_bytes = len(tile_area(op))
        planned: dict[func.FuncOp, dict[str, Any]] = {}
        labels: set[str] = set()
        functions = dispatch_functions(op)
        given = _given(op, functions)
        for run, function in functions.items():
            wanted = given.pop(run.label.data, {})
            if function not in planned:
                planner = _planner(function, budget_bytes, self.trials_among(functions), wanted)
                planned[function] = _plan(function, run, planner, wanted)
            # Of the versions of a dispatch, the first is the one that users see.
            if (name := run.label.data) not in labels:
                line = source_line(run)
                nodes = [node.data for node in run.nodes or ()]
                place = {"number": len(labels), "name": name, "line": line, "nodes": nodes}
                record(op, "dispatch", **place, **planned[function])
                if planned[function]["operands_in_dram"]:
                    record(op, "tiles", applied=False, reason=_IN_DRAM, dispatches=[len(labels)])
                labels.add(name)


def alternative_plans(module: ModuleOp, count: int) -> list[tuple[list[str], list[dict[str, Any]]]]:
    """For each set of equal dispatches: their names, and the most promising plans, best first.

    The module is about to be planned. Dispatches whose tiles or plan the user gave are left out.
    """
    functions, names = dispatch_functions(module), dict[func.FuncOp, list[str]]()
    seen, budget_bytes = set(_given(module, functions)), len(tile_area(module))
    for run, function in functions.items():
        if run.label.data not in seen and not facts_of(function).tiles:
            names.setdefault(function, []).append(run.label.data)
        seen.add(run.label.data)
    found: list[tuple[list[str], list[dict[str, Any]]]] = []
    for function, labels in names.items():
        planner = _planner(function, budget_bytes, PlanDispatchesPass().trials_among(functions), {})
        if plans := planner.alternatives(count):
            found.append((labels, list(map(fields_of, plans))))
        planner.costs.release()
    return found
