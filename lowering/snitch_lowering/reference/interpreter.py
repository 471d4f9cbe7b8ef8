"""Running blocks: control flow, effects, and the table of every op's meaning.

Inside a payload a scalar is an array with an element for each iteration. Iterations may disagree
about a branch or a trip count; `active` then marks those whose stores and checks count.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from xdsl.dialects import func, scf, tensor
from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue

from snitch_lowering.analysis.arrays import Array, dtype_of
from snitch_lowering.dialects.chip import DivideOp, PartOp
from snitch_lowering.dialects.cluster import LinkedCallOp, PlaceOp, RunOp
from snitch_lowering.errors import CompileError
from snitch_lowering.reference import loop_nests, tensors
from snitch_lowering.reference.buffers import BUFFER_OPS, AddressSpace
from snitch_lowering.reference.scalars import SCALAR_OPS, number
from snitch_lowering.reference.values import Buffer, CheckFailed, Value

Lookup = Callable[[SSAValue], Array]
DispatchHook = Callable[[RunOp, Lookup], None]
"""Called after a dispatch. `Lookup` gives a view of any buffer, those of its function too."""

_PURE_OPS = SCALAR_OPS | tensors.TENSOR_OPS | BUFFER_OPS
_ALWAYS = np.array(True)


class Interpreter:
    def __init__(
        self, values: dict[SSAValue, Value], on_dispatch: DispatchHook | None = None
    ) -> None:
        self.values = values
        self.on_dispatch = on_dispatch
        self.functions: dict[RunOp, func.FuncOp] = {}
        self.globals: dict[str, Value] = {}
        self.addresses = AddressSpace()
        self.loop_indices: dict[Block, list[Array]] = {}
        self.active: Array = _ALWAYS

    def run(
        self, block: Block, arguments: Sequence[Value] = (), skipped: Collection[Operation] = ()
    ) -> list[Any]:
        """Gives the operands of the block's terminator, unless ops are skipped."""
        values = self.values
        values.update(zip(block.args, arguments, strict=True))
        for op in block.ops:
            if op.name in _TERMINATORS:
                return [] if skipped else [values[operand] for operand in op.operands]
            if op not in skipped:
                self.evaluate(op)
        return []

    def evaluate(self, op: Operation) -> None:
        operands = [self.values[operand] for operand in op.operands]
        if (pure := _PURE_OPS.get(op.name)) is not None:
            results = pure(op, *operands)
        elif (method := _METHODS.get(op.name)) is not None:
            results = method(self, op, *operands)
        elif isinstance(op, LinkedCallOp):
            cause = f"@{op.symbol.data} is only declared, so the reference evaluator cannot run it"
            raise CompileError.at(op, f"{cause}; give --data with out0, ... in it")
        else:
            raise CompileError.at(op, f"the reference evaluator does not know {op.name}")
        for result, value in zip(
            op.results, results if isinstance(results, tuple) else (results,), strict=True
        ):
            self.values[result] = value if isinstance(value, Buffer) else np.asarray(value)

    def lookup(self, value: SSAValue) -> Array:
        found = self.values[value]
        return found.array if isinstance(found, Buffer) else found

    @contextmanager
    def only(self, condition: Array) -> Iterator[None]:
        outer, self.active = self.active, self.active & condition
        try:
            yield
        finally:
            self.active = outer

    def holds_anywhere(self, condition: Array) -> bool:
        return bool((condition & self.active).any())

    def scf_if(self, op: scf.IfOp, condition: Array) -> tuple[Any, ...]:
        arms: list[list[Any]] = []
        for region, taken in ((op.true_region, condition), (op.false_region, ~condition)):
            if region.first_block is not None and (taken.ndim or taken):
                with self.only(taken):
                    arms.append(self.run(region.first_block))
        return tuple(_merge(condition, *arms) if len(arms) == 2 else arms[0] if arms else ())

    def scf_for(
        self, op: scf.ForOp, start: Array, stop: Array, step: Array, *first: Value
    ) -> tuple[Any, ...]:
        carried: Sequence[Any] = first
        counter, running = start, start < stop
        while self.holds_anywhere(running):
            if self.holds_anywhere(running & (step <= 0)):
                raise CheckFailed(op, "scf.for: the step is not positive")
            with self.only(running):
                carried = _merge(running, self.run(op.body.block, [counter, *carried]), carried)
            following = np.asarray(counter + step)
            counter, running = following, running & (counter < following) & (following < stop)
        return tuple(carried)

    def scf_while(self, op: scf.WhileOp, *first: Value) -> tuple[Any, ...]:
        running, *results = self.run(op.before_region.block, first)
        while self.holds_anywhere(running):
            with self.only(running):
                carried = self.run(op.after_region.block, results)
                again, *later = self.run(op.before_region.block, carried)
            results, running = _merge(running, later, results), running & again
        return tuple(results)

    def check(self, op: Operation, condition: Array) -> tuple[()]:
        if self.holds_anywhere(~condition):
            message = op.properties.get("msg") or op.properties["message"]
            raise CheckFailed(op, cast(StringAttr, message).data)
        return ()

    def store(self, op: Operation, value: Array, target: Buffer, *indices: Array) -> tuple[()]:
        positions, elements, active = np.broadcast_arrays(
            target.positions(indices), value, self.active
        )
        if (active & ((positions < 0) | (positions >= len(target.base)))).any():
            raise CheckFailed(op, f"memref.store: an index is outside the shape {target.shape}")
        target.base[positions[active]] = elements[active]
        return ()

    def pad(self, op: tensor.PadOp, *operands: Array) -> Array:
        """In core form the padding does not depend on the position."""
        block = op.region.block
        (fill,) = self.run(block, [np.array(0, np.int32)] * len(block.args))
        return tensors.pad(op, fill, *operands)

    def load_global(self, op: Operation) -> Value:
        return self.globals[_symbol(op)]

    def store_global(self, op: Operation, value: Array) -> tuple[()]:
        self.globals[_symbol(op)] = value
        return ()

    def dispatch(self, op: RunOp, *arguments: Value) -> tuple[()]:
        self.run(self.functions[op].body.block, arguments)
        if self.on_dispatch is not None:
            self.on_dispatch(op, self.lookup)
        return ()

    def divide(self, op: DivideOp) -> tuple[()]:
        for cluster in range(op.clusters.value.data):
            self.run(op.body.block, [np.array(cluster, np.int32)])
        return ()

    def part(self, op: PartOp, buffer: Buffer, *coordinates: Array) -> Buffer:
        moves = zip(coordinates, op.steps.get_values(), strict=True)
        return Buffer.of(buffer.base[buffer.offset + sum(int(n) * step for n, step in moves) :])

    def place(self, op: PlaceOp, memory: Buffer) -> Buffer:
        address = self.addresses.address_of(memory) + op.offset.value.data
        return self.addresses.buffer_at(address, dtype_of(op.result.type))


