"""Encode a program's sections, each from offset 0. Addresses are left to the linker as fixups."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from snitch_isa.errors import AssemblyError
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
from snitch_isa.pseudo import expand

MAX_SECTION_BYTES = 1 << 31
NOP = (0x13).to_bytes(4, "little")
_INVERT_CONDITION = 1 << 12


class Fixup(NamedTuple):
    """`size` bytes that hold `bits` and, in `field` or else as a whole, the value of `ref`."""

    ref: Ref
    field: str
    bits: int
    size: int
    source: str


class Place(NamedTuple):
    section: str
    offset: int
    size: int


@dataclass
class Encoded:
    name: str
    kind: str
    alignment: int = 1
    size: int = 0
    content: bytearray = field(default_factory=bytearray)
    """Empty for `bss`."""
    fixups: dict[int, Fixup] = field(default_factory=dict)
    """By offset."""


class Assembled(NamedTuple):
    sections: list[Encoded]
    places: dict[str, Place]
    """Where each label is."""


_Piece = Data | Zeros | Align | Label | Fixup


def located(source: str, message: object) -> AssemblyError:
    return AssemblyError(f"{source}: {message}" if source else str(message))


@lru_cache(maxsize=1 << 14)
def _bits(name: str, operand: Operand) -> int:
    kind = FIELDS[name]
    number = kind.names.get(operand) if isinstance(operand, str) else operand
    if number is None or isinstance(number, Ref):
        raise AssemblyError(f"expected {kind.what}, not `{operand}`")
    return kind.encode(number)


def encode_op(op: Op, source: str = "") -> Data | Fixup:
    """`op` is a row of the table with all of its operands."""
    row = BY_MNEMONIC[op.mnemonic]
    bits, pending = row.match, None
    for name, operand in zip(row.fields, op.operands, strict=True):
        if type(operand) is Ref and pending is None:
            pending = operand, name
        else:
            bits |= _bits(name, operand)
    return Fixup(*pending, bits, 4, source) if pending else Data(bits.to_bytes(4, "little"))


def _pieces(items: list[Item], labels: Iterator[str]) -> Iterator[_Piece]:
    for item in items:
        if isinstance(item, Word):
            yield Fixup(item.value, "", 0, item.size, item.source)
        elif not isinstance(item, Op):
            yield item
        else:
            try:
                for part in expand(item, labels):
                    yield part if isinstance(part, Label) else encode_op(part, item.source)
            except AssemblyError as error:
                raise located(item.source or f"{item.mnemonic} {item.operands}", error) from None


def _offsets(pieces: list[_Piece]) -> list[int]:
    """Where each piece starts, and then where the last ends."""
    offsets = [offset := 0]
    for piece in pieces:
        if isinstance(piece, Data):
            offset += memoryview(piece.content).nbytes
        elif isinstance(piece, Align):
            offset += -offset % piece.boundary
        elif not isinstance(piece, Label):
            offset += piece.size
        offsets.append(offset)
    return offsets


def _relax(pieces: list[_Piece]) -> tuple[list[_Piece], list[int]]:
    """Turn each branch that may not reach into the opposite branch over a jump."""
    reach = FIELDS["branch"]
    while True:
        offsets = _offsets(pieces)
        targets = {p.name: at for p, at in zip(pieces, offsets, strict=False) if type(p) is Label}
        relaxed: list[_Piece] = []
        for piece, offset in zip(pieces, offsets, strict=False):
            if isinstance(piece, Fixup) and piece.field == "branch":
                target = targets.get(piece.ref.symbol)
                if target is None or target + piece.ref.addend - offset not in reach.values:
                    skip = piece.bits ^ _INVERT_CONDITION | reach.encode(8)
                    relaxed.append(Data(skip.to_bytes(4, "little")))
                    piece = piece._replace(field="jump", bits=BY_MNEMONIC["jal"].match)
            relaxed.append(piece)
        if len(relaxed) == len(pieces):
            return pieces, offsets
        pieces = relaxed


def _place_labels(
    section: str, pieces: list[_Piece], offsets: list[int], places: dict[str, Place]
) -> None:
    end: int | None = None  # of the contents that follow, up to the next symbol
    for index in reversed(range(len(pieces))):
        piece, offset = pieces[index], offsets[index]
        if isinstance(piece, Label):
            if piece.name in places:
                raise located(piece.source, f"`{piece.name}` is defined twice")
            size = (end or offset) - offset if piece.size is None else piece.size
            places[piece.name] = Place(section, offset, size)
            end = end if piece.name.startswith(".L") else None
        elif end is None and not isinstance(piece, Align):
            end = offsets[index + 1]


def _encode_section(section: Section, pieces: list[_Piece], offsets: list[int]) -> Encoded:
    boundaries = (piece.boundary for piece in pieces if isinstance(piece, Align))
    encoded = Encoded(section.name, section.kind, max((4, *boundaries)), offsets[-1])
    if encoded.size >= MAX_SECTION_BYTES:
        raise AssemblyError(f"{section.name} has {encoded.size} B, but all of DRAM is 2 GiB")
    if section.kind == "bss":
        if any(type(p) is Fixup or (type(p) is Data and any(p.content)) for p in pieces):
            raise AssemblyError(f"{section.name} can hold only zeros; use .data")
        return encoded
    encoded.content = bytearray(encoded.size)
    content = memoryview(encoded.content)
    for piece, start, end in zip(pieces, offsets, offsets[1:], strict=False):
        if isinstance(piece, Data) and end > start:
            content[start:end] = memoryview(piece.content).cast("B")
        elif isinstance(piece, Fixup):
            encoded.fixups[start] = piece
        elif isinstance(piece, Align) and section.kind == "text":
            nops = (end - start) // len(NOP)
            content[end - nops * len(NOP) : end] = NOP * nops
    return encoded


def assemble(program: Program) -> Assembled:
    labels = (f".L.pcrel.{number}" for number in count())
    assembled = Assembled([], {})
    for section in program.sections.values():
        pieces, offsets = _relax(list(_pieces(section.items, labels)))
        _place_labels(section.name, pieces, offsets, assembled.places)
        assembled.sections.append(_encode_section(section, pieces, offsets))
    for name in program.constants.keys() & assembled.places.keys():
        raise AssemblyError(f"`{name}` is both a label and a constant")
    return assembled
