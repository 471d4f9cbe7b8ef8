"""Strided views of contiguous buffers, and the `memref.reinterpret_cast` that stands for one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, StridedLayoutAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Operation, SSAValue

from snitch_lowering.analysis.control_flow import enclosing
from snitch_lowering.analysis.indexing import delinearize, reindex
from snitch_lowering.analysis.layouts import memref_of, row_major_strides, static_shape
from snitch_lowering.analysis.operations import element_of, shape_of
from snitch_lowering.analysis.polynomial import Expr, dot, linear, loop, product
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.rewrite.tensor_builder import TensorBuilder


@dataclass(frozen=True)
class View:
    buffer: SSAValue
    offset: Expr
    sizes: Sizes
    strides: Sizes
    """In elements. That of a dimension of size 1 means nothing."""

    @staticmethod
    def whole(buffer: SSAValue, sizes: Sizes) -> View:
        return View(buffer, 0, sizes, row_major_strides(sizes))

    @property
    def loops(self) -> Sizes:
        return tuple(0 if size == 1 else loop(d) for d, size in enumerate(self.sizes))

    @property
    def position(self) -> Expr:
        """Where in the buffer the element at `loops` is."""
        return self.offset + dot(self.loops, self.strides)

    @property
    def is_contiguous(self) -> bool:
        steps = zip(self.sizes, self.strides, row_major_strides(self.sizes), strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in steps)

    def is_same(self, other: View) -> bool:
        alike = self.buffer is other.buffer and self.sizes == other.sizes
        return alike and self.position == other.position

    def slice(self, offsets: Sizes, sizes: Sizes, strides: Sizes, kept: Sequence[int]) -> View:
        return View(
            self.buffer,
            self.offset + dot(offsets, self.strides),
            tuple(sizes[d] for d in kept),
            tuple(strides[d] * self.strides[d] for d in kept),
        )

    def _through(self, indices: object, sizes: Sizes) -> View | None:
        """The view whose element at its own loops is this one's at `indices`."""
        if not isinstance(indices, tuple) or (parts := linear(dot(indices, self.strides))) is None:
            return None
        strides = tuple(parts[1].get(d, 1 if size == 1 else 0) for d, size in enumerate(sizes))
        return View(self.buffer, self.offset + parts[0], sizes, strides)

    def reshape(self, sizes: Sizes) -> View | None:
        """The same elements in the same order, unless no strides can say that."""
        if self.is_contiguous:
            return replace(View.whole(self.buffer, sizes), offset=self.offset)
        if sizes == self.sizes:
            return self
        loops = View.whole(self.buffer, sizes).loops
        return self._through(reindex(loops, sizes, self.sizes, sizes), sizes)

    def holding(self, part: View) -> View | None:
        """Where `part` lies, if its whole buffer is kept in this view."""
        if self.is_contiguous:
            return replace(part, buffer=self.buffer, offset=self.offset + part.offset)
        return self._through(delinearize(part.position, self.sizes, part.sizes), part.sizes)

    def build(self, builder: TensorBuilder, shape: Sequence[int] | None = None) -> SSAValue:
        """A memref for the view, whose type has `shape` if that is given."""
        element = element_of(self.buffer)
        shape = static_shape(self.sizes) if shape is None else tuple(shape)
        if self.offset == 0 and self.is_contiguous:
            whole = buffer_sizes(builder.shapes, self.buffer)
            if shape == shape_of(self.buffer) and self.sizes == whole:
                return self.buffer
            strides, to = row_major_strides(self.sizes), memref_of(element, shape)
        else:
            strides = self.strides
            offset, *steps = (n if isinstance(n, int) else None for n in (self.offset, *strides))
            to = MemRefType(element, shape, StridedLayoutAttr(steps, offset))
        sizes = [
            n if n >= 0 else builder.index(size) for n, size in zip(shape, self.sizes, strict=True)
        ]
        return builder.slice(self.buffer, to, [self.offset], sizes, strides)


def buffer_sizes(shapes: Shapes, buffer: SSAValue) -> Sizes | None:
    """The sizes of an allocation, or of any buffer whose type has them."""
    shape = shape_of(buffer)
    if isinstance(buffer.owner, memref.AllocOp):
        return shapes.mixed(shape, buffer.owner.dynamic_sizes)
    return shape if min(shape, default=0) >= 0 else None


def view_of(shapes: Shapes, value: SSAValue) -> View | None:
    """The inverse of `View.build`, for a buffer or a view directly on one."""
    if isinstance(op := value.owner, memref.ReinterpretCastOp):
        (offset,), sizes, strides = shapes.box(op)
        return View(op.source, offset, sizes, strides)
    sizes = buffer_sizes(shapes, value)
    return None if sizes is None else View.whole(value, sizes)


def allocate(
    builder: TensorBuilder, element: Attribute, sizes: Sizes, shape: Sequence[int] | None = None
) -> View:
    """A new buffer, whose type has `shape` if that is given."""
    shape = static_shape(sizes) if shape is None else shape
    typed = [n if n >= 0 else builder.index(size) for n, size in zip(shape, sizes, strict=True)]
    return View.whole(builder.empty(typed, element, tensors=False), sizes)


def copy(builder: TensorBuilder, source: View, destination: View) -> None:
    """Both take the destination's sizes, which the caller knows to equal the source's."""
    if product(destination.sizes) != 0 and not source.is_same(destination):
        source = replace(source, sizes=destination.sizes)
        builder.insert(memref.CopyOp(source.build(builder), destination.build(builder)))


def outside_payload(op: Operation) -> Operation:
    """The op before which to build a view for `op`: the generic around it, or else itself."""
    return enclosing(op, GenericOp) or op
