"""The ops whose inputs must be computed exactly as written, so that quantizing is repeatable."""

ROUNDINGS = frozenset(
    {"arith.fptosi", "arith.fptoui"}
    | {f"math.{name}" for name in ("ceil", "floor", "round", "roundeven", "trunc")}
)

EXACT_ATTRIBUTE = "snitch.exact"
"""Marks an op whose result reaches such a rounding by way of a tensor."""
