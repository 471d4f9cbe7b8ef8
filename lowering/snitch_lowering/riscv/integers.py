"""Operations on 32-bit integers. None of them traps, whatever its operands."""

from __future__ import annotations

import operator
from math import gcd
from typing import NamedTuple

from snitch_lowering.analysis.ranges import INDEX_MAX, INDEX_MIN, wrap
from snitch_lowering.riscv import words
from snitch_lowering.riscv.code import NEGATED, Test
from snitch_lowering.riscv.instructions import SELECT
from snitch_lowering.riscv.registers import ZERO, Value
from snitch_lowering.riscv.words import WORD_MASK, Word, Words, fits_immediate, number

_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


class Comparison(NamedTuple):
    """A truth value that is not computed yet, since a branch can often test it directly."""

    condition: str
    left: Word
    right: Word

    def negated(self) -> Comparison:
        return self._replace(condition=NEGATED[self.condition])

    def decided(self) -> bool | None:
        condition, a, b = self
        if condition in ("ne", "ge", "geu"):
            answer = self.negated().decided()
            return None if answer is None else not answer
        if a.terms == b.terms and (condition == "eq" or a.constant == b.constant):
            return condition == "eq" and a.constant == b.constant
        if condition == "eq":
            return False if a.most < b.least or b.most < a.least else None
        (a_least, a_most), (b_least, b_most) = (_range(x, condition == "lt") for x in (a, b))
        if a_most < b_least:
            return True
        return False if a_least >= b_most else None


def _range(word: Word, signed: bool) -> tuple[int, int]:
    if signed or word.least >= 0:
        return word.least, word.most
    return (word.least & WORD_MASK, word.most & WORD_MASK) if word.most < 0 else (0, WORD_MASK)


def is_set(flag: Word) -> Comparison:
    return Comparison("ne", flag, number(0))


def either(value: Value, a: Word, b: Word) -> Word:
    """`value`, which equals `a` or `b`."""
    return Word.of(value, min(a.least, b.least), max(a.most, b.most), gcd(a.multiple, b.multiple))


