"""The registers that hold a reduction's results: how they start and how they are combined."""

from collections.abc import Callable
from functools import cache
from math import copysign

from xdsl.ir import SSAValue

from snitch_lowering.expand import constant_float
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule import lanes
from snitch_lowering.schedule.schedule import Schedule

Row = list[SSAValue]
"""A value for each chain."""


class Accumulator:
    """One output of a block of chains. `old` fetches its start value, for every chain."""

    def __init__(
        self, build: IndexBuilder, schedule: Schedule, argument: int, old: Callable[[], Row]
    ) -> None:
        routine = schedule.routine
        self.build, self.schedule, self.argument = build, schedule, argument
        self.type = routine.results[argument].type
        self.reduction = routine.payload.reductions.get(argument)
        self.across = routine.packing.across
        self.starts_late = schedule.accumulations[argument].starts_late
        self.identity: SSAValue | None = None
        """The value that stands for an empty sum or product, if one is used."""
        self.old_values = cache(old)

    def _word_of(self, scalar: SSAValue) -> SSAValue:
        if (number := constant_float(scalar)) is not None:
            return lanes.constant(self.build, number, self.type)
        return lanes.broadcast(self.build, scalar, self.type)

    def _neutral(self) -> Row:
        """Values that leave the result as it is, given that the old value is also taken in."""
        assert self.reduction is not None
        number = self.reduction.identity
        if number is None:
            old = self.old_values()
            words = {v: self._word_of(v) if self.across else v for v in dict.fromkeys(old)}
            return [words[value] for value in old]
        start = self.schedule.init and self.schedule.payload.start_number(self.argument)
        if self.reduction.is_sum and start is not None and start == 0:
            number = copysign(0.0, start)  # +0 is cheaper to make than -0.
        self.identity = lanes.constant(self.build, number, self.type)
        return [self.identity] * self.schedule.chains

    def begin(self) -> list[Row]:
        """A row for each copy."""
        copies = self.schedule.copies
        if self.starts_late:
            return [self._neutral()] * copies
        return [self.old_values(), *([self._neutral()] * (copies - 1) if copies > 1 else [])]

    def end(self, rows: list[Row]) -> Row:
        """The results, from what the loops leave."""
        while len(rows) > 1:
            half = len(rows) // 2
            sums = [self._combine(*pair) for pair in zip(rows[:half], rows[half:], strict=False)]
            rows = rows[2 * half :] + sums
        if self.across:
            assert self.reduction is not None
            return lanes.reduce_lanes(self.build, self.reduction, rows[0], self.old_values())
        return self._combine(rows[0], self.old_values()) if self.starts_late else rows[0]

    def _combine(self, left: Row, right: Row) -> Row:
        assert self.reduction is not None
        return [
            self.build.emit(self.reduction.combine(*pair)) for pair in zip(left, right, strict=True)
        ]
