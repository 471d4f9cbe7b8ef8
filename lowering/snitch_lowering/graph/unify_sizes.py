"""Check at run time the sizes that ops need to be equal, and then use one value for them."""

from dataclasses import dataclass
from math import gcd

from xdsl.dialects import arith, cf, func, scf, tensor
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.control_flow import CONTROL_FLOW, blocks_of, slots_of
from snitch_lowering.analysis.indexing import plain_loops
from snitch_lowering.analysis.layouts import groups_of, kept_dimensions
from snitch_lowering.analysis.operations import block_of, is_tensor
from snitch_lowering.analysis.polynomial import (
    Atom,
    Expr,
    Symbol,
    atoms,
    divide,
    product,
    substitute,
    symbols_in,
    terms_of,
    variable,
)
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.errors import CompileError
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.tensor_builder import TensorBuilder


@dataclass(frozen=True)
class _Equation:
    value: Expr
    """What the symbol equals, in terms of earlier ones."""
    origin: Operation
    message: str | None
    """For the check, unless the equation always holds."""


class _Solver:
    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self.equations: dict[Atom, _Equation] = {}
        self.resized: list[tuple[Operation, int, Sizes]] = []
        """Operands of terminators that are to say which sizes they are known to have."""

    def resolve(self, expr: Expr) -> Expr:
        while known := {a: self.equations[a].value for a in atoms(expr) if a in self.equations}:
            expr = substitute(expr, known)
        return expr

    def sizes(self, value: SSAValue) -> Sizes:
        return tuple(map(self.resolve, self.shapes.sizes(value)))

    def eliminate(self, a: Expr, b: Expr, op: Operation, message: str) -> bool:
        """Solve for the latest symbol, if `op` runs whenever that is defined."""
        difference = self.resolve(a - b)
        if isinstance(difference, int):
            return difference == 0
        difference, _ = divide(difference, gcd(*(factor for _, factor in terms_of(difference))))
        latest = max(atoms(difference), key=lambda atom: atom.order)
        if not isinstance(latest, Symbol) or block_of(latest.value) is not op.parent:
            return False
        for value in (variable(latest) - difference, variable(latest) + difference):
            if latest not in atoms(value):
                self.equations[latest] = _Equation(value, op, message)
                return True
        return False

    def require(self, a: Expr, b: Expr, op: Operation, message: str) -> None:
        if self.eliminate(a, b, op, message):
            return
        if isinstance(a, int) and isinstance(b, int) and isinstance(op.parent_op(), func.FuncOp):
            raise CompileError.at(op, f"{message} ({a} and {b}); correct the shapes")
        TensorBuilder(self.shapes, op).require_equal(a, b, message)

    def visit(self, block: Block) -> None:
        for op in list(block.ops):
            if isinstance(op, CONTROL_FLOW):
                for inner in blocks_of(op):
                    self.visit(inner)
                self._visit_control_flow(op)
            else:
                self._visit(op)

    def _visit(self, op: Operation) -> None:
        sizes = self.shapes.sizes
        match op:
            case cf.AssertOp() if isinstance(test := op.arg.owner, arith.CmpiOp):
                a, b = map(self.shapes.integer, test.operands)
                equal = test.predicate.value.data == arith.CMPI_COMPARISON_OPERATIONS.index("eq")
                if equal and a is not None and b is not None:
                    self.eliminate(a, b, op, op.msg.data)
            case GenericOp() if op.results:
                bounds: dict[int, Expr] = {}
                for d, operand, dim in plain_loops(op):
                    size = sizes(operand)[dim]
                    message = f"the operands of a linalg op differ in the size of loop {d}"
                    self.require(bounds.setdefault(d, size), size, op, message)
            case tensor.CastOp():
                for dim, (a, b) in enumerate(zip(sizes(op.source), sizes(op.dest), strict=True)):
                    self.require(
                        a, b, op, f"tensor.cast to a wrong size: dimension {dim} is not {b}"
                    )
            case tensor.ExpandShapeOp():
                for size, group in zip(sizes(op.src), groups_of(op), strict=True):
                    parts = product(sizes(op.result)[dim] for dim in group)
                    self.require(size, parts, op, "a reshape changes the number of elements")
            case tensor.InsertSliceOp():
                box = self.shapes.box(op)[1]
                for size, dim in zip(sizes(op.source), kept_dimensions(op), strict=True):
                    self.require(
                        size, box[dim], op, "tensor.insert_slice has a source of another size"
                    )
            case _:
                pass

    def _visit_control_flow(self, op: Operation) -> None:
        """Find the carried tensors that keep their sizes."""
        slots = slots_of(op)
        for slot in range(len(slots[0])):
            if not is_tensor((received := slots[0].received(slot))[0]):
                continue
            first, second = map(self.sizes, slots[0].sent(slot))
            carriers = [(slots[0], slot)]
            if isinstance(op, scf.IfOp):
                kept = first == second
            elif isinstance(op, scf.ForOp):
                kept = second in (first, self.sizes(received[0]))
            else:
                passed = [
                    other
                    for other in range(len(slots[1]))
                    if is_tensor(sent := slots[1].sent(other)[0])
                    and self.sizes(sent) == self.sizes(received[0])
                ]
                in_body = [self.sizes(slots[1].received(other)[0]) for other in passed]
                kept = second in (first, *in_body)
                carriers += [(slots[1], other) for other in passed]
            for family, index in carriers if kept else ():
                for value in family.received(index):
                    self._assume_sizes(value, first, op)
                self.resized += [(sender, skip + index, first) for sender, skip in family.senders]

    def _assume_sizes(self, value: SSAValue, sizes: Sizes, op: Operation) -> None:
        for own, size in zip(self.shapes.sizes(value), sizes, strict=True):
            for symbol in atoms(own):
                self.equations.setdefault(symbol, _Equation(size, op, None))