class Integers(Words):
    bits = 32
    constant = staticmethod(number)

    def add(self, a: Word, b: Word) -> Word:
        return self.bounded(words.add(a, b))

    def subtract(self, a: Word, b: Word) -> Word:
        return self.bounded(words.subtract(a, b))

    def _binary(self, mnemonic: str, a: Word, b: Word) -> Value:
        return self.builder.pure(mnemonic, (self.register(a), self.register(b)))

    def _immediate(self, mnemonic: str, a: Word, immediate: int) -> Value:
        return self.builder.pure(mnemonic, (self.register(a),), (immediate,))

    def extend(self, a: Word, bits: int, signed: bool) -> Word:
        """Fill the upper bits. Narrower types leave them arbitrary until an operation cares."""
        least = -(1 << (bits - 1)) if signed else 0
        if bits >= 32 or (least <= a.least and a.most < least + (1 << bits)):
            return a
        if not signed and (bits < 12 or not a.terms):
            return self.bitwise("and", a, number((1 << bits) - 1))
        if bits == 1:
            return words.scale(self.extend(a, 1, signed=False), -1)
        shift = number(32 - bits)
        return self.shift_right(self.settled(self.shift_left(a, shift)), shift, signed)

    def bitwise(self, name: str, a: Word, b: Word) -> Word:
        if not a.terms:
            a, b = b, a
        if not a.terms:
            return number(_BITWISE[name](a.constant, b.constant))
        span = 1 << max(abs(bound).bit_length() for bound in (a.least, a.most, b.least, b.most))
        least, most, multiple = (0 if min(a.least, b.least) >= 0 else -span), span - 1, 1
        if name == "and":
            multiple = max(a.multiple & -a.multiple, b.multiple & -b.multiple)
            if limits := [x.most for x in (a, b) if x.least >= 0]:
                least, most = 0, min(limits)
        if (mask := b.known) is None:
            return Word.of(self._binary(name, a, b), least, most, multiple)
        if name != "and" and mask == 0:
            return a
        if name == "and":
            possible = (1 << a.most.bit_length()) - 1 if a.least >= 0 else -1
            possible &= -(a.multiple & -a.multiple)
            if possible & mask in (0, possible):
                return a if possible & mask else number(0)
        if fits_immediate(mask):
            return Word.of(self._immediate(name + "i", a, mask), least, most, multiple)
        return Word.of(self._binary(name, a, b), least, most, multiple)

    def shift_left(self, a: Word, amount: Word) -> Word:
        if amount.terms:
            return Word.of(self._binary("sll", a, amount))
        return words.scale(a, 1 << (amount.constant & 31))

    def shift_right(self, a: Word, amount: Word, signed: bool) -> Word:
        least, most = _range(a, signed)
        mnemonic = "sra" if signed else "srl"
        if amount.terms:
            return Word.of(self._binary(mnemonic, a, amount), min(least, 0), max(most, 0))
        if (count := amount.constant & 31) == 0:
            return a
        if least >> count == most >> count:
            return number(least >> count)
        multiple = a.multiple >> count if a.multiple % (1 << count) == 0 and a.least >= 0 else 1
        shifted = self._immediate(mnemonic + "i", a, count)
        return Word.of(shifted, least >> count, most >> count, multiple)

    def sign(self, a: Word) -> Word:
        return self.shift_right(a, number(31), signed=True)

    def multiply_high(self, a: Word, b: Word, signed: bool) -> Word:
        corners = [x * y >> 32 for x in _range(a, signed) for y in _range(b, signed)]
        if min(corners) == max(corners):
            return number(corners[0])
        product = self._binary("mulh" if signed else "mulhu", a, b)
        return Word.of(product, min(corners), max(corners))

    def divide(self, a: Word, b: Word, signed: bool) -> Word:
        """Rounded toward zero."""
        signed = signed and (a.least < 0 or b.least < 0)
        least, most = _range(a, signed)
        if b.terms or b.constant == 0:
            quotient = self._divider("div", a, b, signed, by_one=a)
            if b.least <= 0:
                return Word.of(quotient)
            lowest = least // b.most if least >= 0 else least
            return Word.of(quotient, lowest, max(most, 0) // b.least)
        divisor = b.constant if signed else b.constant & WORD_MASK
        if divisor < 0:
            return words.scale(self._divide_signed(a, -divisor), -1)
        if signed or divisor == 1:
            return self._divide_signed(a, divisor)
        multiple = a.multiple // divisor if a.multiple % divisor == 0 and a.least >= 0 else 1
        return self._divide_unsigned(a, divisor).within(least // divisor, most // divisor, multiple)

    def _divider(self, mnemonic: str, a: Word, b: Word, signed: bool, by_one: Word) -> Value:
        """The signed divider gets -1 / 1 wrong (docs/hardware.md#instructions)."""
        result = self._binary(mnemonic if signed else mnemonic + "u", a, b)
        if not signed or not a.least <= -1 <= a.most:
            return result
        return self.select_register(Comparison("eq", b, number(1)), self.register(by_one), result)

    def _divide_unsigned(self, a: Word, divisor: int) -> Word:
        """Multiply by a reciprocal that is rounded up by too little to change any quotient."""
        least, most = _range(a, signed=False)
        if least // divisor == most // divisor:
            return number(least // divisor)
        log = (divisor - 1).bit_length()
        if divisor.bit_count() == 1:
            return self.shift_right(a, number(log), signed=False)
        for shift in range(log):
            reciprocal, excess = divmod(-(1 << (32 + shift)), divisor)
            if excess * most < 1 << (32 + shift):
                high = self.multiply_high(a, number(-reciprocal), signed=False)
                return self.shift_right(high, number(shift), signed=False)
        # The reciprocal has 33 bits: its top bit adds `a`, halved first so as not to overflow.
        high = self.multiply_high(a, number((1 << (32 + log)) // divisor + 1), signed=False)
        half = self.shift_right(self.subtract(a, high), number(1), signed=False)
        return self.shift_right(self.add(half, high), number(log - 1), signed=False)

    def _divide_signed(self, a: Word, divisor: int) -> Word:
        if a.least >= 0 or divisor == 1:
            return a if divisor == 1 else self._divide_unsigned(a, divisor)
        log = (divisor - 1).bit_length()
        if divisor.bit_count() == 1:
            bias = self.shift_right(self.sign(a), number(32 - log), signed=False)
            quotient = self.shift_right(self.add(a, bias), number(log), signed=True)
        else:
            high = self.multiply_high(a, number((1 << (31 + log)) // divisor + 1), signed=True)
            floor = self.shift_right(self.add(high, a), number(log - 1), signed=True)
            quotient = self.subtract(floor, self.sign(a))
        return self.settled(quotient.within(a.least // divisor, -(-a.most // divisor)))

    def remainder(self, a: Word, b: Word, signed: bool) -> Word:
        signed = signed and (a.least < 0 or b.least < 0)
        if b.terms or b.constant == 0:
            rest = Word.of(self._divider("rem", a, b, signed, by_one=number(0)))
        elif not signed and (b.constant & WORD_MASK).bit_count() == 1:
            rest = self.bitwise("and", a, number(b.constant - 1))
        else:
            rest = self.subtract(a, self.multiply(self.divide(a, b, signed), b))
        if b.least <= 0:
            return rest
        multiple = gcd(a.multiple, b.multiple) if a.least >= 0 else 1
        return rest.within(1 - b.most if signed else 0, b.most - 1, multiple)

    def compare(self, condition: str, a: Word, b: Word) -> Comparison:
        """Compare with zero where that is the same, since zero needs no register."""
        if condition in ("lt", "ge") and b.known == 1:
            return Comparison(NEGATED[condition], number(0), a)
        if condition in ("lt", "ge") and a.known == -1:
            return Comparison(NEGATED[condition], b, number(0))
        return Comparison(condition, a, b)

    def test(self, comparison: Comparison) -> Test:
        condition, a, b = comparison
        return Test(condition, self.register(a), self.register(b))

    def flag(self, comparison: Comparison) -> Word:
        """1 if the comparison holds, else 0."""
        if (answer := comparison.decided()) is not None:
            return number(answer)
        condition, a, b = comparison
        if condition in ("eq", "ne"):
            difference = self.subtract(a, b) if a.terms else self.subtract(b, a)
            if condition == "eq":
                return Word.of(self._immediate("sltiu", difference, 1), 0, 1)
            if difference.least == 0 and difference.most == 1:
                return difference
            return Word.of(self.builder.pure("sltu", (ZERO, self.register(difference))), 0, 1)
        suffix = condition[2:]
        if condition.startswith("ge"):
            if not a.terms and a.constant != (-1 if suffix else INDEX_MAX):
                return self.flag(Comparison("lt" + suffix, b, number(a.constant + 1)))
            return self.bitwise("xor", self.flag(comparison.negated()), number(1))
        if not b.terms and fits_immediate(b.constant):
            return Word.of(self._immediate("slti" + suffix, a, b.constant), 0, 1)
        return Word.of(self._binary("slt" + suffix, a, b), 0, 1)

    def select_register(self, comparison: Comparison, a: Value, b: Value) -> Value:
        answer = comparison.decided()
        if a is b or answer:
            return a
        if answer is not None:
            return b
        test = self.test(comparison)
        sources = test.left, test.right, a, b
        return self.builder.pure(SELECT, sources, (test.condition,), a.is_float)

    def select(self, comparison: Comparison, a: Word, b: Word) -> Word:
        if (answer := comparison.decided()) is not None:
            return a if answer else b
        if not a.terms and not b.terms and abs(step := wrap(a.constant - b.constant)) <= 1:
            return words.add(b, words.scale(self.flag(comparison), step))
        return either(self.select_register(comparison, self.register(a), self.register(b)), a, b)

    def extreme(self, a: Word, b: Word, largest: bool, signed: bool) -> Word:
        # Either may be chosen when they are equal, and one of the two ways may be decided.
        less, more = (Comparison("lt" if signed else "ltu", *pair) for pair in ((a, b), (b, a)))
        if more.decided() is False:
            return b if largest else a
        chosen = self.select(less, *((b, a) if largest else (a, b)))
        pick = max if largest else min
        least, most = map(pick, _range(a, signed), _range(b, signed))
        if least >= INDEX_MIN and most <= INDEX_MAX and chosen.terms and chosen not in (a, b):
            return chosen._replace(least=least, most=most)
        return chosen
