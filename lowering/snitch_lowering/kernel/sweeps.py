"""A reduction that goes on over the tiles of a loop, with its accumulators kept in registers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.kernel.scopes import is_arithmetic
from snitch_lowering.rewrite.control import Carried


@dataclass
class Sweep:
    """A loop that holds one nest, handovers and arithmetic, and so alone touches the outputs."""

    loop: scf.ForOp

    @staticmethod
    def around(nest: NestOp) -> Sweep | None:
        loop = nest.parent_op()
        if not isinstance(loop, scf.ForOp) or loop.iter_args:
            return None
        others = [op for op in loop.body.block.ops if op is not nest and not is_arithmetic(op)]
        others = [op for op in others if not isinstance(op, scf.YieldOp)]
        if not others or not all(isinstance(op, cluster.RingBarrierOp) for op in others):
            return None
        sizes = [size for a in nest.outputs for size in (a.buffer, a.offset, *a.strides)]
        moves = any(isinstance(s, SSAValue) and loop.is_ancestor(s.owner) for s in sizes)
        return None if moves else Sweep(loop)

    def carry(self, initial: Carried, trip: Callable[[Carried], Carried]) -> Carried:
        """Thread values through the loop; `trip` builds the nest's part. Gives the last values."""
        old, body = self.loop, self.loop.body.block
        final = trip([body.insert_arg(value.type, len(body.args)) for value in initial])
        assert body.last_op is not None
        Rewriter.replace_op(body.last_op, scf.YieldOp(*final))
        self.loop = scf.ForOp(old.lb, old.ub, old.step, initial, old.detach_region(old.body))
        Rewriter.insert_op(self.loop, InsertPoint.before(old))
        Rewriter.erase_op(old)
        return list(self.loop.results)
