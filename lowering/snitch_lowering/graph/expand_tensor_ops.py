"""Reduce the tensor dialect to generics, slices and reshapes by groups."""

from dataclasses import dataclass

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from snitch_lowering.analysis.arrays import to_array, to_attribute
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.indexing import Element
from snitch_lowering.analysis.operations import all_ops, element_of, is_small, is_tensor, shape_of
from snitch_lowering.analysis.polynomial import Expr, product
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.analysis.shapes import Shapes, Sizes
from snitch_lowering.errors import CompileError
from snitch_lowering.graph.composer import Composer, fill, tabulate
from snitch_lowering.graph.elements import read_element
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.index_builder import Condition
from snitch_lowering.rewrite.tensor_builder import TensorBuilder


def _expand_splat(builder: TensorBuilder, op: arith.ConstantOp) -> SSAValue | None:
    """A constant whose elements are all equal needs no memory."""
    if not isinstance(op.value, DenseIntOrFPElementsAttr) or is_small(op.result):
        return None
    data = op.value.data.data
    width = len(data) // len(op.value)
    if not data.startswith(memoryview(data)[width:]):
        return None
    scalar = to_attribute(to_array(op.value).flat[0], element_of(op.result))
    return fill(builder, builder.emit(arith.ConstantOp(scalar)), shape_of(op.result))


def _expand_reshape(builder: TensorBuilder, op: tensor.ReshapeOp) -> SSAValue:
    sizes: list[Expr] = []
    for dim, static in enumerate(shape_of(op.result)):
        size = read_element(builder, Element(op.shape, (dim,)))
        if size.type != INDEX:
            size = builder.emit(arith.IndexCastOp(size, INDEX))
        sizes.append(builder.shapes.index(size))
        if static >= 0:
            message = f"tensor.reshape: size {dim} of the shape operand is not {static}"
            builder.require_equal(sizes[dim], static, message)
            sizes[dim] = static
    count = product(builder.shapes.sizes(op.source))
    builder.require_equal(count, product(sizes), "tensor.reshape changes the number of elements")
    return builder.reshape(op.source, tuple(sizes))


def _expand_concat(builder: TensorBuilder, op: tensor.ConcatOp) -> SSAValue:
    along = op.dim.value.data
    parts = [builder.shapes.sizes(part) for part in op.inputs]
    sizes = list(parts[0])
    sizes[along] = sum(part[along] for part in parts)
    whole = builder.empty(sizes, element_of(op.result))
    offsets: list[Expr] = [0] * len(sizes)
    for value, part in zip(op.inputs, parts, strict=True):
        for dim, size in enumerate(part):
            if dim != along:
                message = f"the operands of tensor.concat differ in dimension {dim}"
                builder.require_equal(size, sizes[dim], message)
        whole = builder.insert_at(value, whole, tuple(offsets))
        offsets[along] += part[along]
    return whole


def _expand_pad(builder: TensorBuilder, op: tensor.PadOp, max_guarded: int) -> SSAValue:
    """A fill and an insertion, or one generic that tests its indices.

    Only the second copes with negative padding, so it is taken whenever that cannot be excluded.
    """
    shapes = builder.shapes
    low = shapes.mixed(op.static_low.get_values(), op.low)
    high = shapes.mixed(op.static_high.get_values(), op.high)
    inner = shapes.sizes(op.source)
    sizes = tuple(a + n + b for a, n, b in zip(low, inner, high, strict=True))
    if sizes == inner and not any(low):
        return op.source

    (padding,) = terminator(op.region.block).operands

    def guarded(composer: Composer, indices: Sizes) -> SSAValue:
        body = composer.body
        positions = [index - start for index, start in zip(indices, low, strict=True)]
        inside: list[Condition] = [
            body.emit(arith.CmpiOp(body.index(position), body.index(size), "ult"))
            for position, size, before, after in zip(positions, inner, low, high, strict=True)
            if (before, after) != (0, 0)
        ]
        element = body.load(op.source, positions)
        return body.emit(arith.SelectOp(body.flag(body.all(*inside)), element, padding))

    count = product(sizes)
    few = isinstance(count, int) and count <= max_guarded
    if few or not all(isinstance(amount, int) and amount >= 0 for amount in (*low, *high)):
        return tabulate(builder, element_of(op.source), sizes, guarded)
    return builder.insert_at(op.source, fill(builder, padding, sizes), low)


def _require_scalar_payload(op: GenericOp) -> None:
    for inner in all_ops(op)[1:]:
        if any(map(is_tensor, inner.results)) and not isinstance(inner, arith.ConstantOp):
            cause = f"{inner.name} makes a tensor inside a linalg payload; compute it outside"
            raise CompileError.at(inner, cause)


def _expand(builder: TensorBuilder, op: Operation, max_guarded: int) -> SSAValue | None:
    match op:
        case arith.ConstantOp():
            return _expand_splat(builder, op)
        case tensor.ReshapeOp():
            return _expand_reshape(builder, op)
        case tensor.ConcatOp():
            return _expand_concat(builder, op)
        case tensor.PadOp():
            return _expand_pad(builder, op, max_guarded)
        case _:
            return None


@dataclass(frozen=True)
class ExpandTensorOpsPass(TensorPass):
    """Replace pads, concatenations, `tensor.reshape` and constants that repeat one element."""

    name = "expand-tensor-ops"

    max_guarded_elements: int = 64
    """Up to here, testing each index of a padded tensor costs less than a second loop nest."""

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        for op in shapes.walk(function):
            builder = TensorBuilder(shapes, op)
            if isinstance(op, GenericOp):
                _require_scalar_payload(op)
            elif (result := _expand(builder, op, self.max_guarded_elements)) is not None:
                builder.replace_origin([result])
