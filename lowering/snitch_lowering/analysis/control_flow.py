"""The values that `scf.for`, `scf.while` and `scf.if` carry, seen alike for all three."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.dialects import scf
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue, SSAValues

CONTROL_FLOW = (scf.ForOp, scf.IfOp, scf.WhileOp)

_OpT = TypeVar("_OpT", bound=Operation)


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def blocks_of(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks] if op.regions else []


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, from the inside out."""
    parent = op.parent_op()
    while parent is not None:
        yield parent
        parent = parent.parent_op()


def enclosing(op: Operation, kind: type[_OpT]) -> _OpT | None:
    return next((parent for parent in ancestors(op) if isinstance(parent, kind)), None)


@dataclass(frozen=True)
class CarriedSlots:
    """Slot `i` takes an operand from any of `senders` to a value of each of `receivers`.

    Each comes with the number of operands or arguments that precede its slot 0.
    """

    senders: tuple[tuple[Operation, int], ...]
    receivers: tuple[tuple[Operation | Block, int], ...]

    def __len__(self) -> int:
        sender, skipped = self.senders[0]
        return len(sender.operands) - skipped

    def sent(self, slot: int) -> list[SSAValue]:
        return [sender.operands[skipped + slot] for sender, skipped in self.senders]

    def received(self, slot: int) -> list[SSAValue]:
        return [
            (receiver.args if isinstance(receiver, Block) else receiver.results)[skipped + slot]
            for receiver, skipped in self.receivers
        ]

    def append(self, sent: Sequence[SSAValue]) -> list[SSAValue]:
        """Add a slot with a value for each sender, and give what each receiver gets."""
        for (sender, _), value in zip(self.senders, sent, strict=True):
            sender.operands = (*sender.operands, value)
        for receiver, _ in self.receivers:
            if isinstance(receiver, Block):
                receiver.insert_arg(sent[0].type, len(receiver.args))
            else:
                added = OpResult(sent[0].type, receiver, len(receiver.results))
                receiver.results = SSAValues((*receiver.results, added))
        return self.received(len(self) - 1)

    def reserve(self, type: Attribute) -> list[SSAValue]:
        """As `append`, for a caller that sets what each sender sends once it has built that."""
        return self.append([Block(arg_types=[type]).args[0]] * len(self.senders))

    def remove(self, slots: Collection[int]) -> None:
        """Drop slots. Any op that still uses what they deliver must be erased by the caller."""
        for sender, skipped in self.senders:
            kept = [value for i, value in enumerate(sender.operands) if i - skipped not in slots]
            sender.operands = kept
        for receiver, skipped in self.receivers:
            if isinstance(receiver, Block):
                for slot in sorted(slots, reverse=True):
                    receiver.erase_arg(receiver.args[skipped + slot], safe_erase=False)
                continue
            receiver.results = SSAValues(r for r in receiver.results if r.index not in slots)
            for index, result in enumerate(receiver.results):
                result.index = index


def slots_of(op: Operation) -> tuple[CarriedSlots, ...]:
    """One set for a `for` or an `if`; for a `while`, those into its test and those out of it."""
    if type(op) is scf.ForOp:
        body = op.body.block
        return (CarriedSlots(((op, 3), (terminator(body), 0)), ((body, 1), (op, 0))),)
    if type(op) is scf.IfOp:
        return (CarriedSlots(tuple((terminator(block), 0) for block in blocks_of(op)), ((op, 0),)),)
    if type(op) is scf.WhileOp:
        test, body = op.before_region.block, op.after_region.block
        return (
            CarriedSlots(((op, 0), (terminator(body), 0)), ((test, 0),)),
            CarriedSlots(((terminator(test), 1),), ((body, 0), (op, 0))),
        )
    return ()


def carried_values(ops: Iterable[Operation]) -> dict[SSAValue, list[SSAValue]]:
    """For each value that one of these loops or branches delivers, those that it may be sent."""
    return {
        value: slots.sent(slot)
        for op in ops
        for slots in slots_of(op)
        for slot in range(len(slots))
        for value in slots.received(slot)
    }
