"""Arithmetic in integers, for every format and rounding mode.

A term is a sign, an exponent and a significand. Bits that a shift drops are kept as a set lowest
bit, which is all that rounding needs of them.
"""

from snitch_sim.fp.formats import (
    DIVIDE_BY_ZERO,
    DOWN,
    INEXACT,
    INVALID,
    NEAREST_AWAY,
    NEAREST_EVEN,
    OVERFLOW,
    UNDERFLOW,
    UP,
    Format,
)
from snitch_sim.native import bit_length, i32, u32, u64, u128

ALIGNED_BITS = 126
# Two terms of a three-term sum, of at most 24 bits each, add exactly when they are this close.
EXACT_GAP_BITS = 64
TWO_TO_31 = 1 << 31
LOW_WORD = (1 << 32) - 1


def _length(x: u128) -> i32:
    return 64 + bit_length(u64(x >> 64)) if x >> 64 else bit_length(u64(x))


def _shift(x: u128, left: i32) -> u128:
    if left >= 0:
        return x << left
    if left <= -128:
        return u128(x != 0)
    return x >> -left | u128(x << (128 + left) != 0)


def _round_to_integer(negative: bool, exponent: i32, x: u128, rounding: u32) -> tuple[u64, u32]:
    quarters: u64 = u64(_shift(x, exponent + 2))
    whole: u64 = quarters >> 2
    rest: u64 = quarters & 3
    if rest == 0:
        return whole, 0
    if rounding == NEAREST_EVEN:
        whole += rest + (whole & 1) > 2
    elif rounding == NEAREST_AWAY:
        whole += rest >= 2
    else:
        whole += rounding == (DOWN if negative else UP)
    return whole, INEXACT


def _overflow(to: Format, negative: bool, rounding: u32) -> u64:
    outward: bool = rounding in (NEAREST_EVEN, NEAREST_AWAY) or rounding == (
        DOWN if negative else UP
    )
    return to.signed(negative, to.infinity if outward else to.infinity - 1)


def _round(to: Format, term: tuple[bool, i32, u128], rounding: u32) -> tuple[u64, u32]:
    negative, exponent, significand = term
    if significand == 0:
        return to.signed(negative, 0), 0
    last_place: i32 = max(
        exponent + _length(significand) - 1 - to.fraction_bits, to.lowest_exponent
    )
    rounded, flags = _round_to_integer(negative, exponent - last_place, significand, rounding)
    # The leading bit, and any carry out of rounding, add themselves to the exponent field.
    magnitude: u128 = (u128(last_place - to.lowest_exponent) << to.fraction_bits) + rounded
    if magnitude >= to.infinity:
        return _overflow(to, negative, rounding), OVERFLOW | INEXACT
    # Unlike IEEE 754, the FPU sees no underflow in a result that rounds up to a normal number.
    if flags and magnitude < to.smallest_normal:
        flags |= UNDERFLOW
    return to.signed(negative, u64(magnitude)), flags


def _term(of: Format, x: u64) -> tuple[bool, i32, u128]:
    return of.is_negative(x), of.exponent(x), u128(of.significand(x))


def _product(of: Format, x: u64, y: u64) -> tuple[bool, i32, u128]:
    significand: u128 = u128(of.significand(x)) * of.significand(y)
    return of.is_negative(x ^ y), of.exponent(x) + of.exponent(y), significand


def _top(term: tuple[bool, i32, u128]) -> i32:
    """The exponent just above the leading bit; for zero, one far below every number's."""
    return term[1] + _length(term[2]) if term[2] else -(1 << 20)


def _add(
    x: tuple[bool, i32, u128], y: tuple[bool, i32, u128], rounding: u32
) -> tuple[bool, i32, u128]:
    exponent: i32 = max(_top(x), _top(y)) - ALIGNED_BITS
    first: u128 = _shift(x[2], x[1] - exponent) if x[2] else 0
    second: u128 = _shift(y[2], y[1] - exponent) if y[2] else 0
    if x[0] == y[0]:
        return x[0], exponent, first + second
    if first > second:
        return x[0], exponent, first - second
    return rounding == DOWN if first == second else y[0], exponent, second - first


def _add_three(
    x: tuple[bool, i32, u128], y: tuple[bool, i32, u128], z: tuple[bool, i32, u128], rounding: u32
) -> tuple[bool, i32, u128]:
    if _top(x) < _top(y):
        x, y = y, x
    if _top(x) < _top(z):
        x, z = z, x
    if _top(y) < _top(z):
        y, z = z, y
    if _top(x) - _top(y) <= EXACT_GAP_BITS:
        return _add(_add(x, y, rounding), z, rounding)
    return _add(x, _add(y, z, rounding), rounding)


def _special_product(of: Format, to: Format, x: u64, y: u64) -> tuple[u64, u32]:
    """The product if it is infinite or NaN, else zero."""
    if of.is_nan(x) or of.is_nan(y):
        return to.nan, of.signals(x) | of.signals(y)
    if of.is_finite(x) and of.is_finite(y):
        return 0, 0
    if of.is_zero(x) or of.is_zero(y):
        return to.nan, INVALID
    return to.signed(of.is_negative(x ^ y), to.infinity), 0


