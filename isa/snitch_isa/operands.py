"""Read one instruction's operands, in each of the spellings that assemblers accept."""

import re
from collections.abc import Callable, Iterator

from snitch_isa.encoding import decode
from snitch_isa.errors import AssemblyError
from snitch_isa.fields import FIELDS
from snitch_isa.instructions import BY_MNEMONIC
from snitch_isa.linker import integer_bytes
from snitch_isa.program import Data, Label, Op, Operand, Ref
from snitch_isa.pseudo import fields_of, pc_relative
from snitch_isa.registers import FP_NUMBERS, INT_NUMBERS
from snitch_isa.statements import split_arguments

Evaluate = Callable[[str], int | Ref]

_BASE = re.compile(r"\(\s*(\w+)\s*\)$")
_MEMORY_UNITS = ("load", "store", "fload", "fstore")
# These may be written with a number in place of their last register.
_IMMEDIATE_FORMS = {name: f"{name}i" for name in ("add", "and", "or", "xor", "sll", "srl", "sra")}
_IMMEDIATE_FORMS |= {f"{s}{kind}": f"{s}{kind}i" for s in ("csr", "csrr") for kind in "wsc"}
_IMMEDIATE_FORMS |= {"slt": "slti", "sltu": "sltiu"}
# The operands of `.insn` after the opcode: a field, or the position and width of a number.
_FUNCT3, _FUNCT2, _FUNCT7 = (12, 3), (25, 2), (25, 7)
_INSN_FORMS: dict[str, tuple[str | tuple[int, int], ...]] = {
    "r": (_FUNCT3, _FUNCT7, "rd", "rs1", "rs2"),
    "r4": (_FUNCT3, _FUNCT2, "rd", "rs1", "rs2", "frs3"),
    "i": (_FUNCT3, "rd", "imm12", "rs1"),
    "s": (_FUNCT3, "rs2", "store12", "rs1"),
    "u": ("rd", "imm20"),
}
_OPCODES = {"CUSTOM_0": 0x0B, "CUSTOM_1": 0x2B, "CUSTOM_2": 0x5B, "CUSTOM_3": 0x7B}
_OPCODES |= {"OP": 0x33, "OP_IMM": 0x13, "OP_FP": 0x53, "LOAD_FP": 0x07, "STORE_FP": 0x27}


def _split_address(arguments: list[str]) -> list[str] | None:
    """The arguments with a last one like `4(sp)` as two, if there is one."""
    base = _BASE.search(arguments[-1]) if arguments else None
    if base is None or base[1] not in INT_NUMBERS:
        return None
    return [*arguments[:-1], arguments[-1][: base.start()].strip() or "0", base[1]]


def _operand(field: str, text: str, evaluate: Evaluate) -> Operand:
    kind = FIELDS.get(field)
    if kind is not None and text in kind.names:
        return text
    if (
        kind is not None
        and kind.names
        and field != "csr"
        and not (kind.default is not None and text.isdigit())
    ):
        raise AssemblyError(f"expected {kind.what}, not `{text}`")
    if text in INT_NUMBERS or text in FP_NUMBERS:
        raise AssemblyError(f"expected a number or a symbol, not the register `{text}`")
    return evaluate(text)


def parse_instruction(
    mnemonic: str, arguments: list[str], evaluate: Evaluate, labels: Iterator[str]
) -> list[Op | Label]:
    row = BY_MNEMONIC.get(mnemonic)
    unit = row.unit if row else ""
    takes_address = unit in (*_MEMORY_UNITS, "atomic") or mnemonic in ("jalr", "jr")
    if takes_address and (split := _split_address(arguments)):
        arguments = split
        if unit == "atomic" and evaluate(arguments.pop(-2)) != 0:
            raise AssemblyError("an atomic access takes no offset")
    elif row and unit in _MEMORY_UNITS and arguments[1:] and arguments[1] not in INT_NUMBERS:
        scratch = arguments[2:] or (arguments[:1] if unit == "load" else [])
        if len(scratch) != 1:
            raise AssemblyError("expected an address like `8(a0)`, or a symbol and a register")
        first, base = (
            _operand(row.fields[0], arguments[0], evaluate),
            _operand("base", scratch[0], evaluate),
        )
        return pc_relative(base, evaluate(arguments[1]), next(labels), mnemonic, first)
    elif takes_address and unit != "atomic" and len(arguments) > 1:
        # The base may also come before the offset, or alone.
        alone = arguments[-1] in INT_NUMBERS
        arguments = (
            [*arguments[:-1], "0", arguments[-1]]
            if alone
            else [*arguments[:-2], *arguments[:-3:-1]]
        )
    elif mnemonic in _IMMEDIATE_FORMS and arguments and _is_number(arguments[-1], evaluate):
        mnemonic = _IMMEDIATE_FORMS[mnemonic]
    fields = fields_of(mnemonic, len(arguments))
    operands = (
        _operand(field, text, evaluate) for field, text in zip(fields, arguments, strict=True)
    )
    return [Op(mnemonic, tuple(operands))]


def _is_number(text: str, evaluate: Evaluate) -> bool:
    if text in INT_NUMBERS:
        return False
    value = evaluate(text)
    return isinstance(value, int) or bool(value.part or value.minus)


def parse_insn(text: str, evaluate: Evaluate) -> Op | Data:
    """The directive that spells an instruction by its fields, for assemblers that lack it."""
    form, _, rest = " ".join(text.split()).partition(" ")
    if form not in _INSN_FORMS:
        word = evaluate((split_arguments(text) or [""])[-1])
        if isinstance(word, Ref):
            raise AssemblyError(f"`.insn` takes a number or one of {', '.join(_INSN_FORMS)}")
        return Data(integer_bytes(word, 4))
    arguments = split_arguments(rest)
    if split := _split_address(arguments):
        arguments = split
    elif form == "i":
        arguments[-2:] = arguments[:-3:-1]
    fields = ((0, 7), *_INSN_FORMS["r4" if form == "r" and len(arguments) == 7 else form])
    if len(arguments) != len(fields):
        raise AssemblyError(f"`.insn {form}` takes {len(fields)} operands, not {len(arguments)}")
    word, addresses = 0, {}
    for field, argument in zip(fields, arguments, strict=True):
        named = (INT_NUMBERS | FP_NUMBERS | _OPCODES).get(argument)
        value = evaluate(argument) if named is None else named
        if isinstance(field, str) and isinstance(value, Ref):
            addresses[field] = value
        elif isinstance(field, str) and isinstance(value, int):
            word |= FIELDS[field].encode(value)
        elif isinstance(field, tuple) and isinstance(value, int) and 0 <= value < 1 << field[1]:
            word |= value << field[0]
        else:
            raise AssemblyError(f"`{argument}` does not fit its field of `.insn {form}`")
    if not addresses:
        return Data(word.to_bytes(4, "little"))
    decoded = decode(word)
    if decoded is None or not addresses.keys() <= decoded.operands.keys():
        raise AssemblyError("`.insn` takes a symbol only as the immediate of a known instruction")
    return Op(decoded.instruction.mnemonic, tuple((decoded.operands | addresses).values()))
