"""Groups of ops, and ops with particular operands, that have a cheaper expansion as a whole."""

import math
from collections.abc import Container
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr
from xdsl.ir import Block, Operation, OpResult, SSAValue

from snitch_lowering.analysis.arithmetic import (
    AT_MOST_ZERO_ATTRIBUTE,
    EXACT_ATTRIBUTE,
    REQUANTIZED_ATTRIBUTE,
    ROUNDINGS,
    SUM_OF_POWERS_ATTRIBUTE,
)
from snitch_lowering.analysis.control_flow import blocks_of
from snitch_lowering.analysis.operations import is_arithmetic
from snitch_lowering.analysis.ranges import known
from snitch_lowering.expand.casts import computed_in
from snitch_lowering.expand.comparisons import OPPOSITES, maximum, minimum
from snitch_lowering.expand.division import (
    divide_or_nan,
    moderate_reciprocal,
    multiply_by_reciprocal,
    nearly_divide,
)
from snitch_lowering.expand.exponentials import erf, exp_of_negative, logistic
from snitch_lowering.expand.floats import Float, fma, fmax, fmin
from snitch_lowering.expand.formats import F16, format_of, lanes_of
from snitch_lowering.expand.logarithms import MOST_MULTIPLIED_EXPONENT, power_by_multiplying
from snitch_lowering.expand.rules import Match, predicate_of

_FAST_MATH = frozenset({"nnan", "ninf", "nsz"})

WATCHED_ATTRIBUTE = "snitch.watched"
"""Marks a division that may give up and return a NaN, since its result is watched."""


def constant_float(value: SSAValue) -> float | None:
    op = value.owner
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, FloatAttr):
        return op.value.value.data
    return None


def flags_of(op: Operation, fast_math: bool) -> frozenset[str]:
    """The `fastmath` flags in force. A select has those of its comparison."""
    if isinstance(op, arith.SelectOp) and isinstance(op.cond.owner, arith.CmpfOp):
        op = op.cond.owner
    own = op.properties.get("fastmath")
    flags = own.data if isinstance(own, arith.FastMathFlagsAttr) else ()
    return frozenset(flag.value for flag in flags) | (_FAST_MATH if fast_math else frozenset())


def feeding_roundings(block: Block) -> set[Operation]:
    """The float ops from which an integer is rounded in the end, and whose last bit so counts."""
    pending = [
        op for op in block.walk() if op.name in ROUNDINGS or EXACT_ATTRIBUTE in op.attributes
    ]
    found = set(pending)
    while pending:
        for operand in pending.pop().operands:
            source = operand.owner if isinstance(operand, OpResult) else operand.owner.parent_op()
            if format_of(operand.type) is None or not isinstance(source, Operation):
                continue
            if REQUANTIZED_ATTRIBUTE in source.attributes:
                continue
            if source.regions and source.dialect_name() != "scf":
                continue
            for op in (source, *(region.block.last_op for region in source.regions)):
                if op is not None and op not in found:
                    found.add(op)
                    pending.append(op)
    return found


def varying_in(block: Block, uniform: Container[SSAValue]) -> set[SSAValue]:
    """The values of a payload that depend on more than its `uniform` arguments."""
    varying: set[SSAValue] = {argument for argument in block.args if argument not in uniform}
    for op in block.walk():
        if not is_arithmetic(op) or any(operand in varying for operand in op.operands):
            varying.update(op.results)
        varying.update(argument for inner in blocks_of(op) for argument in inner.args)
    return varying


def _producer(value: SSAValue, name: str, user: Operation) -> Operation | None:
    """The op of this name that computes the value in the user's block."""
    op = value.owner
    if isinstance(op, Operation) and op.name == name and op.parent is user.parent:
        return op
    return None


def _is_integer_power(n: float | None) -> bool:
    return n in range(-1, MOST_MULTIPLIED_EXPONENT + 1)


