"""A program as objects: what the compiler builds, the parser reads and the linker takes."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Ref(NamedTuple):
    """The address of `symbol`, minus that of `minus` if there is one, plus `addend`.

    `part` selects bits as in assembly: `hi`, `lo`, `pcrel_hi`, or `pcrel_lo`, whose symbol is the
    label of the matching `auipc`.
    """

    symbol: str
    addend: int = 0
    part: str = ""
    minus: str = ""


Operand = int | str | Ref
"""A number; the name of a register, CSR or rounding mode; or an address."""


class Op(NamedTuple):
    """An instruction or pseudo-instruction, with its operands in the order of assembly.

    `lw a0, 4(sp)` is `Op("lw", ("a0", 4, "sp"))`.
    """

    mnemonic: str
    operands: tuple[Operand, ...] = ()
    comment: str = ""
    source: str = ""
    """The `file:line` that an error names."""


class Label(NamedTuple):
    """Names that start with `.L` stay out of the symbol table.

    Unless it is given, the size of any other symbol reaches to the next such label.
    """

    name: str
    size: int | None = None
    source: str = ""


class Data(NamedTuple):
    content: bytes | memoryview


class Zeros(NamedTuple):
    size: int


class Word(NamedTuple):
    """An address as little-endian data."""

    value: Ref
    size: int = 4
    source: str = ""


class Align(NamedTuple):
    """Pad to a multiple of `boundary` bytes, with `nop` in code."""

    boundary: int


Item = Op | Label | Data | Zeros | Word | Align


@dataclass
class Section:
    name: str
    kind: str
    """`text`, `rodata`, `data`, `bss`, or `note` for a section that is not loaded."""
    items: list[Item] = field(default_factory=list)


def kind_of_section(name: str) -> str:
    """What the usual section names imply."""
    stem = name.removeprefix(".").partition(".")[0]
    kinds = {"text": "text", "init": "text", "rodata": "rodata", "srodata": "rodata"}
    kinds |= {"data": "data", "sdata": "data", "bss": "bss", "sbss": "bss"}
    return kinds.get(stem, "note")


@dataclass
class Program:
    sections: dict[str, Section] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    """Symbols that other object files see."""
    constants: dict[str, int | Ref] = field(default_factory=dict)
    """Symbols that are given a value in place of a position."""
    sizes: dict[str, int | Ref] = field(default_factory=dict)
    """Sizes of symbols that are given apart from their labels."""

    def section(self, name: str, kind: str | None = None) -> list[Item]:
        """The items of a section, to append to. The section is made on first use."""
        if name not in self.sections:
            self.sections[name] = Section(name, kind or kind_of_section(name))
        return self.sections[name].items
