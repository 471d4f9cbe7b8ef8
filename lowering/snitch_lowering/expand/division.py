"""Division without a divider, and the remainder.

`divide` is correctly rounded and has no branch. All work on the divisor is apart from the work on
the dividend, so that a loop can hoist it.
"""

import math
from fractions import Fraction
from typing import NamedTuple

from xdsl.ir import SSAValue

from snitch_lowering.expand.casts import computed_in, convert
from snitch_lowering.expand.comparisons import compare, less, select
from snitch_lowering.expand.floats import (
    Float,
    Operand,
    apply,
    clamp,
    copysign,
    fma,
    fmax,
    fmin,
    multiply_add,
)
from snitch_lowering.expand.formats import DIVIDED, F64, Format
from snitch_lowering.expand.words import (
    MAGIC,
    choose,
    exponent,
    from_high_word,
    from_single_word,
    high_word,
    nearest,
    power_of_two,
    scale,
    single_word,
    split_exponent,
)

_EXCESS = 2.0**-55
"""How much too large `Reciprocal` is, relatively. See `_divide_f64`."""

_GUARD = 2.0**400
"""Scales a small quotient up, so that its remainder does not underflow."""

_LIFT = 2.0**64
"""Scales the operands of `divide_or_nan` up, so that no remainder underflows."""

_REMAINDER_STEP_BITS = 40


class Reciprocal(NamedTuple):
    """1 / b = factor * (high + low), where b * factor = size and none of the three is negative.

    For b = 0 both terms are infinite and for an infinite b both are 0, so that a product with them
    is what IEEE 754 asks of the quotient.
    """

    factor: Operand
    size: Operand
    high: Operand
    low: Operand


def _refined(guess: Float, error: Float, steps: int) -> Float:
    """A reciprocal with 2^steps times the correct bits, from one with this relative error."""
    for _ in range(steps):
        guess, error = fma(guess, error, guess), error * error
    return guess


def reciprocal_between(d: Float, low: float, high: float) -> Float:
    """1 / d to half the precision, for d in [low, high] and high / low below 2.45."""
    slope = -8 / (low * low + 6 * low * high + high * high)
    guess = multiply_add(d, slope, -slope * (low + high))
    return _refined(guess, fma(-d, guess, 1), {64: 3, 32: 2, 16: 1}[d.format.bits])


def rough_reciprocal(d: Float) -> Float:
    """1 / d to 34 bits, for an f64 whose size is in [2^-1000, 2^1000]."""
    guess = from_high_word(MAGIC + 0x7FDE_6238 - high_word(d))
    return _refined(guess, fma(-d, guess, 1), 3)


def quotient(n: Operand, d: Float, reciprocal: Float | None = None) -> Float:
    """n / d for a finite n, to just over half an ULP, from a reciprocal of half the precision."""
    reciprocal = reciprocal or rough_reciprocal(d)
    estimate = reciprocal * n
    return fma(fma(-d, estimate, n), reciprocal, estimate)


def _reciprocal(b: Float, factor: Float) -> Reciprocal:
    """For a power of two `factor` that brings any finite |b| but 0 well into the range of f32."""
    size = abs(b) * factor
    # Negating the exponent field of an f32 gives 2 to 2.25 times its reciprocal. It also swaps 0
    # with infinity and keeps a NaN, where the steps below give only NaN and so lose the `fmax`.
    mirrored = from_single_word(MAGIC + 0x7F80_0000 - single_word(size))
    guess = mirrored * (8 / 17)
    # Aiming low keeps the second term positive.
    high = fmax(_refined(guess, fma(-size, guess, 1 - 2.0**-40), 3), mirrored * 0.25)
    excess = high * _EXCESS
    low = fmax(fma(high, fma(-size, high, 1), excess), excess)
    return Reciprocal(copysign(factor, b), fmin(size, 2.0**100), high, low)


def _constant_reciprocal(b: float) -> Reciprocal:
    exact = 1 / Fraction(abs(b))
    high = math.nextafter(float(exact), 0)
    low = float(exact * (1 + Fraction(_EXCESS)) - Fraction(high))
    return Reciprocal(math.copysign(1, b), abs(b), high, low)


def _is_moderate(b: float | None) -> bool:
    return b is not None and 2.0**-150 < abs(b) < 2.0**150


def _divide_f64(a: Float, b: Float) -> Float:
    """Round an estimate to the result's grid, subnormal or not, then add remainder / b.

    That correction is exactly half a step at a tie, and else differs from half a step by more than
    2^-53 of it. With the reciprocal 2^-55 too large, it is still rounded to half a step in the
    first case and never in the second, so the last addition rounds as the exact quotient would.
    """
    if b.known is not None and _is_moderate(b.known):
        inverse, small = _constant_reciprocal(b.known), abs(b.known) * 2.0**-500
    else:
        moderate = clamp(abs(b), 2.0**-1000, 2.0**1000)
        inverse = _reciprocal(b, power_of_two(-1 - exponent(moderate)))
        small = moderate * 2.0**-500
    up, down = (choose(abs(a), small, guard, 1) for guard in (_GUARD, 1 / _GUARD))
    dividend = a * up * inverse.factor
    estimate = fma(dividend, inverse.high, dividend * inverse.low) * down
    # Negated, an exact result's correction is -0.0, which leaves the sign of a zero alone.
    surplus = fma(estimate * up, inverse.size, -dividend)
    correction = fma(surplus, inverse.high, surplus * inverse.low)
    return fma(-clamp(correction, -F64.largest, F64.largest), down, estimate)


