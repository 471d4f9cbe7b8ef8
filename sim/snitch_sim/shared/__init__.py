"""What the harts share: memories, buses, the DMA, the L1 cache and the multiplier."""
