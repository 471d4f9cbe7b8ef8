"""Give each update of a filled or broadcast tensor a fill or broadcast of its own."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from snitch_lowering.analysis.indexing import Access
from snitch_lowering.analysis.operations import element_of, is_tensor, tensor_functions, under_views
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.graph.composer import tabulate
from snitch_lowering.graph.elements import mover_of
from snitch_lowering.rewrite.clean_up import remove_dead_code
from snitch_lowering.rewrite.tensor_builder import Builder


def _updated_operands(op: Operation) -> range:
    if isinstance(op, GenericOp):
        return range(len(op.operands) - len(op.results), len(op.operands))
    if isinstance(op, tensor.InsertOp | tensor.InsertSliceOp):
        return range(1, 2)
    return range(len(op.operands) if isinstance(op, scf.ForOp | scf.WhileOp) else 0)


def _clone_operand(builder: Builder, op: Operation, position: int) -> None:
    value = op.operands[position]
    if not is_tensor(value) or mover_of(builder, under_views(value)) is None:
        return
    own = tabulate(
        builder,
        element_of(value),
        builder.shapes.sizes(value),
        lambda composer, at: composer.read(Access(value, at)),
    )
    op.operands[position] = builder.cast(own, value.type)


@dataclass(frozen=True)
class CloneInitializersPass(ModulePass):
    """The update can then work in place, in one dispatch with its fill, where it would copy.

    Equal ops are not merged afterwards, since that would undo it.
    """

    name = "clone-initializers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in tensor_functions(op):
            shapes = Shapes()
            for update in shapes.walk(function):
                for position in _updated_operands(update):
                    _clone_operand(Builder(shapes, update), update, position)
            remove_dead_code(function)
