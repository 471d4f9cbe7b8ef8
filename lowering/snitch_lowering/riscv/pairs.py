"""Operations on 64-bit integers, in two registers or, where the range allows it, in one."""

from __future__ import annotations

from typing import NamedTuple

from snitch_lowering.analysis.ranges import INDEX_MAX, INDEX_MIN
from snitch_lowering.riscv.control import Control
from snitch_lowering.riscv.integers import Comparison, Integers, is_set
from snitch_lowering.riscv.words import Word, number

_ZERO, _ONE = number(0), number(1)


class Pair(NamedTuple):
    low: Word
    high: Word | None
    """None if it is the sign of `low`."""


def pair(low: Word, high: Word) -> Pair:
    redundant = (high.known == 0 and low.least >= 0) or (high.known == -1 and low.most < 0)
    return Pair(low, None if redundant else high)


def _fits(*bounds: int) -> bool:
    return min(bounds) >= INDEX_MIN and max(bounds) <= INDEX_MAX


def _small_unsigned(a: Pair) -> bool:
    return a.low.least >= 0 if a.high is None else a.high.known == 0


def _known(a: Pair) -> int | None:
    if a.low.terms or (a.high is not None and a.high.terms):
        return None
    return a.low.constant if a.high is None else a.high.constant << 32 | a.low.constant % (1 << 32)