def _merge(condition: Array, taken: Sequence[Any], others: Sequence[Any]) -> Sequence[Any]:
    """A condition that is the same for all iterations was true, or `taken` would not exist."""
    if condition.ndim == 0:
        return taken
    return [np.where(condition, x, y) for x, y in zip(taken, others, strict=True)]


def _symbol(op: Operation) -> str:
    (reference,) = (each for each in op.properties.values() if isinstance(each, SymbolRefAttr))
    return reference.string_value()


_TERMINATORS = frozenset(
    (
        "func.return",
        "linalg.yield",
        "nest.yield",
        "scf.condition",
        "scf.yield",
        "tensor.yield",
    )
)

_METHODS: dict[str, Callable[..., Any]] = {
    "cf.assert": Interpreter.check,
    "chip.divide": Interpreter.divide,
    "chip.part": Interpreter.part,
    "cluster.address_of": lambda self, op, buffer: np.int32(self.addresses.address_of(buffer)),
    "cluster.assume": lambda self, op, value: value,
    "cluster.buffer_at": lambda self, op, address: self.addresses.buffer_at(
        int(address), dtype_of(op.results[0].type)
    ),
    "cluster.check": Interpreter.check,
    "cluster.place": Interpreter.place,
    "cluster.run": Interpreter.dispatch,
    "linalg.generic": loop_nests.generic,
    "linalg.index": lambda self, op: self.loop_indices[op.parent][number(op, "dim")],
    "memref.get_global": Interpreter.load_global,
    "memref.store": Interpreter.store,
    "nest.loops": loop_nests.nest,
    "ml_program.global_load": Interpreter.load_global,
    "ml_program.global_store": Interpreter.store_global,
    "scf.for": Interpreter.scf_for,
    "scf.if": Interpreter.scf_if,
    "scf.while": Interpreter.scf_while,
    "tensor.pad": Interpreter.pad,
}
