"""The DMA hart's part of a dispatch: fetch the coming tiles and store the finished ones."""

from collections.abc import Collection, Iterable, Sequence

from xdsl.ir import SSAValue

from snitch_lowering.cluster.copies import Load
from snitch_lowering.cluster.transfers import Transfers
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size
from snitch_lowering.tiles.plan import Tile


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

    def _load(self, tile: Tile, step: Size) -> Load:
        position = self.steps.position(step, self.plan.order)
        return self.transfers.load(tile, position)

    def load_first(self, tiles: Collection[Tile]) -> None:
        for tile in tiles:
            self._load(tile, 0).start(self.code)

    def store_last(self) -> None:
        for tile in self.stored:
            self._load(tile, self.code.sub(self.total, 1)).copy.backwards().start(self.code)

    def _at_changes(self, tiles: Iterable[Tile], step: Size) -> Iterable[Tile]:
        """Each tile in turn, building code that runs if its content is new in `step`."""
        code = self.code
        for tile in tiles:
            period = self.steps.count(self.plan.order[tile.level + 1 :])
            with code.when(code.equal(code.rem(step, period), 0)):
                yield tile

    def serve(self) -> None:
        """From after the first loads until the harts are in the last step.

        The barrier of step s tells the harts that its tiles have arrived. With two buffers it also
        tells us that they have left step s - 1, whose buffer step s + 1 takes. In a ring they keep
        the FPU running, and say so by a second barrier once they have launched step s.
        """
        code, plan, ahead = self.code, self.plan, self.plan.scheme.buffers - 1
        changing = [tile for tile in self.loaded if tile.level >= 0]
        inputs = [tile for tile in changing if not tile.form.is_stored]
        updated = [tile for tile in changing if tile.form.is_stored]
        leaving = [tile for tile in self.stored if tile.level >= 0]
        last = [tile for tile in plan.tiles if tile.form.is_loaded and tile not in self.loaded]
        first_id = self._fill_ring(inputs) if plan.scheme.is_ring else None
        with code.loop(0, self.total) as step:
            coming = code.add(step, ahead)
            more = code.less(coming, self.total)
            # The engine may be idle from the wait to the next launch, so this is worked out ahead.
            ready = {tile: self._load(tile, coming) for tile in inputs[:1]}
            if plan.uses_dma and first_id is None:
                code.insert(cluster.DmaWaitOp())
            code.insert(cluster.BarrierOp())
            with code.when(bool(inputs) and more):
                for tile in self._at_changes(inputs, coming):
                    (ready.get(tile) or self._load(tile, coming)).start(code)
            with code.when(bool(last) and code.equal(coming, self.total)):
                self.load_first(last)
            with code.when(bool(leaving) and code.less(0, step)):
                for tile in self._at_changes(leaving, step):
                    previous = code.assume(code.sub(step, 1))
                    self._load(tile, previous).copy.backwards().start(code)
            with code.when(bool(updated) and more):
                code.insert(cluster.DmaWaitOp())  # Their buffers were still being stored.
                for tile in self._at_changes(updated, coming):
                    self._load(tile, coming).start(code)
            if first_id is not None:
                with code.when(code.less(following := code.add(step, 1), self.total)):
                    code.insert(cluster.DmaWaitOp(code.value(code.add(first_id, following))))
                    code.insert(cluster.BarrierOp())
        if last:
            code.insert(cluster.DmaWaitOp())

    def _fill_ring(self, tiles: Sequence[Tile]) -> SSAValue:
        """Gives the id of step 0's transfer. Each later step is one transfer, with the next id."""
        (ring,), code = tiles, self.code
        code.insert(cluster.DmaWaitOp())
        first_id = code.emit(cluster.DmaCompletedOp())
        for step in range(1, ring.slots - 1):
            self._load(ring, step).start(code)
        code.insert(cluster.BarrierOp())  # The operands that are kept whole have arrived.
        code.insert(cluster.BarrierOp())  # So has step 0's tile.
        return first_id
