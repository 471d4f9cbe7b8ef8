"""A warning for the commonest mistake in hand-written linalg: a missing `linalg.fill`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, memref, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from snitch_lowering.analysis.operations import VIEWS, all_ops, is_tensor, shape_of
from snitch_lowering.errors import source_position
from snitch_lowering.read.diagnostics import warn


def _warn(op: GenericOp, unwritten: dict[SSAValue, Operation]) -> None:
    """A payload that selects may discard what it has read, as a scan does in its first step."""
    body = op.body.block
    if any(isinstance(inner, arith.SelectOp) for inner in body.ops):
        return
    for operand, element in zip(op.operands, body.args, strict=True):
        if operand in unwritten and element.first_use is not None and 0 not in shape_of(operand):
            maker = unwritten[operand]
            hint, (_, line) = maker.results[0].name_hint, source_position(maker) or ("", "?")
            name = f"{f'%{hint}, ' if hint else ''}the {maker.name} of line {line}"
            warn(op, f"this op reads {name}, which is uninitialized; set it with linalg.fill first")


@dataclass(frozen=True)
class WarnOfUninitializedPass(ModulePass):
    """Note each generic that reads a `tensor.empty`, or an allocation that nothing has used yet."""

    name = "warn-of-uninitialized"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        unwritten: dict[SSAValue, Operation] = {}
        for each in all_ops(op):
            if isinstance(each, tensor.EmptyOp | memref.AllocOp):
                unwritten[each.results[0]] = each
            elif isinstance(each, VIEWS) and each.operands[0] in unwritten:
                unwritten[each.results[0]] = unwritten[each.operands[0]]
            elif isinstance(each, GenericOp):
                _warn(each, unwritten)
            for operand in each.operands:
                if operand in unwritten and not is_tensor(operand):
                    del unwritten[operand]
