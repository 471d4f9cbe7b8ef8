"""The floating-point formats, and how their values sit in a 64-bit FP register."""

import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import cast

from xdsl.dialects.builtin import BFloat16Type, VectorType, f16, f32, f64
from xdsl.ir import Attribute

REGISTER_BITS = 64


@dataclass(frozen=True, eq=False)
class Format:
    type: Attribute
    suffix: str
    """In mnemonics. bf16 has none: it would need a mode switch, which needs a fence."""
    bits: int
    precision: int
    """Bits of the significand, the hidden one included."""

    @cached_property
    def bias(self) -> int:
        return 2 ** (self.bits - self.precision - 1) - 1

    @cached_property
    def largest(self) -> float:
        return math.ldexp(2 - 2.0 ** (1 - self.precision), self.bias)

    @cached_property
    def smallest_normal(self) -> float:
        return math.ldexp(1, 1 - self.bias)

    @cached_property
    def smallest(self) -> float:
        return math.ldexp(1, 2 - self.bias - self.precision)

    @cached_property
    def word_lanes(self) -> int:
        """How many values one packed instruction works on."""
        return REGISTER_BITS // self.bits if self.suffix else 1

    def encode(self, value: float) -> int:
        """The bits of the nearest value. A bf16 must be exact already."""
        if self is BF16:
            return F32.encode(value) >> 16
        if abs(value) >= self.largest + 2.0 ** (self.bias - self.precision):
            value = math.copysign(math.inf, value)
        layout = {64: "<d", 32: "<f", 16: "<e"}[self.bits]
        return int.from_bytes(struct.pack(layout, value), "little")

    def register_bits(self, value: float, packed: bool) -> int:
        """A register that holds the value in every lane, or once and NaN-boxed."""
        bits = self.encode(value)
        if packed:
            return sum(bits << shift for shift in range(0, REGISTER_BITS, self.bits))
        return (1 << REGISTER_BITS) - (1 << self.bits) + bits


F64 = Format(f64, "d", 64, 53)
F32 = Format(f32, "s", 32, 24)
F16 = Format(f16, "h", 16, 11)
BF16 = Format(BFloat16Type(), "", 16, 8)

_BY_CLASS = {type(format.type): format for format in (F64, F32, F16, BF16)}


def format_of(type_: Attribute) -> Format | None:
    """The format of a float, or of the lanes of a vector of floats."""
    if isinstance(type_, VectorType):
        type_ = cast(VectorType, type_).element_type
    return _BY_CLASS.get(type(type_))


def lanes_of(type_: Attribute) -> int:
    return cast(VectorType, type_).element_count() if isinstance(type_, VectorType) else 1


def vector_type(element: Attribute, lanes: int) -> Attribute:
    """The type of a register that holds this many elements."""
    return element if lanes == 1 else VectorType(element, [lanes])
