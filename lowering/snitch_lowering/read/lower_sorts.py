"""Sorts and top-k as scalar loops: a stable insertion sort of each row."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import i8
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineExpr

from snitch_lowering.analysis.arithmetic import comparison_of, neutral_element
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.layouts import box_of
from snitch_lowering.analysis.operations import element_of, is_tensor, rank_of
from snitch_lowering.analysis.ranges import INDEX, known
from snitch_lowering.dialects.nest import Size
from snitch_lowering.read.lowering import tensors_only
from snitch_lowering.read.source_op import dimension, ins_and_outs
from snitch_lowering.rewrite.builder import Builder, Values, is_float

_BLOCK, _LEAST_BLOCKS = 32, 8
"""A top-k passes over each block of a long row whose best element would not get in."""

Place = list[SSAValue]
Step = Callable[[Place, Values], Values]


def _at(at: Sequence[Size], axis: int, position: Size) -> list[Size]:
    return [*at[:axis], position, *at[axis + 1 :]]


def _insert_sorted(
    b: Builder,
    lanes: Values,
    at: list[SSAValue],
    axis: int,
    end: Size,
    new: Values,
    goes_before: Callable[[Values], SSAValue],
) -> Values:
    """Put `new` into the sorted start of a row, moving up to `end` the entries that it precedes.

    `goes_before` is given an entry: an element of each of `lanes`.
    """
    types = [INDEX, *(lane.type for lane in lanes)]

    place = partial(_at, at, axis)

    def test(hole: SSAValue, *rows: SSAValue) -> Values:
        previous = [b.load(row, place(b.max(b.sub(hole, 1), 0))) for row in rows]
        return [b.flag(b.all(b.less(0, hole), goes_before(previous))), hole, *rows]

    def shift(hole: SSAValue, *rows: SSAValue) -> Values:
        below = b.value(b.sub(hole, 1))
        return [below, *(b.store(b.load(row, place(below)), row, place(hole)) for row in rows)]

    regions = b.block(types, test, scf.ConditionOp), b.block(types, shift)
    hole, *rows = b.insert(scf.WhileOp([b.value(end), *lanes], types, *regions)).results
    return [b.store(value, row, place(hole)) for value, row in zip(new, rows, strict=True)]


def _precedes(b: Builder, op: Operation, first: Values, second: Values) -> SSAValue:
    """Whether the comparator wants `first` before `second`, and not the reverse as well."""

    def compare(x: Values, y: Values) -> SSAValue:
        arguments = [value for pair in zip(x, y, strict=True) for value in pair]
        return b.absorb(op.regions[0].clone(), arguments)[0]

    forward, backward = compare(first, second), compare(second, first)
    return b.emit(arith.CmpiOp(forward, backward, "ugt"))


def _better_of(op: Operation) -> str | None:
    """The op of `arith` that gives the first of two keys, if the comparator only compares those."""
    block = op.regions[0].block
    test = terminator(block).operands[0].owner
    predicate = comparison_of(test)
    if predicate is None or predicate[1] not in "gl" or not isinstance(test, Operation):
        return None
    if {*test.operands} != {*block.args[:2]}:
        return None
    side = "max" if (predicate[1] == "g") == (test.operands[0] is block.args[0]) else "min"
    return side + ("imumf" if is_float(block.args[0].type) else predicate[0] + "i")


def _block_bests(b: Builder, keys: SSAValue, axis: int, count: int, kind: str) -> SSAValue:
    rank, element, tensors = rank_of(keys), element_of(keys), is_tensor(keys)
    bests = b.empty(_at(b.dims(keys), axis, count), element, tensors)
    start = b.constant(neutral_element(kind, element) or 0, element)
    every: list[int | AffineExpr] = list(range(rank))
    inside = AffineExpr.dimension(axis) * _BLOCK + AffineExpr.dimension(rank)
    subscripts = [[rank], [*every[:axis], inside, *every[axis + 1 :]], every]
    inputs = [b.empty([_BLOCK], i8, tensors), keys]  # The first only gives its loop a size.
    return b.generic(
        inputs,
        [b.copy(start, bests)],
        subscripts,
        lambda _, key, best: [b.scalar(f"arith.{kind}", key, best)],
        rank + 1,
    )[0]


def _each_element(
    b: Builder, op: Operation, keys: SSAValue, lanes: Values, axis: int, kept: Size, step: Step
) -> Values:
    """Row by row. A step may be left out if its key comes after the last of the `kept` entries."""
    sizes, kind = b.dims(keys), _better_of(op)
    length = sizes.pop(axis)
    first = -(-kept // _BLOCK) if isinstance(kept, int) else 0
    blocks = length // _BLOCK if isinstance(length, int) and first and kind else 0
    bests = (
        _block_bests(b, keys, axis, blocks, kind)
        if kind and blocks >= _LEAST_BLOCKS * first > 0
        else None
    )

    def row(others: Place, lanes: Values) -> Values:
        def steps(start: Size, stop: Size, lanes: Values) -> Values:
            return b.loops(
                [(start, stop, 1)],
                lanes,
                lambda at, lanes: step([*others[:axis], *at, *others[axis:]], lanes),
            )

        def block(at: Place, lanes: Values) -> Values:
            assert bests is not None
            place, start = [*others[:axis], *at, *others[axis:]], b.mul(at[0], _BLOCK)
            best = b.load(bests, place)
            last = [b.load(lane, _at(place, axis, b.sub(kept, 1))) for lane in lanes]
            last = last[: len(op.regions[0].block.args) // 2]
            loses = b.all(b.less(first - 1, at[0]), _precedes(b, op, last, [best, *last[1:]]))
            types = [lane.type for lane in lanes]
            return b.branch(
                loses, types, lambda: lanes, lambda: steps(start, b.add(start, _BLOCK), lanes)
            )

        if bests is None:
            return steps(0, length, lanes)
        return steps(blocks * _BLOCK, length, b.loops([(0, blocks, 1)], lanes, block))

    return tensors_only(b.loops([(0, size, 1) for size in sizes], lanes, row))


def _wanted(op: Operation, axis: int) -> int | None:
    """How many leading entries of each row are used, if all users are slices of those."""
    ends: list[Size] = []
    for user in (use.operation for result in op.results for use in result.uses):
        if not isinstance(user, tensor.ExtractSliceOp):
            return None
        offsets, sizes, steps = box_of(user, map(known, user.operands[1:]))
        ends.append(sizes[axis] if (offsets[axis], steps[axis]) == (0, 1) else user.result)
    static = [end for end in ends if isinstance(end, int)]
    return max(*static, 1) if static and len(static) == len(ends) else None


def lower_sort(b: Builder, op: Operation) -> Values:
    """Without inputs it sorts its outputs in place. Front ends write top-k as a sliced sort."""
    ins, outs = ins_and_outs(op)
    axis = dimension(op, rank_of(outs[0]))
    kept = _wanted(op, axis)

    def step(at: Place, lanes: Values) -> Values:
        new = [b.load(source, at) for source in ins or lanes]
        goes_before = partial(_precedes, b, op, new)
        if kept is None:
            return _insert_sorted(b, lanes, at, axis, at[axis], new, goes_before)
        end = b.min(at[axis], kept - 1)
        beaten = goes_before([b.load(lane, _at(at, axis, end)) for lane in lanes])
        enters = b.emit(arith.OrIOp(b.flag(b.less(at[axis], kept)), beaten))
        insert = partial(_insert_sorted, b, lanes, at, axis, end, new, goes_before)
        return b.branch(enters, [lane.type for lane in lanes], insert, lambda: lanes)

    return _each_element(b, op, (ins or outs)[0], outs, axis, kept or 0, step)


def lower_topk(b: Builder, op: Operation) -> Values:
    """The outputs start sorted. Of equal values, the one with the lower index comes first.

    A NaN ties with everything, so nothing could ever displace it. As in IREE, an element that only
    ties with the weakest entry brings its index, and not its value.
    """
    (source, *given_indices), outs = op.operands[:-2], op.operands[-2:]
    axis = dimension(op, rank_of(source))
    last = b.sub(b.dim(outs[0], axis), 1)

    def body(at: list[SSAValue], lanes: Values) -> Values:
        index = b.load(given_indices[0], at) if given_indices else at[axis]
        weakest = [b.load(lane, _at(at, axis, last)) for lane in lanes]
        found = [b.load(source, at), b.convert(index, element_of(outs[1].type))]

        def goes_before(new: Values, old: Values) -> SSAValue:
            better = _precedes(b, op, new[:1], old[:1])
            tied = b.emit(arith.CmpiOp(better, _precedes(b, op, old[:1], new[:1]), "eq"))
            return b.choose(tied, b.emit(arith.CmpiOp(new[1], old[1], "slt")), better)

        def enter() -> Values:
            value = b.choose(_precedes(b, op, found[:1], weakest[:1]), found[0], weakest[0])
            new = [value, found[1]]
            return _insert_sorted(b, lanes, at, axis, last, new, partial(goes_before, new))

        types = [lane.type for lane in lanes]
        return b.branch(goes_before(found, weakest), types, enter, lambda: lanes)

    return _each_element(b, op, source, outs, axis, b.dim(outs[0], axis), body)
