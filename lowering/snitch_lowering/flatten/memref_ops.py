"""The `memref` dialect's ops in terms of views."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    NoneAttr,
    StringAttr,
    TensorType,
    UnitAttr,
    i32,
    i64,
)
from xdsl.ir import BlockArgument, Operation, SSAValue

from snitch_lowering.analysis.layouts import (
    box_of,
    groups_of,
    kept_dimensions,
    layout_of,
    memref_type,
)
from snitch_lowering.analysis.ranges import INDEX, INDEX_MAX, facts, known
from snitch_lowering.dialects.buffers import buffer_type, size_bytes
from snitch_lowering.dialects.nest import ANY_ELEMENT_ATTRIBUTE, Size
from snitch_lowering.errors import CompileError
from snitch_lowering.flatten.nests import flatten_copy
from snitch_lowering.flatten.state import State
from snitch_lowering.flatten.views import (
    FlatView,
    contiguous,
    contiguous_strides,
    rebased,
    sizes_in,
)


def global_symbol(name: str) -> str:
    """The prefix keeps a model's names apart from those of the start-up code and the compiler."""
    return f"global.{name}"


def flatten_global(op: memref.GlobalOp) -> None:
    """An uninitialized global gets zeros, which tells it from the temporaries of later stages."""
    if not isinstance(op.type.layout, NoneAttr):
        raise CompileError.at(op, "a global cannot have a layout; take a view of it")
    element, length = op.type.element_type, prod(op.type.get_shape())
    op.type = buffer_type(element, length)
    op.sym_name = StringAttr(global_symbol(op.sym_name.data))
    assert isinstance(element, IntegerType | IndexType | AnyFloat)
    if length * size_bytes(element) > INDEX_MAX:
        raise CompileError.at(op, f"{length:,} elements overflow the device's 32-bit sizes")
    if isinstance(value := op.initial_value, DenseIntOrFPElementsAttr):
        data = value.data
    else:
        data = BytesAttr(bytes(length * element.compile_time_size))
    op.initial_value = DenseIntOrFPElementsAttr(TensorType(element, [length]), data)


def flatten_memref_op(state: State, op: Operation) -> Sequence[FlatView | Size]:
    """Emit what `op` does, and give what stands for each of its results."""
    if isinstance(op, memref.AllocOp):
        return [_allocation(state, op)]
    if isinstance(op, memref.GetGlobalOp):
        return [_global(state, op)]
    if isinstance(op, memref.StoreOp):
        view = state.views[op.memref]
        state.store(op.value, view.buffer, [view.position(state, op.indices)])
        return []
    view = state.views.get(op.operands[0]) if op.operands else None
    if view is not None and (results := _use_of_view(state, op, view)) is not None:
        return results
    raise state.error(f"{op.name} on memrefs is not supported; use views, loads and stores")


def _use_of_view(state: State, op: Operation, view: FlatView) -> Sequence[FlatView | Size] | None:
    match op:
        case memref.LoadOp():
            return [_load(state, view, op.indices)]
        case memref.CopyOp():
            flatten_copy(state, view, state.views[op.destination])
            return []
        case memref.DimOp():
            return [_dimension(state, view, known(op.index))]
        case memref.CastOp():
            return [_cast(state, view, op.dest)]
        case memref.SubviewOp():
            return [_subview(state, view, op)]
        case memref.CollapseShapeOp():
            return [_collapsed(state, view, op)]
        case memref.ExpandShapeOp():
            return [_expanded(state, view, op)]
        case memref.ReinterpretCastOp():
            (offset,), sizes, strides = box_of(op, map(known, op.operands[1:]))
            offset = state.sub(offset, view.origin)
            return [replace(view, offset=offset, sizes=sizes, strides=strides)]
        case memref.ExtractStridedMetaDataOp():
            base = replace(view, offset=-view.origin, sizes=(), strides=())
            return [base, state.add(view.offset, view.origin), *view.sizes, *view.strides]
        case memref.ViewOp():
            type = memref_type(op.result)
            start = state.add(view.offset, op.byte_shift)
            buffer = rebased(state, view.buffer, start, buffer_type(type.element_type))
            return [contiguous(state, buffer, sizes_in(type.get_shape(), op.sizes))]
        case _:
            return None


def _allocation(state: State, op: memref.AllocOp) -> FlatView:
    type = memref_type(op.memref)
    sizes = sizes_in(type.get_shape(), op.dynamic_sizes)
    if (layout := layout_of(type)) is None:
        return contiguous(state, state.allocate(type.element_type, sizes), sizes)
    offset, *strides = sizes_in((layout.offset, *layout.strides), op.symbol_operands)
    if any(isinstance(stride, int) and stride < 0 for stride in strides):
        raise state.error("cannot allocate with a negative stride; take a reversed view")
    last = state.dot([state.max(state.add(size, -1), 0) for size in sizes], strides)
    buffer = state.allocate(type.element_type, [state.add(offset, last, 1)])
    return FlatView(buffer, offset, sizes, tuple(strides))


