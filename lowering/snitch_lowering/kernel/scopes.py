"""Where a function uses streams, and which ops only prepare for their use."""

from xdsl.dialects import arith, func, scf
from xdsl.ir import Block, Operation, SSAValue

from snitch_lowering.analysis.operations import find_ops, is_arithmetic
from snitch_lowering.analysis.ranges import known
from snitch_lowering.dialects import cluster, stream
from snitch_lowering.target import target_of

_OUTCOMES = {
    0: (False, True, False),
    1: (True, False, True),
    **dict.fromkeys((2, 6), (True, False, False)),
    **dict.fromkeys((3, 7), (True, True, False)),
    **dict.fromkeys((4, 8), (False, False, True)),
    **dict.fromkeys((5, 9), (False, True, True)),
}
"""By `arith.cmpi` predicate: its result when the left side is less, equal and greater."""


def is_setting(op: Operation) -> bool:
    """A write to the streams' state that starts nothing."""
    return type(op) is stream.EnableOp or (type(op) is stream.ConfigureOp and not op.launches)


def is_preparation(op: Operation) -> bool:
    """Whether the op may run before the work of other harts, or the hart's own, is done."""
    return is_setting(op) or is_arithmetic(op)


def _is_stream_use(op: Operation) -> bool:
    return type(op) is stream.ConfigureOp or stream.STREAMS_ATTRIBUTE in op.attributes


def uses_streams(op: Operation) -> bool:
    return any(map(_is_stream_use, find_ops(op, stream.ConfigureOp, func.CallOp)))


def _on_dma_hart(value: SSAValue) -> int | None:
    op = value.owner
    if isinstance(op, cluster.AssumeOp):
        return _on_dma_hart(op.value)
    if isinstance(op, cluster.HartIdOp):
        return target_of(op).dma_hart
    if isinstance(op, arith.CmpiOp):
        left, right = _on_dma_hart(op.lhs), _on_dma_hart(op.rhs)
        if left is None or right is None:
            return None
        return _OUTCOMES[op.predicate.value.data][(left >= right) + (left > right)]
    return number if isinstance(number := known(value), int) else None


def _compute_side(op: Operation) -> int | None:
    """The region of a branch that the DMA hart, which has no streams, cannot enter."""
    taken = _on_dma_hart(op.cond) if type(op) is scf.IfOp else None
    return None if taken is None else int(bool(taken))


def stream_scopes(block: Block) -> list[Block]:
    """The outermost blocks that use streams and that only compute harts run."""
    scopes: list[Block] = []

    def is_exposed(block: Block) -> bool:
        """Whether it uses streams other than behind a branch on the hart."""
        for op in block.ops:
            if _is_stream_use(op):
                return True
            for index, region in enumerate(op.regions):
                if index == _compute_side(op):
                    scopes.extend(
                        side for side in region.blocks if any(map(uses_streams, side.ops))
                    )
                elif any(map(is_exposed, region.blocks)):
                    return True
        return False

    return [block] if is_exposed(block) else scopes
