"""Memrefs that are chosen at run time: by `arith.select`, branches and loops."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.control_flow import CarriedSlots, blocks_of, slots_of, terminator
from snitch_lowering.analysis.layouts import layout_of, memref_type
from snitch_lowering.analysis.operations import is_memref
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.dialects.buffers import buffer_type
from snitch_lowering.dialects.nest import Size
from snitch_lowering.flatten.state import State
from snitch_lowering.flatten.views import FlatView, contiguous, rebased, sizes_in

FlattenBlock = Callable[[Block], None]
Results = Sequence[FlatView | Size]


def _fields(view: FlatView) -> list[Size]:
    return [view.buffer, view.offset, *view.sizes, *view.strides]


def _from_base(state: State, view: FlatView, type: Attribute) -> FlatView:
    """The same view, with a buffer of `type` that starts at MLIR's base pointer."""
    buffer = rebased(state, view.buffer, -view.origin, type)
    return replace(view, buffer=buffer, offset=state.add(view.offset, view.origin), origin=0)


def _common_buffer(state: State, view: FlatView, other: FlatView) -> FlatView:
    """`view`, with the type of buffer and the origin that `other` gets in the same way."""
    if view.origin != other.origin:
        return _from_base(state, view, buffer_type(view.element))
    if view.buffer.type == other.buffer.type:
        return view
    return replace(view, buffer=rebased(state, view.buffer, 0, buffer_type(view.element)))


def _joined(state: State, fields: Sequence[Size], a: FlatView, b: FlatView) -> FlatView:
    buffer, offset, *rest = fields
    assert not isinstance(buffer, int)
    rank = len(a.sizes)
    sizes = tuple(map(state.assume, rest[:rank]))
    return FlatView(
        buffer, offset, sizes, tuple(rest[rank:]), a.origin if a.origin == b.origin else 0
    )


def flatten_select(state: State, op: arith.SelectOp) -> Results:
    a, b = state.views[op.lhs], state.views[op.rhs]
    sides = _fields(_common_buffer(state, a, b)), _fields(_common_buffer(state, b, a))
    fields = [state.select(op.cond, x, y) for x, y in zip(*sides, strict=True)]
    return [_joined(state, fields, a, b)]


def flatten_if(state: State, op: scf.IfOp, flatten_block: FlattenBlock) -> Results:
    """Only the fields in which the branches differ become results."""
    blocks = op.true_region.block, op.false_region.block
    for block in blocks:
        flatten_block(block)
    ends = [terminator(block) for block in blocks]
    pairs = list(zip(ends[0].operands, ends[1].operands, strict=True))

    def fields(side: int) -> list[list[Size]]:
        with state.at(InsertPoint.before(ends[side])):
            return [
                _fields(_common_buffer(state, state.views[pair[side]], state.views[pair[1 - side]]))
                if is_memref(pair[side])
                else [pair[side]]
                for pair in pairs
            ]

    zipped = [list(zip(a, b, strict=True)) for a, b in zip(fields(0), fields(1), strict=True)]
    for side, end in enumerate(ends):
        with state.at(InsertPoint.before(end)):
            end.operands = [state.value(p[side]) for ps in zipped for p in ps if p[0] != p[1]]
    then, otherwise = (op.detach_region(region) for region in list(op.regions))
    chosen = iter(state.insert(scf.IfOp(op.cond, ends[0].operand_types, then, otherwise)).results)
    results: list[FlatView | Size] = []
    for (a, b), group in zip(pairs, zipped, strict=True):
        joined = [x if x == y else next(chosen) for x, y in group]
        results.append(
            _joined(state, joined, state.views[a], state.views[b]) if is_memref(a) else joined[0]
        )
    return results


def _field_types(type: MemRefType) -> list[Attribute]:
    """A loop carries a buffer, and the sizes, offset and strides that `type` leaves open."""
    shape, layout = type.get_shape(), layout_of(type)
    count = shape.count(DYNAMIC_INDEX) + (0 if layout is None else 1 + layout.strides.count(None))
    return [buffer_type(type.element_type, None if count else prod(shape)), *[INDEX] * count]


def _pack(state: State, view: FlatView, type: MemRefType) -> list[SSAValue]:
    to = _field_types(type)[0]
    fields = [
        size for size, n in zip(view.sizes, type.get_shape(), strict=True) if n == DYNAMIC_INDEX
    ]
    if (layout := layout_of(type)) is None:
        buffer = rebased(state, view.buffer, view.offset, to)
    else:
        buffer = (view := _from_base(state, view, to)).buffer
        strides = zip(view.strides, layout.strides, strict=True)
        fields += (view.offset, *(stride for stride, fixed in strides if fixed is None))
    return [buffer, *map(state.value, fields)]


def _unpack(state: State, fields: Iterator[SSAValue], type: MemRefType) -> FlatView:
    buffer = next(fields)
    sizes = tuple(map(state.assume, sizes_in(type.get_shape(), fields)))
    if (layout := layout_of(type)) is None:
        return contiguous(state, buffer, sizes)
    return FlatView(buffer, next(fields), sizes, sizes_in(layout.strides, fields))


def _passes_through(value: SSAValue, argument: SSAValue) -> bool:
    """Whether `value` is `argument` on every path, through inner loops and branches."""
    if value is argument or not isinstance(value, OpResult):
        return value is argument
    if isinstance(op := value.op, scf.IfOp):
        ends = (terminator(region.block) for region in op.regions)
        return all(_passes_through(end.operands[value.index], argument) for end in ends)
    return (
        isinstance(op, scf.ForOp)
        and _is_invariant(op, value.index)
        and _passes_through(op.iter_args[value.index], argument)
    )


def _is_invariant(loop: scf.ForOp, position: int) -> bool:
    body = loop.body.block
    return _passes_through(terminator(body).operands[position], body.args[1 + position])


def flatten_loop(state: State, op: scf.ForOp | scf.WhileOp, flatten_block: FlattenBlock) -> None:
    """Give the loop slots for the fields of each memref that changes, and drop the memrefs' own."""
    memrefs = {
        slots: [slot for slot in range(len(slots)) if is_memref(slots.sent(slot)[0])]
        for slots in slots_of(op)
    }
    points: dict[Operation | Block, InsertPoint] = {
        block: InsertPoint.at_start(block) for block in blocks_of(op)
    }
    points[op] = InsertPoint.after(op)
    changing: list[tuple[CarriedSlots, int, int]] = []
    for slots, slot in [(slots, slot) for slots, each in memrefs.items() for slot in each]:
        received = slots.received(slot)
        if isinstance(op, scf.ForOp) and _is_invariant(op, slot):
            for value in received:
                state.bind(value, state.views[op.iter_args[slot]])
            continue
        type = memref_type(received[0])
        changing.append((slots, slot, len(slots)))
        added = [slots.reserve(of) for of in _field_types(type)]
        for value, *fields in zip(received, *added, strict=True):
            with state.at(points[value.owner]):
                state.bind(value, _unpack(state, iter(fields), type))
    for block in blocks_of(op):
        flatten_block(block)
    for slots, slot, first in changing:
        for (sender, skipped), value in zip(slots.senders, slots.sent(slot), strict=True):
            with state.at(InsertPoint.before(sender)):
                fields = _pack(state, state.views[value], memref_type(value))
            for position, field in enumerate(fields, skipped + first):
                sender.operands[position] = field
    for slots, each in memrefs.items():
        slots.remove(each)
