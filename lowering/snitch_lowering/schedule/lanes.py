"""Moving values into and out of the lanes of a packed register."""

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, FloatAttr, VectorType, f16, f32, f64
from xdsl.ir import Attribute, SSAValue

from snitch_lowering.dialects import fpu
from snitch_lowering.expand import vector_type
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.payload import Reduction

LANES: dict[Attribute, int] = {f32: 2, f16: 4}
"""The types that have packed instructions, and how many of each fill a word."""

PAIR = vector_type(f32, 2)


def word_type(element: Attribute) -> Attribute:
    return vector_type(element, LANES[element])


def instruction(build: IndexBuilder, mnemonic: str, result: Attribute, *used: SSAValue) -> SSAValue:
    return build.emit(fpu.InstructionOp(mnemonic, used, result))


def constant(build: IndexBuilder, number: float, of_type: Attribute) -> SSAValue:
    """A scalar constant, or a word with the number in every lane."""
    if not isinstance(of_type, VectorType):
        assert isinstance(of_type, AnyFloat)
        return build.emit(arith.ConstantOp(FloatAttr(number, of_type)))
    lanes = np.full(2, number, "<f4") if of_type == PAIR else np.full(4, number, "<f2")
    return build.emit(fpu.BitsOp(int(lanes.view("<i8")[0]), of_type))


def broadcast(build: IndexBuilder, value: SSAValue, word: Attribute) -> SSAValue:
    """Lane 0 of `value`, which need not be NaN-boxed, in every lane."""
    if word == PAIR:
        return instruction(build, "vfcpka.s.s", word, value, value)
    return instruction(build, "vfadd.r.h", word, constant(build, -0.0, word), value)


def gather(build: IndexBuilder, first: SSAValue, second: SSAValue, lane: int) -> SSAValue:
    """One lane of each of two words of f32, as a word. A NaN loses its bits."""
    if lane == 0:
        return instruction(build, "vfcpka.s.s", PAIR, first, second)
    wide = [instruction(build, "vfcvtu.d.s", f64, word) for word in (first, second)]
    return instruction(build, "vfcpka.s.d", PAIR, *wide)


def reduce_lanes(
    build: IndexBuilder, reduction: Reduction, words: list[SSAValue], starts: list[SSAValue]
) -> list[SSAValue]:
    """Each start value combined with all the lanes of its word, step by step across the list."""

    def combine(left: list[SSAValue], right: list[SSAValue]) -> list[SSAValue]:
        return [build.emit(reduction.combine(*pair)) for pair in zip(left, right, strict=True)]

    def fold_halves(suffix: str, wider: Attribute) -> list[SSAValue]:
        low = [instruction(build, f"vfcvt.{suffix}", wider, word) for word in words]
        high = [instruction(build, f"vfcvtu.{suffix}", wider, word) for word in words]
        return combine(low, high)

    if words[0].type == PAIR and reduction.is_sum:
        if len(starts) > 1 and len(set(starts)) == 1:
            # `vfsum` overwrites its start. A plain move would finish too soon after the last
            # multiply-adds and stall at the write port, so a pack makes the copies.
            shared = broadcast(build, starts[0], PAIR)
            starts = [instruction(build, "vfcpka.s.s", PAIR, shared, word) for word in words]
        pairs = zip(words, starts, strict=True)
        return [instruction(build, "vfsum.s", f32, word, start) for word, start in pairs]
    # There is no shuffle, but a conversion can read either half of a register.
    if words[0].type != PAIR:
        words = fold_halves("s.h", PAIR)
    element = starts[0].type
    mnemonic = "fcvt.s.d" if element == f32 else "fcvt.h.d"
    narrow = [instruction(build, mnemonic, element, value) for value in fold_halves("d.s", f64)]
    return combine(starts, narrow)
