"""Which value is in which register at one point of the code, and the code that changes that.

A live value that is in no register is in its slot, or is a constant. Values never change, so each
is stored once, where it is defined, and evicting it costs nothing more.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from snitch_lowering.riscv.abi import CALLEE_SAVED, CALLER_SAVED
from snitch_lowering.riscv.code import Block
from snitch_lowering.riscv.instructions import UNDEFINED, Effect, Instruction, move
from snitch_lowering.riscv.liveness import Liveness, LoopFacts
from snitch_lowering.riscv.registers import RA, SP, ZERO, Place, StackSlot, Value

_NEVER = 1 << 40
_MAX_PARTNER_HOPS = 200


class Home(NamedTuple):
    """A point that is passed before every use of a value, and its register there."""

    block: Block
    offset: int
    register: Value


@dataclass
class OpenLoop:
    facts: LoopFacts
    pinned: dict[Value, Value] = field(default_factory=dict)
    """Values from outside, with the register that each is in whenever an iteration starts."""
    reserved: dict[Value, int] = field(default_factory=dict)
    """Registers of carried values, with the position at which the next value needs each."""


def load(register: Value, slot: StackSlot) -> Instruction:
    return Instruction("fld" if slot.is_float else "lw", register, (SP,), (), Effect.LOAD, slot)


def store(register: Value, slot: StackSlot) -> Instruction:
    mnemonic = "fsd" if slot.is_float else "sw"
    return Instruction(mnemonic, None, (register, SP), (), Effect.STORE, slot)


class RegisterFile:
    def __init__(self, liveness: Liveness, excluded: Collection[Value]) -> None:
        def by_kind(registers: Iterable[Value]) -> tuple[list[Value], list[Value]]:
            usable = [register for register in registers if register not in excluded]
            return [r for r in usable if not r.is_float], [r for r in usable if r.is_float]

        self._liveness = liveness
        self.cheap = by_kind(CALLER_SAVED)
        """Registers that cost nothing more to use, the one written longest ago first."""
        self.unopened = by_kind((*CALLEE_SAVED, RA))
        self.where: dict[Value, Value] = {}
        self.holder: dict[Value, Value] = {}
        self.slots: dict[Value, StackSlot] = {}
        self.homes: dict[Value, Home] = {}
        self.stores: list[tuple[Home, StackSlot]] = []
        self.wanted: dict[Value, Value] = {}
        self.partners: dict[Value, Value] = {}
        """A value that should share its register with a later one, to save a move."""
        self.loop = OpenLoop(LoopFacts(0, _NEVER))
        self.out = Block()
        self.position = 0

    def capacity(self, is_float: bool) -> int:
        return len(self.cheap[is_float]) + len(self.unopened[is_float])

    def reset(self, where: dict[Value, Value]) -> None:
        self.where = dict(where)
        self.holder = {register: value for value, register in where.items()}

    def bind(self, value: Value, register: Value) -> None:
        self.where[value], self.holder[register] = register, value

    def define(self, value: Value, place: Place) -> None:
        """The code so far has put a new value in this place."""
        if isinstance(place, StackSlot):
            self.slots[value] = place
        else:
            self.bind(value, place)
            self.homes[value] = Home(self.out, len(self.out.nodes), place)

    def release(self, value: Value) -> None:
        if (register := self.where.pop(value, None)) is not None:
            del self.holder[register]

    def keep_only(self, live: Collection[Value]) -> None:
        for value in [v for v in self.where if v not in live and v.remat is None]:
            self.release(value)

    def back_up(self, value: Value) -> None:
        """Make sure that the value can be had without its register."""
        if value.remat is None and value not in self.slots:
            self.slots[value] = slot = StackSlot(value.is_float)
            self.stores.append((self.homes[value], slot))

    def fill(self, register: Value, value: Value) -> None:
        """Emit a copy of the value, from wherever it is."""
        remat, source = value.remat, self.where.get(value)
        if source is register or (remat is not None and remat.mnemonic == UNDEFINED):
            return
        if source is not None and remat is None:
            self.out.nodes.append(move(register, source))
        elif remat is not None or value is ZERO:
            self.out.nodes.append(move(register, value))
        else:
            self.out.nodes.append(load(register, self.slots[value]))

    def use(self, value: Value, avoid: Collection[Value] = ()) -> Value:
        """The value's register, which it is first brought to if need be."""
        if value.register is not None:
            return value
        if value not in self.where:
            register = self.take(value, avoid)
            self.fill(register, value)
            self.bind(value, register)
        return self.where[value]

    def next_use(self, value: Value, position: int) -> int:
        """Uses after the current loop count as far off; a pinned value is needed again round it."""
        uses, loop = self._liveness.uses[value], self.loop.facts
        index = bisect_left(uses, position)
        following = uses[index] if index < len(uses) else _NEVER
        if following <= loop.end:
            return following
        if value not in self.loop.pinned:
            return following + 2 * _NEVER
        if value not in loop.weights:
            return following + _NEVER
        return loop.end + uses[bisect_left(uses, loop.start + 1)] - loop.start

    def wish(self, value: Value) -> Value | None:
        if value in self.loop.pinned:
            return self.loop.pinned[value]
        for _ in range(_MAX_PARTNER_HOPS):
            if value in self.wanted or value not in self.partners:
                break
            value = self.partners[value]
        return self.wanted.get(value)

    def take(
        self, value: Value, avoid: Collection[Value] = (), like: Iterable[Value | None] = ()
    ) -> Value:
        """Free a register for the value. `like` are registers that would save a move."""
        register = self._choose(value, avoid, like)
        if (evicted := self.holder.get(register)) is not None:
            self.back_up(evicted)
            self.release(evicted)
        self.touch(register)
        return register

    def touch(self, register: Value) -> None:
        """Registers are used in turn, which keeps writes and reads of one register far apart."""
        cheap = self.cheap[register.is_float]
        (cheap if register in cheap else self.unopened[register.is_float]).remove(register)
        cheap.append(register)

    def has_spare(self, is_float: bool) -> bool:
        return any(map(self._is_spare, self.cheap[is_float]))

    def _is_spare(self, register: Value) -> bool:
        held = self.holder.get(register)
        return held is None or (held.remat is not None and held not in self.loop.pinned)

    def _choose(
        self, value: Value, avoid: Collection[Value], like: Iterable[Value | None]
    ) -> Value:
        cheap, holder, reserved = self.cheap[value.is_float], self.holder, self.loop.reserved
        wish = self.wish(value)
        if wish is not None and wish not in avoid and wish in cheap and self._is_spare(wish):
            return wish
        for register in like:
            if register is not None and register not in avoid and register not in holder:
                return register
        for register in cheap:
            if register not in holder and register not in reserved and register not in avoid:
                return register
        allowed = [register for register in cheap if register not in avoid]
        last_use = uses[-1] if (uses := self._liveness.uses[value]) else 0
        spare = [register for register in allowed if self._is_spare(register)]

        def distance(register: Value) -> int:
            held = holder.get(register)
            return 4 * _NEVER if held is None else self.next_use(held, self.position)

        harmless = (register for register in spare if last_use <= reserved.get(register, _NEVER))
        best = max(harmless, key=distance, default=None)
        # Saving a register costs more than making a constant again, unless a loop repeats that.
        repeated = best is not None and distance(best) <= self.loop.facts.end < _NEVER
        if self.unopened[value.is_float] and (best is None or repeated):
            return self.unopened[value.is_float][0]
        if best is not None:
            return best
        return max(spare or allowed, key=distance)

    def arrange(self, targets: dict[Place, Value]) -> None:
        """Copy all the values to their places at once. Other registers may be lost."""
        slots = {place: value for place, value in targets.items() if isinstance(place, StackSlot)}
        for value in dict.fromkeys(targets.values()):
            if (slot := self.slots.get(value)) is not None and slots.get(slot, value) is not value:
                # Its slot is about to be overwritten, so it needs another if it is evicted.
                register = self.use(value)
                del self.slots[value]
                self.define(value, register)
        for slot, value in slots.items():
            if self.slots.get(value) is not slot:
                self.out.nodes.append(store(self.use(value), slot))
        self._arrange_registers({p: v for p, v in targets.items() if isinstance(p, Value)})

    def _arrange_registers(self, targets: dict[Value, Value]) -> None:
        where = self.where
        pending = {r: v for r, v in targets.items() if v.remat is None and where.get(v, r) is not r}
        late = {r: v for r, v in targets.items() if r not in pending and where.get(v) is not r}
        while pending:
            read = {where[value] for value in pending.values()}
            ready = [register for register in pending if register not in read]
            for register in ready:
                self.fill(register, pending.pop(register))
            if ready:
                continue
            register, value = next(iter(pending.items()))
            free = (r for r in self.cheap[value.is_float] if r not in targets and r not in read)
            if (spare := next(free, None)) is not None:
                self.fill(spare, value)
                where[value] = spare
            else:
                self.back_up(value)
                late[register] = pending.pop(register)
        self.reset({})
        for register, value in late.items():
            self.fill(register, value)
