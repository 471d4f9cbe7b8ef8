"""When flat buffers are live, and offsets that let buffers of different times share memory."""

from bisect import insort
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from xdsl.dialects import arith, memref, scf
from xdsl.ir import Block, Operation, SSAValue

from snitch_lowering.analysis.control_flow import ancestors, blocks_of, carried_values
from snitch_lowering.analysis.operations import all_ops, find_ops
from snitch_lowering.dialects import cluster

FOREVER = 1 << 62

Key = TypeVar("Key")


@dataclass(frozen=True)
class Lifetime:
    """The positions, in program order, of the first and the last op that need the buffer."""

    first: int
    last: int
    """FOREVER if the buffer's address is taken."""
    outlives_iteration: bool = False
    """A loop around the allocation carries it on, so that several of it may be live at once."""


def spans(root: Operation) -> dict[Operation, tuple[int, int]]:
    """Each op's position in program order, and that of the last op in its regions."""
    found: dict[Operation, tuple[int, int]] = {}

    def number(op: Operation, position: int) -> int:
        last = position
        for block in blocks_of(op):
            for inner in block.ops:
                last = number(inner, last + 1)
        found[op] = (position, last)
        return last

    number(root, 0)
    return found


def _flows(function: Operation) -> dict[SSAValue, list[SSAValue]]:
    """For each buffer, the values that may directly take it over."""
    flows: dict[SSAValue, list[SSAValue]] = defaultdict(list)
    chosen = {op.result: [op.lhs, op.rhs] for op in find_ops(function, arith.SelectOp)}
    chosen |= {op.result: [op.table, op.starts] for op in find_ops(function, cluster.RowsOp)}
    for value, sources in (carried_values(all_ops(function)) | chosen).items():
        for source in sources:
            flows[source].append(value)
    return flows


def _derived_addresses(address: SSAValue) -> tuple[list[SSAValue], bool]:
    """The buffers made from an address, and whether it goes anywhere else."""
    buffers: list[SSAValue] = []
    escapes, pending = False, [address]
    while pending:
        for use in pending.pop().uses:
            if isinstance(use.operation, cluster.BufferAtOp):
                buffers += use.operation.results
            elif isinstance(use.operation, arith.AddiOp):
                pending += use.operation.results
            else:
                escapes = True
    return buffers, escapes


def lifetimes(function: Operation) -> dict[memref.AllocOp, Lifetime]:
    """The lifetime of each allocation that is used at all, in program order.

    It includes the uses through selects, loops and branches. A use counts for the whole of its
    dispatch or nest, and for the whole of any loop that the allocation is outside of.
    """
    span, flows = spans(function), _flows(function)
    found: dict[memref.AllocOp, Lifetime] = {}
    for alloc in find_ops(function, memref.AllocOp):
        if alloc.memref.first_use is None:
            continue
        around = {alloc, *ancestors(alloc)}
        first, last, carried = FOREVER, 0, False
        aliases: set[SSAValue] = set()
        pending: list[SSAValue] = [alloc.memref]
        while pending:
            if (alias := pending.pop()) in aliases:
                continue
            aliases.add(alias)
            pending += flows.get(alias, ())
            if isinstance(alias.owner, Block) and (loop := alias.owner.parent_op()) in around:
                assert loop is not None
                first, last, carried = min(first, span[loop][0]), max(last, span[loop][1]), True
            for use in alias.uses:
                user = use.operation
                if isinstance(user, cluster.AddressOfOp):
                    buffers, escapes = _derived_addresses(user.result)
                    pending += buffers
                    last = FOREVER if escapes else last
                for op in (user, *ancestors(user)):
                    if op not in around and (op is user or not isinstance(op, scf.IfOp)):
                        first, last = min(first, span[op][0]), max(last, span[op][1])
        found[alloc] = Lifetime(first, last, carried)
    return found


def assign_offsets(
    buffers: Mapping[Key, tuple[Lifetime, int]], alignment: int, limit: int = FOREVER
) -> tuple[dict[Key, int], int]:
    """First fit for buffers given as lifetime and bytes, in the order given.

    The result is the offset of each buffer that fits below `limit`, and the end of the highest.
    """
    placed: list[tuple[int, int, int, int]] = []
    offsets: dict[Key, int] = {}
    top = 0
    for key, (lifetime, size) in buffers.items():
        offset = 0
        for start, end, first, last in placed:
            if first <= lifetime.last and lifetime.first <= last:
                if start >= offset + size:
                    break
                offset = max(offset, -(-end // alignment) * alignment)
        if offset + size <= limit:
            insort(placed, (offset, offset + size, lifetime.first, lifetime.last))
            offsets[key] = offset
            top = max(top, offset + size)
    return offsets, top
