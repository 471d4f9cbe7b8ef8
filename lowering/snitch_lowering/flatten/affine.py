"""Affine expressions as strides where they are linear, and as index arithmetic where not."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)

from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import IndexBuilder


class Linear(NamedTuple):
    """`constant + sum(coefficients[d] * d)`."""

    constant: int
    coefficients: tuple[int, ...]


def linear(expr: AffineExpr, bounds: Sequence[Size]) -> Linear | None:
    """`expr` as a sum, if it is one for all loop indices below `bounds`."""
    rank = len(bounds)
    if isinstance(expr, AffineConstantExpr):
        return Linear(expr.value, (0,) * rank)
    if isinstance(expr, AffineDimExpr):
        return Linear(0, tuple(int(d == expr.position) for d in range(rank)))
    if not isinstance(expr, AffineBinaryOpExpr):
        return None
    a, b = linear(expr.lhs, bounds), linear(expr.rhs, bounds)
    if a is None or b is None:
        return None
    pairs = list(zip(a.coefficients, b.coefficients, strict=True))
    if expr.kind == AffineBinaryOpKind.Add:
        return Linear(a.constant + b.constant, tuple(x + y for x, y in pairs))
    if expr.kind == AffineBinaryOpKind.Mul:
        scaled = tuple(x * b.constant + y * a.constant for x, y in pairs)
        is_product = any(a.coefficients) and any(b.coefficients)
        return None if is_product else Linear(a.constant * b.constant, scaled)
    if any(b.coefficients) or b.constant <= 0:
        return None
    if expr.kind == AffineBinaryOpKind.CeilDiv:
        a = a._replace(constant=a.constant + b.constant - 1)
    parts = _divided(a, b.constant, bounds)
    return None if parts is None else parts[expr.kind == AffineBinaryOpKind.Mod]


def _divided(a: Linear, divisor: int, bounds: Sequence[Size]) -> tuple[Linear, Linear] | None:
    """Quotient and remainder, if the terms that are no multiples stay within one divisor."""
    rest = tuple(step if step % divisor else 0 for step in a.coefficients)
    least = most = a.constant
    for step, bound in zip(rest, bounds, strict=True):
        if step and not isinstance(bound, int):
            return None
        reach = step * (bound - 1) if isinstance(bound, int) else 0
        least, most = least + min(reach, 0), most + max(reach, 0)
    if (quotient := least // divisor) != most // divisor:
        return None
    multiples = tuple(0 if step % divisor else step // divisor for step in a.coefficients)
    return Linear(quotient, multiples), Linear(a.constant - quotient * divisor, rest)


def evaluate(build: IndexBuilder, expr: AffineExpr, dims: Sequence[Size]) -> Size:
    """Emit `expr`, which has no symbols. Divisors are positive, and quotients round as MLIR's."""
    if isinstance(expr, AffineConstantExpr):
        return expr.value
    if isinstance(expr, AffineDimExpr):
        return dims[expr.position]
    assert isinstance(expr, AffineBinaryOpExpr)
    a, b = evaluate(build, expr.lhs, dims), evaluate(build, expr.rhs, dims)
    match expr.kind:
        case AffineBinaryOpKind.Add:
            return build.add(a, b)
        case AffineBinaryOpKind.Mul:
            return build.mul(a, b)
        case AffineBinaryOpKind.FloorDiv:
            return _floor_div(build, a, b)
        case AffineBinaryOpKind.CeilDiv:
            return _floor_div(build, build.add(a, b, -1), b)
        case AffineBinaryOpKind.Mod:
            if build.less(a, 0) is False:
                return build.rem(a, b)
            return build.sub(a, build.mul(_floor_div(build, a, b), b))


def _floor_div(build: IndexBuilder, a: Size, b: Size) -> Size:
    """For negative a, floor(a / b) is -1 - (-1 - a) / b, whose dividend is not negative."""
    negative = build.less(a, 0)
    quotient = build.div(build.select(negative, build.sub(-1, a), a), b)
    return build.select(negative, build.sub(-1, quotient), quotient)