@dataclass(frozen=True)
class Composites:
    fast_math: bool
    exact: Container[Operation]
    """Ops whose roundings must not change."""
    varying: Container[SSAValue] | None = None
    """In a payload, the values that differ from one iteration or lane to the next."""
    packed: bool = False
    accumulators: Container[SSAValue] = ()
    """The payload's arguments for its outputs."""

    def plan(self, op: Operation) -> Match | None:
        if isinstance(op, arith.SelectOp):
            return self.extremum(op)
        if op.name == "math.fpowi" or (op.name == "math.powf" and op not in self.exact):
            return self._small_power(op)
        if AT_MOST_ZERO_ATTRIBUTE in op.attributes:
            return Match(exp_of_negative, op.operands)
        if SUM_OF_POWERS_ATTRIBUTE in op.attributes:
            return Match(moderate_reciprocal, op.operands[1:])
        if WATCHED_ATTRIBUTE in op.attributes and self._is_invariant(op.operands[1]):
            return Match(divide_or_nan, op.operands)
        if op in self.exact:
            return None
        if isinstance(op, arith.AddfOp | arith.SubfOp):
            return self._multiply_add(op)
        if op.name == "math.erf":
            return self._erf_of_quotient(op)
        if isinstance(op, arith.DivfOp):
            return self.logistic(op) or self._reciprocal(op)
        return None

    def _is_invariant(self, value: SSAValue) -> bool:
        if self.varying is None:
            return constant_float(value) is not None
        return value not in self.varying

    def _small_power(self, op: Operation) -> Match | None:
        base, exponent = op.operands
        is_float = format_of(exponent.type) is not None
        n = constant_float(exponent) if is_float else known(exponent)
        if not isinstance(n, int | float) or not _is_integer_power(n):
            return None
        return Match(partial(power_by_multiplying, n=int(n)), (base,))

    def _can_be_overwritten(self, addend: SSAValue) -> bool:
        """A packed multiply-add works in place. On a copy it saves nothing, and cannot stream."""
        in_register = isinstance(addend, OpResult) and not self._is_invariant(addend)
        return addend.has_one_use() and (in_register or addend in self.accumulators)

    def _multiply_add(self, op: arith.AddfOp | arith.SubfOp) -> Match | None:
        subtracts = isinstance(op, arith.SubfOp)
        packed = self.packed or lanes_of(op.result.type) > 1
        for term, addend, term_is_first in ((op.rhs, op.lhs, False), (op.lhs, op.rhs, True)):
            product = _producer(term, "arith.mulf", op)
            if product is None or not term.has_one_use() or self._is_invariant(term):
                continue
            if packed and ((subtracts and term_is_first) or not self._can_be_overwritten(addend)):
                continue

            def formula(a: Float, b: Float, c: Float, first: bool = term_is_first) -> Float:
                if not subtracts:
                    return fma(a, b, c)
                return fma(a, b, -c) if first else fma(-a, b, c)

            return Match(formula, (*product.operands, addend))
        return None

    def logistic(self, op: arith.DivfOp) -> Match | None:
        """1 / (1 + exp(y)), which is logistic(-y). The negation costs nothing."""
        total = _producer(op.rhs, "arith.addf", op)
        if total is None or constant_float(op.lhs) != 1:
            return None
        for one, term in (total.operands, reversed(total.operands)):
            exp = _producer(term, "math.exp", op)
            if exp is not None and constant_float(one) == 1:
                return Match(computed_in(F16)(lambda y: logistic(-y)), exp.operands)
        return None

    def _erf_of_quotient(self, op: Operation) -> Match | None:
        """erf(x / c), as GELU is written. Next to erf's own error, that of x / c hardly shows."""
        quotient = _producer(op.operands[0], "arith.divf", op)
        if quotient is None or not 0.25 < abs(constant_float(quotient.operands[1]) or 0) < 4:
            return None
        return Match(computed_in(F16)(lambda x, c: erf(nearly_divide(x, c))), quotient.operands)

    def _reciprocal(self, op: arith.DivfOp) -> Match | None:
        if "arcp" in flags_of(op, self.fast_math) and self._is_invariant(op.rhs):
            return Match(multiply_by_reciprocal, op.operands)
        return None

    def extremum(self, op: arith.SelectOp) -> Match | None:
        """A choice between the two values compared, which is how front ends write ReLU."""
        test = op.cond.owner
        if not isinstance(test, arith.CmpfOp) or format_of(op.result.type) is None:
            return None
        predicate, first, second = predicate_of(test), op.lhs, op.rhs
        if predicate in OPPOSITES:
            predicate, first, second = OPPOSITES[predicate], second, first
        if predicate not in ("olt", "ole", "ogt", "oge"):
            return None
        # From here a NaN chooses `second`.
        in_order = _same(first, test.lhs) and _same(second, test.rhs)
        if not in_order and not (_same(first, test.rhs) and _same(second, test.lhs)):
            return None
        is_maximum = (predicate[1] == "g") == in_order
        flags = flags_of(op, self.fast_math)
        tie, other = (first, second) if predicate[2] == "e" else (second, first)
        if "nsz" not in flags and not _tie_is_extremum(tie, other, is_maximum):
            return None
        if "nnan" in flags or is_number(second):
            return Match(fmax if is_maximum else fmin, (first, second))
        if is_number(first):
            return Match(maximum if is_maximum else minimum, (first, second))
        return None


def _same(a: SSAValue, b: SSAValue) -> bool:
    """Equal as operands of a comparison: one value, or equal constants."""
    return a is b or (is_number(a) and constant_float(a) == constant_float(b))


def is_number(value: SSAValue) -> bool:
    number = constant_float(value)
    return number is not None and not math.isnan(number)


def scaled_from(value: SSAValue) -> SSAValue:
    """What the value is but for its sign, its type and factors that are finite and not 0."""
    op = value.owner
    if isinstance(op, arith.NegfOp | arith.ExtFOp | arith.TruncFOp):
        return scaled_from(op.operands[0])
    if isinstance(op, arith.MulfOp | arith.DivfOp):
        for source, factor in (op.operands, reversed(op.operands)):
            if 0 < abs(constant_float(factor) or 0) < math.inf:
                return scaled_from(source)
    return value


def _tie_is_extremum(chosen: SSAValue, other: SSAValue, is_maximum: bool) -> bool:
    """Whether a select that takes `chosen` of two equal values orders zeros as `fmax` or `fmin`."""
    for value, wins in ((chosen, True), (other, False)):
        number = constant_float(value)
        if number is not None and (
            number or (math.copysign(1, number) > 0) == (is_maximum == wins)
        ):
            return True
    return False
