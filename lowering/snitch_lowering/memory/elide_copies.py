"""Keep a buffer inside the source or the destination of its copy, and drop the copy.

This one rule, coalescing, gives updates in place, loops that keep their values where they are,
producers that write straight into a slice or a result, and state that is read where it lies.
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
class _Access:
    """An operand through which an op reads or writes a buffer."""

    position: int
    op: Operation
    operand: int
    view: View
    writes: bool


@dataclass(eq=False)
class _Buffer:
    accesses: list[_Access] = field(default_factory=list)
    """In program order."""
    escape: int = FOREVER
    """From this position on, ops may reach the buffer in ways that are not followed."""

    def between(self, first: int, last: int) -> list[_Access]:
        start = bisect_left(self.accesses, first, key=_position)
        return self.accesses[start : bisect_right(self.accesses, last, key=_position)]

    def remove(self, access: _Access) -> None:
        start = bisect_left(self.accesses, access.position, key=_position)
        del self.accesses[self.accesses.index(access, start)]


def _beside(sibling: Operation, op: Operation) -> Operation:
    """The op in the block of `sibling` that is or holds `op`."""
    assert sibling.parent is not None
    found = sibling.parent.find_ancestor_op_in_block(op)
    assert found is not None
    return found


def _is_first_fill(access: _Access, copy_end: _Access, kept: _Buffer, first: int) -> bool:
    """A fill before the copy, which could as well run before position `first`."""
    op = access.op
    return (
        isinstance(op, GenericOp)
        and len(op.operands) == len(op.body.block.ops) == 1
        and op.parent is copy_end.op.parent
        and access.position < copy_end.position
        and kept.between(first, access.position) == [access]
    )


def _position(access: _Access) -> int:
    return access.position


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


def _element_position(op: GenericOp, access: _Access, view: View) -> Expr:
    indices = map(polynomial_of, op.indexing_maps.data[access.operand].data.results)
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
        self.accesses: dict[tuple[Operation, int], _Access] = {}
        self.ranges = cache(partial(_ranges, self.shapes))
        self.moved: dict[_Access, None] = {}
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
                    access = _Access(self.spans[op][0], op, use.index, view, writes)
                    self.accesses[op, use.index] = access
                    buffer.accesses.append(access)
                elif value is not root or not isinstance(op, memref.ReinterpretCastOp):
                    buffer.escape = min(buffer.escape, self.spans[_beside(definition, op)][0])
        buffer.accesses.sort(key=lambda access: (access.position, access.operand))
        return buffer

    def run(self) -> None:
        # From the last copy back, so that a chain of updates moves each access only once.
        left = self.copies[::-1]
        for _ in range(_ROUNDS):
            left, tried = [op for op in left if not self._elide(op)], len(left)
            if len(left) == tried:
                break
        for access in self.moved:
            builder = TensorBuilder(self.shapes, outside_payload(access.op))
            shape = shape_of(access.op.operands[access.operand])
            access.op.operands[access.operand] = access.view.build(builder, shape)

    def _elide(self, op: memref.CopyOp) -> bool:
        source, destination = self.accesses.get((op, 0)), self.accesses.get((op, 1))
        if source is None or destination is None:
            return False
        if not (
            source.view.is_same(destination.view)
            or self._merge(source, destination)
            or self._merge(destination, source)
        ):
            return False
        for access in (source, destination):
            self.buffers[access.view.buffer].remove(access)
            self.moved.pop(access, None)
        erase(op)
        return True

    def _merge(self, own: _Access, other: _Access) -> bool:
        """Move the buffer at one end of a copy into the view at its other end, if that is safe.

        The merged buffer must be complete at the copy. For as long as it lives, its place in the
        kept buffer must be idle before the copy, and unchanged after it.
        """
        copy, place = own.op, other.view
        merged, kept = self.buffers[own.view.buffer], self.buffers[place.buffer]
        if merged is kept or merged.escape != FOREVER or not self._is_whole_temporary(own):
            return False
        start = _beside(copy, merged.accesses[0].op)
        first, last = self.spans[start][0], self.spans[_beside(copy, merged.accesses[-1].op)][1]
        if kept.escape <= last or (own.writes and start is not copy):
            return False
        if any(access.writes for access in merged.between(own.position + 1, last)):
            return False
        placed: dict[_Access, View] = {}
        for access in merged.accesses:
            if (view := place.holding(access.view)) is None:
                return False
            placed[access] = view
        clashes = (t for t in kept.between(first, last) if self._clashes(t, own, place, placed))
        clash = next(clashes, None)
        if clash is not None and (own.writes or not _is_first_fill(clash, own, kept, first)):
            return False
        if next(clashes, None) is not None or not self._prepare(place, clash, start, copy):
            return False
        for access, view in placed.items():
            access.view = view
            self.moved[access] = None
            insort(kept.accesses, access, key=_position)
        return True

    def _is_whole_temporary(self, end: _Access) -> bool:
        view, alloc = end.view, end.view.buffer.owner
        if not isinstance(alloc, memref.AllocOp) or alloc.parent is not end.op.parent:
            return False
        sizes = buffer_sizes(self.shapes, view.buffer)
        assert sizes is not None
        return view.offset == 0 and view.is_contiguous and product(view.sizes) == product(sizes)

    def _clashes(
        self, access: _Access, own: _Access, place: View, placed: dict[_Access, View]
    ) -> bool:
        """Whether an access of the kept buffer during the merged one's life stands in the way."""
        op, merged = access.op, self.buffers[own.view.buffer]
        after_copy = access.position > own.position
        if op is own.op or (after_copy and not access.writes):
            return False
        together = [t for t in merged.between(access.position, access.position) if t.op is op]
        if not together:
            return not _are_disjoint(self.ranges(access.view), self.ranges(place))
        # The merged buffer's first or last op may read each element and then write it.
        edge = merged.accesses[-1 if after_copy else 0]
        if op is not edge.op or op.parent is not own.op.parent or access.writes != after_copy:
            return True
        if not isinstance(op, GenericOp):
            return not placed[edge].is_same(access.view)
        wanted = _element_position(op, access, access.view)
        return not all(kind.data == IteratorType.PARALLEL for kind in op.iterator_types) or any(
            _element_position(op, mine, placed[mine]) != wanted for mine in together
        )

    def _prepare(
        self, place: View, fill: _Access | None, start: Operation, copy: Operation
    ) -> bool:
        """Move what the place needs, and its fill, before the merged buffer's first use."""
        first = self.spans[start][0]
        pending = [place.buffer, *_symbols(place)]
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
        if checked and (sized or _symbols(place)):
            # A check between the two may be what keeps the place inside its buffer.
            return False
        for op in sorted(needed, key=lambda op: (isinstance(op, GenericOp), self.order[op])):
            move(op, InsertPoint.before(start))
            self.spans[op] = (first - 1, first - 1)
        if fill is not None:
            kept = self.buffers[place.buffer]
            kept.remove(fill)
            fill.position = first - 1
            insort(kept.accesses, fill, key=_position)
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
