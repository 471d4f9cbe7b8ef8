"""Strided copies, as the DMA launches and the loops around them that they take."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects import memref
from xdsl.ir import SSAValue

from snitch_lowering.analysis.sizes import nominal, polynomial
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import Condition, IndexBuilder

_PICKED_AHEAD = 4
_LAUNCH_ELEMENTS = 24
"""The DMA moves so many single elements while its hart clips and launches one copy."""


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


class Border(NamedTuple):
    """An axis of a padded operand, of which only positions 0 to `size` exist."""

    size: int
    first: Size
    """The position of the copy's first element."""
    steps: Sequence[tuple[int, int]]
    """The runs that move along the axis, and by how many positions."""


class Picks(NamedTuple):
    """Dimensions whose source strides count in `starts`, which has the bytes to each row."""

    starts: SSAValue
    first: Size
    runs: Sequence[Run]

    def each(self, builder: IndexBuilder, copy: Copy) -> Iterator[Copy]:
        """Builds the loops over the rows. Starts are loaded a few ahead, to hide their latency."""
        *outer, inner = sorted(self.runs, key=lambda run: nominal(run.length)) or [Run(1, 0, 0)]
        with ExitStack() as loops:
            first, to = self.first, copy.destination
            for run in outer:
                index = loops.enter_context(builder.loop(0, run.length))
                first = builder.add(first, builder.mul(index, run.source_stride))
                to = builder.add(to, builder.mul(index, run.destination_stride))
            whole = builder.mul(builder.div(inner.length, _PICKED_AHEAD), _PICKED_AHEAD)
            for start, stop, count in ((0, whole, _PICKED_AHEAD), (whole, inner.length, 1)):
                with (
                    builder.when(builder.less(start, stop)),
                    builder.loop(start, stop, count) as at,
                ):
                    rows = [builder.add(at, n) for n in range(count)]
                    places = [builder.add(first, builder.mul(n, inner.source_stride)) for n in rows]
                    loads = [memref.LoadOp.get(self.starts, [builder.value(n)]) for n in places]
                    for row, moved in zip(rows, list(map(builder.emit, loads)), strict=True):
                        destination = builder.add(to, builder.mul(row, inner.destination_stride))
                        source = builder.add(copy.source, moved)
                        yield replace(copy, source=source, destination=destination)


@dataclass(frozen=True)
class Load:
    """All that fills a tile's buffer. For a plain tile that is one copy."""

    copy: Copy
    shifts: Sequence[int] = (0,)
    """Bytes from the start of the buffer to each of the shifted copies."""
    borders: Sequence[Border] = ()
    fills: Sequence[Copy] = ()
    needs_fill: Condition = False
    picks: Picks | None = None

    def start(self, builder: IndexBuilder) -> None:
        with builder.when(self.needs_fill):
            for fill in self.fills:
                fill.start(builder)
        with ExitStack() as loops:
            copy = self.copy
            for border in self.borders:
                copy = _clipped(builder, loops, copy, border)
            copy = copy.simplified(builder) if self.borders else copy
            if self.picks is not None:
                loops.enter_context(builder.when(builder.less(0, copy.row_bytes)))
                copy = replace(copy, row_bytes=builder.assume(copy.row_bytes, 1))
            for one in [copy] if self.picks is None else self.picks.each(builder, copy):
                for shift in self.shifts:
                    replace(one, destination=builder.add(one.destination, shift)).start(builder)


def _clipped(builder: IndexBuilder, loops: ExitStack, copy: Copy, border: Border) -> Copy:
    """Shorten one run along the axis to what exists. The others become loops around it.

    It is the longest, unless another makes the rows longer and leaves a launch enough to move.
    """
    runs, position = list(copy.runs), border.first
    along = [number for number, _ in border.steps]
    rows = max((nominal(run.length) for n, run in enumerate(runs) if n not in along), default=1)

    def merit(numbered: tuple[int, int]) -> tuple[bool, int]:
        length, *strides = runs[numbered[0]]
        joins = strides == [copy.row_bytes] * 2
        return joins and rows * nominal(length) >= _LAUNCH_ELEMENTS, nominal(length)

    *others, (clipped, step) = sorted(border.steps, key=merit)
    skipped: dict[int, Size] = {}
    for number, by in others:
        skipped[number] = loops.enter_context(builder.loop(0, runs[number].length))
        position = builder.add(position, builder.mul(skipped[number], by))
        runs[number] = runs[number]._replace(length=1)
    ends = (builder.max(builder.sub(edge, position), 0) for edge in (0, border.size))
    skipped[clipped], stop = (builder.ceil_div(end, step) for end in ends)
    length = builder.sub(builder.min(stop, runs[clipped].length), skipped[clipped])
    runs[clipped] = runs[clipped]._replace(length=builder.max(length, 0))
    source, destination = (
        builder.add(start, *(builder.mul(n, runs[number][side]) for number, n in skipped.items()))
        for side, start in ((1, copy.source), (2, copy.destination))
    )
    return Copy(source, destination, copy.row_bytes, runs)