def _one_term_is_enough(b: float) -> bool:
    """Whether a narrow a / b that is a tie survives multiplication by the f64 nearest to 1 / b.

    Only a subnormal quotient can be a tie, and only if b is an even integer.
    """
    return b % 2 != 0 or abs(Fraction(1 / b) * Fraction(b) - 1) < Fraction(1, 2**54)


def _divide_narrow(a: Float, b: Float) -> Float:
    """In f64. A quotient of narrow floats is a tie, or further than 2^-49 from every tie."""
    wide_a, wide_b = convert(a, F64), convert(b, F64)
    if b.known is not None and _is_moderate(b.known):
        if _one_term_is_enough(b.known):
            return convert(wide_a * (1 / b.known), a.format)
        inverse = _constant_reciprocal(b.known)
    else:
        inverse = _reciprocal(wide_b, choose(abs(wide_b), 1, 2.0**40, 2.0**-40))
    high, low = inverse.high * inverse.factor, inverse.low * inverse.factor
    return convert(fma(wide_a, high, wide_a * low), a.format)


def _has_exact_reciprocal(b: float, format: Format) -> bool:
    return abs(math.frexp(b)[0]) == 0.5 and format.smallest_normal <= abs(b) <= 1 / format.smallest


def divide(a: Float, b: Float) -> Float:
    if b.known is not None and _has_exact_reciprocal(b.known, a.format):
        return a * (1 / b.known)
    if a.builder.has_divider and a.format in DIVIDED and (a.format is F64 or b.known is None):
        return apply("div", a, b)
    return _divide_f64(a, b) if a.format is F64 else _divide_narrow(a, b)


def multiply_by_reciprocal(a: Float, b: Float) -> Float:
    """a * (1 / b), as `arcp` allows. The reciprocal of an f16 would easily be subnormal."""
    if a.format.bits <= 16:
        return divide(a, b)
    return a * (1 / b.known if b.known else divide(b.like(1), b))


def moderate_reciprocal(b: Float) -> Float:
    """1 / b to just over half an ULP, for a b that is a NaN or in [2^-1000, 2^1000]."""
    wide = convert(b, F64)
    return quotient(1, wide) if b.format is F64 else convert(rough_reciprocal(wide), b.format)


def nearly_divide(a: Float, b: Float) -> Float:
    """By a constant near 1, to just over half an ULP. The reciprocal's two terms have one sign."""
    assert b.known is not None
    (mantissa, power), bits = math.frexp(1 / b.known), a.format.precision
    whole = math.trunc(math.ldexp(mantissa, bits)) - math.copysign(1, mantissa)
    high = math.ldexp(whole, power - bits)
    return fma(a, high, a * float(1 / Fraction(b.known) - Fraction(high)))


def divide_or_nan(a: Float, b: Float) -> Float:
    """The correctly rounded quotient of two f32 or a NaN, in four instructions on `a`.

    With the correctly rounded r = 1 / b, the estimate q = a r corrected by (a - q b) r is the right
    quotient (Brisebarre, Muller and Raina, 2004), but for a tie. Only a subnormal quotient can be
    one, and only if b is an even integer, as all are from 2^24. Such a b gives NaN. So does one
    below 2^-40, whose remainders could underflow, and an `a` from 2^64.
    """
    size = abs(convert(b, F64))
    bounded = fmin(size, 2.0**24)
    from_even = abs(fma(nearest(bounded, 0.5), -2, bounded))
    unfit = choose(0, fmin(from_even, bounded - 2.0**-40), 0, math.nan)
    divisor = size * _LIFT
    # Negated, an exact result's correction is -0.0, which leaves the sign of a zero alone.
    inverse, dividend = convert(quotient(-1, divisor) + unfit, b.format), a * copysign(_LIFT, -b)
    estimate = dividend * inverse
    return fma(fma(estimate, convert(divisor, b.format), dividend), inverse, estimate)


@computed_in(F64)
def remainder(a: Float, b: Float) -> Float:
    """C's `fmod`, exact. Each trip of the loop takes 40 bits off the difference of exponents."""
    (top, top_exponent), (unit, unit_exponent) = (
        split_exponent(clamp(abs(x), F64.smallest, F64.largest)) for x in (a, b)
    )
    inverse = quotient(1, unit)

    def step(*state: SSAValue) -> list[SSAValue]:
        rest, gap = (a.holding(register) for register in state)
        bits = fmin(gap, _REMAINDER_STEP_BITS)
        shifted = rest * power_of_two(bits)
        rest = fma(-nearest(shifted * inverse, 1), unit, shifted)
        return [compare("olt", bits, gap).value, rest.register, (gap - bits).register]

    gap = fmax(top_exponent - unit_exponent, 0)
    rest = a.holding(a.builder.repeat([top.register, gap.register], step)[0])
    rest = fma(less(rest, 0).number(F64, 1), unit, rest)
    size = select(less(abs(a), abs(b)), a, scale(rest, unit_exponent))
    valid = less(abs(a), math.inf) & less(0, abs(b))
    return copysign(select(valid, size, math.nan), a)
