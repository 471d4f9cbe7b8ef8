"""Keep a buffer inside the source or the destination of its copy, and drop the copy.

This one rule gives updates in place, loops that keep their values where they are, producers that
write straight into a slice or a result, and state that is read where it lies.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, partial

from xdsl.context import Context
from xdsl.dialects import cf, func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.indexing import delinearize, extremes
from snitch_lowering.analysis.lifetimes import FOREVER, spans
from snitch_lowering.analysis.operations import (
    erase,
    find_ops,
    functions_of,
    move,
    shape_of,
    used_values,
)
from snitch_lowering.analysis.overlap import apart
from snitch_lowering.analysis.polynomial import Expr, dot, polynomial_of, product, symbols_in
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.memory.views import View, buffer_sizes, outside_payload, view_of
from snitch_lowering.rewrite.clean_up import clean_up
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

_ROUNDS = 4
"""A copy may be held up by one before it, such as the copy of a slice's destination."""
_MOVABLE = (memref.AllocOp, memref.DimOp, memref.GetGlobalOp, memref.ReinterpretCastOp)


@dataclass(eq=False)
class _Touch:
    """An operand through which an op reads or writes a buffer."""

    position: int
    op: Operation
    operand: int
    view: View
    writes: bool


@dataclass(eq=False)
class _Buffer:
    touches: list[_Touch] = field(default_factory=list)
    """In program order."""
    escape: int = FOREVER
    """From this position on, ops may reach the buffer in ways that are not followed."""

    def between(self, first: int, last: int) -> list[_Touch]:
        start = bisect_left(self.touches, first, key=_position)
        return self.touches[start : bisect_right(self.touches, last, key=_position)]

    def remove(self, touch: _Touch) -> None:
        start = bisect_left(self.touches, touch.position, key=_position)
        del self.touches[self.touches.index(touch, start)]


def _beside(sibling: Operation, op: Operation) -> Operation:
    """The op in the block of `sibling` that is or holds `op`."""
    assert sibling.parent is not None
    found = sibling.parent.find_ancestor_op_in_block(op)
    assert found is not None
    return found


def _is_first_fill(touch: _Touch, copy_end: _Touch, host: _Buffer, first: int) -> bool:
    """A fill before the copy, which could as well run before position `first`."""
    op = touch.op
    return (
        isinstance(op, GenericOp)
        and len(op.operands) == len(op.body.block.ops) == 1
        and op.parent is copy_end.op.parent
        and touch.position < copy_end.position
        and host.between(first, touch.position) == [touch]
    )


def _position(touch: _Touch) -> int:
    return touch.position


def _writes(op: Operation, operand: int) -> bool | None:
    """Whether the op writes or only reads this operand; None if it hands it on."""
    if isinstance(op, GenericOp):
        return operand >= len(op.inputs)
    if isinstance(op, memref.CopyOp | memref.StoreOp):
        return operand == 1
    return False if isinstance(op, memref.LoadOp) else None


_Ranges = list[tuple[Expr, Expr] | None]


def _ranges(shapes: Shapes, view: View) -> _Ranges:
    """The least and greatest position that a view reaches, and then index of its buffer."""
    sizes = buffer_sizes(shapes, view.buffer)
    indices = None if sizes is None else delinearize(view.position, sizes, view.sizes)
    parts = (view.position, *(indices if isinstance(indices, tuple) else ()))
    return [extremes(index, view.sizes) for index in parts]


def _are_disjoint(a: _Ranges, b: _Ranges) -> bool:
    return any(x and y and apart(x, y) for x, y in zip(a, b, strict=False))


def _element_position(op: GenericOp, touch: _Touch, view: View) -> Expr:
    indices = map(polynomial_of, op.indexing_maps.data[touch.operand].data.results)
    return view.offset + dot(indices, view.strides)


def _symbols(view: View) -> list[SSAValue]:
    return symbols_in((view.offset, *view.sizes, *view.strides))


