"""Read a relocatable object as a program, which the linker can place beside others."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import Section, SymbolTableSection

from snitch_isa.elf_reader import opened_elf
from snitch_isa.encoding import decode
from snitch_isa.errors import ElfError
from snitch_isa.object_writer import RELOCATION_TYPES
from snitch_isa.program import Align, Data, Item, Label, Op, Program, Ref, Word, Zeros

_USES = {number: use for use, number in RELOCATION_TYPES.items()} | {16: ("branch", "")}
_CALLS, _ADD32, _SUB32 = (18, 19), 35, 39
_HINTS = (0, 43, 51)
"""None, and the padding and the instructions that a linker may remove but need not."""
_MOST_ALIGNMENT_BYTES = 1 << 16
_FLOAT_ABI_MASK, _FLOAT_ABI_DOUBLE = 6, 4


def _kind(section: Section) -> str | None:
    flags = section["sh_flags"]
    if not flags & SH_FLAGS.SHF_ALLOC or section.name.startswith((".eh_frame", ".note")):
        return None
    if flags & SH_FLAGS.SHF_TLS or section["sh_type"] not in ("SHT_PROGBITS", "SHT_NOBITS"):
        raise ElfError(f"{section.name} needs a C runtime; use no thread-locals or constructors")
    if section["sh_type"] == "SHT_NOBITS":
        return "bss"
    if flags & SH_FLAGS.SHF_EXECINSTR:
        return "text"
    return "data" if flags & SH_FLAGS.SHF_WRITE else "rodata"


class _Reader:
    def __init__(self, elf: ELFFile, name: str) -> None:
        self.elf, self.name, self.program = elf, name, Program()
        sections = list(elf.iter_sections())
        self.kept = {n: (s, kind) for n, s in enumerate(sections) if (kind := _kind(s))}
        self.labels: dict[int, dict[int, list[Item]]] = {n: {} for n in self.kept}
        self.patches: dict[int, dict[int, Op | Word]] = {n: {} for n in self.kept}
        """By section and offset: what stands for four bytes that hold an address."""
        tables = [s for s in sections if isinstance(s, SymbolTableSection)]
        symbols = tables[0].iter_symbols() if tables else ()
        self.symbols = [self._define(n, symbol) for n, symbol in enumerate(symbols)]
        for table in sections:
            if isinstance(table, RelocationSection) and table["sh_info"] in self.kept:
                self._relocate(table)

    def _label(self, section: int, offset: int, name: str, size: int | None = None) -> None:
        if offset > self.kept[section][0]["sh_size"]:
            raise ValueError(name)
        self.labels[section].setdefault(offset, []).append(Label(name, size, self.name))

    def _define(self, number: int, symbol: Any) -> str:
        """Gives its name in the program. Local names may repeat, or be missing."""
        name, section = symbol.name, symbol["st_shndx"]
        if symbol["st_info"]["bind"] == "STB_LOCAL":
            is_named = name and not name.startswith((".L", "$"))
            name = f"{name}.{number}" if is_named else f".L.{number}"
        elif section != "SHN_UNDEF":
            self.program.exported.add(name)
        if section == "SHN_COMMON":
            raise ElfError(f"`{symbol.name}` is a common symbol; build with -fno-common")
        if section in self.kept:
            self._label(section, symbol["st_value"], name, symbol["st_size"] or None)
        elif section == "SHN_ABS" and symbol["st_info"]["type"] != "STT_FILE":
            self.program.constants[name] = symbol["st_value"]
        return name

    def _relocate(self, table: RelocationSection) -> None:
        index = table["sh_info"]
        section, patches = self.kept[index][0], self.patches[index]
        content = section.data()

        def patch(offset: int, field: str, ref: Ref) -> None:
            source = f"{self.name}: {section.name}+{offset:#x}"
            word = content[offset : offset + 4]
            decoded = decode(int.from_bytes(word, "little"))
            if len(word) == 4 and not field:
                patches[offset] = Word(ref, 4, source)
            elif len(word) == 4 and decoded is not None and field in decoded.operands:
                operands = (ref if f == field else v for f, v in decoded.operands.items())
                patches[offset] = Op(decoded.instruction.mnemonic, tuple(operands), source=source)
            else:
                raise ElfError(f"{section.name}+{offset:#x} is no instruction that Snitch has")

        for entry in table.iter_relocations():
            offset, kind = entry["r_offset"], entry["r_info_type"]
            ref = Ref(self.symbols[entry["r_info_sym"]], entry["r_addend"])
            if kind in _USES or kind == _ADD32:
                field, part = _USES.get(kind, ("", ""))
                patch(offset, field, ref._replace(part=part))
            elif kind == _SUB32 and isinstance(added := patches.get(offset), Word):
                addend = added.value.addend - ref.addend
                patch(offset, "", Ref(added.value.symbol, addend, minus=ref.symbol))
            elif kind in _CALLS:
                self._label(index, offset, label := f".L.call.{index}.{offset}")
                patch(offset, "imm20", ref._replace(part="pcrel_hi"))
                patch(offset + 4, "imm12", Ref(label, part="pcrel_lo"))
            elif kind not in _HINTS:
                raise ElfError(
                    f"{section.name}+{offset:#x} has a relocation of type {kind}, which is not "
                    "supported; build with -mcmodel=medany and without -fPIC"
                )

    def _items(self, index: int) -> Iterator[Item]:
        (section, kind), labels, patches = self.kept[index], self.labels[index], self.patches[index]
        size, alignment = section["sh_size"], section["sh_addralign"] or 1
        content = b"" if kind == "bss" else section.data()
        if alignment > _MOST_ALIGNMENT_BYTES or (kind != "bss" and len(content) != size):
            raise ValueError(section.name)
        yield Align(alignment)
        cuts = sorted({0, size, *labels, *patches, *(offset + 4 for offset in patches)})
        for start, end in pairwise(cuts):
            yield from labels.get(start, ())
            if start in patches and end - start != 4:
                raise ValueError(section.name)
            plain = Zeros(end - start) if kind == "bss" else Data(content[start:end])
            yield patches.get(start, plain)
        yield from labels.get(size, ())

    def read(self) -> Program:
        for index, (section, kind) in self.kept.items():
            self.program.section(f"{section.name}.{index}", kind).extend(self._items(index))
        return self.program


def read_object(data: bytes, name: str) -> Program:
    """Messages start with `name`."""
    with opened_elf(data, name) as elf:
        if elf["e_type"] != "ET_REL":
            raise ElfError("already linked; give the object that `clang -c` writes")
        if elf["e_flags"] & _FLOAT_ABI_MASK != _FLOAT_ABI_DOUBLE:
            raise ElfError("built for another calling convention; use -mabi=ilp32d")
        return _Reader(elf, name).read()