def _special_sum(to: Format, x: tuple[u64, u32], y: tuple[u64, u32], z: u64) -> tuple[u64, u32]:
    """The sum of two special products and `z`, of which at least one is infinite or NaN."""
    if to.is_nan(x[0]) or to.is_nan(y[0]) or to.is_nan(z):
        return to.nan, x[1] | y[1] | to.signals(z)
    downward: u64 = to.sign | to.infinity
    has_negative: bool = downward in (x[0], y[0], z)
    if has_negative and to.infinity in (x[0], y[0], z):
        return to.nan, INVALID
    return to.signed(has_negative, to.infinity), 0


def multiply_add(of: Format, to: Format, a: u64, b: u64, c: u64, rounding: u32) -> tuple[u64, u32]:
    """`a * b + c`, rounded once. `c` has the result's format."""
    if of.is_finite(a) and of.is_finite(b) and to.is_finite(c):
        return _round(to, _add(_product(of, a, b), _term(to, c), rounding), rounding)
    return _special_sum(to, _special_product(of, to, a, b), (0, 0), c)


def dot_product(
    of: Format, to: Format, a0: u64, b0: u64, a1: u64, b1: u64, c: u64, rounding: u32
) -> tuple[u64, u32]:
    """`a0 * b0 + a1 * b1 + c`, rounded once."""
    first = _special_product(of, to, a0, b0)
    second = _special_product(of, to, a1, b1)
    if first[0] or second[0] or not to.is_finite(c):
        return _special_sum(to, first, second, c)
    total = _add_three(_product(of, a0, b0), _product(of, a1, b1), _term(to, c), rounding)
    return _round(to, total, rounding)


def divide(of: Format, a: u64, b: u64, rounding: u32) -> tuple[u64, u32]:
    negative: bool = of.is_negative(a ^ b)
    if of.is_nan(a) or of.is_nan(b):
        return of.nan, of.signals(a) | of.signals(b)
    if (of.is_zero(a) and of.is_zero(b)) or (of.is_infinite(a) and of.is_infinite(b)):
        return of.nan, INVALID
    if of.is_infinite(a) or of.is_zero(b):
        return of.signed(negative, of.infinity), DIVIDE_BY_ZERO if of.is_finite(a) else 0
    if of.is_zero(a) or of.is_infinite(b):
        return of.signed(negative, 0), 0
    scale: i32 = ALIGNED_BITS - bit_length(of.significand(a))
    dividend: u128 = u128(of.significand(a)) << scale
    quotient: u128 = dividend // of.significand(b) | u128(dividend % of.significand(b) != 0)
    return _round(of, (negative, of.exponent(a) - scale - of.exponent(b), quotient), rounding)


def square_root(of: Format, a: u64, rounding: u32) -> tuple[u64, u32]:
    if of.is_nan(a):
        return of.nan, of.signals(a)
    if of.is_zero(a) or a == of.infinity:
        return a, 0
    if of.is_negative(a):
        return of.nan, INVALID
    scale: i32 = ALIGNED_BITS - 1 - bit_length(of.significand(a))
    scale += (of.exponent(a) - scale) & 1
    square: u128 = u128(of.significand(a)) << scale
    root: u128 = 0
    bit: u128 = 1 << 62
    while bit:
        if (root | bit) * (root | bit) <= square:
            root |= bit
        bit >>= 1
    root |= u128(root * root != square)
    return _round(of, (False, (of.exponent(a) - scale) // 2, root), rounding)


def convert(of: Format, to: Format, a: u64, rounding: u32) -> tuple[u64, u32]:
    if of.is_nan(a):
        return to.nan, of.signals(a)
    if of.is_infinite(a):
        # The FPU rounds an infinity like a number that is too large, but reports no overflow.
        return _overflow(to, of.is_negative(a), rounding), INEXACT
    return _round(to, _term(of, a), rounding)


def from_integer(to: Format, a: u32, is_unsigned: bool, rounding: u32) -> tuple[u64, u32]:
    negative: bool = not is_unsigned and a >= TWO_TO_31
    bits, flags = _round(to, (negative, 0, u128(u32(-a) if negative else a)), rounding)
    # The FPU reports an integer that is too large as invalid.
    return bits, INVALID | INEXACT if flags & OVERFLOW else flags


def to_integer(of: Format, a: u64, is_unsigned: bool, rounding: u32) -> tuple[u64, u32]:
    negative: bool = of.is_negative(a) and not of.is_nan(a)
    limit: u64
    if negative:
        limit = 0 if is_unsigned else TWO_TO_31
    else:
        limit = LOW_WORD if is_unsigned else TWO_TO_31 - 1
    # The FPU tests the magnitude first, so even -2^31 is invalid, though its result is right.
    if not of.is_finite(a) or _top(_term(of, a)) > (32 if is_unsigned else 31):
        return limit, INVALID
    magnitude, flags = _round_to_integer(negative, of.exponent(a), of.significand(a), rounding)
    if magnitude > limit:
        return limit, INVALID
    return -magnitude & LOW_WORD if negative else magnitude, flags
