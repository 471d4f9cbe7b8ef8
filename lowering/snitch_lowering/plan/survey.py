"""The amounts of work in a module, from which `prediction` tells its cycles without a run."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field
from math import prod

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from snitch_lowering.analysis.calls import callees_first, dispatch_functions, facts_of
from snitch_lowering.analysis.control_flow import ancestors
from snitch_lowering.analysis.operations import all_ops, find_ops
from snitch_lowering.analysis.ranges import known
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.dialects import chip, cluster
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.errors import source_line
from snitch_lowering.plan.cost import estimate
from snitch_lowering.plan.nest_costs import NestCosts
from snitch_lowering.plan.shared_port import barrier_cycles, target_for
from snitch_lowering.rewrite.scratch import tile_area
from snitch_lowering.target import target_of
from snitch_lowering.tiles.plan import plan_of

Amounts = dict[str, float]

_FREE = (arith.ConstantOp, memref.GetGlobalOp, cluster.PlaceOp, cluster.AssumeOp, scf.YieldOp)
_OPS_IN_A_KIB = 200
"""Of machine code, in ops after the kernel stage."""


@dataclass
class Work:
    """A dispatch, or a linked function."""

    name: str
    line: int | None
    runs: int | None
    amounts: Amounts = field(default_factory=dict)
    """Of one run, but for its code, which is fetched once."""
    depends_on: str | None = None
    """What only a run can tell."""


def _trips(op: Operation) -> int | None:
    """How often a region of the op runs."""
    if isinstance(op, NestOp):
        bounds = [n for n in op.bounds if isinstance(n, int)]
        return prod(bounds) if len(bounds) == op.rank else None
    if isinstance(op, scf.ForOp):
        limits = [n for value in (op.lb, op.ub, op.step) if isinstance(n := known(value), int)]
        return len(range(*limits)) if len(limits) == 3 and limits[2] else None
    if isinstance(op, scf.IfOp):  # Under a division, it picks the part; the first is the largest.
        divided = any(isinstance(outer, chip.DivideOp) for outer in ancestors(op))
        return None if not divided and find_ops(op, cluster.RunOp) else 1
    return None if isinstance(op, scf.WhileOp) else 1


def _runs(op: Operation) -> int | None:
    trips = [_trips(outer) for outer in ancestors(op)]
    known_trips = [n for n in trips if n is not None]
    return prod(known_trips) if known_trips == trips else None


def _amounts(function: func.FuncOp, free_bytes: int) -> tuple[Amounts, str | None]:
    machine = target_for(function).machine
    plan = plan_of(function, machine, free_bytes)
    workload, scheme = plan.workload, plan.scheme
    if workload.segments or None in map(_trips, find_ops(function, scf.ForOp, scf.WhileOp)):
        return {}, "the data"
    if not workload.is_static:
        return {}, "a dynamic size"
    costs = NestCosts(workload)
    amounts = asdict(estimate(plan, costs))
    main = costs.of(plan, workload.main)
    costs.release()
    far = [t for t in plan.tiles if not (t.form.is_local or in_tcdm(t.form.operand.buffer))]
    return amounts | {
        "nests": len(workload.members),
        "tiles": len(plan.tiles),
        "far_tiles": sum(plan.epochs(tile) for tile in far),
        "ring": scheme.is_ring,
        "own_banks": bool(scheme.word_stride),
        "reduces": not all(workload.main.nest.parallel),
        "lanes": main.lanes,
        "iteration": main.iteration,
        "early": all(tile.form.constant for tile in plan.tiles if tile.form.is_loaded),
        "crowding": (scheme.hart_count - 1) / machine.tcdm_banks,
        "barrier": barrier_cycles(machine) if facts_of(function).clusters else 0,
        "shared_latency": machine.dram_latency_cycles,
    }, None


class Survey:
    """An observer of the pipeline. It has all that it needs after the kernel stage."""

    def __init__(self) -> None:
        self.work: list[Work] = []
        self.rest: Amounts = defaultdict(float)
        """Of the scalar code between the dispatches."""
        self.unknown_lines: list[int | None] = []
        """Of loops in that code whose trips only a run can tell."""
        self.latency_cycles = self.line_bytes = 0

    def __call__(self, stage: str, module: ModuleOp) -> None:
        if stage == "plan":
            machine = target_of(module).machine
            self.latency_cycles = machine.dram_latency_cycles
            self.line_bytes = machine.icache_line_bytes
            self._dispatches(module)
            self._scalar_code(entry_function(module))
        elif stage == "kernel":
            self._code(module)

    def _dispatches(self, module: ModuleOp) -> None:
        functions, free_bytes = dispatch_functions(module), len(tile_area(module))
        amounts = {each: _amounts(each, free_bytes) for each in dict.fromkeys(functions.values())}
        first: dict[str, cluster.RunOp] = {}
        for run in functions:
            first.setdefault(run.label.data, run)
        for name, run in first.items():
            runs, (own, cause) = _runs(run), amounts[functions[run]]
            cause = cause or ("a loop or a branch around it" if runs is None else None)
            self.work.append(Work(name, source_line(run), runs, dict(own), cause))
        for call in find_ops(module, cluster.LinkedCallOp):
            self.work.append(
                Work(call.symbol.data, source_line(call), _runs(call), {}, "linked code")
            )

    def _scalar_code(self, function: func.FuncOp) -> None:
        for op in all_ops(function)[1:]:
            if isinstance(op, (*_FREE, cluster.RunOp)):
                continue
            if (runs := _runs(op)) is None:
                continue
            if _trips(op) is None and not find_ops(op, cluster.RunOp):
                self.unknown_lines.append(source_line(op))
            elif isinstance(op, NestOp):
                far = sum(not in_tcdm(access.buffer) for access in op.accesses)
                self.rest["far_accesses"] += runs * (_trips(op) or 0) * far
            elif isinstance(op, memref.LoadOp | memref.StoreOp):
                self.rest["far_accesses"] += runs * (not in_tcdm(op.memref))
            long = op.dialect_name() == "math" or isinstance(op, arith.DivfOp)
            self.rest["functions" if long else "scalar_ops"] += runs

    def _code(self, module: ModuleOp) -> None:
        """Code is fetched from DRAM unless it is shared, and was run lately."""
        calls = {call: f for each in callees_first(module).values() for call, f in each.items()}
        room = target_of(module).machine.icache_bytes * _OPS_IN_A_KIB // 1024
        fetched, seen_at, current = 0, dict[func.FuncOp, int](), self.rest

        def walk(function: func.FuncOp) -> None:
            nonlocal fetched, current
            for op in all_ops(function):
                if isinstance(op, cluster.MarkOp):
                    number = op.symbol.data.removeprefix(cluster.BEGIN_MARK)
                    current = self.work[int(number)].amounts if number.isdecimal() else self.rest
                elif isinstance(op, func.CallOp):
                    if fetched - seen_at.get(calls[op], -room) >= room:
                        seen_at[calls[op]] = fetched
                        walk(calls[op])
                elif not isinstance(op, _FREE):
                    fetched += 1
                    current["code"] = current.get("code", 0) + 1

        walk(entry_function(module))
