"""Run products of 8-bit integers, and the quantizers around them, on the FPU.

The cluster has no integer SIMD, and one integer multiplier for all harts. A quantized layer

    quantize(relu(dequantize(a) dequantize(w) + bias))

becomes a dot product of `carriers` with an exact sum s, and `clamp(truncf((s + b) * m))`. All
scales are folded into b and m, which moves a result by a step at most, and ReLU into the clamp.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from math import inf

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerType, f16, f32, f64, i8, i32, i64
from xdsl.ir import Operation, SSAValue

from snitch_lowering.analysis.arithmetic import REQUANTIZED_ATTRIBUTE
from snitch_lowering.analysis.indexing import Element, is_expressible, through_views
from snitch_lowering.analysis.operations import all_ops, element_of, is_tensor
from snitch_lowering.analysis.polynomial import loops_in
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.graph.carriers import UNIT, Carried, Carriers, Rounding, identity, value_of
from snitch_lowering.graph.exact_sums import ExactSum, Factor
from snitch_lowering.graph.formulas import (
    Call,
    Formula,
    Number,
    at,
    call,
    constant_values,
    converted,
    elements_in,
    extremum,
    formula_of,
    is_call,
    loops_of,
    nodes_in,
    opened,
    stored,
    substituted,
    tensor_from,
    type_of,
)
from snitch_lowering.graph.structured import Structured, covers
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_ASSUMED_SIZE = 64
_MOST_FOLDED_NODES = 64
_F32_RANGE = 2.0**100


@dataclass(frozen=True)
class _Scaled:
    """`clamp(total * factor + offset, low, high)`, for an exact sum. The other two are in f64."""

    total: Formula
    factor: Formula
    offset: Formula | None
    is_integer: bool
    """It is the sum itself plus an offset that f32 holds, and no i32 overflows."""
    low: float = -inf
    high: float = inf

    @property
    def parts(self) -> list[Formula]:
        return [self.total, self.factor, *([] if self.offset is None else [self.offset])]

    def moved(self, loops: Sizes) -> _Scaled:
        total, factor, *offset = (at(part, loops) for part in self.parts)
        return replace(self, total=total, factor=factor, offset=next(iter(offset), None))

    def times(self, name: str, other: Formula) -> _Scaled | None:
        """Multiplied or divided."""
        low, high = self.low, self.high
        if (low, high) != (-inf, inf):
            if not isinstance(other, Number) or not 0 < other.value < inf:
                return None
            low, high = (
                n * other.value if name == "mulf" else n / other.value for n in (low, high)
            )
        factor, *offset = (call(name, part, converted(other, f64)) for part in self.parts[1:])
        return _Scaled(self.total, factor, next(iter(offset), None), False, low, high)

    def plus(self, other: Formula) -> _Scaled | None:
        if (self.low, self.high) != (-inf, inf):
            return None
        other = converted(other, f64)
        offset = other if self.offset is None else call("addf", self.offset, other)
        return _Scaled(self.total, self.factor, offset, False)


def _is_moderate(builder: TensorBuilder, formula: Formula, bounds: Sizes, limit: float) -> bool:
    values = constant_values(builder, formula, bounds)
    return values is not None and bool((np.abs(values) <= limit).all())


class _Rewriter:
    """It looks only at the ops as they were, and leaves the new values in `replacements`."""

    def __init__(self, shapes: Shapes, least_products: int) -> None:
        self.shapes, self.least_products = shapes, least_products
        self.carriers = Carriers(shapes, self._requantized)
        self.sums: dict[SSAValue, _Scaled] = {}
        self.replacements: dict[SSAValue, SSAValue] = {}

    def visit(self, op: Operation) -> None:
        self.carriers.visit(op)
        if (generic := Structured.of(self.shapes, op)) is None or generic.touches_memory:
            return
        result, builder = op.results[0], TensorBuilder(self.shapes, op)
        sizes = self.shapes.sizes(result)
        if not generic.is_elementwise:
            new = self._product(builder, generic, sizes)
        elif (old := formula_of(generic, generic.loops_for(identity(sizes)))) is not None:
            if (scaled := self._scaled(old, sizes)) is not None:
                self.sums[result] = scaled
            new = self._integers(result, sizes) or self._floats(old, builder, sizes)
            new = None if new == old else new
        else:
            return
        if new is not None:
            self.replacements[result] = builder.as_type(
                tensor_from(builder, new, sizes), result.type
            )

    def _integers(self, result: SSAValue, sizes: Sizes) -> Formula | None:
        """What a quantizer gives, for those who want its integers after all."""
        if not isinstance(element := element_of(result), IntegerType):
            return None
        found = next((c for c in self.carriers.known(result) if c.is_quantizer), None)
        if found is None:
            return None
        integer = call("fptosi", call("mulf", converted(found.carrier, f32), 1 / UNIT), to=i32)
        return (
            integer
            if element == i32
            else call("trunci" if element.bitwidth < 32 else "extsi", integer, to=element)
        )

    def _floats(self, formula: Formula, builder: TensorBuilder, bounds: Sizes) -> Formula:
        """Without the detours through integers."""
        if not isinstance(formula, Call):
            return formula
        integer, scale = formula, 1.0
        number = formula.operands[1] if is_call(formula, "mulf") else None
        if isinstance(number, Number) and abs(number.value) < _F32_RANGE:
            integer, scale = formula.operands[0], number.value
        if is_call(integer, "sitofp", "uitofp", "subf") and formula.type in (f32, f64):
            found = self.carriers.of(integer, builder, bounds)
            if found is not None and found.is_quantizer and not found.scales:
                return replace(value_of(found, formula.type, scale), location=formula.location)
        is_conversion = is_call(formula, "sitofp") and formula.type in (f32, f64)
        if is_conversion and (scaled := self._scaled(formula, bounds)) and scaled.is_integer:
            wide = f64 if f64 in (type_of(scaled.total), formula.type) else f32
            value = call("mulf", converted(scaled.total, wide), UNIT**-2)
            if scaled.offset is not None:
                offset = stored(builder, converted(scaled.offset, wide), bounds)
                value = call("addf", value, offset)
            return converted(value, formula.type)
        return replace(
            formula,
            operands=tuple(self._floats(each, builder, bounds) for each in formula.operands),
        )

    def _scaled(self, formula: Formula, bounds: Sizes) -> _Scaled | None:
        if isinstance(formula, Element):
            element, _ = through_views(self.shapes, formula, bounds)
            if (found := self.sums.get(element.tensor)) is None:
                return None
            found = found.moved(element.indices)
            read = (each for part in found.parts for each in elements_in(part))
            return found if all(is_expressible(each.indices, bounds) for each in read) else None
        if (clamp := extremum(formula)) is not None:
            if (found := self._scaled(clamp[0], bounds)) is None:
                return None
            low, high = (min(max(n, clamp[1]), clamp[2]) for n in (found.low, found.high))
            return replace(found, low=low, high=high, is_integer=False)
        if is_call(formula, "sitofp", "fptosi", "extsi", "trunci"):
            found = self._scaled(formula.operands[0], bounds)
            fits = formula.type in (f32, f64, i32, i64)
            return found if found is not None and found.is_integer and fits else None
        if not is_call(formula, "mulf", "divf", "addf") or formula.type not in (f32, f64):
            return None
        name = formula.name.removeprefix("arith.")
        for value, other in (formula.operands, formula.operands[::-1])[: 1 + (name != "divf")]:
            if (found := self._scaled(value, bounds)) is not None:
                if sum(1 for part in found.parts for _ in nodes_in(part)) > _MOST_FOLDED_NODES:
                    return None
                return found.plus(other) if name == "addf" else found.times(name, other)
        return None

    def _requantized(
        self, steps: Formula, builder: TensorBuilder, bounds: Sizes
    ) -> Rounding | None:
        if (scaled := self._scaled(steps, bounds)) is None:
            return None
        factor = call("mulf", scaled.factor, UNIT)
        if not _is_moderate(builder, factor, bounds, _F32_RANGE):
            return None
        total = converted(scaled.total, f32)
        if scaled.offset is not None:
            # It goes first, where it can become the start of the sums.
            start = call("divf", scaled.offset, scaled.factor)
            if not _is_moderate(builder, start, bounds, _F32_RANGE):
                return None
            total = call("addf", total, stored(builder, converted(start, f32), bounds))
        total = call("mulf", total, stored(builder, converted(factor, f32), bounds))
        carrier = replace(call("truncf", total, to=f16), marks=(REQUANTIZED_ATTRIBUTE,))
        return Rounding(carrier, *np.rint([scaled.low, scaled.high]).tolist())

    def _factors(
        self, builder: TensorBuilder, generic: Structured
    ) -> tuple[Operation, list[Carried]] | None:
        """The multiplication of a sum of products, and its operands, if they are small integers."""
        add, total, (output,) = generic.yielded[0].owner, generic.payload.args[-1], generic.outputs
        is_sum = isinstance(add, Operation) and add.name in ("arith.addf", "arith.addi")
        if (
            not isinstance(add, Operation)
            or not is_sum
            or total.get_user_of_unique_use() is not add
        ):
            return None
        multiply, loops = add.operands[add.operands[0] is total].owner, identity(generic.bounds)
        if not isinstance(multiply, Operation) or multiply.name not in ("arith.mulf", "arith.muli"):
            return None
        plain = all(index == 0 or index in loops for index in output.indices)
        if not plain or not covers(self.shapes, output, generic.bounds):
            return None
        found: list[Carried] = []
        for operand in multiply.operands:
            formula = formula_of(generic, loops, operand)
            carried = (
                None if formula is None else self.carriers.of(formula, builder, generic.bounds)
            )
            if carried is None or not any(loops_of(term) for _, term in carried.terms):
                return None
            if not all(loops_of(scale) <= loops_in(output.indices) for scale in carried.scales):
                return None
            found.append(carried)
        return multiply, found

    def _streamed(self, builder: TensorBuilder, carrier: Formula, bounds: Sizes) -> Element:
        """As an element of a tensor. A zero point is subtracted before a window repeats it."""
        varying = [element for element in elements_in(carrier) if loops_of(element)]
        if len(varying) == 1 and varying[0] != carrier:
            whole, sizes = varying[0].tensor, self.shapes.sizes(varying[0].tensor)
            own = substituted(carrier, varying[0], Element(whole, identity(sizes)))
            carrier = Element(tensor_from(builder, own, sizes), varying[0].indices)
        found = stored(builder, carrier, bounds)
        assert isinstance(found, Element)
        return found

    def _product(self, builder: TensorBuilder, generic: Structured, sizes: Sizes) -> Formula | None:
        count = np.prod(
            [n if isinstance(n, int) else _ASSUMED_SIZE for n in generic.bounds], dtype=float
        )
        if len(generic.outputs) != 1 or all(generic.parallel) or count < self.least_products:
            return None
        if (found := self._factors(builder, generic)) is None:
            return None
        (multiply, carried), result = found, generic.op.results[0]
        factors = [
            Factor(self._streamed(builder, c.carrier, generic.bounds), c.largest) for c in carried
        ]
        exact = ExactSum(generic, factors, multiply.location)
        total, element = exact.build(), element_of(result)
        start = opened(self.shapes, Element(generic.outputs[0].tensor, identity(sizes)), sizes)
        is_empty = isinstance(start, Number) and start.value == 0
        scales = [
            at(scale, generic.loops_for(identity(sizes))) for c in carried for scale in c.scales
        ]
        factor = reduce(
            lambda a, b: call("mulf", a, converted(b, f64)), scales, Number(UNIT**-2, f64)
        )
        is_integer = not scales and exact.largest < 1 << 30
        if isinstance(element, IntegerType):
            offset = None if is_empty else call("sitofp", start, to=f64)
            fits = is_integer and element in (i32, i64)
            if fits and (offset is None or _is_moderate(builder, offset, sizes, 1 / UNIT)):
                self.sums[result] = _Scaled(total, factor, offset, True)
            word = i32 if is_integer else i64
            value = call("fptosi", call("mulf", total, UNIT**-2), to=word)
            if element != word:
                value = call(
                    "trunci" if element.bitwidth < word.bitwidth else "extsi", value, to=element
                )
            return value if is_empty else call("addi", value, start)
        offset = None if is_empty else converted(start, f64)
        self.sums[result] = _Scaled(total, factor, offset, is_integer and is_empty)
        value = converted(total, element)
        if not _is_moderate(builder, factor, sizes, _F32_RANGE):
            value, factor = call("mulf", value, UNIT**-2), call("mulf", factor, UNIT**2)
        value = call("mulf", value, stored(builder, converted(factor, element), sizes))
        return value if is_empty else call("addf", value, start)


@dataclass(frozen=True)
class SumOnFpuPass(TensorPass):
    """Fewer than `least_products` products stay as they are."""

    name = "sum-on-fpu"

    least_products: int = 256

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        values = (*function.args, *(value for op in all_ops(function) for value in op.results))
        if not any(element_of(value) == i8 for value in values):
            return
        rewriter = _Rewriter(shapes, self.least_products)
        for op in shapes.survey(function):
            if len(op.results) == 1 and is_tensor(op.results[0]):
                rewriter.visit(op)
        for old, new in rewriter.replacements.items():
            old.replace_all_uses_with(new)
