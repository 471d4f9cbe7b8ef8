"""`--no-asserts`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from snitch_lowering.read.lowering import lower
from snitch_lowering.target import target_of


@dataclass(frozen=True)
class DropAssertsPass(ModulePass):
    """Erase the model's own `cf.assert`s, if the target says so. Later passes add ours."""

    name = "drop-asserts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if target_of(op).no_asserts:
            lower(op, {"cf.assert": lambda b, op: []})
