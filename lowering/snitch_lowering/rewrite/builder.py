"""Builds the ops of core form: scalars, tensors, memrefs, generics and control flow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import cast

from xdsl.dialects import arith, math, memref, scf, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    f32,
    i32,
    i64,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import VerifyException

from snitch_lowering.analysis.arrays import dtype_of
from snitch_lowering.analysis.layouts import (
    BOX_KEYS,
    integer_array,
    memref_of,
    reassociation,
    static_shape,
    tensor_of,
)
from snitch_lowering.analysis.operations import element_of, is_tensor, rank_of, shape_of
from snitch_lowering.analysis.polynomial import Expr
from snitch_lowering.analysis.ranges import INDEX, known
from snitch_lowering.dialects.core import ExpandShapeOp
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder, OpT

Values = Sequence[SSAValue]
Sizes = Sequence[Expr | Size]
Groups = Sequence[Sequence[int]]
Subscripts = Sequence[int | AffineExpr]
"""The results of an indexing map. An integer stands for the loop of that number."""

ITERATOR_TYPES = {True: IteratorTypeAttr.parallel(), False: IteratorTypeAttr.reduction()}
SCALAR_OPS = {op.name: op for op in (*arith.Arith.operations, *math.Math.operations)}


def is_float(of: Attribute) -> bool:
    return isinstance(of, AnyFloat)


def _bits(of: Attribute) -> int:
    return of.bitwidth if isinstance(of, IntegerType) else 8 * dtype_of(of).itemsize


class Builder(IndexBuilder):
    """Inserts ops before `source` unless given another point, and gives them its location."""

    def __init__(self, source: Operation, point: InsertPoint | None = None) -> None:
        super().__init__(point or InsertPoint.before(source), source.location)

    def create(
        self,
        op: type[OpT],
        groups: Sequence[Values],
        results: Sequence[Attribute],
        properties: Mapping[str, Attribute] = {},
        regions: Sequence[Region] = (),
    ) -> OpT:
        """An op with groups of operands, in a third of the time that its constructor takes."""
        segments = {"operandSegmentSizes": integer_array(map(len, groups), i32)}
        operands = [value for group in groups for value in group]
        properties = {**properties, **segments}
        return self.insert(
            op.create(
                operands=operands, result_types=results, properties=properties, regions=regions
            )
        )

    # Scalars

    def constant(self, number: float, of: Attribute) -> SSAValue:
        if isinstance(of, IntegerType | IndexType):
            value = IntegerAttr(int(number), cast(IntegerType, of), truncate_bits=True)
            return self.emit(arith.ConstantOp(value))
        return self.emit(arith.ConstantOp(FloatAttr(float(number), cast(AnyFloat, of))))

    def scalar(self, name: str, *operands: SSAValue, to: Attribute | None = None) -> SSAValue:
        """An op of `arith` or `math`, whose result has the last operand's type unless `to` says."""
        result = operands[-1].type if to is None else to
        return self.emit(SCALAR_OPS[name].create(operands=operands, result_types=[result]))

    def choose(self, condition: Condition, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.value(self.select(condition, a, b))

    def convert(self, value: SSAValue, to: Attribute, unsigned: bool = False) -> SSAValue:
        """The same number in another type."""
        source = value.type
        if source == to:
            return value
        if INDEX in (source, to):
            other = to if source == INDEX else source
            if unsigned and source == i64:
                value = self.scalar("arith.minui", value, self.constant((1 << 32) - 1, i64))
            if is_float(other) or (unsigned and other != i32):
                return self.convert(self.convert(value, i32, unsigned), to, unsigned)
            name = "index_cast"
        elif is_float(source) and is_float(to):
            if _bits(source) == _bits(to):
                return self.convert(self.convert(value, f32), to)
            name = "extf" if _bits(to) > _bits(source) else "truncf"
        elif is_float(source):
            name = "fptoui" if unsigned else "fptosi"
        elif is_float(to):
            name = "uitofp" if unsigned else "sitofp"
        else:
            name = "trunci" if _bits(to) < _bits(source) else "extui" if unsigned else "extsi"
        return self.scalar(f"arith.{name}", value, to=to)

    # Tensors and memrefs

    def dim(self, shaped: SSAValue, axis: int) -> Size:
        if (size := shape_of(shaped)[axis]) != DYNAMIC_INDEX:
            return size
        op = tensor.DimOp if is_tensor(shaped) else memref.DimOp
        return self.emit(op(shaped, self.value(axis)))

    def dims(self, shaped: SSAValue) -> list[Size]:
        return [self.dim(shaped, axis) for axis in range(rank_of(shaped))]

    def dynamic(self, sizes: Sizes) -> list[SSAValue]:
        return [self.index(size) for size in sizes if not isinstance(size, int)]

    def empty(self, sizes: Sizes, element: Attribute, tensors: bool = True) -> SSAValue:
        if tensors:
            return self.empty_of(tensor_of(element, sizes), self.dynamic(sizes))
        return self.create(
            memref.AllocOp, [self.dynamic(sizes), []], [memref_of(element, sizes)]
        ).memref

    def empty_of(self, of: Attribute, dynamic_sizes: Values) -> SSAValue:
        return self.emit(tensor.EmptyOp.create(operands=dynamic_sizes, result_types=[of]))

    def as_type(self, shaped: SSAValue, to: Attribute) -> SSAValue:
        """The same value, with more or less of its shape known."""
        if shaped.type == to:
            return shaped
        op = tensor.CastOp if is_tensor(shaped) else memref.CastOp
        return self.emit(op.create(operands=[shaped], result_types=[to]))

    def load(self, shaped: SSAValue, indices: Sizes) -> SSAValue:
        at = [self.index(index) for index in indices]
        if is_tensor(shaped):
            return self.emit(tensor.ExtractOp(shaped, at, element_of(shaped.type)))
        return self.emit(memref.LoadOp.get(shaped, at))

    def store(self, value: SSAValue, shaped: SSAValue, indices: Sequence[Size]) -> SSAValue:
        """Gives the updated tensor, or the same memref."""
        at = [self.value(index) for index in indices]
        if is_tensor(shaped):
            return self.emit(tensor.InsertOp(value, shaped, at))
        self.insert(memref.StoreOp.get(value, shaped, at))
        return shaped

    def _with_box(
        self, op: type[Operation], operands: Values, box: Sequence[Sizes], to: Attribute
    ) -> SSAValue:
        lists = dict(zip(BOX_KEYS, map(integer_array, map(static_shape, box)), strict=True))
        groups = [*([value] for value in operands), *map(self.dynamic, box)]
        return self.create(op, groups, [to], lists).results[0]

    def slice(self, source: SSAValue, to: Attribute, *offsets_sizes_strides: Sizes) -> SSAValue:
        """A slice of a tensor, or a strided view of a memref's buffer."""
        op = tensor.ExtractSliceOp if is_tensor(source) else memref.ReinterpretCastOp
        return self._with_box(op, [source], offsets_sizes_strides, to)

    def insert_slice(
        self, source: SSAValue, into: SSAValue, *offsets_sizes_strides: Sizes
    ) -> SSAValue:
        return self._with_box(
            tensor.InsertSliceOp, [source, into], offsets_sizes_strides, into.type
        )

    def collapse(self, source: SSAValue, groups: Groups, sizes: Sizes) -> SSAValue:
        op = tensor.CollapseShapeOp.create(
            operands=[source],
            result_types=[tensor_of(element_of(source), sizes)],
            properties={"reassociation": reassociation(groups)},
        )
        return self.emit(op)

    def expand(self, source: SSAValue, groups: Groups, sizes: Sizes) -> SSAValue:
        shape, to = static_shape(sizes), tensor_of(element_of(source), sizes)
        return self.emit(
            ExpandShapeOp(source, self.dynamic(sizes), reassociation(groups), shape, to)
        )

    # Regions

    def block(
        self,
        types: Sequence[Attribute],
        body: Callable[..., Values],
        ending: Callable[..., Operation] = scf.YieldOp,
    ) -> Region:
        """A region that hands its arguments to `body`, and ends with what that gives."""
        block = Block(arg_types=types)
        with self.at(InsertPoint.at_end(block)):
            self.insert(ending(*body(*block.args)))
        return Region(block)

    def absorb(self, region: Region, arguments: Values = ()) -> list[SSAValue]:
        """Move a region's ops here, and give the operands of its terminator."""
        block = region.block
        if block.arg_types != (given := tuple(argument.type for argument in arguments)):
            raise VerifyException(
                f"expected a region with arguments ({', '.join(map(str, given))})"
            )
        if (terminator := block.last_op) is None or not terminator.has_trait(IsTerminator):
            raise VerifyException("expected a terminator")
        Rewriter.inline_block(block, self.point, arguments)
        yielded = list(terminator.operands)
        Rewriter.erase_op(terminator)
        return yielded

    def generic(
        self,
        ins: Values,
        outs: Values,
        subscripts: Sequence[Subscripts],
        payload: Callable[..., Values],
        loops: int | None = None,
    ) -> list[SSAValue]:
        """Gives the results, or the outputs if they are memrefs.

        Without `loops` there are as many as the longest subscripts. A later pass finds out which
        of them are parallel.
        """
        loops = max(map(len, subscripts)) if loops is None else loops
        exprs = [
            tuple(AffineExpr.dimension(e) if isinstance(e, int) else e for e in results)
            for results in subscripts
        ]
        written = [AffineMap(loops, 0, results).used_dims() for results in exprs[len(ins) :]]
        parallel = [all(loop in used for used in written) for loop in range(loops)]
        body = self.block([element_of(v) for v in (*ins, *outs)], payload, linalg.YieldOp)
        return list(self.generic_op(ins, outs, exprs, parallel, body).results or outs)

    def generic_op(
        self,
        ins: Values,
        outs: Values,
        indices: Sequence[Sequence[AffineExpr]],
        parallel: Sequence[bool],
        payload: Region,
    ) -> linalg.GenericOp:
        maps = [AffineMapAttr(AffineMap(len(parallel), 0, tuple(each))) for each in indices]
        results = [value.type for value in outs if is_tensor(value)]
        kinds = ArrayAttr(ITERATOR_TYPES[flag] for flag in parallel)
        properties = {"indexing_maps": ArrayAttr(maps), "iterator_types": kinds}
        return self.create(linalg.GenericOp, [ins, outs], results, properties, [payload])

    def map(self, ins: Values, out: SSAValue, element: Callable[..., SSAValue]) -> SSAValue:
        """Set each element of `out` from those of `ins`, which have its shape or are scalars."""
        subscripts = [range(rank_of(value)) for value in (*ins, out)]
        return self.generic(ins, [out], subscripts, lambda *args: [element(*args[:-1])])[0]

    def copy(self, source: SSAValue, out: SSAValue) -> SSAValue:
        """A scalar source fills `out`."""
        return self.map([source], out, lambda element: element)

    def position(self, loop: int) -> SSAValue:
        return self.emit(linalg.IndexOp(loop))

    def generate(self, out: SSAValue, element: Callable[[list[SSAValue]], SSAValue]) -> SSAValue:
        """Set each element of `out` from its indices."""
        return self.map([], out, lambda: element([*map(self.position, range(rank_of(out)))]))

    def loops(
        self,
        ranges: Sequence[tuple[Size, Size, Size]],
        first: Values,
        body: Callable[[list[SSAValue], Values], Values],
    ) -> Values:
        """A nest of `scf.for`, one for each start, stop and step, that carries values."""
        bounds = [[self.value(known(size)) for size in each] for each in ranges]

        def nest(counters: list[SSAValue], carried: Values) -> Values:
            if len(counters) == len(bounds):
                return body(counters, carried)
            types = [INDEX, *(value.type for value in carried)]
            region = self.block(types, lambda counter, *rest: nest([*counters, counter], rest))
            start, stop, step = bounds[len(counters)]
            return self.insert(scf.ForOp(start, stop, step, carried, region)).results

        return nest([], first)

    def branch(
        self,
        condition: Condition,
        types: Sequence[Attribute],
        then: Callable[[], Values],
        otherwise: Callable[[], Values],
    ) -> Values:
        regions = self.block([], then), self.block([], otherwise)
        return self.insert(scf.IfOp(self.flag(condition), types, *regions)).results
