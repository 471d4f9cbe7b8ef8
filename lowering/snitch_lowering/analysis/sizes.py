"""Comparing sizes that are computed at run time."""

from itertools import count
from typing import cast
from weakref import WeakKeyDictionary

from xdsl.dialects import arith
from xdsl.ir import BlockArgument, Operation, SSAValue

from snitch_lowering.analysis.control_flow import ancestors
from snitch_lowering.analysis.polynomial import (
    ARITHMETIC,
    Expr,
    Symbol,
    product,
    terms_of,
    variable,
)
from snitch_lowering.analysis.ranges import facts, known
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size

Term = tuple[tuple[int, ...], ...]
"""A product of run-time values, as their places in the program. The empty one is the number 1."""

NOMINAL_SIZE = 256
"""What estimates take a size to be when only the run will tell."""

_SEARCH_DEPTH = 6

_numbers: WeakKeyDictionary[SSAValue, int] = WeakKeyDictionary()
"""Values are numbered as they are first seen, which makes `a * b` and `b * a` one product."""
_counter = count()


def _expanded(size: Size, depth: int) -> Expr:
    if isinstance(size := known(size), int):
        return size
    if isinstance(op := size.owner, cluster.AssumeOp):
        return _expanded(op.value, depth)
    if depth and isinstance(op, Operation) and type(op) in ARITHMETIC:
        return ARITHMETIC[type(op)](*(_expanded(value, depth - 1) for value in op.operands))
    return variable(Symbol(_numbers.setdefault(size, next(_counter)), size, natural=False))


def polynomial(*factors: Size) -> Expr:
    """The product of `factors`, in terms of the values that they are computed from."""
    return product(_expanded(factor, _SEARCH_DEPTH) for factor in factors)


def distance(start: Size, end: Size) -> int | None:
    """`end - start`, if that is the same in every run."""

    def split(size: Size) -> Expr:
        """An added constant does not count towards the depth, so equal sums expand alike."""
        op = None if isinstance(size, int) else size.owner
        if isinstance(op, arith.AddiOp) and isinstance(constant := known(op.rhs), int):
            return split(op.lhs) + constant
        return _expanded(size, _SEARCH_DEPTH)

    difference = split(end) - split(start)
    return difference if isinstance(difference, int) else None


def _place(value: SSAValue) -> tuple[int, ...]:
    owner = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    ops = () if owner is None else (owner, *ancestors(owner))[::-1]
    path = (op.parent.get_operation_index(op) for op in ops if op.parent is not None)
    return *path, -isinstance(value, BlockArgument), getattr(value, "index", 0)


def sort_key(expr: Expr) -> list[tuple[Term, int]]:
    """Orders sizes by the program alone, which the numbers of their symbols would not."""
    return sorted(
        (tuple(sorted(_place(cast(Symbol, atom).value) for atom in atoms)), factor)
        for atoms, factor in terms_of(expr)
    )


def monomial(size: Size) -> tuple[Term, int]:
    """`size` as a run-time part and a constant factor."""
    terms = sort_key(polynomial(size)) or [((), 0)]
    return terms[0] if len(terms) == 1 else sort_key(_expanded(size, 0))[0]


def nominal(size: Size) -> int:
    """The size, or a guess at it that is at least 1."""
    if type(size) is int:
        return max(1, size)
    least, most, _ = facts(size)
    return max(1, least, min(most, NOMINAL_SIZE))
