"""An independent check of hart form: no two actors touch a byte without a barrier between them.

It runs each hart's index arithmetic and control flow, and notes the bytes of every nest and every
transfer. It knows nothing of plans or tiles, and no timing can hide a fault from it. A transfer
counts as under way from its launch until a wait covers it, and a nest until a barrier does. The
only `scf.while` that it knows is a poll of the completed transfers, which end as late as they may.
"""

import itertools
import operator
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import arith, func, memref, scf

from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import element_type, in_tcdm, size_bytes
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.target import records, target_of

WORD = (1 << 32) - 1
BINARY = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.AndIOp: operator.and_,
    arith.OrIOp: operator.or_,
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
    arith.MinUIOp: lambda a, b: min(a & WORD, b & WORD),
    arith.DivUIOp: lambda a, b: (a & WORD) // b,
    arith.RemUIOp: lambda a, b: (a & WORD) % b,
}
PREDICATES = ["eq", "ne", "lt", "le", "gt", "ge"]
SCRATCH = 1 << 20
REGION = 1 << 24


class ScheduleError(AssertionError):
    pass


@dataclass(eq=False)
class Touch:
    actor: str
    writes: bool
    start: int
    item_bytes: int
    runs: list
    first_epoch: int
    last_epoch: int

    def addresses(self):
        found = np.arange(self.start, self.start + self.item_bytes)
        for count, stride in self.runs:
            found = np.add.outer(np.arange(count if stride else min(count, 1)) * stride, found)
        return found.ravel()


class Hart:
    """Values that depend on memory are None, and may decide neither an address nor a branch."""

    def __init__(self, number, arguments, globals_):
        self.number, self.values, self.globals = number, dict(arguments), globals_
        self.epoch, self.touches, self.under_way = 0, [], []
        self.latest, self.completed = [], 0

    def size(self, size):
        return size if isinstance(size, int) else self.values[size]

    def touch(self, actor, writes, start, item_bytes, runs=()):
        touch = Touch(actor, writes, start, item_bytes, list(runs), self.epoch, self.epoch)
        self.touches.append(touch)
        return touch

    def run(self, block, arguments=()):
        self.values.update(zip(block.args, arguments, strict=False))
        for op in block.ops:
            operands = [self.values.get(value) for value in op.operands]
            if op is block.last_op:
                return operands
            self.values.update(itertools.zip_longest(op.results, self.step(op, operands) or ()))

    def step(self, op, operands):
        me = f"hart {self.number}"
        match op:
            case arith.ConstantOp():
                return [op.value.value.data]
            case cluster.HartIdOp():
                return [self.number]
            case cluster.AssumeOp() if operands[0] is not None:
                least, most, multiple = (n.value.data for n in (op.least, op.most, op.multiple))
                if not least <= operands[0] <= most or operands[0] % multiple:
                    raise ScheduleError(f"{operands[0]} breaks the assumption {op}")
                return operands
            case cluster.AddressOfOp() | cluster.BufferAtOp():
                return operands
            case memref.GetGlobalOp():
                return [self.globals[op.name_.string_value()]]
            case scf.IfOp():
                assert operands[0] is not None, "the branch depends on data"
                region = op.true_region if operands[0] else op.false_region
                return self.run(region.block) if region.blocks else None
            case scf.ForOp():
                carried = operands[3:]
                for index in range(*operands[:3]):
                    carried = self.run(op.body.block, [index, *carried])
                return carried
            case cluster.DmaWaitOp() if operands:
                while self.completed < operands[0]:
                    self.under_way = self.under_way[2:]
                    self.completed += 1
            case cluster.BarrierOp():
                self.under_way = [touch for touch in self.under_way if touch.actor != me]
                self.next_epoch()
            case cluster.RingBarrierOp():
                if op.release is not None:
                    self.under_way = [t for t in self.under_way if t.writes or t in self.latest]
                self.next_epoch()
            case cluster.DmaWaitOp():
                self.under_way.clear()
            case cluster.DmaCompletedOp():
                return [self.completed]
            case cluster.DmaStartOp():
                self.transfer(*operands)
            case NestOp():
                self.nest(op, me)
            case memref.LoadOp() | memref.StoreOp() if None not in operands[-2:]:
                size = size_bytes(element_type(op.memref))
                writes = isinstance(op, memref.StoreOp)
                self.touch(me, writes, operands[-2] + operands[-1] * size, size)
            case _ if None in operands:
                return None
            case arith.SelectOp():
                return [operands[1] if operands[0] else operands[2]]
            case arith.CmpiOp():
                code = op.predicate.value.data
                unsigned = [n & WORD for n in operands] if code > 5 else operands
                return [getattr(operator, PREDICATES[code - 4 * (code > 5)])(*unsigned)]
            case _ if type(op) in BINARY:
                return [BINARY[type(op)](*operands)]

    def next_epoch(self):
        self.epoch += 1
        for touch in self.under_way:
            touch.last_epoch = self.epoch

    def transfer(self, source, destination, row_bytes, source_stride=0, stride=0, rows=1):
        if rows > 1 and min(source_stride, stride) < 0:
            raise ScheduleError("a transfer steps backwards")
        outward = any(touch.writes and touch.start >= REGION for touch in self.under_way)
        if source >= REGION and (outward or destination >= REGION):
            raise ScheduleError("a transfer from DRAM is queued behind one to DRAM")
        self.under_way += [
            self.touch("the DMA", False, source, row_bytes, [(rows, source_stride)]),
            self.touch("the DMA", True, destination, row_bytes, [(rows, stride)]),
        ]

    def nest(self, op, me):
        bounds = [self.size(bound) for bound in op.bounds]
        self.latest = []
        for position, access in enumerate(op.accesses):
            size = access.element_bytes
            start = self.values[access.buffer] + self.size(access.offset) * size
            strides = (self.size(stride) * size for stride in access.strides)
            writes = position >= len(op.input_buffers)
            runs = zip(bounds, strides, strict=True)
            self.latest.append(self.touch(me, writes, start, size, runs))
        self.under_way += self.latest


