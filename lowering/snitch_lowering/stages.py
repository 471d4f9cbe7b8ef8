"""The names of the stages, apart from them so that `snitchc --help` need not load xDSL."""

STAGES = ("read", "graph", "memory", "flatten", "dispatch", "cluster", "kernel", "riscv")
