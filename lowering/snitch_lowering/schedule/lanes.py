"""Moving values into and out of the lanes of a packed register."""

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, FloatAttr, VectorType, bf16, f8E4M3, f16, f32, f64
from xdsl.ir import Attribute, SSAValue

from snitch_lowering.analysis.multiply_adds import MULTIPLY_ADDS, dot_product
from snitch_lowering.analysis.ranges import wrap
from snitch_lowering.dialects import fpu
from snitch_lowering.expand import format_of, vector_type
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.payload import Reduction

LANES = {row.operand: row.lanes for row in MULTIPLY_ADDS if row.lanes > 1 and not row.carrier}
"""The types that have packed instructions, and how many of each fill a word."""

PAIR = vector_type(f32, 2)


def word_type(element: Attribute) -> Attribute:
    return vector_type(element, LANES[element])


def suffix_of(of_type: Attribute) -> str:
    format = format_of(of_type)
    assert format is not None
    return format.suffix


def instruction(build: IndexBuilder, mnemonic: str, result: Attribute, *used: SSAValue) -> SSAValue:
    return build.emit(fpu.InstructionOp(mnemonic, used, result))


def constant(build: IndexBuilder, number: float, of_type: Attribute) -> SSAValue:
    """A scalar constant, or a word with the number in every lane."""
    if not isinstance(of_type, VectorType):
        assert isinstance(of_type, AnyFloat)
        return build.emit(arith.ConstantOp(FloatAttr(number, of_type)))
    format = format_of(of_type)
    assert format is not None
    return build.emit(fpu.BitsOp(wrap(format.register_bits(number, packed=True), 64), of_type))


def broadcast(build: IndexBuilder, value: SSAValue, word: Attribute) -> SSAValue:
    """Lane 0 of `value`, which need not be NaN-boxed, in every lane."""
    if word == PAIR:
        return instruction(build, "vfcpka.s.s", word, value, value)
    return instruction(
        build, f"vfadd.r.{suffix_of(word)}", word, constant(build, -0.0, word), value
    )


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

    def each(mnemonic: str, result: Attribute, *rows: list[SSAValue]) -> list[SSAValue]:
        return [instruction(build, mnemonic, result, *used) for used in zip(*rows, strict=True)]

    def fold_halves(wider: Attribute) -> list[SSAValue]:
        """There is no shuffle, but a conversion can read either half of a register."""
        formats = f"{suffix_of(wider)}.{suffix_of(words[0].type)}"
        return combine(*(each(f"{half}.{formats}", wider, words) for half in ("vfcvt", "vfcvtu")))

    element = starts[0].type
    if LANES[element] > LANES[f16]:
        words = fold_halves(word_type(bf16 if element == f8E4M3 else f16))
    if words[0].type != PAIR:
        summing = dot_product(f16 if words[0].type == word_type(f16) else bf16, f32)
        if reduction.is_sum and summing is not None and summing.of_terms is not None:
            words = each(summing.of_terms, PAIR, words, [constant(build, -0.0, PAIR)] * len(words))
        else:
            words = fold_halves(PAIR)
    if not reduction.is_sum:
        return combine(starts, each(f"fcvt.{suffix_of(element)}.d", element, fold_halves(f64)))
    if element != f32:
        wide = {
            s: instruction(build, f"fcvt.s.{suffix_of(element)}", f32, s)
            for s in dict.fromkeys(starts)
        }
        starts = [wide[start] for start in starts]
    if len(starts) > 1 and len(set(starts)) == 1:
        # `vfsum` overwrites its start. A plain move would finish too soon after the last
        # multiply-adds and stall at the write port, so a pack makes the copies.
        starts = each("vfcpka.s.s", PAIR, [broadcast(build, starts[0], PAIR)] * len(words), words)
    sums = each("vfsum.s", f32, words, starts)
    return sums if element == f32 else each(f"fcvt.{suffix_of(element)}.s", element, sums)
