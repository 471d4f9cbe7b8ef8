"""Turn the entry function into one that every cluster runs, with barriers of all clusters.

Each cluster runs its part of a `chip.divide`, and follows the control flow that leads to one. All
else that touches memory is the first cluster's, which posts in DRAM what the others need of it:

    run @small(%x)                     if cluster == 0 { run @small(%x); post (load %x); barrier }
    %n = load %x               ->      else            { barrier; %n = fetch }
    chip.divide { run @big(%n) }       run @big(%n)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.context import Context
from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    MemRefType,
    ModuleOp,
    TensorType,
    UnitAttr,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.aliasing import roots
from snitch_lowering.analysis.control_flow import blocks_of
from snitch_lowering.analysis.operations import (
    all_ops,
    find_ops,
    is_deeply_pure,
    is_memref,
    move,
    used_values,
)
from snitch_lowering.analysis.ranges import INDEX, INDEX_MAX
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.cluster.touches import Touch, Touches, conflict
from snitch_lowering.dialects import chip, cluster
from snitch_lowering.dialects.buffers import WORD_BYTES, buffer_type, in_tcdm
from snitch_lowering.dialects.nest import Size
from snitch_lowering.rewrite.globals import Globals
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.scratch import buffer_in
from snitch_lowering.target import target_of

ARRIVALS, MAILBOX = "__snitch_arrivals", "posted"

_POSTING = Touch(MAILBOX, range(INDEX_MAX), writes=True, first_only=True)
_FETCHING = _POSTING._replace(writes=False, first_only=False)
"""Each place that posts has a mailbox of its own, so only a loop brings these two together."""

Pending = frozenset[Touch]
"""What some cluster may have done since the last barrier of all."""


def cluster_number(builder: IndexBuilder, op: Operation) -> Size:
    if (machine := target_of(op).machine).clusters == 1:
        return 0
    hart = builder.assume(builder.emit(chip.HartIdOp()), most=machine.clusters * machine.harts - 1)
    return builder.div(hart, machine.harts)


class _Assigner:
    def __init__(self, module: ModuleOp, function: func.FuncOp) -> None:
        self.globals, self.touches = Globals(function), Touches(module)
        self.clusters = target_of(module).machine.clusters
        self.written = self.touches.written_roots(function)
        self._ops = list(function.body.ops)[:-1]
        builder = IndexBuilder(InsertPoint.at_start(function.body.block))
        self.number = cluster_number(builder, module)
        is_first = arith.CmpiOp(builder.value(self.number), builder.value(0), "eq")
        self._is_first = builder.insert(is_first)

    @cached_property
    def _counter(self) -> tuple[SSAValue, SSAValue]:
        """With this cluster's weight."""
        builder = IndexBuilder(InsertPoint.after(self._is_first))
        weight = builder.select(self._is_first.result, chip.first_weight(self.clusters), 1)
        zero = DenseIntOrFPElementsAttr.from_list(TensorType(i32, [1]), [0])
        counter = self.globals.add(ARRIVALS, buffer_type(i32, 1), zero)
        return builder.emit(counter), builder.value(weight)

    def _barrier(self, point: InsertPoint) -> None:
        Rewriter.insert_op(chip.BarrierOp(*self._counter), point)

    def _ordered(self, op: Operation, pending: Pending, touches: Pending) -> Pending:
        """Put a barrier before the op if it needs one. Gives what is pending after it."""
        if not conflict(pending, touches):
            return pending | touches
        self._barrier(InsertPoint.before(op))
        return touches

    def _is_free(self, op: Operation) -> bool:
        """Whether every cluster can do it for itself, at any time."""
        if isinstance(op, memref.LoadOp):
            found = roots(op.memref)
            return bool(found) and self.written.isdisjoint(found) and not in_tcdm(op.memref)
        is_lookup = isinstance(op, memref.GetGlobalOp)
        return is_lookup or (is_deeply_pure(op) and not find_ops(op, scf.ForOp, scf.WhileOp))

    def function_body(self) -> None:
        """What follows the last division, failed checks too, concerns the first cluster alone."""
        ops = self._ops
        end = max((n + 1 for n, op in enumerate(ops) if find_ops(op, chip.DivideOp)), default=0)
        self._first_only(ops[end:], self._shared(ops[:end], frozenset()))

    def _shared(self, ops: Sequence[Operation], pending: Pending) -> Pending:
        stretch: list[Operation] = []
        results: set[SSAValue] = set()
        for op in ops:
            if find_ops(op, chip.DivideOp, cluster.CheckOp):
                pending = self._common(op, self._first_only(stretch, pending))
                stretch, results = [], set()
            elif not (self._is_free(op) and results.isdisjoint(used_values(op))):
                stretch.append(op)
                results.update(op.results)
            elif stretch:
                move(op, InsertPoint.before(stretch[0]))
        return self._first_only(stretch, pending)

    def _common(self, op: Operation, pending: Pending) -> Pending:
        if isinstance(op, chip.DivideOp):
            pending = self._ordered(op, pending, self.touches.of(op))
            self._inline(op)
            return pending
        if isinstance(op, scf.IfOp):
            sides = [self._shared(list(block.ops)[:-1], pending) for block in blocks_of(op)]
            return frozenset().union(*sides, pending if len(sides) == 1 else ())
        after = pending
        if op.regions:  # A loop, whose body also follows itself.
            pending |= self.touches.of(op) | {_FETCHING}
        for block in blocks_of(op):
            after |= (pending := self._shared(list(block.ops)[:-1], pending))
        return after

    def _inline(self, divide: chip.DivideOp) -> None:
        builder, body = IndexBuilder(InsertPoint.before(divide)), divide.body.block
        with builder.when(builder.less(self.number, divide.clusters.value.data)):
            Rewriter.inline_block(body, builder.point, [builder.value(self.number)])
        if isinstance(branch := divide.prev_op, scf.IfOp):
            branch.attributes[cluster.VERSIONS_ATTRIBUTE] = UnitAttr()
        Rewriter.erase_op(divide)

    def _first_only(self, stretch: Sequence[Operation], pending: Pending) -> Pending:
        """Put the ops under a branch that gives all clusters the results that are used later."""
        if not stretch:
            return pending
        inside = {inner for op in stretch for inner in all_ops(op)}
        results = (result for op in stretch for result in op.results)
        posted = [r for r in results if any(use.operation not in inside for use in r.uses)]
        touches = frozenset().union(*map(self.touches.of, stretch), [_POSTING] * bool(posted))
        pending = self._ordered(stretch[0], pending, touches)
        first, others = Block(), Block()
        types = [value.type for value in posted]
        branch = scf.IfOp(self._is_first.result, types, Region(first), Region(others))
        Rewriter.insert_op(branch, InsertPoint.before(stretch[0]))
        for op in stretch:
            move(op, InsertPoint.at_end(first))
        for value, result in zip(posted, branch.results, strict=True):
            value.replace_uses_with_if(result, lambda use: use.operation not in inside)
        fetched = self._post(posted, first, others) if posted else []
        first.add_op(scf.YieldOp(*posted))
        others.add_op(scf.YieldOp(*fetched))
        return frozenset() if posted else pending

    def _post(self, values: Sequence[SSAValue], first: Block, others: Block) -> list[SSAValue]:
        lookup = self.globals.add(MAILBOX, buffer_type(i64, len(values)))
        sender, receiver = (IndexBuilder(InsertPoint.at_end(block)) for block in (first, others))
        mailboxes = {side: side.emit(lookup.clone()) for side in (sender, receiver)}

        def cell(side: IndexBuilder, place: int, type_: Attribute) -> SSAValue:
            element = INDEX if isinstance(type_, MemRefType) else type_
            return buffer_in(side, mailboxes[side], place * WORD_BYTES, element)

        for place, value in enumerate(values):
            sent = sender.emit(cluster.AddressOfOp(value)) if is_memref(value) else value
            target = cell(sender, place, value.type)
            sender.insert(memref.StoreOp.get(sent, target, [sender.value(0)]))
        self._barrier(sender.point)
        self._barrier(receiver.point)
        fetched: list[SSAValue] = []
        for place, value in enumerate(values):
            source = cell(receiver, place, value.type)
            got = receiver.emit(memref.LoadOp.get(source, [receiver.value(0)]))
            is_buffer = is_memref(value)
            fetched.append(receiver.emit(cluster.BufferAtOp(got, value.type)) if is_buffer else got)
        return fetched


@dataclass(frozen=True)
class AssignClustersPass(ModulePass):
    """Give each cluster its parts, and the first one the rest. One cluster alone needs no change.

    A barrier of all clusters goes before whatever may touch bytes of DRAM that another cluster has
    touched since the last one, if either writes them.
    """

    name = "assign-clusters"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if target_of(op).machine.clusters > 1:
            _Assigner(op, entry_function(op)).function_body()
