"""Which memory a buffer or a view may be, and which memory an op may touch."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.dialects import arith, memref
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from snitch_lowering.analysis.control_flow import CONTROL_FLOW, carried_values
from snitch_lowering.analysis.operations import all_ops, is_memref
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import NestOp

Root = SSAValue | str
"""An argument, an allocation or a global's name. Different roots never overlap."""


def _sources(value: SSAValue) -> list[SSAValue] | None:
    """The values that a buffer or an address is made from, or None if it is a root."""
    owner = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
    if isinstance(owner, CONTROL_FLOW):
        return carried_values([owner]).get(value, [])
    if isinstance(
        owner, cluster.BufferAtOp | cluster.AddressOfOp | cluster.AssumeOp | cluster.PlaceOp
    ):
        return list(owner.operands)
    if is_memref(value) and not isinstance(owner, arith.SelectOp):
        viewed = value.op.operands if isinstance(value, OpResult) else ()
        return list(filter(is_memref, viewed)) or None
    is_arithmetic = isinstance(owner, arith.SelectOp | arith.SignlessIntegerBinaryOperation)
    return [v for v in owner.operands if v.type == value.type] if owner and is_arithmetic else []


def roots(buffer: SSAValue) -> frozenset[Root]:
    found: set[Root] = set()
    seen, pending = {buffer}, [buffer]
    while pending:
        value = pending.pop()
        if isinstance(value.owner, memref.GetGlobalOp):
            found.add(value.owner.name_.string_value())
        elif (sources := _sources(value)) is None:
            found.add(value)
        else:
            pending += (source for source in sources if source not in seen)
            seen.update(sources)
    return frozenset(found)


@dataclass
class Effects:
    reads: set[Root] = field(default_factory=set)
    writes: set[Root] = field(default_factory=set)

    def add(self, other: Effects) -> None:
        self.reads |= other.reads
        self.writes |= other.writes

    def conflicts_with(self, other: Effects) -> bool:
        """Whether the order of the two matters."""
        return not (
            self.writes.isdisjoint(other.reads)
            and self.writes.isdisjoint(other.writes)
            and self.reads.isdisjoint(other.writes)
        )


def effects(op: Operation, nest_operands: bool = True) -> Effects:
    """What `op` and the ops in it touch: by loads and stores, and as operands of nests."""
    found = Effects()
    for inner in all_ops(op):
        if isinstance(inner, memref.LoadOp):
            found.reads |= roots(inner.memref)
        elif isinstance(inner, memref.StoreOp):
            found.writes |= roots(inner.memref)
        elif type(inner) is cluster.RowsOp:
            found.reads |= roots(inner.result)
        elif type(inner) is cluster.SegmentsOp:
            found.add(Effects({*roots(inner.lows), *roots(inner.highs)}, {*roots(inner.cursors)}))
        elif type(inner) is cluster.LinkedCallOp:
            passed = {root for value in filter(is_memref, inner.operands) for root in roots(value)}
            found.add(Effects(passed, passed))
        elif nest_operands and isinstance(inner, NestOp):
            found.reads.update(*map(roots, inner.input_buffers))
            found.writes.update(*map(roots, inner.output_buffers))
    return found
