"""The DMA transfers that move one tile between its buffer and the TCDM."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import SSAValue

from snitch_isa.machine import Machine
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.sizes import nominal, polynomial
from snitch_lowering.cluster.images import image_loops
from snitch_lowering.cluster.steps import Position, Steps
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.tiles.plan import Tile

_BURST_BEATS = 4


class Run(NamedTuple):
    """One dimension of a copy, with strides in bytes."""

    length: Size
    source_stride: Size
    destination_stride: Size


@dataclass(frozen=True)
class Copy:
    source: Size
    destination: Size
    row_bytes: Size
    runs: Sequence[Run]
    """Innermost first."""

    def backwards(self) -> Copy:
        runs = [Run(count, to, source) for count, source, to in self.runs]
        return Copy(self.destination, self.source, self.row_bytes, runs)

    def simplified(self, builder: IndexBuilder) -> Copy:
        """With dimensions joined to the row, or to each other, where both sides run on."""
        runs = [Run(self.row_bytes, 1, 1)]
        for run in (run for run in self.runs if run.length != 1):
            for position, inner in enumerate(runs):
                ends = (polynomial(inner.length, stride) for stride in inner[1:])
                if all(
                    end == polynomial(stride) for end, stride in zip(ends, run[1:], strict=True)
                ):
                    runs[position] = inner._replace(length=builder.mul(inner.length, run.length))
                    break
            else:
                runs.append(run)
        return replace(self, row_bytes=runs[0].length, runs=runs[1:])

    def start(self, builder: IndexBuilder) -> None:
        """The engine takes the longest dimension; the others are loops around its launch."""
        runs = sorted(self.runs, key=lambda run: nominal(run.length))
        rows = runs.pop() if runs else None
        if rows is not None:
            # The engine cannot step backwards (docs/hardware.md#dma), so then it gets single rows.
            backwards = builder.less(builder.min(*rows[1:]), 0)
            runs.append(rows._replace(length=builder.select(backwards, rows.length, 1)))
            rows = rows._replace(length=builder.select(backwards, 1, rows.length))
        lengths = (self.row_bytes, 1 if rows is None else rows.length)
        with ExitStack() as loops:
            loops.enter_context(builder.when(builder.all(*(builder.less(0, n) for n in lengths))))
            source, destination = self.source, self.destination
            for run in runs:
                index = loops.enter_context(builder.loop(0, run.length))
                source = builder.add(source, builder.mul(index, run.source_stride))
                destination = builder.add(destination, builder.mul(index, run.destination_stride))
            second = (
                [] if rows is None else [rows.source_stride, rows.destination_stride, rows.length]
            )
            values = [builder.value(n) for n in (source, destination, self.row_bytes, *second)]
            builder.insert(cluster.DmaStartOp(values[0], values[1], values[2], values[3:]))


class Transfers:
    def __init__(self, steps: Steps, scratch: SSAValue, images: Mapping[Tile, SSAValue]) -> None:
        self.steps, self.code, self.plan = steps, steps.code, steps.plan
        self.scratch, self.images = scratch, images

    def _address(self, buffer: SSAValue, offset_bytes: Size) -> Size:
        return self.code.add(self.code.emit(cluster.AddressOfOp(buffer)), offset_bytes)

    def inward(self, tile: Tile, position: Position) -> Copy:
        """The copy that fills the tile's buffer for `position`; `backwards` writes it back."""
        to = self._address(self.scratch, self.steps.slot_offset(tile, position))
        if tile.form.constant:
            return self._from_image(tile, position, to)
        return self._from_buffer(tile, position, to).simplified(self.code)

    def _from_buffer(self, tile: Tile, position: Position, to: Size) -> Copy:
        code, steps, operand = self.code, self.steps, tile.form.operand
        size = operand.element_bytes
        first, skipped = steps.size(operand.offset), list[Size]()
        runs: list[Run] = []
        for axis, dimension in zip(tile.form.axes, tile.layout.dimensions, strict=True):
            count: Size = 1
            stride = steps.size(axis.stride)
            for d, step in axis.steps.items():
                origin = 0 if tile.whole else steps.origin(position, d)
                extent = steps.bounds[d] if tile.whole else steps.extent(position, d)
                count = code.add(count, code.mul(extent, abs(step)), -abs(step))
                if step < 0:  # The last iteration has the lowest address.
                    origin = code.add(origin, extent, -1)
                    unused = code.sub(tile.extents[d], extent)
                    skipped.append(code.mul(unused, -step * dimension.stride * size))
                first = code.add(first, code.mul(origin, step, stride))
            count = code.assume(code.max(count, 0), most=dimension.length)
            runs.insert(0, Run(count, code.mul(stride, size), dimension.stride * size))
        source = self._address(steps.values[operand.buffer], code.mul(first, size))
        return Copy(source, code.add(to, *skipped), size, runs)

    def _from_image(self, tile: Tile, position: Position, to: Size) -> Copy:
        code, plan, layout = self.code, self.plan, tile.layout
        number: Size = 0
        for d in image_loops(plan, tile):
            number = code.add(code.mul(number, plan.counts[d]), position[d])
        source = self._address(self.images[tile], code.mul(number, layout.size_bytes))
        length: Size = layout.size_bytes
        folded = plan.scheme.folded
        if folded is not None and layout.digit_strides and len(tile.form.operand.strides) == 2:
            # The reduction is outermost, so a short last tile is a prefix of a full one.
            words = code.div(self.steps.extent(position, folded), plan.scheme.register_tile(folded))
            length = code.mul(words, layout.dimensions[0].stride * tile.form.operand.element_bytes)
        return self._in_short_bursts(source, to, length)

    def _in_short_bursts(self, source: Size, to: Size, length: Size) -> Copy:
        """An instruction fetch waits behind two bursts, so they are only as long as DRAM needs."""
        beat, code = Machine.dma_beat_bytes, self.code
        least = beat * max(_BURST_BEATS, self.plan.machine.dram_latency_cycles)
        rows = (n for n in range(least, 4 * least, beat) if facts(length).multiple % n == 0)
        if (row := next(rows, None)) is None:
            return Copy(source, to, length, [])
        return Copy(source, to, row, [Run(code.div(length, row), row, row)])
