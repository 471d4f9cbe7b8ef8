"""Which memory a flat buffer may be, and which memory an op may touch."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import BlockArgument, Operation, SSAValue

from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import NestOp

Root = SSAValue | str
"""An argument, an allocation or a global's name. Different roots never overlap."""


def _sources(value: SSAValue) -> list[SSAValue] | None:
    """The values that a buffer or an address is made from, or None if it is a root."""
    owner = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
    if isinstance(owner, scf.ForOp | scf.WhileOp | scf.IfOp):
        ends = (region.block.last_op for region in owner.regions if region.blocks)
        passed = [*owner.operands, *(v for end in ends if end is not None for v in end.operands)]
        return [source for source in passed if source.type == value.type]
    if isinstance(owner, cluster.BufferAtOp | cluster.AddressOfOp | cluster.AssumeOp):
        return list(owner.operands)
    if isinstance(value.type, MemRefType) and not isinstance(owner, arith.SelectOp):
        return None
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
    for inner in op.walk():
        if isinstance(inner, memref.LoadOp):
            found.reads |= roots(inner.memref)
        elif isinstance(inner, memref.StoreOp):
            found.writes |= roots(inner.memref)
        elif nest_operands and isinstance(inner, NestOp):
            found.reads.update(*map(roots, inner.input_buffers))
            found.writes.update(*map(roots, inner.output_buffers))
    return found
