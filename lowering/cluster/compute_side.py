"""The compute harts' part of a dispatch: for each tile, a barrier and then this hart's share."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from lowering.cluster.layout import HART
from lowering.cluster.placement import Placement
from lowering.cluster.plan import Tile
from lowering.cluster.steps import Position, Steps
from lowering.dialects import cluster
from lowering.dialects.buffers import element_type
from lowering.dialects.nest import Access, Hints, NestOp, Size
from lowering.dispatch.reindex import NewLoop, nest_like, reindexed_payload
from lowering.dispatch.scratch import buffer_in
from lowering.dispatch.workload import Member, Operand, Use


class Share(NamedTuple):
    """One hart's part of one loop of a tile."""

    origin: Size
    """Of the tile in the loop."""
    start: Size
    """In the tile."""
    length: Size


class ComputeSide:
    def __init__(
        self, steps: Steps, placement: Placement, scratch: SSAValue, hart: Size, barriers: bool
    ) -> None:
        self.steps, self.program, self.plan = steps, steps.program, steps.plan
        self.scheme, self.workload = self.plan.scheme, self.plan.workload
        self.placement, self.scratch, self.hart, self.barriers = placement, scratch, hart, barriers
        self.tiles = {tile.form.operand: tile for tile in self.plan.tiles}
        self.coordinates: dict[int, Size] = {}
        """This hart's place in the grid of harts, along the loops that are divided."""

    def emit(self) -> None:
        """Harts that get no share only keep the barriers company."""
        program, count = self.program, self.scheme.hart_count
        working = program.less(self.hart, count)
        if isinstance(working, bool):
            self._work(self.hart)
            return
        work, idle = Block([scf.YieldOp()]), Block([scf.YieldOp()])
        program.insert(scf.IfOp(working, [], Region(work), Region(idle)))
        with program.at(InsertPoint.at_start(work)):
            self._work(program.assume(self.hart, most=count - 1))
        if self.barriers:
            total = self.steps.count(self.plan.order)
            with program.at(InsertPoint.at_start(idle)), program.loop(0, total):
                program.insert(cluster.BarrierOp())

    def _work(self, hart: Size) -> None:
        program, steps, members = self.program, self.steps, self.workload.members
        for d, harts in reversed(list(enumerate(self.scheme.harts))):
            self.coordinates[d], hart = program.rem(hart, harts), program.div(hart, harts)
        outer = [d for d in self.plan.order if d < self.workload.shared]
        inner = self.plan.order[len(outer) :]
        main = members.index(self.workload.main)
        with program.loop(0, steps.count(outer)) as step:
            position = steps.position(step, outer)
            # The nests of a step must name a tile by the same values, to be seen to share it.
            known = _Known()
            if not inner:
                self._step(members, position, known)
                return
            if main > 0:
                self._step(members[: main + 1], position | dict.fromkeys(inner, 0), known)
            with program.loop(int(main > 0), steps.count(inner)) as part:
                within = position | steps.position(part, inner)
                self._step([members[main]], within, _Known())
            for member in members[main + 1 :]:
                program.insert(self._nest(member, position, known))

    def _step(self, members: Sequence[Member], position: Position, known: "_Known") -> None:
        nests = [self._nest(member, position, known) for member in members]
        if self.barriers:
            self.program.insert(cluster.BarrierOp())
        for nest in nests:
            self.program.insert(nest)

    def _share(self, position: Position, loop: int) -> Share:
        program, scheme = self.program, self.scheme
        origin, extent = self.steps.origin(position, loop), self.steps.extent(position, loop)
        if scheme.harts[loop] == 1 and loop not in scheme.padded:
            return Share(origin, 0, extent)
        shared = extent if scheme.rebalances(loop) else self.plan.sizes[loop]
        each = program.mul(program.ceil_div(shared, scheme.unit(loop)), scheme.granule(loop))
        apart = scheme.lanes_along(loop) if scheme.is_cyclic(loop) else each
        start = program.mul(self.coordinates[loop], apart)
        even = scheme.rebalances(loop) and program.rem(extent, scheme.unit(loop)) == 0
        if even or loop in scheme.padded or scheme.is_cyclic(loop):
            return Share(origin, start, each)
        return Share(origin, start, program.max(program.min(program.sub(extent, start), each), 0))

    def _nest(self, member: Member, position: Position, known: "_Known") -> NestOp:
        program, scheme = self.program, self.scheme
        for d in member.loops:
            if d not in known.shares:
                known.shares[d] = self._share(position, d)
        shares = [known.shares[d] for d in member.loops]
        loops: list[NewLoop] = []
        digits: list[int] = []
        for source, d in enumerate(member.loops):
            split = scheme.digits(d)
            inside = 1 if len(split) == 1 else split[1].step * (split[1].length or 1)
            for number, digit in enumerate(split):
                bound = digit.length or program.div(shares[source].length, inside)
                loops.append(NewLoop(source, bound, self.workload.parallel[d], digit.step))
                digits.append(number)
        accesses = [
            self._access(use, shares, loops, digits, position, known) for use in member.uses
        ]
        starts = [program.add(share.origin, share.start) for share in shares]
        payload = reindexed_payload(member.nest.op, loops, starts, program.values)
        return nest_like(member.nest.op, loops, accesses, payload, self._hints(member, loops))

    def _hints(self, member: Member, loops: Sequence[NewLoop]) -> Hints | None:
        """A lone hart on operands that are where they are is best left to choose for itself."""
        scheme = self.scheme
        if member is not self.workload.main or not (self.tiles or scheme.hart_count > 1):
            return None
        sources = [member.loops[loop.source] for loop in loops]
        packed = [n for n, d in enumerate(sources) if d == scheme.packed]
        interleaved = [n for n, d in enumerate(sources) if d == scheme.interleaved]
        return Hints(max(packed, default=None), min(interleaved, default=None), scheme.interleave)

    def _access(
        self,
        use: Use,
        shares: Sequence[Share],
        loops: Sequence[NewLoop],
        digits: Sequence[int],
        position: Position,
        known: "_Known",
    ) -> Access:
        program, operand, tile = self.program, use.operand, self.tiles.get(use.operand)
        if operand not in known.places:
            known.places[operand] = self._place(use, tile, shares, position)
        buffer, offset = known.places[operand]
        strides: list[Size] = []
        for loop, digit in zip(loops, digits, strict=True):
            if (d := use.loops[loop.source]) is None:
                strides.append(0)
            elif tile is None:
                strides.append(program.mul(program.size(operand.strides[d]), loop.step))
            elif tile.layout.digit_strides:
                strides.append(tile.layout.digit_strides[d, digit])
            else:
                strides.append(program.mul(tile.layout.loop_strides[d], loop.step))
        return Access(buffer, offset, tuple(strides))

    def _place(
        self, use: Use, tile: Tile | None, shares: Sequence[Share], position: Position
    ) -> tuple[SSAValue, Size]:
        """The buffer that has the operand, and the offset of this hart's first element."""
        program, operand = self.program, use.operand
        walked = [(d, share) for d, share in zip(use.loops, shares, strict=True) if d is not None]
        starts = [
            share.start if tile and not tile.whole else program.add(share.origin, share.start)
            for _, share in walked
        ]
        if tile is None:
            moved = program.dot(starts, (program.size(operand.strides[d]) for d, _ in walked))
            return program.own(operand.buffer), program.add(program.size(operand.offset), moved)
        layout = tile.layout
        slot = self.steps.slot_offset(tile, self.placement.slots[tile], position)
        buffer = buffer_in(program, self.scratch, slot, element_type(operand.buffer))
        if layout.digit_strides:
            harts = (
                program.mul(self.coordinates[d], layout.digit_strides[d, HART]) for d, _ in walked
            )
            return buffer, program.add(*harts)
        moved = program.dot(starts, (layout.loop_strides[d] for d, _ in walked))
        return buffer, program.add(layout.origin, moved)


class _Known:
    """What has been worked out for one position."""

    def __init__(self) -> None:
        self.shares: dict[int, Share] = {}
        self.places: dict[Operand, tuple[SSAValue, Size]] = {}
