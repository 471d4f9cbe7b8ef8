"""The pass that selects instructions for all floating-point code outside payloads."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from snitch_lowering.expand import trigonometry
from snitch_lowering.expand.composites import Composites, feeding_roundings
from snitch_lowering.expand.expander import Expander
from snitch_lowering.expand.rules import NEEDING_TABLE, Match, scalar_plan
from snitch_lowering.target import target_of


@dataclass(frozen=True)
class ExpandFloatsPass(ModulePass):
    """Turn every `math` op, and every `arith` op that computes with floats, into instructions.

    Constants, selects and bit casts only move bits, and are left to the `riscv` stage.
    """

    name = "expand-floats"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, top = target_of(op), op.body.block
        composites = Composites(target.fast_math, feeding_roundings(top))
        needs_table = False

        def plan(candidate: Operation) -> Match | None:
            nonlocal needs_table
            needs_table |= candidate.name in NEEDING_TABLE
            return composites.plan(candidate) or scalar_plan(candidate)

        Expander(target, plan).expand(top)
        if needs_table and not any(map(_is_table, top.ops)):
            top.add_op(trigonometry.table())


def _is_table(op: Operation) -> bool:
    return isinstance(op, memref.GlobalOp) and op.sym_name.data == trigonometry.TABLE_NAME
