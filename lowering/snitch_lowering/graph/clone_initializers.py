"""Give each update of a filled or broadcast tensor a fill or broadcast of its own."""

from dataclasses import dataclass

from xdsl.dialects import func, scf, tensor
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation

from snitch_lowering.analysis.indexing import Element
from snitch_lowering.analysis.operations import element_of, is_tensor, under_views
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.graph.composer import tabulate
from snitch_lowering.graph.elements import copy_defining
from snitch_lowering.graph.tensor_pass import TensorPass
from snitch_lowering.rewrite.clean_up import remove_dead_code
from snitch_lowering.rewrite.tensor_builder import TensorBuilder


def _updated_operands(op: Operation) -> range:
    if isinstance(op, GenericOp):
        return range(len(op.operands) - len(op.results), len(op.operands))
    if isinstance(op, tensor.InsertOp | tensor.InsertSliceOp):
        return range(1, 2)
    return range(len(op.operands) if isinstance(op, scf.ForOp | scf.WhileOp) else 0)


def _clone_operand(builder: TensorBuilder, op: Operation, position: int) -> None:
    value = op.operands[position]
    if not is_tensor(value) or copy_defining(builder, under_views(value)) is None:
        return
    own = tabulate(
        builder,
        element_of(value),
        builder.shapes.sizes(value),
        lambda composer, at: composer.read(Element(value, at)),
    )
    op.operands[position] = builder.as_type(own, value.type)


@dataclass(frozen=True)
class CloneInitializersPass(TensorPass):
    """The update can then work in place, in one dispatch with its fill, where it would copy."""

    name = "clone-initializers"

    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None:
        for update in shapes.walk(function):
            for position in _updated_operands(update):
                _clone_operand(TensorBuilder(shapes, update), update, position)

    def tidy(self, function: func.FuncOp) -> None:
        """Merging equal ops would undo it."""
        remove_dead_code(function)
