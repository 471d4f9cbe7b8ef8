"""Store the images between the layers of a network with their channels innermost.

A stream moves whole words, so a window that slides along the innermost axis needs a shifted copy
of its input for each of its positions, and neither an odd width nor a stride packs well. With
channels innermost every window starts on a word, and a row of pixels is one long transfer.

An image is a flat buffer of planes of `pixels` elements each, such as NCHW with H W pixels. Its
new layout is the transpose, whatever the axes within a plane and across the planes are.
"""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.static_nests import BufferUse, StaticAccess, nest_order, static_uses
from snitch_lowering.dialects.buffers import (
    WORD_BYTES,
    buffer_type,
    element_type,
    size_bytes,
    static_length,
)
from snitch_lowering.dialects.nest import Access, NestOp
from snitch_lowering.rewrite.reindex import (
    NewLoop,
    copy_nest,
    for_arithmetic,
    is_copy,
    kept_loops,
    reindex,
    with_accesses,
)
from snitch_lowering.schedule.payload import Reduction
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import Target, target_of

_TRANSPOSE_CYCLES, _CONVERSION_CYCLES = 0.17, 400
"""For each element that the harts transpose, and for the dispatch that does it."""
_EXPOSED_DMA = 0.2
"""What the harts lose of the DMA's time even where they have more to do than it."""


class _Window(NamedTuple):
    """A reduction that slides a window over an input with planes."""

    nest: NestOp
    walk: StaticAccess
    sliding: set[int]
    """The loops of the window, and those that move it."""

    @staticmethod
    def of(nest: NestOp, access: Access) -> "_Window | None":
        if (walk := StaticAccess.of(nest, access)) is None:
            return None
        taps, moves = (
            {d: step for d, step in walk.steps.items() if nest.parallel[d] == flag}
            for flag in (False, True)
        )
        pairs = [
            (tap, move, step < count * stride)
            for tap, (count, stride) in taps.items()
            for move, (trips, step) in moves.items()
            if step <= count * stride and stride < trips * step
        ]
        # Windows that only touch, as a pooling's may, are told from a matrix's rows by being two.
        pairs = [p for p in pairs if p[2]] or (pairs if len(taps) == len(pairs) == 2 else [])
        sliding = {d for pair in pairs for d in pair[:2]}
        reach = max((walk.steps[d][1] for d in sliding), default=0)
        others = [d for d in walk.steps if d not in sliding]
        if not sliding or any(walk.steps[d][1] < reach for d in others):
            return None
        return _Window(nest, walk, sliding)

    def planar_penalty(self, target: Target) -> float:
        """Roughly the cycles that it loses to planes: in half-empty words, and to short rows."""
        nest, summary = self.nest, NestSummary(self.nest, target)
        moves = (
            step for d, step in self.walk.steps.items() if d in self.sliding and nest.parallel[d]
        )
        width, stride = min(moves, key=lambda step: step[1])
        work = summary.iterations / summary.lanes / target.compute_harts
        taps = [
            n for d, (n, _) in self.walk.steps.items() if d in self.sliding and not nest.parallel[d]
        ]
        fetched = prod(n for n, _ in self.walk.steps.values()) / prod(taps[:-1])
        steps = [step for d, step in self.walk.steps.items() if not nest.parallel[d]]
        stored = summary.iterations / prod(n for n, _ in steps) * (width % summary.lanes > 0)
        rows = fetched / (width if stride == 1 else 1) + 2 * stored / width
        moving = rows * target.machine.dma_row_cycles
        # A dot product needs the channels that it sums side by side.
        sums_channels = len(steps) > len(taps) and summary.dot_product is not None
        wasted = -width % summary.lanes / width + sums_channels
        return work * wasted + max(moving - work, 0) + _EXPOSED_DMA * moving


def _plane(walk: StaticAccess, inner: set[int]) -> int | None:
    """The elements in a plane, if the `inner` loops move within one and the others across."""
    within = [stride for d, (_, stride) in walk.steps.items() if d in inner]
    across = min((stride for d, (_, stride) in walk.steps.items() if d not in inner), default=0)
    return across if within and max(within) < across else None


