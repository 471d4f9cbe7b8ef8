"""Multiply-adds in f64 and f32, rounded to nearest, on the host's FPU.

The host's flags are slow to read and follow another rule for underflow, so they are worked out: a
sum is exact if no bit of a term lies below the result's last place, and inexact if the lowest such
bit belongs to one term alone. Everything else is `UNDECIDED`, and left to `soft`.
"""

from snitch_sim.fp.formats import INEXACT, UNDERFLOW
from snitch_sim.fp.operation import (
    KIND_MASK,
    NEGATE,
    NEGATE_ADDEND,
    PACKED,
    REPLICATE,
    SOURCE_SHIFT,
    Kind,
    Width,
)
from snitch_sim.native import (
    f32,
    f32_from_bits,
    f32_to_bits,
    f64,
    f64_from_bits,
    f64_to_bits,
    fma,
    fmaf,
    i32,
    inline,
    trailing_zeros,
    u32,
    u64,
)

UNDECIDED = 1 << 8
NO_BIT = 1 << 20
F64_ONE = 0x3FF << 52
F64_SIGNS = 1 << 63
EACH_F32 = 1 << 32 | 1
F32_ONES = (0x7F << 23) * EACH_F32
F32_SIGNS = (1 << 31) * EACH_F32
EXTRA_BITS = (1 << 29) - 1  # those of an f64's fraction that an f32 lacks
LOW_WORD = 0xFFFF_FFFF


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


@inline
def _is_ordinary(field: u32, top_field: u32, zero_product: bool) -> bool:
    """Whether a result with this exponent field can have raised no flag but inexact."""
    return field != top_field and (field > 1 or zero_product)


@inline
def _ordinary_f32(a: u32, b: u32, c: u32) -> tuple[u64, bool]:
    """The product is exact in f64. Rounding the sum twice can go wrong only on an exact tie."""
    wide: f64 = f64(f32_from_bits(a)) * f32_from_bits(b) + f32_from_bits(c)
    result: u32 = f32_to_bits(f32(wide))
    if u32((result >> 23 & 0xFF) - 2) >= 0xFD:
        return result, result >> 23 & 0xFF != 0xFF and min(u32(a << 1), u32(b << 1)) == 0
    if f64_to_bits(wide) & EXTRA_BITS == EXTRA_BITS // 2 + 1:
        result = f32_to_bits(fmaf(f32_from_bits(a), f32_from_bits(b), f32_from_bits(c)))
    return result, True


@inline
def _ordinary_pair(a: u64, b: u64, c: u64) -> tuple[u64, bool]:
    low, ordinary = _ordinary_f32(u32(a), u32(b), u32(c))
    high, also = _ordinary_f32(u32(a >> 32), u32(b >> 32), u32(c >> 32))
    return low | high << 32, ordinary & also


@inline
def ordinary_multiply_add(operation: u32, a: u64, b: u64, c: u64) -> tuple[u64, bool]:
    """A short cut for `execute` of an `Op.multiply_add`, for when inexact has been raised before.

    Most of the cost is in the flags. Returns the register, and whether no other flag can be due.
    """
    if operation & REPLICATE:
        b = (b & LOW_WORD) * EACH_F32
    if operation & (KIND_MASK | PACKED | NEGATE | NEGATE_ADDEND) == Kind.FUSED | PACKED:
        return _ordinary_pair(a, b, c)
    double: bool = operation >> SOURCE_SHIFT & 3 == Width.DOUBLE
    signs: u64 = F64_SIGNS if double else F32_SIGNS
    boxing: u64 = a & b
    if operation & KIND_MASK == Kind.FUSED:
        boxing &= c
    elif operation & KIND_MASK == Kind.ADD:
        c = b
        b = F64_ONE if double else F32_ONES
    else:
        c = signs
    if operation & NEGATE:
        a ^= signs
    if operation & NEGATE_ADDEND:
        c ^= signs
    if double:
        result: u64 = f64_to_bits(fma(f64_from_bits(a), f64_from_bits(b), f64_from_bits(c)))
        return result, _is_ordinary(result >> 52 & 0x7FF, 0x7FF, min(a << 1, b << 1) == 0)
    if operation & PACKED:
        return _ordinary_pair(a, b, c)
    low, ordinary = _ordinary_f32(u32(a), u32(b), u32(c))
    return low | LOW_WORD << 32, ordinary and boxing >> 32 == LOW_WORD
