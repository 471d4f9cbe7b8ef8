"""Instruction words as text that the assembler turns back into the same words."""

from collections.abc import Callable, Iterator, Sequence

from snitch_isa.encoding import decode
from snitch_isa.fields import FENCE_SETS, FIELDS
from snitch_isa.image import Image
from snitch_isa.registers import (
    FP_NUMBERS,
    FP_REGISTERS,
    INT_NUMBERS,
    INT_REGISTERS,
    ROUNDING_MODES,
    STANDARD_CSRS,
)

_CSR_NAMES = {number: name for name, number in STANDARD_CSRS.items()}
_ROUNDING_NAMES = {number: name for name, number in ROUNDING_MODES.items()}
_FENCE_NAMES = {number: name for name, number in FENCE_SETS.items()}


def format_operand(field: str, value: int) -> str:
    names = FIELDS[field].names
    if names is INT_NUMBERS:
        return INT_REGISTERS[value]
    if names is FP_NUMBERS:
        return FP_REGISTERS[value]
    if names is ROUNDING_MODES:
        return _ROUNDING_NAMES.get(value, str(value))
    if names is FENCE_SETS:
        return _FENCE_NAMES.get(value, str(value))
    if field == "csr":
        return _CSR_NAMES.get(value, hex(value))
    return hex(value) if field == "imm20" else str(value)


def format_instruction(mnemonic: str, fields: Sequence[str], operands: Sequence[str]) -> str:
    """Join operands that are already text, an offset and its base as `4(sp)`."""
    parts: list[str] = []
    for index, (field, operand) in enumerate(zip(fields, operands, strict=False)):
        if field != "base":
            parts.append(operand)
        elif fields[index - 1] in ("imm12", "store12"):
            parts[-1] += f"({operand})"
        else:
            parts.append(f"({operand})")
    return f"{mnemonic} {', '.join(parts)}".rstrip()


def disassemble(word: int, target: Callable[[int], str] = str) -> str:
    """`target` words the distance of a branch or jump."""
    decoded = decode(word)
    if decoded is None:
        return f".word {word:#010x}"
    row, operands = decoded
    optional = {name: value for name, value in operands.items() if FIELDS[name].default is not None}
    omitted = optional if all(FIELDS[n].default == value for n, value in optional.items()) else {}
    texts = [
        target(value) if name in ("branch", "jump") else format_operand(name, value)
        for name, value in operands.items()
        if name not in omitted
    ]
    return format_instruction(row.mnemonic, row.fields, texts)


def disassemble_at(image: Image, address: int) -> str:
    """The instruction at `address`, with targets named by the image's symbols."""
    word = int.from_bytes(image.read(address, 4), "little")
    return disassemble(word, lambda distance: image.describe(address + distance & 0xFFFF_FFFF))


def disassemble_image(image: Image) -> Iterator[tuple[int, str]]:
    """The address and text of each word of code."""
    for segment in image.segments:
        if segment.executable:
            for address in range(segment.address, segment.address + len(segment.data) - 3, 4):
                yield address, disassemble_at(image, address)