def _transposed(walk: StaticAccess, pixels: int, planes: int) -> tuple[int, dict[int, int]] | None:
    """The offset and the strides with channels innermost, if no loop runs from plane to plane."""
    plane, pixel = divmod(walk.offset, pixels)
    reach = pixel + sum((n - 1) * stride for n, stride in walk.steps.values() if stride < pixels)
    if reach >= pixels or any(s >= pixels and s % pixels for _, s in walk.steps.values()):
        return None
    strides = {d: s * planes if s < pixels else s // pixels for d, (_, s) in walk.steps.items()}
    return pixel * planes + plane, strides


def _flattening_loop(walk: StaticAccess, pixels: int) -> int | None:
    """The only loop, if it runs through whole planes, as that of a classifier's product does."""
    return next(
        (d for d, (n, s) in walk.steps.items() if s == 1 and n > pixels and not n % pixels), None
    )


def _cut_at_planes(walk: StaticAccess, pixels: int) -> StaticAccess:
    if (d := _flattening_loop(walk, pixels)) is None:
        return walk
    return walk._replace(
        steps=walk.steps | {d: (pixels, 1), -1: (walk.steps[d][0] // pixels, pixels)}
    )


def _conversion(source: SSAValue, destination: SSAValue, pixels: int, inward: bool) -> NestOp:
    planes = (static_length(source) or 0) // pixels
    layouts = [(pixels, 1), (1, planes)][:: 1 if inward else -1]
    ends = Access(source, 0, layouts[0]), Access(destination, 0, layouts[1])
    return for_arithmetic(copy_nest([planes, pixels], *ends))


class _Images:
    """The images that are linked by the nests which use them. All change their layout, or none."""

    def __init__(self, function: func.FuncOp, taken: set[SSAValue]) -> None:
        self.target, self.order, self.taken = target_of(function), nest_order(function), taken
        self.pixels: dict[SSAValue, int] = {}
        self.inner_loops: dict[NestOp, set[int]] = {}
        self.cycles = 0.0
        """What the change would cost at the edges."""

    def _can_change(self, buffer: SSAValue, uses: list[BufferUse] | None, pixels: int) -> bool:
        length = static_length(buffer) or 0
        planes, lanes = length // pixels, WORD_BYTES // size_bytes(element_type(buffer))
        if not uses or buffer in self.taken or length % pixels or planes % lanes:
            return False
        if not all(_transposed(_cut_at_planes(u.walk, pixels), pixels, planes) for u in uses):
            return False
        if isinstance(buffer, BlockArgument):  # A converted copy stands in for it.
            first = uses[0]
            made = (
                first.writes
                and first.walk.elements == length
                and not first.nest.reads(first.position)
            )
            in_entry = all(use.nest.parent is buffer.block for use in uses)
            own = isinstance(buffer.block.parent_op(), func.FuncOp)
            return own and in_entry and (made or not any(use.writes for use in uses))
        return isinstance(buffer.owner, memref.AllocOp)

    def grow(self, nest: NestOp, inner: set[int]) -> None:
        """Take in the operands of a nest whose `inner` loops move within planes, and so on."""
        pending = [(nest, inner)]
        while pending:
            nest, inner = pending.pop()
            if self.inner_loops.setdefault(nest, inner) is not inner:
                continue
            for access in nest.accesses:
                buffer, walk = access.buffer, StaticAccess.of(nest, access)
                if buffer in self.pixels or walk is None or not (pixels := _plane(walk, inner)):
                    continue
                if isinstance(buffer.owner, memref.GetGlobalOp):
                    continue  # Constants are laid out tile by tile.
                uses, elements = static_uses(buffer, self.order), static_length(buffer) or 0
                outside = isinstance(buffer, BlockArgument)
                if outside and is_copy(nest) and all(is_copy(use.nest) for use in uses or ()):
                    self.cycles += _TRANSPOSE_CYCLES * walk.elements + _CONVERSION_CYCLES
                elif uses and self._can_change(buffer, uses, pixels):
                    self.pixels[buffer] = pixels
                    self.cycles += outside * (_TRANSPOSE_CYCLES * elements + _CONVERSION_CYCLES)
                    for use in uses:
                        steps = use.walk.steps
                        pending.append((use.nest, {d for d in steps if steps[d][1] < pixels}))
                elif all(nest.parallel) or access in nest.outputs or len(nest.input_buffers) < 2:
                    # Only a product can take one element at a time from planes as they are.
                    self.cycles += elements * self.target.machine.dma_row_cycles

    def change(self) -> None:
        buffers = {buffer: self._stand_in(buffer) for buffer in self.pixels}
        for nest in self.inner_loops:
            self._rewrite(for_arithmetic(nest) if is_copy(nest) else nest, buffers)
        self.taken.update(buffers, buffers.values())

    def _stand_in(self, buffer: SSAValue) -> SSAValue:
        if not isinstance(buffer, BlockArgument):
            return buffer
        uses = static_uses(buffer, self.order) or []
        alloc = memref.AllocOp((), (), buffer_type(element_type(buffer), static_length(buffer)))
        Rewriter.insert_op(alloc, InsertPoint.at_start(buffer.block))
        inward, pixels = not uses[0].writes, self.pixels[buffer]
        ends = (buffer, alloc.memref) if inward else (alloc.memref, buffer)
        copy, neighbour = _conversion(*ends, pixels, inward), uses[0 if inward else -1].nest
        copy.location = neighbour.location
        Rewriter.insert_op(copy, (InsertPoint.before if inward else InsertPoint.after)(neighbour))
        return alloc.memref

    def _rewrite(self, nest: NestOp, buffers: dict[SSAValue, SSAValue]) -> None:
        for position in range(len(nest.accesses)):
            access = nest.accesses[position]
            pixels, walk = self.pixels.get(access.buffer), StaticAccess.of(nest, access)
            if pixels and walk and (d := _flattening_loop(walk, pixels)) is not None:
                loops = kept_loops(nest)
                outer = NewLoop(d, walk.steps[d][0] // pixels, loops[d].parallel, pixels)
                nest = reindex(
                    nest, [*loops[:d], outer, loops[d]._replace(bound=pixels), *loops[d + 1 :]]
                )
        accesses = list(nest.accesses)
        for position, access in enumerate(accesses):
            pixels, walk = self.pixels.get(access.buffer), StaticAccess.of(nest, access)
            planes = pixels and (static_length(access.buffer) or 0) // pixels
            if pixels and walk and planes and (moved := _transposed(walk, pixels, planes)):
                strides = tuple(moved[1].get(d, 0) for d in range(nest.rank))
                accesses[position] = Access(buffers[access.buffer], moved[0], strides)
        _sum_in_memory_order(with_accesses(nest, accesses), set(buffers.values()))


def _sum_in_memory_order(nest: NestOp, images: set[SSAValue]) -> None:
    """A window's row and its channels are then one run for a stream."""
    image = next((access for access in nest.inputs if access.buffer in images), None)
    if (
        image is None
        or len(nest.output_buffers) != 1
        or (walk := StaticAccess.of(nest, image)) is None
    ):
        return
    if Reduction.find(nest.payload.args[-1], nest.yielded[0]) and not all(nest.parallel):
        loops = kept_loops(nest)
        loops.sort(
            key=lambda n: (
                not n.parallel,
                0 if n.parallel else -walk.steps.get(n.source, (0, 0))[1],
            )
        )
        reindex(nest, loops)


@dataclass(frozen=True)
class ChooseLayoutsPass(ModulePass):
    """Put channels innermost where the windows gain more than the conversions at the edges cost.

    The model's arguments and results keep their layout. `always` converts whatever it costs.
    """

    name = "choose-layouts"

    always: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, seen, taken = target_of(op), set[NestOp](), set[SSAValue]()
        for function in find_ops(op, func.FuncOp):
            reductions = [nest for nest in find_ops(function, NestOp) if not all(nest.parallel)]
            found = (_Window.of(nest, access) for nest in reductions for access in nest.inputs)
            windows = {w.nest: w for w in found if w and NestSummary(w.nest, target).lanes > 1}
            for nest, window in windows.items():
                if nest in seen:
                    continue
                images = _Images(function, taken)
                images.grow(nest, window.sliding)
                seen.update(images.inner_loops)
                linked = (windows[n] for n in images.inner_loops if n in windows)
                if self.always or images.cycles < sum(w.planar_penalty(target) for w in linked):
                    images.change()
