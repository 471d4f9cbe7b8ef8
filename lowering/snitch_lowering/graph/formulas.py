"""What a payload computes, as a tree that can be followed from one generic into its producers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from math import copysign, inf, isnan
from typing import TypeGuard, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, LocationAttr, UnitAttr
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from snitch_lowering.analysis.arrays import Array, to_array
from snitch_lowering.analysis.control_flow import CONTROL_FLOW
from snitch_lowering.analysis.indexing import Element, is_expressible, through_views
from snitch_lowering.analysis.operations import (
    element_count,
    element_of,
    is_deeply_pure,
    is_tensor,
    used_values,
)
from snitch_lowering.analysis.polynomial import Expr, at_loops, loop, loops_in
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.dialects.buffers import size_bytes
from snitch_lowering.graph.composer import Composer, tabulate
from snitch_lowering.graph.structured import Structured
from snitch_lowering.reference import evaluate_op
from snitch_lowering.rewrite.builder import SCALAR_OPS
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_MOST_OPS = 32
_DEEPEST_CONSTANT = 16


@dataclass(frozen=True)
class Number:
    value: float
    type: Attribute
    is_negative: bool = field(init=False)
    """Tells -0.0 from 0.0."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_negative", copysign(1, self.value) < 0)


@dataclass(frozen=True)
class Call:
    """An op of `arith` or `math`."""

    name: str
    operands: tuple[Formula, ...]
    type: Attribute
    properties: tuple[tuple[str, Attribute], ...] = ()
    marks: tuple[str, ...] = ()
    """Its unit attributes."""
    location: LocationAttr | None = field(default=None, compare=False)

    @cached_property
    def _hash(self) -> int:
        return hash((self.name, self.operands))

    def __hash__(self) -> int:
        return self._hash


Formula = Call | Number | Element | SSAValue
"""An `SSAValue` is a scalar from outside the generic."""


def type_of(formula: Formula) -> Attribute:
    return element_of(formula.tensor) if isinstance(formula, Element) else formula.type


def call(name: str, *operands: Formula | float, to: Attribute | None = None) -> Call:
    """An op of `arith`. A Python number takes the type of the first operand."""
    first = operands[0]
    assert not isinstance(first, float | int)
    of = type_of(first)
    given = (Number(x, of) if isinstance(x, float | int) else x for x in operands)
    return Call(f"arith.{name}", tuple(given), to or of)


def converted(formula: Formula, to: Attribute) -> Formula:
    """A float in another of the types f16, f32 and f64."""
    if (own := type_of(formula)) == to:
        return formula
    return call("extf" if size_bytes(own) < size_bytes(to) else "truncf", formula, to=to)


def is_call(formula: Formula, *names: str) -> TypeGuard[Call]:
    return isinstance(formula, Call) and formula.name.partition(".")[2] in names


def formula_of(
    generic: Structured, loops: Sequence[Expr], value: SSAValue | None = None
) -> Formula | None:
    """Of a value in the iteration `loops`; by default the result. None if it is not arithmetic."""
    if len(generic.work) > _MOST_OPS:
        return None
    known: dict[SSAValue, Formula | None] = {}

    def of(value: SSAValue) -> Formula | None:
        if value not in known:
            known[value] = derive(value)
        return known[value]

    def derive(value: SSAValue) -> Formula | None:
        op = value.owner
        if isinstance(op, arith.ConstantOp) and isinstance(op.value, FloatAttr | IntegerAttr):
            return Number(op.value.value.data, value.type)
        if isinstance(value, BlockArgument) and value.block is generic.payload:
            if value.index >= len(generic.inputs):
                return None
            access = generic.input_at(value.index, loops)
            return access if is_tensor(access.tensor) else of(access.tensor)
        if not isinstance(op, Operation) or op.parent is not generic.payload:
            return value
        operands = tuple(found for each in op.operands if (found := of(each)) is not None)
        if op.name not in SCALAR_OPS or len(op.results) > 1 or len(operands) < len(op.operands):
            return None
        properties = tuple(op.properties.items())
        return Call(op.name, operands, value.type, properties, tuple(op.attributes), op.location)

    return of(generic.yielded[0] if value is None else value)


def nodes_in(formula: Formula) -> Iterator[Formula]:
    seen, pending = set[Formula](), [formula]
    while pending:
        if (found := pending.pop()) not in seen:
            seen.add(found)
            pending += found.operands if isinstance(found, Call) else ()
            yield found


def elements_in(formula: Formula) -> Iterator[Element]:
    return (node for node in nodes_in(formula) if isinstance(node, Element))


def loops_of(formula: Formula) -> set[int]:
    return loops_in(index for element in elements_in(formula) for index in element.indices)


