"""The DMA hart's part of a dispatch: fetch the coming tiles and store the finished ones."""

from collections.abc import Collection, Iterable

from snitch_lowering.cluster.plan import Tile
from snitch_lowering.cluster.transfers import Copy, Transfers
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size


class DmaSide:
    """A load is never queued behind a store, which can deadlock (docs/hardware.md#dma)."""

    def __init__(self, transfers: Transfers) -> None:
        self.transfers = transfers
        self.steps, self.code, self.plan = transfers.steps, transfers.code, transfers.plan
        tiles = sorted(self.plan.tiles, key=lambda tile: -tile.layout.size_bytes)
        self.loaded = [t for t in tiles if t.form.is_loaded and not self.plan.is_needed_last(t)]
        """The tiles that the first step needs."""
        self.stored = [tile for tile in tiles if tile.form.is_stored]
        self.total = self.steps.count(self.plan.order)

    def _copy(self, tile: Tile, step: Size) -> Copy:
        position = self.steps.position(step, self.plan.order)
        return self.transfers.inward(tile, position)

    def load_first(self, tiles: Collection[Tile]) -> None:
        for tile in tiles:
            self._copy(tile, 0).start(self.code)

    def store_last(self) -> None:
        for tile in self.stored:
            self._copy(tile, self.code.sub(self.total, 1)).backwards().start(self.code)

    def serve(self) -> None:
        """From after the first loads until the harts are in the last step."""
        if self.plan.scheme.flowing:
            self._flow()
        else:
            self._double_buffer()

    def _at_changes(self, tiles: Iterable[Tile], step: Size) -> Iterable[Tile]:
        """Each tile in turn, building code that runs if its content is new in `step`."""
        code = self.code
        for tile in tiles:
            period = self.steps.count(self.plan.order[tile.level + 1 :])
            with code.when(code.equal(code.rem(step, period), 0)):
                yield tile

    def _double_buffer(self) -> None:
        """Barrier s tells the harts that step s has arrived, and us that they have left s - 1."""
        code = self.code
        changing = [tile for tile in self.loaded if tile.level >= 0]
        inputs = [tile for tile in changing if not tile.form.is_stored]
        updated = [tile for tile in changing if tile.form.is_stored]
        with code.loop(0, self.total) as step:
            following = code.add(step, 1)
            more = code.less(following, self.total)
            # The engine is idle from the wait to the next launch, so this is worked out ahead.
            ready = {tile: self._copy(tile, following) for tile in inputs[:1]}
            if self.plan.uses_dma:
                code.insert(cluster.DmaWaitOp())
            code.insert(cluster.BarrierOp())
            with code.when(bool(inputs) and more):
                for tile in self._at_changes(inputs, following):
                    (ready.get(tile) or self._copy(tile, following)).start(code)
            leaving = [tile for tile in self.stored if tile.level >= 0]
            with code.when(bool(leaving) and code.less(0, step)):
                for tile in self._at_changes(leaving, step):
                    previous = code.assume(code.sub(step, 1))
                    self._copy(tile, previous).backwards().start(code)
            with code.when(bool(updated) and more):
                code.insert(cluster.DmaWaitOp())  # Their buffers were still being stored.
                for tile in self._at_changes(updated, following):
                    self._copy(tile, following).start(code)

    def _flow(self) -> None:
        """Stay two tiles ahead in a ring of three, so that the engine always has one queued.

        Each step has two barriers. The first says that its tile has arrived, and the second that
        the harts have read the tile before it, whose buffer the tile after the next one takes.
        """
        code = self.code
        (ring,) = (tile for tile in self.loaded if tile.level >= 0)
        code.insert(cluster.DmaWaitOp())
        before = code.emit(cluster.DmaCompletedOp())
        self._copy(ring, 1).start(code)
        code.insert(cluster.BarrierOp())

        def hand_over() -> None:
            code.insert(cluster.BarrierOp())
            code.insert(cluster.BarrierOp())

        steady = code.sub(self.total, 2)
        with code.loop(0, steady) as step:
            coming = self._copy(ring, code.add(step, 2))
            code.insert(cluster.DmaWaitOp(code.value(code.add(before, step))))
            hand_over()
            coming.start(code)
        code.insert(cluster.DmaWaitOp(code.value(code.add(before, steady))))
        hand_over()
        self.load_first([t for t in self.plan.tiles if t.form.is_loaded and t not in self.loaded])
        code.insert(cluster.DmaWaitOp())
        hand_over()
