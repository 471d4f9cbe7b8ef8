"""The graph stage: from tensors to fewer, simpler generics on tensors."""

from xdsl.passes import ModulePass

from snitch_lowering.graph.check_sizes import CheckSizesPass
from snitch_lowering.graph.clone_initializers import CloneInitializersPass
from snitch_lowering.graph.count_work import CountWorkPass
from snitch_lowering.graph.detensorize import DetensorizePass
from snitch_lowering.graph.expand_selects import ExpandSelectsPass
from snitch_lowering.graph.expand_tensor_ops import ExpandTensorOpsPass
from snitch_lowering.graph.extract_tables import ExtractTablesPass
from snitch_lowering.graph.fold_constants import FoldConstantsPass
from snitch_lowering.graph.fold_scalars import FoldScalarsPass
from snitch_lowering.graph.fuse_elementwise import FuseElementwisePass
from snitch_lowering.graph.mark_exact_arithmetic import MarkExactArithmeticPass
from snitch_lowering.graph.order_operations import OrderOperationsPass
from snitch_lowering.graph.simplify_generics import SimplifyGenericsPass
from snitch_lowering.graph.simplify_softmax import SimplifySoftmaxPass
from snitch_lowering.graph.split_at_seams import SplitAtSeamsPass
from snitch_lowering.graph.sum_on_fpu import SumOnFpuPass
from snitch_lowering.graph.unify_sizes import UnifySizesPass
from snitch_lowering.rewrite.clean_up import CleanUpPass

PASSES: tuple[ModulePass, ...] = (
    CleanUpPass(),
    ExpandTensorOpsPass(),
    DetensorizePass(),
    FoldScalarsPass(),
    CheckSizesPass(),
    UnifySizesPass(),
    FoldScalarsPass(),
    CountWorkPass(),
    SimplifyGenericsPass(),
    SumOnFpuPass(),
    FoldScalarsPass(),
    ExtractTablesPass(),
    FoldConstantsPass(),
    ExpandSelectsPass(),
    FuseElementwisePass(),
    SplitAtSeamsPass(),
    SimplifyGenericsPass(),
    FoldScalarsPass(),
    CloneInitializersPass(),
    OrderOperationsPass(),
    MarkExactArithmeticPass(),
    SimplifySoftmaxPass(),
)
