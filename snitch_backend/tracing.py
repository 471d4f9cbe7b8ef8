"""Each dispatch's inputs and outputs on the device and in the reference evaluator."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from snitch_backend.comparison import Tolerance, difference, reference_errors
from snitch_backend.execution import Execution
from snitch_backend.operands import Buffer, ReadMemory
from snitch_lowering.analysis.calls import dispatch_functions
from snitch_lowering.analysis.signature import Parameter
from snitch_lowering.dialects import cluster
from snitch_lowering.dialects.nest import Size
from snitch_lowering.dispatch.expose_operands import TABLE, TracedOperand, operands_of
from snitch_lowering.errors import source_position
from snitch_lowering.reference import Evaluator
from snitch_lowering.reference.interpreter import Lookup


class Step(NamedTuple):
    """One run of a dispatch."""

    name: str
    place: str
    nodes: tuple[str, ...]
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]


def _read(operand: TracedOperand, words: Iterator[int], memory: ReadMemory) -> np.ndarray:
    address, rank = next(words) % (1 << 32), len(operand.sizes)
    shape, strides = (tuple(next(words) for _ in range(rank)) for _ in range(2))
    buffer = Buffer(Parameter("memref", str(operand.access.element)), shape, strides)
    buffer.address = address - buffer.lead_bytes
    return buffer.read(memory)


def _evaluated(operand: TracedOperand, lookup: Lookup) -> np.ndarray:
    def number(size: Size) -> int:
        return size if isinstance(size, int) else int(lookup(size))

    positions = np.array(number(operand.access.offset))
    for size, stride in zip(operand.sizes, operand.strides, strict=True):
        positions = np.add.outer(positions, np.arange(number(size)) * number(stride))
    return np.asarray(lookup(operand.access.buffer)[positions])


class Tracer:
    """`observe` follows the compiler, and `at_mark` the emulator."""

    def __init__(self, show: Callable[[Step], None]) -> None:
        self._show = show
        self._module = ModuleOp([])
        self._dispatches: dict[str, tuple[cluster.RunOp, list[TracedOperand]]] = {}
        self._inputs: list[np.ndarray] = []
        self._written: list[Step] = []
        self._expected: list[list[np.ndarray]] = []

    def observe(self, stage: str, module: ModuleOp) -> None:
        if stage == "dispatch":
            self._module = module.clone()
            found = dispatch_functions(self._module).items()
            self._dispatches = {run.label.data: (run, operands_of(callee)) for run, callee in found}

    def at_mark(self, execution: Execution, number: int, begins: bool) -> None:
        name = execution.manifest.dispatch_names[number]
        if name not in self._dispatches:  # A linked function.
            return
        (run, operands), memory = self._dispatches[name], execution.emulator.read
        words = iter(np.frombuffer(memory(TABLE), "<i4").tolist())
        arrays = [(operand.written, _read(operand, words, memory)) for operand in operands]
        if begins:
            self._inputs = [array for written, array in arrays if not written]
            return
        place = ":".join(map(str, source_position(run) or ()))
        outputs = [array for written, array in arrays if written]
        step = Step(name, place, execution.manifest.dispatch_nodes[number], self._inputs, outputs)
        self._written.append(step._replace(inputs=[]))
        self._show(step)

    @cached_property
    def _evaluator(self) -> Evaluator:
        def on_dispatch(run: cluster.RunOp, lookup: Lookup) -> None:
            _, operands = self._dispatches[run.label.data]
            self._expected.append([_evaluated(o, lookup) for o in operands if o.written])

        return Evaluator(self._module, on_dispatch)

    def first_difference(self, arguments: Sequence[np.ndarray], tolerance: Tolerance) -> str | None:
        """Evaluate the call that has just run, given its arguments as flat form takes them."""
        with reference_errors():
            self._evaluator.call(*arguments)
        steps, self._written = self._written, []
        expected, self._expected = self._expected, []
        # After a wrong flag the two may go on by different paths, but that flag comes first.
        for step, wanted in zip(steps, expected, strict=False):
            for position, (got, want) in enumerate(zip(step.outputs, wanted, strict=False)):
                if (fault := difference(got, want.astype(got.dtype), tolerance)) is not None:
                    nodes = f" ({', '.join(step.nodes)})" * bool(step.nodes)
                    return (
                        f"{step.place}: {step.name}{nodes} is the first dispatch that differs from "
                        f"the reference evaluator: its output {position} {fault}"
                    )
        return None
