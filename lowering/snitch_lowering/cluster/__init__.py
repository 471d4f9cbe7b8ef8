"""The cluster stage: from plans to DMA transfers, barriers and each hart's share of the tiles."""

from snitch_lowering.cluster.apply_plans import ApplyPlansPass
from snitch_lowering.cluster.assign_clusters import AssignClustersPass

PASSES = (AssignClustersPass(), ApplyPlansPass())
