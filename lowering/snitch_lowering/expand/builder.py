"""Emits the ops of an expansion, each distinct one once."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import scf
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from snitch_isa.registers import ROUNDING_MODES
from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.ranges import wrap
from snitch_lowering.dialects import fpu
from snitch_lowering.target import Target

Values = Sequence[SSAValue]


class FpuBuilder:
    """Where new ops go, and what they may assume.

    Formulas emit eagerly, also values that nothing uses in the end; `sweep` removes those.
    """

    def __init__(self, target: Target) -> None:
        self.has_divider = target.machine.has_divider
        self.has_copift = target.machine.has_copift
        self.flags: frozenset[str] = frozenset()
        """The `fastmath` flags that hold for the op being expanded."""
        self.anchor: Operation | None = None
        """New ops go before this one."""
        self._known: dict[Hashable, SSAValue] = {}
        self._emitted: list[Operation] = []

    def insert(self, op: Operation) -> Values:
        """Place an op that has no side effects."""
        assert self.anchor is not None and self.anchor.parent is not None
        self.anchor.parent.insert_op_before(op, self.anchor)
        self._emitted.append(op)
        return op.results

    def once(self, key: Hashable, make: Callable[[], Operation]) -> SSAValue:
        """The result of the op that `key` identifies, which is made only if none is in scope."""
        found = self._known.get(key)
        if found is None:
            found = self._known[key] = self.insert(make())[0]
        return found

    def instruction(
        self, mnemonic: str, sources: Values, result: Attribute, rounding: str | None = None
    ) -> SSAValue:
        mode = None if rounding is None else ROUNDING_MODES[rounding]
        return self.once(
            (mnemonic, mode, type(result), *sources),
            lambda: fpu.InstructionOp(mnemonic, sources, result, mode),
        )

    def bits(self, bits: int, result: Attribute) -> SSAValue:
        signed = wrap(bits, 64)
        return self.once((bits, type(result)), lambda: fpu.BitsOp(signed, result))

    def retyped(self, value: SSAValue, type_: Attribute) -> SSAValue:
        return value if value.type == type_ else self.insert(fpu.RetypeOp(value, type_))[0]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For the ops of an inner block, which the ops after that block cannot use."""
        anchor, known = self.anchor, len(self._known)
        yield
        self.anchor = anchor
        while len(self._known) > known:
            self._known.popitem()

    def _region(self, types: Sequence[Attribute], body: Callable[..., Operation]) -> Region:
        """A region filled by `body`, which takes its arguments and returns its terminator."""
        placeholder = scf.YieldOp()
        block = Block([placeholder], arg_types=types)
        with self.scope():
            self.anchor = placeholder
            end = body(*block.args)
        block.erase_op(placeholder)
        block.add_op(end)
        return Region(block)

    def branch(
        self, condition: SSAValue, then: Callable[[], Values], otherwise: Callable[[], Values]
    ) -> Values:
        first = self._region((), lambda: scf.YieldOp(*then()))
        second = self._region((), lambda: scf.YieldOp(*otherwise()))
        return self.insert(
            scf.IfOp(condition, terminator(first.block).operand_types, first, second)
        )

    def repeat(self, state: Values, step: Callable[..., Values]) -> Values:
        """Run `step` at least once. It returns whether to run again, then the next state."""
        types = [value.type for value in state]
        before = self._region(types, lambda *values: scf.ConditionOp(*step(*values)))
        return self.insert(scf.WhileOp(state, types, before, self._region(types, scf.YieldOp)))

    def sweep(self) -> None:
        for op in reversed(self._emitted):
            if op.parent is not None and all(result.first_use is None for result in op.results):
                op.parent.erase_op(op)
        self._emitted.clear()
