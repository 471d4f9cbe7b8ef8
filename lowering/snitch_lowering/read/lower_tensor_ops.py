"""The rarer ops on tensors to generics, slices and loops."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.layouts import groups_of, integer_array, static_shape, tensor_of
from snitch_lowering.analysis.operations import element_of, is_tensor, move, rank_of, shape_of
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.core import PadOp
from snitch_lowering.dialects.nest import Size
from snitch_lowering.read.lowering import Lowering, LoweringPass
from snitch_lowering.read.source_op import has, integers, require, sizes_of
from snitch_lowering.rewrite.builder import Builder, Values


def empty_result(b: Builder, op: Operation, sizes: Sequence[Size]) -> SSAValue:
    """An empty tensor of the op's result type, with `sizes` where that is dynamic."""
    pairs = zip(sizes, shape_of(op.results[0]), strict=True)
    return b.empty_of(
        op.results[0].type, [b.value(size) for size, n in pairs if n == DYNAMIC_INDEX]
    )


def _init_tensor(b: Builder, op: Operation) -> Values:
    return [empty_result(b, op, sizes_of(op, "static_sizes", iter(op.operands)))]


def _alloc_tensor(b: Builder, op: Operation) -> Values:
    if op.operands and is_tensor(op.operands[0]):
        return op.operands[:1]
    count = shape_of(op.results[0]).count(DYNAMIC_INDEX)
    return [b.empty_of(op.results[0].type, op.operands[:count])]


def _materialize(b: Builder, op: Operation) -> Values | None:
    return [b.as_type(op.operands[0], op.results[0].type)] if op.results else None


def _splat(b: Builder, op: Operation) -> Values:
    return [b.copy(op.operands[0], b.empty_of(op.results[0].type, op.operands[1:]))]


def _generate(b: Builder, op: Operation) -> Values:
    out = b.empty_of(op.results[0].type, op.operands)
    return [b.generate(out, lambda indices: b.absorb(op.regions[0], indices)[0])]


def _bitcast(b: Builder, op: Operation) -> Values:
    (source,), to = op.operands, op.results[0].type
    if element_of(source.type) == element_of(to):
        return [b.as_type(source, to)]
    out = empty_result(b, op, b.dims(source))
    return [b.map([source], out, lambda x: b.emit(arith.BitcastOp(x, element_of(to))))]


def _pad(b: Builder, op: Operation) -> Values | None:
    """Padding that depends on the position is a generated tensor with the source set into it."""
    assert isinstance(op, tensor.PadOp)
    block = op.region.block
    *computing, ending = block.ops
    if all(argument.first_use is None for argument in block.args):
        for each in computing:
            move(each, b.point)
        Rewriter.replace_op(ending, tensor.YieldOp(*ending.operands))
        return None
    low, high = sizes_of(op, "static_low", iter(op.low)), sizes_of(op, "static_high", iter(op.high))
    inner = b.dims(op.source)
    out = empty_result(b, op, [b.add(*parts) for parts in zip(low, inner, high, strict=True)])
    border = b.generate(out, lambda indices: b.absorb(op.region, indices)[0])
    return [b.insert_slice(op.source, border, low, inner, [1] * len(inner))]


def _expand_shape(b: Builder, op: Operation) -> None:
    """Before 2024 there was no `output_shape`: a group had at most one dynamic size."""
    if has(op, "static_output_shape"):
        return
    shape = shape_of(op.results[0])
    sizes: list[SSAValue] = []
    for axis, group in enumerate(groups_of(op)):
        fixed = [shape[n] for n in group if shape[n] != DYNAMIC_INDEX]
        require(len(group) - len(fixed) <= 1, "an output_shape")
        if len(fixed) < len(group):
            sizes.append(b.value(b.div(b.dim(op.operands[0], axis), b.mul(*fixed))))
    op.operands = [op.operands[0], *sizes]
    op.properties["static_output_shape"] = integer_array(shape)


def _start_of(
    b: Builder, op: Operation, key: str, at: Values, indices: SSAValue
) -> dict[int, Size]:
    """The coordinates that a gather or scatter reads from the last dimension of `indices`."""
    return {
        axis: b.convert(b.load(indices, [*at, n]), INDEX)
        for n, axis in enumerate(integers(op, key))
    }


def _merge(start: dict[int, Size], inner: Values, rank: int) -> list[Size]:
    """`inner` lacks the indexed dimensions, or has them with size 1."""
    free = iter(inner if len(inner) < rank else [i for n, i in enumerate(inner) if n not in start])
    return [start[axis] if axis in start else next(free) for axis in range(rank)]


def _gather(b: Builder, op: Operation) -> Values:
    source, indices = op.operands
    batch, gathered = rank_of(indices) - 1, integers(op, "gather_dims")
    sizes = [1 if axis in gathered else size for axis, size in enumerate(b.dims(source))]
    if rank_of(op.results[0]) < batch + len(sizes):
        sizes = [size for axis, size in enumerate(sizes) if axis not in gathered]

    def element(at: list[SSAValue]) -> SSAValue:
        start = _start_of(b, op, "gather_dims", at[:batch], indices)
        return b.load(source, _merge(start, at[batch:], rank_of(source)))

    return [b.generate(empty_result(b, op, b.dims(indices)[:batch] + sizes), element)]


