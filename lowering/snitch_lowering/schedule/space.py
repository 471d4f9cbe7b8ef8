"""The iteration space of a nest, in a form that is easy to split, merge and reorder.

An *argument* is a position among the payload's arguments. Each has an offset and, in every loop, a
stride. For an operand those give the element's place in its buffer, for a loop index its value, so
a transformation of the loops needs no special care for either.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

from snitch_lowering.analysis.ranges import known
from snitch_lowering.analysis.sizes import distance, nominal, polynomial
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.nest import Access, NestSchedule, Size
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.reindex import NewLoop, kept_loops
from snitch_lowering.schedule.payload import Payload

_TINY_TRIPS = 3
"""An innermost loop no longer than this makes way for one at least four times as long."""


@dataclass(frozen=True)
class Loop:
    bound: Size
    strides: Mapping[int, Size]
    """By argument; those that stand still are left out."""
    parallel: bool = True
    origin: int = -1
    """Which of the nest's loops it comes from. Of merged ones, the innermost."""

    def stride(self, argument: int) -> Size:
        return self.strides.get(argument, 0)

    def only(self, arguments: Collection[int]) -> Loop:
        strides = {a: s for a, s in self.strides.items() if a in arguments}
        return Loop(self.bound, strides, self.parallel, self.origin)

    def continues(self, inner: Loop) -> bool:
        """Whether a step of this loop lands where one more step of `inner` would."""
        return self.strides.keys() == inner.strides.keys() and all(
            polynomial(stride) == polynomial(inner.bound, inner.strides[argument])
            for argument, stride in self.strides.items()
        )

    def blocks(self, build: IndexBuilder, size: int) -> Loop:
        """The loop over the whole blocks of `size` iterations."""
        strides = {a: build.mul(stride, size) for a, stride in self.strides.items()}
        return replace(self, bound=build.div(self.bound, size), strides=strides)


def nominal_trips(loops: Iterable[Loop]) -> int:
    return prod(nominal(loop.bound) for loop in loops)


def _views(accesses: Mapping[int, Access]) -> dict[int, tuple[int, int]]:
    views: dict[int, tuple[int, int]] = {}
    firsts: dict[int, Access] = {}
    for a, access in accesses.items():
        for first, other in firsts.items():
            alike = other.buffer is access.buffer and all(
                distance(x, y) == 0 for x, y in zip(other.strides, access.strides, strict=True)
            )
            if alike and (offset := distance(other.offset, access.offset)) is not None:
                views[a] = first, offset
                break
        else:
            views[a], firsts[a] = (a, 0), access
    return views


