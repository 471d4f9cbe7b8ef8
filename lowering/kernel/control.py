"""Loops that carry values, and versions of code for what only the run will tell."""

import operator
from collections.abc import Callable, Sequence

from xdsl.dialects import arith, scf
from xdsl.ir import Block, BlockArgument, Region, SSAValue
from xdsl.rewriter import InsertPoint

from lowering.dialects import cluster
from lowering.dialects.nest import Size
from lowering.index import INDEX, Condition, IndexBuilder, facts, known

Carried = list[SSAValue]

_MOST_VALUES = 128
_SEARCH_DEPTH = 8
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
}
_DIVISIONS: dict[type, Callable[[int, int], int]] = {
    arith.DivUIOp: operator.floordiv,
    arith.RemUIOp: operator.mod,
}


def counted_loop(
    build: IndexBuilder, trips: Size, carried: Carried, body: Callable[[Size, Carried], Carried]
) -> tuple[Carried, scf.ForOp | None]:
    """Run `body` for each index below `trips`. No loop is made for fewer than two known trips."""
    if trips in (0, 1):
        return (body(0, carried) if trips else carried), None
    block = Block(arg_types=[INDEX, *(value.type for value in carried)])
    limits = (build.value(limit) for limit in (0, trips, 1))
    loop = build.insert(scf.ForOp(next(limits), next(limits), next(limits), carried, block))
    with build.at(InsertPoint.at_end(block)):
        build.insert(scf.YieldOp(*body(block.args[0], list(block.args[1:]))))
    return list(loop.results), loop


def either(
    build: IndexBuilder,
    condition: Condition,
    then: Callable[[], Carried | None],
    otherwise: Callable[[], Carried | None],
) -> Carried:
    """Build both sides of a branch, or the only one that can run. They may give results."""
    if isinstance(condition, bool):
        return (then() if condition else otherwise()) or []
    # The branch goes in first, so that its sides are built inside the module.
    sides = (Block(), Block())
    draft = build.insert(scf.IfOp(condition, [], Region(sides[0]), Region(sides[1])))
    results: Carried = []
    for block, side in zip(sides, (then, otherwise), strict=True):
        with build.at(InsertPoint.at_end(block)):
            results = side() or []
            build.insert(scf.YieldOp(*results))
    if not results:
        return []
    first, second = (draft.detach_region(region) for region in draft.regions)
    draft.detach()
    draft.erase()
    return list(build.insert(scf.IfOp(condition, [r.type for r in results], first, second)).results)


def switch(
    build: IndexBuilder, size: Size, values: Sequence[int], case: Callable[[int], Carried | None]
) -> Carried:
    """Build `case` for each of the values that `size` can have."""
    first, *others = values
    matches = build.equal(size, first) if others else True
    return either(build, matches, lambda: case(first), lambda: switch(build, size, others, case))


def possible_values(size: Size, depth: int = _SEARCH_DEPTH) -> set[int] | None:
    """A small superset of the values of `size`, if one is found: a ragged tile has two."""
    size = known(size)
    if isinstance(size, int):
        return {size}
    least, most, multiple = facts(size)
    allowed = range(least + -least % (multiple or 1), most + 1, multiple or 1)
    derived = _derived_values(size, depth - 1) if depth else None
    if derived is not None:
        allowed = [value for value in derived if value in allowed]
    return set(allowed) if 0 < len(allowed) <= _MOST_VALUES else None


def _derived_values(size: SSAValue, depth: int) -> set[int] | None:
    if isinstance(size, BlockArgument):
        loop = size.block.parent_op()
        if not isinstance(loop, scf.ForOp) or size.index != 0:
            return None
        start, stop, step = (known(limit) for limit in (loop.lb, loop.ub, loop.step))
        if not (isinstance(start, int) and isinstance(stop, int) and isinstance(step, int)):
            return None
        indices = range(start, stop, max(step, 1))
        return set(indices) if len(indices) <= _MOST_VALUES else None
    op = size.owner
    if isinstance(op, cluster.AssumeOp):
        return possible_values(op.value, depth)
    if not isinstance(op, arith.SelectOp | arith.SignlessIntegerBinaryOperation):
        return None
    left = possible_values(op.lhs, depth)
    right = left and possible_values(op.rhs, depth)
    if not left or not right:
        return None
    if isinstance(op, arith.SelectOp):
        return left | right
    function = _ARITHMETIC.get(type(op))
    if min(left) >= 0 and min(right) > 0:
        function = _DIVISIONS.get(type(op), function)
    if function is None:
        return None
    values = {function(a, b) for a in left for b in right}
    return values if all(abs(value) < 1 << 31 for value in values) else None
