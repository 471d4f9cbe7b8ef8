"""Integer values whose operators emit `arith` ops."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, SSAValue

from snitch_lowering.analysis.ranges import wrap
from snitch_lowering.expand.builder import FpuBuilder

INDEX_BITS = 32


def width_of(type_: Attribute) -> int:
    if isinstance(type_, IndexType):
        return INDEX_BITS
    assert isinstance(type_, IntegerType)
    return type_.bitwidth


@dataclass(frozen=True, eq=False)
class Int:
    """A signless integer. `>>` shifts zeros in."""

    builder: FpuBuilder
    value: SSAValue

    @staticmethod
    def constant(builder: FpuBuilder, number: int, type_: Attribute) -> Int:
        assert isinstance(type_, IntegerType | IndexType)
        signed = wrap(number, width_of(type_))
        key = ("integer", signed, type_)
        return Int(builder, builder.once(key, lambda: arith.ConstantOp(IntegerAttr(signed, type_))))

    @property
    def width(self) -> int:
        return width_of(self.value.type)

    def like(self, other: Int | int) -> Int:
        if isinstance(other, Int):
            return other
        return Int.constant(self.builder, other, self.value.type)

    def _binary(self, kind: type[arith.SignlessIntegerBinaryOperation], other: Int | int) -> Int:
        operands = self.value, self.like(other).value
        return Int(self.builder, self.builder.once((kind, *operands), lambda: kind(*operands)))

    def __add__(self, other: Int | int) -> Int:
        return self._binary(arith.AddiOp, other)

    def __sub__(self, other: Int | int) -> Int:
        return self._binary(arith.SubiOp, other)

    def __mul__(self, other: Int | int) -> Int:
        return self._binary(arith.MuliOp, other)

    def __and__(self, other: Int | int) -> Int:
        return self._binary(arith.AndIOp, other)

    def __or__(self, other: Int | int) -> Int:
        return self._binary(arith.OrIOp, other)

    def __xor__(self, other: Int | int) -> Int:
        return self._binary(arith.XOrIOp, other)

    def __lshift__(self, other: int) -> Int:
        return self._binary(arith.ShLIOp, other)

    def __rshift__(self, other: int) -> Int:
        return self._binary(arith.ShRUIOp, other)

    def __invert__(self) -> Int:
        return self ^ -1

    def sign(self) -> Int:
        """-1 if negative, else 0."""
        return self._binary(arith.ShRSIOp, self.width - 1)

    def compare(self, predicate: str, other: Int | int) -> Int:
        op = arith.CmpiOp(self.value, self.like(other).value, predicate)
        return Int(self.builder, self.builder.insert(op)[0])

    def choose(self, if_true: Int, if_false: Int) -> Int:
        op = arith.SelectOp(self.value, if_true.value, if_false.value)
        return Int(self.builder, self.builder.insert(op)[0])

    def cast(self, type_: Attribute, signed: bool) -> Int:
        """Truncate or extend to another integer type or `index`."""
        if type_ == self.value.type:
            return self
        word = IntegerType(INDEX_BITS)
        if isinstance(self.value.type, IndexType):
            plain = self.builder.insert(arith.IndexCastOp(self.value, word))[0]
            return Int(self.builder, plain).cast(type_, signed)
        if isinstance(type_, IndexType):
            op = arith.IndexCastOp(self.cast(word, signed).value, type_)
        else:
            assert isinstance(type_, IntegerType)
            extension = arith.ExtSIOp if signed else arith.ExtUIOp
            op = (arith.TruncIOp if width_of(type_) < self.width else extension)(self.value, type_)
        return Int(self.builder, self.builder.insert(op)[0])