@dataclass(frozen=True)
class Space:
    """Loops from the outermost in: the parallel ones, then the others in their given order."""

    loops: tuple[Loop, ...]
    offsets: Mapping[int, Size]
    near: frozenset[int]
    """The operands that are in the TCDM."""
    schedule: NestSchedule
    views: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    """For each operand, the first one that it keeps a fixed distance from, and that distance."""

    @staticmethod
    def of(payload: Payload) -> Space:
        nest = payload.nest
        near = [in_tcdm(access.buffer) and not payload.rare for access in nest.accesses]
        schedule = NestSchedule() if nest.schedule is None else nest.schedule.data
        return Space.over(payload, kept_loops(nest), nest.accesses, near, schedule)

    @staticmethod
    def over(
        payload: Payload,
        new_loops: Sequence[NewLoop],
        accesses: Sequence[Access],
        near: Sequence[bool],
        schedule: NestSchedule,
    ) -> Space:
        """The payload's space if its nest had these loops, and its operands these accesses."""
        rank, arguments = payload.nest.rank, payload.arguments
        walks = [(0, [n.step if n.source == d else 0 for n in new_loops]) for d in range(rank)]
        walks += [(access.offset, access.strides) for access in accesses]
        loops: list[Loop] = []
        for d, (_, bound, parallel, _) in enumerate(new_loops):
            strides = {a: s for a in arguments if (s := known(walks[a][1][d])) != 0}
            parallel &= not payload.opaque and all(a in strides for a in payload.outputs)
            loops.append(Loop(known(bound), strides, parallel, d))
        loops.sort(key=lambda loop: not loop.parallel)
        inside = (a for a in payload.buffers if near[a - rank])
        offsets = {a: known(walks[a][0]) for a in arguments}
        views = _views(dict(enumerate(accesses, rank)))
        return Space(tuple(loops), offsets, frozenset(inside), schedule, views)

    @property
    def parallel(self) -> tuple[Loop, ...]:
        return tuple(loop for loop in self.loops if loop.parallel)

    @property
    def ordered(self) -> tuple[Loop, ...]:
        return tuple(loop for loop in self.loops if not loop.parallel)

    def chains_of(self, loop: Loop) -> int:
        """How many chains the schedule asks of this loop, or 0."""
        return self.schedule.chains if loop.origin == self.schedule.interleaved_loop else 0

    def with_loops(self, loops: Iterable[Loop]) -> Space:
        return Space(tuple(loops), self.offsets, self.near, self.schedule, self.views)

    def with_loop(self, index: int, loop: Loop) -> Space:
        return self.with_loops((*self.loops[:index], loop, *self.loops[index + 1 :]))

    def with_bound(self, index: int, bound: Size) -> Space:
        return self.with_loop(index, replace(self.loops[index], bound=bound))

    def slice(self, build: IndexBuilder, index: int, start: Size, count: Size) -> Space:
        """`count` iterations of one loop, from `start` on."""
        strides = self.loops[index].strides
        moved = {a: build.add(self.offsets[a], build.mul(start, s)) for a, s in strides.items()}
        return replace(self.with_bound(index, count), offsets={**self.offsets, **moved})

    def without_unit_loops(self, keep_ordered: bool) -> Space:
        """At least one loop is left; with `keep_ordered`, one that is not parallel."""
        loops = [loop for loop in self.loops if loop.bound != 1]
        if not loops or (keep_ordered and loops[-1].parallel):
            loops.append(Loop(1, {}, parallel=not keep_ordered))
        return self.with_loops(loops)

    def merged(self, build: IndexBuilder) -> Space:
        """Make one loop of two wherever every argument walks them as one."""
        loops = list(self.loops)
        while pair := self._mergeable(loops):
            outer, inner = pair
            bound = build.mul(loops[outer].bound, loops[inner].bound)
            loops[inner] = replace(loops[inner], bound=bound)
            del loops[outer]
        return self.with_loops(loops)

    def _mergeable(self, loops: list[Loop]) -> tuple[int, int] | None:
        fixed = self.schedule.keep_order
        for i, outer in enumerate(loops):
            if self.chains_of(outer) or (fixed and outer.origin == self.schedule.packed_loop):
                continue
            for j, inner in enumerate(loops):
                commute = outer.parallel and not fixed
                if (
                    (j == i + 1 or (commute and i != j))
                    and outer.parallel == inner.parallel
                    and not self.chains_of(inner)
                    and outer.continues(inner)
                ):
                    return i, j
        return None

    def ordered_for(self, output: int | None) -> Space:
        """Order the parallel loops as the output lies in memory, but with no tiny one innermost.

        A layout that was made for the given order keeps it.
        """
        loops = list(self.parallel)
        if self.schedule.keep_order or len(loops) < 2:
            return self
        strides = [0 if output is None else loop.stride(output) for loop in loops]
        sizes = [abs(stride) for stride in strides if isinstance(stride, int)]
        if len(sizes) == len(loops):
            loops = [loops[i] for i in sorted(range(len(loops)), key=lambda i: -sizes[i])]
        longest = max(range(len(loops)), key=lambda i: nominal(loops[i].bound))
        innermost = nominal(loops[-1].bound)
        tiny = innermost <= _TINY_TRIPS and 4 * innermost <= nominal(loops[longest].bound)
        if tiny and not self.ordered:
            loops.append(loops.pop(longest))
        return self.with_loops((*loops, *self.ordered))
