"""The ops of torch-mlir's `tm_tensor` and IREE's `iree_linalg_ext` to generics and loops."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import cast

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import FloatAttr, f32, f64, i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from snitch_lowering.analysis.operations import element_of, is_tensor, rank_of, shape_of
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.nest import Size
from snitch_lowering.read.generalize_named_ops import softmax
from snitch_lowering.read.lowering import Lowering, LoweringPass, tensors_only
from snitch_lowering.read.source_op import (
    attribute,
    has,
    indexing_maps,
    ins_and_outs,
    integer,
    integers,
    require,
)
from snitch_lowering.rewrite.builder import Builder, Values, is_float


def _axis(op: Operation, rank: int) -> int:
    axis = integer(op, "dimension")
    require(0 <= axis < rank, f"a dimension below {rank}")
    return axis


def _scan(b: Builder, op: Operation) -> Values:
    """One generic, whose second output carries the running value and ends as the last result."""
    source, out, running = op.operands
    every = range(rank_of(source))
    axis = _axis(op, len(every))
    inclusive = integer(op, "inclusive") != 0
    edge = 0 if inclusive else b.sub(b.dim(source, axis), 1)

    def payload(element: SSAValue, _: SSAValue, before: SSAValue) -> Values:
        (combined,) = b.absorb(op.regions[0], [before, element])
        at_edge = b.equal(b.position(axis), edge)
        after = b.choose(at_edge, element if inclusive else before, combined)
        return [after if inclusive else before, after]

    subscripts = [every, every, [loop for loop in every if loop != axis]]
    return tensors_only(b.generic([source], [out, running], subscripts, payload))


def _indexed(b: Builder, op: Operation, indices: SSAValue, at: Values, rank: int) -> list[Size]:
    """The place in a tensor of `rank` that element `at` of a batch of slices comes from or goes to.

    The slices span the last dimensions. `indices` has the batch's dimensions, then one for the
    coordinates unless there is only one.
    """
    given = integers(op, "dimension_map") if has(op, "dimension_map") else None
    axes = given if given is not None else list(range(shape_of(indices)[-1]))
    batch = rank_of(indices) - 1
    if op.name.startswith("iree") and len(at) - (rank - len(axes)) == rank_of(indices):
        batch = rank_of(indices)
    place: list[Size] = [0] * (rank - len(at[batch:])) + list(at[batch:])
    for number, axis in enumerate(axes):
        start = b.load(indices, [*at[:batch], number][: rank_of(indices)])
        place[axis] = b.add(place[axis], b.convert(start, INDEX))
    return place


def _scatter(b: Builder, op: Operation) -> Values:
    updates, indices, *masks, target = op.operands

    def body(at: list[SSAValue], carried: Values) -> Values:
        def update() -> Values:
            place = _indexed(b, op, indices, at, rank_of(target))
            into = carried[0] if carried else target
            (new,) = b.absorb(op.regions[0], [b.load(updates, at), b.load(into, place)])
            return tensors_only([b.store(new, into, place)])

        if not masks:
            return update()
        wanted = b.convert(b.load(masks[0], at[: rank_of(masks[0])]), i1)
        return b.branch(wanted, [value.type for value in carried], update, lambda: carried)

    return b.loops([(0, size, 1) for size in b.dims(updates)], tensors_only([target]), body)


def _gather(b: Builder, op: Operation) -> Values:
    """Where the mask is false, the output keeps its element."""
    source, indices, *masks, out = op.operands
    every = range(rank_of(out))

    def payload(*elements: SSAValue) -> Values:
        *wanted, old = elements
        at = [*map(b.position, every)]
        new = b.load(source, _indexed(b, op, indices, at, rank_of(source)))
        if op.regions and op.regions[0].blocks:
            (new,) = b.absorb(op.regions[0], [new, old])
        return [b.choose(b.convert(wanted[0], i1), new, old) if wanted else new]

    subscripts = [range(rank_of(value)) for value in (*masks, out)]
    return tensors_only(b.generic(masks, [out], subscripts, payload))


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

    def place(position: Size) -> list[Size]:
        return [*at[:axis], position, *at[axis + 1 :]]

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


def _sort(b: Builder, op: Operation) -> Values:
    """A stable insertion sort. Without inputs it sorts its outputs in place."""
    ins, outs = ins_and_outs(op)
    axis = _axis(op, rank_of(outs[0]))

    def body(at: list[SSAValue], lanes: Values) -> Values:
        new = [b.load(source, at) for source in ins or lanes]
        return _insert_sorted(
            b, lanes, at, axis, at[axis], new, lambda old: _precedes(b, op, new, old)
        )

    return tensors_only(b.loops([(0, size, 1) for size in b.dims(outs[0])], outs, body))


def _topk(b: Builder, op: Operation) -> Values:
    """The outputs start sorted. Of equal values, the one with the lower index comes first.

    A NaN ties with everything, so nothing could ever displace it. As in IREE, an element that only
    ties with the weakest entry brings its index, and not its value.
    """
    (source, *given_indices), outs = op.operands[:-2], op.operands[-2:]
    axis = _axis(op, rank_of(source))
    last = b.sub(b.dim(outs[0], axis), 1)

    def body(at: list[SSAValue], lanes: Values) -> Values:
        index = b.load(given_indices[0], at) if given_indices else at[axis]
        weakest = [b.load(lane, [*at[:axis], last, *at[axis + 1 :]]) for lane in lanes]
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

    return tensors_only(b.loops([(0, size, 1) for size in b.dims(source)], outs, body))


def _attention(b: Builder, op: Operation) -> Values:
    """softmax(scale * query . key + mask) . value

    It is computed in f32 at least: the scores of f16 values overflow before they are scaled.
    """
    query, key, value, *rest, out = op.operands
    element, tensors = f64 if element_of(out.type) == f64 else f32, is_tensor(out)
    if has(op, "indexing_maps"):
        scale, *masks = rest
        maps = [[cast(AffineDimExpr, e).position for e in m.results] for m in indexing_maps(op)]
        of_query, of_key, of_value, _, *of_masks, of_out = maps
    else:
        if has(op, "scale"):
            scale = b.constant(cast(FloatAttr, attribute(op, "scale")).value.data, element)
        else:
            depth = b.value(b.dim(query, rank_of(query) - 1))
            scale = b.scalar("math.rsqrt", b.convert(depth, element))
        masks = rest
        *batch, m, k1, k2, n = range(rank_of(query) + 2)
        of_query, of_key, of_value = [*batch, m, k1], [*batch, k2, k1], [*batch, k2, n]
        of_masks, of_out = [[*batch, m, k2]] * len(masks), [*batch, m, n]
    keys = [loop for loop in of_key if loop in of_value and loop not in of_out]
    require(len(keys) == 1, "one dimension that runs over the keys")
    of_scores = [loop for loop in of_out if loop in of_query + of_key] + keys
    sizes = dict(zip(of_key, b.dims(key), strict=True)) | dict(
        zip(of_query, b.dims(query), strict=True)
    )

    def generic(
        ins: Values, into: SSAValue, loops: list[list[int]], payload: Callable[..., SSAValue]
    ) -> SSAValue:
        order = list(dict.fromkeys(loop for each in reversed(loops) for loop in each))
        subscripts = [[order.index(loop) for loop in each] for each in loops]
        return b.generic(ins, [into], subscripts, lambda *args: [payload(*args)], len(order))[0]

    def accumulate(x: SSAValue, y: SSAValue, total: SSAValue) -> SSAValue:
        product = b.scalar("arith.mulf", b.convert(x, element), b.convert(y, element))
        return b.scalar("arith.addf", total, product)

    def adjust(score: SSAValue, *others: SSAValue) -> SSAValue:
        score = b.scalar("arith.mulf", score, b.convert(scale, element))
        if op.regions and op.regions[0].blocks:
            wanted = op.regions[0].block.args[0].type
            (score,) = b.absorb(op.regions[0], [b.convert(score, wanted)])
            score = b.convert(score, element)
        if not masks:
            return score
        if is_float(others[0].type):
            return b.scalar("arith.addf", score, b.convert(others[0], element))
        return b.choose(b.convert(others[0], i1), score, b.constant(-inf, element))

    def scratch() -> SSAValue:
        return b.empty([sizes[loop] for loop in of_scores], element, tensors)

    zero = b.constant(0, element)
    scores = generic(
        [query, key], b.copy(zero, scratch()), [of_query, of_key, of_scores], accumulate
    )
    scores = generic([scores, *masks], scratch(), [of_scores, *of_masks, of_scores], adjust)
    weights = softmax(b, scores, scratch(), len(of_scores) - 1)
    sums = out if element_of(out.type) == element else b.empty(b.dims(out), element, tensors)
    sums = b.copy(zero, sums)
    result = generic([weights, value], sums, [of_scores, of_value, of_out], accumulate)
    if element_of(out.type) != element:
        result = b.map([result], out, lambda x: b.convert(x, element_of(out.type)))
    return tensors_only([result])


_LOWERINGS: dict[str, Lowering] = {
    f"{dialect}.{name}": lowering
    for dialect in ("iree_linalg_ext", "tm_tensor")
    for name, lowering in {
        "attention": _attention,
        "gather": _gather,
        "scan": _scan,
        "scatter": _scatter,
        "sort": _sort,
        "topk": _topk,
    }.items()
}


@dataclass(frozen=True)
class LowerExtensionOpsPass(LoweringPass):
    """Scans, gathers and attention become generics. Scatters and sorts become scalar loops."""

    name = "lower-extension-ops"
    lowerings = _LOWERINGS
