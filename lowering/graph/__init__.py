"""The graph stage: from tensors to fewer, simpler generics on tensors."""

from xdsl.passes import ModulePass

from lowering.graph.check_sizes import CheckSizesPass
from lowering.graph.clone_initializers import CloneInitializersPass
from lowering.graph.detensorize import DetensorizePass
from lowering.graph.expand_selects import ExpandSelectsPass
from lowering.graph.expand_tensor_ops import ExpandTensorOpsPass
from lowering.graph.extract_tables import ExtractTablesPass
from lowering.graph.fold_constants import FoldConstantsPass
from lowering.graph.fold_scalars import FoldScalarsPass
from lowering.graph.fuse_elementwise import FuseElementwisePass
from lowering.graph.mark_exact_arithmetic import MarkExactArithmeticPass
from lowering.graph.order_operations import OrderOperationsPass
from lowering.graph.simplify_generics import SimplifyGenericsPass
from lowering.graph.unify_sizes import UnifySizesPass

PASSES: tuple[ModulePass, ...] = (
    ExpandTensorOpsPass(),
    DetensorizePass(),
    FoldScalarsPass(),
    CheckSizesPass(),
    UnifySizesPass(),
    FoldScalarsPass(),
    SimplifyGenericsPass(),
    ExtractTablesPass(),
    FoldConstantsPass(),
    ExpandSelectsPass(),
    FuseElementwisePass(),
    SimplifyGenericsPass(),
    FoldScalarsPass(),
    CloneInitializersPass(),
    OrderOperationsPass(),
    MarkExactArithmeticPass(),
)
