"""Where in the scratch space the tiles of a dispatch go."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from snitch_isa.machine import Machine
from snitch_lowering.tiles.plan import Plan, Tile


class Slots(NamedTuple):
    """The buffers that a tile takes turns in, as bytes from the start of the scratch space."""

    start: int
    stride: int
    number: int
    phase: int = 0
    """The one that it is in first."""

    def offset(self, epoch: int) -> int:
        return self.start + (epoch + self.phase) % self.number * self.stride


class Placement:
    """The largest tile's buffers are spread over what the others, from the top down, leave.

    While one dispatch works on its last tile, one of them is then usually free for the first tile
    of the next.
    """

    def __init__(self, plan: Plan, area: range) -> None:
        self.plan = plan
        self._slots: dict[Tile, Slots] = {}
        end, beat = area.stop, Machine.dma_beat_bytes
        housed = (tile for tile in plan.tiles if tile not in plan.overlays)
        tiles = sorted(housed, key=lambda tile: tile.slots * tile.layout.size_bytes)
        for tile in tiles[:-1]:
            end -= tile.layout.size_bytes * tile.slots
            self._slots[tile] = Slots(end, tile.layout.size_bytes, tile.slots)
        for tile in tiles[-1:]:
            stride = (end - area.start - tile.layout.size_bytes) // max(1, tile.slots - 1)
            self._slots[tile] = Slots(area.start, stride // beat * beat, tile.slots)

    def slots(self, tile: Tile) -> Slots:
        if tile not in self.plan.overlays:
            return self._slots[tile]
        (ring,) = (slots for host, slots in self._slots.items() if host.form.busy)
        step, offset = self.plan.overlays[tile]
        return Slots(ring.offset(step) + offset, 0, 1)

    def extent(self, tile: Tile, epoch: int) -> range:
        offset = self.slots(tile).offset(epoch)
        return range(offset, offset + tile.layout.size_bytes)

    def busy_at_end(self) -> list[range]:
        """What the harts and the DMA may still use during the last step."""
        static = self.plan.workload.is_static
        busy: list[range] = []
        for tile in (tile for tile in self.plan.tiles if not self.plan.is_needed_first(tile)):
            last = [self.plan.epochs(tile) - 1]
            epochs = last if static and not tile.form.operand.written else range(tile.slots)
            busy += (self.extent(tile, epoch) for epoch in epochs)
        return busy

    def start_early(self, tiles: Collection[Tile], busy: Sequence[range]) -> list[Tile]:
        """Those of `tiles` that can begin in a buffer outside `busy`, which they now do."""
        early: list[Tile] = []
        for tile in tiles:
            for phase in range(tile.slots):
                mine = self.extent(tile, phase)
                if all(mine.stop <= other.start or other.stop <= mine.start for other in busy):
                    self._slots[tile] = self._slots[tile]._replace(phase=phase)
                    early.append(tile)
                    break
        return early