def check_epoch(epoch, touches, scratch_end):
    spans = [touch.addresses() for touch in touches]
    for span in spans:
        if np.any((span >= scratch_end) & (span < SCRATCH + (1 << 20))):
            raise ScheduleError(f"an access in epoch {epoch} lies past the scratch space")
    for actor in {touch.actor for touch in touches if touch.writes}:
        pairs = list(zip(touches, spans, strict=True))
        written = np.concatenate([s for t, s in pairs if t.actor == actor and t.writes])
        others = [s for t, s in pairs if t.actor != actor]
        if others and np.isin(np.concatenate(others), written).any():
            raise ScheduleError(f"{actor} writes what another touches after barrier {epoch}")


def check_buffers(module):
    """The tiles of each dispatch miss each other, and the buffers kept between dispatches."""
    entries = records(module, "tcdm")
    for a, b in itertools.combinations(entries, 2):
        together = a["dispatch"] == b["dispatch"] or None in (a["dispatch"], b["dispatch"])
        tiles = (a["dispatch"], b["dispatch"]) != (None, None)
        if together and tiles and -a["bytes"] < a["offset"] - b["offset"] < b["bytes"]:
            raise ScheduleError(f"live buffers overlap: {a} and {b}")


def check_schedule(module, sizes=()):
    """Check the module after the cluster stage. `sizes` are its function's index arguments."""
    check_buffers(module)
    (function,) = (op for op in module.ops if isinstance(op, func.FuncOp))
    regions, sizes = itertools.count(REGION + REGION // 2, REGION), iter(sizes)
    *parameters, scratch = function.args
    arguments = {scratch: SCRATCH}
    for number, argument in enumerate(parameters):
        if isinstance(argument.type, memref.MemRefType):
            near = in_tcdm(argument)
            arguments[argument] = (2 + number) * SCRATCH if near else next(regions)
        elif argument.type == cluster.INDEX:
            arguments[argument] = next(sizes)
    names = (op.sym_name.data for op in module.ops if isinstance(op, memref.GlobalOp))
    globals_ = dict(zip(names, regions, strict=False))
    harts = [Hart(number, arguments, globals_) for number in range(target_of(module).machine.harts)]
    for hart in harts:
        hart.run(function.body.block)
        if any(touch.actor == "the DMA" for touch in hart.under_way):
            raise ScheduleError("the function returns while a transfer is under way")
    if len({hart.epoch for hart in harts}) > 1:
        raise ScheduleError(f"the harts pass {[hart.epoch for hart in harts]} barriers")
    epochs = [[] for _ in range(harts[0].epoch + 1)]
    for touch in (touch for hart in harts for touch in hart.touches):
        for epoch in range(touch.first_epoch, touch.last_epoch + 1):
            epochs[epoch].append(touch)
    (used,) = records(module, "scratch")
    for epoch, touches in enumerate(epochs):
        check_epoch(epoch, touches, SCRATCH + used["bytes"])


def schedule_checked(stage, module):
    """An observer of the pipeline, for functions without dynamic sizes."""
    if stage == "cluster":
        check_schedule(module)
