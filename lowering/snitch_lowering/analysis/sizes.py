"""Comparing sizes that are computed at run time."""

from collections import Counter

from xdsl.dialects import arith

from snitch_lowering.analysis.ranges import facts, known
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size

Term = tuple[int, ...]
"""A product of run-time values, as their sorted identities. The empty one is the number 1."""

Polynomial = frozenset[tuple[Term, int]]

NOMINAL_SIZE = 256
"""What estimates take a size to be when only the run will tell."""

_SEARCH_DEPTH = 6


def _terms(size: Size, depth: int) -> Counter[Term]:
    size = known(size)
    if isinstance(size, int):
        return Counter({(): size})
    op = size.owner
    if isinstance(op, cluster.AssumeOp):
        return _terms(op.value, depth)
    if depth == 0 or not isinstance(op, arith.AddiOp | arith.SubiOp | arith.MuliOp):
        return Counter({(id(size),): 1})
    left, right = _terms(op.lhs, depth - 1), _terms(op.rhs, depth - 1)
    if isinstance(op, arith.MuliOp):
        return _multiply(left, right)
    (left.update if isinstance(op, arith.AddiOp) else left.subtract)(right)
    return left


def _multiply(left: Counter[Term], right: Counter[Term]) -> Counter[Term]:
    result: Counter[Term] = Counter()
    for a, x in left.items():
        for b, y in right.items():
            result[tuple(sorted(a + b))] += x * y
    return result


def polynomial(*factors: Size) -> Polynomial:
    """A form of the product of `factors` that is equal only if the products are."""
    result: Counter[Term] = Counter({(): 1})
    for factor in factors:
        result = _multiply(result, _terms(factor, _SEARCH_DEPTH))
    return frozenset((term, count) for term, count in result.items() if count)


def monomial(size: Size) -> tuple[Term, int]:
    """`size` as a run-time part and a constant factor."""
    terms = polynomial(size)
    return next(iter(terms)) if len(terms) == 1 else ((id(size),), 1)


def nominal(size: Size) -> int:
    """The size, or a guess at it that is at least 1."""
    least, most, _ = facts(size)
    return max(1, least, min(most, NOMINAL_SIZE))
