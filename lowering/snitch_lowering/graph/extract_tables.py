"""Look up in a table what a payload computes from its indices and from constants alone.

The divisors of an average pool, the weights of an interpolation and the scales of a batch norm
are of this kind. Without their integer work a float payload can run from streams.
"""

from dataclasses import dataclass

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.indexing import through_views
from snitch_lowering.analysis.operations import is_arithmetic
from snitch_lowering.analysis.polynomial import Expr, loop, loops_in, product, symbols_in
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.graph.composer import Composer, tabulate
from snitch_lowering.graph.fold_constants import FREE_ELEMENTS
from snitch_lowering.graph.simplify_generics import simplify
from snitch_lowering.graph.structured import Structured, clone_payload, cost_of
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_LEAST_FLOAT_COST = 3
_LEAST_INTEGER_COST = 8
"""An integer entry needs a load and an address of its own, and so has to save more."""


def _known_values(generic: Structured) -> dict[SSAValue, set[int]]:
    """The values of the payload that no run-time data reaches, each with the loops that do."""
    known: dict[SSAValue, set[int]] = {}
    for k in generic.read_inputs:
        access, _ = through_views(generic.shapes, generic.inputs[k], generic.bounds)
        if isinstance(access.tensor.owner, arith.ConstantOp) and not symbols_in(access.indices):
            known[generic.payload.args[k]] = loops_in(access.indices)
    for op in generic.payload.ops:
        varying = [value for value in op.operands if not isinstance(value.owner, arith.ConstantOp)]
        if isinstance(op, IndexOp):
            known[op.result] = {op.dim.value.data}
        elif is_arithmetic(op) and all(value in known for value in varying):
            loops = {d for value in varying for d in known[value]}
            known |= dict.fromkeys(op.results, loops)
    return known


def _computation(generic: Structured, value: SSAValue) -> list[Operation]:
    needed = {value}
    ops: list[Operation] = []
    for op in reversed(generic.payload.ops):
        if not needed.isdisjoint(op.results):
            needed.update(op.operands)
            ops.append(op)
    return ops[::-1]


def _table(
    builder: TensorBuilder, generic: Structured, value: SSAValue, loops: list[int]
) -> SSAValue:
    def compute(composer: Composer, indices: Sizes) -> SSAValue:
        at: list[Expr] = [0] * len(generic.bounds)
        for d, index in zip(loops, indices, strict=True):
            at[d] = index
        ops = _computation(generic, value)
        used = {operand for op in ops for operand in op.operands}
        values: dict[SSAValue, SSAValue] = {
            argument: composer.read(generic.input_at(k, at))
            for k, argument in enumerate(generic.payload.args)
            if argument in used
        }
        clone_payload(composer.body, ops, at, values)
        return values[value]

    return tabulate(builder, value.type, tuple(generic.bounds[d] for d in loops), compute)


def _extract_tables(builder: TensorBuilder, generic: Structured, most: int) -> bool:
    known, tables = _known_values(generic), 0
    for value, loops in known.items():
        count = product(generic.bounds[d] for d in loops)
        if (
            tables == most
            or not isinstance(op := value.owner, Operation)
            or not (isinstance(count, int) and count <= FREE_ELEMENTS)
            or all(u.operation.results and u.operation.results[0] in known for u in value.uses)
        ):
            continue
        least = _LEAST_FLOAT_COST if isinstance(value.type, AnyFloat) else _LEAST_INTEGER_COST
        if sum(map(cost_of, _computation(generic, value))) < least:
            continue
        table = _table(builder, generic, value, sorted(loops))
        entry = builder.moved(InsertPoint.after(op)).load(table, [loop(d) for d in sorted(loops)])
        value.replace_uses_with_if(
            entry, lambda use: known.keys().isdisjoint(use.operation.results)
        )
        tables += 1
    return tables > 0


@dataclass(frozen=True)
class ExtractTablesPass(TensorPass):
    """Each table is a generic on constants, which `fold-constants` then evaluates."""

    name = "extract-tables"

    max_tables: int = 8
    """For one generic."""

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        for op in shapes.walk(function):
            generic = Structured.of(shapes, op)
            if generic is None or generic.is_contraction or generic.cost < _LEAST_FLOAT_COST:
                continue
            if _extract_tables(builder := TensorBuilder(shapes, op), generic, self.max_tables):
                changed = Structured.of(shapes, op)
                assert changed is not None
                simplify(builder, changed)
