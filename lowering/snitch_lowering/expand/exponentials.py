"""The exponential and the functions built on it. None has a branch, and all pass NaN on.

`exp`, `tanh`, `logistic` and `erf` run in f32 as well as in f64, since they are the ones that
networks spend their time in. The polynomials' intervals and errors are in `coefficients`.
"""

import math
from typing import NamedTuple

from snitch_lowering.expand import coefficients
from snitch_lowering.expand.casts import computed_in, convert
from snitch_lowering.expand.comparisons import bounded_magnitude, less, maximum, minimum, select
from snitch_lowering.expand.division import quotient, reciprocal_between, rough_reciprocal
from snitch_lowering.expand.floats import (
    Float,
    copysign,
    fma,
    fmax,
    fmin,
    multiply_add,
)
from snitch_lowering.expand.formats import F32, F64
from snitch_lowering.expand.polynomials import polynomial, two_product
from snitch_lowering.expand.words import (
    EXPONENT_UNIT,
    MAGIC,
    from_high_word,
    nearest,
    power_of_two,
    scale,
)


class _Constants(NamedTuple):
    ln2: tuple[float, float]
    exp: tuple[float, ...]
    expm1: tuple[float, ...]
    coth: tuple[float, ...]
    erf: tuple[float, ...]
    underflow: float
    """exp(-underflow) rounds to 0."""
    erf_limit: float
    """erf rounds to 1 from here."""


_CONSTANTS = {
    F64: _Constants(
        coefficients.LN2_F64,
        coefficients.EXP_F64,
        coefficients.EXPM1_F64,
        coefficients.COTH_F64,
        coefficients.ERF_F64,
        underflow=746,
        erf_limit=6,
    ),
    F32: _Constants(
        coefficients.LN2_F32,
        coefficients.EXP_F32,
        coefficients.EXPM1_F32,
        coefficients.COTH_F32,
        coefficients.ERF_F32,
        underflow=105,
        erf_limit=4,
    ),
}

_PACKED_MAGIC = 1.5 * 2.0**-16
_PACKED_UNIT = 2.0**-39
"""The spacing of f32 at `_PACKED_MAGIC`."""


def _packed_powers(t: Float) -> Float:
    """The f32 pair whose exponent fields are n0 and n1, from `_PACKED_MAGIC` plus that many units.

    That is a shift of both lanes by 23 bits, which f64 arithmetic on the whole register can do. As
    an f64, it is 2^52 + n1 * 2^32 + m + n0 times 2^-183, where m is the bits of the magic number.
    Scaling it down to a subnormal, by 9 bits, drops n0 and puts n1 in place in the low word. What
    that dropped is m + n0; it has 30 bits, so normalising it shifts n0 by 23.
    """
    magic_bits = F32.encode(_PACKED_MAGIC)
    pairs = []
    for register in t.registers:
        whole = Float(t.builder, F64, 1, (register,))
        upper = fma(whole, 2.0**-900, -(magic_bits >> 9) * F64.smallest)
        lower = fma(upper, -(2.0**900), whole)
        sources = (*lower.registers, *upper.registers)
        pairs.append(t.builder.instruction("vfcpka.s.s", sources, register.type))
    return t.holding(*pairs)


