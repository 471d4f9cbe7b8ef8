"""Make one long loop of two short ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.analysis.sizes import polynomial
from snitch_lowering.dialects.cluster import DispatchOp
from snitch_lowering.dialects.nest import NestOp
from snitch_lowering.rewrite.reindex import builder_before, kept_loops, reindex


def continues(nest: NestOp, outer: int, inner: int) -> bool:
    """Whether every operand's next step along `outer` is where `inner` would have gone on."""
    if any(nest.index_arguments[d].first_use is not None for d in (outer, inner)):
        return False
    bound = nest.bounds[inner]
    return all(
        polynomial(access.strides[outer]) == polynomial(access.strides[inner], bound)
        and (access.padding is None or access.strides[inner] == 0)
        for access in nest.accesses
    )


def merge(nest: NestOp, outer: int, inner: int) -> NestOp:
    loops = kept_loops(nest)
    builder = builder_before(nest)
    bound = builder.assume(builder.mul(loops[outer].bound, loops[inner].bound))
    loops[inner] = loops[inner]._replace(bound=bound)
    del loops[outer]
    return reindex(nest, loops)


def _shared_pair(nests: Sequence[NestOp], shared: int) -> tuple[int, int] | None:
    pairs = permutations(range(shared), 2)
    return next((pair for pair in pairs if all(continues(nest, *pair) for nest in nests)), None)


def _merge_dispatch(dispatch: DispatchOp) -> None:
    nests = [op for op in dispatch.body.block.ops if isinstance(op, NestOp)]
    shared = dispatch.shared_loops.value.data
    while (pair := _shared_pair(nests, shared)) is not None:
        nests = [merge(nest, *pair) for nest in nests]
        shared -= 1
    dispatch.shared_loops = IntegerAttr(shared, i64)
    # Other nests' operands are recognised by their loops, so those have to stay as they are.
    passed = {b for nest in nests for b in nest.output_buffers} if len(nests) > 1 else set()
    for nest in nests:
        while (pair := _reduction_pair(nest, passed)) is not None:
            nest = merge(nest, *pair)


def _reduction_pair(nest: NestOp, passed: set[SSAValue]) -> tuple[int, int] | None:
    ordered = [d for d, parallel in enumerate(nest.parallel) if not parallel]
    for outer, inner in pairwise(ordered):
        moving = {access.buffer for access in nest.accesses if access.strides[inner] != 0}
        if moving.isdisjoint(passed) and continues(nest, outer, inner):
            return outer, inner
    return None


@dataclass(frozen=True)
class MergeLoopsPass(ModulePass):
    """Merge loops of a dispatch that together walk every operand in one stride.

    Long loops give tiles and harts even shares, and the DMA long rows. The order of the
    iterations of loops that are not parallel does not change.
    """

    name = "merge-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for dispatch in find_ops(op, DispatchOp):
            _merge_dispatch(dispatch)
