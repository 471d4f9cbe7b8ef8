"""Make padding a property of the accesses that read it, rather than a copy of the tensor."""

from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.aliasing import effects, roots
from snitch_lowering.analysis.arrays import to_array
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.static_nests import BufferUse, StaticAccess, nest_order, static_uses
from snitch_lowering.dialects.buffers import buffer_type, element_type, static_length
from snitch_lowering.dialects.nest import Access, NestOp, Padding
from snitch_lowering.rewrite.reindex import is_copy, transposes, with_accesses
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of


def _border(fill: BufferUse, writer: BufferUse, length: int) -> Padding | None:
    """The array that `fill` makes, with what `writer` overwrites as its dense interior."""
    constant = fill.nest.yielded[0].owner
    if fill.walk.elements != length or len(fill.nest.accesses) > 1 or not writer.walk.elements:
        return None
    if not isinstance(constant, arith.ConstantOp) or len(fill.nest.payload.ops) > 2:
        return None
    steps = sorted(writer.walk.steps.values(), key=lambda step: step[1])
    strides = [*(stride for _, stride in steps), length]
    if strides[0] != 1 or any(outer % inner for inner, outer in pairwise(strides)):
        return None
    axes: list[tuple[int, int]] = []
    for (size, stride), outer in zip(steps, strides[1:], strict=True):
        # Axes without a border are one, so that a loop may run through several.
        whole = axes and axes[0][0] == axes[0][1] and size * stride == outer
        inner = axes.pop(0)[0] if whole else 1
        axes.insert(0, (outer // stride * inner, size * inner))
    extents, sizes = (tuple(axis[n] for axis in axes) for n in range(2))
    low = tuple(map(int, np.unravel_index(writer.walk.offset, extents)))
    dense = tuple(prod(sizes[axis + 1 :]) for axis in range(len(sizes)))
    value = to_array(constant.value).tobytes()
    fits = all(a + n <= e for a, n, e in zip(low, sizes, extents, strict=True))
    plain = len(value) == writer.nest.accesses[writer.position].element_bytes
    return Padding(extents, low, sizes, dense, 0, tuple(value)) if fits and plain else None


def _reaches(padding: Padding, walk: StaticAccess) -> list[range] | None:
    """The positions that the walk visits along each axis, if it never runs over into the next."""
    if not 0 <= walk.offset < prod(padding.extents):
        return None
    first = list(map(int, np.unravel_index(walk.offset, padding.extents)))
    last = first.copy()
    for count, stride in walk.steps.values():
        axis, step = padding.axis_of(stride)
        last[axis] += (count - 1) * step
        if (
            step * prod(padding.extents[axis + 1 :]) != stride
            or last[axis] >= padding.extents[axis]
        ):
            return None
    return [range(a, b + 1) for a, b in zip(first, last, strict=True)]


def _is_inside(padding: Padding, reaches: list[range]) -> bool:
    boxes = zip(reaches, padding.low, padding.sizes, strict=True)
    return all(low <= reach.start and reach.stop <= low + size for reach, low, size in boxes)


def _in_view(padding: Padding, buffer: SSAValue, use: BufferUse, reaches: list[range]) -> Access:
    """A use of the interior, as an access to the buffer that holds only that."""
    strides = [0] * use.nest.rank
    for d, (_, stride) in use.walk.steps.items():
        axis, step = padding.axis_of(stride)
        strides[d] = step * padding.strides[axis]
    moved = zip(reaches, padding.low, padding.strides, strict=True)
    offset = padding.offset + sum((reach.start - low) * stride for reach, low, stride in moved)
    return Access(buffer, offset, tuple(strides))


def _copied_view(padding: Padding, uses: list[BufferUse]) -> Padding | None:
    """If the interior is a plain copy of what stays unchanged until the last use, that source."""
    (copy, _, walk), *readers = uses
    if not readers or not is_copy(copy) or transposes(copy) or any(u.writes for u in readers):
        return None
    (source,) = copy.inputs
    if source.padding or (given := StaticAccess.of(copy, source)) is None:
        return None
    strides = [0] * len(padding.extents)
    for d, (_, stride) in walk.steps.items():
        (axis, step), theirs = padding.axis_of(stride), given.steps.get(d, (0, 0))[1]
        if not theirs or theirs % step or strides[axis] not in (0, theirs // step):
            return None
        strides[axis] = theirs // step
    op: Operation | None = copy
    while op is not None and not op.is_ancestor(readers[-1].nest):
        if (op := op.next_op) is not None and effects(op).writes & roots(source.buffer):
            return None
    return replace(padding, strides=tuple(strides), offset=given.offset)


def _drop_border(alloc: memref.AllocOp, uses: list[BufferUse]) -> None:
    (fill, writer), block = uses[:2], uses[0].nest.parent
    later, target = uses[1:], target_of(alloc)
    if not (fill.writes and writer.writes and all(writer.nest.parallel)) or writer.nest.reads(
        writer.position
    ):
        return
    if (
        block is None
        or writer.nest.parent is not block
        or not all(block.is_ancestor(u.nest) for u in later)
    ):
        return
    padding = _border(fill, writer, static_length(alloc.memref) or 0)
    if padding is None or padding.sizes == padding.extents:
        return
    reaches = [found for use in later if (found := _reaches(padding, use.walk)) is not None]
    if len(reaches) < len(later):
        return
    for use, reach in zip(later, reaches, strict=True):
        summary = NestSummary(use.nest, target)
        tiled = summary.is_speculatable and not summary.is_scalar and not use.writes
        if not (tiled or _is_inside(padding, reach)):
            return
    if (view := _copied_view(padding, later)) is not None:
        padding, buffer, dead = view, writer.nest.input_buffers[0], [fill.nest, writer.nest]
    else:
        interior = buffer_type(element_type(alloc.memref), prod(padding.sizes))
        Rewriter.insert_op(smaller := memref.AllocOp((), (), interior), InsertPoint.before(alloc))
        buffer, dead = smaller.memref, [fill.nest]
    changed = {use.nest: list(use.nest.accesses) for use in later if use.nest not in dead}
    for use, reach in zip(later, reaches, strict=True):
        if (accesses := changed.get(use.nest)) is not None:
            padded = replace(accesses[use.position], buffer=buffer, padding=padding)
            inside = _is_inside(padding, reach)
            accesses[use.position] = _in_view(padding, buffer, use, reach) if inside else padded
    for nest, accesses in changed.items():
        with_accesses(nest, accesses)
    for op in (*dead, alloc):
        Rewriter.erase_op(op)


@dataclass(frozen=True)
class PadInTilesPass(ModulePass):
    """Find the temporaries that are filled with a constant, and then get a box written into them.

    Only that box is kept, or the tensor that it was copied from. A nest that reads into the border
    gets a padded access, whose tiles the DMA fills with the constant before it loads the rest.
    """

    name = "pad-in-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        order: dict[Operation, int] = {}
        for alloc in () if target_of(op).trace else find_ops(op, memref.AllocOp):
            if any(
                isinstance(u.operation, NestOp) and u.operation not in order
                for u in alloc.memref.uses
            ):
                order = nest_order(op)
            if (uses := static_uses(alloc.memref, order)) is not None and len(uses) > 2:
                _drop_border(alloc, uses)
