"""Make one loop of those of a sum that together walk every operand in one stride."""

from dataclasses import dataclass
from itertools import permutations

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.dispatch.merge_loops import continues, merge
from snitch_lowering.schedule.summary import NestSummary
from snitch_lowering.target import target_of


def _pair(nest: NestOp) -> tuple[int, int] | None:
    steps = (d for d, parallel in enumerate(nest.parallel) if not parallel)
    return next((pair for pair in permutations(steps, 2) if continues(nest, *pair)), None)


@dataclass(frozen=True)
class MergeSumsPass(ModulePass):
    """In whatever order they stand. It matters at dynamic sizes, where each loop may be short."""

    name = "merge-sums"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for nest in find_ops(op, NestOp):
            if nest.dynamic_sizes and NestSummary(nest, target_of(op)).is_reorderable:
                while (pair := _pair(nest)) is not None:
                    nest = merge(nest, *pair)
