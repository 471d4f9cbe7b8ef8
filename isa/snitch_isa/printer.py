"""A program as assembly text."""

import re
from collections.abc import Iterator

from snitch_isa.assembler import encode_op
from snitch_isa.disassembler import format_instruction, format_operand
from snitch_isa.fields import FIELDS
from snitch_isa.instructions import BY_MNEMONIC
from snitch_isa.program import (
    Align,
    Data,
    Item,
    Label,
    Op,
    Operand,
    Program,
    Ref,
    Section,
    Word,
    Zeros,
)
from snitch_isa.pseudo import expand, fields_of
from snitch_isa.registers import FP_NUMBERS, INT_NUMBERS, SNITCH_CSRS

_PLAIN_NAME = re.compile(r"(\.?[A-Za-z_])[A-Za-z0-9_.$]*")
_STOCK_EXTENSIONS = ("I", "M", "A", "F", "D", "Zicsr", "Zifencei")
_SECTION_FLAGS = {
    "text": '"ax", @progbits',
    "rodata": '"a", @progbits',
    "data": '"aw", @progbits',
    "bss": '"aw", @nobits',
    "note": '"", @progbits',
}
_INTEGER_DIRECTIVES = {1: ".byte", 2: ".half", 4: ".word", 8: ".dword"}
_BYTES_PER_LINE = 32


def _name(name: str) -> str:
    if _PLAIN_NAME.fullmatch(name) and name not in INT_NUMBERS and name not in FP_NUMBERS:
        return name
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in name.encode(errors="surrogateescape")
    )
    return f'"{"".join(escaped)}"'


def _value(value: int | Ref) -> str:
    if isinstance(value, int):
        return hex(value) if value > 0xFFFF else str(value)
    text = _name(value.symbol) + (f"-{_name(value.minus)}" if value.minus else "")
    text += f"{value.addend:+}" if value.addend else ""
    return f"%{value.part}({text})" if value.part else text


def _operand(field: str, operand: Operand) -> str:
    if isinstance(operand, str):
        return hex(SNITCH_CSRS[operand]) if field == "csr" and operand in SNITCH_CSRS else operand
    if isinstance(operand, int) and field in FIELDS:
        return format_operand(field, operand)
    return _value(operand)


def _instruction(op: Op) -> str:
    fields = fields_of(op.mnemonic, len(op.operands))
    operands = [_operand(*pair) for pair in zip(fields, op.operands, strict=True)]
    if fields[-1:] == ("rm_exact",):
        operands.pop()  # it has no effect, and older assemblers refuse it
    return format_instruction(op.mnemonic, fields, operands)


def _as_word(op: Op) -> str | None:
    """The encoding of an instruction that an assembler for RV32IMAFD does not know."""
    real = expand(op, iter([".L"]))[-1]
    assert isinstance(real, Op)
    if BY_MNEMONIC[real.mnemonic].extension in _STOCK_EXTENSIONS:
        return None
    encoded = encode_op(real)
    if isinstance(encoded, Data):
        return f".word {int.from_bytes(encoded.content, 'little'):#010x}"
    # A narrow load or store with an address in it needs a relocation, which `.insn` can carry.
    register, offset, base = map(_operand, BY_MNEMONIC[real.mnemonic].fields, real.operands)
    form = "s" if encoded.field == "store12" else "i"
    opcode, funct3 = encoded.bits & 0x7F, encoded.bits >> 12 & 7
    return f".insn {form} {opcode}, {funct3}, {register}, {offset}({base})"


def _op(op: Op, stock: bool) -> str:
    text, comment = _instruction(op), " ".join(op.comment.split())
    if stock and (word := _as_word(op)):
        text, comment = word, f"{text}  {comment}".rstrip()
    return f"    {text:<39} # {comment}" if comment else f"    {text}"


def _data(data: memoryview) -> Iterator[str]:
    whole = len(data) // 8 * 8
    for start in range(0, whole, _BYTES_PER_LINE):
        words = data[start : min(start + _BYTES_PER_LINE, whole)].cast("Q")
        yield "    .dword " + ", ".join(map(hex, words))
    if whole < len(data):
        yield "    .byte " + ", ".join(map(hex, data[whole:]))


def _item(item: Item, stock: bool) -> Iterator[str]:
    match item:
        case Op():
            yield _op(item, stock)
        case Label(name, size):
            if size is not None:
                yield f"    .size {_name(name)}, {size}"
            yield f"{_name(name)}:"
        case Data(content):
            yield from _data(memoryview(bytes(content)))
        case Zeros(size):
            yield f"    .zero {size}"
        case Word(value, size):
            yield f"    {_INTEGER_DIRECTIVES[size]} {_value(value)}"
        case Align(boundary):
            yield f"    .balign {boundary}"


def _section(section: Section, stock: bool) -> Iterator[str]:
    yield f"\n    .section {_name(section.name)}, {_SECTION_FLAGS[section.kind]}"
    for item in section.items:
        yield from _item(item, stock)


def print_program(program: Program, stock: bool = False) -> str:
    """In the syntax of PULP's LLVM or, with `stock`, of any assembler for RV32IMAFD."""
    # Jumps have been given their forms and lengths, which no assembler or linker may change.
    lines = ["    .option norelax", "    .option norvc"]
    lines += [f"    .globl {_name(name)}" for name in sorted(program.exported)]
    lines += [f"    .set {_name(n)}, {_value(value)}" for n, value in program.constants.items()]
    for section in program.sections.values():
        lines += _section(section, stock)
    lines += [f"    .size {_name(n)}, {_value(value)}" for n, value in program.sizes.items()]
    return "\n".join(lines) + "\n"
