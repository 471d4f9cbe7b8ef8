"""Running a nest with instructions that drop NaNs, and finding out whether there were any.

ReLU is one `vfmax` if no NaN comes, and four instructions if one has to be passed on; a step of a
max pool is one or ten. So a nest can have two versions: a fast one whose ops ignore NaNs, and a
small exact one that runs only if a *watched* value may have been a NaN. The check is

    check = +infinity;  check += x0 * x1;  check += x2 * x3;  ...

which stays infinite whatever finite values come. An infinite one can raise a false alarm, so where
those are ordinary each value is multiplied by itself.

Either the fast version checks as it goes, and the exact one then does the nest again. Or a *scan*
for each watched value comes first, and picks the version. That also serves a nest that overwrites
its input, and it looks only once at an element that is in several windows.

A division by a row's value has a fast version too, which gives a NaN where it could be wrong.
"""

from collections.abc import Hashable
from dataclasses import replace
from math import isnan
from typing import NamedTuple

from xdsl.dialects import memref
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.dialects.fpu import WatchOp
from snitch_lowering.dialects.nest import NO_ENDS, Ends, NestOp, NestSchedule, NestYieldOp
from snitch_lowering.expand import (
    can_pack,
    estimated_cycles,
    has_watched_quotients,
    may_watch,
    packed_lanes,
    row_divisions,
    watch_nans,
    watch_quotients,
)
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.schedule.dependences import accumulated
from snitch_lowering.schedule.gathers import Gather, may_change_nans
from snitch_lowering.schedule.indirect import lookups, with_elements
from snitch_lowering.schedule.payload import Payload, live_ops, reached_arguments
from snitch_lowering.schedule.routine import Routines
from snitch_lowering.schedule.space import Loop, Space, nominal_trips

TEST_CYCLES = 30
"""The core waits for the check, and only then prepares the next nest."""
_SCAN_CYCLES = 2 * TEST_CYCLES
_MOST_SCANS = 8
"""Each is a copy of the payload, and a pass over the data."""
_LEAST_GAIN = 1 / 256
"""Of the nest's cycles. For less, a second version is not worth its room."""


class Version(NamedTuple):
    """What to run first. Unless it is the exact nest, a NaN leads to that afterwards or instead."""

    routines: Routines
    scans: tuple[Routines, ...] = ()


def footprint(build: IndexBuilder, scan: Payload, space: Space) -> Space:
    """The loops that move what a scan reads, with those that overlap made one.

    Windows of 3 at a stride of 2, for 16 results, are one loop of 33. No loop may be empty.
    """
    loops = [
        Loop(moving.bound, moving.strides)
        for loop in space.loops
        if (moving := loop.only(scan.arguments)).strides
    ]

    def steps_in(outer: Loop, inner: Loop) -> int | None:
        """How many steps of `inner` make one of `outer`, if that leaves no gap."""
        for steps in range(1, min(facts(inner.bound).least, 16) + 1):
            if outer is not inner and outer.continues(replace(inner, bound=steps)):
                return steps
        return None

    while found := [(a, b, steps) for a in loops for b in loops if (steps := steps_in(a, b))]:
        outer, inner, steps = found[0]
        bound = build.add(inner.bound, build.mul(build.sub(outer.bound, 1), steps))
        both = replace(inner, bound=build.assume(bound, 1))
        loops = [both if loop is inner else loop for loop in loops if loop is not outer]
    return Space(tuple(loops), space.offsets, space.near, NestSchedule())


def _copy(block: Block) -> Block:
    """Without dead ops, whose operands a watch would bring back to life."""
    copy = Block(arg_types=block.arg_types)
    values = dict[SSAValue, SSAValue](zip(block.args, copy.args, strict=True))
    copy.add_ops(op.clone(values) for op in live_ops(block))
    return copy


def _watches(block: Block) -> list[WatchOp]:
    return [op for op in block.ops if isinstance(op, WatchOp)]


