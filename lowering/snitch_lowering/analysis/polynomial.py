"""Integer polynomials over loop indices and run-time values, the one form of sizes and indices.

Every operation gives a plain `int` when no variable is left, so static shapes never meet `Poly`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from typing import Any, NamedTuple, cast

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)


class LoopIndex(NamedTuple):
    position: int

    @property
    def order(self) -> tuple[Any, ...]:
        return (0, self.position)


class Symbol(NamedTuple):
    """A value of type `index`. Whoever makes symbols gives each value a number of its own."""

    number: int
    value: SSAValue
    natural: bool
    """It is known not to be negative."""

    @property
    def order(self) -> tuple[Any, ...]:
        return (1, self.number)


class Divided(NamedTuple):
    """The `floordiv`, `ceildiv` or `mod` of an indexing map."""

    kind: AffineBinaryOpKind
    dividend: Expr
    divisor: Expr

    @property
    def order(self) -> tuple[Any, ...]:
        sides = ([(_order(m), n) for m, n in terms_of(e)] for e in (self.divisor, self.dividend))
        return (2, self.kind.value, *sides)


Atom = LoopIndex | Symbol | Divided
Monomial = tuple[Atom, ...]


@dataclass(frozen=True)
class Poly:
    terms: frozenset[tuple[Monomial, int]]

    def __add__(self, other: Expr) -> Expr:
        return _collect((*self.terms, *_terms(other))) if other else self

    def __mul__(self, other: Expr) -> Expr:
        if isinstance(other, int):
            return self if other == 1 else _collect((m, n * other) for m, n in self.terms)
        return _collect(
            (tuple(sorted(left + right, key=lambda atom: atom.order)), a * b)
            for left, a in self.terms
            for right, b in other.terms
        )

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr) -> Expr:
        return self + -other

    def __rsub__(self, other: Expr) -> Expr:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    @cached_property
    def ordered_terms(self) -> list[tuple[Monomial, int]]:
        return sorted(self.terms, key=lambda term: _order(term[0]))

    @cached_property
    def linear_form(self) -> tuple[Expr, dict[int, Expr]] | None:
        offset: Expr = 0
        steps: dict[int, Expr] = {}
        for monomial, factor in self.ordered_terms:
            symbols = tuple(atom for atom in monomial if isinstance(atom, Symbol))
            rest = _collect([(symbols, factor)])
            if len(symbols) == len(monomial):
                offset = offset + rest
            elif len(symbols) == len(monomial) - 1 and isinstance(first := monomial[0], LoopIndex):
                steps[first.position] = steps.get(first.position, 0) + rest
            else:
                return None
        return offset, steps


Expr = int | Poly

ARITHMETIC: dict[type[Operation], Callable[[Any, Any], Any]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
}
"""The ops whose result is a polynomial of their operands."""


def _terms(expr: Expr) -> Iterable[tuple[Monomial, int]]:
    if isinstance(expr, Poly):
        return expr.terms
    return (((), expr),) if expr else ()


def _order(monomial: Monomial) -> list[tuple[Any, ...]]:
    return [atom.order for atom in monomial]


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Expr:
    sums: dict[Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    kept = frozenset(term for term in sums.items() if term[1])
    return Poly(kept) if any(monomial for monomial, _ in kept) else sums.get((), 0)


def terms_of(expr: Expr) -> list[tuple[Monomial, int]]:
    """Each product of atoms with its factor, in an order that is the same in every run."""
    return expr.ordered_terms if isinstance(expr, Poly) else list(_terms(expr))


def variable(atom: Atom) -> Poly:
    return Poly(frozenset({((atom,), 1)}))


@cache
def loop(position: int) -> Poly:
    return variable(LoopIndex(position))


def product(factors: Iterable[Expr]) -> Expr:
    return prod(cast(Iterable[int], factors))


def dot(left: Iterable[Expr], right: Iterable[Expr]) -> Expr:
    return _collect(term for a, b in zip(left, right, strict=True) for term in _terms(a * b))


def divided(kind: AffineBinaryOpKind, dividend: Expr, divisor: Expr) -> Expr:
    if isinstance(dividend, Poly) or isinstance(divisor, Poly):
        return variable(Divided(kind, dividend, divisor))
    if kind == AffineBinaryOpKind.Mod:
        return dividend % divisor
    return dividend // divisor if kind == AffineBinaryOpKind.FloorDiv else -(-dividend // divisor)


def polynomial_of(expr: AffineExpr) -> Expr:
    if isinstance(expr, AffineDimExpr):
        return loop(expr.position)
    if isinstance(expr, AffineConstantExpr):
        return expr.value
    assert isinstance(expr, AffineBinaryOpExpr)
    a, b = polynomial_of(expr.lhs), polynomial_of(expr.rhs)
    if expr.kind == AffineBinaryOpKind.Add:
        return a + b
    if expr.kind == AffineBinaryOpKind.Mul:
        return a * b
    return divided(expr.kind, a, b)


def atoms(expr: Expr) -> Iterator[Atom]:
    """Every atom, and before a division those under it."""
    for monomial, _ in terms_of(expr):
        for atom in monomial:
            if isinstance(atom, Divided):
                yield from (*atoms(atom.dividend), *atoms(atom.divisor))
            yield atom


def loops_in(exprs: Iterable[Expr]) -> set[int]:
    return {atom.position for expr in exprs for atom in atoms(expr) if isinstance(atom, LoopIndex)}


def symbols_in(exprs: Iterable[Expr]) -> list[SSAValue]:
    return [atom.value for expr in exprs for atom in atoms(expr) if isinstance(atom, Symbol)]


def substitute(expr: Expr, values: Mapping[Atom, Expr]) -> Expr:
    def replaced(atom: Atom) -> Expr:
        if isinstance(atom, Divided) and atom not in values:
            return divided(atom.kind, *(substitute(side, values) for side in atom[1:]))
        return values[atom] if atom in values else variable(atom)

    if isinstance(expr, int):
        return expr
    if len(expr.terms) == 1:
        ((monomial, factor),) = expr.terms
        if factor == 1 and len(monomial) == 1:
            return replaced(monomial[0])
    parts = (product(map(replaced, monomial)) * factor for monomial, factor in expr.terms)
    return _collect(term for part in parts for term in _terms(part))


def at_loops(exprs: Iterable[Expr], indices: Iterable[Expr]) -> tuple[Expr, ...]:
    """`exprs` with an expression in the place of each loop."""
    values: dict[Atom, Expr] = {LoopIndex(d): index for d, index in enumerate(indices)}
    return tuple(substitute(expr, values) for expr in exprs)


def linear(expr: Expr) -> tuple[Expr, dict[int, Expr]] | None:
    """The offset and the step of each loop that occurs, if `expr` is linear in the loops."""
    return (expr, {}) if isinstance(expr, int) else expr.linear_form


def divide(dividend: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    """A quotient and remainder by long division. A term that does not divide is left over."""
    if divisor == 0:
        return 0, dividend
    if isinstance(dividend, int) and isinstance(divisor, int):
        return divmod(dividend, divisor)

    def leading(expr: Expr) -> tuple[Monomial, int]:
        return max(_terms(expr), key=lambda term: (len(term[0]), _order(term[0])))

    lead, lead_factor = leading(divisor)
    quotient: Expr = 0
    remainder: Expr = 0
    while dividend != 0:
        monomial, factor = leading(dividend)
        rest = list(monomial)
        for atom in lead:
            if atom in rest:
                rest.remove(atom)
        if len(rest) + len(lead) == len(monomial) and factor % lead_factor == 0:
            part = _collect([(tuple(rest), factor // lead_factor)])
            quotient, dividend = quotient + part, dividend - part * divisor
        else:
            part = _collect([(monomial, factor)])
            remainder, dividend = remainder + part, dividend - part
    return quotient, remainder


def is_natural(atom: Atom) -> bool:
    return isinstance(atom, LoopIndex) or (isinstance(atom, Symbol) and atom.natural)


def never_negative(expr: Expr) -> bool:
    if isinstance(expr, int):
        return expr >= 0
    return all(factor > 0 and all(map(is_natural, atoms)) for atoms, factor in _terms(expr))
