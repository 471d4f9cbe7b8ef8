"""The ops of torch-mlir's `tm_tensor` and IREE's `iree_linalg_ext` to generics and loops."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import cast

from xdsl.dialects.builtin import FloatAttr, f32, f64, i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from snitch_lowering.analysis.operations import element_of, is_tensor, rank_of, shape_of
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.nest import Size
from snitch_lowering.read.generalize_named_ops import softmax
from snitch_lowering.read.lower_sorts import lower_sort, lower_topk
from snitch_lowering.read.lowering import Lowering, LoweringPass, tensors_only
from snitch_lowering.read.source_op import (
    attribute,
    dimension,
    has,
    indexing_maps,
    integer,
    integers,
    require,
)
from snitch_lowering.rewrite.builder import Builder, Values, is_float


def _scan(b: Builder, op: Operation) -> Values:
    """One generic, whose second output carries the running value and ends as the last result."""
    source, out, running = op.operands
    every = range(rank_of(source))
    axis = dimension(op, len(every))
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
        "sort": lower_sort,
        "topk": lower_topk,
    }.items()
}


@dataclass(frozen=True)
class LowerExtensionOpsPass(LoweringPass):
    """Scans, gathers and attention become generics. Scatters and sorts become scalar loops."""

    name = "lower-extension-ops"
    lowerings = _LOWERINGS
