"""32-bit integers as sums of products, which become instructions only when a register is needed.

Waiting lets a constant become an address offset, the invariant part of a sum leave its loop, and
a multiple of a loop's index turn into a pointer that is bumped. All of it is exact modulo 2^32.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import groupby
from math import gcd
from typing import NamedTuple

from snitch_lowering.analysis.ranges import INDEX_MAX, INDEX_MIN, wrap
from snitch_lowering.riscv.builder import CodeBuilder, Scope
from snitch_lowering.riscv.instructions import Instruction
from snitch_lowering.riscv.registers import ZERO, Value

Terms = tuple[tuple[Value, int], ...]

WORD_MASK = 0xFFFF_FFFF

_MAX_TERMS = 8
_MAX_INDUCTIONS = 14
"""Each takes a register for the whole loop."""


def fits_immediate(number: int) -> bool:
    return -2048 <= number < 2048


class Word(NamedTuple):
    """`constant` plus each value times its factor, with what is known of it as a signed integer."""

    terms: Terms
    constant: int = 0
    least: int = INDEX_MIN
    most: int = INDEX_MAX
    multiple: int = 1

    @staticmethod
    def of(value: Value, least: int = INDEX_MIN, most: int = INDEX_MAX, multiple: int = 1) -> Word:
        return _word(((value, 1),), 0, least, most, multiple)

    @property
    def known(self) -> int | None:
        return None if self.terms else self.constant

    def within(self, least: int, most: int, multiple: int = 1) -> Word:
        """The same word, of which more is known."""
        least, most = max(least, self.least), min(most, self.most)
        if not self.terms or least > most:
            return self
        multiple = multiple * self.multiple // gcd(multiple, self.multiple)
        return _word(self.terms, self.constant, least, most, multiple)


@lru_cache(maxsize=4096)
def number(constant: int) -> Word:
    constant = wrap(constant)
    return Word((), constant, constant, constant, abs(constant))


def _word(terms: Terms, constant: int, least: int, most: int, multiple: int) -> Word:
    if not terms or least == most:
        return number(least if terms else constant)
    if least < INDEX_MIN or most > INDEX_MAX:
        # It may wrap, which keeps only the powers of two among its divisors.
        least, most, multiple = INDEX_MIN, INDEX_MAX, gcd(multiple, 1 << 31)
    return Word(terms, wrap(constant), least, most, multiple or 1)


def add(a: Word, b: Word) -> Word:
    terms = a.terms or b.terms
    if a.terms and b.terms:
        factors = dict(a.terms)
        for value, factor in b.terms:
            factors[value] = wrap(factors.get(value, 0) + factor)
        terms = tuple(sorted((t for t in factors.items() if t[1]), key=lambda t: t[0].number))
    multiple = gcd(a.multiple, b.multiple)
    return _word(terms, a.constant + b.constant, a.least + b.least, a.most + b.most, multiple)


def scale(a: Word, by: int) -> Word:
    terms = tuple([(value, times) for value, factor in a.terms if (times := wrap(factor * by))])
    least, most = (a.least * by, a.most * by) if by > 0 else (a.most * by, a.least * by)
    return _word(terms, a.constant * by, least, most, a.multiple * abs(by))


def subtract(a: Word, b: Word) -> Word:
    return add(a, scale(b, -1))


class Induction(NamedTuple):
    """A loop parameter that grows by `step`. Both words are asked for outside the loop."""

    start: Callable[[], Word]
    step: Callable[[], Word]


@dataclass
class Inductions:
    """The induction variables of a loop under construction."""

    variables: dict[Value, Induction] = field(default_factory=dict)
    derived: dict[object, list[tuple[int, Value]]] = field(default_factory=dict)
    """By the terms that each stands for, with the constant that it includes."""
    used: set[Value] = field(default_factory=set)
    addresses: set[Value] = field(default_factory=set)
    """Those through which every iteration reaches memory, and which therefore cannot wrap."""


class Words:
    def __init__(self, builder: CodeBuilder) -> None:
        self.builder = builder
        self.inductions: dict[Scope, Inductions] = {}
        self._loop_of: dict[Value, Scope] = {}

    def induction(self, loop: Scope, start: Callable[[], Word], step: Callable[[], Word]) -> Value:
        value = self.builder.fresh(scope=loop)
        self._loop_of[value] = loop
        variables = self.inductions.setdefault(loop, Inductions()).variables
        variables[value] = Induction(cache(start), cache(step))
        return value

    def settled(self, word: Word) -> Word:
        """The same word with its terms summed here, so that later uses share the sum."""
        if not word.terms or (len(word.terms) == 1 and word.terms[0][1] == 1):
            return word
        return Word(((self._sum(word.terms, 0), 1),), *word[1:])

    def bounded(self, word: Word) -> Word:
        return word if len(word.terms) <= _MAX_TERMS else self.settled(word)

    def register(self, word: Word) -> Value:
        if not word.terms:
            return self.builder.integer(word.constant)
        return self._sum(*self._reduce_strength(word.terms, word.constant, as_offset=False))

    def address(self, word: Word) -> tuple[Value, int]:
        """A base and an offset."""
        terms, constant = self._reduce_strength(word.terms, word.constant, as_offset=True)
        offset = wrap(constant, 12)
        base = self._sum(terms, wrap(constant - offset))
        if self._loop_of.get(base) is self.builder.scope:
            self.inductions[self.builder.scope].addresses.add(base)
        return base, offset

    def multiply(self, a: Word, b: Word) -> Word:
        if not a.terms or not b.terms:
            return scale(a, b.constant) if a.terms else scale(b, a.constant)
        corners = [x * y for x in (a.least, a.most) for y in (b.least, b.most)]
        product = self._running_product(a, b) or self._running_product(b, a)
        if product is None:
            product = self.builder.pure("mul", (self.register(a), self.register(b)))
        return Word.of(product, min(corners), max(corners), a.multiple * b.multiple)

    def _running_product(self, index: Word, stride: Word) -> Value | None:
        """`index * stride` as an induction variable, if only `index` changes, and steadily."""
        loop, steady, others = self._split(index.terms)
        if loop is None or others or any(self._inside(value, loop) for value, _ in stride.terms):
            return None
        inductions = self.inductions[loop]
        key = index.terms, index.constant, stride.terms, stride.constant
        if key not in inductions.derived:
            if len(inductions.variables) >= _MAX_INDUCTIONS:
                return None
            start, step = self._progression(loop, steady, index.constant)
            product = self.induction(
                loop, lambda: self.multiply(start(), stride), lambda: self.multiply(step(), stride)
            )
            inductions.derived[key] = [(0, product)]
        return inductions.derived[key][0][1]

    def _inside(self, value: Value, loop: Scope) -> bool:
        return self.builder.home(value).depth >= loop.depth

    def _split(self, terms: Terms) -> tuple[Scope | None, Terms, Terms]:
        """The innermost loop that steps a term, the terms steady in it, and the others."""
        loops = [self._loop_of[value] for value, _ in terms if value in self._loop_of]
        if not loops:
            return None, (), terms
        loop = max(loops, key=lambda scope: scope.depth)
        steady = tuple(t for t in terms if t[0] in self._loop_of or not self._inside(t[0], loop))
        return loop, steady, tuple(term for term in terms if term not in steady)

    def _progression(self, loop: Scope, steady: Terms, constant: int) -> Induction:
        variables = self.inductions[loop].variables

        def start() -> Word:
            total = number(constant)
            for value, factor in steady:
                first = variables[value].start() if value in variables else Word.of(value)
                total = add(total, scale(first, factor))
            return total

        def step() -> Word:
            total = number(0)
            for value, factor in steady:
                if value in variables:
                    total = add(total, scale(variables[value].step(), factor))
            return total

        return Induction(start, step)

    def _reduce_strength(self, terms: Terms, constant: int, as_offset: bool) -> tuple[Terms, int]:
        """Replace the terms that change steadily in a loop by one induction variable."""
        loop, steady, others = self._split(terms)
        if loop is None or (len(steady) == 1 and steady[0][1] == 1):
            return terms, constant
        inductions = self.inductions[loop]
        candidates = inductions.derived.setdefault(steady, [])
        for included, value in candidates:
            if fits_immediate(rest := wrap(constant - included)):
                return ((value, 1), *others), rest
        if len(inductions.variables) >= _MAX_INDUCTIONS:
            return terms, constant
        included = 0 if as_offset and -2048 <= constant < 1024 else constant
        value = self.induction(loop, *self._progression(loop, steady, included))
        candidates.append((included, value))
        return ((value, 1), *others), constant - included

    def _sum(self, terms: Terms, constant: int) -> Value:
        """Add from the outermost loop inwards, so that each partial sum is hoisted all it can."""
        builder = self.builder
        for value, _ in terms:
            if value in self._loop_of:
                self.inductions[self._loop_of[value]].used.add(value)
        if not terms:
            return builder.integer(constant)
        if len(terms) == 1 and terms[0][1] == 1:
            return self._plus(terms[0][0], constant)

        def loops(term: tuple[Value, int]) -> int:
            return builder.home(term[0]).loops

        levels = [list(level) for _, level in groupby(sorted(terms, key=loops), key=loops)]
        total = self._accumulate(ZERO, levels[0])
        if len(levels) > 1:
            total, constant = self._plus(total, constant), 0
        for level in levels[1:]:
            total = self._accumulate(total, level)
        return self._plus(total, constant)

    def _accumulate(self, total: Value, terms: Sequence[tuple[Value, int]]) -> Value:
        scaled = [term for term in terms if abs(term[1]) != 1]
        common = gcd(*(factor for _, factor in scaled))
        if len(scaled) > 1 and any(abs(factor) == common for _, factor in scaled):
            inner = self._accumulate(ZERO, [(value, factor // common) for value, factor in scaled])
            terms = [*(term for term in terms if abs(term[1]) == 1), (inner, common)]
        for value, factor in sorted(terms, key=lambda term: term[1] < 0):
            product = self._times(value, abs(factor))
            if total is ZERO and factor > 0:
                total = product
            else:
                total = self.builder.pure("add" if factor > 0 else "sub", (total, product))
        return total

    def _times(self, value: Value, factor: int) -> Value:
        """Two shifts and a sum are faster than the multiplier, which all harts share."""
        builder = self.builder

        def shifted(power: int) -> Value:
            return builder.pure("slli", (value,), (power.bit_length() - 1,)) if power > 1 else value

        low = factor & -factor
        if factor == low:
            return shifted(factor)
        if (factor - low).bit_count() == 1:
            return builder.pure("add", (shifted(factor - low), shifted(low)))
        if (factor + low).bit_count() == 1:
            return builder.pure("sub", (shifted(factor + low), shifted(low)))
        return builder.pure("mul", (value, builder.integer(factor)))

    def _plus(self, value: Value, constant: int) -> Value:
        builder = self.builder
        if constant == 0:
            return value
        if value.remat is not None and value.remat.mnemonic == "la":
            symbol, offset = value.remat.immediates
            immediates = symbol, wrap(int(offset) + constant)
            return builder.constant(Instruction("la", immediates=immediates))
        if fits_immediate(constant):
            return builder.pure("addi", (value,), (constant,))
        if -4096 <= constant <= 4094:
            half = 2047 if constant > 0 else -2048
            return self._plus(self._plus(value, half), constant - half)
        return builder.pure("add", (value, builder.integer(constant)))
