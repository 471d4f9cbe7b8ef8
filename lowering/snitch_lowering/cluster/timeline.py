"""One dispatch after another on both kinds of hart, with the waits and barriers between them."""

from collections.abc import Iterable, Mapping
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
from snitch_lowering.dialects import chip, cluster
from snitch_lowering.dialects.buffers import element_type, in_tcdm, static_bytes
from snitch_lowering.dialects.nest import Size
from snitch_lowering.errors import CompileError
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.scratch import buffer_in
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


def _looked_up(code: IndexBuilder, image: memref.GlobalOp) -> SSAValue:
    return code.emit(memref.GetGlobalOp(image.sym_name.data, image.type))


def _read_for(tile: Tile, sources: Mapping[SSAValue, SSAValue]) -> list[SSAValue]:
    """The caller's buffers that loading the tile reads."""
    operand = tile.form.operand
    return [sources[each] for each in (operand.rows.operands if operand.rows else [operand.buffer])]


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
        written: frozenset[Root],
    ) -> None:
        """`written` is all that the function writes in DRAM."""
        self.written = written
        self.compute, self.dma, self.hart = compute, dma, hart
        self.scratch, self.area, self.images = scratch, area, images
        self.shared = SharedCode(images.module)
        self.trace = target_of(images.module).trace
        self._running: Running | None = None
        self._storing = False
        """The DMA may be at work."""
        self.reading = False
        """Since the last barrier, harts have read the area that tiles go to."""
        self.meeting: chip.BarrierOp | None = None
        """A barrier of all clusters that is due before anything else touches DRAM."""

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

    def _meet(self) -> None:
        """The harts must be past a barrier, and learn of this one by the next."""
        if self.meeting is not None and self.dma is not None:
            self._wait()
            self.dma.insert(self.meeting.clone(self.dma.values))
        self.meeting = None

    def _is_steady(self, buffers: Iterable[SSAValue]) -> bool:
        """Whether they may be read ahead of the barrier of all clusters that is due, if one is."""
        shared = (roots(buffer) for buffer in buffers if not in_tcdm(buffer))
        return self.meeting is None or all(map(self.written.isdisjoint, shared))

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
        if self.reading or (stored and (self._storing or self.meeting is not None)):
            self._wait()
            if stored:
                self._meet()
            self.barrier()
        if running is not None:
            self.mark(cluster.END_MARK, running.number)

    def settle(self) -> None:
        """Let all work so far end, and every hart know it."""
        self._finish(stored=True)

    def begin(self, number: int | None) -> None:
        """Settle, and mark a branch. A wait for other clusters counts for some dispatch."""
        waits = self._running is None and self.meeting is not None
        self.mark(cluster.BEGIN_MARK, number if waits else None)
        self.settle()
        self.mark(cluster.BEGIN_MARK, None if waits else number)

    def _fetch_ahead(self, side: DmaSide, sources: Mapping[SSAValue, SSAValue]) -> list[Tile]:
        """Load first tiles during the running dispatch's last step, where nothing is in the way."""
        if (running := self._running) is None:
            return []
        ready = [
            tile
            for tile in side.loaded
            if all(running.written.isdisjoint(roots(each)) for each in _read_for(tile, sources))
            and self._is_steady(_read_for(tile, sources))
        ]
        early = side.steps.placement.start_early(ready, running.placement.busy_at_end())
        if early:
            self._wait()
            side.load_first(early)
        return early

    def _image(self, code: HartCode, plan: Plan, tile: Tile, constant: SSAValue) -> SSAValue:
        """The tiles of a constant, or of this cluster's part of one."""
        moves: list[tuple[SSAValue, int]] = []
        if isinstance(part := constant.owner, chip.PartOp):
            constant, moves = part.buffer, part.moves
        if not isinstance(lookup := constant.owner, memref.GetGlobalOp):
            cause = "the dispatch expects a constant global for an argument"
            raise CompileError.at(plan.workload.main.nest.op, cause)
        parts = [(range(facts(n).least, facts(n).most + 1), step) for n, step in moves]
        image = _looked_up(code, self.images.of(plan, tile, lookup, parts))
        offset: Size = 0
        size = static_bytes(image)
        for (coordinate, _), (coordinates, _) in zip(moves, parts, strict=True):
            size //= len(coordinates)
            offset = code.add(
                offset, code.mul(code.sub(code.own(coordinate), coordinates[0]), size)
            )
        return image if offset == 0 else buffer_in(code, image, offset, element_type(image))

    def _bind(
        self, code: HartCode, run: cluster.RunOp, function: func.FuncOp, placement: Placement
    ) -> Binding:
        images: dict[Tile, SSAValue] = {}
        for tile in placement.plan.tiles if code is self.dma else ():
            operand = tile.form.operand
            if operand.padding is not None:
                images[tile] = _looked_up(code, self.images.filled(operand.padding.value))
            elif tile.form.constant:
                constant = run.arguments[function.args.index(operand.buffer)]
                images[tile] = self._image(code, placement.plan, tile, constant)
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
        waits = self._storing or self.meeting is not None
        barriers = side is not None and (waits or plan.uses_dma or bool(plan.order))
        # Runs share code only if they start in the same buffers.
        key = (function, barriers, *map(placement.slots, plan.tiles)) if shared else None
        if side is not None and binding is not None and barriers:
            self._wait()
            steady = [tile for tile in late if self._is_steady(_read_for(tile, sources))]
            side.load_first(steady)
            self._meet()
            side.load_first([tile for tile in late if tile not in steady])
            if key is not None and plan.order:
                self.shared.emit(side.code, binding, ("dma", key), lambda *a: _dma_side(*a).serve())
            else:
                side.serve()
            self._storing = any(tile.level >= 0 for tile in side.stored)
        binding = self._bind(self.compute, run, function, placement)
        self.shared.emit(self.compute, binding, key, partial(self._compute_side, barriers=barriers))
        writes = effects(function).writes
        written = (source for argument, source in sources.items() if argument in writes)
        self._running = Running(number, frozenset().union(*map(roots, written)), placement, side)
        for tile in (
            tile for tile in plan.tiles if tile not in plan.overlays and number is not None
        ):
            role = "output" if tile.form.operand.written else "input"
            name = f"{role} {plan.workload.operands.index(tile.form.operand)}"
            for extent in (placement.extent(tile, epoch) for epoch in range(tile.slots)):
                place = {"offset": extent.start, "bytes": len(extent), "dispatch": number}
                record(run, "tcdm", name=name, **place)
