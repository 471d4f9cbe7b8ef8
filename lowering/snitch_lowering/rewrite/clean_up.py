"""Merge equal pure ops, and erase what nothing observable depends on."""

import struct
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from snitch_lowering.analysis.control_flow import Slots, blocks_of, slots_of
from snitch_lowering.analysis.operations import (
    erase,
    is_deeply_pure,
    is_removable,
    is_tensor_generic,
    tensor_functions,
)


def _attribute_key(attribute: Attribute) -> Hashable:
    if isinstance(attribute, FloatAttr):
        # By its bits, since 0.0 equals -0.0.
        return struct.pack("d", attribute.value.data)
    if isinstance(attribute, DenseIntOrFPElementsAttr):
        return attribute.data.data
    return attribute


def _key(op: Operation, local: dict[SSAValue, int]) -> Hashable:
    """Equal for ops that compute the same. `local` numbers the values defined in their regions."""
    regions: list[Hashable] = []
    for block in blocks_of(op):
        local |= {argument: len(local) + i for i, argument in enumerate(block.args)}
        for inner in block.ops:
            regions.append(_key(inner, local))
            local |= {result: len(local) + i for i, result in enumerate(inner.results)}
    operands = tuple(local.get(value, value) for value in op.operands)
    properties = tuple(map(_attribute_key, (op.properties | op.attributes).values()))
    return op.name, operands, properties, op.result_types, tuple(regions)


def _merge_equal_ops(block: Block, known: dict[Hashable, Operation]) -> None:
    added: list[Hashable] = []
    for op in list(block.ops):
        for inner in blocks_of(op):
            _merge_equal_ops(inner, known)
        if not op.results or (op.regions and not is_tensor_generic(op)) or not is_deeply_pure(op):
            continue
        key = _key(op, {})
        if (earlier := known.setdefault(key, op)) is op:
            added.append(key)
        else:
            Rewriter.replace_op(op, [], earlier.results)
    for key in added:
        del known[key]


def remove_dead_code(function: Operation) -> None:
    """Mark from the effects backwards, so that a value which only feeds itself in a loop goes."""
    ops = list(function.walk())
    all_slots: list[tuple[Operation, Slots]] = [(op, s) for op in ops for s in slots_of(op)]
    senders: dict[SSAValue, list[SSAValue]] = {}
    own_operands: dict[Operation, int] = {}
    for _, slots in all_slots:
        own_operands |= dict(slots.senders)
        for slot in range(len(slots)):
            received = slots.received(slot)
            senders |= dict.fromkeys(received, slots.sent(slot) + received)

    live: set[Operation | SSAValue] = {function}
    pending: list[Operation | SSAValue] = [op for op in ops if not is_removable(op)]
    while pending:
        if (item := pending.pop()) in live:
            continue
        live.add(item)
        if isinstance(item, SSAValue):
            pending += senders.get(item, ())
            owner = item.owner if isinstance(item.owner, Operation) else item.owner.parent_op()
        else:
            pending += item.operands[: own_operands.get(item)]
            pending += [block.last_op for block in blocks_of(item) if block.last_op is not None]
            owner = item.parent_op()
        if owner is not None:
            pending.append(owner)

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
    for op in reversed([op for op in function.walk() if isinstance(op, arith.ConstantOp)]):
        if op.parent is not entry and entry.first_op is not None:
            op.detach()
            entry.insert_op_before(op, entry.first_op)


def clean_up(function: Operation) -> None:
    remove_dead_code(function)
    _gather_constants(function)
    _merge_equal_ops(blocks_of(function)[0], {})


@dataclass(frozen=True)
class CleanUpPass(ModulePass):
    """The other passes on tensors end with this, so that a value's uses can be counted."""

    name = "clean-up"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in tensor_functions(op):
            clean_up(function)
