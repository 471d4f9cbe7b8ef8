"""The DMA hart's part of a dispatch: fetch the next tile and store the last one."""

from collections.abc import Collection, Iterable

from lowering.cluster.placement import Placement
from lowering.cluster.plan import Tile
from lowering.cluster.transfers import Copy, Transfers
from lowering.dialects import cluster
from lowering.dialects.nest import Size


class DmaSide:
    """Barrier number s tells the harts that step s has arrived, and us that they have left s - 1.

    A load is never queued behind a store, which can deadlock (docs/hardware.md#dma).
    """

    def __init__(self, transfers: Transfers, placement: Placement) -> None:
        self.transfers, self.placement = transfers, placement
        self.steps, self.program, self.plan = transfers.steps, transfers.program, transfers.plan
        tiles = sorted(self.plan.tiles, key=lambda tile: -tile.layout.size_bytes)
        self.loaded = [tile for tile in tiles if tile.form.is_loaded]
        self.stored = [tile for tile in tiles if tile.form.is_stored]
        self.total = self.steps.count(self.plan.order)

    def _copy(self, tile: Tile, step: Size) -> Copy:
        position = self.steps.position(step, self.plan.order)
        return self.transfers.inward(tile, self.placement.slots[tile], position)

    def load_first(self, tiles: Collection[Tile]) -> None:
        for tile in self.loaded:
            if tile in tiles:
                self._copy(tile, 0).start(self.program)

    def store_last(self) -> None:
        for tile in self.stored:
            self._copy(tile, self.program.sub(self.total, 1)).backwards().start(self.program)

    def _at_changes(self, tiles: Iterable[Tile], step: Size) -> Iterable[Tile]:
        """Each tile in turn, building code that runs if its content is new in `step`."""
        program = self.program
        for tile in tiles:
            period = self.steps.count(self.plan.order[tile.level + 1 :])
            with program.when(program.equal(program.rem(step, period), 0)):
                yield tile

    def loop(self) -> None:
        program = self.program
        changing = [tile for tile in self.loaded if tile.level >= 0]
        inputs = [tile for tile in changing if not tile.form.is_stored]
        updated = [tile for tile in changing if tile.form.is_stored]
        with program.loop(0, self.total) as step:
            following = program.add(step, 1)
            more = program.less(following, self.total)
            # The engine is idle from the wait to the next launch, so this is worked out ahead.
            ready = {tile: self._copy(tile, following) for tile in inputs[:1]}
            if self.plan.uses_dma:
                program.insert(cluster.DmaWaitOp())
            program.insert(cluster.BarrierOp())
            with program.when(bool(inputs) and more):
                for tile in self._at_changes(inputs, following):
                    (ready.get(tile) or self._copy(tile, following)).start(program)
            leaving = [tile for tile in self.stored if tile.level >= 0]
            with program.when(bool(leaving) and program.less(0, step)):
                for tile in self._at_changes(leaving, step):
                    previous = program.assume(program.sub(step, 1))
                    self._copy(tile, previous).backwards().start(program)
            with program.when(bool(updated) and more):
                program.insert(cluster.DmaWaitOp())  # Their buffers were still being stored.
                for tile in self._at_changes(updated, following):
                    self._copy(tile, following).start(program)
