"""Floating-point values whose operators emit instructions, for any format and lane count."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cache

from xdsl.ir import Attribute, SSAValue

from snitch_lowering.expand.builder import FpuBuilder
from snitch_lowering.expand.formats import F32, F64, Format, vector_type


@cache
def register_type(format: Format, lanes: int) -> Attribute:
    return vector_type(format.type, min(lanes, format.word_lanes))


@dataclass(eq=False, slots=True)
class Float:
    """`lanes` values of one format, in as many registers as they need.

    A value of one lane, or a Python number, may meet a value of several and is then broadcast.
    Lanes that do not fill their register leave anything in the rest of it.
    """

    builder: FpuBuilder
    format: Format
    lanes: int
    registers: tuple[SSAValue, ...]
    known: float | None = None
    """The value of every lane, if this is a constant."""
    negation_of: Float | None = None
    """Lets a user fold the negation into its own instruction."""

    @staticmethod
    def constant(builder: FpuBuilder, format: Format, value: float, lanes: int = 1) -> Float:
        packed = min(lanes, format.word_lanes) > 1
        register = builder.bits(format.register_bits(value, packed), register_type(format, lanes))
        count = max(lanes // format.word_lanes, 1)
        return Float(builder, format, lanes, (register,) * count, float(value))

    @property
    def packed(self) -> bool:
        return self.lanes > 1 and self.format is not F64

    @property
    def words(self) -> list[SSAValue]:
        """The registers, under the type of this value."""
        of_type = register_type(self.format, self.lanes)
        return [self.builder.retyped(register, of_type) for register in self.registers]

    @property
    def register(self) -> SSAValue:
        (register,) = self.words
        return register

    def holding(self, *registers: SSAValue) -> Float:
        """Another value of this format and lane count."""
        return Float(self.builder, self.format, self.lanes, registers)

    def like(self, value: Operand) -> Float:
        """A number as a constant of this format; a `Float` as it is."""
        if isinstance(value, Float):
            return value
        return Float.constant(self.builder, self.format, value)

    def spread(self, lanes: int) -> Float:
        if lanes == self.lanes:
            return self
        assert self.lanes == 1
        if self.known is not None:
            return Float.constant(self.builder, self.format, self.known, lanes)
        (register,) = self.registers
        packed = register_type(self.format, lanes)
        if self.format is F32:
            register = self.builder.instruction("vfcpka.s.s", (register, register), packed)
        elif self.format is not F64:
            ones = Float.constant(self.builder, self.format, 1, lanes).words[0]
            register = self.builder.instruction(
                f"vfmul.r.{self.format.suffix}", (ones, register), packed
            )
        count = max(lanes // self.format.word_lanes, 1)
        return Float(self.builder, self.format, lanes, (register,) * count)

    def __add__(self, other: Operand) -> Float:
        if isinstance(other, Float) and other.negation_of is not None:
            return apply("sub", self, other.negation_of)
        if self.negation_of is not None:
            return apply("sub", other, self.negation_of)
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Float:
        if not isinstance(other, Float):
            return apply("sub", self, other)
        if other.negation_of is not None:
            return apply("add", self, other.negation_of)
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> Float:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Float:
        if isinstance(other, Float):
            return apply("mul", self, other)
        if other == 1:
            return self
        if self.negation_of is not None:
            return self.negation_of * -other
        return apply("mul", self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Float:
        if self.negation_of is not None:
            return self.negation_of
        if self.known is not None and not math.isnan(self.known):
            return Float.constant(self.builder, self.format, -self.known, self.lanes)
        return replace(apply("sgnjn", self, self), negation_of=self)

    def __abs__(self) -> Float:
        value = self.negation_of or self
        return apply("sgnjx", value, value)


Operand = Float | float


def known(value: Operand) -> float | None:
    return value.known if isinstance(value, Float) else value


def aligned(*operands: Operand) -> list[Float]:
    """The operands as values of one format and lane count."""
    widest = max((x for x in operands if isinstance(x, Float)), key=lambda x: x.lanes)
    return [
        x.spread(widest.lanes)
        if isinstance(x, Float)
        else Float.constant(widest.builder, widest.format, x, widest.lanes)
        for x in operands
    ]


def each_register(
    mnemonic: str, format: Format, *operands: Float, rounding: str | None = None
) -> Float:
    """One instruction for each register of the operands, with a result in `format`."""
    builder, lanes = operands[0].builder, operands[0].lanes
    result = register_type(format, lanes)
    rows = zip(*(operand.registers for operand in operands), strict=True)
    registers = tuple(builder.instruction(mnemonic, row, result, rounding) for row in rows)
    return Float(builder, format, lanes, registers)


def apply(operation: str, *operands: Operand, rounding: str | None = None) -> Float:
    """The scalar or packed instruction for an operation such as `add`."""
    values = aligned(*operands)
    first = values[0]
    assert all(value.format is first.format for value in values)
    mnemonic = f"{'vf' if first.packed else 'f'}{operation}.{first.format.suffix}"
    return each_register(mnemonic, first.format, *values, rounding=rounding)


def _signed(value: Operand) -> tuple[bool, Operand]:
    """Whether the value is a negation, and of what."""
    if isinstance(value, Float) and value.negation_of is not None:
        return True, value.negation_of
    return False, value


def fma(a: Operand, b: Operand, c: Operand, rounding: str | None = None) -> Float:
    """a * b + c, rounded once. When packed, it costs a copy of `c` unless `c` dies here."""
    (minus_a, a), (minus_b, b) = _signed(a), _signed(b)
    subtracts = minus_a != minus_b
    if any(isinstance(x, Float) and x.packed for x in (a, b, c)):
        return apply("mre" if subtracts else "mac", a, b, c)
    minus_c, c = _signed(c)
    operation = (("madd", "msub"), ("nmsub", "nmadd"))[subtracts][minus_c]
    return apply(operation, a, b, c, rounding=rounding)


def multiply_add(a: Float, b: Operand, c: float) -> Float:
    """a * b + c where either rounding will do: a packed `fma` would only add a copy of `c`."""
    return a * b + c if a.packed else fma(a, b, c)


def fmin(a: Operand, b: Operand) -> Float:
    """The smaller, with -0.0 below 0.0. A NaN is ignored unless both are NaN."""
    return apply("min", a, b)


def fmax(a: Operand, b: Operand) -> Float:
    """The larger, with 0.0 above -0.0. A NaN is ignored unless both are NaN."""
    return apply("max", a, b)


def clamp(x: Float, low: Operand, high: Operand) -> Float:
    """A NaN becomes `low`."""
    return fmin(fmax(x, low), high)


def copysign(magnitude: Operand, sign: Float) -> Float:
    negated, source = _signed(sign)
    return apply("sgnjn" if negated else "sgnj", magnitude, source)


def flip_sign(value: Operand, sign: Float) -> Float:
    """The value, negated where `sign` has its sign bit set."""
    return apply("sgnjx", value, sign)
