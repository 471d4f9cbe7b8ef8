"""Puts a `linalg.generic` together from loop bounds, accesses and pieces of payload."""

from collections.abc import Callable, Sequence

from xdsl.dialects import tensor
from xdsl.dialects.builtin import i1
from xdsl.dialects.linalg.ops import IndexOp, YieldOp
from xdsl.ir import Attribute, Block, BlockArgument, Region, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineDimExpr,
    AffineExpr,
)
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.indexing import (
    Element,
    as_progression,
    is_affine,
    is_expressible,
    is_in_range,
)
from snitch_lowering.analysis.layouts import tensor_of
from snitch_lowering.analysis.operations import (
    block_of,
    element_of,
    erase,
    is_arithmetic,
    is_deeply_pure,
    move,
)
from snitch_lowering.analysis.polynomial import (
    Expr,
    LoopIndex,
    Symbol,
    loop,
    product,
    symbols_in,
    terms_of,
)
from snitch_lowering.analysis.shapes import Sizes
from snitch_lowering.graph.elements import trace
from snitch_lowering.graph.structured import covers
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_Mapped = tuple[SSAValue, list[AffineExpr]]

_ONE = AffineExpr.constant(1)


def _affine(index: Expr) -> AffineExpr:
    total = AffineExpr.constant(0)
    for monomial, factor in sorted(terms_of(index), key=lambda term: not term[0]):
        term = _ONE
        for atom in monomial:
            assert not isinstance(atom, Symbol)
            if isinstance(atom, LoopIndex):
                part = AffineExpr.dimension(atom.position)
            else:
                part = AffineBinaryOpExpr(atom.kind, _affine(atom.dividend), _affine(atom.divisor))
            term = part if term == _ONE else AffineBinaryOpExpr(AffineBinaryOpKind.Mul, term, part)
        total = total + (term if factor == 1 else term * factor)
    return total


