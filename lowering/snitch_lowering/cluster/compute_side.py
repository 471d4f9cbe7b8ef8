"""The compute harts' part of a dispatch: for each tile, a barrier and then this hart's share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.cluster.segments import SegmentWalk
from snitch_lowering.cluster.steps import Position, Steps, barriers_per_step
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import element_type
from snitch_lowering.dialects.cluster import RingBarrierOp
from snitch_lowering.dialects.nest import NO_ENDS, Access, Ends, NestOp, ScheduleAttr, Size
from snitch_lowering.rewrite.reindex import end_alone, nest_from
from snitch_lowering.rewrite.scratch import buffer_in
from snitch_lowering.schedule.workload import Member, Operand
from snitch_lowering.tiles.layout import HART
from snitch_lowering.tiles.plan import Tile
from snitch_lowering.tiles.walk import Walk


class Share(NamedTuple):
    """One hart's part of one loop of a tile."""

    origin: Size
    """Of the tile in the loop."""
    start: Size
    """In the tile."""
    length: Size


@dataclass
class Visit:
    """A position, with what has been worked out for it.

    Nests must name an operand by the same values for the kernel stage to see that they share it.
    """

    position: dict[int, Size]
    shares: dict[int, Share] = field(default_factory=dict)
    operands: dict[Operand, tuple[SSAValue, Size]] = field(default_factory=dict)


