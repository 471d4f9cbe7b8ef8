"""The entry function's arguments and results as pointers and sizes (docs/elf-format.md)."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import MemRefType, NoneAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from snitch_lowering.analysis.layouts import layout_of, memref_type
from snitch_lowering.analysis.operations import is_memref
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.analysis.signature import Parameter
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import buffer_type, in_tcdm
from snitch_lowering.dialects.nest import Size
from snitch_lowering.flatten.nests import flatten_copy
from snitch_lowering.flatten.state import State
from snitch_lowering.flatten.views import FlatView, contiguous, rebased

_WHOLE_VIEWS = (memref.CastOp, memref.CollapseShapeOp, memref.ExpandShapeOp)


def _append(block: Block, type: Attribute) -> SSAValue:
    return block.insert_arg(type, len(block.args))


def _open_fields(block: Block, static: Sequence[int | None]) -> list[Size]:
    return [_append(block, INDEX) if entry is None else entry for entry in static]


def receive_argument(
    state: State, block: Block, old: SSAValue, parameter: Parameter, resident: bool
) -> None:
    """Append the flat arguments that stand for `old` to the block."""
    if not is_memref(old):
        state.bind(old, _append(block, old.type))
        return
    type = memref_type(old)
    span = parameter.span
    length = span[1] if span is not None and span[0] == 0 else None
    buffer = _append(block, buffer_type(type.element_type, length, resident))
    buffer.name_hint = old.name_hint
    sizes = tuple(map(state.assume, _open_fields(block, parameter.shape)))
    if (layout := layout_of(type)) is None:
        state.bind(old, contiguous(state, buffer, sizes))
    else:
        strides = tuple(_open_fields(block, layout.strides))
        state.bind(old, FlatView(buffer, 0, sizes, strides, layout.offset or 0))


def receive_result(block: Block, type: Attribute, parameter: Parameter, resident: bool) -> SSAValue:
    """Append the caller's buffer for a result or, for one of dynamic shape, its record."""
    if parameter.span is None:
        return _append(block, buffer_type(INDEX, 1 + len(parameter.shape)))
    element = type.element_type if isinstance(type, MemRefType) else type
    resident = resident and parameter.kind != "scalar"
    return _append(block, buffer_type(element, parameter.span[1], resident))


def passed_on(state: State, value: SSAValue) -> SSAValue:
    """To a linked function. A memref is the address of its element at index 0."""
    if not is_memref(value):
        return value
    view = state.views[value]
    open_ended = buffer_type(view.element, tcdm=in_tcdm(view.buffer))
    return rebased(state, view.buffer, view.offset, open_ended) if view.offset != 0 else view.buffer


def built_in_place(end: func.ReturnOp) -> dict[Operation, int]:
    """The allocations that are returned whole, each with the first result that it is."""
    found: dict[Operation, int] = {}
    for position, value in enumerate(end.operands):
        while isinstance(value.owner, _WHOLE_VIEWS):
            value = value.owner.operands[0]
        op = value.owner
        if isinstance(op, memref.AllocOp) and isinstance(op.memref.type.layout, NoneAttr):
            found.setdefault(op, position)
    return found


def fits_in_place(op: Operation, parameter: Parameter) -> bool:
    """Whether an allocation is known to be as large as the caller's buffer."""
    assert isinstance(op, memref.AllocOp)
    shape = op.memref.type.get_shape()
    return not op.dynamic_sizes and parameter.span == (0, prod(shape))


def return_result(
    state: State, value: SSAValue, target: SSAValue, parameter: Parameter, fresh: bool
) -> None:
    """`fresh` says that the value is the whole of a buffer that no other result uses."""
    if not is_memref(value):
        state.store(value, target, [0])
        return
    view = state.views[value]
    if parameter.span is not None:
        if view.buffer is not target:
            shape = [size for size in parameter.shape if size is not None]
            flatten_copy(state, view, contiguous(state, target, shape))
        return
    buffer = view.buffer
    if not (fresh and isinstance(buffer.owner, memref.AllocOp) and buffer.owner.dynamic_sizes):
        buffer = state.allocate(view.element, view.sizes, arena=True)
        flatten_copy(state, view, contiguous(state, buffer, view.sizes))
    state.store(state.emit(cluster.AddressOfOp(buffer)), target, [0])
    for position, size in enumerate(view.sizes, 1):
        state.store(state.value(size), target, [position])
