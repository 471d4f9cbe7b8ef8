"""`--bounds-checks`: stop at a write, or at a read whose value is used, that is out of bounds.

Front ends read past the end and then discard the value, often in a later op:

    %v = tensor.extract %table[%i]
    %w = arith.select %valid, %v, %zero

So a read does not stop the run. Each value that depends on one gets a *fault* beside it: an i64 for
a scalar or a view, a tensor of them for a tensor. A fault is all ones if nothing went wrong, and
else the number of the access above its index. Here %w's fault is `select %valid, %v's, all ones`;
other arithmetic takes the least of its operands' faults. Where a value can no longer be discarded,
its fault is tested, and left in a global for the message.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import arith, cf, memref, scf, tensor
from xdsl.dialects.builtin import MemRefType, ModuleOp, StringAttr, TensorType, UnitAttr, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.control_flow import blocks_of, terminator
from snitch_lowering.analysis.layouts import box_of
from snitch_lowering.analysis.operations import is_tensor, move, rank_of, shape_of
from snitch_lowering.analysis.ranges import facts, known
from snitch_lowering.analysis.signature import entry_function
from snitch_lowering.dialects.nest import Size
from snitch_lowering.errors import source_position
from snitch_lowering.read.infer_iterator_types import InferIteratorTypesPass
from snitch_lowering.read.op_rules import loop_sizes
from snitch_lowering.read.source_op import indexing_maps
from snitch_lowering.rewrite.builder import SCALAR_OPS, Builder, Values
from snitch_lowering.target import target_of

FAULT_GLOBAL = "__snitch_bounds_fault"
OUT_OF_BOUNDS = "is out of bounds in dimension"

_FAULT_TYPE = MemRefType(i64, [])
_READS = (memref.LoadOp, tensor.ExtractOp)
_WRITES = (memref.StoreOp, tensor.InsertOp)
_RESHAPES = (tensor.CastOp, tensor.CollapseShapeOp, tensor.ExpandShapeOp, tensor.ReshapeOp)
_VIEWS = (memref.CastOp, memref.CollapseShapeOp, memref.ExpandShapeOp, memref.SubviewOp)


class _Fault(NamedTuple):
    value: SSAValue
    sites: frozenset[int]
    """The accesses that it may name."""


def _most(index: Size) -> int | None:
    """The largest value of an index that is never negative."""
    op = None if isinstance(index, int) else index.owner
    if isinstance(op, linalg.IndexOp) and isinstance(loops := op.parent_op(), linalg.GenericOp):
        size = loop_sizes(loops)[op.dim.value.data]
        return size - 1 if size >= 0 else None
    return facts(index).most if facts(index).least >= 0 else None


class _Checker:
    def __init__(self) -> None:
        self.faults: dict[SSAValue, _Fault] = {}
        self.sites: list[tuple[Operation, str]] = []

    def block(self, block: Block) -> None:
        for op in list(block.ops):
            b, operands = Builder(op), list(op.operands)
            if isinstance(op, (linalg.YieldOp, tensor.DimOp, memref.DimOp)):
                continue
            if isinstance(op, linalg.GenericOp):
                self.generic(b, op)
            elif isinstance(op, _READS):
                own = self.element(b, op, operands[0], operands[1:])
                if is_tensor(operands[0]) and (whole := self.faults.get(operands.pop(0))):
                    own.append(whole._replace(value=b.load(whole.value, operands)))
                self.give(op.results, self.least(b, own + self.of(operands)))
            elif isinstance(op, arith.SelectOp) and not isinstance(op.result.type, TensorType):
                self.select(b, op)
            elif op.name in SCALAR_OPS and not any(map(is_tensor, operands)):
                self.give(op.results, self.least(b, self.of(operands)))
            elif isinstance(op, _VIEWS):
                self.give(op.results, self.least(b, self.slice(b, op) + self.of(operands)))
            elif isinstance(op, (*_RESHAPES, tensor.ExtractSliceOp)):
                self.test(b, self.slice(b, op) + self.of(operands[1:]))
                for whole in self.of(operands[:1]):
                    twin = b.insert(op.clone({operands[0]: whole.value}))
                    to = TensorType(i64, shape_of(op.results[0]))
                    value = Rewriter.replace_value_with_new_type(twin.results[0], to)
                    self.give(op.results, whole._replace(value=value))
            else:
                is_write = isinstance(op, _WRITES)
                own = self.element(b, op, operands[1], operands[2:]) if is_write else []
                self.test(b, own + self.slice(b, op) + self.of(operands), op)
                for inner in blocks_of(op):
                    self.block(inner)

    def of(self, values: Values) -> list[_Fault]:
        return [self.faults[value] for value in dict.fromkeys(values) if value in self.faults]

    def give(self, values: Values, fault: _Fault | None) -> None:
        self.faults |= {} if fault is None else dict.fromkeys(values, fault)

    def least(self, b: Builder, faults: Sequence[_Fault]) -> _Fault | None:
        def both(x: _Fault, y: _Fault) -> _Fault:
            return _Fault(b.scalar("arith.minui", x.value, y.value), x.sites | y.sites)

        return reduce(both, faults) if faults else None

    def site(
        self, b: Builder, op: Operation, whole: SSAValue, axis: int, first: Size, last: Size
    ) -> _Fault | None:
        """The fault of an access from index `first` to `last`, unless it is evidently inside."""
        ends, size = list(dict.fromkeys((first, last))), shape_of(whole)[axis]
        if all((most := _most(end)) is not None and most < size for end in ends):
            return None
        limit = b.value(b.dim(whole, axis))
        inside = b.all(*(b.emit(arith.CmpiOp(b.value(end), limit, "ult")) for end in ends))
        number = b.constant(len(self.sites) << 32, i64)
        code = b.scalar("arith.ori", number, b.convert(b.value(first), i64, unsigned=True))
        self.sites.append((op, f"{op.name} {OUT_OF_BOUNDS} {axis} of {whole.type}"))
        return _Fault(b.choose(inside, b.constant(-1, i64), code), frozenset([len(self.sites) - 1]))

    def element(self, b: Builder, op: Operation, whole: SSAValue, indices: Values) -> list[_Fault]:
        faults = (self.site(b, op, whole, axis, at, at) for axis, at in enumerate(indices))
        return [fault for fault in faults if fault]

    def slice(self, b: Builder, op: Operation) -> list[_Fault]:
        if not isinstance(op, memref.SubviewOp | tensor.ExtractSliceOp | tensor.InsertSliceOp):
            return []
        whole, *rest = op.operands[isinstance(op, tensor.InsertSliceOp) :]
        faults: list[_Fault] = []
        for axis, (offset, size, stride) in enumerate(zip(*box_of(op, rest), strict=True)):
            last = b.add(offset, b.mul(b.sub(size, 1), stride))
            if fault := self.site(b, op, whole, axis, known(offset), last):
                value = b.choose(b.equal(size, 0), b.constant(-1, i64), fault.value)
                faults.append(fault._replace(value=value))
        return faults

    def select(self, b: Builder, op: arith.SelectOp) -> None:
        faults = self.of([op.cond])
        if chosen := self.of([op.lhs, op.rhs]):
            clean = _Fault(b.constant(-1, i64), frozenset())
            x, y = (self.faults.get(side, clean).value for side in (op.lhs, op.rhs))
            faults.append(_Fault(b.choose(op.cond, x, y), chosen[0].sites | chosen[-1].sites))
        self.give(op.results, self.least(b, faults))

    def generic(self, b: Builder, op: linalg.GenericOp) -> None:
        """The faults of its tensors go in, and those of its outputs come out, as more operands."""
        body, maps = op.body.block, [each.results for each in indexing_maps(op)]
        loops, elements = len(op.iterator_types), body.args
        # Nothing discards a term of a plain sum, so testing here spares the layers that follow.
        selects = any(isinstance(inner, arith.SelectOp) for inner in body.walk())
        passes_on = selects or all(len(each) == loops for each in maps[len(op.inputs) :])
        carried: list[int] = []
        for number, (value, element) in enumerate(zip(op.operands, elements, strict=True)):
            is_written = number >= len(op.inputs) and not is_tensor(value)
            if value not in self.faults or not (is_written or element.first_use):
                continue
            if isinstance(value.type, MemRefType) or not passes_on:
                self.test(b, [self.faults[value]], op)
            else:
                carried.append(number)
                argument = body.insert_arg(i64, len(body.args))
                self.faults[element] = self.faults[value]._replace(value=argument)
        self.block(body)
        end = terminator(body)
        bad = [n for n, value in enumerate(end.operands) if value in self.faults]
        if not carried and not bad:
            return
        clean, split, count = b.constant(-1, i64), len(op.inputs), len(op.outputs)
        sites = [self.faults[end.operands[n]].sites for n in bad]
        end.operands = [*end.operands, *(self.faults[end.operands[n]].value for n in bad)]
        ins = [self.faults[op.operands[number]].value for number in carried]
        outs = [op.outputs[n] for n in bad]
        outs = [b.copy(clean, b.empty(b.dims(out), i64, is_tensor(out))) for out in outs]

        def payload(*arguments: SSAValue) -> Values:
            """The arguments are: inputs, the faults that are carried in, outputs, their faults."""
            rest = arguments[split + len(ins) :]
            values = b.absorb(
                op.body, [*arguments[:split], *rest[:count], *arguments[split:][: len(ins)]]
            )
            steps = zip(rest[count:], values[count:], strict=True)
            return values[:count] + [b.scalar("arith.minui", *step) for step in steps]

        order = [*range(split), *carried, *range(split, split + count), *(split + n for n in bad)]
        subscripts = [maps[number] for number in order]
        results = b.generic([*op.inputs, *ins], [*op.outputs, *outs], subscripts, payload, loops)
        for n, value, named in zip(bad, results[count:], sites, strict=True):
            if is_tensor(value):
                self.give([results[n]], _Fault(value, named))
            else:
                self.test(b, [_Fault(value, named)], op)
        Rewriter.replace_op(op, [], results[: len(op.results)])

    def test(self, b: Builder, faults: Sequence[_Fault], user: Operation | None = None) -> None:
        """Stop if one of them is set."""
        if (fault := self.least(b, [self.scalar(b, fault) for fault in faults])) is None:
            return
        failed = b.emit(arith.CmpiOp(fault.value, b.constant(-1, i64), "ne"))
        with b.when(failed):
            note = b.emit(memref.GetGlobalOp(FAULT_GLOBAL, _FAULT_TYPE))
            # Reading it back keeps the store ahead of the check, which ends the run.
            noted = b.load(b.store(fault.value, note, []), [])
            number = b.scalar("arith.shrui", noted, b.constant(32, i64))
            for site in sorted(fault.sites):
                access, message = self.sites[site]
                if user and (used := source_position(user)) not in (None, source_position(access)):
                    message += f", used in line {used and used[1]}"
                other = b.emit(arith.CmpiOp(number, b.constant(site, i64), "ne"))
                b.insert(cf.AssertOp(other, message)).location = access.location
        if isinstance(user, memref.StoreOp):
            # A payload goes on after a failed check, and must do no damage meanwhile.
            regions = b.block([], lambda: []), b.block([], lambda: [])
            guard = b.insert(scf.IfOp(failed, [], *regions))
            move(user, InsertPoint.at_start(guard.false_region.block))

    def scalar(self, b: Builder, fault: _Fault) -> _Fault:
        whole = fault.value
        if whole.type == i64:
            return fault
        least = b.copy(b.constant(-1, i64), b.empty([], i64, is_tensor(whole)))
        subscripts = [range(rank_of(whole)), []]
        (least,) = b.generic([whole], [least], subscripts, lambda *x: [b.scalar("arith.minui", *x)])
        return fault._replace(value=b.load(least, []))


@dataclass(frozen=True)
class CheckBoundsPass(ModulePass):
    """Guard the accesses of core form that are not evidently in bounds, if the target says so."""

    name = "check-bounds"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not target_of(op).bounds_checks:
            return
        (checker := _Checker()).block(entry_function(op).body.block)
        if checker.sites:
            note = memref.GlobalOp.get(StringAttr(FAULT_GLOBAL), _FAULT_TYPE, UnitAttr())
            Rewriter.insert_op(note, InsertPoint.at_start(op.body.block))
            InferIteratorTypesPass().apply(ctx, op)
