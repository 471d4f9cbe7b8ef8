"""Tell later stages, which see one payload at a time, of roundings in other payloads."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, ModuleOp, UnitAttr
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass

from snitch_lowering.analysis.arithmetic import EXACT_ATTRIBUTE, REQUANTIZED_ATTRIBUTE, ROUNDINGS
from snitch_lowering.analysis.control_flow import carried_values, terminator
from snitch_lowering.analysis.operations import all_ops, element_of, tensor_functions


def _sources(value: SSAValue) -> list[SSAValue]:
    """What a value is computed from. A reduction may be reordered anyway, so it has none."""
    if isinstance(value, BlockArgument):
        op = value.block.parent_op()
        return [op.operands[value.index]] if isinstance(op, GenericOp) else []
    assert isinstance(value, OpResult)
    if not isinstance(op := value.op, GenericOp):
        return list(op.operands)
    elementwise = all(kind.data == IteratorType.PARALLEL for kind in op.iterator_types)
    return [terminator(op.body.block).operands[value.index]] if elementwise else []


def _computes(op: Operation) -> bool:
    return op.name.startswith(("arith.", "math.")) and not isinstance(op, arith.ConstantOp)


def _rounds(op: Operation) -> bool:
    return op.name in ROUNDINGS or (
        isinstance(op, arith.TruncFOp) and EXACT_ATTRIBUTE in op.attributes
    )


def _mark(function: Operation) -> None:
    ops = all_ops(function)
    carried = carried_values(ops)
    pending = [(op.operands[0], op.parent) for op in ops if _rounds(op)]
    seen: set[SSAValue] = set()
    while pending:
        value, user_block = pending.pop()
        if not isinstance(element_of(value), AnyFloat):
            continue
        op = value.owner
        if isinstance(op, Operation) and REQUANTIZED_ATTRIBUTE in op.attributes:
            continue
        if isinstance(op, Operation) and op.parent is not user_block and _computes(op):
            op.attributes[EXACT_ATTRIBUTE] = UnitAttr()
        if value not in seen:
            seen.add(value)
            block = op.parent if isinstance(op, Operation) else op
            pending += [(source, block) for source in carried.get(value) or _sources(value)]


@dataclass(frozen=True)
class MarkExactArithmeticPass(ModulePass):
    """A quantized result then does not depend on whether its producers were fused."""

    name = "mark-exact-arithmetic"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in tensor_functions(op):
            _mark(function)
