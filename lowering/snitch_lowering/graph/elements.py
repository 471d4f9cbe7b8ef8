"""Where the element behind an access really comes from."""

from collections.abc import Sequence

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import TensorType
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import BlockArgument, SSAValue

from snitch_lowering.analysis.arrays import to_array, to_attribute
from snitch_lowering.analysis.indexing import Element, is_expressible, through_views
from snitch_lowering.analysis.layouts import row_major_strides
from snitch_lowering.analysis.operations import element_of, shape_of
from snitch_lowering.analysis.polynomial import Expr, dot
from snitch_lowering.graph.structured import Structured
from snitch_lowering.rewrite.tensor_builder import TensorBuilder


def copy_defining(builder: TensorBuilder, value: SSAValue) -> Structured | None:
    """The fill, copy, transposition or broadcast that defines `value`."""
    op = value.owner
    if not isinstance(op, GenericOp) or op.body.block.first_op is not op.body.block.last_op:
        return None
    producer = Structured.of(builder.shapes, op)
    return producer if producer is not None and producer.only_copies else None


def trace(builder: TensorBuilder, access: Element, bounds: Sequence[Expr]) -> Element | SSAValue:
    """Follow an element through views and copies, to a scalar if it is one known value."""
    while isinstance(access.tensor.type, TensorType):
        access, _ = through_views(builder.shapes, access, bounds)
        if (copy := copy_defining(builder, access.tensor)) is None:
            return _listed_element(builder, access) or access
        (moved,) = copy.yielded
        if not isinstance(moved, BlockArgument) or moved.block is not copy.payload:
            return moved
        source = copy.input_at(moved.index, copy.loops_for(access.indices))
        if not is_expressible(source.indices, bounds):
            return access
        access = source
    return access.tensor


def _listed_element(builder: TensorBuilder, access: Element) -> SSAValue | None:
    op = access.tensor.owner
    if not isinstance(op, arith.ConstantOp | tensor.FromElementsOp):
        return None
    shape = shape_of(access.tensor)
    pairs = zip(access.indices, shape, strict=True)
    if not all(isinstance(index, int) and 0 <= index < size for index, size in pairs):
        return None
    position = dot(access.indices, row_major_strides(shape))
    assert isinstance(position, int)
    if isinstance(op, tensor.FromElementsOp):
        return op.elements[position]
    element = to_array(op.value).flat[position]
    return builder.emit(arith.ConstantOp(to_attribute(element, element_of(access.tensor))))


def read_element(builder: TensorBuilder, access: Element) -> SSAValue:
    """The scalar at a position that depends on no loop."""
    found = trace(builder, access, ())
    return builder.load(found.tensor, found.indices) if isinstance(found, Element) else found
