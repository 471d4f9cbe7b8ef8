"""The cluster stage: from plans to DMA transfers, barriers and each hart's share of the tiles."""

from snitch_lowering.cluster.apply_plans import ApplyPlansPass

PASSES = (ApplyPlansPass(),)
