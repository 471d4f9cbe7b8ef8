"""The rest of `scf` to `scf.for` and `scf.if`."""

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Operation, Region, SSAValue

from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.layouts import BOX_KEYS
from snitch_lowering.read.lowering import Lowering, LoweringPass
from snitch_lowering.read.source_op import integers, require, sizes_of
from snitch_lowering.rewrite.builder import Builder, Values


def _parallel(b: Builder, op: Operation) -> Values:
    assert isinstance(op, scf.ParallelOp)
    ending = terminator(op.body.block)
    reducers = [ending.detach_region(region) for region in ending.regions]

    def body(counters: list[SSAValue], totals: Values) -> Values:
        terms = b.absorb(op.body, counters)
        steps = zip(reducers, totals, terms, strict=True)
        return [b.absorb(reducer, [total, term])[0] for reducer, total, term in steps]

    ranges = list(zip(op.lowerBound, op.upperBound, op.step, strict=True))
    return b.loops(ranges, op.initVals, body)


def _forall(b: Builder, op: Operation) -> Values:
    """Iterations write disjoint slices, so each may see what the earlier ones wrote."""
    operands = iter(op.operands)
    bounds = [
        sizes_of(op, f"static{key}", operands) for key in ("LowerBound", "UpperBound", "Step")
    ]
    inserts = terminator(op.regions[0].block).detach_region(0)

    def body(counters: list[SSAValue], shared: Values) -> Values:
        b.absorb(op.regions[0], [*counters, *shared])
        updated = {value: value for value in shared}
        for insert in [each for block in inserts.blocks for each in block.ops]:
            require(insert.name == "tensor.parallel_insert_slice", "only slices in in_parallel")
            source, target, *rest = insert.operands
            sizes = iter(rest)
            lists = [sizes_of(insert, key, sizes) for key in BOX_KEYS]
            updated[target] = b.insert_slice(source, updated[target], *lists)
        inserts.drop_all_references()
        return list(updated.values())

    return b.loops(list(zip(*bounds, strict=True)), list(operands), body)


def _index_switch(b: Builder, op: Operation) -> Values:
    """Halve the sorted cases at each level, so that many of them do not nest deeply."""
    (selector,), (default, *regions) = op.operands, op.regions
    cases = sorted(zip(integers(op, "cases"), regions, strict=True), key=lambda case: case[0])

    def pick(among: list[tuple[int, Region]]) -> Values:
        if len(among) == 1:
            return b.absorb(among[0][1])
        low, high = among[: len(among) // 2], among[len(among) // 2 :]
        below = b.less(selector, high[0][0])
        return b.branch(below, op.result_types, lambda: pick(low), lambda: pick(high))

    if not cases:
        return b.absorb(default)
    listed = b.flag(b.equal(selector, cases[0][0]))
    for case, _ in cases[1:]:
        listed = b.scalar("arith.ori", listed, b.flag(b.equal(selector, case)))
    return b.branch(listed, op.result_types, lambda: pick(cases), lambda: b.absorb(default))


_LOWERINGS: dict[str, Lowering] = {
    "memref.alloca_scope": lambda b, op: b.absorb(op.regions[0]),
    "scf.execute_region": lambda b, op: b.absorb(op.regions[0]),
    "scf.forall": _forall,
    "scf.index_switch": _index_switch,
    "scf.parallel": _parallel,
}


@dataclass(frozen=True)
class LowerControlOpsPass(LoweringPass):
    """Run parallel loops in order; the generics inside them are what the harts share."""

    name = "lower-control-ops"
    lowerings = _LOWERINGS
