"""Turn a function into the code of the DMA hart and of the compute harts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import AnyFloat, MemRefType, ModuleOp, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.cluster.images import Images
from snitch_lowering.cluster.layout import round_up
from snitch_lowering.cluster.plan import Plan
from snitch_lowering.cluster.planning import plan_dispatches
from snitch_lowering.cluster.sequencing import Sequencer
from snitch_lowering.cluster.steps import HartCode
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import WORD_BYTES, buffer_type
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.scratch import available_bytes, buffer_in, scratch_argument
from snitch_lowering.target import record, records, target_of


def _is_float(type_: Attribute) -> bool:
    return isinstance(type_, AnyFloat)


def _needs_all_harts(op: Operation) -> bool:
    return any(isinstance(inner, cluster.DispatchOp | cluster.CheckOp) for inner in op.walk())


def _needs_one_hart(op: Operation) -> bool:
    """Memory must change only once, and the DMA hart lacks most of the FPU."""
    return any(
        isinstance(inner, memref.LoadOp | memref.StoreOp | NestOp)
        or any(map(_is_float, (*inner.operand_types, *inner.result_types)))
        for inner in op.walk()
    )


def _operands(op: Operation) -> Iterable[SSAValue]:
    return (value for inner in op.walk() for value in inner.operands)


class Distributor:
    """Every hart follows the control flow and does the integer arithmetic that needs no memory.

    Hart 0 does the rest of the scalar code, in stretches, and posts the results for the others.
    """

    def __init__(
        self, module: ModuleOp, sequencer: Sequencer, plans: dict[cluster.DispatchOp, Plan]
    ) -> None:
        self.module, self.sequencer, self.plans = module, sequencer, plans
        timed = dict.fromkeys(cluster.versions_of(dispatch) or dispatch for dispatch in plans)
        self.numbers = {op: number for number, op in enumerate(timed)}
        self.compute, self.dma = sequencer.compute, sequencer.dma
        self.codes = [self.compute] if self.dma is None else [self.compute, self.dma]
        self.posted_bytes = 0
        self._stretch: list[Operation] = []
        self._pending: set[SSAValue] = set()
        """The results of the stretch."""

    def block(self, ops: Sequence[Operation]) -> None:
        """The ops of a block but its terminator. They end with every hart at the same point."""
        for op in ops:
            waits = not self._pending.isdisjoint(_operands(op))
            if isinstance(op, cluster.DispatchOp):
                self._flush()
                self.sequencer.run(op, self.numbers.get(op), self.plans[op])
            elif _needs_all_harts(op):
                if waits or op.regions:
                    self._flush()
                self.sequencer.settle()
                self.sequencer.mark(cluster.BEGIN_MARK, self.numbers.get(op))
                self._replicate(op)
                self.sequencer.mark(cluster.END_MARK, self.numbers.get(op))
            elif self.dma is None or not (waits or _needs_one_hart(op)):
                if self.dma is None and _needs_one_hart(op):
                    self.sequencer.settle()
                for code in self.codes:
                    code.insert(op.clone(code.values))
            elif isinstance(op, arith.ConstantOp):
                self.compute.insert(op.clone(self.compute.values))
            else:
                self._stretch.append(op)
                self._pending.update(op.results)
        self._flush()
        self.sequencer.settle()

    def _kept(self, code: HartCode, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [value for value in values if code is self.compute or not _is_float(value.type)]

    def _copy(self, code: HartCode, op: Operation, regions: Sequence[Region] = ()) -> None:
        results = self._kept(code, op.results)
        copy = op.create(
            operands=[code.own(value) for value in self._kept(code, op.operands)],
            result_types=[result.type for result in results],
            properties=op.properties,
            location=op.location,
            regions=regions,
        )
        code.values.update(zip(results, code.insert(copy).results, strict=True))

    def _replicate(self, op: Operation) -> None:
        """Give each code the op, and fill its regions side by side."""
        regions = {code: [Region() for _ in op.regions] for code in self.codes}
        for code in self.codes:
            self._copy(code, op, regions[code])
        points = [code.point for code in self.codes]
        for number, region in enumerate(op.regions):
            if not region.blocks:
                continue
            for code in self.codes:
                arguments = self._kept(code, region.block.args)
                body = Block(arg_types=[argument.type for argument in arguments])
                regions[code][number].add_block(body)
                code.values.update(zip(arguments, body.args, strict=True))
                code.point = InsertPoint.at_end(body)
            *ops, terminator = region.block.ops
            self.block(ops)
            for code in self.codes:
                self._copy(code, terminator)
        for code, point in zip(self.codes, points, strict=True):
            code.point = point

    def _flush(self) -> None:
        """Emit the stretch of scalar code that has gathered."""
        stretch, self._stretch, self._pending = self._stretch, [], set()
        if not stretch:
            return
        inside = {inner for op in stretch for inner in op.walk()}
        results = (result for op in stretch for result in op.results)
        posted = [r for r in results if any(use.operation not in inside for use in r.uses)]
        mailbox = self._mailbox(len(posted))
        compute = self.compute
        self.sequencer.settle()
        with compute.when(compute.equal(self.sequencer.hart, 0)):
            for op in stretch:
                compute.insert(op.clone(compute.values))
            for place, value in enumerate(posted):
                sent = compute.own(value)
                if isinstance(value.type, MemRefType):
                    sent = compute.emit(cluster.AddressOfOp(sent))
                cell = self._cell(compute, mailbox, place, sent.type)
                compute.insert(memref.StoreOp.get(sent, cell, [compute.value(0)]))
        self.sequencer.barrier()
        for code in self.codes:
            for place, value in enumerate(posted):
                if not self._kept(code, [value]):
                    continue
                is_buffer = isinstance(value.type, MemRefType)
                cell = self._cell(code, mailbox, place, INDEX if is_buffer else value.type)
                got = code.emit(memref.LoadOp.get(cell, [code.value(0)]))
                if is_buffer:
                    got = code.emit(cluster.BufferAtOp(got, value.type))
                code.values[value] = got
        self.sequencer.reading = bool(posted)

    def _mailbox(self, cells: int) -> memref.GlobalOp | None:
        """None if the values fit where the tiles go, which is free between dispatches."""
        start = self.sequencer.area.start
        if start + cells * WORD_BYTES <= available_bytes(self.module):
            self.posted_bytes = max(self.posted_bytes, start + cells * WORD_BYTES)
            return None
        name = StringAttr(f"mailbox.{len(self.module.ops)}")
        mailbox = memref.GlobalOp.get(name, buffer_type(i64, cells), UnitAttr())
        Rewriter.insert_op(mailbox, InsertPoint.at_start(self.module.body.block))
        return mailbox

    def _cell(
        self, code: HartCode, mailbox: memref.GlobalOp | None, place: int, type_: Attribute
    ) -> SSAValue:
        if mailbox is None:
            offset = self.sequencer.area.start + place * WORD_BYTES
            return buffer_in(code, self.sequencer.scratch, offset, type_)
        base = code.emit(memref.GetGlobalOp(mailbox.sym_name.data, mailbox.type))
        return buffer_in(code, base, place * WORD_BYTES, type_)


def _distribute(module: ModuleOp, function: func.FuncOp) -> None:
    target, images = target_of(module), Images(module)
    period = target.machine.bank_period_bytes
    kept = (entry["offset"] + entry["bytes"] for entry in records(module, "tcdm"))
    start = round_up(max(kept, default=0), period)
    plans = plan_dispatches(module, images, max(0, available_bytes(module) - start))
    area = range(start, start + max((plan.tcdm_bytes for plan in plans.values()), default=0))
    alone = not any(plan.uses_dma or plan.scheme.hart_count > 1 for plan in plans.values())

    entry, scratch = function.body.block, scratch_argument(function)
    original = list(entry.ops)[:-1]
    branch = IndexBuilder(InsertPoint.at_start(entry))
    hart = branch.assume(branch.emit(cluster.HartIdOp()), most=target.dma_hart)
    computing, other = Block([scf.YieldOp()]), Block([scf.YieldOp()])
    test = branch.equal(hart, 0) if alone else branch.less(hart, target.dma_hart)
    choice = scf.IfOp(branch.flag(test), [], Region(computing), Region(other))
    compute = HartCode(InsertPoint.at_start(computing))
    dma = None if alone else HartCode(InsertPoint.at_start(other))
    own = 0 if alone else compute.assume(hart, most=target.dma_hart - 1)
    distributor = Distributor(module, Sequencer(compute, dma, own, scratch, area, images), plans)
    distributor.block(original)
    branch.insert(choice)
    for op in reversed(original):
        Rewriter.erase_op(op)
    images.drop_replaced()
    record(module, "scratch", bytes=max(area.stop, distributor.posted_bytes))


@dataclass(frozen=True)
class DistributeToHartsPass(ModulePass):
    """Tile each dispatch for the TCDM and share it out, in code that every hart enters.

    If one hart can do everything without the DMA, the others return at once and no barrier is left.
    """

    name = "distribute-to-harts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in [inner for inner in op.ops if isinstance(inner, func.FuncOp)]:
            _distribute(op, function)