def _global(state: State, op: memref.GetGlobalOp) -> FlatView:
    type = memref_type(op.memref)
    flat = buffer_type(type.element_type, prod(type.get_shape()))
    symbol = global_symbol(op.name_.string_value())
    buffer = state.emit(memref.GetGlobalOp(symbol, flat))
    state.globals.add(symbol)
    return contiguous(state, buffer, type.get_shape())


def _in_range(state: State, index: Size, size: Size) -> bool:
    least, most, _ = facts(index)
    if least < 0:
        return False
    if isinstance(index, BlockArgument) and isinstance(loop := index.block.parent_op(), scf.ForOp):
        return known(loop.ub) == size or most < facts(size).least
    bound = None if isinstance(index, int) else state.loop_bounds.get(index)
    return bound == state.canonical(size) or most < facts(size).least


def _load(state: State, view: FlatView, indices: Sequence[Size]) -> SSAValue:
    """Indices are clamped: exported models load beyond a buffer, then select another value."""
    if 0 in view.sizes:
        return state.constant(0, view.element)
    clamped: list[Size] = []
    for index, size in zip(map(known, indices), view.sizes, strict=True):
        if size == 1:
            index = 0
        elif not _in_range(state, index, size):
            # Out of range any element will do, so an i64 is spared the work of saturating.
            wide = None if isinstance(index, int) else index.owner
            if isinstance(wide, arith.IndexCastOp) and wide.input.type == i64:
                index = state.convert(state.convert(wide.input, i32), INDEX)
            # Taken as unsigned, a negative index is past the end too.
            last = state.max(state.add(size, -1), 0)
            clamp = state.insert(arith.MinUIOp(state.value(index), state.value(last)))
            clamp.attributes[ANY_ELEMENT_ATTRIBUTE] = UnitAttr()
            index = clamp.result
        clamped.append(index)
    return state.load(view.buffer, [view.position(state, clamped)])


def _dimension(state: State, view: FlatView, index: Size) -> Size:
    size: Size = 0
    for dimension, candidate in enumerate(view.sizes):
        size = state.select(state.equal(index, dimension), candidate, size)
    return size


def _with_static_sizes(state: State, sizes: Sequence[Size], result: SSAValue) -> tuple[Size, ...]:
    """Adopt the sizes that the result's type claims, after checking them."""
    shape = memref_type(result).get_shape()
    for dimension, (size, claimed) in enumerate(zip(sizes, shape, strict=True)):
        if claimed != DYNAMIC_INDEX:
            message = f"a cast to a wrong size: dimension {dimension} is not {claimed}"
            state.check_equal(size, claimed, message)
    return tuple(a if b == DYNAMIC_INDEX else b for a, b in zip(sizes, shape, strict=True))


def _cast(state: State, view: FlatView, result: SSAValue) -> FlatView:
    sizes = _with_static_sizes(state, view.sizes, result)
    layout = layout_of(memref_type(result))
    claimed = contiguous_strides(state, sizes) if layout is None else layout.strides
    strides = tuple(
        new if isinstance(new, int) and not isinstance(old, int) else old
        for old, new in zip(view.strides, claimed, strict=True)
    )
    return replace(view, sizes=sizes, strides=strides)


def _subview(state: State, view: FlatView, op: memref.SubviewOp) -> FlatView:
    offsets, sizes, steps = box_of(op, map(known, op.operands[1:]))
    kept = kept_dimensions(op)
    return replace(
        view,
        offset=view.position(state, offsets),
        sizes=tuple(state.assume(sizes[d]) for d in kept),
        strides=tuple(state.mul(view.strides[d], steps[d]) for d in kept),
    )


def _collapsed(state: State, view: FlatView, op: memref.CollapseShapeOp) -> FlatView:
    sizes: list[Size] = []
    strides: list[Size] = []
    for group in groups_of(op):
        sizes.append(state.assume(state.mul(*(view.sizes[d] for d in group))))
        innermost = next((d for d in reversed(group) if view.sizes[d] != 1), group[-1])
        strides.append(view.strides[innermost])
    return replace(view, sizes=_with_static_sizes(state, sizes, op.result), strides=tuple(strides))


def _expanded(state: State, view: FlatView, op: memref.ExpandShapeOp) -> FlatView:
    sizes = sizes_in(op.static_output_shape.get_values(), op.output_shape)
    strides: list[Size] = [] if view.sizes else [1] * len(sizes)
    for group, size, stride in zip(groups_of(op), view.sizes, view.strides, strict=True):
        parts = [sizes[d] for d in group]
        state.check_equal(state.mul(*parts), size, "a reshape changes the number of elements")
        strides += contiguous_strides(state, parts, stride)
    return replace(view, sizes=sizes, strides=tuple(strides))
