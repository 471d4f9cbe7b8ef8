"""The floating-point formats, which all have IEEE 754's subnormals, infinities and NaNs."""

from snitch_sim.fp.operation import Width
from snitch_sim.native import i32, u32, u64

INEXACT = 1
UNDERFLOW = 2
OVERFLOW = 4
DIVIDE_BY_ZERO = 8
INVALID = 16

NEAREST_EVEN = 0
TOWARD_ZERO = 1
DOWN = 2
UP = 3
NEAREST_AWAY = 4

ALL_ONES = (1 << 64) - 1


class Format:
    def __init__(self, exponent_bits: i32, fraction_bits: i32) -> None:
        self.fraction_bits: i32 = fraction_bits
        self.bits: i32 = 1 + exponent_bits + fraction_bits
        self.mask: u64 = ALL_ONES >> (64 - self.bits)
        self.sign: u64 = 1 << (self.bits - 1)
        self.smallest_normal: u64 = 1 << fraction_bits
        self.infinity: u64 = self.sign - self.smallest_normal
        self.nan: u64 = self.infinity | self.smallest_normal >> 1
        self.one: u64 = self.infinity >> 1 & self.infinity
        # The smallest subnormal is two to this power.
        self.lowest_exponent: i32 = 2 - i32(1 << (exponent_bits - 1)) - fraction_bits

    def is_negative(self, x: u64) -> bool:
        return x & self.sign != 0

    def is_zero(self, x: u64) -> bool:
        return x & ~self.sign == 0

    def is_infinite(self, x: u64) -> bool:
        return x & ~self.sign == self.infinity

    def is_nan(self, x: u64) -> bool:
        return x & ~self.sign > self.infinity

    def is_finite(self, x: u64) -> bool:
        return x & ~self.sign < self.infinity

    def signals(self, x: u64) -> u32:
        """The flag that `x` raises if it is a signalling NaN."""
        return INVALID if self.infinity < x & ~self.sign < self.nan else 0

    def signed(self, negative: bool, magnitude: u64) -> u64:
        return magnitude | self.sign if negative else magnitude

    def significand(self, x: u64) -> u64:
        """A finite `x` has the magnitude `significand(x) * 2 ** exponent(x)`."""
        fraction: u64 = x & (self.smallest_normal - 1)
        return fraction | self.smallest_normal if x & self.infinity else fraction

    def exponent(self, x: u64) -> i32:
        field: i32 = i32((x & self.infinity) >> self.fraction_bits)
        return self.lowest_exponent + max(field - 1, 0)

    def box(self, x: u64) -> u64:
        return x | ~self.mask

    def unbox(self, register: u64) -> u64:
        """A scalar operand counts as NaN unless the bits above it are ones."""
        return register & self.mask if register | self.mask == ALL_ONES else self.nan

    def lane(self, register: u64, index: i32) -> u64:
        """Lanes past the end of the register are zero."""
        return register >> (index * self.bits) & self.mask if index * self.bits < 64 else 0


F64: Format = Format(11, 52)
F32: Format = Format(8, 23)
F16: Format = Format(5, 10)
BF16: Format = Format(8, 7)
E5M2: Format = Format(5, 2)
E4M3: Format = Format(4, 3)


def format_of(width: u32, alternate: bool) -> Format:
    if width == Width.DOUBLE:
        return F64
    if width == Width.SINGLE:
        return F32
    if width == Width.HALF:
        return BF16 if alternate else F16
    return E4M3 if alternate else E5M2
