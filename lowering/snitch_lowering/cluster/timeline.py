"""One dispatch after another on both kinds of hart, with the waits and barriers between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import func, memref
from xdsl.ir import SSAValue

from snitch_lowering.analysis.aliasing import Root, effects, roots
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.cluster.calls import Binding, SharedCode
from snitch_lowering.cluster.compute_side import ComputeSide
from snitch_lowering.cluster.dma_side import DmaSide
from snitch_lowering.cluster.images import Images
from snitch_lowering.cluster.placement import Placement
from snitch_lowering.cluster.steps import HartCode
from snitch_lowering.cluster.transfers import Transfers
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size
from snitch_lowering.errors import CompileError
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.target import record, target_of
from snitch_lowering.tiles.plan import Plan, Tile


@dataclass(frozen=True)
class Running:
    """A dispatch whose last step the harts may still be in."""

    number: int | None
    written: frozenset[Root]
    placement: Placement
    dma: DmaSide | None


def _dma_side(code: IndexBuilder, binding: Binding) -> DmaSide:
    return DmaSide(Transfers(binding.steps(code, floats=False), binding.scratch, binding.images))


class Timeline:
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
        self.shared = SharedCode(images.module)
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
            plan = running.placement.plan
            if self.dma is not None and plan.scheme.is_ring and plan.has_epilogues:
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

    def _fetch_ahead(self, side: DmaSide, sources: Mapping[SSAValue, SSAValue]) -> list[Tile]:
        """Load first tiles during the running dispatch's last step, where nothing is in the way."""
        if (running := self._running) is None:
            return []
        ready = [
            tile
            for tile in side.loaded
            if running.written.isdisjoint(roots(sources[tile.form.operand.buffer]))
        ]
        early = side.steps.placement.start_early(ready, running.placement.busy_at_end())
        if early:
            self._wait()
            side.load_first(early)
        return early

    def _bind(
        self, code: HartCode, run: cluster.RunOp, function: func.FuncOp, placement: Placement
    ) -> Binding:
        images: dict[Tile, SSAValue] = {}
        for tile in placement.plan.tiles if code is self.dma else ():
            operand = tile.form.operand
            if operand.padding is not None:
                image = self.images.filled(operand.padding.value)
            elif not tile.form.constant:
                continue
            elif isinstance(
                lookup := run.arguments[function.args.index(operand.buffer)].owner,
                memref.GetGlobalOp,
            ):
                image = self.images.of(placement.plan, tile, lookup)
            else:
                raise CompileError.at(run, "the dispatch expects a constant global for an argument")
            images[tile] = code.emit(memref.GetGlobalOp(image.sym_name.data, image.type))
        return Binding(function, placement, self.scratch, [*map(code.own, run.arguments)], images)

    def _compute_side(self, code: IndexBuilder, binding: Binding, barriers: bool) -> None:
        hart = self.hart
        if code is not self.compute and not isinstance(hart, int):
            hart = code.assume(code.emit(cluster.HartIdOp()), most=facts(hart).most)
        ComputeSide(binding.steps(code, floats=True), binding.scratch, hart, barriers).emit()

    def run(
        self,
        run: cluster.RunOp,
        function: func.FuncOp,
        plan: Plan,
        number: int | None,
        shared: bool,
    ) -> None:
        """A version of a dispatch has no number: the branch around it is timed."""
        if self.trace:
            self.settle()
        placement = Placement(plan, self.area)
        sources = dict[SSAValue, SSAValue](zip(function.args, run.arguments, strict=True))
        side, binding, late = None, None, list[Tile]()
        if self.dma is not None:
            side = _dma_side(self.dma, binding := self._bind(self.dma, run, function, placement))
            early = self._fetch_ahead(side, sources)
            late = [tile for tile in side.loaded if tile not in early]
        self._finish()
        self.mark(cluster.BEGIN_MARK, number)
        barriers = side is not None and (self._storing or plan.uses_dma or bool(plan.order))
        # Runs share code only if they start in the same buffers.
        key = (function, barriers, *map(placement.slots, plan.tiles)) if shared else None
        if side is not None and binding is not None and barriers:
            self._wait()
            side.load_first(late)
            if key is not None and plan.order:
                self.shared.emit(side.code, binding, ("dma", key), lambda *a: _dma_side(*a).serve())
            else:
                side.serve()
            self._storing = any(tile.level >= 0 for tile in side.stored)
        binding = self._bind(self.compute, run, function, placement)
        self.shared.emit(self.compute, binding, key, partial(self._compute_side, barriers=barriers))
        written = (sources[root] for root in effects(function).writes if root in sources)
        self._running = Running(number, frozenset().union(*map(roots, written)), placement, side)
        for tile in (
            tile for tile in plan.tiles if tile not in plan.overlays and number is not None
        ):
            role = "output" if tile.form.operand.written else "input"
            name = f"{role} {plan.workload.operands.index(tile.form.operand)}"
            for extent in (placement.extent(tile, epoch) for epoch in range(tile.slots)):
                place = {"offset": extent.start, "bytes": len(extent), "dispatch": number}
                record(run, "tcdm", name=name, **place)
