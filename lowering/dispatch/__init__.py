"""The dispatch stage: which nests share a tile loop, and where the buffers between them live."""

from lowering.dispatch.defer_checks import DeferChecksPass
from lowering.dispatch.form_dispatches import FormDispatchesPass
from lowering.dispatch.keep_in_tcdm import KeepInTcdmPass
from lowering.dispatch.mark_in_place import MarkInPlacePass
from lowering.dispatch.merge_loops import MergeLoopsPass
from lowering.dispatch.name_dispatches import NameDispatchesPass
from lowering.dispatch.split_reductions import SplitReductionsPass
from lowering.memory.place_buffers import PlaceBuffersPass

PASSES = (
    SplitReductionsPass(),
    FormDispatchesPass(),
    MergeLoopsPass(),
    MarkInPlacePass(),
    NameDispatchesPass(),
    DeferChecksPass(),
    KeepInTcdmPass(),
    PlaceBuffersPass(),
)
