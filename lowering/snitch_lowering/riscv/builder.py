"""Builds code in program order, sharing and hoisting pure instructions as they are asked for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from snitch_lowering.riscv.code import Block, Node
from snitch_lowering.riscv.instructions import UNDEFINED, Effect, Instruction
from snitch_lowering.riscv.registers import ZERO, Value

# A value that was last wanted this many instructions ago is computed again rather than kept in a
# register or spilled. Floats are kept for longer, because their constants are dear.
_INTEGER_REACH = 120
_FLOAT_REACH = 600
_OUTER_HOIST_LIMIT = 12
"""Integer instructions that may leave a loop from the loops inside it. Each occupies a register."""


@dataclass(slots=True, eq=False)
class Scope:
    """A block under construction."""

    depth: int
    loops: int
    """How many loops are around it, itself included."""
    harts: range
    """The harts that may run it."""
    opened_at: int
    block: Block = field(default_factory=Block)
    is_open: bool = True
    hoisted: int = 0


class CodeBuilder:
    def __init__(self, harts: range) -> None:
        self.scopes = [Scope(0, 0, harts, 0)]
        self._homes: dict[Value, Scope] = {}
        self._shared: dict[object, tuple[Value, int]] = {}
        self._constants: dict[object, Value] = {}
        self._clock = 0

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    @contextmanager
    def nested(self, *, loop: bool = False, harts: range | None = None) -> Iterator[Scope]:
        """Build a block. The caller appends the node that holds it, after what was hoisted."""
        outer = self.scope
        harts = outer.harts if harts is None else harts
        self.scopes.append(Scope(outer.depth + 1, outer.loops + loop, harts, self._clock))
        yield self.scope
        self.scopes.pop().is_open = False

    def append(self, node: Node) -> None:
        self._clock += 1
        self.scope.block.nodes.append(node)

    def fresh(self, is_float: bool = False, scope: Scope | None = None) -> Value:
        """A value that is defined in `scope`, or else in the current block."""
        value = Value(is_float)
        self._homes[value] = scope or self.scope
        return value

    def home(self, value: Value) -> Scope:
        return self._homes.get(value, self.scopes[0])

    def constant(self, remat: Instruction, is_float: bool = False) -> Value:
        key = remat.mnemonic, remat.immediates, is_float
        if key not in self._constants:
            self._constants[key] = Value(is_float, remat=remat)
        return self._constants[key]

    def integer(self, number: int) -> Value:
        return self.constant(Instruction("li", immediates=(number,))) if number else ZERO

    def undefined(self, is_float: bool = False) -> Value:
        return self.constant(Instruction(UNDEFINED), is_float)

    def pure(
        self,
        mnemonic: str,
        sources: tuple[Value, ...],
        immediates: tuple[int | str, ...] = (),
        is_float: bool = False,
    ) -> Value:
        """The result of an instruction that has no effect and cannot trap."""
        scope = self._placement(mnemonic, sources, is_float)
        key = mnemonic, sources, immediates
        value, wanted_at = self._shared.get(key, (None, 0))
        inner = self.scopes[scope.depth + 1 : scope.depth + 2]
        age = (inner[0].opened_at if inner else self._clock) - wanted_at
        reach = _FLOAT_REACH if is_float else _INTEGER_REACH
        if value is None or age > reach or not self._homes[value].is_open:
            value = self.fresh(is_float, scope)
            scope.block.nodes.append(Instruction(mnemonic, value, sources, immediates))
            self._clock += 1
            if not is_float and inner:
                inner[0].hoisted += 1
        self._shared[key] = value, self._clock
        return value

    def _placement(self, mnemonic: str, sources: tuple[Value, ...], is_float: bool) -> Scope:
        """The block just outside the outermost loop that the instruction can and should leave."""
        scopes = self.scopes
        best = current = scopes[-1]
        if not current.loops:
            return best
        floor = max((self.home(source).depth for source in sources), default=0)
        dear = is_float or mnemonic.startswith(("mul", "div", "rem"))
        for depth in range(current.depth, floor, -1):
            inner, outer = scopes[depth], scopes[depth - 1]
            # Harts differ in their FP instructions, so those stay on their side of a split.
            if inner.harts != outer.harts:
                break
            if outer.loops < inner.loops:
                if best is not current and not dear and inner.hoisted >= _OUTER_HOIST_LIMIT:
                    break
                best = outer
        return best

    def ordered(
        self,
        mnemonic: str,
        sources: tuple[Value, ...] = (),
        immediates: tuple[int | str, ...] = (),
        result: Value | None = None,
    ) -> None:
        self.append(Instruction(mnemonic, result, sources, immediates, Effect.ORDERED))
