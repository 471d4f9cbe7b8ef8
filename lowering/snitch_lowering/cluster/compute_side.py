"""The compute harts' part of a dispatch: for each tile, a barrier and then this hart's share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.cluster.layout import HART
from snitch_lowering.cluster.plan import Tile
from snitch_lowering.cluster.steps import Position, Steps
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import element_type
from snitch_lowering.dialects.nest import Access, Hints, NestOp, Size
from snitch_lowering.rewrite.reindex import NewLoop, nest_like, reindexed_payload
from snitch_lowering.rewrite.scratch import buffer_in
from snitch_lowering.schedule.workload import Member, Operand, Use


class Share(NamedTuple):
    """One hart's part of one loop of a tile."""

    origin: Size
    """Of the tile in the loop."""
    start: Size
    """In the tile."""
    length: Size


@dataclass
class Place:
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
        self.tiles = {tile.form.operand: tile for tile in self.plan.tiles}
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
            barriers = code.add(steps, steps, 2) if self.scheme.flowing else steps
            with code.loop(0, barriers):
                code.insert(cluster.BarrierOp())

    def _work(self, hart: Size) -> None:
        for d, harts in reversed(list(enumerate(self.scheme.harts))):
            self.coordinates[d], hart = self.code.rem(hart, harts), self.code.div(hart, harts)
        outer = [d for d in self.plan.order if d < self.workload.shared]
        inner = self.plan.order[len(outer) :]
        members = self.workload.members
        main = members.index(self.workload.main)
        if self.scheme.flowing:
            self._flow(inner, members[:main], members[main + 1 :])
        else:
            self._double_buffer(outer, inner, members[:main], members[main + 1 :])

    def _double_buffer(
        self, outer: list[int], inner: list[int], before: list[Member], after: list[Member]
    ) -> None:
        """The inner loops' first step stands apart if other nests, such as a fill, go with it."""
        code, steps, main = self.code, self.steps, self.workload.main
        with code.loop(0, steps.count(outer)) as step:
            at = Place(steps.position(step, outer) | dict.fromkeys(inner, 0))
            if before or not inner:
                self._step([*before, main], at)
            if inner:
                with code.loop(int(bool(before)), steps.count(inner)) as part:
                    self._step([main], Place(at.position | steps.position(part, inner)))
            for member in after:
                code.insert(self._nest(member, at))

    def _flow(self, inner: list[int], before: list[Member], after: list[Member]) -> None:
        """A block's sums stay in registers while its tiles go by. Epilogues wait until the end."""
        code, scheme, rows = self.code, self.scheme, self.workload.sizes[0]
        code.insert(cluster.BarrierOp())
        full, left = divmod(rows, self.plan.sizes[0])
        with code.when(full > 0), code.loop(0, full) as block:
            self._flow_block(block, scheme.register_tile(0), inner, before)
        if left:
            self._flow_block(full, self.plan.last_share(0), inner, before)
        code.insert(cluster.BarrierOp())
        at = Place({}, {0: self._share_of(0, 0, scheme.even_share(0, rows))})
        for member in after:
            code.insert(self._nest(member, at))

    def _flow_block(self, block: Size, rows: int, inner: list[int], before: list[Member]) -> None:
        code, steps, main = self.code, self.steps, self.workload.main
        at = Place({0: block}, {0: self._share_of(0, steps.origin({0: block}, 0), rows)})
        for member in before:
            code.insert(self._nest(member, at))
        for use in main.uses[main.nest.input_count :]:
            self._locate(use.operand, at)
        with code.loop(0, steps.count(inner)) as part:
            at.position |= steps.position(part, inner)
            nest = self._nest(main, at)
            code.insert(cluster.RingBarrierOp(release=False))
            code.insert(nest)
            code.insert(cluster.RingBarrierOp(release=True))

    def _step(self, members: Sequence[Member], at: Place) -> None:
        nests = [self._nest(member, at) for member in members]
        if self.barriers:
            self.code.insert(cluster.BarrierOp())
        for nest in nests:
            self.code.insert(nest)

    def _share(self, loop: int, at: Place) -> Share:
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

    def _nest(self, member: Member, at: Place) -> NestOp:
        code, scheme = self.code, self.scheme
        shares = [self._share(d, at) for d in member.loops]
        loops, digits = list[NewLoop](), list[int]()
        for source, d in enumerate(member.loops):
            split = scheme.digits(d)
            inside = 1 if len(split) == 1 else split[1].step * (split[1].length or 1)
            for number, digit in enumerate(split):
                bound = digit.length or code.div(shares[source].length, inside)
                loops.append(NewLoop(source, bound, self.workload.parallel[d], digit.step))
                digits.append(number)
        accesses = [self._access(use, loops, digits, at) for use in member.uses]
        starts = [code.add(share.origin, share.start) for share in shares]
        payload = reindexed_payload(member.nest.op, loops, starts, code.values)
        return nest_like(member.nest.op, loops, accesses, payload, self._hints(member, loops))

    def _hints(self, member: Member, loops: Sequence[NewLoop]) -> Hints | None:
        """A lone hart on operands that are where they are is best left to choose for itself."""
        scheme = self.scheme
        if member is not self.workload.main or not (self.tiles or scheme.hart_count > 1):
            return None
        sources = [member.loops[loop.source] for loop in loops]
        packed = [n for n, d in enumerate(sources) if d == scheme.packed]
        interleaved = [n for n, d in enumerate(sources) if d == scheme.interleaved]
        chains = scheme.interleave
        if interleaved and isinstance(bound := loops[interleaved[0]].bound, int):
            unsplit = len(interleaved) == 1 and scheme.interleaved == scheme.packed
            chains = min(chains, bound // scheme.lanes if unsplit else bound)
        return Hints(max(packed, default=None), min(interleaved, default=None), max(1, chains))

    def _access(
        self, use: Use, loops: Sequence[NewLoop], digits: Sequence[int], at: Place
    ) -> Access:
        code, operand, tile = self.code, use.operand, self.tiles.get(use.operand)
        strides: list[Size] = []
        for loop, digit in zip(loops, digits, strict=True):
            if (d := use.loops[loop.source]) is None:
                strides.append(0)
            elif tile is None:
                strides.append(code.mul(code.size(operand.strides[d]), loop.step))
            elif tile.layout.digit_strides:
                strides.append(tile.layout.digit_strides[d, digit])
            else:
                strides.append(code.mul(tile.layout.loop_strides[d], loop.step))
        return Access(*self._locate(operand, at), tuple(strides))

    def _locate(self, operand: Operand, at: Place) -> tuple[SSAValue, Size]:
        """The buffer that has the operand, and the offset of this hart's first element."""
        if operand not in at.operands:
            tile = self.tiles.get(operand)
            found = self._in_place(operand, at) if tile is None else self._in_tile(tile, at)
            at.operands[operand] = found
        return at.operands[operand]

    def _start(self, loop: int, at: Place, whole: bool) -> Size:
        origin, start, _ = self._share(loop, at)
        return self.code.add(origin, start) if whole else start

    def _in_place(self, operand: Operand, at: Place) -> tuple[SSAValue, Size]:
        code = self.code
        starts = [self._start(d, at, whole=True) for d in operand.strides]
        moved = code.dot(starts, map(code.size, operand.strides.values()))
        return code.own(operand.buffer), code.add(code.size(operand.offset), moved)

    def _in_tile(self, tile: Tile, at: Place) -> tuple[SSAValue, Size]:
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