class _Elider:
    def __init__(self, function: func.FuncOp) -> None:
        self.shapes = Shapes()
        ops = self.shapes.survey(function)
        # Even, which leaves a position for what is moved before an op.
        self.spans = {op: (2 * first, 2 * last) for op, (first, last) in spans(function).items()}
        self.order = {op: position for position, op in enumerate(ops)}
        self.checks = [self.spans[op][0] for op in ops if isinstance(op, cf.AssertOp)]
        self.copies = [op for op in ops if isinstance(op, memref.CopyOp)]
        self.touches: dict[tuple[Operation, int], _Touch] = {}
        self.ranges = cache(partial(_ranges, self.shapes))
        self.moved: dict[_Touch, None] = {}
        names = Counter(op.name_ for op in ops if isinstance(op, memref.GetGlobalOp))
        self.buffers: dict[SSAValue, _Buffer] = {
            op.memref: self._follow(op)
            for op in ops
            if isinstance(op, memref.AllocOp)
            or (isinstance(op, memref.GetGlobalOp) and names[op.name_] == 1)
        }

    def _follow(self, definition: memref.AllocOp | memref.GetGlobalOp) -> _Buffer:
        buffer, root = _Buffer(), definition.memref
        users = [use.operation for use in root.uses]
        casts = [op.result for op in users if isinstance(op, memref.ReinterpretCastOp)]
        for value in (root, *casts):
            view = view_of(self.shapes, value)
            assert view is not None
            for use in value.uses:
                op = use.operation
                if (writes := _writes(op, use.index)) is not None:
                    touch = _Touch(self.spans[op][0], op, use.index, view, writes)
                    self.touches[op, use.index] = touch
                    buffer.touches.append(touch)
                elif value is not root or not isinstance(op, memref.ReinterpretCastOp):
                    buffer.escape = min(buffer.escape, self.spans[_beside(definition, op)][0])
        buffer.touches.sort(key=lambda touch: (touch.position, touch.operand))
        return buffer

    def run(self) -> None:
        # From the last copy back, so that a chain of updates moves each touch only once.
        left = self.copies[::-1]
        for _ in range(_ROUNDS):
            left, tried = [op for op in left if not self._elide(op)], len(left)
            if len(left) == tried:
                break
        for touch in self.moved:
            builder = TensorBuilder(self.shapes, outside_payload(touch.op))
            shape = shape_of(touch.op.operands[touch.operand])
            touch.op.operands[touch.operand] = touch.view.build(builder, shape)

    def _elide(self, op: memref.CopyOp) -> bool:
        source, destination = self.touches.get((op, 0)), self.touches.get((op, 1))
        if source is None or destination is None:
            return False
        if not (
            source.view.is_same(destination.view)
            or self._merge(source, destination)
            or self._merge(destination, source)
        ):
            return False
        for touch in (source, destination):
            self.buffers[touch.view.buffer].remove(touch)
            self.moved.pop(touch, None)
        erase(op)
        return True

    def _merge(self, own: _Touch, other: _Touch) -> bool:
        """Move the buffer at one end of a copy into the view at its other end, if that is safe.

        The guest must be complete at the copy. Before it the host's part must be idle, and after
        it unchanged, for as long as the guest lives.
        """
        copy, home = own.op, other.view
        guest, host = self.buffers[own.view.buffer], self.buffers[home.buffer]
        if guest is host or guest.escape != FOREVER or not self._is_whole_temporary(own):
            return False
        start = _beside(copy, guest.touches[0].op)
        first, last = self.spans[start][0], self.spans[_beside(copy, guest.touches[-1].op)][1]
        if host.escape <= last or (own.writes and start is not copy):
            return False
        if any(touch.writes for touch in guest.between(own.position + 1, last)):
            return False
        placed: dict[_Touch, View] = {}
        for touch in guest.touches:
            if (view := home.holding(touch.view)) is None:
                return False
            placed[touch] = view
        clashes = (t for t in host.between(first, last) if self._clashes(t, own, home, placed))
        clash = next(clashes, None)
        if clash is not None and (own.writes or not _is_first_fill(clash, own, host, first)):
            return False
        if next(clashes, None) is not None or not self._prepare(home, clash, start, copy):
            return False
        for touch, view in placed.items():
            touch.view = view
            self.moved[touch] = None
            insort(host.touches, touch, key=_position)
        return True

    def _is_whole_temporary(self, end: _Touch) -> bool:
        view, alloc = end.view, end.view.buffer.owner
        if not isinstance(alloc, memref.AllocOp) or alloc.parent is not end.op.parent:
            return False
        sizes = buffer_sizes(self.shapes, view.buffer)
        assert sizes is not None
        return view.offset == 0 and view.is_contiguous and product(view.sizes) == product(sizes)

    def _clashes(self, touch: _Touch, own: _Touch, home: View, placed: dict[_Touch, View]) -> bool:
        """Whether a touch of the host during the guest's life stands in the way."""
        op, guest = touch.op, self.buffers[own.view.buffer]
        after_copy = touch.position > own.position
        if op is own.op or (after_copy and not touch.writes):
            return False
        together = [t for t in guest.between(touch.position, touch.position) if t.op is op]
        if not together:
            return not _are_disjoint(self.ranges(touch.view), self.ranges(home))
        # The op that starts or ends the guest's life may read each element and then write it.
        edge = guest.touches[-1 if after_copy else 0]
        if op is not edge.op or op.parent is not own.op.parent or touch.writes != after_copy:
            return True
        if not isinstance(op, GenericOp):
            return not placed[edge].is_same(touch.view)
        wanted = _element_position(op, touch, touch.view)
        return not all(kind.data == IteratorType.PARALLEL for kind in op.iterator_types) or any(
            _element_position(op, mine, placed[mine]) != wanted for mine in together
        )

    def _prepare(self, home: View, fill: _Touch | None, start: Operation, copy: Operation) -> bool:
        """Move what the home needs, and its fill, before the guest's first use."""
        first = self.spans[start][0]
        pending = [home.buffer, *_symbols(home)]
        needed: set[Operation] = set()
        if fill is not None:
            needed.add(fill.op)
            pending += used_values(fill.op) + _symbols(fill.view)
        while pending:
            op = pending.pop().owner
            if not isinstance(op, Operation) or op in needed or self.spans[op][0] < first:
                continue
            if not isinstance(op, _MOVABLE) and not op.name.startswith("arith."):
                return False
            needed.add(op)
            pending += op.operands
        checked = bisect_left(self.checks, first) < bisect_left(self.checks, self.spans[copy][0])
        sized = [op for op in needed if isinstance(op, memref.AllocOp) and op.dynamic_sizes]
        if checked and (sized or _symbols(home)):
            # A check between the two may be what keeps the home inside its buffer.
            return False
        for op in sorted(needed, key=lambda op: (isinstance(op, GenericOp), self.order[op])):
            move(op, InsertPoint.before(start))
            self.spans[op] = (first - 1, first - 1)
        if fill is not None:
            host = self.buffers[home.buffer]
            host.remove(fill)
            fill.position = first - 1
            insort(host.touches, fill, key=_position)
        return True


@dataclass(frozen=True)
class ElideCopiesPass(ModulePass):
    """Only buffers whose every use is in sight take part: allocations and the program's globals."""

    name = "elide-copies"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_of(op):
            if find_ops(function, memref.CopyOp):
                _Elider(function).run()
                clean_up(function)
