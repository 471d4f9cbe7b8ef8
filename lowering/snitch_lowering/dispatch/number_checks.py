"""Gives each run-time check its number, and keeps its message for the ELF."""

from dataclasses import dataclass
from pathlib import PurePath

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.passes import ModulePass

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects import cluster
from snitch_lowering.errors import source_position
from snitch_lowering.target import record


@dataclass(frozen=True)
class NumberChecksPass(ModulePass):
    """Number the checks from 1, in order. Those with the same message and line share a number."""

    name = "number-checks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        numbers: dict[str, int] = {}
        for check in find_ops(op, cluster.CheckOp):
            message = check.message.data
            if (position := source_position(check)) is not None:
                # Without the folder, the ELF is the same wherever the model is kept.
                message = f"{PurePath(position[0]).name}:{position[1]}: {message}"
            check.number = IntegerAttr(numbers.setdefault(message, len(numbers) + 1), i64)
        record(op, "checks", messages=list(numbers))
