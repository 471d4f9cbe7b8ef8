"""The kernel stage: from the nests of one hart to loops, streams, FREPs and fences."""

from xdsl.passes import ModulePass

from snitch_lowering.expand import ExpandFloatsPass
from snitch_lowering.kernel.insert_fences import InsertFencesPass
from snitch_lowering.kernel.lower_nests import LowerNestsPass
from snitch_lowering.kernel.reuse_stream_settings import ReuseStreamSettingsPass
from snitch_lowering.kernel.set_fp_modes import SetFpModesPass
from snitch_lowering.kernel.sink_barriers import SinkBarriersPass

PASSES: tuple[ModulePass, ...] = (
    LowerNestsPass(),
    SinkBarriersPass(),
    ReuseStreamSettingsPass(),
    InsertFencesPass(),
    ExpandFloatsPass(),
    SetFpModesPass(),
)