def _measured_tensor(shapes: Shapes, symbol: Symbol) -> SSAValue | None:
    op = symbol.value.owner
    if isinstance(op, tensor.DimOp) and variable(symbol) in shapes.sizes(op.source):
        return op.source
    return None


def _apply(solver: _Solver) -> None:
    shapes = solver.shapes
    for sender, position, sizes in solver.resized:
        value, sizes = sender.operands[position], tuple(map(solver.resolve, sizes))
        if solver.sizes(value) != sizes:
            builder = TensorBuilder(shapes, sender)
            sender.operands[position] = builder.as_type(builder.reshape(value, sizes), value.type)

    points: dict[Operation | Block, InsertPoint] = {}
    tensors: dict[SSAValue, TensorBuilder] = {}
    for symbol, equation in sorted(solver.equations.items(), key=lambda item: item[0].order):
        assert isinstance(symbol, Symbol)
        measured = _measured_tensor(shapes, symbol)
        defined = measured or symbol.value
        point = points.setdefault(defined.owner, shapes.after(defined))
        builder = TensorBuilder(shapes, equation.origin, point)
        value = solver.resolve(equation.value)
        symbol.value.replace_all_uses_with(builder.index(value))
        if equation.message is not None:
            builder.require_equal(variable(symbol), value, equation.message)
        if measured is not None:
            tensors[measured] = builder
    for value, builder in tensors.items():
        measurements = [size.owner for size in symbols_in(shapes.sizes(value))]
        uses = [use for use in value.uses if use.operation not in measurements]
        resized = builder.as_type(builder.reshape(value, solver.sizes(value)), value.type)
        for use in uses:
            use.operation.operands[use.index] = resized


@dataclass(frozen=True)
class UnifySizesPass(TensorPass):
    """After this pass, sizes agree wherever ops need them to, or the run has ended.

    Of two equal sizes the later is replaced by the earlier, right after its definition and behind
    the check. A tensor whose own size is replaced gets a reshape that says so.
    """

    name = "unify-sizes"

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        shapes.survey(function)
        solver = _Solver(shapes)
        solver.visit(function.body.block)
        _apply(solver)
