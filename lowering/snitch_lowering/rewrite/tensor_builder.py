"""Builds tensor ops whose sizes are polynomials."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import cast

from xdsl.dialects import arith, cf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, IntegerAttr, TensorType, i64
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.operations import RESHAPES, element_of, shape_of
from snitch_lowering.analysis.polynomial import (
    Atom,
    Expr,
    Loop,
    Symbol,
    divide,
    product,
    terms_of,
    variable,
)
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.dialects.core import ExpandShapeOp
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder, OpT


def static_shape(sizes: Sequence[Expr]) -> list[int]:
    return [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]


def tensor_type(element: Attribute, sizes: Sequence[Expr]) -> TensorType[Attribute]:
    return TensorType(element, static_shape(sizes))


def _reassociation(few: Sizes, many: Sizes) -> ArrayAttr[ArrayAttr[IntegerAttr]] | None:
    """The run of `many` that multiplies to each of `few`, if there are such runs."""
    groups: list[range] = []
    start = 0
    for position, size in enumerate(few):
        last = position == len(few) - 1
        ends = [len(many)] if last else range(start + 1, len(many))
        end = next((end for end in ends if end > start and product(many[start:end]) == size), None)
        if end is None:
            return None
        groups.append(range(start, end))
        start = end
    if not few and any(size != 1 for size in many):
        return None
    return ArrayAttr(ArrayAttr(IntegerAttr(dim, i64) for dim in group) for group in groups)


class Builder(IndexBuilder):
    """Inserts before `origin` unless given another point, and gives new ops its source line."""

    def __init__(self, shapes: Shapes, origin: Operation, point: InsertPoint | None = None) -> None:
        super().__init__(point or InsertPoint.before(origin))
        self.shapes = shapes
        self.origin = origin

    def moved(self, point: InsertPoint) -> Builder:
        return Builder(self.shapes, self.origin, point)

    def insert(self, op: OpT) -> OpT:
        op.location = self.origin.location
        return super().insert(op)

    def clone(self, op: Operation, values: dict[SSAValue, SSAValue]) -> Operation:
        """Insert a copy that keeps its own source line, and add its results to `values`."""
        return super().insert(op.clone(values) if op.regions else op.clone_without_regions(values))

    def size(self, expr: Expr) -> Size:
        """Compute `expr`. Equal polynomials get equal ops, which `clean_up` then merges."""
        if isinstance(expr, int):
            return expr
        terms = terms_of(expr)
        shared = Counter(atom for monomial, _ in terms for atom in dict.fromkeys(monomial))
        atom, count = shared.most_common(1)[0]
        if count > 1:
            quotient, rest = divide(expr, variable(atom))
            return self.add(self.mul(self._atom(atom), self.size(quotient)), self.size(rest))
        added: list[Size] = []
        subtracted: list[Size] = []
        for monomial, factor in terms:
            term = self.mul(*map(self._atom, monomial), abs(factor))
            (added if factor > 0 else subtracted).append(term)
        total = self.add(*added)
        return self.sub(total, self.add(*subtracted)) if subtracted else total

    def _atom(self, atom: Atom) -> Size:
        if isinstance(atom, Symbol):
            return atom.value
        if isinstance(atom, Loop):
            return self.emit(IndexOp(atom.position))
        dividend, divisor = self.index(atom.dividend), self.value(atom.divisor)
        if atom.kind == AffineBinaryOpKind.CeilDiv:
            return self.emit(arith.CeilDivSIOp(dividend, divisor))
        quotient = self.emit(arith.FloorDivSIOp(dividend, divisor))
        if atom.kind == AffineBinaryOpKind.FloorDiv:
            return quotient
        return self.sub(dividend, self.mul(quotient, divisor))

    def index(self, expr: Expr) -> SSAValue:
        return self.value(self.size(expr))

    def dynamic(self, sizes: Sequence[Expr]) -> list[SSAValue]:
        return [self.index(size) for size in sizes if not isinstance(size, int)]

    def require(self, condition: Condition, message: str) -> None:
        if condition is not True:
            self.insert(cf.AssertOp(self.flag(condition), message))

    def require_equal(self, a: Expr, b: Expr, message: str) -> None:
        if a != b:
            self.require(self.emit(arith.CmpiOp(self.index(a), self.index(b), "eq")), message)

    def replace(self, old: SSAValue, new: SSAValue) -> None:
        """Give the users of `old` an equal value, whose type may know more of its shape."""
        if old.first_use is not None:
            old.replace_all_uses_with(self.cast(new, old.type))

    def replace_origin(self, results: Sequence[SSAValue]) -> None:
        for old, new in zip(self.origin.results, results, strict=True):
            self.replace(old, new)
        Rewriter.erase_op(self.origin)

    def cast(self, value: SSAValue, to: Attribute) -> SSAValue:
        if value.type == to:
            return value
        return self.emit(tensor.CastOp(value, cast(TensorType[Attribute], to)))

    def empty(self, element: Attribute, sizes: Sequence[Expr]) -> SSAValue:
        return self.emit(tensor.EmptyOp(self.dynamic(sizes), tensor_type(element, sizes)))

    def extract(self, source: SSAValue, indices: Sequence[Expr]) -> SSAValue:
        positions = [self.index(index) for index in indices]
        return self.emit(tensor.ExtractOp(source, positions, element_of(source)))

    def from_elements(self, elements: Sequence[SSAValue], result_type: Attribute) -> SSAValue:
        return self.emit(tensor.FromElementsOp(*elements, result_type=result_type))

    def slice(self, source: SSAValue, offsets: Sizes, sizes: Sizes, strides: Sizes) -> SSAValue:
        whole = all(offset == 0 for offset in offsets) and all(step == 1 for step in strides)
        if whole and sizes == self.shapes.sizes(source):
            return source
        box = [[self.size(expr) for expr in part] for part in (offsets, sizes, strides)]
        result_type = tensor_type(element_of(source), sizes)
        return self.emit(tensor.ExtractSliceOp(source, box[0], box[1], box[2], result_type))

    def insert_slice(self, source: SSAValue, whole: SSAValue, offsets: Sizes) -> SSAValue:
        sizes = self.shapes.sizes(source)
        return self.emit(
            tensor.InsertSliceOp.get(
                self.cast(source, tensor_type(element_of(source), sizes)),
                whole,
                static_offsets=static_shape(offsets),
                offsets=self.dynamic(offsets),
                static_sizes=static_shape(sizes),
                sizes=self.dynamic(sizes),
                static_strides=[1] * len(sizes),
                result_type=whole.type,
            )
        )

    def reshape(self, source: SSAValue, sizes: Sizes) -> SSAValue:
        """`source` with other sizes, which the caller knows to have the same product."""
        earlier = source
        while self.shapes.sizes(earlier) != sizes and isinstance(earlier.owner, RESHAPES):
            earlier = earlier.owner.operands[0]
        if self.shapes.sizes(earlier) == sizes:
            return earlier
        old = self.shapes.sizes(source)
        if (groups := _reassociation(sizes, old)) is not None:
            return self._collapse(source, groups, sizes)
        if (groups := _reassociation(old, sizes)) is not None:
            return self._expand(source, groups, sizes)
        source, total = self.reshape(source, (product(old),)), (product(sizes),)
        source = self.cast(source, tensor_type(element_of(source), total))
        if isinstance(total[0], int):
            return self.reshape(source, sizes)
        groups = _reassociation(total, sizes)
        assert groups is not None
        return self._expand(source, groups, sizes)

    def _collapse(self, source: SSAValue, groups: Attribute, sizes: Sizes) -> SSAValue:
        element = element_of(source)
        source = self.cast(source, tensor_type(element, self.shapes.sizes(source)))
        op = tensor.CollapseShapeOp.create(
            operands=[source],
            result_types=[tensor_type(element, sizes)],
            properties={"reassociation": groups},
        )
        return self.emit(op)

    def _expand(
        self, source: SSAValue, groups: ArrayAttr[ArrayAttr[IntegerAttr]], sizes: Sizes
    ) -> SSAValue:
        element = element_of(source)
        if DYNAMIC_INDEX in shape_of(source) and DYNAMIC_INDEX not in static_shape(sizes):
            source = self.cast(source, tensor_type(element, self.shapes.sizes(source)))
        result_type = tensor_type(element, sizes)
        return self.emit(
            ExpandShapeOp(source, self.dynamic(sizes), groups, static_shape(sizes), result_type)
        )
