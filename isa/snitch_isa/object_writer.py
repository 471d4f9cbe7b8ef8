"""Write a program as a relocatable object, for another linker to combine with C."""

import struct

from snitch_isa.assembler import Encoded, Fixup, Place, assemble, located
from snitch_isa.elf_writer import (
    ET_REL,
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHF_WRITE,
    SHN_UNDEF,
    SHT_NOBITS,
    SHT_PROGBITS,
    SHT_RELA,
    STT_FUNC,
    STT_NOTYPE,
    STT_OBJECT,
    ElfSection,
    ElfSymbol,
    write_elf,
)
from snitch_isa.linker import Addresses
from snitch_isa.program import Program

_RELOCATION = struct.Struct("<IIi")
_FLAGS = {
    "text": SHF_ALLOC | SHF_EXECINSTR,
    "rodata": SHF_ALLOC,
    "data": SHF_ALLOC | SHF_WRITE,
    "bss": SHF_ALLOC | SHF_WRITE,
    "note": 0,
}
# The RISC-V ABI's numbers, by field and part of the address.
RELOCATION_TYPES = {
    ("", ""): 1,
    ("jump", ""): 17,
    ("imm20", "pcrel_hi"): 23,
    ("imm12", "pcrel_lo"): 24,
    ("store12", "pcrel_lo"): 25,
    ("imm20", "hi"): 26,
    ("imm12", "lo"): 27,
    ("store12", "lo"): 28,
}


def _is_final(fixup: Fixup, section: Encoded, addresses: Addresses) -> bool:
    """Whether the value is the same wherever the sections are placed."""
    ref, places = fixup.ref, addresses.assembled.places
    if ref.symbol not in places:
        return isinstance(addresses.program.constants.get(ref.symbol), int) and not ref.minus
    if ref.minus:
        return ref.minus in places and places[ref.minus].section == places[ref.symbol].section
    return fixup.field in ("branch", "jump") and places[ref.symbol].section == section.name


def _relocations(section: Encoded, addresses: Addresses) -> dict[int, Fixup]:
    """Apply the fixups that can be, and return the others."""
    left = {}
    for offset, fixup in section.fixups.items():
        if _is_final(fixup, section, addresses):
            addresses.apply(section, offset)
            continue
        expressible = (fixup.field, fixup.ref.part) in RELOCATION_TYPES and fixup.size == 4
        if not expressible or fixup.ref.minus or fixup.ref.symbol in addresses.program.constants:
            raise located(
                fixup.source, f"no relocation stands for this use of `{fixup.ref.symbol}`"
            )
        section.content[offset : offset + 4] = fixup.bits.to_bytes(4, "little")
        left[offset] = fixup
    return left


def write_object(program: Program) -> bytes:
    """Symbols that the program uses and does not define are left to the linker."""
    assembled = assemble(program)
    addresses = Addresses(program, assembled, {section.name: 0 for section in assembled.sections})
    indices = {section.name: index for index, section in enumerate(assembled.sections, 1)}
    relocations = {section.name: _relocations(section, addresses) for section in assembled.sections}
    used = {fixup.ref.symbol for fixups in relocations.values() for fixup in fixups.values()}

    def defined(name: str, place: Place) -> ElfSymbol:
        kind = STT_FUNC if program.sections[place.section].kind == "text" else STT_OBJECT
        size, kind = (0, STT_NOTYPE) if name.startswith(".L") else (addresses.size_of(name), kind)
        exported = name in program.exported
        return ElfSymbol(name, place.offset, size, exported, kind, indices[place.section])

    symbols = [
        defined(name, place)
        for name, place in assembled.places.items()
        if name in used or not name.startswith(".L")
    ]
    undefined = used - assembled.places.keys()
    symbols += [ElfSymbol(name, 0, 0, True, STT_NOTYPE, SHN_UNDEF) for name in undefined]
    symbols.sort(key=lambda symbol: (symbol.exported, symbol.section, symbol.value, symbol.name))
    numbers = {symbol.name: number for number, symbol in enumerate(symbols, 1)}

    sections = [
        ElfSection(
            section.name,
            SHT_NOBITS if section.kind == "bss" else SHT_PROGBITS,
            section.content,
            _FLAGS[section.kind],
            memory_bytes=section.size,
            alignment=section.alignment,
        )
        for section in assembled.sections
    ]
    symbol_table = len(sections) + sum(map(bool, relocations.values())) + 1
    for name, fixups in relocations.items():
        entries = b"".join(
            _RELOCATION.pack(
                offset, numbers[ref.symbol] << 8 | RELOCATION_TYPES[field, ref.part], ref.addend
            )
            for offset, (ref, field, *_) in fixups.items()
        )
        if entries:
            table = ElfSection(f".rela{name}", SHT_RELA, entries, entry_bytes=_RELOCATION.size)
            sections.append(table._replace(alignment=4, link=symbol_table, info=indices[name]))
    return write_elf(ET_REL, 0, sections, symbols)
