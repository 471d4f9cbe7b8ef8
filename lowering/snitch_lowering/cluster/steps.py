"""The steps of a plan as run-time values. In each step the harts work on one tile."""

from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.cluster.placement import Placement
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.tiles.plan import Plan, Tile

Position = Mapping[int, Size]
"""For the loops that are cut, the number of the tile along each."""


def barriers_per_step(plan: Plan) -> int:
    return 2 if plan.scheme.is_ring else 1


class HartCode(IndexBuilder):
    """The code of one kind of hart, with its own copies of the function's values."""

    def __init__(self, point: InsertPoint) -> None:
        super().__init__(point)
        self.values: dict[SSAValue, SSAValue] = {}

    def own(self, value: SSAValue) -> SSAValue:
        return self.values.get(value, value)


class Steps:
    """Steps are numbered through the plan's order of loops. There is always at least one."""

    def __init__(
        self, code: IndexBuilder, placement: Placement, values: Mapping[SSAValue, SSAValue]
    ) -> None:
        """`values` has this code's copy of each value of the dispatch's function."""
        plan, self.values = placement.plan, values
        self.code, self.plan, self.placement = code, plan, placement
        self.bounds = [code.assume(self.size(bound)) for bound in plan.workload.bounds]
        self.counts = {
            d: code.max(1, code.ceil_div(self.bounds[d], plan.sizes[d])) for d in plan.order
        }

    def size(self, size: Size) -> Size:
        return size if isinstance(size, int) else self.values[size]

    def count(self, loops: Sequence[int]) -> Size:
        return self.code.assume(self.code.mul(*(self.counts[d] for d in loops)), least=1)

    def position(self, step: Size, loops: Sequence[int]) -> dict[int, Size]:
        """Where step number `step` of these loops is."""
        position: dict[int, Size] = {}
        for d in reversed(loops[1:]):
            position[d] = self.code.rem(step, self.counts[d])
            step = self.code.div(step, self.counts[d])
        return position | dict.fromkeys(loops[:1], step)

    def origin(self, position: Position, loop: int) -> Size:
        return self.code.mul(position.get(loop, 0), self.plan.sizes[loop])

    def extent(self, position: Position, loop: int) -> Size:
        """The tile's size along `loop`, which is less at the end."""
        code, bound, size = self.code, self.bounds[loop], self.plan.sizes[loop]
        if loop not in self.counts:
            return bound
        if not isinstance(bound, int):
            left = code.min(code.sub(bound, self.origin(position, loop)), size)
            return code.assume(left, most=size)
        last = (bound - 1) // size
        return code.select(code.less(position[loop], last), size, bound - last * size)

    def epoch(self, tile: Tile, position: Position) -> Size:
        """How often the tile's content has changed before `position`."""
        epoch: Size = 0
        for d in self.plan.order[: tile.level + 1]:
            epoch = self.code.add(self.code.mul(epoch, self.counts[d]), position[d])
        return epoch

    def slot_offset(self, tile: Tile, position: Position) -> Size:
        """Bytes from the scratch space's start to the buffer that holds `tile` there."""
        code, slots = self.code, self.placement.slots(tile)
        slot = code.rem(code.add(self.epoch(tile, position), slots.phase), slots.number)
        return code.add(code.mul(slot, slots.stride), slots.start)
