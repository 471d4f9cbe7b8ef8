"""Read assembly in the syntax of PULP's LLVM, with the common GNU directives."""

import re
import struct
from collections import Counter
from itertools import count
from os import PathLike
from pathlib import Path

from snitch_isa.errors import AssemblyError
from snitch_isa.expressions import STRING, evaluate, symbol_name, unescape
from snitch_isa.linker import integer_bytes
from snitch_isa.operands import parse_insn, parse_instruction
from snitch_isa.program import Align, Data, Item, Label, Op, Program, Ref, Word, Zeros
from snitch_isa.statements import Expander, Statement, split_arguments, split_statements

MAX_FILL_BYTES = 1 << 28
MAX_ALIGNMENT_BITS = 24

_INTEGER_BYTES = {".byte": 1, ".half": 2, ".short": 2, ".2byte": 2, ".word": 4, ".long": 4}
_INTEGER_BYTES |= {".int": 4, ".4byte": 4, ".dword": 8, ".quad": 8, ".8byte": 8}
_FLOAT_LAYOUTS = {".float": "<f", ".single": "<f", ".double": "<d"}
# What these say makes no difference to a statically linked program.
_IGNORED = re.compile(
    r"\.(type|file|ident|option|attribute|loc|local|hidden|protected|extern|addrsig\w*|cfi_\w+)"
)
_DEBUG_SECTIONS = (".debug_", ".eh_frame")


