"""Move checks out of payloads, where one hart alone cannot end the run."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr, i32
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from lowering.dialects.buffers import buffer_type
from lowering.dialects.cluster import CheckOp, DispatchOp
from lowering.dialects.nest import NestOp
from lowering.index import IndexBuilder

_FAILURE = "__snitch_failed_check"
_FAILURE_TYPE = buffer_type(i32, 1)


def _defer(owner: Operation, checks: list[CheckOp]) -> None:
    before = IndexBuilder(InsertPoint.before(owner))
    failure, first = before.emit(memref.GetGlobalOp(_FAILURE, _FAILURE_TYPE)), before.value(0)
    numbers = [
        before.emit(arith.ConstantOp.from_int_and_width(n, i32)) for n in range(len(checks) + 1)
    ]
    after = IndexBuilder(InsertPoint.after(owner))
    failed = after.emit(memref.LoadOp.get(failure, [first]))
    after.insert(memref.StoreOp.get(numbers[0], failure, [first]))
    for check, number in zip(checks, numbers[1:], strict=True):
        note = Block([memref.StoreOp.get(number, failure, [first]), scf.YieldOp()])
        passed = Region(Block([scf.YieldOp()]))
        branch = scf.IfOp(check.condition, [], passed, Region(note))
        Rewriter.insert_op(branch, InsertPoint.before(check))
        check.detach()
        check.operands = [after.emit(arith.CmpiOp(failed, number, "ne"))]
        after.insert(check)


@dataclass(frozen=True)
class DeferChecksPass(ModulePass):
    """A payload notes a failed check in memory and goes on; all harts test the note afterwards.

    Going on is safe, because no load traps.
    """

    name = "defer-checks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        owners: dict[Operation, list[CheckOp]] = {}
        for nest in (inner for inner in op.walk() if isinstance(inner, NestOp)):
            parent = nest.parent_op()
            for check in (inner for inner in nest.walk() if isinstance(inner, CheckOp)):
                owners.setdefault(parent if isinstance(parent, DispatchOp) else nest, []).append(
                    check
                )
        if owners:
            note = memref.GlobalOp.get(StringAttr(_FAILURE), _FAILURE_TYPE, UnitAttr())
            Rewriter.insert_op(note, InsertPoint.at_start(op.body.block))
        for owner, checks in owners.items():
            _defer(owner, checks)
