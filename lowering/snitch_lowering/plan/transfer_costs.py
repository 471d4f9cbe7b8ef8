"""What the DMA needs for the tiles of a plan."""

from math import gcd, prod
from typing import cast

from snitch_lowering.analysis.ranges import facts
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.nest import Padding
from snitch_lowering.tiles.plan import Plan, Tile

_LAUNCH_CYCLES = 10
_PICK_CYCLES = 8
"""The DMA hart's instructions for a row that an index picks."""
_ROW_CYCLES = 1.5


def _filled_part(plan: Plan, tile: Tile, padding: Padding) -> float:
    """Of the tiles: the first in each buffer, and those at either end of a padded axis."""
    inner, strides = 1.0, tile.form.operand.strides
    for d in (d for d in plan.order if d in strides and not tile.whole):
        axis, _ = padding.axis_of(cast(int, strides[d]))
        if padding.extents[axis] != padding.sizes[axis]:
            inner *= max(0, 1 - 2 / plan.counts[d])
    return min(1, 1 - inner * (1 - tile.slots / plan.epochs(tile)))


def transfer_cycles(plan: Plan, tile: Tile) -> tuple[float, float, float]:
    """Cycles to load and to store one full tile, and the beats of either."""
    machine, form, layout = plan.machine, tile.form, tile.layout
    near = in_tcdm(form.operand.buffer)
    beat_cycles = 1 if near else machine.dma_beat_bytes / machine.dram_bytes_per_cycle
    if form.constant:
        beats = layout.size_bytes / machine.dma_beat_bytes
        return beats * beat_cycles + _LAUNCH_CYCLES / 2, 0, beats
    run, counts = 1, list[int]()
    alignment = machine.dma_beat_bytes
    for count, source_stride, stride in reversed(layout.dimensions):
        if (padding := form.operand.padding) is not None and isinstance(source_stride, int):
            axis, step = padding.axis_of(source_stride)
            count, source_stride = min(count, padding.sizes[axis]), step * padding.strides[axis]
        if not counts and source_stride == run == stride:
            run *= count
        elif count > 1:
            counts.append(count)
            steps = (source_stride if isinstance(source_stride, int) else 1, stride)
            alignment = gcd(alignment, *(n * form.operand.element_bytes for n in steps))
    row_bytes = run * form.operand.element_bytes
    # On average, rows that start anywhere in a beat touch so many.
    row_beats = 1 + (row_bytes - gcd(alignment, row_bytes)) / machine.dma_beat_bytes
    rows = prod(counts)
    launching = rows / max(counts, default=1) * _LAUNCH_CYCLES
    # DRAM has two bursts in flight each way, so a short row costs half a round trip.
    trips = (0, 0) if near else (machine.dram_latency_cycles - 1, machine.dram_latency_cycles + 2)
    load, store = (
        max(launching, rows * max(row_beats * beat_cycles, _ROW_CYCLES, trip / 2))
        + _LAUNCH_CYCLES / 2
        for trip in trips
    )
    if (picked := form.operand.rows) is not None:
        steps = ((n, facts(stride).multiple) for n, stride, _ in layout.dimensions)
        load = max(load, _PICK_CYCLES * prod(n for n, step in steps if step % picked.pitch == 0))
    load, beats = load * form.copies, rows * row_beats * form.copies
    if form.operand.padding is not None:
        filled = _filled_part(plan, tile, form.operand.padding) * layout.size_bytes
        load += filled / machine.dram_bytes_per_cycle + 2 * _LAUNCH_CYCLES
        beats += filled / machine.dma_beat_bytes
    return load * form.is_loaded, store * form.is_stored, beats


def least_dma_cycles(sample: Plan) -> float:
    """What the DMA needs for operands packed as in the sample, a plan of one tile.

    Other schemes may pad rows otherwise, which is allowed for.
    """
    return 0.8 * sum(sum(transfer_cycles(sample, tile)[:2]) for tile in sample.tiles)
