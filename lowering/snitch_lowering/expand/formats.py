"""The floating-point formats, and how their values sit in a 64-bit FP register."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from xdsl.dialects.builtin import VectorType, bf16, f8E4M3, f8E5M2, f16, f32, f64
from xdsl.ir import Attribute

from snitch_lowering.analysis.arrays import dtype_of, round_to

REGISTER_BITS = 64


@dataclass(frozen=True, eq=False)
class Format:
    type: Attribute
    suffix: str
    """In mnemonics."""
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
        return REGISTER_BITS // self.bits

    def encode(self, value: float) -> int:
        """The bits of the nearest value."""
        return int.from_bytes(
            round_to(np.array(float(value)), dtype_of(self.type)).tobytes(), "little"
        )

    def register_bits(self, value: float, packed: bool) -> int:
        """A register that holds the value in every lane, or once and NaN-boxed."""
        bits = self.encode(value)
        if packed:
            return sum(bits << shift for shift in range(0, REGISTER_BITS, self.bits))
        return (1 << REGISTER_BITS) - (1 << self.bits) + bits


F64 = Format(f64, "d", 64, 53)
F32 = Format(f32, "s", 32, 24)
F16 = Format(f16, "h", 16, 11)
BF16 = Format(bf16, "ah", 16, 8)
E5M2 = Format(f8E5M2, "b", 8, 3)
E4M3 = Format(f8E4M3, "ab", 8, 4)

DIVIDED = (F64, F32, F16)
"""Those for which the divider has run on the RTL."""

_BY_CLASS = {type(format.type): format for format in (F64, F32, F16, BF16, E5M2, E4M3)}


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
