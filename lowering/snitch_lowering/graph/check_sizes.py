"""End the run with a message before a size or slice computed from data can damage memory."""

from dataclasses import dataclass

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Block, Operation

from snitch_lowering.analysis.polynomial import Expr, Symbol, atoms, never_negative, variable
from snitch_lowering.analysis.ranges import INDEX_MAX, facts
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.tensor_builder import TensorBuilder


def _check_size(builder: TensorBuilder, size: Expr) -> None:
    if never_negative(size):
        return
    message = f"a size of {builder.origin.name} is negative or does not fit in 31 bits"
    symbol = next(atoms(size), None)
    cast = symbol.value.owner if isinstance(symbol, Symbol) and size == variable(symbol) else None
    if isinstance(cast, arith.IndexCastOp) and cast.input.type == i64:
        limit = builder.emit(arith.ConstantOp(IntegerAttr(INDEX_MAX, i64)))
        builder.require(builder.emit(arith.CmpiOp(cast.input, limit, "ule")), message)
    else:
        builder.require(builder.less(-1, builder.size(size)), message)


def _check_range(
    builder: TensorBuilder, offset: Expr, size: Expr, stride: Expr, whole: Expr
) -> None:
    ends = [
        end
        for end in dict.fromkeys((offset, offset + (size - 1) * stride))
        if not (never_negative(end) and never_negative(whole - 1 - end))
    ]
    fits = stride == 1 and never_negative(offset) and never_negative(whole - offset - size)
    if size == 0 or fits:
        return
    limit = builder.index(whole)
    tests = [
        builder.emit(arith.CmpiOp(end, limit, "ult"))
        for end in map(builder.index, ends)
        if facts(end).least < 0 or facts(end).most >= facts(limit).least
    ]
    if not tests:
        return
    inside = builder.flag(builder.all(*tests))
    if not isinstance(size, int):
        inside = builder.emit(
            arith.OrIOp(inside, builder.flag(builder.equal(builder.size(size), 0)))
        )
    builder.require(inside, f"{builder.origin.name} reaches outside its tensor")


@dataclass(frozen=True)
class CheckSizesPass(TensorPass):
    """Assert, where it is not evident, that sizes are natural and slices lie in their tensors."""

    name = "check-sizes"

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        checked: set[tuple[Block | None, tuple[Expr, ...]]] = set()

        def is_new(op: Operation, *terms: Expr) -> bool:
            count = len(checked)
            checked.add((op.parent, terms))
            return len(checked) > count

        for op in shapes.walk(function):
            if isinstance(op, tensor.EmptyOp | tensor.ExpandShapeOp | tensor.ExtractSliceOp):
                for size in shapes.sizes(op.results[0]):
                    if is_new(op, size):
                        _check_size(TensorBuilder(shapes, op), size)
            if isinstance(op, tensor.ExtractSliceOp | tensor.InsertSliceOp):
                whole = op.source if isinstance(op, tensor.ExtractSliceOp) else op.dest
                for terms in zip(*shapes.box(op), shapes.sizes(whole), strict=True):
                    if is_new(op, *terms):
                        _check_range(TensorBuilder(shapes, op), *terms)
