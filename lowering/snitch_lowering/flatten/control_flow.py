"""Memrefs that are chosen at run time: by `arith.select`, branches and loops."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Block, OpResult, SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.layouts import layout_of, memref_type
from snitch_lowering.analysis.operations import is_memref, move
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


class _Carried:
    """A value that a loop carries, as the fields that its type leaves open."""

    def __init__(self, state: State, value: SSAValue) -> None:
        self.state = state
        self.type = memref_type(value) if is_memref(value) else None
        self.types: list[Attribute] = [value.type]
        if self.type is None:
            return
        shape = self.type.get_shape()
        self.open = [size == DYNAMIC_INDEX for size in shape]
        self.strides = None
        length = None if any(self.open) else prod(shape)
        if (layout := layout_of(self.type)) is not None:
            self.strides, length = layout.strides, None
            self.open += (True, *(stride is None for stride in self.strides))
        self.types = [buffer_type(self.type.element_type, length), *[INDEX] * sum(self.open)]

    def pack(self, value: SSAValue) -> list[SSAValue]:
        if self.type is None:
            return [value]
        state, view = self.state, self.state.views[value]
        if self.strides is None:
            buffer = rebased(state, view.buffer, view.offset, self.types[0])
        else:
            buffer = (view := _from_base(state, view, self.types[0])).buffer
        fields = zip((*view.sizes, view.offset, *view.strides), self.open, strict=False)
        return [buffer, *(state.value(field) for field, is_open in fields if is_open)]

    def unpack(self, values: Iterator[SSAValue]) -> FlatView | SSAValue:
        if self.type is None:
            return next(values)
        state, buffer = self.state, next(values)
        sizes = tuple(map(state.assume, sizes_in(self.type.get_shape(), values)))
        if self.strides is None:
            return contiguous(state, buffer, sizes)
        return FlatView(buffer, next(values), sizes, sizes_in(self.strides, values))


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


def _pack(values: Sequence[SSAValue], state: State) -> list[SSAValue]:
    return [field for value in values for field in _Carried(state, value).pack(value)]


def _unpack(
    state: State, old: Sequence[SSAValue], new: Sequence[SSAValue]
) -> list[FlatView | SSAValue]:
    fields = iter(new)
    return [_Carried(state, value).unpack(fields) for value in old]


def _open_block(state: State, old: Block, new: Block, arguments: Sequence[SSAValue]) -> None:
    """Move the ops of `old` to `new`, which gains the fields of the carried `arguments`."""
    first = len(new.args)
    for argument in arguments:
        for type in _Carried(state, argument).types:
            new.insert_arg(type, len(new.args))
    with state.at(InsertPoint.at_end(new)):
        unpacked = _unpack(state, arguments, new.args[first:])
        for argument, value in zip(arguments, unpacked, strict=True):
            state.bind(argument, value)
    for op in list(old.ops):
        move(op, InsertPoint.at_end(new))


def flatten_for(state: State, op: scf.ForOp, flatten_block: FlattenBlock) -> Results:
    old, end = op.body.block, terminator(op.body.block)
    positions = range(len(op.results))
    changing = [p for p in positions if not (is_memref(op.results[p]) and _is_invariant(op, p))]
    results: list[FlatView | Size] = [state.views.get(value, value) for value in op.iter_args]
    for p in set(positions).difference(changing):
        state.bind(old.args[1 + p], results[p])
    body = Block(arg_types=[old.args[0].type])
    old.args[0].replace_all_uses_with(body.args[0])
    initial = _pack([op.iter_args[p] for p in changing], state)
    loop = state.insert(scf.ForOp(op.lb, op.ub, op.step, initial, body))
    _open_block(state, old, body, [old.args[1 + p] for p in changing])
    flatten_block(body)
    with state.at(InsertPoint.before(end)):
        end.operands = _pack([end.operands[p] for p in changing], state)
    final = _unpack(state, [op.results[p] for p in changing], loop.results)
    for p, result in zip(changing, final, strict=True):
        results[p] = result
    return results


def flatten_while(state: State, op: scf.WhileOp, flatten_block: FlattenBlock) -> Results:
    types = [type for result in op.results for type in _Carried(state, result).types]
    blocks = Block(), Block()
    initial = _pack(op.arguments, state)
    loop = state.insert(scf.WhileOp(initial, types, [blocks[0]], [blocks[1]]))
    for region, block in zip(op.regions, blocks, strict=True):
        end = terminator(region.block)
        _open_block(state, region.block, block, region.block.args)
        flatten_block(block)
        with state.at(InsertPoint.before(end)):
            end.operands = _pack(end.operands, state)
    return _unpack(state, op.results, loop.results)
