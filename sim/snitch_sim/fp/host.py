"""Multiply-adds in f64 and f32, rounded to nearest, on the host's FPU.

The host's flags are slow to read and follow another rule for underflow, so they are worked out: a
sum is exact if no bit of a term lies below the result's last place, and inexact if the lowest such
bit belongs to one term alone. Everything else is `UNDECIDED`, and left to `soft`.
"""

from snitch_sim.fp.formats import INEXACT, UNDERFLOW
from snitch_sim.native import (
    f32_from_bits,
    f32_to_bits,
    f64_from_bits,
    f64_to_bits,
    fma,
    fmaf,
    i32,
    trailing_zeros,
    u32,
    u64,
)

UNDECIDED = 1 << 8
NO_BIT = 1 << 20


def _lowest_bit(x: u64, fraction_bits: i32, top_field: i32) -> i32:
    """The exponent of the lowest set bit, biased so that the smallest subnormal's is 1."""
    field: i32 = i32(x >> fraction_bits) & top_field
    if field:
        return field + trailing_zeros(x | 1 << fraction_bits)
    fraction: u64 = x & ((1 << fraction_bits) - 1)
    return 1 + trailing_zeros(fraction) if fraction else NO_BIT


def _flags(a: u64, b: u64, c: u64, result: u64, fraction_bits: i32, top_field: i32) -> u32:
    field: i32 = i32(result >> fraction_bits) & top_field
    if field == top_field:
        return UNDECIDED
    bias: i32 = (top_field >> 1) + fraction_bits
    product_bit: i32 = _lowest_bit(a, fraction_bits, top_field) - bias
    product_bit += _lowest_bit(b, fraction_bits, top_field)
    addend_bit: i32 = _lowest_bit(c, fraction_bits, top_field)
    if min(product_bit, addend_bit) >= max(field, 1):
        return 0
    if product_bit == addend_bit:
        return UNDECIDED
    return INEXACT if field else INEXACT | UNDERFLOW


def host_multiply_add_f64(a: u64, b: u64, c: u64) -> tuple[u64, u32]:
    result: u64 = f64_to_bits(fma(f64_from_bits(a), f64_from_bits(b), f64_from_bits(c)))
    return result, _flags(a, b, c, result, 52, 0x7FF)


def host_multiply_add_f32(a: u32, b: u32, c: u32) -> tuple[u64, u32]:
    result: u64 = f32_to_bits(fmaf(f32_from_bits(a), f32_from_bits(b), f32_from_bits(c)))
    return result, _flags(a, b, c, result, 23, 0xFF)
