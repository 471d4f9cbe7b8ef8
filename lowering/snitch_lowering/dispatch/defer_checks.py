"""Move checks out of payloads, where one hart alone cannot end the run."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr, i32
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects.buffers import buffer_type
from snitch_lowering.dialects.cluster import CheckOp, DispatchOp
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.rewrite.index_builder import IndexBuilder

_FAILURE = "__snitch_failed_check"
_FAILURE_TYPE = buffer_type(i32, 1)


def _skip_after_failure(
    loop: scf.ForOp | scf.WhileOp, failure: SSAValue, none: SSAValue, first: SSAValue
) -> None:
    """A check may have been all that kept the loop from running for ever."""
    test = loop if isinstance(loop, scf.ForOp) else loop.before_region.block.last_op
    assert test is not None
    builder = IndexBuilder(InsertPoint.before(test))
    passed = builder.emit(
        arith.CmpiOp(builder.emit(memref.LoadOp.get(failure, [first])), none, "eq")
    )
    if isinstance(loop, scf.ForOp):
        loop.operands[1] = builder.emit(arith.SelectOp(passed, loop.ub, loop.lb))
    else:
        test.operands[0] = builder.emit(arith.AndIOp(passed, test.operands[0]))


def _defer(owner: Operation, checks: list[CheckOp]) -> None:
    before = IndexBuilder(InsertPoint.before(owner))
    failure, first = before.emit(memref.GetGlobalOp(_FAILURE, _FAILURE_TYPE)), before.value(0)
    numbers = [
        before.emit(arith.ConstantOp.from_int_and_width(n, i32)) for n in range(len(checks) + 1)
    ]
    for loop in find_ops(owner, scf.ForOp, scf.WhileOp):
        _skip_after_failure(loop, failure, numbers[0], first)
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

    Going on is safe, because no load traps and no loop of the payload runs any more.
    """

    name = "defer-checks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        owners: dict[Operation, list[CheckOp]] = {}
        for nest in find_ops(op, NestOp):
            parent = nest.parent_op()
            for check in find_ops(nest, CheckOp):
                owners.setdefault(parent if isinstance(parent, DispatchOp) else nest, []).append(
                    check
                )
        if owners:
            note = memref.GlobalOp.get(StringAttr(_FAILURE), _FAILURE_TYPE, UnitAttr())
            Rewriter.insert_op(note, InsertPoint.at_start(op.body.block))
        for owner, checks in owners.items():
            _defer(owner, checks)
