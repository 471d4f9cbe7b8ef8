"""Give every remaining `memref.alloc` of flat form an address in DRAM."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import ModuleOp, i8
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from lowering.dialects import cluster
from lowering.dialects.buffers import buffer_type, element_type, size_bytes, static_length
from lowering.dialects.nest import Size
from lowering.errors import CompileError
from lowering.graph.control_flow import CONTROL_FLOW, blocks_of, slots_of, terminator
from lowering.index import INDEX_MAX, IndexBuilder
from lowering.memory.globals import Globals
from lowering.memory.lifetimes import FOREVER, Lifetime, assign_offsets, lifetimes, spans
from lowering.target import record, target_of

ALIGNMENT_BYTES = 64
"""One beat of the DMA engine."""


def _reserve(function: func.FuncOp, name: str, size: int) -> SSAValue:
    """The address of a new global of zeros."""
    storage = Globals(function).add(name, buffer_type(i8, size), alignment=ALIGNMENT_BYTES)
    builder = IndexBuilder(InsertPoint.at_start(function.body.block))
    return builder.emit(cluster.AddressOfOp(builder.emit(storage)))


def _place(alloc: memref.AllocOp, base: SSAValue, offset: Size) -> None:
    builder = IndexBuilder(InsertPoint.before(alloc))
    address = builder.value(builder.add(base, offset))
    Rewriter.replace_op(alloc, cluster.BufferAtOp(address, alloc.memref.type))


def _static_bytes(alloc: memref.AllocOp) -> int:
    return (static_length(alloc.memref) or 0) * size_bytes(element_type(alloc.memref))


class _Arena:
    """A stack of buffers. Its top is index arithmetic, which every hart can do for itself."""

    def __init__(self, function: func.FuncOp, buffers: dict[memref.AllocOp, Lifetime]) -> None:
        self.buffers = buffers
        self.spans = spans(function)
        self.size = target_of(function).arena_bytes // ALIGNMENT_BYTES * ALIGNMENT_BYTES
        self.base = _reserve(function, "arena", self.size)
        numbers = [
            op.number.value.data for op in function.walk() if isinstance(op, cluster.CheckOp)
        ]
        self.checks = max(numbers, default=0)

    def fill(self, block: Block, top: Size) -> Size:
        """Place the block's buffers from `top` on, and give the top that is left after it."""
        # For each buffer on the stack: its last use, and the top below it.
        stack: list[tuple[int, Size]] = []
        for op in list(block.ops):
            inside = [a for a in op.walk() if isinstance(a, memref.AllocOp) and a in self.buffers]
            if not inside:
                continue
            top = self._release(stack, self.spans[op][0], top)
            last = max(self.buffers[alloc].last for alloc in inside)
            if isinstance(op, memref.AllocOp):
                stack.append((last, top))
                top = self._allocate(op, top)
            elif last > self.spans[op][1] or any(
                self.buffers[a].outlives_iteration for a in inside
            ):
                stack.append((last, top))
                top = self._thread(op, top)
            else:
                for inner in blocks_of(op):
                    self.fill(inner, top)
        return self._release(stack, self.spans[terminator(block)][0], top)

    @staticmethod
    def _release(stack: list[tuple[int, Size]], position: int, top: Size) -> Size:
        while stack and stack[-1][0] < position:
            _, top = stack.pop()
        return top

    def _thread(self, op: Operation, top: Size) -> Size:
        """Carry the top through a loop or branch that hands buffers on."""
        start = IndexBuilder(InsertPoint.before(op)).value(top)
        if isinstance(op, scf.IfOp) and not op.false_region.blocks:
            op.false_region.add_block(Block([scf.YieldOp()]))
        received = [v for slots in slots_of(op) for v in slots.append([start] * len(slots.senders))]
        for block in blocks_of(op):
            left = self.fill(block, next((v for v in received if v.owner is block), start))
            end = terminator(block)
            end.operands[len(end.operands) - 1] = IndexBuilder(InsertPoint.before(end)).value(left)
        return op.results[-1]

    def _allocate(self, alloc: memref.AllocOp, top: Size) -> Size:
        builder = IndexBuilder(InsertPoint.before(alloc))
        width = size_bytes(element_type(alloc.memref))
        count = alloc.dynamic_sizes[0] if alloc.dynamic_sizes else static_length(alloc.memref) or 0
        room = builder.value(builder.div(builder.sub(self.size, top), width))
        # Unsigned, so that a count which is negative or has overflowed fails too.
        fits = builder.emit(arith.CmpiOp(builder.value(count), room, "ule"))
        self.checks += 1
        message = (
            f"the arena for buffers of run-time size is full ({self.size} bytes), or a size is "
            "negative; use smaller inputs or compile with a larger arena"
        )
        builder.insert(cluster.CheckOp(fits, self.checks, message)).location = alloc.location
        end = builder.value(builder.add(top, builder.mul(count, width), ALIGNMENT_BYTES - 1))
        aligned = builder.emit(arith.AndIOp(end, builder.value(-ALIGNMENT_BYTES)))
        _place(alloc, self.base, top)
        return aligned


def _is_placed_here(alloc: memref.AllocOp) -> bool:
    """What a dispatch allocates exists only as tiles in the TCDM."""
    parent = alloc.parent_op()
    while isinstance(parent, CONTROL_FLOW):
        parent = parent.parent_op()
    if not isinstance(parent, func.FuncOp | cluster.DispatchOp):
        raise CompileError.at(alloc, "a linalg payload allocates memory; allocate it outside")
    return isinstance(parent, func.FuncOp)


def _place_static(function: func.FuncOp, buffers: dict[memref.AllocOp, Lifetime]) -> None:
    largest_first = sorted(buffers, key=_static_bytes, reverse=True)
    wanted = {alloc: (buffers[alloc], _static_bytes(alloc)) for alloc in largest_first}
    offsets, size = assign_offsets(wanted, ALIGNMENT_BYTES)
    if size > INDEX_MAX:
        cause = (
            f"temporaries need {size} bytes, more than 32-bit addresses reach; use smaller sizes"
        )
        raise CompileError.at(largest_first[0], cause)
    base = _reserve(function, "temporaries", max(size, ALIGNMENT_BYTES))
    for alloc, offset in offsets.items():
        _place(alloc, base, offset)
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
            allocs = [inner for inner in function.walk() if isinstance(inner, memref.AllocOp)]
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
                _Arena(function, stacked).fill(function.body.block, 0)
            if static := {a: life for a, life in buffers.items() if a not in stacked}:
                _place_static(function, static)
