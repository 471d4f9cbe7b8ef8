"""A plan for each dispatch of a module: the cost model's, or the user's tiles."""

from math import prod

from xdsl.dialects.builtin import ModuleOp

from snitch_lowering.cluster.cost import estimate
from snitch_lowering.cluster.forms import Roles
from snitch_lowering.cluster.images import Images
from snitch_lowering.cluster.plan import Plan
from snitch_lowering.cluster.search import Planner, keeps_order
from snitch_lowering.dialects.cluster import DispatchOp
from snitch_lowering.errors import CompileError, source_position
from snitch_lowering.schedule.workload import Workload
from snitch_lowering.target import record, target_of


def _overridden(dispatch: DispatchOp, planner: Planner, wanted: list[int]) -> Plan:
    roles, label = planner.roles, dispatch.label.data
    workload = roles.workload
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


def _record(dispatch: DispatchOp, number: int, plan: Plan) -> None:
    workload, cost = plan.workload, estimate(plan)
    static = workload.is_static
    issues = sum(m.nest.iterations * m.nest.issue_cycles for m in workload.members)
    data = (prod(workload.sizes[d] for d in o.strides) * o.element_bytes for o in workload.operands)
    record(
        dispatch,
        "dispatch",
        number=number,
        name=dispatch.label.data,
        nodes=[node.data for node in dispatch.nodes or ()],
        line=(source_position(dispatch) or (None, None))[1],
        harts=plan.scheme.hart_count,
        tiles=[plan.sizes[d] for d in workload.main.loops],
        flops=round(issues) if static else None,
        data_bytes=sum(data) if static else None,
        dma_bytes=round(cost.dma_bytes) if static else None,
        estimated_cycles=round(cost.cycles) if static else None,
    )


def plan_dispatches(module: ModuleOp, images: Images, budget_bytes: int) -> dict[DispatchOp, Plan]:
    target = target_of(module)
    dispatches = [op for op in module.walk() if isinstance(op, DispatchOp)]
    labels = dict.fromkeys(dispatch.label.data for dispatch in dispatches)
    for label in target.tiles.keys() - labels:
        cause = f"tile sizes are given for {label!r}, but the dispatches are: {', '.join(labels)}"
        raise CompileError(cause)
    plans: dict[DispatchOp, Plan] = {}
    planned: set[str] = set()
    for dispatch in dispatches:
        roles = Roles(Workload.of(dispatch), images.constants)
        planner = Planner(roles, target.machine, target.compute_harts, budget_bytes)
        # Of the versions of a dispatch, the first is the one that users see.
        is_first = dispatch.label.data not in planned
        wanted = target.tiles.get(dispatch.label.data) if is_first else None
        plan = planner.best() if wanted is None else _overridden(dispatch, planner, wanted)
        plans[dispatch] = plan
        if is_first:
            _record(dispatch, len(planned), plan)
            planned.add(dispatch.label.data)
    return plans
