"""Give sections their addresses and fill in the fixups."""

from dataclasses import dataclass

from snitch_isa.assembler import Assembled, Encoded, Fixup, assemble, located
from snitch_isa.errors import AssemblyError
from snitch_isa.fields import FIELDS
from snitch_isa.image import Image, Segment, Symbol
from snitch_isa.machine import Machine
from snitch_isa.program import Program, Ref
from snitch_isa.pseudo import split_address

SEGMENT_ALIGNMENT = 64
MAX_ALIAS_DEPTH = 64


@dataclass(frozen=True)
class Addresses:
    """The value of every symbol, once each section has a base."""

    program: Program
    assembled: Assembled
    bases: dict[str, int]

    def of_symbol(self, name: str, depth: int = 0) -> int:
        if place := self.assembled.places.get(name):
            return self.bases[place.section] + place.offset
        if name not in self.program.constants:
            raise AssemblyError(f"undefined symbol `{name}`")
        if depth > MAX_ALIAS_DEPTH:
            raise AssemblyError(f"`{name}` is defined in terms of itself")
        return self.of(self.program.constants[name], depth + 1)

    def of(self, value: int | Ref, depth: int = 0) -> int:
        if isinstance(value, int):
            return value
        subtracted = self.of_symbol(value.minus, depth) if value.minus else 0
        return self.of_symbol(value.symbol, depth) - subtracted + value.addend

    def size_of(self, name: str) -> int:
        place = self.assembled.places.get(name)
        size = self.of(self.program.sizes.get(name, place.size if place else 0))
        if not 0 <= size < 1 << 32:
            raise AssemblyError(f"`{name}` cannot have the size {size}")
        return size

    def _value(self, section: Encoded, offset: int, fixup: Fixup) -> int:
        base, ref = self.bases[section.name], fixup.ref
        if ref.part == "pcrel_lo":
            offset = self.of_symbol(ref.symbol) - base
            high = section.fixups.get(offset)
            if high is None or high.ref.part != "pcrel_hi":
                raise AssemblyError("%pcrel_lo must name the label of an `auipc` with %pcrel_hi")
            return split_address(self.of(high.ref) - base - offset)[1]
        value = self.of(ref)
        if ref.part == "pcrel_hi" or fixup.field in ("branch", "jump"):
            value -= base + offset
        return split_address(value)[ref.part == "lo"] if ref.part else value

    def apply(self, section: Encoded, offset: int) -> None:
        fixup = section.fixups[offset]
        try:
            value = self._value(section, offset, fixup)
            if fixup.field:
                data = (fixup.bits | FIELDS[fixup.field].encode(value)).to_bytes(4, "little")
            else:
                data = integer_bytes(value, fixup.size)
        except AssemblyError as error:
            raise located(fixup.source, error) from None
        section.content[offset : offset + fixup.size] = data


def integer_bytes(value: int, size: int) -> bytes:
    """`value` may be signed or unsigned."""
    try:
        return value.to_bytes(size, "little", signed=value < 0)
    except OverflowError:
        raise AssemblyError(f"{value} does not fit in {8 * size} bits") from None


def _segment(kind: str, sections: list[Encoded], bases: dict[str, int]) -> Segment:
    start = end = bases[sections[0].name]
    chunks: list[bytes | bytearray] = []
    for section in sections:
        if kind != "bss":
            chunks += bytes(bases[section.name] - end), section.content
        end = bases[section.name] + section.size
    writable = kind in ("data", "bss")
    name = ".dram" if [section.name for section in sections] == [".dram"] else f".{kind}"
    return Segment(name, start, end - start, b"".join(chunks), kind == "text", writable)


def link(program: Program, base: int = Machine.dram_base, entry: str = "_start") -> Image:
    """Place code at `base`, then constants, data and zeros, each kind as one segment."""
    assembled = assemble(program)
    by_kind = {
        kind: [section for section in assembled.sections if section.kind == kind]
        for kind in ("text", "rodata", "data", "bss")
    }
    bases = {section.name: 0 for section in assembled.sections}
    end = base
    for sections in by_kind.values():
        end += -end % SEGMENT_ALIGNMENT
        for section in sections:
            bases[section.name] = end + -end % section.alignment
            end = bases[section.name] + section.size
    if end > 1 << 32:
        raise AssemblyError(f"the program has {end - base} B, past the end of 32-bit addresses")
    addresses = Addresses(program, assembled, bases)
    for section in assembled.sections:
        for offset in section.fixups:
            addresses.apply(section, offset)
    symbols = {
        name: Symbol(
            addresses.of_symbol(name) & 0xFFFF_FFFF,
            addresses.size_of(name),
            name in program.exported,
        )
        for name in (*assembled.places, *program.constants)
        if not name.startswith(".L")
    }
    if entry not in symbols:
        raise AssemblyError(f"the program has no `{entry}` label to start at")
    segments = (_segment(kind, sections, bases) for kind, sections in by_kind.items() if sections)
    notes = {s.name: bytes(s.content) for s in assembled.sections if s.kind == "note"}
    return Image(symbols[entry].address, tuple(s for s in segments if s.size), symbols, notes)
