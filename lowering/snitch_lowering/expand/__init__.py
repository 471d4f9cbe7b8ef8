"""Instruction selection for floating point: `arith` and `math` ops become `fpu` instructions."""

from snitch_lowering.expand.composites import constant_float
from snitch_lowering.expand.expand_floats import ExpandFloatsPass
from snitch_lowering.expand.formats import vector_type
from snitch_lowering.expand.payload import (
    Expansion,
    can_pack,
    estimated_cycles,
    expand_payload,
    packed_lanes,
    why_not_packed,
)

__all__ = [
    "ExpandFloatsPass",
    "Expansion",
    "can_pack",
    "constant_float",
    "estimated_cycles",
    "expand_payload",
    "packed_lanes",
    "vector_type",
    "why_not_packed",
]
