"""The cluster stage: from dispatches to tiles, DMA transfers, barriers and each hart's share."""

from lowering.cluster.distribute_to_harts import DistributeToHartsPass

PASSES = (DistributeToHartsPass(),)
