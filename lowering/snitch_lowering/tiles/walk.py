"""The loops and strides by which one hart walks its share of a tile."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from snitch_lowering.dialects.nest import NestSchedule, Size
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.reindex import NewLoop
from snitch_lowering.schedule.workload import Member, Use
from snitch_lowering.tiles.plan import Plan


class Walk:
    """`lengths` are the share's, along the nest's loops. `size` gives a dynamic stride's value."""

    def __init__(
        self,
        build: IndexBuilder,
        plan: Plan,
        member: Member,
        lengths: Sequence[Size],
        size: Callable[[Size], Size],
    ) -> None:
        self.build, self.plan, self.member, self._size = build, plan, member, size
        self.loops: list[NewLoop] = []
        self._digits: list[int] = []
        for source, d in enumerate(member.loops):
            split = plan.scheme.digits(d)
            inside = 1 if len(split) == 1 else split[1].step * (split[1].length or 1)
            for number, digit in enumerate(split):
                bound = digit.length or build.div(lengths[source], inside)
                self.loops.append(NewLoop(source, bound, plan.workload.parallel[d], digit.step))
                self._digits.append(number)

    def strides(self, use: Use) -> tuple[Size, ...]:
        tile = self.plan.tile_of(use.operand)
        strides: list[Size] = []
        for loop, digit in zip(self.loops, self._digits, strict=True):
            if (d := use.loops[loop.source]) is None:
                strides.append(0)
            elif tile is None:
                strides.append(self.build.mul(self._size(use.operand.strides[d]), loop.step))
            elif (
                tile.form.copies > 1
                and digit > 0
                and self.member.loops[loop.source] == self.plan.scheme.shifted
            ):
                strides.append(tile.layout.copy_stride)
            elif tile.layout.digit_strides:
                strides.append(tile.layout.digit_strides[d, digit])
            else:
                strides.append(self.build.mul(tile.layout.loop_strides[d], loop.step))
        return tuple(strides)

    def shifted(self, use: Use, offset: Size) -> Size:
        """Where a view of an operand starts, if the operand itself does at `offset`."""
        if not use.shift:
            return offset
        tile = self.plan.tile_of(use.operand)
        strides = use.operand.strides if tile is None else tile.layout.loop_strides
        moved = self.build.dot(use.shift.values(), (self._size(strides[d]) for d in use.shift))
        return self.build.add(offset, moved)

    def schedule(self, given: NestSchedule) -> NestSchedule:
        """The nest's schedule in these loops. Lanes are a loop's innermost digit."""
        packed = [n for n, loop in enumerate(self.loops) if loop.source == given.packed_loop]
        chained = [n for n, loop in enumerate(self.loops) if loop.source == given.interleaved_loop]
        chains = given.chains
        if chains and chained and isinstance(bound := self.loops[chained[0]].bound, int):
            in_words = chained == packed[:1] == packed
            chains = max(1, min(chains, bound // self.plan.scheme.lanes if in_words else bound))
        packed_loop, interleaved = max(packed, default=None), min(chained, default=None)
        return replace(given, packed_loop=packed_loop, interleaved_loop=interleaved, chains=chains)
