"""The walk that replaces ops by the functions of a table."""

from collections.abc import Callable, Mapping
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.operations import all_ops, is_tensor
from snitch_lowering.read.diagnostics import blaming
from snitch_lowering.read.source_op import require
from snitch_lowering.rewrite.builder import Builder, Values

Lowering = Callable[[Builder, Operation], Values | None]
"""Builds what replaces an op and gives its results, or gives None to keep the op."""


def lower(root: Operation, lowerings: Mapping[str, Lowering]) -> None:
    """Apply to each op the lowering under its name, to the ops inside it first."""
    if lowerings.keys().isdisjoint(op.name for op in all_ops(root)):
        return
    for op in [op for op in root.walk(region_first=True) if op.name in lowerings]:
        with blaming(op):
            results = lowerings[op.name](Builder(op), op)
            if results is None:
                continue
            types = tuple(value.type for value in results)
            require(types == tuple(op.result_types), f"results ({', '.join(map(str, types))})")
            for old, new in zip(op.results, results, strict=True):
                old.replace_all_uses_with(new)
            Rewriter.erase_op(op)


class LoweringPass(ModulePass):
    lowerings: ClassVar[Mapping[str, Lowering]]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lower(op, self.lowerings)


def tensors_only(values: Values) -> list[SSAValue]:
    """Of a destination-style op's outputs, those that are its results."""
    return [value for value in values if is_tensor(value)]
