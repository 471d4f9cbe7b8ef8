"""Reads and writes the bits of floats without leaving the FP registers.

Moves to and from the integer core make it and the FPU wait, and cannot run under FREP. Instead,
adding a large constant leaves a number as an integer in the low word of an f64, packed
instructions move words between the halves of a register, and Xcopift reads a low word back as a
number. The moves treat a word as an f32 and spoil it if it is a NaN, which the high word of an f64
is from 2^1017 up. Without Xcopift, low words and comparisons do go through the integer core.
"""

import math

from xdsl.dialects.builtin import f64, i32

from snitch_lowering.expand.floats import Float, Operand, aligned, clamp, each_register, fma
from snitch_lowering.expand.formats import F32, F64

MAGIC = 1.5 * 2.0**52
"""Adding this rounds an f64 below 2^51 to an integer, which the sum has in its low word."""

EXPONENT_UNIT = 2.0**20
"""One step of the exponent of an f64, in its high word."""

_HIGH_WORD_OF_ONE = 0x3FF0_0000
_HIGH_WORD_OF_HALF_SQRT_2 = 0x3FE6_A09E


def _through_core(mnemonic: str, *operands: Float) -> Float:
    """The integers that an instruction gives, as numbers in f64."""
    emit = operands[0].builder.instruction
    rows = zip(*(operand.registers for operand in operands), strict=True)
    numbers = tuple(emit("fcvt.d.w", [emit(mnemonic, row, i32)], f64) for row in rows)
    return Float(operands[0].builder, F64, operands[0].lanes, numbers)


def low_word(x: Float) -> Float:
    """The low 32 bits of each register, as a signed number in f64."""
    if not x.builder.has_copift:
        return _through_core("fmv.x.w", x)
    return each_register("fcvt.d.w.copift", F64, x)


def single_word(x: Float, rounding: str | None = None) -> Float:
    """The bits of an f64 after rounding to f32, as a signed number in f64."""
    return low_word(each_register("fcvt.s.d", F64, x, rounding=rounding))


def high_word(x: Float) -> Float:
    """The high 32 bits of an f64 below 2^1017, as a signed number."""
    return single_word(each_register("vfcvtu.d.s", F64, x))


def from_single_word(t: Float) -> Float:
    """The f32 whose bits are the low word of `t`, as an f64."""
    return each_register("vfcvt.d.s", F64, t)


def from_high_word(t: Float) -> Float:
    """The f64 whose high word is the low word of `t`, and whose low word is 0."""
    return each_register("vfcpka.s.s", F64, *aligned(1.0, t))


def choose(a: Operand, b: Operand, if_less: float, otherwise: float) -> Float:
    """One of two constants, by whether the f64 `a` is less than `b`. A NaN is not.

    Both constants must be f32 values, or both powers of two. The comparison gives the integer 0 or
    1, and on subnormals FP arithmetic is integer arithmetic.
    """
    pair = aligned(a, b)
    if pair[0].builder.has_copift:
        flag, unit = each_register("flt.d.copift", F64, *pair), 1.0
    else:
        flag, unit = _through_core("flt.d", *pair), F64.smallest
    single = not any(
        math.isfinite(value) and value and abs(math.log2(abs(value))) > F32.bias - 1
        for value in (if_less, otherwise)
    )
    one, zero = (F32.encode(x) if single else F64.encode(x) >> 32 for x in (if_less, otherwise))
    word = fma(flag, (one - zero) * unit, zero * F64.smallest)
    return from_single_word(word) if single else from_high_word(word)


def nan_unless_positive(x: Float) -> Float:
    """0 for an f64 from -0.0 up, and NaN for the others."""
    return choose(-F64.smallest, x, 0, math.nan)


def nearest(x: Float, factor: float) -> Float:
    """The integer nearest to the f64 `x * factor`, which must be below 2^51."""
    return fma(x, factor, MAGIC) - MAGIC


def power_of_two(k: Float) -> Float:
    """2^k in f64, for an integer from -1022 to 1016."""
    return from_high_word(fma(k, EXPONENT_UNIT, MAGIC + _HIGH_WORD_OF_ONE))


def scale(x: Float, k: Float) -> Float:
    """x * 2^k for an f64 near 1 and any integer k, rounded once."""
    k = clamp(k, -1200, 1200)
    half = nearest(k, 0.5)
    return x * power_of_two(half) * power_of_two(k - half)


def exponent(x: Float) -> Float:
    """The k for which x / 2^k is in about [sqrt(1/2), sqrt(2)], for x in [2^-1022, 2^1017)."""
    middle = _HIGH_WORD_OF_HALF_SQRT_2 + EXPONENT_UNIT / 2 - 0.5
    return nearest(high_word(x) - middle, 1 / EXPONENT_UNIT)


def split_exponent(x: Float) -> tuple[Float, Float]:
    """m and k with x = m * 2^k and m as for `exponent`, for any positive finite f64."""
    moderate = x * choose(x, 1, 2.0**100, 2.0**-100)
    k = exponent(moderate)
    return moderate * power_of_two(-k), k + choose(x, 1, -100, 100)
