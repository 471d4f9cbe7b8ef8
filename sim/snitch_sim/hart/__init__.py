"""What each hart has to itself: its core, FP subsystem, stream movers and data port."""
