"""Write 32-bit RISC-V ELF files. Nothing in them depends on the time or the host."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from snitch_isa.errors import AssemblyError
from snitch_isa.image import Image

ET_REL, ET_EXEC = 1, 2
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_NOBITS = 1, 2, 3, 4, 8
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR = 1, 2, 4
SHN_UNDEF, SHN_ABS = 0, 0xFFF1
STT_NOTYPE, STT_OBJECT, STT_FUNC = 0, 1, 2
_EM_RISCV = 243
_FLOAT_ABI_DOUBLE = 4
_PT_LOAD = 1
_PF_X, _PF_W, _PF_R = 1, 2, 4
_FILE_ALIGNMENT = 64

_HEADER = struct.Struct("<16sHHIIIIIHHHHHH")
_PROGRAM_HEADER = struct.Struct("<8I")
_SECTION_HEADER = struct.Struct("<10I")
_SYMBOL = struct.Struct("<IIIBBH")


class ElfSection(NamedTuple):
    name: str
    type: int
    data: bytes | bytearray
    flags: int = 0
    address: int = 0
    memory_bytes: int = 0
    alignment: int = 1
    link: int = 0
    info: int = 0
    entry_bytes: int = 0


class ElfSymbol(NamedTuple):
    name: str
    value: int
    size: int
    exported: bool
    type: int
    section: int
    """An index in the file, where the first section given is 1; or `SHN_ABS` or `SHN_UNDEF`."""


def _string_table(names: Iterable[str]) -> tuple[bytes, dict[str, int]]:
    table, offsets = bytearray(1), {}
    for name in names:
        if "\0" in name:
            raise AssemblyError(f"an ELF file cannot hold the name {name!r}; remove its NUL")
        offsets[name] = len(table)
        table += name.encode(errors="surrogateescape") + b"\0"
    return bytes(table), offsets


def _symbol_sections(symbols: Sequence[ElfSymbol], index: int) -> list[ElfSection]:
    strings, offsets = _string_table(symbol.name for symbol in symbols)
    entries = bytes(_SYMBOL.size) + b"".join(
        _SYMBOL.pack(offsets[s.name], s.value, s.size, s.exported << 4 | s.type, 0, s.section)
        for s in symbols
    )
    first_exported = 1 + sum(not symbol.exported for symbol in symbols)
    table = ElfSection(".symtab", SHT_SYMTAB, entries, alignment=4, entry_bytes=_SYMBOL.size)
    table = table._replace(link=index + 1, info=first_exported)
    return [table, ElfSection(".strtab", SHT_STRTAB, strings)]


def write_elf(
    file_type: int, entry: int, given: Sequence[ElfSection], symbols: Sequence[ElfSymbol]
) -> bytes:
    """The symbol table follows the sections `given`. Local symbols must come first in `symbols`.

    In an executable, each allocated section is also a segment.
    """
    sections = [*given, *_symbol_sections(symbols, len(given) + 1)]
    strings, names = _string_table([*(section.name for section in sections), ".shstrtab"])
    sections.append(ElfSection(".shstrtab", SHT_STRTAB, strings))
    loaded = [file_type == ET_EXEC and bool(section.flags & SHF_ALLOC) for section in sections]
    offset = _HEADER.size + sum(loaded) * _PROGRAM_HEADER.size
    program_headers, section_headers = [], [bytes(_SECTION_HEADER.size)]
    body: list[bytes | bytearray] = []
    for s, is_loaded in zip(sections, loaded, strict=True):
        padding = (s.address - offset) % _FILE_ALIGNMENT
        offset += padding
        body += bytes(padding), s.data
        size = s.memory_bytes if s.type == SHT_NOBITS else len(s.data)
        position = s.address, offset, size
        rest = s.link, s.info, s.alignment, s.entry_bytes
        section_headers.append(
            _SECTION_HEADER.pack(names[s.name], s.type, s.flags, *position, *rest)
        )
        if is_loaded:
            access = (
                _PF_R | _PF_W * bool(s.flags & SHF_WRITE) | _PF_X * bool(s.flags & SHF_EXECINSTR)
            )
            extent = offset, s.address, s.address, len(s.data), s.memory_bytes
            program_headers.append(_PROGRAM_HEADER.pack(_PT_LOAD, *extent, access, _FILE_ALIGNMENT))
        offset += len(s.data)
    body.append(bytes(-offset % 4))
    header = _HEADER.pack(
        *(b"\x7fELF\x01\x01\x01", file_type, _EM_RISCV, 1, entry),
        *(_HEADER.size if program_headers else 0, offset + -offset % 4, _FLOAT_ABI_DOUBLE),
        *(_HEADER.size, _PROGRAM_HEADER.size, len(program_headers)),
        *(_SECTION_HEADER.size, len(section_headers), len(sections)),
    )
    return b"".join([header, *program_headers, *body, *section_headers])


def write_executable(image: Image) -> bytes:
    sections = [
        ElfSection(
            segment.name,
            SHT_PROGBITS if segment.data else SHT_NOBITS,
            segment.data,
            SHF_ALLOC | SHF_WRITE * segment.writable | SHF_EXECINSTR * segment.executable,
            segment.address,
            segment.size,
        )
        for segment in image.segments
    ]
    symbols = []
    for name, symbol in sorted(image.symbols.items(), key=lambda e: (e[1].exported, e[1], e[0])):
        kind, index = STT_NOTYPE, SHN_ABS
        for number, segment in enumerate(image.segments, 1):
            if segment.address <= symbol.address < segment.end:
                kind, index = STT_FUNC if segment.executable else STT_OBJECT, number
        symbols.append(ElfSymbol(name, symbol.address, symbol.size, symbol.exported, kind, index))
    sections += [ElfSection(name, SHT_PROGBITS, data) for name, data in image.notes.items()]
    return write_elf(ET_EXEC, image.entry, sections, symbols)
