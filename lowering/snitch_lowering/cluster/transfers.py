"""The DMA transfers that move one tile between its buffer and the TCDM."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from xdsl.ir import SSAValue

from snitch_isa.machine import Machine
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.cluster.copies import Border, Copy, Load, Picks, Run
from snitch_lowering.cluster.images import FILL_BYTES, image_loops
from snitch_lowering.cluster.steps import Position, Steps
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.nest import Padding, Size
from snitch_lowering.tiles.plan import Tile

_BURST_BEATS = 4
_COLD_STEPS = 8
"""In a dispatch of more, fetching its code counts for less than the beats of unaligned bursts."""


class Transfers:
    def __init__(self, steps: Steps, scratch: SSAValue, images: Mapping[Tile, SSAValue]) -> None:
        self.steps, self.code, self.plan = steps, steps.code, steps.plan
        self.scratch, self.images = scratch, images

    def _address(self, buffer: SSAValue, offset_bytes: Size) -> Size:
        return self.code.add(self.code.emit(cluster.AddressOfOp(buffer)), offset_bytes)

    def load(self, tile: Tile, position: Position) -> Load:
        """What fills the tile's buffer for `position`. Its `copy`, backwards, writes it back."""
        code, layout = self.code, tile.layout
        to = self._address(self.scratch, self.steps.slot_offset(tile, position))
        if tile.form.constant:
            return Load(self._from_image(tile, position, to))
        size = tile.form.operand.element_bytes
        shifts = [n * (layout.copy_stride - 1) * size for n in range(tile.form.copies)]
        origins, copy = self._from_buffer(tile, position, to)
        if (rows := tile.form.operand.rows) is not None:
            return self._picked(rows, copy, shifts)
        if (padding := tile.form.operand.padding) is None:
            copy = copy.simplified(code)
            far = not (copy.runs or tile.form.is_stored or in_tcdm(tile.form.operand.buffer))
            if far and not self.plan.scheme.is_ring and self.plan.steps <= _COLD_STEPS:
                copy = self._in_short_bursts(
                    copy.source, copy.destination, copy.row_bytes, 2 * _BURST_BEATS
                )
            return Load(copy, shifts)
        return replace(self._padded(tile, position, padding, origins, copy), shifts=shifts)

    def _from_buffer(self, tile: Tile, position: Position, to: Size) -> tuple[list[Size], Copy]:
        """Also gives where the tile starts along each run."""
        code, steps, operand = self.code, self.steps, tile.form.operand
        size = operand.element_bytes
        origins, skipped = list[Size](), list[Size]()
        runs: list[Run] = []
        for axis, dimension in zip(tile.form.axes, tile.layout.dimensions, strict=True):
            count, first = 1, 0
            for d, step in axis.steps.items():
                origin = 0 if tile.whole else steps.origin(position, d)
                extent = steps.bounds[d] if tile.whole else steps.extent(position, d)
                before, after = operand.reach(d)
                halo = code.select(code.less(0, extent), before + after, 0) if before + after else 0
                count = code.add(count, code.mul(code.add(extent, halo), abs(step)), -abs(step))
                if step > 0:
                    origin = code.add(origin, -before)
                else:  # The last iteration has the lowest address.
                    origin = code.add(origin, extent, after - 1)
                    unused = code.sub(tile.extents[d], extent)
                    skipped.append(code.mul(unused, -step * dimension.stride * size))
                first = code.add(first, code.mul(origin, step))
            count = code.assume(code.max(count, 0), most=dimension.length)
            runs.insert(
                0, Run(count, code.mul(steps.size(axis.stride), size), dimension.stride * size)
            )
            origins.insert(0, first)
        moved = code.dot(origins, (run.source_stride for run in runs))
        offset_bytes = code.add(code.mul(steps.size(operand.offset), size), moved)
        if operand.rows is None:
            offset_bytes = self._address(steps.values[operand.buffer], offset_bytes)
        return origins, Copy(offset_bytes, code.add(to, *skipped), size, runs)

    def _picked(self, rows: cluster.RowsOp, copy: Copy, shifts: list[int]) -> Load:
        """Turn a copy from the gathered rows, as if they lay at address 0, into one of each."""
        code, pitch_bytes = self.code, rows.pitch * cast(int, copy.row_bytes)
        across = [run for run in copy.runs if facts(run.source_stride).multiple % pitch_bytes == 0]
        within = [run for run in copy.runs if run not in across]
        across = [
            run._replace(source_stride=code.div(run.source_stride, pitch_bytes)) for run in across
        ]
        source = code.assume(copy.source)
        table = self._address(self.steps.values[rows.table], code.rem(source, pitch_bytes))
        numbers = Copy(code.div(source, pitch_bytes), 0, 0, across).simplified(code)
        picks = Picks(self.steps.values[rows.starts], numbers.source, numbers.runs)
        return Load(replace(copy, source=table, runs=within).simplified(code), shifts, picks=picks)

    def _padded(
        self, tile: Tile, position: Position, padding: Padding, origins: list[Size], copy: Copy
    ) -> Load:
        """Turn a copy from the padded array into one from what exists of it, behind a fill.

        A buffer keeps its border from one tile to the next, except along an axis that is cut.
        """
        code, operand, size = self.code, tile.form.operand, copy.row_bytes
        firsts, above = list[Size](), self.steps.size(operand.offset)
        for extent, low in zip(padding.extents[::-1], padding.low[::-1], strict=True):
            firsts.insert(0, code.sub(code.rem(above, extent), low))
            above = code.div(above, extent)
        along = [list[tuple[int, int]]() for _ in firsts]
        runs, cut = list(copy.runs), set[int]()
        for number, axis in enumerate(reversed(tile.form.axes)):
            which, step = padding.axis_of(cast(int, axis.stride))
            firsts[which] = code.add(firsts[which], code.mul(origins[number], step))
            runs[number] = runs[number]._replace(
                source_stride=code.mul(step * padding.strides[which], size)
            )
            along[which].append((number, step))
            cut.update(
                () if tile.whole or axis.steps.keys().isdisjoint(self.plan.order) else [which]
            )
        bordered = [n for n, extent in enumerate(padding.extents) if extent != padding.sizes[n]]
        for n in (n for n in bordered if not along[n]):  # No loop moves along this axis.
            along[n].append((len(runs), 1))
            runs.append(Run(1, 0, 0))
        borders = {n: Border(padding.sizes[n], firsts[n], along[n]) for n in bordered}
        clear = [code.less(tile.slots - 1, self.steps.epoch(tile, position))]
        for border in (borders[n] for n in bordered if n in cut):
            reach = (code.mul(code.sub(runs[n].length, 1), step) for n, step in border.steps)
            clear += (
                code.less(-1, border.first),
                code.less(code.add(border.first, *reach), border.size),
            )
        offset = code.add(padding.offset, code.dot(firsts, padding.strides))
        source = self._address(self.steps.values[operand.buffer], code.mul(offset, size))
        line, to = self._address(self.images[tile], 0), copy.destination
        rows, rest = divmod(tile.layout.size_bytes, FILL_BYTES)
        fills = [Copy(line, to, FILL_BYTES, [Run(rows, 0, FILL_BYTES)])] * (rows > 0)
        fills += [Copy(line, code.add(to, rows * FILL_BYTES), rest, [])] * (rest > 0)
        needs_fill = code.equal(code.select(code.all(*clear), 1, 0), 0)
        return Load(Copy(source, to, size, runs), (0,), list(borders.values()), fills, needs_fill)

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
        return self._in_short_bursts(source, to, length, _BURST_BEATS)

    def _in_short_bursts(self, source: Size, to: Size, length: Size, beats: int) -> Copy:
        """An instruction fetch waits behind two bursts, so they are only as long as DRAM needs."""
        beat, code = Machine.dma_beat_bytes, self.code
        least = beat * max(beats, self.plan.machine.dram_latency_cycles)
        rows = (n for n in range(least, 4 * least, beat) if facts(length).multiple % n == 0)
        if (row := next(rows, None)) is None:
            return Copy(source, to, length, [])
        return Copy(source, to, row, [Run(code.div(length, row), row, row)])
