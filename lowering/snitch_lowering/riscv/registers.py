"""Values, which before allocation are in SSA form, and the registers and slots that hold them."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING

from snitch_isa.registers import FP_REGISTERS, INT_REGISTERS

if TYPE_CHECKING:
    from snitch_lowering.riscv.instructions import Instruction

FIRST_FLOAT = 32
"""Registers are numbered across both files, the integer ones first."""


@dataclass(slots=True, eq=False)
class Value:
    is_float: bool = False
    register: int | None = None
    """Set for a machine register."""
    remat: Instruction | None = None
    """Set for a constant, which has no definition in the code: the allocator rematerializes it."""
    number: int = field(default_factory=count().__next__)
    """Orders values by age, since the output must not depend on their addresses."""


NAMES = (*INT_REGISTERS, *FP_REGISTERS)
REGISTERS = tuple(Value(n >= FIRST_FLOAT, n) for n in range(2 * FIRST_FLOAT))


def register_named(name: str) -> Value:
    return REGISTERS[NAMES.index(name)]


ZERO, RA, SP = map(register_named, ("zero", "ra", "sp"))
STREAMS = tuple(map(register_named, ("ft0", "ft1", "ft2")))
IDLE_FLOAT = register_named("fs11")
"""Read by instructions that only wait. It is allocated last, so its write is seldom pending."""


@dataclass(slots=True, eq=False)
class StackSlot:
    """A place in the stack frame. Slots with an `offset` hold arguments passed on the stack."""

    is_float: bool
    offset: int | None = None
    incoming: bool = False


Place = Value | StackSlot
