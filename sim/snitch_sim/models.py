"""What Python uses of the clocked models.

The build compiles them into one extension module of this name, which Python imports instead of this
file (see `snitch_sim.native.translate`).
"""

from snitch_sim.cluster import Cluster
from snitch_sim.fp.execute import execute
from snitch_sim.hart.engine import Engine
from snitch_sim.hart.hart import Hart
from snitch_sim.hart.mover import Mover
from snitch_sim.hart.pipelines import REGISTER_MASK, TO_STREAM
from snitch_sim.observer import Observer
from snitch_sim.op import (
    COMPUTE_HART,
    DMA_HART,
    FORMATS,
    NEVER_MET,
    UNITS,
    WITH_COPIFT,
    WITH_DIVIDER,
    Action,
    Kind,
    Op,
    Unit,
)
from snitch_sim.shared.memory import PAGE_BYTES, Region
from snitch_sim.system import System

__all__ = [
    "COMPUTE_HART",
    "DMA_HART",
    "FORMATS",
    "NEVER_MET",
    "PAGE_BYTES",
    "REGISTER_MASK",
    "TO_STREAM",
    "UNITS",
    "WITH_COPIFT",
    "WITH_DIVIDER",
    "Action",
    "Cluster",
    "Engine",
    "Hart",
    "Kind",
    "Mover",
    "Observer",
    "Op",
    "Region",
    "System",
    "Unit",
    "execute",
]
