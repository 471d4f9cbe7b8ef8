"""Where in the loops each part of a nest runs: as far out as its operands allow."""

from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import f32
from xdsl.ir import Block, Operation

from snitch_lowering.dialects.nest import Ends
from snitch_lowering.schedule.dependences import accumulated
from snitch_lowering.schedule.packing import Packing, why_not_in, word_aligned
from snitch_lowering.schedule.routine import Routine, Routines
from snitch_lowering.schedule.space import Loop, Space, nominal_trips


class Place(NamedTuple):
    depth: int
    """How many loops are around it."""
    chained: bool
    """Every chain has its own."""


class Hoisting:
    """The routines of a nest in one space, with one number of chains."""

    def __init__(
        self, routines: Routines, packing: Packing, ends: Ends, space: Space, chain_loop: Loop
    ) -> None:
        assert isinstance(chain_loop.bound, int)
        self.payload = payload = routines.payload
        self.routine, self.space = routines.of(payload.block, packing), space
        self.chain_loop, self.chains = chain_loop, chain_loop.bound
        self.accumulators = accumulated(payload, space)
        self.block_depth = len(space.parallel)
        """Where accumulators start and finish."""
        self.innermost = Place(len(space.loops), self.chains > 1)
        self.paired = self._paired_outputs()
        outer = Packing() if packing.across else packing
        self.init = ends.init and routines.of(ends.init, outer)
        pairs = ends.finish and self._in_pairs(ends.finish)
        self.finish = ends.finish and routines.of(ends.finish, pairs or outer)
        self._paired_routine = self.finish if pairs else None
        self.routines = [one for one in (self.init, self.finish, self.routine) if one is not None]
        self.readers = {a: routine for routine in self.routines for a in routine.read}
        """By argument, the routine that needs its value. Only the steps need an accumulator's."""
        self.readers |= dict.fromkeys(self.accumulators, self.routine)
        self.fetched = {a: self._own_place(a) for a in payload.arguments}
        """Where each argument's value is produced."""
        self.places = {op: self._place_of(one, op) for one in self.routines for op in one.ops}

    def _own_place(self, argument: int) -> Place:
        if self.payload.opaque or argument in self.payload.outputs:
            return self.innermost
        chained = argument in self.chain_loop.strides
        if chained and self.init is not None and argument in self.init.read:
            # Loading a start value into its accumulator costs no more than copying it there.
            return Place(self.block_depth, True)
        moving = [d for d, loop in enumerate(self.space.loops, 1) if argument in loop.strides]
        return Place(max(moving, default=0), chained)

    def _place_of(self, routine: Routine, op: Operation) -> Place:
        if self.payload.opaque:
            return self.innermost
        places = [self.fetched[a] for a in routine.feeding(op)]
        depth = max((place.depth for place in places), default=0)
        depth = depth if routine is self.routine else min(depth, self.block_depth)
        return Place(depth, any(place.chained for place in places))

    def _in_pairs(self, finish: Block) -> Packing | None:
        """How a `finish` could work on the words that paired results make."""
        used = {a.index for a in finish.args if a.first_use is not None} | set(self.payload.outputs)
        whole = frozenset(a for a in used if a in self.chain_loop.strides)
        packing = Packing(2, whole, uniform=frozenset(used) - whole)
        fits = all(self._fills_pairs(a) and a in self.space.near for a in whole)
        return packing if self.paired and fits and not why_not_in(finish, packing) else None

    def _fills_pairs(self, argument: int) -> bool:
        neighbours = self.payload.element(argument) == f32 and self.chain_loop.stride(argument) == 1
        return neighbours and word_aligned(self.space, argument, 2)

    def chains_in(self, routine: Routine | None) -> Loop:
        """The loop over the routine's copies in one block."""
        if routine is None or routine is not self._paired_routine:
            return self.chain_loop
        strides = dict.fromkeys(self.chain_loop.strides, 2)
        return replace(self.chain_loop, bound=self.chains // 2, strides=strides)

    def width_of(self, routine: Routine) -> int:
        return self.chains // 2 if routine is self._paired_routine else self.chains

    def _paired_outputs(self) -> frozenset[int]:
        """f32 results of a packed reduction that two neighbouring chains can push as one word."""
        if not self.routine.packing.across or self.chains % 2:
            return frozenset()
        return frozenset(filter(self._fills_pairs, self.accumulators))

    def runs(self, place: Place) -> int:
        """How often something at `place` runs, roughly."""
        chains = self.chains if place.chained else 1
        return nominal_trips(self.space.loops[: place.depth]) * chains
