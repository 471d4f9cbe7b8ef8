"""Loads whose index is an input, as the indirect streams of movers 0 and 1 can do them.

In the payload that is scheduled, such an input's argument is the element that it picks.
"""

from typing import NamedTuple

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import f64, i32
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.payloads import loads_of, safety_clamp
from snitch_lowering.analysis.ranges import known
from snitch_lowering.dialects.buffers import in_tcdm
from snitch_lowering.dialects.nest import NestOp, Size
from snitch_lowering.target import target_of

INDIRECT_MOVERS = 2
_KEEPING = (arith.IndexCastOp, arith.ExtSIOp, arith.ExtUIOp)


class Lookup(NamedTuple):
    load: memref.LoadOp
    last: Size
    """The last index that the table has."""


def _keeps_an_index(op: Operation | Block) -> bool:
    return isinstance(op, _KEEPING) or (isinstance(op, arith.TruncIOp) and op.result.type == i32)


def lookups(nest: NestOp) -> dict[int, Lookup]:
    """By argument. A stream has no clamp, but its addresses wrap within a TCDM of 2^n bytes."""
    found: dict[int, Lookup] = {}
    machine = target_of(nest).machine
    wraps = machine.tcdm_bytes == machine.tcdm_window_bytes
    for load in loads_of(nest) if wraps and machine.has_indirect_streams else ():
        clamp = safety_clamp(load.indices[0])
        if clamp is None or load.res.type != f64 or not in_tcdm(load.memref):
            continue
        index: SSAValue = clamp.lhs
        while (
            index.has_one_use() and isinstance(op := index.owner, Operation) and _keeps_an_index(op)
        ):
            index = op.operands[0]
        inputs = nest.element_arguments[: len(nest.input_buffers)]
        alone = index.has_one_use() and clamp.result.has_one_use() and index in inputs
        steady = isinstance(known(clamp.rhs), int) or not nest.is_ancestor(clamp.rhs.owner)
        if alone and steady and len(found) < INDIRECT_MOVERS and isinstance(index, BlockArgument):
            found[index.index] = Lookup(load, known(clamp.rhs))
    return found


def with_elements(nest: NestOp, found: dict[int, Lookup]) -> Block:
    """A detached copy of the payload, whose arguments are what the lookups give."""
    types = [f64 if a.index in found else a.type for a in nest.payload.args]
    block = Block(arg_types=types)
    values = dict[SSAValue, SSAValue](zip(nest.payload.args, block.args, strict=True))
    block.add_ops(op.clone(values) for op in nest.payload.ops)
    for argument, lookup in found.items():
        op = values[lookup.load.res].owner
        values[lookup.load.res].replace_all_uses_with(block.args[argument])
        while isinstance(op, Operation):  # The load, the clamp and the casts.
            index = op.operands[type(op) is memref.LoadOp]
            Rewriter.erase_op(op)
            op = index.owner
    return block
