"""Merge equal pure ops, and erase what nothing observable depends on."""

import struct
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from snitch_lowering.analysis.control_flow import CarriedSlots, blocks_of, slots_of
from snitch_lowering.analysis.operations import (
    all_ops,
    erase,
    find_ops,
    is_deeply_pure,
    is_removable,
    is_tensor_generic,
    move,
    structure_of,
    tensor_functions,
    used_values,
)


def _attribute_key(attribute: Attribute) -> Hashable:
    if type(attribute) is FloatAttr:
        # By its bits, since 0.0 equals -0.0.
        return struct.pack("d", attribute.value.data)
    if type(attribute) is DenseIntOrFPElementsAttr:
        return attribute.data.data
    return attribute


def _key(op: Operation) -> Hashable:
    """Equal for ops that compute the same."""
    properties = tuple(map(_attribute_key, (op.properties | op.attributes).values()))
    regions = (*map(structure_of, blocks_of(op)), *used_values(op)) if op.regions else ()
    return op.name, tuple(op.operands), properties, op.result_types, regions


def _merge_equal_ops(
    block: Block, known: dict[Hashable, list[Operation]], key: Callable[[Operation], Hashable]
) -> None:
    """A generic is slow to hash, so only those with the same operands are compared."""
    added: list[list[Operation]] = []
    for op in list(block.ops):
        for inner in blocks_of(op):
            _merge_equal_ops(inner, known, key)
        if not op.results or (op.regions and not is_tensor_generic(op)) or not is_deeply_pure(op):
            continue
        alike = known.setdefault(tuple(op.operands) if op.regions else _key(op), [])
        if earlier := next((o for o in alike if not op.regions or key(o) == key(op)), None):
            Rewriter.replace_op(op, [], earlier.results)
        else:
            alike.append(op)
            added.append(alike)
    for alike in added:
        alike.pop()


def remove_dead_code(function: Operation) -> None:
    """Mark from the effects backwards, so that a value which only feeds itself in a loop goes."""
    ops = all_ops(function)
    all_slots: list[tuple[Operation, CarriedSlots]] = [(op, s) for op in ops for s in slots_of(op)]
    senders: dict[SSAValue, list[SSAValue]] = {}
    own_operands: dict[Operation, int] = {}
    for _, slots in all_slots:
        own_operands |= dict(slots.senders)
        for slot in range(len(slots)):
            received = slots.received(slot)
            senders |= dict.fromkeys(received, slots.sent(slot) + received)

    live: set[Operation | SSAValue] = {function}
    pending: list[Operation | None] = [op for op in ops if not is_removable(op)]
    while pending:
        if (op := pending.pop()) is None or op in live:
            continue
        live.add(op)
        pending += (op.parent_op(), *(block.last_op for block in blocks_of(op)))
        values = list(op.operands)[: own_operands.get(op)]
        while values:
            if (value := values.pop()) not in live:
                live.add(value)
                values += senders.get(value, ())
                pending.append(value.op if type(value) is OpResult else value.owner.parent_op())

    for op, slots in all_slots:
        dead = {slot for slot in range(len(slots)) if slots.received(slot)[0] not in live}
        if dead and op in live:
            slots.remove(dead)
    for op in reversed(ops):
        if op not in live and op.parent_op() in live:
            erase(op)


def _gather_constants(function: Operation) -> None:
    """In the entry block a constant is visible to every op that could share it."""
    entry = blocks_of(function)[0]
    for op in reversed(find_ops(function, arith.ConstantOp)):
        if op.parent is not entry:
            move(op, InsertPoint.at_start(entry))


def clean_up(function: Operation) -> None:
    remove_dead_code(function)
    _gather_constants(function)
    _merge_equal_ops(blocks_of(function)[0], {}, cache(_key))


@dataclass(frozen=True)
class CleanUpPass(ModulePass):
    """Passes on tensors start and end with this, so that a value's uses can be counted."""

    name = "clean-up"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in tensor_functions(op):
            clean_up(function)
