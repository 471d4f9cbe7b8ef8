"""From 32 bits to an instruction with numeric operands."""

from functools import lru_cache
from typing import NamedTuple

from snitch_isa.fields import FIELDS
from snitch_isa.instructions import INSTRUCTIONS, Instruction

_OPCODE = 0x7F

# The stream instructions' immediates cover a few Xcopift encodings, which no real configuration
# address reaches. Like the hardware, decode those as Xcopift.
_ROWS_BY_OPCODE: dict[int, list[Instruction]] = {}
for _row in sorted(INSTRUCTIONS, key=lambda row: row.extension != "Xcopift"):
    _ROWS_BY_OPCODE.setdefault(_row.match & _OPCODE, []).append(_row)


class Decoded(NamedTuple):
    instruction: Instruction
    operands: dict[str, int]
    """By field, as assembly has them: sign-extended, and an FREP's length not minus one."""


@lru_cache(maxsize=1 << 16)
def decode(word: int) -> Decoded | None:
    """The instruction that `word` is, or None if it is none."""
    for row in _ROWS_BY_OPCODE.get(word & _OPCODE, ()):
        if word & row.mask == row.match:
            return Decoded(row, {name: FIELDS[name].decode(word) for name in row.fields})
    return None
