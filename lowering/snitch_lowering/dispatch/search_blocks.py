"""Find the place of a long row's maximum or minimum from those of its blocks.

A step of an argmax needs the integer core, and depends on the step before it. A plain maximum is
packed, and the harts share it. So the blocks' maxima come first, then the best block among those,
and only that one is searched as the model has it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from snitch_lowering.analysis.arithmetic import comparison_of, neutral_element
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.payloads import needed_for
from snitch_lowering.analysis.ranges import INDEX, facts
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.rewrite.builder import Values
from snitch_lowering.rewrite.nest_builder import NestBuilder, along
from snitch_lowering.rewrite.reindex import kept_loops, reindex
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of

BLOCK = 32
_LEAST_BLOCKS = 6
_ONLY_NANS = {("arith.andi", "ord"), ("arith.ori", "uno")}
"""An op and a predicate that leave a condition as it is, unless there is a NaN."""


class _Search(NamedTuple):
    test: Operation
    """Compares an element with the best so far."""
    best: int
    """That output's position among the nest's accesses."""
    kind: str
    """The op of `arith` that keeps the better of two, and passes a NaN on."""


def _deciding(condition: SSAValue) -> Operation | None:
    op = condition.owner
    if not isinstance(op, Operation):
        return None
    for own, other in (op.operands, op.operands[::-1]) if len(op.operands) == 2 else ():
        if (op.name, comparison_of(other.owner)) in _ONLY_NANS:
            return _deciding(own)
    return op


def _search_in(nest: NestOp) -> _Search | None:
    """If only an element that is better than the best so far, or no worse, changes any output."""
    ordered = [d for d, parallel in enumerate(nest.parallel) if not parallel]
    if len(ordered) != 1 or len(nest.inputs) != 1 or len(nest.outputs) < 2 or any(nest.ends):
        return None
    (x, *state), summary = nest.element_arguments, NestSummary(nest, target_of(nest))
    moved = any(map(summary.is_reduced_over, nest.outputs))
    if moved or not summary.is_speculatable or nest.inputs[0].padding or x.type == INDEX:
        return None
    updates = {old: new.owner for old, new in zip(state, nest.yielded, strict=True)}
    choices = {old: op for old, op in updates.items() if isinstance(op, arith.SelectOp)}
    test, *others = {_deciding(op.cond) for op in choices.values()} or {None}
    if others or test is None or (predicate := comparison_of(test)) is None:
        return None
    best = next((old for old in state if {*test.operands} == {x, old}), None)
    is_integer = isinstance(x.type, IntegerType)
    if best is None or predicate[1] not in "gl" or (is_integer and predicate[0] != "s"):
        return None
    side = "max" if (predicate[1] == "g") == (test.operands[0] is x) else "min"
    for old, op in updates.items():
        if isinstance(op, arith.SelectOp):
            independent = needed_for([op.lhs], nest)[1].isdisjoint(state)
            fits = op.rhs is old and independent and (old is not best or op.lhs is x)
        else:
            names = [f"arith.{side}{suffix}" for suffix in ("si", "imumf", "numf")]
            fits = isinstance(op, Operation) and op.name in names and {*op.operands} == {x, best}
            fits &= old is best
        if not fits:
            return None
    return _Search(test, best.index - nest.rank, side + ("si" if is_integer else "imumf"))


def _by_blocks(nest: NestOp, search: _Search) -> NestOp:
    """Gives the search among the blocks. The nest itself keeps what does not fill a block."""
    b, (source,), step = NestBuilder(nest), nest.inputs, nest.parallel.index(False)
    rows = [d for d in range(nest.rank) if d != step]
    sizes, stride = [nest.bounds[d] for d in rows], source.strides[step]
    count, element = b.div(nest.bounds[step], BLOCK), source.element
    worst = cast(float, neutral_element(search.kind, element))
    best_of = f"arith.{search.kind}"

    extremes = b.dense(element, [*sizes, count])
    blocks = replace(source, strides=(*along(source, rows).strides, b.mul(stride, BLOCK), stride))
    b.fill([*sizes, count], extremes, worst)
    into = along(extremes, [*range(nest.rank), None])
    b.nest([*sizes, count, BLOCK], [blocks], [into], lambda _, x: [b.scalar(best_of, *x)], 1)

    def compare(indices: Values, elements: Values) -> Values:
        x, best, place = elements
        old = nest.element_arguments
        better = b.emit(search.test.clone({old[0]: x, old[search.best]: best}))
        return [b.scalar(best_of, x, best), b.choose(better, indices[-1], place)]

    found = [b.dense(element, sizes), b.dense(INDEX, sizes)]
    b.fill(sizes, found[0], worst)
    b.fill(sizes, found[1], 0)
    outputs = [along(access, [*range(len(rows)), None]) for access in found]
    among_blocks = b.nest([*sizes, count], [extremes], outputs, compare, 1)
    whole = b.mul(count, BLOCK)

    def rescan(indices: Values, elements: Values) -> Values:
        extreme, block, *state = elements
        first, plain = b.mul(block, BLOCK), True
        if not isinstance(element, IntegerType):
            # After a NaN, or among zeros of both signs, other blocks may matter too.
            start, zero = state[search.best - 1], b.constant(0, element)
            tests = arith.CmpfOp(extreme, zero, "one"), arith.CmpfOp(start, start, "ord")
            plain = b.all(*map(b.emit, tests))
        stop = b.select(plain, b.min(b.add(first, BLOCK), whole), whole)
        row = b.add(source.offset, b.dot(indices, along(source, rows).strides))

        def one(counters: list[SSAValue], carried: Values) -> Values:
            x = b.load(source.buffer, [b.add(row, b.mul(counters[0], stride))])
            given = (*indices[:step], *counters, *indices[step:], x, *carried)
            return b.computed(nest.yielded, nest, dict(zip(nest.payload.args, given, strict=True)))

        return b.loops([(b.select(plain, first, 0), stop, 1)], state, one)

    results: list[Access] = [along(access, rows) for access in nest.outputs]
    b.nest(sizes, found, results, rescan)
    loops = kept_loops(nest)
    loops[step] = loops[step]._replace(bound=b.rem(nest.bounds[step], BLOCK))
    reindex(nest, loops, [whole if d == step else 0 for d in range(nest.rank)])
    return among_blocks


@dataclass(frozen=True)
class SearchBlocksPass(ModulePass):
    """Apply that to each long argmax or argmin, and again to the blocks if they are many."""

    name = "search-blocks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for nest in find_ops(op, NestOp):
            while (search := _search_in(nest)) is not None:
                length = nest.bounds[nest.parallel.index(False)]
                if facts(length).most < _LEAST_BLOCKS * BLOCK:
                    break
                nest = _by_blocks(nest, search)
                if not isinstance(length, int):
                    break
