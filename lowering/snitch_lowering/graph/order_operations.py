"""Put the generics that could share a dispatch next to each other."""

from dataclasses import dataclass

from xdsl.dialects import cf, func, tensor
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint

from snitch_lowering.analysis.control_flow import terminator
from snitch_lowering.analysis.operations import (
    VIEWS,
    all_ops,
    code_blocks,
    is_pure,
    is_tensor,
    move,
    used_values,
)
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.graph.structured import Structured
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.clean_up import remove_dead_code

_START = -1


def _is_anchor(op: Operation, shapes: Shapes) -> bool:
    """Reductions, control flow and accesses to memory keep their order. The rest moves."""
    if (generic := Structured.of(shapes, op)) is not None:
        outputs = range(len(generic.outputs))
        return generic.touches_memory or not all(map(generic.overwrites, outputs))
    return bool(op.regions) or not (is_pure(op) or isinstance(op, cf.AssertOp))


def _order_block(block: Block, shapes: Shapes) -> None:
    """Each op gets the position of an anchor; ops of one position stay in their order."""
    ops = list(block.ops)[:-1]
    positions: dict[Operation, int] = {}
    producers: dict[Operation, list[Operation]] = {}
    fed: set[Operation] = set()
    last_effect = last_check = _START
    for index, op in enumerate(ops):
        owners = (value.owner for value in used_values(op))
        producers[op] = [o for o in owners if isinstance(o, Operation) and o in positions]
        position = max((positions[producer] for producer in producers[op]), default=_START)
        if _is_anchor(op, shapes):
            position = index
            fed.add(op)
        elif isinstance(op, cf.AssertOp):
            position = max(position, last_effect)
        elif any(map(is_tensor, (*op.operands, *op.results))) and not isinstance(op, tensor.DimOp):
            position = max(position, last_check)
            if any(p in fed and any(map(is_tensor, p.results)) for p in producers[op]):
                fed.add(op)
        positions[op] = position
        effects = [inner for inner in all_ops(op) if not is_pure(inner)]
        if effects and (op in fed or not op.regions):
            last_effect = max(last_effect, position)
            if any(isinstance(inner, cf.AssertOp) for inner in effects):
                last_check = max(last_check, position)

    first_use: dict[Operation, int] = {}
    for op in reversed(ops):
        waits = op not in fed or isinstance(op, VIEWS)
        if waits and op.results and all(map(is_tensor, op.results)):
            positions[op] = first_use.get(op, len(ops))
        for producer in producers[op]:
            first_use[producer] = min(first_use.get(producer, len(ops)), positions[op])

    end = InsertPoint.before(terminator(block))
    for op in sorted(ops, key=positions.__getitem__):
        move(op, end)


@dataclass(frozen=True)
class OrderOperationsPass(TensorPass):
    """Scalar code and checks go as early as they can, and so does the epilogue of a reduction.

    Fills, and other work on arguments and constants alone, wait until their first use.
    """

    name = "order-operations"

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        shapes.survey(function)
        for block in list(code_blocks(function)):
            _order_block(block, shapes)

    def tidy(self, function: func.FuncOp) -> None:
        """Merging equal ops would undo `clone-initializers`."""
        remove_dead_code(function)
