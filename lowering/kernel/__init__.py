"""The kernel stage: from the nests of one hart to loops, streams, FREPs and fences."""

from xdsl.passes import ModulePass

from lowering.expand import ExpandFloatsPass
from lowering.kernel.insert_fences import InsertFencesPass
from lowering.kernel.lower_nests import LowerNestsPass
from lowering.kernel.reuse_stream_settings import ReuseStreamSettingsPass
from lowering.kernel.sink_barriers import SinkBarriersPass

PASSES: tuple[ModulePass, ...] = (
    LowerNestsPass(),
    SinkBarriersPass(),
    ReuseStreamSettingsPass(),
    InsertFencesPass(),
    ExpandFloatsPass(),
)
