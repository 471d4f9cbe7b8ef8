"""What every pass on tensors does before and after its own work."""

from abc import abstractmethod

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from snitch_lowering.analysis.operations import all_ops, tensor_functions
from snitch_lowering.analysis.shapes import Shapes
from snitch_lowering.rewrite.clean_up import clean_up


def _outline(function: func.FuncOp) -> list[tuple[object, ...]]:
    return [(op, *iter(op.operands)) for op in all_ops(function)]


class TensorPass(ModulePass):
    """Rewrites each function that has tensors. It may leave dead and repeated ops behind."""

    @abstractmethod
    def rewrite(self, function: func.FuncOp, shapes: Shapes) -> None: ...

    def tidy(self, function: func.FuncOp) -> None:
        clean_up(function)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in tensor_functions(op):
            before = _outline(function)
            self.rewrite(function, Shapes())
            if _outline(function) != before:
                self.tidy(function)
