"""The rarer ops on memrefs to allocations, views, loads, stores and generics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from snitch_lowering.analysis.operations import element_of, rank_of, shape_of
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.nest import Size
from snitch_lowering.read.combiners import combine, kind_of
from snitch_lowering.read.lowering import Lowering, LoweringPass
from snitch_lowering.read.source_op import as_map, attribute, require
from snitch_lowering.rewrite.builder import Builder, Values


def strided_view(
    b: Builder,
    to: Attribute,
    base: SSAValue,
    offset: Size,
    sizes: Sequence[Size],
    strides: Sequence[Size],
) -> SSAValue:
    """What the type `to` says is static wins over the values."""
    result = cast(MemRefType[Attribute], to)

    def as_typed(values: Sequence[Size], typed: Sequence[int | None]) -> list[Size]:
        pairs = zip(values, typed, strict=True)
        return [b.value(v) if n is None or n == DYNAMIC_INDEX else n for v, n in pairs]

    box = [offset], sizes, strides
    typed = [result.get_offset()], result.get_shape(), result.get_strides() or ()
    return b.slice(base, to, *map(as_typed, box, typed))


def _transpose(b: Builder, op: Operation) -> Values:
    order = [cast(AffineDimExpr, e).position for e in as_map(attribute(op, "permutation")).results]
    require(sorted(order) == list(range(rank_of(op.operands[0]))), "a permutation")
    parts = b.insert(memref.ExtractStridedMetaDataOp(op.operands[0]))
    sizes, strides = ([values[axis] for axis in order] for values in (parts.sizes, parts.strides))
    return [strided_view(b, op.results[0].type, parts.base_buffer, parts.offset, sizes, strides)]


def _reshape(b: Builder, op: Operation) -> Values:
    source, shape = op.operands
    sizes = [
        b.convert(b.load(shape, [axis]), INDEX) if size == DYNAMIC_INDEX else size
        for axis, size in enumerate(shape_of(op.results[0]))
    ]
    strides = [b.mul(*sizes[axis + 1 :]) for axis in range(len(sizes))]
    return [strided_view(b, op.results[0].type, source, 0, sizes, strides)]


def _alloca(b: Builder, op: Operation) -> Values:
    assert isinstance(op, memref.AllocaOp)
    return [b.emit(memref.AllocOp(op.dynamic_sizes, op.symbol_operands, op.memref.type))]


def _realloc(b: Builder, op: Operation) -> Values:
    source, *size = op.operands
    result = b.emit(memref.AllocOp(size, [], op.results[0].type))

    def copy(at: list[SSAValue], _: Values) -> Values:
        b.store(b.load(source, at), result, at)
        return []

    b.loops([(0, b.min(b.dim(source, 0), b.dim(result, 0)), 1)], [], copy)
    return [result]


def _copy(b: Builder, op: Operation) -> Values:
    source, target = op.operands
    require(rank_of(source) == rank_of(target), "a source and a target of one rank")
    require(element_of(source.type) == element_of(target.type), "one element type")
    b.copy(source, target)
    return []


def _atomic(b: Builder, op: Operation) -> Values:
    """A load and a store: the iterations of a loop that stores never run side by side."""
    value, buffer, *indices = op.operands
    old = b.load(buffer, indices)
    b.store(combine(b, kind_of(attribute(op, "kind")), old, value), buffer, indices)
    return [old]


def _generic_atomic(b: Builder, op: Operation) -> Values:
    buffer, *indices = op.operands
    old = b.load(buffer, indices)
    b.store(b.absorb(op.regions[0], [old])[0], buffer, indices)
    return [old]


def _same_buffers(b: Builder, op: Operation) -> Values:
    return op.operands[: len(op.results)]


_LOWERINGS: dict[str, Lowering] = {
    "memref.alloca": _alloca,
    "memref.assume_alignment": _same_buffers,
    "memref.atomic_rmw": _atomic,
    "memref.copy": _copy,
    "memref.dealloc": _same_buffers,
    "memref.distinct_objects": _same_buffers,
    "memref.generic_atomic_rmw": _generic_atomic,
    "memref.memory_space_cast": _same_buffers,
    "memref.prefetch": _same_buffers,
    "memref.rank": lambda b, op: [b.value(rank_of(op.operands[0]))],
    "memref.realloc": _realloc,
    "memref.reshape": _reshape,
    "memref.transpose": _transpose,
}


@dataclass(frozen=True)
class LowerMemrefOpsPass(LoweringPass):
    """Buffers are placed by their lifetimes later, so hints and deallocations are dropped."""

    name = "lower-memref-ops"
    lowerings = _LOWERINGS
