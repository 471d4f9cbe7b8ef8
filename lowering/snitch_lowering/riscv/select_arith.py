"""Selects instructions for the `arith` ops that are left: integer ones, constants and casts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IndexType, IntegerAttr
from xdsl.ir import Operation, SSAValue

from snitch_lowering.analysis.arrays import to_array
from snitch_lowering.dialects.fpu import in_fp_register
from snitch_lowering.riscv.abi import bit_width
from snitch_lowering.riscv.floats import Floats
from snitch_lowering.riscv.integers import Comparison, Integers
from snitch_lowering.riscv.operands import Operand, Operands, is_pair
from snitch_lowering.riscv.pairs import Pair, Pairs
from snitch_lowering.riscv.registers import Value
from snitch_lowering.riscv.words import Word, number

Handler = Callable[[Any], None]

# For each predicate of `arith.cmpi`: the branch condition, and whether the operands swap.
_PREDICATES = (
    *(("eq", False), ("ne", False)),
    *(("lt", False), ("ge", True), ("lt", True), ("ge", False)),
    *(("ltu", False), ("geu", True), ("ltu", True), ("geu", False)),
)


@dataclass
class ArithSelector:
    _operands: Operands
    _integers: Integers
    _pairs: Pairs
    _floats: Floats

    def handlers(self) -> dict[str, Handler]:
        """By the name of the op."""
        table: dict[str, Handler] = {
            "constant": self._constant,
            "cmpi": self._compare,
            "select": self._select,
            "bitcast": self._bitcast,
            "addi": partial(self._wrapping, "add"),
            "subi": partial(self._wrapping, "subtract"),
            "muli": partial(self._wrapping, "multiply"),
            "shli": self._shift_left,
            "addui_extended": self._add_with_carry,
            "floordivsi": partial(self._divide_rounding, True, False),
            "trunci": partial(self._cast, True),
            "index_cast": partial(self._cast, True),
            "index_castui": partial(self._cast, False),
        }
        table |= {f"{name}i": partial(self._bitwise, name) for name in ("and", "or", "xor")}
        for kind, signed in ("si", True), ("ui", False):
            table |= {
                f"shr{kind}": partial(self._shift_right, signed),
                f"div{kind}": partial(self._division, "divide", signed),
                f"rem{kind}": partial(self._division, "remainder", signed),
                f"ceildiv{kind}": partial(self._divide_rounding, signed, True),
                f"min{kind}": partial(self._extreme, False, signed),
                f"max{kind}": partial(self._extreme, True, signed),
                f"mul{kind}_extended": partial(self._multiply_extended, signed),
                f"ext{kind}": partial(self._cast, signed),
            }
        return {f"arith.{name}": handler for name, handler in table.items()}

    def _read(self, op: Operation, signed: bool | None) -> tuple[Any, Any, Any]:
        """`Pairs` or `Integers`, and the two operands for it, extended unless `signed` is None."""
        operands = self._operands
        a, b = (sources := op.operands)[0], sources[1]
        if is_pair(a.type):
            return self._pairs, operands.pair(a), operands.pair(b)
        if signed is None:
            return self._integers, operands.word(a), operands.word(b)
        return self._integers, operands.extended(a, signed), operands.extended(b, signed)

    def _set(self, result: SSAValue, operand: Operand) -> None:
        # Only indices gain from staying sums. Data that is used twice would be summed twice.
        shared = type(result.type) is not IndexType and result.has_more_than_one_use()
        if shared and isinstance(operand, Word):
            operand = self._integers.settled(operand)
        self._operands[result] = operand

    def _constant(self, op: arith.ConstantOp) -> None:
        value, (result,) = op.properties["value"], op.results
        width = bit_width(result.type)
        if type(value) is IntegerAttr:
            integer = value.value.data & 1 if width == 1 else value.value.data
            self._operands[result] = (Pairs if width > 32 else Integers).constant(integer)
            return
        if isinstance(value, FloatAttr):
            data = to_array(value).tobytes()
        else:
            data = cast(DenseIntOrFPElementsAttr, value).data.data
            data *= 8 // len(data)
        bits = int.from_bytes(data, "little")
        self._operands.deferred[result] = partial(self._floats.constant, bits, width)

    def _wrapping(self, method: str, op: Operation) -> None:
        unit, a, b = self._read(op, None)
        self._set(op.results[0], getattr(unit, method)(a, b))

    def _bitwise(self, name: str, op: Operation) -> None:
        for x, y in op.operands, reversed(op.operands):
            comparison, other = self._operands[x], self._operands[y]
            if name == "xor" and isinstance(comparison, Comparison) and other == number(1):
                self._operands[op.results[0]] = comparison.negated()
                return
        unit, a, b = self._read(op, None)
        self._set(op.results[0], unit.bitwise(name, a, b))

    def _shift_left(self, op: arith.ShLIOp) -> None:
        # A shift reads five bits of its amount, so only an i1 needs extending.
        unit, a, amount = self._read(op, False if bit_width(op.result.type) == 1 else None)
        self._set(op.result, unit.shift_left(a, amount))

    def _shift_right(self, signed: bool, op: Operation) -> None:
        unit, a, amount = self._read(op, signed)
        self._set(op.results[0], unit.shift_right(a, amount, signed))

    def _division(self, method: str, signed: bool, op: Operation) -> None:
        unit, a, b = self._read(op, signed)
        self._set(op.results[0], getattr(unit, method)(a, b, signed))

    def _divide_rounding(self, signed: bool, up: bool, op: Operation) -> None:
        unit, a, b = self._read(op, signed)
        zero, one = unit.constant(0), unit.constant(1)
        divisor = b.known if isinstance(b, Word) else b.low.known if b.high is None else None
        if not up and divisor is not None and divisor > 0 and divisor.bit_count() == 1:
            places = unit.constant(divisor.bit_length() - 1)
            self._set(op.results[0], unit.shift_right(a, places, True))
            return
        quotient = unit.divide(a, b, signed)
        rest = unit.subtract(a, unit.multiply(quotient, b))
        # Truncation went the wrong way if it dropped something and the signs agree, or differ.
        step = unit.select(unit.compare("ne", rest, zero), one, zero)
        if signed:
            wrong_way = unit.compare("ge" if up else "lt", unit.bitwise("xor", a, b), zero)
            step = unit.bitwise("and", step, unit.select(wrong_way, one, zero))
        self._set(op.results[0], (unit.add if up else unit.subtract)(quotient, step))

    def _extreme(self, largest: bool, signed: bool, op: Operation) -> None:
        unit, a, b = self._read(op, signed)
        self._set(op.results[0], unit.extreme(a, b, largest, signed))

    def _add_with_carry(self, op: arith.AddUIExtendedOp) -> None:
        unit, a, b = self._read(op, False)
        total, width = unit.add(a, b), bit_width(op.sum.type)
        if width < unit.bits:
            total = unit.extend(total, width, False)
        self._set(op.sum, total)
        self._set(op.overflow, unit.compare("ltu", total, a))

    def _multiply_extended(self, signed: bool, op: Operation) -> None:
        unit, a, b = self._read(op, signed)
        low, high = op.results
        product, width = unit.multiply(a, b), bit_width(low.type)
        self._set(low, product)
        if width == unit.bits:
            self._set(high, unit.multiply_high(a, b, signed))
        else:
            self._set(high, unit.shift_right(product, number(width), signed))

    def _compare(self, op: arith.CmpiOp) -> None:
        condition, swapped = _PREDICATES[op.predicate.value.data]
        signed = condition in ("lt", "ge")
        if condition in ("eq", "ne"):
            # Either extension will do, so take the one that the operands have already.
            found = [self._operands[x] for x in op.operands]
            half = 1 << (bit_width(op.lhs.type) - 1)
            signed = all(isinstance(x, Word) and -half <= x.least <= x.most < half for x in found)
        unit, a, b = self._read(op, signed)
        self._operands[op.result] = unit.compare(condition, *((b, a) if swapped else (a, b)))

    def _select(self, op: arith.SelectOp) -> None:
        operands = self._operands
        test, a, b = operands.condition(op.cond), op.lhs, op.rhs
        if in_fp_register(a.type):
            chosen = self._integers.select_register(test, *map(operands.register, (a, b)))
        elif is_pair(a.type):
            chosen = self._pairs.select(test, operands.pair(a), operands.pair(b))
        else:
            chosen = self._integers.select(test, operands.word(a), operands.word(b))
        operands[op.result] = chosen

    def _cast(self, signed: bool, op: Operation) -> None:
        (source,), (result,) = op.operands, op.results
        if is_pair(result.type):
            self._operands[result] = self._operands.pair(source, signed)
        elif bit_width(result.type) > bit_width(source.type):
            self._operands[result] = self._operands.extended(source, signed)
        elif is_pair(source.type) and isinstance(op, arith.IndexCastOp):
            self._operands[result] = self._pairs.saturated(self._operands.pair(source))
        else:
            self._operands[result] = self._operands.word(source)

    def _bitcast(self, op: arith.BitcastOp) -> None:
        operands, source, width = self._operands, self._operands[op.input], bit_width(op.input.type)
        if isinstance(source, Value) == in_fp_register(op.result.type):
            operands[op.result] = source
        elif isinstance(source, Value):
            operands.bind(op.results, self._floats.to_words(source, width))
        else:
            wide = isinstance(source, Pair)
            parts = self._pairs.halves(source) if wide else [operands.word(op.input)]
            operands[op.result] = self._floats.from_words(parts, width)
