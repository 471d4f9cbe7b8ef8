"""Evaluate at compile time the tensor ops that depend on constants alone."""

import itertools
from dataclasses import dataclass

from xdsl.dialects import arith, func, tensor
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Operation, SSAValue

from snitch_lowering.analysis.arrays import Array, to_array, to_attribute
from snitch_lowering.analysis.operations import VIEWS, element_count, is_tensor, used_values
from snitch_lowering.analysis.polynomial import product
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.graph.structured import Structured
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.reference import CheckFailed, evaluate_op
from snitch_lowering.rewrite.tensor_builder import TensorBuilder

FREE_ELEMENTS = 1 << 14
"""A constant of this size may be made from nothing. A larger must not outgrow its sources."""
_MOST_ITERATIONS = 1 << 26
_MOST_SEQUENTIAL_ITERATIONS = 1 << 20


class _Constants:
    """Evaluates lazily, so that a fill or a view costs nothing unless real work depends on it."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self.positions: dict[Operation, int] = {}
        """The ops that can be evaluated, in program order."""
        self.arrays: dict[SSAValue, Array] = {}
        self.stored: dict[Operation | Block, int] = {}
        """For each of those ops, the elements of the constants behind it, up to its own size."""
        self.counter = itertools.count()

    def admit(self, op: Operation) -> bool:
        is_tensor_op = isinstance(op, GenericOp) or op.name.startswith("tensor.")
        if not isinstance(op, arith.ConstantOp) and not (
            is_tensor_op
            and op.results
            and all(is_tensor(value) and element_count(value) for value in op.results)
            and all(value.owner in self.positions for value in used_values(op))
            and self._is_affordable(op)
        ):
            return False
        self.positions[op] = next(self.counter)
        own = max((element_count(v) or 0 for v in op.results if is_tensor(v)), default=0)
        behind = sum(self.stored[value.owner] for value in used_values(op))
        self.stored[op] = own if isinstance(op, arith.ConstantOp) else min(own, behind)
        return True

    def _is_affordable(self, op: Operation) -> bool:
        if (generic := Structured.of(self.shapes, op)) is None:
            return True
        most = _MOST_ITERATIONS if all(generic.parallel) else _MOST_SEQUENTIAL_ITERATIONS
        iterations = product(generic.bounds)
        return not generic.touches_memory and isinstance(iterations, int) and iterations <= most

    def evaluate(self, op: Operation) -> list[Array]:
        needed, pending = {op}, [op]
        while pending:
            for value in used_values(pending.pop()):
                producer = value.owner
                assert isinstance(producer, Operation)
                if value not in self.arrays and producer not in needed:
                    needed.add(producer)
                    pending.append(producer)
        for step in sorted(needed, key=self.positions.__getitem__):
            if isinstance(step, arith.ConstantOp):
                results = [to_array(step.value)]
            else:
                results = evaluate_op(step, self.arrays.__getitem__)
            self.arrays.update(zip(step.results, results, strict=True))
        return [self.arrays[result] for result in op.results]


def _is_worth_storing(op: Operation, shapes: Shapes, stored: int, free: int) -> bool:
    """`stored` counts the elements of the constants that `op` depends on."""
    if isinstance(op, (arith.ConstantOp, tensor.EmptyOp, *VIEWS)):
        return False
    count = max(element_count(result) or 0 for result in op.results)
    if (generic := Structured.of(shapes, op)) is None:
        # The first parts of a concatenation wait to see whether the rest is constant too.
        unfinished = all(
            isinstance(use.operation, tensor.InsertSliceOp) and use.index == 1
            for use in op.results[0].uses
        )
        return not unfinished and count <= max(free, 2 * stored)
    if generic.only_copies:
        return count <= stored
    counts_only = generic.cost <= 2 and generic.is_elementwise and not generic.read_inputs
    return not counts_only and count <= max(free, stored)


@dataclass(frozen=True)
class FoldConstantsPass(TensorPass):
    """Store a result where that saves work and little data is added.

    Fills, broadcasts and plain counts stay, since they are cheaper to compute than to fetch.
    """

    name = "fold-constants"

    free_elements: int = FREE_ELEMENTS

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        folder = _Constants(shapes)
        for op in shapes.walk(function):
            if not folder.admit(op) or not _is_worth_storing(
                op, shapes, folder.stored[op], self.free_elements
            ):
                continue
            try:
                arrays = folder.evaluate(op)
            except CheckFailed:
                # The check is to fail at run time, if this code is ever reached.
                del folder.positions[op]
                continue
            builder = TensorBuilder(shapes, op)
            pairs = zip(arrays, op.result_types, strict=True)
            constants = [builder.insert(arith.ConstantOp(to_attribute(*pair))) for pair in pairs]
            for constant in constants:
                folder.admit(constant)
            for result in op.results:
                del folder.arrays[result]
            builder.replace_origin([constant.result for constant in constants])
