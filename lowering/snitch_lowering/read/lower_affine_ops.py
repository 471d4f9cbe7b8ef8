"""The `affine` dialect to `arith`, `memref` and `scf`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineSetAttr, ArrayAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from snitch_lowering.dialects.nest import Size
from snitch_lowering.read.combiners import combine, identity, kind_of
from snitch_lowering.read.lowering import Lowering, LoweringPass
from snitch_lowering.read.source_op import as_map, attribute, integer, integers, require, sizes_of
from snitch_lowering.rewrite.builder import Builder, Values
from snitch_lowering.rewrite.index_builder import Condition


def _evaluate(b: Builder, expr: AffineExpr, dims: Sequence[Size], symbols: Sequence[Size]) -> Size:
    match expr:
        case AffineConstantExpr():
            return expr.value
        case AffineDimExpr():
            return dims[expr.position]
        case AffineSymExpr():
            return symbols[expr.position]
    assert isinstance(expr, AffineBinaryOpExpr)
    x, y = (_evaluate(b, side, dims, symbols) for side in (expr.lhs, expr.rhs))
    return b.affine(expr.kind, x, y)


def _apply(b: Builder, op: Operation, key: str, operands: Iterator[SSAValue]) -> list[Size]:
    """The results of the map `key`, which takes as many of `operands` as it needs."""
    affine_map = as_map(attribute(op, key))
    dims = [next(operands) for _ in range(affine_map.num_dims)]
    symbols = [next(operands) for _ in range(affine_map.num_symbols)]
    return [_evaluate(b, expr, dims, symbols) for expr in affine_map.results]


def _extreme(b: Builder, op: Operation) -> Values:
    results = _apply(b, op, "map", iter(op.operands))
    require(op.name != "affine.apply" or len(results) == 1, "a map with one result")
    return [b.value(reduce(b.max if op.name == "affine.max" else b.min, results))]


def _load(b: Builder, op: Operation) -> Values:
    return [b.load(op.operands[0], _apply(b, op, "map", iter(op.operands[1:])))]


def _store(b: Builder, op: Operation) -> Values:
    b.store(op.operands[0], op.operands[1], _apply(b, op, "map", iter(op.operands[2:])))
    return []


def _for(b: Builder, op: Operation) -> Values:
    operands = iter(op.operands)
    start = reduce(b.max, _apply(b, op, "lowerBoundMap", operands))
    stop = reduce(b.min, _apply(b, op, "upperBoundMap", operands))
    require((step := integer(op, "step")) > 0, "a positive step")
    return b.loops(
        [(start, stop, step)],
        list(operands),
        lambda counters, carried: b.absorb(op.regions[0], [*counters, *carried]),
    )


def _parallel(b: Builder, op: Operation) -> Values:
    operands = iter(op.operands)
    bounds: list[list[Size]] = []
    for side, extreme in (("lower", b.max), ("upper", b.min)):
        results = iter(_apply(b, op, f"{side}BoundsMap", operands))
        groups = integers(op, f"{side}BoundsGroups")
        bounds.append([reduce(extreme, islice(results, count)) for count in groups])
    kinds = [kind_of(kind) for kind in cast(ArrayAttr[Attribute], attribute(op, "reductions"))]

    def body(counters: list[SSAValue], totals: Values) -> Values:
        terms = b.absorb(op.regions[0], counters)
        return [combine(b, *each) for each in zip(kinds, totals, terms, strict=True)]

    first = [identity(b, *each) for each in zip(kinds, op.result_types, strict=True)]
    return b.loops(list(zip(bounds[0], bounds[1], integers(op, "steps"), strict=True)), first, body)


def _if(b: Builder, op: Operation) -> Values:
    integer_set = cast(AffineSetAttr, attribute(op, "condition")).data
    dims, symbols = op.operands[: integer_set.num_dims], op.operands[integer_set.num_dims :]
    tests: list[Condition] = []
    for constraint in integer_set.constraints:
        x, y = (_evaluate(b, side, dims, symbols) for side in (constraint.lhs, constraint.rhs))
        predicate = {AffineConstraintKind.eq: "eq", AffineConstraintKind.ge: "sge"}.get(
            constraint.kind, "sle"
        )
        tests.append(b.emit(arith.CmpiOp(b.value(x), b.value(y), predicate)))
    then, otherwise = op.regions
    return b.branch(
        b.all(*tests),
        op.result_types,
        lambda: b.absorb(then),
        lambda: b.absorb(otherwise) if otherwise.blocks else [],
    )


def _delinearize(b: Builder, op: Operation) -> Values:
    """The basis may leave out the outermost size, which bounds nothing."""
    rest: Size = op.operands[0]
    basis = sizes_of(op, "static_basis", iter(op.operands[1:]))
    indices: list[Size] = []
    for size in basis[::-1][: len(op.results) - 1]:
        indices.append(b.affine(AffineBinaryOpKind.Mod, rest, size))
        rest = b.affine(AffineBinaryOpKind.FloorDiv, rest, size)
    return [b.value(index) for index in (rest, *indices[::-1])]


def _linearize(b: Builder, op: Operation) -> Values:
    count = len(op.operands) - integers(op, "static_basis").count(DYNAMIC_INDEX)
    basis = sizes_of(op, "static_basis", iter(op.operands[count:]))
    total: Size = op.operands[0]
    for index, size in zip(op.operands[1:count], basis[len(basis) - count + 1 :], strict=True):
        total = b.add(b.mul(total, size), index)
    return [b.value(total)]


_LOWERINGS: dict[str, Lowering] = {
    "affine.apply": _extreme,
    "affine.delinearize_index": _delinearize,
    "affine.for": _for,
    "affine.if": _if,
    "affine.linearize_index": _linearize,
    "affine.load": _load,
    "affine.max": _extreme,
    "affine.min": _extreme,
    "affine.parallel": _parallel,
    "affine.store": _store,
}


@dataclass(frozen=True)
class LowerAffineOpsPass(LoweringPass):
    """Evaluate affine maps with index arithmetic. Parallel loops run in order."""

    name = "lower-affine-ops"
    lowerings = _LOWERINGS
