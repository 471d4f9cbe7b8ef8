"""A `linalg.generic` on tensors as loop bounds and accesses, and what its payload is like."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.dialects import arith, cf, tensor
from xdsl.dialects.builtin import IndexType, IntegerType, i1
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Block, Operation, SSAValue, Use

from snitch_lowering.analysis.arithmetic import ROUNDINGS
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.indexing import Element, as_progression, plain_loops
from snitch_lowering.analysis.operations import VIEWS, all_ops, is_pure, is_tensor_generic
from snitch_lowering.analysis.polynomial import (
    Expr,
    at_loops,
    loops_in,
    polynomial_of,
    product,
)
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

COSTLY = 16
"""The cost of a division or a library function, in units of one simple instruction."""

_SIMPLE_MATH = {"absf", "absi", "copysign", "fma"}


def is_library_function(op: Operation) -> bool:
    dialect, _, name = op.name.partition(".")
    return dialect == "math" and name not in _SIMPLE_MATH and op.name not in ROUNDINGS


def cost_of(op: Operation) -> int:
    divides = op.name.startswith("arith.") and ("div" in op.name or "rem" in op.name)
    if divides or op.regions or is_library_function(op):
        return COSTLY
    return 4 if isinstance(op, tensor.ExtractOp) or op.name in ROUNDINGS else 1


def clone_payload(
    builder: TensorBuilder,
    ops: list[Operation],
    loops: Sequence[Expr],
    values: dict[SSAValue, SSAValue],
) -> None:
    """Build ops of a payload for the iteration `loops`, and add their results to `values`."""
    for op in ops:
        if isinstance(op, IndexOp):
            values[op.result] = builder.index(loops[op.dim.value.data])
        else:
            builder.clone(op, values)


def uses_through_views(value: SSAValue) -> list[Use]:
    """The uses of a tensor and of its views, other than by those views."""
    found, pending = list[Use](), [value]
    while pending:
        for use in pending.pop().uses:
            if isinstance(use.operation, VIEWS):
                pending += use.operation.results
            else:
                found.append(use)
    return found


def covers(shapes: Shapes, access: Element, bounds: Sequence[Expr]) -> bool:
    """The loops that occur in the access visit every element of the tensor once."""
    seen: list[int] = []
    for index, size in zip(access.indices, shapes.sizes(access.tensor), strict=True):
        run = as_progression(index, bounds)
        if run is None or (run.start, run.step) != (0, 1):
            return False
        if product(bounds[d] for d in run.loops) != size:
            return False
        seen += run.loops
    return len(seen) == len(set(seen))


@dataclass(frozen=True, eq=False)
class Structured:
    op: GenericOp
    shapes: Shapes
    bounds: Sizes
    inputs: tuple[Element, ...]
    """A scalar operand stands as a tensor of rank 0."""
    outputs: tuple[Element, ...]

    @staticmethod
    def of(shapes: Shapes, op: object) -> Structured | None:
        if not is_tensor_generic(op):
            return None
        assert isinstance(op, GenericOp)
        bounds: dict[int, Expr] = {}
        for d, operand, dim in plain_loops(op):
            bounds.setdefault(d, shapes.sizes(operand)[dim])
        accesses = tuple(
            Element(operand, tuple(map(polynomial_of, indexing_map.data.results)))
            for operand, indexing_map in zip(op.operands, op.indexing_maps, strict=True)
        )
        inputs = len(accesses) - len(op.results)
        in_order = tuple(bounds[d] for d in range(len(op.iterator_types)))
        return Structured(op, shapes, in_order, accesses[:inputs], accesses[inputs:])

    @property
    def payload(self) -> Block:
        return self.op.body.block

    @property
    def yielded(self) -> Sequence[SSAValue]:
        return terminator(self.payload).operands

    @property
    def parallel(self) -> tuple[bool, ...]:
        return tuple(kind.data == IteratorType.PARALLEL for kind in self.op.iterator_types)

    @cached_property
    def work(self) -> list[Operation]:
        """The ops of the payload, without its terminator."""
        return all_ops(self.op)[1:-1]

    @cached_property
    def cost(self) -> int:
        """Roughly the instructions of one iteration."""
        return sum(map(cost_of, self.work))

    @cached_property
    def read_inputs(self) -> list[int]:
        return [k for k in range(len(self.inputs)) if self.payload.args[k].first_use is not None]

    @cached_property
    def has_checks(self) -> bool:
        return any(isinstance(op, cf.AssertOp) for op in self.work)

    @cached_property
    def touches_memory(self) -> bool:
        return not all(is_pure(op) or isinstance(op, cf.AssertOp) for op in self.work)

    @cached_property
    def has_integer_work(self) -> bool:
        """The integer core has to take part in each iteration, which keeps it out of an FREP."""
        values = (value for op in self.work for value in (*op.operands, *op.results))
        return any(isinstance(v.type, IntegerType | IndexType) and v.type != i1 for v in values)

    def visits_once(self, access: Element) -> bool:
        """No two iterations are sure to touch the same element through `access`."""
        runs = [as_progression(index, self.bounds) for index in access.indices]
        visited = {d for run in runs if run is not None for d in run.loops}
        return all(d in visited or bound == 1 for d, bound in enumerate(self.bounds))

    def overwrites(self, position: int) -> bool:
        """Every element of an output is written by exactly one iteration."""
        output = self.outputs[position]
        return covers(self.shapes, output, self.bounds) and self.visits_once(output)

    def reads_output(self, position: int) -> bool:
        return self.payload.args[len(self.inputs) + position].first_use is not None

    @cached_property
    def is_elementwise(self) -> bool:
        """One result, any element of which can be computed by itself from the inputs."""
        return (
            len(self.outputs) == 1
            and all(len(loops_in([index])) <= 1 for index in self.outputs[0].indices)
            and self.overwrites(0)
            and not self.reads_output(0)
            and not self.touches_memory
        )

    @property
    def only_copies(self) -> bool:
        """A fill, copy, transposition or broadcast."""
        return not self.work and self.is_elementwise

    @cached_property
    def is_contraction(self) -> bool:
        """A sum of products in which some operand is used again and again."""
        arithmetic = [op for op in self.work if not isinstance(op, arith.ExtFOp)]
        return (
            sorted(op.name for op in arithmetic) == ["arith.addf", "arith.mulf"]
            and not self.visits_once(self.outputs[0])
            and not all(self.visits_once(self.inputs[k]) for k in self.read_inputs)
        )

    def loops_for(self, indices: Sizes) -> Sizes:
        """The iteration of an elementwise generic that computes the element at `indices`."""
        loops: list[Expr] = [0] * len(self.bounds)
        for own, index in zip(self.outputs[0].indices, indices, strict=True):
            for d in loops_in([own]):
                loops[d] = index
        return tuple(loops)

    def input_at(self, position: int, loops: Sequence[Expr]) -> Element:
        access = self.inputs[position]
        return Element(access.tensor, at_loops(access.indices, loops))

    def output_at(self, position: int, loops: Sequence[Expr]) -> Element:
        access = self.outputs[position]
        return Element(access.tensor, at_loops(access.indices, loops))

    def inline(
        self, builder: TensorBuilder, loops: Sequence[Expr], arguments: Sequence[SSAValue | None]
    ) -> list[SSAValue]:
        """Build the payload of the iteration `loops`, and give what it yields."""
        pairs = zip(self.payload.args, arguments, strict=True)
        values: dict[SSAValue, SSAValue] = {old: new for old, new in pairs if new is not None}
        clone_payload(builder, list(self.payload.ops)[:-1], loops, values)
        return [values.get(value, value) for value in self.yielded]
