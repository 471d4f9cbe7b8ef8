"""The ways to cut a dispatch's shared loops into a part for each cluster."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import lcm, prod
from typing import NamedTuple

import numpy as np
from xdsl.dialects import func, memref
from xdsl.ir import SSAValue

from snitch_lowering.analysis.aliasing import effects
from snitch_lowering.analysis.arrays import Array
from snitch_lowering.analysis.operations import is_arithmetic
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.sizes import nominal
from snitch_lowering.dialects.buffers import WORD_BYTES
from snitch_lowering.dialects.cluster import RunOp
from snitch_lowering.dialects.nest import NestOp, Padding
from snitch_lowering.schedule.workload import Operand, Workload
from snitch_lowering.target import Target
from snitch_lowering.tiles.forms import is_local

_LEAST_PART_CYCLES = 600
"""A loop of dynamic size gives a cluster at least this much work, so a short one goes to fewer."""
_CODE_CYCLES = 30
"""What one more cluster takes of the shared port to fetch a dispatch's code."""

UNTOUCHED = -1


class Cut(NamedTuple):
    """A shared loop in `parts` runs of `size` iterations, of which the last may be shorter."""

    loop: int
    parts: int
    size: int
    """For a loop of dynamic size: the least, and what the size is a multiple of."""


Partition = tuple[Cut, ...]
"""Clusters are numbered through the cuts, the last one fastest. Without cuts, the first has all."""


def cluster_count(partition: Partition) -> int:
    return prod(cut.parts for cut in partition)


def can_divide(run: RunOp, function: func.FuncOp) -> bool:
    """Whether the function is nests and arithmetic, and the nests' operands show all that they do.

    A payload may gather from what the dispatch leaves unchanged, and note a failed check.
    """
    ops = list(function.body.ops)[:-1]
    plain = (isinstance(op, NestOp | memref.AllocOp) or is_arithmetic(op) for op in ops)
    noted = {
        argument
        for argument, given in zip(function.args, run.arguments, strict=True)
        if isinstance(lookup := given.owner, memref.GetGlobalOp)
        and lookup.name_.string_value().startswith("__snitch_")
    }
    indexed, written = effects(function, nest_operands=False), effects(function).writes - noted
    return all(plain) and written.isdisjoint(indexed.reads | indexed.writes)


def _granule(workload: Workload, loop: int) -> int:
    """Iterations that keep every part of a contiguous operand on whole words."""
    sizes = (o.element_bytes for o in workload.operands if o.strides.get(loop) == 1)
    return WORD_BYTES // min(sizes, default=WORD_BYTES)


