"""8-bit integers as the FPU can stream them: the integer n is held as the f16 n * 2^-24.

That is the subnormal whose bits are n. Up to 2048 these have the spacing 2^-24, so converting a
float to f16 *is* rounding it to the nearest even integer, and sums of them are exact. A quantizer

    q = fptosi(clamp(roundeven(x / scale) + zero))

so becomes `clamp(truncf(x / (scale * 2^24)))`, which is packed. It carries q - zero, which is what
a dequantizer asks for, and the integers themselves are never made.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from math import inf
from typing import NamedTuple

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import IntegerType, f16, f32, f64, i8
from xdsl.ir import Attribute, Operation, SSAValue

from snitch_lowering.analysis.arithmetic import EXACT_ATTRIBUTE
from snitch_lowering.analysis.indexing import Element, is_expressible, through_views
from snitch_lowering.analysis.layouts import tensor_of
from snitch_lowering.analysis.operations import RESHAPES, element_of
from snitch_lowering.analysis.polynomial import loop
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.graph.formulas import (
    Call,
    Formula,
    Number,
    at,
    call,
    converted,
    elements_in,
    extremum,
    formula_of,
    is_call,
    loops_of,
    opened,
    tensor_from,
    type_of,
)
from snitch_lowering.graph.structured import Structured
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

UNIT = 2.0**-24
_LARGEST = 2048
_EXTENSIONS = {"extsi": True, "sitofp": True, "extui": False, "uitofp": False}
"""Each with whether it takes its operand as signed."""
_SUMS = {"addi": 1, "addf": 1, "subi": -1, "subf": -1}


def identity(sizes: Sizes) -> Sizes:
    return tuple(map(loop, range(len(sizes))))


@dataclass(frozen=True)
class Carried:
    """An integer from `least` to `most`, times the `scales`."""

    terms: tuple[tuple[int, Formula], ...]
    """Carriers with their signs. They and `constant` add up to the integer."""
    constant: int
    least: int
    most: int
    scales: tuple[Formula, ...] = ()
    is_quantizer: bool = False
    """It comes from floats, so the carrier is cheaper to have than the integer."""

    @property
    def largest(self) -> int:
        return max(-self.least, self.most)

    def plus(self, other: Carried, sign: int) -> Carried | None:
        terms = list(self.terms)
        for own, term in other.terms:
            if (-own * sign, term) in terms:
                terms.remove((-own * sign, term))
            else:
                terms.append((own * sign, term))
        low, high = sorted((sign * other.least, sign * other.most))
        constant, cheap = (
            self.constant + sign * other.constant,
            self.is_quantizer or other.is_quantizer,
        )
        total = Carried(tuple(terms), constant, self.least + low, self.most + high, (), cheap)
        # No partial sum may be rounded, in whatever order the terms are added.
        exact = 256 * 2 * len(terms) + abs(constant) <= _LARGEST and total.largest <= 512
        return total if exact and not (self.scales or other.scales) else None

    @property
    def carrier(self) -> Formula:
        constant: Formula = Number(self.constant * UNIT, f16)
        terms = sorted(self.terms, key=lambda term: -term[0])
        first = terms.pop(0)[1] if terms and terms[0][0] > 0 and not self.constant else constant
        return reduce(lambda a, b: call("addf" if b[0] > 0 else "subf", a, b[1]), terms, first)

    def moved(self, loops: Sizes) -> Carried:
        terms = tuple((sign, at(term, loops)) for sign, term in self.terms)
        return replace(self, terms=terms, scales=tuple(at(scale, loops) for scale in self.scales))


class Rounding(NamedTuple):
    """A float on its way to the nearest integer from `low` to `high`, as its carrier."""

    carrier: Formula
    low: float = -inf
    high: float = inf


def _exactly(steps: Formula) -> Rounding:
    """Scaling by a power of two changes no rounding, but where the result is 0 anyway."""
    if type_of(steps) not in (f32, f64):
        steps = call("extf", steps, to=f32)
    divisor = steps.operands[1] if is_call(steps, "divf") else None
    if isinstance(steps, Call) and isinstance(divisor, Number) and abs(divisor.value) < 2.0**100:
        scaled = replace(
            steps, operands=(steps.operands[0], Number(divisor.value / UNIT, divisor.type))
        )
    else:
        scaled = call("mulf", steps, UNIT)
    return Rounding(replace(call("truncf", scaled, to=f16), marks=(EXACT_ATTRIBUTE,)))


def _fits(found: Carried, width: int, signed: bool) -> bool:
    least = -(1 << width - 1) if signed else 0
    return least <= found.least and found.most < least + (1 << width)


def _byte(value: Formula, signed: bool) -> Carried:
    carrier = call("mulf", call("sitofp" if signed else "uitofp", value, to=f16), UNIT)
    return Carried(((1, carrier),), 0, -128 * signed, 255 - 128 * signed)


class Carriers:
    """Finds which values are small integers, and builds their carriers beside them."""

    def __init__(
        self,
        shapes: Shapes,
        requantized: Callable[[Formula, TensorBuilder, Sizes], Rounding | None],
    ) -> None:
        """`requantized` may know a cheaper way to round a float."""
        self.shapes, self._requantized = shapes, requantized
        self._tensors: dict[tuple[SSAValue, bool], Carried] = {}
        """In terms of the tensor's indices, by whether its integers are taken as signed."""

    def visit(self, op: Operation) -> None:
        """Note the result of an op, whose operands have been visited."""
        result, builder = op.results[0], TensorBuilder(self.shapes, op)
        is_integer = isinstance(element_of(result), IntegerType)
        for signed in (True, False)[: 1 + is_integer]:
            if (found := self._derive(builder, op, signed)) is not None:
                self._tensors[result, signed] = found

    def known(self, whole: SSAValue) -> list[Carried]:
        """What has been noted of a tensor, in terms of its indices."""
        return [found for signed in (True, False) if (found := self._tensors.get((whole, signed)))]

    def _derive(self, builder: TensorBuilder, op: Operation, signed: bool) -> Carried | None:
        sizes = self.shapes.sizes(op.results[0])
        if (generic := Structured.of(self.shapes, op)) is not None:
            formula = generic.is_elementwise and formula_of(
                generic, generic.loops_for(identity(sizes))
            )
            found = self.of(formula, builder, sizes, signed) if formula else None
            return found and self._stored(builder, found, sizes, element_of(op.results[0]))
        if not isinstance(op, (*RESHAPES, tensor.ExtractSliceOp, tensor.InsertSliceOp)):
            return None
        source = self._tensors.get((op.operands[0], signed))
        if source is None or any(map(loops_of, source.scales)):
            return None
        stored = [term for _, term in source.terms if isinstance(term, Element)]
        if len(stored) != 1:
            return None
        carrier, others = stored[0].tensor, tuple(t for t in source.terms if t[1] is not stored[0])
        if isinstance(op, tensor.ExtractSliceOp):
            carrier = builder.slice(carrier, tensor_of(f16, sizes), *self.shapes.box(op))
        elif isinstance(op, tensor.InsertSliceOp):
            border = self._tensors.get((op.dest, signed))
            if border is None or border.terms or (source.scales and border.constant):
                return None
            rest = border.plus(Carried(others, source.constant, 0, 0), -1)
            if rest is None:
                return None
            filled = tensor_from(builder, rest.carrier, sizes)
            carrier = builder.insert_slice(carrier, filled, *self.shapes.box(op))
            source = replace(
                source, least=min(source.least, border.least), most=max(source.most, border.most)
            )
        else:
            carrier = builder.reshape(carrier, sizes)
        return replace(source, terms=((1, Element(carrier, identity(sizes))), *others))

    def _stored(
        self, builder: TensorBuilder, found: Carried, sizes: Sizes, element: Attribute
    ) -> Carried:
        """With a tensor for what varies. An integer's zero point stays apart, for it may cancel."""
        apart = isinstance(element, IntegerType)
        others = tuple(term for term in found.terms if apart and not loops_of(term[1]))
        varying = tuple(term for term in found.terms if term not in others)
        if not varying:
            return found
        constant = found.constant * apart
        own = replace(found, terms=varying, constant=found.constant - constant)
        carrier = Element(tensor_from(builder, own.carrier, sizes), identity(sizes))
        return replace(found, terms=((1, carrier), *others), constant=constant)

    def of(
        self, formula: Formula, builder: TensorBuilder, bounds: Sizes, signed: bool = True
    ) -> Carried | None:
        """`signed` says how the user of an integer takes it."""
        found, of_type = self._match(formula, builder, bounds, signed), type_of(formula)
        if not isinstance(of_type, IntegerType):
            return found if of_type in (f32, f64) else None
        if found is not None and _fits(found, of_type.bitwidth, signed):
            return found
        if of_type != i8:
            return None
        if not isinstance(formula, Element) or not loops_of(formula):
            return _byte(formula, signed)
        whole, sizes = formula.tensor, self.shapes.sizes(formula.tensor)
        if (whole, signed) not in self._tensors:
            after = builder.moved(self.shapes.after(whole))
            each = _byte(Element(whole, identity(sizes)), signed)
            self._tensors[whole, signed] = self._stored(after, each, sizes, i8)
        return self._tensors[whole, signed].moved(formula.indices)

    def _match(
        self, formula: Formula, builder: TensorBuilder, bounds: Sizes, signed: bool
    ) -> Carried | None:
        if isinstance(formula, Number):
            n = formula.value
            if isinstance(formula.type, IntegerType) and not signed:
                n %= 1 << formula.type.bitwidth
            return Carried((), int(n), int(n), int(n)) if abs(n) <= 512 and n == int(n) else None
        if isinstance(formula, Element):
            for element in (through_views(self.shapes, formula, bounds)[0], formula):
                if (found := self._tensors.get((element.tensor, signed))) is not None:
                    found = found.moved(element.indices)
                    read = (e for each in (found.carrier, *found.scales) for e in elements_in(each))
                    if all(is_expressible(e.indices, bounds) for e in read):
                        return found
            return None
        if not isinstance(formula, Call):
            op = formula.owner
            if not isinstance(op, arith.ExtSIOp | arith.ExtUIOp | arith.SIToFPOp | arith.UIToFPOp):
                return None
            formula = Call(op.name, (op.input,), formula.type)
        name, operands = formula.name.partition(".")[2], formula.operands

        def inner(operand: Formula, signed: bool = True) -> Carried | None:
            return self.of(operand, builder, bounds, signed)

        if name in (*_EXTENSIONS, "extf", "trunci"):
            return inner(operands[0], _EXTENSIONS.get(name, True))
        if name in _SUMS:
            left = inner(operands[0])
            right = left and inner(operands[1])
            return left and right and left.plus(right, _SUMS[name])
        if name == "mulf":
            for value, scale in (operands, operands[::-1]):
                if (found := inner(value)) is not None and any(loops_of(t) for _, t in found.terms):
                    return replace(found, scales=(*found.scales, scale))
        if name in ("fptosi", "fptoui"):
            return self._quantizer(operands[0], builder, bounds)
        return None

    def _quantizer(self, formula: Formula, builder: TensorBuilder, bounds: Sizes) -> Carried | None:
        def unclamped(formula: Formula) -> Rounding:
            low, high = -inf, inf
            while True:
                formula = (
                    opened(self.shapes, formula, bounds)
                    if isinstance(formula, Element)
                    else formula
                )
                found = extremum(formula)
                if found is None or max(low, found[1]) > min(high, found[2]):
                    return Rounding(formula, low, high)
                formula, low, high = found[0], max(low, found[1]), min(high, found[2])

        formula, low, high = unclamped(formula)
        zero: Carried | None = Carried((), 0, 0, 0)
        if is_call(formula, "addf"):
            formula, zero = formula.operands[0], self.of(formula.operands[1], builder, bounds)
            formula = (
                opened(self.shapes, formula, bounds) if isinstance(formula, Element) else formula
            )
        if zero is None or zero.scales or zero.largest > 256 or not is_call(formula, "roundeven"):
            return None
        steps = formula.operands[0]
        if (low, high) == (-inf, inf) and not (zero.terms or zero.constant):
            steps, low, high = unclamped(steps)
        if not (-256 <= low <= high <= 256 and low == int(low) and high == int(high)):
            return None
        rounding = self._requantized(steps, builder, bounds) if not zero.terms else None
        carrier, least, most = rounding or _exactly(steps)
        assert isinstance(carrier, Call)
        carrier = replace(carrier, location=formula.location)
        ends = [min(max(n + zero.constant, low), high) for n in (least, most)]
        for name, end in zip(("maxnumf", "minnumf"), ends, strict=True):
            limit = Carried((), int(end), 0, 0).plus(zero, -1)
            assert limit is not None
            carrier = call(name, carrier, limit.carrier)
        terms = ((1, carrier), *zero.terms)
        return Carried(terms, zero.constant, int(ends[0]), int(ends[1]), is_quantizer=True)


def value_of(found: Carried, to: Attribute, scale: float = 1) -> Formula:
    """The integer as a float, times a number. A carrier may be -0.0, which no integer gives."""
    return call("mulf", converted(call("addf", found.carrier, 0), to), scale / UNIT)
