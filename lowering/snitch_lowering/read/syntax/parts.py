"""An op as its syntax yields it: the parts of its generic form."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Block, Region, SSAValue

from snitch_lowering.analysis.layouts import integer_array
from snitch_lowering.read.source_op import SEGMENTS
from snitch_lowering.read.syntax.attributes import AttributeParser


@dataclass
class Parts:
    operands: Sequence[SSAValue] = ()
    result_types: Sequence[Attribute] = ()
    attributes: dict[str, Attribute] = field(default_factory=dict[str, Attribute])
    """Properties too: they are told apart when the op is made."""
    regions: Sequence[Region] = ()
    successors: Sequence[Block] = ()


Syntax = Callable[[AttributeParser, str], Parts]
"""Reads what follows the name of an op, which it is given."""


def segments(*groups: Sized) -> dict[str, Attribute]:
    return {SEGMENTS: integer_array(map(len, groups), i32)}
