"""Making one hart's accesses appear in program order, with as few waits as that takes.

The core runs ahead of its FPU and of the movers, and nothing orders their accesses
(docs/hardware.md#fences). A forward analysis keeps what may still be under way, and waits for it
only where the next access, barrier or return could tell.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_isa.machine import Machine
from snitch_lowering.analysis.calls import callees_first
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects import chip, cluster, stream
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.fpu import in_fp_register
from snitch_lowering.kernel.scopes import is_arithmetic, is_setting
from snitch_lowering.rewrite.index_builder import IndexBuilder


class Activity(NamedTuple):
    kind: str
    mover: int = -1


Pending = frozenset[Activity]

NOTHING: Pending = frozenset()
ACCESS = Activity("load or store")
TCDM_LOAD = Activity("load from the TCDM")
TCDM_STORE = Activity("store to the TCDM")
CALLER_STORE = Activity("store of the caller")
INTEGER_STORE = Activity("integer store")
QUEUED_PUSH = Activity("push that has not issued")
POPS = tuple(Activity("pop that has not issued", mover) for mover in range(Machine.streams))
WRITES = tuple(Activity("write job", mover) for mover in range(Machine.streams))

BY_FENCE: Pending = frozenset((ACCESS, TCDM_LOAD, TCDM_STORE, CALLER_STORE, INTEGER_STORE))
BY_FPU_FENCE: Pending = frozenset((QUEUED_PUSH, *POPS))
EVERYTHING: Pending = BY_FENCE | BY_FPU_FENCE | frozenset(WRITES)
OWN_WORK: Pending = EVERYTHING - {CALLER_STORE}

OFFLOAD_CHANNEL_DEPTH = 2
"""Instructions on their way from the core to the FPU and the movers (docs/hardware.md#frep)."""


_NO_HANDOVER_BEFORE = (cluster.BarrierOp, cluster.MarkOp, func.CallOp)


class Ordering(NamedTuple):
    waits_for: Pending = NOTHING
    starts: Pending = NOTHING


def _access_effect(op: memref.LoadOp | memref.StoreOp) -> Ordering:
    stores = isinstance(op, memref.StoreOp)
    integer = not in_fp_register(op.value if isinstance(op, memref.StoreOp) else op.res)
    # The core orders an integer access after FP ones, but not the other way round.
    waits_for, starts = set[Activity]() if integer else {INTEGER_STORE}, {ACCESS}
    if stores and integer:
        starts.add(INTEGER_STORE)
    if in_tcdm(op.memref):
        waits_for.update(WRITES, POPS if stores and integer else ())
        starts.add(TCDM_STORE if stores else TCDM_LOAD)
    return Ordering(frozenset(waits_for), frozenset(starts))


def _since_ring_barrier(op: Operation) -> list[Operation]:
    """The ops between the latest ring barrier in the block and `op`, and that, if there is one."""
    between: list[Operation] = []
    while (previous := op.prev_op) is not None and type(previous) not in _NO_HANDOVER_BEFORE:
        between.append(op := previous)
        if type(op) is cluster.RingBarrierOp:
            return between
    return []


def _launch_effect(op: stream.ConfigureOp) -> Ordering:
    mover = op.mover.value.data
    if op.register.value.data < stream.LAUNCH_WRITE:
        # What is handed over, the harts only read.
        stores = () if _since_ring_barrier(op) else (TCDM_STORE, CALLER_STORE)
        return Ordering(frozenset((*stores, *WRITES)), frozenset([POPS[mover]]))
    # A mover keeps its own jobs in order, once results of unequal latency cannot race to it.
    others = (write for write in WRITES if write.mover != mover)
    waits_for = frozenset((TCDM_LOAD, TCDM_STORE, CALLER_STORE, QUEUED_PUSH, POPS[mover], *others))
    return Ordering(waits_for, frozenset((QUEUED_PUSH, WRITES[mover])))


def _own_effect(op: Operation) -> Ordering:
    if type(op) in (stream.PopOp, stream.PushOp, scf.YieldOp):
        return Ordering()
    if type(op) is stream.ConfigureOp:
        if op.launches:
            return _launch_effect(op)
        pops = POPS if (mover := op.mover.value.data) == stream.ALL_MOVERS else [POPS[mover]]
        return Ordering(frozenset(pops if op.register.value.data == stream.REPEAT else ()))
    match op:
        case memref.LoadOp() | memref.StoreOp():
            return _access_effect(op)
        case cluster.RingBarrierOp() if op.release is not None:
            return Ordering(frozenset((TCDM_LOAD, *POPS)))
        case cluster.MarkOp():
            return Ordering(OWN_WORK if op.symbol.data.startswith(cluster.END_MARK) else NOTHING)
        case cluster.BarrierOp() | cluster.DmaStartOp() | chip.BarrierOp():
            return Ordering(EVERYTHING)
        case cluster.LinkedCallOp():
            return Ordering(EVERYTHING, BY_FENCE - {CALLER_STORE})
        case _:
            return Ordering()


class _Fencer:
    def __init__(self, callees: dict[func.CallOp, func.FuncOp]) -> None:
        self._callees = callees
        self._ops = cache(lambda block: [op for op in block.ops if not is_arithmetic(op)])
        self._effects: dict[Operation, Ordering] = {}
        self._fenced: dict[func.FuncOp, tuple[Pending, Pending]] = {}
        """What each callee allows to be under way when it starts, and may leave when it ends."""

    def effect(self, op: Operation) -> Ordering:
        """For an op with regions: all that it may wait for, and all that it may leave under way."""
        if type(op) is func.CallOp:
            op = self._callees[op]
        if op not in self._effects:
            waits_for, starts = (NOTHING, NOTHING) if op.regions else _own_effect(op)
            for block in (block for region in op.regions for block in region.blocks):
                left = NOTHING
                for inner in self._ops(block):
                    effect = self.effect(inner)
                    waits_for |= effect.waits_for
                    left = NOTHING if type(inner) is cluster.BarrierOp else left | effect.starts
                starts |= left
            self._effects[op] = Ordering(waits_for, starts)
        return self._effects[op]

    def run(self, block: Block, pending: Pending, in_section: bool = False) -> Pending:
        """In a section only a new repeat count waits: it would apply to words already fetched."""
        for op in self._ops(block):
            waits_for, starts = self.effect(op)
            waits_for = NOTHING if in_section and not is_setting(op) else waits_for
            before = InsertPoint.before(op)
            if type(op) is scf.IfOp:
                sides = (region.first_block or Block() for region in op.regions)
                pending = NOTHING.union(*(self.run(side, pending, in_section) for side in sides))
            elif type(op) is func.CallOp:
                pending = self._call(op, pending, starts)
            elif type(op) is stream.SectionOp:
                pending = _wait(before, pending, waits_for)
                self.run(op.body.block, pending, in_section=True)
                pending |= starts
                _dissolve(op)
            elif cluster.INDEPENDENT_ATTRIBUTE in op.attributes:
                pending = _wait(before, pending, waits_for)
                for region in op.regions:
                    self.run(region.block, pending | (starts & BY_FPU_FENCE), in_section)
                pending |= starts
            elif op.regions:
                # Wait once, before the loop, for what the loop does not start again.
                pending = _wait(before, pending, waits_for - starts) | starts
                for region in op.regions:
                    self.run(region.block, pending, in_section)
            elif type(op) is cluster.RingBarrierOp and op.release is not None:
                pending = _release(op, pending, waits_for)
            elif type(op) is stream.DisableOp:
                # No hart that goes on from here is known to have movers to ask.
                pending = _wait(before, pending, BY_FPU_FENCE)
                pending = _wait(InsertPoint.after(op), pending, frozenset(WRITES))
            elif waits_for or starts:
                pending = _wait(before, pending, waits_for) | starts
        return pending

    def _call(self, call: func.CallOp, pending: Pending, starts: Pending) -> Pending:
        """A callee is fenced for its first call, and for following itself. Other calls adapt."""
        if (callee := self._callees[call]) not in self._fenced:
            self._fenced[callee] = pending | starts, self.run(callee.body.block, pending | starts)
        allowed, left = self._fenced[callee]
        return left & (_wait(InsertPoint.before(call), pending, pending - allowed) | starts)


def _dissolve(section: stream.SectionOp) -> None:
    block, results = section.body.block, []
    if section.results:
        results = list(terminator(block).operands)
        block.erase_op(terminator(block))
    Rewriter.inline_block(block, InsertPoint.before(section))
    Rewriter.replace_op(section, [], results)


def _wait(point: InsertPoint, pending: Pending, wanted: Pending) -> Pending:
    """Insert the waits that end what is both pending and wanted. Gives what is still pending."""
    due = pending & wanted
    writes = [write for write in WRITES if write in due]
    waits: list[Operation] = []
    # A mover's status tells of its running job, which is the last one once the FPU has caught up.
    if due & BY_FPU_FENCE or (writes and QUEUED_PUSH in pending):
        waits.append(stream.FpuFenceOp())
        pending -= BY_FPU_FENCE
    if due & BY_FENCE:
        # Loads are long done when the FPU is; only stores make the core wait here.
        waits.insert(len(waits) if TCDM_STORE in pending else 0, cluster.FenceOp())
        pending -= BY_FENCE
    waits += [stream.WaitOp(write.mover) for write in writes]
    if waits:
        Rewriter.insert_op(waits, point)
    return pending.difference(writes)


def _release(barrier: Operation, pending: Pending, waits_for: Pending) -> Pending:
    """Wait until all but the latest nest have read their inputs, and let the FPU run on.

    A mover takes no setting while a job waits in it, so once it has taken one, only its latest job
    can be unfinished. The core knows that when it has sent more than the offload channel holds.
    """
    launches = [op for op in _since_ring_barrier(barrier) if isinstance(op, stream.ConfigureOp)]
    latest = NOTHING.union(*(_own_effect(op).starts for op in launches))
    point = InsertPoint.before(barrier)
    pending = _wait(point, pending, waits_for - latest)
    if pending & waits_for:
        build = IndexBuilder(point)
        for _ in range(OFFLOAD_CHANNEL_DEPTH + 1):
            build.insert(stream.ConfigureOp(stream.ALL_MOVERS, stream.READ_ONLY, build.value(0)))
    return pending


@dataclass(frozen=True)
class InsertFencesPass(ModulePass):
    """Order sections, scalar accesses, barriers and the return, and dissolve the sections."""

    name = "insert-fences"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        calls = callees_first(op)
        callees = {call: callee for each in calls.values() for call, callee in each.items()}
        fencer, called = _Fencer(callees), set(callees.values())
        for block in (function.body.block for function in calls if function not in called):
            assert block.last_op is not None
            left = fencer.run(block, frozenset([CALLER_STORE]))
            _wait(InsertPoint.before(block.last_op), left, OWN_WORK)
        for barrier in find_ops(op, cluster.RingBarrierOp):
            Rewriter.replace_op(barrier, cluster.BarrierOp())