class Pairs:
    """The same operations as `Integers`."""

    bits = 64

    def __init__(self, integers: Integers, control: Control) -> None:
        self._words = integers
        self._control = control

    @staticmethod
    def constant(constant: int) -> Pair:
        return pair(number(constant), number(constant >> 32))

    def high(self, a: Pair) -> Word:
        return self._words.sign(a.low) if a.high is None else a.high

    def halves(self, a: Pair) -> list[Word]:
        return [a.low, self.high(a)]

    def saturated(self, a: Pair) -> Word:
        """The nearest signed 32-bit number."""
        if a.high is None:
            return a.low
        w = self._words
        limit = w.bitwise("xor", w.sign(a.high), number(INDEX_MAX))
        return w.select(w.compare("eq", a.high, w.sign(a.low)), a.low, limit)

    def _below(self, a: Word, b: Word) -> Word:
        return self._words.flag(Comparison("ltu", a, b))

    def add(self, a: Pair, b: Pair) -> Pair:
        w = self._words
        low = w.add(a.low, b.low)
        if a.high is b.high is None and _fits(a.low.least + b.low.least, a.low.most + b.low.most):
            return Pair(low, None)
        low = w.settled(low)
        carry = self._below(low, b.low if a.low.terms else a.low)
        return pair(low, w.settled(w.add(w.add(self.high(a), self.high(b)), carry)))

    def subtract(self, a: Pair, b: Pair) -> Pair:
        w = self._words
        low = w.subtract(a.low, b.low)
        if a.high is b.high is None and _fits(a.low.least - b.low.most, a.low.most - b.low.least):
            return Pair(low, None)
        high = w.subtract(w.subtract(self.high(a), self.high(b)), self._below(a.low, b.low))
        return pair(w.settled(low), w.settled(high))

    def multiply(self, a: Pair, b: Pair) -> Pair:
        w = self._words
        x, y = a.low, b.low
        low = w.multiply(x, y)
        if a.high is b.high is None:
            if _fits(*(i * j for i in (x.least, x.most) for j in (y.least, y.most))):
                return Pair(low, None)
            return pair(low, w.multiply_high(x, y, signed=True))
        cross = w.add(w.multiply(x, self.high(b)), w.multiply(self.high(a), y))
        return pair(w.settled(low), w.settled(w.add(w.multiply_high(x, y, signed=False), cross)))

    def multiply_high(self, a: Pair, b: Pair, signed: bool) -> Pair:
        w = self._words
        a0, a1, b0, b1 = (pair(half, _ZERO) for half in (*self.halves(a), *self.halves(b)))
        carry = pair(w.multiply_high(a.low, b.low, signed=False), _ZERO)
        first = self.add(self.multiply(a1, b0), carry)
        second = self.add(self.multiply(a0, b1), pair(first.low, _ZERO))
        total = self.multiply(a1, b1)
        for partial in first, second:
            total = self.add(total, pair(self.high(partial), _ZERO))
        if signed:
            for x, y in (a, b), (b, a):
                total = self.subtract(total, self.bitwise("and", self.sign(x), y))
        return total

    def bitwise(self, name: str, a: Pair, b: Pair) -> Pair:
        low = self._words.bitwise(name, a.low, b.low)
        if a.high is b.high is None:
            return Pair(low, None)
        return pair(low, self._words.bitwise(name, self.high(a), self.high(b)))

    def sign(self, a: Pair) -> Pair:
        return Pair(self._words.sign(a.low if a.high is None else a.high), None)

    def shift_left(self, a: Pair, amount: Pair) -> Pair:
        w, count = self._words, amount.low
        if a.high is None and not count.terms:
            places = count.constant & 63
            if _fits(a.low.least << places, a.low.most << places):
                return Pair(w.shift_left(a.low, count), None)
        low = w.settled(w.shift_left(a.low, count))
        if count.terms:
            carried = w.shift_right(w.shift_right(a.low, _ONE, False), self._other(count), False)
        else:
            carried = w.shift_right(a.low, number(-count.constant), False)
        high = w.shift_left(self.high(a), count)
        if count.terms or count.constant & 31:
            high = w.bitwise("or", high, carried)
        return self.select(self._far(count), pair(_ZERO, low), pair(low, high))

    def shift_right(self, a: Pair, amount: Pair, signed: bool) -> Pair:
        w, count, upper = self._words, amount.low, self.high(a)
        if a.high is None and (signed or a.low.least >= 0) and 0 <= count.least <= count.most < 32:
            return Pair(w.shift_right(a.low, count, signed), None)
        high = w.shift_right(upper, count, signed)
        if count.terms:
            carried = w.shift_left(w.shift_left(upper, _ONE), self._other(count))
        else:
            carried = w.shift_left(upper, number(-count.constant))
        low = w.shift_right(a.low, count, signed=False)
        if count.terms or count.constant & 31:
            low = w.bitwise("or", low, carried)
        far = Pair(high, None) if signed else pair(high, _ZERO)
        return self.select(self._far(count), far, pair(low, high))

    def _other(self, count: Word) -> Word:
        """31 - count, as a shift instruction reads it."""
        return self._words.bitwise("xor", count, number(-1))

    def _far(self, count: Word) -> Comparison:
        return is_set(self._words.bitwise("and", count, number(32)))

    def compare(self, condition: str, a: Pair, b: Pair) -> Comparison:
        w = self._words
        # Sign extension keeps the unsigned order as well as the signed one.
        if a.high is b.high is None:
            return w.compare(condition, a.low, b.low)
        x, y = self.high(a), self.high(b)
        if condition in ("eq", "ne"):
            difference = w.bitwise("or", w.bitwise("xor", a.low, b.low), w.bitwise("xor", x, y))
            return Comparison(condition, difference, _ZERO)
        if b.low.known == 0:
            return w.compare(condition, x, y)
        upper = w.flag(Comparison("lt" + condition[2:], x, y))
        less = is_set(w.select(Comparison("eq", x, y), self._below(a.low, b.low), upper))
        return less if condition.startswith("lt") else less.negated()

    def select(self, comparison: Comparison, a: Pair, b: Pair) -> Pair:
        if (answer := comparison.decided()) is not None:
            return a if answer else b
        low = self._words.select(comparison, a.low, b.low)
        if a.high is b.high is None:
            return Pair(low, None)
        return pair(low, self._words.select(comparison, self.high(a), self.high(b)))

    def extreme(self, a: Pair, b: Pair, largest: bool, signed: bool) -> Pair:
        if a.high is b.high is None:
            return Pair(self._words.extreme(a.low, b.low, largest, signed), None)
        less = self.compare("lt" if signed else "ltu", a, b)
        chosen = self.select(less, *((b, a) if largest else (a, b)))
        # A clamp leaves a range that later operations can use.
        for x, y in (a, b), (b, a):
            if x.high is None and x.low.least >= 0 and not largest:
                if not signed or self.high(y).least >= 0:
                    return Pair(chosen.low.within(0, x.low.most), None)
            elif x.high is None and x.low.least >= 0 and signed:
                return pair(chosen.low, self.high(chosen).within(0, INDEX_MAX))
        return chosen

    def divide(self, a: Pair, b: Pair, signed: bool) -> Pair:
        return self._divide(a, b, signed, want_remainder=False)

    def remainder(self, a: Pair, b: Pair, signed: bool) -> Pair:
        return self._divide(a, b, signed, want_remainder=True)

    def _divide(self, a: Pair, b: Pair, signed: bool, want_remainder: bool) -> Pair:
        w = self._words
        narrow = w.remainder if want_remainder else w.divide
        if _small_unsigned(a) and _small_unsigned(b):
            return pair(narrow(a.low, b.low, False), _ZERO)
        if signed and a.high is b.high is None and (a.low.least > INDEX_MIN or b.low.least >= 0):
            return Pair(narrow(a.low, b.low, True), None)
        if signed:
            a_sign, b_sign = self.sign(a), self.sign(b)
            magnitudes = self._negate_if(a, a_sign), self._negate_if(b, b_sign)
            answer = self._divide(*magnitudes, False, want_remainder)
            sign = a_sign if want_remainder else self.bitwise("xor", a_sign, b_sign)
            return self._negate_if(answer, sign)
        if (divisor := _known(b)) is not None and divisor > 0 and divisor.bit_count() == 1:
            if want_remainder:
                return self.bitwise("and", a, self.constant(divisor - 1))
            return self.shift_right(a, self.constant(divisor.bit_length() - 1), signed=False)
        low, high = self._control.branch(
            is_set(w.bitwise("or", self.high(a), self.high(b))),
            lambda: self._long_division(a, b)[2 * want_remainder :][:2],
            lambda: [narrow(a.low, b.low, False), _ZERO],
        )
        return pair(low, high)

    def _negate_if(self, a: Pair, sign: Pair) -> Pair:
        return self.subtract(self.bitwise("xor", a, sign), sign)

    def _long_division(self, a: Pair, b: Pair) -> list[Word]:
        """The halves of the unsigned quotient, then of the remainder, a bit in each of 64 steps.

        The dividend's bits move into the remainder as the quotient's take their place. The
        remainder never exceeds the bits taken so far, so doubling it cannot overflow.
        """
        w, one = self._words, self.constant(1)

        def step(state: list[Word]) -> tuple[list[Word], Comparison]:
            bits, rest, left = Pair(*state[:2]), Pair(*state[2:4]), w.add(state[4], number(-1))
            top = self.shift_right(bits, self.constant(63), signed=False)
            rest = self.bitwise("or", self.shift_left(rest, one), top)
            bits = self.shift_left(bits, one)
            fits = self.compare("geu", rest, b)
            rest = self.select(fits, self.subtract(rest, b), rest)
            low = w.add(bits.low, w.flag(fits))
            return [low, self.high(bits), *self.halves(rest), left], is_set(left)

        start = [*self.halves(a), _ZERO, _ZERO, number(64)]
        return self._control.repeat(start, step)[:4]