class Versions:
    """The ways to run one nest, each made when it is first asked for."""

    def __init__(self, nest: NestOp) -> None:
        self.payload = Payload(nest)
        self._blocks: list[Block] = []
        if not self.payload.opaque and (found := lookups(nest)):
            self._blocks.append(with_elements(nest, found))
            self.payload = Payload(nest, self._blocks[0])
        self._routines: list[Routines] = []
        self._fast: dict[Hashable, tuple[Version, Version | None]] = {}
        self.exact = self._keep(self.payload)

    def _keep(self, payload: Payload) -> Routines:
        self._routines.append(Routines(payload))
        return self._routines[-1]

    def fallback(self, fast: Routines, space: Space) -> Routines:
        """Exact, and as small as it can be, unless ordinary numbers can lead to it.

        Where leftovers in a tile can, a sum must keep its order, or its bits would depend on them.
        """
        sums = any(reduction.identity is not None for reduction in fast.payload.reductions.values())
        if has_watched_quotients(fast.payload.block) or (sums and space.schedule.overshoots):
            return self.exact
        return self._keep(Payload(self.payload.nest, rare=True))

    def _own_copy(self, block: Block) -> Block:
        self._blocks.append(_copy(block))
        return self._blocks[-1]

    def _watching(self, source: Block, accumulators: tuple[int, ...] = ()) -> Block:
        """The accumulators of minima and maxima are numbers as long as their terms are."""
        block = self._own_copy(source)
        if self.payload.target.fast_math:
            return block
        reductions = Payload(self.payload.nest, block, NO_ENDS).reductions if accumulators else {}
        terms = {reduction.term for reduction in reductions.values()}
        watch_nans(block, terms, {block.args[a] for a in accumulators if self._starts_as_number(a)})
        return block

    def _starts_as_number(self, output: int) -> bool:
        number = self.payload.start_number(output)
        return number is not None and not isnan(number)

    def _scanned(self, block: Block, extrema: tuple[int, ...], ordered: bool) -> Version | None:
        """`block` without its watches, and a scan for each; None if one needs an earlier step."""
        payload, nest = self.payload, self.payload.nest
        if ordered and not set(nest.input_buffers).isdisjoint(nest.output_buffers):
            return None
        if len(_watches(block)) > _MOST_SCANS:
            return None
        reached = reached_arguments(block, block.ops)
        for watch in _watches(block):
            (value,) = watch.operands
            is_start = payload.ends.init is None and value in [block.args[a] for a in extrema]
            if ordered and not is_start and set(payload.outputs) & reached.get(value, set()):
                return None

        def keeping(wanted: int | None) -> Block:
            copy = self._own_copy(block)
            for index, watch in enumerate(_watches(copy)):
                if index == wanted:
                    copy.insert_op_before(WatchOp(watch.operands, infinite=True), watch)
                copy.erase_op(watch)
            if wanted is not None:
                copy.erase_op(terminator(copy))
                copy.add_op(NestYieldOp())
            return copy

        scans = (Payload(nest, keeping(n), NO_ENDS) for n in range(len(_watches(block))))
        return Version(self._keep(Payload(nest, keeping(None))), tuple(map(self._keep, scans)))

    def _can_be_redone(self) -> bool:
        nest = self.payload.nest
        outputs = range(len(nest.input_buffers), len(nest.accesses))
        loaded = {load.memref for load in find_ops(nest, memref.LoadOp)}
        apart = {*nest.input_buffers, *loaded}.isdisjoint(nest.output_buffers)
        return apart and not any(map(nest.reads, outputs))

    def _gathering(self, space: Space) -> Version | None:
        """If only the bits of NaNs keep a strided input from being packed: with a watch on it."""
        payload = self.payload
        gather = Gather.find(payload, space.without_unit_loops(False))
        if gather is None or may_change_nans(payload, gather.argument) or not self._can_be_redone():
            return None
        if gather.argument not in self._fast:
            block = self._watching(payload.block)
            if not may_change_nans(Payload(payload.nest, block), gather.argument):
                watch = WatchOp([block.args[gather.argument]], infinite=False)
                block.insert_op_before(watch, terminator(block))
            self._fast[gather.argument] = Version(self._keep(Payload(payload.nest, block))), None
        return self._fast[gather.argument][0]

    def choose(self, space: Space, carried: bool) -> Version:
        payload, best = self.payload, Version(self.exact)
        if gathering := self._gathering(space):
            return gathering
        blocks = (payload.block, *filter(None, payload.ends))
        if carried or payload.opaque:
            return best
        uniform = _uniform(payload, space)
        divides = bool(row_divisions(payload.block, [payload.block.args[a] for a in uniform]))
        if not divides and (payload.target.fast_math or not any(map(may_watch, blocks))):
            return best
        uniform = uniform if divides else ()
        kept = accumulated(payload, space)
        extrema = tuple(
            a for a, r in payload.reductions.items() if a in kept and r.identity is None
        )
        if (key := (extrema, bool(space.ordered), uniform)) not in self._fast:
            block = self._watching(payload.block, extrema)
            if divides:
                watch_quotients(block, [block.args[a] for a in uniform])
            ends = Ends(*(end and self._watching(end) for end in payload.ends))
            watching = Version(self._keep(Payload(payload.nest, block, ends)))
            self._fast[key] = watching, None if divides else self._scanned(block, *key[:2])
        watching, scanned = self._fast[key]
        options = [(_cycles(payload, space, uniform) * (1 - _LEAST_GAIN), best)]
        if self._can_be_redone():
            cycles = _cycles(watching.routines.payload, space, uniform)
            options.append((cycles + TEST_CYCLES, watching))
        if scanned is not None:
            build = IndexBuilder(InsertPoint.at_end(scratch := Block()))
            self._blocks.append(scratch)
            scans = [scan.payload for scan in scanned.scans]
            extra = sum(_cycles(one, footprint(build, one, space)) + _SCAN_CYCLES for one in scans)
            options.append((_cycles(scanned.routines.payload, space) + extra, scanned))
        return min(options, key=lambda option: option[0])[1]

    def release(self) -> None:
        """Drop the uses that detached blocks make of values in the module."""
        for routines in self._routines:
            routines.release()
        for block in self._blocks:
            block.drop_all_references()


def _uniform(payload: Payload, space: Space) -> tuple[int, ...]:
    """The arguments that stay the same along the rows: the loop with most contiguous operands."""
    loops = reversed(space.without_unit_loops(False).loops)
    row = max(loops, key=lambda loop: sum(stride == 1 for stride in loop.strides.values()))
    return tuple(
        a.index for a in payload.block.args if a.index not in {*row.strides, *payload.outputs}
    )


def _cycles(payload: Payload, space: Space, uniform: tuple[int, ...] = ()) -> float:
    """Roughly: as if every region were packed, and only work on the `uniform` arguments hoisted."""
    block, lanes, target = payload.block, packed_lanes(payload.block), payload.target
    hoisted = [block.args[a] for a in uniform]
    if hoisted and can_pack(block, lanes, hoisted):
        step = estimated_cycles(block, lanes, target, hoisted)
    else:
        step = estimated_cycles(block, 1, target) / lanes
    ends = sum(estimated_cycles(end, 1, target) for end in payload.ends if end) / lanes
    return step * nominal_trips(space.loops) + ends * nominal_trips(space.parallel)