class _Reduction:
    """x = k * step * ln 2 + r, for the nearest integer k and a `step` of plus or minus 2^n.

    k stops at `most`, beyond which r grows instead. The caller bounds it from below.
    """

    def __init__(self, x: Float, step: float, most: int = 0, offset: int = 0) -> None:
        self._step, self._most, self._offset = step, most, offset
        # k is kept in multiples of a unit. In f64 that makes `most` the constant 1, and lets one
        # magic number serve twice: constants compete with interleaved elements for registers.
        if x.packed:
            self._unit = _PACKED_UNIT
            self._magic = _PACKED_MAGIC + (F32.bias + offset) * _PACKED_UNIT
        else:
            self._unit = 1 / (most or 1)
            self._magic = self._word_magic if x.format is F64 else 1.5 * 2.0**23 * self._unit
        factor = self._unit / (step * _CONSTANTS[x.format].ln2[0])
        self._biased = multiply_add(x, factor, self._magic)
        self._k = self._biased - self._magic

    @property
    def _word_magic(self) -> float:
        return (MAGIC + (F64.bias + self._offset) * EXPONENT_UNIT) * self._unit

    def split(self, x: Float, precise: bool = True) -> tuple[Float, Float]:
        """r and 2^(k + offset). Unless `precise`, r is off by k times the rounding of ln 2."""
        biased, k = self._biased, self._k
        if x.packed:
            # Even with nothing else to stop, a NaN lane must not spoil its neighbour's power.
            biased = fmin(biased, self._magic + self._most * self._unit)
            k = biased - self._magic
        elif self._most:
            k = fmin(k, 1)
        r = x
        for term in _CONSTANTS[x.format].ln2[: 1 + precise]:
            r = fma(k, -self._step * term / self._unit, r)
        if x.packed:
            return r, _packed_powers(biased)
        word = fma(convert(k, F64), EXPONENT_UNIT, self._word_magic)
        return r, convert(from_high_word(word), x.format)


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
        reduction = _Reduction(bounded, 2, most)
    else:
        number = fmax(fmin(x, math.inf), -constants.underflow)
        reduction = _Reduction(number, 2, most)
        bounded = fmax(x, fma(number, 0.0, number))
    r, power = reduction.split(bounded)
    return polynomial(r, (1, 1, *constants.exp)) * factor * power * power


@computed_in(F32)
def exp(x: Float) -> Float:
    return _exp_times(x, 1)


def _small_expm1(r: Float) -> Float:
    """For |r| up to ln 2 / 2."""
    return fma(r * r, polynomial(r, _CONSTANTS[r.format].expm1), r)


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


@computed_in(F32)
def tanh(x: Float) -> Float:
    """(1 - e) / (1 + e) with e = exp(-2 |x|).

    Since it divides anyway, it uses exp(-2 h) = (A - h) / (A + h) with A = h coth h, which is even
    and so needs half the terms.
    """
    size = bounded_magnitude(x, (x.format.precision + 3) * math.log(2) / 2)
    h, power = _Reduction(size, -0.5).split(size, precise=False)
    halved = [c * 4.0**i for i, c in enumerate(_CONSTANTS[x.format].coth)]
    difference = fma(h, -0.5, polynomial(h * h, (0.5, *halved)))
    numerator, denominator = fma(1 - power, difference, h), fma(1 + power, difference, h)
    inverse = reciprocal_between(denominator, 0.418, 1.011)
    return copysign(quotient(numerator, denominator, inverse), x)


@computed_in(F32)
def logistic(x: Float) -> Float:
    """1 / (1 + e) for x > 0 and e / (1 + e) below, with e = exp(-|x|) as a ratio as in `tanh`."""
    constants = _CONSTANTS[x.format]
    # The power is 2^64 too large, to stay normal, and its partner as much too small.
    shrink = 2.0**-64
    size = bounded_magnitude(x, constants.underflow)
    r, power = _Reduction(size, -1, offset=64).split(size)
    even = polynomial(r * r, [c * shrink for c in (2, *constants.coth)])
    one, e = fma(even, 1 / shrink, r), fma(r, -shrink, even) * power
    denominator = one + e
    inverse = reciprocal_between(denominator, 1.67, 4.05)
    return quotient(fmax(e, copysign(one, x)), denominator, inverse)


@computed_in(F32)
def erf(x: Float) -> Float:
    """1 - exp(-t), where t = -log(erfc(|x|)) is nearly a parabola: one formula for all x."""
    constants = _CONSTANTS[x.format]
    size = bounded_magnitude(x, constants.erf_limit)
    if x.packed:
        size = fma(size, 0.0, size)
    t = fma(size, polynomial(size, constants.erf), size)
    r, power = _Reduction(t, -1).split(t, precise=False)
    reflected = [c * (-1) ** i for i, c in enumerate(constants.expm1)]
    return copysign(fma(fma(-(r * r), polynomial(r, reflected), r), power, 1 - power), x)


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
