"""The cluster stage: from dispatches to tiles, DMA transfers, barriers and each hart's share."""

from snitch_lowering.cluster.distribute_to_harts import DistributeToHartsPass

PASSES = (DistributeToHartsPass(),)
