"""What a nest's payload reads, writes and reduces, before any instruction is selected."""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass

from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import f64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from snitch_lowering.analysis.operations import find_ops
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.buffers import element_type, size_bytes
from snitch_lowering.dialects.fpu import WatchOp
from snitch_lowering.dialects.nest import Ends, NestOp
from snitch_lowering.expand import constant_float
from snitch_lowering.schedule.indirect import lookups
from snitch_lowering.target import target_of

_EFFECTS = (memref.StoreOp, cluster.CheckOp, func.CallOp, NestOp)

_IDENTITIES: dict[type[Operation], float | None] = {
    arith.AddfOp: -0.0,
    arith.MulfOp: 1.0,
    arith.MaximumfOp: None,
    arith.MinimumfOp: None,
    arith.MaxnumfOp: None,
    arith.MinnumfOp: None,
}
"""Reductions that are worth splitting. None: the op is idempotent, so any start value serves."""


def sources(op: Operation) -> tuple[SSAValue, ...]:
    """The op's operands, and what its regions use from outside."""
    if not op.regions:
        return tuple(op.operands)
    used = [value for inner in op.walk() for value in inner.operands]
    return tuple(value for value in used if not op.is_ancestor(value.owner))


def has_effects(op: Operation) -> bool:
    return bool(find_ops(op, *_EFFECTS))


def live_ops(block: Block) -> list[Operation]:
    """The ops that the terminator, a watch or an effect needs, in order. The terminator is last."""
    needed: set[SSAValue] = set()
    live: list[Operation] = []
    for op in reversed(block.ops):
        is_root = op is block.last_op or type(op) is WatchOp
        if is_root or not needed.isdisjoint(op.results) or has_effects(op):
            needed.update(sources(op))
            live.append(op)
    return live[::-1]


def reached_arguments(block: Block, ops: Iterable[Operation]) -> dict[SSAValue, frozenset[int]]:
    """For each value of the block, the arguments that it is computed from."""
    reached: dict[SSAValue, frozenset[int]] = {a: frozenset([a.index]) for a in block.args}
    for op in ops:
        arguments = frozenset[int]().union(*(reached.get(value, ()) for value in sources(op)))
        reached.update(dict.fromkeys(op.results, arguments))
    return reached


@dataclass(frozen=True)
class Reduction:
    """`new = op(old, term)`, where nothing else sees `old` or `new`: it may be reordered."""

    op: Operation
    term: SSAValue

    @property
    def is_sum(self) -> bool:
        return isinstance(self.op, arith.AddfOp)

    @property
    def identity(self) -> float | None:
        return _IDENTITIES[type(self.op)]

    def combine(self, left: SSAValue, right: SSAValue) -> Operation:
        """The reduction's op on two partial results, which may be vectors or of a wider type."""
        properties = dict(self.op.properties)
        return self.op.create(
            operands=[left, right], result_types=[left.type], properties=properties
        )

    @staticmethod
    def find(old: SSAValue, new: SSAValue) -> Reduction | None:
        op = new.owner
        if not isinstance(op, Operation) or type(op) not in _IDENTITIES:
            return None
        if not (old.has_one_use() and new.has_one_use() and old in op.operands):
            return None
        return Reduction(op, op.operands[op.operands[0] is old])


class Payload:
    """`block` and `ends` stand in for the nest's own regions. A block may yield nothing."""

    def __init__(
        self, nest: NestOp, block: Block | None = None, ends: Ends | None = None, rare: bool = False
    ) -> None:
        self.nest, self.ends, self.target = nest, ends or nest.ends, target_of(nest)
        self.block = block = block or nest.payload
        self._types = block.arg_types
        self.rare = rare
        """It hardly ever runs, so its code should be small: no streams, and nothing unrolled."""
        self.buffers = dict(enumerate((*nest.input_buffers, *nest.output_buffers), nest.rank))
        """By argument. The loop indices have none."""
        retyped = block is not nest.payload and self._types != nest.payload.arg_types
        self.lookups = lookups(nest) if retyped else {}
        """The arguments that are not an input's element, but what that picks from a table."""
        self.ops = live_ops(block)
        self.outputs = range(len(block.args) - len(self.ops[-1].operands), len(block.args))
        self.yielded = dict(zip(self.outputs, self.ops[-1].operands, strict=True))
        used = {value for op in self.ops for value in sources(op)}
        self.read = frozenset(a.index for a in block.args if a in used)
        """The arguments whose values the steps need."""
        outer = {a.index for end in self.ends if end for a in end.args if a.first_use is not None}
        self.arguments = sorted({*self.read, *outer, *self.outputs})
        loaded = {load.memref for op in self.ops for load in find_ops(op, memref.LoadOp)}
        self.opaque = any(map(has_effects, self.ops)) or not loaded.isdisjoint(nest.output_buffers)
        """It has effects of its own or may read what the nest writes: nothing can be moved."""
        reached = reached_arguments(block, self.ops)
        accesses = dict(enumerate(nest.accesses, nest.rank))
        self.unordered = frozenset(
            argument
            for output, new in self.yielded.items()
            for a in (self.read | (outer - set(self.outputs))) - reached.get(new, frozenset())
            if accesses.get(a) == accesses[output]
            for argument in (a, output)
        )
        """Operands of an element that is read, and overwritten by a value that does not wait."""
        found = {a: Reduction.find(block.args[a], new) for a, new in self.yielded.items()}
        self.reductions = {a: reduction for a, reduction in found.items() if reduction is not None}
        blocks = (block, *filter(None, self.ends))
        self.watches = any(type(op) is WatchOp for one in blocks for op in one.ops)

    def with_twin(self, argument: int) -> Payload:
        """With one more argument, the last, for a second stream of the same input."""
        twin, both = len(self.block.args), copy(self)
        both.buffers = self.buffers | {twin: self.buffers[argument]}
        both.arguments = [*self.arguments, twin]
        both._types = (*self._types, self.element(argument))
        return both

    def start_number(self, output: int) -> float | None:
        """What `init` gives an output, if that is a floating-point constant."""
        if self.ends.init is None or (end := self.ends.init.last_op) is None:
            return None
        return constant_float(end.operands[self.outputs.index(output)])

    def element(self, argument: int) -> Attribute:
        return self._types[argument]

    def element_bytes(self, argument: int) -> int:
        """In the operand's buffer."""
        return size_bytes(element_type(self.buffers[argument]))

    def streams_alone(self, argument: int) -> bool:
        """Whether one element is a word that an FP register can take."""
        return self.element(argument) == f64
