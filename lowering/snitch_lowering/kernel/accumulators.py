"""The registers that hold a reduction's results: how they start and how they are combined."""

from collections.abc import Callable
from math import copysign

from xdsl.ir import SSAValue

from snitch_lowering.dialects import fpu
from snitch_lowering.expand import constant_float
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule import lanes
from snitch_lowering.schedule.routine import reads_destination
from snitch_lowering.schedule.schedule import Schedule

Row = list[SSAValue]
"""A value for each chain."""

_PRODUCTS = {"fmadd": "fmul", "vfmac": "vfmul"}


def product_for(mnemonic: str) -> str | None:
    """The multiply that can stand in for a multiply-add to the identity of addition."""
    name, _, suffix = mnemonic.partition(".")
    return f"{_PRODUCTS[name]}.{suffix}" if name in _PRODUCTS else None


class Accumulator:
    """One output of a block of chains. `old` fetches what the output holds, for every chain."""

    def __init__(
        self,
        build: IndexBuilder,
        schedule: Schedule,
        argument: int,
        start: SSAValue | None,
        old: Callable[[], Row],
    ) -> None:
        routine = schedule.routine
        self.build, self.schedule, self.argument = build, schedule, argument
        self.type = routine.block.args[argument].type
        self.reduction = routine.payload.reductions.get(argument)
        self.across = routine.packing.across
        self.identity: SSAValue | None = None
        """The value that stands for an empty sum or product, if one is used."""
        self._start, self._fetch_old = start, old
        self._old: Row | None = None
        step = routine.results[argument]
        multiplies = isinstance(step.owner, fpu.InstructionOp) and product_for(
            step.owner.mnemonic.data
        )
        sums = self.reduction is not None and self.reduction.is_sum
        # `vfmac` can neither start from another register nor write a stream. So it starts as a
        # multiply, and the start value is added by the instruction that would move the result.
        self.starts_late = self.across or bool(
            sums
            and multiplies
            and reads_destination(step)
            and start is not None
            and not schedule.swept
        )
        self.ends_in_step = not (self.starts_late or reads_destination(step) or schedule.copies > 1)
        """The last step's instruction gives the final result."""
        self.starts_in_step = self.starts_late or start is not None or schedule.copies > 1
        """A first step of its own saves filling registers."""

    def _old_values(self) -> Row:
        if self._old is None:
            start = self._start
            if start is not None and not self.across and start.type != self.type:
                start = self._word_of(start)
            self._old = self._fetch_old() if start is None else [start] * self.schedule.chains
        return self._old

    def _word_of(self, scalar: SSAValue) -> SSAValue:
        if (number := constant_float(scalar)) is not None:
            return lanes.constant(self.build, number, self.type)
        return lanes.broadcast(self.build, scalar, self.type)

    def _neutral(self) -> Row:
        """Values that leave the result as it is, given that the old value is also taken in."""
        assert self.reduction is not None
        number = self.reduction.identity
        if number is None:
            old = self._old_values()
            words = {v: self._word_of(v) if self.across else v for v in dict.fromkeys(old)}
            return [words[value] for value in old]
        start = None if self._start is None else constant_float(self._start)
        if self.reduction.is_sum and start == 0:
            number = copysign(0.0, start)  # +0 is cheaper to make than -0.
        self.identity = lanes.constant(self.build, number, self.type)
        return [self.identity] * self.schedule.chains

    def begin(self) -> list[Row]:
        """A row for each copy."""
        copies = self.schedule.copies
        if self.starts_late:
            return [self._neutral()] * copies
        return [self._old_values(), *([self._neutral()] * (copies - 1) if copies > 1 else [])]

    def end(self, rows: list[Row]) -> Row:
        """The results, from what the loops leave."""
        while len(rows) > 1:
            half = len(rows) // 2
            sums = [self._combine(*pair) for pair in zip(rows[:half], rows[half:], strict=False)]
            rows = rows[2 * half :] + sums
        if self.across:
            assert self.reduction is not None
            return lanes.reduce_lanes(self.build, self.reduction, rows[0], self._old_values())
        return self._combine(rows[0], self._old_values()) if self.starts_late else rows[0]

    def _combine(self, left: Row, right: Row) -> Row:
        assert self.reduction is not None
        return [
            self.build.emit(self.reduction.combine(*pair)) for pair in zip(left, right, strict=True)
        ]
