"""What each SSA value of the input has become, whatever its type."""

from collections.abc import Callable, Iterable, Sequence
from typing import cast

from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Attribute, SSAValue

from snitch_lowering.riscv.abi import bit_width
from snitch_lowering.riscv.control import Part
from snitch_lowering.riscv.integers import Comparison, Integers, is_set
from snitch_lowering.riscv.pairs import Pair, Pairs, pair
from snitch_lowering.riscv.registers import Value
from snitch_lowering.riscv.words import Word

Operand = Word | Pair | Comparison | Value
"""A bare `Value` is a float. A buffer is the word of its address."""


def is_pair(value_type: Attribute) -> bool:
    return type(value_type) is IntegerType and value_type.bitwidth > 32


class Operands(dict[SSAValue, Operand]):
    def __init__(self, integers: Integers, pairs: Pairs) -> None:
        self._integers = integers
        self._pairs = pairs
        self.deferred: dict[SSAValue, Callable[[], Value]] = {}
        """Float constants, and floats that arrive in integer registers.

        Made at each use, they are shared and hoisted like any pure work, but hold no register
        before their first use, nor on paths that have none.
        """

    def __missing__(self, value: SSAValue) -> Operand:
        return self.deferred[value]()

    def word(self, value: SSAValue) -> Word:
        """The low 32 bits. Those above a narrower type's own are arbitrary."""
        operand = self[value]
        if type(operand) is Comparison:
            return self._integers.flag(operand)
        return operand.low if type(operand) is Pair else cast(Word, operand)

    def extended(self, value: SSAValue, signed: bool) -> Word:
        return self._integers.extend(self.word(value), bit_width(value.type), signed)

    def pair(self, value: SSAValue, signed: bool = True) -> Pair:
        if isinstance(operand := self[value], Pair):
            return operand
        word = self.extended(value, signed)
        return Pair(word, None) if signed else pair(word, self._integers.constant(0))

    def condition(self, value: SSAValue) -> Comparison:
        operand = self[value]
        return operand if isinstance(operand, Comparison) else is_set(self.extended(value, False))

    def register(self, value: SSAValue) -> Value:
        if isinstance(operand := self[value], Value):
            return operand
        return self._integers.register(self.extended(value, signed=bit_width(value.type) > 1))

    def parts(self, values: Iterable[SSAValue]) -> list[Part]:
        """The values register by register, as they cross branches and calls. An i1 is 0 or 1."""
        parts: list[Part] = []
        for value in values:
            if isinstance(operand := self[value], Value):
                parts.append(operand)
            elif isinstance(operand, Pair):
                parts += self._pairs.halves(operand)
            else:
                one_bit = bit_width(value.type) == 1
                parts.append(self.extended(value, False) if one_bit else self.word(value))
        return parts

    def bind(self, values: Iterable[SSAValue], parts: Sequence[Part]) -> None:
        """The inverse of `parts`."""
        remaining = iter(parts)
        for value in values:
            part = next(remaining)
            if isinstance(part, Value):
                self[value] = part
            elif is_pair(value.type):
                self[value] = pair(part, cast(Word, next(remaining)))
            else:
                self[value] = part.within(0, 1) if bit_width(value.type) == 1 else part
