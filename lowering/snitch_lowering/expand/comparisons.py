"""Comparisons, selection, and the minima and maxima that pass a NaN on.

There is no select instruction, and a packed comparison writes an integer register. What the FP
side does have is `fmin` and `fmax`, which drop a NaN: a value is made to lose by turning it into
one. Infinity times zero is the only way there, and adding a finite number times -0.0 is exact.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.dialects.builtin import i1

from snitch_lowering.expand.casts import convert, from_integer
from snitch_lowering.expand.floats import (
    Float,
    Operand,
    aligned,
    copysign,
    flip_sign,
    fma,
    fmax,
    fmin,
    known,
    multiply_add,
)
from snitch_lowering.expand.formats import F32, Format
from snitch_lowering.expand.integers import Int

OPPOSITES = {
    "true": "false",
    "une": "oeq",
    "ule": "ogt",
    "ult": "oge",
    "uge": "olt",
    "ugt": "ole",
    "ueq": "one",
    "uno": "ord",
}
"""The predicates that hold for a NaN, each with the one that holds exactly when it does not."""


@dataclass(frozen=True, eq=False)
class Mask:
    """A truth value for each lane, in the sign bit of a float that may be anything else."""

    carrier: Float

    @staticmethod
    def of(condition: Int) -> Mask:
        return Mask(from_integer(condition, F32, signed=True))

    def signs(self, format: Format) -> Float:
        """-1 for true and 1 for false."""
        return convert(copysign(1, self.carrier), format)

    def in_format(self, format: Format) -> Float:
        return self.carrier if self.carrier.format is format else self.signs(format)

    def _with(self, other: Mask) -> tuple[Float, Float]:
        format = max(self.carrier, other.carrier, key=lambda x: x.lanes).format
        return self.signs(format), other.signs(format)

    def __invert__(self) -> Mask:
        return Mask(-self.carrier)

    def __and__(self, other: Mask) -> Mask:
        return Mask(fmax(*self._with(other)))

    def __or__(self, other: Mask) -> Mask:
        return Mask(fmin(*self._with(other)))

    def __xor__(self, other: Mask) -> Mask:
        return Mask(flip_sign(*self._with(other)))

    def number(self, format: Format, if_true: float) -> Float:
        """`if_true` or 0."""
        return multiply_add(self.signs(format), -if_true / 2, if_true / 2)


def less(a: Operand, b: Operand) -> Mask:
    """a < b, from the sign of a - b, which is clear for equal values and for a NaN result."""
    left, right = aligned(a, b)
    if known(a) or known(b):
        return Mask(left - right)
    # -0.0 - 0.0 is the one negative difference of equal values. Adding 0.0 clears that sign.
    if known(b) == 0:
        return Mask(left + 0.0)
    return Mask((0.0 if known(a) == 0 else left + 0.0) - right)


def ordered(*values: Float) -> Mask:
    """None of the values is a NaN."""
    total: Operand = -math.inf
    for value in values:
        if value.known is None or math.isnan(value.known):
            total = fma(-value, value, total)
    return Mask(values[0].like(total))


def equal(a: Float, b: Operand) -> Mask:
    return ordered(a, a.like(b)) & ~(less(a, b) | less(b, a))


def compare_lanes(predicate: str, a: Float, b: Float) -> Mask:
    """`arith.cmpf` on the FP side."""
    if predicate in OPPOSITES:
        return ~compare_lanes(OPPOSITES[predicate], a, b)
    if predicate in ("ogt", "oge"):
        a, b = b, a
    match predicate:
        case "olt" | "ogt":
            return less(a, b)
        case "ole" | "oge" if "nnan" in a.builder.flags:
            return ~less(b, a)
        case "ole" | "oge":
            return ordered(a, b) & ~less(b, a)
        case "oeq":
            return equal(a, b)
        case "one":
            return less(a, b) | less(b, a)
        case "ord":
            return ordered(a, b)
        case _:
            return Mask(a.like(1))


def compare(predicate: str, a: Float, b: Float) -> Int:
    """`arith.cmpf` into an integer register."""
    if predicate in OPPOSITES:
        return ~compare(OPPOSITES[predicate], a, b)

    def test(relation: str, x: Float, y: Float) -> Int:
        mnemonic = f"f{relation}.{x.format.suffix}"
        return Int(x.builder, x.builder.instruction(mnemonic, (x.register, y.register), i1))

    match predicate:
        case "oeq" | "olt" | "ole":
            return test(predicate[1:], a, b)
        case "ogt" | "oge":
            return test("l" + predicate[2], b, a)
        case "one":
            return test("lt", a, b) | test("lt", b, a)
        case "ord":
            return test("eq", a, a) & test("eq", b, b)
        case _:
            return Int.constant(a.builder, 0, i1)


def select(mask: Mask, if_true: Operand, if_false: Operand) -> Float:
    """Exact for every value, except that a NaN loses its sign and payload."""
    format = next(x.format for x in (if_true, if_false, mask.carrier) if isinstance(x, Float))
    huge = copysign(format.largest, mask.in_format(format))
    infinite_if_false, infinite_if_true = huge + format.largest, format.largest - huge
    return fmax(fma(infinite_if_false, -0.0, if_true), fma(infinite_if_true, -0.0, if_false))


def _extremum(a: Float, b: Operand, direction: int) -> Float:
    """The maximum if `direction` is 1 and the minimum if it is -1, or NaN if either is."""
    toward, away = (fmax, fmin) if direction > 0 else (fmin, fmax)
    if "nnan" in a.builder.flags:
        return toward(a, b)
    if a.known is not None:
        a, b = a.like(b), a.known
    infinity, zero, bound = direction * math.inf, direction * -0.0, known(b)
    if bound is not None and math.isfinite(bound):
        # `best` is infinite only if `a` is NaN or that infinity, and then gives way to `a`.
        best = toward(away(a, infinity), bound)
        return toward(a, fma(best, 0.0, best))
    b = a.like(b)
    # `best` is infinite if either is NaN, and then becomes NaN. `limit` is NaN only if either is.
    best = toward(away(a, infinity), away(b, infinity))
    limit = fma(a, a, fma(b, b, math.inf))
    return away(fma(toward(best, direction), zero, best), limit if direction > 0 else -limit)


def maximum(a: Float, b: Float) -> Float:
    return _extremum(a, b, 1)


def minimum(a: Float, b: Float) -> Float:
    return _extremum(a, b, -1)


def bounded_magnitude(x: Float, limit: float) -> Float:
    """min(|x|, limit), or -infinity for a NaN, which a range reduction turns back into NaN."""
    size = abs(x)
    return fmin(size if "nnan" in x.builder.flags else fmax(size, -math.inf), limit)