def _mapped(formula: Formula, change: Callable[[Element], Element]) -> Formula:
    @cache
    def of(node: Formula) -> Formula:
        if isinstance(node, Call):
            return replace(node, operands=tuple(map(of, node.operands)))
        return change(node) if isinstance(node, Element) else node

    return of(formula)


def at(formula: Formula, loops: Sequence[Expr]) -> Formula:
    """With these indices for its loops."""
    return _mapped(formula, lambda e: Element(e.tensor, at_loops(e.indices, loops)))


def substituted(formula: Formula, old: Element, new: Element) -> Formula:
    return _mapped(formula, lambda element: new if element == old else element)


def extremum(formula: Formula) -> tuple[Formula, float, float] | None:
    """For a minimum or maximum with a number: what it clamps, and the lower and upper limit."""
    if is_call(formula, "select") and is_call(test := formula.operands[0], "cmpf"):
        predicate = arith.CMPF_COMPARISON_OPERATIONS[
            cast(IntegerAttr, dict(test.properties)["predicate"]).value.data
        ]
        chosen = formula.operands[1:]
        if predicate[1:] not in ("gt", "ge", "lt", "le") or set(chosen) != set(test.operands):
            return None
        is_maximum = (predicate[1] == "g") == (chosen == test.operands)
    elif is_call(formula, "maximumf", "maxnumf", "minimumf", "minnumf"):
        chosen, is_maximum = formula.operands, "max" in formula.name
    else:
        return None
    for value, limit in (chosen, chosen[::-1]):
        if isinstance(limit, Number) and not isnan(limit.value):
            return (value, limit.value, inf) if is_maximum else (value, -inf, limit.value)
    return None


def opened(shapes: Shapes, element: Element, bounds: Sizes) -> Formula:
    """The element under its views, and its formula if an elementwise generic computes it."""
    element, _ = through_views(shapes, element, bounds)
    producer = Structured.of(shapes, element.tensor.owner)
    if producer is None or not producer.is_elementwise:
        return element
    found = formula_of(producer, producer.loops_for(element.indices))
    if found is None or not all(is_expressible(e.indices, bounds) for e in elements_in(found)):
        return element
    return found


def emit(composer: Composer, formula: Formula) -> SSAValue:
    """Build it in the composer's payload."""
    body, built = composer.body, dict[Formula, SSAValue]()

    def value(formula: Formula) -> SSAValue:
        if isinstance(formula, Number):
            return composer.builder.constant(formula.value, formula.type)
        if isinstance(formula, Element):
            return composer.read(formula)
        if not isinstance(formula, Call):
            return formula
        if formula not in built:
            op = SCALAR_OPS[formula.name].create(
                operands=list(map(value, formula.operands)),
                result_types=[formula.type],
                properties=dict(formula.properties),
                attributes=dict.fromkeys(formula.marks, UnitAttr()),
            )
            built[formula] = body.emit(op)
            op.location = formula.location or op.location
        return built[formula]

    return value(formula)


def tensor_from(builder: TensorBuilder, formula: Formula, sizes: Sizes) -> SSAValue:
    """The tensor of these sizes whose indices are the formula's loops."""
    return tabulate(
        builder, type_of(formula), sizes, lambda composer, loops: emit(composer, at(formula, loops))
    )


def stored(builder: TensorBuilder, formula: Formula, bounds: Sizes) -> Formula:
    """The same, computed once for each iteration of only the loops that it depends on."""
    if not isinstance(formula, Call) or not (loops := sorted(loops_of(formula))):
        return formula
    own = [loop(loops.index(d)) if d in loops else 0 for d in range(len(bounds))]
    tensor = tensor_from(builder, at(formula, own), tuple(bounds[d] for d in loops))
    return Element(tensor, tuple(map(loop, loops)))


def constant_values(builder: TensorBuilder, formula: Formula, bounds: Sizes) -> Array | None:
    """Over the loops that it depends on, if it follows from constants in a few steps."""
    found = stored(builder, formula, bounds)
    whole = found.tensor if isinstance(found, Element) else tensor_from(builder, found, ())
    steps: dict[Operation, None] = {}

    def collect(value: SSAValue, depth: int) -> bool:
        op = value.owner
        if not isinstance(op, Operation) or not depth or element_count(value) is None:
            return False
        plain = is_deeply_pure(op) and type(op) not in CONTROL_FLOW
        if op in steps or (plain and all(collect(v, depth - 1) for v in used_values(op))):
            steps[op] = None
        return op in steps

    if not collect(whole, _DEEPEST_CONSTANT):
        return None
    arrays: dict[SSAValue, Array] = {}
    for op in steps:
        is_given = isinstance(op, arith.ConstantOp)
        results = [to_array(op.value)] if is_given else evaluate_op(op, arrays.__getitem__)
        arrays.update(zip(op.results, results, strict=True))
    return arrays[whole]
