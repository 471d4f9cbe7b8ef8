"""Instructions in the working form: the rows of the instruction table, and a few of our own."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from snitch_isa.instructions import BY_MNEMONIC
from snitch_isa.registers import CSRS
from snitch_lowering.dialects.fpu import ALL_MODES, modes_of
from snitch_lowering.riscv.registers import STREAMS, StackSlot, Value

# Pseudo-instructions, besides the assembler's `li`, `la`, `mv` and `fmv.d`.
SELECT = "select"
"""`sources[2] if sources[0] <condition> sources[1] else sources[3]`; the condition is immediate."""
JOIN = "join"
"""The 64 bits whose halves are the low words of two FP registers."""
HIGH_WORD = "high_word"
"""The upper 32 bits of an FP register, as an integer."""
POLL = "poll"
"""Repeats the instruction `immediates[1:]` while its result is `immediates[0]` zero. With two
sources, the result less the first is compared with the second. A `lw` takes the second as its
address, and the result is its word exclusive-or the first."""
PRELOAD = "preload"
"""Asks for a constant to be in a register from here on."""
MARK = "mark"
"""A label, whose name is the immediate."""
UNDEFINED = "undefined"
"""Rematerializes a constant that nothing reads, and that therefore takes no instruction."""

HART_ON_CHIP = "csrrc"
"""Reads `mhartid` as the hart's number among those of all clusters. `csrrs` reads it as the index
in its own."""


class Effect(Enum):
    NONE = None
    LOAD = "load"
    STORE = "store"
    ORDERED = "ordered"
    """It keeps its place among all instructions that have an effect or use a stream."""


@dataclass(slots=True, eq=False)
class Instruction:
    """Sources and immediates are each in assembly order. A destination that is read comes last."""

    mnemonic: str
    result: Value | None = None
    sources: tuple[Value, ...] = ()
    immediates: tuple[int | str, ...] = ()
    effect: Effect = Effect.NONE
    root: int | str | StackSlot | None = None
    """The argument, global or `StackSlot` that a load or store lies in, if that is known."""
    blocks = ()

    def on(self, result: Value | None, sources: tuple[Value, ...]) -> Instruction:
        """The same instruction with other operands."""
        return Instruction(self.mnemonic, result, sources, self.immediates, self.effect, self.root)

    @property
    def reads_result(self) -> bool:
        return self.mnemonic in _READS_RESULT

    @property
    def uses_stream(self) -> bool:
        return self.result in _STREAM_SET or not _STREAM_SET.isdisjoint(self.sources)

    @property
    def is_anchored(self) -> bool:
        """It stays between the ordered instructions around it, for a stream or for CSR `fmode`."""
        return self.mnemonic in _READS_MODE or self.uses_stream

    @property
    def is_fpu_fence(self) -> bool:
        return self.effect is Effect.ORDERED and self.mnemonic == "fmv.x.w"

    @property
    def is_barrier(self) -> bool:
        return self.mnemonic == "csrrs" and self.immediates[0] == CSRS["barrier"]

    @property
    def waits(self) -> bool:
        """It may hold the hart for long."""
        ordered = self.effect is Effect.ORDERED
        return ordered and (self.mnemonic == POLL or self.is_fpu_fence or self.is_barrier)

    @property
    def copied_sources(self) -> tuple[Value, ...]:
        """The last sources, where it only copies them. A constant among them is made in place."""
        if self.mnemonic == SELECT:
            return self.sources[2:]
        return self.sources if self.mnemonic in _MOVES and self.result not in STREAMS else ()

    @property
    def unit(self) -> str:
        return _UNITS.get(self.mnemonic, "alu")


_STREAM_SET = frozenset(STREAMS)
_MOVES = ("mv", "fmv.d")
_READS_RESULT = frozenset(name for name, row in BY_MNEMONIC.items() if row.reads_rd)
_READS_MODE = frozenset(name for name in BY_MNEMONIC if modes_of(name) != ALL_MODES)
_UNITS = {name: row.unit for name, row in BY_MNEMONIC.items()}
_UNITS |= {"fmv.d": "fcmp", JOIN: "fload", HIGH_WORD: "load"}


def move(destination: Value, source: Value) -> Instruction:
    """`fmv.d` copies all 64 bits, whatever they hold. A constant is made in a machine register."""
    if source.remat and destination.register is not None and destination not in STREAMS:
        return source.remat.on(destination, source.remat.sources)
    return Instruction("fmv.d" if destination.is_float else "mv", destination, (source,))


def memory_fence() -> Instruction:
    return Instruction("fence", immediates=(0b1111, 0b1111), effect=Effect.ORDERED)
