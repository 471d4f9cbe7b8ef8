"""The steps of a plan as run-time values. In each step the harts work on one tile."""

from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from snitch_lowering.cluster.placement import Placement
from snitch_lowering.cluster.plan import Tile
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.index_builder import IndexBuilder

Position = Mapping[int, Size]
"""For the loops that are cut, the number of the tile along each."""


class Program(IndexBuilder):
    """The code of one kind of hart, with its own copies of the function's values."""

    def __init__(self, point: InsertPoint) -> None:
        super().__init__(point)
        self.values: dict[SSAValue, SSAValue] = {}

    def own(self, value: SSAValue) -> SSAValue:
        return self.values.get(value, value)

    def size(self, size: Size) -> Size:
        return size if isinstance(size, int) else self.own(size)


class Steps:
    """Steps are numbered through the plan's order of loops. There is always at least one."""

    def __init__(self, program: Program, placement: Placement) -> None:
        plan = placement.plan
        self.program, self.plan, self.placement = program, plan, placement
        self.bounds = [program.assume(program.size(bound)) for bound in plan.workload.bounds]
        self.counts = {
            d: program.max(1, program.ceil_div(self.bounds[d], plan.sizes[d])) for d in plan.order
        }

    def count(self, loops: Sequence[int]) -> Size:
        return self.program.assume(self.program.mul(*(self.counts[d] for d in loops)), least=1)

    def position(self, step: Size, loops: Sequence[int]) -> dict[int, Size]:
        """Where step number `step` of these loops is."""
        position: dict[int, Size] = {}
        for d in reversed(loops[1:]):
            position[d] = self.program.rem(step, self.counts[d])
            step = self.program.div(step, self.counts[d])
        return position | dict.fromkeys(loops[:1], step)

    def origin(self, position: Position, loop: int) -> Size:
        return self.program.mul(position.get(loop, 0), self.plan.sizes[loop])

    def extent(self, position: Position, loop: int) -> Size:
        """The tile's size along `loop`, which is less at the end."""
        program, bound, size = self.program, self.bounds[loop], self.plan.sizes[loop]
        if loop not in self.counts:
            return bound
        if not isinstance(bound, int):
            left = program.min(program.sub(bound, self.origin(position, loop)), size)
            return program.assume(left, most=size)
        last = (bound - 1) // size
        return program.select(program.less(position[loop], last), size, bound - last * size)

    def slot_offset(self, tile: Tile, position: Position) -> Size:
        """Bytes from the scratch space's start to the buffer that holds `tile` there."""
        program, slots = self.program, self.placement.slots(tile)
        epoch: Size = 0
        for d in self.plan.order[: tile.level + 1]:
            epoch = program.add(program.mul(epoch, self.counts[d]), position[d])
        slot = program.rem(program.add(epoch, slots.phase), slots.number)
        return program.add(program.mul(slot, slots.stride), slots.start)
