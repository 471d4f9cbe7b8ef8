"""Choose element by element between whole tensors, where that lets their producers fuse."""

from dataclasses import dataclass

from xdsl.dialects import arith, func
from xdsl.ir import SSAValue

from snitch_lowering.analysis.indexing import Element
from snitch_lowering.analysis.operations import RESHAPES, element_of, is_tensor
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.graph.composer import tabulate
from snitch_lowering.graph.structured import Structured
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.tensor_builder import TensorBuilder


def _exists_only_for(op: arith.SelectOp, value: SSAValue, shapes: Shapes) -> bool:
    while value.has_one_use() and isinstance(value.owner, RESHAPES):
        value = value.owner.operands[0]
    producer = Structured.of(shapes, value.owner)
    return (
        producer is not None
        and value.has_one_use()
        and producer.op.parent is op.parent
        and producer.is_elementwise
    )


def _expand(builder: TensorBuilder, op: arith.SelectOp) -> None:
    chosen = tabulate(
        builder,
        element_of(op.result),
        builder.shapes.sizes(op.result),
        lambda composer, at: composer.body.emit(
            arith.SelectOp(op.cond, *(composer.read(Element(v, at)) for v in (op.lhs, op.rhs)))
        ),
    )
    builder.replace_origin([chosen])


@dataclass(frozen=True)
class ExpandSelectsPass(TensorPass):
    """Any other `arith.select` of tensors stays, and will only pick a buffer."""

    name = "expand-selects"

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        for op in shapes.walk(function):
            if (
                isinstance(op, arith.SelectOp)
                and is_tensor(op.result)
                and shapes.sizes(op.lhs) == shapes.sizes(op.rhs)
                and any(_exists_only_for(op, value, shapes) for value in (op.lhs, op.rhs))
            ):
                _expand(TensorBuilder(shapes, op), op)
