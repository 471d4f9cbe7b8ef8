"""Where each kind of operand lies in an instruction, and which values it takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from snitch_isa.errors import AssemblyError
from snitch_isa.registers import CSRS, FP_NUMBERS, INT_NUMBERS, ROUNDING_MODES


@dataclass(frozen=True, eq=False)
class Field:
    what: str
    """How messages describe the operand."""
    pieces: tuple[tuple[int, int, int], ...]
    """Each piece is the lowest bit in the instruction, the lowest bit in the value, and a width."""
    signed: bool = False
    bias: int = 0
    """The operand minus the number that is stored."""
    names: Mapping[str, int] = field(default_factory=dict)
    default: int | None = None
    """The value when the operand is left out, if it may be."""

    @cached_property
    def mask(self) -> int:
        return sum(((1 << width) - 1) << position for position, _, width in self.pieces)

    @cached_property
    def values(self) -> range:
        step = 1 << min(low for _, low, _ in self.pieces)
        count = 1 << max(low + width for _, low, width in self.pieces)
        first = -count // 2 if self.signed else self.bias
        return range(first, first + count, step)

    def encode(self, value: int) -> int:
        values = self.values
        if value not in values:
            multiple = f" and a multiple of {values.step}" if values.step > 1 else ""
            raise AssemblyError(
                f"{self.what} must be from {values[0]} to {values[-1]}{multiple}, not {value}"
            )
        value -= self.bias
        word = 0
        for position, low, width in self.pieces:
            word |= (value >> low & (1 << width) - 1) << position
        return word

    def decode(self, word: int) -> int:
        value = self.bias
        for position, low, width in self.pieces:
            value += (word >> position & (1 << width) - 1) << low
        return value if value < self.values.stop else value - 2 * self.values.stop


def _bits(high: int, low: int) -> tuple[tuple[int, int, int], ...]:
    return ((low, 0, high - low + 1),)


def _integer_register(low: int) -> Field:
    return Field("an integer register", _bits(low + 4, low), names=INT_NUMBERS)


def _fp_register(low: int) -> Field:
    return Field("a floating-point register", _bits(low + 4, low), names=FP_NUMBERS)


FENCE_SETS = {
    "".join(letter for bit, letter in zip((8, 4, 2, 1), "iorw", strict=True) if bits & bit): bits
    for bits in range(1, 16)
}

FIELDS = {
    "rd": _integer_register(7),
    "rs1": _integer_register(15),
    "rs2": _integer_register(20),
    "base": _integer_register(15),  # rs1 as an address, which is written in parentheses
    "frd": _fp_register(7),
    "frs1": _fp_register(15),
    "frs2": _fp_register(20),
    "frs3": _fp_register(27),
    "rm": Field("a rounding mode", _bits(14, 12), names=ROUNDING_MODES, default=7),
    "rm_exact": Field("a rounding mode", _bits(14, 12), names=ROUNDING_MODES, default=0),
    "imm12": Field("the immediate", _bits(31, 20), signed=True),
    "store12": Field("the offset", ((7, 0, 5), (25, 5, 7)), signed=True),
    "imm20": Field("the immediate", _bits(31, 12)),
    "shamt": Field("the shift amount", _bits(24, 20)),
    "branch": Field(
        "the branch distance", ((8, 1, 4), (25, 5, 6), (7, 11, 1), (31, 12, 1)), signed=True
    ),
    "jump": Field(
        "the jump distance", ((21, 1, 10), (20, 11, 1), (12, 12, 8), (31, 20, 1)), signed=True
    ),
    "csr": Field("a CSR", _bits(31, 20), names=CSRS),
    "zimm": Field("the immediate", _bits(19, 15)),
    "pred": Field("a set of `iorw`", _bits(27, 24), names=FENCE_SETS, default=15),
    "succ": Field("a set of `iorw`", _bits(23, 20), names=FENCE_SETS, default=15),
    "uimm5": Field("the immediate", _bits(24, 20)),
    "uimm12": Field("the configuration address", _bits(31, 20)),
    "body": Field("the length of the loop body", _bits(31, 20), bias=1),
    "stagger_max": Field("the stagger count", _bits(14, 12)),
    "stagger_mask": Field("the stagger mask", _bits(11, 8)),
}
