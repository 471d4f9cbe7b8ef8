"""Instruction selection for floating point: `arith` and `math` ops become `fpu` instructions."""

from snitch_lowering.expand.composites import constant_float, feeding_roundings
from snitch_lowering.expand.expand_floats import ExpandFloatsPass
from snitch_lowering.expand.formats import format_of, lanes_of, vector_type
from snitch_lowering.expand.nans import (
    has_watched_quotients,
    may_watch,
    row_divisions,
    watch_nans,
    watch_quotients,
)
from snitch_lowering.expand.payload import (
    Expansion,
    can_pack,
    estimated_cycles,
    expand_payload,
    issue_cycles,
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
    "feeding_roundings",
    "format_of",
    "has_watched_quotients",
    "issue_cycles",
    "lanes_of",
    "may_watch",
    "packed_lanes",
    "row_divisions",
    "vector_type",
    "watch_nans",
    "watch_quotients",
    "why_not_packed",
]
