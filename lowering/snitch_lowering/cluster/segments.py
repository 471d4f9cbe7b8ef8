"""A hart's way through a tile whose sum is cut into rows, as `cluster.segments` describes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from snitch_lowering.analysis.ranges import INDEX, facts
from snitch_lowering.dialects.cluster import INDEPENDENT_ATTRIBUTE, SegmentsOp
from snitch_lowering.dialects.nest import NestOp, Size
from snitch_lowering.rewrite.builder import Builder, Values
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.reindex import kept_loops, nest_from, reindexed_accesses


class SegmentWalk:
    """`nest` is the hart's share of the tile, detached. Its loops are parts, columns and steps."""

    def __init__(
        self, code: IndexBuilder, op: SegmentsOp, values: Mapping[SSAValue, SSAValue], nest: NestOp
    ) -> None:
        self.b, self.nest, self.astray = Builder(nest, code.point), nest, op.astray.value.data
        self.lows, self.highs, self.cursors, *sizes = (values[value] for value in op.operands)
        self.rows, self.begin, self.share, self.end = sizes

    def _load(self, buffer: SSAValue, index: Size) -> SSAValue:
        return self.b.emit(memref.LoadOp.get(buffer, [self.b.value(index)]))

    def _while(self, first: Sequence[Size], step: Callable[..., Values]) -> scf.WhileOp:
        """`step` gives whether to go on, and the next values."""
        b, types = self.b, [INDEX] * len(first)
        regions = b.block(types, step, scf.ConditionOp), b.block(types, lambda *values: values)
        return b.insert(scf.WhileOp([*map(b.value, first)], types, *regions))

    def _row_at(self, position: Size) -> SSAValue:
        """The first that ends after it, by bisection."""
        b = self.b

        def halve(low: SSAValue, high: SSAValue) -> Values:
            middle = b.div(b.assume(b.add(low, high)), 2)
            later = b.less(position, self._load(self.highs, middle))
            low = b.choose(later, low, b.value(b.add(middle, 1)))
            high = b.choose(later, b.value(middle), high)
            return [b.flag(b.less(low, high)), low, high]

        return self._while([0, self.rows], halve).results[0]

    def _piece(self, number: Size, first: Size, count: Size, row: Size) -> None:
        """Steps of one part, which add to a row of the output."""
        b, nest = self.b, self.nest
        parts, *columns, steps = kept_loops(nest)
        count = b.assume(count, 1, max(1, facts(steps.bound).most))
        loops = [parts._replace(bound=1), *columns, steps._replace(bound=count)]
        starts = [number, *[0] * len(columns), first]
        *inputs, output = reindexed_accesses(b, nest, loops, starts)
        output = replace(output, offset=b.mul(b.assume(row), output.strides[0]))
        b.insert(nest_from(nest, loops, starts, [*inputs, output])).schedule = nest.schedule

    def _rows(self, number: Size, row: Size, into: Size, start: Size, stop: Size) -> Size:
        """The pieces from `start` to `stop`. Gives the row that the next tile begins in."""
        b = self.b

        def step(row: SSAValue, into: SSAValue, position: SSAValue) -> Values:
            following = b.value(b.add(row, 1))
            high, low = self._load(self.highs, row), self._load(self.lows, following)
            until = b.min(high, stop)
            with b.when(b.less(position, until)):
                self._piece(number, b.sub(position, start), b.sub(until, position), into)
            in_order = b.emit(arith.CmpiOp(position, high, "sle"))
            to_next, to_end = (b.emit(arith.XOrIOp(high, b.value(n))) for n in (low, until))
            gaps = b.emit(arith.OrIOp(to_next, to_end))
            return [b.flag(b.all(b.equal(gaps, 0), in_order)), following, following, high]

        walk = self._while([row, into, start], step)
        walk.attributes[INDEPENDENT_ATTRIBUTE] = UnitAttr()
        following, _, high = walk.results
        return b.select(b.less(stop, high), b.sub(following, 1), self.astray)

    def emit(self, parts: Size, origins: Sequence[Size]) -> None:
        """`origins` are the share's in the whole loops."""
        b = self.b
        with b.loop(0, self.nest.bounds[0]) as number:
            part = b.add(origins[0], number)
            own, cursor = b.add(self.begin, b.mul(part, self.share)), b.mul(part, 2)
            start = b.add(own, origins[-1])
            limit = b.select(b.less(b.add(part, 1), parts), b.add(own, self.share), self.end)
            stop = b.min(b.add(start, self.nest.bounds[-1]), limit)
            with b.when(b.equal(origins[-1], 0)):
                found = b.value(b.select(b.less(0, part), self._row_at(own), 0))
                for place in (cursor, b.add(cursor, 1)):
                    b.store(found, self.cursors, [place])
            first, current = (self._load(self.cursors, b.add(cursor, n)) for n in (0, 1))

            with b.when(b.less(current, self.rows)):
                into = b.select(b.equal(current, first), b.add(part, self.astray), current)
                last = self._rows(number, current, into, start, stop)
                b.store(b.value(last), self.cursors, [b.add(cursor, 1)])
        self.nest.drop_all_references()
