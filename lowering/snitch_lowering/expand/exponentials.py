"""The exponential and the functions built on it. None has a branch, and all pass NaN on.

`exp`, `tanh`, `logistic` and `erf` run in f32 and packed f16 as well as in f64, since networks
spend their time in them. The polynomials' intervals and errors are in `coefficients`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from snitch_lowering.expand import coefficients
from snitch_lowering.expand.casts import computed_in
from snitch_lowering.expand.comparisons import bounded_magnitude, less, maximum, minimum, select
from snitch_lowering.expand.division import quotient, reciprocal_between, rough_reciprocal
from snitch_lowering.expand.floats import (
    Float,
    copysign,
    fma,
    fmax,
    fmin,
)
from snitch_lowering.expand.formats import F16, F32, F64
from snitch_lowering.expand.polynomials import polynomial, two_product
from snitch_lowering.expand.reduction import Reduction
from snitch_lowering.expand.words import nearest, power_of_two, scale


class _Constants(NamedTuple):
    exp: tuple[float, ...]
    expm1: tuple[float, ...]
    coth: tuple[float, ...]
    erf: tuple[float, ...]
    underflow: float
    """exp(-underflow) rounds to 0."""
    lift: int
    """2^lift times that is a normal number."""
    erf_limit: float
    """erf rounds to 1 from here."""
    erf_squarings: int


_CONSTANTS = {
    F64: _Constants(
        coefficients.EXP_F64,
        coefficients.EXPM1_F64,
        coefficients.COTH_F64,
        coefficients.ERF_F64,
        underflow=746,
        lift=64,
        erf_limit=6,
        erf_squarings=4,
    ),
    F32: _Constants(
        coefficients.EXP_F32,
        coefficients.EXPM1_F32,
        coefficients.COTH_F32,
        coefficients.ERF_F32,
        underflow=105,
        lift=64,
        erf_limit=4,
        erf_squarings=3,
    ),
    F16: _Constants(
        coefficients.EXP_F16,
        (),
        coefficients.COTH_F16,
        coefficients.ERF_F16,
        underflow=18,
        lift=12,
        erf_limit=2.75,
        erf_squarings=2,
    ),
}


def _in_own_format(function: Callable[[Float], Float]) -> Callable[[Float], Float]:
    """A lone f16 goes by way of f32, which costs little more and is more accurate."""
    widened = computed_in(F32)(function)
    return lambda x: function(x) if x.format is F16 and x.packed else widened(x)


def _exp_times(x: Float, factor: float) -> Float:
    """factor * exp(x), for a factor of 1 or 1/2.

    The powers of two in the result span more than the normal range. So the reduction is by steps
    of 2 ln 2, and the power is applied twice, which overflows and underflows as it should.

    This is `maximum` written out around the reduction, which keeps instructions of equal latency
    together: at each change to a shorter one, results collide at the FPU's write port.
    """
    constants, most = _CONSTANTS[x.format], (x.format.bias + 1) // 2
    if "nnan" in x.builder.flags:
        bounded = fmax(x, -constants.underflow)
        reduction = Reduction(bounded, 2, most)
    else:
        number = fmax(fmin(x, math.inf), -constants.underflow)
        reduction = Reduction(number, 2, most)
        bounded = fmax(x, fma(number, 0.0, number))
    r, power = reduction.split(bounded)
    return polynomial(r, (1, 1, *constants.exp)) * factor * power * power


@_in_own_format
def exp(x: Float) -> Float:
    return _exp_times(x, 1)


def _small_expm1(r: Float) -> Float:
    """For |r| up to ln 2 / 2."""
    return fma(r * r, polynomial(r, _CONSTANTS[r.format].expm1), r)


@_in_own_format
def exp_of_negative(x: Float) -> Float:
    """For x up to 0, as in a softmax. Half the range takes one power, and so a smaller r."""
    constants = _CONSTANTS[x.format]
    if "nnan" not in x.builder.flags or not constants.expm1:
        return _exp_times(x, 1)
    bounded = fmax(x, -constants.underflow)
    r, power = Reduction(bounded, 1, offset=constants.lift).split(bounded)
    return fma(_small_expm1(r), power, power) * 2.0**-constants.lift


def exp_of_sum(high: Float, low: Float, factor: Float | float = 1) -> Float:
    """factor * exp(high + low) in f64, for a moderate factor, |high| to 2^11 and a small `low`."""
    k = nearest(high, coefficients.LOG2_E[0])
    ln2_high, ln2_low = coefficients.LN2_SHORT
    r, tail = fma(k, -ln2_high, high), fma(k, -ln2_low, low)
    near = r + tail
    curve = fma(near * near, polynomial(near, coefficients.EXPM1_F64), tail)
    return scale(fma(r + curve, factor, factor), k)


@computed_in(F64)
def exp2(x: Float) -> Float:
    """Exact for an integer."""
    bounded = minimum(maximum(x, x.like(-1100)), x.like(1100))
    k = nearest(bounded, 1)
    return scale(_small_expm1((bounded - k) * coefficients.LN2_F64[0]) + 1, k)


@computed_in(F64)
def expm1(x: Float) -> Float:
    bounded = maximum(x, x.like(-40))
    k = fmin(nearest(bounded, coefficients.LOG2_E[0]), 1024)
    ln2_high, ln2_low = coefficients.LN2_F64
    r = fma(k, -ln2_low, fma(k, -ln2_high, bounded))
    # From 2^60 the 1 no longer counts, so the rest of the power can be applied afterwards.
    first = fmin(k, 60)
    power = power_of_two(first)
    return copysign(fma(_small_expm1(r), power, power - 1) * power_of_two(k - first), x)


@_in_own_format
def tanh(x: Float) -> Float:
    """(1 - e) / (1 + e) with e = exp(-2 |x|).

    Since it divides anyway, it uses exp(-2 h) = (A - h) / (A + h) with A = h coth h, which is even
    and so needs half the terms.
    """
    size = bounded_magnitude(x, (x.format.precision + 3) * math.log(2) / 2)
    h, power = Reduction(size, -0.5).split(size, precise=False)
    halved = [c * 4.0**i for i, c in enumerate(_CONSTANTS[x.format].coth)]
    difference = fma(h, -0.5, polynomial(h * h, (0.5, *halved)))
    numerator, denominator = fma(1 - power, difference, h), fma(1 + power, difference, h)
    inverse = reciprocal_between(denominator, 0.418, 1.011)
    return copysign(quotient(numerator, denominator, inverse), x)


@_in_own_format
def logistic(x: Float) -> Float:
    """1 / (1 + e) for x > 0 and e / (1 + e) below, with e = exp(-|x|) as a ratio as in `tanh`."""
    constants = _CONSTANTS[x.format]
    # The power is too large, to stay normal, and its partner as much too small.
    shrink = 2.0**-constants.lift
    size = bounded_magnitude(x, constants.underflow)
    r, power = Reduction(size, -1, offset=constants.lift).split(size)
    even = polynomial(r * r, [c * shrink for c in (2, *constants.coth)])
    one, e = fma(even, 1 / shrink, r), fma(r, -shrink, even) * power
    denominator = one + e
    inverse = reciprocal_between(denominator, 1.67, 4.05)
    return quotient(fmax(e, copysign(one, x)), denominator, inverse)


@_in_own_format
def erf(x: Float) -> Float:
    """1 - (1 - u)^n for n = 4, 8 or 16, since that root of erfc is nearly a polynomial for all x.

    Squaring 1 - u turns u into 2 u - u^2. Kept as a multiple of u that is about erf(x) itself for
    a small x, it is only ever corrected, so that nothing cancels or underflows.
    """
    constants = _CONSTANTS[x.format]
    size = bounded_magnitude(x, constants.erf_limit)
    if "nnan" not in x.builder.flags:
        size = fma(size, 0.0, size)
    total = fma(size, polynomial(size, constants.erf), size)
    for left in range(constants.erf_squarings, 0, -1):
        total = fma(total * -(0.5 ** (left + 1)), total, total)
    return copysign(total, x)


@computed_in(F64)
def erfc(x: Float) -> Float:
    size = bounded_magnitude(x, 28)
    smooth = polynomial(fma(quotient(size, size + 4), 2, -1), coefficients.ERFC)
    square, error = two_product(size, size)
    # (1 + smooth) / (1 + 2 |x|), corrected by a remainder in which neither sum is rounded.
    inverse = rough_reciprocal(fma(size, 2, 1))
    ratio = fma(smooth, inverse, inverse)
    ratio = fma(fma(size * -2, ratio, 1 - ratio) + smooth, inverse, ratio)
    tail = exp_of_sum(-square, -error, ratio)
    return select(less(x, 0), 2 - tail, tail)


@computed_in(F64)
def sinh(x: Float) -> Float:
    size = abs(x)
    e = expm1(fmin(size, 40))
    small = (e + quotient(e, e + 1)) * 0.5
    return copysign(select(less(size, 40), small, _exp_times(size, 0.5)), x)


@computed_in(F64)
def cosh(x: Float) -> Float:
    half = _exp_times(abs(x), 0.5)
    return half + quotient(0.25, fmin(half, 2.0**100))
