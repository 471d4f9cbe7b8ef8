"""The dispatch stage: which nests share a tile loop, and where the buffers between them live."""

from snitch_lowering.dispatch.assign_work import AssignWorkPass
from snitch_lowering.dispatch.bound_masked_loops import BoundMaskedLoopsPass
from snitch_lowering.dispatch.choose_layouts import ChooseLayoutsPass
from snitch_lowering.dispatch.defer_checks import DeferChecksPass
from snitch_lowering.dispatch.expose_operands import ExposeOperandsPass
from snitch_lowering.dispatch.fold_into_reductions import FoldIntoReductionsPass
from snitch_lowering.dispatch.form_dispatches import FormDispatchesPass
from snitch_lowering.dispatch.gather_rows import GatherRowsPass
from snitch_lowering.dispatch.hold_in_tcdm import HoldInTcdmPass
from snitch_lowering.dispatch.keep_in_tcdm import KeepInTcdmPass
from snitch_lowering.dispatch.lengthen_rows import LengthenRowsPass
from snitch_lowering.dispatch.mark_in_place import MarkInPlacePass
from snitch_lowering.dispatch.merge_loops import MergeLoopsPass
from snitch_lowering.dispatch.merge_sums import MergeSumsPass
from snitch_lowering.dispatch.name_dispatches import NameDispatchesPass
from snitch_lowering.dispatch.number_checks import NumberChecksPass
from snitch_lowering.dispatch.outline_dispatches import OutlineDispatchesPass
from snitch_lowering.dispatch.pad_in_tiles import PadInTilesPass
from snitch_lowering.dispatch.place_buffers import PlaceBuffersPass
from snitch_lowering.dispatch.search_blocks import SearchBlocksPass
from snitch_lowering.dispatch.share_loops import ShareLoopsPass
from snitch_lowering.dispatch.specialize_sizes import SpecializeSizesPass
from snitch_lowering.dispatch.split_reductions import SplitReductionsPass
from snitch_lowering.dispatch.sum_segments import SumSegmentsPass
from snitch_lowering.dispatch.transpose_apart import TransposeApartPass
from snitch_lowering.dispatch.widen_operands import WidenOperandsPass

PASSES = (
    ChooseLayoutsPass(),
    WidenOperandsPass(),
    PadInTilesPass(),
    TransposeApartPass(),
    SearchBlocksPass(),
    BoundMaskedLoopsPass(),
    SumSegmentsPass(),
    MergeSumsPass(),
    SpecializeSizesPass(),
    SplitReductionsPass(),
    FoldIntoReductionsPass(),
    LengthenRowsPass(),
    GatherRowsPass(),
    ShareLoopsPass(),
    HoldInTcdmPass(),
    FormDispatchesPass(),
    MergeLoopsPass(),
    MarkInPlacePass(),
    NameDispatchesPass(),
    AssignWorkPass(),
    DeferChecksPass(),
    KeepInTcdmPass(),
    PlaceBuffersPass(),
    NumberChecksPass(),
    ExposeOperandsPass(),
    OutlineDispatchesPass(),
)
