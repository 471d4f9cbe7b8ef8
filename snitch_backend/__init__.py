"""Compile MLIR for the Snitch cluster, and run it in a cycle-level emulator."""