class ComputeSide:
    def __init__(self, steps: Steps, scratch: SSAValue, hart: Size, barriers: bool) -> None:
        self.steps, self.code, self.plan = steps, steps.code, steps.plan
        self.scheme, self.workload = self.plan.scheme, self.plan.workload
        self.scratch, self.hart, self.barriers = scratch, hart, barriers
        self.coordinates: dict[int, Size] = {}
        """This hart's place in the grid of harts, along the loops that are divided."""

    def emit(self) -> None:
        """Harts that get no share only keep the barriers company."""
        code, count = self.code, self.scheme.hart_count
        working = code.less(self.hart, count)
        if isinstance(working, bool):
            self._work(self.hart)
            return
        work, idle = Block([scf.YieldOp()]), Block([scf.YieldOp()])
        code.insert(scf.IfOp(working, [], Region(work), Region(idle)))
        with code.at(InsertPoint.at_start(work)):
            self._work(code.assume(self.hart, most=count - 1))
        with code.at(InsertPoint.at_start(idle)):
            steps = self.steps.count(self.plan.order) if self.barriers else 0
            around = self.scheme.is_ring * (1 + self.plan.has_epilogues)
            with code.loop(0, code.add(code.mul(steps, barriers_per_step(self.plan)), around)):
                code.insert(cluster.BarrierOp())

    def _work(self, hart: Size) -> None:
        for d, harts in reversed(list(enumerate(self.scheme.harts))):
            self.coordinates[d], hart = self.code.rem(hart, harts), self.code.div(hart, harts)
        outer = [d for d in self.plan.order if d < self.workload.shared]
        inner = self.plan.order[len(outer) :]
        members = self.workload.members
        main = members.index(self.workload.main)
        before, after = members[:main], members[main + 1 :]
        if not self.scheme.is_ring:
            with self.code.loop(0, self.steps.count(outer)) as step:
                at = Visit(self.steps.position(step, outer) | dict.fromkeys(inner, 0))
                self._reduce(at, inner, before)
                self._finish(at, after)
            return
        # In a ring, every block of sums has a share of fixed size. Epilogues wait until the end.
        code, scheme, rows = self.code, self.scheme, self.workload.sizes[0]
        code.insert(cluster.BarrierOp())
        full, left = divmod(rows, self.plan.sizes[0])
        runs = (
            (0, full, scheme.register_tile(0)),
            (full, full + bool(left), self.plan.last_share(0)),
        )
        for first, stop, each in (run for run in runs if run[0] < run[1]):
            with code.loop(first, stop) as block:
                share = self._share_of(0, self.steps.origin({0: block}, 0), each)
                self._reduce(Visit({0: block}, {0: share}), inner, before)
        if self.plan.has_epilogues:
            code.insert(cluster.BarrierOp())
            share = self._share_of(0, 0, scheme.even_share(0, rows))
            self._finish(Visit(dict.fromkeys(self.plan.order, 0), {0: share}), after)

    def _reduce(self, at: Visit, inner: list[int], before: list[Member]) -> None:
        """The steps along the `inner` loops, which cut the main nest's reduction.

        In a ring the sums stay in registers. Otherwise they pass through their tile, so the first
        step stands apart for the `init`.
        """
        code, steps, main = self.code, self.steps, self.workload.main
        init = main.nest.op.ends.init
        nests = [self._nest(member, at) for member in before]
        if self.scheme.is_ring:
            self._insert(nests)
            for use in (use for use in main.uses if use.operand.strides.keys().isdisjoint(inner)):
                self._locate(use.operand, at)
            with code.loop(0, steps.count(inner)) as part:
                at.position |= steps.position(part, inner)
                nest = self._nest(main, at, Ends(init=init) if self.plan.finishes_apart else None)
                nest.carried = UnitAttr() if self.plan.carries_sums else None
                self._insert([RingBarrierOp(release=False), nest, RingBarrierOp(release=True)])
            return
        if (segments := self.workload.segments) is not None:
            with code.loop(0, steps.count(inner)) as part:
                at = Visit(at.position | steps.position(part, inner))
                nest, shares = self._nest(main, at), [self._share(d, at) for d in main.loops]
                origins = [code.add(share.origin, share.start) for share in shares]
                self._step([])
                SegmentWalk(code, segments, steps.values, nest).emit(steps.bounds[0], origins)
            return
        if apart := bool(before or init or not inner):
            self._step([*nests, self._nest(main, at, Ends(init=init) if inner else None)])
        if inner:
            with code.loop(int(apart), steps.count(inner)) as part:
                later = Visit(at.position | steps.position(part, inner))
                self._step([self._nest(main, later, NO_ENDS)])

    def _finish(self, at: Visit, after: list[Member]) -> None:
        code, main = self.code, self.workload.main
        if self.plan.finishes_apart:
            whole = self._nest(main, at)
            code.insert(end_alone(whole, whole.finish.block))
            whole.drop_all_references()
        for member in after:
            code.insert(self._nest(member, at))

    def _step(self, nests: Sequence[Operation]) -> None:
        self._insert([cluster.BarrierOp(), *nests] if self.barriers else nests)

    def _insert(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            self.code.insert(op)

    def _share(self, loop: int, at: Visit) -> Share:
        if loop not in at.shares:
            at.shares[loop] = self._divide(at.position, loop)
        return at.shares[loop]

    def _divide(self, position: Position, loop: int) -> Share:
        code, scheme = self.code, self.scheme
        origin, extent = self.steps.origin(position, loop), self.steps.extent(position, loop)
        if scheme.harts[loop] == 1 and loop not in scheme.padded:
            return Share(origin, 0, extent)
        shared = extent if scheme.rebalances(loop) else self.plan.sizes[loop]
        each = code.mul(code.ceil_div(shared, scheme.unit(loop)), scheme.register_tile(loop))
        share = self._share_of(loop, origin, each)
        even = scheme.rebalances(loop) and code.rem(extent, scheme.unit(loop)) == 0
        if even or loop in scheme.padded or scheme.is_cyclic(loop):
            return share
        left = code.sub(extent, share.start)
        return share._replace(length=code.max(code.min(left, each), 0))

    def _share_of(self, loop: int, origin: Size, each: Size) -> Share:
        apart = self.scheme.lanes_along(loop) if self.scheme.is_cyclic(loop) else each
        return Share(origin, self.code.mul(self.coordinates[loop], apart), each)

    def _nest(self, member: Member, at: Visit, ends: Ends | None = None) -> NestOp:
        """The hart's part of a nest, with all its ends unless others are given."""
        code, steps, whole = self.code, self.steps, member.nest.op
        shares = [self._share(d, at) for d in member.loops]
        walk = Walk(code, self.plan, member, [share.length for share in shares], steps.size)
        accesses: list[Access] = []
        for use in member.uses:
            buffer, offset = self._locate(use.operand, at)
            accesses.append(Access(buffer, walk.shifted(use, offset), walk.strides(use)))
        starts = [code.add(share.origin, share.start) for share in shares]
        nest = nest_from(whole, walk.loops, starts, accesses, steps.values, ends=ends)
        if whole.schedule is not None:
            nest.schedule = ScheduleAttr(walk.schedule(whole.schedule.data))
        return nest

    def _locate(self, operand: Operand, at: Visit) -> tuple[SSAValue, Size]:
        """The buffer that has the operand, and the offset of this hart's first element."""
        if operand not in at.operands:
            tile = self.plan.tile_of(operand)
            found = self._in_place(operand, at) if tile is None else self._in_tile(tile, at)
            at.operands[operand] = found
        return at.operands[operand]

    def _start(self, loop: int, at: Visit, whole: bool) -> Size:
        origin, start, _ = self._share(loop, at)
        return self.code.add(origin, start) if whole else start

    def _in_place(self, operand: Operand, at: Visit) -> tuple[SSAValue, Size]:
        code, steps = self.code, self.steps
        starts = [self._start(d, at, whole=True) for d in operand.strides]
        moved = code.dot(starts, map(steps.size, operand.strides.values()))
        return steps.values[operand.buffer], code.add(steps.size(operand.offset), moved)

    def _in_tile(self, tile: Tile, at: Visit) -> tuple[SSAValue, Size]:
        code, layout, operand = self.code, tile.layout, tile.form.operand
        slot = self.steps.slot_offset(tile, at.position)
        buffer = buffer_in(code, self.scratch, slot, element_type(operand.buffer))
        if layout.digit_strides:
            starts = [self.coordinates[d] for d in operand.strides]
            strides = [layout.digit_strides[d, HART] for d in operand.strides]
        else:
            starts = [self._start(d, at, tile.whole) for d in operand.strides]
            strides = [layout.loop_strides[d] for d in operand.strides]
        return buffer, code.add(layout.origin, code.dot(starts, strides))
