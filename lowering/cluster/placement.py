"""Where in the scratch space the tiles of a dispatch go."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from lowering.cluster.plan import Plan, Tile


class Slots(NamedTuple):
    """Byte offsets of a tile's buffer for even and for odd epochs; the same if it has only one."""

    even: int
    odd: int


class Extent(NamedTuple):
    start: int
    end: int
    half: int | None
    """Which half of the banks it takes, if not all."""

    def overlaps(self, other: Extent) -> bool:
        apart = self.half is not None and other.half is not None and self.half != other.half
        return not apart and self.start < other.end and other.start < self.end


class Placement:
    """The largest tile's buffers lie at the two ends of what the others, from the top, leave.

    While one dispatch works on its last tile, one of those ends is then usually free for the first
    tile of the next. `start` is a multiple of the bank period.
    """

    def __init__(self, plan: Plan, start: int, end: int) -> None:
        self.plan = plan
        self.slots: dict[Tile, Slots] = {}
        tiles = sorted(plan.tiles, key=lambda tile: (tile.layout.banked, tile.layout.size_bytes))
        for tile in tiles:
            size = tile.layout.size_bytes
            if tile.layout.banked:
                self.slots[tile] = Slots(start, start + plan.machine.bank_period_bytes // 2)
            elif tile is tiles[-1]:
                self.slots[tile] = Slots(start, end - size if tile.slots == 2 else start)
            else:
                self.slots[tile] = Slots(end - size, end - size * tile.slots)
                end -= size * tile.slots

    def extent(self, tile: Tile, offset: int) -> Extent:
        if not tile.layout.banked:
            return Extent(offset, offset + tile.layout.size_bytes, None)
        start = min(self.slots[tile])
        return Extent(start, start + 2 * tile.layout.size_bytes, int(offset != start))

    def busy_at_end(self) -> list[Extent]:
        """What the harts and the DMA may still use during the last step."""
        static = all(isinstance(bound, int) for bound in self.plan.workload.bounds)
        busy: list[Extent] = []
        for tile, slots in self.slots.items():
            last = [slots[(self.plan.epochs(tile) - 1) % 2]]
            offsets = last if static and not tile.form.operand.written else slots
            busy += (self.extent(tile, offset) for offset in offsets)
        return busy

    def start_early(self, tiles: Collection[Tile], busy: Sequence[Extent]) -> list[Tile]:
        """Those of `tiles` that can begin in a buffer outside `busy`, which they now do."""
        early: list[Tile] = []
        for tile in tiles:
            even, odd = self.slots[tile]
            for slots in (Slots(even, odd), Slots(odd, even)):
                if not any(self.extent(tile, slots.even).overlaps(other) for other in busy):
                    self.slots[tile] = slots
                    early.append(tile)
                    break
        return early
