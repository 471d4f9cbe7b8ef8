"""Which scalar ops may be reordered, and whose inputs may not."""

from math import inf, nan

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, Block, Operation, SSAValue

ROUNDINGS = frozenset(
    {"arith.fptosi", "arith.fptoui"}
    | {f"math.{name}" for name in ("ceil", "floor", "round", "roundeven", "trunc")}
)
"""Their inputs must be computed exactly as written, so that quantizing is repeatable."""

EXACT_ATTRIBUTE = "snitch.exact"
"""Marks an op whose result reaches such a rounding by way of a tensor, or that does one."""

REQUANTIZED_ATTRIBUTE = "snitch.requantized"
"""Marks the rounding of a scaled sum of products, which may move by a step and so is not exact."""

AT_MOST_ZERO_ATTRIBUTE = "snitch.at_most_zero"
"""Marks a `math.exp` whose argument is never positive."""

SUM_OF_POWERS_ATTRIBUTE = "snitch.sum_of_powers"
"""Marks the reciprocal of a softmax's sum, which is far from both ends of its type's range."""

_NEUTRAL = {
    **{
        "addf": -0.0,
        "mulf": 1.0,
        "maximumf": -inf,
        "minimumf": inf,
        "maxnumf": nan,
        "minnumf": nan,
    },
    **{"addi": 0, "muli": 1, "ori": 0, "xori": 0, "andi": -1, "maxui": 0, "minui": -1},
}


def neutral_element(kind: str, of: Attribute) -> float | None:
    """Of `arith.KIND` on the type `of`; None unless that is associative and commutative."""
    sign_bit = 1 << ((of.bitwidth if isinstance(of, IntegerType) else 32) - 1)
    return (_NEUTRAL | {"maxsi": -sign_bit, "minsi": sign_bit - 1}).get(kind)


def neutral_of(op: Operation) -> float | None:
    return neutral_element(op.name.removeprefix("arith."), op.results[0].type)


def combiner_of(old: SSAValue, new: SSAValue) -> Operation | None:
    """The associative and commutative op that alone makes `new` of `old`, if there is one."""
    op = new.owner
    if not isinstance(op, Operation) or old not in op.operands or neutral_of(op) is None:
        return None
    return op if old.has_one_use() and new.has_one_use() else None


def comparison_of(op: Operation | Block) -> str | None:
    """Its predicate, such as `ogt` or `sle`, if it is a comparison."""
    if isinstance(op, arith.CmpfOp):
        return arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
    if isinstance(op, arith.CmpiOp):
        return arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    return None
