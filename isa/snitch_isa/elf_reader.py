"""Read an executable ELF file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import E_FLAGS, P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section, SymbolTableSection

from snitch_isa.errors import ElfError
from snitch_isa.image import Image, Segment, Symbol

ELF_MAGIC = b"\x7fELF"

# pyelftools lets these through when a header holds nonsense.
_DAMAGE = (ELFError, ConstructError, AssertionError, AttributeError, LookupError, TypeError)
_DAMAGE += (ArithmeticError, RecursionError, ValueError)


@contextmanager
def opened_elf(data: bytes, name: str) -> Iterator[ELFFile]:
    """One for Snitch, of any type. Messages start with `name`, those from the body too."""
    try:
        if not data.startswith(ELF_MAGIC):
            raise ElfError("not an ELF file" if data else "the file is empty")
        elf = ELFFile(io.BytesIO(data))
        _check_header(elf, len(data))
        yield elf
    except ElfError as error:
        raise ElfError(f"{name}: {error}") from None
    except _DAMAGE:
        raise ElfError(f"{name}: the ELF file is truncated or damaged; build it again") from None


def read_elf(data: bytes, name: str = "ELF file") -> Image:
    """Messages start with `name`."""
    with opened_elf(data, name) as elf:
        if elf["e_type"] == "ET_REL":
            raise ElfError("an object file, not an executable; link it first")
        if elf["e_type"] != "ET_EXEC":
            raise ElfError("not a static executable; link it with -static and without -pie")
        sections = list(elf.iter_sections())
        segments = _segments(elf, sections, data)
        return Image(elf["e_entry"], segments, _symbols(sections), _notes(sections, data))


def _check_header(elf: ELFFile, file_bytes: int) -> None:
    if elf["e_machine"] != "EM_RISCV" or elf.elfclass != 32 or not elf.little_endian:
        order = "" if elf.little_endian else " big-endian"
        raise ElfError(
            f"built for {elf.elfclass}-bit{order} {elf.get_machine_arch()}, but Snitch is 32-bit "
            "RISC-V; build with --target=riscv32 -march=rv32imafd -mabi=ilp32d"
        )
    if elf["e_flags"] & E_FLAGS.EF_RISCV_RVC:
        raise ElfError(
            "built with compressed instructions, which Snitch lacks; use -march=rv32imafd"
        )
    _require_in_file(elf["e_phoff"] + elf["e_phnum"] * elf["e_phentsize"], file_bytes)
    _require_in_file(elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"], file_bytes)


def _require_in_file(end: int, file_bytes: int) -> None:
    if end > file_bytes:
        raise ElfError(f"the ELF file is truncated: it has {file_bytes} B of at least {end} B")


def _contents(data: bytes, offset: int, size: int) -> bytes:
    _require_in_file(offset + size if size else 0, len(data))
    return data[offset : offset + size]


def _segments(elf: ELFFile, sections: list[Section], data: bytes) -> tuple[Segment, ...]:
    names = {s["sh_addr"]: s.name for s in sections if s["sh_flags"] & SH_FLAGS.SHF_ALLOC}
    segments = []
    for header in elf.iter_segments("PT_LOAD"):
        address, size = header["p_paddr"], header["p_memsz"]
        if header["p_filesz"] > size or address + size > 1 << 32:
            raise ElfError(f"the segment at {address:#x} has an impossible size")
        if size:
            contents = _contents(data, header["p_offset"], header["p_filesz"])
            executable = bool(header["p_flags"] & P_FLAGS.PF_X)
            writable = bool(header["p_flags"] & P_FLAGS.PF_W)
            name = names.get(address, f".load.{address:x}")
            segments.append(Segment(name, address, size, contents, executable, writable))
    if not segments:
        raise ElfError("the ELF file has nothing to load")
    return tuple(sorted(segments, key=lambda segment: segment.address))


def _symbols(sections: list[Section]) -> dict[str, Symbol]:
    """Global symbols come last in a table, so they win over local ones of the same name."""
    return {
        symbol.name: Symbol(
            symbol["st_value"], symbol["st_size"], symbol["st_info"]["bind"] != "STB_LOCAL"
        )
        for section in sections
        if isinstance(section, SymbolTableSection)
        for symbol in section.iter_symbols()
        if symbol.name
        and not symbol.name.startswith(".L")
        and symbol.name not in ("$x", "$d")
        and symbol["st_shndx"] != "SHN_UNDEF"
        and symbol["st_info"]["type"] not in ("STT_FILE", "STT_SECTION")
    }


def _notes(sections: list[Section], data: bytes) -> dict[str, bytes]:
    return {
        section.name: _contents(data, section["sh_offset"], section["sh_size"])
        for section in sections
        if section["sh_type"] == "SHT_PROGBITS" and not section["sh_flags"] & SH_FLAGS.SHF_ALLOC
    }
