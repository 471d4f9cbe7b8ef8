"""Loops that carry values, and versions of code for what only the run will tell."""

from collections.abc import Callable, Sequence

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder

Carried = list[SSAValue]


class Variables:
    """Values that code updates as it is built, and that loops and branches must hand on."""

    def __init__(self, values: Carried) -> None:
        self.values = values

    def take(self, carried: Carried) -> Carried:
        """Go on from the last of the values that a loop or a branch gives. Gives the others."""
        others = len(carried) - len(self.values)
        self.values = carried[others:]
        return carried[:others]

    def side(self, case: Callable[..., Carried | None]) -> Callable[..., Carried]:
        """One side of a branch that starts here, with the variables as further results."""
        before = self.values

        def build(*arguments: int) -> Carried:
            self.values = list(before)
            return [*(case(*arguments) or []), *self.values]

        return build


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


def carry_through(
    loop: scf.ForOp, initial: Carried, trip: Callable[[Carried], Carried]
) -> scf.ForOp:
    """Replace a loop that carries nothing by one that carries values. `trip` builds their part."""
    body = loop.body.block
    final = trip([body.insert_arg(value.type, len(body.args)) for value in initial])
    assert body.last_op is not None
    Rewriter.replace_op(body.last_op, scf.YieldOp(*final))
    new = scf.ForOp(loop.lb, loop.ub, loop.step, initial, loop.detach_region(loop.body))
    Rewriter.insert_op(new, InsertPoint.before(loop))
    Rewriter.erase_op(loop)
    return new


def peel_first_trip(loop: scf.ForOp, without: Operation) -> list[Operation]:
    """Put the first trip of a loop that has at least one in front of it. Gives that trip's ops."""
    build, (*ops, end) = IndexBuilder(InsertPoint.before(loop)), loop.body.ops
    copies = dict[SSAValue, SSAValue](
        zip(loop.body.block.args, (loop.lb, *loop.iter_args), strict=True)
    )
    first = [build.insert(op.clone(copies)) for op in ops if op is not without]
    second = build.value(build.add(loop.lb, loop.step))
    loop.operands = [second, loop.ub, loop.step, *(copies.get(v, v) for v in end.operands)]
    return first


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
