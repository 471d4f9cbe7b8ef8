"""Give every remaining `memref.alloc` of flat form an address in DRAM."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp, i8
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_isa.machine import Machine
from snitch_lowering.analysis.control_flow import CONTROL_FLOW, blocks_of, slots_of, terminator
from snitch_lowering.analysis.lifetimes import FOREVER, Lifetime, assign_offsets, lifetimes, spans
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.ranges import INDEX_MAX
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import (
    buffer_type,
    element_type,
    size_bytes,
    static_bytes,
    static_length,
)
from snitch_lowering.dialects.nest import Size
from snitch_lowering.errors import CompileError
from snitch_lowering.rewrite.globals import Globals
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.target import record, target_of

ALIGNMENT_BYTES = Machine.dma_beat_bytes


def _reserve(function: func.FuncOp, name: str, size: int) -> SSAValue:
    """A new global of zeros."""
    storage = Globals(function).add(name, buffer_type(i8, size), alignment=ALIGNMENT_BYTES)
    builder = IndexBuilder(InsertPoint.at_start(function.body.block))
    return builder.emit(storage)


Range = tuple[Size, Size]


class _Arena:
    """A stack of buffers. Its top is index arithmetic, which every hart can do for itself."""

    def __init__(self, function: func.FuncOp, buffers: dict[memref.AllocOp, Lifetime]) -> None:
        self.buffers = buffers
        self.spans = spans(function)
        self.size = target_of(function).arena_bytes // ALIGNMENT_BYTES * ALIGNMENT_BYTES
        self.base = _reserve(function, "arena", self.size)
        self.ranges: dict[memref.AllocOp, Range] = {}

    def fill(self, block: Block, top: Size, occupied: Sequence[Range] = ()) -> Size:
        """Place the block's buffers from `top` on, around `occupied`. Give the top that is left."""
        # For each buffer on the stack: its last use, and the top below it.
        stack: list[tuple[int, Size]] = []
        for op in list(block.ops):
            inside = [alloc for alloc in find_ops(op, memref.AllocOp) if alloc in self.buffers]
            if not inside:
                continue
            start, end = self.spans[op]
            top = _release(stack, start, top)
            kept = [alloc for alloc in inside if self.buffers[alloc].last >= end]
            if not kept:
                for inner in blocks_of(op):
                    self.fill(inner, top, occupied)
                continue
            stack.append((max(self.buffers[alloc].last for alloc in kept), top))
            if isinstance(op, memref.AllocOp):
                top = self._allocate(op, top, occupied)
            elif _renews(op, kept):
                top = self._alternate(op, kept, top, occupied)
            else:
                top = self._accumulate(op, top, occupied)
        return _release(stack, self.spans[terminator(block)][0], top)

    def _accumulate(self, op: Operation, top: Size, occupied: Sequence[Range]) -> Size:
        """Carry the top through a loop or branch, so that all it hands on stays in place."""
        if isinstance(op, scf.IfOp) and not op.false_region.blocks:
            op.false_region.add_block(Block([end := scf.YieldOp()]))
            self.spans[end] = self.spans[op]
        received = _carry(op, top)
        for block in blocks_of(op):
            _send(block, [self.fill(block, received.get(block, top), occupied)])
        return received[op]

    def _alternate(
        self, op: Operation, renewed: list[memref.AllocOp], top: Size, occupied: Sequence[Range]
    ) -> Size:
        """Start each iteration from the same top, and step over what the last one handed on."""
        starts, ends = _carry(op, top), _carry(op, top)
        for block in blocks_of(op):
            own = [alloc for alloc in renewed if alloc.parent is block]
            self.fill(block, top, [*occupied, (starts[block], ends[block])])
            _send(block, [self.ranges[own[0]][0], self.ranges[own[-1]][1]] if own else [top, top])
        return ends[op]

    def _allocate(self, alloc: memref.AllocOp, start: Size, occupied: Sequence[Range]) -> Size:
        builder = IndexBuilder(InsertPoint.before(alloc))
        width = size_bytes(element_type(alloc.memref))
        count = alloc.dynamic_sizes[0] if alloc.dynamic_sizes else static_length(alloc.memref) or 0
        # Unsigned, so that a count which is negative or huge becomes merely too large.
        most = builder.value(self.size // width + 1)
        count = builder.emit(arith.MinUIOp(builder.value(count), most))
        padded = builder.value(builder.add(builder.mul(count, width), ALIGNMENT_BYTES - 1))
        size = builder.emit(arith.AndIOp(padded, builder.value(-ALIGNMENT_BYTES)))
        # Stepping over one range may land in another that was passed before.
        for low, high in list(occupied) * len(occupied):
            meets = builder.less(start, high), builder.less(low, builder.add(start, size))
            start = builder.select(builder.all(*meets), high, start)
        end = builder.add(start, size)
        fits = builder.emit(arith.CmpiOp(builder.value(end), builder.value(self.size), "ule"))
        message = (
            f"the arena for buffers of run-time size is full ({self.size} bytes), or a size is "
            "negative; use smaller inputs or a larger --arena-bytes"
        )
        builder.insert(cluster.CheckOp(fits, 1, message)).location = alloc.location
        address = builder.value(builder.add(builder.emit(cluster.AddressOfOp(self.base)), start))
        Rewriter.replace_op(alloc, cluster.BufferAtOp(address, alloc.memref.type))
        self.ranges[alloc] = start, end
        return end


def _release(stack: list[tuple[int, Size]], position: int, top: Size) -> Size:
    while stack and stack[-1][0] < position:
        _, top = stack.pop()
    return top


def _carry(op: Operation, initial: Size) -> dict[Operation | Block, SSAValue]:
    """Add an index to what `op` carries, and give the value that each receiver gets."""
    value = IndexBuilder(InsertPoint.before(op)).value(initial)
    added = (slots.append([value] * len(slots.senders)) for slots in slots_of(op))
    return {received.owner: received for values in added for received in values}


def _send(block: Block, values: Sequence[Size]) -> None:
    """Set the last operands of the block's terminator."""
    end = terminator(block)
    builder = IndexBuilder(InsertPoint.before(end))
    end.operands = [*end.operands[: -len(values)], *map(builder.value, values)]


def _renews(op: Operation, kept: list[memref.AllocOp]) -> bool:
    """`op` is a loop whose blocks hand on these new buffers of theirs and no others."""
    ends = [terminator(block) for block in blocks_of(op)]
    sent = [(v, end) for end in ends for v in end.operands if isinstance(v.type, MemRefType)]
    fresh = all(value.owner.parent is end.parent for value, end in sent)
    exact = {value for value, _ in sent} == {alloc.memref for alloc in kept}
    return fresh and exact and not isinstance(op, scf.IfOp)


def _is_placed_here(alloc: memref.AllocOp) -> bool:
    """What a dispatch allocates exists only as tiles in the TCDM."""
    parent = alloc.parent_op()
    while isinstance(parent, CONTROL_FLOW):
        parent = parent.parent_op()
    if not isinstance(parent, func.FuncOp | cluster.DispatchOp):
        raise CompileError.at(alloc, "a linalg payload allocates memory; allocate it outside")
    return isinstance(parent, func.FuncOp)


def _place_static(function: func.FuncOp, buffers: dict[memref.AllocOp, Lifetime]) -> None:
    largest_first = sorted(buffers, key=lambda alloc: static_bytes(alloc.memref), reverse=True)
    wanted = {alloc: (buffers[alloc], static_bytes(alloc.memref)) for alloc in largest_first}
    offsets, size = assign_offsets(wanted, ALIGNMENT_BYTES)
    if size > INDEX_MAX:
        cause = (
            f"temporaries need {size} bytes, more than 32-bit addresses reach; use smaller sizes"
        )
        raise CompileError.at(largest_first[0], cause)
    base = _reserve(function, "temporaries", max(size, ALIGNMENT_BYTES))
    for alloc, offset in offsets.items():
        placed = cluster.PlaceOp(base, offset, wanted[alloc][1], alloc.memref.type)
        Rewriter.replace_op(alloc, placed)
    passing = {alloc: need for alloc, need in wanted.items() if need[0].last != FOREVER}
    bytes_passed = (
        size if len(passing) == len(wanted) else assign_offsets(passing, ALIGNMENT_BYTES)[1]
    )
    record(function, "temporary_bytes", bytes=bytes_passed)


@dataclass(frozen=True)
class PlaceBuffersPass(ModulePass):
    """Buffers of static size share one global by their lifetimes; the others go to the arena."""

    name = "place-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in [inner for inner in op.ops if isinstance(inner, func.FuncOp)]:
            allocs = find_ops(function, memref.AllocOp)
            for alloc in allocs:
                if alloc.memref.first_use is None:
                    Rewriter.erase_op(alloc)
            if not allocs:
                continue
            buffers = {a: life for a, life in lifetimes(function).items() if _is_placed_here(a)}
            stacked = {
                a: life for a, life in buffers.items() if a.dynamic_sizes or life.outlives_iteration
            }
            if stacked:
                (arena := _Arena(function, stacked)).fill(function.body.block, 0)
                if any(life.last != FOREVER for life in stacked.values()):
                    record(function, "temporary_bytes", bytes=arena.size)
            if static := {a: life for a, life in buffers.items() if a not in stacked}:
                _place_static(function, static)