def _scatter(b: Builder, op: Operation) -> Values:
    source, target, indices = op.operands
    batch = rank_of(indices) - 1

    def body(at: list[SSAValue], carried: Values) -> Values:
        start = _start_of(b, op, "scatter_dims", at[:batch], indices)
        return [b.store(b.load(source, at), carried[0], _merge(start, at[batch:], rank_of(target)))]

    return b.loops([(0, size, 1) for size in b.dims(source)], [target], body)


@dataclass(frozen=True)
class _Packing:
    """How a packed tensor relates to the plain one with each tiled dimension split in two."""

    groups: list[range]
    split_axes: list[int]
    """For each dimension of the packed tensor, that of the split one."""
    split_sizes: list[Size]
    padded_sizes: list[Size]


def _packing(b: Builder, op: Operation, packed: SSAValue) -> _Packing:
    tiled = integers(op, "inner_dims_pos")
    axes = range(rank_of(packed) - len(tiled))
    outer = (has(op, "outer_dims_perm") and integers(op, "outer_dims_perm")) or list(axes)
    require(sorted(outer) == list(axes) and len({*tiled} & {*axes}) == len(tiled), "distinct dims")
    first = [axis + sum(other < axis for other in tiled) for axis in axes]
    groups = [range(first[axis], first[axis] + 1 + (axis in tiled)) for axis in axes]
    split_axes = [first[axis] for axis in outer] + [first[axis] + 1 for axis in tiled]
    packed_sizes = b.dims(packed)
    sizes = [packed_sizes[split_axes.index(axis)] for axis in range(len(split_axes))]
    return _Packing(groups, split_axes, sizes, [b.mul(*(sizes[n] for n in g)) for g in groups])


def _on_buffers(b: Builder, op: Operation) -> Values:
    """A pack or unpack of memrefs, whose layouts may allow no reshape, as a gather."""
    source, out, *rest = op.operands
    packs = op.name == "linalg.pack"
    packing = _packing(b, op, out if packs else source)
    groups, sizes = packing.groups, packing.split_sizes

    def unpacked(at: list[SSAValue]) -> SSAValue:
        split: list[Size] = []
        for index, (_, *tile) in zip(at, groups, strict=True):
            split += [f(index, sizes[tile[0]]) for f in (b.div, b.rem)] if tile else [index]
        return b.load(source, [split[axis] for axis in packing.split_axes])

    def packed(at: list[SSAValue]) -> SSAValue:
        split = dict(zip(packing.split_axes, at, strict=True))
        place = [b.dot((split[n] for n in g), (sizes[g[-1]], 1)[-len(g) :]) for g in groups]
        inside = b.all(*map(b.less, place, b.dims(source))) if _is_padded(op) else True
        value = b.load(source, place)
        return value if inside is True else b.choose(inside, value, rest[0])

    return [b.generate(out, packed if packs else unpacked)][: len(op.results)]


def _is_padded(op: Operation) -> bool:
    return len(op.operands) > 2 + integers(op, "static_inner_tiles").count(DYNAMIC_INDEX)


def _pack(b: Builder, op: Operation) -> Values:
    source, out, *rest = op.operands
    if not is_tensor(out):
        return _on_buffers(b, op)
    element, packing = element_of(source.type), _packing(b, op, out)
    padded_type = tensor_of(element, packing.padded_sizes)
    if _is_padded(op):
        high = [b.sub(*pair) for pair in zip(packing.padded_sizes, b.dims(source), strict=True)]
        body = b.block([INDEX] * len(high), lambda *_: rest[:1], tensor.YieldOp)
        low = [0] * len(high)
        source = b.emit(
            PadOp(source, [], b.dynamic(high), body, low, static_shape(high), padded_type)
        )
    split = b.expand(b.as_type(source, padded_type), packing.groups, packing.split_sizes)
    loops = range(rank_of(split))
    subscripts = [[packing.split_axes.index(axis) for axis in loops], loops]
    return b.generic([split], [out], subscripts, lambda x, _: [x])


def _unpack(b: Builder, op: Operation) -> Values:
    source, out = op.operands[:2]
    if not is_tensor(out):
        return _on_buffers(b, op)
    element, packing = element_of(source.type), _packing(b, op, source)
    subscripts = [packing.split_axes, range(rank_of(source))]
    split = b.generic(
        [source], [b.empty(packing.split_sizes, element)], subscripts, lambda x, _: [x]
    )
    padded, rank = b.collapse(split[0], packing.groups, packing.padded_sizes), rank_of(out)
    return [b.slice(padded, out.type, [0] * rank, b.dims(out), [1] * rank)]


_LOWERINGS: dict[str, Lowering] = {
    "bufferization.alloc_tensor": _alloc_tensor,
    "bufferization.materialize_in_destination": _materialize,
    "linalg.init_tensor": _init_tensor,
    "linalg.pack": _pack,
    "linalg.unpack": _unpack,
    "memref.expand_shape": _expand_shape,
    "tensor.bitcast": _bitcast,
    "tensor.expand_shape": _expand_shape,
    "tensor.gather": _gather,
    "tensor.generate": _generate,
    "tensor.pad": _pad,
    "tensor.rank": lambda b, op: [b.value(rank_of(op.operands[0]))],
    "tensor.scatter": _scatter,
    "tensor.splat": _splat,
}


@dataclass(frozen=True)
class LowerTensorOpsPass(LoweringPass):
    """Leave the tensor ops that can become views, and those that make or read single elements."""

    name = "lower-tensor-ops"
    lowerings = _LOWERINGS