class Composer:
    """Build the payload with `body`, from what `read` and `update` give; then `finish`."""

    def __init__(
        self, builder: TensorBuilder, bounds: Sequence[Expr], parallel: Sequence[bool] | None = None
    ) -> None:
        self.builder = builder
        self.bounds = tuple(bounds)
        self.parallel = tuple(parallel or [True] * len(bounds))
        self.payload = Block()
        self.body = builder.moved(InsertPoint.at_end(self.payload))
        self.inputs: dict[Element, BlockArgument] = {}
        self.outputs: list[Element] = []

    def read(self, access: Element) -> SSAValue:
        """The element that each iteration reads, from as near its source as maps allow."""
        found = trace(self.builder, access, self.bounds)
        if not isinstance(found, Element):
            return found
        if found not in self.inputs:
            self.inputs[found] = self.payload.insert_arg(element_of(found.tensor), len(self.inputs))
        return self.inputs[found]

    def update(self, access: Element) -> SSAValue:
        """Add an output, and give its present element."""
        self.outputs.append(access)
        return self.payload.insert_arg(element_of(access.tensor), len(self.payload.args))

    def finish(self, yielded: Sequence[SSAValue]) -> list[SSAValue]:
        """Insert the generic, and give the new value of each output."""
        self.payload.add_op(YieldOp.create(operands=yielded))
        self._remove_dead_work()
        self._take_work_out()
        self._remove_dead_work()
        operands = [self._view(access) for access in self.inputs]
        outputs = [self._output(access) for access in self.outputs]
        if self._only_reshapes(operands, outputs):
            sizes = self.builder.shapes.sizes(self.outputs[0].tensor)
            return [self.builder.reshape(operands[0][0], sizes)]
        used = [expr for _, results in (*operands, *outputs) for expr in results]
        if unbounded := [d for d in range(len(self.bounds)) if AffineDimExpr(d) not in used]:
            # A generic takes its bounds from its operands, so this one is there for its shape.
            shape = self.builder.empty([self.bounds[d] for d in unbounded], i1)
            self.payload.insert_arg(i1, len(operands))
            operands.append((shape, [AffineDimExpr(d) for d in unbounded]))
        ins, outs = ([value for value, _ in each] for each in (operands, outputs))
        indices = [exprs for _, exprs in (*operands, *outputs)]
        op = self.builder.generic_op(ins, outs, indices, self.parallel, Region(self.payload))
        return [
            self.builder.reshape(result, self.builder.shapes.sizes(access.tensor))
            for result, access in zip(op.results, self.outputs, strict=True)
        ]

    def _only_reshapes(self, inputs: list[_Mapped], outputs: list[_Mapped]) -> bool:
        """The generic would copy a view's elements in their order, so the view will do."""
        if len(inputs) != 1 or len(outputs) != 1 or len(self.payload.ops) > 1:
            return False
        if self.payload.args[1].first_use is not None:
            return False
        orders: list[list[AffineExpr]] = []
        for value, results in (*inputs, *outputs):
            sizes = self.builder.shapes.sizes(value)
            orders.append([expr for expr, size in zip(results, sizes, strict=True) if size != 1])
        every_loop = {AffineDimExpr(d) for d, bound in enumerate(self.bounds) if bound != 1}
        return (
            orders[0] == orders[1]
            and len(orders[0]) == len(every_loop)
            and set(orders[0]) == every_loop
        )

    def _is_outside(self, value: SSAValue) -> bool:
        return block_of(value) is not self.payload

    def _take_work_out(self) -> None:
        """Turn regular gathers into operands, and compute once what no iteration changes."""
        for op in list(self.payload.ops)[:-1]:
            if isinstance(op, tensor.ExtractOp) and (access := self._as_access(op)) is not None:
                Rewriter.replace_op(op, [], [self.read(access)])
            elif (
                is_arithmetic(op)
                and type(op) is not IndexOp
                and all(map(self._is_outside, op.operands))
            ):
                move(op, self.builder.point)

    def _as_access(self, op: tensor.ExtractOp) -> Element | None:
        shapes = self.builder.shapes
        indices = tuple(map(shapes.index, op.indices))
        pairs = zip(indices, shapes.sizes(op.tensor), strict=True)
        if (
            all(map(self._is_outside, symbols_in(indices)))
            and all(is_in_range(index, size, self.bounds) for index, size in pairs)
            and is_expressible(indices, self.bounds)
        ):
            return Element(op.tensor, indices)
        return None

    def _remove_dead_work(self) -> None:
        for op in reversed(list(self.payload.ops)[:-1]):
            if all(result.first_use is None for result in op.results) and is_deeply_pure(op):
                erase(op)
        for access, argument in list(self.inputs.items()):
            if argument.first_use is None:
                self.payload.erase_arg(self.inputs.pop(access))

    def _output(self, access: Element) -> _Mapped:
        if covers(self.builder.shapes, access, self.bounds):
            return self._view(access)
        return access.tensor, [_affine(index) for index in access.indices]

    def _view(self, access: Element) -> _Mapped:
        """An operand and its map. Each progression becomes dimensions of exactly its size."""
        box: list[Sizes] = []
        shape: list[Expr] = []
        results: list[AffineExpr] = []
        sizes = self.builder.shapes.sizes(access.tensor)
        for index, size in zip(access.indices, sizes, strict=True):
            run = as_progression(index, self.bounds)
            if run is None or (not run.loops and is_affine(index)):
                box.append((0, size, 1))
                shape.append(size)
                results.append(_affine(index))
                continue
            extents = [self.bounds[d] for d in run.loops]
            box.append((run.start, product(extents), run.step))
            shape += extents or [1]
            results += [AffineDimExpr(d) for d in run.loops] or [AffineExpr.constant(0)]
        part = access.tensor
        if box != [(0, size, 1) for size in sizes]:
            offsets, lengths, strides = zip(*box, strict=True)
            to = tensor_of(element_of(part), lengths)
            part = self.builder.slice(part, to, offsets, lengths, strides)
        return self.builder.reshape(part, tuple(shape)), results


def without_unit_loops(bounds: Sizes) -> tuple[list[int], Sizes]:
    """The loops that run more than once, and each old loop in terms of those."""
    kept = [d for d, bound in enumerate(bounds) if bound != 1]
    return kept, tuple(loop(kept.index(d)) if d in kept else 0 for d in range(len(bounds)))


def tabulate(
    builder: TensorBuilder,
    element: Attribute,
    sizes: Sizes,
    compute: Callable[[Composer, Sizes], SSAValue],
) -> SSAValue:
    """A new tensor, for which `compute` builds the element at the indices that it is given."""
    kept, indices = without_unit_loops(sizes)
    composer = Composer(builder, [sizes[d] for d in kept])
    composer.update(Element(builder.empty(sizes, element), indices))
    return composer.finish([compute(composer, indices)])[0]


def fill(builder: TensorBuilder, scalar: SSAValue, sizes: Sizes) -> SSAValue:
    return tabulate(builder, scalar.type, sizes, lambda *_: scalar)
