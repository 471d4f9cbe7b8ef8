"""Moves bits into and out of FP registers: constants and bit casts."""

import struct
from typing import cast

from snitch_lowering.riscv.instructions import HIGH_WORD, JOIN, Instruction
from snitch_lowering.riscv.integers import Integers
from snitch_lowering.riscv.registers import ZERO, Value
from snitch_lowering.riscv.words import WORD_MASK, Word, number
from snitch_lowering.target import Target

POOL_SYMBOL = "__snitch_constants"
_HARTS_SHARING_THE_POOL = 2
"""DRAM serves two loads in 9 cycles. With more harts waiting, 7 instructions are faster."""


def _is_nan32(bits: int) -> bool:
    return bits & 0x7FFF_FFFF > 0x7F80_0000


class Floats:
    def __init__(self, integers: Integers, target: Target, pool: dict[int, int]) -> None:
        """`pool` has the index of each constant that is loaded from memory."""
        self._integers, self._builder = integers, integers.builder
        self._target, self._pool = target, pool

    def _from_word(self, mnemonic: str, word: Word) -> Value:
        """These conversions are sequenced, so they do not drain the FPU's queue."""
        source = self._integers.register(word)
        if source is ZERO:
            return self._builder.constant(Instruction(mnemonic, sources=(ZERO,)), is_float=True)
        return self._builder.pure(mnemonic, (source,), is_float=True)

    def constant(self, bits: int, width: int) -> Value:
        """A register that holds these bits, NaN-boxed if they are fewer than 64."""
        bits = (bits | -(1 << width)) % (1 << 64)
        low, high = bits & WORD_MASK, bits >> 32
        if high == WORD_MASK:
            return self._from_word("fmv.w.x", number(low))
        double = cast(float, struct.unpack("<d", struct.pack("<Q", bits))[0])
        if double.is_integer() and abs(double) < 1 << 31 and bits != 1 << 63:
            return self._from_word("fcvt.d.w", number(int(double)))
        if 2.0**-126 <= abs(double) < 2.0**127 or abs(double) in (0.0, float("inf")):
            single = struct.pack("<f", double)
            if struct.unpack("<f", single)[0] == double:
                narrow = self.constant(int.from_bytes(single, "little"), 32)
                return self._builder.pure("fcvt.d.s", (narrow,), is_float=True)
        harts = self._builder.scope.harts
        crowded = min(len(harts), self._target.compute_harts) > _HARTS_SHARING_THE_POOL
        # Packing would make a half that looks like a NaN canonical.
        packs = self._target.dma_hart not in harts and not _is_nan32(low) and not _is_nan32(high)
        if packs and (crowded or low in (0, high)):
            halves = self.constant(low, 32), self.constant(high, 32)
            return self._builder.pure("vfcpka.s.s", halves, is_float=True)
        if crowded and self._target.dma_hart not in harts:
            return self.from_words([number(low), number(high)], 64)
        pool = self._builder.constant(Instruction("la", immediates=(POOL_SYMBOL, 0)))
        address = Word(((pool, 1),), 8 * self._pool.setdefault(bits, len(self._pool)))
        base, offset = self._integers.address(address)
        return self._builder.pure("fld", (base,), (offset,), is_float=True)

    def from_words(self, parts: list[Word], width: int) -> Value:
        """The float with these bits, low word first."""
        if width < 32:
            parts = [self._integers.bitwise("or", parts[0], number(-(1 << width)))]
        halves = tuple(self._from_word("fmv.w.x", part) for part in parts)
        return halves[0] if width <= 32 else self._builder.pure(JOIN, halves, is_float=True)

    def to_words(self, value: Value, width: int) -> list[Word]:
        mnemonics = ("fmv.x.w", HIGH_WORD) if width > 32 else ("fmv.x.w",)
        return [Word.of(self._builder.pure(mnemonic, (value,))) for mnemonic in mnemonics]
