"""A scheme with tile sizes: the order of the tiles, their buffers, and what all that costs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects import func

from snitch_isa.machine import Machine
from snitch_lowering.dialects.scheme import PLAN_ATTRIBUTE, PlanAttr, Scheme
from snitch_lowering.errors import CompileError
from snitch_lowering.schedule.workload import Operand
from snitch_lowering.tiles.forms import Form, Roles
from snitch_lowering.tiles.layout import Layout, lay_out

_WHOLE_FRACTION = 16
"""An input that would be fetched again and again is kept whole, up to this part of the TCDM."""


@dataclass(eq=False)
class Tile:
    """The TCDM buffers of one operand."""

    form: Form
    layout: Layout
    extents: Sequence[int]
    """Iterations of each loop that it has room for."""
    level: int
    """The position in the plan's order of the innermost loop that changes it; -1 if none does."""
    slots: int = 1
    """More than one if the DMA works on some while the harts work on another."""
    whole: bool = False
    """It holds the operand's part of every tile."""


class Plan:
    def __init__(
        self,
        roles: Roles,
        scheme: Scheme,
        forms: Sequence[Form],
        sizes: Sequence[int],
        machine: Machine,
    ) -> None:
        workload = roles.workload
        self.roles, self.workload, self.scheme, self.machine = roles, workload, scheme, machine
        self.sizes = tuple(sizes)
        """Of a tile, along each loop."""
        self.counts = [-(-n // size) for n, size in zip(workload.sizes, sizes, strict=True)]
        """Tiles along each loop, at the sizes that the workload is planned for."""
        extents = [scheme.room(d, size) for d, size in enumerate(sizes)]
        layouts = [lay_out(form, roles, scheme, extents) for form in forms]
        self.order = self._order(forms, layouts)
        """The loops with more than one tile, outermost first."""
        self.tiles = [self._tile(*pair, extents) for pair in zip(forms, layouts, strict=True)]
        self.overlays = self._overlays() if scheme.is_ring else {}
        """The epilogues' tiles that move into buffers of the ring once those have fallen free: for
        each, the step that was last in that buffer and the offset in it."""
        housed = (tile for tile in self.tiles if tile not in self.overlays)
        self.tcdm_bytes = sum(tile.slots * tile.layout.size_bytes for tile in housed)

    def _order(self, forms: Sequence[Form], layouts: Sequence[Layout]) -> list[int]:
        """Of the shared loops, the one that leaves most data in place goes innermost."""
        cut = [d for d, size in enumerate(self.sizes) if size < self.roles.limits[d]]
        inner = [d for d in cut if d >= self.workload.shared]

        def saving(d: int) -> float:
            staying = (
                layout.size_bytes
                for form, layout in zip(forms, layouts, strict=True)
                if form.operand.strides.keys().isdisjoint((d, *inner))
            )
            return sum(staying) * (1 - 1 / self.counts[d])

        outer = cut[: len(cut) - len(inner)]
        return (sorted(outer, key=saving) if len(outer) > 1 else outer) + inner

    def _tile(self, form: Form, layout: Layout, extents: Sequence[int]) -> Tile:
        strides = form.operand.strides
        moving = [position for position, d in enumerate(self.order) if d in strides]
        level = moving[-1] if moving else -1
        if self.scheme.is_ring:
            ring = Tile(form, layout, extents, level, self.scheme.buffers)
            return ring if form.busy else self._whole(form)
        if len(moving) <= level and not layout.digit_strides and not form.operand.written:
            most_bytes = self.machine.tcdm_bytes // _WHOLE_FRACTION
            small = prod(self.roles.limits[d] for d in strides) <= most_bytes
            if small and (whole := self._whole(form)).layout.size_bytes <= most_bytes:
                return whole
        return Tile(form, layout, extents, level, 2 if level >= 0 and not form.is_local else 1)

    def _whole(self, form: Form) -> Tile:
        room = [
            (limit - 1) // size * size + self.scheme.room(d, size)
            for d, (limit, size) in enumerate(zip(self.roles.limits, self.sizes, strict=True))
        ]
        layout = lay_out(form, self.roles, self.scheme, room)
        return Tile(form, layout, room, -1, whole=True)

    def tile_of(self, operand: Operand) -> Tile | None:
        """None for an operand that is worked on where it lies."""
        return next((tile for tile in self.tiles if tile.form.operand is operand), None)

    def is_needed_last(self, tile: Tile) -> bool:
        """Whether the tile is only for the nests that run once the matrix has passed the ring."""
        if not self.scheme.is_ring:
            return False
        members = self.workload.members
        early = members[: members.index(self.workload.main) + 1]
        return all(use.operand is not tile.form.operand for m in early for use in m.uses)

    def is_needed_first(self, tile: Tile) -> bool:
        """Whether the tile is only for the `init` of a ring's one block: for its first step."""
        main, operand = self.workload.main, tile.form.operand
        if not (self.carries_sums and self.counts[0] == 1) or operand.written:
            return False
        nest = main.nest.op
        later = [block for block in (nest.payload, nest.ends.finish) if block is not None]
        uses = (
            (m, n)
            for m in self.workload.members
            for n, u in enumerate(m.uses)
            if u.operand is operand
        )
        return all(
            member is main and not any(block.args[nest.rank + n].first_use for block in later)
            for member, n in uses
        )

    def _overlays(self) -> dict[Tile, tuple[int, int]]:
        """Inputs arrive during the last two steps. The buffer between is for the next dispatch."""
        room_bytes = max(tile.layout.size_bytes for tile in self.tiles if tile.form.busy)
        taken = {self.steps - self.scheme.buffers: 0, self.steps - 1: 0}
        overlays: dict[Tile, tuple[int, int]] = {}
        for tile in filter(self.is_needed_last, self.tiles):
            step = min(taken) if tile.form.is_loaded else max(taken)
            if taken[step] + tile.layout.size_bytes <= room_bytes:
                overlays[tile] = step, taken[step]
                taken[step] += tile.layout.size_bytes
        return overlays

    def last_share(self, loop: int) -> int:
        """The first hart's part of the short tile at the end of `loop`; 0 if there is none."""
        scheme, left = self.scheme, self.workload.sizes[loop] % self.sizes[loop]
        if left and not scheme.rebalances(loop):
            return scheme.share(loop, self.sizes[loop])
        if left and scheme.is_ring and loop == scheme.interleaved and not scheme.prepacked_words:
            fewest = self.machine.latency("fma") * scheme.lanes_along(loop)
            return max(fewest, scheme.even_share(loop, left))
        return scheme.share(loop, left)

    @property
    def is_valid(self) -> bool:
        """A ring has one block of sums in each hart, and tiles enough to fill it."""
        one_block = not self.scheme.is_ring or self.sizes[0] <= self.scheme.unit(0)
        return one_block and (not self.scheme.is_ring or self.steps >= self.scheme.buffers)

    @property
    def steps(self) -> int:
        return prod(self.counts)

    def epochs(self, tile: Tile) -> int:
        """How often the tile's content changes."""
        return prod(self.counts[d] for d in self.order[: tile.level + 1])

    @property
    def carries_sums(self) -> bool:
        """Whether the main nest's accumulators stay in registers from tile to tile."""
        return self.scheme.is_ring and self.steps > self.counts[0]

    @property
    def finishes_apart(self) -> bool:
        """Whether the main nest's `finish` runs as a nest of its own, since the sum is cut.

        Between the blocks of a ring it would hold up the barriers, and so the DMA. A ring of one
        block has nothing to hold up.
        """
        cut = any(d >= self.workload.shared for d in self.order)
        if self.scheme.is_ring:
            cut = self.counts[0] > 1
        return cut and self.workload.main.nest.op.ends.finish is not None

    @property
    def has_epilogues(self) -> bool:
        return self.finishes_apart or self.workload.members[-1] is not self.workload.main

    @property
    def uses_dma(self) -> bool:
        return any(not tile.form.is_local for tile in self.tiles)


def plan_of(function: func.FuncOp, machine: Machine, free_bytes: int) -> Plan:
    """The tiles and layouts that follow from the function's attribute."""
    if not isinstance(found := function.attributes.get(PLAN_ATTRIBUTE), PlanAttr):
        raise CompileError.at(function, "the dispatch has no plan; run the plan stage first")
    roles, scheme = Roles(function), found.data
    matches = len(scheme.harts) == len(scheme.tiles) == len(roles.limits)
    if matches and 0 not in (*scheme.harts, *scheme.tiles, scheme.lanes, scheme.interleave):
        forms = roles.forms(scheme)
        plan = None if forms is None else Plan(roles, scheme, forms, scheme.tiles, machine)
        if plan and plan.is_valid and plan.tcdm_bytes <= free_bytes:
            return plan
    cause = f"the plan does not suit {len(roles.limits)} loops and {free_bytes} B of TCDM"
    raise CompileError.at(function, f"{cause}; run the plan stage again")
