"""What the clusters share: the crossbars between them, and the ports of DRAM."""