class _Parser:
    def __init__(self, name: str) -> None:
        self.name = name
        self.program = Program()
        self.expander = Expander(self.constant, self.is_defined)
        self.section = ".text"
        self.previous_section = ".text"
        self.pushed_sections: list[str] = []
        self.labels: set[str] = set()
        self.numbered: Counter[str] = Counter()
        self.awaited: dict[str, int] = {}  # the first line that looks ahead for a numbered label
        self.fresh_labels = (f".L.here.{number}" for number in count())
        self.fill_bytes = 0

    @property
    def source(self) -> str:
        return f"{self.name}:{self.expander.line}"

    def add(self, item: Item) -> None:
        if isinstance(item, Op | Word | Label):
            item = item._replace(source=self.source)
        self.program.section(self.section).append(item)

    def is_defined(self, name: str) -> bool:
        return name in self.labels or name in self.program.constants

    def _lookup(self, token: str) -> int | Ref:
        if token == ".":
            self.add(Label(here := next(self.fresh_labels)))
            return Ref(here)
        if token[0].isdigit():
            number = token[:-1]
            if token[-1] == "b" and not self.numbered[number]:
                raise AssemblyError(f"there is no label `{number}:` before `{token}`")
            if token[-1] == "f":
                self.awaited.setdefault(number, self.expander.line)
            return Ref(f".L.{number}.{self.numbered[number] + (token[-1] == 'f')}")
        name = symbol_name(token)
        return self.program.constants.get(name, Ref(name))

    def value(self, text: str) -> int | Ref:
        return evaluate(text, self._lookup)

    def constant(self, text: str) -> int:
        value = self.value(text)
        if isinstance(value, Ref):
            raise AssemblyError(f"`{text}` must be a constant that is known by this line")
        return value

    def statement(self, statement: Statement) -> None:
        head = statement.head.lower()
        arguments = split_arguments(statement.rest)
        if _IGNORED.fullmatch(head) or self._switch_section(head, arguments):
            return
        if self.section.startswith(_DEBUG_SECTIONS):
            return
        if head == ":":
            self._label(statement.rest)
        elif head == ".insn":
            self.add(parse_insn(statement.rest, self.value))
        elif head.startswith("."):
            self._directive(head, arguments)
        else:
            for item in parse_instruction(head, arguments, self.value, self.fresh_labels):
                self.add(item)

    def _label(self, text: str) -> None:
        if text.isdigit():
            self.numbered[text] += 1
            self.awaited.pop(text, None)
            name = f".L.{text}.{self.numbered[text]}"
        elif self.is_defined(name := symbol_name(text)):
            raise AssemblyError(f"`{name}` is defined twice")
        self.labels.add(name)
        self.add(Label(name))

    def _switch_section(self, head: str, arguments: list[str]) -> bool:
        match head, arguments:
            case ".text" | ".data" | ".rodata" | ".bss", _:
                name = head
            case ".section" | ".pushsection", [text, *options]:
                name = symbol_name(text) if text.startswith('"') else text
                if not name.startswith(_DEBUG_SECTIONS):
                    self.program.section(name, _kind_from_flags(options))
                if head == ".pushsection":
                    self.pushed_sections.append(self.section)
            case ".popsection", [] if self.pushed_sections:
                name = self.pushed_sections.pop()
            case ".previous", []:
                name = self.previous_section
            case _:
                return False
        self.previous_section, self.section = self.section, name
        return True

    def _directive(self, head: str, arguments: list[str]) -> None:
        match head, arguments:
            case ".globl" | ".global" | ".weak", names:
                self.program.exported.update(map(symbol_name, names))
            case ".set" | ".equ" | ".equiv", [name, text]:
                self.program.constants[symbol_name(name)] = self.value(text)
            case ".size", [name, text]:
                self.program.sizes[symbol_name(name)] = self.value(text)
            case ".align" | ".p2align", [bits, *_]:
                self.add(Align(1 << self._bounded(bits, MAX_ALIGNMENT_BITS)))
            case ".balign", [boundary, *_]:
                self.add(self._alignment(boundary))
            case ".comm" | ".lcomm", [name, size, *boundary]:
                section, self.section = self.section, ".bss"
                self.add(self._alignment(boundary[0] if boundary else "8"))
                self._label(name)
                self._fill(size, b"\0")
                self.section = section
            case ".zero" | ".space" | ".skip", [size, *fill]:
                self._fill(size, integer_bytes(self.constant(fill[0]) if fill else 0, 1))
            case ".fill", [repeats, *options]:
                size = self._bounded(options[0], 8) if options else 1
                self._fill(
                    repeats, integer_bytes(self.constant(options[1]) if options[1:] else 0, size)
                )
            case ".error", [message]:
                raise AssemblyError(message.strip('"'))
            case _:
                self._data(head, arguments)

    def _bounded(self, text: str, limit: int) -> int:
        if not 0 <= (value := self.constant(text)) <= limit:
            raise AssemblyError(f"`{text}` must be from 0 to {limit}, not {value}")
        return value

    def _alignment(self, text: str) -> Align:
        boundary = self._bounded(text, 1 << MAX_ALIGNMENT_BITS) or 1
        if boundary.bit_count() != 1:
            raise AssemblyError(f"an alignment must be a power of two, not {boundary}")
        return Align(boundary)

    def _fill(self, repeats: str, pattern: bytes) -> None:
        times = self._bounded(repeats, (1 << 31) - 1)
        self.program.section(self.section)
        if any(pattern) or self.program.sections[self.section].kind != "bss":
            self.fill_bytes += times * len(pattern)
        if self.fill_bytes > MAX_FILL_BYTES:
            raise AssemblyError(f"more than {MAX_FILL_BYTES} B of filling; put zeros in .bss")
        self.add(Data(pattern * times) if any(pattern) else Zeros(times * len(pattern)))

    def _data(self, head: str, arguments: list[str]) -> None:
        if size := _INTEGER_BYTES.get(head):
            for text in arguments:
                value = self.value(text)
                self.add(
                    Word(value, size)
                    if isinstance(value, Ref)
                    else Data(integer_bytes(value, size))
                )
        elif layout := _FLOAT_LAYOUTS.get(head):
            self.add(Data(b"".join(_float_bytes(layout, text) for text in arguments)))
        elif head in (".ascii", ".asciz", ".string"):
            for text in arguments:
                if not re.fullmatch(STRING, text):
                    raise AssemblyError(f"expected a string in double quotes, not `{text}`")
                self.add(Data(unescape(text) + (b"" if head == ".ascii" else b"\0")))
        else:
            raise AssemblyError(
                f"`{head}` is not a supported directive, or has the wrong arguments"
            )


def _kind_from_flags(options: list[str]) -> str | None:
    if not options:
        return None
    if any("nobits" in option for option in options):
        return "bss"
    kinds = {"x": "text", "w": "data", "a": "rodata"}
    return next((kind for flag, kind in kinds.items() if flag in options[0]), "note")


def _float_bytes(layout: str, text: str) -> bytes:
    try:
        return struct.pack(layout, float.fromhex(text) if "x" in text.lower() else float(text))
    except (ValueError, OverflowError):
        raise AssemblyError(f"`{text}` is not a floating-point number of that size") from None


def parse_assembly(text: str, name: str = "<assembly>") -> Program:
    """Messages start with `name` and the line."""
    parser = _Parser(name)
    try:
        for statement in parser.expander.expand(split_statements(text.removeprefix("\ufeff"))):
            parser.statement(statement)
    except AssemblyError as error:
        raise AssemblyError(f"{parser.source}: {error}") from None
    for number, line in parser.awaited.items():
        raise AssemblyError(f"{name}:{line}: there is no label `{number}:` after `{number}f`")
    return parser.program


def load_assembly(path: str | PathLike[str]) -> Program:
    try:
        return parse_assembly(Path(path).read_text(encoding="utf-8"), str(path))
    except OSError as error:
        raise AssemblyError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise AssemblyError(f"{path}: not UTF-8 text; save it as UTF-8") from None
