"""Turn a function into the code of the DMA hart and of the compute harts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.calls import dispatch_functions
from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.ranges import INDEX
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.cluster.assign_clusters import cluster_number
from snitch_lowering.cluster.images import Images
from snitch_lowering.cluster.steps import HartCode
from snitch_lowering.cluster.timeline import Timeline
from snitch_lowering.cluster.touches import Touches
from snitch_lowering.dialects import chip, cluster
from snitch_lowering.dialects.buffers import (
    WORD_BYTES,
    buffer_type,
    element_type,
    size_bytes,
    static_bytes,
)
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.errors import source_position
from snitch_lowering.rewrite.index_builder import IndexBuilder
from snitch_lowering.rewrite.scratch import (
    SCRATCH_ATTRIBUTE,
    available_bytes,
    buffer_in,
    scratch_argument,
    tile_area,
)
from snitch_lowering.target import record, target_of
from snitch_lowering.tiles.plan import Plan, plan_of


def _is_float(type_: Attribute) -> bool:
    return isinstance(type_, AnyFloat)


def _needs_all_harts(op: Operation) -> bool:
    return bool(find_ops(op, cluster.RunOp, cluster.CheckOp, cluster.LinkedCallOp, chip.BarrierOp))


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
        self,
        module: ModuleOp,
        timeline: Timeline,
        functions: Mapping[cluster.RunOp, func.FuncOp],
        plans: Mapping[func.FuncOp, Plan],
    ) -> None:
        self.module, self.timeline, self.functions, self.plans = module, timeline, functions, plans
        self.callers = Counter(functions.values())
        timed = dict.fromkeys(cluster.versions_of(run) or run for run in functions)
        self.dispatch_count = len(timed)
        timed |= dict.fromkeys(find_ops(module, cluster.LinkedCallOp))
        self.numbers = {op: number for number, op in enumerate(timed)}
        self.compute, self.dma = timeline.compute, timeline.dma
        self.codes = [self.compute] if self.dma is None else [self.compute, self.dma]
        self.posted_bytes = 0
        self._stretch: list[Operation] = []
        self._pending: set[SSAValue] = set()
        """The results of the stretch."""

    def block(self, ops: Sequence[Operation]) -> None:
        """The ops of a block but its terminator. They end with every hart at the same point."""
        for op in ops:
            waits = not self._pending.isdisjoint(_operands(op))
            if isinstance(op, cluster.RunOp):
                self._flush()
                function = self.functions[op]
                shared = self.callers[function] > 1
                self.timeline.run(op, function, self.plans[function], self.numbers.get(op), shared)
            elif isinstance(op, chip.BarrierOp):
                self._flush()
                if self.timeline.meeting is not None:
                    self.timeline.settle()
                self.timeline.meeting = op
            elif isinstance(op, cluster.LinkedCallOp):
                self._flush()
                self._call(op)
            elif _needs_all_harts(op):
                if waits or op.regions:
                    self._flush()
                self.timeline.begin(self.numbers.get(op))
                self._replicate(op)
                self.timeline.mark(cluster.END_MARK, self.numbers.get(op))
            elif self.dma is None or not (waits or _needs_one_hart(op)):
                if self.dma is None and _needs_one_hart(op):
                    self.timeline.settle()
                for code in self.codes:
                    code.insert(op.clone(code.values))
            elif isinstance(op, arith.ConstantOp):
                self.compute.insert(op.clone(self.compute.values))
            else:
                self._stretch.append(op)
                self._pending.update(op.results)
        self._flush()
        self.timeline.settle()

    def _call(self, op: cluster.LinkedCallOp) -> None:
        """Reports time it like a dispatch, and list it after those."""
        timeline, number, symbol = self.timeline, self.numbers[op], op.symbol.data
        name, line = f"call_{number - self.dispatch_count}_{symbol}", source_position(op)
        record(op, "dispatch", number=number, name=name, line=line and line[1], linked=symbol)
        timeline.settle()
        timeline.barrier()
        timeline.mark(cluster.BEGIN_MARK, number)
        for code in self.codes:
            passed = [code.own(value) for value in self._kept(code, op.arguments)]
            call = code.insert(cluster.LinkedCallOp(symbol, [*passed, timeline.scratch]))
            call.location = op.location
        timeline.barrier()
        timeline.mark(cluster.END_MARK, number)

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
        self.timeline.settle()
        with compute.when(compute.equal(self.timeline.hart, 0)):
            for op in stretch:
                compute.insert(op.clone(compute.values))
            for place, value in enumerate(posted):
                sent = compute.own(value)
                if isinstance(value.type, MemRefType):
                    sent = compute.emit(cluster.AddressOfOp(sent))
                cell = self._cell(compute, mailbox, place, sent.type)
                compute.insert(memref.StoreOp.get(sent, cell, [compute.value(0)]))
        self.timeline.barrier()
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
        self.timeline.reading = bool(posted)

    def _mailbox(self, cells: int) -> memref.GlobalOp | None:
        """None if the values fit where the tiles go, which is free between dispatches."""
        start = self.timeline.area.start
        if start + cells * WORD_BYTES <= available_bytes(self.module):
            self.posted_bytes = max(self.posted_bytes, start + cells * WORD_BYTES)
            return None
        name = StringAttr(f"mailbox.{len(self.module.ops)}")
        type_ = buffer_type(i64, cells * target_of(self.module).machine.clusters)
        mailbox = memref.GlobalOp.get(name, type_, UnitAttr())
        Rewriter.insert_op(mailbox, InsertPoint.at_start(self.module.body.block))
        return mailbox

    def _cell(
        self, code: HartCode, mailbox: memref.GlobalOp | None, place: int, type_: Attribute
    ) -> SSAValue:
        if mailbox is None:
            offset = self.timeline.area.start + place * WORD_BYTES
            return buffer_in(code, self.timeline.scratch, offset, type_)
        base = code.emit(memref.GetGlobalOp(mailbox.sym_name.data, mailbox.type))
        each = static_bytes(base) // target_of(self.module).machine.clusters
        own = code.mul(cluster_number(code, self.module), each)
        return buffer_in(code, base, code.add(own, place * WORD_BYTES), type_)


def _lower_parts(function: func.FuncOp) -> None:
    """One of a constant that has been cut into tiles is not used any more."""
    for part in find_ops(function, chip.PartOp):
        if part.result.first_use is None:
            Rewriter.erase_op(part)
            continue
        build, element = IndexBuilder(InsertPoint.before(part)), element_type(part.result)
        skipped = build.mul(
            build.dot(part.coordinates, part.steps.get_values()), size_bytes(element)
        )
        address = build.value(build.add(build.emit(cluster.AddressOfOp(part.buffer)), skipped))
        Rewriter.replace_op(part, cluster.BufferAtOp(address, part.result.type))


def _apply(module: ModuleOp, function: func.FuncOp) -> None:
    target, images, free = target_of(module), Images(module), tile_area(module)
    functions = dispatch_functions(module)
    plans = {f: plan_of(f, target.machine, len(free)) for f in dict.fromkeys(functions.values())}
    area = free[: max((plan.tcdm_bytes for plan in plans.values()), default=0)]
    written = Touches(module).written_roots(function)
    for place in find_ops(function, cluster.PlaceOp):
        build, offset = IndexBuilder(InsertPoint.before(place)), place.offset.value.data
        address = build.value(build.add(build.emit(cluster.AddressOfOp(place.memory)), offset))
        Rewriter.replace_op(place, cluster.BufferAtOp(address, place.result.type))
    has_calls = bool(find_ops(function, cluster.LinkedCallOp))
    alone = not any(plan.uses_dma or plan.scheme.hart_count > 1 for plan in plans.values())
    alone &= not has_calls and not find_ops(function, chip.BarrierOp)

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
    timeline = Timeline(compute, dma, own, scratch, area, images, written)
    distributor = Distributor(module, timeline, functions, plans)
    distributor.block(original)
    branch.insert(choice)
    for op in (*reversed(original), *plans):
        Rewriter.erase_op(op)
    _lower_parts(function)
    images.drop_replaced()
    used_bytes = max(area.stop, distributor.posted_bytes, has_calls * available_bytes(module))
    function.attributes[SCRATCH_ATTRIBUTE] = IntegerAttr(used_bytes, i64)


@dataclass(frozen=True)
class ApplyPlansPass(ModulePass):
    """Write the transfers, barriers and shares of the plans, in code that every hart enters.

    If one hart can do everything without the DMA, the others return at once and no barrier is left.
    """

    name = "apply-plans"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _apply(op, entry_function(op))
