"""One dispatch after another on both kinds of hart, with the waits and barriers between them."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from snitch_lowering.analysis.aliasing import Effects, effects, roots
from snitch_lowering.cluster.compute_side import ComputeSide
from snitch_lowering.cluster.dma_side import DmaSide
from snitch_lowering.cluster.images import Images
from snitch_lowering.cluster.placement import Placement
from snitch_lowering.cluster.plan import Plan, Tile
from snitch_lowering.cluster.steps import HartCode, Steps
from snitch_lowering.cluster.transfers import Transfers
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size
from snitch_lowering.target import record, target_of


@dataclass(frozen=True)
class Running:
    """A dispatch whose last step the harts may still be in."""

    number: int | None
    effects: Effects
    placement: Placement
    dma: DmaSide | None


class Sequencer:
    """Without a DMA code there is just one hart, and nothing to wait for."""

    def __init__(
        self,
        compute: HartCode,
        dma: HartCode | None,
        hart: Size,
        scratch: SSAValue,
        area: range,
        images: Images,
    ) -> None:
        self.compute, self.dma, self.hart = compute, dma, hart
        self.scratch, self.area, self.images = scratch, area, images
        self.trace = target_of(images.module).trace
        self._running: Running | None = None
        self._storing = False
        """The DMA may be at work."""
        self.reading = False
        """Since the last barrier, harts have read the area that tiles go to."""

    def barrier(self) -> None:
        if self.dma is not None:
            self.compute.insert(cluster.BarrierOp())
            self.dma.insert(cluster.BarrierOp())
        self.reading = False

    def mark(self, prefix: str, number: int | None) -> None:
        if number is not None:
            self.compute.insert(cluster.MarkOp(f"{prefix}{number}"))

    def _wait(self) -> None:
        if self._storing and self.dma is not None:
            self.dma.insert(cluster.DmaWaitOp())
        self._storing = False

    def _finish(self, stored: bool = False) -> None:
        """End the running dispatch: its last tiles are on their way or, if `stored`, there."""
        running, self._running = self._running, None
        if running is not None:
            if self.dma is not None and running.placement.plan.scheme.flowing:
                self.dma.insert(cluster.BarrierOp())  # The harts share the epilogues out anew.
            self.barrier()
            if running.dma is not None and running.dma.stored:
                running.dma.store_last()
                self._storing = True
        if self.reading or (stored and self._storing):
            self._wait()
            self.barrier()
        if running is not None:
            self.mark(cluster.END_MARK, running.number)

    def settle(self) -> None:
        """Let all work so far end, and every hart know it."""
        self._finish(stored=True)

    def _fetch_ahead(self, side: DmaSide) -> list[Tile]:
        """Load first tiles during the running dispatch's last step, where nothing is in the way."""
        if (running := self._running) is None:
            return []
        ready = [
            tile
            for tile in side.loaded
            if running.effects.writes.isdisjoint(roots(tile.form.operand.buffer))
        ]
        early = side.steps.placement.start_early(ready, running.placement.busy_at_end())
        if early:
            self._wait()
            side.load_first(early)
        return early

    def run(self, dispatch: cluster.DispatchOp, number: int | None, plan: Plan) -> None:
        """A version of a dispatch has no number: the branch around it is timed."""
        if self.trace:
            self.settle()
        placement = Placement(plan, self.area)
        side, late = None, list[Tile]()
        if self.dma is not None:
            side = DmaSide(Transfers(Steps(self.dma, placement), self.scratch, self.images))
            early = self._fetch_ahead(side)
            late = [tile for tile in side.loaded if tile not in early]
        self._finish()
        self.mark(cluster.BEGIN_MARK, number)
        barriers = side is not None and (self._storing or plan.uses_dma or bool(plan.order))
        if side is not None and barriers:
            self._wait()
            side.load_first(late)
            side.serve()
            self._storing = any(tile.level >= 0 for tile in side.stored)
        ComputeSide(Steps(self.compute, placement), self.scratch, self.hart, barriers).emit()
        self._running = Running(number, effects(dispatch), placement, side)
        for tile in (
            tile for tile in plan.tiles if tile not in plan.overlays and number is not None
        ):
            role = "output" if tile.form.operand.written else "input"
            name = f"{role} {plan.workload.operands.index(tile.form.operand)}"
            for extent in (placement.extent(tile, epoch) for epoch in range(tile.slots)):
                place = {"offset": extent.start, "bytes": len(extent), "dispatch": number}
                record(dispatch, "tcdm", name=name, **place)
