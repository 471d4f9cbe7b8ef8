"""Integer polynomials over loop indices and run-time values, in which sizes and indices are kept.

Every operation gives a plain `int` when no variable is left, so static shapes never meet `Poly`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)


@dataclass(frozen=True)
class Loop:
    """The index of a generic's loop."""

    position: int

    @property
    def order(self) -> tuple[Any, ...]:
        return (0, self.position)


@dataclass(frozen=True)
class Symbol:
    """A value of type `index`. Symbols are numbered in the order of their definitions."""

    number: int
    value: SSAValue
    natural: bool
    """It is known not to be negative."""

    @property
    def order(self) -> tuple[Any, ...]:
        return (1, self.number)


@dataclass(frozen=True)
class Divided:
    """The `floordiv`, `ceildiv` or `mod` of an indexing map."""

    kind: AffineBinaryOpKind
    dividend: Poly
    divisor: int

    @property
    def order(self) -> tuple[Any, ...]:
        terms = [(_order(monomial), factor) for monomial, factor in terms_of(self.dividend)]
        return (2, self.kind.value, self.divisor, terms)


Atom = Loop | Symbol | Divided
Monomial = tuple[Atom, ...]


@dataclass(frozen=True)
class Poly:
    terms: frozenset[tuple[Monomial, int]]

    def __add__(self, other: Expr) -> Expr:
        return _collect((*self.terms, *_terms(other)))

    def __mul__(self, other: Expr) -> Expr:
        return _collect(
            (tuple(sorted(left + right, key=lambda atom: atom.order)), a * b)
            for left, a in self.terms
            for right, b in _terms(other)
        )

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr) -> Expr:
        return self + -other

    def __rsub__(self, other: Expr) -> Expr:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__


Expr = int | Poly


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
    return sorted(_terms(expr), key=lambda term: _order(term[0]))


def variable(atom: Atom) -> Poly:
    return Poly(frozenset({((atom,), 1)}))


def loop(position: int) -> Poly:
    return variable(Loop(position))


def product(factors: Iterable[Expr]) -> Expr:
    result: Expr = 1
    for factor in factors:
        result = result * factor
    return result


def dot(left: Iterable[Expr], right: Iterable[Expr]) -> Expr:
    return _collect(term for a, b in zip(left, right, strict=True) for term in _terms(a * b))


def divided(kind: AffineBinaryOpKind, dividend: Expr, divisor: int) -> Expr:
    if isinstance(dividend, Poly):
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
    assert isinstance(b, int)
    return divided(expr.kind, a, b)


def atoms(expr: Expr) -> Iterator[Atom]:
    """Every atom, also those under a division."""
    for monomial, _ in _terms(expr):
        for atom in monomial:
            yield atom
            if isinstance(atom, Divided):
                yield from atoms(atom.dividend)


def loops_in(exprs: Iterable[Expr]) -> set[int]:
    return {atom.position for expr in exprs for atom in atoms(expr) if isinstance(atom, Loop)}


def symbols_in(exprs: Iterable[Expr]) -> list[SSAValue]:
    return [atom.value for expr in exprs for atom in atoms(expr) if isinstance(atom, Symbol)]


def substitute(expr: Expr, values: Mapping[Atom, Expr]) -> Expr:
    def replaced(atom: Atom) -> Expr:
        if isinstance(atom, Divided):
            return divided(atom.kind, substitute(atom.dividend, values), atom.divisor)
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
    values: dict[Atom, Expr] = {Loop(d): index for d, index in enumerate(indices)}
    return tuple(substitute(expr, values) for expr in exprs)


def linear(expr: Expr) -> tuple[Expr, dict[int, Expr]] | None:
    """The offset and the step of each loop that occurs, if `expr` is linear in the loops."""
    offset: Expr = 0
    steps: dict[int, Expr] = {}
    for monomial, factor in terms_of(expr):
        symbols = tuple(atom for atom in monomial if isinstance(atom, Symbol))
        rest = _collect([(symbols, factor)])
        if len(symbols) == len(monomial):
            offset = offset + rest
        elif len(symbols) == len(monomial) - 1 and isinstance(first := monomial[0], Loop):
            steps[first.position] = steps.get(first.position, 0) + rest
        else:
            return None
    return offset, steps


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
    return isinstance(atom, Loop) or (isinstance(atom, Symbol) and atom.natural)


def never_negative(expr: Expr) -> bool:
    if isinstance(expr, int):
        return expr >= 0
    return all(factor > 0 and all(map(is_natural, atoms)) for atoms, factor in _terms(expr))
