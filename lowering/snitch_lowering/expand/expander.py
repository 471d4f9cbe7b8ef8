"""Replaces the ops of a block, and of the blocks inside it, by their expansions."""

from collections.abc import Callable

from xdsl.ir import Block, Operation, SSAValue

from snitch_lowering.analysis.control_flow import blocks_of
from snitch_lowering.dialects.fpu import RegroupOp, WatchOp
from snitch_lowering.expand.builder import FpuBuilder
from snitch_lowering.expand.casts import convert
from snitch_lowering.expand.comparisons import Mask
from snitch_lowering.expand.composites import constant_float, flags_of
from snitch_lowering.expand.floats import Float, register_type
from snitch_lowering.expand.formats import F16, F32, format_of, lanes_of, vector_type
from snitch_lowering.expand.integers import Int
from snitch_lowering.expand.rules import Match, Value
from snitch_lowering.target import Target


class Expander:
    """Ops that have no plan stay, and are given the new values. So does the terminator."""

    def __init__(self, target: Target, plan: Callable[[Operation], Match | None]) -> None:
        self._fast_math = target.fast_math
        self._plan = plan
        self._builder = FpuBuilder(target)
        self._values: dict[SSAValue, Value] = {}

    def expand(self, block: Block, yielded_lanes: int = 1) -> None:
        """With several lanes, the terminator's operands are broadcast to that many."""
        self._expand_block(block, yielded_lanes)
        self._builder.sweep()

    def _value(self, value: SSAValue) -> Value:
        if (found := self._values.get(value)) is not None:
            return found
        format = format_of(value.type)
        if format is None:
            return Int(self._builder, value)
        if (number := constant_float(value)) is not None:
            return Float.constant(self._builder, format, number)
        lanes = lanes_of(value.type)
        if lanes <= format.word_lanes:
            return Float(self._builder, format, lanes, (value,))
        types = [register_type(format, lanes)] * (lanes // format.word_lanes)
        words = self._builder.insert(RegroupOp([value], types))
        self._values[value] = Float(self._builder, format, lanes, tuple(words))
        return self._values[value]

    def _register(self, original: SSAValue, lanes: int) -> SSAValue:
        if lanes == 1 and original not in self._values:
            return original
        value = self._value(original)
        assert not isinstance(value, Mask)
        if isinstance(value, Int):
            return value.value
        value = value.spread(max(lanes, value.lanes))
        if len(value.registers) == 1:
            return value.register
        whole = vector_type(value.format.type, value.lanes)
        return self._builder.insert(RegroupOp(value.words, [whole]))[0]

    def _words(self, original: SSAValue) -> list[SSAValue]:
        """The registers of a float, with nothing else in them."""
        x = self._value(original)
        assert isinstance(x, Float)
        filled = next(f for f in (x.format, F32, F16) if x.lanes == 1 or f.word_lanes <= x.lanes)
        return convert(x, filled).words

    def _expand_block(self, block: Block, yielded_lanes: int = 1) -> None:
        ops = list(block.ops)
        plans = {op: plan for op in ops if (plan := self._plan(op)) is not None}
        needed = _needed(plans)
        for op in ops:
            self._builder.anchor = op
            if op in needed:
                self._build(op, plans[op])
            elif isinstance(op, WatchOp):
                op.operands = [word for value in op.operands for word in self._words(value)]
            elif op not in plans:
                self._keep(op, yielded_lanes if op is ops[-1] else 1)
        for op in reversed(plans):
            block.erase_op(op)

    def _build(self, op: Operation, plan: Match) -> None:
        self._builder.flags = flags_of(op, self._fast_math)
        self._values[op.results[0]] = plan.formula(*map(self._value, plan.operands))

    def _keep(self, op: Operation, lanes: int) -> None:
        for position, operand in enumerate(op.operands):
            if (register := self._register(operand, lanes)) is not operand:
                op.operands[position] = register
        for inner in blocks_of(op):
            with self._builder.scope():
                self._expand_block(inner)


def _needed(plans: dict[Operation, Match]) -> set[Operation]:
    """The ops whose results are used, other than by a composite that computes them itself."""
    needed: set[Operation] = set()
    wanted: set[SSAValue] = set()
    for op in reversed(plans):
        (result,) = op.results
        if result in wanted or any(use.operation not in plans for use in result.uses):
            needed.add(op)
            wanted.update(plans[op].operands)
    return needed
