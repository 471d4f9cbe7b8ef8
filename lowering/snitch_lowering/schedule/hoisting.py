"""Where in the loops each part of a routine runs: as far out as its operands allow."""

from typing import NamedTuple

from xdsl.dialects.builtin import f32
from xdsl.ir import Operation

from snitch_lowering.schedule.dependences import accumulated
from snitch_lowering.schedule.packing import word_aligned
from snitch_lowering.schedule.routine import Routine
from snitch_lowering.schedule.space import Loop, Space, nominal_trips


class Place(NamedTuple):
    depth: int
    """How many loops are around it."""
    chained: bool
    """Every chain has its own."""


class Hoisting:
    """A routine in one space, with one number of chains."""

    def __init__(self, routine: Routine, space: Space, chain_loop: Loop) -> None:
        assert isinstance(chain_loop.bound, int)
        self.routine, self.space = routine, space
        self.chain_loop, self.chains = chain_loop, chain_loop.bound
        self.accumulators = accumulated(routine.payload, space)
        self.block_depth = len(space.parallel)
        """Where accumulators start and finish."""
        self.innermost = Place(len(space.loops), self.chains > 1)
        self.fetched = {a: self._own_place(a) for a in routine.payload.arguments}
        """Where each argument's value is produced."""
        self.places = {op: self._place_of(op) for op in routine.ops}
        self.paired = self._paired_outputs()

    def _own_place(self, argument: int) -> Place:
        if self.routine.payload.opaque or argument in self.routine.payload.outputs:
            return self.innermost
        moving = [d for d, loop in enumerate(self.space.loops, 1) if argument in loop.strides]
        return Place(max(moving, default=0), argument in self.chain_loop.strides)

    def _place_of(self, op: Operation) -> Place:
        if self.routine.payload.opaque:
            return self.innermost
        places = [self.fetched[a] for a in self.routine.reached[op.results[0]]]
        depth = max((place.depth for place in places), default=0)
        return Place(depth, any(place.chained for place in places))

    def _paired_outputs(self) -> frozenset[int]:
        """f32 results of a packed reduction that two neighbouring chains can push as one word."""
        if not self.routine.packing.across or self.chains % 2:
            return frozenset()
        return frozenset(
            a
            for a in self.accumulators
            if self.routine.payload.element(a) == f32
            and self.chain_loop.stride(a) == 1
            and word_aligned(self.space, a, 2)
        )

    def runs(self, place: Place) -> int:
        """How often something at `place` runs, roughly."""
        chains = self.chains if place.chained else 1
        return nominal_trips(self.space.loops[: place.depth]) * chains
