"""Group neighbouring nests that can share one tile loop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.aliasing import Effects, effects
from snitch_lowering.analysis.control_flow import blocks_of
from snitch_lowering.analysis.operations import find_ops, move
from snitch_lowering.analysis.ranges import facts
from snitch_lowering.analysis.sizes import nominal, polynomial
from snitch_lowering.dialects.buffers import in_tcdm, static_bytes
from snitch_lowering.dialects.cluster import VERSIONS_ATTRIBUTE, DispatchOp
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.reindex import kept_loops, reindex, transposes
from snitch_lowering.rewrite.scratch import available_bytes
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.schedule.workload import Workload
from snitch_lowering.target import Target, target_of

_DISPATCH_CYCLES = 300
"""What it costs to start another dispatch: transfers, barriers and cold code."""

_TUNED_CYCLES = 4000
"""A contraction with more work than this keeps all its parallel loops for tiles and harts."""

_MOST_NESTS = 24

_ROW_LIMITS = (512, 384, 256, 192, 128, 96, 64, 48, 32)
"""Rows of dynamic length share a tile loop up to the first of these lengths that fits."""


@dataclass(frozen=True)
class Group:
    nests: tuple[tuple[NestSummary, tuple[int, ...]], ...]
    """Each with its loops that are the shared ones."""

    @staticmethod
    def of(nest: NestSummary) -> Group:
        return Group(((nest, tuple(d for d, flag in enumerate(nest.parallel) if flag)),))

    @property
    def shared(self) -> int:
        return len(self.nests[0][1])

    def keeping(self, shared: Sequence[int]) -> Group:
        return Group(tuple((nest, tuple(loops[s] for s in shared)) for nest, loops in self.nests))

    def effects(self) -> Effects:
        found = Effects()
        for nest, _ in self.nests:
            found.add(nest.effects)
        return found

    def harts(self, target: Target) -> int:
        """A loop that is known to be short is taken at its shortest."""
        (nest, loops), harts = self.nests[0], target.compute_harts
        bounds = (nest.bounds[d] for d in loops)
        sizes = (max(1, facts(n).least) if facts(n).most < harts else nominal(n) for n in bounds)
        return min(harts, prod(sizes))

    def cycles(self, target: Target) -> float:
        work = sum(nest.work_cycles for nest, _ in self.nests)
        return work / self.harts(target) + _DISPATCH_CYCLES


def _walk_alike(first: Group, a: int, second: Group, b: int) -> bool:
    """Whether shared loop `a` of one group and `b` of the other move alike through shared data."""
    (x, x_loops), (y, y_loops) = first.nests[0], second.nests[0]
    if polynomial(x.bounds[x_loops[a]]) != polynomial(y.bounds[y_loops[b]]):
        return False
    return all(
        polynomial(p.strides[x_loops[a]]) == polynomial(q.strides[y_loops[b]])
        for x, x_loops in first.nests
        for y, y_loops in second.nests
        for i, p in enumerate(x.accesses)
        for j, q in enumerate(y.accesses)
        if p.buffer is q.buffer and (i >= x.input_count or j >= y.input_count)
    )


def _unions(first: Group, second: Group) -> Iterator[Group]:
    """The two as one group: with as many shared loops as match, and failing that with none."""
    pairs: dict[int, int] = {}
    for a in range(first.shared):
        free = (b for b in range(second.shared) if b not in pairs.values())
        if (match := next((b for b in free if _walk_alike(first, a, second, b)), None)) is not None:
            pairs[a] = match
    if pairs:
        yield Group(first.keeping(list(pairs)).nests + second.keeping(list(pairs.values())).nests)
    yield Group(first.keeping(()).nests + second.keeping(()).nests)


class Former:
    def __init__(self, module: ModuleOp, open_rows: bool) -> None:
        """With `open_rows`, nests may also join over rows whose length only the run will tell."""
        self.module, self.target = module, target_of(module)
        self.shortest_limit = _ROW_LIMITS[-1] if open_rows else None
        # The rest may go to buffers that stay in the TCDM between dispatches.
        self.tile_bytes = available_bytes(module) * 3 // 5

    def join(self, first: Group, second: Group) -> Group | None:
        if len(first.nests) + len(second.nests) > _MOST_NESTS:
            return None
        apart = first.cycles(self.target) + second.cycles(self.target)
        unions = (union for union in _unions(first, second) if union.cycles(self.target) <= apart)
        return next(filter(self._is_sound, unions), None)

    def _is_sound(self, group: Group) -> bool:
        """Whether the shared iterations are independent, and the tiles will fit and run well."""
        nests = [nest for nest, _ in group.nests]
        tuned = [n for n in nests if n.is_contraction and n.work_cycles > _TUNED_CYCLES]
        if len(tuned) > 1 or any(sum(nest.parallel) > group.shared for nest in tuned):
            return False
        if any(transposes(nest.op) for nest in nests) and any(
            n.lanes > 1 and not all(n.parallel) for n in nests
        ):
            return False  # The reduction's layout would leave the transposing to the DMA.
        workload = Workload(group.nests)
        longest = self.shortest_limit if group.shared else None
        if workload.tile_bytes(group.harts(self.target), longest) > self.tile_bytes:
            return False
        aliased = workload.aliased()
        if not all(operand.exists for operand in aliased):
            return False
        if group.shared == 0:
            return True
        scatters = any(nest.payload_effects.writes for nest in nests)
        # Those are worked on in place, which is fast only if they stay in the TCDM.
        near = all(self._stays_in_tcdm(operand.buffer) for operand in aliased)
        gathers = aliased and any(nest.payload_effects.reads for nest in nests)
        return near and not scatters and not gathers and workload.rows_are_apart(aliased)

    def _stays_in_tcdm(self, buffer: SSAValue) -> bool:
        small = 0 < 4 * static_bytes(buffer) <= self.tile_bytes
        return in_tcdm(buffer) or (small and isinstance(buffer.owner, memref.AllocOp))

    def form(self, block: Block) -> None:
        _sink_fills(block)
        group: Group | None = None
        for op, unit in self._units(block):
            if unit is None:
                for inner in () if type(op) is DispatchOp else blocks_of(op):
                    self.form(inner)
            elif (joined := unit if group is None else self.join(group, unit)) is not None:
                group = joined
                continue
            # Dispatches go where their last nest was, so what is skipped here ends up before them.
            in_the_way = unit.effects() if unit is not None else effects(op)
            skips = unit is None or all(nest.is_scalar for nest, _ in unit.nests)
            if group is not None and (not skips or in_the_way.conflicts_with(group.effects())):
                self._close(group)
                group = unit
            elif unit is not None:
                self._close(unit)
        if group is not None:
            self._close(group)

    def _units(self, block: Block) -> Iterator[tuple[Operation, Group | None]]:
        """Each op, with its group if it is a nest. Fills come with the nest that they prepare."""
        fills: list[Group] = []
        for op in list(block.ops):
            if not isinstance(op, NestOp):
                yield op, None
                continue
            unit = Group.of(NestSummary(op, self.target))
            if _is_fill(op) and isinstance(op.next_op, NestOp):
                fills.append(unit)
                continue
            while fills and (joined := self._prepared(fills[-1], unit)) is not None:
                unit = joined
                fills.pop()
            yield from ((fill.nests[0][0].op, fill) for fill in fills)
            fills.clear()
            yield op, unit

    def _prepared(self, fill: Group, unit: Group) -> Group | None:
        return self.join(fill, unit) if fill.effects().conflicts_with(unit.effects()) else None

    def _close(self, group: Group) -> None:
        nests = [nest for nest, _ in group.nests]
        last = nests[-1].op
        for nest in nests[:-1]:
            move(nest.op, InsertPoint.before(last))
        if all(nest.is_scalar for nest in nests):
            return
        workload = Workload(group.nests)
        if len(nests) > 1 and workload.tile_bytes(group.harts(self.target)) > self.tile_bytes:
            self._close_in_versions(group, workload)
        else:
            _wrap(group)

    def _close_in_versions(self, group: Group, workload: Workload) -> None:
        """The nests share a tile loop if their rows turn out to fit, and else run in turn."""
        rows = group.harts(self.target)
        limit = next(n for n in _ROW_LIMITS if workload.tile_bytes(rows, n) <= self.tile_bytes)
        builder = IndexBuilder(InsertPoint.after(group.nests[-1][0].op))
        lengths = dict.fromkeys(workload.bounds[d] for d in workload.open_rows)
        fits = builder.all(*(builder.less(length, limit + 1) for length in lengths))
        together, apart = Block(), Block()
        branch = builder.insert(scf.IfOp(builder.flag(fits), [], Region(together), Region(apart)))
        branch.attributes[VERSIONS_ATTRIBUTE] = UnitAttr()
        builder.point = InsertPoint.at_end(together)
        limited: list[tuple[NestSummary, tuple[int, ...]]] = []
        for (nest, shared), member in zip(group.nests, workload.members, strict=True):
            loops = [
                loop._replace(bound=builder.assume(loop.bound, most=limit))
                if d in workload.open_rows
                else loop
                for d, loop in zip(member.loops, kept_loops(nest.op), strict=True)
            ]
            copy = reindex(builder.insert(nest.op.clone()), loops)
            limited.append((NestSummary(copy, self.target), shared))
            nest.op.detach()
            apart.add_op(nest.op)
        together.add_op(scf.YieldOp())
        apart.add_op(scf.YieldOp())
        _wrap(Group(tuple(limited)))
        Former(self.module, open_rows=False).form(apart)


def _wrap(group: Group) -> None:
    """Put the nests into a dispatch, each with the shared loops first, then its parallel ones."""
    dispatch = DispatchOp(group.shared, Block())
    Rewriter.insert_op(dispatch, InsertPoint.after(group.nests[-1][0].op))
    for nest, shared in group.nests:
        loops = kept_loops(nest.op)
        own = sorted(set(range(len(loops))) - set(shared), key=lambda d: (not loops[d].parallel, d))
        order = [*shared, *own]
        op = nest.op if order == sorted(order) else reindex(nest.op, [loops[d] for d in order])
        op.detach()
        dispatch.body.block.add_op(op)


def _is_fill(nest: NestOp) -> bool:
    """Whether it only sets its output, to a scalar or to a broadcast of a smaller input."""
    if len(nest.output_buffers) != 1 or nest.element_arguments[-1].first_use is not None:
        return False
    if nest.input_buffers:
        return len(nest.payload.ops) == 1 and all(0 in access.strides for access in nest.inputs)
    return effects(nest, nest_operands=False) == Effects()


def _sink_fills(block: Block) -> None:
    """Move each fill down to the first op that has to come after it."""
    waiting: dict[NestOp, Effects] = {}
    for op in list(block.ops):
        if (touched := effects(op)) == Effects():
            continue
        for fill in [fill for fill, own in waiting.items() if own.conflicts_with(touched)]:
            fill.detach()
            block.insert_op_before(fill, op)
            del waiting[fill]
        if isinstance(op, NestOp) and _is_fill(op):
            waiting[op] = touched


@dataclass(frozen=True)
class FormDispatchesPass(ModulePass):
    """Wrap nests in `cluster.dispatch`, as many together as is legal and pays.

    Two groups join on the parallel loops along which every buffer that passes between them is
    walked alike. That covers a fill, a product and its epilogue, and a chain over rows such as
    softmax. Groups that touch only a few elements stay bare, as scalar code.
    """

    name = "form-dispatches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for nest in find_ops(op, NestOp):
            if any(isinstance(bound, int) and bound <= 0 for bound in nest.bounds):
                Rewriter.erase_op(nest)
        former = Former(op, open_rows=not target_of(op).trace)
        for function in op.ops:
            if isinstance(function, func.FuncOp):
                former.form(function.body.block)
