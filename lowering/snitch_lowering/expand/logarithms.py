"""Logarithms, powers and the inverse hyperbolic functions, in f64 and without a branch."""

import math

from snitch_lowering.expand import coefficients
from snitch_lowering.expand.casts import computed_in, convert, from_integer
from snitch_lowering.expand.comparisons import Mask, equal, less, ordered, select
from snitch_lowering.expand.division import divide, quotient, reciprocal_between
from snitch_lowering.expand.exponentials import exp_of_sum
from snitch_lowering.expand.floats import (
    Float,
    Operand,
    clamp,
    copysign,
    flip_sign,
    fma,
    fmax,
    fmin,
)
from snitch_lowering.expand.formats import F64
from snitch_lowering.expand.integers import Int
from snitch_lowering.expand.polynomials import ordered_two_sum, polynomial, two_product
from snitch_lowering.expand.roots import rough_sqrt
from snitch_lowering.expand.rounding import round_even
from snitch_lowering.expand.words import choose, nan_unless_positive, split_exponent

MOST_MULTIPLIED_EXPONENT = 4
"""Up to here the roundings of repeated multiplication stay within 4 ULP."""

_LARGE = 2.0**30
"""From here asinh(x) and acosh(x) are log(2 x)."""


def _split(x: Float) -> tuple[Float, Float]:
    return split_exponent(clamp(x, F64.smallest, F64.largest))


def _poles(x: Float) -> Float:
    """The logarithm of 0 and of infinity; 0 for the numbers between."""
    return choose(x, F64.smallest, -math.inf, 0) + choose(F64.largest, x, math.inf, 0)


def _specials(x: Float) -> Float:
    """What to add to the logarithm of `x` clamped to the positive finite numbers."""
    return _poles(x) + nan_unless_positive(x)


def _inverse_of_successor(m: Float) -> Float:
    return reciprocal_between(m + 1, 1.7, 2.42)


def _log_terms(x: Float) -> tuple[Float, Float, Float]:
    """k, f and a smaller c, with log x = k ln 2 + f - c. Only c has a rounding error."""
    m, k = _split(x)
    f = m - 1
    s = quotient(f, m + 1, _inverse_of_successor(m))
    z = s * s
    return k, f, s * fma(-z, polynomial(z, (coefficients.TWO_THIRDS[0], *coefficients.LOG)), f)


def _log_plus(x: Float, small: Operand) -> Float:
    k, f, c = _log_terms(x)
    ln2_high, ln2_low = coefficients.LN2_SHORT
    return fma(k, ln2_high, f) + (fma(k, ln2_low, small) - c)


@computed_in(F64)
def log(x: Float) -> Float:
    return _log_plus(x, _specials(x))


@computed_in(F64)
def log2(x: Float) -> Float:
    """Exact for a power of two."""
    k, f, c = _log_terms(x)
    return fma(f - c, coefficients.LOG2_E[0], k) + _specials(x)


@computed_in(F64)
def log10(x: Float) -> Float:
    high, low = _precise_log(x)
    factor, factor_low = coefficients.LOG10_E
    return fma(high, factor, fma(low, factor, high * factor_low)) + _specials(x)


@computed_in(F64)
def log1p(x: Float) -> Float:
    """log(u) + d / u, where u is the rounded 1 + x and d is what that lost."""
    u = x + 1
    lost = quotient(clamp(x - (u - 1), -1, 1), clamp(u, 2.0**-60, 2.0**60))
    return copysign(_log_plus(u, lost + _specials(u)), x)


def _log1p_or_doubled(size: Float, small_argument: Float) -> Float:
    large = less(_LARGE, size)
    return log1p(select(large, size - 1, small_argument)) + large.number(F64, math.log(2))


@computed_in(F64)
def asinh(x: Float) -> Float:
    size = abs(x)
    ratio = quotient(size, rough_sqrt(fma(size, size, 1)) + 1)
    return copysign(_log1p_or_doubled(size, fma(size, ratio, size)), x)


@computed_in(F64)
def acosh(x: Float) -> Float:
    t = x - 1
    return _log1p_or_doubled(x, t + rough_sqrt(fma(t, t, t + t))) + nan_unless_positive(t)


@computed_in(F64)
def atanh(x: Float) -> Float:
    size = abs(x)
    return copysign(log1p(divide(size + size, 1 - size)) * 0.5, x)


def _precise_log(x: Float) -> tuple[Float, Float]:
    """log x as a sum of two f64, to about 2^-64."""
    m, k = _split(x)
    f, (d, d_low) = m - 1, ordered_two_sum(1, m)
    inverse = _inverse_of_successor(m)
    s = quotient(f, d, inverse)
    s_low = fma(-s, d_low, fma(-s, d, f)) * inverse
    z, z_low = two_product(s, s)
    cube, cube_low = two_product(z, s)
    cube_low = fma(z * 3, s_low, fma(z_low, s, cube_low))
    thirds, thirds_low = coefficients.TWO_THIRDS
    rest = polynomial(z, coefficients.LOG)
    series = fma(z, rest, thirds)
    series_low = fma(z, rest, thirds - series) + fma(fma(s + s, s_low, z_low), rest, thirds_low)
    term, term_low = two_product(cube, series)
    low = fma(s_low, 2, fma(cube_low, series, fma(cube, series_low, term_low)))
    ln2_high, ln2_low = coefficients.LN2_SHORT
    high, first_error = ordered_two_sum(k * ln2_high, s + s)
    high, second_error = ordered_two_sum(high, term)
    return ordered_two_sum(high, fma(k, ln2_low, low + first_error + second_error))


def _bounded_or_zero(x: Float, limit: float) -> Float:
    """`x` clamped to plus or minus the limit; 0 for a NaN."""
    return clamp(x, 0, limit) + fmax(fmin(x, 0), -limit)


def _signed_power(x: Float, y: Float, odd: Mask) -> Float:
    """|x|^y, negated for a negative x and an odd y. 0 * infinity in the exponent counts as 0."""
    high, low = _precise_log(abs(x))
    product, error = two_product(y, high + _poles(abs(x)))
    tail = _bounded_or_zero(fma(y, low, error), 2.0**-30)
    size = exp_of_sum(_bounded_or_zero(product, 800), tail)
    return flip_sign(size, (Mask(x) & odd).carrier)


@computed_in(F64)
def power(x: Float, y: Float) -> Float:
    """With the special cases of C's `pow`."""
    half = y * 0.5
    result = _signed_power(x, y, equal(abs(half - round_even(half)), 0.5))
    no_real_root = less(x, 0) & less(-math.inf, x) & less(0, abs(y - round_even(y)))
    invalid = (no_real_root | ~ordered(x, y)) & ~(equal(x, 1) | equal(y, 0))
    return select(invalid, math.nan, result)


def power_by_integer(x: Float, n: Int) -> Float:
    wide, y = convert(x, F64), from_integer(n, F64, signed=True)
    odd = Mask(-from_integer(n & 1, F64, signed=False) + 0.5)
    result = select(ordered(wide) | equal(y, 0), _signed_power(wide, y, odd), math.nan)
    return convert(result, x.format)


def power_by_multiplying(x: Float, n: int) -> Float:
    """For n from -1 to `MOST_MULTIPLIED_EXPONENT`."""
    if n <= 0:
        return divide(x.like(1), x) if n else x.like(1)

    def product(x: Float) -> Float:
        return (x, x * x, x * x * x, (x * x) * (x * x))[n - 1]

    return product(x)