def _cut(workload: Workload, loop: int, parts: int, harts: int) -> Cut | None:
    bound, granule = workload.bounds[loop], _granule(workload, loop)
    if isinstance(bound, int):
        size = -(-bound // (parts * granule)) * granule
        return Cut(loop, -(-bound // size), size) if size < bound else None
    granule = lcm(granule, harts)
    each = sum(member.nest.work_cycles for member in workload.members) / nominal(bound) / harts
    size = granule * max(1, round(_LEAST_PART_CYCLES / max(each, 0.01) / granule))
    return Cut(loop, parts, size) if size < facts(bound).most else None


def _grids(loops: int, clusters: int) -> Iterator[dict[int, int]]:
    """One loop among all clusters, or two loops among nearly all."""
    yield from ({loop: clusters} for loop in range(loops))
    for a, b in combinations(range(loops), 2):
        for rows in range(2, clusters // 2 + 1):
            if clusters // (clusters // rows) == rows:
                yield {a: rows, b: clusters // rows}


def partitions(workload: Workload, target: Target) -> list[Partition]:
    """Among all clusters, half of them, and so on. The most promising come first."""
    found: dict[Partition, None] = {}
    clusters = target.machine.clusters
    while clusters > 1:
        for grid in _grids(workload.shared, clusters):
            cuts = [_cut(workload, *entry, target.compute_harts) for entry in grid.items()]
            found[tuple(filter(None, cuts))] = None
        clusters = (clusters + 1) // 2
    return sorted(filter(None, found), key=lambda cuts: rough_cycles(workload, cuts, target))


def fraction(workload: Workload, partition: Partition) -> float:
    """Of the iterations, in the largest part."""
    bounds = (workload.bounds[cut.loop] for cut in partition)
    return prod(
        cut.size / bound if isinstance(bound, int) else 1 / cut.parts
        for cut, bound in zip(partition, bounds, strict=True)
    )


def _moving_cycles(operand: Operand, sizes: Sequence[float], target: Target) -> float:
    """For one pass over the operand. Windows that overlap move their halo once."""
    static = sorted((abs(s), sizes[d]) for d, s in operand.strides.items() if isinstance(s, int))
    axes: list[tuple[int, float]] = [(1, 1)]
    for stride, count in static:
        unit, length = axes[-1]
        if stride % unit == 0 and stride <= unit * length:
            axes[-1] = unit, length + stride // unit * (count - 1)
        else:
            axes.append((stride, count))
    rows = prod(sizes[d] for d, stride in operand.strides.items() if not isinstance(stride, int))
    rows *= prod(length for _, length in axes[1:])
    machine = target.machine
    row = axes[0][1] * operand.element_bytes / machine.dram_bytes_per_cycle
    load, store = (max(row, machine.dma_row_cycles * n) for n in (1, 2))
    return rows * (load * operand.loaded + store * operand.written)


def rough_cycles(workload: Workload, partition: Partition, target: Target) -> float:
    """Enough to tell which partitions are worth planning: the largest share, and the traffic."""
    sizes: list[float] = list(map(nominal, workload.bounds))
    for cut in partition:
        sizes[cut.loop] *= fraction(workload, (cut,))
    work = sum(member.nest.work_cycles for member in workload.members)
    harts = max(1, min(target.compute_harts, prod(sizes[: workload.shared])))
    computing = work * fraction(workload, partition) / harts
    by_buffer: dict[SSAValue, float] = {}
    for operand in (o for o in workload.operands if not is_local(o)):
        cycles = _moving_cycles(operand, sizes, target)
        by_buffer[operand.buffer] = max(cycles, by_buffer.get(operand.buffer, 0))
    queued = -(-cluster_count(partition) // target.machine.dram_ports)
    moving = (sum(by_buffer.values()) + _CODE_CYCLES) * queued
    return max(computing, moving) + min(computing, moving) / 4


def _padded_positions(padding: Padding) -> Array:
    """For each element of the padded array: its position in the buffer, or -1 in the border."""
    inside = np.array(padding.offset)
    for size, stride in zip(padding.sizes, padding.strides, strict=True):
        inside = np.add.outer(inside, np.arange(size) * stride)
    boxes = zip(padding.low, padding.sizes, padding.extents, strict=True)
    borders = [(low, extent - low - size) for low, size, extent in boxes]
    return np.pad(inside, borders, constant_values=-1).ravel()


def merged(owners: Array, others: Array) -> Array | None:
    """None if they give an element to different clusters."""
    clash = (owners != others) & (owners != UNTOUCHED) & (others != UNTOUCHED)
    return None if clash.any() else np.maximum(owners, others)


def owners_of(
    workload: Workload, partition: Partition, buffer: SSAValue, length: int
) -> Array | None:
    """For each element of a buffer, the cluster that touches it. None if several may."""
    found: Array | None = np.full(length, UNTOUCHED, np.int8)
    gathered = any(buffer in member.nest.payload_effects.reads for member in workload.members)
    if gathered or not any(operand.buffer is buffer for operand in workload.operands):
        return None
    for operand in (o for o in workload.operands if o.buffer is buffer):
        offset = operand.offset
        strides = {d: stride for d, stride in operand.strides.items() if isinstance(stride, int)}
        counts = [n for d in strides if isinstance(n := workload.bounds[d], int)]
        if found is None or not isinstance(offset, int) or len(counts) < len(operand.strides):
            return None
        if any(cut.loop not in strides for cut in partition):
            return None
        grids = dict(zip(strides, np.indices(counts, sparse=True), strict=True))
        positions = np.asarray(sum((grids[d] * stride for d, stride in strides.items()), offset))
        clusters = np.zeros_like(positions)
        for cut in partition:
            clusters = clusters * cut.parts + grids[cut.loop] // cut.size
        if operand.padding is not None:
            positions = _padded_positions(operand.padding)[positions]
        exists = (positions >= 0) & (positions < length)
        positions, clusters = positions[exists], clusters[exists]
        own = np.full(length, UNTOUCHED, np.int8)
        own[positions] = clusters
        found = merged(found, own) if (own[positions] == clusters).all() else None
    return found
