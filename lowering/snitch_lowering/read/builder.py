"""What the reader's lowerings build with, and the walk that applies them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import cast

from xdsl.dialects import arith, math, memref, scf, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    ShapedType,
    TensorType,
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

from snitch_lowering.analysis.arrays import dtype_of, element_of
from snitch_lowering.analysis.ranges import INDEX, known
from snitch_lowering.dialects.nest import Size
from snitch_lowering.read.diagnostics import blaming
from snitch_lowering.read.source_op import integer_array, require
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder, OpT

Values = Sequence[SSAValue]
Subscripts = Sequence[int | AffineExpr]
"""The results of an indexing map. An integer stands for the loop of that number."""

SCALAR_OPS = {op.name: op for op in (*arith.Arith.operations, *math.Math.operations)}


def shape_of(value: SSAValue) -> tuple[int, ...]:
    return value.type.get_shape() if isinstance(value.type, ShapedType) else ()


def rank_of(value: SSAValue) -> int:
    return len(shape_of(value))


def is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType)


def is_float(of: Attribute) -> bool:
    return isinstance(of, AnyFloat)


def static(sizes: Sequence[Size]) -> list[int]:
    return [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]


def dynamic(sizes: Sequence[Size]) -> list[SSAValue]:
    return [size for size in sizes if not isinstance(size, int)]


def _bits(of: Attribute) -> int:
    return of.bitwidth if isinstance(of, IntegerType) else 8 * dtype_of(of).itemsize


class Builder(IndexBuilder):
    """Inserts ops before `source`, with its location."""

    def __init__(self, source: Operation) -> None:
        super().__init__(InsertPoint.before(source))
        self.location = source.location

    def insert(self, op: OpT) -> OpT:
        op.location = self.location
        return super().insert(op)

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

    def empty(self, sizes: Sequence[Size], element: Attribute, tensors: bool = True) -> SSAValue:
        if tensors:
            return self.emit(tensor.EmptyOp(dynamic(sizes), TensorType(element, static(sizes))))
        return self.emit(memref.AllocOp(dynamic(sizes), [], MemRefType(element, static(sizes))))

    def empty_of(self, of: Attribute, dynamic_sizes: Values) -> SSAValue:
        return self.emit(tensor.EmptyOp(dynamic_sizes, of))

    def as_type(self, shaped: SSAValue, to: Attribute) -> SSAValue:
        """The same value, with more or less of its shape known."""
        if shaped.type == to:
            return shaped
        op = tensor.CastOp if is_tensor(shaped) else memref.CastOp
        return self.emit(op.create(operands=[shaped], result_types=[to]))

    def load(self, shaped: SSAValue, indices: Sequence[Size]) -> SSAValue:
        at = [self.value(index) for index in indices]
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

    def slice(
        self, source: SSAValue, offsets: Sequence[Size], sizes: Sequence[Size], to: Attribute
    ) -> SSAValue:
        return self.emit(tensor.ExtractSliceOp(source, offsets, sizes, [1] * len(sizes), to))

    def insert_slice(
        self, source: SSAValue, into: SSAValue, *offsets_sizes_strides: Sequence[Size]
    ) -> SSAValue:
        keys = ("static_offsets", "static_sizes", "static_strides")
        lists = dict(zip(keys, offsets_sizes_strides, strict=True))
        op = tensor.InsertSliceOp.build(
            operands=[source, into, *map(dynamic, lists.values())],
            properties={key: integer_array(static(sizes)) for key, sizes in lists.items()},
            result_types=[into.type],
        )
        return self.emit(op)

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
        given = tuple(argument.type for argument in arguments)
        require(block.arg_types == given, f"a region with arguments ({', '.join(map(str, given))})")
        terminator = block.last_op
        require(terminator is not None and terminator.has_trait(IsTerminator), "a terminator")
        assert terminator is not None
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
        maps = [AffineMapAttr(AffineMap(loops, 0, results)) for results in exprs]
        written = [AffineMap(loops, 0, results).used_dims() for results in exprs[len(ins) :]]
        kinds = [
            IteratorTypeAttr.parallel()
            if all(loop in used for used in written)
            else IteratorTypeAttr.reduction()
            for loop in range(loops)
        ]
        body = self.block([element_of(v.type) for v in (*ins, *outs)], payload, linalg.YieldOp)
        results = [value.type for value in outs if is_tensor(value)]
        op = self.insert(linalg.GenericOp(ins, outs, body, maps, kinds, results))
        return list(op.results or outs)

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


Lowering = Callable[[Builder, Operation], Values | None]
"""Builds what replaces an op and gives its results, or gives None to keep the op."""


def lower(root: Operation, lowerings: Mapping[str, Lowering]) -> None:
    """Apply to each op the lowering under its name, to the ops inside it first."""
    for op in [op for op in root.walk(region_first=True) if op.name in lowerings]:
        with blaming(op):
            results = lowerings[op.name](Builder(op), op)
            if results is None:
                continue
            types = tuple(value.type for value in results)
            require(types == tuple(op.result_types), f"results ({', '.join(map(str, types))})")
            for old, new in zip(op.results, results, strict=True):
                old.replace_all_uses_with(new)
            Rewriter.erase_op(op)


def tensors_only(values: Values) -> list[SSAValue]:
    """Of a destination-style op's outputs, those that are its results."""
    return [value for value in values if is_tensor(value)]
