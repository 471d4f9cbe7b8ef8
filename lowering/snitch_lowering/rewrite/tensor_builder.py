"""Builds tensor ops whose sizes are polynomials."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith, cf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.layouts import static_shape, tensor_of
from snitch_lowering.analysis.operations import RESHAPES, element_of
from snitch_lowering.analysis.polynomial import Expr, product
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.rewrite.builder import Builder
from snitch_lowering.rewrite.index_builder import Condition


def _groups(few: Sizes, many: Sizes) -> list[range] | None:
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
    return groups if few or all(size == 1 for size in many) else None


class TensorBuilder(Builder):
    """A builder that knows the sizes of tensors, and replaces the op `origin`."""

    def __init__(self, shapes: Shapes, origin: Operation, point: InsertPoint | None = None) -> None:
        super().__init__(origin, point)
        self.shapes = shapes
        self.origin = origin

    def moved(self, point: InsertPoint) -> TensorBuilder:
        return TensorBuilder(self.shapes, self.origin, point)

    def clone(self, op: Operation, values: dict[SSAValue, SSAValue]) -> None:
        """Insert a copy that keeps its own source line, and add its results to `values`."""
        copy = op.clone(values) if op.regions else op.clone_without_regions(values)
        self.insert(copy).location = op.location

    def require(self, condition: Condition, message: str) -> None:
        if condition is not True:
            self.insert(cf.AssertOp(self.flag(condition), message))

    def require_equal(self, a: Expr, b: Expr, message: str) -> None:
        if a != b:
            self.require(self.emit(arith.CmpiOp(self.index(a), self.index(b), "eq")), message)

    def replace(self, old: SSAValue, new: SSAValue) -> None:
        """Give the users of `old` an equal value, whose type may know more of its shape."""
        if old.first_use is not None:
            old.replace_all_uses_with(self.as_type(new, old.type))

    def replace_origin(self, results: Sequence[SSAValue]) -> None:
        for old, new in zip(self.origin.results, results, strict=True):
            self.replace(old, new)
        Rewriter.erase_op(self.origin)

    def from_elements(self, elements: Sequence[SSAValue], result_type: Attribute) -> SSAValue:
        return self.emit(tensor.FromElementsOp(*elements, result_type=result_type))

    def _with_known_sizes(self, value: SSAValue) -> SSAValue:
        return self.as_type(value, tensor_of(element_of(value), self.shapes.sizes(value)))

    def insert_at(self, source: SSAValue, whole: SSAValue, offsets: Sizes) -> SSAValue:
        sizes = self.shapes.sizes(source)
        return self.insert_slice(
            self._with_known_sizes(source), whole, offsets, sizes, [1] * len(sizes)
        )

    def reshape(self, source: SSAValue, sizes: Sizes) -> SSAValue:
        """`source` with other sizes, which the caller knows to have the same product."""
        earlier = source
        while self.shapes.sizes(earlier) != sizes and isinstance(earlier.owner, RESHAPES):
            earlier = earlier.owner.operands[0]
        if self.shapes.sizes(earlier) == sizes:
            return earlier
        old = self.shapes.sizes(source)
        if (groups := _groups(sizes, old)) is not None:
            return self.collapse(self._with_known_sizes(source), groups, sizes)
        if (groups := _groups(old, sizes)) is not None:
            is_static = DYNAMIC_INDEX not in static_shape(sizes)
            return self.expand(
                self._with_known_sizes(source) if is_static else source, groups, sizes
            )
        source, total = self.reshape(source, (product(old),)), product(sizes)
        source = self.as_type(source, tensor_of(element_of(source), [total]))
        if isinstance(total, int):
            return self.reshape(source, sizes)
        return self.expand(source, [range(len(sizes))], sizes)
